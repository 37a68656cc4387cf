//! Carries out a plan. What it keeps goes in locals, which LLVM then puts in registers.
//!
//! New code always goes before an old instruction, since splitting a block leaves those in place. All of it is
//! made before any old value is replaced, so that the terms of one sum may be the results of another.

mod accumulator;
mod strips;
mod team;

use std::collections::BTreeMap;

use kerf_ir::llvm::{Builder, Module, Opcode, Position, Type, Value};
use kerf_ir::{InstId, Op, Operand, Predicate, annotation};

use super::Reduce;
use super::plan::{Bytes, Cell, Edits, Home, Length, Plan};
use super::survey::{Code, Regions, Term, Update, Web};
use crate::edit::withdraw_promises;
use crate::runtime;
use accumulator::Accumulator;

struct Rewriter<'a, 'c> {
    options: &'a Reduce,
    module: &'a Module<'c>,
    code: &'a Code<'a, 'c>,
    edits: &'a Edits,
    builder: Builder<'c>,
    word: Type<'c>,
    double: Type<'c>,
    pointer: Type<'c>,
}

pub fn apply<'c>(options: &Reduce, module: &Module<'c>, regions: &Regions, plan: &Plan<'_, 'c>) {
    let (llvm, code, edits) = (module.context(), &plan.code, &plan.edits);
    let rewriter = Rewriter {
        options,
        module,
        code,
        edits,
        builder: llvm.builder(),
        word: llvm.int_type(64),
        double: llvm.real_type(false),
        pointer: llvm.pointer_type(),
    };
    let sums: Vec<_> = edits.sums.iter().map(|sum| Accumulator::new(&rewriter, sum)).collect();
    let tables: Vec<_> = (0..edits.tables).map(|_| rewriter.table()).collect();
    let cells = || {
        sums.iter()
            .filter_map(|sum| if let Home::Memory(cell) = &sum.plan.home { Some((sum, cell)) } else { None })
    };
    let webs = || {
        sums.iter().filter_map(|sum| {
            if let Home::Values(web) | Home::Partial(web) = &sum.plan.home { Some((sum, web)) } else { None }
        })
    };

    // Before one instruction, code runs in the order in which it is made here.
    sums.iter().for_each(|sum| sum.open_slots());
    let results: Vec<_> = webs().flat_map(|(sum, web)| rewriter.round_ends(sum, web)).collect();
    sums.iter().for_each(|sum| sum.end_lifetime());
    cells().for_each(|(sum, cell)| rewriter.leave_cell(sum, cell, &tables));
    cells().for_each(|(sum, cell)| rewriter.guard_cell(sum, cell));
    rewriter.prepare_steps(edits, &tables);
    cells().for_each(|(sum, cell)| rewriter.follow_cell(sum, cell, &tables));
    sums.iter().for_each(|sum| sum.take_terms());
    rewriter.defer(edits, &sums, &tables);
    rewriter.meet(edits, regions, &sums, &tables);
    rewriter.close_steps(edits, &tables);
    let mut edges = BTreeMap::new();
    webs().for_each(|(sum, web)| rewriter.begin_web(sum, web, &mut edges));
    cells().for_each(|(sum, cell)| rewriter.begin_cell(sum, cell));
    sums.iter().for_each(|sum| sum.follow_chunks());
    strips::close_slots(&rewriter, &sums);

    results.into_iter().for_each(|(end, result)| rewriter.inst(end).replace_uses_with(result));
    cells()
        .flat_map(|(_, cell)| &cell.updates)
        .chain(edits.waiting_updates())
        .for_each(|update| rewriter.erase_update(update));
    webs().flat_map(|(_, web)| &web.values).chain(&edits.idle_locks).for_each(|&inst| rewriter.erase(inst));
    // It now calls the runtime, which takes memory and may wait for other threads.
    let function = code.handles.functions[code.id];
    if edits.tables > 0 || plan.is_parallel {
        withdraw_promises(vec![function]);
    }
    function.add_string_attribute(Position::Function, annotation::SUMS, annotation::VERSION);
}

