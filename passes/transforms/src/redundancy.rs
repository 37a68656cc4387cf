//! `dmr` and `tmr`: every computation two or three times over, to detect a faulty value or to outvote it.
//!
//! Memory and calls are taken to be protected otherwise, so they are used once. What comes from them is copied, and
//! what goes to them or decides a branch is compared first. Each copy computes from its own operands only, so one
//! fault reaches one copy. A comparison or a constant offset that the machine folds into its user counts as part of it.

use std::rc::Rc;

use kerf_ir::annotation::{FAULT_DETECTED as DETECTED, VERSION, VOTE};
use kerf_ir::control::Cfg;
use kerf_ir::llvm::{Block, Builder, Handles, Linkage, Module, Opcode, Position, Value, ValueMap};
use kerf_ir::{ConstantKind, FuncId, InstId, Op, Operand, Predicate, Program, TypeKind};
use rustc_hash::FxHashMap;

use crate::{Arguments, Error, Pass, PassContext, PassInfo, Place, Remark, RemarkKind, Values};

const PLACE: Place = Place::Ranked { rank: 50, undone_by_llvm: Some("merge the copies of a computation") };

const ARGUMENTS: &[Arguments] = &[(&["Replicated"], &["instructions", "comparisons"], Values::Number)];

pub const DMR: PassInfo = PassInfo {
    name: "dmr",
    summary: "compute everything twice, and stop where the copies differ",
    options: &[],
    remarks: &["NotReplicated", "Replicated"],
    arguments: ARGUMENTS,
    place: PLACE,
    build: |_| Ok(Rc::new(Redundancy { name: "dmr", spares: 1 })),
};

pub const TMR: PassInfo = PassInfo {
    name: "tmr",
    summary: "compute everything three times, and take the majority",
    options: &[],
    remarks: &["NotReplicated", "Replicated"],
    arguments: ARGUMENTS,
    place: PLACE,
    build: |_| Ok(Rc::new(Redundancy { name: "tmr", spares: 2 })),
};

struct Redundancy {
    name: &'static str,
    /// The copies besides the original.
    spares: usize,
}

impl Pass for Redundancy {
    fn run(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        let ((program, handles), builder) = (module.read(), module.context().builder());
        let detected = if self.spares == 1 { Some(handler(module)?) } else { None };
        for id in program.bodies().filter(|&id| !program[id].is_hook() && program[id].name != DETECTED) {
            let function = &program[id];
            let remark = |kind, name, message: String| {
                Remark::on_function(self.name, kind, name, &program, id, message)
            };
            if function.attributes.naked
                || function.insts.iter().any(|inst| matches!(program[inst].op, Op::Funclet))
            {
                let message = "not protected, as it is naked or uses Windows exception handling".to_owned();
                context.remarks.push(remark(RemarkKind::Missed, "NotReplicated", message).unasked());
                continue;
            }
            let spares = vec![ValueMap::default(); self.spares];
            let mut replicator = Replicator {
                module,
                builder: &builder,
                program: &program,
                handles: &handles,
                spares,
                detected,
                failure: None,
            };
            let (copied, points) = replicator.replicate(id);
            let message = format!(
                "{copied} instructions are repeated, and their copies are compared at {points} places"
            );
            context.remarks.push(
                remark(RemarkKind::Passed, "Replicated", message)
                    .arg("instructions", copied)
                    .arg("comparisons", points),
            );
        }
        Ok(())
    }

    fn symbols(&self) -> Vec<&str> {
        vec![DETECTED]
    }
}

