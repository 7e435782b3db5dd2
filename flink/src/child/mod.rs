//! The process that runs one subtask for a TaskManager.
//!
//! It connects to the bridge twice. Frames take the first connection, and are held up there when
//! either side is behind. The second is a lifeline that nothing holds up: a byte on it dismisses the
//! child, and its end without one means that the TaskManager is gone.

mod downlink;
mod drive;
mod gathering;
mod prepare;
mod protocol;
mod report;
mod uplink;

use std::ffi::OsStr;
use std::io::{BufReader, Read};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, process, thread};

use chainfuse_core::Result;
use chainfuse_runtime::Job;
use chainfuse_runtime::remote::{Control, guarded};
use parking::Parker;

use prepare::Assignment;
use protocol::{Frame, Kind, VERSION, write_frame};

/// The first argument with which the bridge starts the executable. The second is its socket.
pub const COMMAND: &str = "flink-subtask";

/// How long operators get to close once the child is dismissed.
const PATIENCE: Duration = Duration::from_secs(2);

const READ_BYTES: usize = 128 << 10;

/// Runs the subtask that the bridge at `socket` assigns. `describe` makes the job of a command line.
pub fn serve(socket: &OsStr, describe: impl FnOnce(Vec<String>) -> Result<Job>) -> Result<()> {
    let connect = || {
        UnixStream::connect(socket)
            .map_err(|error| format!("`{COMMAND}` is for a TaskManager to run: {error}"))
    };
    let (link, lifeline) = (connect()?, connect()?);
    let mut frames = BufReader::with_capacity(READ_BYTES, link.try_clone()?);
    let Frame { number: version, body, .. } = Frame::read(&mut frames)?;
    if version != VERSION {
        let problem = format!(
            "the bridge speaks version {version} of its protocol, and the executable version {VERSION}\n\
             help: build `--executable` with the same version of Chainfuse"
        );
        return Ok(write_frame(&mut &link, (Kind::Failed, 0, 0), &[problem])?);
    }
    let assignment: Assignment = serde_json::from_slice(&body)?;

    let parker = Parker::new();
    let control = Arc::new(Control::new(vec![parker.unparker().into()], 1));
    let (watched, folder) = (Arc::clone(&control), assignment.folder.clone());
    let watch = thread::Builder::new().spawn(move || hold(lifeline, &watched, folder))?;

    let outcome = guarded(|| {
        let subtask = prepare::prepare(&assignment, describe, &mut frames, &link)?;
        drive::drive(subtask, frames, &link, parker, &control)
    });
    // The bridge may have hung up, and then needs no word.
    _ = match control.take_error().or(outcome.err()) {
        Some(error) => write_frame(&mut &link, (Kind::Failed, 0, 0), &[error.to_string()]),
        None => write_frame(&mut &link, (Kind::Close, 0, 0), &[""]),
    };
    control.thread_ended(0);
    _ = watch.join();
    Ok(())
}

fn hold(mut lifeline: UnixStream, control: &Control, unpacked: PathBuf) {
    let is_orphan = lifeline.read_exact(&mut [0]).is_err();
    control.cancel();
    let is_stuck = !control.threads_left_after(PATIENCE).is_empty();
    if is_orphan {
        // Its siblings are removing the same files.
        _ = fs::remove_dir_all(unpacked);
    }
    if is_stuck {
        process::exit(1);
    }
}
