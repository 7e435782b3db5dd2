//! One subtask of an operator as a stage: it turns chunks and signals into calls of the operator's hooks.
//!
//! All of this is compiled for each operator of a job, so it is kept small: it uses `match` rather
//! than closures, and leaves what it can to the types that operators share.

use std::rc::Rc;

use super::{Call, ChainBuilder, Logic, Output, Process, Recipe, SideOutputs, Sides, Stage};
use crate::Result;
use crate::exchange::Batch;
use crate::plan::{NodeId, Role};
use crate::record::{AnyTemplate, Chunk};
use crate::task::{Ending, Flow, Halted, KeyTime, OperatorContext, Setup, Signal};
use crate::time::{Mark, SplitEvent, Timestamp};

/// An operator as a job describes it, before any subtask exists.
pub(crate) struct OperatorRecipe {
    pub node: NodeId,
    /// Its [`Logic`].
    pub logic: AnyTemplate,
    /// The [`Sides::Forks`] of its side outputs.
    pub sides: Recipe,
}

impl OperatorRecipe {
    /// The recipe of an [`OperatorStage`] in front of `next`.
    pub fn followed_by(self, next: Recipe) -> Recipe {
        Recipe::new((self, next))
    }

    /// The two parts of such a recipe.
    pub fn of(stage: &Recipe) -> &(Self, Recipe) {
        stage.get()
    }
}

/// One subtask of the operator `L`, and the rest `N` of its chain.
pub struct OperatorStage<L: Logic, N> {
    context: Rc<OperatorContext>,
    logic: AnyTemplate,
    /// Present from a successful open until close.
    instance: Option<L::Instance>,
    out: Output<L::Out, N>,
    sides: SideOutputs<L>,
}

impl<L: Logic, N: Stage<In = L::Out>> OperatorStage<L, N> {
    #[inline(never)]
    #[allow(clippy::unnecessary_box_returns, reason = "both callers would box it")]
    pub(super) fn build(recipe: &Recipe, builder: &mut ChainBuilder) -> Box<Self> {
        let (operator, next) = OperatorRecipe::of(recipe);
        let context = OperatorContext::new(operator.node, L::SIDE_NAMES, &builder.host);
        Box::new(Self {
            out: Output::new(N::build(next, 0, builder), &context, 0),
            sides: L::Sides::build(operator.sides.get(), &context, builder),
            logic: operator.logic.clone(),
            instance: None,
            context,
        })
    }

    pub(super) fn push<In, const INPUT: usize>(&mut self, chunk: &mut Chunk<In>) -> Flow
    where
        L: Process<In, INPUT>,
    {
        let caller = self.context.enter(chunk.len());
        let outcome = match &mut self.instance {
            Some(instance) => {
                L::process(Call { instance, out: &mut self.out, sides: &mut self.sides }, chunk)
            }
            None => Ok(()),
        };
        let passed = self.pass_on();
        self.context.leave(caller, outcome, passed)
    }

