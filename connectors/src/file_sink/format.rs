//! Records as the bytes of a file.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, Write};

use chainfuse_core::Result;
use serde::Serialize;

/// Appends one record of a file.
pub type Encode<T> = Box<dyn FnMut(&T, &mut Vec<u8>) -> Result<()>>;

pub struct Format<T> {
    pub extension: &'static str,
    /// Called for each file.
    pub start: fn() -> Encode<T>,
}

impl<T> Format<T> {
    pub fn json_lines() -> Self
    where
        T: Serialize,
    {
        let start = || -> Encode<T> {
            Box::new(|record, bytes| {
                serde_json::to_writer(&mut *bytes, record)?;
                bytes.push(b'\n');
                Ok(())
            })
        };
        Self { extension: "jsonl", start }
    }

    pub fn csv() -> Self
    where
        T: Serialize,
    {
        let start = || -> Encode<T> {
            let mut rows = csv::Writer::from_writer(Spool::default());
            Box::new(move |record, bytes| {
                rows.serialize(record)?;
                rows.flush()?;
                bytes.append(&mut rows.get_ref().0.borrow_mut());
                Ok(())
            })
        };
        Self { extension: "csv", start }
    }

    pub fn lines() -> Self
    where
        T: Display,
    {
        Self {
            extension: "txt",
            start: || Box::new(|record, bytes| Ok(writeln!(bytes, "{record}")?)),
        }
    }
}

/// A buffer that can be emptied while a CSV writer owns it.
#[derive(Default)]
struct Spool(RefCell<Vec<u8>>);

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
