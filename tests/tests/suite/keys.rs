//! Keys and their groups. Stored state depends on these values, so they can never change.

use chainfuse::__private::key::{KeyGroups, key_hash};
use chainfuse::prelude::*;

use crate::support::{Tag, at, numbers, output};

fn hash(key: impl Serialize) -> u32 {
    key_hash(&key).unwrap()
}

#[test]
fn groups_are_flinks() {
    let groups = [0, 1, 42, u32::MAX].map(|hash| KeyGroups::new(128).group_of(hash));
    assert_eq!(groups, [94, 86, 29, 80]);
    for hash in 0..1000 {
        assert_eq!(KeyGroups::new(384).group_of(hash) % 128, KeyGroups::new(128).group_of(hash));
    }
}

/// The documented definition, written without its shortcuts.
fn hash_of_words(words: impl IntoIterator<Item = u64>) -> u32 {
    let state = words.into_iter().fold(0x243f_6a88_85a3_08d3_u128, |state, word| {
        let product = (state ^ u128::from(word)) * 0x9e37_79b9_7f4a_7c15;
        (product >> 64) ^ (product & u128::from(u64::MAX))
    });
    (state >> 32).try_into().unwrap()
}

#[test]
fn the_hash_follows_its_definition() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in 0..40 {
        let text: String = (0..length).map(|_| random.alphanumeric()).collect();
        let words = text
            .as_bytes()
            .chunks(8)
            .map(|bytes| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        assert_eq!(hash(&text), hash_of_words(std::iter::once(length).chain(words)), "{text}");
    }
    assert_eq!(hash((7_u8, -1_i16, true, 'a')), hash_of_words([7, u64::MAX, 1, 97]));
    assert_eq!(hash([Some(5), None]), hash_of_words([1, 5, 0]));
}

#[test]
fn names_widths_and_the_order_of_variants_do_not_count() {
    #[derive(Serialize)]
    struct Id(u32);
    #[derive(Serialize)]
    struct Place {
        zone: Id,
        name: &'static str,
    }
    #[derive(Serialize)]
    enum Before {
        Car(u8),
    }
    #[derive(Serialize)]
    enum After {
        Bus,
        Car(u64),
    }
    assert_eq!(hash(Place { zone: Id(3), name: "pier" }), hash((3_u64, "pier".to_owned())));
    assert_eq!(hash(Before::Car(1)), hash(After::Car(1)));
    assert_eq!(hash(After::Bus), hash("Bus"));
}

#[test]
fn a_key_goes_to_the_subtask_that_owns_its_group() {
    for (config, groups) in [(at(3), 128), (at(3).max_parallelism(10), 10)] {
        let tagged = output(config, |env| {
            env.source(numbers(3000)).key_by(|n| n).apply(Tag::with_subtask()).boxed()
        });
        let mut shares = [0; 3];
        for (key, subtask) in tagged.unwrap() {
            assert_eq!(subtask, KeyGroups::new(groups).group_of(hash(key)) * 3 / groups);
            shares[subtask] += 1;
        }
        assert!(shares.iter().all(|&share| share > 750), "{shares:?}");
    }
}

#[test]
fn a_small_string_is_its_text_in_every_way() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut text = || -> String {
        (0..random.usize(..20)).filter_map(|_| random.choice(['a', 'a', 'b', '\0', 'é'])).collect()
    };
    for (a, b) in std::iter::repeat_with(|| (text(), text())).take(20_000) {
        let (small, other) = (SmallString::from(&*a), SmallString::from(b.clone()));
        assert_eq!((&*small, small == other, small.cmp(&other)), (&*a, a == b, a.cmp(&b)));
        assert_eq!(hash(&small), hash(&a));
        let json = serde_json::to_string(&a).unwrap();
        assert_eq!(serde_json::from_str::<SmallString>(&json).unwrap(), small);
    }
}

#[test]
fn state_is_kept_when_a_key_becomes_a_small_string() {
    fn counts<K: chainfuse::Key + From<String>>(config: Config) -> Vec<u64> {
        let counts = output(config, |env| {
            let words = env.source(numbers(30)).uid(std::any::type_name::<K>());
            let ones =
                words.map(|n| (K::from("x".repeat(n.try_into().unwrap())), 1)).key_by(|it| &it.0);
            ones.reduce(|sum, one| sum.1 += one.1).uid("counts").map(|sum| sum.1).boxed()
        });
        counts.unwrap()
    }
    let folder = tempfile::tempdir().unwrap();
    counts::<String>(at(2).savepoint(folder.path()));
    assert_eq!(counts::<SmallString>(at(3).restore_from(folder.path())), [2; 30]);
}

#[test]
fn a_table_that_outgrows_the_cache_finds_adds_and_removes_the_same() {
    /// Forgets a key at its third record.
    #[operator]
    fn tally(_: u64, #[state] count: &mut Value<u64>) -> u64 {
        *count.or_default() += 1;
        if count.get() == Some(&3) { count.take() } else { count.get().copied() }.unwrap()
    }
    let mut random = fastrand::Rng::with_seed(8);
    // Pairs of equal keys change the table between a record's look-ahead and its turn.
    let keys: Vec<_> = (0..150_000).flat_map(|_| [random.u64(..200_000); 2]).collect();
    let mut seen = vec![0; 200_000];
    let expected = keys.iter().map(|&key| {
        let count = &mut seen[usize::try_from(key).unwrap()];
        *count = *count % 3 + 1;
        *count
    });
    let counts = output(at(1), |env| {
        env.source(iter(keys.clone())).key_by(|key| key).apply(tally()).boxed()
    });
    assert!(counts.unwrap().into_iter().eq(expected));
}
