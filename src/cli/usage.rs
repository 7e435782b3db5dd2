//! Prints help, and mistakes in the arguments.

use std::path::Path;
use std::process::ExitCode;

use chainfuse_core::location;

use super::log;

/// Prints `usage`, without the secrets of any URL that it quotes from the arguments.
pub fn report(usage: &clap::Error) -> ExitCode {
    let plain = usage.to_string();
    let concealed = std::env::args_os()
        .fold(plain.clone(), |text, argument| conceal(&text, &argument.to_string_lossy()));
    if usage.use_stderr() && (log::is_json() || concealed != plain) {
        log::error(concealed.trim_start_matches("error: ").trim_end());
    } else {
        _ = usage.print();
    }
    ExitCode::from(if usage.use_stderr() { 2 } else { 0 })
}

fn conceal(text: &str, argument: &str) -> String {
    let flag = argument.split_once('=').filter(|(name, _)| !name.contains(':'));
    let value = flag.map_or(argument, |(_, value)| value);
    text.replace(value, &location::shown(Path::new(value)))
}
