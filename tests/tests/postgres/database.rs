//! A server for one test, as another client sees it.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use chainfuse::prelude::*;
use postgres::{Client, NoTls, SimpleQueryMessage};
use tempfile::TempDir;

pub const PASSWORD: &str = "only-for-tests";

pub struct Database {
    pub url: String,
    pub folder: TempDir,
    port: u16,
}

impl Database {
    /// A new server, on which these `statements` have run. Its port lies below those of outgoing connections.
    pub fn with(statements: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        // Under root, the server runs as another user.
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..20_000));
        let port = ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap();
        let mut database = Self { url: String::new(), folder, port };
        database.url = database.tool("start").lines().last().unwrap().into();
        database.rows(statements);
        database
    }

    pub fn tool(&self, command: &str) -> String {
        let mut tool = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/postgres"));
        tool.env("POSTGRES_DIR", self.folder.path()).env("POSTGRES_PORT", self.port.to_string());
        let ended = tool.arg(command).output().unwrap();
        assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
        String::from_utf8(ended.stdout).unwrap()
    }

    pub fn postgres(&self) -> Postgres {
        Postgres::new(&self.url)
    }

    pub fn client(&self) -> Client {
        Client::connect(&format!("{}?options=-cTimeZone%3DUTC", self.url), NoTls).unwrap()
    }

    /// The rows that `statements` return, with `|` between their values.
    pub fn rows(&self, statements: &str) -> Vec<String> {
        let line = |message| {
            let SimpleQueryMessage::Row(row) = message else { return None };
            Some(
                (0..row.len())
                    .map(|it| row.get(it).unwrap_or("NULL"))
                    .collect::<Vec<_>>()
                    .join("|"),
            )
        };
        self.client().simple_query(statements).unwrap().into_iter().filter_map(line).collect()
    }

    pub fn count(&self, table: &str) -> i64 {
        self.rows(&format!("SELECT count(*) FROM {table}"))[0].parse().unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.tool("stop");
    }
}
