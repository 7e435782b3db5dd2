//! Blocking access to the objects that `s3://` paths name, for checkpoints and for the file connectors.
//!
//! Depend on the `chainfuse` crate. Without the feature `s3` every such path is refused, so that callers need no
//! conditional code.

mod bucket;
mod reader;
#[cfg(feature = "s3")]
mod s3;

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use bucket::Bucket;
pub use bucket::{Condition, Head, Tag};
use bytes::Bytes;
use chainfuse_core::location;
pub use reader::Reader;

const SCHEME: &str = "s3://";

/// Whether `path` is in object storage that this build can reach.
pub fn is_object(path: &Path) -> bool {
    cfg!(feature = "s3") && path.as_os_str().as_encoded_bytes().starts_with(SCHEME.as_bytes())
}

/// Refuses a path that is neither local nor a well-formed one of an object, as "cannot `action` PATH".
pub fn require_served(action: &str, path: &Path) -> chainfuse_core::Result<()> {
    if !is_object(path) {
        return location::require_local(action, path);
    }
    split(path)
        .map(drop)
        .map_err(|problem| format!("cannot {action} {}: {problem}", location::shown(path)).into())
}

/// The bucket and the key.
fn split(path: &Path) -> Result<(&str, &str), &'static str> {
    let rest = path.to_str().and_then(|text| text.strip_prefix(SCHEME)).ok_or("it is not UTF-8")?;
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let has_query =
        key.split('/').any(|level| level.split_once('?').is_some_and(|(_, it)| it.contains('=')));
    let is_name = !bucket.is_empty()
        && bucket.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it));
    let key = key.trim_end_matches('/');
    if !is_name || has_query {
        Err("it is not of the form s3://BUCKET/KEY\n\
             help: the endpoint and the credentials go in AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    } else if !key.is_empty() && key.split('/').any(|level| matches!(level, "" | "." | "..")) {
        Err("a level of its key is empty, `.` or `..`")
    } else {
        Ok((bucket, key))
    }
}

/// A key in a bucket. It may name an object, or be the prefix of some, as a folder is.
///
/// Each call waits out a passing failure. No error names the endpoint or the credentials.
#[derive(Debug, Clone)]
pub struct Object {
    bucket: Arc<dyn Bucket>,
    key: String,
}

impl Object {
    /// What `path` names, if it [is an object's](is_object). It makes no request.
    pub fn at(path: &Path) -> io::Result<Option<Self>> {
        #[cfg(feature = "s3")]
        if is_object(path) {
            let (bucket, key) =
                split(path).map_err(|problem| io::Error::new(ErrorKind::InvalidInput, problem))?;
            return Ok(Some(Self { bucket: s3::connect(bucket)?, key: key.to_owned() }));
        }
        _ = path;
        Ok(None)
    }

    /// Its size and its tag.
    pub fn head(&self) -> io::Result<Head> {
        if self.key.is_empty() {
            Err(ErrorKind::NotFound.into())
        } else {
            self.bucket.head(&self.key)
        }
    }

    /// All the objects below it, by their keys from there on, in no particular order.
    pub fn list(&self) -> io::Result<Vec<(String, Head)>> {
        let prefix = if self.key.is_empty() { String::new() } else { format!("{}/", self.key) };
        let below =
            |(key, head): (String, Head)| Some((key.strip_prefix(&prefix)?.to_owned(), head));
        Ok(self.bucket.list(&self.key)?.into_iter().filter_map(below).collect())
    }

    /// Its content as it is now. Reading fails if the object is replaced meanwhile.
    pub fn open(&self) -> io::Result<Reader> {
        Ok(Reader::new(self.clone(), self.head()?))
    }

    /// All its content.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        self.open()?.read_to_end(&mut content).map(|_| content)
    }

    /// Writes it whole. If the `condition` does not hold, that is [`ErrorKind::AlreadyExists`], which may also be the
    /// doing of an earlier try of this very call.
    pub fn put(&self, content: Bytes, condition: &Condition) -> io::Result<Tag> {
        self.bucket.put(&self.key, content, condition)
    }

    /// Writes the next `length` bytes of `file` as its content, without holding them all in memory.
    pub fn upload(&self, file: &mut File, length: u64) -> io::Result<()> {
        self.bucket.upload(&self.key, file, length)
    }

    /// Copies it within its bucket. S3 does that for up to 5 GB.
    pub fn copy_to(&self, other: &Self) -> io::Result<()> {
        self.bucket.copy(&self.key, &other.key)
    }

    /// Deletes it, if it exists.
    pub fn delete(&self) -> io::Result<()> {
        self.bucket.delete(&self.key)
    }
}
