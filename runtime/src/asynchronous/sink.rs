//! A sink with `async` methods. Each call is awaited before the next, so records are written in their order.

use chainfuse_core::Result;
use chainfuse_core::connector::SinkWriter;
use tokio::runtime::Runtime;

use super::new_runtime;

/// Calls the writer `W` within a runtime, on which it can [block](super::block_on). That outlives the writer.
pub struct AsyncWriter<W>(W, Runtime);

impl<W> AsyncWriter<W> {
    /// Calls `open` within that runtime too.
    pub fn open(open: impl FnOnce() -> Result<W>) -> Result<Self> {
        let runtime = new_runtime()?;
        let entered = runtime.enter();
        let writer = open();
        drop(entered);
        Ok(Self(writer?, runtime))
    }

    fn within(&mut self, call: impl FnOnce(&mut W) -> Result<()>) -> Result<()> {
        let _entered = self.1.enter();
        call(&mut self.0)
    }
}

impl<T, W: SinkWriter<T>> SinkWriter<T> for AsyncWriter<W> {
    fn write(&mut self, record: T) -> Result<()> {
        self.within(|writer| writer.write(record))
    }

    fn flush(&mut self) -> Result<()> {
        self.within(W::flush)
    }

    fn finish(&mut self) -> Result<()> {
        self.within(W::finish)
    }

    fn close(&mut self) -> Result<()> {
        self.within(W::close)
    }
}
