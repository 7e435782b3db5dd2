//! The errors of the client in words of our own. Its messages have the endpoint, and may have the access key.

use std::error::Error as _;
use std::io::{self, ErrorKind};

use object_store::Error;
use object_store::client::{HttpError, HttpErrorKind};

const CREDENTIALS: &str =
    "\nhelp: check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION, and what they allow";
const ENDPOINT: &str =
    "\nhelp: check AWS_ENDPOINT_URL and AWS_REGION, and that there are credentials";

pub struct Failure {
    kind: ErrorKind,
    cause: String,
    help: &'static str,
}

impl Failure {
    pub fn of(error: &Error) -> Self {
        // The client keeps the status and the body of a response only in its message.
        let text = error.to_string();
        let after = |start| {
            text.split_once(start)
                .map(|(_, rest)| rest.split(|it: char| !it.is_ascii_alphanumeric()))
        };
        let code = after("<Code>").and_then(|mut words| words.next());
        let status = after("status code: ").and_then(|mut words| words.next()?.parse::<u16>().ok());
        let transport = std::iter::successors(error.source(), |&it| it.source())
            .find_map(|it| it.downcast_ref::<HttpError>());
        let answer = [status.map(|it| it.to_string()).as_deref(), code]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ");
        let answered = format!("the server answers {answer}");
        let new = |kind, cause: &str, help| Self { kind, cause: cause.to_owned(), help };
        match (error, transport.map(HttpError::kind), status) {
            _ if code == Some("NoSuchBucket") => {
                new(ErrorKind::InvalidInput, "there is no such bucket", "")
            }
            (Error::NotFound { .. }, ..) => new(ErrorKind::NotFound, "there is no such object", ""),
            (Error::AlreadyExists { .. } | Error::Precondition { .. }, ..) => {
                new(ErrorKind::AlreadyExists, "another process has written it", "")
            }
            (Error::InvalidPath { source }, ..) => {
                new(ErrorKind::InvalidInput, &format!("a key cannot be used: {source}"), "")
            }
            (_, _, Some(401 | 403)) => new(ErrorKind::PermissionDenied, &answered, CREDENTIALS),
            (_, Some(HttpErrorKind::Connect), _) => {
                new(ErrorKind::TimedOut, "the server cannot be reached", ENDPOINT)
            }
            (_, Some(_), _) => {
                new(ErrorKind::TimedOut, "the connection has failed or timed out", ENDPOINT)
            }
            (_, _, Some(501)) => new(ErrorKind::Unsupported, &answered, ""),
            (_, _, Some(507)) => new(ErrorKind::StorageFull, &answered, ""),
            // MinIO and some proxies answer 499 to what they cut off as they shut down.
            (_, _, Some(408 | 429 | 499..)) => new(ErrorKind::TimedOut, &answered, ""),
            // A copy or the end of an upload can report these with the status 200.
            _ if matches!(code, Some("InternalError" | "SlowDown" | "RequestTimeout")) => {
                new(ErrorKind::TimedOut, &answered, "")
            }
            _ if answer.is_empty() => new(
                ErrorKind::InvalidInput,
                "the server redirects, or does not answer as S3 does",
                ENDPOINT,
            ),
            _ => new(ErrorKind::InvalidInput, &answered, ENDPOINT),
        }
    }

    pub fn may_pass(&self) -> bool {
        self.kind == ErrorKind::TimedOut
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }
}

impl From<Failure> for io::Error {
    fn from(Failure { kind, cause, help }: Failure) -> Self {
        Self::new(kind, cause + help)
    }
}
