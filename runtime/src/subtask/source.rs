//! One subtask of a source, as its task drives it.

use chainfuse_core::chain::SourceHead;
use chainfuse_core::connector::{Progress, Reopening};
use chainfuse_core::fusion::Halted;
use chainfuse_core::plan::NodeId;

use super::hazard::Hazard;
use super::host::TaskHost;

/// It keeps the job's control informed of what a restart would do to its records.
pub struct Source {
    pub chain: Box<dyn SourceHead>,
    pub reading: bool,
    pub node: NodeId,
    /// Whether it has read part of a bounded input that another process would read from its start.
    pub is_midway: bool,
    hazard: Option<Hazard>,
}

impl Source {
    pub fn new(node: NodeId, chain: Box<dyn SourceHead>) -> Self {
        Self { chain, reading: true, node, is_midway: false, hazard: None }
    }

    /// Pushes one chunk down the chain, in a task that has `passed` so many barriers.
    pub fn poll(&mut self, host: &TaskHost, passed: u64) -> Result<(usize, Progress), Halted> {
        let known = self.hazard;
        // A poll that fails or panics does not say whether it has read.
        self.note(Hazard::after(known, self.chain.reopening(), passed, true), host);
        let (records, progress) = self.chain.poll(host.pacer.limit())?;
        let reopening = self.chain.reopening();
        self.is_midway |=
            records > 0 && reopening != Reopening::AtCheckpoint && self.chain.is_bounded();
        let hazard = Hazard::after(known, reopening, passed, records > 0);
        self.note(
            if progress == Progress::End { Hazard::ended(hazard, passed) } else { hazard },
            host,
        );
        Ok((records, progress))
    }

    /// Takes account of what the reader has done outside its polls, as by reading ahead.
    pub fn note_closed(&mut self, host: &TaskHost, passed: u64) {
        if self.reading {
            self.note(Hazard::after(self.hazard, self.chain.reopening(), passed, false), host);
        }
    }

    fn note(&mut self, hazard: Option<Hazard>, host: &TaskHost) {
        if std::mem::replace(&mut self.hazard, hazard) != hazard {
            host.control.note_hazard(self.node, host.view.number, hazard);
        }
    }
}
