//! Random small jobs, each as source code for the compiler and as a topology for the planner.

use std::fmt::Write;

use chainfuse::__private::plan::{Input, Settings, Topology, Transformation};
use chainfuse::ChainingStrategy::{ALWAYS, HEAD, HEAD_WITH_SOURCES, NEVER};
use chainfuse::plan::{NodeId, NodeKind, Partitioner};
use fastrand::Rng;

const HASH: &str = "0123456789abcdef0123456789abcdef";

pub struct Generated {
    /// The whole job, on one line.
    pub source: String,
    pub topology: Topology,
    pub settings: Settings,
    /// Whether it has something that docs/compile-errors.md leaves to start-up.
    pub hides_facts: bool,
}

struct Stream {
    code: String,
    edges: Vec<Input>,
    /// Whether a method has set an option anywhere before it.
    has_overrides: bool,
    forked: bool,
}

pub fn generate(seed: u64) -> Generated {
    let mut random = Rng::with_seed(seed);
    let mut settings = Settings::default();
    (settings.parallelism, settings.chaining) = (random.usize(1..=2) * 2, random.usize(..12) > 0);
    let mut generator = Generator {
        random,
        body: String::new(),
        topology: Topology::new("job"),
        hides_facts: false,
    };
    for _ in 0..generator.random.usize(1..=2) {
        let stream = generator.stream(2);
        let end = generator.end(&stream).code;
        let statement = match generator.random.usize(..6) {
            0 => format!("if true {{ {end}; }}"),
            1 => format!("match 0 {{ 0 => {{ {end}; }} _ => {{}} }}"),
            _ => format!("{end};"),
        };
        generator.body += &statement;
    }
    let Generator { body, topology, hides_facts, .. } = generator;
    let options =
        format!("parallelism = {}, chaining = {}", settings.parallelism, settings.chaining);
    Generated {
        source: format!("#[job({options})] fn job{seed}(env: &Env) {{ {body} }}"),
        topology,
        settings,
        hides_facts,
    }
}

struct Generator {
    random: Rng,
    body: String,
    topology: Topology,
    hides_facts: bool,
}

impl Generator {
    fn stream(&mut self, depth: usize) -> Stream {
        let node = self.node(NodeKind::Source, "numbers", &[]);
        let mut stream = self.configured("env.source(numbers())".to_owned(), node, &[]);
        for _ in 0..self.random.usize(..=2 * depth) {
            stream = self.step(stream, depth);
            if self.random.usize(..4) == 0 {
                let name = format!("s{}", self.body.len());
                write!(self.body, "let {name} = {}; ", stream.code).unwrap();
                stream.code = name;
            }
        }
        stream
    }

    fn step(&mut self, mut stream: Stream, depth: usize) -> Stream {
        let code = std::mem::take(&mut stream.code);
        match self.random.usize(..24) {
            0..=2 => {
                let (call, partitioner) = self.pick(&[
                    ("forward()", Partitioner::Forward),
                    ("forward()", Partitioner::Forward),
                    ("rebalance()", Partitioner::Rebalance),
                    ("key_by(|n| n)", Partitioner::Hash),
                    ("broadcast()", Partitioner::Broadcast),
                ]);
                stream.edges.iter_mut().for_each(|edge| edge.partitioner = Some(partitioner));
                Stream { code: format!("{code}.{call}"), ..stream }
            }
            3 | 4 => {
                let other = self.stream(depth - 1);
                stream.edges.extend(other.edges);
                let has_overrides = stream.has_overrides || other.has_overrides;
                Stream { code: format!("{code}.union({})", other.code), has_overrides, ..stream }
            }
            5 | 6 => {
                let other = self.stream(depth - 1);
                let node = self.node(NodeKind::Operator, "Merge", &[&stream, &other]);
                let merged = self.configured(
                    format!("{code}.connect({}).apply(Merge)", other.code),
                    node,
                    &[&stream, &other],
                );
                self.hides_facts |=
                    (stream.forked || other.forked) && self.topology[node].options.must_chain;
                merged
            }
            7 | 8 => {
                self.hides_facts |= stream.has_overrides;
                let (helper, operators) =
                    self.pick(&[("clean", &["parse", "fused"][..]), ("spread", &["four"])]);
                for name in operators {
                    stream.edges =
                        vec![Input::new(self.node(NodeKind::Operator, name, &[&stream]))];
                }
                stream.edges[0].partitioner =
                    (helper == "spread").then_some(Partitioner::Rebalance);
                Stream { code: format!("{helper}({code})"), ..stream }
            }
            9 => {
                self.hides_facts |= stream.has_overrides;
                stream.code.push_str("copy");
                Stream {
                    code: format!("{code}.branch(|copy| {})", self.end(&stream).code),
                    forked: true,
                    ..stream
                }
            }
            10 => {
                self.hides_facts = true;
                Stream { code: format!("{code}.boxed()"), ..stream }
            }
            _ => {
                let names = [
                    "fused", "fused", "plain", "plain", "head", "never", "reader", "two", "four",
                    "narrow", "gpu", "parse", "legacy",
                ];
                let name = self.pick(&names);
                let node = self.node(NodeKind::Operator, name, &[&stream]);
                self.configured(format!("{code}.apply({name}())"), node, &[&stream])
            }
        }
    }

