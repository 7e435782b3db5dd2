//! Flink's chaining conditions: when an edge is fused, and the reason and remedy when it is cut.

use super::facts::{ChainingStrategy, Fact, Hints, Partitioner};
use super::text::Value::{Number, Str};
use super::text::{Text, Value, str_eq};

/// What is known of the edge from `up` to `down`. Both have their inherited settings filled in.
#[derive(Debug, Clone, Copy)]
#[allow(clippy::struct_excessive_bools, reason = "each is an independent condition")]
pub struct EdgeFacts<'a> {
    pub(crate) up: Hints<'a>,
    pub(crate) down: Hints<'a>,
    /// The partitioner that the job asked for.
    pub(crate) partitioner: Fact<Partitioner>,
    pub(crate) in_union: bool,
    /// Whether `down` has more than one input, as after `connect`.
    pub(crate) several_inputs: bool,
    /// Whether `up` has more than one out-edge.
    pub(crate) several_readers: bool,
    pub(crate) chaining: bool,
    pub(crate) chain_different_max_parallelism: bool,
}

/// One reason why an edge is cut.
#[derive(Debug, Clone, Copy)]
pub enum Obstacle<'a> {
    /// Chaining is turned off for the job.
    ChainingOff,
    /// A partitioner other than `forward` sends records to other subtasks.
    Partitioned(Partitioner),
    /// The producer and the consumer have these different parallelisms.
    Parallelism(usize, usize),
    /// The producer and the consumer are in these different slot sharing groups.
    SlotSharingGroups(&'a str, &'a str),
    /// The producer has `chain = NEVER`.
    UpstreamNever,
    /// The consumer's strategy starts a chain here.
    Strategy(ChainingStrategy),
    /// The maximum parallelisms differ, and the job does not chain across that.
    MaxParallelism,
    /// The edge is part of a union.
    Union,
    /// The consumer has other inputs.
    SeveralInputs,
    /// The source feeds other operators too, so it cannot move into this one's task.
    SharedSource,
}

impl<'a> EdgeFacts<'a> {
    /// Each chaining condition that the edge is known to fail. If all facts are known and none
    /// fails, the edge is fused.
    pub(crate) const fn obstacles(&self) -> [Option<Obstacle<'a>>; 9] {
        let Self { up, down, .. } = self;
        [
            when(!self.chaining, Obstacle::ChainingOff),
            match self.partitioner.value() {
                None | Some(Partitioner::Forward) => None,
                Some(partitioner) => Some(Obstacle::Partitioned(partitioner)),
            },
            match self.unequal_parallelism() {
                Some((a, b)) => Some(Obstacle::Parallelism(a, b)),
                None => None,
            },
            match (up.slot_sharing_group, down.slot_sharing_group) {
                (Fact::Is(a), Fact::Is(b)) => {
                    when(!str_eq(a, b), Obstacle::SlotSharingGroups(a, b))
                }
                _ => None,
            },
            when(matches!(up.chain, Fact::Is(ChainingStrategy::NEVER)), Obstacle::UpstreamNever),
            match down.chain.value() {
                None | Some(ChainingStrategy::ALWAYS) => None,
                Some(strategy @ ChainingStrategy::HEAD_WITH_SOURCES) => {
                    when(matches!(up.source, Fact::Is(false)), Obstacle::Strategy(strategy))
                }
                Some(strategy) => Some(Obstacle::Strategy(strategy)),
            },
            when(
                !self.chain_different_max_parallelism && self.unequal_max_parallelism(),
                Obstacle::MaxParallelism,
            ),
            when(self.in_union, Obstacle::Union),
            match down.chain {
                _ if !self.several_inputs => None,
                Fact::Unknown => None,
                _ if down.takes_sources() => {
                    when(up.is_source() && self.several_readers, Obstacle::SharedSource)
                }
                _ => Some(Obstacle::SeveralInputs),
            },
        ]
    }

