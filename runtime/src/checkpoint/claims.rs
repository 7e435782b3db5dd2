//! Matches stored state to the operators of a plan, and checks that they can read it.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use chainfuse_core::plan::{JobGraph, JobVertex, NodeId, OperatorConfig, OperatorId};
use chainfuse_core::schema::{Changes, Redistribution, StateSpec};
use chainfuse_core::snapshot::{DeclaredState, StoredOperator, UnreadableRows};
use chainfuse_core::{Error, ErrorKind, Program};

use crate::panic::guarded;

/// What becomes of one state when a build takes over from another.
///
/// It is displayed as a line that starts with `kept`, `migrated`, `unknown`, `new` or `lost`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateFate {
    /// The name of its operator.
    pub operator: String,
    /// The uid of that operator.
    pub uid: Option<String>,
    /// The id of that operator.
    pub id: OperatorId,
    /// The name of the state.
    pub state: String,
    /// What becomes of it.
    pub fate: Fate,
    remedy: Option<Remedy>,
}

/// What a user can do about a lost state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Remedy {
    Claim,
    Migrate,
    KeepKeyGroups,
}

/// The lines of help for all that is `lost`, each after a line break.
pub fn help_for_losses(lost: &[&StateFate]) -> String {
    let remedies: BTreeSet<_> = lost.iter().filter_map(|each| each.remedy).collect();
    let help = |remedy| match remedy {
        Remedy::Claim => {
            "\nhelp: claim state with its old `uid`, `uid_hash` or `#[state(name = ..)]`, \
             or drop what is unclaimed with `--drop-unclaimed-state`"
        }
        Remedy::Migrate => {
            "\nhelp: undo the change, or give a new field `#[serde(default)]` and a renamed \
             one `#[serde(alias = ..)]`\n\
             help: or convert the values with `#[state(version = 2, from(1 = Old))]` or \
             `.state_version(2).migrate_state(1, |old: Old| ..)`"
        }
        Remedy::KeepKeyGroups => {
            "\nhelp: keyed state keeps the maximum parallelism that it was stored with, so leave \
             that as it was and run at most that many subtasks"
        }
    };
    remedies.into_iter().map(help).collect()
}

/// See [`StateFate`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// It is restored as it is.
    Kept,
    /// It is restored with these changes.
    Migrated(String),
    /// The two plans show no loss, but their types do not tell whether the parts named here still
    /// fit. A checkpoint's entries do, so [`Job::check_from`](crate::Job::check_from) never gives
    /// this.
    Unknown(String),
    /// It starts empty.
    New,
    /// No operator has its id and its name.
    Unclaimed,
    /// An operator claims it, but cannot read it for this reason.
    Incompatible(String),
}

impl Fate {
    /// Whether stored state does not reach the new build.
    pub fn is_loss(&self) -> bool {
        matches!(self, Self::Unclaimed | Self::Incompatible(_))
    }
}

impl fmt::Display for StateFate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (word, detail) = match &self.fate {
            Fate::Kept => ("kept", ""),
            Fate::Migrated(changes) => ("migrated", &**changes),
            Fate::Unknown(parts) => ("unknown", &**parts),
            Fate::New => ("new", ""),
            Fate::Unclaimed => ("lost", "it is unclaimed"),
            Fate::Incompatible(reason) => ("lost", &**reason),
        };
        let [state, operator] = [&self.state, &self.operator].map(|name| name.escape_debug());
        write!(f, "{word:8}  `{state}` of operator `{operator}` ")?;
        match &self.uid {
            Some(uid) => write!(f, "(uid {uid:?})")?,
            None => write!(f, "(id {})", self.id)?,
        }
        if detail.is_empty() { Ok(()) } else { write!(f, ": {detail}") }
    }
}

/// The result of matching stored state to a plan.
#[derive(Default)]
pub struct Claims {
    /// The stored state that each node restores, migrated to its current version.
    pub by_node: HashMap<NodeId, StoredOperator>,
    /// The fate of each state of the plan, and of each stored state that nothing claims.
    pub fates: Vec<StateFate>,
}

impl Claims {
    /// Matches `stored` to `graph`, and migrates and decodes all that is claimed.
    ///
    /// A vertex whose maximum parallelism is unset gets that of its keyed state. It is an error if stored rows
    /// cannot be read at all.
    pub fn new(
        program: &Program,
        graph: &mut JobGraph,
        stored: &[StoredOperator],
    ) -> Result<Self, Error> {
        let mut unclaimed: HashMap<_, _> = stored.iter().map(|old| (old.id, old)).collect();
        let mut this = Self::default();
        for vertex in &mut graph.vertices {
            let mut key_groups = None;
            for operator in vertex.members() {
                let old = claim(operator, &mut unclaimed);
                let mut taken = old.cloned();
                for (state, declared) in operator.states.iter().zip(program.states(operator.node)) {
                    let mut remedy = Remedy::Migrate;
                    let fate = match (old.and_then(|old| old.state(&state.name)), &mut taken) {
                        (Some(old_state), Some(old)) => {
                            let groups = (state.redistribution == Redistribution::Keyed)
                                .then(|| *key_groups.insert(old.key_groups.count()));
                            match groups.and_then(|groups| key_group_misfit(vertex, groups)) {
                                Some(reason) => {
                                    remedy = Remedy::KeepKeyGroups;
                                    Fate::Incompatible(reason)
                                }
                                None => fate(state, declared, old, old_state)?,
                            }
                        }
                        _ => Fate::New,
                    };
                    this.note(
                        (&operator.name, operator.uid.as_ref(), operator.id),
                        state,
                        fate,
                        remedy,
                    );
                }
                if let Some((old, mut taken)) = old.zip(taken) {
                    // The rows of one chain all have the same types.
                    if (old.id, &old.states) != (operator.id, &operator.states) {
                        taken.forbid_deltas();
                    }
                    this.note_unclaimed(old, &operator.states);
                    this.by_node.insert(operator.node, taken);
                }
            }
            vertex.max_parallelism = vertex.max_parallelism.or(key_groups);
        }
        for old in stored.iter().filter(|old| unclaimed.contains_key(&old.id)) {
            this.note_unclaimed(old, &[]);
        }
        Ok(this)
    }

