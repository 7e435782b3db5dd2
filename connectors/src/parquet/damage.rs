//! The errors and panics of the `parquet` crate, as the causes that users can act on.

use std::cell::Cell;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use parquet::errors::ParquetError;

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Why a part of a file cannot be decoded.
pub enum Damage {
    Checksum,
    Malformed,
    /// The file may be sound, and the machine failed to read it.
    Io(io::Error),
}

impl Damage {
    /// A sentence about `part`, such as "its footer".
    pub fn of(self, part: &str) -> String {
        match self {
            Self::Checksum => {
                format!("it is damaged: a page of {part} does not match its checksum")
            }
            Self::Malformed => format!(
                "{part} cannot be decoded, so it is damaged, or uses a feature such as encryption"
            ),
            Self::Io(error) => error.to_string(),
        }
    }
}

/// Calls the decoders of the `parquet` crate, which panic on some damaged input.
///
/// Such a panic is no bug of the job, so it is not printed. Any other goes to the hook that was set.
pub fn decoding<T>(decode: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Damage> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let outer = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                outer(panic);
            }
        }));
    });
    IS_DECODING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    outcome.map_err(|_| Damage::Malformed)?.map_err(|error| {
        tracing::debug!("the Parquet decoder failed: {error}");
        match error {
            ParquetError::General(message) if message.contains("CRC") => Damage::Checksum,
            ParquetError::External(cause) => match cause.downcast::<io::Error>() {
                Ok(error) if error.raw_os_error().is_some() => Damage::Io(*error),
                _ => Damage::Malformed,
            },
            _ => Damage::Malformed,
        }
    })
}
