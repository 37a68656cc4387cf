//! What one part of a program defines and needs.

use std::collections::BTreeSet;

use kerf_ir::llvm::{Linkage, Module};

#[derive(Default)]
pub struct Symbols {
    pub strong: BTreeSet<String>,
    /// Defaults, which a strong definition replaces.
    pub weak: BTreeSet<String>,
    /// Inline functions and the like, whose definitions all mean the same.
    pub shared: BTreeSet<String>,
    pub needed: Vec<String>,
    /// Weak references, which are null if nothing defines them.
    pub optional: Vec<String>,
    /// Or destructors: code that runs uncalled.
    pub has_constructors: bool,
}

impl Symbols {
    pub fn of(module: &Module) -> Self {
        use Linkage::*;
        let mut symbols = Self::default();
        for symbol in [module.functions(), module.globals(), module.aliases()].concat() {
            let name = symbol.name();
            match symbol.linkage() {
                LLVMAppendingLinkage => {
                    symbols.has_constructors |= ["llvm.global_ctors", "llvm.global_dtors"].contains(&&*name)
                }
                LLVMInternalLinkage | LLVMPrivateLinkage => {}
                LLVMExternalWeakLinkage => symbols.optional.extend(symbol.is_used().then_some(name)),
                LLVMAvailableExternallyLinkage => symbols.needed.push(name),
                _ if symbol.is_declaration() => symbols.needed.extend(symbol.is_used().then_some(name)),
                LLVMExternalLinkage => drop(symbols.strong.insert(name)),
                LLVMWeakAnyLinkage | LLVMCommonLinkage => drop(symbols.weak.insert(name)),
                _ => drop(symbols.shared.insert(name)),
            }
        }
        symbols
    }

    /// What a source that does not compile seems to define, by the lines that are not indented. A definition that this
    /// misses stays undefined, and a run that needs it fails.
    pub fn guess(source: &str) -> Self {
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let defined = |line: &str| {
            let (before, after) = line.split_at(line.find(['(', '[', '='])?);
            let is_prototype = after.starts_with('(') && !after.contains('{') && after.contains(';');
            let is_external = !["static", "extern", "typedef"].iter().any(|word| before.starts_with(word));
            let name = before.trim_end().rsplit(|c| !is_name(c)).next()?;
            (line.starts_with(is_name) && is_external && !is_prototype).then(|| name.to_owned())
        };
        Self { strong: source.lines().filter_map(defined).collect(), ..Self::default() }
    }

    pub fn defined(&self) -> impl Iterator<Item = &str> {
        self.strong.iter().chain(&self.weak).chain(&self.shared).map(String::as_str)
    }
}
