//! The check for connectors that work only in the process that their user started.

use chainfuse_core::Result;
use chainfuse_core::Setup;

/// Fails on a cluster, where `connector` would not reach the user's process.
pub fn require_local(connector: &str, setup: &Setup) -> Result<()> {
    if setup.is_remote() {
        return Err(format!(
            "a job on a cluster has no {connector}\nhelp: use files or Kafka instead"
        )
        .into());
    }
    Ok(())
}
