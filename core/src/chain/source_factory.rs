//! A source before any subtask exists, and its splits without their type.

use std::any::Any;
use std::sync::Arc;

use super::source::{Rejected, SourceStage, settings_state, splits_state};
use super::{ChainBuilder, Factory, Fork, SourceHead, Stage};
use crate::Result;
use crate::connector::{Restored, Share, Source};
use crate::plan::{NodeId, Parts};
use crate::record::Template;
use crate::snapshot::{StoredOperator, SubtaskState};

/// A source's split on its way to a subtask.
pub type Split = Box<dyn Any + Send>;

/// A source with its chain, before any subtask exists.
pub trait SourceFactory: Send + Sync {
    /// Lists the splits for those `parts`.
    fn splits(&self, parts: Parts) -> Result<Vec<Split>>;

    /// The same list as bytes, so that several processes can agree on one.
    #[cfg(feature = "packing")]
    fn packed_splits(&self, parts: Parts) -> Result<Vec<u8>>;

    /// The splits in such bytes.
    #[cfg(feature = "packing")]
    fn unpack_splits(&self, bytes: &[u8]) -> Result<Vec<Split>>;

    /// The subtask that has to read `split`, if it is not just any.
    fn owner(&self, split: &Split) -> Option<usize>;

    /// The splits in `stored`, once the source has [brought them up to date](crate::connector::Source::resume).
    fn resume(
        &self,
        stored: &StoredOperator,
        is_final: bool,
        list: &mut dyn FnMut() -> Result<Vec<Split>>,
    ) -> Result<Splits>;

    /// Builds the chain of one subtask. One that has ended, and has no splits to keep, opens no reader.
    fn build(&self, share: Share<Split>, builder: &mut ChainBuilder) -> Box<dyn SourceHead>;
}

/// All the splits of a source, before they are dealt out.
#[derive(Default)]
pub struct Splits {
    /// By the subtask that had them at the checkpoint.
    pub subtasks: Vec<Share<Split>>,
    /// Those that no subtask has had.
    pub added: Vec<Split>,
    /// Those that have nothing to read, and are only kept for later checkpoints.
    pub finished: Vec<Split>,
}

/// The factory of `source` at `node`, in front of the stage `next`.
pub(crate) fn source_factory<S: Source, N: Stage<In = S::Item>>(
    node: NodeId,
    source: S,
    rejected: Option<Fork<Rejected>>,
    next: Factory<N>,
) -> Arc<dyn SourceFactory> {
    Arc::new(TypedSource { node, source: Template::new(source), rejected, next })
}

struct TypedSource<S, N> {
    node: NodeId,
    source: Template<S>,
    rejected: Option<Fork<Rejected>>,
    next: Factory<N>,
}

fn list<S: Source>(source: &S, parts: Parts) -> Result<Vec<S::Split>> {
    if parts.in_stripes { source.stripes(parts.subtasks) } else { source.splits(parts.subtasks) }
}

fn erased(splits: Vec<impl Send + 'static>) -> Vec<Split> {
    splits.into_iter().map(|split| Box::new(split) as Split).collect()
}

fn typed<T: 'static>(splits: Vec<Split>) -> Vec<T> {
    let typed = |split: Split| *split.downcast().expect("a source gets the splits that it listed");
    splits.into_iter().map(typed).collect()
}

impl<S: Source, N: Stage<In = S::Item>> SourceFactory for TypedSource<S, N> {
    fn splits(&self, parts: Parts) -> Result<Vec<Split>> {
        list(&self.source.copy(), parts).map(erased)
    }

    #[cfg(feature = "packing")]
    fn packed_splits(&self, parts: Parts) -> Result<Vec<u8>> {
        let mut encoder = crate::codec::Encoder::default();
        encoder.write(&list(&self.source.copy(), parts)?)?;
        Ok(encoder.into_bytes())
    }

    #[cfg(feature = "packing")]
    fn unpack_splits(&self, bytes: &[u8]) -> Result<Vec<Split>> {
        let splits: Vec<S::Split> = crate::codec::Decoder::new(bytes).read()?;
        Ok(erased(splits))
    }

    fn owner(&self, split: &Split) -> Option<usize> {
        S::owner(split.downcast_ref()?)
    }

    fn resume(
        &self,
        stored: &StoredOperator,
        is_final: bool,
        list: &mut dyn FnMut() -> Result<Vec<Split>>,
    ) -> Result<Splits> {
        let share = |subtask: &SubtaskState| -> Result<_> {
            let splits = splits_state::<S>().read_all(std::slice::from_ref(subtask))?;
            Ok(Share::new(splits.into_iter().map(|((), split)| split).collect(), subtask.finished))
        };
        let subtasks = stored.subtasks.iter().map(share).collect::<Result<_>>()?;
        let settings = settings_state().read_all(&stored.subtasks)?.into_iter().collect();
        let mut list = || list().map(typed);
        let mut restored = Restored::new(subtasks, settings, is_final, &mut list);
        self.source.copy().resume(&mut restored)?;
        let Restored { subtasks, added, finished, .. } = restored;
        let erase = |share: Share<_>| Share::new(erased(share.splits), share.has_ended);
        Ok(Splits {
            subtasks: subtasks.into_iter().map(erase).collect(),
            added: erased(added),
            finished: erased(finished),
        })
    }

    fn build(&self, share: Share<Split>, builder: &mut ChainBuilder) -> Box<dyn SourceHead> {
        let Self { node, source, rejected, next } = self;
        let share = Share::new(typed(share.splits), share.has_ended);
        Box::new(SourceStage::new(*node, source.clone(), share, (next, rejected.as_ref()), builder))
    }
}
