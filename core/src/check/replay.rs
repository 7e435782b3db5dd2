//! Applies the planner's rules to what the compiler knows of a job.

use super::cursor::{Cursor, StepSyntax};
use super::script::{End, Script};
use super::step::{Step, option};
use super::uid_set::{UidSet, UidUse};
use crate::plan::DEFAULT_SLOT_SHARING_GROUP;
use crate::rules::{EdgeFacts, Fact, Fault, Hints, Partitioner, Rule, str_eq};

/// How many steps the check of one job may visit. With more, the compiler would complain of a
/// long-running constant, so the rest is left to the planner.
const STEP_BUDGET: usize = 6000;

/// The first fault of a job, and the site to blame for it.
pub struct Verdict(Option<(usize, Fault)>);

impl Verdict {
    /// The site to blame, if there is a fault.
    pub const fn site(&self) -> Option<usize> {
        match &self.0 {
            Some((site, _)) => Some(*site),
            None => None,
        }
    }

    /// Fails the compilation, with the caret on the caller.
    ///
    /// # Panics
    ///
    /// If there is a fault.
    #[track_caller]
    pub const fn report(&self) {
        if let Some((_, fault)) = &self.0 {
            panic!("{}", fault.text.as_str());
        }
    }
}

/// Checks a job. `steps[i]` is the description in the type of `script.runs[i]`.
pub const fn replay(script: &Script, steps: &[&'static Step]) -> Verdict {
    let mut replay = Replay {
        script,
        run: 0,
        closed: false,
        budget: STEP_BUDGET,
        uids: UidSet::new(),
        verdict: Verdict(None),
    };
    while replay.run < steps.len() {
        let run = &script.runs[replay.run];
        if !matches!(run.end, End::Continued) {
            replay.closed = matches!(run.end, End::Closed);
            let cursor = Cursor::new(script, steps[replay.run], Some(replay.run), run.root_site);
            replay.walk(cursor, Edge::UNREAD, matches!(run.end, End::Open));
        }
        replay.run += 1;
    }
    replay.verdict
}

struct Replay<'a> {
    script: &'a Script,
    run: usize,
    /// Whether the current run ends in [`End::Closed`].
    closed: bool,
    budget: usize,
    uids: UidSet,
    verdict: Verdict,
}

/// What the walk has learnt of an edge on its way back from the reader to the producer.
#[derive(Clone, Copy)]
struct Edge {
    /// The node that reads the edge, and its site. `None` at the end of a stream.
    reader: Option<(Hints<'static>, usize)>,
    partitioner: Fact<Partitioner>,
    in_union: bool,
    several_inputs: bool,
    /// Whether the edge starts a `branch`. The producer and all before it are then checked by the
    /// walk of the main stream.
    branches_off: bool,
}

impl Edge {
    const UNREAD: Self = Self {
        reader: None,
        partitioner: Fact::Unset,
        in_union: false,
        several_inputs: false,
        branches_off: false,
    };
}

impl Replay<'_> {
    /// Checks every node and edge upstream of `cursor`. `open` says that the options of the first
    /// node may still change.
    ///
    /// It loops over first inputs and recurses only for the others, since constants may not recurse
    /// deeply.
    const fn walk(&mut self, mut cursor: Cursor, mut edge: Edge, mut open: bool) {
        while self.budget > 0 {
            self.budget -= 1;
            let (here, syntax) = (cursor, cursor.take(self.script));
            cursor.step = match *cursor.step {
                Step::Boxed => {
                    edge.partitioner = edge.partitioner.or(Fact::Unknown);
                    return self.check_edge(Hints::UNKNOWN, here, &edge);
                }
                Step::Node(hints, inputs) => {
                    let mut hints = self.resolve(&hints, &syntax, open);
                    // Only a node with several inputs can inherit a group that differs from an
                    // input's.
                    if let (true, false, [Step::Connect(..)]) = (hints.must_chain, open, inputs) {
                        hints.slot_sharing_group = self.group_of(here);
                    }
                    self.check_edge(hints, here, &edge);
                    if edge.branches_off {
                        return;
                    }
                    self.check_node(&hints, &syntax, inputs, edge.reader.is_some());
                    let [input] = inputs else { return };
                    edge = Edge { reader: Some((hints, syntax.site)), ..Edge::UNREAD };
                    input
                }
                Step::Partition(partitioner, before) => {
                    edge.partitioner = edge.partitioner.or(Fact::Is(partitioner));
                    before
                }
                Step::Union(first, second) => {
                    edge.in_union = true;
                    self.walk(syntax.argument(self.script, second), edge, false);
                    first
                }
                Step::Connect(first, second) => {
                    edge.several_inputs = true;
                    self.walk(syntax.argument(self.script, second), edge, false);
                    first
                }
                Step::Fork(before) => before,
                Step::Branch(before) => {
                    edge.branches_off = true;
                    before
                }
            };
            open = false;
        }
    }