impl<'c> Rewriter<'_, 'c> {
    fn inst(&self, inst: InstId) -> Value<'c> {
        self.code.handles.insts[inst]
    }

    fn value(&self, operand: Operand) -> Value<'c> {
        self.code.handles.value(operand)
    }

    /// New code goes before this instruction, which is returned.
    fn before(&self, inst: InstId) -> Value<'c> {
        self.builder.position_before(self.inst(inst));
        self.inst(inst)
    }

    /// The first old instruction of a block before which code can go.
    fn start_of(&self, block: kerf_ir::BlockId) -> InstId {
        let first = self.code.first_after_phis(block);
        if matches!(self.code.program[first].op, Op::LandingPad) { InstId(first.0 + 1) } else { first }
    }

    /// Whether running a block now has an effect on a sum.
    fn takes_terms_in(&self, block: kerf_ir::BlockId) -> bool {
        self.edits.sums.iter().flat_map(|sum| &sum.adds).any(|add| self.code.program[add.inst].block == block)
    }

    /// Adds a local. New code then goes at the function's entry, after it.
    fn local(&self, ty: Type<'c>, name: &str) -> Value<'c> {
        let entry = self.code.handles.blocks[self.code.control.cfg.entry()];
        self.builder.position_before(entry.first_insertion_point());
        let local = self.builder.alloca(ty);
        local.set_name(name);
        local
    }

    fn word_at(&self, words: Value<'c>, position: usize) -> Value<'c> {
        self.builder.element(self.word, words, self.word.int(position as u64))
    }

    fn flag(&self, is_set: bool) -> Value<'c> {
        self.module.context().int_type(32).int(is_set.into())
    }

    fn runtime(&self, name: &str) -> Value<'c> {
        runtime::declare(self.module, &format!("kerf_v1_{name}"))
    }

    fn call(&self, name: &str, arguments: &[Value<'c>]) -> Value<'c> {
        self.builder.call(self.runtime(name), arguments)
    }

    /// The same, for a call that keeps no pointer. LLVM then knows that a buffer is no other array.
    fn call_briefly(&self, name: &str, arguments: &[Value<'c>]) -> Value<'c> {
        let call = self.call(name, arguments);
        for (at, _) in arguments.iter().enumerate().filter(|(_, argument)| argument.ty() == self.pointer) {
            call.add_attribute(Position::Param(at), "captures");
        }
        call
    }

    fn term(&self, term: Term) -> Value<'c> {
        let value = self.builder.resize_real(self.value(term.value), self.double);
        if term.negated { self.builder.negate(value) } else { value }
    }

    fn length(&self, bytes: Bytes) -> Value<'c> {
        match bytes.length {
            Length::Fixed(length) => self.word.int(length),
            Length::Given(length) => self.builder.resize(self.value(length), self.word),
        }
    }

    /// Rounds a sum with the value at a place, and stores it there.
    fn round_into(&self, sum: &Accumulator<'_, 'c>, place: Value<'c>, narrow: bool, anchor: Value<'c>) {
        let ty = self.module.context().real_type(narrow);
        sum.empty_slots(anchor);
        let start = self.builder.load(ty, place).aligned(1);
        self.builder.store(sum.finish(start), place).aligned(1);
    }

    fn round_ends(&self, sum: &Accumulator<'_, 'c>, web: &Web) -> Vec<(InstId, Value<'c>)> {
        let ends = web.ends.iter().filter(|_| matches!(sum.plan.home, Home::Values(_)));
        let round = |&end: &InstId| {
            self.before(self.start_of(self.code.program[end].block));
            (end, sum.finish(self.builder.load(self.inst(end).ty(), sum.origin)))
        };
        ends.map(round).collect()
    }

    fn begin_web(
        &self,
        sum: &Accumulator<'_, 'c>,
        web: &Web,
        edges: &mut BTreeMap<[kerf_ir::BlockId; 2], Value<'c>>,
    ) {
        let program = self.code.program;
        for start in &web.starts {
            let branch = self.inst(program.terminator(start.from));
            let anchor = *edges.entry([start.from, start.to]).or_insert_with(|| {
                match program[start.from].successors.len() {
                    1 => branch,
                    _ => branch
                        .block()
                        .split_edge(self.code.handles.blocks[start.to], "", &self.builder)
                        .terminator(),
                }
            });
            self.builder.position_before(anchor);
            sum.mark_lifetime("start");
            sum.reset();
            self.builder.store(self.value(start.value), sum.origin);
        }
    }

    fn begin_cell(&self, sum: &Accumulator<'_, 'c>, cell: &Cell) {
        self.before(
            self.code.program.terminator(self.code.preheader(cell.id).expect("the plan has checked")),
        );
        sum.reset();
        self.builder.store(self.pointer.zero(), sum.origin);
    }

    /// Gives a cell's terms to its place, if it has had any. The place may not exist until then.
    fn settle_cell(&self, sum: &Accumulator<'_, 'c>, table: Option<Value<'c>>, anchor: Value<'c>) {
        let (builder, place) = (&self.builder, self.builder.load(self.pointer, sum.origin));
        builder.only_if(builder.compare(Predicate::Ne, place, self.pointer.zero()), anchor, |anchor| {
            match table {
                Some(table) => sum.add_to_table(table, place, sum.plan.narrow, false),
                None => self.round_into(sum, place, sum.plan.narrow, anchor),
            }
            sum.reset();
            builder.store(self.pointer.zero(), sum.origin);
        });
    }

    fn leave_cell(&self, sum: &Accumulator<'_, 'c>, cell: &Cell, tables: &[Value<'c>]) {
        for exit in self.code.exits(cell.id) {
            self.settle_cell(sum, cell.table.map(|table| tables[table]), self.before(self.start_of(exit)));
        }
    }

    fn guard_cell(&self, sum: &Accumulator<'_, 'c>, cell: &Cell) {
        let builder = &self.builder;
        for &bytes in &cell.guards {
            let anchor = self.before(bytes.inst);
            let address = |pointer| builder.cast(Opcode::LLVMPtrToInt, pointer, self.word);
            // They overlap if the place's last byte lies within the two lengths together, from the access on.
            let rest = self.word.int(if sum.plan.narrow { 3 } else { 7 });
            let last = builder.binary(Opcode::LLVMAdd, address(builder.load(self.pointer, sum.origin)), rest);
            let distance = builder.binary(Opcode::LLVMSub, last, address(self.value(bytes.pointer)));
            let reach = builder.binary(Opcode::LLVMAdd, self.length(bytes), rest);
            builder.only_if(builder.compare(Predicate::Ult, distance, reach), anchor, |anchor| {
                self.settle_cell(sum, None, anchor)
            });
        }
    }

    fn follow_cell(&self, sum: &Accumulator<'_, 'c>, cell: &Cell, tables: &[Value<'c>]) {
        let builder = &self.builder;
        for update in &cell.updates {
            let (anchor, place) = (self.before(update.store), self.value(update.pointer));
            if cell.may_move {
                let moved = builder.compare(Predicate::Ne, builder.load(self.pointer, sum.origin), place);
                builder.only_if(moved, anchor, |anchor| {
                    self.settle_cell(sum, cell.table.map(|table| tables[table]), anchor)
                });
            }
            builder.store(place, sum.origin);
        }
    }

    fn erase(&self, inst: InstId) {
        let inst = self.inst(inst);
        if inst.is_used() {
            inst.replace_uses_with(inst.ty().poison());
        }
        inst.erase();
    }

    fn erase_update(&self, update: &Update) {
        if matches!(self.code.program[update.store].op, Op::CmpXchg) {
            let exchange = self.before(update.store);
            let succeeded = self.module.context().int_type(1).int(1);
            exchange.replace_uses_with(self.builder.with_part(exchange.ty().zero(), 1, succeeded));
        }
        self.erase(update.store);
        if update.load != update.store {
            self.erase(update.load);
        }
    }
}
