//! Points at which decoding can resume in a file that is not UTF-8, so that a followed log is not
//! decoded from its top for every line that is appended.

use std::io::{self, BufRead};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

/// The position of a line feed, or of the start of the file. A decoder holds no state there.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SeekPoint {
    /// The offset in the file's own bytes.
    pub in_file: u64,
    /// The offset in the decoded text, as UTF-8.
    pub in_text: u64,
}

impl SeekPoint {
    /// The last such point at or before `offset` in the decoded text. `bytes` are those of the file
    /// from `self` on.
    pub fn advance(
        mut self,
        mut bytes: impl BufRead,
        encoding: &'static Encoding,
        offset: u64,
    ) -> io::Result<Self> {
        let unit = if encoding == UTF_16LE || encoding == UTF_16BE { 2 } else { 1 };
        let (mut decoder, mut text) = (encoding.new_decoder_with_bom_removal(), [0; 4096]);
        let (mut here, mut owes_byte) = (self, false);
        while here.in_text <= offset {
            // Decode up to and including the next byte 10. In UTF-16LE a line feed needs one more
            // byte, which is then decoded alone.
            let buffer = bytes.fill_buf()?;
            let end = buffer.iter().position(|&byte| owes_byte || byte == b'\n');
            let piece = &buffer[..end.map_or(buffer.len(), |end| end + 1)];
            if piece.is_empty() {
                break;
            }
            let (_, read, written, _) = decoder.decode_to_utf8(piece, &mut text, false);
            here.in_file += read as u64;
            here.in_text += written as u64;
            owes_byte = here.in_file % unit != 0;
            if text[..written].ends_with(b"\n") && !owes_byte && here.in_text - 1 <= offset {
                self = Self { in_file: here.in_file - unit, in_text: here.in_text - 1 };
            }
            bytes.consume(read);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use encoding_rs::SHIFT_JIS;

    use super::*;

    #[test]
    fn decoding_from_a_seek_point_gives_the_rest_of_the_text() {
        let mut random = fastrand::Rng::with_seed(1);
        for encoding in [UTF_16LE, UTF_16BE, SHIFT_JIS].repeat(50) {
            // In UTF-16 the byte 10 is also one half of `上`, `ਅ` and `Ċ`.
            let alphabet = if encoding == SHIFT_JIS { "a\n上表" } else { "a\n上😊ਅĊ" };
            let alphabet: Vec<_> = alphabet.chars().collect();
            let text: String = (0..60).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let units = "\u{feff}".encode_utf16().chain(text.encode_utf16());
            let bytes: Vec<_> = match encoding.name() {
                "UTF-16LE" => units.flat_map(u16::to_le_bytes).collect(),
                "UTF-16BE" => units.flat_map(u16::to_be_bytes).collect(),
                _ => encoding.encode(&text).0.into_owned(),
            };
            let rest = |mark: SeekPoint| &bytes[usize::try_from(mark.in_file).unwrap()..];
            let mut mark = SeekPoint::default();
            for offset in (0..text.len()).step_by(random.usize(1..20)) {
                let input = BufReader::with_capacity(random.usize(1..9), rest(mark));
                mark = mark.advance(input, encoding, offset as u64).unwrap();
                let expected = text.as_bytes()[..=offset].iter().rposition(|&byte| byte == b'\n');
                let expected = expected.unwrap_or(0);
                assert_eq!(mark.in_text, expected as u64);
                assert_eq!(encoding.decode_with_bom_removal(rest(mark)).0, text[expected..]);
            }
        }
    }
}
