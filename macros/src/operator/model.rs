//! An operator, whether it was written as a function or as an `impl` block.

use syn::{Result, Type, parse_quote};

use super::argument::{Role, Taken, Value};
use super::callback::{Callback, Returned, Shape};
use super::misspelling::check_state_names;
use super::state::{State, TIMERS};
use crate::diagnostic::error;
use crate::syntax::named;

/// The most inputs, and the most side outputs, that one operator may have.
const MOST_PORTS: usize = 8;

#[derive(Default)]
pub struct Operator {
    pub inputs: Vec<Callback>,
    /// For event time, and for processing time.
    pub timers: [Option<Callback>; 2],
    pub flush: Option<Callback>,
    pub finish: Option<Callback>,
    pub close: Option<Callback>,
    pub opens_async: bool,
}

/// The types that flow through an operator.
pub struct Ports {
    pub inputs: Vec<Type>,
    /// Nothing if no callback emits to the main output.
    pub output: Option<Type>,
    pub sides: Vec<(String, Type)>,
    pub states: Vec<State>,
    /// The type of the `#[key]` arguments, if there are any.
    pub key: Option<Type>,
    pub kind: Kind,
    /// Whether it is a sink with some `async` method. Of the kind `Async`, it can also be applied.
    pub is_async_sink: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    PerRecord,
    Reduce,
    Sink,
    ManyInputs,
    WholeWindow,
    Stateful,
    Async,
}

impl Operator {
    /// Validates the callbacks, and reads the types from them.
    pub fn ports(&self) -> Result<Ports> {
        let (mut inputs, mut sole) = (Vec::new(), None);
        for input in &self.inputs {
            let (record, kind) = match input.shape()? {
                Shape::PerRecord(record) => (&record.owned, None),
                Shape::Reduce(record) => (&record.owned, Some(Kind::Reduce)),
                Shape::WholeWindow(record) => (record, Some(Kind::WholeWindow)),
            };
            if kind.is_some() && (self.inputs.len() > 1 || self.timers.iter().any(Option::is_some))
            {
                let message = "a reduce or a window function has no other input and no timer";
                return Err(error(&input.name, message, "`union` the streams first"));
            }
            inputs.push(record.clone());
            sole = kind;
        }
        let needs_scope =
            |role: &Role| matches!(role, Role::State(_) | Role::Key(_) | Role::Context);
        let only_consumes = |it: &Callback| {
            it.output().is_none() && it.sides().next().is_none() && !it.roles().any(needs_scope)
        };
        let is_sink = inputs.len() == 1 && sole.is_none() && self.emitting().all(only_consumes);
        if let Some(token) = self.emitting().find_map(|callback| callback.asynchronous) {
            match self.check_async(token) {
                Ok(()) if !is_sink || self.flush.is_none() => sole = Some(Kind::Async),
                Err(error) if !is_sink => return Err(error),
                _ => {}
            }
        }
        let mut callbacks = self.emitting().chain(&self.flush).chain(&self.close);
        let is_async_sink =
            is_sink && (self.opens_async || callbacks.any(|it| it.asynchronous.is_some()));
        if let Some(extra) = self.inputs.get(MOST_PORTS) {
            let message = format!("an operator has at most {MOST_PORTS} inputs");
            return Err(error(
                &extra.name,
                message,
                "map some streams to one enum and `union` them",
            ));
        }

        let emitting = || self.emitting();
        let mut sides: Vec<(String, Type)> = Vec::new();
        for (name, records) in emitting().flat_map(Callback::sides) {
            if sides.iter().all(|(known, _)| known != name) {
                sides.push((name.clone(), records.clone()));
            }
        }
        if let Some((_, extra)) = sides.get(if sole.is_some() { 0 } else { MOST_PORTS }) {
            let message =
                format!("an operator has at most {MOST_PORTS} side outputs, and a reduce has none");
            return Err(error(extra, message, "emit an enum, and sort it out in a later operator"));
        }

        let output = emitting().find_map(Callback::output);
        let key = emitting()
            .flat_map(Callback::roles)
            .find_map(|role| if let Role::Key(key) = role { Some(key.clone()) } else { None });
        let kind = match inputs.len() {
            _ if emitting().flat_map(Callback::roles).any(needs_scope) => Kind::Stateful,
            _ if is_sink => Kind::Sink,
            1 => Kind::PerRecord,
            _ => Kind::ManyInputs,
        };
        Ok(Ports {
            inputs,
            output,
            sides,
            states: self.states()?,
            key,
            kind: sole.unwrap_or(kind),
            is_async_sink,
        })
    }

    fn check_async(&self, token: syn::Token![async]) -> Result<()> {
        let [input] = &self.emitting().collect::<Vec<_>>()[..] else {
            return Err(error(
                token,
                "an `async` operator has one input, and no timer or `#[finish]`",
                "split it in two",
            ));
        };
        let is_shared = |role: &Role| match role {
            Role::Receiver(how) | Role::Record(Value { taken: how, .. }) => *how == Taken::Borrowed,
            Role::Param(param) => param.taken != Taken::BorrowedMut,
            _ => false,
        };
        let help = "its calls overlap and may be retried, so write `async fn(&self, &T) -> U`";
        input.only(
            is_shared,
            "an `async` operator only borrows, and has no state or further output",
            help,
        )?;
        match input.returned() {
            Returned::Verdict | Returned::Many(_) => Err(error(
                &input.output_syntax,
                "an `async` operator returns at most one record",
                "return `U` or `Option<U>`",
            )),
            _ => Ok(()),
        }
    }

    fn emitting(&self) -> impl Iterator<Item = &Callback> {
        self.inputs.iter().chain(self.timers.iter().flatten()).chain(&self.finish)
    }

    fn states(&self) -> Result<Vec<State>> {
        let mut all = Vec::new();
        for callback in self.emitting() {
            for argument in &callback.arguments {
                let Role::State(state) = &argument.role else { continue };
                let clock = TIMERS.iter().position(|name| *name == state.name);
                if let Some(clock) = clock.filter(|&clock| self.timers[clock].is_none()) {
                    let clock = TIMERS[clock].trim_end_matches(" timers");
                    let help = format!("add a `#[timer({clock})]` method, in an `impl` block");
                    return Err(error(&argument.syntax, "these timers have nothing to call", help));
                }
                if state.mutable
                    && !callback.broadcast
                    && named(&state.handle, "Broadcast").is_some()
                {
                    let help =
                        "take `&Broadcast<K, V>` here, or mark the method `#[input(broadcast)]`";
                    return Err(error(
                        &argument.syntax,
                        "only a broadcast input may change broadcast state",
                        help,
                    ));
                }
                state.add_to(&mut all)?;
            }
            if callback.broadcast && callback.needs_key() {
                let help = "use keyed state and timers in the keyed input";
                return Err(error(&callback.name, "a broadcast input has no key", help));
            }
        }
        for (timer, name) in self.timers.iter().zip(TIMERS) {
            if let Some(timer) =
                timer.as_ref().filter(|_| all.iter().all(|state| state.name != name))
            {
                let help =
                    "take `&mut EventTimers` or `&mut ProcessingTimers` in an input, and set one";
                return Err(error(&timer.name, "nothing sets this timer", help));
            }
        }
        check_state_names(&self.emitting().collect::<Vec<_>>())?;
        Ok(all)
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
