//! Cuts and thins out rows in the text format of `COPY`, where each tab ends a value and each line ending a row.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use hashbrown::HashSet;

/// `rows`, cut at the end of a line near their middle. `None` if there is only one.
pub fn halves(rows: &[u8]) -> Option<(&[u8], &[u8])> {
    let (inner, middle) = (rows.split_last()?.1, rows.len() / 2);
    let after = memchr::memchr(b'\n', &inner[middle..]).map(|at| middle + at);
    Some(rows.split_at(after.or_else(|| memchr::memrchr(b'\n', &inner[..middle]))? + 1))
}

/// Of the `rows` that have the same values at the positions `keys`, only the last. Without keys, all.
pub fn last_of_each_key<'a>(rows: &'a [u8], keys: &[usize]) -> Cow<'a, [u8]> {
    if keys.is_empty() {
        return rows.into();
    }
    let mut seen = HashSet::new();
    let lines = rows.split_inclusive(|&byte| byte == b'\n').rev();
    let mut kept: Vec<_> = lines.filter(|line| seen.insert(Key { line, keys })).collect();
    kept.reverse();
    kept.concat().into()
}

/// A line, compared by its values at the positions `keys`.
struct Key<'a> {
    line: &'a [u8],
    keys: &'a [usize],
}

impl Key<'_> {
    fn values(&self) -> impl Iterator<Item = &[u8]> {
        let values = self.line.split(|byte| matches!(byte, b'\t' | b'\n')).enumerate();
        values
            .filter(|(at, _)| self.keys.contains(at))
            .take(self.keys.len())
            .map(|(_, value)| value)
    }
}

impl Hash for Key<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.values().for_each(|value| value.hash(hasher));
    }
}

impl PartialEq for Key<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.values().eq(other.values())
    }
}

impl Eq for Key<'_> {}

#[cfg(test)]
mod tests {
    use super::*;

    fn singles(rows: &[u8]) -> Vec<&[u8]> {
        halves(rows)
            .map_or(vec![rows], |(first, second)| [singles(first), singles(second)].concat())
    }

    #[test]
    fn both_agree_with_a_list_of_rows() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let count = random.usize(1..12);
            let rows: Vec<_> =
                (0..count).map(|_| [0; 3].map(|_| "x".repeat(random.usize(..3)))).collect();
            let lines: Vec<_> = rows.iter().map(|row| row.join("\t") + "\n").collect();
            let text = lines.concat().into_bytes();
            assert!(singles(&text).into_iter().eq(lines.iter().map(String::as_bytes)));

            let is_last = |&at: &usize| {
                rows[at + 1..].iter().all(|it| (&it[0], &it[2]) != (&rows[at][0], &rows[at][2]))
            };
            let last: String = (0..count).filter(is_last).map(|at| &*lines[at]).collect();
            assert_eq!(last_of_each_key(&text, &[0, 2]), last.as_bytes());
        }
    }
}
