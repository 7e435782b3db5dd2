//! When two neighbours are fused, and what to say when they are not.

use super::facts::{ChainingStrategy, Fact, Hints, Partitioner};
use super::text::Value::{Number, Str};
use super::text::{Text, same};

/// What is known of one edge. Both ends have their inherited settings filled in.
#[derive(Debug, Clone, Copy)]
#[allow(clippy::struct_excessive_bools, reason = "each is an independent condition")]
pub struct EdgeFacts<'a> {
    pub(crate) up: Hints<'a>,
    pub(crate) down: Hints<'a>,
    /// The partitioner that the job asked for.
    pub(crate) partitioner: Fact<Partitioner>,
    pub(crate) in_union: bool,
    /// Whether `down` has further input positions.
    pub(crate) several_inputs: bool,
    /// Whether `up` has further out-edges.
    pub(crate) several_readers: bool,
    pub(crate) chaining: bool,
    pub(crate) chain_different_max_parallelism: bool,
}

/// One reason why an edge is cut.
#[derive(Debug, Clone, Copy)]
pub enum Obstacle<'a> {
    /// The job fuses nothing.
    ChainingOff,
    /// Records change subtask.
    Partitioned(Partitioner),
    /// The parallelism of each end.
    Parallelism(usize, usize),
    /// The slot sharing group of each end.
    SlotSharingGroups(&'a str, &'a str),
    /// The producer is NEVER.
    UpstreamNever,
    /// The consumer's strategy starts a chain here.
    Strategy(ChainingStrategy),
    /// The job keeps different maximum parallelisms apart.
    MaxParallelism,
    /// The edge shares its input position.
    Union,
    /// The consumer has other inputs.
    SeveralInputs,
    /// The source feeds other operators too, so it cannot move into this one's task.
    SharedSource,
}

impl<'a> EdgeFacts<'a> {
    /// Every condition that certainly fails. With all facts known, none means fused.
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
                (Fact::Is(a), Fact::Is(b)) => when(!same(a, b), Obstacle::SlotSharingGroups(a, b)),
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
    /// Why `up` and `down` are not fused.
    pub(crate) const fn reason(self, edge: &EdgeFacts<'_>) -> Text {
        let (up, down) = (Str(edge.up.name), Str(edge.down.name));
        let mut text = Text::new();
        match self {
            Self::ChainingOff => text.say("chaining is off for the job", &[]),
            Self::Partitioned(by) => text.say("`{}` lies between them", &[Str(by.method())]),
            Self::Parallelism(a, b) => {
                text.say("their parallelism differs: {} and {}", &[Number(a), Number(b)]);
            }
            Self::SlotSharingGroups(a, b) => {
                text.say("their slot sharing groups differ: \"{}\" and \"{}\"", &[Str(a), Str(b)]);
            }
            Self::UpstreamNever => text.say("`{}` has `chain = NEVER`", &[up]),
            Self::Strategy(ChainingStrategy::HEAD_WITH_SOURCES) => {
                text.say(
                    "`{}` has `chain = HEAD_WITH_SOURCES` and `{}` is not a source",
                    &[down, up],
                );
            }
            Self::Strategy(own) => text.say("`{}` has `chain = {}`", &[down, Str(own.name())]),
            Self::MaxParallelism => {
                text.say("their maximum parallelism differs: ", &[]);
                say_setting(&mut text, edge.up.max_parallelism);
                text.say(" and ", &[]);
                say_setting(&mut text, edge.down.max_parallelism);
            }
            Self::Union => text.say("a `union` lies between them", &[]),
            Self::SeveralInputs => text.say("`{}` has more than one input", &[down]),
            Self::SharedSource => text.say("the source `{}` has other readers too", &[up]),
        }
        text
    }

    /// What would remove this obstacle.
    pub(crate) const fn remedy(self, edge: &EdgeFacts<'_>) -> Text {
        let (up, down) = (Str(edge.up.name), Str(edge.down.name));
        let mut text = Text::new();
        match self {
            Self::ChainingOff => text.say("remove `chaining = false` or `--no-chaining`", &[]),
            Self::Partitioned(Partitioner::Hash) => {
                text.say("remove `key_by` if `{}` needs no key", &[down]);
            }
            Self::Partitioned(by) => text.say("remove `{}`", &[Str(by.method())]),
            Self::Parallelism(..) => text.say("give both the same `parallelism`", &[]),
            Self::SlotSharingGroups(..) => text.say("give both the same `slot_sharing_group`", &[]),
            Self::UpstreamNever => text.say("give `{}` `chain = HEAD` or `ALWAYS`", &[up]),
            Self::Strategy(_) => text.say("give `{}` `chain = ALWAYS`", &[down]),
            Self::MaxParallelism => text.say("give both the same `max_parallelism`", &[]),
            Self::Union => text.say("apply `{}` to each stream before the `union`", &[down]),
            Self::SeveralInputs if edge.up.is_source() => {
                text.say("give `{}` `chain = HEAD_WITH_SOURCES`", &[down]);
            }
            Self::SeveralInputs => {
                text.say(
                    "feed `{}` straight from a source, with `chain = HEAD_WITH_SOURCES`",
                    &[down],
                );
            }
            Self::SharedSource => text.say("give `{}` a source of its own", &[down]),
        }
        text
    }
}

const fn say_setting(text: &mut Text, setting: Fact<usize>) {
    match setting {
        Fact::Is(value) => text.say("{}", &[Number(value)]),
        Fact::Unset | Fact::Unknown => text.say("unset", &[]),
    }
}
