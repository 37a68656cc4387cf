//! The locals of one sum, and the code that feeds its state.
//!
//! Terms that the state has yet to take are `count` doubles, in the buffer or in the program's own arrays. Outside
//! a loop with slots, a buffer always has room for one more.

use kerf_ir::control::LoopId;
use kerf_ir::llvm::{Opcode, Value};
use kerf_ir::{InstId, Predicate};
use kerf_runtime::sums::{Exact, Quad, Tree};

use super::Rewriter;
use crate::reduce::Mode;
use crate::reduce::plan::{Home, Sum, Supply};
use crate::reduce::survey::Dealing;

pub struct Accumulator<'a, 'c> {
    rewriter: &'a Rewriter<'a, 'c>,
    pub plan: &'a Sum,
    pub state: Value<'c>,
    /// Holds the start value, or the address of the place that has it.
    pub origin: Value<'c>,
    pub count: Value<'c>,
    /// The buffer, or for each load a local that holds the address of its first term.
    sources: Vec<Value<'c>>,
    pub slots: Vec<(LoopId, Value<'c>)>,
}

impl<'a, 'c> Accumulator<'a, 'c> {
    pub fn new(rewriter: &'a Rewriter<'a, 'c>, plan: &'a Sum) -> Self {
        let bytes = [size_of::<Exact>(), size_of::<Tree>(), size_of::<Quad>()][plan.mode as usize];
        let state = rewriter.local(rewriter.word.array(bytes.div_ceil(8) as u64), "sum.state").aligned(8);
        let origin = match plan.home {
            Home::Memory(_) => rewriter.local(rewriter.pointer, "sum.place"),
            _ => rewriter.local(rewriter.module.context().real_type(plan.narrow), "sum.start"),
        };
        let (sources, slots) = match &plan.supply {
            Supply::Buffer { capacity, slots } => {
                let buffer = rewriter
                    .local(rewriter.double.array(capacity + slots.len() as u64), "sum.terms")
                    .aligned(32);
                (
                    vec![buffer],
                    slots.iter().map(|slot| (slot.0, rewriter.local(rewriter.double, "sum.slot"))).collect(),
                )
            }
            Supply::Arrays { loads, .. } => {
                (loads.iter().map(|_| rewriter.local(rewriter.pointer, "sum.array")).collect(), Vec::new())
            }
        };
        Self {
            rewriter,
            plan,
            state,
            origin,
            count: rewriter.local(rewriter.word, "sum.count"),
            sources,
            slots,
        }
    }

    /// The runtime's function for this mode. A kernel's name says that it has a copy for each instruction set.
    pub fn function(&self, verb: &str) -> String {
        let is_kernel = verb == "add" || verb == "finish" && self.plan.mode == Mode::Exact;
        format!("{}_{verb}{}", self.plan.mode.name(), if is_kernel { "_per_isa" } else { "" })
    }

    /// The inner loop that holds all of a serial sum, which so carries nothing round the loops outside it.
    fn whole_loop(&self) -> Option<LoopId> {
        let (Home::Values(web), code) = (&self.plan.home, self.rewriter.code) else { return None };
        let &[id] = &web.loops[..] else { return None };
        let (shape, exits) = (&code.control.loops[id], code.exits(id));
        let is_end = |value| web.ends.contains(value) && exits.contains(&code.program[*value].block);
        let is_whole = web.starts.iter().all(|start| start.to == shape.header)
            && web.ends.iter().all(is_end)
            && web.values.iter().all(|value| code.in_loop(id, *value) || is_end(value));
        (is_whole && shape.parent.is_some() && code.preheader(id).is_some()).then_some(id)
    }

    /// Lets later passes give each outer iteration its own state and buffer. LLVM's inliner does so for other sums.
    pub fn mark_lifetime(&self, which: &str) {
        let Rewriter { builder, module, pointer, .. } = self.rewriter;
        let buffer = matches!(self.plan.supply, Supply::Buffer { .. }).then(|| self.sources[0]);
        for local in buffer.into_iter().chain([self.state]).filter(|_| self.whole_loop().is_some()) {
            builder.call(module.intrinsic(&format!("llvm.lifetime.{which}"), &[*pointer]), &[local]);
        }
    }

    pub fn end_lifetime(&self) {
        for exit in self.whole_loop().into_iter().flat_map(|id| self.rewriter.code.exits(id)) {
            self.rewriter.before(self.rewriter.start_of(exit));
            self.mark_lifetime("end");
        }
    }

