//! `async fn` operators, and jobs inside a tokio program.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use chainfuse::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Barrier, Notify, mpsc};

fn run(body: impl FnOnce(&Env)) -> Result<chainfuse::Summary, chainfuse::Error> {
    Job::build("test", body)?.run(Config::new().parallelism(1))
}

/// The calls that are running, and the most that ever were.
type Gauge = Arc<[AtomicUsize; 2]>;

#[test]
fn requests_overlap_up_to_the_bound_and_keep_their_order() {
    #[operator]
    async fn in_eights(n: &u64, #[param] eight: &Arc<Barrier>, #[param] gauge: &Gauge) -> u64 {
        gauge[1].fetch_max(gauge[0].fetch_add(1, SeqCst) + 1, SeqCst);
        eight.wait().await;
        tokio::time::sleep(Duration::from_millis(8 - n % 8)).await;
        gauge[0].fetch_sub(1, SeqCst);
        *n
    }
    let (results, gauge) = (collect(), Gauge::default());
    run(|env| {
        let calls =
            env.source(iter(0..64)).apply(in_eights(Arc::new(Barrier::new(8)), gauge.clone()));
        calls.in_flight(8).sink(results.clone());
    })
    .unwrap();
    assert_eq!((results.take(), gauge[1].load(SeqCst)), ((0..64).collect(), 8));
}

#[test]
fn unordered_results_overtake_each_other() {
    #[operator]
    async fn zero_waits(n: &u64, #[param] seen: &Arc<Notify>) -> u64 {
        if *n == 0 {
            seen.notified().await;
        }
        *n
    }
    let (results, seen) = (collect(), Arc::new(Notify::new()));
    run(|env| {
        let calls = env.source(iter(0..2)).apply(zero_waits(seen.clone())).unordered();
        calls.rebalance().map(move |n| (n, seen.notify_one()).0).sink(results.clone());
    })
    .unwrap();
    assert_eq!(results.take(), [1, 0]);
}

#[test]
fn no_watermark_overtakes_a_request() {
    #[operator]
    async fn slowly(n: &i64) -> i64 {
        tokio::time::sleep(Duration::from_millis(n.unsigned_abs() * 7 % 5)).await;
        *n
    }
    let counts = collect();
    let summary = run(|env| {
        let watermarks = Watermarks::bounded(Duration::ZERO).after_every_record();
        let numbers =
            env.source(iter(0..500).event_time(|&n| Timestamp::from_millis(n), watermarks));
        let windows = numbers
            .apply(slowly())
            .unordered()
            .window_all(Tumbling::event_time(Duration::from_millis(10)));
        windows.count().map(|count| count.value).sink(counts.clone());
    });
    assert_eq!((summary.unwrap().late_records, counts.take()), (0, vec![10; 50]));
}

#[test]
fn timeouts_and_errors_are_retried_and_then_fail_or_are_split_off() {
    #[operator(uid = "flaky")]
    async fn flaky(name: &str, #[param] failures_left: &Arc<AtomicUsize>) -> Result<Option<usize>> {
        match name {
            "hangs" => std::future::pending().await,
            "flaky" if failures_left.fetch_sub(1, SeqCst) > 0 => Err("busy".into()),
            _ => Ok(Some(name.len()).filter(|length| *length > 0)),
        }
    }
    let calls = |env: &Env| {
        let names = env.source(iter(["flaky", "", "hangs", "ok"].map(String::from)));
        names.apply(flaky(Arc::new(AtomicUsize::new(2)))).timeout(Duration::from_millis(20))
    };
    let error = run(|env| calls(env).retries(1).discard()).unwrap_err();
    assert_eq!(error.to_string(), "operator `flaky` (uid \"flaky\", subtask 0) failed: busy");

    let (lengths, failures) = (collect(), collect());
    run(|env| {
        let (answered, failed) = calls(env).retries(2).split_failed();
        answered.sink(lengths.clone());
        failed.map(|failed| (failed.input, failed.error)).sink(failures.clone());
    })
    .unwrap();
    assert_eq!(lengths.take(), [5, 2]);
    assert_eq!(failures.take(), [("hangs".to_owned(), "no answer within 20ms".to_owned())]);
}

