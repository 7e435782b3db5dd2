//! Chainfuse through its public API, with real threads, files, sockets and processes.

mod cli;
mod examples;
mod explain;
mod failure;
mod files;
mod keys;
mod latency;
mod operators;
mod plan_conformance;
mod plan_formats;
mod plan_scale;
mod random_topologies;
mod refusals;
mod sockets;
mod support;
mod topologies;
mod typed_plans;
mod windows;