/// The program's own handler, or else a weak one that traps.
fn handler<'c>(module: &Module<'c>) -> Result<Value<'c>, Error> {
    let signature = module.context().void_type().function(&[]);
    match module.function(DETECTED) {
        Some(function) if function.symbol_type() == signature => return Ok(function),
        None if module.global(DETECTED).is_none() => {}
        _ => return Err(Error::Input(format!("'{DETECTED}' must be 'void {DETECTED}(void)'"))),
    }
    let (function, builder) = (module.add_function(DETECTED, signature), module.context().builder());
    function.set_linkage(Linkage::LLVMWeakAnyLinkage);
    ["noreturn", "nounwind", "cold"].iter().for_each(|name| function.add_attribute(Position::Function, name));
    builder.position_at_end(function.append_block(""));
    builder.call(module.intrinsic("llvm.trap", &[]), &[]);
    builder.unreachable();
    Ok(function)
}

fn replace_operand<'c>(user: Value<'c>, old: Value<'c>, new: Value<'c>) {
    user.operands()
        .into_iter()
        .enumerate()
        .filter(|found| found.1 == old)
        .for_each(|(at, _)| user.set_operand(at, new));
}

struct Replicator<'a, 'c> {
    module: &'a Module<'c>,
    builder: &'a Builder<'c>,
    program: &'a Program,
    handles: &'a Handles<'c>,
    spares: Vec<ValueMap<'c>>,
    detected: Option<Value<'c>>,
    /// The function's block that reports a difference.
    failure: Option<Block<'c>>,
}

