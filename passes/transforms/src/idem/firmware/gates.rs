//! Keeps start-up code and handlers from checkpointing in callees that their module cannot see.
//!
//! One byte, the gate, is shared by all objects, and a cut calls the hook only while it is open.
//!
//! - Uncut code shuts it before each call that may lead to a cut, and returns with it as it was found. So handlers nest.
//! - `main` opens it. Shut is zero, so that start-up code which clears the variables leaves it shut.
//! - It is shut while the hook runs, so a copy that the hook saves is shut too, and is harmless to restore. A restart
//!   goes on just after the hook, where the gate is opened, whatever a failure left in it.
//! - Where an exception or a `longjmp` arrives, it is put back as that function found it.

use kerf_ir::gate::GATE;
use kerf_ir::llvm::{Builder, Handles, Linkage, Module, Opcode, Value};
use kerf_ir::{Definition, FuncId, InstId, Op, Predicate, Program};

use super::Firmware;
use super::atomics::holds;

const SHUT: u64 = 0;
const OPEN: u64 = 1;

/// How the names of instructions that call begin.
const CALLS: [&str; 3] = ["bl", "call", "jal"];

/// After the cuts are placed. With `links_later`, the handlers of other modules may call in.
pub fn add<'c>(
    module: &Module<'c>,
    (program, handles): (&Program, &Handles<'c>),
    firmware: &Firmware,
    links_later: bool,
) {
    let functions = || program.bodies().filter(|&id| !program[id].attributes.naked);
    let shuts = |id: FuncId| program[id].attributes.uncut && leaving_calls(program, id).next().is_some();
    if program.reexecutes() || !links_later && !functions().any(shuts) {
        return;
    }
    let starts = |id: FuncId| !program[id].attributes.uncut && firmware.starts_at(&program[id].name);
    let byte = module.context().int_type(8);
    let gate = module.global(GATE).unwrap_or_else(|| module.add_global(GATE, byte));
    let gates = Gates { program, handles, builder: module.context().builder(), gate };
    for function in functions() {
        let entry = handles.insts[program[function].insts.first()];
        if starts(function) {
            gates.set(entry, OPEN);
        }
        let mut restores = arrivals(program, handles, function);
        if shuts(function) {
            for call in leaving_calls(program, function) {
                let begins = program.callee(call).is_some_and(starts);
                gates.set(handles.insts[call], if begins { OPEN } else { SHUT });
            }
            restores.extend(gates.returns(function));
        }
        gates.restore(function, starts(function), &restores);
        if !program[function].attributes.uncut {
            // From the last, so that each split moves few instructions.
            let cuts = program[function].insts.iter().rev().filter(|&inst| program.is_cut(inst));
            cuts.for_each(|cut| gates.guard(handles.insts[cut]));
        }
    }
    // If kerf has not built `main`, nothing would open the gate, so then it starts open.
    if functions().any(starts) {
        gate.set_initializer(byte.int(SHUT));
        gate.set_linkage(Linkage::LLVMExternalLinkage);
        module.set_group(gate, Some(GATE));
    } else if gate.is_used() {
        gate.set_initializer(byte.int(OPEN));
        gate.set_linkage(Linkage::LLVMWeakAnyLinkage);
    } else {
        gate.erase_global();
    }
}

/// The calls in an uncut function that may run code with cuts, or resume from a checkpoint.
fn leaving_calls(program: &Program, function: FuncId) -> impl Iterator<Item = InstId> {
    program[function].insts.iter().filter(|&inst| match program.callee(inst).map(|callee| &program[callee]) {
        // The code generator may call libm for it.
        Some(callee) if callee.intrinsic().is_some() => program[program[inst].ty].is_float(),
        Some(callee) => {
            let is_plain = callee.attributes.uncut && !callee.attributes.naked && !callee.is_hook();
            !is_plain || callee.definition != Definition::Exact
        }
        None if program.assembly(inst).is_some() => holds(program, inst, &CALLS),
        None => program[inst].call().is_some(),
    })
}

/// The first instructions to run after control has left callees that never returned.
fn arrivals<'c>(program: &Program, handles: &Handles<'c>, function: FuncId) -> Vec<Value<'c>> {
    let arrives = |&inst: &InstId| {
        matches!(program[inst].op, Op::LandingPad)
            || program[inst].call().is_some_and(|call| call.attributes.returns_twice && !call.must_tail)
    };
    let following =
        |inst: Value<'c>| inst.next().unwrap_or_else(|| inst.block().successors()[0].first_insertion_point());
    program[function].insts.iter().filter(arrives).map(|inst| following(handles.insts[inst])).collect()
}

struct Gates<'a, 'c> {
    program: &'a Program,
    handles: &'a Handles<'c>,
    builder: Builder<'c>,
    gate: Value<'c>,
}

impl<'c> Gates<'_, 'c> {
    fn read(&self, anchor: Value<'c>) -> Value<'c> {
        self.builder.position_before(anchor);
        self.builder.load(self.gate.symbol_type(), self.gate).volatile()
    }

    fn write(&self, anchor: Value<'c>, state: Value<'c>) -> Value<'c> {
        self.builder.position_before(anchor);
        self.builder.store(state, self.gate).volatile()
    }

    fn set(&self, anchor: Value<'c>, state: u64) -> Value<'c> {
        self.write(anchor, self.gate.symbol_type().int(state))
    }

    /// The function's returns, with room for a store before each.
    fn returns(&self, function: FuncId) -> Vec<Value<'c>> {
        let (program, insts) = (self.program, self.program[function].insts);
        for call in insts.iter().filter(|&inst| program[inst].is_must_tail()) {
            self.handles.insts[call].set_must_tail(false);
        }
        let returns = insts.iter().filter(|&inst| matches!(program[inst].op, Op::Ret | Op::Resume));
        returns.map(|inst| self.handles.insts[inst]).collect()
    }

    /// Before each of `anchors`, puts the gate back as the function found it, or open if it `opens` it.
    fn restore(&self, function: FuncId, opens: bool, anchors: &[Value<'c>]) {
        if anchors.is_empty() {
            return;
        }
        let entry = self.handles.blocks[self.program[function].blocks.first()].first_insertion_point();
        let found = if opens { self.gate.symbol_type().int(OPEN) } else { self.read(entry) };
        anchors.iter().for_each(|&anchor| _ = self.write(anchor, found));
    }

    fn guard(&self, cut: Value<'c>) {
        let (builder, head) = (&self.builder, cut.block());
        let next = if cut.opcode() == Opcode::LLVMCall {
            cut.set_must_tail(false);
            cut.next().expect("a call ends no block")
        } else {
            head.split_edge(head.successors()[0], "", builder).terminator()
        };
        self.set(next, OPEN);
        let tail = builder.split_before(next);
        let body = builder.split_before(self.set(cut, SHUT));
        let jump = head.terminator();
        let state = self.read(jump);
        builder.branch(builder.compare(Predicate::Ne, state, state.ty().zero()), body, tail).set_odds(127, 1);
        jump.erase();
    }
}
