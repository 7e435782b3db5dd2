//! Turns the bridge's frames into the input and the checkpoints of a task.

use std::collections::HashMap;
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use chainfuse_core::plan::JobVertex;
use chainfuse_core::snapshot::{Barrier, StoredOperator};
use chainfuse_core::task::{Ending, Flow, Halted, Host};
use chainfuse_core::{Program, Result};
use chainfuse_runtime::remote::{self, Control, Pacer, Staging, Task, TaskEvent};
use parking::{Parker, Unparker};

use super::downlink::Downlink;
use super::gathering::Gathering;
use super::lifeline::Lifeline;
use super::prepare::PreparedTask;
use super::protocol::{Frame, Kind};
use super::report::report;
use super::stager::Stager;
use super::uplink::Uplink;
use crate::launch::has_piece;

/// How many frames are read ahead. Beyond them the socket fills, and Flink feels the backpressure.
const READ_AHEAD: usize = 8;

const REPORT_INTERVAL: Duration = Duration::from_millis(500);

/// Runs `subtask` until the bridge closes it, or until it halts. Then `control` has any error.
pub fn drive(
    (subtask, staging): (PreparedTask, Staging),
    frames: impl Read + Send + 'static,
    (link, lifeline): (&UnixStream, &Lifeline),
    parker: Parker,
    control: &Arc<Control>,
) -> Result<()> {
    let (frames, socket) = (read_ahead(frames, parker.unparker())?, link.try_clone()?);
    let thread = thread::Builder::new().stack_size(remote::stack_size([&subtask.vertex]));
    thread::scope(|scope| {
        let thread = thread.name("chain".to_owned()).spawn_scoped(scope, move || {
            let (view, mut session) = (Arc::clone(&subtask.spec.view), None);
            _ = view.guarded(control, || {
                let session = session.insert(Session::new(subtask, socket, control));
                session.task.start()?;
                session.uplink.tell(Kind::Open, staging.path().as_os_str().as_encoded_bytes())?;
                session.run(&frames, &parker, &Stager::start(scope, staging, (lifeline, control)))
            });
            if let Some(session) = session {
                session.task.close();
            }
        })?;
        thread.join().map_err(|payload| panic::resume_unwind(payload))
    })
}

/// Reads frames on a thread of their own, so that the task can wait for one and for its waker at once.
fn read_ahead(mut from: impl Read + Send + 'static, task: Unparker) -> Result<Receiver<Frame>> {
    let (sender, frames) = mpsc::sync_channel(READ_AHEAD);
    thread::Builder::new().name("frames".to_owned()).spawn(move || {
        while Frame::read(&mut from).is_ok_and(|frame| sender.send(frame).is_ok()) {
            task.unpark();
        }
    })?;
    Ok(frames)
}

/// A task, and its connection to the bridge.
struct Session {
    program: Program,
    task: Task,
    vertex: JobVertex,
    uplink: Rc<Uplink>,
    downlink: Downlink,
    /// Present in batch mode.
    gathering: Option<Gathering>,
    /// Whether the bridge waits for the task to end.
    is_finishing: bool,
    reported: Instant,
}

impl Session {
    fn new(prepared: PreparedTask, socket: UnixStream, control: &Arc<Control>) -> Self {
        let PreparedTask {
            program,
            spec,
            config,
            vertex,
            input_channels,
            gathering,
            inputs,
            outputs,
        } = prepared;
        let uplink = Rc::new(Uplink::new(socket));
        let channels = if gathering.is_some() { input_channels.min(1) } else { input_channels };
        let task = spec.build(control, Pacer::new(&config), &[channels], |host| {
            let outputs = outputs.iter().enumerate();
            outputs.map(|(output, it)| (it.edge.edge, uplink.edge(output, it, host))).collect()
        });
        let downlink = Downlink::new(inputs, &vertex);
        Self {
            program,
            task,
            downlink,
            gathering,
            is_finishing: false,
            vertex,
            uplink,
            reported: Instant::now(),
        }
    }