    pub fn reset(&self) {
        let Rewriter { builder, word, options, pointer, .. } = self.rewriter;
        let header = match self.plan.mode {
            Mode::Tree => Tree::header(&options.degrees, options.corrects).to_vec(),
            _ => vec![0],
        };
        for (at, value) in header.into_iter().enumerate() {
            builder.store(word.int(value), self.rewriter.word_at(self.state, at));
        }
        builder.store(word.zero(), self.count);
        self.slots.iter().for_each(|&(_, slot)| self.clear(slot));
        if let Supply::Arrays { .. } = self.plan.supply {
            self.sources.iter().for_each(|&array| _ = builder.store(pointer.zero(), array));
        }
    }

    pub fn clear(&self, slot: Value<'c>) {
        self.rewriter.builder.store(self.rewriter.double.real(-0.0), slot);
    }

    /// The state and the waiting terms, as the runtime takes them.
    fn arguments(&self) -> Vec<Value<'c>> {
        let Rewriter { builder, pointer, word, .. } = self.rewriter;
        let source = |at: usize| match (self.sources.get(at), &self.plan.supply) {
            (Some(&array), Supply::Arrays { .. }) => builder.load(*pointer, array),
            (source, _) => source.copied().unwrap_or(pointer.zero()),
        };
        vec![self.state, source(0), source(1), builder.load(*word, self.count)]
    }

    pub fn flush(&self) {
        self.rewriter.call_briefly(&self.function("add"), &self.arguments());
        self.rewriter.builder.store(self.rewriter.word.zero(), self.count);
    }

    /// The rounded sum, of the type of `start`.
    pub fn finish(&self, start: Value<'c>) -> Value<'c> {
        let Rewriter { builder, double, .. } = self.rewriter;
        let rest = [builder.resize_real(start, *double), self.rewriter.flag(start.ty() != *double)];
        let sum =
            self.rewriter.call_briefly(&self.function("finish"), &[self.arguments(), rest.to_vec()].concat());
        builder.resize_real(sum, start.ty())
    }

    pub fn add_to_table(&self, table: Value<'c>, place: Value<'c>, narrow: bool, negated: bool) {
        self.flush();
        self.rewriter.call(
            "scatter_add_sum",
            &[table, place, self.rewriter.flag(narrow), self.rewriter.flag(negated), self.state],
        );
    }

    /// Needs room in the buffer.
    pub fn append(&self, term: Value<'c>) {
        let Rewriter { builder, word, double, .. } = self.rewriter;
        let count = builder.load(*word, self.count);
        builder.store(term, builder.element(*double, self.sources[0], count));
        builder.store(builder.binary(Opcode::LLVMAdd, count, word.int(1)), self.count);
    }

    pub fn has_room(&self) -> Value<'c> {
        self.compare_count(Predicate::Ult)
    }

