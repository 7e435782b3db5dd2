//! The command line, as a real process.

use std::io::{BufRead, BufReader, Write};
use std::process::Command;

use serde_json::Value;

use crate::support::{
    DEADLINE, Ended, Sandbox, assert_contains, finish, piped, start, stdout_lines,
};

const JOBS: &str = env!("CARGO_BIN_EXE_jobs");

fn jobs(arguments: &[&str]) -> Ended {
    finish(start(JOBS, arguments), b"")
}

#[test]
fn list_is_sorted_and_has_the_first_line_of_each_help() {
    let expected = "\
clash          Has flags with the names of ours.
echo           Prints each line of standard input.
endless        Counts for ever.
failing        Fails at its fourth record.
filed          Counts for ever, into a folder too.
fused          Needs its operators fused.
undescribable  Cannot be described.
";
    assert_eq!(jobs(&["list"]).stdout, expected);
}

#[test]
fn a_doc_comment_is_the_help() {
    let help = jobs(&["run", "echo", "--help"]);
    assert_eq!(help.status, Some(0));
    assert_contains(
        &help.stdout,
        "Prints each line of standard input.\n\nThis paragraph is only in the help.",
    );
    assert_contains(&help.stdout, "--no-chaining");
    assert_contains(jobs(&["run", "--help"]).stdout, "endless        Counts for ever.");
}

#[test]
fn a_usage_error_does_not_repeat_the_password_of_a_url() {
    for scheme in ["https://", "", "http//"] {
        let url = &format!(r#"{scheme}ada:s3"cr=et@flink.example"#);
        let (flag, invalid) = (format!("--flink={url}"), format!("--parallelism={url}"));
        for arguments in
            [&["run", url][..], &["run", "echo", url], &[&flag], &["run", "echo", &invalid]]
        {
            let ended = jobs(arguments);
            assert_eq!(ended.status, Some(2));
            assert_contains(&ended.stderr, "ada:***@flink.example");
            assert!(!ended.stderr.contains("s3"), "{}", ended.stderr);
        }
    }
}

#[test]
fn a_missing_or_unknown_job_lists_the_known_ones() {
    for (arguments, words) in [
        (&["run"][..], "name one of these jobs"),
        (&["plan", "ecko"], "there is no job named \"ecko\""),
    ] {
        let ended = jobs(arguments);
        assert_eq!((ended.status, &*ended.stdout), (Some(2), ""));
        assert_contains(&ended.stderr, words);
        assert_contains(&ended.stderr, "  echo ");
    }
}

#[test]
fn results_go_to_stdout_and_the_summary_to_stderr() {
    let ended = finish(start(JOBS, &["run", "echo"]), "\u{feff}a \"b\"\r\né".as_bytes());
    assert_eq!((ended.status, &*ended.stdout), (Some(0), "\"a \\\"b\\\"\"\n\"é\"\n"));
    assert!(ended.stderr.starts_with("finished: 2 records in, 2 out, "), "{}", ended.stderr);
}

#[test]
fn bad_standard_input_names_the_line() {
    let ended = finish(start(JOBS, &["run", "echo"]), b"fine\n\xff\n");
    assert_eq!((ended.status, &*ended.stdout), (Some(1), "\"fine\"\n"));
    assert_contains(ended.stderr, "standard input, line 2: byte 1 is not valid UTF-8");
}

#[test]
fn a_failure_names_the_operator_closes_it_and_exits_with_1() {
    let failed = jobs(&["run", "failing"]);
    assert_eq!((failed.status, &*failed.stdout), (Some(1), "0\n1\n2\n"));
    assert_eq!(
        failed.stderr,
        "close ran\nerror: operator `refuse_three` (uid \"refuse\", subtask 0) failed: three is too many\n"
    );

    let panicked = jobs(&["run", "failing", "--panics"]);
    assert_eq!(panicked.status, Some(1));
    assert_contains(
        panicked.stderr,
        "close ran\nerror: operator `refuse_three` (uid \"refuse\", subtask 0) panicked: three",
    );

    let refused = jobs(&["run", "undescribable"]);
    assert_eq!(
        (refused.status, &*refused.stderr),
        (Some(1), "error: number too large to fit in target type\n")
    );
}

#[test]
fn a_jobs_own_flag_wins_and_ours_is_still_a_variable() {
    let mut command = Command::new(JOBS);
    command
        .args(["run", "clash", "--parallelism", "own", "-h", "here"])
        .env("CHAINFUSE_PARALLELISM", "3");
    assert_eq!(finish(piped(&mut command), b"").stdout, "[\"own\",\"here\",3]\n".repeat(3));
}

#[test]
fn flags_override_the_options_of_the_job_on_either_side_of_its_name() {
    let vertex = |arguments: &[&str]| {
        let plan: Value =
            serde_json::from_str(&jobs(&[arguments, &["--format", "json"]].concat()).stdout)
                .unwrap();
        let last = plan["vertices"].as_array().unwrap().last().unwrap();
        (last["parallelism"].as_u64(), last["max_parallelism"].as_u64())
    };
    assert_eq!(vertex(&["plan", "fused"]), (Some(1), Some(7)));
    assert_eq!(vertex(&["plan", "fused", "--max-parallelism", "9"]), (Some(1), Some(9)));
    assert_eq!(vertex(&["plan", "--no-chaining", "--parallelism", "5", "echo"]), (Some(5), None));
}

#[test]
fn a_flag_that_breaks_must_chain_is_refused_with_the_place() {
    for command in ["run", "plan", "explain"] {
        let ended = jobs(&[command, "fused", "--no-chaining"]);
        assert_eq!((ended.status, &*ended.stdout), (Some(1), ""));
        assert_contains(
            &ended.stderr,
            "`map` must chain to `iter`, but chaining is off for the job",
        );
        assert_contains(&ended.stderr, "--> tests/src/bin/jobs.rs:");
    }
}

#[test]
fn every_graph_has_every_format() {
    for graph in ["transformations", "stream", "job", "execution"] {
        for (format, start) in [
            ("text", "job echo"),
            ("json", "{"),
            ("flink", "{"),
            ("dot", "digraph"),
            ("mermaid", "flowchart"),
        ] {
            let ended = jobs(&["plan", "echo", "--graph", graph, "--format", format]);
            assert!(
                ended.stdout.starts_with(start),
                "{graph} {format}: {}{}",
                ended.stdout,
                ended.stderr
            );
        }
    }
    assert_contains(
        jobs(&["explain", "echo"]).stdout,
        "#0 Source: stdin_text -> #1 Sink: print: fused",
    );
}

#[test]
fn a_closed_stdout_ends_the_job_quietly() {
    let mut child = start(JOBS, &["run", "endless"]);
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "0");
    let ended = finish(child, b"");
    assert_eq!((ended.status, &*ended.stderr), (Some(0), "close ran\n"));
}

