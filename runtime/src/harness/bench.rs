//! The host of operators under test.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use chainfuse_core::chain::Entry;
use chainfuse_core::fusion::{Focus, Halted, Host, Meter, Pace, Signal, Task, Wire};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{EdgeId, NodeId, NodeKind, Subtask, Topology};
use chainfuse_core::snapshot::{StoredOperator, SubtaskState};
use chainfuse_core::{BoxError, Culprit, Error, ErrorKind, Program, Timestamp};

use crate::clock::wall_clock;
use crate::subtask::gate::Gate;

/// A host with one subtask of each operator. Where streams meet, it calls the next chain at once.
pub struct Bench {
    topology: Topology,
    focus: Arc<Focus>,
    wires: RefCell<HashMap<EdgeId, Wire>>,
    pub meters: Vec<Arc<Meter>>,
    pub now: Cell<Timestamp>,
    pub next_tick: Cell<Timestamp>,
    pub error: RefCell<Option<Error>>,
    pub saved: RefCell<HashMap<NodeId, SubtaskState>>,
    pub stored: RefCell<HashMap<NodeId, StoredOperator>>,
}

impl Bench {
    pub fn new(topology: Topology) -> Rc<Self> {
        let (first, _) = topology.iter().next().expect("a harness has an input");
        Rc::new(Self {
            focus: Arc::new(Focus::new(first)),
            wires: RefCell::default(),
            meters: topology.iter().map(|_| Arc::default()).collect(),
            now: Cell::new(Timestamp::from_millis(0)),
            next_tick: Cell::new(Timestamp::MAX),
            error: RefCell::new(None),
            saved: RefCell::default(),
            stored: RefCell::default(),
            topology,
        })
    }

    /// The heads of all the chains: first those that the test feeds, then each after its producers.
    pub fn build(self: &Rc<Self>, program: &Program) -> Result<Vec<Gate>, Error> {
        let task = Task::new(self.clone(), Arc::clone(&self.focus), Arc::clone(&program.policies));
        let mut heads = Vec::new();
        // Newest first, since a chain takes the wires to those after it.
        for (node, operator) in self.topology.iter().collect::<Vec<_>>().into_iter().rev() {
            let edges: Vec<_> = (operator.inputs.iter().enumerate())
                .flat_map(|(input, edges)| edges.iter().map(move |edge| (input, edge.from)))
                .collect();
            let Entry::Operator(entry) = program.entry(node)? else { continue };
            if edges.len() == 1 && self.topology[edges[0].1].kind != NodeKind::Source {
                continue;
            }
            let head = Gate::new(entry.build(&task), edges.len(), &task.policy(node));
            for (position, (input, _)) in edges.into_iter().enumerate() {
                let edge = EdgeId { to: node, position };
                self.wires.borrow_mut().insert(edge, head.handoff(position, input));
            }
            heads.push(head);
        }
        // What is left leads from the sources, which are never built, and would keep the chains alive.
        self.wires.take();
        heads.reverse();
        Ok(heads)
    }
}

impl Host for Bench {
    fn subtask(&self) -> Subtask {
        Subtask::new(0, 1)
    }

    fn wire(&self, edge: EdgeId) -> Option<Wire> {
        self.wires.borrow_mut().remove(&edge)
    }

    fn meter(&self, node: NodeId) -> Arc<Meter> {
        Arc::clone(&self.meters[node.index()])
    }

    fn fail(&self, error: BoxError) -> Halted {
        let node = &self.topology[self.focus.get()];
        let culprit =
            Culprit { name: node.name.clone(), uid: node.options.uid.clone(), subtask: Some(0) };
        self.error.borrow_mut().get_or_insert(Error::new(ErrorKind::Failed, error).blame(culprit));
        Halted
    }

    fn pace(&self, _: usize) -> Result<Pace, Halted> {
        Ok(Pace { chunk_limit: 1024, flush: false })
    }

    fn now(&self) -> Timestamp {
        self.now.get()
    }

    /// The timestamps of a test are those of the world, wherever its clock stands.
    fn real_time(&self, now: Timestamp) -> Timestamp {
        now.max(wall_clock())
    }

    fn stopping(&self) -> Option<Signal> {
        None
    }

    fn tick_at(&self, time: Timestamp) {
        self.next_tick.update(|next| next.min(time));
    }

    fn waker(&self) -> Waker {
        Waker::noop().clone()
    }

    fn user_file(&self, _: &str) -> Option<&Path> {
        None
    }

    fn key_groups(&self) -> KeyGroups {
        KeyGroups::new(self.topology[self.focus.get()].options.max_parallelism.unwrap_or(128))
    }

    fn restored(&self) -> Option<StoredOperator> {
        self.stored.borrow_mut().remove(&self.focus.get())
    }

    fn save(&self, saved: SubtaskState) {
        self.saved.borrow_mut().insert(self.focus.get(), saved);
    }

    fn had_finished(&self) -> bool {
        false
    }

    fn identity(&self) -> u64 {
        self.focus.get().index() as u64
    }

    fn earlier_start(&self) -> Option<Timestamp> {
        None
    }

    fn is_checkpointed(&self) -> bool {
        true
    }
}
