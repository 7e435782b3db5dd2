//! Several runs as one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use chainfuse_core::Result;

use super::{Cursor, Position};

/// Gives out records by their positions, and those at one position in the order of their runs.
pub struct Merge {
    cursors: Vec<Cursor>,
    /// The next position of each cursor that has one, with its index.
    heads: BinaryHeap<Reverse<(Position, usize)>>,
}

impl Merge {
    pub fn new(mut cursors: Vec<Cursor>) -> Result<Self> {
        let mut heads = BinaryHeap::new();
        for (index, cursor) in cursors.iter_mut().enumerate() {
            heads.extend(cursor.position()?.map(|position| Reverse((position, index))));
        }
        Ok(Self { cursors, heads })
    }

    /// The position of the next record, and the index of its cursor.
    #[inline]
    pub fn peek(&self) -> Option<(Position, usize)> {
        self.heads.peek().map(|head| head.0)
    }

    /// Lets `take` take the next record from its cursor.
    #[inline]
    pub fn pop(&mut self, take: impl FnOnce(&mut Cursor) -> Result<()>) -> Result<()> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(()) };
        let cursor = &mut self.cursors[head.0.1];
        take(cursor)?;
        match cursor.position()? {
            Some(position) => head.0.0 = position,
            None => _ = PeekMut::pop(head),
        }
        Ok(())
    }
}
