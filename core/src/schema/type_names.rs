//! What the names of Rust types reveal that serde does not, such as a `deserialize_with`.
//!
//! The compiler does not promise that `type_name` is stable. A name that is not recognized counts
//! as [custom](Reader::Custom), which causes more checks and never fewer.

use std::any::type_name;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::marker::PhantomData;

/// Types under these paths are trusted to deserialize whatever they serialize.
const LIBRARIES: [&str; 9] = [
    "chainfuse_core::time::",
    "chrono::",
    "core::net::",
    "jiff::civil::",
    "jiff::signed_duration::",
    "jiff::timestamp::",
    "rust_decimal::",
    "serde_json::value::",
    "uuid::",
];

/// What kind of `Deserialize` impl reads one part of a value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Reader {
    /// It accepts every value of its shape unchanged, as derived and primitive types do.
    Literal,
    /// The named type reads what it wrote, but may refuse or alter other values of its shape, as a
    /// `Uuid` or a set does.
    Library(String),
    /// The named type has unknown code, which may do anything.
    Custom(String),
}

impl Reader {
    /// Classifies the type `wanted`, given the type of the `visitor` that it passed and the type
    /// that this visitor has `built`. The two differ under `from`, `try_from` and
    /// `deserialize_with`.
    pub(super) fn of(wanted: &str, visitor: &str, built: &str) -> Self {
        let wanted = unboxed(wanted);
        let literals = [
            type_name::<String>(),
            type_name::<crate::SmallString>(),
            type_name::<std::path::PathBuf>(),
            type_name::<Option<()>>(),
            type_name::<Result<(), ()>>(),
            type_name::<Vec<()>>(),
            type_name::<VecDeque<()>>(),
            type_name::<BTreeMap<u8, u8>>(),
            type_name::<HashMap<u8, u8>>(),
            type_name::<PhantomData<()>>(),
            type_name::<std::time::Duration>(),
        ];
        let is_built_in = wanted.starts_with(['(', '[']) || !wanted.contains("::");
        let is_std = ["core::", "alloc::", "std::"].iter().any(|path| wanted.starts_with(path));
        if LIBRARIES.iter().any(|path| wanted.starts_with(path)) {
            Self::Library(short(wanted))
        } else if head(visitor).contains("serde_bytes::") {
            Self::Literal
        } else if wanted != built {
            Self::Custom(last_segment(wanted).to_owned())
        } else if is_built_in
            || is_derived(visitor)
            || literals.iter().any(|known| head(known) == head(wanted))
        {
            Self::Literal
        } else if is_std {
            Self::Library(last_segment(wanted).to_owned())
        } else {
            Self::Custom(last_segment(wanted).to_owned())
        }
    }
}

/// Whether `#[derive(Deserialize)]` wrote this visitor.
pub(super) fn is_derived(visitor: &str) -> bool {
    visitor.contains("::__Visitor")
}

/// Whether `name` is the enum of field or variant names that `#[derive(Deserialize)]` generates.
pub(super) fn is_derived_identifier(name: &str) -> bool {
    name.ends_with("::__Field")
}

/// Whether `name` is the wrapper that `#[derive(Serialize)]` generates for a `serialize_with`
/// field.
pub(super) fn is_serialized_with(name: &str) -> bool {
    last_segment(name).starts_with("__SerializeWith")
}

/// Whether the order of the list or text that the type `name` writes counts as part of its value.
/// That holds for `String`, `Vec`, `VecDeque` and slices. Any other may be a hash table, and a list
/// of references may have been collected from one just for serializing.
pub(super) fn is_ordered(name: &str) -> bool {
    let name = name.trim_start_matches('&');
    let lists = [type_name::<Vec<()>>(), type_name::<VecDeque<()>>(), "["];
    let element = lists.iter().find_map(|list| name.strip_prefix(list.trim_end_matches("()>")));
    name == type_name::<String>() || element.is_some_and(|element| !element.starts_with('&'))
}

/// The `T` of an `Option<T>`.
pub(super) fn inside_option(name: &'static str) -> &'static str {
    argument(name, type_name::<Option<()>>()).unwrap_or(name)
}

/// The name without its paths, as in `Vec<Order>`.
pub(super) fn short(name: &str) -> String {
    let pieces = name.split_inclusive(|letter: char| "<>()[],;& ".contains(letter));
    pieces.map(|piece| piece.rsplit("::").next().unwrap_or(piece)).collect()
}

fn unboxed(name: &str) -> &str {
    argument(name, type_name::<Box<()>>()).map_or(name, unboxed)
}

/// The argument of `name`, if it is the same generic type as `example`.
fn argument<'a>(name: &'a str, example: &str) -> Option<&'a str> {
    name.strip_prefix(head(example))?.strip_prefix('<')?.strip_suffix('>')
}

/// The name without its trailing generic arguments. A type that is declared inside an `impl` has
/// further `<..>` earlier in its name, which stay.
fn head(name: &str) -> &str {
    let mut depth = 0;
    let opening = name.rfind(|letter| {
        depth += i32::from(letter == '>') - i32::from(letter == '<');
        depth == 0
    });
    if name.ends_with('>') { &name[..opening.unwrap_or(name.len())] } else { name }
}

fn last_segment(name: &str) -> &str {
    head(name).rsplit("::").next().unwrap_or(name)
}
