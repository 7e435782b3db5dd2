//! Reports the error that ends the program, without the secrets of the arguments that it quotes.

use std::process::ExitCode;

use chainfuse_core::BoxError;

use super::log;

/// Prints `error`, which may be a request for help, and returns the status to exit with.
pub fn report(error: &BoxError) -> ExitCode {
    let plain = error.to_string();
    let concealed = std::env::args_os()
        .fold(plain.clone(), |text, argument| conceal(&text, &argument.to_string_lossy()));
    let Some(usage) = error.downcast_ref::<clap::Error>() else {
        log::error(concealed);
        return ExitCode::FAILURE;
    };
    if usage.use_stderr() && (log::is_json() || concealed != plain) {
        log::error(concealed.trim_start_matches("error: ").trim_end());
    } else {
        _ = usage.print();
    }
    ExitCode::from(if usage.use_stderr() { 2 } else { 0 })
}

/// A mistyped URL may lack its scheme or be joined to its flag, so anything from a `:` to the last `@` is taken for a password.
fn conceal(text: &str, argument: &str) -> String {
    let login = argument.rsplit_once('@').map_or("", |(login, _)| login);
    let user = login.split_once("://").filter(|(it, _)| !it.contains(':')).map_or(login, |it| it.1);
    match user.split_once(':') {
        Some((_, password)) => text.replace(&format!(":{password}@"), ":***@"),
        None => text.to_owned(),
    }
}
