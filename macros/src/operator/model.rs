//! An operator, whether it was written as a function or as an `impl` block.

use syn::{Result, Type, parse_quote};

use super::callback::{Callback, Shape};
use crate::diagnostic::error;

/// The most inputs, and the most side outputs, that one operator may have.
const MOST_PORTS: usize = 8;

pub struct Operator {
    pub inputs: Vec<Callback>,
    pub finish: Option<Callback>,
    pub close: Option<Callback>,
}

/// The types that flow through an operator.
pub struct Ports {
    pub inputs: Vec<Type>,
    /// Nothing if no callback emits to the main output.
    pub output: Option<Type>,
    pub sides: Vec<(String, Type)>,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    PerRecord,
    Reduce,
    Sink,
    ManyInputs,
}

impl Operator {
    /// Validates the callbacks, and reads the types from them.
    pub fn ports(&self) -> Result<Ports> {
        let (mut inputs, mut reduces) = (Vec::new(), false);
        for input in &self.inputs {
            let (Shape::PerRecord(record) | Shape::Reduce(record)) = input.shape()?;
            if let Shape::Reduce(_) = input.shape()? {
                reduces = true;
                if self.inputs.len() > 1 {
                    let message = "a reduce is the only input of its operator";
                    return Err(error(&input.name, message, "`union` the streams first"));
                }
            }
            inputs.push(record.owned.clone());
        }
        if let Some(extra) = self.inputs.get(MOST_PORTS) {
            let message = format!("an operator has at most {MOST_PORTS} inputs");
            return Err(error(
                &extra.name,
                message,
                "map some streams to one enum and `union` them",
            ));
        }

        let emitting = || self.inputs.iter().chain(&self.finish);
        let mut sides: Vec<(String, Type)> = Vec::new();
        for (name, records) in emitting().flat_map(Callback::sides) {
            if sides.iter().all(|(known, _)| known != name) {
                sides.push((name.clone(), records.clone()));
            }
        }
        if let Some((_, extra)) = sides.get(if reduces { 0 } else { MOST_PORTS }) {
            let message =
                format!("an operator has at most {MOST_PORTS} side outputs, and a reduce has none");
            return Err(error(extra, message, "emit an enum, and sort it out in a later operator"));
        }

        let output = emitting().find_map(Callback::output);
        let kind = match (inputs.len(), &output) {
            _ if reduces => Kind::Reduce,
            (1, None) if sides.is_empty() => Kind::Sink,
            (1, _) => Kind::PerRecord,
            _ => Kind::ManyInputs,
        };
        Ok(Ports { inputs, output, sides, kind })
    }
}

impl Ports {
    pub fn records(&self) -> impl Iterator<Item = &Type> {
        self.inputs.iter().chain(&self.output).chain(self.sides.iter().map(|(_, records)| records))
    }

    /// The operator as a function type, which is how the compiler's errors will show it.
    pub fn signature(&self) -> Type {
        let inputs = &self.inputs;
        let output = self.output.iter();
        parse_quote!(fn(#(#inputs),*) #(-> #output)*)
    }
}
