//! The loops that run a function over a chunk.
//!
//! Each is compiled with the user's function inside it, once for the target's baseline and once for
//! each wider vector set. The widest that the processor has is chosen by a direct call.

use std::vec::Drain;

use super::{InlineEmitter, Output, Sides, Stage};
use crate::record::{Chunk, Emit};
use crate::simd::{extend_as, for_each_vector_set};
use crate::{Result, Timestamp};

/// Emits `function(record)` for each record.
#[inline]
pub fn map<T, U, N: Stage<In = U>>(
    chunk: &mut Chunk<T>,
    out: &mut Output<U, N>,
    mut function: impl FnMut(T) -> U,
) {
    out.at(Timestamp::MIN);
    if const { std::mem::needs_drop::<U>() } {
        // What the function makes may be far larger than what it takes, so the output may fill up midway.
        let (mut records, mut times) = (chunk.records.drain(..), chunk.times.drain(..));
        while records.len() > 0 && !out.is_closed() {
            let count = out.next_check.saturating_sub(out.chunk.len()).max(1);
            out.chunk.records.extend(records.by_ref().take(count).map(&mut function));
            out.chunk.times.extend(times.by_ref().take(count));
            out.make_room();
        }
        return;
    }
    map_into(&mut chunk.records, &mut out.chunk.records, function);
    std::mem::swap(&mut chunk.times, &mut out.chunk.times);
}

/// Lets `work` push one result for each record, until it fails.
#[inline(always)]
pub(crate) fn one_for_one<T, U, N>(
    chunk: &mut Chunk<T>,
    out: &mut Output<U, N>,
    work: impl FnOnce(Drain<'_, T>, &mut Vec<U>) -> Result<()>,
) -> Result<()> {
    out.at(Timestamp::MIN);
    // In a local variable, the vector's length can stay in a register.
    let mut results = std::mem::take(&mut out.chunk.records);
    let outcome = work(chunk.records.drain(..), &mut results);
    chunk.times.truncate(results.len());
    out.chunk.records = results;
    std::mem::swap(&mut chunk.times, &mut out.chunk.times);
    outcome
}

/// Emits the records that `keep` accepts.
#[inline]
pub fn filter<T, N>(
    chunk: &mut Chunk<T>,
    out: &mut Output<T, N>,
    mut keep: impl FnMut(&T) -> bool,
) {
    out.at(Timestamp::MIN);
    if chunk.times.is_empty() {
        retain(&mut chunk.records, keep);
    } else {
        let (mut seen, mut kept) = (0, 0);
        chunk.records.retain(|record| {
            let keeps = keep(record);
            chunk.times[kept] = chunk.times[seen];
            (seen, kept) = (seen + 1, kept + usize::from(keeps));
            keeps
        });
        chunk.times.truncate(kept);
    }
    // The output is empty between chunks, so this leaves `chunk` empty.
    std::mem::swap(chunk, &mut out.chunk);
}

for_each_vector_set! {
    fn map_into<T, U, F: FnMut(T) -> U>(chunk: &mut Vec<T>, out: &mut Vec<U>, function: F) {
        struct Version;
        extend_as::<Version, _, _>(out, chunk.drain(..), function);
    }

    fn retain<T, F: FnMut(&T) -> bool>(chunk: &mut Vec<T>, mut keep: F) {
        // Moving a small record costs less than a mispredicted branch.
        if size_of::<T>() > 32 {
            return chunk.retain(|record| keep(record));
        }
        let (records, mut kept) = (chunk.as_mut_slice(), 0);
        for index in 0..records.len() {
            let keeps = keep(&records[index]);
            records.swap(kept, index);
            kept += usize::from(keeps);
        }
        chunk.truncate(kept);
    }

    /// Lets `function` emit any number of records for each, until it fails or the output closes.
    /// They get the timestamp of the record that they come from.
    pub fn flat_map<S, T, U, N, F>(chunk: &mut Chunk<T>, out: &mut Output<U, N>, sides: &mut S::Outputs, mut function: F) -> Result<()>
    where
        N: Stage<In = U>,
        S: Sides,
        F: FnMut(T, &mut InlineEmitter<'_, U, N>, &mut S::Outputs) -> Result<()>,
    {
        out.at(Timestamp::MIN);
        S::at(sides, Timestamp::MIN);
        let mut times = chunk.times.drain(..);
        for record in chunk.records.drain(..) {
            if let Some(time) = times.next() {
                out.at(time);
                S::at(sides, time);
            }
            InlineEmitter::scope(out, #[inline(always)] |out| function(record, out, sides))?;
            if out.is_closed() {
                break;
            }
        }
        Ok(())
    }

    /// Hands each record to `function`, until it fails.
    pub fn for_each<T, S, F>(chunk: &mut Chunk<T>, state: &mut S, mut function: F) -> Result<()>
    where
        F: FnMut(&mut S, T) -> Result<()>,
    {
        chunk.times.clear();
        // `state` is an argument rather than a capture so that it is known to alias no record.
        for record in chunk.records.drain(..) {
            function(state, record)?;
        }
        Ok(())
    }
}
