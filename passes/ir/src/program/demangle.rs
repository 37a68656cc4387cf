//! C++ symbols, for people.

use cpp_demangle::{DemangleOptions, Symbol};

/// A symbol as the source names it.
pub fn demangled(symbol: &str) -> String {
    let brief = DemangleOptions::new().no_params().no_return_type();
    // Without the prefix a short C name, such as `f`, would be read as a type.
    let mangled = symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok()).flatten();
    mangled.and_then(|parsed| parsed.demangle_with_options(&brief).ok()).unwrap_or_else(|| symbol.to_owned())
}
