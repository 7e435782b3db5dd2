//! Refuses a `CHAINFUSE_` variable that no flag reads, since a misspelt setting would be ignored in silence.

use std::collections::BTreeSet;
use std::env;

use chainfuse_core::describe::registry::Registration;
use clap::Command;
use clap::error::ErrorKind;

use super::flags::{self, PREFIX};

/// One environment may serve several commands and jobs, so the variables of all of them are known.
pub fn check(jobs: &[&Registration]) -> Result<(), clap::Error> {
    let names = env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    let given: BTreeSet<_> = names.filter(|name| name.starts_with(PREFIX)).collect();
    if given.is_empty() {
        return Ok(());
    }
    let of_job = |job: &&Registration| {
        (job.flags)(Command::new("job")).get_arguments().cloned().collect::<Vec<_>>()
    };
    let flags = flags::all().into_iter().chain(jobs.iter().flat_map(of_job));
    let known: BTreeSet<_> =
        flags.filter_map(|flag| Some(flag.get_env()?.to_str()?.to_owned())).collect();
    let Some(unknown) = given.difference(&known).find(|name| !is_service_link(name, &given)) else {
        return Ok(());
    };
    let likeness = |name: &&String| {
        strsim::jaro_winkler(&unknown[PREFIX.len()..].to_uppercase(), &name[PREFIX.len()..])
    };
    let nearest = (known.iter().filter(|name| name.starts_with(PREFIX)))
        .max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
    let help =
        nearest.map(|name| format!("help: the nearest name is {name}\n")).unwrap_or_default();
    let problem = format!("the environment variable {} is unknown\n{help}", unknown.escape_debug());
    Err(clap::Error::raw(ErrorKind::UnknownArgument, problem))
}

/// Whether Kubernetes has set `name`, as it does in every pod for a service whose name starts with `chainfuse`.
fn is_service_link(name: &str, given: &BTreeSet<String>) -> bool {
    let services = given.iter().filter_map(|host| host.strip_suffix("_SERVICE_HOST"));
    let mut rests = services.filter_map(|service| name.strip_prefix(service));
    rests.any(|rest| rest.starts_with("_SERVICE_") || rest.starts_with("_PORT"))
}
