//! The columns for a record's type.
//!
//! A column's type does not depend on the values in it, and a real record serves only to get past
//! a type that refuses every sample. A part that has no fixed shape, or cannot be reached,
//! gets a column of JSON, which holds anything.

use chainfuse_core::Record;

use super::examples::{Fields, has, with_first, without};
use super::sample::{Ask, Sample, Stop};
use super::{Place, Subject};
use crate::logical::calendar::MILLISECOND;
use crate::logical::target::Target;
use crate::logical::tree::Tree;
use crate::parquet::column::{Column, Data, Logical, Null, Values};

/// Beyond this depth, a part is stored as JSON.
const MOST_LEVELS: usize = 24;

/// A column with more parts is stored as JSON. Enums that contain each other have factorially many.
const MOST_PARTS: usize = 2000;

#[derive(Debug)]
pub struct Tracer {
    subject: Subject,
    /// The visitors around the part under study. One that comes twice is a recursion.
    outer: Vec<&'static str>,
    /// The parts that have been met in the column under study.
    parts: usize,
    /// For a type that does not list its fields, a record of each variant, as far as one could be made up.
    examples: Vec<Fields>,
}

impl Tracer {
    pub fn new<T: Record>(record: Option<&Tree>) -> Self {
        let subject = Subject::new::<T>(record);
        let examples = if subject.is_open() { subject.examples(&|it| it) } else { Vec::new() };
        // A whole record also has the fields that may be missing, and all in their order.
        let whole = |fields: Fields| match subject
            .run(&Sample::Map(fields.clone()))
            .map(|record| Sample::of(&record))
        {
            Ok(Sample::Map(all)) => all,
            _ => fields,
        };
        let examples = examples.into_iter().map(whole).collect();
        Self { subject, outer: Vec::new(), parts: 0, examples }
    }

    fn is_open(&self) -> bool {
        !self.examples.is_empty()
    }

    fn run(&self, sample: &Sample) -> Result<Tree, Stop> {
        self.subject.run(sample)
    }

    /// The columns that the type is known to have. It has none if it is one plain value or a list.
    pub fn columns(&mut self) -> Option<Vec<Column>> {
        if !self.is_open() {
            let row = self.part(&|sample| sample);
            let Data::Struct(columns) = row.data else { return None };
            return (row.null == Null::Never).then_some(columns);
        }
        let mut names = Vec::new();
        for (name, _) in self.examples.iter().flatten() {
            if let Sample::Text(name) = name
                && !names.contains(name)
            {
                names.push(name.clone());
            }
        }
        Some(
            names
                .iter()
                .map(|name| self.field(name).unwrap_or_else(|| json().named(name)))
                .collect(),
        )
    }

    /// The column for `name`, if the type does not list its fields and has a use for that one.
    pub fn field(&mut self, name: &str) -> Option<Column> {
        let is_named = self.examples.iter().any(|example| has(example, name));
        self.field_of_variants(name, None).filter(|column| is_named || !column.is_serialized())
    }

    /// The column for a field that only a real `record` has shown.
    pub fn field_of(&mut self, name: &str, record: &Tree) -> Column {
        let Sample::Map(fields) = Sample::of(record) else { return json().named(name) };
        self.subject.is_strict = self.swallows(name, &fields);
        let column = self.field_of_variants(name, Some(&fields));
        self.subject.is_strict = false;
        column.unwrap_or_else(|| json().named(name))
    }

    /// Whether the type swallows the errors of the field `name` of a real `record`, and those tell its type.
    ///
    /// They do not if the sound record raises errors too, as an untagged enum does, or if it has a tag,
    /// whose other variants are then out of sight.
    fn swallows(&self, name: &str, record: &Fields) -> bool {
        let swallowed = |sample| self.run(&sample).ok().and_then(|_| Stop::take_raised().pop());
        let probed =
            |name: &str| swallowed(with_first(name, Sample::Probe, &without(record, name)));
        let tag = Some(Stop::Refused(Target::Tag));
        let is_tag = |field: &(Sample, Sample)| matches!(&field.0, Sample::Text(name) if probed(name) == tag);
        probed(name).is_some()
            && swallowed(Sample::Map(record.clone())).is_none()
            && !record.iter().any(is_tag)
    }

    /// The column that holds the field `name` of all examples that read one, and of a `real` record.
    fn field_of_variants(&mut self, name: &str, real: Option<&Fields>) -> Option<Column> {
        let examples = self.examples.iter().filter(|example| self.reads(name, example));
        let examples: Vec<_> = examples.chain(real).cloned().collect();
        let found = examples.iter().map(|example| self.field_among(name, example));
        // Variants may have fields of one name and different types.
        found.reduce(|all, one| {
            let target = all.target.filter(|_| all.target == one.target);
            if all.data == one.data { Column { target, ..all } } else { json().named(name) }
        })
    }

