//! Where the splits of a file that have been read ended, so that the next need not count its lines from the top.

use std::path::PathBuf;

use super::split::FileSplit;

/// The start of a line or a row, and the number of its line.
#[derive(Clone, Copy)]
pub struct Landmark {
    pub offset: u64,
    pub line: u64,
}

/// The last two landmarks of one file, from the later on. A split ends with a whole row, so the later one lies
/// beyond the start of a split that follows directly.
#[derive(Default)]
pub struct Landmarks(PathBuf, [Option<Landmark>; 2]);

impl Landmarks {
    /// Notes the position of a `split` that has been read, if its line is known.
    pub fn note(&mut self, split: &FileSplit) {
        if split.line > 1 {
            let earlier = self.1[0].filter(|_| self.0 == split.path);
            let end = Landmark { offset: split.start, line: split.line };
            *self = Self(split.path.clone(), [Some(end), earlier]);
        }
    }

    pub fn before(&self, split: &FileSplit) -> Option<Landmark> {
        self.1.into_iter().flatten().find(|it| it.offset <= split.start && self.0 == split.path)
    }
}
