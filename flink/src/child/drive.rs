//! A chain at work under the bridge's orders.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use chainfuse_core::fusion::{Flow, Halted, Host, Signal};
use chainfuse_core::plan::JobVertex;
use chainfuse_core::snapshot::Barrier;
use chainfuse_core::{Program, Result};
use chainfuse_runtime::remote::{self, Chain, Control};
use parking::{Parker, Unparker};

use super::downlink::Downlink;
use super::prepare::Subtask;
use super::protocol::{Frame, Kind, number_of};
use super::report::report;
use super::uplink::Uplink;

/// How many frames are read ahead. Beyond them the socket fills, and Flink feels the backpressure.
const READ_AHEAD: usize = 8;

const REPORT_INTERVAL: Duration = Duration::from_millis(500);

/// Runs `subtask` until the bridge closes it, or until it halts. Then `control` has any error.
pub fn drive(
    subtask: Subtask,
    frames: impl Read + Send + 'static,
    link: &UnixStream,
    parker: Parker,
    control: &Arc<Control>,
) -> Result<()> {
    let frames = read_ahead(frames, parker.unparker())?;
    let (socket, control) = (link.try_clone()?, Arc::clone(control));
    let thread = thread::Builder::new().stack_size(remote::stack_size([&subtask.vertex]));
    let thread = thread.name("chain".to_owned()).spawn(move || {
        let (view, mut driver) = (Arc::clone(&subtask.spec.view), None);
        _ = view.guarded(&control, || {
            driver.insert(Driver::new(subtask, socket, &control)).run(&frames, &parker)
        });
        if let Some(driver) = driver {
            driver.chain.close();
        }
    })?;
    thread.join().map_err(|payload| panic::resume_unwind(payload))
}

/// A thread of its own, so that the chain can wait for a frame and for its waker at once.
fn read_ahead(mut from: impl Read + Send + 'static, chain: Unparker) -> Result<Receiver<Frame>> {
    let (sender, frames) = mpsc::sync_channel(READ_AHEAD);
    thread::Builder::new().name("frames".to_owned()).spawn(move || {
        while Frame::read(&mut from).is_ok_and(|frame| sender.send(frame).is_ok()) {
            chain.unpark();
        }
    })?;
    Ok(frames)
}

struct Driver {
    program: Program,
    chain: Chain,
    vertex: JobVertex,
    uplink: Rc<Uplink>,
    downlink: Downlink,
    reported: Instant,
}

impl Driver {
    fn new(subtask: Subtask, socket: UnixStream, control: &Arc<Control>) -> Self {
        let Subtask { program, spec, config, vertex, input_channels, inlets, outlets } = subtask;
        let uplink = Rc::new(Uplink::new(socket));
        let chain = spec.build(control, &config, input_channels, |host| {
            let outlets = outlets.iter().enumerate();
            outlets.map(|(output, it)| (it.edge.edge, uplink.wire(output, it, host))).collect()
        });
        Self {
            program,
            chain,
            downlink: Downlink::new(inlets, input_channels, &vertex),
            vertex,
            uplink,
            reported: Instant::now(),
        }
    }

    /// Gives each source one poll and takes one frame, so that none starves another.
    fn run(&mut self, frames: &Receiver<Frame>, parker: &Parker) -> Flow {
        self.chain.start()?;
        self.uplink.tell(Kind::Open, &[])?;
        loop {
            self.chain.host.control.flow()?;
            let was_reading = self.chain.is_reading_sources();
            let has_more = self.chain.poll_sources()?;
            self.chain.end_if_exhausted()?;
            if was_reading && !self.chain.is_reading_sources() {
                self.uplink.tell(Kind::Exhausted, &[])?;
            }
            self.chain.tick()?;
            if self.reported.elapsed() >= REPORT_INTERVAL {
                self.report()?;
            }
            match frames.try_recv() {
                Ok(Frame { kind: Kind::Close, .. }) => return self.report(),
                Ok(frame) => self.obey(&frame)?,
                Err(TryRecvError::Empty) if has_more => {}
                Err(TryRecvError::Empty) => {
                    self.chain.flush()?;
                    self.uplink.flush()?;
                    parker.park_timeout(self.chain.until_tick().min(REPORT_INTERVAL));
                    self.chain.wake();
                }
                Err(TryRecvError::Disconnected) => return Err(Halted),
            }
        }
    }

    fn obey(&mut self, Frame { kind, number, body, .. }: &Frame) -> Flow {
        match kind {
            Kind::Batch => self.downlink.deliver(body, &mut self.chain),
            Kind::Barrier => self.save(number.cast_unsigned()),
            Kind::Commit => self.chain.signal(Signal::Commit(number.cast_unsigned())),
            Kind::Stop => {
                let signal = if *number == 1 { Signal::Finish } else { Signal::Stop };
                self.chain.host.control.stop(signal);
                Ok(())
            }
            Kind::Finish => {
                self.downlink.finish(&mut self.chain)?;
                self.chain.end_if_exhausted()?;
                self.report()?;
                self.check_late()?;
                self.uplink.tell(Kind::Finish, &[])
            }
            Kind::Prepare => {
                let number = number.cast_unsigned();
                self.chain.pass(Barrier { number, stores: false, last: true })?;
                self.uplink.tell(Kind::Prepare, &[])
            }
            _ => unreachable!("the bridge sends no {kind:?} to a running chain"),
        }
    }

    /// Each subtask answers for its own late records, before its end lets the job publish.
    fn check_late(&self) -> Flow {
        let host = &self.chain.host;
        if host.control.stopping().is_some() {
            return Ok(());
        }
        remote::check_late(&self.program, Some(host.subtask().index()), host.view.meters())
            .map_err(|error| host.control.fail(error))
    }

    /// Flink has aligned its barrier already, so every batch before it has been taken.
    fn save(&mut self, number: u64) -> Flow {
        let barrier = Barrier { number, stores: true, last: self.chain.has_ended() };
        let index = self.chain.host.subtask().index();
        for (node, saved) in self.chain.pass(barrier)?.saved {
            let Some(operator) = self.vertex.members().find(|it| it.node == node) else { continue };
            for (home, runs) in remote::disassemble(&self.vertex, operator, index, saved) {
                let header = (Kind::State, node.index(), number_of(home));
                self.uplink.write(header, &runs).map_err(|error| {
                    let problem = format!(
                        "cannot store a piece of the state of `{}`: {error}",
                        operator.name
                    );
                    self.chain.host.fail(problem.into())
                })?;
            }
        }
        self.uplink.tell(Kind::Barrier, &[])
    }

    fn report(&mut self) -> Flow {
        self.reported = Instant::now();
        self.uplink.tell(Kind::Metrics, &report(&self.chain.host.view, self.uplink.sent.get()))
    }
}
