//! The job that is being described.

use std::cell::RefCell;
use std::collections::btree_map;
use std::fmt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::edge::{self, OpenEdge};
use super::program::{JobOutcome, Program, SinkCheck};
use crate::chain::{HeadFactory, Needs, OperatorFactory, OperatorRecipe, Recipe};
use crate::exchange::Route;
use crate::key::Unkeyed;
use crate::plan::{
    Input, JobOptions, Location, Mode, NodeId, NodeKind, Partitioner, Policies, Role, Semantics,
    Sensitivity, Topology, Transformation,
};
use crate::rules::{Fact, Hints};
use crate::schema::{Redistribution, StateSpec};
use crate::snapshot::DeclaredState;
use crate::{Error, location};

/// Collects a job's operators as its body runs. Streams start here.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[job]
/// fn greet(env: &Env) {
///     env.source(iter(["hello".to_owned()])).sink(print());
/// }
/// ```
#[derive(derive_more::Debug)]
#[debug("Env {{ job: {:?}, .. }}", _0.borrow().program.topology.name)]
pub struct Env(Rc<RefCell<Draft>>);

struct Draft {
    program: Program,
    has_options: bool,
    uid_prefix: String,
    /// The first mistake that the planner could not see.
    refusal: Option<Error>,
}

impl Program {
    /// Runs a job's body, which opens nothing, and keeps what it describes.
    pub fn describe<R: JobOutcome>(
        name: &str,
        body: impl FnOnce(&Env) -> R,
    ) -> Result<Self, Error> {
        let program = Self {
            topology: Topology::new(name),
            policies: Arc::default(),
            paths: Vec::new(),
            sink_checks: Vec::new(),
            options: JobOptions::default(),
            heads: Vec::new(),
            states: Vec::new(),
        };
        let draft = Draft { program, has_options: false, uid_prefix: String::new(), refusal: None };
        let env = Env(Rc::new(RefCell::new(draft)));
        body(&env).into_result().map_err(Error::setup)?;
        let mut draft = env.0.borrow_mut();
        draft.refusal.take().map_or(Ok(()), Err)?;
        let policies = Arc::new(Policies::new(&draft.program.topology, Mode::Streaming));
        // Cloned, since a stream that outlives the body may still refer to its node.
        Ok(Self { policies, ..draft.program.clone() })
    }
}

impl Env {
    /// Runs `build` and puts `prefix/` before the uid of every operator that it creates, so that a
    /// helper with uids can be used more than once. Scopes nest.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// fn doubled(numbers: impl Stream<Item = u64>) -> impl Stream<Item = u64> {
    ///     numbers.map(|n| 2 * n).uid("double")
    /// }
    ///
    /// #[job]
    /// fn quadruple(env: &Env) {
    ///     let numbers = env.source(iter(0..10));
    ///     let once = env.scope("once", || doubled(numbers)); // uid "once/double"
    ///     env.scope("twice", || doubled(once)).sink(print());
    /// }
    /// ```
    pub fn scope<R>(&self, prefix: impl fmt::Display, build: impl FnOnce() -> R) -> R {
        let outer = self.0.borrow().uid_prefix.clone();
        let inner = format!("{outer}{prefix}/");
        self.0.borrow_mut().uid_prefix = inner;
        let result = build();
        self.0.borrow_mut().uid_prefix = outer;
        result
    }

    /// Declares a file that operators find under `name`, through
    /// [`Setup::user_file`](crate::Setup::user_file). It must exist when the job starts.
    #[track_caller]
    pub fn user_file(&self, name: impl Into<String>, path: impl Into<PathBuf>) {
        let (name, path) = (name.into(), location::resolve(path));
        let clash = match self.0.borrow_mut().program.topology.user_files.entry(name) {
            btree_map::Entry::Occupied(known) if *known.get() != path => format!(
                "the user file {:?} is both {} and {}\nhelp: give one of them another name",
                known.key(),
                known.get().display(),
                path.display()
            ),
            entry => {
                entry.or_insert(path);
                return;
            }
        };
        self.refuse(&clash);
    }

