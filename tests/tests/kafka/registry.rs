//! The stand-in for a schema registry in `registry.py`.

use std::process::Child;

use chainfuse::prelude::*;

use crate::broker::shared_file;
use crate::support::{start, stdout_lines};

pub const PASSWORD: &str = "p@ss/w:rd#";

pub struct MockRegistry {
    pub url: String,
    process: Child,
}

impl MockRegistry {
    pub fn start() -> Self {
        Self::with("http", &[])
    }

    /// One with TLS and the shared broker's certificate, for the users `writer` and `reader`.
    pub fn secure() -> Self {
        Self::with("https", &[&shared_file("certificate.pem"), &shared_file("key.pem")])
    }

    fn with(scheme: &str, arguments: &[&str]) -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/registry.py");
        let mut process = start("python3", &[&[script], arguments].concat());
        let port = stdout_lines(&mut process).recv().unwrap();
        Self { url: format!("{scheme}://127.0.0.1:{port}"), process }
    }

    pub fn client(&self) -> SchemaRegistry {
        SchemaRegistry::new(&self.url)
    }

    /// Has so many of the next requests fail, and returns how often a schema has been fetched.
    pub fn fail(&self, requests: u32) -> u32 {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let mut answer = agent.get(format!("{}/mock/{requests}", self.url)).call().unwrap();
        answer.body_mut().read_to_string().unwrap().parse().unwrap()
    }
}

impl Drop for MockRegistry {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
