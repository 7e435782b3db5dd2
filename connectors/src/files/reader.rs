//! Reads the splits of one subtask, whatever their format.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::task::{Poll, Waker};
use std::time::Duration;

use chainfuse_core::Setup;
use chainfuse_core::connector::{Progress, Reopening, SourceOutput, SourceReader};
use chainfuse_core::{Record, Result};
use chainfuse_objects::is_object;

use super::Files;
use super::cursor::{Cursor, Format, Step, emit_step, read_file};
use super::discover::cannot_read;
use super::interleave::Interleaving;
use super::landmark::Landmarks;
use super::lane::Lane;
use super::merge::Merge;
use super::object_watch::ObjectWatch;
use super::options::Options;
use super::resume::Resumption;
use super::split::{FileSplit, Kind, Stamp};
use super::watch::Watch;
use crate::background::BackgroundReader;
use crate::storage::exists;

pub struct FileReader<T, F: Format<T>> {
    files: Files,
    options: Options,
    /// Present with `.watch(..)`. It reads every file that is not among the `splits`.
    watch: Option<Watch<T, F>>,
    /// It takes the place of that in object storage, and adds to the `splits`.
    object_watch: Option<ObjectWatch>,
    is_watched: bool,
    /// The unfinished splits, each with its number in the [`SourceOutput`]. The first is the one
    /// that is `open`.
    splits: VecDeque<(usize, FileSplit)>,
    open: Option<OpenSplit<T, F::Cursor>>,
    /// One of these takes over the `splits` if they are to be read in the order of event time.
    merge: Option<Merge<T, F>>,
    interleaving: Option<Interleaving<T, F>>,
    readers: usize,
    /// The stamp of the `open` file, taken just before it was opened.
    stamp: Stamp,
    landmarks: Landmarks,
    /// The splits that have been read, unless `watch` is present.
    done: Vec<FileSplit>,
    /// The numbers of restored splits that had been read already, or that the watch has taken over.
    /// The first poll reports them as finished.
    spent: Vec<usize>,
    has_new_splits: bool,
    waker: Waker,
    is_checkpointed: bool,
}

enum OpenSplit<T, C> {
    File(C),
    /// A pipe or a device may block, so its cursor runs on another thread.
    Pipe(BackgroundReader<Step<T>>),
}

impl<T: Record, F: Format<T>> FileReader<T, F> {
    pub(super) fn new(
        files: Files,
        options: Options,
        watch: Option<Duration>,
        setup: &Setup,
    ) -> Result<Self> {
        let (local, remote) = if is_object(&files.path) { (None, watch) } else { (watch, None) };
        let object_watch =
            remote.map(|interval| ObjectWatch::start(files.clone(), interval, setup));
        Ok(Self {
            watch: local
                .map(|interval| Watch::new(files.clone(), options.clone(), interval, setup)),
            object_watch: object_watch.transpose()?.flatten(),
            is_watched: watch.is_some(),
            files,
            options,
            splits: VecDeque::new(),
            open: None,
            merge: None,
            interleaving: None,
            readers: setup.readers(),
            stamp: Stamp::default(),
            landmarks: Landmarks::default(),
            done: Vec::new(),
            spent: Vec::new(),
            has_new_splits: true,
            waker: setup.waker(),
            is_checkpointed: setup.is_checkpointed(),
        })
    }

    fn begin(&self, split: &FileSplit) -> Result<OpenSplit<T, F::Cursor>> {
        let path = self.files.resolve(&split.path);
        let options = Options { landmark: self.landmarks.before(split), ..self.options.clone() };
        if split.seen.is_some() {
            return F::open(&path, split, &options).map(OpenSplit::File);
        }
        let split = split.clone();
        let steps = move || {
            let mut cursor = F::open(&path, &split, &options);
            std::iter::repeat_with(move || match &mut cursor {
                Ok(cursor) => options.time.apply(|| cursor.step()),
                Err(error) => Err(error.to_string().into()),
            })
        };
        BackgroundReader::start(self.waker.clone(), steps).map(OpenSplit::Pipe)
    }

