//! One state of a described job, without its types.

use std::sync::Arc;

use super::migration::{Migration, Upgrade};
use super::slot::unreadable;
use super::{Places, StoredOperator};
use crate::Result;
use crate::schema::{Asymmetry, StateSpec, Traced};

/// A state for the plan, and the code that knows its types.
#[derive(Clone)]
pub struct DeclaredState {
    pub(crate) spec: StateSpec,
    /// Whether its version is an option of `#[state]`, rather than one of its operator.
    pub(crate) has_own_version: bool,
    pub(super) value: Arc<Traced>,
    pub(super) places: Places,
    pub(super) migrations: Vec<Migration>,
    pub(super) asymmetry: Option<Asymmetry>,
    pub(super) verify: Verify,
}

/// Decodes every entry of a state, and keeps none. The flag says whether the shapes have left any doubt.
pub(super) type Verify = fn(&StateSpec, &StoredOperator, bool) -> Result<()>;

impl DeclaredState {
    /// Fails if its types alone show that they do not read back what they write.
    pub fn check_storable(&self) -> Result<(), String> {
        self.asymmetry.as_ref().map_or(Ok(()), |flaw| Err(unreadable(&self.spec.name, flaw)))
    }

    /// Brings its entries in `stored` up to its own version, and makes sure that each is read whole.
    /// That costs more if the shapes have left it `in_doubt`.
    pub fn take_on(&self, stored: &mut StoredOperator, in_doubt: bool) -> Result<()> {
        let name = &self.spec.name;
        let Some(old) = stored.states.iter_mut().find(|old| old.name == *name) else {
            return Ok(());
        };
        // The first release stored types that do not read back what they write.
        let in_doubt = in_doubt || old.notes.is_none();
        if old.version != self.spec.version {
            let upgrade = Upgrade::new(&self.value, &self.places, &self.migrations, old.version);
            old.clone_from(&self.spec);
            let parts = stored.subtasks.iter_mut().flat_map(|saved| &mut saved.parts);
            parts.filter(|part| part.state == *name).try_for_each(|part| upgrade.apply(part))?;
        }
        (self.verify)(&self.spec, stored, in_doubt)
    }

    /// Notes that `field` is empty in every value, so that its type may change freely.
    pub(crate) fn with_vacant(mut self, field: &str) -> Self {
        self.spec.notes.get_or_insert_default().vacant.insert(format!("value.{field}"));
        self
    }

    /// Whether `migration` makes values that it holds.
    pub(crate) fn holds_target_of(&self, migration: &Migration) -> bool {
        self.places.of_type(migration.target).next().is_some()
    }

    /// Whether it has a migration from the same version to the same type.
    pub(crate) fn has_one_like(&self, migration: &Migration) -> bool {
        (self.migrations.iter())
            .any(|it| (it.version, it.target) == (migration.version, migration.target))
    }

    /// Has it read the version that `migration` is for. What that does not convert is read as it is.
    pub(crate) fn add(&mut self, migration: Migration) {
        let (version, root) = (migration.version, StateSpec::root_of_migration(migration.version));
        self.migrations.push(migration);
        let (shape, notes) =
            Upgrade::new(&self.value, &self.places, &self.migrations, version).reads();
        self.spec.migrations.insert(version, shape);
        let all = self.spec.notes.get_or_insert_default();
        all.remove(&root);
        all.extend(&root, &notes);
    }
}
