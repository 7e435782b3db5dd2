//! An estimate of the memory that the rows of a store own.

/// Measures a few rows at a time, and goes round all of them by and by.
///
/// The latest sample shows at once that rows are growing. A whole pass also finds the few that are far larger
/// than the rest. The higher of the two estimates counts.
#[derive(Default)]
pub struct Gauge {
    /// The slot at which the next sample starts, counted through all the tables.
    pub hand: usize,
    sample: Sum,
    /// The largest row of the sample, which stands for no other.
    largest: usize,
    pass: Sum,
    last_pass: Sum,
}

#[derive(Default, Clone, Copy)]
struct Sum {
    rows: usize,
    bytes: usize,
}

impl Sum {
    fn scaled_to(self, rows: usize) -> usize {
        self.bytes.div_ceil(self.rows.max(1)).saturating_mul(rows)
    }
}

impl Gauge {
    pub fn start_sample(&mut self) {
        (self.sample, self.largest) = (Sum::default(), 0);
    }

    /// Notes a row that owns so many `bytes`.
    pub fn add(&mut self, bytes: usize) {
        self.pass = Sum { rows: self.pass.rows + 1, bytes: self.pass.bytes + bytes };
        let smaller = bytes.min(self.largest);
        self.sample = Sum { rows: self.sample.rows + 1, bytes: self.sample.bytes + smaller };
        self.largest = bytes.max(self.largest);
    }

    pub fn end_pass(&mut self) {
        (self.hand, self.last_pass) = (0, std::mem::take(&mut self.pass));
    }

    /// The bytes that so many `rows` own.
    pub fn estimate(&self, rows: usize) -> usize {
        let sampled = self.sample.scaled_to(rows) + if rows > 0 { self.largest } else { 0 };
        sampled.max(self.last_pass.scaled_to(rows))
    }
}