    /// Whether the source is watched and the file of `split` has been removed. That must not fail
    /// the job, since every restore would fail there too.
    fn has_vanished(&self, split: &FileSplit) -> bool {
        self.is_watched && matches!(exists(&self.files.resolve(&split.path)), Ok(false))
    }

    /// Sorts the reader's splits into the order of the input, which a rescale may have mixed up,
    /// and reports their state to `out`.
    fn arrange(&mut self, out: &mut SourceOutput<T>) -> Result<()> {
        self.splits
            .make_contiguous()
            .sort_by(|(_, a), (_, b)| (&a.path, a.start).cmp(&(&b.path, b.start)));
        self.splits.iter().for_each(|(number, _)| out.report_backlog(*number, true));
        self.watch.iter_mut().try_for_each(|watch| watch.start(out))?;
        self.object_watch.iter_mut().for_each(|watch| watch.hold_time(out));
        self.spent.drain(..).for_each(|spent| out.finish_split(spent));
        if self.splits.len() > 1 && self.is_bounded() && (out.can_merge() || out.can_interleave()) {
            let source = (self.files.clone(), self.options.clone());
            let lanes = Lane::group(self.splits.drain(..), out);
            if out.can_merge() {
                self.merge = Some(Merge::new(source, lanes, self.readers, out));
            } else {
                self.interleaving = Some(Interleaving::new(source, lanes, self.readers));
            }
        }
        Ok(())
    }

    /// Goes on with what has appeared since all the `splits` were read, if the source is watched.
    fn poll_watch(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        if let Some(watch) = &mut self.object_watch {
            let source = Resumption::new::<T, F>(&self.files, &self.options, true);
            let Some(new) = watch.poll(&source, &mut self.done, out)? else {
                return Ok(Progress::Pending);
            };
            (self.splits, self.landmarks) = (new.into(), Landmarks::default());
            return Ok(Progress::More);
        }
        let idle = if self.is_watched { Progress::Pending } else { Progress::End };
        self.watch.as_mut().map_or(Ok(idle), |watch| watch.poll(out))
    }

    fn note_position(&mut self) {
        if let (Some(OpenSplit::File(cursor)), Some((_, split))) =
            (&self.open, self.splits.front_mut())
        {
            cursor.advance(split);
        }
    }

    fn remember(&mut self, done: FileSplit) {
        self.done.extend(self.watch.is_none().then_some(done));
    }
}

impl<T: Record, F: Format<T>> SourceReader for FileReader<T, F> {
    type Item = T;
    type Split = FileSplit;

    fn add_split(&mut self, mut split: FileSplit) -> Result<()> {
        let (path, number) =
            (self.files.resolve(&split.path), self.splits.len() + self.spent.len());
        let is_followed =
            self.watch.as_mut().map_or(Ok(false), |watch| watch.restore(&mut split))?;
        if is_followed || split.kind == Kind::Done {
            self.remember(split);
            self.spent.push(number);
            return Ok(());
        }
        match split.seen {
            Some(_) if self.has_vanished(&split) => {}
            Some(seen) => match seen.verify(&path) {
                Err(error)
                    if self.object_watch.is_some() && error.kind() == ErrorKind::InvalidData =>
                {
                    tracing::warn!(
                        "{} was replaced before it was read to its end; the rest is lost",
                        path.display()
                    );
                    // The next listing finds that it has changed, and has it read anew.
                    split.finish(Stamp::default());
                    self.remember(split);
                    self.spent.push(number);
                    return Ok(());
                }
                verified => verified.map_err(|error| cannot_read(&path, error))?,
            },
            None if self.is_checkpointed => tracing::warn!(
                "{} is a pipe or a device and cannot replay, so a restore can lose or repeat its records",
                path.display()
            ),
            None => {}
        }
        self.splits.push_back((number, split));
        Ok(())
    }

