//! Pairs records whose timestamps lie within an interval of each other.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::marker::PhantomData;

use super::Either;
use crate::fusion::{Chunk, Emit, Fanout, Output, Setup, Signal, Stage, Task};
use crate::key::{Selector, Table};
use crate::operator::{LateRecords, Logic, Process};
use crate::rules::Hints;
use crate::schema::Redistribution;
use crate::snapshot::{DeclaredState, Slot, Snapshot, StoredOperator};
use crate::time::Agenda;
use crate::{Key, Parameter, Record, Result, Timestamp};

/// Joins records `A` and `B`, keyed by `SA` and `SB`, into records `U` with the closure `F`.
pub struct IntervalJoin<A, B, SA, SB, F, U> {
    pub(crate) selectors: (SA, SB),
    pub(crate) function: F,
    /// The least and the most milliseconds from a left record to a right one.
    pub(crate) gap: (i64, i64),
    pub(crate) types: PhantomData<fn(A, B) -> U>,
}

impl<A, B, SA: Clone, SB: Clone, F: Clone, U> Clone for IntervalJoin<A, B, SA, SB, F, U> {
    fn clone(&self) -> Self {
        Self { selectors: self.selectors.clone(), function: self.function.clone(), ..*self }
    }
}

/// One subtask of an [`IntervalJoin`].
pub struct Joining<A, B, SA: Selector<A>, SB, F> {
    selectors: (SA, SB),
    function: F,
    left: Waiting<SA::Key, A>,
    right: Waiting<SA::Key, B>,
    watermark: Timestamp,
    late_records: LateRecords,
    task: Task,
}

type Late<A, B> = (Output<Either<A, B>, Fanout<Either<A, B>>>,);

const LEFT: &str = "left";
const RIGHT: &str = "right";

/// The index is a record's timestamp.
fn slot<K: Key, T: Record>(side: &'static str) -> Slot<K, i64, T> {
    Slot::new(side, "records of an interval join", Redistribution::Keyed)
}

/// The records of one side that a record of the other may yet match.
struct Waiting<K, T> {
    /// In the order of their times.
    by_key: Table<K, VecDeque<(Timestamp, T)>>,
    expiries: Agenda<K>,
    /// The least and the most milliseconds from one of these to its partners.
    gap: (i64, i64),
}

impl<K: Key, T: Record> Waiting<K, T> {
    fn new(gap: (i64, i64)) -> Self {
        Self { by_key: Table::default(), expiries: Agenda::default(), gap }
    }

    /// Shows `record` to `pair` with each of its partners among `others`, and then keeps it.
    fn join<O>(
        &mut self,
        key: K,
        time: Timestamp,
        record: T,
        others: &Waiting<K, O>,
        mut pair: impl FnMut(Timestamp, &T, &O),
    ) {
        let (earliest, latest) = (time.shifted(self.gap.0), time.shifted(self.gap.1));
        if let Some(others) = others.by_key.get(&key) {
            let partners = others.range(others.partition_point(|(at, _)| *at < earliest)..);
            for (at, other) in partners.take_while(|(at, _)| *at <= latest) {
                pair(time.max(*at), &record, other);
            }
        }
        self.keep(key, time, record);
    }

    fn keep(&mut self, key: K, time: Timestamp, record: T) {
        let own = self.by_key.place(Cow::Borrowed(&key)).or_insert_with(VecDeque::new);
        own.insert(own.partition_point(|(at, _)| *at <= time), (time, record));
        self.expiries.add(time.shifted(self.gap.1), key);
    }

    fn save(&self, side: &'static str, snapshot: &mut Snapshot) -> Result<()> {
        slot::<K, T>(side).write(snapshot, |entries| {
            self.by_key.iter().try_for_each(|(key, own)| {
                own.iter()
                    .try_for_each(|(time, record)| entries.put(key, &time.as_millis(), record))
            })
        })
    }

    fn restore(&mut self, side: &'static str, stored: &StoredOperator) -> Result<()> {
        slot(side)
            .read(stored, |key, time, record| self.keep(key, Timestamp::from_millis(time), record))
    }

