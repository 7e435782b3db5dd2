//! An operator in a chain, and the edge in front of it.
//!
//! All of this is compiled for each operator of a job, so it is kept small: it uses `match` rather
//! than closures, and leaves what it can to the types that operators share.

use crate::Result;
use crate::fusion::{
    Batch, Chunk, Exit, Flow, Outlet, Output, Recipe, Route, Sides, Signal, Site, Stage, Task,
};
use crate::operator::{Logic, Process, SideOutputs};
use crate::plan::{EdgeId, NodeId};
use crate::record::Original;

/// An operator as a job describes it, before any subtask exists.
pub(crate) struct Blueprint {
    pub node: NodeId,
    pub logic: Original,
    /// The [`Sides::Forks`] of its side outputs.
    pub sides: Recipe,
}

impl Blueprint {
    /// The recipe of a [`Running`] operator in front of `next`.
    pub fn followed_by(self, next: Recipe) -> Recipe {
        Recipe::new((self, next))
    }
}

/// One subtask of an operator, and the rest of its chain.
pub struct Running<L: Logic, N> {
    site: Site,
    logic: Original,
    /// Present from a successful open until close.
    instance: Option<L::Instance>,
    out: Output<L::Out, N>,
    sides: SideOutputs<L>,
}

impl<L: Logic, N: Stage<In = L::Out>> Running<L, N> {
    #[inline(never)]
    #[allow(clippy::unnecessary_box_returns, reason = "both callers would box it")]
    pub(super) fn build(recipe: &Recipe, task: &Task) -> Box<Self> {
        let (blueprint, next): &(Blueprint, Recipe) = recipe.get();
        let site = Site::new(blueprint.node, L::SIDE_NAMES, task);
        Box::new(Self {
            out: Output::new(N::build(next, 0, task), &site, 0),
            sides: L::Sides::outputs(blueprint.sides.get(), &site),
            logic: blueprint.logic.clone(),
            instance: None,
            site,
        })
    }

    pub(super) fn push<In, const INPUT: usize>(&mut self, chunk: &mut Chunk<In>) -> Flow
    where
        L: Process<In, INPUT>,
    {
        let outer = self.site.enter(chunk.len());
        let outcome = match &mut self.instance {
            Some(instance) => L::process(instance, chunk, &mut self.out, &mut self.sides),
            None => Ok(()),
        };
        let passed = self.pass_on();
        self.site.leave(outer, outcome, passed)
    }

    /// Takes `count` values whose records were combined, and counted, before the edge.
    pub(super) fn absorb(&mut self, batch: &mut dyn Batch, count: usize) -> Flow {
        let outer = self.site.enter(0);
        let outcome = self.instance.as_mut().map_or(Ok(()), |it| L::absorb(it, batch, count));
        self.site.leave(outer, outcome, Ok(()))
    }

    #[inline(never)]
    pub(super) fn signal(&mut self, signal: Signal) -> Flow {
        if self.site.ignores(signal) {
            return Ok(());
        }
        let tail_first = matches!(signal, Signal::Open | Signal::Restore | Signal::Close);
        if tail_first {
            self.forward(signal)?;
        }
        if signal == Signal::Restore {
            self.site.opening().try_for_each(|signal| self.forward(signal))?;
        }
        let outer = self.site.enter(0);
        let outcome = self.act(self.site.own_signal(signal));
        let mut flow = if signal == Signal::Close { Ok(()) } else { self.pass_on() };
        let is_passed = L::PASSES_MARKS && signal.is_mark();
        if !tail_first && !is_passed && flow.is_ok() && outcome.is_ok() {
            flow = self.forward(signal);
        }
        self.site.leave(outer, outcome, flow)
    }

    fn act(&mut self, signal: Signal) -> Result<()> {
        match (signal, &mut self.instance) {
            (Signal::Open, instance) => {
                *instance = Some(self.logic.copy(L::clone).open(&self.site.setup)?);
                Ok(())
            }
            // Taken first, so that a `close` that fails is not called again.
            (Signal::Close, instance) => match instance.take() {
                Some(instance) => L::close(instance),
                None => Ok(()),
            },
            (Signal::Census, Some(instance)) => {
                self.site.meter().note_census(L::census(instance));
                Ok(())
            }
            (_, Some(instance)) => L::signal(instance, signal, &mut self.out, &mut self.sides),
            (_, None) => Ok(()),
        }
    }

    fn forward(&mut self, signal: Signal) -> Flow {
        self.out.signal(signal)?;
        L::Sides::signal(&mut self.sides, signal)
    }

    /// Also after an error, since what was emitted before it still goes on.
    #[inline]
    fn pass_on(&mut self) -> Flow {
        self.out.pass_on()?;
        L::Sides::pass_on(&mut self.sides)
    }
}

/// The edge in front of an operator, as the plan decided it.
pub enum Link<In, L: Logic, N> {
    /// Boxed so that a long chain is not one deeply nested layout. The call is still direct.
    Fused(Box<Running<L, N>>),
    /// The operator runs elsewhere.
    Cut(Box<dyn Exit<In>>),
}

/// The recipe of a [`Link`].
pub(crate) struct Edges<T> {
    pub to: NodeId,
    pub routes: Vec<Route<T>>,
    pub operator: Recipe,
}

impl<T: Send + 'static> Edges<T> {
    #[inline(never)]
    fn outlet<'a>(&'a self, position: usize, task: &'a Task) -> Option<Outlet<'a, T>> {
        let wire = task.wire(EdgeId { to: self.to, position })?;
        Some(Outlet { wire, route: &self.routes[position], reader: self.to, task })
    }
}

impl<In: Send + 'static, L: Process<In>, N: Stage<In = L::Out>> Stage for Link<In, L, N> {
    type In = In;

    fn build(recipe: &Recipe, position: usize, task: &Task) -> Self {
        let edges: &Edges<In> = recipe.get();
        match edges.outlet(position, task) {
            Some(outlet) if L::COMBINES => {
                let (blueprint, _): &(Blueprint, Recipe) = edges.operator.get();
                Self::Cut(blueprint.logic.copy(L::clone).combiner(outlet))
            }
            Some(outlet) => Self::Cut(outlet.into_writer()),
            None => Self::Fused(Running::build(&edges.operator, task)),
        }
    }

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
