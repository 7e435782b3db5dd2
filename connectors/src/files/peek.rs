//! Looks at the start of a text without consuming it, since a pipe cannot be opened a second time.

use std::io::{self, BufRead, BufReader, Read};

use super::input::Input;

/// The most text that is looked at. Detection has to decide on this much.
const MOST_BYTES: usize = 1 << 20;

/// The start of a text, as far as it has been read.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub text: &'a [u8],
    /// Whether the input ends here.
    pub is_whole: bool,
    /// Whether this is the last head to be shown, because the input ends or the limit is reached.
    pub is_last: bool,
}

impl Input {
    /// Shows `decide` more and more of the text until it has an answer, or has seen the last head.
    pub fn peek<T>(
        &mut self,
        mut decide: impl FnMut(Head<'_>) -> Option<T>,
    ) -> io::Result<Option<T>> {
        let first = self.bytes.fill_buf()?;
        let is_whole = first.is_empty();
        let mut answer = decide(Head { text: first, is_whole, is_last: is_whole });
        if answer.is_some() || is_whole {
            return Ok(answer);
        }
        let (mut text, mut is_last) = (first.to_vec(), false);
        self.bytes.consume(text.len());
        while answer.is_none() && !is_last {
            let more = self.bytes.fill_buf()?;
            let length = more.len();
            text.extend_from_slice(more);
            self.bytes.consume(length);
            is_last = length == 0 || text.len() >= MOST_BYTES;
            answer = decide(Head { text: &text, is_whole: length == 0, is_last });
        }
        let rest = std::mem::replace(&mut self.bytes, BufReader::new(Box::new(io::empty())));
        let capacity = rest.capacity();
        self.bytes =
            BufReader::with_capacity(capacity, Box::new(io::Cursor::new(text).chain(rest)));
        Ok(answer)
    }
}
