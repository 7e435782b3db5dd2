//! Versions and migrations for the state of windows, reduces and joins.

use super::env::NodeRef;
use super::node::{Node, Runs};
use crate::Record;
use crate::snapshot::{DeclaredState, Migration};

impl<Up, L, Set> Node<Up, Runs<L>, Set> {
    /// Gives a version to the state of the window, reduce, join or `async` operator that was just
    /// added. Without this call it is 1. See [`migrate_state`](Self::migrate_state).
    #[track_caller]
    pub fn state_version(self, version: u32) -> Self {
        self.handle.edit_states("state_version", |states| {
            for state in states {
                if state.spec.migrations.keys().any(|&earlier| earlier >= version) {
                    return Err(InvalidVersion::NotAboveMigrations);
                }
                state.spec.version = version;
            }
            Ok(())
        });
        self
    }

    /// Restores the earlier `version` of that state, which held an `Old` wherever it now holds a `New`.
    ///
    /// `New` is what the operator keeps: the value of `fold`, `aggregate` and `count`, and otherwise
    /// its records. A sliding [`Count`](crate::operator::window::Count) window keeps records whatever its
    /// function. A join takes one call for each input whose type has changed.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[derive(Clone, Default, Serialize, Deserialize)]
    /// struct Sales {
    ///     cents: u64,
    ///     orders: Option<u64>,
    /// }
    ///
    /// fn daily(cents: impl Stream<Item = u64>) -> impl Stream<Item = Windowed<(), Sales>> {
    ///     cents
    ///         .window_all(Tumbling::event_time(DAY))
    ///         .fold(Sales::default(), |sales, cents| sales.cents += cents)
    ///         .uid("daily")
    ///         .state_version(2)
    ///         .migrate_state(1, |cents: u64| Sales { cents, orders: None })
    /// }
    /// ```
    #[track_caller]
    pub fn migrate_state<Old: Record, New: Record>(
        self,
        version: u32,
        convert: impl Fn(Old) -> New + Send + Sync + 'static,
    ) -> Self {
        let migration = Migration::new(version, convert);
        self.handle.edit_states("migrate_state", |states| add(states, &migration));
        self
    }
}

/// Why a call of `state_version` or `migrate_state` is refused.
#[derive(Debug, thiserror::Error)]
enum InvalidVersion {
    #[error(
        "the operator is no window, reduce, join or `async` function\n\
             help: give `#[state(version = 2, from(1 = Old))]` to an argument"
    )]
    WrongOperator,
    #[error("it has a migration from a version that is not earlier")]
    NotAboveMigrations,
    #[error("it takes an earlier version\nhelp: call `.state_version({next})` before it")]
    NotEarlier { next: u32 },
    #[error(
        "the operator keeps no `{target}`\nhelp: return its record, or the value of its `fold` or `aggregate`"
    )]
    NoSuchValue { target: &'static str },
    #[error("version {version} has a migration to `{target}` already")]
    Repeated { version: u32, target: &'static str },
}

fn add(states: &mut [DeclaredState], migration: &Migration) -> Result<(), InvalidVersion> {
    let Migration { version, target, .. } = *migration;
    if states.iter().any(|state| state.spec.version <= version) {
        return Err(InvalidVersion::NotEarlier { next: version.saturating_add(1) });
    }
    if !states.iter().any(|state| state.holds_target_of(migration)) {
        return Err(InvalidVersion::NoSuchValue { target });
    }
    if states.iter().any(|state| state.has_one_like(migration)) {
        return Err(InvalidVersion::Repeated { version, target });
    }
    for state in states {
        state.add(migration.clone());
    }
    Ok(())
}

impl NodeRef {
    #[track_caller]
    fn edit_states(
        &self,
        method: &str,
        edit: impl FnOnce(&mut [DeclaredState]) -> Result<(), InvalidVersion>,
    ) {
        let edited = self.env.edit_states(self.node, |states| {
            if states.is_empty() || states.iter().any(|state| state.has_own_version) {
                return Err(InvalidVersion::WrongOperator);
            }
            edit(states)
        });
        if let Err((name, problem)) = edited {
            self.env.refuse(&format!("the `{method}` of `{name}` is invalid: {problem}"));
        }
    }
}
