//! The type of the field that each column of a file fills, where serde's buffer hides that.

use super::examples::{Fields, with_first, without};
use super::sample::{Ask, Sample, Stop};
use super::{Place, Subject};
use crate::logical::target::Target;
use crate::parquet::column::{Column, Data};

/// The most variants of an enum that are tried, to see whether it is the tag of a field beside it.
const MOST_VARIANTS: usize = 64;

/// The fields of a column with more readers get no targets. Variants multiply them at each level.
const MOST_READERS: usize = 256;

type OwnedPlace<'a> = Box<dyn Fn(Sample) -> Sample + 'a>;

/// What reads the value at a place.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    /// It says what it wants, so its column needs no target.
    Direct(Ask),
    /// It lies in serde's buffer, or takes whatever is there.
    Refusing(Target),
    /// It tries several types, as an untagged enum does, so only a row shows which it wants.
    Hidden,
    Ignoring,
    /// The run ends before it, for want of another value.
    Unreached,
}

/// The places at which a column is read, one for each variant around it.
type Readers<'a> = [(Place<'a>, Reader)];

impl Subject {
    /// Sets the targets of the `columns` of a file and of all their parts, and says which to watch.
    pub fn aim<'a>(&self, columns: impl IntoIterator<Item = &'a mut Column>) {
        let record: Place<'_> = &|sample| sample;
        self.aim_fields(columns, &[(record, self.reader(record))], true);
    }

    /// Gives `column` the target that all its readers agree on. Unless `are_all`, it has more `places`.
    fn aim_at(&self, column: &mut Column, places: &[OwnedPlace<'_>], are_all: bool) {
        let mut readers: Vec<(Place<'_>, _)> =
            places.iter().map(|place| (&**place, self.reader(place))).collect();
        let are_reached = readers.iter().all(|it| it.1 != Reader::Unreached);
        column.may_be_dropped = !are_reached || places.iter().any(|place| self.swallows(place));
        let are_all = are_all && are_reached;
        readers.retain(|it| !matches!(it.1, Reader::Ignoring | Reader::Unreached));
        let targets = readers.iter().map(|(_, reader)| match *reader {
            Reader::Refusing(target) => Some(target),
            Reader::Hidden => Some(Target::Unknown),
            _ => None,
        });
        column.target = targets.reduce(|all, one| all.filter(|_| all == one)).flatten();
        column.is_watched = !are_all || matches!(column.target, None | Some(Target::Unknown));
        match &mut column.data {
            Data::Leaf(..) => {}
            Data::Struct(fields) => self.aim_fields(fields, &readers, are_all),
            Data::List { item, is_map: true, .. } => self.aim_entries(item, &readers, are_all),
            Data::List { item, .. } => {
                let items = inside(&readers, |place, reader| {
                    let is_list = matches!(
                        reader,
                        Reader::Direct(Ask::List) | Reader::Refusing(Target::List | Target::Json)
                    );
                    is_list.then_some(move |it| place(Sample::List(vec![it])))
                });
                self.aim_at(item, &items, are_all);
            }
        }
    }

    fn reader(&self, place: Place<'_>) -> Reader {
        let mut outcome = self.run(&place(Sample::Probe));
        if let Err(Stop::Asked(Ask::Option, _)) = outcome {
            outcome = self.run(&place(Sample::Some(Sample::Probe.into())));
        }
        match outcome {
            Err(Stop::Asked(ask, _)) => Reader::Direct(ask),
            Err(Stop::Refused(target)) => Reader::Refusing(target),
            Err(Stop::Other) => Reader::Hidden,
            Err(Stop::UnknownField) => Reader::Ignoring,
            // A flattened `Option` swallows the refusal of the probe, and becomes `None`.
            Ok(_) | Err(Stop::Accepted) => match refusals()[..] {
                [] => Reader::Ignoring,
                [target] if !self.has_other_refusals(place) => Reader::Refusing(target),
                _ => Reader::Hidden,
            },
            Err(_) => Reader::Unreached,
        }
    }

    /// Whether a record is made although the value at `place` is refused.
    fn swallows(&self, place: Place<'_>) -> bool {
        matches!(self.run(&place(Sample::Probe)), Ok(_) | Err(Stop::Accepted))
            && !refusals().is_empty()
    }

    /// Whether a value is refused as a probe would be, even with no probe at `place`.
    fn has_other_refusals(&self, place: Place<'_>) -> bool {
        _ = self.run(&place(Sample::Int(1)));
        !refusals().is_empty()
    }

    fn aim_fields<'a>(
        &self,
        fields: impl IntoIterator<Item = &'a mut Column>,
        readers: &Readers<'_>,
        are_all: bool,
    ) {
        let are_known = readers.len() <= MOST_READERS
            && readers.iter().all(|it| matches!(it.1, Reader::Direct(_) | Reader::Refusing(_)));
        let mut parents = Vec::new();
        for &(place, reader) in readers.iter().filter(|_| are_known) {
            let cases = match reader {
                Reader::Direct(Ask::Map) | Reader::Refusing(_) => self.cases(place),
                _ => vec![Fields::new()],
            };
            parents.extend(cases.into_iter().map(|case| (place, reader, case)));
        }
        for field in fields {
            let name = &*field.name.clone();
            let places = parents.iter().map(|(place, reader, example)| -> OwnedPlace<'_> {
                let others = without(example, name);
                Box::new(move |it| place(holding(*reader, name, it, &others)))
            });
            self.aim_at(field, &places.collect::<Vec<_>>(), are_all);
        }
    }

    /// The examples at `place`, also with the other variants of each enum, which may be an adjacent tag.
    fn cases(&self, place: Place<'_>) -> Vec<Fields> {
        let mut cases = Vec::new();
        for example in self.examples(place) {
            for index in 0..example.len() {
                let with = |value| {
                    let mut fields = example.clone();
                    fields[index].1 = value;
                    fields
                };
                let at_field = |value| place(Sample::Map(with(value)));
                if self.reader(&at_field) == Reader::Refusing(Target::Enum) {
                    let variants = self.variants(&at_field).iter().take(MOST_VARIANTS);
                    cases.extend(variants.map(|variant| with(Sample::text(variant))));
                }
            }
            cases.push(example);
        }
        cases
    }

    fn aim_entries(&self, entry: &mut Column, readers: &Readers<'_>, are_all: bool) {
        let [key, value] = entry.children_mut() else { return };
        let at_key = |it| Sample::Map(vec![(it, Sample::MadeUp)]);
        let some_key = |place: Place<'_>, reader| match reader {
            // A struct with `flatten` has identifiers for keys, and its values are of many types.
            Reader::Direct(Ask::Map) => Some(Sample::MadeUp).filter(|_| {
                self.reader(&|it| place(at_key(it))) != Reader::Direct(Ask::Identifier)
            }),
            Reader::Refusing(Target::Map) => self.buffered_key(place),
            Reader::Refusing(Target::Json) => Some(Sample::text("key")),
            _ => None,
        };
        let keys = inside(readers, |place, reader| {
            some_key(place, reader).and(Some(move |it| place(at_key(it))))
        });
        let values = inside(readers, |place, reader| {
            let key = some_key(place, reader)?;
            Some(move |it| place(Sample::Map(vec![(key.clone(), it)])))
        });
        self.aim_at(key, &keys, are_all);
        self.aim_at(value, &values, are_all);
    }
}

