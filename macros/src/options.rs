//! The options in the parentheses of either attribute.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Expr, ExprLit, Lit, LitBool, LitInt, LitStr, Result, Token};

use crate::diagnostic::{error, nearest, one_of};
use crate::syntax::bare_expr;

pub const STRATEGIES: &[&str] = &["ALWAYS", "HEAD", "NEVER", "HEAD_WITH_SOURCES"];

const MAX_KEY_GROUPS: usize = 1 << 15;

/// Which attribute is being parsed.
#[derive(Clone, Copy)]
pub enum Attribute {
    Operator,
    Job,
}

impl Attribute {
    fn options(self) -> &'static [&'static str] {
        match self {
            Self::Operator => &[
                "name",
                "uid",
                "uid_hash",
                "chain",
                "must_chain",
                "parallelism",
                "max_parallelism",
                "slot_sharing_group",
                "map",
                "crate",
            ],
            Self::Job => &["name", "parallelism", "max_parallelism", "chaining", "crate"],
        }
    }
}

/// The options that are valid. A faulty one is reported and left out, so that expansion can go on.
#[derive(Default)]
pub struct Options {
    pub name: Option<LitStr>,
    pub uid: Option<LitStr>,
    pub uid_hash: Option<LitStr>,
    pub chain: Option<Ident>,
    pub must_chain: Option<Ident>,
    pub parallelism: Option<Count>,
    pub max_parallelism: Option<Count>,
    pub slot_sharing_group: Option<LitStr>,
    pub map: Option<Ident>,
    pub chaining: Option<LitBool>,
    crate_path: Option<syn::Path>,
    pub errors: Vec<Error>,
}

/// A number, and the token that it was written as.
pub struct Count {
    pub value: usize,
    pub token: LitInt,
}

impl ToTokens for Count {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.value.to_tokens(tokens);
    }
}

