//! What the functions that a pipeline calls have to do: use its versions, and wait their turn to end the program.
//!
//! They are changed in place, so it does not matter how they are reached or which file holds them. Outside a
//! stage the table is empty, and they work on the originals.

use std::collections::{BTreeMap, BTreeSet};

use kerf_ir::llvm::{Module, Opcode, Position};
use kerf_ir::stream::endings;
use kerf_ir::{FuncId, Program};

use crate::runtime;
use crate::staging::redirect::{ENTRY_WORDS, Redirector, Window, address_of};
use crate::staging::{Entry, withdraw_promises};

/// The roots of TBAA, which clang names by language.
const TYPE_ROOTS: [&str; 2] = ["Simple C++ TBAA", "Simple C/C++ TBAA"];

/// By the names of the functions, which outlast a reading of the module.
#[derive(Default)]
pub struct Duties {
    /// Each entry with the name of its table.
    pub redirects: BTreeMap<String, Vec<(String, Entry)>>,
    pub settles: BTreeSet<String>,
}

impl Duties {
    pub fn redirect(&mut self, function: &str, table: &str, entry: &Entry) {
        let (known, new) =
            (self.redirects.entry(function.to_owned()).or_default(), (table.to_owned(), entry.clone()));
        known.extend((!known.contains(&new)).then_some(new));
    }

    /// `is_library` if a function has no redirected body, here or in another file.
    pub fn carry_out(&self, module: &Module, is_library: impl Fn(&Program, FuncId) -> bool) {
        let ((program, handles), builder) = (module.read(), module.context().builder());
        let has_root = |root: &&str| program.metadata.tbaa_types.values().any(|ty| ty.name == *root);
        let (root, mut changed) = (TYPE_ROOTS.into_iter().find(has_root), Vec::new());
        for function in program.bodies() {
            let (name, handle) = (&program[function].name, handles.functions[function]);
            for block in endings(&program, function).into_iter().filter(|_| self.settles.contains(name)) {
                builder.position_before(handles.blocks[block].first_insertion_point());
                builder.call(runtime::declare(module, "kerf_v1_pipeline_settle"), &[]);
                changed.push(handle);
            }
            let Some(entries) = self.redirects.get(name) else { continue };
            let mut first = handle.blocks()[0].instructions().into_iter();
            let start =
                first.find(|inst| inst.opcode() != Opcode::LLVMAlloca).expect("a block has a terminator");
            builder.position_before(start);
            let window = |(table, entry): &(String, Entry)| {
                let (context, table) =
                    (module.context(), address_of(module, &builder, module.global(table)?));
                let [base, span, copy, to_marks] = std::array::from_fn(|word| {
                    let place = builder.moved(
                        table,
                        context.int_type(64).int(8 * (ENTRY_WORDS * entry.number + word) as u64),
                    );
                    let value = builder.load(
                        if word % 2 == 0 { context.pointer_type() } else { context.int_type(64) },
                        place,
                    );
                    // Once the function is inlined in a loop, no store of the program's keeps this there.
                    root.into_iter().for_each(|root| value.set_own_type(root, "kerf versions"));
                    value
                });
                Some(Window { base, span, copy, to_marks, entry: entry.clone() })
            };
            let windows: Vec<_> = entries.iter().filter_map(window).collect();
            let reachable = kerf_ir::control::Cfg::new(&program, function).order;
            let insts: Vec<_> = reachable
                .iter()
                .flat_map(|&block| program[block].insts)
                .map(|inst| (inst, handles.insts[inst]))
                .collect();
            let is_runtime = |callee: FuncId| program[callee].name.starts_with("kerf_v1_");
            Redirector::new(module, &program, &windows, start, &[])
                .redirect(&insts, |callee| !is_runtime(callee) && is_library(&program, callee));
            // What it was given is no longer all that it touches, nor sure to be touched.
            for at in 0..program[function].params.len() {
                ["initializes", "noalias"]
                    .iter()
                    .for_each(|name| handle.remove_attribute(Position::Param(at), name));
            }
            changed.push(handle);
        }
        withdraw_promises(changed);
    }
}