#[test]
fn options_after_split_failed_keep_the_dead_letters() {
    #[operator]
    async fn halve(n: &u64) -> Result<u64> {
        if n.is_multiple_of(2) { Ok(n / 2) } else { Err("odd".into()) }
    }
    let (halves, failures) = (collect(), collect());
    run(|env| {
        let (answered, failed) = env.source(iter(0..4)).apply(halve()).split_failed();
        answered.retries(1).uid("halve").timeout(HOUR).sink(halves.clone());
        failed.map(|failed| failed.input).sink(failures.clone());
    })
    .unwrap();
    assert_eq!((halves.take(), failures.take()), (vec![0, 1], vec![1, 3]));
}

#[test]
fn a_request_that_never_ends_does_not_keep_a_failed_job_alive() {
    #[operator]
    async fn hang(_: &u64) {
        std::future::pending::<()>().await;
    }
    let error = run(|env| {
        env.source(iter(0..1000)).apply(hang()).discard();
        env.source(iter([0])).for_each(|_| panic!("elsewhere"));
    });
    assert_eq!(error.unwrap_err().operator(), Some("for_each"));
}

struct Doubler(tokio::sync::Mutex<TcpStream>);

#[operator]
impl Doubler {
    #[open]
    async fn connect(#[param] port: u16) -> Result<Self> {
        Ok(Self(TcpStream::connect(("127.0.0.1", port)).await?.into()))
    }

    #[input]
    async fn ask(&self, n: &u64) -> Result<u64> {
        let mut stream = self.0.lock().await;
        stream.write_u64(*n).await?;
        Ok(stream.read_u64().await?)
    }

    #[close]
    async fn hang_up(self) -> std::io::Result<()> {
        self.0.into_inner().shutdown().await
    }
}

#[tokio::test]
async fn a_job_runs_inside_a_tokio_program_until_it_is_stopped() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let port = listener.local_addr()?.port();
    let server = tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await?;
        while let Ok(n) = stream.read_u64().await {
            stream.write_u64(2 * n).await?;
        }
        std::io::Result::Ok(())
    });
    let ((input, inbox), (outbox, mut output)) = (mpsc::channel(1), mpsc::channel(1));
    let job = Job::build("double", |env| {
        env.source(from_channel(inbox))
            .apply(Doubler::connect(port))
            .parallelism(1)
            .sink(to_channel(outbox));
    });
    let mut job = job?.start(Config::new().parallelism(2))?;
    for n in 1..=3 {
        input.send(n).await?;
        tokio::select! {
            end = job.finished() => panic!("the job ended early: {end:?}"),
            doubled = output.recv() => assert_eq!(doubled, Some(2 * n)),
        }
    }
    job.stopper().stop();
    assert_eq!(output.recv().await, None);
    assert!(job.finished().await?.stopped);
    Ok(server.await??)
}

#[operator(uid = "ask")]
async fn ask(n: &u64, #[param] asked: &Gauge, #[param] answers: &bool) -> u64 {
    asked[0].fetch_add(1, SeqCst);
    if !answers {
        std::future::pending::<()>().await;
    }
    *n
}

/// Leaves a checkpoint in `folder` at which `ask` still waits for its answers to 0 to 4.
fn checkpoint_five_requests(folder: &std::path::Path) -> Result<Config> {
    let config = Config::new().checkpoint_dir(folder).checkpoint_interval(SECOND / 500);
    let (asked, (input, inbox)) = (Gauge::default(), mpsc::channel(5));
    (0..5).try_for_each(|n| input.try_send(n))?;
    let job = Job::build("ask", |env| {
        env.source(from_channel(inbox)).apply(ask(asked.clone(), false)).sink(collect());
    });
    let hanging = job?.start(config.clone().parallelism(2))?;
    let mut enough = u64::MAX;
    while hanging.progress().checkpoints < enough && !hanging.ends_within(SECOND / 500) {
        if asked[0].load(SeqCst) == 5 {
            enough = enough.min(hanging.progress().checkpoints + 2);
        }
    }
    Ok(config)
}

