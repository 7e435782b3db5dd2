//! Loops that are compiled for several vector sets, of which the processor picks the widest.

macro_rules! for_each_vector_set {
    ($($function:item)*) => {$(
        #[multiversion::multiversion(
            targets(
                "x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx2+bmi1+bmi2+lzcnt+popcnt",
                "x86_64+avx2+bmi1+bmi2+lzcnt+popcnt",
            ),
            dispatcher = "direct"
        )]
        $function
    )*};
}

pub(crate) use for_each_vector_set;

/// Appends `function(item)` for each item.
///
/// Each compiled version of its caller passes a `Version` type of its own. So the loop inside
/// `Vec::extend` is instantiated anew and inlined into that one caller, whose vector set it then uses.
#[inline(always)]
#[allow(clippy::redundant_closure, clippy::extra_unused_type_parameters)]
pub(crate) fn extend_as<Version, T, U>(
    out: &mut Vec<U>,
    items: impl Iterator<Item = T>,
    mut function: impl FnMut(T) -> U,
) {
    out.extend(items.map(|item| function(item)));
}

for_each_vector_set! {
    /// `Vec::extend`, with whatever computes the `items` compiled for each vector set.
    pub(crate) fn extend<T, I: Iterator<Item = T>>(out: &mut Vec<T>, items: I) {
        struct Version;
        extend_as::<Version, _, _>(out, items, std::convert::identity);
    }
}
