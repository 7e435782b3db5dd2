//! The process that runs one subtask for a TaskManager.
//!
//! It connects to the bridge twice. Frames take the first connection, and are held up there when
//! either side is behind. The second is its [`Lifeline`].

mod downlink;
mod drive;
mod gathering;
mod lifeline;
mod memory;
mod prepare;
mod protocol;
mod report;
mod restore;
mod stager;
mod uplink;

use std::ffi::OsStr;
use std::io::BufReader;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use chainfuse_core::Result;
use chainfuse_runtime::Job;
use chainfuse_runtime::remote::{Control, guarded};
use parking::Parker;

use lifeline::Lifeline;
use prepare::Assignment;
use protocol::{Bridge, Frame, Kind, VERSION, write_frame};

/// The first argument with which the bridge starts the executable. The second is its socket.
pub const COMMAND: &str = "flink-subtask";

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
    let (lifeline, watch) =
        Lifeline::hold(lifeline, Arc::clone(&control), assignment.folder.clone())?;
    let lifeline = Arc::new(lifeline);

    // It stays until the child is dismissed, since an upload that failed first would hide the child's own error.
    let mut staging_folder = None;
    let outcome = guarded(|| {
        let bridge = &mut Bridge { frames: &mut frames, link: &link };
        let (subtask, staging) = prepare::prepare(&assignment, describe, bridge, lifeline.clone())?;
        staging_folder = Some(staging.folder());
        drive::drive((subtask, staging), frames, (&link, &lifeline), parker, &control)
    });
    // The bridge may have hung up, and then needs no word.
    _ = match control.take_error().or(outcome.err()) {
        Some(error) => write_frame(&mut &link, (Kind::Failed, 0, 0), &[error.to_string()]),
        None => write_frame(&mut &link, (Kind::Close, 0, 0), &[""]),
    };
    lifeline.fall_silent();
    control.thread_ended(0);
    _ = watch.join();
    Ok(())
}
