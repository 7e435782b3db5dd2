//! The example `sales`, with a server of customers.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use chainfuse::prelude::*;
use rdkafka::producer::{BaseProducer, BaseRecord};
use serde_json::{Value, json};

use crate::broker::{Broker, flush, unique};
use crate::support::{Sandbox, assert_contains, at, finish, output, signal, sorted, wait_until};

#[derive(Serialize, Deserialize)]
struct Sale {
    order: u64,
    customer: Option<String>,
    cents: u64,
    at: Timestamp,
}

/// It does not know customer 0, and hangs up on customer 13.
fn serve_customers() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            _ = match BufReader::new(&stream).lines().next().and_then(Result::ok).as_deref() {
                None | Some("13") => continue,
                Some("0") => writeln!(stream),
                Some(number) => writeln!(stream, "customer {number}"),
            };
        }
    });
    address
}

#[test]
fn each_order_is_a_sale_or_a_reject_once_despite_a_kill() {
    let (broker, prefix) = (Broker::shared(), unique());
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_example-sales"));
    let [orders, sales, rejects] = ["orders", "sales", "rejects"].map(|it| format!("{prefix}{it}"));
    for topic in [&orders, &sales, &rejects] {
        broker.create(topic, 2);
    }
    let time = |id: u64| format!("2024-05-0{}T12:00:00Z", 1 + id % 2);
    let producer: BaseProducer = broker.client(&[]);
    let send = |text: &str| producer.send(BaseRecord::<(), _>::to(&orders).payload(text)).unwrap();
    let place = |ids: std::ops::Range<u64>| {
        for id in ids {
            send(&json!({ "id": id, "customer": id, "cents": 5, "at": time(id) }).to_string());
        }
        flush(&producer);
    };
    let command = format!(
        "run --brokers {} --prefix {prefix} --db {} --lake lake --checkpoint-dir saved \
         --checkpoint-interval 50ms",
        broker.address,
        serve_customers()
    );

    send("garbled");
    place(0..100);
    let mut child = sandbox.start(&format!("{command} --parallelism 2"));
    wait_until(|| !broker.values(&sales).is_empty());
    place(50..150);
    child.kill().unwrap();
    assert_eq!(finish(child, b"").status, None);
    place(100..200);
    let child = sandbox.start(&format!("{command} --parallelism 1"));
    wait_until(|| broker.values(&sales).len() >= 199 && broker.values(&rejects).len() >= 2);
    signal(&child, "TERM");
    let ended = finish(child, b"");
    assert_eq!(ended.status, Some(0), "{}", ended.stderr);

    let expected = |step| {
        let sale = |id| {
            let customer = (id > 0).then(|| format!("customer {id}"));
            json!({ "order": id, "customer": customer, "cents": 5, "at": time(id) }).to_string()
        };
        sorted((0..200).step_by(step).filter(|&id| id != 13).map(sale).collect())
    };
    let tidy = |text: &String| text.parse::<Value>().unwrap().to_string();
    assert_eq!(sorted(broker.values(&sales).iter().map(tidy).collect()), expected(1));
    for (folder, step) in [("lake", 1), ("lake/day=2024-05-01", 2)] {
        let rows = files(sandbox.path(folder)).parquet::<Sale>();
        let rows = output(at(1), |env| env.source(rows).map(|row| json!(row).to_string()).boxed());
        assert_eq!(sorted(rows.unwrap()), expected(step));
    }
    let [garbled, unanswered] = &sorted(broker.values(&rejects))[..] else { panic!("not two") };
    assert_contains(garbled, r#"{"input":"garbled","error":"expected value"#);
    assert_contains(unanswered, r#""error":"the server gave no answer""#);
}
