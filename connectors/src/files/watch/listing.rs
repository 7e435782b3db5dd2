//! Lists the watched files, and those beside them that rotation has taken out of the watch.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use chainfuse_core::Result;
use glob::Pattern;

use super::names::{TAG_PATTERN, copied_from, is_counted_or_dated, rotated_from};
use crate::files::Files;
use crate::files::discover::Found;
use crate::files::stat::{FileId, Stat};
use crate::storage::nanoseconds;

/// The longest pause between looks for a while after a change, when much is decided by waiting.
const BRISK_PAUSE: Duration = Duration::from_secs(1);
const BRISK_PERIOD: Duration = Duration::from_millis(2500);

/// How often one look lists the files again while they are being rotated.
const MOST_REPEATS: usize = 4;

/// The result of one look. Files may have been renamed while it was made, and since.
pub struct Listing {
    pub began: Instant,
    /// When the look began, in nanoseconds since 1970.
    pub clock: u64,
    /// Each file once, however many links it has.
    pub files: HashMap<FileId, Sighting>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Sighting {
    pub path: PathBuf,
    pub stat: Stat,
    /// Whether the source's path or pattern leads to it.
    pub is_watched: bool,
}

pub struct Lister {
    files: Files,
    interval: Duration,
    previous: HashMap<FileId, Sighting>,
    /// Files to search for beyond those: the restored ones, or those that the last look has missed.
    missed: HashMap<FileId, PathBuf>,
    /// Whether the source's path may be that of a log, which is missing for a while as it is rotated.
    may_be_missing: bool,
    last_change: Instant,
}

impl Lister {
    pub fn new(
        files: Files,
        interval: Duration,
        restored: HashMap<FileId, PathBuf>,
        may_be_missing: bool,
    ) -> Self {
        let (previous, last_change) = (HashMap::new(), Instant::now());
        Self { files, interval, previous, missed: restored, may_be_missing, last_change }
    }

    /// Lists the files, and also returns the pause until the next look.
    pub fn look(&mut self) -> Result<(Listing, Duration)> {
        let (began, clock) = (Instant::now(), nanoseconds(SystemTime::now()));
        let mut files = self.list()?;
        if files != self.previous {
            if !self.files.path.is_dir() {
                files = self.confirm(files)?;
            }
            self.last_change = Instant::now();
        }
        let previous = std::mem::replace(&mut self.previous, files.clone());
        let missed = previous.into_iter().filter(|(id, _)| !files.contains_key(id));
        self.missed = missed.map(|(id, file)| (id, file.path)).collect();
        let is_brisk = self.last_change.elapsed() < BRISK_PERIOD;
        let pause = if is_brisk { self.interval.min(BRISK_PAUSE) } else { self.interval };
        Ok((Listing { began, clock, files }, pause))
    }

    fn list(&mut self) -> Result<HashMap<FileId, Sighting>> {
        let watched = self.watched()?;
        let mut paths: HashSet<_> = watched.iter().map(|file| file.path.clone()).collect();
        let mut files = HashMap::with_capacity(watched.len());
        for file in watched {
            self.add(&mut files, file);
        }
        if !self.files.path.is_dir() {
            for path in self.rotated_copies(&paths).into_iter().chain(self.matching_generations()) {
                if paths.insert(path.clone())
                    && let Some(copy) = unwatched(path)
                {
                    self.add(&mut files, copy);
                }
            }
        }
        self.add_renamed(&mut files, &paths);
        Ok(files)
    }

    /// Lists again until two listings agree on the files outside the watch. A generation is known by
    /// appearing in the same look as the rotation of its log, which one listing may catch halfway.
    fn confirm(
        &mut self,
        mut files: HashMap<FileId, Sighting>,
    ) -> Result<HashMap<FileId, Sighting>> {
        let outside = |files: &HashMap<FileId, Sighting>| -> HashSet<_> {
            let unwatched = files.values().filter(|file| !file.is_watched);
            unwatched.map(|file| (file.stat.id, file.path.clone())).collect()
        };
        for _ in 0..MOST_REPEATS {
            let earlier = std::mem::replace(&mut files, self.list()?);
            if outside(&earlier) == outside(&files) {
                break;
            }
        }
        Ok(files)
    }

