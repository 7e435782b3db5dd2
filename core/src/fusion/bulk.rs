//! The loops that run a function over a chunk.
//!
//! Each is compiled with the user's function inside it, once for the target's baseline and once for
//! each wider vector set. The widest that the processor has is chosen by a direct call.

use super::{Chunk, Output, Stage, Stash};
use crate::Result;
use crate::operator::Emit;

macro_rules! for_each_vector_set {
    ($($function:item)*) => {$(
        #[multiversion::multiversion(
            targets(
                "x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx2+bmi1+bmi2+lzcnt+popcnt",
                "x86_64+avx2+bmi1+bmi2+lzcnt+popcnt",
            ),
            dispatcher = "direct"
        )]
        $function
    )*};
}

/// Emits `function(record)` for each record.
#[inline]
pub fn map<T, U, N>(chunk: &mut Chunk<T>, out: &mut Output<U, N>, function: impl FnMut(T) -> U) {
    map_into(chunk, &mut out.chunk, function);
}

/// Emits the records that `keep` accepts.
#[inline]
pub fn filter<T, N>(chunk: &mut Chunk<T>, out: &mut Output<T, N>, keep: impl FnMut(&T) -> bool) {
    retain(chunk, keep);
    // An output is empty between chunks.
    std::mem::swap(chunk, &mut out.chunk);
}

for_each_vector_set! {
    // The closure belongs to this version of the function, so the loop inside `extend` is
    // instantiated anew for it and inlined here, where the wider instructions are allowed.
    #[allow(clippy::redundant_closure)]
    fn map_into<T, U, F: FnMut(T) -> U>(chunk: &mut Chunk<T>, out: &mut Chunk<U>, mut function: F) {
        out.extend(chunk.drain(..).map(|record| function(record)));
    }

    /// Appends what a source yields.
    #[allow(clippy::map_identity, reason = "as in `map_into`")]
    pub fn extend<T, I: Iterator<Item = T>>(out: &mut Chunk<T>, records: I) {
        out.extend(records.map(|record| record));
    }

    fn retain<T, F: FnMut(&T) -> bool>(chunk: &mut Chunk<T>, mut keep: F) {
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
    pub fn flat_map<T, U, N, F>(chunk: &mut Chunk<T>, out: &mut Output<U, N>, mut function: F) -> Result<()>
    where
        N: Stage<In = U>,
        F: FnMut(T, &mut Stash<'_, U, N>) -> Result<()>,
    {
        for record in chunk.drain(..) {
            Stash::scope(out, #[inline(always)] |out| function(record, out))?;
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
        // `state` is an argument rather than a capture so that it is known to alias no record.
        for record in chunk.drain(..) {
            function(state, record)?;
        }
        Ok(())
    }
}
