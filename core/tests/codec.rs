//! Holds the codec to a plain model of docs/checkpoint-format.md, on seeded random values.

use std::collections::BTreeMap;

use chainfuse_core::codec::{Decoder, Encoder, Error, Tree};
use fastrand::Rng;
use serde::ser::{SerializeStruct, SerializeStructVariant, SerializeTupleVariant};
use serde::{Deserialize, Serialize, Serializer};

const SEEDS: u64 = 300;

/// A static, since the encoder knows a name by its address.
static NAMES: [&str; 5] = ["id", "at", "Größe", "a longer name", "x"];

type Name = &'static str;

/// One value of each kind that serde tells apart.
#[derive(Debug)]
enum Model {
    Unsigned(u64),
    Signed(i64),
    U128(u128),
    I128(i128),
    F32(u32),
    F64(u64),
    Bool(bool),
    Unit,
    Option(Option<Box<Self>>),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Self>),
    Map(Vec<(Self, Self)>),
    Struct(Vec<(Name, Self)>),
    UnitVariant(Name),
    NewtypeVariant(Name, Box<Self>),
    TupleVariant(Name, Vec<Self>),
    StructVariant(Name, Vec<(Name, Self)>),
}

fn several<T>(random: &mut Rng, mut one: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..random.usize(..4)).map(|_| one(random)).collect()
}

/// Of every length in bytes, and often next to a power of two.
fn integer(random: &mut Rng) -> u64 {
    let bits = random.u32(..64);
    if random.bool() { random.u64(..) >> bits } else { (1 << bits) - random.u64(..=1) }
}

fn text(random: &mut Rng) -> String {
    // The length of a long text takes more than one byte.
    let length = if random.u8(..20) == 0 { 130 } else { random.usize(..6) };
    (0..length).map(|_| if random.bool() { random.alphabetic() } else { random.char(..) }).collect()
}

impl Model {
    fn random(random: &mut Rng, depth: u8) -> Self {
        let name = |random: &mut Rng| NAMES[random.usize(..NAMES.len())];
        let part = |random: &mut Rng| Self::random(random, depth - 1);
        let field = |random: &mut Rng| (name(random), part(random));
        match random.u8(..if depth == 0 { 12 } else { 19 }) {
            0 => Self::Unsigned(integer(random)),
            1 => Self::Signed(integer(random).cast_signed() ^ -i64::from(random.bool())),
            2 => Self::U128(random.u128(..) >> random.u32(..128)),
            3 => Self::I128(random.i128(..) >> random.u32(..128)),
            4 => Self::F32(random.u32(..)),
            5 => Self::F64(random.u64(..)),
            6 => Self::Bool(random.bool()),
            7 => Self::Unit,
            8 => Self::Option(None),
            9 => Self::Text(text(random)),
            10 => Self::Bytes(several(random, |random| random.u8(..))),
            11 => Self::UnitVariant(name(random)),
            12 => Self::Option(Some(part(random).into())),
            13 => Self::List(several(random, part)),
            14 => Self::Map(several(random, |random| (part(random), part(random)))),
            15 => Self::Struct(several(random, field)),
            16 => Self::NewtypeVariant(name(random), part(random).into()),
            17 => Self::TupleVariant(name(random), several(random, part)),
            _ => Self::StructVariant(name(random), several(random, field)),
        }
    }

