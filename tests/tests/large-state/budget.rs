//! The rows in memory keep to the budget, however fast they come.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use chainfuse::prelude::*;

use crate::support::{at, job};

const BUDGET: usize = 4 << 20;
const NOTE_BYTES: usize = 16 << 10;
const KEYS: u64 = 2000;

/// How many notes there are, and the most that there have been.
static NOTES: AtomicUsize = AtomicUsize::new(0);
static MOST_NOTES: AtomicUsize = AtomicUsize::new(0);

#[derive(Serialize, Deserialize)]
#[serde(from = "String")]
struct Note(String);

impl From<String> for Note {
    fn from(text: String) -> Self {
        MOST_NOTES.fetch_max(NOTES.fetch_add(1, SeqCst) + 1, SeqCst);
        Self(text)
    }
}

impl Drop for Note {
    fn drop(&mut self) {
        NOTES.fetch_sub(1, SeqCst);
    }
}

#[operator]
fn annotate(_: u64, #[state] note: &mut Value<Note>) {
    note.or_insert_with(|| Note::from("x".repeat(NOTE_BYTES)));
}

#[test]
fn rows_keep_to_the_budget_as_they_are_made_and_as_they_are_restored() {
    let folder = tempfile::tempdir().unwrap();
    for (subtasks, keys) in [(2, KEYS), (3, 0)] {
        let job = job(|env| {
            env.source(iter(0..keys)).key_by(|key| key).apply(annotate()).uid("notes").discard();
        });
        let config = at(subtasks).batch_size(4).state_memory(BUDGET as u64);
        job.run(config.checkpoint_dir(folder.path())).unwrap();
        let bytes = MOST_NOTES.swap(0, SeqCst) * NOTE_BYTES;
        assert!((BUDGET / 2..2 * BUDGET).contains(&bytes), "{bytes} bytes at {subtasks} subtasks");
    }
}
