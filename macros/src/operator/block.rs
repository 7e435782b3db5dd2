//! `#[operator]` on an `impl` block.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{ImplItem, ItemImpl, Meta, Result, Type, parse_quote};

use super::argument::{Taken, Value};
use super::bounds::{Bounds, Need};
use super::constructor::Blueprint;
use super::fallback;
use super::hooks::{HOOKS, Open, take_hooks};
use super::implement::Instance;
use super::model::Kind;
use super::target::{Params, Target};
use crate::diagnostic::error;
use crate::options::{Attribute, Options};
use crate::syntax::bare;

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
    if let Some(flush) = operator.flush.as_ref().filter(|_| ports.kind != Kind::Sink) {
        let help = "move the writing to a sink: one input, which returns nothing and has no state";
        return Err(error(&flush.name, "only a sink has `#[flush]`", help));
    }
    let mut hooks =
        open.iter().map(|open| &open.callback).chain(&operator.flush).chain(&operator.close);
    if let Some(token) = hooks
        .find_map(|hook| hook.asynchronous)
        .filter(|_| ports.kind != Kind::Async && !ports.is_async_sink)
    {
        return Err(error(
            token,
            "only a sink, or an operator with an `async` input, has `async` hooks",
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
