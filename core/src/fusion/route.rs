//! Which channel each record takes.

use std::sync::Arc;

use super::Wire;
use super::fork::{Copier, copier};
use crate::key::{Selector, key_hash};
use crate::plan::Partitioner;
use crate::{Parameter, Result, Template};

/// The part of a partitioner that depends on the record type.
pub struct Route<T>(Typed<T>);

enum Typed<T> {
    Nothing,
    Copies(Copier<T>),
    Picks(Arc<NewPicker<T>>),
}

type NewPicker<T> = dyn Fn(&Wire) -> Picker<T> + Send + Sync;

/// Appends the channel of each record, and stops at the first that has none.
pub(super) type Picker<T> = Box<dyn FnMut(&[T], &mut Vec<usize>) -> Result<()>>;

/// How one writer deals out its records.
pub(super) enum Routing<T> {
    First,
    All(Copier<T>),
    Each(Picker<T>),
}

impl<T: 'static> Route<T> {
    /// For the partitioners that never look at a record.
    pub(crate) const BLIND: Self = Self(Typed::Nothing);

    pub(crate) fn broadcast() -> Self
    where
        T: Clone,
    {
        Self(Typed::Copies(copier()))
    }

    pub(crate) fn by_key(selector: impl Selector<T>) -> Self {
        Self::picking(Template::new(selector), |selector, wire| {
            let (groups, channels) = (wire.key_groups, wire.channels.len());
            let mut hashes = Vec::new();
            Box::new(move |records, picks| {
                let mut outcome = Ok(());
                hashes.clear();
                hashes.resize(records.len(), 0);
                for (index, (hash, record)) in hashes.iter_mut().zip(records).enumerate() {
                    match key_hash(&selector.key(record)) {
                        Ok(found) => *hash = found,
                        Err(error) => {
                            outcome = Err(error);
                            hashes.truncate(index);
                            break;
                        }
                    }
                }
                groups.find_owners(&hashes, channels, picks);
                outcome
            })
        })
    }

    pub(crate) fn custom(pick: impl FnMut(&T, usize) -> usize + Parameter) -> Self {
        Self::picking(Template::new(pick), |mut pick, wire| {
            let channels = wire.channels.len();
            Box::new(move |records, picks| {
                for record in records {
                    let channel = pick(record, channels);
                    if channel >= channels {
                        let last = channels - 1;
                        let problem = format!(
                            "`partition_custom` picked subtask {channel}, but the last is {last}"
                        );
                        return Err(problem.into());
                    }
                    picks.push(channel);
                }
                Ok(())
            })
        })
    }

    fn picking<F: 'static>(function: Template<F>, picker: fn(F, &Wire) -> Picker<T>) -> Self {
        Self(Typed::Picks(Arc::new(move |wire| picker(function.copy(), wire))))
    }

    pub(super) fn routing(&self, wire: &Wire, subtask: usize) -> Routing<T> {
        let channels = wire.channels.len();
        match (&self.0, wire.partitioner) {
            // A custom partitioner is asked even so, to fail alike at every parallelism.
            (_, partitioner) if channels == 1 && partitioner != Partitioner::Custom => {
                Routing::First
            }
            (Typed::Picks(picker), _) => Routing::Each(picker(wire)),
            (Typed::Copies(copier), _) => Routing::All(*copier),
            (Typed::Nothing, Partitioner::Global) => Routing::First,
            (Typed::Nothing, Partitioner::Shuffle) => {
                let mut random = fastrand::Rng::new();
                blind(std::iter::repeat_with(move || random.usize(..channels)))
            }
            // Each writer starts elsewhere, so that short inputs are spread too.
            (Typed::Nothing, _) => blind((0..channels).cycle().skip(subtask % channels)),
        }
    }
}

fn blind<T>(mut channels: impl Iterator<Item = usize> + 'static) -> Routing<T> {
    Routing::Each(Box::new(move |records, picks| {
        picks.extend(channels.by_ref().take(records.len()));
        Ok(())
    }))
}

impl<T> Clone for Route<T> {
    fn clone(&self) -> Self {
        Self(match &self.0 {
            Typed::Nothing => Typed::Nothing,
            Typed::Copies(copier) => Typed::Copies(*copier),
            Typed::Picks(picker) => Typed::Picks(Arc::clone(picker)),
        })
    }
}
