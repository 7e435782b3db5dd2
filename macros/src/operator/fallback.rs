//! What a failed expansion emits, so that one mistake gives one error.
//!
//! The error is the value of a constant, which makes a type erroneous. The compiler says nothing
//! more about any code that uses that type, and the operator's constructor and traits all have it.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::{Attribute, Error, ImplItem, ItemFn, ItemImpl, Visibility, parse_quote};

use super::argument::remove_markers;
use super::constructor::is_for_users;
use super::hooks::HOOKS;
use crate::syntax::take_attributes;

pub fn function(mut function: ItemFn, error: &Error, private: &TokenStream) -> TokenStream {
    remove_markers(&mut function.sig);
    if function.sig.receiver().is_some() {
        let error = error.to_compile_error();
        return quote!(#error #function);
    }
    let constructor = constructor(
        &function.attrs,
        &function.vis,
        &function.sig.ident,
        &erroneous(error, private),
    );
    function.attrs.retain(|attribute| !is_for_users(attribute));
    function.vis = Visibility::Inherited;
    quote! {
        const _: () = { #[allow(dead_code)] #function };
        #constructor
    }
}

pub fn block(mut block: ItemImpl, error: &Error, private: &TokenStream) -> TokenStream {
    let (erroneous, invalid) = (erroneous(error, private), quote!(__Invalid));
    let mut constructors = Vec::new();
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        let hooks = take_attributes(&mut method.attrs, HOOKS);
        if hooks.iter().any(|(hook, _)| *hook == "open") && block.trait_.is_none() {
            constructors.push(constructor(&method.attrs, &method.vis, &method.sig.ident, &invalid));
            method.sig.ident = format_ident!("open_{}", method.sig.ident);
        }
        remove_markers(&mut method.sig);
    }
    let (ty, mut any_input) = (&block.self_ty, block.generics.clone());
    any_input.params.push(parse_quote!(__In));
    any_input
        .make_where_clause()
        .predicates
        .push(parse_quote!(for<'__any> #ty: #private::Parameter));
    let (generics, _, where_clause) = block.generics.split_for_impl();
    let (any_input, _, any_where_clause) = any_input.split_for_impl();
    quote! {
        #[allow(dead_code)]
        #block
        const _: () = {
            type #invalid = #erroneous;
            impl #generics #ty #where_clause { #(#constructors)* }
            impl #any_input #private::Operator<__In> for #ty #any_where_clause {
                type Kind = #invalid;
                type Logic = #invalid;
                fn logic(self) -> #invalid {}
            }
            impl #any_input #private::Sink<__In> for #ty #any_where_clause {
                type Writer = #invalid;
                const NAME: &'static ::core::primitive::str = "";
                fn open(self, _: &#private::Setup) -> #private::Result<#invalid> { ::core::result::Result::Ok(()) }
            }
        };
    }
}

fn erroneous(error: &Error, private: &TokenStream) -> TokenStream {
    let error = error.to_compile_error();
    quote!(#private::check::gate::Gated<(), { #error }>)
}

/// A constant rather than a function, since which arguments were meant as parameters is in doubt.
fn constructor(
    attributes: &[Attribute],
    visibility: &Visibility,
    name: &Ident,
    invalid: &TokenStream,
) -> TokenStream {
    let docs = attributes.iter().filter(|each| each.path().is_ident("doc"));
    quote!(#(#docs)* #[allow(non_upper_case_globals)] #visibility const #name: #invalid = ();)
}
