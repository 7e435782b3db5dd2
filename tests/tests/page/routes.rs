//! What programs ask of `--ui`.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::WATCHED_JOBS;
use crate::served::{Served, agent};
use crate::support::{Sandbox, assert_contains, finish, start, wait_until};

const AWKWARD: &str = "a \"b\" \\n\nü 雪 {c=\"d\"}";

/// The name, labels and value of each sample, as Prometheus's own client reads them.
fn parsed(metrics: &str) -> Vec<(String, Value, String)> {
    let script = "import json, sys
from prometheus_client.parser import text_string_to_metric_families as parse
families = parse(sys.stdin.buffer.read().decode())
json.dump([(it.name, it.labels, str(float(it.value))) for each in families for it in each.samples], sys.stdout)";
    let ended = finish(start("python3", &["-c", script]), metrics.as_bytes());
    assert_eq!(ended.status, Some(0), "{}", ended.stderr);
    serde_json::from_str(&ended.stdout).unwrap()
}

fn records_in(job: &Served, name: &str) -> u64 {
    let status = job.status();
    let subtasks = status["operators"].as_array().unwrap().iter().filter(|it| it["name"] == name);
    subtasks.map(|it| it["records_in"].as_u64().unwrap()).sum()
}

#[test]
fn prometheus_reads_any_name_back_and_no_series_twice() {
    let mut job = Served::start("awkward --checkpoint-dir saved --checkpoint-interval 20ms");
    job.write("a\nbb\nccc\n");
    wait_until(|| records_in(&job, "print") == 3 && job.status()["checkpoints"]["completed"] != 0);
    let text = job.get("/metrics").1;
    assert_contains(&text, "\nchainfuse_records_in_total{operator=\"print\",id=\"");
    let samples = parsed(&text);
    let total = |name: &str, label: &str, value: &str| -> f64 {
        let chosen =
            samples.iter().filter(|it| it.0 == format!("chainfuse_{name}") && it.1[label] == value);
        chosen.map(|it| it.2.parse::<f64>().unwrap()).sum()
    };
    let totals = [
        total("records_out_total", "operator", "</script><b>x"),
        total("records_in_total", "operator", AWKWARD),
        total("user_total", "name", AWKWARD),
        total("user_value", "name", AWKWARD),
        total("user_distribution_bucket", "le", "2.5"),
        total("user_distribution_bucket", "le", "+Inf"),
        total("user_distribution_sum", "name", AWKWARD),
    ];
    assert_eq!(totals.map(|it| it.to_string()), ["3", "6", "3", "-inf", "2", "3", "6"]);
    assert!(
        samples.iter().any(|it| it.0 == "chainfuse_checkpoint_size_bytes" && it.1 == json!({}))
    );
    let series: std::collections::HashSet<_> = samples.iter().map(|it| (&it.0, &it.1)).collect();
    assert_eq!(series.len(), samples.len());
}

#[test]
fn it_is_read_only_on_loopback_and_unhealthy_between_restarts() {
    let job = Served::start("awkward");
    assert!(job.url.starts_with("http://127.0.0.1:"));
    assert_eq!(job.get("/health?from=probe"), (200, "ok\n".to_owned()));
    assert_eq!(job.get("/../etc/passwd").0, 404);
    assert_eq!(agent().post(format!("{}/status", job.url)).send("").unwrap().status(), 405);

    let job = Served::start("hopeless --restarts 100 --checkpoint-dir saved");
    wait_until(|| job.get("/health").0 == 503);
    assert_contains(&job.status()["last_failure"]["message"], "as asked");
}

#[test]
fn stalled_clients_hold_up_neither_the_job_nor_others_nor_its_end() {
    let mut job = Served::start("awkward");
    let stall = |request: &str| {
        let mut client = TcpStream::connect(job.url.trim_start_matches("http://")).unwrap();
        client.write_all(request.as_bytes()).unwrap();
        client
    };
    let requests = ["", "GET /sta", "GET / HTTP/1.1\r\n\r\n", "nonsense\r\n\r\n"];
    let _stalled: Vec<_> = requests.into_iter().cycle().take(100).map(stall).collect();
    job.write(&"line\n".repeat(1000));
    wait_until(|| records_in(&job, "print") == 1000);
    drop(job.process.stdin.take());
    assert!(job.process.wait().unwrap().success());
}

#[test]
fn an_address_that_cannot_be_had_is_named_before_the_job_starts() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for address in [&*taken.local_addr().unwrap().to_string(), "99999", "127.0.0.1"] {
        let sandbox = Sandbox::new(WATCHED_JOBS);
        let said = sandbox.fail(&format!("run visits --checkpoint-dir saved --ui {address}"));
        assert_contains(said, &format!("cannot listen on `--ui {address}`"));
        assert!(!sandbox.path("saved").exists());
    }
}
