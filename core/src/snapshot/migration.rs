//! Converts the stored entries of an earlier version of a state, before any operator sees them.
//!
//! An operator keeps the user's values in containers of its own, such as a list of the records of
//! either input. A migration names only the user's types, and is applied at their [`ValuePaths`].

use std::any::type_name;
use std::sync::Arc;

use super::{StatePart, Step, ValuePaths};
use crate::codec::{Decoder, Encoder, Tree};
use crate::schema::{Notes, ReadBack, Shape, Traced, read_whole};
use crate::{Record, Result};

/// Converts what an earlier version of a state held into values of one type.
#[derive(Clone)]
pub(crate) struct Migration {
    /// The version that it reads.
    pub(crate) version: u32,
    /// The name of the type that it makes.
    pub(crate) target: &'static str,
    old: fn() -> Arc<Traced>,
    /// From the bytes of one old value to those of the new one.
    convert: Arc<Convert>,
}

type Convert = dyn Fn(&[u8]) -> Result<Vec<u8>> + Send + Sync;

impl Migration {
    pub(crate) fn new<Old: Record, New: Record>(
        version: u32,
        convert: impl Fn(Old) -> New + Send + Sync + 'static,
    ) -> Self {
        let convert = move |old: &[u8]| {
            let (new, mut encoder) =
                (convert(read_whole(&mut Decoder::new(old))?), Encoder::default());
            ReadBack::new().write(&mut encoder, &new)?;
            Ok(encoder.into_bytes())
        };
        Self {
            version,
            target: type_name::<New>(),
            old: Traced::of::<Old>,
            convert: Arc::new(convert),
        }
    }
}

/// All the migrations from one stored version of a state. `held` is the type of its values now.
pub(super) struct Upgrade<'a> {
    held: &'a Traced,
    paths: Vec<(&'a [Step], &'a Migration)>,
}

impl<'a> Upgrade<'a> {
    pub fn new(
        held: &'a Traced,
        paths: &'a ValuePaths,
        all: &'a [Migration],
        version: u32,
    ) -> Self {
        let migrations = all.iter().filter(|migration| migration.version == version);
        let paths =
            migrations.flat_map(|it| paths.of_type(it.target).map(move |steps| (steps, it)));
        Self { held, paths: paths.collect() }
    }

    /// The shape that the stored values are expected to have, with its notes.
    pub fn reads(&self) -> (Shape, Notes) {
        let (mut shape, mut notes) = (self.held.shape.clone(), self.held.notes.clone());
        for (steps, migration) in &self.paths {
            let (old, path) = ((migration.old)(), steps.iter().map(|&step| path_of(step)));
            let path: String = path.collect();
            if let Some(part) =
                steps.iter().try_fold(&mut shape, |shape, &step| inside(shape, step))
            {
                part.clone_from(&old.shape);
                notes.remove(&path);
                notes.extend(&path, &old.notes);
            }
        }
        (shape, notes)
    }

    /// Converts the value of each entry of `part`.
    pub fn apply(&self, part: &mut StatePart) -> Result<()> {
        let (mut decoder, mut encoder) = (part.decoder(), Encoder::default());
        while !decoder.is_at_end() {
            let [key, index, mut value]: [Tree<'_>; 3] =
                [decoder.read()?, decoder.read()?, decoder.read()?];
            // The new values are borrowed from their bytes, so all of those are made first.
            let mut converted = Vec::new();
            self.visit(&mut value, &mut Vec::new(), &mut |old, migration| {
                let mut bytes = Encoder::default();
                bytes.write(old)?;
                converted.push((migration.convert)(&bytes.into_bytes())?);
                Ok(())
            })?;
            let mut converted = converted.iter();
            self.visit(&mut value, &mut Vec::new(), &mut |old, _| {
                *old = Decoder::new(converted.next().map_or(&[], Vec::as_slice)).read()?;
                Ok(())
            })?;
            [key, index, value].iter().try_for_each(|each| encoder.write(each))?;
        }
        (part.bytes, part.names) = (encoder.into_bytes().into(), Arc::default());
        Ok(())
    }

    /// Hands `each` the parts of `tree` that are to be converted. `steps` lead to `tree`.
    fn visit<'t>(
        &self,
        tree: &mut Tree<'t>,
        steps: &mut Vec<Step>,
        each: &mut dyn FnMut(&mut Tree<'t>, &Migration) -> Result<()>,
    ) -> Result<()> {
        let mut onward = Vec::new();
        for (path, migration) in &self.paths {
            match path.strip_prefix(&steps[..]) {
                Some([]) => return each(tree, migration),
                Some([step, ..]) if !onward.contains(step) => onward.push(*step),
                _ => {}
            }
        }
        for step in onward {
            steps.push(step);
            let children = match (step, &mut *tree) {
                (Step::Some, Tree::Some(inner)) => std::slice::from_mut(&mut **inner),
                (Step::Elements, Tree::List(elements)) => elements,
                (Step::Member(name), Tree::Map(entries)) => {
                    let entry = entries.iter_mut().find(|(key, _)| *key == Tree::Text(name));
                    entry.map(|(_, value)| std::slice::from_mut(value)).unwrap_or_default()
                }
                _ => &mut [],
            };
            children.iter_mut().try_for_each(|child| self.visit(child, steps, each))?;
            steps.pop();
        }
        Ok(())
    }
}

/// What `step` adds to a path in [`Notes`].
fn path_of(step: Step) -> String {
    match step {
        Step::Some => String::new(),
        Step::Elements => "[]".to_owned(),
        Step::Member(name) => format!(".{name}"),
    }
}

fn inside(shape: &mut Shape, step: Step) -> Option<&mut Shape> {
    match (shape, step) {
        (Shape::Option(inner), Step::Some) | (Shape::List(inner), Step::Elements) => Some(inner),
        (Shape::Enum(variants), Step::Member(name)) => variants.get_mut(name),
        (Shape::Struct(fields), Step::Member(name)) => {
            fields.iter_mut().find(|field| field.name == name).map(|field| &mut field.shape)
        }
        _ => None,
    }
}
