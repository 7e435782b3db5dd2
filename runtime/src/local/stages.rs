//! Deploys a job in batch mode a stage at a time, with blocking data sets in place of channels.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use chainfuse_core::exchange::{Batch, Channel};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{self, ExecutionGraph, JobVertex};
use chainfuse_core::spill::Spill;
use chainfuse_core::task::{Execution, Flow, Halted, Host, JobContext, Signal};
use chainfuse_core::{Error, Program, Timestamp};
use parking_lot::Mutex;

use super::attempt::Attempt;
use super::deploy::{Deployment, OutputSpec, Tasks, admit};
use super::seam::{Seams, check_splits_reach_event_time};
use crate::Config;
use crate::checkpoint::Lineage;
use crate::recovery::Start;
use crate::task::host::TaskHost;
use crate::task::intake::{Intake, SealedIntake};
use crate::task::replay::{Replay, is_sorted};

/// Where the writer of a channel leaves it at its end.
type Handover = Arc<Mutex<Option<SealedIntake>>>;

/// The stages of a job, and the data sets that wait between them.
pub struct Stages {
    start: Start,
    execution: ExecutionGraph,
    job: JobContext,
    spill: Spill,
    /// The stage of each vertex.
    stage_of: Vec<usize>,
    /// The stage that is to be deployed or is running, from 1.
    current: usize,
    /// By the subtask that reads them, in the order of their writers.
    channels: HashMap<usize, Vec<Handover>>,
    /// The channels that the current stage is writing, each with its reader.
    unfinished: Vec<(usize, Handover)>,
    seams: Seams,
}

impl Stages {
    pub fn new(
        program: &Program,
        start: Start,
        config: &Config,
        lineage: Lineage,
        spill: &Spill,
    ) -> Result<Self, Error> {
        let (execution, mut job) = admit(program, &start.graph, config, lineage, spill)?;
        job.execution =
            if config.savepoint.is_some() { Execution::Backfill } else { Execution::Batch };
        if job.execution == Execution::Backfill {
            check_splits_reach_event_time(&program.topology, &start.graph)?;
        }
        program.check_sinks()?;
        let (stage_of, spill) = (start.graph.stages(), spill.clone());
        let (channels, unfinished, seams) = Default::default();
        Ok(Self { start, execution, job, spill, stage_of, current: 1, channels, unfinished, seams })
    }

    /// The number of the current stage, and how many there are.
    pub fn position(&self) -> (usize, usize) {
        (self.current, self.stage_of.iter().copied().max().unwrap_or(1))
    }

    /// The vertices of the current stage, each with its index.
    pub fn vertices(&self) -> impl Iterator<Item = (usize, &JobVertex)> {
        self.start
            .graph
            .vertices
            .iter()
            .enumerate()
            .filter(|(index, _)| self.stage_of[*index] == self.current)
    }

    /// Starts the current stage, or starts it anew once its failed attempt has been joined.
    pub fn deploy(&mut self, program: &Program, config: &Config) -> Result<Attempt, Error> {
        let subtasks = self.subtasks();
        let (vertices, thread_of) =
            (self.vertices().map(|(index, _)| index), (0..subtasks.len()).collect());
        let mut tasks = Tasks::new((program, &self.start, config, &self.job), vertices, thread_of)?;
        let mut specs: HashMap<_, _> = subtasks.into_iter().zip(&mut tasks.specs).collect();
        self.unfinished.clear();
        for channel in &self.execution.channels {
            if let Some(writer) = specs.get_mut(&channel.from) {
                self.unfinished.push((channel.to, self.connect(program, config, channel, writer)?));
            }
        }
        for (subtask, spec) in specs {
            spec.task.had_finished = false;
            spec.replay = self.replay(program, subtask);
        }
        Ok(tasks.launch(self.start.graph.clone()))
    }

    /// Whether the inputs of the current stage are still there after a failed attempt.
    pub fn can_repeat(&self) -> bool {
        let mut inputs =
            self.subtasks().into_iter().filter_map(|it| self.channels.get(&it)).flatten();
        inputs.all(|channel| channel.lock().as_ref().is_none_or(SealedIntake::is_whole))
    }

    /// Drops the inputs of the stage that `attempt` has finished, and returns whether another follows.
    pub fn advance(&mut self, attempt: &Attempt) -> bool {
        for subtask in self.subtasks() {
            self.channels.remove(&subtask);
        }
        for (reader, channel) in self.unfinished.drain(..) {
            self.channels.entry(reader).or_default().push(channel);
        }
        self.seams.note(
            attempt.threads.iter().flat_map(|it| &it.tasks).map(|it| &**it),
            &self.start.policies,
        );
        self.current += 1;
        self.stage_of.contains(&self.current)
    }

    /// Says where the event time of a backfill has left off.
    pub fn log_seams(&self, program: &Program) {
        self.seams.log(&program.topology);
    }

    /// The indexes of the subtasks of the current stage.
    fn subtasks(&self) -> Vec<usize> {
        let all = self.execution.subtasks.iter().enumerate();
        all.filter(|(_, it)| self.stage_of[it.vertex] == self.current)
            .map(|(index, _)| index)
            .collect()
    }

    fn vertex_of(&self, subtask: usize) -> &JobVertex {
        &self.start.graph.vertices[self.execution.subtasks[subtask].vertex]
    }

    fn connect(
        &self,
        program: &Program,
        config: &Config,
        &plan::Channel { to, edge, .. }: &plan::Channel,
        writer: &mut Deployment,
    ) -> Result<Handover, Error> {
        let (reader, handover) = (self.vertex_of(to), Handover::default());
        let output = writer.outputs.entry(edge.edge).or_insert_with(|| OutputSpec {
            partitioner: edge.partitioner,
            key_groups: KeyGroups::new(reader.key_groups()),
            combine_after: Timestamp::MIN,
            is_sorted: is_sorted(&program.topology, reader, &edge),
            channels: Vec::new(),
        });
        let intake = Some(Intake::new(program, (edge, reader), config.restarts > 0, &self.spill)?);
        let own = Arc::clone(&handover);
        output.channels.push(Box::new(|_, host| {
            Box::new(BlockingChannel { intake, handover: own, host: Rc::clone(host) })
        }));
        Ok(handover)
    }

    fn replay(&self, program: &Program, subtask: usize) -> Option<Replay> {
        let (vertex, mut channels) = (self.vertex_of(subtask), Vec::new());
        for handover in self.channels.get(&subtask)? {
            channels.extend(handover.lock().iter_mut().flat_map(SealedIntake::open));
        }
        let (head, topology) = (vertex.operators.last()?.node, &program.topology);
        let seam =
            (self.job.execution == Execution::Backfill).then(|| self.seams.before(head, topology));
        Some(Replay::new((topology, vertex, &self.start.policies[head]), channels, seam))
    }
}

/// The writing end of a channel whose reader has not started. It never waits.
struct BlockingChannel {
    /// `None` after the end.
    intake: Option<Intake>,
    handover: Handover,
    host: Rc<TaskHost>,
}

impl Channel for BlockingChannel {
    fn send(&mut self, mut batch: Batch) -> Result<Batch, Halted> {
        let added = self.intake.iter_mut().try_for_each(|it| it.add(&mut batch, &self.host));
        added.map(|()| batch).map_err(|error| self.host.fail(error))
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        if let Some(intake) = self.intake.take_if(|_| matches!(signal, Signal::End(_))) {
            // The writer lives until the job ends, and must not keep the data set for that long.
            *std::mem::take(&mut self.handover).lock() =
                Some(intake.seal().map_err(|error| self.host.fail(error))?);
        }
        Ok(())
    }
}