impl Options {
    /// Parses the options of the item called `owner`.
    pub fn parse(tokens: TokenStream, attribute: Attribute, owner: &str) -> Self {
        let mut options = Self::default();
        let parser = |input: ParseStream<'_>| {
            let mut seen = Vec::new();
            while !input.is_empty() {
                let (key, value) = parse_option(input)?;
                let set = if seen.contains(&key) {
                    Err(error(&key, format!("`{key}` is given twice"), "keep one of them"))
                } else {
                    options.set(&key, value.as_ref(), attribute, owner)
                };
                options.errors.extend(set.err());
                seen.push(key);
            }
            Ok(())
        };
        let parsed = parser.parse2(tokens);
        options.errors.extend(parsed.err());
        options.check_together(owner);
        options
    }

    /// The path of the hidden module that expansions use.
    pub fn private(&self) -> TokenStream {
        if let Some(path) = &self.crate_path {
            quote!(#path::__private)
        } else {
            quote!(::chainfuse::__private)
        }
    }

    pub fn compile_errors(&self) -> TokenStream {
        self.errors.iter().map(Error::to_compile_error).collect()
    }

    fn set(
        &mut self,
        key: &Ident,
        value: Option<&Expr>,
        attribute: Attribute,
        owner: &str,
    ) -> Result<()> {
        let name = key.to_string();
        if !attribute.options().contains(&name.as_str()) {
            return Err(unknown_option(key, attribute));
        }
        match name.as_str() {
            "name" => self.name = Some(name_of(text(key, value)?, owner)?),
            "uid" => self.uid = Some(uid(text(key, value)?, owner)?),
            "uid_hash" => self.uid_hash = Some(uid_hash(text(key, value)?, owner)?),
            "slot_sharing_group" => self.slot_sharing_group = Some(text(key, value)?),
            "chain" => self.chain = Some(strategy(key, value)?),
            "parallelism" => self.parallelism = Some(parallelism(count(key, value)?, owner)?),
            "max_parallelism" => self.max_parallelism = Some(maximum(count(key, value)?, owner)?),
            "must_chain" => self.must_chain = Some(flag(key, value)?),
            "map" => self.map = Some(flag(key, value)?),
            "chaining" => self.chaining = Some(switch(key, value)?),
            _ => self.crate_path = Some(path(key, value)?),
        }
        Ok(())
    }

    fn check_together(&mut self, owner: &str) {
        let max = self.max_parallelism.as_ref().map_or(usize::MAX, |max| max.value);
        if let Some(Count { value, token }) = self.parallelism.take_if(|count| count.value > max) {
            self.errors.push(error(
                token,
                format!("`{owner}` has parallelism {value}, above its `max_parallelism` of {max}"),
                "lower the parallelism or raise the maximum",
            ));
        }
        if let Some(chain) =
            self.chain.as_ref().filter(|&chain| chain == "HEAD" || chain == "NEVER")
            && let Some(must_chain) = self.must_chain.take()
        {
            self.errors.push(error(
                must_chain,
                format!("`{owner}` must chain to its input, but `{owner}` has `chain = {chain}`"),
                format!("give `{owner}` `chain = ALWAYS`, or remove `must_chain`"),
            ));
        }
    }

    /// Refuses what makes no sense on a source. One that is not `parallel` runs once.
    pub fn check_source(&mut self, owner: &str, parallel: bool) {
        if let Some(must_chain) = self.must_chain.take() {
            self.errors.push(error(
                must_chain,
                format!("`{owner}` is a source, so it has no input to chain to"),
                "put `must_chain` on the operator that reads it",
            ));
        }
        if let Some(chain) = self.chain.take_if(|chain| chain == "HEAD_WITH_SOURCES") {
            self.errors.push(error(
                chain,
                format!("`{owner}` is a source, so it cannot have `chain = HEAD_WITH_SOURCES`"),
                "put that on the operator that reads it",
            ));
        }
        if let Some(Count { value, token }) = self.parallelism.take_if(|n| !parallel && n.value > 1)
        {
            self.errors.push(error(
                token,
                format!("`{owner}` has parallelism {value}, but only one subtask can read this source"),
                "take a `Subtask` argument and yield that subtask's share, or remove its `parallelism`",
            ));
        }
    }
}

fn parse_option(input: ParseStream<'_>) -> Result<(Ident, Option<Expr>)> {
    let expected = "expected an option, such as `name = \"parse\"`";
    let key = input.call(Ident::parse_any).map_err(|cause| Error::new(cause.span(), expected))?;
    let value = input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?;
    if !input.is_empty() && input.parse::<Token![,]>().is_err() {
        return Err(
            input.error("expected `,`\nhelp: write options as `key = value`, with commas between")
        );
    }
    Ok((key, value))
}

fn unknown_option(key: &Ident, attribute: Attribute) -> Error {
    let (name, known) = (key.to_string(), attribute.options());
    let help = match (attribute, nearest(&name, known)) {
        (Attribute::Operator, _) if STRATEGIES.contains(&name.as_str()) => {
            format!("write `chain = {name}`")
        }
        (_, Some(option)) => format!("did you mean `{option}`?"),
        (_, None) => format!("the options are {}", one_of(known)),
    };
    error(key, format!("unknown option `{key}`"), help)
}

fn literal(value: Option<&Expr>) -> Option<&Lit> {
    match bare_expr(value?) {
        Expr::Lit(ExprLit { lit, .. }) => Some(lit),
        _ => None,
    }
}

fn wrong_value(key: &Ident, value: Option<&Expr>, expected: &str, example: &str) -> Error {
    let place = value.map_or_else(|| key.to_token_stream(), ToTokens::to_token_stream);
    error(place, format!("`{key}` takes {expected}"), format!("write it like `{key} = {example}`"))
}

