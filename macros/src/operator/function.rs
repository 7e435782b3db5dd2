//! `#[operator]` on a function.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::visit_mut::{self, VisitMut};
use syn::{
    FnArg, GenericParam, Generics, ItemFn, Pat, PatType, Result, Type, Visibility, WherePredicate,
    parse_quote,
};

use super::argument::Role;
use super::bounds::{Bounds, Need};
use super::callback::Callback;
use super::constructor::{Blueprint, is_for_users, prepare_callback};
use super::fallback;
use super::implement::Instance;
use super::model::Operator;
use super::target::Target;
use super::ttl;
use crate::options::{Attribute, Options};
use crate::syntax::mentions;

pub fn expand(options: TokenStream, function: ItemFn) -> TokenStream {
    let name = function.sig.ident.unraw().to_string();
    let mut options = Options::parse(options, Attribute::Operator, &name);
    let expansion = try_expand(&mut options, function.clone(), name)
        .unwrap_or_else(|error| fallback::function(function, &error, &options.private()));
    let errors = options.compile_errors();
    quote!(#errors #expansion)
}

fn try_expand(options: &mut Options, mut function: ItemFn, name: String) -> Result<TokenStream> {
    let private = options.private();
    let mut callback = Callback::take(&mut function.sig, options.map.is_some())?;
    callback.only(
        |role| !matches!(role, Role::Receiver(_)),
        "`#[operator]` does not go on a method",
        "put it on the `impl` block, and mark this method `#[input]`",
    )?;
    let mut bounds = Bounds::new(impl_generics(&function.sig.generics, &mut callback), &private);
    let params = callback.params();
    bounds.demand(Need::Parameter, params.iter().map(|param| &param.owned));

    let ident = &function.sig.ident;
    let (blueprint, impls);
    if callback.records().is_empty() {
        let (item, fallible_items) = callback.source_items()?;
        options.check_source(&name, callback.roles().any(|role| matches!(role, Role::Subtask)));
        bounds.demand(Need::Record, [&item]);
        blueprint =
            Blueprint::new(ident, &parse_quote!(fn() -> #item), params, &bounds.generics, &[]);
        let target =
            Target { blueprint: &blueprint, bounds: &bounds, name, options, written: None };
        impls = target.source(&callback, &item, fallible_items);
    } else {
        let operator = Operator { inputs: vec![callback], ..Operator::default() };
        let ports = operator.ports()?;
        bounds.demand(Need::Record, ports.records());
        for argument in &mut function.sig.inputs {
            if let FnArg::Typed(PatType { attrs, pat, .. }) = argument
                && matches!(&**pat, Pat::Ident(it) if ttl::uses(&ports.states, &it.ident))
            {
                attrs.push(parse_quote!(#[allow(unused_variables)]));
            }
        }
        let sides: Vec<_> = ports.sides.iter().map(|(_, records)| records).collect();
        blueprint = Blueprint::new(ident, &ports.signature(), params, &bounds.generics, &sides);
        let types = blueprint.params.iter().map(|param| &param.owned);
        let instance = Instance { ty: quote!((#(#types,)*)), open: quote!(self.params.copy()) };
        let target =
            Target { blueprint: &blueprint, bounds: &bounds, name, options, written: None };
        impls = target.operator(&operator, &ports, &instance);
    }

    let definition = blueprint.definition(&function.vis, &bounds.generics, &private);
    let constructor =
        blueprint.constructor((&function.attrs, &function.vis, ident), &bounds.generics, false);
    function.attrs.retain(|attribute| !is_for_users(attribute));
    prepare_callback(&mut function.attrs, true);
    function.vis = Visibility::Inherited;
    // The user's function comes first, so that editors resolve its tokens there. Within this block
    // its name means itself, so it can recurse.
    Ok(quote! {
        const _: () = { #function #impls };
        #definition
        #constructor
    })
}

/// The function's generics without its lifetimes, which only borrow a record for one call, and
/// with a name for each `impl Trait` among its records and parameters.
fn impl_generics(declared: &Generics, callback: &mut Callback) -> Generics {
    let params = declared.params.iter().filter(|each| !matches!(each, GenericParam::Lifetime(_)));
    let mut generics = Generics { params: params.cloned().collect(), ..declared.clone() };
    if let Some(clause) = &mut generics.where_clause {
        let borrows = |predicate: &WherePredicate| {
            mentions(quote!(#predicate), &|ident| {
                declared.lifetimes().any(|life| life.lifetime.ident == *ident)
            })
        };
        clause.predicates =
            clause.predicates.iter().filter(|each| !borrows(each)).cloned().collect();
    }
    for argument in &mut callback.arguments {
        if let Role::Record(value) | Role::Param(value) = &mut argument.role {
            NameImplTraits(&mut generics).visit_type_mut(&mut value.owned);
        }
    }
    generics
}

struct NameImplTraits<'a>(&'a mut Generics);

impl VisitMut for NameImplTraits<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        visit_mut::visit_type_mut(self, ty);
        if let Type::ImplTrait(anonymous) = ty {
            let (name, bounds) = (format_ident!("Impl{}", self.0.params.len()), &anonymous.bounds);
            self.0.params.push(parse_quote!(#name: #bounds));
            *ty = parse_quote!(#name);
        }
    }
}