    fn expire(&mut self, watermark: Timestamp) {
        while let Some((_, key)) = self.expiries.pop_due(watermark) {
            // Each record has one entry, and they come due in the records' order.
            if self
                .by_key
                .get_mut(&key)
                .is_some_and(|own| own.pop_front().is_some() && own.is_empty())
            {
                self.by_key.remove(&key);
            }
        }
    }
}

impl<A: Record, B: Record, SA: Selector<A>, SB: Parameter, F: Parameter, U: Record> Logic
    for IntervalJoin<A, B, SA, SB, F, U>
{
    type Out = U;
    type Sides = (Either<A, B>,);
    type Instance = Joining<A, B, SA, SB, F>;
    const HINTS: Hints<'static> = Hints::named("interval_join");
    const SIDE_NAMES: &'static [&'static str] = &["late"];

    fn states(&self) -> Vec<DeclaredState> {
        vec![slot::<SA::Key, A>(LEFT).declare(), slot::<SA::Key, B>(RIGHT).declare()]
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        let Self { selectors, function, gap: (least, most), .. } = self;
        let (left, right) = (
            Waiting::new((least, most)),
            Waiting::new((most.saturating_neg(), least.saturating_neg())),
        );
        Ok(Joining {
            selectors,
            function,
            left,
            right,
            watermark: Timestamp::MIN,
            late_records: LateRecords::new(setup),
            task: setup.task.clone(),
        })
    }

    fn signal<N>(
        this: &mut Self::Instance,
        signal: Signal,
        _: &mut Output<U, N>,
        _: &mut Late<A, B>,
    ) -> Result<()> {
        match signal {
            Signal::Tick(_) => this.late_records.report(),
            Signal::Watermark(time) => {
                this.watermark = this.watermark.max(time);
                this.left.expire(time);
                this.right.expire(time);
            }
            Signal::Restore => {
                if let Some(stored) = this.task.restored() {
                    this.watermark = stored.watermark();
                    this.late_records.restore(&stored);
                    this.left.restore(LEFT, &stored)?;
                    this.right.restore(RIGHT, &stored)?;
                }
            }
            Signal::Barrier(barrier) => this.task.snapshot(barrier, |snapshot| {
                snapshot.set_watermark(this.watermark);
                this.late_records.save(snapshot);
                this.left.save(LEFT, snapshot)?;
                this.right.save(RIGHT, snapshot)
            })?,
            _ => {}
        }
        Ok(())
    }

    fn census(this: &mut Self::Instance) -> (usize, usize) {
        (this.left.by_key.len() + this.right.by_key.len(), 0)
    }
}

macro_rules! inputs {
    ($($record:ident $position:tt $tag:ident: $own:ident, $others:ident, |$new:ident, $old:ident| $pair:tt;)*) => {$(
        impl<A: Record, B: Record, SA, SB, F, U: Record> Process<$record, $position> for IntervalJoin<A, B, SA, SB, F, U>
        where
            SA: Selector<A>,
            SB: Selector<B, Key = SA::Key>,
            F: FnMut(&A, &B) -> U + Parameter,
        {
            fn process<N>(this: &mut Self::Instance, chunk: &mut Chunk<$record>, out: &mut Output<U, N>, (late,): &mut Late<A, B>) -> Result<()>
            where
                N: Stage<In = U>,
            {
                for (time, record) in chunk.drain() {
                    // As in Flink, a record at the watermark itself is still joined.
                    if time.required()? < this.watermark {
                        this.late_records.count(time, time.shifted(1), this.watermark);
                        late.at(time);
                        late.emit(Either::$tag(record));
                        continue;
                    }
                    let key = this.selectors.$position.key(&record).into_owned();
                    this.$own.join(key, time, record, &this.$others, |time, $new, $old| {
                        out.at(time);
                        out.emit((this.function) $pair);
                    });
                }
                this.late_records.report();
                Ok(())
            }
        }
    )*};
}

inputs! {
    A 0 Left: left, right, |new, old| (new, old);
    B 1 Right: right, left, |new, old| (old, new);
}