    /// Refuses a restore that would lose state. If unclaimed state `may_be_dropped`, that is only
    /// logged. `location` names the checkpoint in the error.
    pub fn check_no_loss(&self, may_be_dropped: bool, location: &str) -> Result<(), Error> {
        let (dropped, lost): (Vec<_>, Vec<_>) = (self.fates.iter())
            .filter(|each| each.fate.is_loss())
            .partition(|each| may_be_dropped && each.fate == Fate::Unclaimed);
        if lost.is_empty() {
            for each in dropped {
                tracing::warn!("{each}, and is dropped");
            }
            return Ok(());
        }
        let mut message = format!("this build cannot take on all the state of {location}");
        message.extend(lost.iter().map(|each| format!("\n  {each}")));
        message += &help_for_losses(&lost);
        Err(Error::new(ErrorKind::Checkpoint, message))
    }

    fn note_unclaimed(&mut self, old: &StoredOperator, claimed: &[StateSpec]) {
        for state in &old.states {
            if claimed.iter().all(|own| own.name != state.name) {
                self.note(
                    (&old.name, old.uid.as_ref(), old.id),
                    state,
                    Fate::Unclaimed,
                    Remedy::Claim,
                );
            }
        }
    }

    fn note(
        &mut self,
        (name, uid, id): (&str, Option<&String>, OperatorId),
        state: &StateSpec,
        fate: Fate,
        remedy: Remedy,
    ) {
        let (operator, state) = (name.to_owned(), state.name.clone());
        let remedy = fate.is_loss().then_some(remedy);
        self.fates.push(StateFate { operator, uid: uid.cloned(), id, state, fate, remedy });
    }
}

/// Takes the stored operator whose state `operator` restores.
///
/// Its uid is tried before its `uid_hash`, so that the hash may stay in the code after the first
/// restore. A generated id is tried last, and only for an operator with state, since it may match
/// by chance.
fn claim<'a>(
    operator: &OperatorConfig,
    unclaimed: &mut HashMap<OperatorId, &'a StoredOperator>,
) -> Option<&'a StoredOperator> {
    let by_uid = operator.uid.is_some().then_some(operator.id);
    let generated = (!operator.states.is_empty()).then_some(operator.id);
    [by_uid, operator.user_id, generated].into_iter().flatten().find_map(|id| unclaimed.remove(&id))
}

/// Why `vertex` cannot take keyed state that was stored in this many key `groups`.
fn key_group_misfit(vertex: &JobVertex, groups: usize) -> Option<String> {
    match (vertex.max_parallelism, vertex.parallelism) {
        (Some(maximum), _) if maximum != groups => {
            Some(format!("its maximum parallelism was {groups} and is now {maximum}"))
        }
        (_, parallelism) if parallelism > groups => Some(format!(
            "its maximum parallelism is {groups}, and its parallelism is now {parallelism}"
        )),
        _ => None,
    }
}

/// Whether `state` can restore `old_state`. If so, its entries in `old` are migrated in place.
fn fate(
    state: &StateSpec,
    declared: &DeclaredState,
    old: &mut StoredOperator,
    old_state: &StateSpec,
) -> Result<Fate, Error> {
    let Changes { mut lossless, doubtful } = match state.changes_from(old_state) {
        Ok(changes) => changes,
        Err(incompatibility) => return Ok(Fate::Incompatible(incompatibility.to_string())),
    };
    // Without subtasks, `old` comes from a plan rather than a checkpoint: there are no entries to try.
    if old.subtasks.is_empty() && !doubtful.is_empty() {
        let parts = doubtful.join("`, `");
        lossless.push(format!("a plan cannot tell whether `{parts}` still fits, but `--from` can"));
        return Ok(Fate::Unknown(lossless.join(", ")));
    }
    Ok(match guarded(|| declared.migrate_and_verify(old, !doubtful.is_empty())) {
        Err(error) if error.downcast_ref::<UnreadableRows>().is_some() => {
            return Err(Error::new(
                ErrorKind::Checkpoint,
                UnreadableRows(error.to_string().into()),
            ));
        }
        Err(error) => Fate::Incompatible(format!("an entry cannot be read: {error}")),
        Ok(()) if lossless.is_empty() => Fate::Kept,
        Ok(()) => Fate::Migrated(lossless.join(", ")),
    })
}
