//! The marked methods of an `impl` block, and what each may take and return.

use proc_macro2::Ident;
use quote::{format_ident, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{FnArg, ImplItem, ImplItemFn, ItemImpl, Meta, Result, Type, Visibility};

use super::argument::{Role, Taken, remove_markers};
use super::callback::Callback;
use super::constructor::{is_for_users, prepare_callback};
use super::model::Operator;
use super::state::State;
use crate::diagnostic::error;
use crate::syntax::take_attributes;

/// The attributes that mark a method.
pub const HOOKS: &[&str] = &["input", "timer", "open", "flush", "finish", "close"];

/// The `#[open]` function, and how it was written before its constructor took its name.
pub struct Open {
    pub callback: Callback,
    pub original: ImplItemFn,
}

pub fn take_hooks(block: &mut ItemImpl, verbatim: bool) -> Result<(Operator, Option<Open>)> {
    let mut operator = Operator::default();
    let mut open = None;
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        let Some((hook, marker)) = take_hook(method)? else { continue };
        let original = method.clone();
        if hook == "open" {
            method.sig.ident = format_ident!("open_{}", method.sig.ident);
            method.attrs.retain(|attribute| !is_for_users(attribute));
            method.vis = Visibility::Inherited;
        }
        let mut callback = take_callback(method, &block.self_ty, verbatim && hook == "input")?;
        let variant = variant(hook, &marker)?;
        callback.broadcast = hook == "input" && variant.is_some();
        check_hook(hook, &callback)?;
        prepare_callback(&mut method.attrs, hook == "input");
        let repeated = match hook {
            "input" => {
                operator.inputs.push(callback);
                false
            }
            "timer" => operator.timers[variant.unwrap_or(0)].replace(callback).is_some(),
            "open" => open.replace(Open { callback, original }).is_some(),
            "flush" => operator.flush.replace(callback).is_some(),
            "finish" => operator.finish.replace(callback).is_some(),
            _ => operator.close.replace(callback).is_some(),
        };
        if repeated {
            return Err(error(marker, format!("an operator has one `#[{hook}]`"), "merge the two"));
        }
    }
    operator.opens_async =
        open.as_ref().is_some_and(|it: &Open| it.callback.asynchronous.is_some());
    Ok((operator, open))
}

fn take_hook(method: &mut ImplItemFn) -> Result<Option<(&'static str, syn::Attribute)>> {
    let mut hooks = take_attributes(&mut method.attrs, HOOKS).into_iter();
    match (hooks.next(), hooks.next()) {
        (Some((hook, _)), Some((_, second))) => Err(error(
            second,
            format!("this method is `#[{hook}]` already"),
            "write a method for each",
        )),
        (only, _) => Ok(only),
    }
}

/// The place of the word in the parentheses of `marker` among those that its hook takes.
fn variant(hook: &str, marker: &syn::Attribute) -> Result<Option<usize>> {
    let (words, help): (&[&str], _) = match hook {
        "timer" => (
            &["event_time", "processing_time"],
            "write `#[timer(event_time)]` or `#[timer(processing_time)]`",
        ),
        "input" => (&["broadcast"], "write `#[input]` or `#[input(broadcast)]`"),
        _ => (&[], "remove the parentheses"),
    };
    if hook != "timer" && matches!(marker.meta, Meta::Path(_)) {
        return Ok(None);
    }
    let place = marker
        .parse_args::<Ident>()
        .ok()
        .and_then(|given| words.iter().position(|word| given == word));
    place.map(Some).ok_or_else(|| error(marker, format!("this is no form of `#[{hook}]`"), help))
}

fn take_callback(method: &mut ImplItemFn, self_ty: &Type, verbatim: bool) -> Result<Callback> {
    if let Some(parameter) = method.sig.generics.type_params().next() {
        return Err(error(
            parameter,
            "this method cannot be generic",
            "make the type and its `impl` block generic",
        ));
    }
    // The types are used outside this block too, where `Self` means something else.
    let mut signature = method.sig.clone();
    for argument in &mut signature.inputs {
        if let FnArg::Typed(argument) = argument {
            SpellOutSelf(self_ty).visit_type_mut(&mut argument.ty);
        }
    }
    SpellOutSelf(self_ty).visit_return_type_mut(&mut signature.output);
    let mut callback = Callback::take(&mut signature, verbatim)?;
    let name = &callback.name;
    callback.path = quote!(<#self_ty>::#name);
    remove_markers(&mut method.sig);
    Ok(callback)
}

fn check_hook(hook: &str, callback: &Callback) -> Result<()> {
    let keeps_self = |role: &Role| !matches!(role, Role::Receiver(Taken::Moved));
    match hook {
        "open" => {
            callback.only(
                |role| matches!(role, Role::Param(_) | Role::Setup | Role::Subtask),
                "`#[open]` takes only `#[param]` arguments and `&Setup`",
                "mark this argument `#[param]` to pass it to the constructor",
            )?;
            let help = "return `Self` or `Result<Self>`";
            callback.returns.as_ref().map(drop).ok_or_else(|| {
                error(&callback.output_syntax, "`#[open]` creates the operator", help)
            })
        }
        "close" | "flush" => {
            let receiver = if hook == "close" { "self" } else { "&mut self" };
            callback.only(
                |role| matches!(role, Role::Receiver(_)) && (hook == "close" || keeps_self(role)),
                &format!("`#[{hook}]` takes only `{receiver}`"),
                "emit in `#[finish]`",
            )?;
            let (message, help) =
                (format!("`#[{hook}]` cannot emit"), "return nothing or `Result<()>`");
            callback.returns.as_ref().map_or(Ok(()), |ty| Err(error(ty, message, help)))
        }
        _ => {
            callback.only(
                keeps_self,
                "the operator is still needed after this call",
                "take `&mut self`",
            )?;
            callback.only(
                |role| !matches!(role, Role::Param(_)),
                "an `impl` block takes its parameters when it is created",
                "keep this in a field, or move it to an `#[open]` function",
            )?;
            if hook == "finish" {
                let outputs = |role: &Role| {
                    matches!(
                        role,
                        Role::Receiver(_)
                            | Role::Emit(_)
                            | Role::Side(..)
                            | Role::Context
                            | Role::State(State { keyed: false, .. })
                    )
                };
                callback.only(
                    outputs,
                    "`#[finish]` takes only `self`, outputs and state without a key",
                    "remove this argument",
                )?;
            }
            if let ("timer", [_, extra, ..]) = (hook, &callback.records()[..]) {
                return Err(error(
                    &extra.owned,
                    "a timer is given its `Timestamp` and no record",
                    "keep the record in state",
                ));
            }
            callback.check_output()
        }
    }
}

struct SpellOutSelf<'a>(&'a Type);

impl VisitMut for SpellOutSelf<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::Path(path) if path.qself.is_none() && path.path.is_ident("Self") => {
                *ty = self.0.clone();
            }
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }
}
