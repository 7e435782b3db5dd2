//! Tokio channels, for a job inside an async program.

use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use chainfuse_core::connector::{Progress, Sink, SinkWriter, Source, SourceOutput, SourceReader};
use chainfuse_core::operator::Setup;
use chainfuse_core::{Record, Result};
use tokio::sync::mpsc::{Receiver, Sender};

/// A source of what is sent to `receiver`, read by one subtask. It ends when the senders are gone.
pub fn from_channel<T: Record>(receiver: Receiver<T>) -> ChannelSource<T> {
    ChannelSource(Arc::new(Mutex::new(Some(receiver))))
}

/// The source that [`from_channel`] returns.
#[derive(Debug)]
#[must_use]
pub struct ChannelSource<T>(Arc<Mutex<Option<Receiver<T>>>>);

impl<T> Clone for ChannelSource<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Record> Source for ChannelSource<T> {
    type Item = T;
    type Split = ();
    type Reader = ChannelReader<T>;
    const NAME: &'static str = "from_channel";
    const PARALLEL: bool = false;

    fn splits(&self, _: usize) -> Result<Vec<()>> {
        Ok(vec![()])
    }

    fn open(self, setup: &Setup) -> Result<ChannelReader<T>> {
        let receiver = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        Ok(ChannelReader(receiver.ok_or("this channel is being read already")?, setup.waker()))
    }
}

#[derive(Debug)]
pub struct ChannelReader<T>(Receiver<T>, Waker);

impl<T: 'static> SourceReader for ChannelReader<T> {
    type Item = T;
    type Split = ();

    fn add_split(&mut self, (): ()) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        while out.room() > 0 {
            match self.0.poll_recv(&mut Context::from_waker(&self.1)) {
                Poll::Ready(Some(record)) => out.emit(record),
                Poll::Ready(None) => return Ok(Progress::End),
                Poll::Pending => return Ok(Progress::Pending),
            }
        }
        Ok(Progress::More)
    }
}

/// A sink that sends its records to `sender`, and closes the channel when the job ends.
///
/// A full channel holds the job up, also while it stops, so keep reading or drop the receiver.
/// Dropping it fails the job.
pub fn to_channel<T: Record>(sender: Sender<T>) -> ChannelSink<T> {
    ChannelSink(Arc::new(Mutex::new((Some(sender), 0))))
}

/// The sink that [`to_channel`] returns. It gives its own sender to the last subtask that opens.
#[derive(Debug)]
#[must_use]
pub struct ChannelSink<T>(Arc<Mutex<(Option<Sender<T>>, usize)>>);

impl<T> Clone for ChannelSink<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Record> Sink<T> for ChannelSink<T> {
    type Writer = ChannelWriter<T>;
    const NAME: &'static str = "to_channel";

    fn open(self, setup: &Setup) -> Result<ChannelWriter<T>> {
        let (sender, opened) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *opened += 1;
        let sender =
            if *opened == setup.subtask().count() { sender.take() } else { sender.clone() };
        Ok(ChannelWriter(sender.ok_or("this sink is in use already; call `to_channel` for each")?))
    }
}

#[derive(Debug)]
pub struct ChannelWriter<T>(Sender<T>);

impl<T: 'static> SinkWriter<T> for ChannelWriter<T> {
    fn write(&mut self, record: T) -> Result<()> {
        self.0.blocking_send(record).map_err(|_| "the channel's receiver is gone".into())
    }
}