    fn tree(&self) -> Tree<'_> {
        fn list(parts: &[Model]) -> Tree<'_> {
            Tree::List(parts.iter().map(Model::tree).collect())
        }
        fn map(fields: &[(Name, Model)]) -> Tree<'_> {
            Tree::Map(fields.iter().map(|(name, part)| (Tree::Text(name), part.tree())).collect())
        }
        let signed = |number: i128| match number {
            ..0 => Tree::Negative(number),
            _ => Tree::Unsigned(number.cast_unsigned()),
        };
        let variant = |name, content| Tree::Map(vec![(Tree::Text(name), content)]);
        match self {
            &Self::Unsigned(number) => Tree::Unsigned(number.into()),
            &Self::Signed(number) => signed(number.into()),
            &Self::U128(number) => Tree::Unsigned(number),
            &Self::I128(number) => signed(number),
            &Self::F32(bits) => Tree::F32(bits),
            &Self::F64(bits) => Tree::F64(bits),
            &Self::Bool(value) => Tree::Bool(value),
            Self::Unit => Tree::Unit,
            Self::Option(None) => Tree::None,
            Self::Option(Some(inner)) => Tree::Some(inner.tree().into()),
            Self::Text(text) => Tree::Text(text),
            Self::Bytes(bytes) => Tree::Bytes(bytes),
            Self::List(parts) => list(parts),
            Self::Map(entries) => {
                Tree::Map(entries.iter().map(|(key, value)| (key.tree(), value.tree())).collect())
            }
            Self::Struct(fields) => map(fields),
            Self::UnitVariant(name) => Tree::Text(name),
            Self::NewtypeVariant(name, inner) => variant(name, inner.tree()),
            Self::TupleVariant(name, parts) => variant(name, list(parts)),
            Self::StructVariant(name, fields) => variant(name, map(fields)),
        }
    }
}

impl Serialize for Model {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Unsigned(number) => number.serialize(to),
            Self::Signed(number) => number.serialize(to),
            Self::U128(number) => number.serialize(to),
            Self::I128(number) => number.serialize(to),
            Self::F32(bits) => f32::from_bits(*bits).serialize(to),
            Self::F64(bits) => f64::from_bits(*bits).serialize(to),
            Self::Bool(value) => value.serialize(to),
            Self::Unit => to.serialize_unit(),
            Self::Option(inner) => inner.serialize(to),
            Self::Text(text) => text.serialize(to),
            Self::Bytes(bytes) => to.serialize_bytes(bytes),
            Self::List(parts) => parts.serialize(to),
            Self::Map(entries) => to.collect_map(entries.iter().map(|(key, value)| (key, value))),
            Self::Struct(fields) => {
                let mut to = to.serialize_struct("", fields.len())?;
                fields.iter().try_for_each(|(name, part)| to.serialize_field(name, part))?;
                to.end()
            }
            Self::UnitVariant(name) => to.serialize_unit_variant("", 0, name),
            Self::NewtypeVariant(name, inner) => to.serialize_newtype_variant("", 0, name, inner),
            Self::TupleVariant(name, parts) => {
                let mut to = to.serialize_tuple_variant("", 0, name, parts.len())?;
                parts.iter().try_for_each(|part| to.serialize_field(part))?;
                to.end()
            }
            Self::StructVariant(name, fields) => {
                let mut to = to.serialize_struct_variant("", 0, name, fields.len())?;
                fields.iter().try_for_each(|(name, part)| to.serialize_field(name, part))?;
                to.end()
            }
        }
    }
}

/// Encodes as the table in the manual says, with none of the real encoder's constants or shortcuts.
#[derive(Default)]
struct Reference {
    names: Vec<Name>,
}

impl Reference {
    fn value(&mut self, value: &Model) -> Vec<u8> {
        match value {
            &Model::Unsigned(number) => unsigned(number),
            &Model::Signed(number @ 0..) => unsigned(number.cast_unsigned()),
            &Model::Signed(number) => sized(0x88, !number.cast_unsigned()),
            Model::U128(number) => tagged(0x90, number.to_le_bytes()),
            Model::I128(number) => tagged(0x91, number.to_le_bytes()),
            Model::F32(bits) => tagged(0x92, bits.to_le_bytes()),
            Model::F64(bits) => tagged(0x93, bits.to_le_bytes()),
            &Model::Bool(value) => vec![0x94 + u8::from(value)],
            Model::Unit => vec![0x96],
            Model::Option(None) => vec![0x97],
            Model::Option(Some(inner)) => tagged(0x98, self.value(inner)),
            Model::Text(text) => counted(0x99, text.as_bytes()),
            Model::Bytes(bytes) => counted(0x9a, bytes),
            Model::List(parts) => self.list(parts),
            Model::Map(entries) => {
                let parts = entries.iter().flat_map(|(key, value)| [key, value]);
                tagged(0x9c, parts.flat_map(|part| self.value(part)).chain([0x9e]))
            }
            Model::Struct(fields) => self.fields(fields),
            Model::UnitVariant(name) => tagged(0x9f, self.name(name)),
            Model::NewtypeVariant(name, it) => {
                [vec![0xa0], self.name(name), self.value(it)].concat()
            }
            Model::TupleVariant(name, it) => [vec![0xa0], self.name(name), self.list(it)].concat(),
            Model::StructVariant(name, it) => {
                [vec![0xa0], self.name(name), self.fields(it)].concat()
            }
        }
    }

