//! What an operator implements. `#[operator]` and the built-in operators do so, and users do not.

use super::{Output, Sides, Stage};
use crate::Result;
use crate::exchange::{Batch, Combiner, Holding, OutputEdge};
use crate::record::{Chunk, Record};
use crate::rules::Hints;
use crate::snapshot::{Barrier, DeclaredState, RestoredState, Snapshot};
use crate::task::{Next, Setup, StateSize};
use crate::time::{Mark, Timestamp};

/// An operator as a job describes it, and the hooks of its life in one subtask.
///
/// A subtask is opened and restored, takes records through [`Process`] with the other hooks in between,
/// is finished or stopped, and is closed. A hook runs before the same one of the next operator, and what
/// it emits arrives before that. Only `open`, `restore` and `close` go from the tail to the head.
#[allow(unused_variables, reason = "the names document the hooks")]
pub trait Logic: Clone + Send + 'static {
    /// The records of its main output.
    type Out: Record;
    /// The records of its side outputs, as a tuple.
    type Sides: Sides;
    /// What one subtask holds while it is open.
    type Instance: 'static;

    /// Its name, and the options of its attribute.
    const HINTS: Hints<'static>;
    /// The name of each side output.
    const SIDE_NAMES: &'static [&'static str] = &[];
    /// What it asks of its inputs.
    const NEEDS: Needs = Needs::NOTHING;
    /// False for an operator that overrides no hook but `open`, and has no combiner. Most are such, and their stages then compile
    /// none of the others.
    const HAS_HOOKS: bool = true;

    /// The states that [`snapshot`](Self::snapshot) writes, for the plan.
    fn states(&self) -> Vec<DeclaredState> {
        Vec::new()
    }

    /// Opens one subtask, on that subtask's thread.
    fn open(self, setup: &Setup) -> Result<Self::Instance>;

    /// Takes on this subtask's share of the checkpoint, which is empty on a first start.
    fn restore<N: Stage<In = Self::Out>>(
        call: Call<'_, Self, N>,
        state: &RestoredState,
    ) -> Result<()> {
        Ok(())
    }

    /// Event time has reached `time`. After a restore that may lie behind the stored watermark.
    fn on_watermark<N: Stage<In = Self::Out>>(
        call: Call<'_, Self, N>,
        time: Timestamp,
    ) -> Result<()> {
        Ok(())
    }

    /// One split has reached `time`, although the stream has not: see [`Mark::Peak`]. Keep the highest,
    /// and advance to it in `finish`.
    fn on_peak(instance: &mut Self::Instance, time: Timestamp) {}

    /// Calls one of the two hooks above, and returns the mark to be passed on. An operator overrides it to
    /// replace the marks of its input, or to send them on later.
    fn on_mark<N: Stage<In = Self::Out>>(
        call: Call<'_, Self, N>,
        mark: Mark,
    ) -> Result<Option<Mark>> {
        match mark {
            Mark::Watermark(time) => Self::on_watermark(call, time)?,
            Mark::Peak(time) => Self::on_peak(call.instance, time),
            Mark::Idle | Mark::Active | Mark::Split(_) => {}
        }
        Ok(Some(mark))
    }

    /// In batch mode, the current key has no more records. Advance to `watermark`, and then call
    /// [`KeyedStore::end_key`](crate::state::KeyedStore::end_key).
    fn end_key<N: Stage<In = Self::Out>>(
        call: Call<'_, Self, N>,
        watermark: Timestamp,
    ) -> Result<()> {
        Ok(())
    }

    /// A [tick](crate::task::Host::tick_at) that some operator of the task has asked for is due.
    fn on_tick<N: Stage<In = Self::Out>>(call: Call<'_, Self, N>, now: Timestamp) -> Result<()> {
        Ok(())
    }

    /// Passes on what is held back only for the sake of larger batches.
    fn flush<N: Stage<In = Self::Out>>(call: Call<'_, Self, N>) -> Result<()> {
        Ok(())
    }

    /// Comes at every barrier, also one that stores nothing. What it emits is covered by the checkpoint.
    fn prepare_snapshot<N: Stage<In = Self::Out>>(
        call: Call<'_, Self, N>,
        at: Barrier,
    ) -> Result<()> {
        Ok(())
    }

    /// Writes the state for a checkpoint.
    fn snapshot(instance: &mut Self::Instance, snapshot: &mut Snapshot) -> Result<()> {
        Ok(())
    }

    /// The checkpoint of the barrier with this `number` is complete.
    fn commit(instance: &mut Self::Instance, number: u64) -> Result<()> {
        Ok(())
    }

    /// How much state the subtask holds, for its metrics.
    fn state_size(instance: &mut Self::Instance) -> StateSize {
        StateSize::default()
    }

    /// Waits until it is ready for what comes `next`. Unlike [`finish`](Self::finish), it may
    /// [give way](crate::task::Host::must_give_way), and is then called again.
    fn settle<N: Stage<In = Self::Out>>(call: Call<'_, Self, N>, next: Next) -> Result<()> {
        Ok(())
    }

    /// The input has ended. That stands for the last watermark, which does not come by itself.
    ///
    /// A run that restores a finished input gets only that watermark, unless new input has come.
    fn finish<N: Stage<In = Self::Out>>(call: Call<'_, Self, N>) -> Result<()> {
        Self::on_watermark(call, Timestamp::MAX)
    }

    /// The job stops although its input has not ended.
    fn stop<N: Stage<In = Self::Out>>(call: Call<'_, Self, N>) -> Result<()> {
        Ok(())
    }

    /// Closes one subtask, however the job ends.
    fn close(instance: Self::Instance) -> Result<()> {
        Ok(())
    }
}

