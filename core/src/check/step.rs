//! The constant description that every stream type carries.

use std::marker::PhantomData;

use crate::rules::{ChainingStrategy, Fact, Hints, Partitioner};

/// The last call that built a stream, with the descriptions of the streams that it was given.
#[derive(Debug)]
pub enum Step {
    /// A boxed stream, whose type does not show how it was built.
    Boxed,
    /// A source with no input, or an operator or a sink with one.
    Node(Hints<'static>, &'static [&'static Step]),
    /// A partitioner.
    Partition(Partitioner, &'static Step),
    /// A union.
    Union(&'static Step, &'static Step),
    /// The earlier inputs of an operator that has several, and one more.
    Connect(&'static Step, &'static Step),
    /// The main stream after a `branch` or a `tee`.
    Fork(&'static Step),
    /// The start of a `branch`. The nodes before it are also in the main stream's description.
    Branch(&'static Step),
}

/// A type that knows the calls that built it.
#[doc(hidden)]
pub trait Described {
    /// The last of those calls, which links to the earlier ones.
    const STEP: &'static Step;
}

/// The options that can be set where an operator is used, as const generic arguments.
#[allow(missing_docs)]
pub mod option {
    pub const UID: u8 = 0;
    pub const UID_HASH: u8 = 1;
    pub const CHAIN: u8 = 2;
    pub const HEAD: u8 = 3;
    pub const NEVER: u8 = 4;
    pub const MUST_CHAIN: u8 = 5;
    pub const PARALLELISM: u8 = 6;
    pub const MAX_PARALLELISM: u8 = 7;
    pub const GROUP: u8 = 8;
    /// No rule depends on the name, so only the script records it, and never a type.
    pub const NAME: u8 = 9;
}

/// The options set on one node, as a list of types that ends in `()`.
pub trait Overrides {
    /// Which options are set. Their values are [`Fact::Unknown`], so that `.parallelism(2)` and
    /// `.parallelism(4)` give the same type.
    const SET: Hints<'static>;
}

impl Overrides for () {
    const SET: Hints<'static> = Hints::named("");
}

/// `OPTION` was set after the `Earlier` ones.
#[derive(Debug)]
pub struct Override<const OPTION: u8, Earlier>(PhantomData<Earlier>);

impl<const OPTION: u8, Earlier: Overrides> Overrides for Override<OPTION, Earlier> {
    const SET: Hints<'static> = {
        let mut set = Earlier::SET;
        match OPTION {
            option::UID => set.uid = Fact::Unknown,
            option::UID_HASH => set.uid_hash = Fact::Unknown,
            option::CHAIN => set.chain = Fact::Unknown,
            option::HEAD => set.chain = Fact::Is(ChainingStrategy::HEAD),
            option::NEVER => set.chain = Fact::Is(ChainingStrategy::NEVER),
            option::MUST_CHAIN => set.must_chain = true,
            option::PARALLELISM => set.parallelism = Fact::Unknown,
            option::MAX_PARALLELISM => set.max_parallelism = Fact::Unknown,
            _ => set.slot_sharing_group = Fact::Unknown,
        }
        set
    };
}

impl Hints<'static> {
    /// The options `declared` by an operator's attribute, overridden by those that are set in
    /// `self`.
    pub(crate) const fn applied_to(self, declared: Self) -> Self {
        Self {
            uid: self.uid.or(declared.uid),
            uid_hash: self.uid_hash.or(declared.uid_hash),
            chain: self.chain.or(declared.chain),
            must_chain: self.must_chain || declared.must_chain,
            parallelism: self.parallelism.or(declared.parallelism),
            max_parallelism: self.max_parallelism.or(declared.max_parallelism),
            slot_sharing_group: self.slot_sharing_group.or(declared.slot_sharing_group),
            ..declared
        }
    }
}
