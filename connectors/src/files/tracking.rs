//! What a checkpoint holds of a followed file, beyond its position.

use serde::{Deserialize, Serialize};

use super::compression::Compression;
use super::fingerprint::Edges;
use super::stat::FileId;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tracking {
    pub id: Option<FileId>,
    pub length: u64,
    pub modified: u64,
    pub edges: Option<Edges>,
    /// Stored, because a rename may hide the extension that shows the compression.
    pub compression: Option<Compression>,
    pub role: Role,
    /// The file of which this one seems to be a copy.
    pub original: Option<FileId>,
    /// For a [bystander](Role::Bystander), the CRC-32 of its first KiB, by which its compressed
    /// form is recognized.
    #[serde(default)]
    pub head: Option<u32>,
    /// Whether the file may have been truncated between the last listing and a read of its first
    /// KiB.
    #[serde(default)]
    pub may_be_truncated: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// The file may have been delivered whole, so event time does not wait for more of it.
    #[default]
    Plain,
    /// The file has grown after it was first read.
    Log,
    /// The file has been renamed or copied, and has not grown since.
    Rotated,
    /// The file is outside the watched path and is not read, unless it turns out to be the copy of
    /// a log.
    Bystander,
}

impl Role {
    pub fn after_growth(self) -> Self {
        match self {
            Self::Plain | Self::Log => Self::Log,
            // A few late lines do not hold time back for a minute after each rotation.
            Self::Rotated => Self::Plain,
            Self::Bystander => Self::Bystander,
        }
    }
}
