//! Each key's records keep the order of their input, and the work is shared wherever it can be.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use chainfuse::plan::explain;
use chainfuse::prelude::*;

use super::{Event, Events, every_config, steady, text, time, within_a_second};
use crate::support::{
    Sandbox, Tag, assert_contains, at, folder, job, output, published, run, sorted, wait_until,
};

/// The values of each key, in the order in which they reach it.
fn histories(events: impl Stream<Item = Event>) -> BoxStream<(u32, Vec<u64>)> {
    let all = events.key_by(|event| &event.0).window(EndOfInput);
    all.fold(Vec::new(), |values, event| values.push(event.2)).map(|it| (it.key, it.value)).boxed()
}

#[track_caller]
fn assert_in_order(count: u64, events: impl Fn(&Env) -> BoxStream<Event>) {
    let expected: Vec<_> =
        (0..10).map(|key| (key, (key.into()..count).step_by(10).collect())).collect();
    for config in every_config() {
        let found = output(config.clone(), |env| histories(events(env))).unwrap();
        assert!(sorted(found) == expected, "the order differs with {config:?}");
    }
}

#[test]
fn a_file_that_is_large_enough_to_be_cut_keeps_its_order() {
    let input = folder(&[("events", &text(steady(0..20_000)))]);
    let events = || files(input.path()).json_lines::<Event>();
    assert_in_order(20_000, |env| env.source(events()).boxed());
    assert_in_order(20_000, |env| env.source(events().event_time(time, within_a_second())).boxed());
}

#[test]
fn the_files_of_a_folder_follow_each_other_by_name() {
    let [a, b, c] = [0..3000, 3000..3010, 3010..6000].map(|numbers| text(steady(numbers)));
    let input = folder(&[("a", &a), ("b/inner", &b), ("c", &c)]);
    assert_in_order(6000, |env| env.source(files(input.path()).json_lines()).boxed());
    assert_in_order(6000, |env| {
        env.source(files(input.path()).json_lines()).event_time(time, within_a_second()).boxed()
    });
}

#[test]
fn the_files_of_a_watched_folder_do_too() {
    let texts: Vec<_> =
        (0..9).map(|n| (n.to_string(), text(steady(500 * n..500 * (n + 1))))).collect();
    let input = folder(&texts.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>());
    for config in every_config() {
        let (values, mut seen) = (collect(), Vec::new());
        let job = job(|env| {
            let events = env.source(files(input.path()).json_lines::<Event>().watch(SECOND / 100));
            events.key_with(|_| ()).map(|event| event.2).sink(values.clone());
        });
        let _running = job.start(config).unwrap();
        wait_until(|| {
            seen.extend(values.take());
            seen.len() == 4500
        });
        assert!(seen.is_sorted());
    }
}

#[test]
fn a_change_of_parallelism_on_the_way_keeps_the_order() {
    assert_in_order(5000, |env| {
        let events = env.source(iter(steady(0..5000))).map(|event| event);
        events.filter(|_| true).parallelism(3).map(|event| event).parallelism(2).boxed()
    });
}

