//! Translates recorded topologies for the planner, and its plans back. It decides nothing itself.

use std::collections::HashMap;

use chainfuse::__private::plan::{Exchange, Input, Settings, Topology, Transformation};
use chainfuse::plan::{JobVertex, NodeId, NodeKind, OperatorConfig, Partitioner, Plan};
use chainfuse::{ChainingStrategy, Error, ErrorKind, Mode, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Deserialize)]
struct Case {
    nodes: Vec<Node>,
    #[serde(default)]
    mode: Mode,
    parallelism: Option<usize>,
    max_parallelism: Option<usize>,
    chaining: Option<bool>,
    chain_different_max_parallelism: Option<bool>,
}

#[derive(Deserialize)]
struct Node {
    name: String,
    kind: NodeKind,
    chain: Option<ChainingStrategy>,
    parallelism: Option<usize>,
    max_parallelism: Option<usize>,
    slot_group: Option<String>,
    uid: Option<String>,
    uid_hash: Option<String>,
    #[serde(default)]
    keyed: bool,
    #[serde(default)]
    inputs: Vec<Vec<Edge>>,
}

#[derive(Deserialize)]
struct Edge {
    from: String,
    side_output: Option<String>,
    partitioner: Option<Partitioner>,
    exchange: Option<Exchange>,
    key: Option<String>,
}

/// Plans a recorded topology. The outer error is for one that is malformed.
pub fn plan(topology: &Value) -> Result<Result<Plan, Error>> {
    let case = Case::deserialize(topology)?;
    let mut settings = Settings::default();
    settings.parallelism = case.parallelism.unwrap_or(1);
    (settings.max_parallelism, settings.mode) = (case.max_parallelism, case.mode);
    settings.chaining = case.chaining.unwrap_or(true);
    settings.chain_different_max_parallelism = case.chain_different_max_parallelism.unwrap_or(true);

    let (mut topology, mut ids) = (Topology::new("Flink Streaming Job"), HashMap::new());
    let mut keys = HashMap::new();
    for node in case.nodes {
        let mut transformation = Transformation::new(node.kind, &node.name);
        let options = &mut transformation.options;
        (options.chain, options.slot_sharing_group) = (node.chain, node.slot_group);
        (options.parallelism, options.max_parallelism) = (node.parallelism, node.max_parallelism);
        (options.uid, options.uid_hash) = (node.uid, node.uid_hash);
        for union in node.inputs {
            let edges = union.into_iter().map(|edge| input(edge, node.keyed, &ids, &mut keys));
            transformation.inputs.push(edges.collect::<Result<_>>()?);
        }
        ids.insert(node.name, topology.add(transformation));
    }
    Ok(Plan::as_flink(topology, settings))
}

/// `keys` numbers the names of key functions.
fn input(
    edge: Edge,
    is_keyed: bool,
    ids: &HashMap<String, NodeId>,
    keys: &mut HashMap<String, usize>,
) -> Result<Input> {
    let mut input = Input::new(
        *ids.get(&edge.from).ok_or(format!("no earlier node is named {:?}", edge.from))?,
    );
    (input.side_output, input.partitioner) = (edge.side_output, edge.partitioner);
    let unused = keys.len();
    input.key_function = edge.key.map(|name| *keys.entry(name).or_insert(unused));
    (input.exchange, input.is_keyed) = (edge.exchange, is_keyed);
    Ok(input)
}

/// The outcome of planning, in the form in which Flink's was recorded.
pub fn facts(outcome: &Result<Plan, Error>) -> Value {
    let plan = match outcome.as_ref().map_err(Error::kind) {
        Ok(plan) => plan,
        Err(ErrorKind::Refused(rule)) => return json!({ "error": rule }),
        Err(other) => return json!({ "error": format!("{other:?}") }),
    };
    let name = |node: NodeId| plan.topology[node].name.clone();
    let nodes = plan.job_graph.operators().map(|(_, operator)| {
        let node = plan.stream_graph.node(operator.node);
        let facts = json!({
            "id": operator.id,
            "user_id": operator.user_id,
            "parallelism": node.parallelism,
            "max_parallelism": node.max_parallelism,
            "slot_group": node.slot_sharing_group,
        });
        (name(operator.node), facts)
    });
    let is_batch = plan.job_graph.mode() == Mode::Batch;
    let edges = plan.stream_graph.edges().map(|edge| {
        json!({
            "from": name(edge.from()),
            "to": name(edge.to()),
            "input": edge.input,
            "partitioner": edge.partitioner,
            "exchange": edge.described.exchange.filter(|it| is_batch || *it == Exchange::Pipelined),
            "side_output": edge.described.side_output,
            "chained": edge.chained,
        })
    });
    let vertices = (plan.job_graph.vertices.iter()).filter_map(|vertex| {
        Some((name(vertex.operators.last()?.node), vertex_facts(vertex, name)))
    });
    without_blanks(json!({
        "job_type": plan.job_graph.job_type,
        "nodes": nodes.collect::<Map<_, _>>(),
        "edges": edges.collect::<Vec<_>>(),
        "vertices": vertices.collect::<Map<_, _>>(),
    }))
}

fn vertex_facts(vertex: &JobVertex, name: impl Fn(NodeId) -> String) -> Value {
    let indices = |operators: &[OperatorConfig]| -> Vec<_> {
        operators
            .iter()
            .map(|each| json!({ "node": each.name, "index": each.chain_index }))
            .collect()
    };
    let data_sets = vertex.data_sets.iter().filter(|it| it.shared_with.is_none()).map(|data_set| {
        let readers = vertex.data_sets.iter().filter(|it| it.shared_with.unwrap_or(it.consumer.edge) == data_set.consumer.edge);
        let consumers = readers.map(|it| {
            let edge = it.consumer;
            json!({ "vertex": name(edge.edge.to), "pattern": edge.pattern, "ship": edge.partitioner.name() })
        });
        json!({ "producer": name(data_set.producer), "type": data_set.result_type, "consumers": consumers.collect::<Vec<_>>() })
    });
    json!({
        "id": vertex.id,
        "name": vertex.name,
        "parallelism": vertex.parallelism,
        "max_parallelism": vertex.max_parallelism,
        "slot_group": vertex.slot_sharing_group,
        "sorted": vertex.sorted.then_some(true),
        "operators": indices(&vertex.operators),
        "chained_sources": indices(&vertex.chained_sources),
        "data_sets": data_sets.collect::<Vec<_>>(),
    })
}

/// The recordings leave out nulls and empty lists.
fn without_blanks(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_blanks).collect(),
        Value::Object(fields) => (fields.into_iter())
            .filter(|(_, value)| !value.is_null() && *value != json!([]))
            .map(|(key, value)| (key, without_blanks(value)))
            .collect(),
        other => other,
    }
}
