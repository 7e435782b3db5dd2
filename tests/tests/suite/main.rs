//! Chainfuse through its public API, with real threads, files, sockets and processes.

mod checkpoints;
mod cli;
mod event_time;
mod examples;
mod explain;
mod failure;
mod file_sink;
mod files;
mod formats;
mod keys;
mod latency;
mod nexmark;
mod operators;
mod plan_conformance;
mod plan_formats;
mod plan_scale;
mod random_topologies;
mod refusals;
mod sketches;
mod sockets;
mod state;
mod support;
mod time_conformance;
mod topologies;
mod typed_plans;
mod windows;
