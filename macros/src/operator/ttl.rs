//! The `ttl`s of an operator's state, whose lengths may come from its fields or its parameters.

use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::Index;

use super::argument::{Taken, Value};
use super::state::State;
use crate::syntax::{mentions, some_or_none};

/// Whether the `ttl` of one of the `states` mentions `name`.
pub fn uses(states: &[State], name: &Ident) -> bool {
    states.iter().any(|state| mentions(state.ttl.to_token_stream(), &|ident| ident == name))
}

/// The items of `Stateful` for the `ttl`s of the `states`. A function has its `params` in its instance.
pub fn items(states: &[State], params: &[Value], private: &TokenStream) -> TokenStream {
    let (state, has_any) = (quote!(#private::state), states.iter().any(|it| it.ttl.is_some()));
    let (mut clocks, mut ttls) = (Vec::new(), Vec::new());
    for each in states.iter().filter(|each| has_any && each.keyed) {
        let clock = if each.event_time.is_some() { quote!(Event) } else { quote!(Processing) };
        let length = each.ttl.as_ref().map(|length| with_instance(length.to_token_stream()));
        clocks.push(some_or_none(length.as_ref().map(|_| quote!(#state::Clock::#clock))));
        ttls.push(some_or_none(
            length.map(|it| quote!(#state::Ttl::new(#state::Clock::#clock, #it))),
        ));
    }
    let used = params.iter().zip((0..).map(Index::from)).filter(|(it, _)| uses(states, &it.name));
    let bindings = used.map(|(Value { name, taken, .. }, index)| {
        if *taken == Taken::Moved {
            quote!(let #name = #private::Parameter::duplicate(&__instance.#index);)
        } else {
            quote!(let #name = &__instance.#index;)
        }
    });
    quote! {
        const TTL_CLOCKS: &'static [::core::option::Option<#state::Clock>] = &[#(#clocks),*];

        fn ttls(__instance: &Self::Instance) -> ::std::vec::Vec<::core::option::Option<#state::Ttl>> {
            #(#bindings)*
            ::std::vec![#(#ttls),*]
        }
    }
}

/// Puts the instance in the place of each `self` that is no start of a path.
fn with_instance(tokens: TokenStream) -> TokenStream {
    let mut tokens = tokens.into_iter().peekable();
    let replaced = std::iter::from_fn(|| {
        let token = tokens.next()?;
        let is_path = matches!(tokens.peek(), Some(TokenTree::Punct(it)) if it.as_char() == ':');
        Some(match token {
            TokenTree::Ident(ident) if ident == "self" && !is_path => quote!(__instance),
            TokenTree::Group(group) => {
                let mut replaced = Group::new(group.delimiter(), with_instance(group.stream()));
                replaced.set_span(group.span());
                replaced.into_token_stream()
            }
            token => token.into(),
        })
    });
    replaced.collect()
}