    /// A node's options, with the job's defaults filled in. Those of an `open` node are unknown,
    /// since a later call may still set them.
    const fn resolve(
        &self,
        hints: &Hints<'static>,
        syntax: &StepSyntax,
        open: bool,
    ) -> Hints<'static> {
        let hints = syntax.fill(*hints);
        if open {
            let Hints { name, source, must_chain, .. } = hints;
            return Hints { name, source, must_chain, ..Hints::UNKNOWN };
        }
        let job = &self.script.options;
        Hints {
            parallelism: hints.parallelism.or(declared(job.parallelism)),
            max_parallelism: hints.max_parallelism.or(declared(job.max_parallelism)),
            ..hints
        }
    }

    const fn check_edge(&mut self, mut up: Hints<'static>, at: Cursor, edge: &Edge) {
        let Some((down, site)) = edge.reader else { return };
        if !down.must_chain && !matches!(edge.partitioner, Fact::Is(Partitioner::Forward)) {
            return;
        }
        if let Fact::Is(_) = down.slot_sharing_group {
            up.slot_sharing_group = self.group_of(at);
        }
        let facts = EdgeFacts {
            up,
            down,
            partitioner: edge.partitioner,
            in_union: edge.in_union,
            several_inputs: edge.several_inputs,
            several_readers: false,
            chaining: !matches!(self.script.options.chaining, Some(false)),
            chain_different_max_parallelism: true,
        };
        self.blame(site, Fault::check_forward(&facts));
        self.blame(site, Fault::check_must_chain(&facts));
    }

    /// The slot sharing group of the node at `cursor`, by Flink's rule: its own, or else the one
    /// that all its inputs have, or else the default.
    const fn group_of(&mut self, mut cursor: Cursor) -> Fact<&'static str> {
        let mut others = Fact::Unset;
        while self.budget > 0 {
            self.budget -= 1;
            let syntax = cursor.take(self.script);
            cursor.step = match *cursor.step {
                Step::Node(hints, inputs) => {
                    match (syntax.fill(hints).slot_sharing_group, inputs) {
                        (Fact::Unset, [input]) => input,
                        (group, _) => {
                            return common_group(
                                others,
                                group.or(Fact::Is(DEFAULT_SLOT_SHARING_GROUP)),
                            );
                        }
                    }
                }
                Step::Partition(_, before) | Step::Fork(before) | Step::Branch(before) => before,
                Step::Union(first, second) | Step::Connect(first, second) => {
                    others =
                        common_group(others, self.group_of(syntax.argument(self.script, second)));
                    first
                }
                Step::Boxed => break,
            };
        }
        Fact::Unknown
    }

    const fn check_node(
        &mut self,
        node: &Hints<'static>,
        syntax: &StepSyntax,
        inputs: &[&'static Step],
        read: bool,
    ) {
        self.blame_option(syntax, Fault::check_values(node));
        // Like Flink, the planner drops a source that nothing reads.
        if node.is_source() && !read {
            return;
        }
        self.blame_option(syntax, Fault::check_uid(node));
        self.blame_option(syntax, Fault::check_hints(node));
        if let ([input], true) = (inputs, node.takes_sources())
            && let Some(first) = first_of_operators_only(input)
        {
            self.blame(syntax.site, Some(Fault::head_without_sources(node.name, first)));
        }
        let may_be_scoped = syntax.scoped || (syntax.call.is_none() && self.script.env_escapes);
        if let (Fact::Is(uid), false) = (node.uid, may_be_scoped) {
            self.check_unique(uid, option::UID, node, syntax);
        }
        if let Fact::Is(hash) = node.uid_hash {
            self.check_unique(hash, option::UID_HASH, node, syntax);
        }
    }

    /// Reports a fault if another operator has `value` as its `option`, a uid or a `uid_hash`.
    const fn check_unique(
        &mut self,
        value: &'static str,
        option: u8,
        node: &Hints<'static>,
        syntax: &StepSyntax,
    ) {
        let set_at = syntax.site_of(option);
        let from_type = syntax.call.is_none() && set_at.is_none();
        if from_type && !self.closed {
            return;
        }
        let new = UidUse {
            value,
            is_hash: option == option::UID_HASH,
            operator: node.name,
            run: self.run,
            site: if let Some(site) = set_at { site } else { syntax.site },
            may_recur: !self.closed && set_at.is_none(),
            from_type,
        };
        let Some(old) = self.uids.add(new, self.script) else { return };
        let (first, second) = if old.site < new.site { (old, new) } else { (new, old) };
        let fault = if new.is_hash {
            Fault::duplicate_uid_hash(first.operator, second.operator, second.value)
        } else {
            Fault::duplicate_uid(first.operator, second.operator, value)
        };
        self.blame(second.site, Some(fault));
    }

    /// Blames the call that set the faulty option, or else the one that made the node.
    const fn blame_option(&mut self, syntax: &StepSyntax, fault: Option<Fault>) {
        let Some(Fault { rule, .. }) = &fault else { return };
        let site = syntax.site_of(match rule {
            Rule::InvalidMaxParallelism => option::MAX_PARALLELISM,
            Rule::MalformedUidHash => option::UID_HASH,
            Rule::EmptyUid => option::UID,
            Rule::MustChain => option::MUST_CHAIN,
            Rule::HeadWithoutSources => option::CHAIN,
            _ => option::PARALLELISM,
        });
        self.blame(if let Some(site) = site { site } else { syntax.site }, fault);
    }

    /// Keeps the fault that comes first in the source code, so that a job gives one error.
    const fn blame(&mut self, site: usize, fault: Option<Fault>) {
        let Some(fault) = fault else { return };
        if !matches!(self.verdict.site(), Some(earlier) if earlier <= site) {
            self.verdict = Verdict(Some((site, fault)));
        }
    }
}