fn text(key: &Ident, value: Option<&Expr>) -> Result<LitStr> {
    match literal(value) {
        Some(Lit::Str(text)) => Ok(text.clone()),
        _ => Err(wrong_value(key, value, "a string literal", "\"orders\"")),
    }
}

fn count(key: &Ident, value: Option<&Expr>) -> Result<Count> {
    match literal(value) {
        Some(Lit::Int(token)) => {
            token.base10_parse().map(|value| Count { value, token: token.clone() }).ok()
        }
        _ => None,
    }
    .ok_or_else(|| wrong_value(key, value, "a positive integer literal", "4"))
}

fn switch(key: &Ident, value: Option<&Expr>) -> Result<LitBool> {
    match literal(value) {
        Some(Lit::Bool(switch)) => Ok(switch.clone()),
        _ => Err(wrong_value(key, value, "`true` or `false`", "false")),
    }
}

fn path(key: &Ident, value: Option<&Expr>) -> Result<syn::Path> {
    match value.map(bare_expr) {
        Some(Expr::Path(path)) => Ok(path.path.clone()),
        _ => Err(wrong_value(key, value, "a path without quotes", "::streams")),
    }
}

fn flag(key: &Ident, value: Option<&Expr>) -> Result<Ident> {
    match value {
        None => Ok(key.clone()),
        Some(value) => Err(error(
            value,
            format!("`{key}` takes no value"),
            format!("write just `{key}`, or leave it out"),
        )),
    }
}

fn strategy(key: &Ident, value: Option<&Expr>) -> Result<Ident> {
    let (written, quoted) = match (value.map(bare_expr), literal(value)) {
        (Some(Expr::Path(path)), _) => match path.path.segments.last().map(|last| &last.ident) {
            Some(name) if STRATEGIES.iter().any(|known| name == known) => return Ok(name.clone()),
            name => (name.map(Ident::to_string).unwrap_or_default(), false),
        },
        (_, Some(Lit::Str(text))) => (text.value(), true),
        _ => return Err(wrong_value(key, value, &one_of(STRATEGIES), "HEAD")),
    };
    let message = if quoted {
        "a chaining strategy is written without quotes".to_owned()
    } else {
        format!("unknown chaining strategy `{written}`")
    };
    let all = one_of(STRATEGIES);
    Err(match nearest(&written, STRATEGIES) {
        Some(strategy) => {
            error(value, message, format!("did you mean `{strategy}`? A strategy is {all}"))
        }
        None => error(value, message, format!("use {all}")),
    })
}

fn name_of(name: LitStr, owner: &str) -> Result<LitStr> {
    if name.value().is_empty() {
        return Err(error(
            name,
            format!("`{owner}` has an empty `name`"),
            "write a name, or remove the option",
        ));
    }
    Ok(name)
}

fn uid(uid: LitStr, owner: &str) -> Result<LitStr> {
    if uid.value().is_empty() {
        let help = "give it a name that will not change, or remove it";
        return Err(error(uid, format!("`{owner}` has an empty `uid`"), help));
    }
    Ok(uid)
}

fn uid_hash(hash: LitStr, owner: &str) -> Result<LitStr> {
    let digits = hash.value();
    if digits.len() != 32 || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        let message = format!("the `uid_hash` of `{owner}` is not 32 hex digits: \"{digits}\"");
        return Err(error(hash, message, "copy the operator's id from `plan`"));
    }
    Ok(hash)
}

fn parallelism(count: Count, owner: &str) -> Result<Count> {
    if count.value == 0 {
        return Err(error(count.token, format!("`{owner}` has parallelism 0"), "use 1 or more"));
    }
    Ok(count)
}

fn maximum(count: Count, owner: &str) -> Result<Count> {
    if !(1..=MAX_KEY_GROUPS).contains(&count.value) {
        let message = format!("`{owner}` has `max_parallelism` {}", count.value);
        return Err(error(count.token, message, format!("use a value from 1 to {MAX_KEY_GROUPS}")));
    }
    Ok(count)
}
