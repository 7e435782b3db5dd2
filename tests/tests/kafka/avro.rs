//! Avro and the schema registry, with Confluent's client for Python as the other side.

use std::collections::BTreeMap;

use chainfuse::Record;
use chainfuse::prelude::*;
use chrono::{NaiveDate, NaiveTime};
use rust_decimal::Decimal;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::broker::{Broker, shared_file};
use crate::registry::{MockRegistry, PASSWORD};
use crate::support::{assert_contains, at, finish, job, run, start};
use crate::typed::{read, read_all, topic_of};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(clippy::struct_field_names, reason = "the schema has `orderId`")]
struct Order {
    order_id: u64,
    at: Timestamp,
    weight: f64,
    note: Option<String>,
    price: Option<Decimal>,
    token: Option<Uuid>,
    day: Option<NaiveDate>,
    hour: Option<NaiveTime>,
    #[serde(default)]
    state: State,
    #[serde(default)]
    counts: BTreeMap<u8, Vec<i16>>,
    payment: Option<Payment>,
    address: Option<Address>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
enum State {
    #[default]
    New,
    InTransit,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Payment {
    Card { last: u16 },
    Cash,
    Voucher(Vec<u8>),
    Split(i128, char),
    Invoice(Address),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Address {
    city: String,
}

/// The two orders of `peer.py`.
fn orders() -> [Order; 2] {
    let at = "2024-05-01T12:00:00.250Z";
    let full = json!({
        "order_id": 1_u64 << 40, "at": at, "weight": 0.1, "note": "zoë", "price": "-12.50",
        "token": Uuid::from_u128(7), "day": "1969-12-31", "hour": "23:59:01.005", "state": "InTransit",
        "counts": { "7": [1, -2] }, "payment": { "Card": { "last": 42 } }, "address": { "city": "Oslo" },
    });
    [json!({ "order_id": 1, "at": at, "weight": 0.5 }), full]
        .map(|it| serde_json::from_value(it).unwrap())
}

fn peer(action: &str, registry: &MockRegistry, topic: &str) -> Vec<Value> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/peer.py");
    let ended = finish(
        start("python3", &[script, action, &Broker::shared().address, &registry.url, topic]),
        b"",
    );
    assert_eq!(ended.status, Some(0), "{}", ended.stderr);
    ended.stdout.lines().map(|line| line.parse().unwrap()).collect()
}

/// `record`, written with `schema` and read as another type.
fn converted<T: Record, U: Record>(
    registry: &SchemaRegistry,
    schema: &Value,
    record: &T,
) -> Result<U, String> {
    let encoder = registry.encoder(schema.to_string()).schema(schema.to_string());
    encoder
        .encode(record)
        .and_then(|bytes| registry.decode(&bytes))
        .map_err(|error| error.to_string())
}

#[test]
fn every_version_that_confluents_client_writes_is_read_and_fetched_once() {
    let (broker, mock) = (Broker::shared(), MockRegistry::start());
    let (topic, registry) = (broker.topic(1), mock.client());
    peer("write", &mock, &topic);
    let fetched = mock.fail(2);
    let source = broker.kafka().source(topic).until_latest().avro::<Order>(&registry);
    let records = read(source.clone().with_metadata()).unwrap();
    assert_eq!(
        records.iter().map(|it| it.value.clone()).collect::<Vec<_>>(),
        [orders(), orders()].concat()
    );
    assert_eq!(records[1].value.price.unwrap().to_string(), "-12.50");
    read(source).unwrap();
    assert_eq!(mock.fail(0) - fetched, 3);
    assert_eq!(registry.decode::<u64>(records[1].key.as_ref().unwrap()).unwrap(), 1 << 40);
}

#[test]
fn confluents_client_reads_what_the_sink_writes() {
    let (broker, mock) = (Broker::shared(), MockRegistry::start());
    let (topic, registry) = (broker.topic(1), mock.client());
    let derived = broker.kafka().sink(&topic).avro(&registry).exactly_once(&topic);
    run(job(|env| _ = env.source(iter([orders()[1].clone()])).sink(derived)), at(1)).unwrap();
    let schema = json!({ "type": "record", "name": "Price", "fields": [
        { "name": "AMOUNT", "type": { "type": "fixed", "name": "F", "size": 5, "logicalType": "decimal", "precision": 9, "scale": 2 } },
        { "name": "at", "type": { "type": "long", "logicalType": "timestamp-micros" } },
        { "name": "currency", "type": "string", "default": "EUR" },
    ] });
    let given = broker
        .kafka()
        .sink(&topic)
        .avro_with(registry.encoder("prices").schema(schema.to_string()));
    let price = json!({ "amount": "-0.5", "at": "2024-05-01T14:00:00.000001+02:00" });
    run(job(|env| _ = env.source(iter([price])).sink(given)), at(1)).unwrap();

    let order = json!({
        "order_id": 1_u64 << 40, "at": "datetime 2024-05-01 12:00:00.250000+00:00", "weight": 0.1, "note": "zoë",
        "price": "-12.50", "token": format!("UUID {}", Uuid::from_u128(7)), "day": "date 1969-12-31",
        "hour": "23:59:01.005", "state": "InTransit", "counts": { "7": [1, -2] }, "payment": { "last": 42 },
        "address": { "city": "Oslo" },
    });
    let price = json!({ "AMOUNT": "Decimal -0.50", "at": "datetime 2024-05-01 12:00:00.000001+00:00", "currency": "EUR" });
    assert_eq!(peer("read", &mock, &topic), [order, price]);
}

#[test]
fn random_records_come_back_and_damaged_ones_never_panic() {
    let (mock, mut random) = (MockRegistry::start(), fastrand::Rng::with_seed(24));
    let registry = mock.client();
    let encoder = registry.encoder::<Order>("orders-value");
    for _ in 0..2000 {
        let text: String = (0..random.usize(..9)).map(|_| random.char(..)).collect();
        let payments = [
            Payment::Card { last: random.u16(..) },
            Payment::Cash,
            Payment::Voucher(text.clone().into_bytes()),
            Payment::Split(random.i128(..), random.char(..)),
            Payment::Invoice(Address { city: text.clone() }),
        ];
        let order = Order {
            order_id: random.u64(..) >> random.u32(1..64),
            at: Timestamp::from_millis(random.i64(..) >> random.u32(..64)),
            weight: random.f64() * 1e9,
            note: random.bool().then_some(text),
            price: Some(Decimal::new(random.i64(..), random.u32(..28))),
            counts: (0..random.u8(..3))
                .map(|key| (key, vec![random.i16(..); key.into()]))
                .collect(),
            payment: payments.get(random.usize(..6)).cloned(),
            ..orders()[random.usize(..2)].clone()
        };
        let mut bytes = encoder.encode(&order).unwrap();
        assert_eq!(registry.decode::<Order>(&bytes).unwrap(), order);
        assert!(registry.decode::<Order>(&bytes[..random.usize(..bytes.len())]).is_err());
        let place = random.usize(5..bytes.len());
        bytes[place] = random.u8(..);
        _ = registry.decode::<Order>(&bytes);
    }
}

#[test]
fn a_conversion_that_would_lose_something_is_refused_with_its_field() {
    #[derive(Debug, Serialize, Deserialize)]
    struct One<T> {
        x: T,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct InSeconds(#[serde(with = "chrono::serde::ts_seconds")] chrono::DateTime<chrono::Utc>);

    let mock = MockRegistry::start();
    let registry = &mock.client();
    let of = |kind: Value| json!({ "type": "record", "name": "One", "fields": [{ "name": "x", "type": kind }] });
    let [long, double] = ["long", "double"].map(|kind| of(json!(kind)));
    let millis = of(json!({ "type": "long", "logicalType": "timestamp-millis" }));
    let decimal =
        of(json!({ "type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2 }));
    for (error, part) in [
        (converted::<_, One<u8>>(registry, &long, &One { x: 256 }).unwrap_err(), "has 256"),
        (
            converted::<_, One<f32>>(registry, &double, &One { x: 0.1 }).unwrap_err(),
            "without rounding",
        ),
        (
            converted::<_, One<i8>>(registry, &of(json!(["null", "int"])), &One { x: () })
                .unwrap_err(),
            "no `Option`",
        ),
        (
            converted::<_, One<InSeconds>>(registry, &millis, &One { x: 1500 }).unwrap_err(),
            "more precise",
        ),
        (converted::<_, Value>(registry, &long, &One { x: u64::MAX }).unwrap_err(), "cannot hold"),
        (converted::<_, Value>(registry, &decimal, &One { x: 0.125 }).unwrap_err(), "cannot hold"),
        (converted::<_, Value>(registry, &decimal, &One { x: 100 }).unwrap_err(), "cannot hold"),
        (
            converted::<_, Value>(registry, &millis, &json!({ "x": "2024-05-01T12:00:00" }))
                .unwrap_err(),
            "cannot hold",
        ),
    ] {
        assert_contains(&error, "the field `x`");
        assert_contains(&error, part);
    }
    assert_contains(
        converted::<_, Value>(registry, &long, &json!({ "x": 1, "y": 2 })).unwrap_err(),
        "`y`",
    );
    assert_contains(
        converted::<_, Value>(registry, &long, &json!({})).unwrap_err(),
        "lacks the field `x`",
    );
    assert_contains(
        converted::<_, Address>(registry, &long, &One { x: 1 }).unwrap_err(),
        "missing field `city`",
    );
    assert_eq!(converted::<_, One<i64>>(registry, &millis, &One { x: 1500 }).unwrap().x, 1500);
    assert_eq!(
        converted::<_, One<InSeconds>>(registry, &millis, &One { x: 2000 })
            .unwrap()
            .x
            .0
            .timestamp(),
        2
    );
    assert_eq!(registry.encoder("raw").encode(&vec![7_u8]).unwrap()[5..], [7]);
    assert_contains(
        registry.encoder("open").encode(&One { x: json!(1) }).unwrap_err(),
        "`x` has no fixed form",
    );
}

#[test]
fn a_bad_record_is_split_off_but_an_outage_of_the_registry_is_not() {
    let mock = MockRegistry::start();
    let good = mock.client().encoder("numbers").encode(&7_i64).unwrap();
    let longer = [&good[..], b"\0"].concat();
    let source = topic_of(&[
        Some(&good),
        Some(b"{}"),
        Some(b"\0\0\0\0\x63\0"),
        Some(b"\0\xff\0\0\0\0"),
        Some(&longer),
        Some(&good),
    ]);
    let (numbers, failed) = read_all(source.clone().avro::<i64>(&mock.client())).unwrap();
    assert_eq!((numbers, failed.len()), (vec![7, 7], 4));
    for (failed, part) in failed.iter().zip([
        "does not start with the id",
        "no schema 99",
        "no schema 4278190080",
        "left over",
    ]) {
        assert_contains(&failed.error, part);
    }

    let elsewhere = SchemaRegistry::new(format!("{}/elsewhere", mock.url));
    assert_contains(read_all(source.clone().avro::<i64>(&elsewhere)).unwrap_err(), "404");
    mock.fail(u32::MAX);
    let error = read_all(source.avro::<i64>(&mock.client().timeout(SECOND / 4))).unwrap_err();
    assert_contains(error, "the store is away");
}

#[test]
fn an_incompatible_schema_is_refused_before_the_first_record() {
    let (broker, mock) = (Broker::shared(), MockRegistry::start());
    let topic = broker.topic(1);
    mock.client().encoder(format!("{topic}-value")).encode(&orders()[0]).unwrap();
    let sink = broker.kafka().sink(&topic).avro(&mock.client());
    let error =
        run(job(|env| _ = env.source(iter(Vec::<Address>::new())).sink(sink)), at(1)).unwrap_err();
    assert_contains(&error, &format!("the subject \"{topic}-value\""));
    assert_contains(&error, "incompatible");
}

#[test]
fn tls_and_logins_work_and_the_password_is_shown_nowhere() {
    let mock = MockRegistry::secure();
    let trusting =
        |url: &str| SchemaRegistry::new(url).root_certificates(shared_file("authority.pem"));
    let write = |registry: &SchemaRegistry, subject| registry.encoder(subject).encode(&1_i64);
    let reader = trusting(&mock.url.replace("//", &format!("//reader:{PASSWORD}@")));
    let bytes = write(&trusting(&mock.url).basic_auth("writer", PASSWORD), "known").unwrap();
    assert_eq!(reader.decode::<i64>(&bytes).unwrap(), 1);
    assert_eq!(write(&reader, "known").unwrap(), bytes);
    for (outcome, part) in [
        (write(&reader, "new"), "403"),
        (write(&trusting(&mock.url).basic_auth("nobody", PASSWORD), "known"), "`basic_auth`"),
        (write(&mock.client().basic_auth("writer", PASSWORD), "known"), "certificate"),
        (
            write(&SchemaRegistry::new(format!("writer:{PASSWORD}@127.0.0.1")), "known"),
            "has to start with",
        ),
    ] {
        let shown = format!("{} {reader:?}", outcome.unwrap_err());
        assert!(shown.contains(part) && !shown.contains("w:rd"), "{shown}");
    }
}

#[test]
fn the_branch_of_a_union_is_never_guessed() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Choice {
        String(String),
        Long(i64),
    }
    let mock = MockRegistry::start();
    for choice in [Choice::String("long".into()), Choice::Long(1)] {
        assert_eq!(converted(&mock.client(), &json!(["long", "string"]), &choice), Ok(choice));
    }
    let record = |name| json!({ "type": "record", "name": name, "fields": [{ "name": "city", "type": "string" }] });
    let (either, address) =
        (json!([record("From"), record("To")]), Address { city: "Oslo".into() });
    assert_contains(
        converted::<_, Value>(&mock.client(), &either, &address).unwrap_err(),
        "fits two records",
    );
}
