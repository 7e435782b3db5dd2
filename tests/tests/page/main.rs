//! The pages and the routes of `--ui`. It needs `chromedriver`, and a `python3` with `prometheus_client`.

mod browser;
mod live;
mod pages;
mod routes;
mod served;
#[allow(dead_code, reason = "it serves the whole suite")]
#[path = "../suite/support.rs"]
mod support;

const WATCHED_JOBS: &str = env!("CARGO_BIN_EXE_watched-jobs");