#[test]
fn a_closed_stdout_is_an_error_if_other_output_is_lost_with_it() {
    let sandbox = Sandbox::new(JOBS);
    let mut child = sandbox.start("run filed");
    drop(child.stdout.take());
    let ended = finish(child, b"");
    assert_eq!(ended.status, Some(1));
    assert_contains(ended.stderr, "standard output");
}

#[test]
fn a_missing_command_is_named() {
    for first in ["echo", "--parallelism"] {
        let ended = jobs(&[first]);
        assert_eq!(ended.status, Some(2));
        assert_contains(ended.stderr, &format!("comes first\nhelp: try `jobs run {first} ..`"));
    }
}

#[cfg(unix)]
#[test]
fn a_signal_stops_the_job_with_nothing_lost() {
    for name in ["INT", "TERM"] {
        let mut child = start(JOBS, &["run", "endless"]);
        let lines = stdout_lines(&mut child);
        lines.recv_timeout(DEADLINE).unwrap();
        crate::support::signal(&child, name);
        let ended = finish(child, b"");
        let records = 1 + lines.iter().count();
        assert_eq!(ended.status, Some(0));
        assert!(
            ended
                .stderr
                .starts_with(&format!("close ran\nstopped: {records} records in, {records} out")),
            "{}",
            ended.stderr
        );
    }
}

#[cfg(unix)]
#[test]
fn a_signal_stops_a_job_that_waits_for_standard_input() {
    let mut child = start(JOBS, &["run", "echo"]);
    let (mut stdin, lines) = (child.stdin.take().unwrap(), stdout_lines(&mut child));
    stdin.write_all(b"lone\n").unwrap();
    assert_eq!(lines.recv_timeout(DEADLINE).unwrap(), "\"lone\"");
    crate::support::signal(&child, "INT");
    assert_eq!(child.wait().unwrap().code(), Some(0));
}