#[test]
fn requests_in_flight_are_made_again_after_a_restore() -> Result<()> {
    let (folder, results, (_, closed)) = (tempfile::tempdir()?, collect(), mpsc::channel(1));
    let job = Job::build("ask", |env| {
        env.source(from_channel(closed)).apply(ask(Gauge::default(), true)).sink(results.clone());
    });
    job?.run(checkpoint_five_requests(folder.path())?.parallelism(3))?;
    let mut results = results.take();
    results.sort_unstable();
    assert_eq!(results, [0, 1, 2, 3, 4]);
    Ok(())
}

#[test]
fn requests_in_flight_are_migrated() -> Result<()> {
    #[operator(uid = "ask")]
    async fn ask_by_name(name: &String) -> String {
        format!("{name}?")
    }
    let (folder, results, (_, closed)) = (tempfile::tempdir()?, collect(), mpsc::channel(1));
    let job = Job::build("ask", |env| {
        let answers = env.source(from_channel(closed)).apply(ask_by_name()).state_version(2);
        answers.migrate_state(1, |n: u64| format!("#{n}")).sink(results.clone());
    });
    job?.run(checkpoint_five_requests(folder.path())?.parallelism(3))?;
    let mut results = results.take();
    results.sort_unstable();
    assert_eq!(results, ["#0?", "#1?", "#2?", "#3?", "#4?"]);
    Ok(())
}

#[tokio::test]
async fn a_service_is_upgraded_through_a_savepoint() -> Result<()> {
    #[derive(Default, Serialize, Deserialize)]
    struct OldAccount {
        cents: u64,
    }
    #[derive(Default, Serialize, Deserialize)]
    struct Account {
        cents: u64,
        #[serde(default)]
        payments: u64,
    }
    #[operator(uid = "accounts")]
    fn old_book((_, cents): (u8, u64), #[state] account: &mut Value<OldAccount>) -> u64 {
        account.or_default().cents += cents;
        account.or_default().cents
    }
    #[operator(uid = "accounts")]
    fn book(payment: (u8, u64), #[state(name = "account")] own: &mut Value<Account>) -> (u64, u64) {
        let account = own.or_default();
        (account.cents, account.payments) = (account.cents + payment.1, account.payments + 1);
        (account.cents, account.payments)
    }

    let saves = tempfile::tempdir()?;
    let ((input, inbox), (outbox, mut output)) = (mpsc::channel(1), mpsc::channel(1));
    let old = Job::build("accounts", |env| {
        let payments = env.source(from_channel(inbox)).key_by(|p: &(u8, u64)| &p.0);
        payments.apply(old_book()).sink(to_channel(outbox));
    });
    let mut old = old?.start(Config::new().parallelism(2))?;
    input.send((1, 30)).await?;
    assert_eq!(output.recv().await, Some(30));
    old.stop_with_savepoint(saves.path()).await?;

    let balances = collect();
    let new = Job::build("accounts", |env| {
        env.source(iter([(1, 12)])).key_by(|p| &p.0).apply(book()).sink(balances.clone());
    });
    new?.start(Config::new().restore_from(saves.path()).parallelism(8))?.finished().await?;
    assert_eq!(balances.take(), [(42, 1)]);
    Ok(())
}

