//! State that would not come back from disk as it was stays in memory.

use std::hash::{Hash, Hasher};

use chainfuse::prelude::*;
use chainfuse::{Key, Record};

use crate::support::{at, files_in, output, sorted};

/// Counts 3,000 visits to each of which `spell` gives a key, in a value that `visit` counts them in.
fn counts<K: Key, V: Record + Clone + Default>(
    spell: fn(u64) -> K,
    visit: fn(&mut V) -> u64,
) -> Vec<u64> {
    let counts = output(at(1).state_memory(0).batch_size(7), |env| {
        let visits = env.source(iter(0..3000)).map(|n| (n, V::default(), 0));
        let totals = visits
            .key_with(move |(n, ..)| spell(*n))
            .reduce(move |total, _| total.2 = visit(&mut total.1));
        totals.map(|(.., count)| count).filter(|count| *count >= 29).boxed()
    });
    sorted(counts.unwrap())
}

fn next(count: &mut u64) -> u64 {
    *count += 1;
    *count
}

#[test]
fn skipped_fields_keep_their_values() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Named {
        name: String,
        #[serde(skip)]
        count: u64,
    }
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Pair(u8, #[serde(skip)] u64);
    #[derive(Clone, Default, Serialize, Deserialize)]
    enum Phase {
        #[default]
        New,
        Seen {
            first: u64,
            #[serde(skip)]
            count: u64,
        },
    }
    let key = |n| n % 100;
    assert_eq!(counts(key, |it: &mut Named| next(&mut it.count)), [29; 100]);
    assert_eq!(
        counts(key, |it: &mut Option<Box<Pair>>| next(&mut it.get_or_insert_default().1)),
        [29; 100]
    );
    let advance = |phase: &mut Phase| match phase {
        Phase::Seen { count, .. } => next(count),
        Phase::New => {
            *phase = Phase::Seen { first: 0, count: 1 };
            1
        }
    };
    assert_eq!(counts(key, advance), [29; 100]);
}

#[test]
fn equal_keys_that_serialize_differently_share_their_state() {
    #[derive(Clone, Eq, Serialize, Deserialize)]
    struct AnyCase(String);
    impl PartialEq for AnyCase {
        fn eq(&self, other: &Self) -> bool {
            self.0.eq_ignore_ascii_case(&other.0)
        }
    }
    impl Hash for AnyCase {
        fn hash<H: Hasher>(&self, hasher: &mut H) {
            self.0.to_ascii_lowercase().hash(hasher);
        }
    }
    let user = |n| AnyCase(format!("{}{}", if n % 7 < 3 { "user" } else { "USER" }, n % 100));
    assert_eq!(counts(user, next), [29; 100]);
    let price = |n: u64| {
        rust_decimal::Decimal::from(n % 100)
            * ["1.0", "1.00", "1"][usize::try_from(n % 3).unwrap()]
                .parse::<rust_decimal::Decimal>()
                .unwrap()
    };
    assert_eq!(counts(price, next), [29; 100]);
}

#[test]
fn padding_and_tags_are_not_taken_for_skipped_fields() {
    #[derive(Clone, Serialize, Deserialize)]
    enum Shape {
        Dot,
        Line(u8, u64),
        Named { name: String, corners: Option<Box<Self>>, is_closed: bool },
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Drawing {
        id: u64,
        layer: u8,
        shape: Shape,
        title: String,
    }
    let folder = tempfile::tempdir().unwrap();
    let scratch = folder.path().to_owned();
    let has_spilled = output(at(1).state_memory(0).state_dir(folder.path()), |env| {
        let drawing = |id| Drawing { id, layer: 0, shape: Shape::Dot, title: "-".repeat(1000) };
        let totals = env.source(iter(0..3000)).map(drawing).key_by(|it| &it.id).reduce(|_, _| {});
        totals.filter(|it| it.id == 2999).map(move |_| files_in(&scratch).len() > 1).boxed()
    });
    assert_eq!(has_spilled.unwrap(), [true]);
}
