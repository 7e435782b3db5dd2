//! An operator in a chain, and the edge in front of it.

use std::sync::Arc;

use super::sides::{SideOutputs, Sides};
use super::{Chunk, Factory, Flow, Meter, Output, Route, Signal, Stage, Task, Writer};
use crate::operator::{Logic, Process, Setup};
use crate::plan::{EdgeId, NodeId};
use crate::{Parameter, Result, Template};

/// An operator as a job describes it, before any subtask exists.
pub struct Blueprint<L: Logic> {
    logic: Template<L>,
    pub(crate) side_forks: <L::Sides as Sides>::Forks,
}

impl<L: Logic> Blueprint<L> {
    pub(crate) fn new(logic: L) -> Self {
        Self { logic: logic.share(), side_forks: L::Sides::forks() }
    }

    /// Builds this operator in front of whatever `next` builds.
    pub(crate) fn followed_by<N>(self, node: NodeId, next: Factory<N>) -> Factory<Running<L, N>>
    where
        N: Stage<In = L::Out>,
    {
        Factory::new(move |_, task| {
            let meter = task.meter(node);
            Running {
                node,
                logic: self.logic.clone(),
                instance: None,
                out: Output::new(next.build(0, task), &meter, task),
                sides: L::Sides::outputs(&self.side_forks, &meter, task),
                meter,
                task: task.clone(),
            }
        })
    }
}

/// One subtask of an operator, and the rest of its chain.
pub struct Running<L: Logic, N> {
    node: NodeId,
    logic: Template<L>,
    /// Present from a successful open until close.
    instance: Option<L::Instance>,
    out: Output<L::Out, N>,
    sides: SideOutputs<L>,
    meter: Arc<Meter>,
    task: Task,
}

impl<L: Logic, N: Stage<In = L::Out>> Running<L, N> {
    /// Not inlined: any operator may head a chain, and would otherwise hold a copy of all after it.
    #[inline(never)]
    pub(super) fn push<In, const INPUT: usize>(&mut self, chunk: &mut Chunk<In>) -> Flow
    where
        L: Process<In, INPUT>,
    {
        let outer = self.task.enter(self.node);
        self.meter.count_in(chunk.len());
        let outcome = match &mut self.instance {
            Some(instance) => L::process(instance, chunk, &mut self.out, &mut self.sides),
            None => Ok(()),
        };
        let flow = self.pass_on(outcome);
        self.task.leave(outer);
        flow
    }

    #[inline(never)]
    pub(super) fn signal(&mut self, signal: Signal) -> Flow {
        let outer = self.task.enter(self.node);
        let flow = match signal {
            Signal::Open | Signal::Close => self.forward(signal).and_then(|()| self.act(signal)),
            _ => self.act(signal).and_then(|()| self.forward(signal)),
        };
        self.task.leave(outer);
        flow
    }

    fn act(&mut self, signal: Signal) -> Flow {
        let outcome = match (signal, &mut self.instance) {
            (Signal::Open, instance) => {
                let opened = self.logic.copy().open(&Setup::new(&self.task));
                opened.map(|opened| *instance = Some(opened))
            }
            // Taken first, so that a `close` that fails is not called again.
            (Signal::Close, instance) => {
                return instance
                    .take()
                    .map_or(Ok(()), L::close)
                    .map_err(|error| self.task.fail(error));
            }
            (_, Some(instance)) => L::signal(instance, signal, &mut self.out, &mut self.sides),
            (_, None) => Ok(()),
        };
        self.pass_on(outcome)
    }

    fn forward(&mut self, signal: Signal) -> Flow {
        self.out.signal(signal)?;
        L::Sides::signal(&mut self.sides, signal)
    }

    /// What was emitted before an error still goes on.
    #[inline]
    fn pass_on(&mut self, outcome: Result<()>) -> Flow {
        let passed = self.out.pass_on().and_then(|()| L::Sides::pass_on(&mut self.sides));
        outcome.map_err(|error| self.task.fail(error)).and(passed)
    }
}

/// The edge in front of an operator, as the plan decided it.
pub enum Link<In, L: Logic, N> {
    /// Boxed so that a long chain is not one deeply nested layout. The call is still direct.
    Fused(Box<Running<L, N>>),
    /// The operator runs elsewhere.
    Cut(Writer<In>),
}

impl<In: Send + 'static, L: Process<In>, N: Stage<In = L::Out>> Link<In, L, N> {
    pub(crate) fn factory(
        to: NodeId,
        routes: Vec<Route<In>>,
        operator: Factory<Running<L, N>>,
    ) -> Factory<Self> {
        Factory::new(move |position, task| match task.wire(EdgeId { to, position }) {
            Some(wire) => Self::Cut(Writer::new(wire, &routes[position], task)),
            None => Self::Fused(Box::new(operator.build(0, task))),
        })
    }
}

impl<In: Send + 'static, L: Process<In>, N: Stage<In = L::Out>> Stage for Link<In, L, N> {
    type In = In;

    #[inline(always)]
    fn push(&mut self, chunk: &mut Chunk<In>) -> Flow {
        match self {
            Self::Fused(operator) => operator.push(chunk),
            Self::Cut(writer) => writer.push(chunk),
        }
    }

    #[inline]
    fn signal(&mut self, signal: Signal) -> Flow {
        match self {
            Self::Fused(operator) => operator.signal(signal),
            Self::Cut(writer) => writer.signal(signal),
        }
    }
}