#[test]
fn backpressure_does_not_count_towards_a_timeout() {
    #[operator]
    async fn in_two_steps(n: &u64) -> u64 {
        for _ in 0..2 {
            tokio::time::sleep(Duration::from_millis(1 + n * 7 % 20)).await;
        }
        *n
    }
    let summary = run(|env| {
        let answers = env.source(iter(0..600)).apply(in_two_steps()).timeout(SECOND);
        answers.for_each(|n| std::thread::sleep(2 * SECOND * u32::from(n == 200)));
    });
    assert_eq!(summary.unwrap().records_out, 600);
}

#[operator(uid = "ask")]
async fn ask_all_but(n: &u64, #[param] ignored: &u64) -> u64 {
    if n == ignored {
        std::future::pending::<()>().await;
    }
    *n
}

/// Ordered requests run out of room behind it, and unordered ones come to the end of their input.
#[test]
fn an_unanswered_request_holds_up_neither_checkpoints_nor_a_stop() -> Result<()> {
    for (is_ordered, fuse) in [(true, true), (true, false), (false, true), (false, false)] {
        let (folder, results) = (tempfile::tempdir()?, collect());
        let job = |ignored| {
            Job::build("ask", |env| {
                let numbers = files(folder.path().join("in")).json_lines::<u64>();
                let asked = env.source(numbers).uid("in").apply(ask_all_but(ignored));
                let asked = if is_ordered { asked.boxed() } else { asked.unordered().boxed() };
                asked.sink(results.clone());
            })
        };
        let lines: Vec<_> = (0..20_000).map(|n| n.to_string()).collect();
        std::fs::write(folder.path().join("in"), lines.join("\n"))?;
        let config = Config::new().parallelism(1).chaining(fuse).checkpoint_interval(SECOND / 10);
        let config = config.checkpoint_dir(folder.path().join("checkpoints"));

        let stuck = job(7)?.start(config.clone())?;
        while stuck.progress().checkpoints < 12 {
            assert!(!stuck.ends_within(SECOND / 100));
        }
        let taken = stuck.progress().records_in;
        assert!(!is_ordered || taken < 5000, "{taken} records have piled up");
        stuck.stopper().stop();
        assert!(stuck.wait()?.stopped);

        job(u64::MAX)?.run(config)?;
        let mut results = results.take();
        if !is_ordered {
            results.sort_unstable();
        }
        assert!(results.into_iter().eq(0..20_000));
    }
    Ok(())
}

#[test]
fn a_drain_does_not_wait_for_ever_behind_an_unanswered_request() -> Result<()> {
    let job = Job::build("ask", |env| env.source(iter(0..20_000)).apply(ask_all_but(7)).discard());
    let running = job?.start(Config::new().parallelism(1))?;
    while running.progress().records_in < 100 {
        assert!(!running.ends_within(SECOND / 100));
    }
    running.stopper().drain();
    let error = running.wait().unwrap_err().to_string();
    assert!(error.contains("the job cannot finish, since"), "{error}");
    Ok(())
}

#[test]
fn a_stop_that_can_store_nothing_names_the_records_that_it_gives_up_on() -> Result<()> {
    let (asked, (input, inbox)) = (Gauge::default(), mpsc::channel(5));
    (0..5).try_for_each(|n| input.try_send(n))?;
    let job = Job::build("ask", |env| {
        env.source(from_channel(inbox)).apply(ask(asked.clone(), false)).discard();
    });
    let running = job?.start(Config::new().parallelism(1))?;
    while asked[0].load(SeqCst) < 5 {
        assert!(!running.ends_within(SECOND / 100));
    }
    running.stopper().stop();
    let error = running.wait().unwrap_err();
    assert_eq!(error.operator(), Some("ask"));
    assert!(error.to_string().contains("5 of its records are lost"), "{error}");
    Ok(())
}

#[test]
fn a_harness_inside_a_runtime_is_refused() {
    #[operator]
    async fn same(n: &u8) -> u8 {
        tokio::task::yield_now().await;
        *n
    }
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let error = runtime.block_on(async { Harness::new(|n| n.apply(same())).unwrap_err() });
    assert!(error.to_string().contains("cannot run inside another"), "{error}");
}

