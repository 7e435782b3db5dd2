//! `#[job]`: registers a function, and has the compiler check its streams.

mod check;
mod owned_key;
mod script;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{
    FnArg, Item, ItemFn, Meta, Pat, Result, ReturnType, Safety, Signature, Type, parse_quote,
};

use crate::diagnostic::error;
use crate::options::{Attribute, Options};
use crate::syntax::{bare, call_at, ends, named, respan, some_or_none};

const SHAPE: &str =
    "a job is `fn(env: &Env)` or `fn(env: &Env, args: Args)`, where `Args` derives `clap::Args`";

pub fn expand(options: TokenStream, tokens: TokenStream) -> TokenStream {
    let mut function = match syn::parse2(tokens.clone()) {
        Ok(Item::Fn(function)) => function,
        Ok(_) => {
            let error = error(TokenStream::new(), "`#[job]` goes on a function", SHAPE)
                .into_compile_error();
            return quote!(#error #tokens);
        }
        // The compiler reports a syntax error better, and has done so already.
        Err(_) => return tokens,
    };
    let options = Options::parse(options, Attribute::Job, &function.sig.ident.unraw().to_string());
    let errors = options.compile_errors();
    let env = match validate(&mut function.sig) {
        Ok(env) => env,
        Err(error) => {
            let error = error.into_compile_error();
            return quote!(#errors #error #[allow(dead_code)] #function);
        }
    };
    let registration = registration(&function, &options);
    let (private, settings) = (options.private(), settings(&options));
    let body = check::instrument(*function.block, &env, &settings, &private);
    function.block = parse_quote!({
        #private::Env::__declare(#env, #settings);
        #body
    });
    function.attrs.insert(0, parse_quote!(#[allow(clippy::needless_pass_by_value)]));
    quote!(#errors #function #registration)
}

/// Checks the signature, and returns the name of its `&Env`, giving it one if need be.
fn validate(signature: &mut Signature) -> Result<Ident> {
    let name = &signature.ident;
    if let Some(token) = &signature.asyncness {
        return Err(error(
            token,
            format!("the job `{name}` cannot be `async`"),
            "it only describes streams; remove `async`",
        ));
    }
    if let Safety::Unsafe(token) = &signature.safety {
        return Err(error(token, format!("the job `{name}` cannot be `unsafe` to call"), SHAPE));
    }
    let generics = &signature.generics;
    if generics.type_params().count() + generics.const_params().count() > 0 {
        let help = "call a generic helper from a job that is not";
        return Err(error(generics, format!("the job `{name}` cannot be generic"), help));
    }
    if let Some(extra) = signature.inputs.iter().nth(2) {
        return Err(error(extra, format!("the job `{name}` has too many arguments"), SHAPE));
    }
    if let Some(flags) =
        flags_type(signature).filter(|ty| !matches!(bare(ty), Type::Path(_) | Type::Tuple(_)))
    {
        return Err(error(
            flags,
            format!("the job `{name}` takes its flags as a struct, by value"),
            SHAPE,
        ));
    }
    let no_env =
        |at: &dyn ToTokens| error(at, format!("the job `{name}` must take `&Env` first"), SHAPE);
    match signature.inputs.first_mut() {
        Some(FnArg::Typed(first)) if is_env(&first.ty) => {
            if let Pat::Ident(binding) = &*first.pat {
                return Ok(binding.ident.clone());
            }
            let env = Ident::new("env", Span::mixed_site());
            *first.pat = parse_quote!(#env);
            Ok(env)
        }
        Some(other) => Err(no_env(other)),
        None => Err(no_env(name)),
    }
}

fn is_env(ty: &Type) -> bool {
    matches!(bare(ty), Type::Reference(to) if to.mutability.is_none() && named(&to.elem, "Env").is_some())
}

fn flags_type(signature: &Signature) -> Option<&Type> {
    match signature.inputs.iter().nth(1)? {
        FnArg::Typed(flags) => Some(&flags.ty),
        FnArg::Receiver(_) => None,
    }
}

fn settings(options: &Options) -> TokenStream {
    let private = options.private();
    let Options { parallelism, max_parallelism, chaining, .. } = options;
    let (parallelism, max_parallelism, chaining) = (
        some_or_none(parallelism.as_ref()),
        some_or_none(max_parallelism.as_ref()),
        some_or_none(chaining.as_ref()),
    );
    let mode = some_or_none(
        options.mode.as_ref().map(|mode| quote!(#private::plan::Mode::#mode)).as_ref(),
    );
    quote!(#private::JobOptions { parallelism: #parallelism, max_parallelism: #max_parallelism, chaining: #chaining, mode: #mode })
}

fn registration(function: &ItemFn, options: &Options) -> TokenStream {
    let (private, ident) = (options.private(), &function.sig.ident);
    let name = options.name.as_ref().map_or_else(|| ident.unraw().to_string(), syn::LitStr::value);
    let docs = function.attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => Some(&doc.value),
        _ => None,
    });
    let flags = flags_type(&function.sig);
    let argument = flags.map(|_| quote!((__PARSER.read)(__matches)?));
    let flags = flags.map_or(quote!(()), ToTokens::to_token_stream);
    let returned = match &function.sig.output {
        ReturnType::Type(_, ty) => ends(ty),
        ReturnType::Default => ends(ident),
    };
    let call = call_at(returned, quote!(#ident), &quote!(__env, #argument));
    let location = respan(quote!((::core::file!(), ::core::line!())), ident.span());
    quote! {
        #[allow(deprecated)]
        const _: () = {
            const __PARSER: #private::Parser<#flags> = <#flags as #private::JobArguments>::PARSER;
            #private::submit! {
                #private::Registration {
                    name: #name,
                    docs: &[#(#docs),*],
                    location: #location,
                    flags: __PARSER.flags,
                    describe: |__env, __matches| #private::JobOutcome::into_result(#call),
                }
            }
        };
    }
}
