//! What a failed expansion emits, so that one mistake gives one error.
//!
//! The error stands where a type should. The compiler then takes that type as erroneous, and says
//! nothing more about any code that uses it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Error, FnArg, ImplItem, ItemFn, ItemImpl, Signature, Visibility};

use super::argument::MARKERS;
use super::block::HOOKS;
use super::constructor::is_for_users;
use crate::diagnostic::nearest;
use crate::syntax::take_attribute;

pub fn function(mut function: ItemFn, error: &Error) -> TokenStream {
    let error = error.to_compile_error();
    if function.sig.receiver().is_some() {
        remove_markers(&mut function.sig);
        return quote!(#error #function);
    }
    let constructor = constructor(&function.attrs, &function.vis, &function.sig, &error);
    remove_markers(&mut function.sig);
    function.attrs.retain(|attribute| !is_for_users(attribute));
    function.vis = Visibility::Inherited;
    quote! {
        const _: () = { #[allow(dead_code)] #function };
        #constructor
    }
}

pub fn block(mut block: ItemImpl, error: &Error, private: &TokenStream) -> TokenStream {
    let error = error.to_compile_error();
    let mut constructors = Vec::new();
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        if take_attribute(&mut method.attrs, "open").is_some() && block.trait_.is_none() {
            constructors.push(constructor(&method.attrs, &method.vis, &method.sig, &error));
            method.sig.ident = format_ident!("open_{}", method.sig.ident);
        }
        method.attrs.retain(|attribute| !HOOKS.iter().any(|hook| attribute.path().is_ident(hook)));
        remove_markers(&mut method.sig);
    }
    block.items.extend(constructors.into_iter().map(ImplItem::Verbatim));
    let (ty, (generics, _, where_clause)) = (&block.self_ty, block.generics.split_for_impl());
    quote! {
        #[allow(dead_code)]
        #block
        impl #generics #private::Operator<#error> for #ty #where_clause { type Kind = #error; }
        impl #generics #private::Sink<#error> for #ty #where_clause {}
    }
}

fn constructor(
    attributes: &[syn::Attribute],
    visibility: &Visibility,
    signature: &Signature,
    error: &TokenStream,
) -> TokenStream {
    let (name, docs) = (&signature.ident, attributes.iter().filter(|each| is_for_users(each)));
    // Which arguments were meant as parameters is in doubt, so this takes any.
    quote!(#(#docs)* #[allow(non_upper_case_globals)] #visibility const #name: #error = loop {};)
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
