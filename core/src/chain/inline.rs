//! Lets a function that emits zero, one or two small records run without a branch.
//!
//! `if odd { out.emit(x) }` is a conditional store, which the compiler must keep as a branch, and
//! on real data that branch is mispredicted half the time. So the first two records of a call are
//! kept in local variables, where the condition becomes arithmetic. Afterwards both are stored
//! whether or not they were emitted, and the length grows by the number that were.

use std::mem::{MaybeUninit, needs_drop};

use super::{Output, Stage};
use crate::record::Emit;

/// What one call of a function emits to.
pub struct InlineEmitter<'a, T, N> {
    /// The first `emitted` are initialized, as long as that is at most two.
    held: [MaybeUninit<T>; 2],
    emitted: usize,
    out: &'a mut Output<T, N>,
}

impl<'a, T, N: Stage<In = T>> InlineEmitter<'a, T, N> {
    /// Whether records are held at all. Larger ones cost more to copy twice than a branch does, and a
    /// panic would leak those that need dropping.
    const WORTHWHILE: bool = size_of::<T>() <= 16 && !needs_drop::<T>();

    /// Calls `function`, and passes what it emits to `out`.
    #[inline(always)]
    pub(super) fn scope<R>(out: &'a mut Output<T, N>, function: impl FnOnce(&mut Self) -> R) -> R {
        let mut this = Self { held: [const { MaybeUninit::uninit() }; 2], emitted: 0, out };
        let result = function(&mut this);
        if Self::WORTHWHILE && this.emitted <= 2 {
            this.release();
        }
        result
    }

    /// Moves the held records to the output.
    #[inline(always)]
    #[allow(unsafe_code, reason = "docs/performance.md has the gain")]
    fn release(&mut self) {
        let (chunk, count) = (&mut self.out.chunk.records, self.emitted);
        chunk.reserve(2);
        let held = std::mem::replace(&mut self.held, [const { MaybeUninit::uninit() }; 2]);
        for (place, record) in chunk.spare_capacity_mut()[..2].iter_mut().zip(held) {
            *place = record;
        }
        // SAFETY: both places lie within the capacity, and the first `count` now hold the records
        // that `emit` wrote: this runs only while `emitted` is at most 2, and raises it to 3.
        unsafe { chunk.set_len(chunk.len() + count) };
        self.emitted = 3;
        self.out.make_room();
    }
}

impl<T, N: Stage<In = T>> Emit<T> for InlineEmitter<'_, T, N> {
    #[inline(always)]
    fn emit(&mut self, record: T) {
        if !Self::WORTHWHILE {
            return self.out.emit(record);
        }
        match self.emitted {
            0 => (self.held[0], self.emitted) = (MaybeUninit::new(record), 1),
            1 => (self.held[1], self.emitted) = (MaybeUninit::new(record), 2),
            2 => {
                self.release();
                self.out.emit(record);
            }
            _ => self.out.emit(record),
        }
    }

    #[inline(always)]
    fn is_closed(&self) -> bool {
        self.out.is_closed()
    }
}
