//! Which channel each record takes.

use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;

use derive_where::derive_where;
use foldhash::quality::FixedState;

use super::OutputEdge;
use crate::key::{Selector, key_hash};
use crate::plan::Partitioner;
use crate::record::{Chunk, Copier, Template};
use crate::{Parameter, Result};

/// The part of a partitioner that depends on the record type.
#[derive_where(Clone)]
pub struct Route<T>(Typed<T>);

#[derive_where(Clone)]
enum Typed<T> {
    Nothing,
    Copies(Copier<T>),
    Picks(Arc<NewPicker<T>>),
    Keys(Arc<NewPicker<T>>, Arc<dyn Fn() -> KeyHasher<T> + Send + Sync>),
}

type NewPicker<T> = dyn Fn(&OutputEdge) -> Picker<T> + Send + Sync;

/// Appends the channel of each record, and stops with an error at the first that cannot be routed.
pub(super) type Picker<T> = Box<dyn FnMut(&[T], &mut Vec<usize>) -> Result<()>>;

/// Appends a hash of the key of each record, by which batch mode brings the records of a key together.
///
/// Keys with one hash are taken as one group. That is harmless, since state is still found by the key itself.
pub(super) type KeyHasher<T> = Rc<dyn Fn(&[T], &mut Vec<u64>)>;

/// How one writer deals out its records.
pub(super) enum Routing<T> {
    First,
    All(Copier<T>),
    Each(Picker<T>),
}

impl<T> Route<T> {
    /// The same for all the clones of a route that has a function, and for no other.
    pub(crate) fn identity(&self) -> Option<usize> {
        match &self.0 {
            Typed::Picks(picker) | Typed::Keys(picker, _) => Some(Arc::as_ptr(picker).addr()),
            Typed::Nothing | Typed::Copies(_) => None,
        }
    }
}

impl<T: 'static> Route<T> {
    /// For the partitioners that never look at a record.
    pub(crate) const BLIND: Self = Self(Typed::Nothing);

    pub(crate) fn broadcast() -> Self
    where
        T: Clone,
    {
        Self(Typed::Copies(Chunk::append_copy))
    }

    pub(crate) fn by_key(selector: impl Selector<T>) -> Self {
        let template = Template::new(selector.clone());
        let new_hasher = move || -> KeyHasher<T> {
            let selector = template.copy();
            let hash = move |record: &T| FixedState::default().hash_one(&*selector.key(record));
            Rc::new(move |records, keys| keys.extend(records.iter().map(&hash)))
        };
        let new_picker = Self::picking(Template::new(selector), |selector, edge| {
            let (groups, channels) = (edge.key_groups, edge.channels.len());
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
        });
        Self(Typed::Keys(new_picker, Arc::new(new_hasher)))
    }

    pub(crate) fn custom(pick: impl FnMut(&T, usize) -> usize + Parameter) -> Self {
        Self(Typed::Picks(Self::picking(Template::new(pick), |mut pick, edge| {
            let channels = edge.channels.len();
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
        })))
    }

    fn picking<F: 'static>(
        function: Template<F>,
        picker: fn(F, &OutputEdge) -> Picker<T>,
    ) -> Arc<NewPicker<T>> {
        Arc::new(move |edge| picker(function.copy(), edge))
    }

    pub(super) fn key_hasher(&self) -> Option<KeyHasher<T>> {
        if let Typed::Keys(_, new_hasher) = &self.0 { Some(new_hasher()) } else { None }
    }

    pub(super) fn routing(&self, edge: &OutputEdge, subtask: usize) -> Routing<T> {
        let channels = edge.channels.len();
        match (&self.0, edge.partitioner) {
            // A custom partitioner is called even for one channel, so that it fails alike at any parallelism.
            (_, partitioner) if channels == 1 && partitioner != Partitioner::Custom => {
                Routing::First
            }
            (Typed::Picks(picker) | Typed::Keys(picker, _), _) => Routing::Each(picker(edge)),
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
