//! The jobs that `#[job]` has registered anywhere in the program.

use clap::{ArgMatches, Command};

use crate::describe::Env;
use crate::{Error, Result};

/// One `#[job]` function.
#[derive(Debug)]
pub struct Registration {
    /// Its name on the command line.
    pub name: &'static str,
    /// The lines of its doc comment.
    pub docs: &'static [&'static str],
    /// The file and line that define it.
    pub location: (&'static str, u32),
    /// Adds its own flags to a command.
    pub flags: fn(Command) -> Command,
    /// Runs its body with the flags that were given.
    pub describe: fn(&Env, &ArgMatches) -> Result<()>,
}

impl Registration {
    /// Its doc comment, without the space after each `///`.
    pub fn help(&self) -> String {
        let lines = self.docs.iter().flat_map(|doc| doc.split('\n'));
        let lines: Vec<_> = lines.map(|line| line.strip_prefix(' ').unwrap_or(line)).collect();
        lines.join("\n").trim().to_owned()
    }
}

inventory::collect!(Registration);

pub use inventory::submit;

/// Every registered job, sorted by name. Two of one name are refused.
pub fn jobs() -> Result<Vec<&'static Registration>, Error> {
    let mut jobs: Vec<_> = inventory::iter::<Registration>().collect();
    jobs.sort_by_key(|job| (job.name, job.location));
    for pair in jobs.windows(2) {
        if let [first, second] = pair
            && first.name == second.name
        {
            let [(file, line), (other_file, other_line)] = [first.location, second.location];
            return Err(Error::setup(format!(
                "two jobs are named `{}`\nhelp: rename one with `#[job(name = \"..\")]`\n \
                 --> {file}:{line}\n --> {other_file}:{other_line}",
                first.name
            )));
        }
    }
    Ok(jobs)
}

/// The second argument of a job.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read from the command line",
    label = "a job's second argument holds its flags",
    note = "make it a struct with `#[derive(clap::Args)]`"
)]
pub trait JobArguments: Sized {
    /// How to declare and read the flags.
    const PARSER: Parser<Self>;
}

#[diagnostic::do_not_recommend]
impl<A: clap::Args> JobArguments for A {
    const PARSER: Parser<A> = Parser { flags: A::augment_args, read: A::from_arg_matches };
}

/// The flags of one type of arguments.
#[derive(Debug)]
pub struct Parser<A> {
    /// Adds them to a command.
    pub flags: fn(Command) -> Command,
    /// Reads them back.
    pub read: fn(&ArgMatches) -> Result<A, clap::Error>,
}
