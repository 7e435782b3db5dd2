//! A year of disordered events through each operator, beside a plain model of that.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::Path;

use chainfuse::prelude::*;
use chainfuse::window::CustomWindows;
use fastrand::Rng;
use jiff::tz::TimeZone;

use crate::support::{Sandbox, at, job, output, sorted, wait_until};
use crate::time;

const BOUND: Duration = Duration::from_secs(2 * 86_400);
const SPAN: Duration = Duration::from_secs(86_400);
/// Its clocks change at midnight, and those of the next by half an hour.
const SANTIAGO: &str = "America/Santiago";
const LORD_HOWE: &str = "Australia/Lord_Howe";

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Event {
    id: u32,
    user: u8,
    at: Timestamp,
}

impl Event {
    fn is_left(&self) -> bool {
        !self.id.is_multiple_of(3)
    }

    fn gap(&self) -> Duration {
        (1 + self.id % 20) * HOUR
    }

    fn around(&self) -> Window {
        Window::new(self.at - HOUR, self.at + self.gap())
    }

    /// Two that share their end, and two that share their start.
    fn nested(&self) -> [Window; 3] {
        let start = Timestamp::from_millis(self.at.as_millis() / 172_800_000 * 172_800_000);
        [(start, start + 2 * DAY), (start - DAY, start + 2 * DAY), (start, start + 5 * DAY)]
            .map(|(start, end)| Window::new(start, end))
    }
}

/// In the order of their arrival. Their times are whole half hours, so many are the same or on a boundary.
fn events(seed: u64, count: u32) -> Vec<Event> {
    let (mut random, start) = (Rng::with_seed(seed), time("2024-01-01T00:00:00Z"));
    let event = |id| {
        let half_hours = u64::from(id) * 366 * 48 / u64::from(count) + random.u64(..70);
        Event {
            id,
            user: random.u8(..5).saturating_sub(1),
            at: start + Duration::from_secs(1800 * half_hours),
        }
    };
    (0..count).map(event).collect()
}

/// Emits each record with the one before it, and reports a user who has been silent for a day.
#[derive(Clone)]
struct Follow;

#[operator]
impl Follow {
    #[input]
    fn seen(
        event: Event,
        #[state] last: &mut Value<Event>,
        timers: &mut EventTimers,
    ) -> (u32, Option<u32>) {
        let before = last.take().inspect(|it| timers.cancel(it.at + SPAN));
        timers.set(event.at + SPAN);
        (last.or_insert_with(|| event).id, before.map(|it| it.id))
    }

    #[timer(event_time)]
    fn silent(#[state] last: &mut Value<Event>) -> Option<(u32, Option<u32>)> {
        Some((u32::MAX, Some(last.take()?.id)))
    }
}

/// Emits each record with the number of those in the `span` up to it, and the one with the next lower id among them.
#[operator]
fn recent(
    event: Event,
    #[param] span: Duration,
    #[state(ttl = span, event_time)] all: &mut List<()>,
    #[state(ttl = span, event_time)] by_id: &mut SortedMap<u32, ()>,
) -> (u32, usize, Option<u32>) {
    all.push(());
    by_id.insert(event.id, ());
    (event.id, all.len(), by_id.range(..event.id).next_back().map(|(id, ())| *id))
}

fn line(name: &str, result: impl Debug) -> String {
    format!("{name} {result:?}")
}

fn shown(name: &'static str, results: impl Stream<Item: Debug>) -> BoxStream<String> {
    results.map(move |it| line(name, it)).boxed()
}

fn counted(name: &'static str, counts: impl Stream<Item = Windowed<u8, u64>>) -> BoxStream<String> {
    shown(name, counts.map(|it| (it.key, it.window.start(), it.window.end(), it.value)))
}