/// The targets that have refused a probe in the last run.
fn refusals() -> Vec<Target> {
    let refusing = |stop| if let Stop::Refused(target) = stop { Some(target) } else { None };
    Stop::take_raised().into_iter().filter_map(refusing).collect()
}

/// The place of a `part` within each of `readers`, or none at all if one of them does not show it.
fn inside<'a, P: Fn(Sample) -> Sample + 'a>(
    readers: &Readers<'a>,
    part: impl Fn(Place<'a>, Reader) -> Option<P>,
) -> Vec<OwnedPlace<'a>> {
    let places = readers.iter().map(|&(place, reader)| Some(Box::new(part(place, reader)?) as _));
    places.collect::<Option<_>>().unwrap_or_default()
}

/// What gives `reader` the `value` as its field or variant `name`.
fn holding(reader: Reader, name: &str, value: Sample, others: &Fields) -> Sample {
    match reader {
        // The second key ends the run, so that what this struct misses is not put down to `value`.
        Reader::Direct(Ask::Struct(_)) => {
            with_first(name, value, &vec![(Sample::Last(Sample::text(name).into()), Sample::Null)])
        }
        Reader::Direct(Ask::Enum(variants)) => match variants.iter().find(|&&it| it == name) {
            Some(variant) => Sample::Variant(variant, value.into()),
            None => Sample::Null,
        },
        _ => with_first(name, value, others),
    }
}
