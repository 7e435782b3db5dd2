//! The cluster as its operator sees it: its REST API, its files and its processes.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs, thread};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Sandbox, files_in, wait_until};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

const TASKMANAGERS: [&str; 2] = ["taskmanager-1", "taskmanager-2"];

/// One test has it at a time. It has to leave no job, no child and no unpacked file behind.
pub struct Cluster {
    pub url: String,
    home: PathBuf,
    /// That of a cluster which ends with its test.
    own_folder: Option<TempDir>,
    _turn: MutexGuard<'static, ()>,
}

fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `tools/flink` on the cluster in `home`, and returns what it prints.
fn tool(action: &str, home: &Path, variables: &[(&str, &str)]) -> String {
    let mut tool = Command::new(format!("{ROOT}/tools/flink"));
    let ended =
        tool.env("FLINK_DIR", home).envs(variables.to_owned()).arg(action).output().unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    String::from_utf8(ended.stdout).unwrap().trim().to_owned()
}

impl Cluster {
    pub fn shared() -> Self {
        let turn = take_turn();
        let target = env::var("CARGO_TARGET_DIR").unwrap_or(format!("{ROOT}/target"));
        let home = PathBuf::from(env::var("FLINK_DIR").unwrap_or(format!("{target}/flink")));
        let url = fs::read_to_string(home.join("address")).expect("run `tools/flink start` first");
        Self {
            url: url.trim().to_owned(),
            home: home.canonicalize().unwrap(),
            own_folder: None,
            _turn: turn,
        }
    }

    /// Starts another cluster, whose jobs outlast its JobManager.
    pub fn highly_available() -> Self {
        let (turn, folder) = (take_turn(), tempfile::tempdir().unwrap());
        let home = folder.path().canonicalize().unwrap();
        // These are below the ports that the system hands out.
        let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
        let port = (18081..19000).find(|&first| (first..first + 3).all(is_free)).unwrap();
        let url = tool("start", &home, &[("FLINK_HA", "yes"), ("FLINK_PORT", &port.to_string())]);
        Self { url, home, own_folder: Some(folder), _turn: turn }
    }

    /// Kills the JobManager, and starts another.
    pub fn fail_over(&self) {
        let id = fs::read_to_string(self.home.join("jobmanager.pid")).unwrap();
        Self::kill(&id);
        wait_until(|| !Path::new(&format!("/proc/{}/exe", id.trim())).exists());
        self.revive();
    }

    /// The files in which Flink keeps what a JobManager needs to take `job` over.
    pub fn files_of(&self, job: &str) -> Vec<PathBuf> {
        let all = files_in(&self.home.join("tmp/high-availability"));
        all.into_iter().filter(|file| file.to_string_lossy().contains(job)).collect()
    }

    /// The command that submits a job with these arguments here.
    pub fn submit(&self, arguments: &str) -> String {
        format!("submit {arguments} --flink {}", self.url)
    }

    /// Starts a job, and returns its id.
    pub fn detach(&self, sandbox: &Sandbox, arguments: &str) -> String {
        sandbox.succeed(&(self.submit(arguments) + " --detach")).stdout.trim().to_owned()
    }

    /// Returns the savepoint.
    pub fn stop(&self, sandbox: &Sandbox, job: &str, flags: &str) -> String {
        let command = format!("stop {job} --flink {} --savepoint savepoints {flags}", self.url);
        sandbox.succeed(&command).stdout.trim().to_owned()
    }

    pub fn cancel(&self, sandbox: &Sandbox, job: &str) {
        sandbox.succeed(&format!("cancel {job} --flink {}", self.url));
    }

    pub fn get(&self, path: &str) -> Value {
        self.request("GET", path, "application/json", b"")
    }

    pub fn request(&self, method: &str, path: &str, kind: &str, body: &[u8]) -> Value {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        let headers = format!("Content-Type: {kind}\r\nContent-Length: {}", body.len());
        write!(stream, "{method} {path} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n\r\n")
            .unwrap();
        stream.write_all(body).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer.split_once("\r\n\r\n").unwrap().1.parse().unwrap()
    }

