//! The trait impls that make a type an operator.

use proc_macro2::{Literal, TokenStream};
use quote::quote;
use syn::{Generics, Type, parse_quote};

use super::argument::{Role, Taken};
use super::bounds::Need;
use super::callback::{Callback, Returned};
use super::model::{Kind, Operator, Ports};
use super::target::{Params, Target};
use crate::options::Options;
use crate::syntax::{call_at, ends};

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
        let accepted = if inputs.len() > 1 { quote!((#(#inputs),*)) } else { quote!(#input) };
        let (kind, methods) = match ports.kind {
            Kind::Sink => {
                return [self.logic(operator, ports, instance), self.sink(operator, ports)]
                    .into_iter()
                    .collect();
            }
            Kind::Reduce => (quote!(Reducing), self.reduce(first, input)),
            Kind::PerRecord => {
                (quote!(PerRecord), process.chain(self.fallible(first, input, ports)).collect())
            }
            Kind::ManyInputs => (quote!(ManyInputs), process.collect()),
            Kind::WholeWindow => (quote!(WholeWindow), self.whole_window(first, input, ports)),
            Kind::Async => {
                let (call, sink) = (
                    self.asynchronous(first, input),
                    ports.is_async_sink.then(|| self.sink(operator, ports)),
                );
                (quote!(Asynchronous), quote!(#call #sink))
            }
            Kind::Stateful => self.stateful(operator, ports),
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
        let (item, records) = (self.record(item), self.invoke(callback, None, Params::Move));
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
            const REPLAYS: ::core::primitive::bool = false;
            const HINTS: #private::Hints<'static> = #hints;

            fn splits(&self, __subtasks: ::core::primitive::usize) -> #private::Result<::std::vec::Vec<()>> {
                ::core::result::Result::Ok(::std::vec![(); __subtasks])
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
        let finish = operator
            .finish
            .as_ref()
            .filter(|_| !matches!(ports.kind, Kind::Sink | Kind::Stateful))
            .map(|finish| {
                let emit = self.emit(finish, ports);
                quote! {
                    fn finish<__Next: #private::Stage<In = Self::Out>>(
                        mut __call: #private::Call<'_, Self, __Next>,
                    ) -> #private::Result<()> {
                        __call.at(#private::Timestamp::MAX);
                        let #private::Call { instance: __instance, out: __out, sides: __sides } = __call;
                        #emit
                        ::core::result::Result::Ok(())
                    }
                }
            });
        let close = operator.close.as_ref().map(|close| {
            let close = self.invoke(close, None, Params::Lend);
            quote! {
                fn close(__instance: Self::Instance) -> #private::Result<()> {
                    // Behind a box, the instance can be borrowed as elsewhere, or moved out.
                    let mut __instance = ::std::boxed::Box::new(__instance);
                    #close;
                    ::core::result::Result::Ok(())
                }
            }
        });
        let broadcast =
            (0..operator.inputs.len()).filter(|&input| operator.inputs[input].broadcast);
        let event_time =
            operator.timers[0].is_some() || ports.states.iter().any(|it| it.event_time.is_some());
        let has_hooks = finish.is_some() || close.is_some();
        let items = quote! {
            type Out = #out;
            type Sides = (#(#side_records,)*);
            type Instance = #instance;
            const NEEDS: #private::Needs = #private::Needs { broadcast_inputs: &[#(#broadcast),*], event_time: #event_time };
            const HINTS: #private::Hints<'static> = #hints;
            const SIDE_NAMES: &'static [&'static ::core::primitive::str] = &[#(#side_names),*];
            const HAS_HOOKS: ::core::primitive::bool = #has_hooks;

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
        let call = self.invoke(callback, Some(ports), Params::Lend);
        // Only the general loop handles errors, and tells side outputs the time.
        let body = match (
            callback.returned(),
            callback.fallible || callback.sides().next().is_some(),
        ) {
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
                    #private::bulk::flat_map::<Self::Sides, _, _, _, _>(__chunk, __out, __sides, #[inline(always)] |__record, __out, __sides| {
                        #emit
                        ::core::result::Result::Ok(())
                    })
                }
            }
        };
        let position = Literal::usize_unsuffixed(position);
        let items = quote! {
            #[inline]
            fn process<__Next: #private::Stage<In = Self::Out>>(
                #private::Call { instance: __instance, out: __out, sides: __sides }: #private::Call<'_, Self, __Next>,
                __chunk: &mut #private::Chunk<#input>,
            ) -> #private::Result<()> {
                #body
            }
        };
        self.implement(&quote!(Process<#input, #position>), &items)
    }

    fn reduce(&self, callback: &Callback, record: &Type) -> TokenStream {
        let private = self.options.private();
        let call = self.invoke(callback, None, Params::Lend);
        let items = quote! {
            #[inline]
            fn reduce(__instance: &mut Self::Instance, __total: &mut #record, __record: #record) -> #private::Result<()> {
                #call;
                ::core::result::Result::Ok(())
            }
        };
        self.implement(&quote!(Reduce<#record>), &items)
    }

    fn whole_window(&self, callback: &Callback, record: &Type, ports: &Ports) -> TokenStream {
        let (private, emit) = (self.options.private(), self.emit(callback, ports));
        let (generics, key) = self.with_key(ports);
        let (ty, (generics, _, where_clause)) = (&self.blueprint.ty, generics.split_for_impl());
        quote! {
            #[doc(hidden)]
            impl #generics #private::WholeWindowFn<#record, #key> for #ty #where_clause {
                fn call(
                    __instance: &mut Self::Instance,
                    __key: &#key,
                    __window: #private::Window,
                    __record: ::std::vec::Vec<#record>,
                    __out: &mut impl #private::Emit<Self::Out>,
                ) -> #private::Result<()> {
                    let __key = ::core::option::Option::Some(__key);
                    #emit
                    ::core::result::Result::Ok(())
                }
            }
        }
    }

    fn asynchronous(&self, callback: &Callback, record: &Type) -> TokenStream {
        let (private, call) = (self.options.private(), self.invoke(callback, None, Params::Lend));
        let result = match callback.returned() {
            Returned::Nothing => quote!({ #call; ::core::option::Option::None }),
            Returned::Optional(_) => call,
            _ => quote!(::core::option::Option::Some(#call)),
        };
        let items = quote! {
            async fn call(__instance: &Self::Instance, __record: &#record) -> #private::Result<::core::option::Option<Self::Out>> {
                ::core::result::Result::Ok(#result)
            }
        };
        self.implement(&quote!(AsyncCall<#record>), &items)
    }

    /// What `split_failed` needs, if the operator's input outlives its error.
    fn fallible(&self, callback: &Callback, record: &Type, ports: &Ports) -> Option<TokenStream> {
        let borrows = callback.records().iter().all(|record| record.taken == Taken::Borrowed);
        if !(callback.fallible && borrows && ports.sides.is_empty()) {
            return None;
        }
        let (private, call) = (self.options.private(), self.invoke(callback, None, Params::Lend));
        let (work, emit) = match callback.returned() {
            Returned::Verdict => {
                (call, quote!(if __keep { #private::Emit::emit(__out, __record); }))
            }
            _ => (self.emit(callback, ports), quote!()),
        };
        let items = quote! {
            fn attempt<__Next: #private::Stage<In = Self::Out>>(
                __instance: &mut Self::Instance,
                __record: #record,
                __out: &mut #private::Output<Self::Out, __Next>,
            ) -> #private::Result<(), (#record, #private::BoxError)> {
                match (|| -> #private::Result<_> { ::core::result::Result::Ok({ #work }) })() {
                    ::core::result::Result::Ok(__keep) => ::core::result::Result::Ok({ #emit }),
                    ::core::result::Result::Err(__error) => ::core::result::Result::Err((__record, __error)),
                }
            }
        };
        let record = self.record(record);
        let catching = quote! {
            type Catching = #private::Catching<Self, #record>;

            fn catching(self) -> Self::Catching {
                #private::Catching::new(self)
            }
        };
        Some(
            [
                self.implement(&quote!(TryProcess<#record>), &items),
                self.implement(&quote!(Fallible<#record>), &catching),
            ]
            .into_iter()
            .collect(),
        )
    }

    fn sink(&self, operator: &Operator, ports: &Ports) -> TokenStream {
        let (private, name, record) = (self.options.private(), self.shown_name(), &ports.inputs[0]);
        let mut consume = self.invoke(&operator.inputs[0], None, Params::Lend);
        if operator.inputs[0].asynchronous.is_some() {
            consume =
                quote!(#private::block_on(async { #consume; #private::Result::<()>::Ok(()) })?);
        }
        let [flush, finish] = [&operator.flush, &operator.finish].map(|hook| {
            hook.as_ref().map(|hook| self.invoke(hook, None, Params::Lend)).into_iter()
        });
        let consume = quote! {
            #[inline]
            fn consume(__instance: &mut Self::Instance, __record: #record) -> #private::Result<()> {
                #consume;
                ::core::result::Result::Ok(())
            }

            fn flush_writes(__instance: &mut Self::Instance) -> #private::Result<()> {
                #(#flush;)*
                ::core::result::Result::Ok(())
            }

            fn finish_writes(__instance: &mut Self::Instance) -> #private::Result<()> {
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
        let mut writer = quote!(#private::FunctionWriter<#ty>);
        let mut open = quote!(::core::result::Result::Ok(#private::FunctionWriter::new(#open)));
        if ports.is_async_sink {
            (writer, open) = (
                quote!(#private::AsyncWriter<#writer>),
                quote!(#private::AsyncWriter::open(|| #open)),
            );
        }
        let sink = quote! {
            type Writer = #writer;
            const NAME: &'static ::core::primitive::str = #name;
            const HINTS: #private::Hints<'static> = <#ty as #private::Logic>::HINTS;

            fn open(self, __setup: &#private::Setup) -> #private::Result<#writer> {
                #open
            }
        };
        let consume = self.implement(&quote!(Consume<#record>), &consume);
        let sink = self.implement_for_users(&quote!(Sink<#record>), &sink);
        quote!(#consume #sink)
    }

    /// The generics of an impl over keys, and the key: that of `#[key]`, or else any.
    pub fn with_key(&self, ports: &Ports) -> (Generics, Type) {
        let mut generics = self.bounds.generics.clone();
        let key = ports.key.clone().unwrap_or_else(|| {
            generics.params.push(parse_quote!(__Key));
            parse_quote!(__Key)
        });
        (generics, key)
    }

    fn record(&self, ty: &Type) -> TokenStream {
        self.bounds.checked(Need::Record, ty)
    }

    pub fn ports_arguments(&self) -> TokenStream {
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
