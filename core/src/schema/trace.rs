//! Finds the [`Shape`] of a type without having a value of it, by calling its `Deserialize`.
//!
//! Each call, a *trial*, leads the type along one route to one of its parts, and records what that
//! part asks for. So a part that rejects made-up input hides only the parts inside it. For each
//! variant, option and collection, a further trial makes up a whole value, a *sample*, and checks
//! that it survives encoding and decoding.

use std::any::{TypeId, type_name};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::RwLock;

use super::digest::Outline;
use super::probe::{Expected, FieldCheck, Found, Goal, Probe, TEXTS, TextSite, Trial, Turn};
use super::round_trip::{self, Asymmetry};
use super::type_names::Reader;
use super::unseen::{Filled, Fillings, Unseen};
use super::{Field, Notes, Shape};
use crate::Record;
use crate::codec::Encoder;

/// Beyond this depth, parts count as [`Shape::Any`].
const MAX_DEPTH: usize = 32;

/// After this many parts, the rest count as [`Shape::Any`].
const MAX_PARTS: usize = 10_000;

type Name = &'static str;

/// What tracing has found out about a type.
pub(crate) struct Traced {
    pub shape: Shape,
    pub notes: Notes,
    /// How a sample failed to survive encoding and decoding, if one did.
    pub asymmetry: Option<Asymmetry>,
    /// Whether the type consists of derived and well-known types alone, and all its samples
    /// survived. Most of its values then need no check when they are written.
    pub is_plain: bool,
    /// Whether `rust_decimal` reads one of its parts, also through a `with` attribute.
    pub has_decimal: bool,
    /// A part of it that has a field which serde does not see.
    pub unseen: Option<Unseen>,
}

impl Traced {
    /// Traces `T`, or returns the result of having done so earlier in this process.
    pub(crate) fn of<T: Record>() -> Arc<Self> {
        static KNOWN: RwLock<BTreeMap<TypeId, Arc<Traced>>> = RwLock::new(BTreeMap::new());
        let id = TypeId::of::<T>();
        let known = KNOWN.read().get(&id).cloned();
        known.unwrap_or_else(|| {
            let traced = Arc::new(Self::new(type_name::<T>(), examine::<T>, Asymmetry::of::<T>));
            KNOWN.write().insert(id, Arc::clone(&traced));
            traced
        })
    }

    /// Why values of the type would not come back from bytes as they are.
    pub(crate) fn why_not_encodable(&self) -> Option<String> {
        self.asymmetry
            .as_ref()
            .map(ToString::to_string)
            .or_else(|| self.unseen.map(|it| it.to_string()))
    }

    fn new(type_name: Name, examine: Examine, blame: fn(String) -> Asymmetry) -> Self {
        let mut tracer = Tracer {
            type_name,
            examine,
            blame,
            traced: Self {
                shape: Shape::Any,
                notes: Notes::default(),
                asymmetry: None,
                is_plain: true,
                has_decimal: false,
                unseen: None,
            },
            route: Vec::new(),
            outer: Vec::new(),
            parts: 0,
            texts: HashMap::new(),
            written: HashSet::new(),
            read: HashSet::new(),
            fillings: Fillings::default(),
        };
        tracer.try_sample();
        let shape = tracer.shape("");
        let Tracer { traced, written, read, fillings, .. } = tracer;
        let is_plain = traced.is_plain && traced.asymmetry.is_none() && written.is_subset(&read);
        Self { shape, is_plain, unseen: fillings.skipped_field(), ..traced }
    }
}

/// The shape of `T`, for a connector that has to declare or check the fields of its records.
pub fn shape_of<T: Record>() -> (Shape, Notes) {
    let traced = Traced::of::<T>();
    (traced.shape.clone(), traced.notes.clone())
}

/// What a made-up value serializes, and whether it survived encoding and decoding.
type Sample = (Outline, Result<(), Asymmetry>);

