//! Between nested [`Column`]s and the definition and repetition levels of their leaves, as in Dremel.

use super::column::{Column, Data, Null, span};

/// The levels of one leaf, with an entry for each value, null and empty list.
#[derive(Default)]
pub struct Levels {
    pub definition: Vec<i16>,
    pub repetition: Vec<i16>,
}

/// The levels at which a column lies.
#[derive(Clone, Copy, Default)]
pub struct Depth {
    /// The definition level at which its parent is not null.
    parent: i16,
    /// The definition level at which the nearest list around it has an item, and so it has a slot.
    slot: i16,
    /// The number of lists around it.
    lists: i16,
}

impl Depth {
    /// The definition level at which `column` is not null.
    fn defining(self, column: &Column) -> i16 {
        self.parent + i16::from(column.null != Null::Never)
    }

    /// The depth of the children of `column`.
    pub fn within(self, column: &Column) -> Self {
        let own = self.defining(column);
        match column.data {
            Data::List { .. } => Self { parent: own + 1, slot: own + 1, lists: self.lists + 1 },
            _ => Self { parent: own, ..self },
        }
    }

    fn starts_slot(self, definition: i16, repetition: i16) -> bool {
        repetition <= self.lists && definition >= self.slot
    }
}

impl Levels {
    /// Gives `column` its nulls, and a list its lengths. These are the levels of any leaf below it.
    pub fn assemble(&self, column: &mut Column, depth: Depth) {
        let entries = || self.definition.iter().copied().zip(self.repetition.iter().copied());
        let (own, inner) = (depth.defining(column), depth.within(column));
        let slots = entries().filter(|entry| depth.starts_slot(entry.0, entry.1));
        column.present.reserve(self.definition.len());
        column.present.extend(slots.map(|(definition, _)| definition >= own));
        if let Data::List { ends, .. } = &mut column.data {
            let mut items = 0;
            for (definition, repetition) in entries() {
                items += usize::from(inner.starts_slot(definition, repetition));
                if depth.starts_slot(definition, repetition) {
                    ends.push(items);
                } else if let Some(end) = ends.last_mut() {
                    *end = items;
                }
            }
        }
    }

    /// Adds the levels of one row for the leaf at the end of `path`, and the slots of its values to `slots`.
    pub fn shred(&mut self, path: &[&Column], row: usize, slots: &mut Vec<usize>) {
        self.descend(path, row, Depth::default(), 0, slots);
    }

    fn descend(
        &mut self,
        path: &[&Column],
        slot: usize,
        depth: Depth,
        repetition: i16,
        slots: &mut Vec<usize>,
    ) {
        let [column, rest @ ..] = path else { return };
        let inner = depth.within(column);
        let definition = match &column.data {
            _ if !column.present[slot] => depth.parent,
            Data::Leaf(..) => {
                slots.push(slot);
                depth.defining(column)
            }
            Data::Struct(_) => return self.descend(rest, slot, inner, repetition, slots),
            Data::List { ends, .. } if span(ends, slot).is_empty() => depth.defining(column),
            Data::List { ends, .. } => {
                for (place, item) in span(ends, slot).enumerate() {
                    let repetition = if place == 0 { repetition } else { inner.lists };
                    self.descend(rest, item, inner, repetition, slots);
                }
                return;
            }
        };
        self.definition.push(definition);
        self.repetition.push(repetition);
    }
}
