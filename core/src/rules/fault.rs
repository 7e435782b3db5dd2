//! The rules that a job can break, each with its error message.

use serde::Serialize;

use super::chaining::EdgeFacts;
use super::facts::{Fact, Hints, Partitioner};
use super::text::Value::{Number, Str};
use super::text::{Text, Value};

/// The highest maximum parallelism, which is Flink's.
pub const MAX_KEY_GROUPS: usize = 1 << 15;

/// A rule of planning. The first seven are Flink's own; the rest hold a job to its hints.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rule {
    /// A parallelism is 0.
    InvalidParallelism,
    /// A maximum parallelism is outside 1 to 32768.
    InvalidMaxParallelism,
    /// A `uid_hash` is not 32 hex digits.
    MalformedUidHash,
    /// The job has nothing but sources.
    NoOperators,
    /// An explicit `forward` joins different parallelisms.
    ForwardParallelismMismatch,
    /// Two operators have one `uid`.
    DuplicateUid,
    /// A `uid` is empty.
    EmptyUid,
    /// Two operators have one `uid_hash`.
    DuplicateUidHash,
    /// A parallelism is above its maximum, or above 1 on a source that cannot be split.
    ParallelismAboveMax,
    /// An operator with `must_chain` is not fused to its input.
    MustChain,
    /// An operator with HEAD_WITH_SOURCES reads no source directly.
    HeadWithoutSources,
    /// A job in batch mode has a source that never ends.
    EndlessSource,
    /// A job in batch mode asks for a pipelined exchange.
    #[doc(hidden)]
    PipelinedExchange,
}

/// A broken rule, with a message that names the operators, the values and the fix.
pub struct Fault {
    pub(crate) rule: Rule,
    pub(crate) text: Text,
}

