//! The program's own variables, told from those that compilers, passes and the runtime add.

/// What the symbol of a global variable was before the passes ran, unless no source declares that variable.
pub fn declared_variable(symbol: &str) -> Option<&str> {
    const ADDED: [&str; 6] = [".", "anon.", "kerf_", "kerf.", "pipeline.name", "_ZN12kerf_runtime"];
    let is_rust_constant = symbol.strip_prefix("alloc_").is_some_and(|hash| hash.len() == 32);
    let is_added = ADDED.iter().any(|start| symbol.starts_with(start)) || symbol.ends_with(".history");
    (!symbol.is_empty() && !is_rust_constant && !is_added).then(|| symbol.trim_end_matches(".padded"))
}