/// An option of `#[job]`. One that is left out is unknown, since the command line may set it.
const fn declared(setting: Option<usize>) -> Fact<usize> {
    match setting {
        Some(value) => Fact::Is(value),
        None => Fact::Unknown,
    }
}

/// The name of the first producer of `step`, if it is certain that no producer is a source.
const fn first_of_operators_only(mut step: &Step) -> Option<&'static str> {
    loop {
        step = match *step {
            Step::Node(hints, _) if !hints.is_source() => return Some(hints.name),
            Step::Node(..) | Step::Boxed => return None,
            Step::Partition(_, before) | Step::Fork(before) | Step::Branch(before) => before,
            Step::Union(first, second) | Step::Connect(first, second) => {
                match first_of_operators_only(second) {
                    Some(_) => first,
                    None => return None,
                }
            }
        };
    }
}

/// The slot sharing group that a node inherits from two inputs in the groups `a` and `b`.
const fn common_group(a: Fact<&'static str>, b: Fact<&'static str>) -> Fact<&'static str> {
    match (a, b) {
        (Fact::Unset, _) => b,
        (Fact::Is(a), Fact::Is(b)) => {
            Fact::Is(if str_eq(a, b) { a } else { DEFAULT_SLOT_SHARING_GROUP })
        }
        _ => Fact::Unknown,
    }
}
