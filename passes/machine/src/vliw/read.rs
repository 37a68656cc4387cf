//! Reads an annotated block back as a [`Kernel`], and checks it.
//!
//! Only times and places come from the annotations. What an operation is and what it reads come from the IR,
//! where a phi stands for one more round of distance. An instruction with no slot must be free, or else the
//! offset or the predicate of an access: `select(predicate, address, local)`, or 1 for a divisor.

use kerf_ir::annotation::{Mark, VERSION};
use kerf_ir::{BlockId, ConstantKind, FuncId, InstId, Op, Operand, Program};
use rustc_hash::{FxHashMap, FxHashSet};

use super::mark::{BUS, RELOAD, SPILL, machine_hash};
use super::{Action, Form, Issue, Kept, Kernel, Order, Read, Selection, Violation};
use super::{check, code_hash, needs_register, selection};
use crate::{Class, Machine};

/// Bounds the memory that a made-up annotation can ask for.
const LONGEST_INTERVAL: u64 = 1 << 16;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("its annotation has version {0}, and this kerf reads version {VERSION}")]
    Version(String),
    #[error("its code has changed since it was scheduled")]
    Outdated,
    #[error("it was scheduled for another machine")]
    OtherMachine,
    #[error("it is malformed: {0}")]
    Malformed(&'static str),
    #[error("the machine cannot run it: {0}")]
    Violation(#[from] Violation),
}

/// Refuses a program that has a kernel which the machine could not run as annotated.
pub fn check_program(machine: &Machine, program: &Program) -> Result<(), String> {
    let mut all = program.bodies().flat_map(|function| kernels(machine, program, function));
    all.try_for_each(|(block, kernel)| {
        kernel.map(drop).map_err(|why| explain_refusal(machine, program, block, &why))
    })
}

pub fn explain_refusal(machine: &Machine, program: &Program, block: BlockId, refusal: &Refusal) -> String {
    let (function, place) =
        (&program[program[block].function].name, program.show_place(program.terminator(block)));
    format!(
        "the schedule of the loop at {place} in {function} is refused on '{}', because {refusal}; \
         run modsched again on the original code, with the same --machine",
        machine.name
    )
}

/// The function's annotated kernels, each of them checked.
pub fn kernels(
    machine: &Machine,
    program: &Program,
    function: FuncId,
) -> Vec<(BlockId, Result<Kernel, Refusal>)> {
    let blocks = program[function].blocks.iter().filter(|block| program.kernels.contains_key(block));
    let blocks: Vec<_> = blocks.collect();
    let mut used_outside = FxHashSet::default();
    for user in program[function].insts.iter().take_while(|_| !blocks.is_empty()) {
        used_outside.extend(program[user].operands.iter().filter_map(|&operand| match operand {
            Operand::Inst(id) if program[id].block != program[user].block => Some(id),
            _ => None,
        }));
    }
    let read = |block| {
        let reader = Reader { machine, program, block, positions: Default::default(), outside: Vec::new() };
        let kernel = reader.kernel(&used_outside)?;
        check(machine, &kernel)?;
        Ok(kernel)
    };
    blocks.into_iter().map(|block| (block, read(block))).collect()
}

struct Reader<'a> {
    machine: &'a Machine,
    program: &'a Program,
    block: BlockId,
    /// Of the instructions that have a slot.
    positions: FxHashMap<InstId, usize>,
    /// The invariants; `Err` for an offset that no instruction can hold.
    outside: Vec<Result<Operand, i64>>,
}

fn ensure(holds: bool, otherwise: &'static str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal::Malformed(otherwise)) }
}

