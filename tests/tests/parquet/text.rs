//! CSV and JSON, beside the same peers.

use chainfuse::connectors::NonFinite;
use chainfuse::prelude::*;

use crate::peer;
use crate::support::{at, folder, job, output, run};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Row {
    id: i64,
    share: f64,
    text: String,
    at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    count: Option<u32>,
}

#[test]
fn what_they_read_of_ours_and_write_again_is_unchanged() {
    let mut random = fastrand::Rng::with_seed(5);
    let texts = ["Zürich", "a,b;c", "say \"hi\"", "two\nlines", "007", "it's"];
    let rows: Vec<_> = (0..500)
        .map(|_| Row {
            id: random.i64(..),
            share: random.f64() * 100.0,
            text: random.choice(texts).unwrap().to_owned(),
            at: Timestamp::from_millis(random.i64(0..4_000_000_000) * 1000),
            count: random.bool().then(|| random.u32(..)),
        })
        .collect();
    let folder = folder(&[]);
    let writing = job(|env| {
        let (rows, ours) = (env.source(iter(rows.clone())).boxed(), folder.path().join("ours"));
        rows.clone().sink(file_sink(&ours).csv());
        rows.sink(file_sink(&ours).json_lines());
    });
    run(writing, at(1)).unwrap();
    peer("copy_text", folder.path());

    let theirs = |pattern| files(folder.path().join(pattern));
    let tables =
        output(at(1), |env| env.source(theirs("*.csv").csv::<Row>().time_zone("UTC")).boxed());
    assert!(tables.unwrap() == vec![rows.clone(); 8].concat());
    let documents = theirs("*.json").json_lines::<Row>().time_zone("UTC");
    assert!(output(at(1), |env| env.source(documents).boxed()).unwrap() == vec![rows; 8].concat());
}

#[test]
fn they_read_the_spellings_of_floats_that_json_lacks() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Float {
        x: f64,
    }
    let folder = folder(&[]);
    for (name, spelling) in [("text", NonFinite::Text), ("literal", NonFinite::Literal)] {
        let floats = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(|x| Float { x });
        let sink = file_sink(folder.path().join(name)).json_lines().non_finite(spelling);
        run(job(|env| _ = env.source(iter(floats)).sink(sink)), at(1)).unwrap();
    }
    assert_eq!(
        peer("read_floats", folder.path()).trim(),
        format!("[{}]", ["[nan, inf, -inf]"; 3].join(", "))
    );
}
