//! The bytes of a file or an object, as the `parquet` crate asks for them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use chainfuse_objects::Reader;
use parking_lot::Mutex;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::storage::Opened;

pub struct Chunks {
    content: Content,
    length: u64,
}

enum Content {
    File(Arc<File>),
    /// It stays where the last read has left it, so that the pages of a column come from one response.
    Object(Arc<Mutex<Reader>>),
}

/// Reads on from where an object's reader stands.
struct Onward(Arc<Mutex<Reader>>);

impl Read for Onward {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.lock().read(buffer)
    }
}

impl Chunks {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(match Opened::new(path)? {
            Opened::File(file) => {
                Self { length: file.metadata()?.len(), content: Content::File(Arc::new(file)) }
            }
            Opened::Object(reader) => Self::of_object(*reader),
        })
    }

    fn of_object(reader: Reader) -> Self {
        Self {
            length: reader.head().length,
            content: Content::Object(Arc::new(Mutex::new(reader))),
        }
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// The same bytes, for one column.
    pub fn fork(&self) -> Self {
        match &self.content {
            Content::File(file) => {
                Self { content: Content::File(Arc::clone(file)), length: self.length }
            }
            Content::Object(reader) => Self::of_object(reader.lock().reopen()),
        }
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Chunks {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(match &self.content {
            Content::File(file) => Box::new(file.get_read(start)?),
            Content::Object(reader) => {
                reader.lock().seek(SeekFrom::Start(start))?;
                Box::new(Onward(Arc::clone(reader)))
            }
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if let Content::File(file) = &self.content {
            return file.get_bytes(start, length);
        }
        if start.saturating_add(length as u64) > self.length {
            return Err(ParquetError::EOF(format!("{length} bytes at {start} lie beyond the end")));
        }
        let mut bytes = vec![0; length];
        self.get_read(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