impl Reader<'_> {
    fn kernel(mut self, used_outside: &FxHashSet<InstId>) -> Result<Kernel, Refusal> {
        let (machine, program, block) = (self.machine, self.program, self.block);
        let Mark { label, numbers } = &program.kernels[&block];
        if label != VERSION {
            return Err(Refusal::Version(label.clone()));
        }
        let &[code, target, ii @ 1..=LONGEST_INTERVAL, ref triples @ ..] = &numbers[..] else {
            return Err(Refusal::Malformed("it has no initiation interval"));
        };
        if code != code_hash(program, block) {
            return Err(Refusal::Outdated);
        }
        if target != machine_hash(machine) || !machine.is_vliw() {
            return Err(Refusal::OtherMachine);
        }
        let (insts, end) = (program[block].insts, program.terminator(block));
        let loops = matches!(program[end].op, Op::Br) && program[block].successors.contains(&block);
        ensure(loops && program.slots.contains_key(&end), "it is not a loop of one block")?;
        let slotted: Vec<_> = insts.iter().filter(|id| program.slots.contains_key(id)).collect();
        self.positions = slotted.iter().copied().zip(0..).collect();
        let folds = |id: InstId| {
            matches!(program[id].op, Op::Phi(_) | Op::Select | Op::Gep(_))
                || selection(machine, program, id) == Selection::Free
        };
        ensure(
            insts.iter().all(|id| self.positions.contains_key(&id) || folds(id)),
            "an operation has no slot",
        )?;

        let mut kernel = Kernel { ii: ii as u32, ..Kernel::default() };
        for &id in &slotted {
            kernel.issues.push(self.issue(id, ii)?);
        }
        let in_order = kernel.issues[..slotted.len() - 1].is_sorted_by_key(|issue| issue.time);
        ensure(in_order, "its operations are not in the order of their cycles")?;
        for triple in triples.chunks(3) {
            kernel
                .orders
                .push(self.order(&kernel, triple).ok_or(Refusal::Malformed("a dependence is broken"))?);
        }
        for id in insts.iter().filter(|id| used_outside.contains(id)) {
            if let Some(Read::Value { from, distance }) = self.read(Operand::Inst(id))? {
                kernel.kept.push(Kept { from, until: (i64::from(distance) + 1) * ii as i64 });
            }
        }
        Ok(kernel)
    }

    fn order(&self, kernel: &Kernel, triple: &[u64]) -> Option<Order> {
        let &[from, to, distance] = triple else { return None };
        let (from, to, distance) = (from as usize, to as usize, u32::try_from(distance).ok()?);
        let class = |at: usize| Some(kernel.issues.get(at)?.action.form()?.class);
        let delay = self.machine.memory_delay(class(from)?, class(to)?);
        (distance > 0 || from < to).then_some(Order { from, to, distance, delay })
    }

    fn issue(&mut self, id: InstId, ii: u64) -> Result<Issue, Refusal> {
        let (machine, program) = (self.machine, self.program);
        let (inst, Mark { label, numbers }) = (&program[id], &program.slots[&id]);
        let &[cycle, cluster, _stage] = &numbers[..] else {
            return Err(Refusal::Malformed("a slot is incomplete"));
        };
        ensure(cycle < ii, "a cycle lies beyond the initiation interval")?;
        let (unit, role) = label.split_once(' ').unwrap_or((label, ""));
        let action = match (&inst.op, unit, role, selection(machine, program, id)) {
            (Op::Br, _, "", _) => Action::Compute(Form::of(Class::Branch)),
            (Op::Freeze, BUS, "", Selection::Issued(_)) => Action::Transfer,
            (Op::Freeze, _, SPILL, Selection::Issued(_)) => Action::Spill,
            (Op::Freeze, _, RELOAD, Selection::Issued(_)) => Action::Reload,
            (_, _, "", Selection::Issued(form)) => Action::Compute(form),
            (_, _, "", Selection::Free) => Action::MOVE,
            _ => return Err(Refusal::Malformed("it holds an instruction that no unit executes")),
        };
        // The branch issues so as to take effect as the round ends.
        let time = if matches!(inst.op, Op::Br) {
            ii as i64 - i64::from(machine.latency.branch)
        } else {
            cycle as i64
        };
        ensure(time.rem_euclid(ii as i64) == cycle as i64, "the branch is in the wrong cycle")?;

        let mut operands = inst.inputs().to_vec();
        let mut reads = Vec::new();
        match &inst.op {
            Op::Load(_) | Op::Store(_) => {
                let is_local =
                    |other| matches!(other, Operand::Inst(id) if matches!(program[id].op, Op::Alloca { .. }));
                self.unguard(&mut operands, is_local);
                let address = operands.last_mut().expect("an access has an address");
                if let Some(offset) = self.unslotted(*address).map(|id| &program[id])
                    && matches!(&offset.op, Op::Gep(gep) if gep.scales.is_empty() && machine.is_immediate(gep.offset))
                {
                    *address = offset.operands[0];
                }
            }
            Op::Binary(op) if op.divides() => {
                self.unguard(&mut operands, |other| program.int(other).is_some());
                // A constant divisor has become the instructions themselves.
                operands.truncate(if program.int(inst.operands[1]).is_some() { 1 } else { operands.len() });
            }
            Op::Gep(gep) => {
                let scaled = |scale: &Option<i64>| scale.is_some_and(|scale| scale.count_ones() == 1);
                let parts = gep.scales.len() + usize::from(gep.offset != 0);
                ensure(parts <= 1 && gep.scales.iter().all(scaled), "an address takes several instructions")?;
                reads.extend((!machine.is_immediate(gep.offset)).then(|| self.invariant(Err(gep.offset))));
            }
            _ => {}
        }
        for operand in operands {
            reads.extend(self.read(operand)?);
        }
        let unit = (unit != BUS).then(|| machine.vliw.kind(unit).unwrap_or(usize::MAX));
        Ok(Issue { action, cluster: cluster as usize, unit, time, reads })
    }

    fn unslotted(&self, operand: Operand) -> Option<InstId> {
        let Operand::Inst(id) = operand else { return None };
        (self.program[id].block == self.block && !self.positions.contains_key(&id)).then_some(id)
    }

    /// Takes the predicate off the last operand, which stays the last.
    fn unguard(&self, operands: &mut Vec<Operand>, is_harmless: impl Fn(Operand) -> bool) {
        if let Some(guard) =
            operands.last().and_then(|&last| self.unslotted(last)).map(|id| &self.program[id])
            && let (Op::Select, &[predicate, operand, other]) = (&guard.op, &guard.operands[..])
            && is_harmless(other)
        {
            operands.pop();
            operands.extend([predicate, operand]);
        }
    }

    /// `None` for what takes no register.
    fn read(&mut self, mut operand: Operand) -> Result<Option<Read>, Refusal> {
        let (program, mut distance) = (self.program, 0);
        let mut steps = program[self.block].insts.iter();
        while let Some(id) = self.unslotted(operand) {
            ensure(steps.next().is_some(), "phis feed only each other")?;
            operand = match program[id].incoming().find(|entry| entry.1 == self.block) {
                Some((earlier, _)) => earlier,
                None => {
                    ensure(
                        selection(self.machine, program, id) == Selection::Free,
                        "an operation has no slot",
                    )?;
                    program[id].operands[0]
                }
            };
            distance += u32::from(program[id].is_phi());
        }
        while let Some(&ConstantKind::Offset { base, .. }) = program.constant(operand) {
            operand = base;
        }
        Ok(match operand {
            Operand::Inst(id) if program[id].block == self.block => {
                Some(Read::Value { from: self.positions[&id], distance })
            }
            _ => needs_register(self.machine, program, operand).then(|| self.invariant(Ok(operand))),
        })
    }

    fn invariant(&mut self, key: Result<Operand, i64>) -> Read {
        Read::Invariant(self.outside.iter().position(|&known| known == key).unwrap_or_else(|| {
            self.outside.push(key);
            self.outside.len() - 1
        }))
    }
}
