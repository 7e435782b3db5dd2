//! The pages of a column chunk, on their way to the decoders of the `parquet` crate.
//!
//! Those allocate by the counts in a page, and to run out of memory ends the process. So a count
//! that its page cannot hold is refused here.

use std::sync::Arc;

use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, FileMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::chunks::Chunks;

/// More than the header of a dictionary page takes.
const HEADER_BYTES: i64 = 100;

pub struct Pages {
    reader: SerializedPageReader<Chunks>,
    /// How many kinds of levels come before the values of a page.
    level_kinds: usize,
    /// The values still to come, if the chunk's length does not tell where it ends.
    values_left: Option<i64>,
}

impl Pages {
    pub fn open(file: Chunks, chunk: &ColumnChunkMetaData, footer: &FileMetaData) -> Result<Self> {
        // Before it wrote a version, parquet-mr left the header of a dictionary out of a chunk's length.
        let is_short = footer.created_by().map(str::trim_end) == Some("parquet-mr");
        let length =
            chunk.compressed_size().saturating_add(if is_short { HEADER_BYTES } else { 0 });
        // Some writers say zero for no dictionary.
        let dictionary = chunk.dictionary_page_offset().filter(|&offset| offset > 0);
        let mended = chunk.clone().into_builder().set_total_compressed_size(length);
        let mended = mended.set_dictionary_page_offset(dictionary).build()?;
        let levels = [chunk.column_descr().max_rep_level(), chunk.column_descr().max_def_level()];
        Ok(Self {
            reader: SerializedPageReader::new(Arc::new(file), &mended, 0, None)?,
            level_kinds: levels.into_iter().filter(|&most| most > 0).count(),
            values_left: is_short.then(|| chunk.num_values()),
        })
    }

    fn has_ended(&self) -> bool {
        self.values_left.is_some_and(|left| left <= 0)
    }

    fn is_plausible(&self, page: &Page) -> bool {
        let most = u64::from(page.num_values());
        let streams = match page.encoding() {
            _ if page.is_dictionary_page() => return most <= 8 * page.buffer().len() as u64,
            Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
            Encoding::DELTA_BYTE_ARRAY => 2,
            _ => return true,
        };
        // What is too short to have a count is left to the decoder.
        let Some(mut values) = self.values(page) else { return true };
        (0..streams).map_while(|_| skip_deltas(&mut values, most)).all(|count| count <= most)
    }

    /// What follows the levels of a data page.
    fn values<'a>(&self, page: &'a Page) -> Option<&'a [u8]> {
        if let Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } = page {
            return buf.get(def_levels_byte_len.checked_add(*rep_levels_byte_len)? as usize..);
        }
        (0..self.level_kinds).try_fold(&page.buffer()[..], |bytes, _| {
            let (length, rest) = bytes.split_first_chunk()?;
            rest.get(u32::from_le_bytes(*length) as usize..)
        })
    }
}

/// The count of a `DELTA_BINARY_PACKED` stream, which it takes off `bytes` unless that is over `most`.
fn skip_deltas(bytes: &mut &[u8], most: u64) -> Option<u64> {
    let (block, parts, count) = (varint(bytes)?, varint(bytes)?, varint(bytes)?);
    if count > most {
        return Some(count);
    }
    let (part, mut left) = (block.checked_div(parts)?, count.saturating_sub(1));
    let _first_value = varint(bytes)?;
    while left > 0 {
        let _least_delta = varint(bytes)?;
        for &width in bytes.split_off(..usize::try_from(parts).ok()?)? {
            if left > 0 {
                bytes.split_off(..usize::try_from(part.checked_mul(width.into())? / 8).ok()?)?;
                left = left.saturating_sub(part);
            }
        }
    }
    Some(count)
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|&byte| byte < 0x80)? + 1;
    let groups = bytes.split_off(..length)?.iter().rev();
    Some(groups.fold(0, |number, &byte| number << 7 | u64::from(byte & 0x7F)))
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        if self.has_ended() {
            return Ok(None);
        }
        let Some(page) = self.reader.get_next_page()? else { return Ok(None) };
        if !self.is_plausible(&page) {
            return Err(ParquetError::General("a page counts more values than it holds".into()));
        }
        if let Some(left) = self.values_left.as_mut().filter(|_| page.is_data_page()) {
            *left -= i64::from(page.num_values());
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        if self.has_ended() { Ok(None) } else { self.reader.peek_next_page() }
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
