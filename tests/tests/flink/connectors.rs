//! Avro and PostgreSQL on the cluster.

use chainfuse::prelude::*;
use serde_json::json;

use crate::CLUSTER_JOBS;
use crate::broker::Broker;
use crate::cluster::Cluster;
use crate::database::Database;
use crate::registry::MockRegistry;
use crate::support::{Sandbox, assert_contains, wait_until};

const ORDER: &str = r#"{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"},
    {"name": "shop", "type": "string"}, {"name": "cents", "type": "long"}, {"name": "at", "type": "string"}]}"#;

#[test]
fn totals_are_exact_through_a_kill_a_savepoint_and_a_rescale() {
    let (cluster, broker, mock) = (Cluster::shared(), Broker::shared(), MockRegistry::start());
    let database = Database::with(include_str!("../../../examples/data/shop_totals.sql"));
    let (topic, sandbox) =
        (broker.topic(3), Sandbox::new(env!("CARGO_BIN_EXE_example-shop-totals")));
    let encoder = mock.client().encoder("orders-value").schema(ORDER);
    let feed = |round: i64| {
        let order = |id| json!({ "id": id, "shop": format!("{}", id % 7), "cents": id, "at": Timestamp::from_millis(id) });
        let values = (1000 * round..1000 * (round + 1)).map(|id| encoder.encode(&order(id)).ok());
        broker.write_values(&topic, (0..3).cycle().zip(values));
    };
    let flags = format!(
        "--brokers {} --topic {topic} --registry {} --database {} --checkpoint-dir saved --checkpoint-interval 100ms",
        broker.address, mock.url, database.url
    );
    let job = cluster.detach(&sandbox, &format!("{flags} --parallelism 2"));
    feed(0);
    wait_until(|| database.count("orders") > 0);
    feed(1);
    Cluster::kill(&cluster.children()[0].0);
    wait_until(|| cluster.restores(&job) > 0 && database.count("orders") >= 2000);
    let savepoint = cluster.stop(&sandbox, &job, "");
    feed(2);
    let job = cluster.detach(&sandbox, &format!("{flags} --parallelism 3 --from {savepoint}"));
    wait_until(|| database.count("orders") >= 3000);
    cluster.stop(&sandbox, &job, "");
    assert_eq!(database.rows("SELECT count(*), count(DISTINCT id) FROM orders"), ["3000|3000"]);
    assert_eq!(
        database.rows("TABLE totals ORDER BY shop"),
        database.rows("SELECT shop, count(*), sum(cents) FROM orders GROUP BY shop ORDER BY shop")
    );
}

#[test]
fn a_job_without_checkpoints_writes_all_its_rows_or_none() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    let database = Database::with("CREATE TABLE rows (n int CONSTRAINT odd CHECK (n <> 501))");
    sandbox.write(
        "in/numbers",
        (0..1000).flat_map(|n| [n.to_string(), "\n".into()]).collect::<String>(),
    );
    let submit =
        |mode| cluster.submit(&format!("tabled {} --parallelism 2 --mode {mode}", database.url));
    assert_contains(sandbox.fail(&submit("streaming")), "refuses the row (n: '501')");
    database.rows("ALTER TABLE rows DROP CONSTRAINT odd");
    sandbox.succeed(&submit("batch"));
    assert_eq!(database.rows("SELECT count(*), count(DISTINCT n) FROM rows"), ["1000|1000"]);
}