impl Fault {
    const fn new(rule: Rule, template: &str, values: &[Value<'_>]) -> Self {
        Self { rule, text: Text::new(template, values) }
    }

    /// Checks the range or form of single options, which Flink refuses as soon as they are set.
    pub(crate) const fn check_values(node: &Hints<'_>) -> Option<Self> {
        let name = Str(node.name);
        Some(match (node.parallelism, node.max_parallelism, node.uid_hash) {
            (Fact::Is(0), ..) => Self::new(
                Rule::InvalidParallelism,
                "`{}` has parallelism 0\nhelp: use 1 or more",
                &[name],
            ),
            (_, Fact::Is(max), _) if max == 0 || max > MAX_KEY_GROUPS => Self::new(
                Rule::InvalidMaxParallelism,
                "`{}` has `max_parallelism` {}\nhelp: use a value from 1 to {}",
                &[name, Number(max), Number(MAX_KEY_GROUPS)],
            ),
            (.., Fact::Is(hash)) if !is_hex_id(hash) => Self::new(
                Rule::MalformedUidHash,
                "the `uid_hash` of `{}` is not 32 hex digits: \"{}\"\n\
                 help: copy the operator's id from `plan`",
                &[name, Str(hash)],
            ),
            _ => return None,
        })
    }

    pub(crate) const fn check_uid(node: &Hints<'_>) -> Option<Self> {
        match node.uid {
            Fact::Is(uid) if uid.is_empty() => Some(Self::new(
                Rule::EmptyUid,
                "`{}` has an empty `uid`\nhelp: give it a name that will not change, or remove it",
                &[Str(node.name)],
            )),
            _ => None,
        }
    }

    /// Checks that the options of one node do not contradict each other, or its kind.
    pub(crate) const fn check_hints(node: &Hints<'_>) -> Option<Self> {
        let name = Str(node.name);
        Some(match (node.parallelism, node.max_parallelism) {
            (Fact::Is(parallelism @ 2..), _) if !node.parallel && !node.is_source() => Self::new(
                Rule::ParallelismAboveMax,
                "`{}` has parallelism {}, but `window_all` brings all records to one subtask\n\
                 help: remove its `parallelism`, or use `key_by` and `window`",
                &[name, Number(parallelism)],
            ),
            (Fact::Is(parallelism @ 2..), _) if !node.parallel => Self::new(
                Rule::ParallelismAboveMax,
                "`{}` has parallelism {}, but only one subtask can read this source\n\
                 help: remove its `parallelism`",
                &[name, Number(parallelism)],
            ),
            (Fact::Is(parallelism), Fact::Is(max)) if parallelism > max => Self::new(
                Rule::ParallelismAboveMax,
                "`{}` has parallelism {}, above its `max_parallelism` of {}\n\
                 help: lower the parallelism or raise the maximum",
                &[name, Number(parallelism), Number(max)],
            ),
            _ if node.is_source() && node.must_chain => Self::new(
                Rule::MustChain,
                "`{}` is a source, so it has no input to chain to\n\
                 help: put `must_chain` on the operator that reads it",
                &[name],
            ),
            _ if node.is_source() && node.takes_sources() => Self::new(
                Rule::HeadWithoutSources,
                "`{}` is a source, so it cannot have `chain = HEAD_WITH_SOURCES`\n\
                 help: put that on the operator that reads it",
                &[name],
            ),
            _ => return None,
        })
    }

    pub(crate) const fn check_forward(edge: &EdgeFacts<'_>) -> Option<Self> {
        match (edge.partitioner, edge.unequal_parallelism()) {
            (Fact::Is(Partitioner::Forward), Some((from, to))) => Some(Self::new(
                Rule::ForwardParallelismMismatch,
                "`forward` from `{}` to `{}` joins parallelism {} to {}\n\
                 help: give both the same `parallelism`, or use `rebalance` or `rescale`",
                &[Str(edge.up.name), Str(edge.down.name), Number(from), Number(to)],
            )),
            _ => None,
        }
    }

    /// Checks that an edge into a `must_chain` node is fused. The message lists every obstacle, and
    /// the remedy for the first.
    pub(crate) const fn check_must_chain(edge: &EdgeFacts<'_>) -> Option<Self> {
        if !edge.down.must_chain {
            return None;
        }
        let (obstacles, mut first, mut next) = (edge.obstacles(), None, 0);
        while next < obstacles.len() && first.is_none() {
            first = obstacles[next];
            next += 1;
        }
        let Some(first) = first else { return None };

        let names = [Str(edge.down.name), Str(edge.up.name)];
        let mut fault = match edge.up.source {
            Fact::Unknown => Self::new(Rule::MustChain, "`{}` must chain to {}, but ", &names),
            _ => Self::new(Rule::MustChain, "`{}` must chain to `{}`, but ", &names),
        };
        fault.text.append(first.reason(edge).as_str(), &[]);
        while next < obstacles.len() {
            if let Some(obstacle) = obstacles[next] {
                fault.text.append(", and ", &[]);
                fault.text.append(obstacle.reason(edge).as_str(), &[]);
            }
            next += 1;
        }
        fault.text.append("\nhelp: ", &[]);
        fault.text.append(first.remedy(edge).as_str(), &[]);
        fault.text.append(", or remove `must_chain`", &[]);
        Some(fault)
    }

    /// The fault of a HEAD_WITH_SOURCES `node` that reads no source directly. `input` is its first
    /// input.
    pub(crate) const fn head_without_sources(node: &str, input: &str) -> Self {
        Self::new(
            Rule::HeadWithoutSources,
            "`{}` has `chain = HEAD_WITH_SOURCES`, but reads no source directly: \
             its input is `{}`\nhelp: apply it straight to a source, or use `chain = HEAD`",
            &[Str(node), Str(input)],
        )
    }

    pub(crate) const fn duplicate_uid(first: &str, second: &str, uid: &str) -> Self {
        Self::new(
            Rule::DuplicateUid,
            "`{}` and `{}` share the uid \"{}\"\n\
             help: give one of them another with `.uid(..)`, or build it inside `env.scope(..)`",
            &[Str(first), Str(second), Str(uid)],
        )
    }

    pub(crate) const fn duplicate_uid_hash(first: &str, second: &str, hash: &str) -> Self {
        Self::new(
            Rule::DuplicateUidHash,
            "`{}` and `{}` share the `uid_hash` \"{}\"\n\
             help: only one operator can claim that id; remove it from the other",
            &[Str(first), Str(second), Str(hash)],
        )
    }

    pub(crate) const fn endless_source(source: &str) -> Self {
        Self::new(
            Rule::EndlessSource,
            "the source `{}` is endless, and batch mode has to read all its input first\n\
             help: use `--mode streaming`, or give it an end, as files have without `watch` and Kafka with `until_latest`",
            &[Str(source)],
        )
    }

    pub(crate) const fn pipelined_exchange(reader: &str) -> Self {
        Self::new(
            Rule::PipelinedExchange,
            "the input of `{}` is pipelined, and in batch mode every exchange blocks",
            &[Str(reader)],
        )
    }

    pub(crate) const fn no_operators(job: &str) -> Self {
        Self::new(
            Rule::NoOperators,
            "the job `{}` has no operator and no sink\nhelp: end a stream with `.sink(..)`",
            &[Str(job)],
        )
    }
}

const fn is_hex_id(text: &str) -> bool {
    let mut rest = text.as_bytes();
    while let [digit, more @ ..] = rest
        && digit.is_ascii_hexdigit()
    {
        rest = more;
    }
    text.len() == 32 && rest.is_empty()
}
