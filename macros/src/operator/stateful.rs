//! The impls of an operator that has state, timers, a key or a context.

use proc_macro2::{Literal, TokenStream};
use quote::quote;
use syn::Type;

use super::callback::Callback;
use super::model::{Operator, Ports};
use super::state::State;
use super::target::Target;
use super::ttl;

impl Target<'_> {
    /// The kind of a stateful operator, and its impls.
    pub fn stateful(&self, operator: &Operator, ports: &Ports) -> (TokenStream, TokenStream) {
        let private = self.options.private();
        let state = quote!(#private::state);
        let (generics, key) = self.with_key(ports);
        let (ty, (generics, _, where_clause)) = (&self.blueprint.ty, generics.split_for_impl());
        let ports_arguments = self.ports_arguments();
        let arguments = quote! {
            #private::Scope { key: __key, keyed: __keyed, shared: __shared, context: __context }: #private::Scope<'_, #key, Self>,
            #ports_arguments
        };
        let access =
            |by_key| if by_key { quote!(#private::ByKey) } else { quote!(#private::NoKey) };

        let inputs = operator.inputs.iter().zip(&ports.inputs).enumerate().map(
            |(position, (callback, input))| {
                let (position, access) =
                    (Literal::usize_unsuffixed(position), access(callback.needs_key()));
                let emit = self.emit(callback, ports);
                quote! {
                    #[doc(hidden)]
                    impl #generics #private::OnRecord<#key, #input, #position> for #ty #where_clause {
                        type Access = #access;

                        #[inline(always)]
                        fn on_record<__Next: #private::Stage<In = Self::Out>>(
                            __instance: &mut Self::Instance,
                            __record: #input,
                            #arguments
                        ) -> #private::Result<()> {
                            #emit
                            ::core::result::Result::Ok(())
                        }
                    }
                }
            },
        );
        let clocks = [quote!(Event), quote!(Processing)];
        let timers = operator.timers.iter().zip(clocks).filter_map(|(callback, clock)| {
            let emit = self.emit(callback.as_ref()?, ports);
            Some(quote!(::core::option::Option::Some((#state::Clock::#clock, __record)) => { #emit }))
        });
        let finish = operator.finish.iter().map(|finish| self.emit(finish, ports));
        let storage = storage(&ports.states, &private, &key);
        let ttls = ttl::items(&ports.states, &operator.inputs[0].params(), &private);
        let impls = quote! {
            #(#inputs)*

            #[doc(hidden)]
            impl #generics #private::Stateful<#key> for #ty #where_clause {
                #storage
                #ttls

                fn on_time<__Next: #private::Stage<In = Self::Out>>(
                    __instance: &mut Self::Instance,
                    __timer: ::core::option::Option<(#state::Clock, #private::Timestamp)>,
                    #arguments
                ) -> #private::Result<()> {
                    match __timer {
                        #(#timers)*
                        _ => { #(#finish)* }
                    }
                    ::core::result::Result::Ok(())
                }
            }
        };
        let first = operator.inputs.iter().position(Callback::needs_key);
        let (access, first) = (access(first.is_some()), first.unwrap_or(0));
        let inner = if ports.inputs.len() > 1 { quote!(ManyInputs) } else { quote!(PerRecord) };
        (quote!(HasState<#private::#inner, #access, #first>), impls)
    }
}

/// The items of `Stateful` that say what the state is.
fn storage(all: &[State], private: &TokenStream, key: &Type) -> TokenStream {
    let state = quote!(#private::state);
    let bindings = all.iter().map(|each| each.binding(all, private));
    let [keyed, shared] = [true, false].map(|keyed| {
        let handles = all.iter().filter(|each| each.keyed == keyed).map(|each| &each.handle);
        let expires = keyed && all.iter().any(|each| each.event_time.is_some());
        let end = if expires { quote!(#state::ExpiryTimer) } else { quote!(()) };
        handles.rfold(end, |rest, handle| quote!((#handle, #rest)))
    });
    quote! {
        type Keyed = #keyed;
        type Shared = #shared;

        fn bindings(__ttls: &[::core::option::Option<#state::Ttl>]) -> ::std::vec::Vec<#state::Binding<#key, Self::Keyed, Self::Shared>>
        where
            #key: #private::Key,
        {
            ::std::vec![#(#bindings),*]
        }
    }
}
