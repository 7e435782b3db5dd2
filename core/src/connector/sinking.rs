//! A sink as the last operator of its chain.

use std::marker::PhantomData;

use super::{Sink, SinkWriter};
use crate::fusion::{Chunk, Output, Setup, Signal, bulk};
use crate::operator::{Logic, Process};
use crate::rules::Hints;
use crate::snapshot::Declared;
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
    type Instance = S::Writer;
    const HINTS: Hints<'static> = S::HINTS;

    fn states(&self) -> Vec<Declared> {
        S::Writer::states()
    }

    fn open(self, setup: &Setup) -> Result<S::Writer> {
        self.0.open(setup)
    }

    fn signal<N>(
        writer: &mut S::Writer,
        signal: Signal,
        _: &mut Output<(), N>,
        (): &mut (),
    ) -> Result<()> {
        writer.signal(signal)
    }

    fn close(mut writer: S::Writer) -> Result<()> {
        writer.close()
    }
}

impl<S: Sink<T>, T: 'static> Process<T> for Sinking<S, T> {
    #[inline]
    fn process<N>(
        writer: &mut S::Writer,
        chunk: &mut Chunk<T>,
        _: &mut Output<(), N>,
        (): &mut (),
    ) -> Result<()> {
        bulk::for_each(chunk, writer, S::Writer::write)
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
