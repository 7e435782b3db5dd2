//! A table and its columns, as the server's catalog describes them.

use postgres::types::Type;
use postgres::{Row, Transaction};

use super::session::Failure;
use crate::files::is_alike;

/// Finds the table with the name `$1`: as it is spelt, with its schema, with SQL's quotes, or else in lower case.
const FIND_TABLE: &str = "
    SELECT c.oid, n.nspname::text, c.relname::text
    FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace,
    LATERAL (SELECT CASE WHEN pg_table_is_visible(c.oid) THEN c.relname::text END) own (visible),
    LATERAL (SELECT ARRAY[
        visible, n.nspname || '.' || c.relname, quote_ident(visible), format('%I.%I', n.nspname, c.relname)
    ]) spelt (names)
    WHERE c.relkind IN ('r', 'p', 'v', 'f') AND ($1::text = ANY (names) OR lower($1) = ANY (names))
    ORDER BY array_position(names, $1), array_position(names, lower($1))
    LIMIT 1";

/// The columns of the table `$1`. A domain counts as its base type, and a trigger may fill any column.
const LIST_COLUMNS: &str = "
    SELECT a.attname::text, CASE WHEN base.typcategory = 'A' THEN base.typelem ELSE base.oid END,
        base.typcategory = 'A', a.attgenerated <> '',
        a.attnotnull AND NOT a.atthasdef AND a.attidentity = '' AND own.typdefault IS NULL
            AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = $1 AND NOT tgisinternal)
    FROM pg_catalog.pg_attribute a
    JOIN pg_catalog.pg_type own ON own.oid = a.atttypid
    JOIN pg_catalog.pg_type base ON base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
    WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attnum";

pub struct Table {
    pub schema: String,
    pub name: String,
    pub columns: Vec<Column>,
}

pub struct Column {
    pub name: String,
    /// For an array, that of its elements.
    pub kind: Kind,
    pub is_array: bool,
    is_generated: bool,
    /// Whether the server refuses a row without it.
    is_required: bool,
}

/// The types whose text is special. The server parses that of any other as it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Json,
    Bytes,
    /// `timestamptz`.
    Instant,
    /// `timestamp`.
    LocalTime,
    Date,
    /// `time`.
    TimeOfDay,
    Other,
}

impl Table {
    pub fn find(transaction: &mut Transaction<'_>, name: &str) -> Result<Self, Failure> {
        let found = transaction.query_opt(FIND_TABLE, &[&name])?.ok_or_else(|| {
            "it does not exist\nhelp: create it first, or give its schema too, as in \"sales.orders\"".to_owned()
        })?;
        let columns = transaction.query(LIST_COLUMNS, &[&found.try_get::<_, u32>(0)?])?;
        let columns = columns.iter().map(Column::of).collect::<Result<_, _>>()?;
        Ok(Self { schema: found.try_get(1)?, name: found.try_get(2)?, columns })
    }

    /// The index of the column for `field`: the one with its name, or else the one whose name differs only in case,
    /// spaces, underscores and hyphens.
    pub fn column_for(&self, field: &str) -> Result<usize, String> {
        let names = || self.columns.iter().map(|column| &*column.name);
        let alike: Vec<_> = (0..).zip(names()).filter(|(_, name)| is_alike(name, field)).collect();
        let index = match (alike.iter().find(|(_, name)| *name == field), &*alike) {
            (Some(&(index, _)), _) | (None, &[(index, _)]) => index,
            (None, []) => {
                return Err(format!(
                    "it has no column for `{field}`, but only {:?}",
                    names().collect::<Vec<_>>()
                ));
            }
            (None, [(_, one), (_, other), ..]) => {
                return Err(format!("its columns {one:?} and {other:?} both fit `{field}`"));
            }
        };
        match &self.columns[index] {
            Column { is_generated: true, name, .. } => {
                Err(format!("its column {name:?} is generated, and takes no value"))
            }
            _ => Ok(index),
        }
    }

    /// Refuses records that fill just these `columns`, which are sorted, if none of them could be written.
    pub fn check(&self, columns: &[usize], keys: &[usize]) -> Result<(), String> {
        let name = |index: usize| &self.columns[index].name;
        if let Some(pair) = columns.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!("two fields fit its column {:?}", name(pair[0])));
        }
        let mut lacking = (0..self.columns.len()).filter(|index| !columns.contains(index));
        match lacking.find(|index| keys.contains(index) || self.columns[*index].is_required) {
            Some(key) if keys.contains(&key) => {
                Err(format!("the record has no field for the key {:?}", name(key)))
            }
            Some(index) => Err(format!(
                "the record has no field for its column {:?}, which is NOT NULL and has no default",
                name(index)
            )),
            None if columns.is_empty() => Err("the record has no fields".into()),
            None => Ok(()),
        }
    }

    pub fn names(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|&index| self.columns[index].name.clone()).collect()
    }
}

impl Column {
    fn of(row: &Row) -> Result<Self, postgres::Error> {
        let kind = match Type::from_oid(row.try_get(1)?) {
            Some(Type::JSON | Type::JSONB) => Kind::Json,
            Some(Type::BYTEA) => Kind::Bytes,
            Some(Type::TIMESTAMPTZ) => Kind::Instant,
            Some(Type::TIMESTAMP) => Kind::LocalTime,
            Some(Type::DATE) => Kind::Date,
            Some(Type::TIME) => Kind::TimeOfDay,
            _ => Kind::Other,
        };
        let (name, is_array) = (row.try_get(0)?, row.try_get(2)?);
        Ok(Self {
            name,
            kind,
            is_array,
            is_generated: row.try_get(3)?,
            is_required: row.try_get(4)?,
        })
    }
}

/// `name` as an identifier in SQL, whatever characters it has.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