    /// Whether the variant of `example` has a field `name`, which the example may have skipped.
    fn reads(&self, name: &str, example: &Fields) -> bool {
        has(example, name) || {
            let others = without(example, name);
            let probed = self.run(&with_first(name, Sample::Probe, &others)).err();
            probed != Some(Stop::UnknownField) && probed != self.run(&Sample::Map(others)).err()
        }
    }

    fn field_among(&mut self, name: &str, example: &Fields) -> Column {
        let others = without(example, name);
        let place = |sample| with_first(name, sample, &others);
        let column = self.part(&place).named(name);
        // An `Option` that has a `deserialize_with` needs its null.
        let needs_null = !column.is_serialized()
            && self.run(&place(Sample::Null)).is_ok()
            && self.run(&Sample::Map(others.clone())).is_err();
        match column.null {
            _ if needs_null => column.with_null(Null::None),
            Null::Never => column.with_null(Null::Absent),
            _ => column,
        }
    }

    fn part(&mut self, place: Place<'_>) -> Column {
        // A type that lists its fields is itself the outermost part.
        let is_column = self.outer.len() == usize::from(!self.is_open());
        self.parts = if is_column { 1 } else { self.parts + 1 };
        if self.outer.len() >= MOST_LEVELS || self.parts > MOST_PARTS {
            return json();
        }
        let column = match self.run(&place(Sample::Probe)) {
            Err(Stop::Asked(_, visitor)) if self.outer.contains(&visitor) => json(),
            Err(Stop::Asked(ask, visitor)) => {
                self.outer.push(visitor);
                let column = self.asked(ask, place);
                self.outer.pop();
                column
            }
            Err(Stop::Refused(target)) => self.refused(target, place),
            _ => Column { target: Some(Target::Unknown), ..json() },
        };
        if is_column && self.parts > MOST_PARTS { json() } else { column }
    }

    /// The column for a part that says what it wants.
    fn asked(&mut self, ask: Ask, place: Place<'_>) -> Column {
        match ask {
            Ask::Scalar(target @ Target::Epoch { .. }) => {
                Column { target: Some(target), ..leaf(target) }
            }
            Ask::Scalar(target) => leaf(target),
            Ask::Identifier => Column::leaf(Logical::Text),
            Ask::Bytes => Column::leaf(Logical::Plain),
            Ask::Unit | Ask::UnitVariant => Column::leaf(Logical::Null).with_null(Null::None),
            Ask::Option => nullable(self.part(&|it| place(Sample::Some(it.into())))),
            Ask::List => Column::list(self.item(place), false),
            Ask::Map => self.map(place, &Sample::MadeUp),
            Ask::Tuple(length) => group((0..length).map(|index| {
                let after_others = |it| [vec![Sample::MadeUp; index], vec![it]].concat();
                self.part(&|it| place(Sample::List(after_others(it)))).named(&index.to_string())
            })),
            Ask::Struct(names) => self.fields(names, place),
            Ask::Window => group(["start", "end"].map(|name| Column {
                target: Some(Target::WindowBound),
                ..nullable(leaf(Target::Timestamp)).named(name)
            })),
            Ask::Enum(names) => self.variants(names, place),
        }
    }

    /// The column for a part that takes whatever is there or lies in serde's buffer, and has refused the probe.
    fn refused(&mut self, target: Target, place: Place<'_>) -> Column {
        let is_refused = |sample| self.run(&place(sample)) == Err(Stop::Mistyped);
        let column = match target {
            Target::List | Target::Map => {
                self.outer.push("");
                let column = self.buffered_collection(target, place);
                self.outer.pop();
                column
            }
            Target::Enum => {
                let mut names = self.subject.variants(place).iter();
                let has_data = names.any(|name| is_refused(Sample::text(name)));
                if has_data { json() } else { Column::leaf(Logical::Text) }
            }
            Target::Unknown => {
                let scalars = [Sample::Bool(true), Sample::Int(1), Sample::Float(0.5)];
                let compounds = [Sample::List(Vec::new()), Sample::Map(Vec::new())];
                let is_text = !is_refused(Sample::text("1"))
                    && scalars.into_iter().chain(compounds).all(is_refused);
                if is_text { Column::leaf(Logical::Text) } else { json() }
            }
            _ => leaf(target),
        };
        Column { target: Some(target), ..column }
    }

