//! Ctrl-C and SIGTERM.

use std::io;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// Notes the first of those signals. A second ends the process.
#[derive(Default)]
pub struct Interrupts {
    has_come: Arc<AtomicBool>,
    status: Arc<AtomicUsize>,
}

impl Interrupts {
    pub fn catch() -> io::Result<Self> {
        let this = Self::default();
        for signal in [SIGINT, SIGTERM] {
            let status = 128 + signal;
            flag::register_conditional_shutdown(signal, status, Arc::clone(&this.has_come))?;
            flag::register_usize(signal, Arc::clone(&this.status), status.unsigned_abs() as usize)?;
            flag::register(signal, Arc::clone(&this.has_come))?;
        }
        Ok(this)
    }

    pub fn has_come(&self) -> bool {
        self.has_come.load(Ordering::SeqCst)
    }

    /// The status of a process that the signal has ended, or of any failure if none has come.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(self.status.load(Ordering::SeqCst).try_into().unwrap_or(u8::MAX).max(1))
    }
}
