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
    /// It outlasts a rename that hides the extension.
    pub compression: Option<Compression>,
    pub role: Role,
    /// The file of which it seems to be a copy.
    pub original: Option<FileId>,
    /// The CRC-32 of the first edge of a bystander, by which its archive is recognized.
    #[serde(default)]
    pub head: Option<u32>,
    /// Whether it may have been truncated between the last look and a read of its first KiB.
    #[serde(default)]
    pub may_be_truncated: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It may have been delivered whole, so time does not wait for more of it.
    #[default]
    Plain,
    /// It has grown after it was first read.
    Log,
    /// It has been renamed or copied, and has not grown since.
    Rotated,
    /// It is outside the watch and is not read, unless it turns out to be the copy of a log.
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