    fn list(&mut self, parts: &[Model]) -> Vec<u8> {
        tagged(0x9b, parts.iter().flat_map(|part| self.value(part)).chain([0x9e]))
    }

    fn fields(&mut self, fields: &[(Name, Model)]) -> Vec<u8> {
        let fields = fields.iter().flat_map(|(name, part)| [self.name(name), self.value(part)]);
        tagged(0x9d, fields.flatten().chain([0x9e]))
    }

    fn name(&mut self, name: Name) -> Vec<u8> {
        if let Some(index) = self.names.iter().position(|known| *known == name) {
            return unsigned(index as u64);
        }
        self.names.push(name);
        counted(0x99, name.as_bytes())
    }
}

fn tagged(tag: u8, content: impl IntoIterator<Item = u8>) -> Vec<u8> {
    [tag].into_iter().chain(content).collect()
}

fn sized(first_tag: u8, number: u64) -> Vec<u8> {
    let length = (1..8_u8).find(|length| number >> (8 * length) == 0).unwrap_or(8);
    tagged(first_tag + length - 1, number.to_le_bytes().into_iter().take(length.into()))
}

fn unsigned(number: u64) -> Vec<u8> {
    if let Ok(small @ ..0x80) = u8::try_from(number) { vec![small] } else { sized(0x80, number) }
}

fn counted(tag: u8, content: &[u8]) -> Vec<u8> {
    tagged(tag, [&unsigned(content.len() as u64), content].concat())
}

fn encode<T: Serialize>(values: &[T]) -> Result<Vec<u8>, Error> {
    let mut encoder = Encoder::default();
    values.iter().try_for_each(|value| encoder.write(value))?;
    Ok(encoder.into_bytes())
}

/// Reads exactly `count` values.
fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8], count: usize) -> Result<Vec<T>, Error> {
    let mut decoder = Decoder::new(bytes);
    let values = (0..count).map(|_| decoder.read()).collect::<Result<_, _>>()?;
    if decoder.is_at_end() {
        Ok(values)
    } else {
        Err(serde::ser::Error::custom("bytes are left over"))
    }
}

/// Several values for each seed, since the later ones refer to the names in the earlier ones.
fn samples() -> impl Iterator<Item = (Rng, [Model; 3])> {
    (0..SEEDS).map(Rng::with_seed).map(|mut random| {
        let values = [(); 3].map(|()| Model::random(&mut random, 4));
        (random, values)
    })
}

fn damaged(bytes: &[u8], random: &mut Rng) -> Vec<u8> {
    let (mut bytes, at) = (bytes.to_vec(), random.usize(..bytes.len()));
    match random.u8(..4) {
        0 => bytes[at] ^= 1 << random.u8(..8),
        1 => bytes[at] = random.u8(0x80..=0xa1),
        2 => bytes.insert(at, random.u8(0x80..=0xa1)),
        _ => _ = bytes.remove(at),
    }
    bytes
}

#[test]
fn values_are_encoded_as_the_manual_says() {
    for (_, values) in samples() {
        let mut reference = Reference::default();
        let expected: Vec<_> = values.iter().flat_map(|value| reference.value(value)).collect();
        assert_eq!(encode(&values).unwrap(), expected, "{values:?}");
    }
}

