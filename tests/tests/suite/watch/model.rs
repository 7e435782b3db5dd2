//! Random writes, rotations and restarts, none of which destroys a line.

use std::thread;

use chainfuse::RunningJob;
use chainfuse::prelude::*;
use fastrand::Rng;

use super::{Logs, OFTEN};
use crate::support::{job, published, sorted, wait_until};

struct Model {
    logs: Logs,
    random: Rng,
    pattern: &'static str,
    written: Vec<String>,
    /// Each log, with the extensions of its generations from the newest on.
    generations: [(&'static str, Vec<&'static str>); 2],
    running: Option<RunningJob>,
}

impl Model {
    fn start(&mut self) {
        let (path, out) = (self.logs.path(self.pattern), self.logs.path("../out"));
        let job = job(|env| {
            let lines = env.source(files(path).lines().watch(OFTEN)).uid("in");
            lines.sink(file_sink(out).lines()).uid("out");
        });
        self.running = Some(job.start(self.logs.config(self.random.usize(1..4))).unwrap());
    }

    /// With a checkpoint, or as by a crash.
    fn stop(&mut self) {
        if let Some(running) = self.running.take().filter(|_| self.random.bool()) {
            running.stopper().stop();
            running.wait().unwrap();
        }
    }

    fn pause(&mut self) {
        if self.random.bool() {
            thread::sleep(OFTEN * self.random.u32(..30) / 10);
        }
    }

    fn lines(&mut self) -> String {
        let most = if self.random.u8(..10) == 0 { 3000 } else { 5 };
        let numbers = self.written.len()..self.written.len() + self.random.usize(1..most);
        let lines: Vec<_> = numbers.map(|n| format!("{n}{}", "é".repeat(n % 40))).collect();
        self.written.extend(lines.clone());
        lines.join("\n") + "\n"
    }

    fn append(&mut self, name: &str) {
        let text = self.lines();
        let (first, second) = text.as_bytes().split_at(self.random.usize(..text.len()));
        self.logs.append(name, first);
        self.pause();
        self.logs.append(name, second);
    }

    /// Makes room for a new generation 1.
    fn shift(&mut self, index: usize) {
        let (log, extensions) = &mut self.generations[index];
        for (older, extension) in extensions.iter().enumerate().rev() {
            let name = |number| format!("{log}.{number}{extension}");
            self.logs.rename(&name(older + 1), &name(older + 2));
        }
        extensions.insert(0, "");
    }

    fn step(&mut self) {
        let index = self.random.usize(..2);
        let (log, plain) = (
            self.generations[index].0,
            self.generations[index].1.iter().rposition(|it| it.is_empty()),
        );
        let first = format!("{log}.1");
        match (self.random.u8(..13), plain) {
            (0 | 1, _) => {
                self.shift(index);
                self.logs.rename(log, &first);
                self.pause();
                if self.random.bool() {
                    let late = self.lines();
                    self.logs.append(&first, late);
                }
                self.logs.append(log, "");
            }
            (2 | 3, _) => {
                self.shift(index);
                self.logs.copy(log, &first);
                self.pause();
                self.logs.overwrite(log, "");
            }
            (4, Some(oldest)) => {
                let name = format!("{log}.{}", oldest + 1);
                self.logs.compress(&name, &format!("{name}.gz"));
                self.generations[index].1[oldest] = ".gz";
            }
            (5, _) => {
                let more = self.lines();
                self.logs.replace(log, [self.logs.read(log), more.into_bytes()].concat());
            }
            (9, _) if self.pattern == "*.log" => self.write_beside(log),
            (6 | 7, _) if self.running.is_some() => self.stop(),
            (6..=8, _) if self.running.is_none() => self.start(),
            _ => self.append(log),
        }
        self.pause();
    }

    /// Extends `log` through a temporary file that the job sees for a while.
    fn write_beside(&mut self, log: &str) {
        let Some(running) = &self.running else { return };
        // A file that appears together with a rotation would pass for a generation.
        self.wait_for_all();
        running.ends_within(10 * OFTEN);
        let (more, temporary) = (self.lines(), format!("{log}.4711"));
        self.logs.overwrite(&temporary, [self.logs.read(log), more.into_bytes()].concat());
        thread::sleep(4 * OFTEN);
        self.logs.rename(&temporary, log);
    }

    fn wait_for_all(&self) {
        let running = self.running.as_ref().unwrap();
        let has_all = || published(&self.logs.path("../out")).len() >= self.written.len();
        wait_until(|| running.ends_within(OFTEN) || has_all());
    }
}

fn check(seed: u64) {
    let mut model = Model {
        logs: Logs::new(),
        random: Rng::with_seed(seed),
        pattern: if seed.is_multiple_of(2) { "" } else { "*.log" },
        written: Vec::new(),
        generations: [("a.log", Vec::new()), ("b.log", Vec::new())],
        running: None,
    };
    if seed % 4 == 3 {
        // The job knows no file when it first goes down.
        model.start();
        let running = model.running.take().unwrap();
        running.ends_within(20 * OFTEN);
        running.stopper().stop();
        running.wait().unwrap();
        model.append("a.log");
        model.append("b.log");
    } else {
        if seed % 4 == 1 {
            for (log, extensions) in &mut model.generations {
                model.logs.append(&format!("{log}.1"), "before the first start\n");
                extensions.push("");
            }
        }
        model.append("a.log");
        model.append("b.log");
        model.start();
        model.wait_for_all();
    }
    (0..80).for_each(|_| model.step());
    if model.running.is_none() {
        model.start();
    }
    model.wait_for_all();
    let running = model.running.take().unwrap();
    running.ends_within(20 * OFTEN);
    running.stopper().stop();
    running.wait().unwrap();
    let (read, written) = (sorted(published(&model.logs.path("../out"))), sorted(model.written));
    assert_eq!(read.iter().zip(&written).find(|(read, written)| read != written), None);
    assert_eq!(read.len(), written.len());
}

#[test]
fn every_line_comes_exactly_once() {
    thread::scope(|scope| {
        for seed in 0..8 {
            let thread = thread::Builder::new().name(format!("seed {seed}"));
            thread.spawn_scoped(scope, move || check(seed)).unwrap();
        }
    });
}
