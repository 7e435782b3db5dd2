//! A server for one test, a client for it that is not Chainfuse's, and programs that are pointed at it.

use std::net::TcpListener;
use std::process::{Child, Command};
use std::sync::Barrier;
use std::thread;

use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::support::{Ended, Sandbox, files_in, finish, piped, sorted};

pub struct Server {
    folder: TempDir,
    pub port: u16,
    pub variables: Vec<(String, String)>,
    client: AmazonS3,
    runtime: Runtime,
}

fn tool(action: &str, folder: &TempDir, port: u16) -> String {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/s3"));
    let output = command
        .arg(action)
        .env("S3_DIR", folder.path())
        .env("S3_PORT", port.to_string())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Server {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let printed = tool("start", &folder, port);
        let pairs = printed.lines().map(|line| line.split_once('=').unwrap());
        let variables: Vec<_> =
            pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let builder = AmazonS3Builder::new().with_bucket_name("chainfuse").with_allow_http(true);
        let set = |builder: AmazonS3Builder, (name, value): &(String, String)| {
            builder.with_config(name.to_lowercase().parse().unwrap(), value)
        };
        let client = variables.iter().fold(builder, set).build().unwrap();
        Self { folder, port, variables, client, runtime: Runtime::new().unwrap() }
    }

    pub fn restart(&self) {
        tool("stop", &self.folder, self.port);
        tool("start", &self.folder, self.port);
    }

    /// Starts the sandbox's program, with `@` in the `arguments` standing for the bucket.
    pub fn spawn(&self, sandbox: &Sandbox, arguments: &str) -> Child {
        let mut command = Command::new(sandbox.program);
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_"))
        {
            command.env_remove(name);
        }
        let arguments = arguments.replace('@', "s3://chainfuse/");
        piped(
            command
                .args(arguments.split_whitespace())
                .envs(self.variables.clone())
                .current_dir(&sandbox.folder),
        )
    }

    #[track_caller]
    pub fn expect(&self, status: i32, sandbox: &Sandbox, arguments: &str) -> Ended {
        let ended = finish(self.spawn(sandbox, arguments), b"");
        assert_eq!(ended.status, Some(status), "{}", ended.stderr);
        ended
    }

    pub fn put(&self, key: &str, content: impl Into<Vec<u8>>) {
        self.runtime
            .block_on(self.client.put(&Path::parse(key).unwrap(), content.into().into()))
            .unwrap();
    }

    pub fn get(&self, key: &str) -> Vec<u8> {
        let get = async { self.client.get(&Path::parse(key).unwrap()).await?.bytes().await };
        self.runtime.block_on(get).unwrap().into()
    }

    pub fn delete(&self, key: &str) {
        self.runtime.block_on(self.client.delete(&Path::parse(key).unwrap())).unwrap();
    }

    /// Copies the sandbox's folder `in` to the prefix of that name.
    pub fn put_input(&self, sandbox: &Sandbox) {
        for file in files_in(&sandbox.path("in")) {
            self.put(
                file.strip_prefix(&sandbox.folder).unwrap().to_str().unwrap(),
                std::fs::read(&file).unwrap(),
            );
        }
    }

    /// The keys below `prefix`, in order.
    pub fn keys(&self, prefix: &str) -> Vec<String> {
        let listed = self
            .runtime
            .block_on(self.client.list_with_delimiter(Some(&Path::parse(prefix).unwrap())))
            .unwrap();
        let below = listed.common_prefixes.iter().flat_map(|prefix| self.keys(prefix.as_ref()));
        sorted(listed.objects.iter().map(|it| it.location.to_string()).chain(below).collect())
    }

    /// The lines that a file sink has published below `prefix`.
    pub fn published(&self, prefix: &str) -> Vec<String> {
        let visible = self.keys(prefix).into_iter().filter(|key| !key.contains("/."));
        let text = String::from_utf8(visible.flat_map(|key| self.get(&key)).collect()).unwrap();
        text.lines().map(String::from).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        tool("stop", &self.folder, self.port);
    }
}

/// Fencing relies on this, and so do the other tests.
#[test]
fn of_conditional_writes_that_race_exactly_one_succeeds() {
    let (server, barrier) = (Server::start(), Barrier::new(8));
    let race = |key: &Path, mode: &PutMode, round: &str| {
        let put = |writer| {
            let content = format!("{round} {writer}").repeat(5000);
            barrier.wait();
            let put = server.runtime.block_on(server.client.put_opts(
                key,
                content.clone().into(),
                mode.clone().into(),
            ));
            put.ok().map(|result| (content, result.e_tag))
        };
        let mut winners: Vec<_> = thread::scope(|scope| {
            let writers: Vec<_> = (0..8).map(|writer| scope.spawn(move || put(writer))).collect();
            writers.into_iter().filter_map(|writer| writer.join().unwrap()).collect()
        });
        assert_eq!(winners.len(), 1, "{key} {round}");
        assert!(server.get(key.as_ref()) == winners[0].0.as_bytes());
        winners.remove(0).1
    };
    for key in (0..25).map(|number| Path::from(format!("race/{number}"))) {
        let e_tag = race(&key, &PutMode::Create, "create");
        race(&key, &PutMode::Update(UpdateVersion { e_tag, version: None }), "update");
    }
}
