//! Tokio channels as a source and a sink, for a job inside an async program.

use std::task::{Context, Poll, Waker};

use chainfuse_core::Setup;
use chainfuse_core::connector::{
    Progress, Reopening, Sink, SinkWriter, Source, SourceOutput, SourceReader,
};
use chainfuse_core::{Record, Result};
use derive_where::derive_where;
use tokio::sync::mpsc::{Receiver, Sender};

use crate::lease::{InputLease, SharedInput};
use crate::local::require_local;

/// A source of what is sent to `receiver`, read by one subtask. It ends when the senders are gone.
pub fn from_channel<T: Record>(receiver: Receiver<T>) -> ChannelSource<T> {
    ChannelSource(SharedInput::new(receiver))
}

/// The source that [`from_channel`] returns.
#[derive(Debug)]
#[derive_where(Clone)]
#[must_use]
pub struct ChannelSource<T>(SharedInput<Receiver<T>>);

impl<T: Record> Source for ChannelSource<T> {
    type Item = T;
    type Split = ();
    type Reader = ChannelReader<T>;
    const NAME: &'static str = "from_channel";
    const PARALLEL: bool = false;
    const REPLAYS: bool = false;

    fn splits(&self, _: usize) -> Result<Vec<()>> {
        Ok(vec![()])
    }

    fn is_endless(&self) -> bool {
        true
    }

    fn open(self, setup: &Setup) -> Result<ChannelReader<T>> {
        require_local("channel to its caller", setup)?;
        let receiver = self.0.lease();
        Ok(ChannelReader(receiver.ok_or("this channel is being read already")?, setup.waker()))
    }
}

#[derive(Debug)]
pub struct ChannelReader<T>(InputLease<Receiver<T>>, Waker);

impl<T: 'static> SourceReader for ChannelReader<T> {
    type Item = T;
    type Split = ();

    fn add_split(&mut self, (): ()) -> Result<()> {
        Ok(())
    }

    fn remaining(&mut self) -> Result<Vec<()>> {
        Ok(vec![()])
    }

    fn poll(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        let Some(receiver) = &mut self.0.value else { return Ok(Progress::End) };
        while out.room() > 0 {
            match receiver.poll_recv(&mut Context::from_waker(&self.1)) {
                Poll::Ready(Some(record)) => out.emit(record),
                Poll::Ready(None) => return Ok(Progress::End),
                Poll::Pending => return Ok(Progress::Pending),
            }
        }
        Ok(Progress::More)
    }

    fn reopening(&self) -> Reopening {
        Reopening::AtNextRecord
    }
}

/// A sink that sends its records to `sender`, and closes the channel when the job ends.
///
/// A full channel is backpressure: it holds the job up, also while the job stops. So keep reading,
/// or drop the receiver, which fails the job.
pub fn to_channel<T: Record>(sender: Sender<T>) -> ChannelSink<T> {
    ChannelSink(sender)
}

/// The sink that [`to_channel`] returns.
#[derive(Debug)]
#[derive_where(Clone)]
#[must_use]
pub struct ChannelSink<T>(Sender<T>);

impl<T: Record> Sink<T> for ChannelSink<T> {
    type Writer = Self;
    const NAME: &'static str = "to_channel";

    fn open(self, setup: &Setup) -> Result<Self> {
        require_local("channel to its caller", setup).map(|()| self)
    }
}

impl<T: 'static> SinkWriter<T> for ChannelSink<T> {
    fn write(&mut self, record: T) -> Result<()> {
        self.0.blocking_send(record).map_err(|_| "the channel's receiver is gone".into())
    }
}