    /// Uploads and starts a jar, as a user of Flink's web UI does, and returns the answer.
    pub fn run_jar(&self, jar: &Path) -> Value {
        let head = "--end-of-part\r\nContent-Disposition: form-data; name=\"jarfile\"; filename=\"job.jar\"\r\n\r\n";
        let form = [head.as_bytes(), &fs::read(jar).unwrap(), b"\r\n--end-of-part--\r\n"].concat();
        let uploaded = self.request(
            "POST",
            "/jars/upload",
            "multipart/form-data; boundary=end-of-part",
            &form,
        );
        let path =
            format!("/jars/{}", uploaded["filename"].as_str().unwrap().rsplit('/').next().unwrap());
        let started = self.request("POST", &format!("{path}/run"), "application/json", b"{}");
        self.request("DELETE", &path, "text/plain", b"");
        started
    }

    pub fn await_finish(&self, job: &str) {
        wait_until(|| {
            let state = self.get(&format!("/jobs/{job}"))["state"].take();
            assert_ne!(state, "FAILED", "{}", self.get(&format!("/jobs/{job}/exceptions")));
            state == "FINISHED"
        });
    }

    /// Waits until the job has failed, and returns why.
    pub fn await_failure(&self, job: &str) -> String {
        wait_until(|| self.get(&format!("/jobs/{job}"))["state"] == "FAILED");
        self.get(&format!("/jobs/{job}/exceptions")).to_string()
    }

    /// Waits until the job has completed so many more checkpoints.
    pub fn await_checkpoints(&self, job: &str, more: u64) {
        let count =
            || self.get(&format!("/jobs/{job}/checkpoints"))["counts"]["completed"].as_u64();
        let wanted = count().unwrap_or(0) + more;
        wait_until(|| count() >= Some(wanted));
    }

    pub fn restores(&self, job: &str) -> u64 {
        self.get(&format!("/jobs/{job}/checkpoints"))["counts"]["restored"].as_u64().unwrap()
    }

    /// The lines that the TaskManagers add to their files with that extension during `work`.
    pub fn lines_during(&self, extension: &str, work: impl FnOnce()) -> Vec<String> {
        let read =
            |name| fs::read_to_string(self.home.join(name).with_extension(extension)).unwrap();
        let before = TASKMANAGERS.map(|name| read(name).len());
        work();
        let added = TASKMANAGERS.iter().zip(before).map(|(name, old)| read(name).split_off(old));
        added.collect::<String>().lines().map(String::from).collect()
    }

    /// The id of each child, with that of its TaskManager.
    pub fn children(&self) -> Vec<(String, String)> {
        let all = Command::new("ps").args(["-eww", "-o", "pid=,ppid=,args="]).output().unwrap();
        let ids = |line: &str| {
            let mut words = line.split_whitespace().map(String::from);
            let ids = words.next().zip(words.next());
            ids.filter(|_| words.next().is_some_and(|program| self.is_unpacked(&program)))
        };
        String::from_utf8_lossy(&all.stdout).lines().filter_map(ids).collect()
    }

    pub fn kill(process: &str) {
        let kill = format!("kill -9 {process}");
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Starts the servers that are not running.
    pub fn revive(&self) {
        tool("start", &self.home, &[]);
    }

    fn is_unpacked(&self, path: &str) -> bool {
        path.strip_prefix(self.home.to_str().unwrap()).is_some_and(|it| it.contains("/chainfuse-"))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.own_folder.is_some() {
            tool("stop", &self.home, &[]);
            return;
        }
        let is_running = |job: &&Value| {
            !["FINISHED", "FAILED", "CANCELED"].contains(&job["status"].as_str().unwrap())
        };
        let jobs = self.get("/jobs")["jobs"].take();
        let running: Vec<_> = jobs.as_array().unwrap().iter().filter(is_running).collect();
        for job in &running {
            self.request(
                "PATCH",
                &format!("/jobs/{}", job["id"].as_str().unwrap()),
                "text/plain",
                b"",
            );
        }
        if !thread::panicking() {
            assert_eq!(running, [] as [&Value; 0]);
            assert_eq!(self.children(), []);
            let files = files_in(&self.home.join("tmp"));
            assert_eq!(files.iter().find(|file| self.is_unpacked(file.to_str().unwrap())), None);
        }
    }
}
