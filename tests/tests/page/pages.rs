//! The page of a plan in a browser.

use serde_json::json;

use crate::WATCHED_JOBS;
use crate::browser::{ARROW_DOWN, Browser, TAB};
use crate::support::{Sandbox, assert_contains};

fn open_plan(job: &str) -> Browser {
    let sandbox = Sandbox::new(WATCHED_JOBS);
    sandbox.write("plan.html", sandbox.succeed(&format!("plan {job} --format html")).stdout);
    Browser::open(&format!("file://{}", sandbox.path("plan.html").display()))
}

pub fn assert_explains_the_awkward_job(browser: &Browser) {
    assert_contains(browser.text("#job .operator .name"), "\n</script><b>x\n");
    browser.click("#job .edge.cut text");
    let details = browser.text("#details");
    assert_contains(&details, "stdin_text → </script><b>x: cut");
    assert_contains(&details, "their parallelism differs: 1 and 2");
    browser.press(ARROW_DOWN);
    assert_eq!(browser.text("#details h2"), "</script><b>x");
    let details = browser.text("#details dd");
    for fact in ["measure\n", "ALWAYS", "watched-jobs.rs:"] {
        assert_contains(&details, fact);
    }
    assert_eq!(browser.evaluate("document.querySelector('b, i')"), json!(null));
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
fn the_plan_says_why_an_edge_is_cut_and_shows_names_as_text() {
    assert_explains_the_awkward_job(&open_plan("awkward"));
}

#[test]
fn the_keyboard_reaches_both_graphs_and_every_part() {
    let browser = open_plan("visits");
    for key in [TAB, ARROW_DOWN, ARROW_DOWN] {
        browser.press(key);
    }
    assert_eq!(browser.evaluate("document.querySelectorAll('section:not([hidden])').length"), 2);
    (0..4).for_each(|_| browser.press(TAB));
    let mut seen = Vec::new();
    for _ in 0..9 {
        seen.push(browser.text("#details h2"));
        browser.press(ARROW_DOWN);
    }
    assert_eq!(
        seen[3..6],
        ["enrich → count_visits: cut", "count_visits", "count_visits → odd_visits: fused"]
    );
    assert_eq!(browser.text("[aria-selected=true] .name"), "database\ndatabase");
}

#[test]
fn no_labels_overlap_among_sixty_operators() {
    let browser = open_plan("sixty");
    browser.click("[value=both]");
    assert_contains(browser.text("#summary"), "60 operators");
    let overlaps = "(() => {
        const parts = [...document.querySelectorAll('.box, .edge rect, .vertex text')];
        const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        const clash = (a, b) => a.ownerSVGElement === b.ownerSVGElement && meet(a.getBoundingClientRect(), b.getBoundingClientRect());
        return [parts.length > 120, parts.filter((a, place) => parts.slice(0, place).some((b) => clash(a, b))).length];
    })()";
    assert_eq!(browser.evaluate(overlaps), json!([true, 0]));
}
