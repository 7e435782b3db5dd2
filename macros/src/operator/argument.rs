//! What each argument of a user's function stands for.

use proc_macro2::{Ident, Span};
use quote::format_ident;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{FnArg, Pat, PatType, ReceiverKind, Result, Signature, Type, parse_quote_spanned};

use super::state::State;
use crate::diagnostic::{error, nearest};
use crate::syntax::{bare, bound, first_argument, named, take_attributes};

/// The attributes that mark an argument.
pub const MARKERS: &[&str] = &["param", "side", "state", "key"];

/// One argument, and its syntax for errors to point at.
pub struct Argument {
    pub role: Role,
    pub syntax: FnArg,
}

pub enum Role {
    Receiver(Taken),
    Record(Value),
    Param(Value),
    /// The main output, and its records.
    Emit(Type),
    /// A side output, by name.
    Side(String, Type),
    State(State),
    Key(Type),
    Context,
    Window,
    Subtask,
    Setup,
}

/// A value that the framework owns and the function takes or borrows.
#[derive(Clone)]
pub struct Value {
    pub name: Ident,
    pub owned: Type,
    pub taken: Taken,
    /// Whether `owned` stands for a borrowed form, as `String` does for `&str`.
    pub converted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Taken {
    Moved,
    Borrowed,
    BorrowedMut,
}

impl Argument {
    /// Reads the argument at `position`, and removes its marker.
    pub fn take(syntax: &mut FnArg, position: usize) -> Result<Self> {
        let role = match syntax {
            FnArg::Receiver(receiver) => Role::Receiver(match receiver.kind {
                ReceiverKind::Value => Taken::Moved,
                ReceiverKind::Reference(_, _, None) => Taken::Borrowed,
                _ => Taken::BorrowedMut,
            }),
            FnArg::Typed(typed) => role(typed, position)?,
        };
        Ok(Self { role, syntax: syntax.clone() })
    }
}

fn role(argument: &mut PatType, position: usize) -> Result<Role> {
    let mut markers = take_attributes(&mut argument.attrs, MARKERS).into_iter();
    check_other_attributes(argument)?;
    let (meaning, marker) = markers.next().unzip();
    if let Some((_, second)) = markers.next() {
        return Err(error(second, "an argument has one meaning", "keep one of these attributes"));
    }
    if let Some(marker) = marker.as_ref().filter(|_| meaning != Some("state")) {
        marker.meta.require_path_only()?;
    }
    let name = match &*argument.pat {
        Pat::Ident(binding) => binding.ident.clone(),
        _ => format_ident!("argument_{position}", span = Span::mixed_site()),
    };
    let ty = &argument.ty;
    let referent = match bare(ty) {
        Type::Reference(reference) => Some(&*reference.elem),
        _ => None,
    };
    let emitted = bound(referent.unwrap_or(ty), "Emit").and_then(first_argument).cloned();
    if emitted.is_some() && !matches!(bare(ty), Type::Reference(to) if to.mutability.is_some()) {
        return Err(error(ty, "an output is borrowed mutably", "write `&mut impl Emit<T>`"));
    }
    let shared_name = name.unraw().to_string().trim_start_matches('_').to_owned();
    let refers_to = |name| referent.filter(|to| named(to, name).is_some());
    if let Some(marker) = marker.filter(|_| meaning == Some("state")) {
        let name = matches!(*argument.pat, Pat::Ident(_)).then_some(shared_name);
        return State::parse(&marker, name, ty).map(Role::State);
    }
    Ok(match emitted {
        _ if meaning == Some("param") => Role::Param(value(name, ty)),
        _ if meaning == Some("key") => match value(name, ty) {
            Value { owned, taken: Taken::Borrowed, .. } => Role::Key(owned),
            _ => return Err(error(ty, "the key is borrowed", "write it like `&K`")),
        },
        Some(records) if meaning == Some("side") => Role::Side(shared_name, records),
        Some(records) => Role::Emit(records),
        None if meaning == Some("side") => {
            return Err(error(
                ty,
                "a side output is something to emit to",
                "write `&mut impl Emit<T>`",
            ));
        }
        None if named(ty, "Subtask").is_some() => Role::Subtask,
        None if refers_to("Setup").is_some() => Role::Setup,
        None if refers_to("Context").is_some() => Role::Context,
        None => match (refers_to("EventTimers"), refers_to("ProcessingTimers")) {
            (Some(handle), _) => Role::State(State::timers(0, handle.clone())),
            (_, Some(handle)) => Role::State(State::timers(1, handle.clone())),
            _ => Role::Record(value(name, ty)),
        },
    })
}

fn check_other_attributes(argument: &PatType) -> Result<()> {
    for attribute in &argument.attrs {
        let name = attribute.path().get_ident().map(Ident::to_string).unwrap_or_default();
        if name == "cfg" {
            let message = "the arguments of an operator cannot depend on `cfg`";
            return Err(error(attribute, message, "put `cfg` on the whole function"));
        }
        if let Some(marker) = nearest(&name, MARKERS).filter(|_| name != "warn") {
            let help = format!("did you mean `#[{marker}]`?");
            return Err(error(attribute, format!("unknown attribute `{name}`"), help));
        }
    }
    Ok(())
}

fn value(name: Ident, ty: &Type) -> Value {
    let reference = match bare(ty) {
        Type::Reference(to) if to.lifetime.as_ref().is_none_or(|life| life.ident != "static") => to,
        _ => return Value { name, owned: ty.clone(), taken: Taken::Moved, converted: false },
    };
    let (referent, span) = (bare(&reference.elem), reference.elem.span());
    let converted = match referent {
        Type::Slice(slice) => {
            let element = &slice.elem;
            Some(parse_quote_spanned!(span=> ::std::vec::Vec<#element>))
        }
        _ if named(referent, "str").is_some() => {
            Some(parse_quote_spanned!(span=> ::std::string::String))
        }
        _ if named(referent, "Path").is_some() => {
            Some(parse_quote_spanned!(span=> ::std::path::PathBuf))
        }
        _ => None,
    };
    Value {
        name,
        taken: if reference.mutability.is_some() { Taken::BorrowedMut } else { Taken::Borrowed },
        converted: converted.is_some(),
        owned: converted.unwrap_or_else(|| referent.clone()),
    }
}

/// Removes the markers of arguments, and misspellings of them.
pub fn remove_markers(signature: &mut Signature) {
    for argument in &mut signature.inputs {
        if let FnArg::Typed(argument) = argument {
            argument.attrs.retain(|attribute| {
                let name =
                    attribute.path().get_ident().map(ToString::to_string).unwrap_or_default();
                nearest(&name, MARKERS).is_none()
            });
        }
    }
}
