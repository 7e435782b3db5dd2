//! The formats of files. They appear in the types of sources and sinks, and decide their options.

#[cfg(feature = "parquet")]
pub use crate::parquet::column_type::ColumnType;

/// Text, a line to a record.
#[derive(Debug)]
pub enum Lines {}

/// One JSON value a line.
#[derive(Debug)]
pub enum JsonLines {}

/// Comma-separated values, a row to a record.
#[derive(Debug)]
pub enum Csv {}

/// Apache Parquet, a row to a record.
#[cfg(feature = "parquet")]
#[derive(Debug)]
pub enum Parquet {}

/// The formats that are text.
pub trait Text: sealed::Sealed {}

impl<F: sealed::Sealed> Text for F {}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::Lines {}
    impl Sealed for super::JsonLines {}
    impl Sealed for super::Csv {}
}
