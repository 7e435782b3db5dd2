//! Settings from code and from the environment, and the log as JSON.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Ended, Sandbox, assert_contains, files_in, finish, piped};

const JOBS: &str = env!("CARGO_BIN_EXE_jobs");
const WATCHED_JOBS: &str = env!("CARGO_BIN_EXE_watched-jobs");

/// Calls the sandbox's program with the `variables`, which have spaces between them.
fn call(sandbox: &Sandbox, variables: &str, arguments: &str) -> Ended {
    let variables = variables.split_whitespace().map(|it| it.split_once('=').unwrap());
    let mut command = Command::new(sandbox.program);
    finish(
        piped(command.args(arguments.split(' ')).envs(variables).current_dir(&sandbox.folder)),
        b"",
    )
}

#[test]
fn settings_from_code_hold_unless_a_flag_or_a_variable_overrides_them() {
    for (variables, subtasks, folder) in [
        ("FROM_CODE=1", 3, "from-code"),
        ("FROM_CODE=1 CHAINFUSE_PARALLELISM=2 CHAINFUSE_CHECKPOINT_DIR=other", 2, "other"),
    ] {
        let sandbox = Sandbox::new(JOBS);
        let ended =
            call(&sandbox, variables, "run clash --parallelism a -h b --checkpoint-interval 1h");
        assert_eq!(
            ended.stdout,
            format!("[\"a\",\"b\",{subtasks}]\n").repeat(subtasks),
            "{}",
            ended.stderr
        );
        assert!(!ended.stderr.contains("takes no checkpoints"), "{}", ended.stderr);
        let stored = files_in(sandbox.folder.path());
        assert!(
            !stored.is_empty() && stored.iter().all(|it| it.starts_with(sandbox.path(folder))),
            "{stored:?}"
        );
    }
}

#[test]
fn an_unknown_variable_is_refused_with_the_nearest_name() {
    let sandbox = Sandbox::new(JOBS);
    for (wrong, right) in
        [("CHECKPOINTS_DIR", "CHECKPOINT_DIR"), ("paralelism", "PARALLELISM"), ("UI_PORT", "UI")]
    {
        let ended = call(&sandbox, &format!("CHAINFUSE_{wrong}=1"), "run fused");
        assert_eq!((ended.status, &*ended.stdout), (Some(2), ""));
        assert_contains(
            ended.stderr,
            &format!("CHAINFUSE_{wrong} is unknown\nhelp: the nearest name is CHAINFUSE_{right}\n"),
        );
    }
    let of_other_commands = "CHAINFUSE_FLINK=x CHAINFUSE_FORMAT=json";
    let of_kubernetes =
        "CHAINFUSE_WEB_SERVICE_HOST=x CHAINFUSE_WEB_SERVICE_PORT=1 CHAINFUSE_WEB_PORT_80_TCP=x";
    for variables in [of_other_commands, of_kubernetes] {
        assert_eq!(call(&sandbox, variables, "run fused").status, Some(0));
    }
}

#[test]
fn with_json_every_line_of_standard_error_is_an_object() {
    let sandbox = Sandbox::new(WATCHED_JOBS);
    let lines = |job| {
        let stderr = call(&sandbox, "CHAINFUSE_LOG_FORMAT=json", &format!("run {job}")).stderr;
        stderr.lines().map(|line| line.parse::<Value>().expect(line)).collect::<Vec<_>>()
    };
    let chatty = lines("chatty");
    let line = chatty.iter().find(|line| line["message"] == "got it").unwrap();
    assert_eq!(
        (&line["level"], &line["spans"][0]["operator"]),
        (&json!("INFO"), &json!("se\ncond"))
    );
    line["timestamp"].as_str().unwrap().parse::<chainfuse::time::Timestamp>().unwrap();
    assert_contains(&chatty.last().unwrap()["message"], "finished: ");

    let last = lines("panicky").pop().unwrap();
    assert_eq!(last["level"], "ERROR");
    assert_contains(&last["message"], "as asked");
}
