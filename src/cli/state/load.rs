//! `state load`: the lines of a dump as a savepoint, checked against the types of this build.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use chainfuse_core::codec::Encoder;
use chainfuse_core::plan::OperatorId;
use chainfuse_core::snapshot::{DeclaredState, StoredOperator};
use chainfuse_core::spill::Spill;
use chainfuse_core::state::Loader;
use chainfuse_core::{Timestamp, location};
use chainfuse_runtime::remote::open_spill;
use clap::ArgMatches;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::Shaped;
use super::{find, save};
use crate::checkpoint::Checkpoint;
use crate::cli::check::show_fates;
use crate::cli::flags::value;
use crate::{Config, Job, Result};

/// The memory in which entries are sorted, unless `--state-memory` says otherwise.
const MEMORY: u64 = 256 << 20;

/// One line of a dump. A line that is written by hand may leave out what does not apply.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry<'a> {
    uid: Option<String>,
    id: Option<OperatorId>,
    state: String,
    #[serde(default)]
    subtask: u16,
    watermark: Option<Timestamp>,
    #[serde(default)]
    ended: bool,
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    #[serde(borrow)]
    index: Option<&'a RawValue>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
}

/// The operators that are being loaded.
struct Loading<'a> {
    /// Those of the job that have state, as they are in the old savepoint but for their types.
    planned: Vec<StoredOperator>,
    declared: HashMap<OperatorId, &'a [DeclaredState]>,
    /// The one that `--operator` names.
    only: Option<OperatorId>,
    loaders: HashMap<OperatorId, Loader>,
    /// The sources that had read all their input.
    ended: HashSet<OperatorId>,
    spill: Spill,
}

pub fn load(job: &Job, config: &Config, matches: &ArgMatches) -> Result<()> {
    let path = |flag| value::<PathBuf>(matches, flag);
    let empty = || Ok(Checkpoint::new(&job.program().topology.name, Vec::new()));
    let mut savepoint = path("from").map_or_else(empty, Checkpoint::open)?;
    let mut loading = Loading::new(job, config, &savepoint, matches)?;
    loading.read(path("entries"))?;

    let (Loading { planned, mut loaders, ended, .. }, operators) =
        (loading, savepoint.operators_mut());
    // Where the sources go on, so do the operators and sinks that held nothing.
    let goes_on = operators.is_empty()
        && planned.iter().any(|it| is_source(it) && loaders.contains_key(&it.id));
    for mut operator in planned {
        if let Some(loader) = loaders.remove(&operator.id) {
            operators.retain(|old| old.id != operator.id);
            let mut loaded = loader.finish()?;
            loaded.subtasks.iter_mut().for_each(|it| it.finished |= ended.contains(&operator.id));
            operators.push(loaded);
        } else if goes_on && !is_source(&operator) {
            operator.subtasks.resize_with(1, Default::default);
            operators.push(operator);
        }
    }
    let fates = job.check_from(&savepoint, config)?;
    save(savepoint, &path("to").unwrap_or_default())?;
    show_fates(&fates)
}

fn is_source(operator: &StoredOperator) -> bool {
    operator.states.iter().any(|state| state.kind == "source positions")
}

impl<'a> Loading<'a> {
    fn new(job: &'a Job, config: &Config, old: &Checkpoint, matches: &ArgMatches) -> Result<Self> {
        let (graph, mut planned, mut declared) =
            (job.plan_from(old, config)?, Vec::new(), HashMap::new());
        for (vertex, operator) in graph.operators().filter(|(_, it)| !it.states.is_empty()) {
            let mut new = StoredOperator::planned(vertex, operator);
            if let Some(old) = old.operators().iter().find(|old| old.id == new.id) {
                new.subtasks.clone_from(&old.subtasks);
            }
            new.is_committed = old.operators().iter().any(|it| it.is_committed);
            declared.insert(new.id, job.program().states(operator.node));
            planned.push(new);
        }
        let only = value::<String>(matches, "operator")
            .map(|it| find(&planned, &it, "operator with state"));
        let memory = value(matches, "state-memory").or(Some(MEMORY));
        let spill = open_spill(memory, value::<PathBuf>(matches, "state-dir").as_deref())?;
        Ok(Self {
            planned,
            declared,
            only: only.transpose()?,
            loaders: HashMap::new(),
            ended: HashSet::new(),
            spill,
        })
    }

    /// Takes all the lines of the file at `path`, or of standard input.
    fn read(&mut self, path: Option<PathBuf>) -> Result<()> {
        let name = path.as_ref().map_or("standard input".to_owned(), |it| it.display().to_string());
        let input: Box<dyn Read> = match path.map(|it| File::open(location::resolve(&it))) {
            Some(file) => Box::new(file.map_err(|error| format!("cannot read {name}: {error}"))?),
            None => Box::new(io::stdin().lock()),
        };
        for (line, number) in BufReader::new(input).lines().zip(1..) {
            let added = line
                .map_err(Into::into)
                .and_then(|it| self.add(it.trim_start_matches('\u{feff}'), number));
            added.map_err(|error| format!("line {number} of {name}: {error}"))?;
        }
        if self.loaders.is_empty() {
            return Err(format!(
                "{name} has no entry to load\nhelp: `state drop` removes the state of an operator"
            )
            .into());
        }
        Ok(())
    }

    fn add(&mut self, line: &str, number: u64) -> Result<()> {
        if line.trim().is_empty() {
            return Ok(());
        }
        let entry: Entry<'_> = serde_json::from_str(line).map_err(|error| {
            format!(
                "it is no entry of a dump: {}",
                error.to_string().replace(" at line 1 column", " at column")
            )
        })?;
        let name = entry.uid.or(entry.id.map(|id| id.to_string())).ok_or("it has no `uid`")?;
        let found = find(&self.planned, &name, "operator with state");
        if self.only.is_some() && self.only.as_ref() != found.as_ref().ok() {
            return Ok(());
        }
        let id = found?;
        self.ended.extend(entry.ended.then_some(id));
        let operator =
            self.planned.iter().find(|it| it.id == id).ok_or("its operator is unknown")?;
        let Some((position, state)) =
            operator.states.iter().enumerate().find(|(_, it)| it.name == entry.state)
        else {
            let names: Vec<_> = operator.states.iter().map(|it| &it.name).collect();
            return Err(format!(
                "{name:?} has no state {:?}; its states are {names:?}",
                entry.state
            )
            .into());
        };
        let mut encoder = Encoder::default();
        for (json, shape) in
            [(entry.key, &state.key), (entry.index, &state.index), (entry.value, &state.value)]
        {
            encoder.write(&Shaped::new(json, shape))?;
        }
        let new = || Loader::new(operator.clone(), self.declared[&id], &*self.spill.disk);
        let loader = self.loaders.entry(id).or_insert_with(new);
        let added = loader.add(
            (position, &encoder.into_bytes()),
            (entry.subtask.into(), entry.watermark),
            number,
        );
        Ok(added.map_err(|error| {
            format!(
                "it does not fit the state {:?} of {name:?}: {error}\nhelp: its key is `{}`, its index `{}` and its value `{}`",
                state.name, state.key, state.index, state.value
            )
        })?)
    }
}