/// A key, which is also the number of its file, and a time in milliseconds.
type Event = (u64, i64);

/// A folder in which each of three files has 600 events of a key of its own, ten to a second.
fn three_files() -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir(root.path().join("in")).unwrap();
    for key in 0..3 {
        let lines: Vec<_> = (0..600).map(|n| format!("[{key},{}]", 100 * n)).collect();
        std::fs::write(root.path().join(format!("in/{key}")), lines.join("\n")).unwrap();
    }
    root
}

#[operator(uid = "echo")]
async fn echo(event: &Event) -> Event {
    tokio::time::sleep(Duration::from_millis(1 + event.1.unsigned_abs() % 7)).await;
    *event
}

#[test]
fn order_and_the_time_of_each_split_hold_across_requests_and_a_rescale() {
    let time = |event: &Event| Timestamp::from_millis(event.1);
    let in_order = || Watermarks::bounded(Duration::ZERO);
    for time_on_source in [true, false] {
        let (root, windows) = (three_files(), collect());
        let start = |subtasks| {
            let job = Job::build("test", |env| {
                let source = files(root.path().join("in")).json_lines::<Event>();
                let events = if time_on_source {
                    let events = env.source(source.event_time(time, in_order())).uid("in");
                    events.apply(echo()).in_flight(8).boxed()
                } else {
                    let events = env.source(source).uid("in").apply(echo()).in_flight(8);
                    events.event_time(time, in_order()).boxed()
                };
                let minutes = events.key_by(|event| &event.0).window(Tumbling::event_time(MINUTE));
                let times = minutes.fold(Vec::new(), |times, event| times.push(event.1));
                times.uid("times").map(|it| it.value).sink(windows.clone());
            });
            let config = Config::new().parallelism(subtasks).batch_size(4);
            let config = config.checkpoint_dir(root.path().join("saved"));
            job.unwrap().start(config.checkpoint_interval(SECOND / 200)).unwrap()
        };
        for subtasks in [3, 2] {
            let cancelled = start(subtasks);
            while cancelled.progress().checkpoints < 2 && !cancelled.ends_within(SECOND / 1000) {}
        }
        start(4).wait().unwrap();
        let (mut found, all) = (windows.take(), (0..600).map(|n| 100 * n).collect::<Vec<_>>());
        assert!(found.len() >= 3);
        found.dedup();
        assert_eq!(found, [all]);
    }
}

/// Sends its records on in batches.
struct Batches(Vec<u64>, mpsc::Sender<Vec<u64>>);

#[operator]
impl Batches {
    #[open]
    async fn to(#[param] sender: mpsc::Sender<Vec<u64>>) -> Self {
        tokio::time::sleep(Duration::from_millis(1)).await;
        Self(Vec::new(), sender)
    }

    #[input]
    async fn record(&mut self, n: u64) {
        tokio::time::sleep(Duration::from_millis(3 - n % 3)).await;
        self.0.push(n);
    }

    #[flush]
    async fn send(&mut self) -> Result<()> {
        Ok(self.1.send(std::mem::take(&mut self.0)).await?)
    }
}

#[test]
fn a_sink_awaits_each_record_in_turn_and_its_error_fails_the_job() {
    #[operator]
    async fn refuse(n: &u64) -> Result<()> {
        tokio::task::yield_now().await;
        if *n < 3 { Ok(()) } else { Err("no room".into()) }
    }

    let (sender, mut receiver) = mpsc::channel(1000);
    run(|env| _ = env.source(iter(0..20)).sink(Batches::to(sender))).unwrap();
    assert!(std::iter::from_fn(|| receiver.try_recv().ok()).flatten().eq(0..20));
    let error = run(|env| _ = env.source(iter(0..20)).sink(refuse())).unwrap_err();
    assert_eq!(error.to_string(), "operator `refuse` (subtask 0) failed: no room");
}