fn everything(events: &BoxStream<Event>) -> BoxStream<String> {
    let side =
        |is_left| events.clone().filter(move |it| it.is_left() == is_left).key_by(|it| &it.user);
    let (keyed, both) =
        (|| events.clone().key_by(|it| &it.user), || side(true).connect(side(false)));
    let (id, gap) = (|it: Option<&Event>| it.map(|it| it.id), || -3_600_000..=7_200_000);
    let periods =
        |name, periods: Calendar| counted(name, keyed().window(periods).count().uid(name));
    let nested = CustomWindows::new(|it: &Event, _| it.nested());
    let around = CustomWindows::merging(|it: &Event, _| it.around());
    let top = keyed()
        .window(Tumbling::event_time(7 * DAY))
        .top_n(3, |it| (it.id % 100, it.id))
        .uid("top");
    let all = [
        shown("follow", keyed().sort_by_time().uid("sort").apply(Follow).uid("follow")),
        shown("recent", keyed().sort_by_time().uid("sort again").apply(recent(SPAN)).uid("recent")),
        shown("unique", keyed().deduplicate(SPAN).uid("unique").map(|it| it.id)),
        shown("as of", both().as_of_join(move |l, r| (l.id, id(r))).uid("as of")),
        shown(
            "left",
            both().left_interval_join(gap(), move |l, r| (Some(l.id), id(r))).uid("left"),
        ),
        shown(
            "right",
            both().right_interval_join(gap(), move |l, r| (id(l), Some(r.id))).uid("right"),
        ),
        shown("full", both().full_interval_join(gap(), move |l, r| (id(l), id(r))).uid("full")),
        periods("midnight", Calendar::days(SANTIAGO)),
        periods("half hour", Calendar::days(LORD_HOWE)),
        periods("weeks", Calendar::weeks(SANTIAGO)),
        periods("months", Calendar::months(LORD_HOWE)),
        counted("nested", keyed().window(nested).count().uid("nested")),
        counted("around", keyed().window(around).count().uid("around")),
        counted("gaps", keyed().window(Session::dynamic_gap(Event::gap)).count().uid("gaps")),
        shown("top", top.map(|it| it.value.iter().map(|it| it.id).collect::<Vec<_>>())),
    ];
    all.into_iter().reduce(|all, next| all.union(next).boxed()).unwrap()
}

/// The half hours around `at` whose local dates have the same `label`.
fn period(at: Timestamp, zone: &TimeZone, label: &str) -> Window {
    let label =
        |at: Timestamp| zone.to_datetime(at.try_into().unwrap()).strftime(label).to_string();
    let (own, step) = (label(at), 30 * MINUTE);
    let start = (1..2000).map(|n| at - n * step).find(|it| label(*it) != own).unwrap() + step;
    Window::new(start, (1..2000).map(|n| at + n * step).find(|it| label(*it) != own).unwrap())
}

