//! The second connection to the bridge, which nothing holds up. `Child.java` is the other half.
//!
//! Each message is one byte. If it ends before the child has been dismissed, the TaskManager is gone.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, process};

use chainfuse_core::Result;
use chainfuse_core::task::Fence;
use chainfuse_runtime::remote::Control;

/// From the bridge: the child has to end.
const DISMISSED: u8 = 0;
/// From the child: the next checkpoint is ready to be uploaded.
const STAGED: u8 = 1;
/// From the child: is this still the newest attempt of its subtask? From the bridge: it is. Any other answer is no.
const NEWEST: u8 = 2;

/// How long operators get to close once the child is dismissed.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Lifeline {
    socket: UnixStream,
    answers: Mutex<Receiver<u8>>,
}

impl Lifeline {
    /// Also starts a thread that ends once the child has been dismissed, and cancels its task then. An orphan
    /// removes the `unpacked` files of its job.
    pub fn hold(
        socket: UnixStream,
        control: Arc<Control>,
        unpacked: PathBuf,
    ) -> io::Result<(Self, JoinHandle<()>)> {
        let (mut incoming, (sender, answers)) = (socket.try_clone()?, mpsc::channel());
        let thread = thread::Builder::new().spawn(move || {
            let mut message = [0];
            let is_orphan = loop {
                match (incoming.read_exact(&mut message), message) {
                    (Err(_), _) => break true,
                    (Ok(()), [DISMISSED]) => break false,
                    (Ok(()), [answer]) => _ = sender.send(answer),
                }
            };
            drop(sender);
            control.cancel();
            let is_stuck = !control.threads_left_after(PATIENCE).is_empty();
            if is_orphan {
                // Its siblings are removing the same files.
                _ = fs::remove_dir_all(unpacked);
            }
            if is_stuck {
                process::exit(1);
            }
        })?;
        Ok((Self { socket, answers: Mutex::new(answers) }, thread))
    }

    pub fn tell_staged(&self) {
        self.tell(STAGED);
    }

    /// Says that no more checkpoints will be staged.
    pub fn fall_silent(&self) {
        _ = self.socket.shutdown(Shutdown::Write);
    }

    /// The bridge may have hung up, and then needs no word.
    fn tell(&self, message: u8) {
        _ = (&self.socket).write_all(&[message]);
    }
}

/// A child on a host that was paused or cut off must not take its successor's output for leftovers.
impl Fence for Lifeline {
    fn check(&self) -> Result<()> {
        let answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        self.tell(NEWEST);
        if answers.recv() == Ok(NEWEST) {
            Ok(())
        } else {
            Err("Flink has started this subtask anew elsewhere".into())
        }
    }
}