    /// The buffer hides whether an item or a value is an `Option`, so they may all be null.
    fn buffered_collection(&mut self, target: Target, place: Place<'_>) -> Column {
        if target == Target::List {
            return Column::list(self.item(place).with_null(Null::None), false);
        }
        let Some(key) = self.subject.buffered_key(place) else { return json() };
        let mut map = self.map(place, &key);
        if let [entry] = map.children_mut()
            && let [_, value] = entry.children_mut()
        {
            value.null = Null::None;
        }
        map
    }

    fn item(&mut self, place: Place<'_>) -> Column {
        self.part(&|it| place(Sample::List(vec![it])))
    }

    fn map(&mut self, place: Place<'_>, some_key: &Sample) -> Column {
        let at_key = |it| place(Sample::Map(vec![(it, Sample::MadeUp)]));
        // Only a struct with `flatten` has identifiers for keys, and its values are of many types.
        if let Err(Stop::Asked(Ask::Identifier, _)) = self.run(&at_key(Sample::Probe)) {
            return json();
        }
        let key = self.part(&at_key).named("key");
        let value =
            self.part(&|it| place(Sample::Map(vec![(some_key.clone(), it)]))).named("value");
        // The keys of Parquet's maps are never null, so other maps are lists of entries.
        let key = if key.is_serialized() { key.with_null(Null::Never) } else { key };
        let is_map = key.null == Null::Never;
        Column::list(group([key, value]), is_map)
    }

    fn fields(&mut self, names: &[&'static str], place: Place<'_>) -> Column {
        let given = |names: &[&str]| {
            let fields = names.iter().map(|name| (Sample::text(name), Sample::MadeUp));
            self.run(&place(Sample::Last(Sample::Map(fields.collect()).into())))
        };
        let mut required = Vec::new();
        while let Err(Stop::Missing(name)) = given(&required)
            && !required.contains(&name)
        {
            required.push(name);
        }
        // A field that is given twice is reported under its own name, and never under an alias.
        let is_alias =
            |name| matches!(given(&[name, name]), Err(Stop::Duplicate(own)) if own != name);
        let names: Vec<_> = names.iter().copied().filter(|name| !is_alias(name)).collect();
        group(names.into_iter().map(|name| {
            let column = self.part(&|it| place(Sample::field(name, it))).named(name);
            let may_be_skipped = column.null == Null::Never && !required.contains(&name);
            if may_be_skipped { column.with_null(Null::Absent) } else { column }
        }))
    }

    /// Text if no variant has content, and otherwise a struct with a field for each variant.
    fn variants(&mut self, names: &[&'static str], place: Place<'_>) -> Column {
        let within = |name, sample: Sample| place(Sample::Variant(name, sample.into()));
        let is_unit = |name| {
            matches!(self.run(&within(name, Sample::Probe)), Err(Stop::Asked(Ask::UnitVariant, _)))
        };
        if names.iter().copied().all(is_unit) {
            return Column::leaf(Logical::Text);
        }
        group(names.iter().map(|name| {
            let content = self.part(&|it| within(name, it));
            let is_option = content.null == Null::None && !is_unit_column(&content);
            nullable(if is_option { json() } else { content }).named(name)
        }))
    }
}

fn json() -> Column {
    Column::leaf(Logical::Serialized).with_null(Null::Absent)
}

fn leaf(target: Target) -> Column {
    match target {
        Target::Bool => Column::plain(Values::Bool(Vec::new())),
        Target::F32 => Column::plain(Values::Float(Vec::new())),
        Target::F64 => Column::plain(Values::Double(Vec::new())),
        Target::Int { bits: bits @ ..=64, is_signed } => {
            Column::leaf(Logical::Int { bits, is_signed })
        }
        Target::Epoch { .. } => Column::leaf(Logical::Int { bits: 64, is_signed: true }),
        Target::Timestamp => Column::leaf(Logical::Timestamp { unit: MILLISECOND, is_utc: true }),
        // The widest DECIMAL that other readers know holds only a part of the 128-bit integers.
        Target::Int { .. } | Target::Text | Target::Tag => Column::leaf(Logical::Text),
        _ if target.as_text().is_some() => Column::leaf(Logical::Text),
        _ => json(),
    }
}

/// A struct, which in Parquet needs a field.
fn group(fields: impl IntoIterator<Item = Column>) -> Column {
    let fields: Vec<_> = fields.into_iter().collect();
    if fields.is_empty() { json() } else { Column::new(Data::Struct(fields)) }
}

fn is_unit_column(column: &Column) -> bool {
    matches!(column.data, Data::Leaf(Logical::Null, _))
}

/// Lets a null stand for `None` or for another variant. `()` then needs a value of its own, which is true.
fn nullable(column: Column) -> Column {
    let column = if is_unit_column(&column) { leaf(Target::Bool) } else { column };
    column.with_null(Null::None)
}
