//! Random writes and rotations that destroy no line, taken apart into single system calls.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use flate2::write::GzEncoder;

enum Call {
    /// It creates the file if that is missing.
    Append(String, Vec<u8>),
    Truncate(String),
    Rename(String, String),
    Remove(String),
}

pub struct Rotator {
    folder: PathBuf,
    random: Rng,
    calls: VecDeque<Call>,
    /// What each file will hold once the `calls` are made.
    contents: HashMap<String, Vec<u8>>,
    /// Those of the generations of `a.log`, from the newest on.
    extensions: Vec<&'static str>,
    /// The lines are the numbers below this one.
    pub lines: usize,
    has_banner: bool,
    /// Kept open, so that no file gets the inode of one that was born in the same tick of real time.
    removed: Vec<File>,
    /// The simulated time, which each write leaves in its file.
    pub clock: SystemTime,
}

const LOG: &str = "a.log";

/// A line that a log may begin with each time, so that its generations begin alike.
pub const BANNER: usize = 9_999_999;

impl Rotator {
    /// Writes `old` generations and the first lines, and plans the rest.
    pub fn new(folder: PathBuf, old: usize, mut random: Rng) -> Self {
        let (calls, contents, extensions, removed) = Default::default();
        let has_banner = random.bool();
        let mut this = Self {
            folder,
            random,
            calls,
            contents,
            extensions,
            lines: 0,
            has_banner,
            removed,
            clock: SystemTime::now(),
        };
        for number in 0..old {
            let generation = this.shift();
            this.append(&generation, format!("{BANNER}\n{}\n", BANNER - 1 - number).as_bytes());
        }
        this.write_lines();
        this.make_calls(usize::MAX);
        for _ in 0..12 {
            match this.random.u8(..8) {
                0 | 1 => this.rotate_by_rename(),
                2..=4 => this.rotate_by_copy(),
                5 => this.compress_oldest(),
                _ => {}
            }
            if this.random.u8(..4) > 0 {
                this.write_lines();
            }
        }
        this
    }

    pub fn is_done(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn make_calls(&mut self, count: usize) {
        let path = |name| self.folder.join(name);
        for call in self.calls.drain(..count.min(self.calls.len())) {
            self.clock += Duration::from_micros(1);
            let write = |name, change: &dyn Fn(&File) -> io::Result<()>| {
                let file = File::options().append(true).create(true).open(path(name))?;
                change(&file)?;
                file.set_modified(self.clock)
            };
            match call {
                Call::Append(name, bytes) => write(name, &|mut file| file.write_all(&bytes)),
                Call::Truncate(name) => write(name, &|file| file.set_len(0)),
                Call::Rename(from, to) => fs::rename(path(from), path(to)),
                Call::Remove(name) => {
                    self.removed.push(File::open(path(name.clone())).unwrap());
                    fs::remove_file(path(name))
                }
            }
            .unwrap();
        }
    }

    fn write_lines(&mut self) {
        if self.has_banner && self.contents.get(LOG).is_none_or(Vec::is_empty) {
            self.append(LOG, format!("{BANNER}\n").as_bytes());
        }
        let most = if self.random.u8(..10) == 0 { 400 } else { 4 };
        let numbers = self.lines..self.lines + self.random.usize(1..most);
        self.lines = numbers.end;
        let lines: Vec<_> = numbers.map(|number| format!("{number:07}\n")).collect();
        self.append(LOG, lines.concat().as_bytes());
    }

    fn append(&mut self, name: &str, bytes: &[u8]) {
        let is_new = !self.contents.contains_key(name);
        self.contents.entry(name.to_owned()).or_default().extend(bytes);
        let (first, second) = bytes.split_at(self.random.usize(..=bytes.len()));
        let parts = [first, second].into_iter().filter(|part| !part.is_empty());
        let parts = is_new.then_some(&[][..]).into_iter().chain(parts);
        self.calls.extend(parts.map(|part| Call::Append(name.to_owned(), part.to_vec())));
    }

    fn rename(&mut self, from: &str, to: &str) {
        let content = self.contents.remove(from).unwrap();
        self.contents.insert(to.to_owned(), content);
        self.calls.push_back(Call::Rename(from.to_owned(), to.to_owned()));
    }

    /// Returns the name that it has freed for the next generation.
    fn shift(&mut self) -> String {
        for (index, extension) in self.extensions.clone().into_iter().enumerate().rev() {
            let name = |number| format!("{LOG}.{number}{extension}");
            self.rename(&name(index + 1), &name(index + 2));
        }
        self.extensions.insert(0, "");
        format!("{LOG}.1")
    }

    /// It leaves the new log for the writer to create.
    fn rotate_by_rename(&mut self) {
        if self.contents.contains_key(LOG) {
            let generation = self.shift();
            self.rename(LOG, &generation);
        }
    }

    /// The writer may go on meanwhile, and the copy then catches up with it.
    fn rotate_by_copy(&mut self) {
        let Some(content) = self.contents.get(LOG).cloned() else { return };
        let (generation, copied) = (self.shift(), content.len());
        self.append(&generation, &content);
        if self.random.u8(..4) == 0 {
            self.write_lines();
            let rest = self.contents[LOG][copied..].to_vec();
            self.append(&generation, &rest);
        }
        self.contents.insert(LOG.to_owned(), Vec::new());
        self.calls.push_back(Call::Truncate(LOG.to_owned()));
    }

    fn compress_oldest(&mut self) {
        let Some(index) = self.extensions.iter().rposition(|it| it.is_empty()) else { return };
        self.extensions[index] = ".gz";
        let name = format!("{LOG}.{}", index + 1);
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&self.contents.remove(&name).unwrap()).unwrap();
        self.append(&format!("{name}.gz"), &encoder.finish().unwrap());
        self.calls.push_back(Call::Remove(name));
    }
}
