//! One subtask of a source, as its task drives it.

use chainfuse_core::chain::SourceHead;
use chainfuse_core::connector::{Progress, Reopening};
use chainfuse_core::plan::NodeId;
use chainfuse_core::task::Halted;

use super::hazard::RestartHazard;
use super::host::TaskHost;

/// A source's chain, which keeps the job's control informed of what a restart would do to its records.
pub struct DrivenSource {
    pub chain: Box<dyn SourceHead>,
    pub is_reading: bool,
    pub node: NodeId,
    /// Whether it has read part of a bounded input that another process would read from its start.
    pub is_midway: bool,
    hazard: Option<RestartHazard>,
}

impl DrivenSource {
    pub fn new(node: NodeId, chain: Box<dyn SourceHead>) -> Self {
        Self { chain, is_reading: true, node, is_midway: false, hazard: None }
    }

    /// Pushes one chunk down the chain.
    pub fn poll(&mut self, host: &TaskHost) -> Result<(usize, Progress), Halted> {
        let (known, barrier) = (self.hazard, host.passed.get());
        // A poll that fails or panics does not say whether it has read, so until it returns it counts as if.
        self.note(RestartHazard::after(known, self.chain.reopening(), barrier, true), host);
        let (records, progress) = self.chain.poll(host.pacer.limit())?;
        let (finished, all) = self.chain.splits_read();
        host.view.note_progress((finished as u64, all as u64));
        let reopening = self.chain.reopening();
        self.is_midway |=
            records > 0 && reopening != Reopening::AtCheckpoint && self.chain.is_bounded();
        let hazard = RestartHazard::after(known, reopening, barrier, records > 0);
        self.note(
            if progress == Progress::End { RestartHazard::ended(hazard, barrier) } else { hazard },
            host,
        );
        Ok((records, progress))
    }

    /// Takes account of what the reader has done outside its polls, as by reading ahead.
    pub fn note_closed(&mut self, host: &TaskHost) {
        if self.is_reading {
            self.note(
                RestartHazard::after(self.hazard, self.chain.reopening(), host.passed.get(), false),
                host,
            );
        }
    }

    fn note(&mut self, hazard: Option<RestartHazard>, host: &TaskHost) {
        if std::mem::replace(&mut self.hazard, hazard) != hazard {
            host.control.note_hazard(self.node, host.view.number, hazard);
        }
    }
}
