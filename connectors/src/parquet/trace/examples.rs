//! Values that are made up for a type which does not list its fields.

use super::sample::{Ask, Sample, Stop};
use super::{Place, Subject, TEXTS};
use crate::logical::target::Target;

/// The most values that are put into one record that is made up.
const MOST_FIELDS: usize = 2000;

/// The fields of a struct. A probe stands for a value that could not be made up.
pub type Fields = Vec<(Sample, Sample)>;

impl Subject {
    /// The fields that the struct at `place` needs, for each variant if it has a tag.
    pub(super) fn examples(&self, place: Place<'_>) -> Vec<Fields> {
        self.completed(Fields::new(), place)
    }

    fn completed(&self, mut fields: Fields, place: Place<'_>) -> Vec<Fields> {
        for _ in 0..MOST_FIELDS {
            let Err(Stop::Missing(name)) = self.run(&place(Sample::Map(fields.clone()))) else {
                break;
            };
            let with = |value| [fields.clone(), vec![(Sample::text(name), value)]].concat();
            let at_field = |value| place(Sample::Map(with(value)));
            if let Err(Stop::Asked(Ask::Identifier, _) | Stop::Refused(Target::Tag)) =
                self.run(&at_field(Sample::Probe))
                && let variants @ [_, ..] = self.variants(&at_field)
            {
                let tagged = variants.iter().map(|variant| with(Sample::text(variant)));
                return tagged.flat_map(|fields| self.completed(fields, place)).collect();
            }
            let value = self.accepted(name, &at_field, 0);
            let is_stuck = value.is_none();
            fields = with(value.unwrap_or(Sample::Probe));
            if is_stuck {
                break;
            }
        }
        vec![fields]
    }

    /// Those of the enum or the tag at `place`, if it is one.
    pub(super) fn variants(&self, place: Place<'_>) -> &'static [&'static str] {
        match self.run(&place(Sample::text("\0"))) {
            Err(Stop::Variants(variants)) => variants,
            _ => &[],
        }
    }

    /// A key that the map at `place`, which lies in serde's buffer, accepts.
    pub(super) fn buffered_key(&self, place: Place<'_>) -> Option<Sample> {
        let with_key = |key| self.run(&place(Sample::Map(vec![(key, Sample::Probe)])));
        let mut keys =
            [Sample::Int(1), Sample::Bool(true)].into_iter().chain(TEXTS.map(Sample::text));
        keys.find(|key| matches!(with_key(key.clone()), Err(Stop::Refused(_))))
    }

    /// A value that the field `name` at `place` accepts.
    fn accepted(&self, name: &str, place: Place<'_>, level: usize) -> Option<Sample> {
        let outcome = |sample: &Sample| self.run(&place(sample.clone()));
        let fits = |sample: &Sample| match outcome(sample) {
            Ok(_) | Err(Stop::Accepted) => true,
            Err(Stop::Missing(next)) => next != name,
            Err(_) => false,
        };
        let variants = self.variants(place);
        let texts =
            variants.iter().chain(&TEXTS[1..]).chain(&TEXTS[..1]).map(|it| Sample::text(it));
        let others = [Sample::Null, Sample::MadeUp, Sample::Int(1), Sample::Bool(true)];
        let tuples = (0..=4).map(|length| Sample::List(vec![Sample::Int(1); length]));
        if let Some(plain) = texts.chain(others).chain(tuples).find(fits) {
            return Some(plain);
        }
        // A struct. A missing field is its own, rather than its parent's, if to give it makes a difference.
        let mut fields = Fields::new();
        while let Err(Stop::Missing(next)) = outcome(&Sample::Map(fields.clone())) {
            let with =
                |value| Sample::Map([fields.clone(), vec![(Sample::text(next), value)]].concat());
            let is_given = fields.iter().any(|field| field.0 == Sample::text(next));
            if is_given || level == 4 || outcome(&with(Sample::Probe)) == Err(Stop::Missing(next)) {
                break;
            }
            let value = self.accepted(next, &|it| place(with(it)), level + 1)?;
            fields.push((Sample::text(next), value));
        }
        Some(Sample::Map(fields)).filter(fits)
    }
}

pub fn has(fields: &Fields, name: &str) -> bool {
    fields.iter().any(|field| field.0 == Sample::text(name))
}

/// The other fields that have a value. The errors of one that has none would be taken for those of `name`.
pub fn without(fields: &Fields, name: &str) -> Fields {
    let key = Sample::text(name);
    fields.iter().filter(|field| field.0 != key && field.1 != Sample::Probe).cloned().collect()
}

/// A record in which the field `name` comes first, so that it is read before `others` can fail.
pub fn with_first(name: &str, value: Sample, others: &Fields) -> Sample {
    Sample::Map([vec![(Sample::text(name), value)], others.clone()].concat())
}
