//! One state of a described job, without its types.

use std::sync::Arc;

use super::migration::{Migration, Upgrade};
use super::{StatePart, StoredOperator, ValuePaths};
use crate::codec::{Decoder, Encoder};
use crate::schema::{Asymmetry, StateSpec, Traced, Unseen};
use crate::{BoxError, Result};

/// What the plan says of one state, with the code that checks and migrates its stored entries.
#[derive(Clone)]
pub struct DeclaredState {
    pub(crate) spec: StateSpec,
    /// Whether its version is an option of `#[state]`, rather than one of its operator.
    pub(crate) has_own_version: bool,
    pub(super) value: Arc<Traced>,
    pub(super) paths: ValuePaths,
    pub(super) migrations: Vec<Migration>,
    pub(super) asymmetry: Option<Asymmetry>,
    /// Why it cannot go to disk, if its types show that.
    pub(crate) unseen: Option<Unseen>,
    pub(crate) unique: Unique,
    pub(super) verify: Verify,
    pub(crate) transcode: Transcode,
}

/// What tells the entries of a keyed state apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unique {
    /// A key has one.
    ByKey,
    /// A key has one for each index.
    ByIndex,
    /// A key may have any, as in a list.
    Never,
}

/// Reads one entry as its types do, with nothing lost, and writes it as they do. It returns the hash of the key, and the
/// encoder's size after the key and after the index.
pub(crate) type Transcode = fn(&mut Decoder<'_>, &mut Encoder) -> Result<(u32, [usize; 2])>;

/// Decodes every entry of a state, and keeps none. With the flag, each is also compared with its bytes.
pub(super) type Verify = fn(&StateSpec, &StoredOperator, bool) -> Result<()>;

/// Why the state of that name cannot go into a checkpoint.
#[derive(Debug, thiserror::Error)]
#[allow(private_interfaces, reason = "callers only display it")]
pub enum Unstorable {
    #[error("the state `{0}` cannot read back what it stores: {1}")]
    Asymmetric(String, Asymmetry),
    #[error("cannot store the state `{0}`: {1}")]
    Unwritable(String, BoxError),
}

impl Unstorable {
    /// Puts the name of a state before the `error` of writing one of its entries.
    pub(crate) fn new(state: &str, error: BoxError) -> Self {
        match error.downcast::<Asymmetry>() {
            Ok(asymmetry) => Self::Asymmetric(state.to_owned(), *asymmetry),
            Err(error) => Self::Unwritable(state.to_owned(), error),
        }
    }
}

impl DeclaredState {
    /// Fails if its types alone show that they do not read back what they write.
    pub fn check_storable(&self) -> Result<(), Unstorable> {
        let refuse = |flaw| Err(Unstorable::Asymmetric(self.spec.name.clone(), flaw));
        self.asymmetry.clone().map_or(Ok(()), refuse)
    }

    /// Migrates this state's entries in `stored` to the current version, and checks that each is read
    /// without loss. If comparing the two shapes has left that `in_doubt`, every entry is compared.
    pub fn migrate_and_verify(&self, stored: &mut StoredOperator, in_doubt: bool) -> Result<()> {
        let name = &self.spec.name;
        let Some(old) = stored.states.iter_mut().find(|old| old.name == *name) else {
            return Ok(());
        };
        // The first release stored types that do not read back what they write.
        let in_doubt = in_doubt || old.notes.is_none();
        if old.version != self.spec.version {
            let (this, version) = (self.clone(), old.version);
            old.clone_from(&self.spec);
            let upgrade = Arc::new(move |part: &mut StatePart| {
                Upgrade::new(&this.value, &this.paths, &this.migrations, version).apply(part)
            });
            for saved in &mut stored.subtasks {
                saved
                    .parts
                    .iter_mut()
                    .filter(|part| part.state == *name)
                    .try_for_each(&*upgrade)?;
                if let Some(rows) = &mut saved.rows {
                    rows.upgrades.push((name.clone(), upgrade.clone()));
                }
            }
        }
        (self.verify)(&self.spec, stored, in_doubt)
    }

    /// Whether the state holds values of the type that `migration` makes.
    pub(crate) fn holds_target_of(&self, migration: &Migration) -> bool {
        self.paths.of_type(migration.target).next().is_some()
    }

    /// Whether the state has a migration from the same version to the same type already.
    pub(crate) fn has_one_like(&self, migration: &Migration) -> bool {
        (self.migrations.iter())
            .any(|it| (it.version, it.target) == (migration.version, migration.target))
    }

    /// Lets the state read the version of `migration`. The parts that no migration converts are read as
    /// they are.
    pub(crate) fn add(&mut self, migration: Migration) {
        let (version, root) = (migration.version, StateSpec::root_of_migration(migration.version));
        self.migrations.push(migration);
        let (shape, notes) =
            Upgrade::new(&self.value, &self.paths, &self.migrations, version).reads();
        self.spec.migrations.insert(version, shape);
        let all = self.spec.notes.get_or_insert_default();
        all.remove(&root);
        all.extend(&root, &notes);
    }
}
