//! A function that the framework calls, and the kind of operator that its signature spells.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{GenericParam, Result, ReturnType, Safety, Signature, Type, parse_quote_spanned};

use super::argument::{Argument, Role, Taken, Value};
use super::state::State;
use crate::diagnostic::error;
use crate::syntax::{bare, bound, first_argument, is_unit, named};

const SHAPES: &str =
    "an operator has one of these signatures, and marks other arguments `#[param]`:
  fn() -> impl Iterator<Item = U>      source
  fn(T) -> U                           map
  fn(&T) -> bool                       filter
  fn(T) -> Option<U>                   filter-map
  fn(T, &mut impl Emit<U>)             flat-map
  fn(&mut T, T)                        reduce
  fn(Window, &[T], &mut impl Emit<U>)  window function
  fn(T)                                sink";

const HANDLES: [&str; 5] = ["Value", "List", "Map", "SubtaskList", "Broadcast"];

pub struct Callback {
    pub name: Ident,
    /// How generated code names it.
    pub path: TokenStream,
    pub arguments: Vec<Argument>,
    /// Whether it returns a `Result` whose `Err` fails the job.
    pub fallible: bool,
    /// What it returns, inside that `Result`. Nothing stands for `()`.
    pub returns: Option<Type>,
    /// Whether the option `map` says not to interpret what it returns.
    verbatim: bool,
    /// The whole return type, or the name if there is none.
    pub output_syntax: TokenStream,
    /// Whether it is marked `#[input(broadcast)]`.
    pub broadcast: bool,
    pub asynchronous: Option<syn::Token![async]>,
    inputs_syntax: TokenStream,
}

/// What becomes of the value that a callback returns.
pub enum Returned {
    Nothing,
    /// It says whether to emit the input.
    Verdict,
    One(Type),
    Optional(Type),
    Many(Type),
}

