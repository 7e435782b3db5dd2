//! The live page in a browser.

use std::thread;

use chainfuse::time::SECOND;
use serde_json::json;

use crate::browser::Browser;
use crate::pages::assert_explains_the_awkward_job;
use crate::served::Served;
use crate::support::{assert_contains, signal, wait_until};

fn select(browser: &Browser, operator: &str) {
    browser
        .evaluate(&format!("document.querySelector('#job [aria-label$=\" {operator}\"]').focus()"));
    browser.await_text("#details h2", operator);
}

/// The value beside `term` in the panel.
fn fact(browser: &Browser, term: &str) -> serde_json::Value {
    let terms = "[...document.querySelectorAll('#live dt')]";
    browser.evaluate(&format!(
        "{terms}.find(it => it.textContent.startsWith({}))?.nextSibling.textContent",
        json!(term)
    ))
}

#[test]
fn the_live_page_shows_a_rate_change_and_the_end() {
    let mut job = Served::start("awkward");
    let browser = Browser::open(&job.url);
    assert_explains_the_awkward_job(&browser);
    let rates = || browser.text("[aria-selected=true] .detail");
    wait_until(|| rates() == "in 0/s · out 0/s");
    browser.await_text("#verdict", "No records are arriving");
    wait_until(|| {
        job.write("line\n");
        rates() != "in 0/s · out 0/s"
    });
    assert_eq!(browser.complaints(), json!([]));
    drop(job);
    browser.await_text("#verdict", "The job does not answer");
    assert_eq!(rates(), "–");
}

#[test]
fn the_live_page_shows_a_failure_as_text_and_counts_restarts() {
    let job = Served::start("hopeless --restarts 100 --checkpoint-dir saved");
    let browser = Browser::open(&job.url);
    browser.await_text("#live", "failed: <i>as asked</i>");
    browser.await_text("#verdict", "is about to restart");
    assert_eq!(browser.text("#job .detail"), ["–"; 4].join("\n"));
    wait_until(|| {
        let restarts = job.status()["restarts"].as_u64().unwrap();
        restarts > 1 && browser.text("#summary").contains(&format!("{restarts} restarts"))
    });
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
fn the_live_page_points_at_a_slow_sink_inside_a_chain() {
    let job = Served::start("visits");
    let browser = Browser::open(&job.url);
    browser.await_text("#verdict", "The bottleneck is “database”");
    assert_eq!(browser.text(".bottleneck .name"), "database");
    let pressure = "parseInt(document.querySelector('.vertex').style.getPropertyValue('--share'))";
    wait_until(|| browser.evaluate(pressure).as_u64() > Some(50));
    browser.await_text("#live", "split 0 (ticks, subtask ");
}

#[test]
fn a_failure_is_told_from_a_clean_end_and_a_new_run_gets_its_own_plan() {
    let mut job = Served::start("awkward");
    let (browser, address) = (Browser::open(&job.url), job.url.replace("http://", ""));
    browser.await_text("#live", "Checkpoints are off");
    job.write("fail\n");
    assert!(!job.process.wait().unwrap().success());
    assert_contains(browser.text("#verdict"), "The job has failed: ");

    let mut job = Served::at(
        &address,
        "awkward --parallelism 3 --checkpoint-dir saved --checkpoint-interval 50ms",
    );
    browser.await_text(".vertex text", "×3");
    browser.await_text("#live td", " B\n");
    assert_eq!(
        browser.evaluate("[999, 999_500, 1_234_567_890].map(size)"),
        json!(["999 B", "1 MB", "1.23 GB"])
    );
    job.write("line\n");
    browser.await_text("#verdict", "No single operator");
    select(&browser, "print");
    assert!(!browser.text("#live").contains("NaN"));
    drop(job.process.stdin.take());
    assert!(job.process.wait().unwrap().success());
    assert_contains(browser.text("#verdict"), "has ended without a failure");
}

#[test]
fn a_trickle_is_no_silence_and_a_job_that_hangs_has_no_rates() {
    let mut job = Served::start("awkward");
    let browser = Browser::open(&job.url);
    browser.await_text("#verdict", "No records are arriving");
    job.write("line\n");
    browser.await_text("#verdict", "No single operator");
    for _ in 0..5 {
        thread::sleep(SECOND);
        assert!(!browser.text("#verdict").contains("No records"));
    }
    signal(&job.process, "STOP");
    browser.await_text("#verdict", "does not answer");
    assert!(!browser.text("#job .detail").contains("/s"));
}

#[test]
fn the_panel_shows_watermarks_branches_and_own_metrics_on_a_narrow_screen() {
    let mut job = Served::start("branching --parallelism 1");
    let browser = Browser::open(&job.url);
    browser.set_width(320);
    job.write("10\n20\n130\n");
    wait_until(|| fact(&browser, "watermark") == "1970-01-01T00:02:08.999Z");
    for (sink, records) in [("left", "3"), ("right", "1")] {
        select(&browser, sink);
        wait_until(|| fact(&browser, "records in") == records);
    }
    browser.evaluate("document.querySelector('aside').scrollTop = 1000");
    select(&browser, "measure");
    assert_eq!(browser.evaluate("document.querySelector('aside').scrollTop"), 0);
    browser.await_text("#live dd", "\n3\nnot finite\n3 values, sum 7");
    browser.await_text("#live th", "back-pressured");
    let overflows =
        "['html', 'header', 'aside'].map(one).filter(it => it.scrollWidth > it.clientWidth).length";
    assert_eq!(browser.evaluate(&format!("[innerWidth, {overflows}]")), json!([320, 0]));
}

#[test]
fn selected_text_stays_and_is_marked_as_paused() {
    let mut job = Served::start("awkward --parallelism 1");
    let browser = Browser::open(&job.url);
    select(&browser, "print");
    wait_until(|| fact(&browser, "records in") == "0");
    browser.evaluate("getSelection().selectAllChildren(document.querySelector('#live dl'))");
    job.write("line\n");
    browser.await_text("#verdict", "No single operator");
    let is_marked =
        || browser.evaluate("document.querySelector('#paused').checkVisibility()") == true;
    assert!(is_marked() && fact(&browser, "records in") == "0");
    browser.evaluate("getSelection().removeAllRanges()");
    wait_until(|| !is_marked() && fact(&browser, "records in") == "1");
}
