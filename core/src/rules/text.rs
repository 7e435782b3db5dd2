//! Formatting in `const` code, where `format!` cannot be used.

const CAPACITY: usize = 1024;

/// Longer names and uids are clipped, so that a message always keeps its advice.
const LONGEST_VALUE: usize = 160;

/// What fills one `{}` of a template.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Str(&'a str),
    Number(usize),
}

/// A string in a fixed buffer. What does not fit is dropped.
pub struct Text {
    bytes: [u8; CAPACITY],
    len: usize,
}

impl Text {
    /// `template`, with each `{}` replaced by the next of `values`.
    pub(super) const fn new(template: &str, values: &[Value<'_>]) -> Self {
        let mut text = Self { bytes: [0; CAPACITY], len: 0 };
        text.append(template, values);
        text
    }

    /// Appends `template`, with each `{}` replaced by the next of `values`.
    pub(super) const fn append(&mut self, template: &str, mut values: &[Value<'_>]) {
        let mut rest = template.as_bytes();
        loop {
            match (rest, values) {
                ([], _) => return,
                ([b'{', b'}', after @ ..], [value, later @ ..]) => {
                    match *value {
                        Value::Str(text) => self.push_clipped(text),
                        Value::Number(number) => self.push_number(number),
                    }
                    (rest, values) = (after, later);
                }
                ([byte, after @ ..], _) => {
                    self.push(&[*byte]);
                    rest = after;
                }
            }
        }
    }

    /// The message so far.
    pub const fn as_str(&self) -> &str {
        match str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => text,
            Err(_) => "",
        }
    }

    const fn push_clipped(&mut self, text: &str) {
        if text.len() <= LONGEST_VALUE {
            return self.push(text.as_bytes());
        }
        let mut end = LONGEST_VALUE;
        while !text.is_char_boundary(end) {
            end -= 1;
        }
        self.push(text.split_at(end).0.as_bytes());
        self.push(b"...");
    }

    const fn push_number(&mut self, number: usize) {
        if number >= 10 {
            self.push_number(number / 10);
        }
        self.push(&[b"0123456789"[number % 10]]);
    }

    const fn push(&mut self, bytes: &[u8]) {
        let free = self.bytes.split_at_mut(self.len).1;
        if let Some((room, _)) = free.split_at_mut_checked(bytes.len()) {
            room.copy_from_slice(bytes);
            self.len += bytes.len();
        }
    }
}

/// `a == b`, which is not `const` for strings.
pub(crate) const fn str_eq(a: &str, b: &str) -> bool {
    let (mut a, mut b) = (a.as_bytes(), b.as_bytes());
    if a.len() != b.len() {
        return false;
    }
    while let ([x, a_rest @ ..], [y, b_rest @ ..]) = (a, b) {
        if *x != *y {
            return false;
        }
        (a, b) = (a_rest, b_rest);
    }
    true
}
