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
            Self::Job => &["name", "parallelism", "max_parallelism", "chaining", "mode", "crate"],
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
    /// A variant of `Mode`.
    pub mode: Option<Ident>,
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
            "mode" => self.mode = Some(mode(key, value)?),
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

    /// Refuses the options that a source cannot have. A source that is not `parallel` has one
    /// subtask.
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
    let at = value.map_or_else(|| key.to_token_stream(), ToTokens::to_token_stream);
    error(at, format!("`{key}` takes {expected}"), format!("write it like `{key} = {example}`"))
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

/// A mode may be written as the flag has it, as a strategy is, or as the variant.
fn mode(key: &Ident, value: Option<&Expr>) -> Result<Ident> {
    let written = match (value.map(bare_expr), literal(value)) {
        (Some(Expr::Path(path)), _) => path.path.segments.last().map(|last| last.ident.to_string()),
        (_, Some(Lit::Str(text))) => Some(text.value()),
        _ => None,
    };
    let is_written = |mode: &&str| written.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(mode));
    let mode = ["Streaming", "Batch"].into_iter().find(is_written);
    mode.map(|mode| Ident::new(mode, key.span()))
        .ok_or_else(|| wrong_value(key, value, "`streaming` or `batch`", "batch"))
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

/// The attributes apply some rules of planning themselves, to underline the very option and to
/// refuse an operator that no job uses. A proc macro cannot call the core crate's `const` rules
/// without building that crate twice, so these tests keep the two statements equal.
#[cfg(test)]
mod tests {
    use chainfuse::__private::plan::{Input, NodeKind, Plan, Settings, Topology, Transformation};
    use chainfuse::ChainingStrategy::{self, ALWAYS, HEAD, HEAD_WITH_SOURCES, NEVER};

    use super::*;

    const ALL_STRATEGIES: [ChainingStrategy; 4] = [ALWAYS, HEAD, NEVER, HEAD_WITH_SOURCES];

    #[derive(Debug, Clone, Copy, PartialEq)]
    enum Kind {
        Operator,
        SerialSource,
        ParallelSource,
    }

    /// Each option as its key and its value, which is empty for a flag.
    type Written<'a> = [(&'a str, &'a str)];

    fn attribute_errors(kind: Kind, written: &Written<'_>) -> Vec<String> {
        let option = |&(key, value): &(&str, &str)| match key {
            "must_chain" => format!("{key},"),
            "uid" | "uid_hash" => format!("{key} = {value:?},"),
            _ => format!("{key} = {value},"),
        };
        let tokens = written.iter().map(option).collect::<String>().parse().unwrap();
        let mut options = Options::parse(tokens, Attribute::Operator, "node");
        if kind != Kind::Operator {
            options.check_source("node", kind == Kind::ParallelSource);
        }
        options.errors.iter().map(Error::to_string).collect()
    }

    /// Plans the node in a job that adds no obstacle: between a source and a sink like itself.
    fn planner_error(kind: Kind, written: &Written<'_>) -> Option<String> {
        let mut topology = Topology::new("job");
        let mut node = Transformation::new(NodeKind::Source, "node");
        node.parallel = kind != Kind::SerialSource;
        if kind == Kind::Operator {
            let input = topology.add(Transformation::new(NodeKind::Source, "input"));
            (node.kind, node.inputs) = (NodeKind::Operator, vec![vec![Input::new(input)]]);
        }
        for &(key, value) in written {
            let options = &mut node.options;
            match key {
                "uid" => options.uid = Some(value.to_owned()),
                "uid_hash" => options.uid_hash = Some(value.to_owned()),
                "chain" => options.chain = ALL_STRATEGIES.into_iter().find(|it| it.name() == value),
                "parallelism" => options.parallelism = value.parse().ok(),
                "max_parallelism" => options.max_parallelism = value.parse().ok(),
                _ => options.must_chain = true,
            }
        }
        let mut settings = Settings::default();
        settings.parallelism = node.options.parallelism.unwrap_or(1).max(1);
        let mut sink = Transformation::new(NodeKind::Sink, "sink");
        sink.inputs = vec![vec![Input::new(topology.add(node))]];
        topology.add(sink);
        Plan::new(topology, settings).err().map(|error| error.to_string())
    }

    #[test]
    fn the_strategies_are_those_of_the_planner() {
        assert_eq!(STRATEGIES, ALL_STRATEGIES.map(ChainingStrategy::name));
    }

    #[test]
    fn the_attribute_refuses_the_options_that_the_planner_refuses() {
        let hashes = ["aB".repeat(16), "a".repeat(31), "a".repeat(33), "g".repeat(32)];
        let choices: [(_, &[&str]); 6] = [
            ("uid", &["", "a"]),
            ("uid_hash", &hashes.each_ref().map(String::as_str)),
            ("chain", STRATEGIES),
            ("must_chain", &[""]),
            ("parallelism", &["0", "1", "2", "3"]),
            ("max_parallelism", &["0", "2", "32768", "32769"]),
        ];
        let mut combinations = vec![Vec::new()];
        for (key, values) in choices {
            for without in combinations.clone() {
                combinations.extend(values.iter().map(|&it| [&without[..], &[(key, it)]].concat()));
            }
        }
        for kind in [Kind::Operator, Kind::SerialSource, Kind::ParallelSource] {
            for written in &combinations {
                let (own, planned) =
                    (attribute_errors(kind, written), planner_error(kind, written));
                assert_eq!(own.is_empty(), planned.is_none(), "{written:?}: {own:?}, {planned:?}");
            }
        }
    }

    #[test]
    fn the_attribute_uses_the_words_of_the_planner() {
        let cases: [(_, &Written<'_>); 11] = [
            (Kind::Operator, &[("uid", "")]),
            (Kind::Operator, &[("uid_hash", "abc")]),
            (Kind::Operator, &[("parallelism", "0")]),
            (Kind::Operator, &[("max_parallelism", "0")]),
            (Kind::Operator, &[("max_parallelism", "32769")]),
            (Kind::Operator, &[("parallelism", "8"), ("max_parallelism", "4")]),
            (Kind::Operator, &[("chain", "HEAD"), ("must_chain", "")]),
            (Kind::Operator, &[("chain", "NEVER"), ("must_chain", "")]),
            (Kind::ParallelSource, &[("must_chain", "")]),
            (Kind::ParallelSource, &[("chain", "HEAD_WITH_SOURCES")]),
            (Kind::SerialSource, &[("parallelism", "2")]),
        ];
        for (kind, written) in cases {
            // Only the planner knows the input, and only the attribute that the source is a function.
            let own = (attribute_errors(kind, written).concat().replace("its input", "`input`"))
                .replace("take a `Subtask` argument and yield that subtask's share, or ", "");
            let planned = planner_error(kind, written).unwrap();
            assert_eq!(Some(&*own), planned.split("\n\n").next());
        }
    }
}
