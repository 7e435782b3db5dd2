//! `#[operator]` on an `impl` block.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::visit_mut::{self, VisitMut};
use syn::{FnArg, ImplItem, ImplItemFn, ItemImpl, Meta, Result, Type, Visibility, parse_quote};

use super::argument::{Role, Taken, Value};
use super::bounds::{Bounds, Need};
use super::callback::Callback;
use super::constructor::{Blueprint, is_for_users, prepare_callback};
use super::fallback;
use super::implement::{Instance, Target};
use super::invoke::Params;
use super::model::{Kind, Operator};
use super::state::State;
use crate::diagnostic::error;
use crate::options::{Attribute, Options};
use crate::syntax::{bare, take_attribute};

/// The attributes that mark a method.
pub const HOOKS: &[&str] = &["input", "timer", "open", "finish", "close"];

pub fn expand(tokens: &TokenStream, block: ItemImpl) -> TokenStream {
    if let Some(both) = expand_each_cfg(tokens, &block) {
        return both;
    }
    let owner = match bare(&block.self_ty) {
        Type::Path(path) => path.path.segments.last().map(|last| last.ident.unraw()),
        _ => None,
    };
    let owner = owner.unwrap_or_else(|| format_ident!("anonymous"));
    let options = Options::parse(tokens.clone(), Attribute::Operator, &owner.to_string());
    let expansion = try_expand(&options, block.clone(), &owner)
        .unwrap_or_else(|error| fallback::block(block, &error, &options.private()));
    let errors = options.compile_errors();
    quote!(#errors #expansion)
}

/// A macro is not told whether a method's `cfg` holds, so this expands the block for either case.
fn expand_each_cfg(options: &TokenStream, block: &ItemImpl) -> Option<TokenStream> {
    let mut with = block.clone();
    let (index, condition) = with.items.iter_mut().enumerate().find_map(|(index, item)| {
        let ImplItem::Fn(method) = item else { return None };
        HOOKS.iter().find(|hook| method.attrs.iter().any(|each| each.path().is_ident(hook)))?;
        let position = method.attrs.iter().position(|each| each.path().is_ident("cfg"))?;
        let Meta::List(cfg) = method.attrs.remove(position).meta else { return None };
        Some((index, cfg.tokens))
    })?;
    let mut without = with.clone();
    without.items.remove(index);
    let private = Options::parse(options.clone(), Attribute::Operator, "").private();
    Some(quote! {
        #[cfg(#condition)] #[#private::operator(#options)] #with
        #[cfg(not(#condition))] #[#private::operator(#options)] #without
    })
}

fn try_expand(options: &Options, mut block: ItemImpl, owner: &Ident) -> Result<TokenStream> {
    if let Some((name, _)) = &block.trait_ {
        let help = "put the `#[input]` methods in a plain `impl` block";
        return Err(error(name, "`#[operator]` does not go on the impl of a trait", help));
    }
    let private = options.private();
    let (operator, open) = take_hooks(&mut block, options.map.is_some())?;
    if operator.inputs.is_empty() {
        let help = "mark the method that takes records `#[input]`";
        return Err(error(&block.self_ty, format!("`{owner}` has no input"), help));
    }
    let ports = operator.ports()?;
    let mut hooks = open.iter().map(|open| &open.callback).chain(&operator.close);
    if let Some(token) =
        hooks.find_map(|hook| hook.asynchronous).filter(|_| ports.kind != Kind::Async)
    {
        return Err(error(
            token,
            "only an operator with an `async` input has `async` hooks",
            "remove `async`",
        ));
    }
    let (self_ty, name) = (block.self_ty.clone(), owner.to_string());
    let mut bounds = Bounds::new(block.generics.clone(), &private);
    bounds.demand(Need::Record, ports.records());

    // Without `#[open]`, the value itself is the only parameter, and opening takes a copy of it.
    let itself = Value {
        name: format_ident!("itself"),
        owned: (*self_ty).clone(),
        taken: Taken::Moved,
        converted: false,
    };
    let params = open.as_ref().map_or_else(|| vec![itself], |open| open.callback.params());
    // `Sink` asks the same of the type by itself, and once is enough.
    if open.is_some() || ports.kind != Kind::Sink || bounds.is_generic(&self_ty) {
        bounds.demand(Need::Parameter, params.iter().map(|param| &param.owned));
    }
    let others: Vec<_> =
        ports.sides.iter().map(|(_, records)| records).chain([&*self_ty]).collect();
    let blueprint = Blueprint::new(owner, &ports.signature(), params, &bounds.generics, &others);
    let written = open.is_none().then_some(&*self_ty);
    let target = Target { blueprint: &blueprint, bounds: &bounds, name, options, written };

    let Some(Open { callback, original }) = open else {
        let instance = Instance { ty: quote!(#self_ty), open: quote!(self.params.copy().0) };
        let impls = target.operator(&operator, &ports, &instance);
        let definition = blueprint.definition(&parse_quote!(pub), &bounds.generics, &private);
        return Ok(quote!(#block const _: () = { #definition #impls };));
    };
    let opened = target.invoke(&callback, None, Params::Move);
    let open = quote!(let mut __instance = self.params.copy(); #opened);
    let impls = target.operator(&operator, &ports, &Instance { ty: quote!(#self_ty), open });
    let definition = blueprint.definition(&original.vis, &bounds.generics, &private);
    let face = (&*original.attrs, &original.vis, &original.sig.ident);
    block.items.push(ImplItem::Verbatim(blueprint.constructor(face, &bounds.generics, true)));
    Ok(quote!(#block #definition const _: () = { #impls };))
}

/// The `#[open]` function, and how it was written before its constructor took its name.
struct Open {
    callback: Callback,
    original: ImplItemFn,
}

fn take_hooks(block: &mut ItemImpl, verbatim: bool) -> Result<(Operator, Option<Open>)> {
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
            "finish" => operator.finish.replace(callback).is_some(),
            _ => operator.close.replace(callback).is_some(),
        };
        if repeated {
            return Err(error(marker, format!("an operator has one `#[{hook}]`"), "merge the two"));
        }
    }
    Ok((operator, open))
}

fn take_hook(method: &mut ImplItemFn) -> Result<Option<(&'static str, syn::Attribute)>> {
    let mut hooks =
        HOOKS.iter().filter_map(|&hook| Some((hook, take_attribute(&mut method.attrs, hook)?)));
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
    fallback::remove_markers(&mut method.sig);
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
        "close" => {
            callback.only(
                |role| matches!(role, Role::Receiver(_)),
                "`#[close]` takes only `self`",
                "emit in `#[finish]`",
            )?;
            let help = "return nothing or `Result<()>`";
            callback
                .returns
                .as_ref()
                .map_or(Ok(()), |ty| Err(error(ty, "`#[close]` cannot emit", help)))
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
