//! Applies the rules to a whole job, and says where each is broken.

use std::collections::HashMap;
use std::fmt::Write;

use super::settings::{Mode, Settings};
use super::stream_graph::{StreamGraph, StreamNode};
use super::topology::{Exchange, Location, NodeKind, Topology};
use crate::rules::{Fact, Fault, Hints, Rule};
use crate::{Error, ErrorKind};

/// How many faults an error lists. A job that is built in a loop may repeat one thousands of times.
const FAULTS_SHOWN: usize = 20;

/// The rules to hold a job to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rules {
    Flinks,
    All,
}

/// Reports every fault at once, in the order in which Flink would meet them.
pub(super) fn check(topology: &Topology, graph: &StreamGraph, rules: Rules) -> Result<(), Error> {
    let mut report = Report::default();
    values(topology, graph.settings(), &mut report);
    structure(graph, &topology.name, &mut report);
    if graph.settings().mode == Mode::Batch {
        batch(graph, rules, &mut report);
    }
    if rules == Rules::All {
        hints(graph, &mut report);
    }
    report.finish()
}

/// Checks the options that Flink refuses as they are set, even on a source that nothing reads.
fn values(topology: &Topology, settings: Settings, report: &mut Report) {
    let job = Hints {
        parallelism: Fact::Is(settings.parallelism),
        max_parallelism: settings.max_parallelism.into(),
        ..Hints::named(&topology.name)
    };
    report.add(Fault::check_values(&job), &[]);
    for (_, transformation) in topology.iter() {
        report.add(Fault::check_values(&transformation.hints()), &[transformation.location]);
    }
}

/// Checks the rules that Flink applies while it builds its graphs.
fn structure(graph: &StreamGraph, job: &str, report: &mut Report) {
    report.add(graph.nodes().next().is_none().then(|| Fault::no_operators(job)), &[]);
    for edge in graph.edges() {
        report.add(Fault::check_forward(&graph.facts(edge)), &[location(graph.node(edge.to()))]);
    }
    report.duplicates(graph, |node| node.transformation.options.uid.clone(), Fault::duplicate_uid);
    for node in graph.nodes().filter(|node| !graph.is_chained_source(node.node)) {
        report.add(Fault::check_uid(&node.hints()), &[location(node)]);
    }
}

/// Checks what only batch mode refuses.
fn batch(graph: &StreamGraph, rules: Rules, report: &mut Report) {
    for node in graph.nodes() {
        let (name, at) = (&node.transformation.name, [location(node)]);
        report.add(
            node.transformation.semantics.is_endless.then(|| Fault::endless_source(name)),
            &at,
        );
        // Flink refuses this only in batch mode, and `hints` in both.
        let is_above_max =
            |it: &Fault| it.rule == Rule::ParallelismAboveMax && rules == Rules::Flinks;
        report.add(Fault::check_hints(&node.hints()).filter(is_above_max), &at);
        let mut edges = node.transformation.inputs.iter().flatten();
        let is_pipelined = edges.any(|edge| edge.exchange == Some(Exchange::Pipelined));
        report.add(is_pipelined.then(|| Fault::pipelined_exchange(name)), &at);
    }
}

/// Checks Chainfuse's own rules: options that Flink accepts but ignores, or fails on only later.
fn hints(graph: &StreamGraph, report: &mut Report) {
    for node in graph.nodes() {
        let (hints, at) = (node.hints(), [location(node)]);
        report.add(Fault::check_uid(&hints).filter(|_| graph.is_chained_source(node.node)), &at);
        report.add(Fault::check_hints(&hints), &at);
        let edges = graph.in_edges(node.node);
        for edge in &edges {
            report.add(Fault::check_must_chain(&graph.facts(edge)), &at);
        }
        let inputs: Vec<_> =
            edges.iter().map(|edge| &graph.node(edge.from()).transformation).collect();
        if hints.takes_sources() && inputs.iter().all(|input| input.kind != NodeKind::Source) {
            let fault = inputs.first().map(|up| Fault::head_without_sources(hints.name, &up.name));
            report.add(fault, &at);
        }
    }
    let uid_hash =
        |node: &StreamNode| Some(node.transformation.options.uid_hash.as_ref()?.to_lowercase());
    report.duplicates(graph, uid_hash, Fault::duplicate_uid_hash);
}

fn location(node: &StreamNode) -> Option<Location> {
    node.transformation.location
}

#[derive(Default)]
struct Report {
    first: Option<Rule>,
    messages: Vec<String>,
}

impl Report {
    fn add(&mut self, fault: Option<Fault>, locations: &[Option<Location>]) {
        let Some(fault) = fault else { return };
        self.first.get_or_insert(fault.rule);
        let mut message = fault.text.as_str().to_owned();
        for location in locations.iter().flatten() {
            let _ = write!(message, "\n --> {location}");
        }
        self.messages.push(message);
    }

    fn duplicates(
        &mut self,
        graph: &StreamGraph,
        value_of: impl Fn(&StreamNode) -> Option<String>,
        fault: fn(&str, &str, &str) -> Fault,
    ) {
        let mut owners = HashMap::new();
        for node in graph.nodes() {
            let Some(value) = value_of(node) else { continue };
            let owner: &StreamNode = owners.entry(value.clone()).or_insert(node);
            if owner.node != node.node {
                let fault = fault(&owner.transformation.name, &node.transformation.name, &value);
                self.add(Some(fault), &[location(owner), location(node)]);
            }
        }
    }

    fn finish(mut self) -> Result<(), Error> {
        let Some(rule) = self.first else { return Ok(()) };
        if let Some(hidden @ 1..) = self.messages.len().checked_sub(FAULTS_SHOWN) {
            self.messages.truncate(FAULTS_SHOWN);
            self.messages.push(format!("and {hidden} more"));
        }
        Err(Error::new(ErrorKind::Refused(rule), self.messages.join("\n\n")))
    }
}
