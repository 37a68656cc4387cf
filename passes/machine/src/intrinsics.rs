//! The intrinsics that no machine has an instruction for, by what follows `llvm.` in their names.

/// These leave no code, and give back their first argument if anything.
pub const FREE: &[&str] = &[
    "allow",
    "annotation",
    "arithmetic",
    "assume",
    "codeview",
    "dbg",
    "donothing",
    "expect",
    "fake",
    "instrprof",
    "invariant",
    "is.constant",
    "launder",
    "lifetime",
    "noalias",
    "objectsize",
    "prefetch",
    "pseudoprobe",
    "ptr",
    "sideeffect",
    "ssa",
    "strip",
    "va_end",
    "var",
];

/// These become calls of the libm function of the same name.
pub const MATH: &[&str] = &[
    "acos", "asin", "atan", "atan2", "cos", "cosh", "exp", "exp10", "exp2", "frexp", "ldexp", "log", "log10",
    "log2", "modf", "pow", "powi", "sin", "sincos", "sinh", "tan", "tanh",
];
