//! The impls of an operator that has state, timers, a key or a context.

use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::{Attribute, Expr, LitInt, LitStr, Meta, Result, Token, Type, parenthesized};

use super::argument::Role;
use super::callback::Callback;
use super::implement::Target;
use super::model::{Operator, Ports};
use crate::diagnostic::error;
use crate::syntax::{bare, named};

/// One `#[state]` argument, or the timers of one clock.
#[derive(Clone)]
pub struct State {
    pub name: String,
    pub handle: Type,
    pub mutable: bool,
    pub keyed: bool,
    ttl: Option<Expr>,
    version: Option<LitInt>,
    /// Earlier versions, and their types.
    migrations: Vec<(LitInt, Type)>,
}

/// The names under which timers are among the state. No argument can have them.
pub const TIMERS: [&str; 2] = ["event_time timers", "processing_time timers"];

impl State {
    pub fn parse(marker: &Attribute, name: String, ty: &Type) -> Result<Self> {
        let Type::Reference(reference) = bare(ty) else {
            return Err(error(ty, "state is borrowed", "write it like `&mut Value<V>`"));
        };
        let handle = (*reference.elem).clone();
        let keyed = named(&handle, "Broadcast").or(named(&handle, "SubtaskList")).is_none();
        let mut state = Self {
            name,
            mutable: reference.mutability.is_some(),
            keyed,
            ..Self::timers(0, handle)
        };
        if !matches!(marker.meta, Meta::Path(_)) {
            marker.parse_nested_meta(|option| {
                if option.path.is_ident("name") {
                    state.name = option.value()?.parse::<LitStr>()?.value();
                } else if option.path.is_ident("ttl") && keyed {
                    state.ttl = Some(option.value()?.parse()?);
                } else if option.path.is_ident("version") {
                    state.version = Some(option.value()?.parse()?);
                } else if option.path.is_ident("from") {
                    let list;
                    parenthesized!(list in option.input);
                    state.migrations.extend(list.parse_terminated(migration, Token![,])?);
                } else {
                    let help = "the options are `name = \"..\"`, `version = 2`, `from(1 = Old)` \
                                and, for keyed state, `ttl = DAY`";
                    return Err(error(&option.path, "unknown option of `#[state]`", help));
                }
                Ok(())
            })?;
        }
        state.check_versions().map(|()| state)
    }

    fn check_versions(&self) -> Result<()> {
        let current: u32 = self.version.as_ref().map_or(Ok(1), LitInt::base10_parse)?;
        let mut seen = Vec::new();
        for (literal, _) in &self.migrations {
            let version: u32 = literal.base10_parse()?;
            if version >= current {
                let help = format!("give the new type `version = {}`", version.saturating_add(1));
                return Err(error(literal, "`from` takes an earlier version", help));
            }
            if seen.contains(&version) {
                return Err(error(literal, "this version has a type already", "give it once"));
            }
            seen.push(version);
        }
        Ok(())
    }

    /// `clock` is a place in [`TIMERS`].
    pub fn timers(clock: usize, handle: Type) -> Self {
        let (name, migrations) = (TIMERS[clock].to_owned(), Vec::new());
        Self { name, handle, mutable: true, keyed: true, ttl: None, version: None, migrations }
    }

    /// Adds this to `all`, where methods share state by its name.
    pub fn add_to(&self, all: &mut Vec<Self>) -> Result<()> {
        let Some(known) = all.iter_mut().find(|known| known.name == self.name) else {
            all.push(self.clone());
            return Ok(());
        };
        self.agree("ttl", &mut known.ttl, self.ttl.as_ref())?;
        self.agree("version", &mut known.version, self.version.as_ref())?;
        known.migrations.extend(self.migrations.iter().cloned());
        known.check_versions()
    }

    /// An option may stand on any of the arguments that share a state.
    fn agree<T: ToTokens + Clone>(
        &self,
        option: &str,
        known: &mut Option<T>,
        own: Option<&T>,
    ) -> Result<()> {
        let Some(own) = own else { return Ok(()) };
        let known = known.get_or_insert_with(|| own.clone());
        if quote!(#known).to_string() == quote!(#own).to_string() {
            return Ok(());
        }
        Err(error(
            own,
            format!("the state `{}` has another `{option}` already", self.name),
            "give it once",
        ))
    }

