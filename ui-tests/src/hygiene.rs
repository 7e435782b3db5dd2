//! Expansions in hostile surroundings. The tests also compile this file as a crate of its own, in
//! each edition, with nothing but `chainfuse` to depend on.

#![no_implicit_prelude]
#![forbid(unsafe_code)]
#![deny(warnings, missing_docs, missing_debug_implementations, unreachable_pub, unused_results)]
#![deny(clippy::pedantic)]

use ::chainfuse::{Configure as _, Stream as _};

/// A local alias that hides the usual one.
pub type Result<T> = ::core::result::Result<T, ::core::fmt::Error>;

/// Other meanings for the names that an expansion might rely on.
#[allow(missing_docs, non_camel_case_types, non_snake_case, non_upper_case_globals)]
pub mod shadows {
    #[derive(Debug)]
    pub struct Ok;
    #[derive(Debug)]
    pub struct Some;
    #[derive(Debug)]
    pub struct Vec;
    #[derive(Debug)]
    pub struct usize;
    pub trait Clone {}
    pub mod chainfuse {}
    pub mod core {}
    pub mod std {}
}

#[allow(unused_imports, clippy::wildcard_imports)]
use shadows::*;

/// A source.
#[::chainfuse::operator(uid = "numbers")]
pub fn numbers(#[param] setup: u64) -> impl ::core::iter::Iterator<Item = u64> {
    0..setup
}

/// Its arguments have the names that generated code would like.
#[::chainfuse::operator]
pub fn r#match(
    record: u64,
    out: &mut impl ::chainfuse::Emit<u64>,
    #[param] instance: u64,
    #[param] (chunk, _): (u64, u8),
) {
    out.emit(record + instance + chunk);
}

/// It has the name of a crate that its body uses.
#[::chainfuse::operator]
pub fn log(n: u64) -> Result<u64> {
    log::check(n)
}

mod log {
    pub(super) fn check(n: u64) -> super::Result<u64> {
        ::core::option::Option::ok_or(n.checked_add(1), ::core::fmt::Error)
    }
}

/// Lint attributes survive.
#[::chainfuse::operator]
#[allow(non_snake_case)]
#[expect(unused_variables)]
#[inline]
pub fn Loud(n: &u64) -> bool {
    true
}

/// So does `cfg`.
#[::chainfuse::operator]
#[cfg(any())]
pub fn absent(n: Missing) -> Missing {
    n
}

/// A sink with every hook.
#[derive(Debug)]
pub struct Total(u64);

#[::chainfuse::operator]
impl Total {
    /// The constructor.
    #[open]
    pub fn new(#[param] start: u64) -> Self {
        Self(start)
    }

    #[input]
    #[cfg(any())]
    fn absent(&mut self, n: Missing) {}

    #[input]
    #[cfg(not(any()))]
    fn add(&mut self, n: u64) {
        self.0 += n;
    }

    #[finish]
    fn finish(&mut self) {
        self.0 = 0;
    }

    #[close]
    fn close(self) -> Result<()> {
        ::core::result::Result::map(log::check(self.0), ::core::mem::drop)
    }
}

macro_rules! declare {
    ($name:ident, $record:ty, $uid:expr, $job:ident, $env:ident, $body:block) => {
        /// Declared by a macro.
        #[::chainfuse::operator(uid = $uid)]
        pub fn $name(n: $record) -> $record {
            n
        }

        /// Declared by a macro.
        #[::chainfuse::job]
        pub fn $job($env: &::chainfuse::Env) $body
    };
}

declare!(same, u64, "same", hygienic, env, {
    let tidy = env.source(numbers(3)).apply(r#match(1, (2, 3))).apply(log()).apply(Loud());
    let _sink = tidy.apply(same()).must_chain().sink(Total::new(0));
});
