//! The file sink, apart from crashes.

use std::fs;
use std::path::Path;
use std::sync::mpsc;

use chainfuse::prelude::*;

use crate::support::{assert_contains, at, files_in, is_hidden, job, published, run, wait_until};

#[derive(Clone, Serialize, Deserialize)]
struct Sale {
    shop: String,
    cents: Option<u64>,
}

fn contents(folder: &Path) -> Vec<String> {
    files_in(folder).iter().map(|file| fs::read_to_string(file).unwrap()).collect()
}

#[test]
fn each_format_is_published_at_the_end_of_the_input() {
    let folder = tempfile::tempdir().unwrap();
    let sales = [("a, \"b\"\nc", Some(1)), ("é", None)]
        .map(|(shop, cents)| Sale { shop: shop.into(), cents });
    let job = job(|env| {
        let (sales, into) =
            (env.source(iter(sales)).boxed(), |name| file_sink(folder.path().join(name)));
        sales.clone().sink(into("csv").csv());
        sales.clone().sink(into("json").json_lines());
        sales.clone().filter(|_| false).sink(into("none").csv());
        sales.filter_map(|sale| sale.cents).sink(into("text").lines());
    });
    run(job, at(1)).unwrap();
    let expected = [
        "shop,cents\n\"a, \"\"b\"\"\nc\",1\né,\n",
        "{\"shop\":\"a, \\\"b\\\"\\nc\",\"cents\":1}\n{\"shop\":\"é\",\"cents\":null}\n",
        "1\n",
    ];
    assert_eq!(contents(folder.path()), expected);
}

#[test]
fn no_partition_value_leaves_the_folder_or_hides_a_file() {
    let (parent, cases) = (
        tempfile::tempdir().unwrap(),
        [
            ("", ""),
            ("day=1/hour=2", "day=1/hour=2"),
            ("../up", "%2E./up"),
            ("/root//x/", "root/x"),
            ("a/../../b", "a/%2E./%2E./b"),
            ("_tmp", "%5Ftmp"),
            ("C:\\x\0\n", "C%3A%5Cx%00%0A"),
            ("%2E.", "%252E."),
        ],
    );
    let folder = parent.path().join("out");
    let sink =
        file_sink(&folder).json_lines().partition_by(move |&case: &usize| cases[case].0.into());
    run(job(|env| _ = env.source(iter(0..cases.len())).sink(sink)), at(1)).unwrap();
    assert_eq!(files_in(parent.path()).len(), cases.len());
    for file in files_in(parent.path()) {
        let case: usize = fs::read_to_string(&file).unwrap().trim().parse().unwrap();
        assert_eq!(file.parent().unwrap(), folder.join(cases[case].1));
    }
}

#[test]
fn files_roll_by_size_in_order_and_each_has_its_header() {
    let folder = tempfile::tempdir().unwrap();
    let sales = iter((0..5).map(|cents| Sale { shop: "a".into(), cents: Some(cents) }));
    let sink = file_sink(folder.path()).csv().roll_at_bytes(19);
    run(job(|env| _ = env.source(sales).sink(sink)), at(1)).unwrap();
    let rows = ["a,0\na,1\n", "a,2\na,3\n", "a,4\n"];
    assert_eq!(contents(folder.path()), rows.map(|rows| format!("shop,cents\n{rows}")));
}

#[test]
fn a_checkpoint_publishes_unless_the_file_is_to_grow_older() {
    let (folder, (sender, lines)) = (tempfile::tempdir().unwrap(), mpsc::channel());
    let [eager, soon, patient] = ["eager", "soon", "patient"].map(|name| folder.path().join(name));
    let job = job(|env| {
        let lines = env.source(iter(lines)).boxed();
        lines.clone().sink(file_sink(&eager).lines()).uid("eager");
        lines.clone().sink(file_sink(&soon).lines().roll_after(SECOND / 20)).uid("soon");
        lines.sink(file_sink(&patient).lines().roll_after(HOUR)).uid("patient");
    });
    let config = at(1).checkpoint_dir(folder.path().join("saved"));
    let running = job.start(config.checkpoint_interval(SECOND / 200)).unwrap();
    for line in 1..=2_usize {
        sender.send(line).unwrap();
        wait_until(|| [&eager, &soon].iter().all(|folder| published(folder).len() == line));
    }
    assert!(matches!(&*files_in(&patient), [file] if is_hidden(file)));
    running.stopper().stop();
    running.wait().unwrap();
    assert_eq!((contents(&eager).len(), contents(&patient)), (2, vec!["1\n2\n".to_owned()]));
}

#[test]
fn a_failed_job_publishes_nothing_and_a_bad_record_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let nested = iter([(1, std::collections::BTreeMap::from([(1, 1)]))]);
    let error = run(job(|env| _ = env.source(nested).sink(file_sink(folder.path()).csv())), at(1));
    assert_contains(
        error.unwrap_err(),
        "`file_sink` (subtask 0) failed: cannot write a record to a .csv file",
    );
    assert!(files_in(folder.path()).is_empty());
}

#[test]
fn a_job_that_goes_on_in_another_folder_leaves_the_open_files_of_the_first_alone() {
    let root = tempfile::tempdir().unwrap();
    let [first, second, saved] = ["first", "second", "saved"].map(|name| root.path().join(name));
    let writing = |lines: mpsc::Receiver<u8>, folder| {
        job(|env| {
            _ = env.source(iter(lines)).sink(file_sink(folder).lines().roll_after(DAY)).uid("out");
        })
    };
    let (input, lines) = mpsc::channel();
    let config = at(1).checkpoint_dir(&saved).checkpoint_interval(SECOND / 100);
    let original = writing(lines, &first).start(config.keep_checkpoints(1_000_000)).unwrap();
    input.send(1).unwrap();
    wait_until(|| contents(&first) == ["1\n"]);
    let checkpoints = files_in(&saved).len();
    wait_until(|| files_in(&saved).len() > checkpoints + 2);

    let (_, nothing) = mpsc::channel();
    run(writing(nothing, &second), at(1).restore_from(&saved)).unwrap();
    assert_eq!((published(&first).len(), published(&second)), (0, vec!["1".to_owned()]));
    input.send(2).unwrap();
    drop(input);
    original.wait().unwrap();
    assert_eq!(published(&first), ["1", "2"]);
}

#[test]
fn a_record_whose_fields_are_all_empty_is_read_back() {
    type Row = (Option<u8>, String);
    let (folder, rows): (_, [Row; 3]) = (
        tempfile::tempdir().unwrap(),
        [(None, String::new()), (None, "a".into()), (None, String::new())],
    );
    run(job(|env| _ = env.source(iter(rows.clone())).sink(file_sink(folder.path()).csv())), at(1))
        .unwrap();
    assert_eq!(published(folder.path()), ["\"\",", ",a", "\"\","]);
    let source = files(folder.path()).csv::<Row>().header(false);
    assert_eq!(crate::support::output(at(1), |env| env.source(source).boxed()).unwrap(), rows);
}
