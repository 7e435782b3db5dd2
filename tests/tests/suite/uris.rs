//! A URI in the place of a path.

use std::fs;

use chainfuse::prelude::*;

use crate::support::{Sandbox, assert_contains, at, folder, job, published, run};

const TOTALS: &str = env!("CARGO_BIN_EXE_example-running-totals");

#[test]
fn a_uri_that_cannot_be_served_is_refused_before_anything_is_created() {
    let flags =
        [("input", "in"), ("output", "out"), ("checkpoint-dir", "saved"), ("savepoint", "kept")];
    let mut commands = [
        "state list URI",
        "check --input in --output out --from URI",
        "check --input in --output out --against URI",
    ]
    .map(String::from)
    .to_vec();
    for refused in ["input", "output", "checkpoint-dir", "savepoint", "from"] {
        let others = flags.iter().filter(|(flag, _)| *flag != refused);
        let others: Vec<_> = others.map(|(flag, path)| format!("--{flag} {path}")).collect();
        commands.push(format!("run {} --{refused} URI", others.join(" ")));
    }
    for command in commands {
        for (uri, cause) in [
            if cfg!(feature = "s3") {
                ("gs://bucket/a", "the scheme `gs` is not supported")
            } else {
                ("s3://bucket/a", "with the feature `s3`")
            },
            ("file://host/a", "not one of an absolute path"),
        ] {
            let sandbox = Sandbox::new(TOTALS);
            sandbox.write("in", "");
            let error = sandbox.fail(&command.replace("URI", uri));
            assert_contains(&error, &format!("{uri}: it is a "));
            assert_contains(&error, cause);
            assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 1, "{command}");
        }
    }
}

#[test]
fn a_running_job_refuses_a_uri_for_its_savepoint_and_goes_on() {
    let running = job(|env| _ = env.source(iter(0_u64..)).for_each(drop)).start(at(1)).unwrap();
    let error = running.stopper().stop_with_savepoint("gs://key:secret@bucket").unwrap_err();
    assert_contains(error, "gs://key:***@bucket: it is a URI");
    assert!(!running.ends_within(Duration::ZERO));
}

#[test]
fn a_user_file_is_no_uri() {
    let job = job(|env| {
        env.user_file("table", "https://example.invalid/table");
        env.source(iter([1])).for_each(drop);
    });
    assert_contains(run(job, at(1)).unwrap_err(), "the scheme `https` is not supported");
}

#[cfg(unix)]
#[test]
fn file_uris_are_served() {
    let root = folder(&[("my logs/a.txt", b"a\n")]);
    let uri = |name: &str| format!("file://{}/{name}", root.path().display());
    let copy = || {
        job(|env| {
            let lines = env.source(files(uri("my%20logs/*.txt")).lines()).uid("in");
            lines.sink(file_sink(uri("out")).lines()).uid("out");
        })
    };
    run(copy(), at(1).checkpoint_dir(uri("saved")).savepoint(uri("kept"))).unwrap();
    assert_eq!(run(copy(), at(1).restore_from(uri("kept"))).unwrap().records_in, 0);
    assert_eq!(published(&root.path().join("out")), ["a"]);
    assert!(["saved", "kept"].iter().all(|name| root.path().join(name).is_dir()));
}
