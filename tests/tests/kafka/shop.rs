//! What the example `sales` runs against: its topics, and a server of customers.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::ops::Range;
use std::thread;

use chainfuse::prelude::*;
use rdkafka::producer::{BaseProducer, BaseRecord};
use serde_json::{Value, json};

use crate::broker::{Broker, flush, unique};
use crate::support::{Sandbox, assert_contains, at, output, sorted, wait_until};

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

fn time(id: u64) -> String {
    format!("2024-05-0{}T12:00:00Z", 1 + id % 2)
}

pub struct Shop {
    pub sandbox: Sandbox,
    /// Those of the example, with checkpoints.
    pub flags: String,
    broker: Broker,
    prefix: String,
    producer: BaseProducer,
}

impl Shop {
    /// Its first order is garbled.
    pub fn open() -> Self {
        let (broker, prefix) = (Broker::shared(), unique());
        for topic in ["orders", "sales", "rejects"] {
            broker.create(&format!("{prefix}{topic}"), 2);
        }
        let flags = format!(
            "--brokers {} --prefix {prefix} --db {} --lake lake --checkpoint-dir saved \
             --checkpoint-interval 50ms",
            broker.address,
            serve_customers()
        );
        let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_example-sales"));
        let shop = Self { sandbox, flags, producer: broker.client(&[]), broker, prefix };
        shop.send("garbled");
        shop
    }

    pub fn place(&self, ids: Range<u64>) {
        for id in ids {
            self.send(&json!({ "id": id, "customer": id, "cents": 5, "at": time(id) }).to_string());
        }
        flush(&self.producer);
    }

    pub fn await_sales(&self, count: usize) {
        wait_until(|| self.values("sales").len() >= count && self.values("rejects").len() >= 2);
    }

    /// For the orders below `end`.
    pub fn assert_each_is_a_sale_or_a_reject_once(&self, end: u64) {
        let expected = |step| {
            let sale = |id| {
                let customer = (id > 0).then(|| format!("customer {id}"));
                json!({ "order": id, "customer": customer, "cents": 5, "at": time(id) }).to_string()
            };
            sorted((0..end).step_by(step).filter(|&id| id != 13).map(sale).collect())
        };
        let tidy = |text: &String| text.parse::<Value>().unwrap().to_string();
        assert_eq!(sorted(self.values("sales").iter().map(tidy).collect()), expected(1));
        for (folder, step) in [("lake", 1), ("lake/day=2024-05-01", 2)] {
            let rows = files(self.sandbox.path(folder)).parquet::<Sale>();
            let rows =
                output(at(1), |env| env.source(rows).map(|row| json!(row).to_string()).boxed());
            assert_eq!(sorted(rows.unwrap()), expected(step));
        }
        let [garbled, unanswered] = &sorted(self.values("rejects"))[..] else { panic!("not two") };
        assert_contains(garbled, r#"{"input":"garbled","error":"expected value"#);
        assert_contains(unanswered, r#""error":"the server gave no answer""#);
    }

    fn send(&self, text: &str) {
        let topic = format!("{}orders", self.prefix);
        self.producer.send(BaseRecord::<(), _>::to(&topic).payload(text)).unwrap();
    }

    fn values(&self, topic: &str) -> Vec<String> {
        self.broker.values(&format!("{}{topic}", self.prefix))
    }
}