/// [`examine`] for one type. A pointer, so that the tracer is not compiled for each type.
type Examine = fn(Probe<'_>) -> Option<Sample>;

fn examine<T: Record>(probe: Probe<'_>) -> Option<Sample> {
    let value = T::deserialize(probe).ok().filter(|_| !probe.is_looking())?;
    let mut encoder = Encoder::default();
    encoder.write(&value).ok()?;
    Some((Outline::of(&value).ok()?, round_trip::check::<T>(&encoder, 0, &value, |_| true)))
}

/// The findings of one [`Trial`].
struct Outcome {
    found: Option<Found>,
    field_check: Option<FieldCheck>,
    identity: Option<u64>,
    sample: Option<Sample>,
    filled: Vec<Filled>,
}

struct Tracer {
    type_name: Name,
    examine: Examine,
    blame: fn(String) -> Asymmetry,
    traced: Traced,
    route: Vec<Turn>,
    /// The visitor type at each level of the route. Meeting one of them again is a recursion.
    outer: Vec<Name>,
    parts: usize,
    texts: HashMap<TextSite, usize>,
    /// The fields and variants that samples have serialized, as (name of the struct or enum, own
    /// name).
    written: HashSet<(Name, Name)>,
    /// The fields and variants that the type can deserialize, in the same form.
    read: HashSet<(Name, Name)>,
    fillings: Fillings,
}

impl Tracer {
    /// The shape of the part at the end of the route. `path` is as in [`Notes`].
    fn shape(&mut self, path: &str) -> Shape {
        self.parts += 1;
        let is_in_reach = self.route.len() < MAX_DEPTH && self.parts < MAX_PARTS;
        let Some(found) = self.trial(Goal::Look(&[])).found.filter(|_| is_in_reach) else {
            (self.traced.is_plain, self.fillings.is_incomplete) = (false, true);
            return Shape::Any;
        };
        self.note_reader(path, &found);
        if let Some(levels) = self.outer.iter().rev().position(|&outer| outer == found.visitor) {
            return Shape::Recursion(levels + 1);
        }
        let at = |index| Turn { index, position: index };
        let elements = format!("{path}[]");

        self.outer.push(found.visitor);
        let shape = match found.expected {
            Expected::Any => Shape::Any,
            Expected::Scalar(name) => Shape::Scalar(name.to_owned()),
            Expected::Option => Shape::Option(self.choice(at(0), path).into()),
            Expected::List => Shape::List(self.choice(at(0), &elements).into()),
            Expected::Map => Shape::Map(
                self.choice(at(0), &format!("{path}{{}}")).into(),
                self.child(at(1), &elements).into(),
            ),
            Expected::Tuple(length) => {
                let part = |index| self.child(at(index), &format!("{path}.{index}"));
                Shape::Tuple((0..length).map(part).collect())
            }
            Expected::Struct(names) => {
                let (turns, required) = (self.turns(names), self.required_fields(path, names));
                let field = |(&turn, &name): (&Turn, &Name)| Field {
                    name: name.to_owned(),
                    shape: self.child(turn, &format!("{path}.{name}")),
                    required: required.contains(&turn.index),
                };
                let fields = turns.iter().zip(names).map(field).collect();
                self.note_names(path, found.owner, names, &turns);
                self.find_unwritten(path, found.owner, names, &turns);
                Shape::Struct(fields)
            }
            Expected::Enum(names) => {
                let turns = self.turns(names);
                let variant = |(&turn, &name): (&Turn, &Name)| {
                    (name.to_owned(), self.choice(turn, &format!("{path}.{name}")))
                };
                let variants = turns.iter().zip(names).map(variant).collect();
                self.note_names(path, found.owner, names, &turns);
                Shape::Enum(variants)
            }
        };
        self.outer.pop();
        shape
    }

    fn child(&mut self, turn: Turn, path: &str) -> Shape {
        self.after(turn, |this| this.shape(path))
    }

    /// The shape of a child that only some values have, such as a variant. It also tries a sample
    /// that has this child.
    fn choice(&mut self, turn: Turn, path: &str) -> Shape {
        self.after(turn, Self::try_sample);
        self.child(turn, path)
    }

    fn after<R>(&mut self, turn: Turn, work: impl FnOnce(&mut Self) -> R) -> R {
        self.route.push(turn);
        let result = work(self);
        self.route.pop();
        result
    }

    fn note_reader(&mut self, path: &str, found: &Found) {
        self.traced.has_decimal |= found.visitor.starts_with("rust_decimal::");
        let is_any = matches!(found.expected, Expected::Any);
        let parser = match &found.reader {
            Reader::Literal if !is_any => None,
            Reader::Library(name) => Some(name),
            Reader::Custom(name) if !is_any => {
                self.traced.is_plain = false;
                Some(name)
            }
            // A type that takes any value, such as a tagged enum, is not noted as a parser: its
            // name says nothing about which values it accepts.
            Reader::Literal | Reader::Custom(_) => {
                self.traced.is_plain = false;
                None
            }
        };
        if let Some(name) = parser {
            self.traced.notes.parsers.entry(path.to_owned()).or_insert_with(|| name.clone());
        }
    }

    /// The turn to each of `names`. A field or variant and its aliases share their `position`.
    fn turns(&mut self, names: &[Name]) -> Vec<Turn> {
        let mut identities = Vec::new();
        let turn = |index| {
            let look = |this: &mut Self| this.trial(Goal::Look(&[])).identity;
            let identity = self.after(Turn { index, position: index }, look);
            let known =
                identities.iter().position(|known| identity.is_some() && *known == identity);
            identities.extend(known.is_none().then_some(identity));
            Turn { index, position: known.unwrap_or(identities.len() - 1) }
        };
        (0..names.len()).map(turn).collect()
    }

    /// Notes which of `names` are aliases: those that are read but that no sample has written. So
    /// the samples with these members must have been tried before.
    fn note_names(&mut self, path: &str, owner: Name, names: &[Name], turns: &[Turn]) {
        self.read.extend(names.iter().map(|&name| (owner, name)));
        let members = turns.chunk_by(|one, next| one.position == next.position);
        for member in members.filter(|member| member.len() > 1) {
            let own: Vec<_> = member.iter().map(|turn| names[turn.index]).collect();
            let written: Vec<_> =
                own.iter().filter(|&&name| self.written.contains(&(owner, name))).collect();
            let (main, notes) =
                (*written.first().copied().unwrap_or(&own[0]), &mut self.traced.notes);
            if written.len() != 1 {
                notes.incomplete.insert(path.to_owned());
            }
            let aliases = own.iter().filter(|&&name| name != main);
            notes.aliases.extend(aliases.map(|alias| (format!("{path}.{alias}"), main.to_owned())));
        }
    }

    /// Reports an `Option` field with `skip_serializing` and no default, which loses its value.
    /// Samples cannot show that, since serde reads a missing `Option` as `None` without being told
    /// to.
    fn find_unwritten(&mut self, path: &str, owner: Name, names: &[Name], turns: &[Turn]) {
        if !self.written.iter().any(|(written, _)| *written == owner) {
            return;
        }
        for field in turns.chunk_by(|one, next| one.position == next.position) {
            if field.iter().all(|turn| !self.written.contains(&(owner, names[turn.index])))
                && self.after(field[0], Self::can_be_some)
                && self.trial(Goal::MakeWithout(field[0].position)).sample.is_none()
            {
                let field =
                    format!("{path}.{}", names[field[0].index]).replace(['[', ']', '{', '}'], "");
                let cause =
                    format!("the field `{}` has no default and is never written", &field[1..]);
                self.traced.asymmetry.get_or_insert((self.blame)(cause));
            }
        }
    }

    /// Whether the part at the end of the route is an `Option` for which a `Some` can be made up.
    fn can_be_some(&mut self) -> bool {
        let some = Turn { index: 0, position: 0 };
        matches!(self.trial(Goal::Look(&[])).found, Some(Found { expected: Expected::Option, .. }))
            && self.after(some, |this| this.trial(Goal::Make).sample.is_some())
    }

    /// The indexes of a struct's required fields, found by giving it each field that it misses in
    /// turn.
    fn required_fields(&mut self, path: &str, names: &[Name]) -> Vec<usize> {
        let mut given = Vec::new();
        loop {
            let missing = match self.trial(Goal::Look(&given)).field_check {
                Some(FieldCheck::Complete) => return given,
                Some(FieldCheck::Missing(missing)) => {
                    names.iter().position(|&name| name == missing)
                }
                None => None,
            };
            let Some(index) = missing.filter(|index| !given.contains(index)) else {
                self.traced.notes.incomplete.insert(path.to_owned());
                return given;
            };
            given.push(index);
        }
    }

    fn try_sample(&mut self) {
        let Outcome { sample, filled, .. } = self.trial(Goal::Make);
        for filled in filled {
            self.fillings.add(filled);
        }
        let Some((outline, read_back)) = sample else {
            (self.traced.is_plain, self.fillings.is_incomplete) = (false, true);
            return;
        };
        self.written.extend(outline.members);
        self.traced.is_plain &= !outline.has_serialize_with;
        self.traced.asymmetry = self.traced.asymmetry.take().or(read_back.err());
    }

    /// Deserializes along the route. If the type refuses a made-up text, it tries again with the
    /// next of the [`TEXTS`] at that site.
    fn trial(&mut self, goal: Goal<'_>) -> Outcome {
        let mut refusals = HashMap::<_, usize>::new();
        loop {
            let (last_text, found, field_check, identity, filled, field_bytes) = Default::default();
            let trial = Trial {
                goal,
                texts: &self.texts,
                last_text,
                found,
                field_check,
                identity,
                filled,
                field_bytes,
            };
            let probe = Probe::new(&self.route, self.type_name, &trial);
            let sample = catch_unwind(AssertUnwindSafe(|| (self.examine)(probe))).unwrap_or(None);
            let (found, field_check, identity) =
                (trial.found.take(), trial.field_check.get(), trial.identity.get());
            let is_done = sample.is_some() || field_check.is_some();
            let refused = trial.last_text.get().filter(|site| {
                !is_done && refusals.get(site).is_none_or(|&count| count < TEXTS.len())
            });
            let Some(site) = refused else {
                return Outcome {
                    found,
                    field_check,
                    identity,
                    sample,
                    filled: trial.filled.take(),
                };
            };
            *refusals.entry(site).or_default() += 1;
            let text = self.texts.entry(site).or_default();
            *text = (*text + 1) % TEXTS.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::net::IpAddr;
    use std::time::Duration;

    use serde::{Deserialize, Serialize};

    use super::*;
    use crate::{SmallString, Timestamp};

    /// Being plain only saves time, so no other test would notice if a new compiler's type names
    /// were no longer recognized.
    #[test]
    fn derived_and_well_known_types_are_plain() {
        #[derive(Serialize, Deserialize)]
        struct Id(u64);
        #[derive(Serialize, Deserialize)]
        enum Event<T> {
            Unit,
            Pair(Id, [i8; 2]),
            Struct {
                #[serde(alias = "when")]
                at: Timestamp,
                host: IpAddr,
                next: Option<Box<Self>>,
                #[serde(default, skip_serializing_if = "Vec::is_empty")]
                items: Vec<T>,
            },
        }
        type Std = (HashMap<String, BTreeSet<char>>, Duration, Result<(), f32>, usize);
        assert!(Traced::of::<Event<SmallString>>().is_plain);
        assert!(Traced::of::<Std>().is_plain);
        assert!(Traced::of::<serde_json::Value>().is_plain);
    }
}
