//! Helpers for inspecting types and tokens, and for placing the spans of generated code.

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Attribute, Expr, GenericArgument, PathArguments, PathSegment, Type, TypeParamBound};

/// `ty` without parentheses, or the invisible ones that `macro_rules!` puts around a `$ty`.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

/// `expr` without the invisible parentheses that `macro_rules!` puts around an `$expr`.
pub fn bare_expr(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => bare_expr(&group.expr),
        _ => expr,
    }
}

/// The last segment of `ty`, if it is a path that ends in `name`.
pub fn named<'a>(ty: &'a Type, name: &str) -> Option<&'a PathSegment> {
    let Type::Path(path) = bare(ty) else { return None };
    path.path.segments.last().filter(|segment| segment.ident == name)
}

/// The bound of an `impl` or `dyn` type whose name ends in `suffix`.
pub fn bound<'a>(ty: &'a Type, suffix: &str) -> Option<&'a PathSegment> {
    let bounds = match bare(ty) {
        Type::ImplTrait(ty) => &ty.bounds,
        Type::TraitObject(ty) => &ty.bounds,
        _ => return None,
    };
    bounds.iter().find_map(|bound| match bound {
        TypeParamBound::Trait(bound) => {
            bound.path.segments.last().filter(|last| last.ident.to_string().ends_with(suffix))
        }
        _ => None,
    })
}

/// The `T` of `Name<T, ..>` or of `Name<Item = T>`.
pub fn first_argument(segment: &PathSegment) -> Option<&Type> {
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return None };
    arguments.args.iter().find_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        GenericArgument::AssocType(binding) => Some(&binding.ty),
        _ => None,
    })
}

pub fn is_unit(ty: &Type) -> bool {
    matches!(bare(ty), Type::Tuple(tuple) if tuple.elems.is_empty())
}

/// Removes the attributes that have one of these `names`, and returns each with its name.
pub fn take_attributes(
    attributes: &mut Vec<Attribute>,
    names: &[&'static str],
) -> Vec<(&'static str, Attribute)> {
    let name_of = |each: &Attribute| names.iter().copied().find(|name| each.path().is_ident(name));
    let taken = attributes.extract_if(.., |each| name_of(each).is_some());
    taken.filter_map(|each| Some((name_of(&each)?, each))).collect()
}

/// `Some(value)` or `None`, as code.
pub fn some_or_none(value: Option<impl ToTokens>) -> TokenStream {
    value.map_or(
        quote!(::core::option::Option::None),
        |value| quote!(::core::option::Option::Some(#value)),
    )
}

/// Whether any identifier in `tokens` satisfies `test`.
pub fn mentions(tokens: TokenStream, test: &impl Fn(&Ident) -> bool) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => test(&ident),
        TokenTree::Group(group) => mentions(group.stream(), test),
        _ => false,
    })
}

/// The spans of the first and the last token of `tokens`.
pub fn ends(tokens: &impl ToTokens) -> (Span, Span) {
    let mut spans = tokens.to_token_stream().into_iter().map(|token| token.span());
    let first = spans.next().unwrap_or_else(Span::call_site);
    (first, spans.last().unwrap_or(first))
}

/// Writes `function(arguments)` so that the compiler underlines `at` when it speaks of the call.
pub fn call_at(
    (first, last): (Span, Span),
    function: TokenStream,
    arguments: &TokenStream,
) -> TokenStream {
    // The tokens get the user's own spans, since a lint on a macro's span would point at the
    // attribute. `$crate` keeps its span, on which its meaning depends.
    let function = function.into_iter().map(|mut token| {
        if token.to_string() != "$crate" {
            token.set_span(first);
        }
        token
    });
    let arguments = quote_spanned!(last=> (#arguments));
    quote!(#(#function)* #arguments)
}

/// Moves `tokens` to `at`, without changing what their names refer to.
pub fn respan(tokens: TokenStream, at: Span) -> TokenStream {
    let moved = tokens.into_iter().map(|mut token| {
        let span = token.span().located_at(at);
        if let TokenTree::Group(group) = &token {
            token = Group::new(group.delimiter(), respan(group.stream(), at)).into();
        }
        token.set_span(span);
        token
    });
    moved.collect()
}
