//! Output on its way to object storage. An object cannot be appended to, so each file grows in scratch space.
//!
//! Once it is closed it is uploaded under its hidden name. One that stays open over a barrier has what it has gained
//! uploaded as a *segment*, from which a restore puts it together.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use chainfuse_core::spill::ScratchFolder;
use chainfuse_core::{Result, Setup};
use chainfuse_objects::Object;
use hashbrown::HashMap;

use super::part::{Part, cannot, remove};

/// A file is closed at this size, since publishing it is a copy, which S3 does for up to 5 GB and takes time over.
pub const LARGEST_OBJECT: u64 = 1 << 30;

pub struct Staging {
    folder: ScratchFolder,
    setup: Setup,
    /// For each file with segments, by its name: where each starts, and where the last ends.
    segments: HashMap<String, (Vec<u64>, u64)>,
}

fn object(path: &Path) -> io::Result<Object> {
    Object::at(path)?.ok_or(ErrorKind::Unsupported.into())
}

fn segment(part: &Part, start: u64) -> PathBuf {
    part.segments().join(format!("{start:020}"))
}

impl Staging {
    pub fn new(setup: &Setup) -> Result<Self> {
        Ok(Self { folder: setup.scratch_folder()?, setup: setup.clone(), segments: HashMap::new() })
    }

    /// Fails if another process has taken the job over, whose files would look like leftovers of this one.
    pub fn check_fence(&self) -> Result<()> {
        self.setup.check_fence()
    }

    fn local(&self, part: &Part) -> PathBuf {
        (*self.folder).as_ref().join(&part.name)
    }

    pub fn append(&self, part: &mut Part, bytes: &[u8]) -> Result<()> {
        let path = self.local(part);
        let appended = File::options()
            .append(true)
            .create(true)
            .open(&path)
            .and_then(|mut file| file.write_all(bytes));
        appended.map_err(|error| cannot("write", &path, &error))?;
        part.length += bytes.len() as u64;
        Ok(())
    }

    /// Uploads a file that has been closed, and frees its scratch space.
    pub fn upload(&self, part: &Part) -> Result<()> {
        self.upload_from(part, 0, &part.hidden())?;
        let path = self.local(part);
        fs::remove_file(&path).map_err(|error| cannot("remove", &path, &error))
    }

    /// Uploads what an open file has gained since its last segment.
    pub fn upload_segment(&mut self, part: &Part) -> Result<()> {
        let (starts, end) = self.segments.entry_ref(&part.name).or_default();
        let start = std::mem::replace(end, part.length);
        starts.push(start);
        self.upload_from(part, start, &segment(part, start))
    }

    /// Removes the segments of a file that has been published.
    pub fn remove_segments(&mut self, part: &Part) -> Result<()> {
        let (starts, _) = self.segments.remove(&part.name).unwrap_or_default();
        starts.into_iter().try_for_each(|start| remove(&segment(part, start)))
    }

    fn upload_from(&self, part: &Part, start: u64, to: &Path) -> Result<()> {
        let upload = || {
            let mut file = File::open(self.local(part))?;
            file.seek(SeekFrom::Start(start))?;
            object(to)?.upload(&mut file, part.length - start)
        };
        upload().map_err(|error| cannot("write", to, &error))
    }

    /// Makes the hidden object of `to` from the segments of `part`, up to its length. Returns false if any is missing.
    pub fn assemble(&self, part: &Part, to: &Part) -> Result<bool> {
        let assemble = || {
            let (mut whole, mut length) = (tempfile::tempfile_in(&*self.folder)?, 0);
            while length < part.length {
                match object(&segment(part, length))?.open() {
                    Ok(mut segment) if segment.head().length > 0 => {
                        length += io::copy(&mut segment, &mut whole)?;
                    }
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => return Ok(false),
                }
            }
            whole.rewind()?;
            object(&to.hidden())?.upload(&mut whole, part.length).map(|()| true)
        };
        assemble().map_err(|error| cannot("recover", &part.hidden(), &error))
    }
}
