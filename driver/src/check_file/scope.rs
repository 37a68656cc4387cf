//! The functions and lines that a pass could speak of. A rule about any other place would hold whatever the pass did.

use std::collections::{BTreeMap, BTreeSet};

use kerf_ir::llvm::Module;

pub struct Scope {
    /// By their symbols.
    pub functions: BTreeSet<String>,
    /// Each file, with the lines that have code if those are known. With no file, nothing is known.
    pub files: BTreeMap<String, BTreeSet<u32>>,
}

impl Scope {
    pub fn of(module: &Module) -> Self {
        let program = module.read().0;
        let locations = (program.functions.values().map(|function| function.location))
            .chain(program.blocks.values().map(|block| block.loop_location))
            .chain(program.insts.values().map(|inst| inst.location));
        let mut files = BTreeMap::<_, BTreeSet<_>>::new();
        for at in locations.flatten() {
            files.entry(program.metadata.files[at.file].clone()).or_default().insert(at.line);
        }
        Self { functions: program.bodies().map(|id| program[id].name.clone()).collect(), files }
    }
}
