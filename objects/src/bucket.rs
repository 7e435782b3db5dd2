//! What is asked of an object store.

use std::fmt::Debug;
use std::fs::File;
use std::io;
use std::ops::Range;

use bytes::Bytes;

/// An entity tag, which changes whenever the content of its object does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tag(pub String);

/// What is known of an object without reading it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Head {
    /// Its size in bytes.
    pub length: u64,
    /// The tag of its content.
    pub tag: Tag,
}

/// What has to be there for a write to happen.
#[derive(Debug, Clone)]
pub enum Condition {
    /// Anything, or nothing.
    Any,
    /// Nothing.
    Absent,
    /// The content with this tag.
    Unchanged(Tag),
}

/// The pieces of a response, as they arrive.
pub type Body = Box<dyn Iterator<Item = io::Result<Bytes>> + Send>;

/// See the methods of [`Object`](crate::Object).
pub trait Bucket: Debug + Send + Sync {
    fn head(&self, key: &str) -> io::Result<Head>;
    fn list(&self, prefix: &str) -> io::Result<Vec<(String, Head)>>;
    fn get(&self, key: &str, range: Range<u64>, tag: &Tag) -> io::Result<Body>;
    fn put(&self, key: &str, content: Bytes, condition: &Condition) -> io::Result<Tag>;
    fn upload(&self, key: &str, file: &mut File, length: u64) -> io::Result<()>;
    fn copy(&self, from: &str, to: &str) -> io::Result<()>;
    fn delete(&self, key: &str) -> io::Result<()>;
}