    /// Takes a step of the task for each frame, and further ones while it has work of its own.
    fn run(&mut self, frames: &Receiver<Frame>, parker: &Parker, stager: &Stager) -> Flow {
        let mut was_woken = false;
        loop {
            let frame = match frames.try_recv() {
                Err(TryRecvError::Disconnected) => return Err(Halted),
                received => received.ok(),
            };
            let input = match (&frame, &mut self.gathering) {
                (Some(Frame { kind: Kind::Batch, body, .. }), None) => {
                    Some(self.downlink.unpack(body, self.task.host())?)
                }
                (Some(Frame { kind: Kind::Batch, body, .. }), Some(gathering)) => {
                    if let Some(replay) = self.downlink.gather(body, gathering, self.task.host())? {
                        self.task.read(replay);
                    }
                    None
                }
                _ => std::mem::take(&mut was_woken).then_some(TaskEvent::Wake),
            };
            let was_reading = self.task.is_reading_sources();
            let is_busy = self.task.step(input)?;
            if was_reading && !self.task.is_reading_sources() {
                self.uplink.tell(Kind::Exhausted, &[])?;
            }
            if self.reported.elapsed() >= REPORT_INTERVAL {
                self.report()?;
            }
            if self.is_finishing && self.task.has_ended() {
                self.finish()?;
            }
            match frame {
                Some(Frame { kind: Kind::Close, .. }) => return self.report(),
                Some(Frame { kind: Kind::Barrier, number, .. }) => {
                    self.checkpoint(number.cast_unsigned(), stager)?;
                }
                Some(frame) => self.obey(&frame)?,
                None if is_busy => {}
                None => {
                    let timeout = self.task.rest()?;
                    self.uplink.flush()?;
                    parker.park_timeout(
                        timeout.min(REPORT_INTERVAL).min(self.uplink.take_wait_for_marks()),
                    );
                    was_woken = true;
                }
            }
        }
    }

    fn obey(&mut self, &Frame { kind, number, .. }: &Frame) -> Flow {
        let number = number.cast_unsigned();
        match kind {
            Kind::Batch => Ok(()),
            Kind::Commit => self.task.commit(number),
            Kind::Stop => {
                self.task.host().control.stop(if number == 1 {
                    Ending::Finish
                } else {
                    Ending::Stop
                });
                Ok(())
            }
            // In batch mode the chain has only just begun on its input.
            Kind::Finish if self.gathering.is_some() => {
                self.is_finishing = true;
                Ok(())
            }
            // Flink restores a writer that had ended without its child, so some channels never say so.
            Kind::Finish => self.task.finish_channels().and_then(|()| self.finish()),
            Kind::Prepare => {
                self.task.checkpoint(Barrier { number, stores: false, last: true, whole: true })?;
                self.uplink.tell(Kind::Prepare, &[])
            }
            _ => unreachable!("the bridge sends no {kind:?} to a running task"),
        }
    }

    fn finish(&mut self) -> Flow {
        self.is_finishing = false;
        self.report()?;
        self.check_late()?;
        self.uplink.tell(Kind::Finish, &[])
    }

    /// Each subtask answers for its own late records, before its end lets the job publish.
    fn check_late(&self) -> Flow {
        let host = self.task.host();
        if host.control.stopping().is_some() {
            return Ok(());
        }
        remote::check_late(&self.program, Some(host.subtask().index()), host.view.meters())
            .map_err(|error| host.control.fail(error))
    }

    /// Flink has aligned its barrier already, so every batch before it has been taken.
    fn checkpoint(&mut self, number: u64, stager: &Stager) -> Flow {
        let (last, whole) = (self.task.has_ended(), stager.take_need_for_whole());
        let saved = self.task.checkpoint(Barrier { number, stores: true, last, whole })?.saved;
        let mut saved: HashMap<_, _> = saved.into_iter().collect();
        let stored = self.vertex.members().filter(|it| has_piece(it)).map(|operator| {
            let subtasks = vec![saved.remove(&operator.node).unwrap_or_default()];
            (
                operator.node,
                StoredOperator { subtasks, ..StoredOperator::planned(&self.vertex, operator) },
            )
        });
        self.uplink.tell(Kind::Barrier, &[])?;
        stager.stage((number, stored.collect()))
    }

    fn report(&mut self) -> Flow {
        self.reported = Instant::now();
        self.uplink.tell(Kind::Metrics, &report(&self.task.host().view, self.uplink.sent.get()))
    }
}
