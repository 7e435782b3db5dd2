//! Reads orders in Avro from Kafka, and keeps them and each shop's total in PostgreSQL, exactly once.
//!
//! ```sh
//! export DATABASE_URL=$(tools/postgres start | tail -n 1)
//! psql "$DATABASE_URL" --file examples/data/shop_totals.sql
//! cargo run --release --features avro,postgres --example shop_totals -- run \
//!     --registry http://localhost:8081 --checkpoint-dir target/shop_totals
//! ```

use chainfuse::prelude::*;

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: i64,
    shop: String,
    cents: i64,
    at: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
struct Total {
    shop: String,
    orders: i64,
    cents: i64,
}

#[derive(clap::Args)]
struct Args {
    /// Kafka's brokers, with commas between them.
    #[arg(long, default_value = "127.0.0.1:9092")]
    brokers: String,

    /// The topic of the orders.
    #[arg(long, default_value = "orders")]
    topic: String,

    /// The URL of the schema registry.
    #[arg(long)]
    registry: String,

    /// The URL of the database with the tables `orders`, `totals` and `rejects`.
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    database: String,
}

/// Stores every order, the total of each shop, and what does not decode.
#[job]
fn shop_totals(env: &Env, args: Args) {
    let (registry, database) = (SchemaRegistry::new(args.registry), Postgres::new(args.database));
    let orders = Kafka::new(args.brokers).source(args.topic).avro::<Order>(&registry);
    let (orders, rejects) = env.source(orders).uid("input").split_failed();
    rejects.sink(database.insert("rejects")).uid("rejects");

    let orders = orders.boxed();
    orders.clone().sink(database.insert("orders")).uid("orders");
    orders
        .map(|Order { shop, cents, .. }| Total { shop, orders: 1, cents })
        .key_by(|total| &total.shop)
        .reduce(|total, next| {
            total.orders += next.orders;
            total.cents += next.cents;
        })
        .uid("sums")
        .sink(database.upsert("totals", ["shop"]))
        .uid("totals");
}

fn main() -> ExitCode {
    chainfuse::main()
}