impl<'c> Replicator<'_, 'c> {
    /// Whether a value fits one register. Others are computed once.
    fn is_scalar(&self, value: Operand) -> bool {
        let ty = self.program.type_of(value);
        let is_number = matches!(
            ty.kind,
            TypeKind::Int { .. } | TypeKind::Float { bits: 32 | 64 } | TypeKind::Pointer { address_space: 0 }
        );
        is_number && ty.bytes.is_some_and(|bytes| bytes <= self.program.pointer_bytes)
    }

    fn is_repeated(&self, id: InstId) -> bool {
        let (program, inst) = (self.program, &self.program[id]);
        let computes = match &inst.op {
            Op::Binary(_)
            | Op::FNeg
            | Op::ICmp(_)
            | Op::FCmp
            | Op::Cast(_)
            | Op::Select
            | Op::Phi(_)
            | Op::Gep(_) => true,
            Op::Call(call) => {
                program.is_intrinsic_call(id)
                    && !call.attributes.memory.all().any()
                    && call.attributes.will_return
            }
            _ => false,
        };
        computes && self.is_scalar(Operand::Inst(id))
    }

    /// Returns how many instructions it repeated, and how many comparisons it added.
    fn replicate(&mut self, function: FuncId) -> (usize, usize) {
        let (program, handles, builder, cfg) =
            (self.program, self.handles, self.builder, Cfg::new(self.program, function));
        let insts = || program.insts_of(&cfg.order);
        let start = handles.blocks[cfg.entry()].first_insertion_point();
        program[function].params.iter().for_each(|param| self.copy_in(Operand::Param(param), start));
        let mut copies = Vec::new();
        for inst in insts() {
            let original = handles.insts[inst];
            if self.is_repeated(inst) {
                // Copies of an undefined value need not agree.
                let undefined = program[inst]
                    .operands
                    .iter()
                    .filter(|operand| matches!(program.constant(**operand), Some(ConstantKind::Undefined)));
                for &operand in undefined {
                    replace_operand(original, handles.value(operand), handles.value(operand).ty().zero());
                }
                builder.position_before(original);
                for (spare, map) in self.spares.iter_mut().enumerate() {
                    copies.push((spare, builder.copy(original)));
                    map.insert(original, copies[copies.len() - 1].1);
                }
            } else if !matches!(program[inst].op, Op::Alloca { .. }) && !program[inst].is_must_tail() {
                // The result of an `invoke` has no place for copies, and is shared.
                original.next().into_iter().for_each(|next| self.copy_in(Operand::Inst(inst), next));
            }
        }
        copies.iter().for_each(|&(spare, copy)| self.spares[spare].apply(copy));

        let mut points = 0;
        for &block in &cfg.order {
            let mut agreed = FxHashMap::default();
            let is_marker = |inst| program.calls_intrinsic(inst, &["assume", "fake.use"]);
            let is_final =
                |&inst: &InstId| !program[inst].is_phi() && !is_marker(inst) && !self.is_repeated(inst);
            for inst in program[block].insts.iter().filter(is_final).collect::<Vec<_>>() {
                let user = handles.insts[inst];
                for &operand in &program[inst].operands {
                    replace_operand(
                        user,
                        handles.value(operand),
                        self.agree(operand, user, &mut agreed, &mut points),
                    );
                }
            }
        }
        (copies.len() / self.spares.len(), points)
    }

    /// Gives each spare its own copy of what is computed once.
    fn copy_in(&mut self, value: Operand, anchor: Value<'c>) {
        let (original, bits) = (self.handles.value(value), self.program.type_of(value).int_bits());
        if self.is_scalar(value)
            && original.is_used()
            && bits.is_none_or(|bits| bits >= 8 && bits.is_power_of_two())
        {
            self.builder.position_before(anchor);
            self.spares.iter_mut().for_each(|map| map.insert(original, self.builder.opaque_copy(original)));
        }
    }

    /// The value on which the copies agree, before `user`.
    fn agree(
        &mut self,
        operand: Operand,
        user: Value<'c>,
        agreed: &mut FxHashMap<Operand, Value<'c>>,
        points: &mut usize,
    ) -> Value<'c> {
        let (program, builder, original) = (self.program, self.builder, self.handles.value(operand));
        if let Some(&known) =
            agreed.get(&operand).or((!self.spares[0].contains(original)).then_some(&original))
        {
            return known;
        }
        let folds = |inst: InstId| match &program[inst].op {
            Op::Gep(gep) => {
                gep.scales.is_empty()
                    && !matches!(program[inst].operands[0], Operand::Inst(base) if matches!(program[base].op, Op::Gep(_)))
            }
            op => {
                matches!(op, Op::ICmp(_))
                    && user.opcode() == Opcode::LLVMBr
                    && program[inst].operands.iter().all(|&side| program.type_of(side).int_bits() != Some(1))
            }
        };
        let value = match operand {
            Operand::Inst(inst) if folds(inst) => {
                let mut map = ValueMap::default();
                program[inst].operands.iter().for_each(|&part| {
                    map.insert(self.handles.value(part), self.agree(part, user, agreed, points))
                });
                builder.position_before(user);
                builder.clone_instruction(original, &mut map)
            }
            _ => {
                *points += 1;
                self.vote(operand, user)
            }
        };
        *agreed.entry(operand).or_insert(value)
    }

    fn vote(&mut self, operand: Operand, user: Value<'c>) -> Value<'c> {
        let (builder, original) = (self.builder, self.handles.value(operand));
        builder.position_before(user);
        let [first, second] = [original, self.spares[0].value(original)].map(|value| {
            match self.program.type_of(operand).kind {
                TypeKind::Float { bits } => {
                    builder.cast(Opcode::LLVMBitCast, value, self.module.context().int_type(bits))
                }
                _ => value,
            }
        });
        let Some(detected) = self.detected else {
            let majority = builder.select(
                builder.compare(Predicate::Eq, first, second),
                original,
                self.spares[1].value(original),
            );
            majority.set_labelled_metadata(VOTE, VERSION, &[]);
            return majority;
        };
        let (differ, head) = (builder.compare(Predicate::Ne, first, second), user.block());
        let (rest, jump) = (builder.split_before(user), head.terminator());
        let failure = *self.failure.get_or_insert_with(|| {
            let failure = head.function().append_block("detected");
            builder.position_at_end(failure);
            builder.locate_like(user);
            builder.call(detected, &[]);
            builder.unreachable();
            failure
        });
        builder.position_before(jump);
        builder.branch(differ, failure, rest).set_labelled_metadata(VOTE, VERSION, &[]);
        jump.erase();
        original
    }
}
