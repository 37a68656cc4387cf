//! Which values are live where, as an estimate of the registers that a cut must save.

use kerf_ir::control::Cfg;
use kerf_ir::{BlockId, FuncId, InstId, Op, Operand, Program, Table, TypeKind};
use rustc_hash::FxHashSet;

/// The edges that may be followed for each function and each of its instructions. Past them values seem to die early.
const BASE_STEPS: usize = 1 << 20;
const STEPS_PER_INSTRUCTION: usize = 64;

/// A number of integer registers, and of floating-point or vector ones.
pub type Registers = [u32; 2];

pub fn bank(program: &Program, value: Operand) -> usize {
    usize::from(matches!(program.type_of(value).kind, TypeKind::Float { .. } | TypeKind::Vector { .. }))
}

/// The value whose register an operand needs. Constants, locals and constant offsets fold into their users.
pub fn register_of(program: &Program, mut operand: Operand) -> Option<Operand> {
    loop {
        match operand {
            Operand::Inst(inst) => match (&program[inst].op, &program[inst].operands[..]) {
                (Op::Gep(_), &[base]) => operand = base,
                (Op::Alloca { .. }, _) => return None,
                _ => return Some(operand),
            },
            Operand::Param(_) => return Some(operand),
            _ => return None,
        }
    }
}

pub struct Liveness<'a> {
    program: &'a Program,
    at_end: Table<BlockId, Vec<Operand>>,
}

impl<'a> Liveness<'a> {
    pub fn new(program: &'a Program, function: FuncId, cfg: &Cfg) -> Self {
        // Each value with a block at whose end it is needed, or else at whose start.
        let mut needs = Vec::new();
        let is_home = |value, block| matches!(value, Operand::Inst(inst) if program[inst].block == block);
        for inst in program.insts_of(&cfg.order).map(|inst| &program[inst]) {
            let incoming = inst.incoming().filter(|&(_, from)| cfg.is_reachable(from));
            needs.extend(
                incoming.filter_map(|(value, from)| Some((register_of(program, value)?, from, true))),
            );
            let used = inst.operands.iter().filter_map(|&value| register_of(program, value));
            let used = used.filter(|&value| !inst.is_phi() && !is_home(value, inst.block));
            needs.extend(used.map(|value| (value, inst.block, false)));
        }
        needs.sort_unstable();
        needs.dedup();

        let mut at_end = Table::filled(cfg.blocks, Vec::new());
        let mut steps = BASE_STEPS + STEPS_PER_INSTRUCTION * program[function].insts.len();
        let mut pending = Vec::new();
        for (value, block, is_end) in needs {
            pending.extend(if is_end { std::slice::from_ref(&block) } else { &cfg.predecessors[block] });
            while let Some(block) = pending.pop() {
                steps = steps.saturating_sub(1);
                if steps > 0 && at_end[block].last() != Some(&value) {
                    at_end[block].push(value);
                    pending.extend(cfg.predecessors[block].iter().filter(|_| !is_home(value, block)));
                }
            }
        }
        Self { program, at_end }
    }

    /// Shows what is live before each instruction of a block that is no phi, from the last to the first.
    pub fn walk(&self, block: BlockId, mut visit: impl FnMut(InstId, &FxHashSet<Operand>, Registers)) {
        let program = self.program;
        let (mut live, mut count) = (FxHashSet::default(), [0, 0]);
        for &value in &self.at_end[block] {
            live.insert(value);
            count[bank(program, value)] += 1;
        }
        for inst in program[block].insts.iter().rev().take_while(|&inst| !program[inst].is_phi()) {
            if live.remove(&Operand::Inst(inst)) {
                count[bank(program, Operand::Inst(inst))] -= 1;
            }
            for value in program[inst].operands.iter().filter_map(|&value| register_of(program, value)) {
                count[bank(program, value)] += u32::from(live.insert(value));
            }
            visit(inst, &live, count);
        }
    }

    /// How many values are live before each instruction.
    pub fn counts(&self, function: FuncId, cfg: &Cfg) -> Table<InstId, Registers> {
        let mut counts = Table::filled(self.program[function].insts, [0, 0]);
        cfg.order.iter().for_each(|&block| self.walk(block, |inst, _, count| counts[inst] = count));
        counts
    }
}
