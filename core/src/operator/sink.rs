//! A sink as the last operator of its chain.

use std::marker::PhantomData;
use std::rc::Rc;

use derive_where::derive_where;

use crate::chain::{Call, Logic, Process, bulk};
use crate::connector::{Sink, SinkWriter};
use crate::record::Chunk;
use crate::rules::Hints;
use crate::snapshot::{Barrier, DeclaredState, RestoredState, Snapshot};
use crate::task::SharedCommitter;
use crate::{Parameter, Result, Setup};

/// The operator that writes its records to the sink `S`, and emits nothing.
#[derive_where(Clone; S)]
pub struct SinkOperator<S, T>(pub(crate) S, pub(crate) PhantomData<fn(T)>);

/// One subtask of a [`SinkOperator`].
pub struct OpenSink<W> {
    writer: W,
    /// The exactly-once writers inside `writer`.
    committers: Vec<SharedCommitter>,
    /// Whether the state that the plan declares for the sink is just what those store.
    is_storable: bool,
    is_checkpointed: bool,
}

/// A wrapper has hidden the state of an exactly-once writer from the plan.
#[derive(Debug, thiserror::Error)]
#[error(
    "a checkpoint cannot hold the state of the exactly-once writer that it wraps\n\
     help: forward `SinkWriter::state` to that writer, and open just one such writer in `Sink::open`"
)]
struct UndeclaredState;

impl<W> OpenSink<W> {
    fn require_storable(&self, is_stored: bool) -> Result<(), UndeclaredState> {
        if is_stored && !self.is_storable { Err(UndeclaredState) } else { Ok(()) }
    }
}

impl<S: Sink<T>, T: 'static> Logic for SinkOperator<S, T> {
    type Out = ();
    type Sides = ();
    type Instance = OpenSink<S::Writer>;
    const HINTS: Hints<'static> = S::HINTS;

    fn states(&self) -> Vec<DeclaredState> {
        Vec::from_iter(S::Writer::state().0)
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        let registered = Rc::default();
        let writer =
            self.0.open(&Setup { committers: Rc::downgrade(&registered), ..setup.clone() })?;
        let committers = registered.take();
        let stored = committers.iter().map(|committer| committer.borrow().state());
        let is_storable = stored.eq(S::Writer::state().0.map(|declared| declared.spec));
        Ok(OpenSink { writer, committers, is_storable, is_checkpointed: setup.is_checkpointed() })
    }

    /// An exactly-once writer has taken its state from the [`Setup`], since it may need it while it opens.
    fn restore<N>(Call { instance, .. }: Call<'_, Self, N>, _: &RestoredState) -> Result<()> {
        instance.require_storable(instance.is_checkpointed)?;
        instance.committers.iter().try_for_each(|it| it.borrow_mut().recover())
    }

    fn flush<N>(call: Call<'_, Self, N>) -> Result<()> {
        call.instance.writer.flush()
    }

    /// The writer goes first, so that a wrapper has passed on its records before they are prepared.
    fn prepare_snapshot<N>(Call { instance, .. }: Call<'_, Self, N>, at: Barrier) -> Result<()> {
        if at.stores {
            flush_and_sync(&mut instance.writer)?;
        }
        // A run without checkpoints can still be asked for a savepoint.
        instance.require_storable(at.stores)?;
        instance.committers.iter().try_for_each(|it| it.borrow_mut().prepare(at))
    }

    fn snapshot(this: &mut Self::Instance, snapshot: &mut Snapshot) -> Result<()> {
        this.committers.iter().try_for_each(|it| it.borrow().snapshot(snapshot))
    }

    fn commit(this: &mut Self::Instance, number: u64) -> Result<()> {
        this.committers.iter().try_for_each(|it| it.borrow_mut().commit(number))
    }

    fn finish<N>(Call { instance, .. }: Call<'_, Self, N>) -> Result<()> {
        flush_and_sync(&mut instance.writer).and_then(|()| instance.writer.finish())
    }

    fn stop<N>(call: Call<'_, Self, N>) -> Result<()> {
        flush_and_sync(&mut call.instance.writer)
    }

    fn close(OpenSink { mut writer, committers, .. }: Self::Instance) -> Result<()> {
        writer.close().and(committers.iter().try_for_each(|it| it.borrow_mut().close()))
    }
}

fn flush_and_sync<T>(writer: &mut impl SinkWriter<T>) -> Result<()> {
    writer.flush().and_then(|()| writer.sync())
}

impl<S: Sink<T>, T: 'static> Process<T> for SinkOperator<S, T> {
    #[inline]
    fn process<N>(call: Call<'_, Self, N>, chunk: &mut Chunk<T>) -> Result<()> {
        bulk::for_each(chunk, &mut call.instance.writer, S::Writer::write)
    }
}

/// An `#[operator]` that returns nothing, and so is a sink.
pub trait Consume<T>: Logic {
    /// Takes one record.
    fn consume(instance: &mut Self::Instance, record: T) -> Result<()>;

    /// Writes what it has buffered.
    fn flush_writes(instance: &mut Self::Instance) -> Result<()>;

    /// Hears that the input has ended.
    fn finish_writes(instance: &mut Self::Instance) -> Result<()>;
}

/// The [`SinkWriter`] of a [`Consume`] operator. It is empty once it is closed.
pub struct FunctionWriter<L: Logic>(Option<L::Instance>);

impl<L: Logic> FunctionWriter<L> {
    /// Wraps one subtask that has been opened.
    pub fn new(instance: L::Instance) -> Self {
        Self(Some(instance))
    }
}

impl<T, L: Consume<T>> SinkWriter<T> for FunctionWriter<L> {
    #[inline(always)]
    fn write(&mut self, record: T) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), |instance| L::consume(instance, record))
    }

    fn flush(&mut self) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), L::flush_writes)
    }

    fn finish(&mut self) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), L::finish_writes)
    }

    fn close(&mut self) -> Result<()> {
        self.0.take().map_or(Ok(()), L::close)
    }
}

/// The sink of `for_each`.
#[derive(Clone)]
pub struct ForEach<F>(pub(crate) F);

impl<T, F: FnMut(T) + Parameter> Sink<T> for ForEach<F> {
    type Writer = Self;
    const NAME: &'static str = "for_each";

    fn open(self, _: &Setup) -> Result<Self> {
        Ok(self)
    }
}

impl<T, F: FnMut(T) + 'static> SinkWriter<T> for ForEach<F> {
    #[inline]
    fn write(&mut self, record: T) -> Result<()> {
        (self.0)(record);
        Ok(())
    }
}
