//! The function that a user calls to get an operator, and the type that it returns.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Generics, Meta, Type, Visibility, parse_quote};

use super::argument::Value;
use super::bounds::{Bounds, Need};

/// A type that holds the `#[param]` arguments until a subtask opens.
///
/// It is generic over everything that its impls mention, so those are never more visible than the
/// user's own types, and errors show it as `split_operator<fn(String) -> Word>`.
pub struct Blueprint {
    name: Ident,
    pub params: Vec<Value>,
    pub ty: Type,
}

impl Blueprint {
    pub fn new(
        owner: &Ident,
        signature: &Type,
        params: Vec<Value>,
        generics: &Generics,
        others: &[&Type],
    ) -> Self {
        let name = format_ident!("{}_operator", owner.unraw(), span = Span::call_site());
        let param_types = params.iter().map(|param| &param.owned);
        let types = generics.type_params().map(|parameter| &parameter.ident);
        let constants = generics.const_params().map(|parameter| &parameter.ident);
        let ty = parse_quote! {
            #name<#signature, (#(#param_types,)*), (#(#others,)* #(#types,)*) #(, #constants)*>
        };
        Self { name, params, ty }
    }

    pub fn definition(
        &self,
        visibility: &Visibility,
        generics: &Generics,
        private: &TokenStream,
    ) -> TokenStream {
        let (name, label) = (&self.name, self.name.to_string());
        let defaults: Vec<_> =
            generics.const_params().map(|constant| (&constant.ident, &constant.ty)).collect();
        let (constants, types): (Vec<_>, Vec<_>) = defaults.into_iter().unzip();
        // A parameter with a default must not come before one without.
        let default = constants.is_empty().then(|| quote!(= ()));
        let declared = quote!(#(, const #constants: #types)*);
        let this = quote!(#name<__Signature, __Params, __Types #(, #constants)*>);
        quote! {
            #[doc(hidden)]
            #visibility struct #name<__Signature, __Params #default, __Types #default #declared> {
                params: #private::Template<__Params>,
                types: ::core::marker::PhantomData<fn(__Signature, __Types)>,
            }

            #[automatically_derived]
            impl<__Signature, __Params, __Types #declared> ::core::clone::Clone for #this {
                fn clone(&self) -> Self {
                    Self { params: ::core::clone::Clone::clone(&self.params), types: self.types }
                }
            }

            #[automatically_derived]
            impl<__Signature, __Params, __Types #declared> ::core::fmt::Debug for #this {
                fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    f.write_str(#label)
                }
            }
        }
    }

    /// Its `new`, which has to stand where the aliases of `bounds` are in scope.
    pub fn new_function(&self, bounds: &Bounds, private: &TokenStream) -> TokenStream {
        let (ty, (generics, _, where_clause)) = (&self.ty, bounds.generics.split_for_impl());
        let names: Vec<_> =
            (0..self.params.len()).map(|index| format_ident!("__param{index}")).collect();
        let owned = self.params.iter().map(|param| &param.owned);
        let checked = owned.clone().map(|ty| bounds.checked(Need::Parameter, ty));
        quote! {
            impl #generics #ty #where_clause {
                #[allow(clippy::too_many_arguments)]
                fn new(#(#names: #owned),*) -> Self {
                    let __params = #private::Template::<(#(#checked,)*)>::new((#(#names,)*));
                    Self { params: __params, types: ::core::marker::PhantomData }
                }
            }
        }
    }

    /// The constructor, with the name, docs and visibility of the user's function. It declares the
    /// parameters of `generics` unless they are those of its `impl` block.
    pub fn constructor(
        &self,
        (attributes, visibility, name): (&[Attribute], &Visibility, &Ident),
        generics: &Generics,
        in_block: bool,
    ) -> TokenStream {
        let (ty, where_clause) = (&self.ty, &generics.where_clause);
        let names = self.params.iter().map(|param| &param.name);
        let body = quote!(<#ty>::new(#(::core::convert::Into::into(#names)),*));
        let (attributes, declared) =
            (attributes.iter().filter_map(for_constructor), (!in_block).then_some(generics));
        let arguments = self.params.iter().map(|Value { name, owned, converted, .. }| {
            if *converted {
                quote!(#name: impl ::core::convert::Into<#owned>)
            } else {
                quote!(#name: #owned)
            }
        });
        // The user's own span on `fn` makes lints such as `missing_docs` and `dead_code` apply.
        let fn_token = syn::Token![fn](name.span());
        quote! {
            #(#attributes)*
            #[allow(clippy::multiple_bound_locations, clippy::must_use_candidate)]
            #[allow(clippy::new_ret_no_self, clippy::used_underscore_binding)]
            #visibility #fn_token #name #declared(#(#arguments),*) -> #ty #where_clause { #body }
        }
    }
}

/// Whether `attribute` describes the operator to its users rather than the code of its body.
pub fn is_for_users(attribute: &Attribute) -> bool {
    ["doc", "deprecated", "must_use"].iter().any(|name| attribute.path().is_ident(name))
}

fn for_constructor(attribute: &Attribute) -> Option<Attribute> {
    let mut outer = Attribute { style: syn::AttrStyle::Outer, ..attribute.clone() };
    match &mut outer.meta {
        // An expectation is met by the body, and only there.
        Meta::List(lints) if lints.path.is_ident("expect") => lints.path = parse_quote!(allow),
        Meta::List(lints)
            if ["allow", "warn", "deny"].iter().any(|level| lints.path.is_ident(level)) => {}
        _ if is_for_users(attribute) => {}
        _ => return None,
    }
    Some(outer)
}

/// Adds what a function needs in order to be called by the framework.
pub fn prepare_callback(attributes: &mut Vec<Attribute>, per_record: bool) {
    // Only code that is inlined into a loop is compiled for that loop's vector set.
    let has_own_say = |each: &Attribute| {
        ["inline", "cold", "target_feature"].iter().any(|name| each.path().is_ident(name))
    };
    if per_record && !attributes.iter().any(has_own_say) {
        attributes.insert(0, parse_quote!(#[inline(always)]));
    }
    // These would object to a signature that the kind of operator dictates.
    attributes.insert(
        0,
        parse_quote! {
            #[allow(
                clippy::inline_always,
                clippy::needless_pass_by_value,
                clippy::ptr_arg,
                clippy::ref_option,
                clippy::trivially_copy_pass_by_ref,
            clippy::unused_async
            )]
        },
    );
}
