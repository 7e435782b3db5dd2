//! The attributes of Chainfuse. Use them through the `chainfuse` crate.
//!
//! Each is parsed into a model that keeps the user's syntax for its spans, validated, and only then
//! expanded. Whatever goes wrong, the item is emitted again so that editors keep working.

mod diagnostic;
mod job;
mod operator;
mod options;
mod syntax;

use proc_macro::TokenStream;

/// Turns a function or an `impl` block into an operator.
///
/// A function becomes the constructor of its operator: `split()`, or `scale(3)` if it has
/// `#[param]` arguments. Its signature decides the kind.
///
/// | Signature | Kind | Used with |
/// | --- | --- | --- |
/// | `fn() -> impl Iterator<Item = U>` | source, read once | `env.source` |
/// | `fn(Subtask) -> impl Iterator<Item = U>` | source, read by every subtask | `env.source` |
/// | `fn(T) -> U` | map | `apply` |
/// | `fn(&T) -> bool` | filter | `apply` |
/// | `fn(T) -> Option<U>` | filter-map | `apply` |
/// | `fn(T, &mut impl Emit<U>)`, `fn(T) -> impl Iterator<Item = U>` | flat-map | `apply` |
/// | `fn(&mut T, T)` | reduce | `apply`, after `key_by` or `window` |
/// | `fn(Window, &[T], &mut impl Emit<U>)` | whole-window function | `apply`, after `window` |
/// | `async fn(&T) -> U` | async map, with the feature `async` | `apply` |
/// | `async fn(T)` | async sink, with that feature | `sink` |
/// | `fn(T)` | sink | `sink` |
///
/// A record may be taken as `&T`. A return type named `Result` keeps the kind, and its `Err` fails
/// the job.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[operator(uid = "scale", chain = ALWAYS)]
/// fn scale(n: u64, #[param] factor: u64) -> u64 {
///     n * factor
/// }
///
/// let scaled = collect();
/// Job::build("scale", |env| {
///     env.source(iter([1, 2])).apply(scale(3)).sink(scaled.clone());
/// })?
/// .run(Config::new().parallelism(1))?;
/// assert_eq!(scaled.take(), [3, 6]);
/// # Ok::<(), chainfuse::Error>(())
/// ```
///
/// # Extra arguments
///
/// - `#[param] p: P` is an argument of the constructor, and `Clone + Send`. It is cloned for each
///   call. Take `&P` to borrow the subtask's copy instead, or `&mut P` to change it.
/// - `#[side] name: &mut impl Emit<S>` is a side output, which `split_sides` returns as a stream.
/// - `#[state] name: &mut Value<V>`, `List<V>`, `Map<K, V>` or `SortedMap<K, V>` is state for the current key.
///   `#[state(ttl = DAY)]` lets it expire by the clock, and `#[state(ttl = DAY, event_time)]` in event time. The length
///   is evaluated as a subtask opens, and may use `self` or a `#[param]`.
///   `SubtaskList<V>` and `Broadcast<K, V>` have no key.
///   Methods share state by its name, which is the argument's or that of `#[state(name = "..")]`.
///   `#[state(version = 2, from(1 = Old))]` converts what an earlier build stored, with `From<Old>`.
/// - `#[key] key: &K` is the current key, and `&Context` has the current times.
/// - `&mut EventTimers` and `&mut ProcessingTimers` set timers, which call the `impl` block's
///   `#[timer(event_time)]` and `#[timer(processing_time)]` methods with a `Timestamp`.
///
/// # `impl` blocks
///
/// Each `#[input]` method takes one input, in order, and has one of the signatures above, with or
/// without `&self` or `&mut self`. The value itself is the operator, and is cloned for each subtask,
/// unless an `#[open]` function creates it; that function then becomes the constructor. `#[finish]`
/// runs when the input has ended and may emit. `#[close]` runs however the job ends. A sink that
/// buffers needs `#[flush]`, which runs when its task is idle and before each checkpoint.
///
/// ```
/// # use chainfuse::prelude::*;
/// # use std::{fs::File, io::{BufWriter, Write}};
/// struct Save(BufWriter<File>);
///
/// #[operator(uid = "save")]
/// impl Save {
///     #[open]
///     fn to(#[param] prefix: &str, setup: &Setup) -> Result<Self> {
///         let path = format!("{prefix}-{}.txt", setup.subtask().index());
///         Ok(Self(BufWriter::new(File::options().create(true).append(true).open(path)?)))
///     }
///
///     #[input]
///     fn write(&mut self, line: &str) -> std::io::Result<()> {
///         writeln!(self.0, "{line}")
///     }
///
///     #[flush]
///     fn flush(&mut self) -> std::io::Result<()> {
///         self.0.flush()
///     }
/// }
///
/// #[job]
/// fn save(env: &Env) {
///     env.source(stdin_text()).sink(Save::to("part"));
/// }
/// ```
///
/// # Options
///
/// | Option | Meaning |
/// | --- | --- |
/// | `name = ".."` | its name in plans and errors; by default that of the function or the type |
/// | `uid = ".."` | the identity that its state is stored under |
/// | `uid_hash = ".."` | an earlier operator id whose state it claims, as 32 hex digits |
/// | `chain = ..` | `ALWAYS`, `HEAD`, `NEVER` or `HEAD_WITH_SOURCES` |
/// | `must_chain` | it is an error wherever it is not fused to its input |
/// | `parallelism = N` | its number of subtasks |
/// | `max_parallelism = N` | its number of key groups, from 1 to 32768 |
/// | `slot_sharing_group = ".."` | the group whose slots it shares |
/// | `map` | the return value is data, even if it is a `bool`, an `Option` or a `Result` |
/// | `crate = path` | where to find a renamed `chainfuse` |
///
/// All but the last two can be overridden where the operator is used, by a method of that name.
#[proc_macro_attribute]
pub fn operator(options: TokenStream, item: TokenStream) -> TokenStream {
    operator::expand(&options.into(), item.into()).into()
}

/// Registers a function that describes a job, for `chainfuse::main` to find.
///
/// The function takes `&Env`, and optionally a `clap::Args` struct of its own flags. It returns
/// nothing or a `Result<(), E>`. Its doc comment is its help. It should only describe the job and
/// open nothing, because `plan` runs it too. The compiler checks its chains against the hints of
/// their operators.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[derive(clap::Args)]
/// struct Args {
///     /// The last number.
///     #[arg(long, default_value_t = 10)]
///     up_to: u64,
/// }
///
/// /// Prints the first squares.
/// #[job(parallelism = 2)]
/// fn squares(env: &Env, args: Args) {
///     env.source(iter(1..=args.up_to)).map(|n| n * n).sink(print());
/// }
///
/// // It is still a function, so a test can call it.
/// Job::build("squares", |env| squares(env, Args { up_to: 3 }))?.run(Config::new())?;
/// # Ok::<(), chainfuse::Error>(())
/// ```
///
/// | Option | Meaning |
/// | --- | --- |
/// | `name = ".."` | its name on the command line; by default that of the function |
/// | `parallelism = N` | for operators that have none; `--parallelism` overrides it |
/// | `max_parallelism = N` | for operators that have none; `--max-parallelism` overrides it |
/// | `chaining = false` | fuses nothing, like `--no-chaining` |
/// | `mode = batch` | runs stage by stage, like `--mode batch`; the default is `streaming` |
/// | `crate = path` | where to find a renamed `chainfuse` |
#[proc_macro_attribute]
pub fn job(options: TokenStream, item: TokenStream) -> TokenStream {
    job::expand(options.into(), item.into()).into()
}
