//! Headless Chromium, through the few calls of `WebDriver` that the tests need.

use std::process::Child;
use std::sync::mpsc::Receiver;

use serde_json::{Value, json};

use crate::served::agent;
use crate::support::{start, stdout_lines, wait_until};

pub const TAB: char = '\u{e004}';
pub const ARROW_DOWN: char = '\u{e015}';

pub struct Browser {
    driver: Child,
    session: String,
    _log: Receiver<String>,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        // The driver picks a port that is free for IPv6, and exits if it is taken for IPv4.
        let mut this =
            (0..10).find_map(|_| Self::start_driver()).expect("chromedriver does not start");
        // No name resolves, so a page that needed the network would show it.
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1400,900",
        ];
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "WARNING" } });
        let made = this.post("", &json!({ "capabilities": { "alwaysMatch": wanted } }));
        this.session = format!("{}/{}", this.session, made["sessionId"].as_str().unwrap());
        this.post("/url", &json!({ "url": url }));
        this
    }

    fn start_driver() -> Option<Self> {
        let mut driver = start("chromedriver", &["--port=0"]);
        let log = stdout_lines(&mut driver);
        let mut lines = log.iter().inspect(|line| println!("{line}"));
        let Some(port) = lines
            .find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', "")))
        else {
            driver.wait().unwrap();
            return None;
        };
        let session = format!("http://127.0.0.1:{port}/session");
        Some(Self { driver, session, _log: log })
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", &json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// The text of all that `selector` matches, a line for each.
    pub fn text(&self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        self.evaluate(&format!(r"{all}.map(it => it.textContent).join('\n')"))
            .as_str()
            .unwrap()
            .to_owned()
    }

    #[track_caller]
    pub fn await_text(&self, selector: &str, part: &str) {
        wait_until(|| self.text(selector).contains(part));
    }

    pub fn click(&self, selector: &str) {
        let found = self.post("/element", &json!({ "using": "css selector", "value": selector }));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/click"), &json!({}));
    }

    pub fn press(&self, key: char) {
        let strokes = ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        self.post(
            "/actions",
            &json!({ "actions": [{ "type": "key", "id": "keys", "actions": strokes }] }),
        );
    }

    pub fn set_width(&self, width: u32) {
        let screen =
            json!({ "width": width, "height": 568, "deviceScaleFactor": 1, "mobile": false });
        self.post(
            "/goog/cdp/execute",
            &json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": screen }),
        );
    }

    /// What the console has complained of.
    pub fn complaints(&self) -> Value {
        self.post("/se/log", &json!({ "type": "browser" }))
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        let mut response =
            agent().post(format!("{}{path}", self.session)).send(body.to_string()).unwrap();
        let mut answer: Value = response.body_mut().read_to_string().unwrap().parse().unwrap();
        assert!(response.status().is_success(), "{path} {body}: {}", answer["value"]["message"]);
        answer["value"].take()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = agent().delete(&self.session).call();
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}
