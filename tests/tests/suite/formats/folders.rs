//! Folders named `column=value`.

use std::collections::BTreeMap;

use chainfuse::Error;
use chainfuse::connectors::{Files, Source};
use chainfuse::prelude::*;

use super::assert_refused;
use crate::support::{at, folder, output};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Sale {
    id: u8,
    region: Option<String>,
    month: u8,
}

/// The records below `lake`, with `content` in a file in each of `folders`.
fn lake<S: Source>(
    folders: &[&str],
    content: &str,
    choose: impl FnOnce(Files) -> S,
) -> Result<Vec<S::Item>, Error> {
    let names: Vec<_> = folders.iter().map(|name| format!("lake/{name}/data")).collect();
    let folder = folder(&names.iter().map(|it| (&**it, content.as_bytes())).collect::<Vec<_>>());
    output(at(1), |env| env.source(choose(files(folder.path().join("lake")))).boxed())
}

const FOLDERS: [&str; 5] = [
    "Month=01/region=north/run=7",
    "month=02/region=a%20b+%2F%25%C3%A9%3D",
    "month=03/region=__HIVE_DEFAULT_PARTITION__",
    "month=04/region=",
    "month=5/region=2024",
];

fn sales() -> Vec<Sale> {
    let regions = [Some("north"), Some("a b+/%é="), None, Some(""), Some("2024")];
    let sale =
        |(region, month): (Option<&str>, _)| Sale { id: 1, region: region.map(Into::into), month };
    regions.into_iter().zip(1..).map(sale).collect()
}

#[test]
fn folders_fill_their_fields_in_each_format() {
    assert_eq!(lake(&FOLDERS, "id\n1\n", Files::csv::<Sale>).unwrap(), sales());
    assert_eq!(lake(&FOLDERS, "1\n", |it| it.csv::<Sale>().header(false)).unwrap(), sales());
    for json in ["{\"id\":1}\n", "{\"id\":1.0}\n", "[{\"id\":1}]"] {
        assert_eq!(lake(&FOLDERS, json, Files::json_lines::<Sale>).unwrap(), sales());
    }
}

#[test]
fn folders_fill_flattened_fields_and_maps() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        sale: Sale,
    }
    let expected: Vec<_> = sales().into_iter().skip(1).map(|sale| Flat { sale }).collect();
    assert_eq!(lake(&FOLDERS[1..], "id\n1\n", Files::csv::<Flat>).unwrap(), expected);
    assert_eq!(lake(&FOLDERS[1..], "{\"id\":1}", Files::json_lines::<Flat>).unwrap(), expected);

    let maps = lake(&["year=2024"], "id\n1\n", Files::csv::<BTreeMap<String, String>>).unwrap();
    assert_eq!(maps, [[("id".into(), "1".into()), ("year".into(), "2024".into())].into()]);
}

#[test]
fn a_column_in_the_file_wins() {
    let expected = [Sale { id: 1, region: Some("North".into()), month: 1 }];
    assert_eq!(lake(&FOLDERS[..1], "id,region\n1,North", Files::csv::<Sale>).unwrap(), expected);
    let json = r#"{"region":"North","id":1}"#;
    assert_eq!(lake(&FOLDERS[..1], json, Files::json_lines::<Sale>).unwrap(), expected);
}

#[test]
fn a_folder_that_does_not_fit_its_field_is_named() {
    let parts = ["the folder \"month=May\" does not fit its field", "not a number"];
    assert_refused(lake(&["month=May"], "id\n1\n", Files::csv::<Sale>), &parts);
    assert_refused(lake(&["month=May"], "{\"id\":1}", Files::json_lines::<Sale>), &parts);
    let escapes = lake(&["month=1/region=%E9"], "id\n1\n", Files::csv::<Sale>);
    assert_refused(escapes, &["\"region=%E9\" are not valid UTF-8"]);
}

#[test]
fn a_record_without_fields_takes_nothing_from_folders() {
    let results =
        lake(&["day=1"], "{\"Ok\":1}\n{\"Err\":2.0}", Files::json_lines::<Result<u8, u8>>);
    assert_eq!(results.unwrap(), [Ok(1), Err(2)]);
    let numbers = lake(&["day=1"], "1\nnull\n2.0", Files::json_lines::<Option<u8>>);
    assert_eq!(numbers.unwrap(), [Some(1), None, Some(2)]);
    let values = lake(&["day=1"], "[1]\n\"a\"", Files::json_lines::<serde_json::Value>);
    assert_eq!(serde_json::json!(values.unwrap()), serde_json::json!([[1], "a"]));
}
