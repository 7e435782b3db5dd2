//! The value in one slot of a leaf column.

use parquet::data_type::Int96;

use super::column::{Logical, Values};
use crate::logical::calendar::{DAY, Date, DateTime, Interval, MICROSECOND, Time};
use crate::logical::digits::{DECIMAL_BYTES, decimal, long_decimal};
use crate::logical::scalar::Scalar;

/// The Julian day of 1970-01-01.
const JULIAN_EPOCH: i128 = 2_440_588;

impl<'a> Scalar<'a> {
    #[inline]
    pub fn at(logical: Logical, values: &'a Values, slot: usize) -> Self {
        let is_unsigned = matches!(logical, Logical::Int { is_signed: false, .. });
        match values {
            Values::Bool(all) => Self::Bool(all[slot]),
            Values::Int32(all) if is_unsigned => Self::Int(all[slot].cast_unsigned().into()),
            Values::Int64(all) if is_unsigned => Self::Int(all[slot].cast_unsigned().into()),
            Values::Int32(all) => Self::counted(logical, all[slot].into()),
            Values::Int64(all) => Self::counted(logical, all[slot]),
            Values::Int96(all) => Self::DateTime(int96(&all[slot])),
            Values::Float(all) => Self::F32(all[slot]),
            Values::Double(all) => Self::F64(all[slot]),
            Values::Bytes(all) => Self::encoded(logical, all.get(slot)),
        }
    }

    #[inline]
    fn counted(logical: Logical, count: i64) -> Self {
        match logical {
            Logical::Decimal { scale, .. } => Self::Decimal(decimal(count.into(), scale)),
            Logical::Date => Self::Date(Date(count)),
            Logical::Time { unit } => Self::Time(Time(count.saturating_mul(unit))),
            Logical::Timestamp { unit, is_utc } => {
                Self::DateTime(DateTime { nanos: i128::from(count) * i128::from(unit), is_utc })
            }
            _ => Self::Int(count.into()),
        }
    }

    #[inline]
    fn encoded(logical: Logical, bytes: &'a [u8]) -> Self {
        let scalar = match (logical, bytes.as_chunks()) {
            (Logical::Text | Logical::Json | Logical::Serialized, _) => {
                str::from_utf8(bytes).ok().map(Self::Text)
            }
            (Logical::Decimal { scale, .. }, _) if bytes.len() <= DECIMAL_BYTES => {
                Some(Self::Decimal(long_decimal(bytes, scale)))
            }
            (Logical::Uuid, _) => bytes.try_into().ok().map(u128::from_be_bytes).map(Self::Uuid),
            (Logical::Float16, (&[], &[low, high])) => {
                Some(Self::F32(half::f16::from_le_bytes([low, high]).into()))
            }
            (Logical::Interval, (&[months, days, millis], [])) => {
                let [months, days, millis] = [months, days, millis].map(u32::from_le_bytes);
                Some(Self::Interval(Interval { months, days, millis }))
            }
            _ => None,
        };
        scalar.unwrap_or(Self::Bytes(bytes))
    }
}

/// A Julian day and the nanoseconds within it. Its writers mean UTC.
fn int96(value: &Int96) -> DateTime {
    let &[low, high, day] = value.data() else { unreachable!("an INT96 has three words") };
    let within_day = (u64::from(high) << 32 | u64::from(low)).cast_signed();
    let mut nanos =
        (i128::from(day.cast_signed()) - JULIAN_EPOCH) * i128::from(DAY) + i128::from(within_day);
    // Spark adds the Julian epoch to 64 bits of microseconds, which overflows for its last years.
    if nanos < i128::from(i64::MIN) * i128::from(MICROSECOND) {
        nanos += i128::from(MICROSECOND) << 64;
    }
    DateTime { nanos, is_utc: true }
}
