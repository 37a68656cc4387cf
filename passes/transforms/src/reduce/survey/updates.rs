//! Additions to memory: a load, additions and a store, or their atomic forms.

use kerf_ir::llvm::Opcode;
use kerf_ir::{CastOp, InstId, Op, Operand};

use super::{Code, Term};

/// So many operations may lie between the load and the store.
const LONGEST_CHAIN: usize = 12;

#[derive(Clone, Debug)]
pub struct Update {
    /// The instruction that writes.
    pub store: InstId,
    /// The one that reads, which for `atomicrmw` is the same.
    pub load: InstId,
    pub pointer: Operand,
    pub narrow: bool,
    pub is_atomic: bool,
    pub terms: Vec<Term>,
    /// It is an update only if in each pair the write leaves alone what the load read.
    pub hazards: Vec<(InstId, InstId)>,
}

impl Update {
    pub fn owns(&self, inst: InstId) -> bool {
        inst == self.store || inst == self.load
    }
}

pub fn find(code: &Code) -> Vec<Update> {
    let program = code.program;
    let update = |inst: InstId| match program[inst].op {
        _ if program[inst].flags.volatile => None,
        Op::Store(_) if !program[inst].flags.atomic => plain(code, inst),
        Op::AtomicRmw | Op::CmpXchg if code.handles.insts[inst].orders_memory() => None,
        Op::AtomicRmw => atomic(code, inst),
        Op::CmpXchg => retried(code, inst),
        _ => None,
    };
    code.insts().filter_map(update).collect()
}

fn is_narrow(code: &Code, value: Operand) -> Option<bool> {
    code.real_bits(value).filter(|bits| matches!(bits, 32 | 64)).map(|bits| bits == 32)
}

/// Follows additions that nothing else uses back from `value`, to an old value that `is_old` accepts.
fn chain(
    code: &Code,
    value: Operand,
    narrow: bool,
    length: usize,
    is_old: &mut impl FnMut(InstId) -> bool,
) -> Option<(InstId, Vec<Term>)> {
    let Operand::Inst(inst) = value else { return None };
    let fits = is_narrow(code, value).is_some_and(|own| narrow || !own);
    (fits && code.users(inst).len() == 1 && !code.program[inst].is_phi()).then_some(())?;
    if is_old(inst) {
        return Some((inst, Vec::new()));
    }
    code.carried(inst).iter().find_map(|&sum| {
        let (old, mut terms) = chain(code, sum, narrow, length.checked_sub(1)?, is_old)?;
        let term = code.term(inst, sum);
        terms.extend(term);
        term.is_none_or(|term| term.value != sum).then_some((old, terms))
    })
}

fn plain(code: &Code, store: InstId) -> Option<Update> {
    let program = code.program;
    let (value, pointer) = (program[store].operands[0], program[store].operands[1]);
    let (narrow, mut reloads) = (is_narrow(code, value)?, Vec::new());
    let (load, terms) = chain(code, value, narrow, LONGEST_CHAIN, &mut |inst| {
        reloads.clear();
        code.is_plain_load(inst)
            && is_narrow(code, Operand::Inst(inst)) == Some(narrow)
            && code.look_alike(program[inst].operands[0], pointer, &mut reloads)
    })?;
    let mut hazards = Vec::new();
    for (one, other) in reloads.into_iter().chain([(load, store)]) {
        let (first, second) = if code.precedes(one, other) { (one, other) } else { (other, one) };
        (code.loops_around(first).next() == code.loops_around(second).next()).then_some(())?;
        let writes = code.between(first, second)?.into_iter().filter(|&inst| code.may_write(inst));
        hazards.extend(writes.map(|write| (first, write)));
    }
    (!terms.is_empty()).then_some(Update { store, load, pointer, narrow, is_atomic: false, terms, hazards })
}

fn atomic(code: &Code, store: InstId) -> Option<Update> {
    let negated = code.handles.insts[store].atomic_arithmetic()? == Opcode::LLVMFSub;
    let (pointer, value) = code.access(store).filter(|_| code.users(store).is_empty())?;
    let terms = vec![Term { value, negated }];
    Some(Update {
        store,
        load: store,
        pointer,
        narrow: is_narrow(code, value)?,
        is_atomic: true,
        terms,
        hazards: Vec::new(),
    })
}

/// A loop that reads, adds and tries to exchange until it succeeds.
fn retried(code: &Code, store: InstId) -> Option<Update> {
    let program = code.program;
    let &[pointer, Operand::Inst(expected), Operand::Inst(new)] = &program[store].operands[..] else {
        return None;
    };
    let is_bitcast = |inst: InstId| matches!(program[inst].op, Op::Cast(CastOp::BitCast));
    (is_bitcast(new) && code.users(new) == [store]).then_some(())?;
    let sum = program[new].operands[0];
    let narrow = is_narrow(code, sum)?;
    let is_old = &mut |inst| is_bitcast(inst) && program[inst].operands[0] == Operand::Inst(expected);
    let (_, terms) = chain(code, sum, narrow, LONGEST_CHAIN, is_old)?;
    let is_seen = |inst: InstId| matches!(&program[inst].op, Op::ExtractValue(path) if **path == [0]);
    let is_first_read = |value| match value {
        Operand::Inst(load) if matches!(program[load].op, Op::Load(_)) => {
            (program[load].operands[0] == pointer && code.users(load) == [expected]).then_some(load)
        }
        _ => None,
    };
    let load = program[expected].operands.iter().find_map(|&value| is_first_read(value))?;
    let is_private = program[expected].is_phi()
        && code.users(expected).len() == 2
        && code.users(store).iter().all(|&user| {
            matches!(program[user].op, Op::ExtractValue(_))
                && (!is_seen(user) || code.users(user) == [expected])
        });
    let is_retried = code.users(store).iter().any(|&user| is_seen(user));
    let update = Update { store, load, pointer, narrow, is_atomic: true, terms, hazards: Vec::new() };
    (is_private && is_retried && !update.terms.is_empty()).then_some(update)
}
