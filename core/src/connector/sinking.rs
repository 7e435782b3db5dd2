//! A sink as the last operator of its chain.

use std::marker::PhantomData;
use std::rc::Rc;

use super::{Sink, SinkState, SinkWriter};
use crate::fusion::{Chunk, Output, Setup, SharedCommitter, Signal, bulk};
use crate::operator::{Logic, Process};
use crate::rules::Hints;
use crate::snapshot::{Barrier, DeclaredState};
use crate::{Parameter, Result};

/// An operator that writes its records to `S` and emits nothing.
pub struct Sinking<S, T>(pub(crate) S, pub(crate) PhantomData<fn(T)>);

impl<S: Clone, T> Clone for Sinking<S, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<S: Sink<T>, T: 'static> Logic for Sinking<S, T> {
    type Out = ();
    type Sides = ();
    type Instance = OpenSink<S::Writer>;
    const HINTS: Hints<'static> = S::HINTS;

    fn states(&self) -> Vec<DeclaredState> {
        Vec::from_iter(S::Writer::state().0)
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        let enlisted = Rc::default();
        let writer =
            self.0.open(&Setup { committers: Rc::downgrade(&enlisted), ..setup.clone() })?;
        let committers = Committers::new(enlisted.take(), S::Writer::state(), setup);
        Ok(OpenSink { writer, committers })
    }

    fn signal<N>(
        OpenSink { writer, committers }: &mut Self::Instance,
        signal: Signal,
        _: &mut Output<(), N>,
        (): &mut (),
    ) -> Result<()> {
        // The writer goes first, so that a wrapper has passed on its records before they are prepared.
        match signal {
            Signal::Flush => writer.flush()?,
            Signal::Barrier(Barrier { stores: true, .. }) | Signal::Stop => {
                writer.flush().and_then(|()| writer.sync())?;
            }
            Signal::Finish => {
                writer.flush().and_then(|()| writer.sync()).and_then(|()| writer.finish())?;
            }
            _ => {}
        }
        committers.signal(signal)
    }

    fn close(OpenSink { mut writer, committers }: Self::Instance) -> Result<()> {
        writer.close().and(committers.signal(Signal::Close))
    }
}

impl<S: Sink<T>, T: 'static> Process<T> for Sinking<S, T> {
    #[inline]
    fn process<N>(
        sink: &mut Self::Instance,
        chunk: &mut Chunk<T>,
        _: &mut Output<(), N>,
        (): &mut (),
    ) -> Result<()> {
        bulk::for_each(chunk, &mut sink.writer, S::Writer::write)
    }
}

/// One subtask of a sink.
pub struct OpenSink<W> {
    writer: W,
    committers: Committers,
}

/// The exactly-once writers inside a sink's writer.
struct Committers {
    all: Vec<SharedCommitter>,
    /// Whether the state that the plan declares for the sink is just what they store.
    can_be_stored: bool,
    is_checkpointed: bool,
}

impl Committers {
    fn new(all: Vec<SharedCommitter>, declared: SinkState, setup: &Setup) -> Self {
        let stored = all.iter().map(|committer| committer.borrow().state());
        let can_be_stored = stored.eq(declared.0.map(|state| state.spec));
        Self { all, can_be_stored, is_checkpointed: setup.is_checkpointed() }
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        let needs_storing = match signal {
            Signal::Restore => self.is_checkpointed,
            // A savepoint can be asked for while the job runs.
            Signal::Barrier(barrier) => barrier.stores,
            _ => false,
        };
        if needs_storing && !self.can_be_stored {
            return Err(
                "a checkpoint cannot hold the state of the exactly-once writer that it wraps\n\
                        help: forward `SinkWriter::state` to that writer, \
                        and open just one such writer in `Sink::open`"
                    .into(),
            );
        }
        self.all.iter().try_for_each(|committer| committer.borrow_mut().signal(signal))
    }
}

/// An `#[operator]` that returns nothing.
pub trait Consume<T>: Logic {
    /// Takes one record.
    fn consume(instance: &mut Self::Instance, record: T) -> Result<()>;

    /// Writes what it has buffered.
    fn flush(instance: &mut Self::Instance) -> Result<()>;

    /// Hears that the input has ended.
    fn finish(instance: &mut Self::Instance) -> Result<()>;
}

/// The [`SinkWriter`] of such an operator. It is empty once it is closed.
pub struct Consuming<L: Logic>(Option<L::Instance>);

impl<L: Logic> Consuming<L> {
    /// Wraps one subtask that has been opened.
    pub fn new(instance: L::Instance) -> Self {
        Self(Some(instance))
    }
}

impl<T, L: Consume<T>> SinkWriter<T> for Consuming<L> {
    #[inline(always)]
    fn write(&mut self, record: T) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), |instance| L::consume(instance, record))
    }

    fn flush(&mut self) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), L::flush)
    }

    fn finish(&mut self) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), L::finish)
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