#[test]
fn values_are_decoded_to_their_trees_and_trees_to_themselves() {
    for (_, values) in samples() {
        let trees: Vec<_> = values.iter().map(Model::tree).collect();
        assert_eq!(decode::<Tree<'_>>(&encode(&values).unwrap(), 3).unwrap(), trees);
        assert_eq!(decode::<Tree<'_>>(&encode(&trees).unwrap(), 3).unwrap(), trees);
    }
}

#[test]
fn truncated_bytes_are_an_error() {
    for (_, values) in samples() {
        let bytes = encode(&values).unwrap();
        for length in 0..bytes.len() {
            assert!(decode::<Tree<'_>>(&bytes[..length], 3).is_err(), "{length} of {values:?}");
        }
    }
}

/// The codec has no checksum, so damage can also make the bytes of other values.
#[test]
fn damaged_bytes_are_an_error_or_other_whole_values() {
    let (mut errors, mut others) = (0, 0);
    for (mut random, values) in samples() {
        let bytes = encode(&values).unwrap();
        for bytes in std::iter::repeat_with(|| damaged(&bytes, &mut random)).take(50) {
            if let Ok(trees) = decode::<Tree<'_>>(&bytes, 3) {
                assert_eq!(decode::<Tree<'_>>(&encode(&trees).unwrap(), 3).unwrap(), trees);
                others += 1;
            } else {
                errors += 1;
            }
        }
    }
    assert!(errors > others && others > 0, "{errors} errors, {others} other values");
}

#[test]
fn both_sides_have_the_same_limit_of_depth() {
    let nested = |depth| (0..depth).fold(Model::Unit, |inner, _| Model::List(vec![inner]));
    assert!(decode::<Tree<'_>>(&encode(&[nested(256)]).unwrap(), 1).is_ok());
    let too_deep = "the value nests more than 256 levels deep";
    assert_eq!(encode(&[nested(257)]).unwrap_err().to_string(), too_deep);
    for bytes in [Reference::default().value(&nested(257)), vec![0x98; 100_000]] {
        assert_eq!(decode::<Tree<'_>>(&bytes, 1).unwrap_err().to_string(), too_deep);
    }
}

/// Derived types reach the parts of the decoder that a [`Tree`] does not: enums and options.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[allow(clippy::option_option, reason = "other formats confuse its two empty values")]
enum Typed {
    Unit,
    Newtype(Option<Option<()>>),
    Tuple(i64, char),
    Struct {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        parts: Vec<Self>,
    },
    Flattened {
        id: u64,
        #[serde(flatten)]
        rest: BTreeMap<String, bool>,
    },
}

impl Typed {
    fn random(random: &mut Rng, depth: u8) -> Self {
        match random.u8(..if depth == 0 { 4 } else { 6 }) {
            0 => Self::Unit,
            1 => Self::Newtype(random.bool().then(|| random.bool().then_some(()))),
            2 => Self::Tuple(-(integer(random) / 2).cast_signed(), random.char(..)),
            3 => {
                let entry = |random: &mut Rng| (format!("_{}", text(random)), random.bool());
                Self::Flattened {
                    id: integer(random),
                    rest: several(random, entry).into_iter().collect(),
                }
            }
            _ => Self::Struct { parts: several(random, |random| Self::random(random, depth - 1)) },
        }
    }
}

#[test]
fn derived_types_come_back_also_through_a_tree_and_survive_damage() {
    for mut random in (0..SEEDS).map(Rng::with_seed) {
        let values = [(); 3].map(|()| Typed::random(&mut random, 3));
        let bytes = encode(&values).unwrap();
        assert_eq!(decode::<Typed>(&bytes, 3).unwrap(), values);
        let rewritten = encode(&decode::<Tree<'_>>(&bytes, 3).unwrap()).unwrap();
        assert_eq!(decode::<Typed>(&rewritten, 3).unwrap(), values);

        assert!(decode::<Typed>(&bytes[..random.usize(..bytes.len())], 3).is_err());
        for _ in 0..50 {
            if let Ok(others) = decode::<Typed>(&damaged(&bytes, &mut random), 3) {
                assert_eq!(decode::<Typed>(&encode(&others).unwrap(), 3).unwrap(), others);
            }
        }
    }
}
