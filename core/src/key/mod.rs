//! From a record to its key, from the key to its group, and from the group to its subtask.

mod group;
mod hash;
mod selector;

pub use group::KeyGroups;
pub use hash::key_hash;
pub(crate) use selector::Decoy;
pub use selector::{Borrowed, Computed, HasKey, IsKey, KeyedBy, Pick, Selector, Unkeyed};
