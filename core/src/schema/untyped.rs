//! Finds types that do not tell a format which kind of value they want, so that it has to guess.

use super::{Shape, Traced};
use crate::Record;

/// Whether some part of `T` takes whatever a format gives it, as a `flatten` does, or is a
/// decimal. A [`Timestamp`](crate::Timestamp) takes anything too, but does not count.
pub fn has_untyped_part<T: Record>() -> bool {
    let traced = Traced::of::<T>();
    traced.has_decimal || is_untyped(&traced.shape, "", &traced)
}

fn is_untyped(shape: &Shape, path: &str, traced: &Traced) -> bool {
    let part = |step: String, shape| is_untyped(shape, &format!("{path}{step}"), traced);
    match shape {
        Shape::Any => traced.notes.parsers.get(path).is_none_or(|parser| parser != "Timestamp"),
        Shape::Scalar(_) | Shape::Recursion(_) => false,
        Shape::Option(inner) => is_untyped(inner, path, traced),
        Shape::List(inner) | Shape::Map(_, inner) => part("[]".to_owned(), inner),
        Shape::Tuple(parts) => {
            parts.iter().zip(0..).any(|(it, index)| part(format!(".{index}"), it))
        }
        Shape::Struct(fields) => fields.iter().any(|it| part(format!(".{}", it.name), &it.shape)),
        Shape::Enum(variants) => variants.iter().any(|(name, it)| part(format!(".{name}"), it)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Timestamp;

    #[test]
    fn a_timestamp_is_not_untyped() {
        assert!(
            !has_untyped_part::<(f64, Vec<Option<Timestamp>>, crate::operator::window::Window)>()
        );
        assert!(has_untyped_part::<(Timestamp, Vec<serde_json::Value>)>());
    }
}
