//! Options that are set where an operator is used.

use std::marker::PhantomData;

use super::env::NodeRef;
use super::node::{Ended, Node};
use crate::check::{Override, option};
use crate::plan::Transformation;
use crate::rules::ChainingStrategy;

fn set<N: Configure, const OPTION: u8>(
    node: N,
    edit: impl FnOnce(&mut Transformation),
) -> N::With<OPTION> {
    N::handle(&node).edit(edit);
    N::note(node)
}

/// Sets the options of the source, operator or sink that was just added, over those of its
/// attribute.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[job]
/// fn squares(env: &Env) {
///     env.source(iter(0..100_u64))
///         .map(|n| n * n)
///         .name("square")
///         .uid("square")
///         .parallelism(4)
///         .sink(print())
///         .parallelism(1);
/// }
/// ```
#[allow(clippy::return_self_not_must_use, reason = "a sink's last option is followed by nothing")]
pub trait Configure: Sized {
    /// This type with one more option set. It notes which option, for the compile-time checks.
    #[doc(hidden)]
    type With<const OPTION: u8>;

    /// The node. Only Chainfuse can make one, which seals the trait.
    #[doc(hidden)]
    fn handle(this: &Self) -> &NodeRef;

    #[doc(hidden)]
    fn note<const OPTION: u8>(this: Self) -> Self::With<OPTION>;

    /// Names it in plans and errors.
    fn name(self, name: impl Into<String>) -> Self {
        let name = name.into();
        Self::handle(&self).edit(|node| node.name = name);
        self
    }

    /// Gives it an identity that its state is stored under, whatever changes around it.
    fn uid(self, uid: impl Into<String>) -> Self::With<{ option::UID }> {
        Self::handle(&self).set_uid(&uid.into());
        Self::note(self)
    }

    /// Claims the state of an earlier operator id, given as 32 hex digits.
    fn uid_hash(self, id: impl Into<String>) -> Self::With<{ option::UID_HASH }> {
        let id = id.into();
        set(self, |node| node.options.uid_hash = Some(id))
    }

    /// Says which neighbours it may be fused with.
    fn chain(self, strategy: ChainingStrategy) -> Self::With<{ option::CHAIN }> {
        set(self, |node| node.options.chain = Some(strategy))
    }

    /// Flink's name for `chain(HEAD)`.
    fn start_new_chain(self) -> Self::With<{ option::HEAD }> {
        set(self, |node| node.options.chain = Some(ChainingStrategy::HEAD))
    }

    /// Flink's name for `chain(NEVER)`.
    fn disable_chaining(self) -> Self::With<{ option::NEVER }> {
        set(self, |node| node.options.chain = Some(ChainingStrategy::NEVER))
    }

    /// Refuses the job unless it is fused to its input.
    fn must_chain(self) -> Self::With<{ option::MUST_CHAIN }> {
        set(self, |node| node.options.must_chain = true)
    }

    /// Sets its number of subtasks.
    fn parallelism(self, subtasks: usize) -> Self::With<{ option::PARALLELISM }> {
        set(self, |node| node.options.parallelism = Some(subtasks))
    }

    /// Sets its number of key groups, from 1 to 32768, which bounds its parallelism.
    fn max_parallelism(self, key_groups: usize) -> Self::With<{ option::MAX_PARALLELISM }> {
        set(self, |node| node.options.max_parallelism = Some(key_groups))
    }

    /// Puts it, and the operators that inherit from it, into the slots of `group`.
    fn slot_sharing_group(self, group: impl Into<String>) -> Self::With<{ option::GROUP }> {
        let group = group.into();
        set(self, |node| node.options.slot_sharing_group = Some(group))
    }

    /// Has it drop at the end of the input what Flink drops there: the records that no firing of a
    /// count window, a global window or a processing-time window has covered, and processing-time
    /// timers. By default all of those fire.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let mut pairs = Harness::new(|numbers: BoxStream<u64>| {
    ///     numbers.window_all(Count::tumbling(2)).reduce(|sum, n| *sum += n).drop_pending()
    /// })?;
    /// (1..=3).try_for_each(|n| pairs.push(Timestamp::MIN, n))?;
    /// pairs.finish()?;
    /// assert_eq!(pairs.take_output(), [3]);
    /// # Ok::<(), chainfuse::Error>(())
    /// ```
    fn drop_pending(self) -> Self {
        Self::handle(&self).edit(|node| node.semantics.drops_pending = true);
        self
    }

    /// Declares the thousandths of a core that each subtask needs on a cluster.
    fn cpu_millis(self, millis: u64) -> Self {
        Self::handle(&self).edit(|node| node.options.resources.cpu_millis = millis);
        self
    }

    /// Declares the mebibytes of memory that each subtask needs on a cluster.
    fn memory_mib(self, mebibytes: u64) -> Self {
        Self::handle(&self).edit(|node| node.options.resources.memory_mib = mebibytes);
        self
    }
}

impl<Up, Body, Set> Configure for Node<Up, Body, Set> {
    type With<const OPTION: u8> = Node<Up, Body, Override<OPTION, Set>>;

    fn handle(this: &Self) -> &NodeRef {
        &this.handle
    }

    fn note<const OPTION: u8>(this: Self) -> Self::With<OPTION> {
        Node::new(this.handle, this.upstream, this.body)
    }
}

impl<Up, S, Set> Configure for Ended<Up, S, Set> {
    type With<const OPTION: u8> = Ended<Up, S, Override<OPTION, Set>>;

    fn handle(this: &Self) -> &NodeRef {
        &this.handle
    }

    fn note<const OPTION: u8>(this: Self) -> Self::With<OPTION> {
        Ended { handle: this.handle, types: PhantomData }
    }
}