    /// Applies the options of `#[job]`. A job that is called as a helper does not change them.
    #[doc(hidden)]
    pub fn __declare(&self, options: JobOptions) {
        let mut draft = self.0.borrow_mut();
        if !std::mem::replace(&mut draft.has_options, true) {
            draft.program.options = options;
        }
    }

    /// Stands in for `Clone`, since the compile-time checks rely on seeing wherever a job hands its `Env` on.
    pub(super) fn share(&self) -> Self {
        Self(Rc::clone(&self.0))
    }

    #[track_caller]
    pub(super) fn add(
        &self,
        kind: NodeKind,
        hints: &Hints<'_>,
        needs: Needs,
        states: Vec<DeclaredState>,
        mut inputs: Vec<Vec<Input>>,
    ) -> NodeRef {
        self.check_inputs(hints.name, needs, &inputs);
        for edge in inputs.iter_mut().flatten().filter(|edge| edge.keeps_key) {
            edge.is_keyed = states.iter().any(|it| it.spec.redistribution == Redistribution::Keyed);
        }
        // Event-time timers emit as time passes, whichever split has moved it.
        let role = if needs.event_time {
            Role::Buffering(Sensitivity::Watermarks)
        } else {
            Role::PerRecord
        };
        let transformation = Transformation {
            options: (&Hints { uid: Fact::Unset, ..*hints }).into(),
            timed: self.are_timed(inputs.iter().flatten()),
            inputs,
            parallel: hints.parallel,
            semantics: Semantics {
                role,
                waits_for_event_time: needs.event_time,
                has_timers: needs.event_time,
                ..Semantics::default()
            },
            states: specs(&states),
            location: Some(Location::caller()),
            ..Transformation::new(kind, hints.name)
        };
        let handle = {
            let mut draft = self.0.borrow_mut();
            draft.program.heads.push(None);
            draft.program.states.push(states);
            let node = draft.program.topology.add(transformation);
            NodeRef { env: self.share(), node, uid_prefix: draft.uid_prefix.clone() }
        };
        if let Fact::Is(uid) = hints.uid {
            handle.set_uid(uid);
        }
        handle
    }

    pub(super) fn note_path(&self, action: &'static str, path: Option<&Path>) {
        self.0.borrow_mut().program.paths.extend(path.map(|path| (action, path.to_owned())));
    }

    pub(super) fn note_sink(&self, node: NodeId, check: SinkCheck) {
        self.0.borrow_mut().program.sink_checks.push((node, check));
    }

    pub(super) fn edit(&self, node: NodeId, edit: impl FnOnce(&mut Transformation)) {
        edit(&mut self.0.borrow_mut().program.topology[node]);
    }

    /// An error comes with the name of `node`.
    pub(super) fn edit_states<E>(
        &self,
        node: NodeId,
        edit: impl FnOnce(&mut [DeclaredState]) -> Result<(), E>,
    ) -> Result<(), (String, E)> {
        let Program { topology, states, .. } = &mut self.0.borrow_mut().program;
        let (transformation, states) = (&mut topology[node], &mut states[node.index()]);
        edit(states).map_err(|problem| (transformation.name.clone(), problem))?;
        transformation.states = specs(states);
        Ok(())
    }

    /// Edits the inputs of every node from `first` on.
    pub(super) fn edit_inputs_from(&self, first: usize, mut edit: impl FnMut(&mut Input)) {
        for node in (first..self.node_count()).map(NodeId) {
            self.edit(node, |node| node.inputs.iter_mut().flatten().for_each(&mut edit));
        }
    }

