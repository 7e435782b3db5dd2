//! Times `cargo check` and a release rebuild of one job, by its size and style.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use chainfuse::Result;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[derive(Debug, Clone, Copy, PartialEq)]
enum Style {
    OneExpression,
    OneLetEach,
    BoxedEveryTwenty,
}

fn program(operators: usize, style: Style) -> Result<String> {
    let limit = if operators > 100 && style != Style::BoxedEveryTwenty {
        "#![recursion_limit = \"512\"]"
    } else {
        ""
    };
    let (mut items, mut body) = (String::new(), "let s = env.source(iter(0..1000_u64))".to_owned());
    for n in 1..=operators {
        writeln!(
            items,
            "#[operator(uid = \"op{n}\")] fn op{n}(x: u64) -> u64 {{ x.wrapping_mul({n}) ^ (x >> 7) }}"
        )?;
        write!(
            body,
            "{}.apply(op{n}())",
            if style == Style::OneLetEach { ";\nlet s = s" } else { "\n" }
        )?;
        if style == Style::BoxedEveryTwenty && n % 20 == 0 {
            body += ".boxed()";
        }
    }
    Ok(format!(
        "{limit}\nuse chainfuse::prelude::*;\n{items}\n#[job] fn long(env: &Env) {{ {body}; s.sink(print()); }}\n\
         fn main() -> ExitCode {{ chainfuse::main() }}"
    ))
}

/// The seconds that `cargo` takes for a new `source`, with nothing of the last one kept.
fn seconds(package: &Path, source: &str, arguments: &[&str]) -> Result<f64> {
    fs::write(package.join("src/main.rs"), source)?;
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(arguments).arg("--quiet").current_dir(package).env("CARGO_INCREMENTAL", "0");
    let start = Instant::now();
    if !cargo.status()?.success() {
        return Err(format!("cargo {arguments:?} failed").into());
    }
    Ok(start.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    let package = Path::new(ROOT).join("target/build-times");
    fs::create_dir_all(package.join("src"))?;
    let manifest = format!(
        "[workspace]\n[package]\nname = 'long'\nedition = '2024'\n[dependencies]\nchainfuse.path = '{ROOT}'"
    );
    fs::write(package.join("Cargo.toml"), manifest)?;
    fs::copy(Path::new(ROOT).join("Cargo.lock"), package.join("Cargo.lock"))?;
    let both = |source: &str| -> Result<_> {
        Ok((
            seconds(&package, source, &["check"])?,
            seconds(&package, source, &["build", "--release"])?,
        ))
    };
    // Compiles the dependencies.
    both(&program(1, Style::OneExpression)?)?;

    println!("| Operators | Style | `cargo check` | Release rebuild |\n| --: | --- | --: | --: |");
    for operators in [10, 50, 200] {
        for style in [Style::OneExpression, Style::OneLetEach, Style::BoxedEveryTwenty] {
            let (check, build) = both(&program(operators, style)?)?;
            println!("| {operators} | {style:?} | {check:.1} s | {build:.1} s |");
        }
    }
    Ok(())
}