    fn end(&mut self, stream: &Stream) -> Stream {
        let node = self.node(NodeKind::Sink, "print", &[stream]);
        self.configured(format!("{}.sink(print())", stream.code), node, &[stream])
    }

    /// Adds a node with the options that this crate's operator of that name has.
    fn node(&mut self, kind: NodeKind, name: &str, inputs: &[&Stream]) -> NodeId {
        let mut node = Transformation::new(kind, name);
        node.inputs = inputs.iter().map(|input| input.edges.clone()).collect();
        let options = &mut node.options;
        match name {
            "fused" => options.must_chain = true,
            "head" => options.chain = Some(HEAD),
            "never" => options.chain = Some(NEVER),
            "reader" => options.chain = Some(HEAD_WITH_SOURCES),
            "two" => options.parallelism = Some(2),
            "four" => options.parallelism = Some(4),
            "narrow" => options.max_parallelism = Some(3),
            "gpu" => options.slot_sharing_group = Some("gpu".to_owned()),
            "parse" => options.uid = Some("parse".to_owned()),
            "legacy" => options.uid_hash = Some(HASH.to_owned()),
            _ => {}
        }
        self.topology.add(node)
    }

    /// Perhaps sets some options of `node` by method.
    fn configured(&mut self, mut code: String, node: NodeId, inputs: &[&Stream]) -> Stream {
        let mut has_overrides = inputs.iter().any(|input| input.has_overrides);
        while self.random.usize(..5) == 0 {
            let (number, strategy) = (
                self.pick(&[2, 2, 2, 4, 4, 4, 1, 0]),
                self.pick(&[ALWAYS, HEAD, NEVER, HEAD_WITH_SOURCES]),
            );
            let (uid, group) =
                (self.pick(&["a", "b", "c", "d", "parse", ""]), self.pick(&["gpu", "default"]));
            let options = &mut self.topology[node].options;
            let call = match self.random.usize(..12) {
                0 | 1 => format!(".parallelism({})", options.parallelism.insert(number)),
                2 => format!(".max_parallelism({})", options.max_parallelism.insert(2 * number)),
                3 | 4 => format!(".chain({})", options.chain.insert(strategy).name()),
                5 | 6 => format!(".uid({:?})", options.uid.insert(uid.to_owned())),
                7 => format!(".uid_hash({:?})", options.uid_hash.insert(HASH.to_uppercase())),
                8 => format!(
                    ".slot_sharing_group({:?})",
                    options.slot_sharing_group.insert(group.to_owned())
                ),
                9 => {
                    self.hides_facts = true;
                    format!(".parallelism(0 + {})", options.parallelism.insert(number))
                }
                _ => {
                    options.must_chain = true;
                    ".must_chain()".to_owned()
                }
            };
            code += &call;
            has_overrides = true;
        }
        Stream { code, edges: vec![Input::new(node)], has_overrides, forked: false }
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }
}
