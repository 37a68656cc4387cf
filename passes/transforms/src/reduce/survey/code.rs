//! One function, with its uses and its control flow.

use std::collections::BTreeSet;

use kerf_ir::control::{Control, LoopId};
use kerf_ir::llvm::Handles;
use kerf_ir::{BlockId, ConstantKind, FuncId, InstId, Op, Operand, Program, Table, TypeKind};

use crate::reduce::operations::rounds;
use crate::walks::reachable;

pub struct Code<'a, 'c> {
    pub program: &'a Program,
    pub handles: &'a Handles<'c>,
    pub id: FuncId,
    pub control: Control,
    users: Table<InstId, Vec<InstId>>,
}

impl<'a, 'c> Code<'a, 'c> {
    pub fn new(program: &'a Program, handles: &'a Handles<'c>, id: FuncId) -> Self {
        let (control, mut users) = (Control::new(program, id), Table::filled(program[id].insts, Vec::new()));
        for user in program.insts_of(&control.cfg.order) {
            for &operand in &program[user].operands {
                if let Operand::Inst(used) = operand
                    && users[used].last() != Some(&user)
                {
                    users[used].push(user);
                }
            }
        }
        Self { program, handles, id, control, users }
    }

    /// The instructions that can run, in reverse postorder.
    pub fn insts(&self) -> impl Iterator<Item = InstId> {
        self.program.insts_of(&self.control.cfg.order)
    }

    pub fn users(&self, inst: InstId) -> &[InstId] {
        &self.users[inst]
    }

