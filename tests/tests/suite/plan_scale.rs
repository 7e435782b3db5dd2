//! Very large jobs, on a small stack.

use std::thread;

use chainfuse::plan::{Format, Graph, explain, render};
use chainfuse::prelude::*;

use crate::support::{at, job, run};

const OPERATORS: usize = 10_000;

fn on_small_stack(test: impl FnOnce() + Send + 'static) {
    thread::Builder::new().stack_size(256 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_long_row_is_planned_shown_and_run() {
    on_small_stack(|| {
        let total = collect();
        let job = job(|env| {
            let row = (0..OPERATORS)
                .fold(env.source(iter([0])).boxed(), |row, _| row.map(|n| n + 1).boxed());
            row.sink(total.clone());
        });
        let plan = job.plan(&at(1)).unwrap();
        assert_eq!(plan.job_graph.vertices[0].operators[0].chain_index, OPERATORS + 2);
        assert_eq!(explain(&plan).matches(": fused").count(), OPERATORS + 1);
        assert_eq!(
            render(&plan, Graph::Job, Format::Dot).unwrap().matches(" -> ").count(),
            OPERATORS + 1
        );
        job.run(at(1)).unwrap();
        assert_eq!(total.take(), [OPERATORS]);
    });
}

#[test]
fn a_long_row_that_is_cut_is_planned_and_refused_as_too_many_threads() {
    on_small_stack(|| {
        let job = job(|env| {
            (0..OPERATORS)
                .fold(env.source(iter([0])).boxed(), |row, _| row.map(|n| n + 1).boxed())
                .sink(print());
        });
        let config = at(1).chaining(false);
        assert_eq!(job.plan(&config).unwrap().job_graph.vertices.len(), OPERATORS + 2);
        crate::support::assert_contains(
            job.run(config).unwrap_err(),
            "has 10002 subtasks, and one process runs at most 10000",
        );
    });
}

#[test]
fn a_wide_fan_out_and_in_is_planned_and_run() {
    on_small_stack(|| {
        let all = collect();
        let job = job(|env| {
            let source = env.source(iter([0])).boxed();
            let ways = (0..OPERATORS).map(|way| source.clone().map(move |n| n + way).boxed());
            ways.reduce(|all, way| all.union(way).boxed()).unwrap().sink(all.clone());
        });
        assert_eq!(job.plan(&at(1)).unwrap().job_graph.vertices[1].inputs.len(), OPERATORS);
        run(job, at(1)).unwrap();
        assert_eq!(all.take().into_iter().sum::<usize>(), OPERATORS * (OPERATORS - 1) / 2);
    });
}
