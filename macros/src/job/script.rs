//! Finds the *runs* in a job's body, which are consecutive stream calls in one method chain, and
//! attaches a probe to the type of each.
//!
//! A macro sees only the names of methods, so `iter.map(..)` counts as a run too. Its probe later
//! shows that its type is no stream.

use std::collections::HashMap;
use std::mem;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{Arm, Attribute, Block, Expr, ExprLit, ExprMethodCall, Lit, Local, Pat, PatIdent, Stmt};

use super::owned_key;
use crate::options::STRATEGIES;
use crate::syntax::{bare_expr, call_at, ends, mentions, some_or_none};

/// The methods that add a source, an operator or a sink.
const NODES: &[&str] = &[
    "source",
    "apply",
    "map",
    "filter",
    "filter_map",
    "flat_map",
    "reduce",
    "sink",
    "for_each",
    "event_time",
    "fold",
    "aggregate",
    "count",
    "max_set_by_key",
    "process",
    "join",
    "co_group",
    "interval_join",
    "left_interval_join",
    "right_interval_join",
    "full_interval_join",
    "as_of_join",
    "sort_by_time",
    "deduplicate",
    "top_n",
];
/// The methods that set the partitioner of an edge.
const PARTITIONERS: &[&str] = &[
    "forward",
    "rebalance",
    "rescale",
    "shuffle",
    "global",
    "broadcast",
    "partition_custom",
    "key_by",
    "key_with",
    "window_all",
];
/// The methods that continue a run without changing anything that the rules read.
const NEUTRAL: &[&str] = &[
    "window",
    "allowed_lateness",
    "trigger",
    "ignore_time",
    "in_flight",
    "unordered",
    "timeout",
    "retries",
    "cpu_millis",
    "memory_mib",
    "state_version",
    "migrate_state",
];
/// Each option's method, and its constant in the core crate.
const OPTIONS: &[(&str, &str)] = &[
    ("name", "NAME"),
    ("uid", "UID"),
    ("uid_hash", "UID_HASH"),
    ("chain", "CHAIN"),
    ("start_new_chain", "HEAD"),
    ("disable_chaining", "NEVER"),
    ("must_chain", "MUST_CHAIN"),
    ("parallelism", "PARALLELISM"),
    ("max_parallelism", "MAX_PARALLELISM"),
    ("slot_sharing_group", "GROUP"),
];

/// The counterpart of the core crate's `Run`, which documents the fields.
pub struct Run {
    pub root: Option<usize>,
    pub root_site: usize,
    pub calls: Vec<TokenStream>,
    pub end: End,
    pub scoped: bool,
    /// The index of its block in [`Script::blocks`].
    pub block: usize,
    pub jumps: usize,
    /// The run whose probe has this run's type. It is this run itself, unless that is only the use
    /// of a variable.
    pub probe: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Continued,
    Open,
    Settled,
    Closed,
}

#[derive(Default)]
pub struct Script {
    pub runs: Vec<Run>,
    /// The first and last token of each place that an error may point at.
    pub sites: Vec<(Span, Span)>,
    /// The range of the runs within each block and match arm.
    pub blocks: Vec<(usize, usize)>,
}

pub fn probe_name(run: usize) -> Ident {
    format_ident!("__probe{run}", span = Span::mixed_site())
}

impl Script {
    pub fn read(body: &mut Block, private: &TokenStream) -> Self {
        let mut reader = Reader {
            script: Self::default(),
            private,
            variables: HashMap::new(),
            block: 0,
            jumps: 0,
            scoped: false,
        };
        // A stream call at the very end lacks its `;`, since a job returns no stream. It gets no
        // probe, so that the compiler's own advice to add the `;` is not hidden.
        let tail = body.stmts.pop_if(
            |last| matches!(last, Stmt::Expr(Expr::MethodCall(call), None) if is_stream_call(call)),
        );
        reader.visit_block_mut(body);
        body.stmts.extend(tail);
        reader.script
    }
}

struct Reader<'a> {
    script: Script,
    private: &'a TokenStream,
    /// The variables in scope that certainly hold the result of a run.
    variables: HashMap<Ident, usize>,
    block: usize,
    jumps: usize,
    scoped: bool,
}

