//! The error of a job, and the errors that operators may return.

use std::fmt;

use crate::rules::Rule;

/// Any error that an operator or a connector returns.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A `Result` whose error defaults to [`BoxError`], so that `?` takes any error.
pub type Result<T, E = BoxError> = std::result::Result<T, E>;

/// Why a job was refused or why it failed.
///
/// The message is complete: it names the operator and includes the operator's own error.
///
/// ```
/// # use chainfuse::{ErrorKind, prelude::*};
/// #[operator(uid = "parse")]
/// fn parse(text: String) -> Result<u8, std::num::ParseIntError> {
///     text.parse()
/// }
///
/// let job = Job::build("numbers", |env| {
///     env.source(iter(["x".to_owned()])).apply(parse()).sink(print());
/// })?;
/// let error = job.run(Config::new().parallelism(1)).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Failed);
/// assert_eq!((error.operator(), error.uid(), error.subtask()), (Some("parse"), Some("parse"), Some(0)));
/// assert!(error.downcast_ref::<std::num::ParseIntError>().is_some());
/// # Ok::<(), chainfuse::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("{self}")]
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    culprit: Option<Culprit>,
    cause: BoxError,
    note: Option<String>,
}

/// The kinds of [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The job breaks a rule of planning. Of several broken rules, this is the first.
    Refused(Rule),
    /// The job could not be started as it was described or configured.
    Setup,
    /// An operator or a connector returned an error.
    Failed,
    /// An operator or a connector panicked.
    Panicked,
    /// A checkpoint could not be written or read, or does not fit the job.
    Checkpoint,
    /// A run over bounded input was interrupted and could store no state, so it published nothing.
    Interrupted,
}

/// The operator that an error is blamed on.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct Culprit {
    pub name: String,
    pub uid: Option<String>,
    pub subtask: Option<usize>,
}

impl Error {
    #[doc(hidden)]
    #[cold]
    pub fn new(kind: ErrorKind, cause: impl Into<BoxError>) -> Self {
        Self(Box::new(Details { kind, culprit: None, cause: cause.into(), note: None }))
    }

    #[doc(hidden)]
    pub fn setup(cause: impl Into<BoxError>) -> Self {
        Self::new(ErrorKind::Setup, cause)
    }

    #[doc(hidden)]
    #[must_use]
    pub fn blame(mut self, culprit: Culprit) -> Self {
        self.0.culprit = Some(culprit);
        self
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_note(mut self, note: String) -> Self {
        self.0.note = Some(note);
        self
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The name of the operator that failed.
    pub fn operator(&self) -> Option<&str> {
        Some(&self.0.culprit.as_ref()?.name)
    }

    /// The uid of the operator that failed, if it has one.
    pub fn uid(&self) -> Option<&str> {
        self.0.culprit.as_ref()?.uid.as_deref()
    }

    /// The index, from 0, of the subtask that failed.
    pub fn subtask(&self) -> Option<usize> {
        self.0.culprit.as_ref()?.subtask
    }

    /// The error that the operator returned, if it is an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.cause.downcast_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(culprit) = &self.0.culprit {
            let verb = if self.0.kind == ErrorKind::Panicked { "panicked" } else { "failed" };
            write!(f, "{culprit} {verb}: ")?;
        }
        write!(f, "{}", self.0.cause)?;
        std::iter::successors(self.0.cause.source(), |cause| cause.source())
            .try_for_each(|cause| write!(f, ": {cause}"))?;
        let label = |note: &str| if note.starts_with("help: ") { "" } else { "note: " };
        self.0.note.iter().try_for_each(|note| write!(f, "\n{}{note}", label(note)))
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Culprit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "operator `{}`", self.name)?;
        match (&self.uid, self.subtask) {
            (Some(uid), Some(subtask)) => write!(f, " (uid {uid:?}, subtask {subtask})"),
            (Some(uid), None) => write!(f, " (uid {uid:?})"),
            (None, Some(subtask)) => write!(f, " (subtask {subtask})"),
            (None, None) => Ok(()),
        }
    }
}

/// Why some text is not a [`Timestamp`](crate::Timestamp), a time zone or an operator id.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(pub(crate) String);

/// Boxes the error of an operator's result.
#[doc(hidden)]
#[inline(always)]
pub fn box_error<T, E: OperatorError>(result: Result<T, E>) -> Result<T> {
    result.map_err(E::boxed)
}

/// What an operator may fail with.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "an operator cannot fail with `{Self}`",
    label = "the error must be `std::error::Error + Send + Sync`, a `BoxError` or a string",
    note = "return the prelude's `Result<T>`, whose `?` takes any such error",
    note = "or convert it with `.map_err(..)`, or keep the `Result` as data with `#[operator(map)]`"
)]
pub trait OperatorError {
    fn boxed(self) -> BoxError;
}

#[diagnostic::do_not_recommend]
impl<E: Into<BoxError>> OperatorError for E {
    #[cold]
    fn boxed(self) -> BoxError {
        self.into()
    }
}
