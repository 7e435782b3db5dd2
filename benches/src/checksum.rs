//! The sink of every workload.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use chainfuse::prelude::*;

/// A wrapping sum over all subtasks.
#[derive(Debug, Clone, Default)]
pub struct Checksum(Arc<AtomicU64>);

impl Checksum {
    /// The sum, once the job has ended.
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// A sink that adds `term` of each record.
    pub fn of<T, F: Fn(T) -> u64>(&self, term: F) -> AddTerms<T, F> {
        AddTerms { term, own: 0, total: self.clone(), records: PhantomData }
    }
}

/// See [`Checksum::of`].
pub struct AddTerms<T, F> {
    term: F,
    own: u64,
    total: Checksum,
    records: PhantomData<fn(T)>,
}

impl<T, F: Clone> Clone for AddTerms<T, F> {
    fn clone(&self) -> Self {
        Self { term: self.term.clone(), total: self.total.clone(), ..*self }
    }
}

#[operator(name = "checksum")]
impl<T, F: Fn(T) -> u64> AddTerms<T, F> {
    #[input]
    fn add(&mut self, record: T) {
        self.own = self.own.wrapping_add((self.term)(record));
    }

    #[finish]
    fn publish(&self) {
        self.total.0.fetch_add(self.own, Ordering::Relaxed);
    }
}
