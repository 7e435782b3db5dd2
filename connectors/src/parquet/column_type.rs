//! The logical types that a user can give a column.

use super::column::Logical;
use crate::logical::calendar::MICROSECOND;

/// One of Parquet's own types, for [`FileSink::column`](crate::FileSink::column).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnType {
    /// UUID, for a `Uuid`.
    Uuid,
    /// DECIMAL, for a `Decimal` or any number.
    Decimal {
        /// The most digits in all, from 1 to 38.
        precision: u8,
        /// The digits after the point, with which every value is read back.
        scale: u8,
    },
    /// DATE, for chrono's `NaiveDate` or jiff's `Date`.
    Date,
    /// TIMESTAMP in UTC and in microseconds, for chrono's `DateTime<Utc>` or jiff's `Timestamp`.
    Timestamp,
    /// Likewise in nanoseconds, which reach from the year 1677 to 2262.
    TimestampNanos,
    /// TIMESTAMP without a zone and in microseconds, for chrono's `NaiveDateTime` or jiff's `DateTime`.
    LocalTimestamp,
    /// Likewise in nanoseconds.
    LocalTimestampNanos,
}

impl ColumnType {
    pub(crate) fn logical(self) -> Option<Logical> {
        Some(match self {
            Self::Uuid => Logical::Uuid,
            Self::Decimal { precision: precision @ 1..=38, scale } if scale <= precision => {
                Logical::Decimal { precision: precision.into(), scale: scale.into() }
            }
            Self::Decimal { .. } => return None,
            Self::Date => Logical::Date,
            Self::Timestamp => Logical::Timestamp { unit: MICROSECOND, is_utc: true },
            Self::TimestampNanos => Logical::Timestamp { unit: 1, is_utc: true },
            Self::LocalTimestamp => Logical::Timestamp { unit: MICROSECOND, is_utc: false },
            Self::LocalTimestampNanos => Logical::Timestamp { unit: 1, is_utc: false },
        })
    }
}
