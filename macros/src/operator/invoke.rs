//! The expressions that call a user's function from the generated impls.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::Index;

use super::argument::{Role, Taken};
use super::bounds::Need;
use super::callback::{Callback, Returned};
use super::model::Ports;
use super::target::{Params, Target};
use crate::syntax::{call_at, ends};

impl Target<'_> {
    /// Calls `callback` and emits what it returns.
    pub fn emit(&self, callback: &Callback, ports: &Ports) -> TokenStream {
        let private = self.options.private();
        let call = self.invoke(callback, Some(ports), Params::Lend);
        let emit = |record| {
            call_at(
                ends(&callback.output_syntax),
                quote!(#private::Emit::emit),
                &quote!(__out, #record),
            )
        };
        let (input, result) = (emit(quote!(__record)), emit(quote!(__result)));
        match callback.returned() {
            Returned::Nothing => quote!(#call;),
            Returned::Verdict => quote!(if #call { #input; }),
            Returned::One(_) => quote!(let __result = #call; #result;),
            Returned::Optional(_) => {
                quote!(if let ::core::option::Option::Some(__result) = #call { #result; })
            }
            Returned::Many(_) => quote! {
                for __result in #call {
                    #result;
                    if #private::Emit::is_closed(__out) { break; }
                }
            },
        }
    }

    /// An expression that calls `callback`, and returns early if that fails.
    pub fn invoke(
        &self,
        callback: &Callback,
        ports: Option<&Ports>,
        params: Params,
    ) -> TokenStream {
        let private = self.options.private();
        let mut next_param = (0..).map(Index::from);
        let arguments = callback.arguments.iter().map(|argument| match &argument.role {
            Role::Receiver(Taken::Moved) => quote!(*__instance),
            Role::Receiver(Taken::Borrowed) => quote!(&*__instance),
            Role::Receiver(Taken::BorrowedMut) => quote!(&mut *__instance),
            Role::Record(record) => match record.taken {
                Taken::Moved => quote!(__record),
                Taken::Borrowed => quote!(&__record),
                Taken::BorrowedMut => quote!(__total),
            },
            Role::Param(param) => {
                let index = next_param.next();
                match (param.taken, params) {
                    (Taken::Borrowed, _) => quote!(&__instance.#index),
                    (Taken::BorrowedMut, _) => quote!(&mut __instance.#index),
                    (Taken::Moved, Params::Move) => quote!(__instance.#index),
                    (Taken::Moved, Params::Lend) => {
                        let ty = self.bounds.checked(Need::Parameter, &param.owned);
                        quote!(<#ty as #private::Parameter>::duplicate(&__instance.#index))
                    }
                }
            }
            Role::Emit(_) => quote!(__out),
            Role::Side(name, _) => {
                let index = ports
                    .and_then(|ports| ports.sides.iter().position(|(known, _)| known == name))
                    .map(Index::from);
                quote!(&mut __sides.#index)
            }
            Role::State(state) => state.borrow(ports.map_or(&[], |ports| &ports.states)),
            Role::Key(_) => quote!(&*::core::option::Option::unwrap(__key)),
            Role::Context => quote!(__context),
            Role::Window => quote!(__window),
            Role::Subtask => quote!(__setup.subtask()),
            Role::Setup => quote!(__setup),
        });
        let path = &callback.path;
        let call = quote!(#path(#(#arguments),*));
        let call = match callback.asynchronous {
            Some(_) if callback.records().is_empty() => quote!(#private::block_on(#call)),
            Some(_) => quote!(#call.await),
            None => call,
        };
        if !callback.fallible {
            return call;
        }
        let place = ends(&callback.output_syntax);
        let returned = Ident::new("__returned", place.0).into_token_stream();
        let boxed = call_at(place, quote!(#private::box_error), &returned);
        quote!(match #call { #returned => #boxed? })
    }
}
