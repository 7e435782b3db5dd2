//! `#[state]` arguments and their options.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::{Attribute, Expr, LitInt, LitStr, Meta, Result, Token, Type, parenthesized};

use crate::diagnostic::error;
use crate::syntax::{bare, named};

/// One `#[state]` argument, or the timers of one clock.
#[derive(Clone)]
pub struct State {
    pub name: String,
    /// Whether `name` was given as an option.
    pub has_explicit_name: bool,
    pub handle: Type,
    pub mutable: bool,
    pub keyed: bool,
    pub ttl: Option<Box<Expr>>,
    /// The option `event_time`, which is the clock of the `ttl`.
    pub event_time: Option<Ident>,
    version: Option<LitInt>,
    /// Earlier versions, and their types.
    migrations: Vec<(LitInt, Type)>,
}

/// The names under which timers are among the state. No argument can have them.
pub const TIMERS: [&str; 2] = ["event_time timers", "processing_time timers"];

impl State {
    /// `name` is the argument's, unless that is a pattern.
    pub fn parse(marker: &Attribute, name: Option<String>, ty: &Type) -> Result<Self> {
        let Type::Reference(reference) = bare(ty) else {
            return Err(error(ty, "state is borrowed", "write it like `&mut Value<V>`"));
        };
        let handle = (*reference.elem).clone();
        let keyed = named(&handle, "Broadcast").or(named(&handle, "SubtaskList")).is_none();
        let mut state = Self {
            name: name.unwrap_or_default(),
            mutable: reference.mutability.is_some(),
            keyed,
            ..Self::timers(0, handle)
        };
        if !matches!(marker.meta, Meta::Path(_)) {
            let mut given = Vec::new();
            marker.parse_nested_meta(|option| {
                let name = option.path.get_ident().cloned();
                if given.contains(&name) && !option.path.is_ident("from") {
                    return Err(error(&option.path, "this option is given twice", "keep one"));
                }
                given.push(name);
                if option.path.is_ident("name") {
                    state.name = option.value()?.parse::<LitStr>()?.value();
                    state.has_explicit_name = true;
                } else if option.path.is_ident("ttl") && keyed {
                    state.ttl = Some(option.value()?.parse()?);
                } else if option.path.is_ident("event_time") && keyed {
                    state.event_time = option.path.get_ident().cloned();
                } else if option.path.is_ident("version") {
                    state.version = Some(option.value()?.parse()?);
                } else if option.path.is_ident("from") {
                    let list;
                    parenthesized!(list in option.input);
                    state.migrations.extend(list.parse_terminated(migration, Token![,])?);
                } else {
                    let help = "the options are `name = \"..\"`, `version = 2`, `from(1 = Old)` \
                                and, for keyed state, `ttl = DAY` and `event_time`";
                    return Err(error(&option.path, "unknown option of `#[state]`", help));
                }
                Ok(())
            })?;
        }
        if state.name.is_empty() || TIMERS.contains(&&*state.name) {
            let help = "name the argument, or write `#[state(name = \"..\")]` with another name";
            return Err(error(
                marker,
                "this state has no name of its own to be stored under",
                help,
            ));
        }
        if let (Some(option), None) = (&state.event_time, &state.ttl) {
            let help = "write `#[state(ttl = DAY, event_time)]`";
            return Err(error(
                option,
                "`event_time` is the clock of a `ttl`, and there is none",
                help,
            ));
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
        Self {
            name: TIMERS[clock].to_owned(),
            has_explicit_name: false,
            handle,
            mutable: true,
            keyed: true,
            ttl: None,
            event_time: None,
            version: None,
            migrations: Vec::new(),
        }
    }

    /// Adds this to `all`, where methods share state by its name.
    pub fn add_to(&self, all: &mut Vec<Self>) -> Result<()> {
        let Some(known) = all.iter_mut().find(|known| known.name == self.name) else {
            all.push(self.clone());
            return Ok(());
        };
        if let Some(ttl) = self.ttl.as_ref().filter(|_| known.ttl.is_some())
            && known.event_time.is_some() != self.event_time.is_some()
        {
            return Err(error(
                ttl,
                format!("the `ttl` of `{}` has another clock already", self.name),
                "give it once",
            ));
        }
        known.event_time = known.event_time.take().or(self.event_time.clone());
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

    /// The expression for its `Binding`.
    pub fn binding(&self, all: &[Self], private: &TokenStream) -> TokenStream {
        let (name, part) = (&self.name, self.borrow(all));
        let version = self.version.as_ref().map_or(quote!(1), ToTokens::to_token_stream);
        let migrations = (self.migrations.iter())
            .map(|(version, old)| quote_spanned!(old.span()=> .migrating::<#old>(#version)));
        let versioned = quote!(#private::VersionedName::new(#name, #version) #(#migrations)*);
        if self.keyed {
            let position = self.earlier(all).count();
            let ttl = quote!(__ttls.get(#position).copied().flatten());
            quote!(#private::state::Binding::handle(|__keyed: &mut Self::Keyed| #part, #versioned, #ttl))
        } else {
            quote!(#private::state::Binding::shared(|__shared: &mut Self::Shared| #part, #versioned))
        }
    }

    /// The states before it in its list of handles.
    fn earlier<'a>(&self, all: &'a [Self]) -> impl Iterator<Item = &'a Self> {
        all.iter().filter(|each| each.keyed == self.keyed).take_while(|each| each.name != self.name)
    }

    /// The argument for it, from the variables of a destructured `Scope`.
    pub fn borrow(&self, all: &[Self]) -> TokenStream {
        let earlier = self.earlier(all);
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
