//! Writes rows with a bare `COPY` and as jobs: `postgres URL`. It replaces the tables `benchmark` and `benchmark_keyed`.

use std::io::Write;

use chainfuse::connectors::postgres::PostgresSink;
use chainfuse::prelude::*;
use chainfuse_benches::race::race;
use postgres::{Client, NoTls};

const ROWS: u64 = 2_000_000;
const ROUNDS: usize = 5;

const TABLES: &str = "DROP TABLE IF EXISTS benchmark, benchmark_keyed;
    CREATE TABLE benchmark (id bigint, shop text, cents bigint, at timestamptz);
    CREATE TABLE benchmark_keyed (LIKE benchmark, PRIMARY KEY (id))";

#[derive(Serialize, Deserialize)]
struct Order {
    id: u64,
    shop: SmallString,
    cents: u64,
    at: Timestamp,
}

fn order(id: u64) -> Order {
    let shop =
        ["north", "south", "east", "west", "online"][usize::try_from(id % 5).unwrap_or(0)].into();
    Order {
        id,
        shop,
        cents: id % 9973,
        at: Timestamp::from_millis(1_767_225_600_000 + id.cast_signed()),
    }
}

#[operator(uid = "orders")]
fn orders(subtask: Subtask) -> impl Iterator<Item = Order> {
    (subtask.index() as u64..ROWS).step_by(subtask.count()).map(order)
}

fn main() -> Result<()> {
    let url = std::env::args().nth(1).ok_or("give the URL of a database")?;
    let empty_tables = || -> Result<Client> {
        let mut client = Client::connect(&url, NoTls)?;
        client.batch_execute(TABLES)?;
        Ok(client)
    };
    // The text is ready beforehand, so that this times the server alone.
    let mut text = Vec::new();
    for Order { id, shop, cents, at } in (0..ROWS).map(order) {
        writeln!(text, "{id}\t{shop}\t{cents}\t{at}")?;
    }
    let copy = |table: &str| {
        let mut client = empty_tables()?;
        let mut copy = client.copy_in(&format!("COPY {table} FROM STDIN"))?;
        text.chunks(1 << 16).try_for_each(|chunk| copy.write_all(chunk))?;
        Ok(copy.finish()?)
    };
    let write = |sink: PostgresSink<Order>, parallelism, is_checkpointed| {
        empty_tables()?;
        let (saved, config) = (tempfile::tempdir()?, Config::new().parallelism(parallelism));
        let config = if is_checkpointed { config.checkpoint_dir(saved.path()) } else { config };
        Ok(Job::build("write", |env| _ = env.source(orders()).sink(sink).uid("out"))?
            .run(config)?
            .records_out)
    };
    let database = Postgres::new(format!("{url}?sslmode=disable"));
    let (insert, upsert) =
        (database.insert("benchmark"), database.upsert("benchmark_keyed", ["id"]));
    race(
        ROWS,
        ROUNDS,
        &[
            ("a bare COPY", &|| copy("benchmark")),
            ("insert, one subtask", &|| write(insert.clone(), 1, true)),
            ("insert, two", &|| write(insert.clone(), 2, true)),
            ("insert, two, no checkpoints", &|| write(insert.clone(), 2, false)),
        ],
    )?;
    race(
        ROWS,
        3,
        &[
            ("a bare COPY, with a key", &|| copy("benchmark_keyed")),
            ("upsert, one subtask", &|| write(upsert.clone(), 1, true)),
            ("upsert, two", &|| write(upsert.clone(), 2, true)),
        ],
    )
}
