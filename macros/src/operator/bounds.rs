//! What an operator's types must implement, demanded so that a lack is reported once, at the type.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::{Generics, Type, parse_quote};

use crate::syntax::mentions;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Record,
    Parameter,
}

/// A generic type gets a `where` clause, so that users need not spell it out. Any other gets an
/// alias that turns erroneous if the need is not met; see the core crate's `check::gate`.
pub struct Bounds {
    pub generics: Generics,
    private: TokenStream,
    gated: Vec<(Need, Type)>,
}

impl Bounds {
    pub fn new(mut generics: Generics, private: &TokenStream) -> Self {
        // Operators run on other threads.
        for name in generics.type_params().map(|each| each.ident.clone()).collect::<Vec<_>>() {
            generics.make_where_clause().predicates.push(parse_quote!(#name: 'static));
        }
        Self { generics, private: private.clone(), gated: Vec::new() }
    }

    pub fn demand<'a>(&mut self, need: Need, types: impl IntoIterator<Item = &'a Type>) {
        let (private, (bound, _)) = (self.private.clone(), need.names());
        for ty in types {
            if self.is_generic(ty) {
                self.generics
                    .make_where_clause()
                    .predicates
                    .push(parse_quote!(#ty: #private::#bound));
            } else if self.alias(need, ty).is_none() {
                self.gated.push((need, ty.clone()));
            }
        }
    }

    /// How generated code writes `ty` where it relies on `need`.
    pub fn checked(&self, need: Need, ty: &Type) -> TokenStream {
        self.alias(need, ty).map_or(quote!(#ty), |alias| quote!(#alias))
    }

    /// The aliases, and a use of each, without which it would not be checked.
    pub fn definitions(&self) -> TokenStream {
        let private = &self.private;
        let define = |(need, ty): &(Need, Type)| {
            let (alias, (_, check)) = (self.alias(*need, ty), need.names());
            quote! {
                type #alias = #private::check::gate::Gated<#ty, { #private::check::gate::#check::<#ty>() }>;
                const _: ::core::marker::PhantomData<#alias> = ::core::marker::PhantomData;
            }
        };
        self.gated.iter().map(define).collect()
    }

    fn alias(&self, need: Need, ty: &Type) -> Option<Ident> {
        let text = |ty: &Type| quote!(#ty).to_string();
        let index =
            self.gated.iter().position(|known| known.0 == need && text(&known.1) == text(ty))?;
        Some(format_ident!("__Checked{index}"))
    }

    pub fn is_generic(&self, ty: &Type) -> bool {
        mentions(quote!(#ty), &|ident| {
            self.generics.type_params().any(|parameter| parameter.ident == *ident)
                || self.generics.const_params().any(|parameter| parameter.ident == *ident)
        })
    }
}

impl Need {
    /// The trait, and the function that asks for it.
    fn names(self) -> (Ident, Ident) {
        let (bound, check) = match self {
            Self::Record => ("Record", "is_record"),
            Self::Parameter => ("Parameter", "is_parameter"),
        };
        (format_ident!("{bound}"), format_ident!("{check}"))
    }
}