    fn compare_count(&self, predicate: Predicate) -> Value<'c> {
        let Rewriter { builder, word, .. } = self.rewriter;
        let Supply::Buffer { capacity, .. } = self.plan.supply else { unreachable!("arrays never fill") };
        builder.compare(predicate, builder.load(*word, self.count), word.int(capacity))
    }

    pub fn make_room(&self, anchor: Value<'c>) {
        self.rewriter.builder.only_if(self.compare_count(Predicate::Uge), anchor, |_| self.flush());
    }

    fn empty_slot(&self, slot: Value<'c>, anchor: Value<'c>) {
        self.append(self.rewriter.builder.load(self.rewriter.double, slot));
        self.clear(slot);
        self.make_room(anchor);
    }

    /// For a tree that may be finished in the middle of an iteration.
    pub fn empty_slots(&self, anchor: Value<'c>) {
        if matches!(self.plan.home, Home::Memory(_)) && self.plan.mode == Mode::Tree {
            self.slots.iter().for_each(|&(_, slot)| self.empty_slot(slot, anchor));
        }
    }

    /// Clears the slots at the start of each iteration, and takes what they or the arrays hold when a loop is left.
    pub fn open_slots(&self) {
        let (rewriter, code) = (self.rewriter, self.rewriter.code);
        match &self.plan.supply {
            Supply::Buffer { slots, .. } => {
                for ((id, adds), &(_, slot)) in slots.iter().zip(&self.slots) {
                    rewriter.before(rewriter.start_of(code.control.loops[*id].header));
                    self.clear(slot);
                    let filled = code.reach(adds.iter().map(|&at| self.plan.adds[at].inst), |inst| {
                        inst != code.header(*id) && code.in_loop(*id, inst)
                    });
                    for exit in code
                        .exits(*id)
                        .into_iter()
                        .filter(|&exit| filled.contains(&code.program[exit].insts.first()))
                    {
                        self.empty_slot(slot, rewriter.before(rewriter.start_of(exit)));
                    }
                }
            }
            // The arrays may change once the loop is over, unless the sum is finished at once.
            Supply::Arrays { id, .. } => {
                let is_end = |exit| matches!(&self.plan.home, Home::Values(web) if web.ends.iter().any(|&end| code.program[end].block == exit));
                let (Home::Values(web) | Home::Partial(web)) = &self.plan.home else {
                    unreachable!("a loop that writes")
                };
                let is_live = |&exit: &_| code.program.phis(exit).any(|phi| web.values.contains(&phi));
                for exit in code.exits(*id).into_iter().filter(is_live).filter(|&exit| !is_end(exit)) {
                    rewriter.before(rewriter.start_of(exit));
                    self.flush();
                }
            }
        }
    }

    pub fn take_terms(&self) {
        let (rewriter, Rewriter { builder, word, double, .. }) = (self.rewriter, self.rewriter);
        for (at, add) in self.plan.adds.iter().enumerate() {
            let anchor = rewriter.before(add.inst);
            match &self.plan.supply {
                Supply::Buffer { slots, .. } => match slots.iter().position(|slot| slot.1.contains(&at)) {
                    Some(slot)
                        if slots[slot].1.len() == 1
                            && rewriter.code.loops_around(add.inst).next() == Some(slots[slot].0) =>
                    {
                        builder.store(rewriter.term(add.term), self.slots[slot].1);
                    }
                    Some(slot) => {
                        let so_far = builder.load(*double, self.slots[slot].1);
                        builder.store(
                            builder.binary(Opcode::LLVMFAdd, so_far, rewriter.term(add.term)),
                            self.slots[slot].1,
                        );
                    }
                    None => {
                        self.append(rewriter.term(add.term));
                        self.make_room(anchor);
                    }
                },
                // The address comes out the same in each iteration, so LLVM is left with an empty loop.
                Supply::Arrays { loads, .. } => {
                    let count = builder.load(*word, self.count);
                    let back = builder.binary(Opcode::LLVMSub, word.zero(), count);
                    for (&load, &array) in loads.iter().zip(&self.sources) {
                        builder
                            .store(builder.element(*double, rewriter.inst(load).operands()[0], back), array);
                    }
                    builder.store(builder.binary(Opcode::LLVMAdd, count, word.int(1)), self.count);
                }
            }
        }
    }

    /// Tells a shared tree at which iteration each of the thread's chunks begins.
    pub fn follow_chunks(&self) {
        let (rewriter, Rewriter { builder, word, code, .. }) = (self.rewriter, self.rewriter);
        let id = match &self.plan.supply {
            Supply::Buffer { slots, .. } => slots.first().map(|slot| slot.0),
            Supply::Arrays { id, .. } => Some(*id),
        };
        let Some((id, dealing)) = id.zip(self.plan.dealing) else { return };
        let [next, stride] = ["sum.position", "sum.stride"].map(|name| rewriter.local(*word, name));
        let argument = |call: InstId, at: usize| rewriter.inst(call).operands()[at];
        let bound = |call, at, ty| builder.load(ty, argument(call, at));
        match dealing {
            Dealing::Static { init, .. } => {
                let ty = argument(init, 7).ty();
                rewriter.before(init);
                let first = bound(init, 4, ty);
                rewriter.after(init);
                builder.store(
                    builder.resize(builder.binary(Opcode::LLVMSub, bound(init, 4, ty), first), *word),
                    next,
                );
                builder.store(builder.resize(bound(init, 6, ty), *word), stride);
            }
            Dealing::Dynamic { init, next: call } => {
                let first = argument(init, 3);
                rewriter.after(call);
                builder.store(
                    builder.resize(builder.binary(Opcode::LLVMSub, bound(call, 3, first.ty()), first), *word),
                    next,
                );
                builder.store(word.zero(), stride);
            }
            Dealing::Unknown => unreachable!("such a sum is exact"),
        }
        rewriter.before(code.program.terminator(code.preheader(id).expect("the plan has checked")));
        self.flush();
        let position = builder.load(*word, next);
        rewriter.call_briefly("tree_seek", &[self.state, position]);
        builder.store(builder.binary(Opcode::LLVMAdd, position, builder.load(*word, stride)), next);
    }
}