/// The input of an operator at the position `INPUT`, whose records are `In`.
#[allow(unused_variables, reason = "the names document the hooks")]
pub trait Process<In, const INPUT: usize = 0>: Logic {
    /// Empties `chunk`, or fails at some record and leaves the later ones unprocessed.
    fn process<N: Stage<In = Self::Out>>(
        call: Call<'_, Self, N>,
        chunk: &mut Chunk<In>,
    ) -> Result<()>;

    /// What adds this input's records up in a subtask that writes to it over `edge`, if anything can.
    fn combiner(&self, setup: &Setup, edge: &OutputEdge) -> Option<Box<dyn Combiner<In>>> {
        None
    }

    /// How a data set holds the values that its [`combiner`](Self::combiner) sends.
    fn partials() -> Option<Holding> {
        None
    }

    /// Takes the next `count` values of a `batch` that its [`combiner`](Self::combiner) has sent.
    fn merge(instance: &mut Self::Instance, batch: &mut Batch, count: usize) -> Result<()> {
        unreachable!("only an input with a combiner is sent partial values")
    }
}

/// The side outputs of one subtask of `L`.
pub type SideOutputs<L> = <<L as Logic>::Sides as Sides>::Outputs;

/// What `process` and each hook that may emit is given. `N` is the next stage.
pub struct Call<'a, L: Logic, N> {
    /// The subtask.
    pub instance: &'a mut L::Instance,
    /// Its main output.
    pub out: &'a mut Output<L::Out, N>,
    /// Its side outputs.
    pub sides: &'a mut SideOutputs<L>,
}

impl<L: Logic, N> Call<'_, L, N> {
    /// Gives the records that are emitted from now on, to any output, the timestamp `time`.
    #[inline(always)]
    pub fn at(&mut self, time: Timestamp) {
        self.out.at(time);
        L::Sides::at(self.sides, time);
    }
}

/// What an operator asks of its inputs, beyond their types.
#[derive(Debug, Clone, Copy)]
pub struct Needs {
    /// The positions of those that have to be broadcast.
    pub broadcast_inputs: &'static [usize],
    /// Whether one of them has to have timestamps.
    pub event_time: bool,
}

impl Needs {
    pub(crate) const NOTHING: Self = Self { broadcast_inputs: &[], event_time: false };

    /// For an operator with event-time timers. A stream without timestamps is refused, and the plan
    /// keeps the order of records and watermarks before the operator.
    pub const EVENT_TIME: Self = Self { event_time: true, ..Self::NOTHING };
}