impl Reader<'_> {
    /// Reads `expr`, and returns the run that yields its value, if any. `end` says what becomes of
    /// that value.
    fn value(&mut self, expr: &mut Expr, end: End) -> Option<usize> {
        match expr {
            Expr::Group(group) => self.value(&mut group.expr, end),
            Expr::Paren(paren) => self.value(&mut paren.expr, end),
            Expr::Path(path) => {
                let run = *self.variables.get(path.path.get_ident()?)?;
                if end == End::Continued {
                    return Some(run);
                }
                let (probe, site) = (self.script.runs[run].probe, self.site(expr));
                Some(self.add(Some(run), site, Vec::new(), end, Some(probe)))
            }
            Expr::MethodCall(call) if is_stream_call(call) => {
                let mut calls = Vec::new();
                let (root, site) = self.calls(expr, &mut calls);
                Some(self.probe(expr, root, site, calls, end))
            }
            // A helper function may return a stream, so it gets a probe. A constructor such as
            // `Some(&x)` does not: wrapping it in a call would shorten the lifetime of its
            // temporaries.
            Expr::Call(call) if end != End::Continued && !is_constructor(&call.func) => {
                visit_mut::visit_expr_mut(self, expr);
                let site = self.site(expr);
                Some(self.probe(expr, None, site, Vec::new(), end))
            }
            _ => {
                self.visit_expr_mut(expr);
                None
            }
        }
    }

    /// Collects the stream calls that `expr` ends in, and returns the run and site before them.
    fn calls(&mut self, expr: &mut Expr, calls: &mut Vec<TokenStream>) -> (Option<usize>, usize) {
        let call = match expr {
            Expr::MethodCall(call) if is_stream_call(call) => call,
            _ => return (self.continued(expr), self.site(expr)),
        };
        let root = self.calls(&mut call.receiver, calls);
        owned_key::report(call);
        let (private, method) = (self.private, call.method.to_string());
        let kind = if let ("union" | "connect", Some(other)) = (&*method, call.args.first_mut()) {
            let other = some_or_none(self.continued(other));
            if method == "union" { quote!(Union(#other)) } else { quote!(Connect(#other)) }
        } else {
            self.arguments(call);
            match OPTIONS.iter().find(|(name, _)| *name == method) {
                Some((_, constant)) => {
                    let (constant, value) =
                        (format_ident!("{constant}"), literal(call.args.first(), private));
                    quote!(Set(#private::check::option::#constant, #private::check::Literal::#value))
                }
                None if NODES.contains(&&*method) => quote!(Node),
                None if PARTITIONERS.contains(&&*method) => quote!(Partition),
                None if method == "branch" => quote!(Fork),
                None => quote!(Neutral),
            }
        };
        let site = self.script.sites.len();
        self.script.sites.push((call.method.span(), call.paren_token.span.close()));
        calls.push(
            quote!(#private::check::MethodCall { kind: #private::check::CallKind::#kind, site: #site }),
        );
        root
    }

    fn continued(&mut self, expr: &mut Expr) -> Option<usize> {
        let run = self.value(expr, End::Continued)?;
        self.script.runs[run].end = End::Continued;
        Some(run)
    }

    /// Reads the arguments of a call. The closures of `scope` and `branch` run once, in place, so
    /// they are part of the job's body.
    fn arguments(&mut self, call: &mut ExprMethodCall) {
        let (is_scope, is_branch) = (call.method == "scope", call.method == "branch");
        for argument in &mut call.args {
            match argument {
                Expr::Closure(closure)
                    if (is_scope || is_branch) && closure.asyncness.is_none() =>
                {
                    let scoped = self.scoped;
                    self.scoped |= is_scope;
                    self.enclosed(|this| {
                        closure.inputs.iter_mut().for_each(|input| this.visit_pat_mut(input));
                        match &mut *closure.body {
                            Expr::Block(body) if is_branch => {
                                this.statements(&mut body.block, End::Closed);
                            }
                            body => {
                                _ = this
                                    .value(body, if is_branch { End::Closed } else { End::Open });
                            }
                        }
                    });
                    self.scoped = scoped;
                }
                _ => self.visit_expr_mut(argument),
            }
        }
    }

    fn probe(
        &mut self,
        expr: &mut Expr,
        root: Option<usize>,
        site: usize,
        calls: Vec<TokenStream>,
        end: End,
    ) -> usize {
        let run = self.add(root, site, calls, end, None);
        let (private, probe) = (self.private, probe_name(run));
        let arguments = quote! {
            #expr,
            #[allow(unreachable_code)]
            if false { #private::check::probe::never(); #probe } else { #private::check::probe::probe() }
        };
        *expr =
            Expr::Verbatim(call_at(ends(expr), quote!(#private::check::probe::tie), &arguments));
        run
    }

    fn add(
        &mut self,
        root: Option<usize>,
        root_site: usize,
        calls: Vec<TokenStream>,
        end: End,
        probe: Option<usize>,
    ) -> usize {
        let Self { script, scoped, block, jumps, .. } = self;
        let run = script.runs.len();
        if let Some(root) = root {
            script.runs[root].end = End::Continued;
        }
        let probe = probe.unwrap_or(run);
        script.runs.push(Run {
            root,
            root_site,
            calls,
            end,
            scoped: *scoped,
            block: *block,
            jumps: *jumps,
            probe,
        });
        run
    }

    fn site(&mut self, expr: &Expr) -> usize {
        self.script.sites.push(ends(expr));
        self.script.sites.len() - 1
    }

    /// Reads code that has variables of its own and may not run.
    fn enclosed(&mut self, read: impl FnOnce(&mut Self)) {
        let (block, variables) = (self.script.blocks.len(), self.variables.clone());
        self.script.blocks.push((self.script.runs.len(), 0));
        let outer = mem::replace(&mut self.block, block);
        read(self);
        self.script.blocks[block].1 = self.script.runs.len();
        (self.block, self.variables) = (outer, variables);
    }

    fn statements(&mut self, block: &mut Block, tail: End) {
        for statement in &mut block.stmts {
            match statement {
                _ if is_opaque(statement) => {
                    // A macro or a statement with attributes may shadow any variable that it names,
                    // and may return early.
                    let tokens = statement.to_token_stream();
                    self.variables
                        .retain(|name, _| !mentions(tokens.clone(), &|ident| ident == name));
                    self.jumps += 1;
                }
                Stmt::Local(local) => self.local(local),
                Stmt::Expr(expr @ Expr::MethodCall(_), Some(_)) => {
                    _ = self.value(expr, End::Closed);
                }
                Stmt::Expr(expr @ Expr::MethodCall(_), None) => _ = self.value(expr, tail),
                Stmt::Expr(expr, _) => self.visit_expr_mut(expr),
                Stmt::Item(_) | Stmt::Macro(_) => {}
            }
        }
    }

    fn local(&mut self, local: &mut Local) {
        let run = local.init.as_mut().and_then(|init| {
            let discarded =
                matches!(local.pat, Pat::Wild(_)) && matches!(*init.expr, Expr::MethodCall(_));
            let run = self.value(&mut init.expr, if discarded { End::Closed } else { End::Open });
            if let Some((_, otherwise)) = &mut init.diverge {
                self.visit_expr_mut(otherwise);
            }
            run
        });
        self.visit_pat_mut(&mut local.pat);
        if let (Some(run), Pat::Ident(PatIdent { ident, mutability: None, by_ref: None, .. })) =
            (run, &local.pat)
        {
            self.variables.insert(ident.clone(), run);
        }
    }
}

impl VisitMut for Reader<'_> {
    fn visit_block_mut(&mut self, block: &mut Block) {
        self.enclosed(|this| this.statements(block, End::Open));
    }

    fn visit_arm_mut(&mut self, arm: &mut Arm) {
        self.jumps += usize::from(matches!(*arm.body, Expr::Macro(_)));
        if !is_conditional(&arm.attrs) {
            self.enclosed(|this| visit_mut::visit_arm_mut(this, arm));
        }
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            // These bodies may run at any time or never, and must not capture a probe, so they are
            // skipped.
            Expr::Closure(_) | Expr::Async(_) | Expr::Const(_) => {}
            _ if starts_with_attribute(expr) => {}
            Expr::MethodCall(call) if is_stream_call(call) => _ = self.value(expr, End::Open),
            Expr::MethodCall(call) => {
                match &*call.method.to_string() {
                    "boxed" | "discard" => _ = self.value(&mut call.receiver, End::Closed),
                    "tee" => _ = self.value(&mut call.receiver, End::Settled),
                    _ => self.visit_expr_mut(&mut call.receiver),
                }
                self.arguments(call);
            }
            Expr::Return(_) | Expr::Break(_) | Expr::Continue(_) => {
                visit_mut::visit_expr_mut(self, expr);
                self.jumps += 1;
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_field_value_mut(&mut self, field: &mut syn::FieldValue) {
        if !is_conditional(&field.attrs) {
            self.visit_expr_mut(&mut field.expr);
        }
    }

    fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
        self.variables.remove(&binding.ident);
        visit_mut::visit_pat_ident_mut(self, binding);
    }

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}
}

fn is_stream_call(call: &ExprMethodCall) -> bool {
    let names =
        [NODES, PARTITIONERS, NEUTRAL, &["union", "connect", "branch"]].into_iter().flatten();
    call.attrs.is_empty()
        && names.chain(OPTIONS.iter().map(|(name, _)| name)).any(|name| call.method == name)
}

fn is_constructor(function: &Expr) -> bool {
    let Expr::Path(path) = bare_expr(function) else { return false };
    path.path
        .segments
        .last()
        .is_some_and(|last| last.ident.to_string().starts_with(char::is_uppercase))
}

/// Whether `cfg` may remove the code. It then gets no probe, whose type could not be inferred.
fn is_conditional(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|each| each.path().is_ident("cfg") || each.path().is_ident("cfg_attr"))
}

fn is_opaque(statement: &Stmt) -> bool {
    match statement {
        Stmt::Macro(_) | Stmt::Expr(Expr::Macro(_), _) => true,
        Stmt::Local(local) => is_conditional(&local.attrs),
        Stmt::Expr(expr, _) => starts_with_attribute(expr),
        Stmt::Item(_) => false,
    }
}

fn starts_with_attribute(expr: &Expr) -> bool {
    let first = expr.to_token_stream().into_iter().next();
    matches!(first, Some(proc_macro2::TokenTree::Punct(punct)) if punct.as_char() == '#')
}

fn literal(argument: Option<&Expr>, private: &TokenStream) -> TokenStream {
    match argument.map(bare_expr) {
        Some(Expr::Lit(ExprLit { lit: Lit::Str(text), .. })) => {
            let text = text.value();
            quote!(Str(#text))
        }
        Some(Expr::Lit(ExprLit { lit: Lit::Int(number), .. })) => {
            number.base10_parse::<u32>().map_or(quote!(Computed), |number| {
                let number = number as usize;
                quote!(Number(#number))
            })
        }
        Some(Expr::Path(path)) => match path.path.segments.last().map(|last| &last.ident) {
            Some(name) if STRATEGIES.iter().any(|known| name == known) => {
                quote!(Strategy(#private::ChainingStrategy::#name))
            }
            _ => quote!(Computed),
        },
        _ => quote!(Computed),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};
    use std::fs;
    use std::path::Path;

    use syn::{ImplItem, Item, Signature, TraitItem, Visibility};

    use super::*;

    /// The traits whose methods a job calls on its streams.
    const TRAITS: &[&str] = &["Stream", "Configure", "AsyncOptions"];

    /// Methods that the reader matches by name outside its tables.
    const SPECIAL: &[&str] =
        &["union", "connect", "branch", "scope", "boxed", "discard", "tee", "user_file"];

    /// Methods that end a run with [`End::Open`], which leaves the rules there to the planner.
    const UNFOLLOWED: &[&str] =
        &["drop_late", "drop_pending", "split_failed", "split_late", "split_sides"];

    /// Adds the public methods of streams in the source files at `path`, with their return types.
    fn read_api(path: &Path, api: &mut BTreeMap<String, TokenStream>) {
        if path.is_dir() {
            return fs::read_dir(path).unwrap().for_each(|it| read_api(&it.unwrap().path(), api));
        }
        let mut add = |signature: &Signature| {
            let name = signature.ident.to_string();
            if signature.receiver().is_some() && !name.starts_with("__") {
                api.insert(name, signature.output.to_token_stream());
            }
        };
        for item in syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap().items {
            match item {
                Item::Trait(item) if TRAITS.iter().any(|name| item.ident == name) => {
                    for member in &item.items {
                        // A method without a body is for implementors.
                        if let TraitItem::Fn(method) = member
                            && method.default.is_some()
                        {
                            add(&method.sig);
                        }
                    }
                }
                Item::Impl(item) => {
                    let is_env = crate::syntax::named(&item.self_ty, "Env").is_some();
                    for member in &item.items {
                        // Every method of a stream consumes it.
                        if let ImplItem::Fn(method) = member
                            && matches!(method.vis, Visibility::Public(_))
                            && let Some(receiver) = method.sig.receiver()
                            && (is_env || !receiver.to_token_stream().to_string().contains('&'))
                        {
                            add(&method.sig);
                        }
                    }
                }
                _ => {}
            }
        }
    }

    fn api() -> BTreeMap<String, TokenStream> {
        let mut api = BTreeMap::new();
        for path in ["../core/src/describe", "../runtime/src/asynchronous"] {
            read_api(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path), &mut api);
        }
        api
    }

    #[test]
    fn the_tables_have_each_method_of_the_stream_api_once() {
        let tables = [NODES, PARTITIONERS, NEUTRAL, SPECIAL, UNFOLLOWED].concat();
        let mut listed = BTreeSet::new();
        for name in tables.into_iter().chain(OPTIONS.iter().map(|&(name, _)| name)) {
            assert!(listed.insert(name.to_owned()), "`{name}` is in two tables");
        }
        let api = api().into_keys().collect();
        let (gone, new) = (&listed - &api, &api - &listed);
        assert!(
            gone.is_empty() && new.is_empty(),
            "not in the API: {gone:?}; in no table: {new:?}"
        );
    }

    #[test]
    fn each_option_has_the_constant_that_its_method_returns() {
        let api = api();
        for (method, constant) in OPTIONS.iter().filter(|(method, _)| *method != "name") {
            assert!(mentions(api[*method].clone(), &|ident| ident == constant), "{method}");
        }
    }
}
