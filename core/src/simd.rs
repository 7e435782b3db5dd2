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
