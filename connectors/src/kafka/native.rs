//! The calls into librdkafka that the rdkafka crate has no safe wrapper for.

#![allow(unsafe_code, reason = "rdkafka hides leader epochs, and panics at some header names")]

use std::ffi::CStr;
use std::{ptr, slice};

use rdkafka::TopicPartitionList;
use rdkafka::bindings::{
    rd_kafka_header_get_all, rd_kafka_message_headers, rd_kafka_topic_partition_get_leader_epoch,
    rd_kafka_topic_partition_set_leader_epoch,
};
use rdkafka::message::{self, BorrowedMessage, OwnedHeaders};
use rdkafka::types::RDKafkaRespErr::{RD_KAFKA_RESP_ERR__NOENT, RD_KAFKA_RESP_ERR_NO_ERROR};

/// The headers of `message`, each built by `header` from its name and value. `None` if librdkafka
/// cannot parse them.
pub fn headers<H>(
    message: &BorrowedMessage<'_>,
    header: impl Fn(&[u8], Option<&[u8]>) -> H,
) -> Option<Vec<H>> {
    let (mut list, mut headers) = (ptr::null_mut(), Vec::new());
    // SAFETY: The message is alive, and it owns the list that this gives.
    match unsafe { rd_kafka_message_headers(message.ptr(), &raw mut list) } {
        RD_KAFKA_RESP_ERR_NO_ERROR => {}
        RD_KAFKA_RESP_ERR__NOENT => return Some(headers),
        _ => return None,
    }
    loop {
        let (index, mut name, mut value, mut size) = (headers.len(), ptr::null(), ptr::null(), 0);
        // SAFETY: The call checks the index. If it succeeds, `name` ends with a NUL and `value` is
        // null or has `size` bytes, and both live as long as the message.
        let (name, value) = unsafe {
            let outcome =
                rd_kafka_header_get_all(list, index, &raw mut name, &raw mut value, &raw mut size);
            if outcome != RD_KAFKA_RESP_ERR_NO_ERROR {
                return Some(headers);
            }
            let value = (!value.is_null()).then(|| slice::from_raw_parts(value.cast(), size));
            (CStr::from_ptr(name), value)
        };
        headers.push(header(name.to_bytes(), value));
    }
}

/// Adds a header whose name need not be UTF-8.
pub fn with_header(headers: OwnedHeaders, name: &[u8], value: Option<&[u8]>) -> OwnedHeaders {
    // SAFETY: `insert` never reads the name as text. It gives librdkafka its address and length.
    let key = unsafe { str::from_utf8_unchecked(name) };
    headers.insert(message::Header { key, value })
}

/// The leader epoch of the element of `list` at `index`.
pub fn leader_epoch(list: &TopicPartitionList, index: usize) -> Option<i32> {
    assert!(index < list.count());
    // SAFETY: The list is alive, and has an element at that index.
    let epoch =
        unsafe { rd_kafka_topic_partition_get_leader_epoch((*list.ptr()).elems.add(index)) };
    (epoch >= 0).then_some(epoch)
}

pub fn set_leader_epoch(list: &mut TopicPartitionList, index: usize, epoch: i32) {
    assert!(index < list.count());
    // SAFETY: The list is alive and not shared, and has an element at that index.
    unsafe { rd_kafka_topic_partition_set_leader_epoch((*list.ptr()).elems.add(index), epoch) };
}