/// What [`everything`] gives for the `events` of one `user`, which are in the order of time.
fn model(user: u8, events: &[&Event], lines: &mut Vec<String>) {
    let mut passed: Option<Timestamp> = None;
    for (index, event) in events.iter().enumerate() {
        let before = events[..index].last().filter(|it| it.at + SPAN >= event.at);
        lines.push(line("follow", (event.id, before.map(|it| it.id))));
        if events.get(index + 1).is_none_or(|next| next.at > event.at + SPAN) {
            lines.push(line("follow", (u32::MAX, Some(event.id))));
        }
        let recent = events[..=index].iter().filter(|it| it.at + SPAN > event.at).map(|it| it.id);
        lines.push(line(
            "recent",
            (event.id, recent.clone().count(), recent.filter(|id| *id < event.id).max()),
        ));
        if passed.is_none_or(|passed| event.at >= passed + SPAN) {
            passed = Some(event.at);
            lines.push(line("unique", event.id));
        }
    }

    let (lefts, rights): (Vec<&Event>, Vec<&Event>) = events.iter().partition(|it| it.is_left());
    let is_pair = |l: &Event, r: &Event| (l.at - HOUR..=l.at + 2 * HOUR).contains(&r.at);
    let mut joined = |forms: &[&str], pair: (Option<u32>, Option<u32>)| {
        lines.extend(forms.iter().map(|it| line(it, pair)));
    };
    for l in &lefts {
        for r in rights.iter().filter(|r| is_pair(l, r)) {
            joined(&["left", "right", "full"], (Some(l.id), Some(r.id)));
        }
        if !rights.iter().any(|r| is_pair(l, r)) {
            joined(&["left", "full"], (Some(l.id), None));
        }
    }
    for r in rights.iter().filter(|r| !lefts.iter().any(|l| is_pair(l, r))) {
        joined(&["right", "full"], (None, Some(r.id)));
    }
    lines.extend(
        lefts
            .iter()
            .map(|l| line("as of", (l.id, rights.iter().rfind(|r| r.at <= l.at).map(|r| r.id)))),
    );

    let mut counts = BTreeMap::<(&str, Window), u64>::new();
    let calendars = [
        ("midnight", SANTIAGO, "%F"),
        ("half hour", LORD_HOWE, "%F"),
        ("weeks", SANTIAGO, "%G %V"),
        ("months", LORD_HOWE, "%Y %m"),
    ];
    for (name, zone, label) in calendars {
        let (zone, mut current) = (TimeZone::get(zone).unwrap(), None);
        for event in events {
            current.take_if(|it: &mut Window| it.end() <= event.at);
            *counts
                .entry((name, *current.get_or_insert_with(|| period(event.at, &zone, label))))
                .or_default() += 1;
        }
    }
    for window in events.iter().flat_map(|it| it.nested()) {
        *counts.entry(("nested", window)).or_default() += 1;
    }
    for (name, lead) in [("around", HOUR), ("gaps", Duration::ZERO)] {
        let mut sessions: Vec<(Window, u64)> = Vec::new();
        for event in events {
            let (start, end) = (event.at - lead, event.at + event.gap());
            let joined = sessions.pop_if(|(last, _)| last.end() >= start);
            let (last, count) = joined.unwrap_or((Window::new(start, end), 0));
            sessions.push((Window::new(last.start(), last.end().max(end)), count + 1));
        }
        counts.extend(sessions.into_iter().map(|(window, count)| ((name, window), count)));
    }
    lines.extend(
        counts.iter().map(|((name, it), count)| line(name, (user, it.start(), it.end(), count))),
    );

    let week = |it: &Event| it.at.as_millis() / (7 * 86_400_000);
    for own in events.chunk_by(|a, b| week(a) == week(b)) {
        let ranks = sorted(own.iter().map(|it| (it.id % 100, it.id)).collect());
        lines.push(line("top", ranks.iter().rev().take(3).map(|(_, id)| id).collect::<Vec<_>>()));
    }
}

fn expected(events: &[Event]) -> Vec<String> {
    let (mut in_order, mut lines) = (Vec::from_iter(events), Vec::new());
    in_order.sort_by_key(|it| (it.user, it.at));
    in_order.chunk_by(|a, b| a.user == b.user).for_each(|own| model(own[0].user, own, &mut lines));
    sorted(lines)
}

#[track_caller]
fn assert_same(actual: Vec<String>, expected: &[String], case: impl Debug) {
    let actual = sorted(actual);
    let difference = actual.iter().zip(expected).find(|(actual, expected)| actual != expected);
    assert_eq!((difference, actual.len()), (None, expected.len()), "{case:?}");
}

fn write(sandbox: &Sandbox, name: &str, events: &[Event]) {
    let lines = events.iter().map(|it| serde_json::to_string(it).unwrap() + "\n");
    sandbox.write(name, lines.collect::<String>());
}

fn from_files(env: &Env, sandbox: &Sandbox, watches: bool) -> BoxStream<String> {
    let source = files(sandbox.path("in")).json_lines::<Event>();
    let source = if watches { source.watch(Duration::from_millis(10)) } else { source };
    everything(
        &env.source(source.event_time(|it| it.at, Watermarks::bounded(BOUND))).uid("in").boxed(),
    )
}

