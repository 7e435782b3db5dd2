//! The trait impls that make a type an operator.

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{ToTokens, quote};
use syn::{Index, Type};

use super::argument::{Role, Taken};
use super::bounds::{Bounds, Need};
use super::callback::{Callback, Returned};
use super::constructor::Blueprint;
use super::model::{Kind, Operator, Ports};
use crate::options::Options;
use crate::syntax::{call_at, ends};

/// The type that gets the impls, and what they all share.
pub struct Target<'a> {
    pub blueprint: &'a Blueprint,
    pub bounds: &'a Bounds,
    pub name: String,
    pub options: &'a Options,
    /// The user's own type, if that rather than the blueprint is what a stream is given.
    pub written: Option<&'a Type>,
}

/// What one subtask holds, and the expression over `self` and `__setup` that creates it.
pub struct Instance {
    pub ty: TokenStream,
    pub open: TokenStream,
}

impl Target<'_> {
    pub fn operator(&self, operator: &Operator, ports: &Ports, instance: &Instance) -> TokenStream {
        let private = self.options.private();
        let inputs = &ports.inputs;
        let (input, first) = (&inputs[0], &operator.inputs[0]);
        let process = operator.inputs.iter().zip(inputs).enumerate();
        let process = process
            .map(|(position, (callback, input))| self.process(callback, input, position, ports));
        let (accepted, kind, methods) = match ports.kind {
            Kind::Sink => {
                return [self.logic(operator, ports, instance), self.sink(operator, input)]
                    .into_iter()
                    .collect();
            }
            Kind::Reduce => (quote!(#input), quote!(Reducing), self.reduce(first, input)),
            Kind::PerRecord => (quote!(#input), quote!(PerRecord), process.collect()),
            Kind::ManyInputs => (quote!((#(#inputs),*)), quote!(ManyInputs), process.collect()),
        };
        let logic = self.logic(operator, ports, instance);
        let ty = &self.blueprint.ty;
        let build = if self.written.is_some() { quote!(<#ty>::new(self)) } else { quote!(self) };
        let items = quote! {
            type Kind = #private::#kind;
            type Logic = #ty;

            fn logic(self) -> Self::Logic {
                #build
            }
        };
        let operator = self.implement_for_users(&quote!(Operator<#accepted>), &items);
        quote!(#logic #methods #operator)
    }

    pub fn source(&self, callback: &Callback, item: &Type, fallible_items: bool) -> TokenStream {
        let private = self.options.private();
        let (name, hints) = (self.shown_name(), self.hints());
        let parallel = callback.roles().any(|role| matches!(role, Role::Subtask));
        let (item, records) = (self.record(item), self.invoke(callback, &[], Params::Move));
        let constructor = if fallible_items { quote!(fallible) } else { quote!(new) };
        let reader = call_at(
            ends(&callback.output_syntax),
            quote!(#private::IterReader::#constructor),
            &quote!(#records, __setup),
        );
        let items = quote! {
            type Item = #item;
            type Split = ();
            type Reader = #private::IterReader<#item>;
            const NAME: &'static ::core::primitive::str = #name;
            const PARALLEL: ::core::primitive::bool = #parallel;
            const HINTS: #private::Hints<'static> = #hints;

            fn splits(&self, _: ::core::primitive::usize) -> #private::Result<::std::vec::Vec<()>> {
                ::core::result::Result::Ok(::std::vec::Vec::new())
            }

            fn open(self, __setup: &#private::Setup) -> #private::Result<Self::Reader> {
                let __instance = self.params.copy();
                #reader
            }
        };
        let (aliases, source) =
            (self.bounds.definitions(), self.implement(&quote!(Source), &items));
        let new = self.blueprint.new_function(self.bounds, &private);
        quote!(#aliases #new #source)
    }

    fn logic(&self, operator: &Operator, ports: &Ports, instance: &Instance) -> TokenStream {
        let private = self.options.private();
        let (Instance { ty: instance, open }, hints) = (instance, self.hints());
        let out = ports.output.as_ref().map_or(quote!(()), |output| self.record(output));
        let (side_names, side_records): (Vec<_>, Vec<_>) =
            ports.sides.iter().map(|(name, ty)| (name, self.record(ty))).unzip();
        let ports_arguments = self.ports_arguments();
        let finish = operator.finish.as_ref().filter(|_| ports.kind != Kind::Sink).map(|finish| {
            let emit = self.emit(finish, ports);
            quote! {
                fn signal<__Next: #private::Stage<In = Self::Out>>(
                    __instance: &mut Self::Instance,
                    __signal: #private::Signal,
                    #ports_arguments
                ) -> #private::Result<()> {
                    if let #private::Signal::Finish = __signal { #emit }
                    ::core::result::Result::Ok(())
                }
            }
        });
        let close = operator.close.as_ref().map(|close| {
            let close = self.invoke(close, &[], Params::Lend);
            quote! {
                fn close(__instance: Self::Instance) -> #private::Result<()> {
                    // Behind a box, the instance can be borrowed as elsewhere, or moved out.
                    let mut __instance = ::std::boxed::Box::new(__instance);
                    #close;
                    ::core::result::Result::Ok(())
                }
            }
        });
        let items = quote! {
            type Out = #out;
            type Sides = (#(#side_records,)*);
            type Instance = #instance;
            const HINTS: #private::Hints<'static> = #hints;
            const SIDE_NAMES: &'static [&'static ::core::primitive::str] = &[#(#side_names),*];

            fn open(self, __setup: &#private::Setup) -> #private::Result<Self::Instance> {
                ::core::result::Result::Ok({ #open })
            }

            #finish
            #close
        };
        let (aliases, logic) = (self.bounds.definitions(), self.implement(&quote!(Logic), &items));
        // A sink of the user's own type is copied as it is, and never becomes a blueprint.
        let is_built = self.written.is_none() || ports.kind != Kind::Sink;
        let new = is_built.then(|| self.blueprint.new_function(self.bounds, &private));
        quote!(#aliases #new #logic)
    }

    fn process(
        &self,
        callback: &Callback,
        input: &Type,
        position: usize,
        ports: &Ports,
    ) -> TokenStream {
        let private = self.options.private();
        let call = self.invoke(callback, &ports.sides, Params::Lend);
        let body = match (callback.returned(), callback.fallible) {
            (Returned::One(_), false) => quote! {
                #private::bulk::map(__chunk, __out, #[inline(always)] |__record| #call);
                ::core::result::Result::Ok(())
            },
            (Returned::Verdict, false) => quote! {
                #private::bulk::filter(__chunk, __out, #[inline(always)] |__record| #call);
                ::core::result::Result::Ok(())
            },
            _ => {
                let emit = self.emit(callback, ports);
                quote! {
                    #private::bulk::flat_map(__chunk, __out, #[inline(always)] |__record, __out| {
                        #emit
                        ::core::result::Result::Ok(())
                    })
                }
            }
        };
        let (position, ports_arguments) =
            (Literal::usize_unsuffixed(position), self.ports_arguments());
        let items = quote! {
            #[inline]
            fn process<__Next: #private::Stage<In = Self::Out>>(
                __instance: &mut Self::Instance,
                __chunk: &mut #private::Chunk<#input>,
                #ports_arguments
            ) -> #private::Result<()> {
                #body
            }
        };
        self.implement(&quote!(Process<#input, #position>), &items)
    }

    fn reduce(&self, callback: &Callback, record: &Type) -> TokenStream {
        let private = self.options.private();
        let call = self.invoke(callback, &[], Params::Lend);
        let items = quote! {
            #[inline]
            fn reduce(__instance: &mut Self::Instance, __total: &mut #record, __record: #record) -> #private::Result<()> {
                #call;
                ::core::result::Result::Ok(())
            }
        };
        self.implement(&quote!(Reduce<#record>), &items)
    }

    fn sink(&self, operator: &Operator, record: &Type) -> TokenStream {
        let (private, name) = (self.options.private(), self.shown_name());
        let consume = self.invoke(&operator.inputs[0], &[], Params::Lend);
        let finish = operator.finish.iter().map(|finish| self.invoke(finish, &[], Params::Lend));
        let consume = quote! {
            #[inline]
            fn consume(__instance: &mut Self::Instance, __record: #record) -> #private::Result<()> {
                #consume;
                ::core::result::Result::Ok(())
            }

            fn finish(__instance: &mut Self::Instance) -> #private::Result<()> {
                #(#finish;)*
                ::core::result::Result::Ok(())
            }
        };
        let ty = &self.blueprint.ty;
        let open = if self.written.is_some() {
            quote!(self)
        } else {
            quote!(#private::Logic::open(self, __setup)?)
        };
        let sink = quote! {
            type Writer = #private::Consuming<#ty>;
            const NAME: &'static ::core::primitive::str = #name;
            const HINTS: #private::Hints<'static> = <#ty as #private::Logic>::HINTS;

            fn open(self, __setup: &#private::Setup) -> #private::Result<#private::Consuming<#ty>> {
                ::core::result::Result::Ok(#private::Consuming::new(#open))
            }
        };
        let consume = self.implement(&quote!(Consume<#record>), &consume);
        let sink = self.implement_for_users(&quote!(Sink<#record>), &sink);
        quote!(#consume #sink)
    }

    /// Calls `callback` and emits what it returns.
    fn emit(&self, callback: &Callback, ports: &Ports) -> TokenStream {
        let private = self.options.private();
        let call = self.invoke(callback, &ports.sides, Params::Lend);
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
        sides: &[(String, Type)],
        params: Params,
    ) -> TokenStream {
        let private = self.options.private();
        let mut next_param = (0..).map(Index::from);
        let arguments = callback.arguments.iter().map(|argument| match &argument.role {
            Role::Receiver(Taken::Moved) => quote!(*__instance),
            Role::Receiver(_) => quote!(&mut *__instance),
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
                let index = sides.iter().position(|(known, _)| known == name).map(Index::from);
                quote!(&mut __sides.#index)
            }
            Role::Subtask => quote!(__setup.subtask()),
            Role::Setup => quote!(__setup),
        });
        let path = &callback.path;
        let call = quote!(#path(#(#arguments),*));
        if !callback.fallible {
            return call;
        }
        let place = ends(&callback.output_syntax);
        let returned = Ident::new("__returned", place.0).into_token_stream();
        let boxed = call_at(place, quote!(#private::box_error), &returned);
        quote!(match #call { #returned => #boxed? })
    }

    fn record(&self, ty: &Type) -> TokenStream {
        self.bounds.checked(Need::Record, ty)
    }

    fn ports_arguments(&self) -> TokenStream {
        let private = self.options.private();
        quote!(__out: &mut #private::Output<Self::Out, __Next>, __sides: &mut #private::SideOutputs<Self>,)
    }

    fn shown_name(&self) -> String {
        self.options.name.as_ref().map_or_else(|| self.name.clone(), syn::LitStr::value)
    }

    fn hints(&self) -> TokenStream {
        let (private, name) = (self.options.private(), self.shown_name());
        let Options {
            uid, uid_hash, chain, parallelism, max_parallelism, slot_sharing_group, ..
        } = self.options;
        let fact = |value: TokenStream| {
            if value.is_empty() {
                quote!(#private::Fact::Unset)
            } else {
                quote!(#private::Fact::Is(#value))
            }
        };
        let chain = chain.iter();
        let facts = [
            quote!(#uid),
            quote!(#uid_hash),
            quote!(#(#private::ChainingStrategy::#chain)*),
            quote!(#parallelism),
            quote!(#max_parallelism),
            quote!(#slot_sharing_group),
        ];
        let [uid, uid_hash, chain, parallelism, max_parallelism, slot_sharing_group] =
            facts.map(fact);
        let must_chain = self.options.must_chain.is_some();
        quote! {
            #private::Hints {
                uid: #uid,
                uid_hash: #uid_hash,
                chain: #chain,
                must_chain: #must_chain,
                parallelism: #parallelism,
                max_parallelism: #max_parallelism,
                slot_sharing_group: #slot_sharing_group,
                ..#private::Hints::named(#name)
            }
        }
    }

    fn implement(&self, name: &TokenStream, items: &TokenStream) -> TokenStream {
        self.implement_for(&self.blueprint.ty, name, items)
    }

    fn implement_for_users(&self, name: &TokenStream, items: &TokenStream) -> TokenStream {
        self.implement_for(self.written.unwrap_or(&self.blueprint.ty), name, items)
    }

    fn implement_for(&self, ty: &Type, name: &TokenStream, items: &TokenStream) -> TokenStream {
        let (private, (generics, _, where_clause)) =
            (self.options.private(), self.bounds.generics.split_for_impl());
        quote! {
            #[doc(hidden)]
            #[automatically_derived]
            impl #generics #private::#name for #ty #where_clause { #items }
        }
    }
}

/// Whether a call may use up the subtask's parameters.
#[derive(Clone, Copy)]
pub enum Params {
    /// It is the only call.
    Move,
    /// There will be more.
    Lend,
}
