//! Keeps the checkpoint of a restart in memory.

use std::any::Any;
use std::collections::BTreeMap;
use std::io;

use parking_lot::Mutex;

use crate::checkpoint::Storage;

#[derive(Debug, Default)]
pub struct InMemory(Mutex<BTreeMap<String, Vec<u8>>>);

impl Storage for InMemory {
    fn locate(&self, name: &str) -> String {
        format!("the harness's {name}")
    }

    fn lock(&self) -> io::Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(()))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().keys().cloned().collect())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.0.lock().get(name).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn publish(&self, name: &str, pieces: &[&[u8]]) -> io::Result<()> {
        self.0.lock().insert(name.to_owned(), pieces.concat());
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.lock().remove(name);
        Ok(())
    }
}