    /// Takes `count` records or partial values of a `batch` that has come over a cut edge.
    pub(super) fn receive<In: 'static, const INPUT: usize>(
        &mut self,
        batch: &mut Batch,
        count: usize,
    ) -> Flow
    where
        L: Process<In, INPUT>,
    {
        let (true, Some(instance)) = (batch.is_combined, &mut self.instance) else {
            return self.push(batch.take::<In>(count));
        };
        // The writers have counted the records that these values stand for.
        let caller = self.context.enter(0);
        self.context.leave(caller, L::merge(instance, batch, count), Ok(()))
    }

    #[inline(never)]
    pub(super) fn signal(&mut self, signal: Signal) -> Flow {
        if is_unwanted(signal, &self.context) {
            return Ok(());
        }
        let mut ahead = sent_ahead(signal, &self.context);
        let goes_on = ahead.is_empty() && !matches!(signal, Signal::Key(_));
        let mut onward = if goes_on { Some(signal) } else { None };
        while let [next, rest @ ..] = ahead {
            let Ok(()) = self.forward(*next) else { return Err(Halted) };
            ahead = rest;
        }
        let caller = self.context.enter(0);
        let outcome = self.call_hook(signal, &mut onward);
        let mut flow = if matches!(signal, Signal::Close) { Ok(()) } else { self.pass_on() };
        if let Some(onward) = unless_failed(onward, &outcome, flow) {
            flow = self.forward(onward);
        }
        self.context.leave(caller, outcome, flow)
    }

    /// Calls the hook for `signal`, which may replace the signal that goes `onward`.
    fn call_hook(&mut self, signal: Signal, onward: &mut Option<Signal>) -> Result<()> {
        let Self { context, logic, instance: slot, out, sides } = self;
        let Some(instance) = slot else {
            *onward = None;
            if matches!(signal, Signal::Open) {
                *slot = Some(logic.copy::<L>().open(&Setup::new(context))?);
            }
            return Ok(());
        };
        if const { !L::HAS_HOOKS } {
            if matches!(signal, Signal::Close) {
                *slot = None;
            }
            return Ok(());
        }
        let call = Call { instance, out, sides };
        match signal {
            Signal::Open => Ok(()),
            Signal::Restore => L::restore(call, &context.take_restored()),
            Signal::Flush => L::flush(call),
            Signal::Tick(now) => L::on_tick(call, now),
            Signal::Mark(mark) => L::on_mark(call, mark).map(|it| *onward = it.map(Signal::Mark)),
            Signal::Key(KeyTime::Reached(time)) => L::on_watermark(call, time),
            Signal::Key(KeyTime::Ended(time)) => L::end_key(call, time),
            Signal::Settle(next) => L::settle(call, next),
            Signal::End(Ending::Finish) if context.host.had_finished() => {
                L::on_watermark(call, Timestamp::MAX)
            }
            Signal::End(Ending::Finish) => L::finish(call),
            Signal::End(Ending::Stop) => L::stop(call),
            Signal::Barrier(barrier) => L::prepare_snapshot(call, barrier)
                .and_then(|()| context.snapshot(barrier, &mut |to| L::snapshot(instance, to))),
            Signal::Commit(number) => L::commit(instance, number),
            Signal::ReportMetrics => {
                context.meter.note_state_size(L::state_size(instance));
                Ok(())
            }
            // The instance is taken first, so that a `close` that fails is not called again.
            Signal::Close => slot.take().map_or(Ok(()), L::close),
        }
    }

    #[inline(never)]
    fn forward(&mut self, signal: Signal) -> Flow {
        self.out.signal(signal)?;
        L::Sides::signal(&mut self.sides, signal)
    }

    /// It is called after an error too, since what was emitted before that still goes on.
    #[inline(never)]
    fn pass_on(&mut self) -> Flow {
        self.out.pass_on()?;
        L::Sides::pass_on(&mut self.sides)
    }
}

/// Whether `signal` is news of splits that neither this operator nor a later one needs.
fn is_unwanted(signal: Signal, OperatorContext { policy, .. }: &OperatorContext) -> bool {
    matches!(signal, Signal::Mark(Mark::Split(_)))
        && policy.semantics.role != Role::EventTime
        && !policy.forwards_splits()
}

/// What goes down the chain before the operator itself hears of `signal`.
fn sent_ahead(signal: Signal, context: &OperatorContext) -> &'static [Signal] {
    /// The output of a window or a join is a split of its own, which it announces before it can emit.
    const RESTORE_AS_SPLIT: [Signal; 5] = {
        let [a, b, c, d] = SplitEvent::SINGLE_SPLIT;
        [Signal::Restore, news(a), news(b), news(c), news(d)]
    };
    const fn news(event: SplitEvent) -> Signal {
        Signal::Mark(Mark::Split(event))
    }
    match signal {
        Signal::Open => &[Signal::Open],
        Signal::Restore if context.policy.starts_sequence() => &RESTORE_AS_SPLIT,
        Signal::Restore => &[Signal::Restore],
        Signal::Close => &[Signal::Close],
        _ => &[],
    }
}

fn unless_failed(signal: Option<Signal>, own: &Result<()>, downstream: Flow) -> Option<Signal> {
    signal.filter(|_| own.is_ok() && downstream.is_ok())
}