    /// Whether there are `inputs`, and all their records have timestamps.
    pub(super) fn are_timed<'a>(&self, inputs: impl IntoIterator<Item = &'a Input>) -> bool {
        let draft = self.0.borrow();
        // An input from another job has been refused, and may lie beyond this one's nodes.
        let is_timed = |input: &Input| {
            input.from.index() < self.node_count() && draft.program.topology[input.from].timed
        };
        inputs
            .into_iter()
            .filter(|input| !input.ignores_time)
            .map(is_timed)
            .reduce(|all, each| all && each)
            .unwrap_or(false)
    }

    pub(super) fn node_count(&self) -> usize {
        self.0.borrow().program.heads.len()
    }

    pub(super) fn set_head(&self, node: NodeId, head: HeadFactory) {
        self.0.borrow_mut().program.heads[node.index()] = Some(head);
    }

    #[track_caller]
    pub(super) fn require_same(&self, other: &Self) {
        if !Rc::ptr_eq(&self.0, &other.0) {
            self.refuse("these streams belong to different jobs");
            other.refuse("these streams belong to different jobs");
        }
    }

    /// Refuses `inputs` that do not meet what the operator `name` `needs`.
    #[track_caller]
    fn check_inputs(&self, name: &str, needs: Needs, inputs: &[Vec<Input>]) {
        for &position in needs.broadcast_inputs {
            if inputs[position].iter().any(|edge| edge.partitioner != Some(Partitioner::Broadcast))
            {
                self.refuse(&format!(
                    "input {position} of `{name}` is `#[input(broadcast)]`, but its stream is not broadcast\n\
                     help: call `.broadcast()` on that stream"
                ));
            }
        }
        if needs.event_time && !inputs.iter().flatten().any(|edge| self.are_timed([edge])) {
            self.refuse(&format!(
                "`{name}` has event-time timers, but its records have no timestamps\n\
                 help: call `.event_time(..)` on the source; a `ttl` in event time needs that too"
            ));
        }
    }

    /// Refuses the job once its body has run, with `message` and the line of the user's call.
    #[track_caller]
    pub(super) fn refuse(&self, message: &str) {
        let error = Error::setup(format!("{message}\n --> {}", Location::caller()));
        self.0.borrow_mut().refusal.get_or_insert(error);
    }
}

/// A node of the job that is being described.
pub struct NodeRef {
    pub(super) env: Env,
    pub(super) node: NodeId,
    /// That of the [scope](Env::scope) in which it was created.
    pub(super) uid_prefix: String,
}

impl NodeRef {
    /// Returns the recipe of `operator` in front of `next`, and keeps a way to start a chain with it.
    #[inline(never)]
    pub(super) fn place(
        self,
        operator: OperatorRecipe,
        next: Recipe,
        head: fn(Recipe) -> OperatorFactory,
    ) -> Recipe {
        let recipe = operator.followed_by(next);
        self.env.set_head(self.node, HeadFactory::Operator(head(recipe.clone())));
        recipe
    }

    pub(super) fn edit(&self, edit: impl FnOnce(&mut Transformation)) {
        self.env.edit(self.node, edit);
    }

    pub(super) fn set_uid(&self, uid: &str) {
        // A prefix must not hide an empty uid from the planner.
        let prefix = if uid.is_empty() { "" } else { &self.uid_prefix };
        self.edit(|node| node.options.uid = Some(format!("{prefix}{uid}")));
    }

    #[inline(never)]
    pub(super) fn tail<T: 'static>(&self) -> Tail<T, Unkeyed> {
        let edges = vec![OpenEdge { input: Input::new(self.node), route: Route::BLIND }];
        Tail { env: self.env.share(), edges, keying: Unkeyed }
    }
}

/// The open end of a stream of records `T`.
pub struct Tail<T, K> {
    pub(super) env: Env,
    /// The edges that a consumer would get: one, or several after a union.
    pub(super) edges: Vec<OpenEdge<T>>,
    /// How to find a record's key, or [`Unkeyed`].
    pub(super) keying: K,
}

impl<T, K> Tail<T, K> {
    pub(super) fn keyed_by<New>(self, keying: New) -> Tail<T, New> {
        Tail { env: self.env, edges: self.edges, keying }
    }

    /// Adds a node whose only input is this stream. It is compiled once for all the operators that read a `T`.
    #[track_caller]
    #[inline(never)]
    pub(super) fn add_reader(
        self,
        kind: NodeKind,
        hints: &Hints<'_>,
        needs: Needs,
        states: Vec<DeclaredState>,
    ) -> NodeRef {
        self.env.add(kind, hints, needs, states, vec![edge::split(self.edges).0])
    }

    #[inline(never)]
    pub(super) fn into_keying(self) -> K {
        self.keying
    }

    pub(super) fn inputs(self) -> Vec<Input> {
        edge::split(self.edges).0
    }
}

fn specs(states: &[DeclaredState]) -> Vec<StateSpec> {
    states.iter().map(|state| state.spec.clone()).collect()
}