#[test]
fn running_totals_are_the_same_on_one_core_and_on_several() {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_example-running-totals"));
    let (mut input, mut totals, mut expected) = (Vec::new(), BTreeMap::new(), Vec::new());
    for (key, value) in (0..25_000).map(|n| (n % 100, n % 17)) {
        input.push(format!("{:<120}", format!(r#"{{"key":"{key}","value":{value}}}"#)));
        let total = totals.entry(key).and_modify(|total| *total += value).or_insert(value);
        expected.push(format!(r#"{{"key":"{key}","total":{total}}}"#));
    }
    sandbox.write("in", input.join("\n"));
    for subtasks in [1, 2, 3] {
        sandbox.succeed(&format!("run --input in --output {subtasks} --parallelism {subtasks}"));
        assert!(sorted(published(&sandbox.path(subtasks.to_string()))) == sorted(expected.clone()));
    }
}

/// How many of three subtasks get any of the `events`, on their way into `rest`.
fn busy_subtasks(events: impl Fn(&Env) -> BoxStream<Event>, rest: fn(BoxStream<Event>)) -> usize {
    let subtasks = collect();
    let job = job(|env| {
        let tagged = events(env).map(|event| event.2).apply(Tag::with_subtask());
        let tagged = tagged.branch(|copy| copy.map(|(_, subtask)| subtask).sink(subtasks.clone()));
        rest(tagged.map(|(n, _)| (0, 0, n)).boxed());
    });
    run(job, at(3)).unwrap();
    BTreeSet::from_iter(subtasks.take()).len()
}

fn count(events: BoxStream<Event>) {
    events.key_by(|event| &event.0).window(EndOfInput).count().discard();
}

fn latest(events: BoxStream<Event>) {
    events
        .key_by(|event| &event.0)
        .window(EndOfInput)
        .reduce(|old, new| *old = new)
        .name("latest")
        .discard();
}

#[test]
fn all_subtasks_work_unless_an_operator_may_depend_on_the_order() {
    let input = folder(&[("events", &text(steady(0..27_000)))]);
    let events = || files(input.path()).json_lines::<Event>();
    let sources: [Events<'_>; 2] =
        [&|env| env.source(events()).boxed(), &|env| env.source(iter(steady(0..99))).boxed()];
    for source in sources {
        assert_eq!(busy_subtasks(source, Stream::discard), 3);
        assert_eq!(busy_subtasks(source, count), 3);
        assert_eq!(busy_subtasks(source, latest), 1);
        assert_eq!(
            busy_subtasks(source, |events| latest(events.rebalance().map(|it| it).boxed())),
            3
        );
    }
    assert_eq!(busy_subtasks(|env| env.source(events().unordered()).boxed(), latest), 3);
    assert_eq!(busy_subtasks(|env| env.source(events()).unordered().boxed(), latest), 3);
    assert_eq!(busy_subtasks(|env| env.source(iter(steady(0..99)).unordered()).boxed(), latest), 3);
}

#[test]
fn event_time_makes_files_concurrent() {
    let some = text(steady(0..10));
    let input = folder(&[("a", &some), ("b", &some), ("c", &some)]);
    let timed = || files(input.path()).json_lines::<Event>().event_time(time, within_a_second());
    assert_eq!(busy_subtasks(|env| env.source(timed()).boxed(), latest), 3);
}

#[test]
fn explain_says_how_each_source_is_read_and_why() {
    let explained = |body: &dyn Fn(&Env)| explain(&job(body).plan(&at(2)).unwrap());
    let events = || files(Path::new("events")).json_lines::<Event>();
    assert_contains(
        explained(&|env| latest(env.source(events()).boxed())),
        "#0 Source: files is read in order by one subtask
  because #1 latest may depend on the order of its records
    to share the work freely: call `unordered` on the source",
    );
    assert_contains(
        explained(&|env| count(env.source(events()).boxed())),
        "#0 Source: files is read in parallel, in any order\n  because nothing depends on its order",
    );
    assert_contains(
        explained(&|env| latest(env.source(events().event_time(time, within_a_second())).boxed())),
        "is read in parallel, each file whole and in order",
    );
    assert_contains(
        explained(&|env| latest(env.source(iter(steady(0..1))).map(|it| it).boxed())),
        "each subtask sends all its records to one other, because #2 latest may depend on the order",
    );
}

#[test]
fn the_plan_is_the_same_with_and_without_order() {
    let plan = |body: &dyn Fn(&Env)| job(body).plan(&at(3)).unwrap().job_graph;
    assert_eq!(
        plan(&|env| latest(env.source(iter(steady(0..1))).map(|it| it).boxed())),
        plan(&|env| latest(env.source(iter(steady(0..1)).unordered()).map(|it| it).boxed())),
    );
}
