//! Folders named `column=value`, both ways.

use std::fs;

use chainfuse::prelude::*;
use serde_json::{Value, json};

use crate::support::{assert_contains, files_in, folder, sorted};
use crate::{peer, read, theirs, write};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Order {
    id: usize,
    city: Option<String>,
    month: u8,
}

#[test]
fn everyone_reads_a_field_that_names_a_folder() {
    let cities = ["Leeds", "", "a/b", "/", "50%2F", "a=b", ".hidden", "_x", "x/month=9", "Zoë ?"];
    let cities = cities.map(|city| Some(city.to_owned())).into_iter().chain([None]);
    let orders: Vec<_> =
        cities.enumerate().map(|(id, city)| Order { id, city, month: 5 }).collect();
    let name =
        |it: &Order| format!("city={}/month={:02}", it.city.as_deref().unwrap_or(""), it.month);
    let lake = write(&orders, |sink| sink.partition_by(name)).unwrap();
    assert_eq!(sorted(read::<Order>(lake.path(), 2).unwrap()), orders);

    // The others see `None` as the folder spells it.
    let spelled = |it: &Order| it.city.clone().unwrap_or_default();
    let typed = orders.iter().map(|it| json!({ "id": it.id, "city": spelled(it), "month": 5 }));
    let texts = orders
        .iter()
        .map(|it| json!({ "id": it.id.to_string(), "city": spelled(it), "month": "05" }));
    let (typed, texts): (Value, Value) = (typed.collect(), texts.collect());
    let found: Value = peer("read_lake", lake.path()).parse().unwrap();
    assert_eq!(found, json!({ "pandas": typed, "pyarrow": typed, "duckdb": texts }));

    let elsewhere = folder(&[]);
    for file in files_in(lake.path()) {
        fs::copy(&file, elsewhere.path().join(file.file_name().unwrap())).unwrap();
    }
    assert_eq!(sorted(read::<Order>(elsewhere.path(), 1).unwrap()), orders);
}

#[test]
fn a_field_that_its_folder_does_not_tell_is_kept_under_another_name() {
    let orders = [3, 4].map(|month| Order { id: month.into(), city: Some("Leeds".into()), month });
    let lake = write(&orders, |sink| sink.partition_by(|_| "month=spring".into())).unwrap();
    assert_eq!(read::<Order>(lake.path(), 1).unwrap(), orders);
    let found: Value = peer("read_lake", lake.path()).parse().unwrap();
    assert_eq!(
        found["pandas"][1],
        json!({ "id": 4, "city": "Leeds", "month": "spring", "month_value": 4 })
    );
}

#[test]
fn a_record_may_have_no_field_but_those_of_its_folders() {
    let ids = [1, 1, 2].map(|id| crate::Id { id });
    let lake = write(&ids, |sink| sink.partition_by(|it| format!("id={}", it.id))).unwrap();
    assert_eq!(read::<crate::Id>(lake.path(), 1).unwrap(), ids);
    let found: Value = peer("read_lake", lake.path()).parse().unwrap();
    assert_eq!(found["pandas"][2]["id"], 2);
}

#[test]
fn folders_fill_the_fields_that_their_writers_left_out() {
    #[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    struct Keys<R> {
        region: R,
        year: u16,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Flat {
        id: u8,
        #[serde(flatten)]
        keys: Keys<Option<String>>,
    }
    let keys = |region: Option<&str>, year| Keys { region: region.map(String::from), year };
    let lakes = theirs("lakes");
    for lake in ["pandas", "duckdb"].map(|name| lakes.path().join(name)) {
        let expected = [
            (1, keys(Some("north"), 2023)),
            (2, keys(Some("a/b=c 5%"), 2024)),
            (3, keys(None, 2024)),
        ];
        let rows = read::<Flat>(&lake, 2).unwrap().into_iter().map(|row| (row.id, row.keys));
        assert_eq!(sorted(rows.collect()), expected);
        let only_keys = read::<Keys<Option<String>>>(&lake, 2).unwrap();
        assert_eq!(sorted(only_keys), sorted(expected.map(|it| it.1).into()));
        assert_contains(read::<Keys<u8>>(&lake, 1).unwrap_err(), "the folder \"region=");
    }
}

#[test]
fn a_folder_does_not_fill_a_field_that_the_record_skipped() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Visit {
        id: u8,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        city: Option<String>,
    }
    let by_city = |it: &Visit| format!("city={}", it.city.as_deref().unwrap_or("unknown"));
    let visits = [None, Some("unknown".to_owned())].map(|city| Visit { id: 1, city });
    let lake = write(&visits, |sink| sink.partition_by(by_city)).unwrap();
    assert_eq!(read::<Visit>(lake.path(), 1).unwrap(), visits);

    let outcomes = [Ok::<u8, String>(1), Err("no".into())];
    let lake = write(&outcomes, |sink| sink.partition_by(|_| "day=1".into())).unwrap();
    assert_eq!(read::<Result<u8, String>>(lake.path(), 1).unwrap(), outcomes);
}