#[test]
fn each_operator_equals_its_model_in_both_modes_at_any_parallelism() {
    for (seed, parallelism) in (0..).zip(1..=4) {
        let (events, sandbox) = (events(seed, 2000), Sandbox::new(""));
        write(&sandbox, "in/all", &events);
        let expected = expected(&events);
        for mode in [Mode::Streaming, Mode::Batch] {
            let config = at(parallelism).mode(mode).chaining(parallelism != 2);
            let config = if parallelism == 3 { config.state_memory(0) } else { config };
            assert_same(
                output(config, |env| from_files(env, &sandbox, false)).unwrap(),
                &expected,
                (parallelism, mode),
            );
        }
    }
}

#[test]
fn each_operator_goes_on_from_a_savepoint_or_a_backfill_at_another_parallelism() {
    for (seed, (before, after), mode) in
        [(5, (1, 3), Mode::Streaming), (6, (4, 2), Mode::Streaming), (7, (2, 3), Mode::Batch)]
    {
        let (events, sandbox, results) = (events(seed, 2000), Sandbox::new(""), collect());
        write(&sandbox, "in/a", &events[..1100]);
        let first =
            job(|env| _ = from_files(env, &sandbox, mode == Mode::Streaming).sink(results.clone()));
        let running = first.start(at(before).mode(mode).savepoint(sandbox.path("saved"))).unwrap();
        if mode == Mode::Streaming {
            wait_until(|| running.progress().records_in == 1100);
            running.stopper().stop();
        }
        running.wait().unwrap();

        write(&sandbox, "in/b", &events[1100..]);
        let second =
            job(|env| _ = from_files(env, &sandbox, mode == Mode::Streaming).sink(results.clone()));
        let running = second.start(at(after).restore_from(sandbox.path("saved"))).unwrap();
        wait_until(|| running.progress().records_in == 900);
        running.stopper().drain();
        running.wait().unwrap();
        assert_same(results.take(), &expected(&events), seed);
    }
}

/// The savepoint is that of a backfill of the first file, and never changes.
#[test]
fn a_stored_savepoint_of_each_operator_restores() {
    let fixture = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/data/savepoints/operators"));
    let [before, after] = ["before.jsonl", "after.jsonl"].map(|name| {
        let lines = std::fs::read_to_string(fixture.join(name)).unwrap();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Event>>()
    });
    let (sandbox, mut results) = (Sandbox::new(""), Vec::new());
    let backfill = at(2).mode(Mode::Batch).savepoint(sandbox.path("unused"));
    let resumed = at(3).restore_from(fixture.join("savepoint")).drop_unclaimed_state(true);
    for (config, name) in [(backfill, "before.jsonl"), (resumed, "after.jsonl")] {
        let source = files(fixture.join(name))
            .json_lines()
            .event_time(|it: &Event| it.at, Watermarks::bounded(BOUND));
        results.extend(
            output(config, |env| everything(&env.source(source).uid(name).boxed())).unwrap(),
        );
    }
    assert_same(results, &expected(&[before, after].concat()), "fixture");
}

#[test]
fn state_is_released_as_time_passes() {
    let (events, mut most) = (events(8, 2000), [0; 2]);
    let mut test = Harness::new(|events| everything(&events)).unwrap();
    let mut latest = Timestamp::MIN;
    for (index, event) in events.iter().enumerate() {
        latest = latest.max(event.at);
        test.push(event.at, event.clone()).unwrap();
        test.watermark(latest - BOUND).unwrap();
        most[usize::from(index >= 200)] = most[usize::from(index >= 200)].max(test.state_count());
        if index % 500 == 499 {
            test.restart().unwrap();
        }
    }
    assert!(most[1] < most[0] * 3 / 2, "{most:?}");
    test.watermark(latest + 40 * DAY).unwrap();
    assert_eq!(test.state_count(), 4, "only the last version of each user stays");
    test.finish().unwrap();
    assert_same(test.take_output(), &expected(&events), "harness");
}
