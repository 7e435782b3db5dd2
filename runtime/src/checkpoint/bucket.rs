//! Checkpoints in object storage, where a new process fences the one before it.
//!
//! A bucket has no lock that ends with its process, so each process simply takes over, in two steps:
//!
//! 1. It writes its token to `.lock`. The earlier process reads that after each listing and each checkpoint. So it
//!    deletes nothing that the new one writes, and commits only checkpoints that the new one will find.
//! 2. It takes the next checkpoint's name with a placeholder, which only it can replace. A checkpoint that the earlier
//!    process had begun thus lands either before the new one looks for the newest, or not at all.

use std::any::Any;
use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use chainfuse_core::location;
use chainfuse_objects::{Condition, Head, Object, Tag};
use parking_lot::Mutex;

use super::Storage;
use super::names::{name, number, unseeded_random};

const LOCK: &str = ".lock";

/// What a token starts with. Sixteen hex digits and a line feed follow.
const TOKEN: &str = "chainfuse claim 1 ";
const TOKEN_BYTES: u64 = TOKEN.len() as u64 + 17;

/// [`Storage`] under a prefix of a bucket.
#[derive(Debug)]
pub struct BucketFolder {
    path: PathBuf,
    /// `None` while it is only read.
    claim: Mutex<Option<Claim>>,
}

#[derive(Debug, Clone)]
struct Claim {
    token: Bytes,
    placeholder: Option<Placeholder>,
}

/// The name of the next checkpoint, and the tag of the token that stands there.
type Placeholder = (String, Tag);

/// Whether an object has the name of a checkpoint and the size of a token, which no checkpoint has.
pub(super) fn may_be_placeholder(name: &str, head: &Head) -> bool {
    number(name).is_some() && head.length == TOKEN_BYTES
}

/// The folders that jobs of this process use. Such a job is refused rather than fenced, as it is on a local disk.
static HELD: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

struct Held(PathBuf);

impl Held {
    fn take(path: &Path) -> io::Result<Self> {
        if HELD.lock().insert(path.to_owned()) {
            Ok(Self(path.to_owned()))
        } else {
            Err(io::Error::other("another job is using it"))
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HELD.lock().remove(&self.0);
    }
}

impl BucketFolder {
    pub fn new(path: PathBuf) -> Self {
        Self { path, claim: Mutex::new(None) }
    }

    fn object(&self, name: &str) -> io::Result<Object> {
        Object::at(&self.path.join(name))?.ok_or(ErrorKind::Unsupported.into())
    }

    /// The files, and apart from them any placeholder.
    fn files(&self) -> io::Result<(Vec<String>, Option<Placeholder>)> {
        let mut files = self.object("")?.list()?;
        files.retain(|(name, _)| !name.contains('/'));
        files.sort_by_key(|(name, _)| number(name));
        let is_placeholder = |(name, head): &(String, Head)| -> io::Result<bool> {
            Ok(may_be_placeholder(name, head) && self.read(name)?.starts_with(TOKEN.as_bytes()))
        };
        let has_placeholder = files.last().map_or(Ok(false), is_placeholder)?;
        let placeholder = files.pop_if(|_| has_placeholder).map(|(name, head)| (name, head.tag));
        self.check_claim()?;
        Ok((files.into_iter().map(|(name, _)| name).collect(), placeholder))
    }

    fn check_claim(&self) -> io::Result<()> {
        let Some(Claim { token, .. }) = self.claim.lock().clone() else { return Ok(()) };
        if self.read(LOCK)? == token {
            return Ok(());
        }
        Err(io::Error::new(
            ErrorKind::PermissionDenied,
            "another process has taken over these checkpoints",
        ))
    }

    /// Writes `content` on a `condition`. Returns its tag, or `None` if something else is there.
    fn put(&self, name: &str, content: &Bytes, condition: &Condition) -> io::Result<Option<Tag>> {
        let object = self.object(name)?;
        match object.put(content.clone(), condition) {
            // An earlier try may have succeeded although its answer was lost.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => match object.read() {
                Ok(found) if found == *content => Ok(Some(object.head()?.tag)),
                Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
                _ => Ok(None),
            },
            tag => tag.map(Some),
        }
    }

    /// Refuses a server that ignores the conditions of writes, on which two processes could both publish.
    fn check_conditions(&self, token: &Bytes) -> io::Result<()> {
        for unmet in [Condition::Absent, Condition::Unchanged(Tag(format!("\"{:032}\"", 0)))] {
            match self.object(LOCK)?.put(token.clone(), &unmet) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error),
                _ => {
                    let problem = "the server has no conditional writes, so a second process could not be kept out";
                    return Err(io::Error::new(ErrorKind::Unsupported, problem));
                }
            }
        }
        Ok(())
    }
}

impl Storage for BucketFolder {
    fn locate(&self, name: &str) -> String {
        location::shown(&if name.is_empty() { self.path.clone() } else { self.path.join(name) })
    }

    fn lock(&self) -> io::Result<Box<dyn Any + Send + Sync>> {
        let held = Held::take(&self.path)?;
        let token = Bytes::from(format!("{TOKEN}{:016x}\n", unseeded_random()));
        self.object(LOCK)?.put(token.clone(), &Condition::Any)?;
        self.check_conditions(&token)?;
        *self.claim.lock() = Some(Claim { token: token.clone(), placeholder: None });
        // The earlier process can get in at most one more checkpoint, and a later one ends this loop by its token.
        for _ in 0..10 {
            let (files, placeholder) = self.files()?;
            let next = || {
                name(
                    files
                        .last()
                        .and_then(|last| number(last))
                        .map_or(1, |last| last.saturating_add(1)),
                )
            };
            let (name, condition) = placeholder.map_or_else(
                || (next(), Condition::Absent),
                |(name, tag)| (name, Condition::Unchanged(tag)),
            );
            if let Some(tag) = self.put(&name, &token, &condition)? {
                *self.claim.lock() = Some(Claim { token, placeholder: Some((name, tag)) });
                return Ok(Box::new(held));
            }
        }
        Err(io::Error::other("another job is using it"))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.files().map(|(files, _)| files)
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.object(name)?.read()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(self.object(name)?.open()?))
    }

    fn publish(&self, name: &str, pieces: &[&[u8]]) -> io::Result<()> {
        let placeholder = self
            .claim
            .lock()
            .clone()
            .and_then(|claim| claim.placeholder)
            .filter(|(own, _)| own == name);
        let is_checkpoint = number(name).is_some();
        let condition = match placeholder {
            Some((_, tag)) => Condition::Unchanged(tag),
            // A receipt may be left over from an earlier checkpoint of the same name.
            None if name.starts_with('.') => Condition::Any,
            None => Condition::Absent,
        };
        let written = self.put(name, &pieces.concat().into(), &condition)?;
        if is_checkpoint || written.is_none() {
            self.check_claim()?;
        }
        written.map(drop).ok_or_else(|| io::Error::other("another process is writing it"))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.object(name)?.delete()
    }
}
