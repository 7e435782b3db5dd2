//! The example `shop_totals`, from Avro to PostgreSQL, under real `kill -9`s.

use std::thread;

use chainfuse::prelude::*;

use crate::broker::Broker;
use crate::database::{Database, PASSWORD};
use crate::registry::MockRegistry;
use crate::support::{Sandbox, files_in, finish, signal, wait_until};

const KILLS: i64 = 50;
const ORDERS_PER_LIFE: i64 = 1000;
const SHOPS: i64 = 20;

#[derive(Serialize, Deserialize)]
struct Order {
    id: i64,
    shop: String,
    cents: i64,
    at: Timestamp,
}

#[test]
fn totals_are_exact_and_every_row_is_there_once() {
    let (broker, mock) = (Broker::shared(), MockRegistry::start());
    let database = Database::with(include_str!("../../../examples/data/shop_totals.sql"));
    let (topic, sandbox) =
        (broker.topic(4), Sandbox::new(env!("CARGO_BIN_EXE_example-shop-totals")));
    let (encoder, mut random) =
        (mock.client().encoder("orders-value"), fastrand::Rng::with_seed(24));
    let start = |random: &mut fastrand::Rng| {
        sandbox.start(&format!(
            "run --brokers {} --topic {topic} --registry {} --database {} --checkpoint-dir saved \
             --checkpoint-interval 30ms --parallelism {}",
            broker.address,
            mock.url,
            database.url,
            random.usize(1..=4),
        ))
    };
    let feed = |life: i64| {
        let order = |id| Order {
            id,
            shop: format!("shop {}", id % SHOPS),
            cents: id,
            at: Timestamp::from_millis(id),
        };
        let ids = life * ORDERS_PER_LIFE..(life + 1) * ORDERS_PER_LIFE;
        let values = ids
            .map(|id| encoder.encode(&order(id)).unwrap())
            .chain([format!("garbled {life}").into()]);
        broker.write_values(&topic, (0..4).cycle().zip(values.map(Some)));
    };
    let mut logs = String::new();
    for life in 0..KILLS {
        let (stored, mut child) = (files_in(&sandbox.path("saved")), start(&mut random));
        // Most lives get as far as a checkpoint, and the others die while they recover.
        if life % 5 != 3 {
            wait_until(|| {
                files_in(&sandbox.path("saved")) != stored || child.try_wait().unwrap().is_some()
            });
        }
        feed(life);
        thread::sleep(Duration::from_millis(random.u64(..150)));
        if life % 20 == 10 {
            database.tool("stop");
            database.tool("start");
            thread::sleep(SECOND);
        }
        child.kill().unwrap();
        let ended = finish(child, b"");
        assert_eq!(ended.status, None, "life {life}: {}", ended.stderr);
        logs += &ended.stderr;
    }
    let (child, total) = (start(&mut random), (KILLS + 1) * ORDERS_PER_LIFE);
    feed(KILLS);
    wait_until(|| database.count("orders") >= total && database.count("rejects") > KILLS);
    signal(&child, "TERM");
    let ended = finish(child, b"");
    assert_eq!(ended.status, Some(0), "{}", ended.stderr);

    let orders = database.rows("SELECT count(*), count(DISTINCT id), max(id) + 1 FROM orders");
    assert_eq!(orders, [format!("{total}|{total}|{total}")]);
    assert_eq!(database.rows("SELECT count(*), count(DISTINCT input) FROM rejects"), ["51|51"]);
    assert_eq!(
        database.rows("SELECT * FROM totals ORDER BY shop"),
        database.rows("SELECT shop, count(*), sum(cents) FROM orders GROUP BY shop ORDER BY shop")
    );
    assert_eq!(database.count("chainfuse_batches WHERE rows IS NOT NULL"), 0);
    let stored =
        files_in(&sandbox.path("saved")).into_iter().flat_map(|file| std::fs::read(file).unwrap());
    logs += &String::from_utf8_lossy(&stored.collect::<Vec<_>>());
    assert!(!logs.contains(PASSWORD));
}
