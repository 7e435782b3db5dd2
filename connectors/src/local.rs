//! Connectors that work only in the process that their user started.

use chainfuse_core::Result;
use chainfuse_core::Setup;

/// Refuses `connector` on a cluster, where it would reach nobody.
pub fn require_local(connector: &str, setup: &Setup) -> Result<()> {
    if setup.is_remote() {
        return Err(format!(
            "a job on a cluster has no {connector}\nhelp: use files or Kafka instead"
        )
        .into());
    }
    Ok(())
}
