//! Points to `key_with` where the closure of a `key_by` plainly returns no reference.
//!
//! The compiler would only say that the types differ, and suggest borrowing a value that dies with the closure.

use proc_macro2::Ident;
use quote::quote;
use syn::{Expr, ExprMethodCall, Stmt};

use crate::diagnostic::error;
use crate::syntax::bare_expr;

/// Methods of the standard library that make a new value.
const OWNING: &[&str] =
    &["clone", "to_owned", "to_string", "to_vec", "to_lowercase", "to_uppercase", "len"];

/// Puts the error into such a `call`, and makes it one of `key_with` so that no other follows.
pub fn report(call: &mut ExprMethodCall) {
    let Some(Expr::Closure(closure)) = call.args.first_mut() else { return };
    if call.method == "key_by" && is_owned(&closure.body) {
        let (body, message) =
            (&closure.body, "`key_by` takes a key that is borrowed from the record");
        let error = error(body, message, "use `key_with` for one that is computed or cloned")
            .into_compile_error();
        *closure.body = Expr::Verbatim(quote!({ #error #body }));
        call.method = Ident::new("key_with", call.method.span());
    }
}

fn is_owned(key: &Expr) -> bool {
    match bare_expr(key) {
        Expr::Tuple(_) | Expr::Struct(_) | Expr::Array(_) | Expr::Binary(_) => true,
        Expr::Paren(paren) => is_owned(&paren.expr),
        Expr::Macro(call) => call.mac.path.is_ident("format"),
        Expr::MethodCall(call) => OWNING.iter().any(|name| call.method == name),
        Expr::Block(it) => {
            matches!(it.block.stmts.last(), Some(Stmt::Expr(last, None)) if is_owned(last))
        }
        _ => false,
    }
}