    pub(super) const fn unequal_parallelism(&self) -> Option<(usize, usize)> {
        match (self.up.parallelism, self.down.parallelism) {
            (Fact::Is(a), Fact::Is(b)) if a != b => Some((a, b)),
            _ => None,
        }
    }

    const fn unequal_max_parallelism(&self) -> bool {
        match (self.up.max_parallelism, self.down.max_parallelism) {
            (Fact::Is(a), Fact::Is(b)) => a != b,
            (Fact::Is(_), Fact::Unset) | (Fact::Unset, Fact::Is(_)) => true,
            _ => false,
        }
    }
}

const fn when(fails: bool, obstacle: Obstacle<'_>) -> Option<Obstacle<'_>> {
    if fails { Some(obstacle) } else { None }
}

impl Obstacle<'_> {
    /// The sentence that says why this obstacle cuts `edge`.
    pub(crate) const fn reason(self, edge: &EdgeFacts<'_>) -> Text {
        let (up, down) = (Str(edge.up.name), Str(edge.down.name));
        match self {
            Self::ChainingOff => Text::new("chaining is off for the job", &[]),
            Self::Partitioned(by) => Text::new("`{}` lies between them", &[Str(by.method())]),
            Self::Parallelism(a, b) => {
                Text::new("their parallelism differs: {} and {}", &[Number(a), Number(b)])
            }
            Self::SlotSharingGroups(a, b) => {
                Text::new("their slot sharing groups differ: \"{}\" and \"{}\"", &[Str(a), Str(b)])
            }
            Self::UpstreamNever => Text::new("`{}` has `chain = NEVER`", &[up]),
            Self::Strategy(ChainingStrategy::HEAD_WITH_SOURCES) => Text::new(
                "`{}` has `chain = HEAD_WITH_SOURCES` and `{}` is not a source",
                &[down, up],
            ),
            Self::Strategy(own) => Text::new("`{}` has `chain = {}`", &[down, Str(own.name())]),
            Self::MaxParallelism => Text::new(
                "their maximum parallelism differs: {} and {}",
                &[or_unset(edge.up.max_parallelism), or_unset(edge.down.max_parallelism)],
            ),
            Self::Union => Text::new("a `union` lies between them", &[]),
            Self::SeveralInputs => Text::new("`{}` has more than one input", &[down]),
            Self::SharedSource => Text::new("the source `{}` has other readers too", &[up]),
        }
    }

    /// The advice that removes this obstacle from `edge`.
    pub(crate) const fn remedy(self, edge: &EdgeFacts<'_>) -> Text {
        let (up, down) = (edge.up.name, edge.down.name);
        let (template, name) = match self {
            Self::ChainingOff => ("remove `chaining = false` or `--no-chaining`", ""),
            Self::Partitioned(Partitioner::Hash) => ("remove `key_by` if `{}` needs no key", down),
            Self::Partitioned(by) => ("remove `{}`", by.method()),
            Self::Parallelism(..) => ("give both the same `parallelism`", ""),
            Self::SlotSharingGroups(..) => ("give both the same `slot_sharing_group`", ""),
            Self::UpstreamNever => ("give `{}` `chain = HEAD` or `ALWAYS`", up),
            Self::Strategy(_) => ("give `{}` `chain = ALWAYS`", down),
            Self::MaxParallelism => ("give both the same `max_parallelism`", ""),
            Self::Union => ("apply `{}` to each stream before the `union`", down),
            Self::SeveralInputs if edge.up.is_source() => {
                ("give `{}` `chain = HEAD_WITH_SOURCES`", down)
            }
            Self::SeveralInputs => {
                ("feed `{}` straight from a source, with `chain = HEAD_WITH_SOURCES`", down)
            }
            Self::SharedSource => ("give `{}` a source of its own", down),
        };
        Text::new(template, &[Str(name)])
    }
}

const fn or_unset(setting: Fact<usize>) -> Value<'static> {
    if let Fact::Is(value) = setting { Number(value) } else { Str("unset") }
}
