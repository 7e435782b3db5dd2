//! Wraps a job's body in the code that makes the compiler check it.
//!
//! The check has to run under `cargo check`, and needs the inferred types of the streams.
//! `cargo check` skips inline `const` blocks, but it does evaluate a constant that is used as a
//! pattern. So the check is such a pattern, in a branch that never runs and that comes after the
//! body, where every type is known.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::Block;

use super::script::{Run, Script, probe_name};
use crate::syntax::{call_at, some_or_none};

pub fn instrument(
    mut body: Block,
    env: &Ident,
    settings: &TokenStream,
    private: &TokenStream,
) -> TokenStream {
    let env_escapes = escapes(env, body.to_token_stream());
    let script = Script::read(&mut body, private);
    let check = quote!(#private::check);
    let owners = (0..script.runs.len()).filter(|&run| script.runs[run].probe == run);
    let type_name = |run| format_ident!("__Stream{run}");
    let (probes, types): (Vec<_>, Vec<_>) =
        owners.map(|run| (probe_name(run), type_name(run))).unzip();
    let steps = script.runs.iter().map(|run| type_name(run.probe));
    let runs = script.runs.iter().map(|run| describe(run, &script, &check));
    let reports = script.sites.iter().enumerate().map(|(site, &at)| {
        let report = call_at(at, quote!(#check::Verdict::report), &quote!(&__verdict));
        quote!(::core::option::Option::Some(#site) => #report,)
    });
    quote! {
        #(let #probes = #check::probe::probe();)*
        if true #body else {
            #[allow(unused_imports)]
            use #check::probe::ProbeStream as _;
            // `Rules` is generic over a closure that returns the probes, rather than over the
            // streams themselves, whose long type names would fill the error message.
            struct Rules<__Job>(__Job);
            impl<__Job, #(#types: #check::Described),*> Rules<__Job>
            where
                __Job: ::core::ops::Fn() -> (#(#check::probe::Probe<#types>,)*),
            {
                const HOLD: #check::probe::Probe<__Job> = {
                    const __SCRIPT: #check::Script =
                        #check::Script { options: #settings, env_escapes: #env_escapes, runs: &[#(#runs),*] };
                    let __verdict = #check::replay(&__SCRIPT, &[#(#steps::STEP),*]);
                    match __verdict.site() {
                        #(#reports)*
                        _ => {}
                    }
                    #check::probe::probe()
                };
            }
            #[allow(unreachable_code)]
            {
                #check::probe::never();
                let __streams = (#((&#probes).__stream(),)*);
                match #check::probe::probe_of(&move || __streams) {
                    Rules::HOLD => #check::probe::never(),
                }
            }
        }
    }
}

fn describe(run: &Run, script: &Script, check: &TokenStream) -> TokenStream {
    let Run { root, root_site, calls, end, scoped, block, jumps, .. } = run;
    let (root, end, (first, past)) =
        (some_or_none(*root), format_ident!("{}", format!("{end:?}")), script.blocks[*block]);
    quote! {
        #check::Run {
            root: #root,
            root_site: #root_site,
            calls: &[#(#calls),*],
            end: #check::End::#end,
            scoped: #scoped,
            block: (#first, #past),
            jumps: #jumps,
        }
    }
}

/// Whether `tokens` use `env` for anything that could open a scope.
fn escapes(env: &Ident, tokens: TokenStream) -> bool {
    let tokens: Vec<_> = tokens.into_iter().collect();
    tokens.iter().enumerate().any(|(index, token)| match (token, &tokens[index + 1..]) {
        (TokenTree::Group(group), _) => escapes(env, group.stream()),
        (TokenTree::Ident(name), [TokenTree::Punct(dot), TokenTree::Ident(method), ..])
            if dot.as_char() == '.' =>
        {
            name == env && method != "source" && method != "user_file"
        }
        // Another `env`, as in `std::env::var` and `env!`.
        (TokenTree::Ident(_), [TokenTree::Punct(next), ..])
            if matches!(next.as_char(), ':' | '!') =>
        {
            false
        }
        (TokenTree::Ident(name), _) => name == env,
        _ => false,
    })
}
