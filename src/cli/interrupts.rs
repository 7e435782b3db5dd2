//! Catches Ctrl-C and SIGTERM, so that a job can stop in order.

use std::io;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// Notes the first SIGINT or SIGTERM. A second one ends the process at once.
#[derive(Default)]
pub struct Interrupts {
    is_raised: Arc<AtomicBool>,
    status: Arc<AtomicUsize>,
}

impl Interrupts {
    pub fn catch() -> io::Result<Self> {
        let this = Self::default();
        for signal in [SIGINT, SIGTERM] {
            let status = 128 + signal;
            flag::register_conditional_shutdown(signal, status, Arc::clone(&this.is_raised))?;
            flag::register_usize(signal, Arc::clone(&this.status), status.unsigned_abs() as usize)?;
            flag::register(signal, Arc::clone(&this.is_raised))?;
        }
        Ok(this)
    }

    pub fn is_raised(&self) -> bool {
        self.is_raised.load(Ordering::SeqCst)
    }

    /// The exit status for the signal that has come (128 plus its number), or 1 if none has.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(self.status.load(Ordering::SeqCst).try_into().unwrap_or(u8::MAX).max(1))
    }
}
