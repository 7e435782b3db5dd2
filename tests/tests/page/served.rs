//! A job that runs with `--ui`.

use std::io::{self, BufRead, BufReader, Write};
use std::process::Child;
use std::thread;

use serde_json::Value;
use ureq::Agent;

use crate::WATCHED_JOBS;
use crate::support::{DEADLINE, Sandbox};

pub fn agent() -> Agent {
    let config = Agent::config_builder().proxy(None).http_status_as_error(false);
    config.timeout_global(Some(DEADLINE)).build().into()
}

pub struct Served {
    pub url: String,
    pub process: Child,
    _sandbox: Sandbox,
}

impl Served {
    pub fn start(arguments: &str) -> Self {
        Self::at("0", arguments)
    }

    pub fn at(address: &str, arguments: &str) -> Self {
        let sandbox = Sandbox::new(WATCHED_JOBS);
        let mut process = sandbox.start(&format!("run {arguments} --ui {address}"));
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
        let url = log.find_map(|line| Some(line.split_once("page is at ")?.1.to_owned())).unwrap();
        let mut stdout = process.stdout.take().unwrap();
        thread::spawn(move || log.count());
        thread::spawn(move || io::copy(&mut stdout, &mut io::sink()));
        Self { url, process, _sandbox: sandbox }
    }

    pub fn write(&mut self, text: &str) {
        self.process.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        let mut response = agent().get(format!("{}{path}", self.url)).call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    pub fn status(&self) -> Value {
        self.get("/status").1.parse().unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