/// The kinds of function that take records.
pub enum Shape<'a> {
    PerRecord(&'a Value),
    Reduce(&'a Value),
    /// Over records of this type.
    WholeWindow(&'a Type),
}

impl Callback {
    /// Reads `signature`, and removes the markers from its arguments.
    pub fn take(signature: &mut Signature, verbatim: bool) -> Result<Self> {
        if let Some(token) = signature.asyncness.filter(|_| !cfg!(feature = "async")) {
            let help = "add `features = [\"async\"]` to the dependency on `chainfuse`";
            return Err(error(token, "an `async` operator needs the feature `async`", help));
        }
        if let Safety::Unsafe(token) = &signature.safety {
            return Err(error(
                token,
                "an operator cannot be `unsafe` to call",
                "use an `unsafe` block inside it",
            ));
        }
        let mut arguments: Vec<_> = (signature.inputs.iter_mut().enumerate())
            .map(|(position, argument)| Argument::take(argument, position))
            .collect::<Result<_>>()?;
        // A record may be called `Window` too, so it is ours only in front of a slice of records.
        let mut records = arguments.iter_mut().filter(|each| matches!(each.role, Role::Record(_)));
        if let (Some(first), Some(Argument { role: Role::Record(all), .. })) =
            (records.next(), records.next())
            && matches!(&first.role, Role::Record(window) if named(&window.owned, "Window").is_some())
            && all.converted
        {
            first.role = Role::Window;
        }
        let name = signature.ident.clone();
        let (declared, output_syntax) = match &signature.output {
            ReturnType::Type(_, ty) => (Some(&**ty), ty.to_token_stream()),
            ReturnType::Default => (None, name.to_token_stream()),
        };
        let result = declared.and_then(|ty| named(ty, "Result")).filter(|_| !verbatim);
        let returns = result.map_or(declared, first_argument).filter(|ty| verbatim || !is_unit(ty));

        // Any `impl Trait` is inferred, so only the named generics are spelled out.
        let generics = signature.generics.params.iter().filter_map(|parameter| match parameter {
            GenericParam::Type(parameter) => Some(&parameter.ident),
            GenericParam::Const(parameter) => Some(&parameter.ident),
            GenericParam::Lifetime(_) => None,
        });
        let mut inputs_syntax = name.to_token_stream();
        signature
            .paren_token
            .surround(&mut inputs_syntax, |inner| signature.inputs.to_tokens(inner));
        Ok(Self {
            path: quote!(#name::<#(#generics),*>),
            name,
            arguments,
            fallible: result.is_some(),
            returns: returns.cloned(),
            verbatim,
            output_syntax,
            broadcast: false,
            asynchronous: signature.asyncness,
            inputs_syntax,
        })
    }

    pub fn roles(&self) -> impl Iterator<Item = &Role> {
        self.arguments.iter().map(|argument| &argument.role)
    }

    pub fn needs_key(&self) -> bool {
        self.roles()
            .any(|role| matches!(role, Role::Key(_) | Role::State(State { keyed: true, .. })))
    }

    pub fn records(&self) -> Vec<&Value> {
        self.roles()
            .filter_map(|role| if let Role::Record(value) = role { Some(value) } else { None })
            .collect()
    }

    pub fn params(&self) -> Vec<Value> {
        let params = self
            .roles()
            .filter_map(|role| if let Role::Param(value) = role { Some(value) } else { None });
        params.cloned().collect()
    }

    pub fn sides(&self) -> impl Iterator<Item = (&String, &Type)> {
        self.roles().filter_map(|role| {
            if let Role::Side(name, ty) = role { Some((name, ty)) } else { None }
        })
    }

    fn emits(&self) -> Vec<&Type> {
        self.roles()
            .filter_map(|role| if let Role::Emit(ty) = role { Some(ty) } else { None })
            .collect()
    }

    /// Refuses the first argument that `allowed` does not accept.
    pub fn only(&self, allowed: impl Fn(&Role) -> bool, message: &str, help: &str) -> Result<()> {
        match self.arguments.iter().find(|argument| !allowed(&argument.role)) {
            Some(argument) => Err(error(&argument.syntax, message, help)),
            None => Ok(()),
        }
    }

    pub fn returned(&self) -> Returned {
        let Some(ty) = &self.returns else { return Returned::Nothing };
        let borrows_record = matches!(self.records()[..], [record] if record.taken == Taken::Borrowed)
            && !self.roles().any(|role| matches!(role, Role::Window));
        if self.verbatim {
            Returned::One(ty.clone())
        } else if borrows_record && named(ty, "bool").is_some() {
            Returned::Verdict
        } else if let Some(inner) = named(ty, "Option").and_then(first_argument) {
            Returned::Optional(inner.clone())
        } else if let Some(item) = bound(ty, "Iterator").and_then(first_argument) {
            Returned::Many(item.clone())
        } else {
            Returned::One(ty.clone())
        }
    }

    /// The records that it sends to the main output, if it sends any.
    pub fn output(&self) -> Option<Type> {
        match (self.returned(), &self.records()[..]) {
            (Returned::One(ty) | Returned::Optional(ty) | Returned::Many(ty), _) => Some(ty),
            (Returned::Verdict, [record]) | (Returned::Nothing, [record, _]) => {
                Some(record.owned.clone())
            }
            _ => self.emits().first().map(|&ty| ty.clone()),
        }
    }

    /// Checks what every callback that emits has to observe.
    pub fn check_output(&self) -> Result<()> {
        let name = &self.name;
        match (&self.emits()[..], &self.returns) {
            ([_, second, ..], _) => Err(error(
                second,
                format!("`{name}` has two main outputs"),
                "mark one of them `#[side]`",
            )),
            ([_], Some(_)) => Err(error(
                &self.output_syntax,
                format!("`{name}` both emits records and returns one"),
                "emit that one too, and return nothing or `Result<()>`",
            )),
            _ => {
                self.output().iter().chain(self.sides().map(|(_, ty)| ty)).try_for_each(check_owned)
            }
        }
    }

    /// Which kind of function over records this is.
    pub fn shape(&self) -> Result<Shape<'_>> {
        self.only(
            |role| !matches!(role, Role::Subtask | Role::Setup),
            "this is not given along with records",
            "keep what you need of it in an `impl` block whose `#[open]` function takes `&Setup`",
        )?;
        self.check_output()?;
        let quiet =
            self.returns.is_none() && self.emits().is_empty() && self.sides().next().is_none();
        let has_window = self.roles().any(|role| matches!(role, Role::Window));
        match self.records()[..] {
            [all] if has_window => {
                self.only(
                    |role| !matches!(role, Role::State(_) | Role::Context | Role::Side(..)),
                    "a window function has no state, context or side output",
                    "do that in the next operator",
                )?;
                let records = named(&all.owned, "Vec").and_then(first_argument);
                records.map(Shape::WholeWindow).ok_or_else(|| self.no_shape())
            }
            [record] if record.taken != Taken::BorrowedMut => Ok(Shape::PerRecord(record)),
            [total, next]
                if quiet
                    && total.taken == Taken::BorrowedMut
                    && next.taken != Taken::BorrowedMut =>
            {
                self.only(
                    |role| !matches!(role, Role::State(_) | Role::Key(_) | Role::Context),
                    "a reduce has its total and nothing else",
                    "use `fn(T, #[state] total: &mut Value<T>) -> U` instead",
                )?;
                Ok(Shape::Reduce(total))
            }
            _ => Err(self.no_shape()),
        }
    }

    /// The records of a source, and whether each comes in a `Result`.
    pub fn source_items(&self) -> Result<(Type, bool)> {
        if let Some(token) = self.asynchronous {
            return Err(error(
                token,
                "a source function cannot be `async`",
                "send the records to `from_channel`",
            ));
        }
        let iterable = match &self.returns {
            Some(ty)
                if self
                    .roles()
                    .all(|role| matches!(role, Role::Param(_) | Role::Subtask | Role::Setup)) =>
            {
                ty
            }
            _ => return Err(self.no_shape()),
        };
        self.only(
            |role| matches!(role, Role::Subtask | Role::Param(Value { taken: Taken::Moved, .. })),
            "a source outlives this borrow",
            "take a `#[param]` by value, and `Subtask` in place of `&Setup`",
        )?;
        let item = bound(iterable, "Iterator").and_then(first_argument).cloned().unwrap_or_else(
            || parse_quote_spanned!(iterable.span()=> <#iterable as ::core::iter::IntoIterator>::Item),
        );
        match named(&item, "Result").and_then(first_argument).filter(|_| !self.verbatim) {
            Some(record) => check_owned(record).map(|()| (record.clone(), true)),
            None => check_owned(&item).map(|()| (item.clone(), false)),
        }
    }

    fn no_shape(&self) -> syn::Error {
        let is_handle = |value: &Value| {
            let mut handles = HANDLES.iter().filter_map(|name| named(&value.owned, name));
            value.taken != Taken::Moved && handles.any(|handle| first_argument(handle).is_some())
        };
        let mut arguments = self.arguments.iter();
        if let Some(unmarked) =
            arguments.find(|it| matches!(&it.role, Role::Record(value) if is_handle(value)))
        {
            return error(&unmarked.syntax, "this state is not marked", "put `#[state]` before it");
        }
        error(
            &self.inputs_syntax,
            format!("the signature of `{}` is not that of an operator", self.name),
            SHAPES,
        )
    }
}

fn check_owned(record: &Type) -> Result<()> {
    match bare(record) {
        Type::Reference(_) => Err(error(
            record,
            "a record owns its data",
            "use an owned type, such as `String` for `&str`",
        )),
        Type::ImplTrait(_) => {
            Err(error(record, "a record has a type that can be named", "write that type here"))
        }
        _ => Ok(()),
    }
}