    fn watched(&mut self) -> Result<Vec<Sighting>> {
        let (path, base) = (&self.files.path, self.files.base());
        let is_one_log = self.may_be_missing && *path == base && !path.is_dir();
        if is_one_log && folder_of(path).is_dir() {
            let log = Stat::at(path).map(|stat| Sighting { path: base, stat, is_watched: true });
            return Ok(Vec::from_iter(log));
        }
        let found = self.files.discover(true)?;
        self.may_be_missing = matches!(&*found, [log] if log.path.as_os_str().is_empty());
        let sighting = |file: Found| {
            let metadata = file.metadata.filter(fs::Metadata::is_file)?;
            let path = base.iter().chain(&file.path).collect::<PathBuf>();
            Some(Sighting { stat: Stat::new(&path, &metadata), path, is_watched: true })
        };
        Ok(found.into_iter().filter_map(sighting).collect())
    }

    /// Adds `file`. Of several links to one file, the path that earlier looks used is kept.
    fn add(&self, files: &mut HashMap<FileId, Sighting>, file: Sighting) {
        let id = file.stat.id;
        let is_usual = || self.known_path(id) == Some(&file.path);
        if !files.contains_key(&id) || is_usual() {
            files.insert(id, file);
        }
    }

    fn known_path(&self, id: FileId) -> Option<&PathBuf> {
        self.previous.get(&id).map(|file| &file.path).or_else(|| self.missed.get(&id))
    }

    fn known(&self) -> impl Iterator<Item = (&FileId, &PathBuf)> {
        self.previous.iter().map(|(id, file)| (id, &file.path)).chain(&self.missed)
    }

    /// The files outside the watch that are named after one that is or was `watched`.
    fn rotated_copies(&self, watched: &HashSet<PathBuf>) -> Vec<PathBuf> {
        let base = self.files.base();
        let single = (base == self.files.path).then_some(&base);
        let known = self.known().map(|(_, path)| path);
        let logs: HashSet<_> = watched.iter().chain(known).chain(single).collect();
        let is_copy = |path: &PathBuf| copied_from(path).iter().any(|log| logs.contains(log));
        neighbors(logs.iter().copied()).filter(is_copy).collect()
    }

    /// The generations of all logs that a glob would match, even of those that no look has found.
    fn matching_generations(&self) -> Vec<PathBuf> {
        let (glob, base) = (&self.files.path, self.files.base());
        let names = glob.file_name().and_then(|name| Pattern::new(name.to_str()?).ok());
        // A name that ends in `*` matches its generations itself.
        let Some(names) = names.filter(|it| *glob != base && !it.as_str().ends_with('*')) else {
            return Vec::new();
        };
        let is_log =
            |log: &PathBuf| log.file_name().is_some_and(|it| names.matches_path(it.as_ref()));
        let tagged = Files { path: glob.with_file_name(format!("{names}{TAG_PATTERN}")) };
        // A glob drops a leading `.`, which the paths of the watched files have kept.
        let dot: PathBuf = glob.components().take_while(|it| *it == Component::CurDir).collect();
        let found = tagged.roots(false).unwrap_or_default().into_iter();
        let generations =
            found.filter(|it| is_counted_or_dated(it) && rotated_from(it).iter().any(is_log));
        generations.map(|path| dot.join(path.strip_prefix(".").unwrap_or(&path))).collect()
    }

    /// Adds the known files that have any other name in their folder than those that are `listed`.
    fn add_renamed(&self, files: &mut HashMap<FileId, Sighting>, listed: &HashSet<PathBuf>) {
        let mut sought = HashMap::new();
        for (&id, path) in self.known() {
            if files.contains_key(&id) {
                continue;
            }
            match unwatched(path.clone()).filter(|file| file.stat.id == id) {
                Some(file) => _ = files.insert(id, file),
                None => _ = sought.insert(id, path),
            }
        }
        let others = neighbors(sought.values().copied()).filter(|path| !listed.contains(path));
        let found = others.filter_map(unwatched).filter(|file| sought.contains_key(&file.stat.id));
        files.extend(found.map(|file| (file.stat.id, file)));
    }
}

fn unwatched(path: PathBuf) -> Option<Sighting> {
    Stat::at(&path).map(|stat| Sighting { path, stat, is_watched: false })
}

/// All that is in the folders of `paths`, as far as those can be listed.
pub fn neighbors<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> impl Iterator<Item = PathBuf> {
    let folders: BTreeSet<_> = paths.filter_map(|path| path.parent()).collect();
    folders.into_iter().flat_map(|folder| {
        let entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
        // A checkpoint holds paths as text.
        entries.filter_map(|entry| Some(folder.join(entry.file_name().to_str()?)))
    })
}

fn folder_of(path: &Path) -> PathBuf {
    Path::new(".").join(path.parent().unwrap_or(path))
}