    pub fn callee(&self, inst: InstId) -> &'a str {
        self.program.callee_name(inst)
    }

    pub fn loop_insts(&self, id: LoopId) -> impl Iterator<Item = InstId> {
        self.program.insts_of(&self.control.loops[id].blocks)
    }

    pub fn in_loop(&self, id: LoopId, inst: InstId) -> bool {
        self.control.loops.contains(id, self.program[inst].block)
    }

    /// The loops around an instruction, from the inside out.
    pub fn loops_around(&self, inst: InstId) -> impl Iterator<Item = LoopId> {
        self.control.loops.outwards(self.control.loops.innermost(self.program[inst].block))
    }

    pub fn header(&self, id: LoopId) -> InstId {
        self.program[self.control.loops[id].header].insts.first()
    }

    /// The block before a loop that code can be added to: one that is entered, repeated and left by plain
    /// branches or by unwinding, and whose exits are its own.
    pub fn preheader(&self, id: LoopId) -> Option<BlockId> {
        let (program, Control { cfg, loops, .. }) = (self.program, &self.control);
        let (entry, latch) = (self.control.preheader(program, id)?, loops[id].latches[0]);
        let is_own = |exit: BlockId| {
            cfg.predecessors[exit].iter().all(|&from| loops.contains(id, from))
                && program[exit].insts.iter().all(|inst| !matches!(program[inst].op, Op::Funclet))
        };
        let is_plain = (program.ends_in_branch(latch) || program[program.terminator(latch)].call().is_some())
            && !matches!(program[self.first_after_phis(loops[id].header)].op, Op::LandingPad | Op::Funclet)
            && loops.exits(cfg, id).all(|(_, exit)| is_own(exit));
        is_plain.then_some(entry)
    }

    pub fn first_after_phis(&self, block: BlockId) -> InstId {
        let mut insts = self.program[block].insts.iter();
        insts.find(|&inst| !self.program[inst].is_phi()).expect("a block has a terminator")
    }

    pub fn exits(&self, id: LoopId) -> BTreeSet<BlockId> {
        self.control.loops.exits(&self.control.cfg, id).map(|(_, exit)| exit).collect()
    }

    /// Whether the loop was that of an `omp simd` directive.
    pub fn is_simd(&self, id: LoopId) -> bool {
        self.has_hint(id, "parallel_accesses") || self.has_hint(id, "vectorize.scalable.enable")
    }

    pub fn has_hint(&self, id: LoopId, name: &str) -> bool {
        let branch = self.handles.insts[self.program.terminator(self.control.loops[id].latches[0])];
        branch.loop_hints().iter().any(|hint| hint == name)
    }

    /// Whether a call is to a runtime, which keeps what it needs in the memory that it is given.
    pub fn is_modest(&self, inst: InstId) -> bool {
        super::openmp::is_modest(self.callee(inst))
    }

    /// Whether every path to `second` passes `first`, or they are the same.
    pub fn precedes(&self, first: InstId, second: InstId) -> bool {
        first == second || self.control.precedes(self.program, first, second)
    }

    fn preceding(&self, inst: InstId) -> Vec<InstId> {
        let (program, block) = (self.program, self.program[inst].block);
        match inst == program[block].insts.first() {
            true => {
                self.control.cfg.predecessors[block].iter().map(|&last| program.terminator(last)).collect()
            }
            false => vec![InstId(inst.0 - 1)],
        }
    }

    /// What can run from `starts` on, up to and including the instructions that `passes` rejects.
    pub fn reach_from(
        &self,
        starts: impl IntoIterator<Item = InstId>,
        mut passes: impl FnMut(InstId) -> bool,
    ) -> BTreeSet<InstId> {
        reachable(starts, |inst| passes(inst).then(|| self.program.following(inst)).into_iter().flatten())
    }

    /// The same, from just after them.
    pub fn reach(
        &self,
        after: impl IntoIterator<Item = InstId>,
        passes: impl FnMut(InstId) -> bool,
    ) -> BTreeSet<InstId> {
        self.reach_from(after.into_iter().flat_map(|inst| self.program.following(inst)), passes)
    }

    /// The same, backwards.
    pub fn reach_back(
        &self,
        before: impl IntoIterator<Item = InstId>,
        mut passes: impl FnMut(InstId) -> bool,
    ) -> BTreeSet<InstId> {
        let starts = before.into_iter().flat_map(|inst| self.preceding(inst));
        reachable(starts, |inst| if passes(inst) { self.preceding(inst) } else { Vec::new() })
    }

    /// What can run between the last run of `first` and `second`, if `first` precedes it and that is not much.
    pub fn between(&self, first: InstId, second: InstId) -> Option<BTreeSet<InstId>> {
        const MOST: usize = 1024;
        self.precedes(first, second).then_some(())?;
        let mut count = 0;
        let mut between = self.reach_back([second], |inst| {
            count += 1;
            inst != first && count <= MOST
        });
        between.remove(&first);
        (count <= MOST).then_some(between)
    }

    /// The width of a scalar floating-point value.
    pub fn real_bits(&self, value: Operand) -> Option<u32> {
        match self.program.type_of(value).kind {
            TypeKind::Float { bits } => Some(bits),
            _ => None,
        }
    }

    /// Whether a value is floating-point, or has such a part.
    pub fn holds_reals(&self, value: Operand) -> bool {
        fn holds(program: &Program, kind: &TypeKind) -> bool {
            match kind {
                TypeKind::Float { .. } => true,
                TypeKind::Vector { element, .. } | TypeKind::Array { element, .. } => {
                    holds(program, &program[*element].kind)
                }
                TypeKind::Struct(fields) => fields.iter().any(|field| holds(program, &program[field.1].kind)),
                _ => false,
            }
        }
        holds(self.program, &self.program.type_of(value).kind)
    }

    pub fn is_zero(&self, value: Operand) -> bool {
        matches!(
            self.program.constant(value),
            Some(ConstantKind::Zero | ConstantKind::Int(0) | ConstantKind::Float(0.0))
        )
    }

    pub fn is_plain_load(&self, inst: InstId) -> bool {
        let inst = &self.program[inst];
        matches!(inst.op, Op::Load(_)) && !inst.flags.volatile && !inst.flags.atomic
    }

    /// By the instruction and its attributes alone. Anything that must keep its order counts.
    pub fn may_write(&self, id: InstId) -> bool {
        const MARKERS: [&str; 4] =
            ["llvm.lifetime.", "llvm.assume", "llvm.annotation.", "llvm.experimental.noalias."];
        match &self.program[id].op {
            Op::Load(_) => !self.is_plain_load(id),
            Op::Store(_) | Op::AtomicRmw | Op::CmpXchg | Op::Fence | Op::VaArg => true,
            Op::Call(call) => {
                call.attributes.memory.all().write
                    && !MARKERS.iter().any(|family| self.callee(id).starts_with(family))
            }
            _ => false,
        }
    }

    /// Whether `value` comes from an old one through an operation that rounds.
    pub fn is_worked_out(&self, value: Operand, is_old: impl Fn(InstId) -> bool) -> bool {
        let (mut pending, mut seen) = (vec![(value, false)], BTreeSet::new());
        while let Some((value, rounded)) = pending.pop() {
            let Operand::Inst(inst) = value else { continue };
            if is_old(inst) && rounded {
                return true;
            }
            let passes =
                !is_old(inst) && !matches!(self.program[inst].op, Op::Load(_) | Op::FCmp | Op::ICmp(_));
            if passes && seen.insert((inst, rounded)) {
                pending.extend(
                    self.program[inst]
                        .operands
                        .iter()
                        .map(|&operand| (operand, rounded || rounds(self.handles.insts[inst]))),
                );
            }
        }
        false
    }

    /// A write among `insts` of something other than a real, which a comparison of reals decides: the position
    /// of a maximum, say, which depends on the order of threads when there is a tie.
    pub fn chooses_by_reals(&self, insts: &BTreeSet<InstId>) -> Option<InstId> {
        let program = self.program;
        let compares = |value| matches!(value, Operand::Inst(test) if matches!(program[test].op, Op::FCmp) && insts.contains(&test));
        let is_decided = |block| {
            let branch =
                self.control.dominators.parent(block).map(|parent| &program[program.terminator(parent)]);
            branch.is_some_and(|branch| branch.operands.first().is_some_and(|&test| compares(test)))
        };
        let is_chosen = |value| match value {
            Operand::Inst(inst) if program[inst].is_phi() => is_decided(program[inst].block),
            Operand::Inst(inst) => {
                matches!(program[inst].op, Op::Select) && compares(program[inst].operands[0])
            }
            _ => false,
        };
        insts.iter().copied().find(|&inst| {
            let written = match program[inst].op {
                Op::Store(_) => Some(program[inst].operands[0]).filter(|&value| !self.holds_reals(value)),
                _ => self.callee(inst).starts_with("llvm.memcpy.").then(|| program[inst].operands[1]),
            };
            let block = program[inst].block;
            written.is_some_and(|value| {
                is_chosen(value) || self.control.cfg.predecessors[block].len() == 1 && is_decided(block)
            })
        })
    }
}
