//! `#[operator]`: from signatures to a [model](model::Operator), and from there to trait impls.

mod argument;
mod block;
mod bounds;
mod callback;
mod constructor;
mod fallback;
mod function;
mod hooks;
mod implement;
mod invoke;
mod misspelling;
mod model;
mod state;
mod stateful;
mod target;
mod ttl;

use proc_macro2::TokenStream;
use quote::quote;
use syn::Item;

use crate::diagnostic::error;

pub fn expand(options: &TokenStream, tokens: TokenStream) -> TokenStream {
    match syn::parse2(tokens.clone()) {
        Ok(Item::Fn(function)) => function::expand(options.clone(), function),
        Ok(Item::Impl(block)) => block::expand(options, block),
        Ok(_) => {
            let message = "`#[operator]` goes on a function or on an `impl` block";
            let help = "for a type, put it on the `impl` block that has the `#[input]` methods";
            let error = error(TokenStream::new(), message, help).into_compile_error();
            quote!(#error #tokens)
        }
        // The compiler reports a syntax error better, and has done so already.
        Err(_) => tokens,
    }
}
