//! Record batches that no well-behaved producer writes, sent as Kafka's protocol spells them.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::broker::Broker;

/// A batch of one record.
#[derive(Default)]
pub struct Batch<'a> {
    pub value: &'a str,
    pub headers: &'a [(&'a [u8], &'a [u8])],
    /// How many offsets after the record's are the batch's too, as when compaction has emptied them.
    pub gap: i32,
    /// Whether a bit of the value flips after the checksum is taken.
    pub is_corrupt: bool,
}

impl Batch<'_> {
    /// Appends it to a partition that the first of the brokers leads.
    pub fn append(&self, broker: &Broker, topic: &str, partition: i32) {
        let (batch, name_length) = (self.encode(), i16::try_from(topic.len()).unwrap());
        let one = 1_i32.to_be_bytes();
        // Produce, version 3, with no client id or transactional id, and with all acknowledgements.
        let header = [0_i16, 3, 0, 0, -1, -1, -1].map(i16::to_be_bytes).concat();
        let topics = [&one[..], &name_length.to_be_bytes(), topic.as_bytes()].concat();
        let partitions = [&one[..], &partition.to_be_bytes(), &sized(&batch)].concat();
        let request = [&header[..], &60_000_i32.to_be_bytes(), &topics, &partitions].concat();

        let mut socket = TcpStream::connect(broker.address.split(',').next().unwrap()).unwrap();
        socket.write_all(&sized(&request)).unwrap();
        let mut up_to_error = vec![0; 4 + 4 + topics.len() + 4 + 4 + 2];
        socket.read_exact(&mut up_to_error).unwrap();
        assert!(up_to_error.ends_with(&[0, 0]), "the batch is refused: {up_to_error:?}");
    }

    fn encode(&self) -> Vec<u8> {
        // No attributes, no distance from the batch's time and offset, and no key.
        let mut record = [&[0, 0, 0, 1][..], &short(self.value.as_bytes())].concat();
        let after_value = record.len();
        record.push(varint(self.headers.len()));
        for (name, value) in self.headers {
            record.extend([short(name), short(value)].concat());
        }
        let (attributes, times, no_producer) = ([0; 2], [1_i64.to_be_bytes(); 2], [0xFF; 14]);
        let mut checked = [
            &attributes[..],
            &self.gap.to_be_bytes(),
            &times.concat(),
            &no_producer,
            &(self.gap + 1).to_be_bytes(),
            &short(&record),
        ]
        .concat();
        let (checksum, in_value) =
            (crc32c(&checked), checked.len() - record.len() + after_value - 1);
        checked[in_value] ^= u8::from(self.is_corrupt);
        let (offset, epoch, version) = ([0; 8], [0; 4], [2]);
        let rest = [&epoch[..], &version, &checksum.to_be_bytes(), &checked].concat();
        [&offset[..], &sized(&rest)].concat()
    }
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&i32::try_from(bytes.len()).unwrap().to_be_bytes(), bytes].concat()
}

fn short(bytes: &[u8]) -> Vec<u8> {
    [&[varint(bytes.len())], bytes].concat()
}

fn varint(number: usize) -> u8 {
    i8::try_from(2 * number).expect("it fits one byte").cast_unsigned()
}

fn crc32c(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ (0x82F6_3B78 * (crc & 1));
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))
}
