//! The running total of cycles, kept as a budget that counts down.
//!
//! It is charged what the final figures charge, or slightly less where it rounds, so a run within its
//! limit is never stopped. An endless run passes a loop's header, a function's entry or a call of
//! `longjmp` for ever, and the budget is checked at each of those, and before other library calls too.

use kerf_ir::Table;
use kerf_ir::llvm::{Opcode, Value};

use super::Editor;
use crate::layout::Slot;
use crate::plan::{ChargeKind, FunctionPlan, KILO};

impl<'c> Editor<'_, 'c> {
    pub(super) fn keep_time(&self, function: &FunctionPlan) {
        let cfg = &function.cfg;
        let mut cycles = Table::from_fn(cfg.blocks, |block| function.cost.blocks[block].cost.cycles);
        let mut checked = Table::from_fn(cfg.blocks, |block| {
            block == cfg.entry() || function.loops.headed_by(block).is_some()
        });
        for site in function.sites.iter().filter(|site| site.charge.counter.is_none()) {
            cycles[site.block] += site.charge.each.cycles;
            checked[site.block] |= matches!(site.charge.kind, ChargeKind::Library { .. });
        }
        for &block in &cfg.order {
            let edges = function.edges_into(block);
            if edges.is_empty() {
                self.at_start(self.handles.blocks[block]);
                self.spend(self.word.int(cycles[block]));
            } else {
                let on_edge = |from| {
                    edges.binary_search_by_key(&from, |edge| edge.from).map_or(0, |at| edges[at].cost.cycles)
                };
                self.spend(self.by_arrival(block, |from| self.word.int(cycles[block] + on_edge(from))));
            }
            if checked[block] {
                self.check_limit();
            }
        }
    }

    pub(super) fn spend(&self, cycles: Value<'c>) {
        if self.plan.keeps_time && cycles != self.word.zero() {
            self.store(Slot::BUDGET, self.builder.binary(Opcode::LLVMSub, self.load(Slot::BUDGET), cycles));
        }
    }

    pub(super) fn spend_on_units(&self, units: Value<'c>, cycles_per_kilo: u64) {
        if !self.plan.keeps_time {
            return;
        }
        self.spend(match cycles_per_kilo % KILO {
            0 => self.with_constant(Opcode::LLVMMul, units, cycles_per_kilo / KILO),
            _ => self.with_constant(
                Opcode::LLVMUDiv,
                self.with_constant(Opcode::LLVMMul, units, cycles_per_kilo),
                KILO,
            ),
        });
    }

    /// Reads the unmapped byte before the slots if the budget is negative. That needs no new block, and
    /// the fault tells where the program was.
    pub(super) fn check_limit(&self) {
        if self.plan.keeps_time && self.plan.has_limit {
            let sign = self.with_constant(Opcode::LLVMAShr, self.load(Slot::BUDGET), 63);
            let probe = self.pointer(self.with_constant(Opcode::LLVMAdd, sign, crate::layout::SLOTS));
            self.builder.load(self.module.context().int_type(8), probe).volatile();
        }
    }
}