    fn poll(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        if std::mem::take(&mut self.has_new_splits) {
            self.arrange(out)?;
        }
        if let Some(merge) = &mut self.merge {
            return merge.poll(out, &mut self.done);
        }
        if let Some(interleaving) = &mut self.interleaving {
            return interleaving.poll(out, &mut self.done);
        }
        let Some((number, split)) = self.splits.front() else {
            return self.poll_watch(out);
        };
        out.select_split(*number);
        let progress = match &mut self.open {
            Some(OpenSplit::File(cursor)) => {
                cursor.time_format(&self.options.time).apply(|| read_file(cursor, out))?
            }
            Some(OpenSplit::Pipe(background)) => {
                let progress = read_pipe(background, out)?;
                out.report_backlog(*number, progress != Progress::Pending);
                progress
            }
            None => {
                if self.has_vanished(split) {
                    let path = self.files.resolve(&split.path);
                    tracing::warn!(
                        "{} was removed before it was read to its end; the rest is lost",
                        path.display()
                    );
                    Progress::End
                } else {
                    self.stamp = Stamp::at(&self.files.resolve(&split.path));
                    self.open = Some(self.begin(split)?);
                    Progress::More
                }
            }
        };
        if progress != Progress::End {
            return Ok(progress);
        }
        self.note_position();
        let was_open = self.open.take().is_some();
        if let Some((number, mut split)) = self.splits.pop_front() {
            out.finish_split(number);
            if was_open {
                self.landmarks.note(&split);
                split.finish(self.stamp);
                self.remember(split);
            }
        }
        Ok(if self.splits.is_empty() && !self.is_watched { Progress::End } else { Progress::More })
    }

    fn is_bounded(&self) -> bool {
        !self.is_watched && self.splits.iter().all(|(_, split)| split.seen.is_some())
    }

    fn is_endless(&self) -> bool {
        self.is_watched
    }

    fn reopening(&self) -> Reopening {
        match self.open {
            Some(OpenSplit::Pipe(_)) => Reopening::Unknown,
            _ => Reopening::AtCheckpoint,
        }
    }

    fn name_of_split(&self, wanted: usize) -> Option<String> {
        let split = self.splits.iter().find(|(number, _)| *number == wanted);
        let path = split.map(|(_, split)| &*split.path);
        let path = path.or_else(|| self.merge.as_ref()?.path_of_split(wanted));
        let path = path.or_else(|| self.interleaving.as_ref()?.path_of_split(wanted));
        let path = path.map(|path| self.files.resolve(path));
        let path = path.as_deref().or_else(|| self.watch.as_ref()?.path_of_split(wanted));
        let path = path.map(|path| path.display().to_string());
        Some(path.unwrap_or_else(|| "the next file to appear".to_owned()))
    }

    fn remaining(&mut self) -> Result<Vec<FileSplit>> {
        self.note_position();
        let merged = self.merge.iter().flat_map(Merge::splits);
        let merged = merged.chain(self.interleaving.iter().flat_map(Interleaving::splits));
        let unread = self.splits.iter().map(|(_, split)| split).chain(merged);
        let followed = self.watch.iter_mut().flat_map(Watch::splits);
        Ok(unread.chain(&self.done).cloned().chain(followed).collect())
    }
}

fn read_pipe<T: Record>(
    background: &mut BackgroundReader<Step<T>>,
    out: &mut SourceOutput<T>,
) -> Result<Progress> {
    background.expect(out.room());
    for _ in 0..out.room() {
        let Poll::Ready(step) = background.take()? else { return Ok(Progress::Pending) };
        if !emit_step(step.unwrap_or(Step::End), out)? {
            return Ok(Progress::End);
        }
    }
    Ok(Progress::More)
}