    /// The expression for its `Persist`.
    fn persisted(&self, all: &[Self], private: &TokenStream) -> TokenStream {
        let (name, part) = (&self.name, self.borrow(all));
        let version = self.version.as_ref().map_or(quote!(1), ToTokens::to_token_stream);
        let migrations = (self.migrations.iter())
            .map(|(version, old)| quote_spanned!(old.span()=> .migrating::<#old>(#version)));
        let label = quote!(#private::Label::new(#name, #version) #(#migrations)*);
        let ttl = some_or_none(self.ttl.as_ref().map(ToTokens::to_token_stream));
        if self.keyed {
            quote!(#private::state::persist::keyed(|__keyed: &mut Self::Keyed| #part, #label, #ttl))
        } else {
            quote!(#private::state::persist::shared(|__shared: &mut Self::Shared| #part, #label))
        }
    }

    /// The argument for it, from the variables of a destructured `Scope`.
    pub fn borrow(&self, all: &[Self]) -> TokenStream {
        let earlier = all
            .iter()
            .filter(|each| each.keyed == self.keyed)
            .take_while(|each| each.name != self.name);
        let (rests, list) = (
            earlier.map(|_| quote!(.1)),
            if self.keyed { quote!(__keyed) } else { quote!(__shared) },
        );
        quote!(&mut #list #(#rests)* .0)
    }
}

/// Reads `1 = Old`.
fn migration(input: ParseStream) -> Result<(LitInt, Type)> {
    let version = input.parse()?;
    input.parse::<Token![=]>()?;
    Ok((version, input.parse()?))
}

impl Callback {
    pub fn needs_key(&self) -> bool {
        self.roles()
            .any(|role| matches!(role, Role::Key(_) | Role::State(State { keyed: true, .. })))
    }
}

impl Target<'_> {
    /// The kind of a stateful operator, and its impls.
    pub fn stateful(&self, operator: &Operator, ports: &Ports) -> (TokenStream, TokenStream) {
        let private = self.options.private();
        let state = quote!(#private::state);
        let (generics, key) = self.with_key(ports);
        let (ty, (generics, _, where_clause)) = (&self.blueprint.ty, generics.split_for_impl());
        let ports_arguments = self.ports_arguments();
        let arguments = quote! {
            #state::Scope { key: __key, keyed: __keyed, shared: __shared, context: __context }: #state::Scope<'_, #key, Self>,
            #ports_arguments
        };
        let access = |by_key| if by_key { quote!(#state::ByKey) } else { quote!(#state::NoKey) };

        let inputs = operator.inputs.iter().zip(&ports.inputs).enumerate().map(
            |(position, (callback, input))| {
                let (position, access) =
                    (Literal::usize_unsuffixed(position), access(callback.needs_key()));
                let emit = self.emit(callback, ports);
                quote! {
                    #[doc(hidden)]
                    impl #generics #state::OnRecord<#key, #input, #position> for #ty #where_clause {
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
        let impls = quote! {
            #(#inputs)*

            #[doc(hidden)]
            impl #generics #state::Stateful<#key> for #ty #where_clause {
                #storage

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
    let persisted = all.iter().map(|each| each.persisted(all, private));
    let [keyed, shared] = [true, false].map(|keyed| {
        let handles = all.iter().filter(|each| each.keyed == keyed).map(|each| &each.handle);
        handles.rfold(quote!(()), |rest, handle| quote!((#handle, #rest)))
    });
    let ttls = all
        .iter()
        .filter(|each| each.keyed)
        .map(|each| some_or_none(each.ttl.as_ref().map(|ttl| quote!(#ttl))));
    let timers = TIMERS.map(|name| {
        some_or_none(all.iter().find(|each| each.name == name).map(|each| each.borrow(all)))
    });
    quote! {
        type Keyed = #keyed;
        type Shared = #shared;

        #[inline(always)]
        fn ttls() -> impl ::core::convert::AsRef<[::core::option::Option<::core::time::Duration>]> {
            [#(#ttls),*]
        }

        fn persisted() -> ::std::vec::Vec<#state::persist::Persisted<#key, Self::Keyed, Self::Shared>>
        where
            #key: #private::Key,
        {
            ::std::vec![#(#persisted),*]
        }

        #[inline(always)]
        fn timers(__keyed: &mut Self::Keyed) -> (
            ::core::option::Option<&mut #state::EventTimers>,
            ::core::option::Option<&mut #state::ProcessingTimers>,
        ) {
            (#(#timers),*)
        }
    }
}

fn some_or_none(value: Option<TokenStream>) -> TokenStream {
    value.map_or(
        quote!(::core::option::Option::None),
        |value| quote!(::core::option::Option::Some(#value)),
    )
}
