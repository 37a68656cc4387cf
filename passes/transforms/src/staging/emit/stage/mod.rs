//! The function of one stage: `i32 (ptr frame, ptr turn)`.
//!
//! It is the loop with only the stage's own instructions left in. A branch that the stage does not need becomes
//! a jump to the first block that is sure to follow. The loop counts its iterations and returns at the end of the
//! batch, leaving its state in the frame.

mod ends;
mod versions;

use std::mem::offset_of;

use kerf_ir::control::LoopId;
use kerf_ir::llvm::{Block, Opcode, Position, Value, ValueMap};
use kerf_ir::memory::Conduct;
use kerf_ir::{BlockId, InstId, Operand, Predicate};
use kerf_runtime::pipeline::{ALIGNMENT, GOES_ON, Turn};

use super::Job;
use super::channels::Channels;
use super::frame::Slot;
use super::storage::{Purpose, copy_bytes};
use crate::edit::library_function;
use crate::runtime;
use crate::staging::redirect::Window;
use crate::staging::{Cargo, Flow};

struct Stage<'a, 'c> {
    job: &'a Job<'a, 'c>,
    number: usize,
    function: Value<'c>,
    frame: Value<'c>,
    turn: Value<'c>,
    channels: Channels<'a, 'c>,
    /// From the loop's values to the stage's.
    values: ValueMap<'c>,
    /// For each of the loop's blocks, where its copy begins and ends.
    firsts: Vec<Block<'c>>,
    lasts: Vec<Block<'c>>,
    /// The edges that pass through a block of their own, to tell other stages that they were taken.
    detours: Vec<((BlockId, BlockId), Block<'c>)>,
    /// The inner loops whose exits the stage sends or receives.
    exits: Vec<(LoopId, Flow)>,
    /// The iterations of this batch before the present one.
    index: Value<'c>,
    /// For each scratch object, this iteration's copy.
    copies: Vec<Value<'c>>,
    /// The sorted places of the instructions whose effects the world sees.
    landmarks: Vec<usize>,
    /// For each block, the landmarks before the position that is stored when it ends.
    positions: Vec<Option<usize>>,
    /// This iteration's version of each buffer, and those that the stage's accesses go to.
    located: Vec<versions::Located<'c>>,
    windows: Vec<Window<'c>>,
    /// Where the windows are known, and the blocks up to there.
    start: Option<Value<'c>>,
    early: Vec<Block<'c>>,
    clones: Vec<(InstId, Value<'c>)>,
}

pub fn emit<'c>(job: &Job<'_, 'c>, number: usize) -> Value<'c> {
    let (body, builder, parent) = (job.body, &job.builder, job.handles.functions[job.body.memory.function]);
    let ty = job.int(32).function(&[job.pointer_type(); 2]);
    let function = job.module.add_function_like(parent, &format!("{}.stage{number}", parent.name()), ty);
    function.add_attribute(Position::Function, "nounwind");
    let [frame, turn] = function.params()[..] else { unreachable!("the type has two parameters") };
    let [entry, start] = ["entry", "start"].map(|name| function.append_block(name));
    builder.position_at_end(entry);
    builder.jump(start);
    let firsts: Vec<_> =
        body.blocks.iter().map(|&block| function.append_block(&body.program[block].name)).collect();
    builder.position_at_end(firsts[0]);
    let landmarks = body.nodes.iter().filter(|node| node.conduct.intersects(Conduct::OUTPUT | Conduct::ENDS));
    let mut stage = Stage {
        job,
        number,
        function,
        frame,
        turn,
        channels: Channels::new(job, entry),
        values: ValueMap::default(),
        lasts: firsts.clone(),
        detours: Vec::new(),
        exits: Vec::from_iter(job.layout.flows.iter().filter_map(|&flow| match flow.cargo {
            Cargo::Exit(inner) if flow.from == number || flow.to == number => Some((inner, flow)),
            _ => None,
        })),
        firsts,
        index: builder.phi(job.int(64)),
        copies: Vec::new(),
        landmarks: landmarks.map(|node| node.place).collect(),
        positions: vec![None; body.blocks.len()],
        located: Vec::new(),
        windows: Vec::new(),
        start: None,
        early: Vec::new(),
        clones: Vec::new(),
    };
    stage.landmarks.sort_unstable();
    stage.open(start);
    stage.seed_versions();
    let initial = stage.begin_batch();
    let preheader = builder.block();
    builder.jump(stage.firsts[0]);
    let next = function.append_block("next");
    (0..body.blocks.len()).for_each(|block| stage.block(block, next));
    stage.connect_phis();
    stage.end_iteration(next, preheader, &initial);
    stage.redirect();
    function
}

impl<'c> Stage<'_, 'c> {
    fn runs(&self, node: usize) -> bool {
        self.job.layout.runs[self.number].contains(node)
    }

    fn open(&self, block: Block<'c>) {
        self.job.builder.position_at_end(block);
        self.job.builder.locate_like(self.job.handle(0));
    }

    fn slot(&self, slot: Slot) -> usize {
        self.job.frame.offset(self.job.body.program, slot)
    }

    fn turn_word(&self, offset: usize) -> Value<'c> {
        self.channels.at_entry(|| self.job.load(self.job.int(64), self.turn, offset))
    }

    /// A value from before the loop, as it is there.
    fn input(&self, value: Operand) -> Value<'c> {
        let original = self.job.handles.value(value);
        let is_own =
            |local| self.job.partition.marked.as_ref().is_some_and(|marked| marked.locals.contains(&local));
        match value {
            Operand::Inst(local) if is_own(local) => {
                self.channels.at_entry(|| self.job.builder.copy(original))
            }
            Operand::Inst(_) | Operand::Param(_) => self
                .channels
                .at_entry(|| self.job.load(original.ty(), self.frame, self.slot(Slot::Input(value)))),
            _ => original,
        }
    }

    /// Gives the stage the values from before the loop, with those that point into scratch storage moved to the
    /// present iteration's copy.
    fn bind_inputs(&mut self) {
        let (job, body, builder) = (self.job, self.job.body, &self.job.builder);
        for (at, scratch) in job.partition.scratch.iter().enumerate() {
            let bytes = copy_bytes(scratch);
            self.copies.push(match job.storage.area(Purpose::Scratch(at)) {
                Some(area) => {
                    let copies = self.channels.at_entry(|| self.channels.area(area));
                    builder.moved(copies, builder.binary(Opcode::LLVMMul, self.index, job.word(bytes)))
                }
                None => self.channels.at_entry(|| builder.alloca(job.int(8).array(bytes)).aligned(ALIGNMENT)),
            });
        }
        for node in job.layout.runs[self.number].ones() {
            let inst = body.nodes[node].inst;
            let next = (body.nodes[node].block == 0 && body.program[inst].is_phi())
                .then(|| [body.program.incoming_from(inst, body.blocks[body.latch])]);
            for &value in next.as_ref().map_or(&body.program[inst].operands[..], |next| next) {
                if body.node_of(value).is_some() || self.values.contains(job.handles.value(value)) {
                    continue;
                }
                let mut own = self.input(value);
                let mut scratch = job.partition.scratch.iter().zip(&self.copies);
                if let Some((scratch, &copy)) =
                    scratch.find(|(scratch, _)| body.memory.points_into(value, scratch.base))
                {
                    let ends = [own, self.input(scratch.base)];
                    let offset = self.channels.at_entry(|| {
                        let [own, base] =
                            ends.map(|pointer| builder.cast(Opcode::LLVMPtrToInt, pointer, job.int(64)));
                        builder.binary(Opcode::LLVMSub, own, base)
                    });
                    own = builder.moved(copy, if value == scratch.base { job.word(0) } else { offset });
                }
                self.values.insert(job.handles.value(value), own);
            }
        }
    }

    fn block(&mut self, block: usize, next: Block<'c>) {
        let (job, body) = (self.job, self.job.body);
        self.open(self.firsts[block]);
        let nodes = body.nodes_in(block);
        let first_other =
            nodes.clone().find(|&node| !body.program[body.nodes[node].inst].is_phi()).unwrap_or(nodes.end);
        for phi in nodes.start..first_other {
            if self.runs(phi) {
                let copy = job.builder.phi(job.handle(phi).ty());
                copy.set_name(&job.handle(phi).name());
                self.values.insert(job.handle(phi), copy);
            }
        }
        if block == 0 {
            self.bind_inputs();
            self.keep_position(nodes.start);
            self.open_versions();
        } else if let Some(above) = body.memory.control.dominators.parent(body.blocks[block]) {
            self.positions[block] = self.positions[body.iteration.positions[&above]];
        }
        for node in nodes {
            let number = self.number;
            let flows =
                job.layout.flows_at(node).iter().filter(|flow| flow.from == number || flow.to == number);
            let computes = self.runs(node) && node >= first_other && !body.is_branch(node);
            if computes || flows.clone().next().is_some() {
                self.keep_position(node);
            }
            flows.clone().filter(|flow| flow.cargo == Cargo::Token).for_each(|&flow| self.transfer(flow));
            if computes {
                self.instruction(node);
            }
            flows.filter(|flow| flow.cargo == Cargo::Value).for_each(|&flow| self.transfer(flow));
        }
        self.branch(block, next);
    }

    fn transfer(&mut self, Flow { node, from, to, cargo }: Flow) {
        let original = self.job.handle(node);
        match (cargo, from == self.number) {
            (Cargo::Exit(_), _) => {}
            (Cargo::Token, true) => self.channels.send_word(from, to, self.job.word(0)),
            (Cargo::Token, false) => _ = self.channels.receive_word(from, to),
            (Cargo::Value, true) => self.channels.send(from, to, node, self.values.value(original)),
            (Cargo::Value, false) => {
                let value = self.channels.receive(from, to, node);
                self.values.insert(original, value);
            }
        }
    }

    fn instruction(&mut self, node: usize) {
        let job = self.job;
        let copy = job.builder.clone_instruction(job.handle(node), &mut self.values);
        self.clones.push((job.body.nodes[node].inst, copy));
        // The declarations of the scopes are left out, and an iteration's would seem to hold across iterations.
        ["alias.scope", "noalias"].iter().for_each(|kind| copy.remove_metadata(kind));
        if copy.is_call() {
            copy.drop_tail_marker();
        }
        if job.partition.reductions.iter().any(|reduction| reduction.chain.contains(&node)) {
            copy.allow_wrapping();
            if copy.is_call() {
                copy.remove_attribute(Position::Result, "range");
            }
        }
        if job.notes_errno && job.body.nodes[node].conduct.contains(Conduct::SETS_ERRNO) {
            self.note_errno(node);
        }
    }

    /// `count × iterations + within`, which rises through the iterations.
    fn time(&self, iterations: Value<'c>, count: usize, within: usize) -> Value<'c> {
        let (job, builder) = (self.job, &self.job.builder);
        builder.binary(
            Opcode::LLVMAdd,
            builder.binary(Opcode::LLVMMul, iterations, job.word(count as u64)),
            job.word(within as u64),
        )
    }

    /// Runs `emit` if the condition holds. Goes on after it unless it returns.
    fn when(&mut self, condition: Value<'c>, name: &str, emit: impl FnOnce(&mut Self) -> Option<u32>) {
        let [then, after] = [name, ""].map(|name| self.function.append_block(name));
        self.job.builder.branch(condition, then, after);
        self.open(then);
        match emit(self) {
            Some(answer) => self.job.builder.ret(Some(self.job.int(32).int(answer.into()))),
            None => self.job.builder.jump(after),
        };
        self.open(after);
    }

    fn note_errno(&mut self, node: usize) {
        let (job, builder) = (self.job, &self.job.builder);
        let locate = library_function(job.module, "__errno_location", job.pointer_type().function(&[]));
        let errno = self.channels.at_entry(|| builder.call(locate, &[]));
        // LLVM believes that `malloc` leaves errno alone.
        let value = builder.load(job.int(32), errno).volatile();
        let is_set = builder.compare(Predicate::Ne, value, job.int(32).zero());
        self.when(is_set, "errno", |stage| {
            let iterations = builder.binary(
                Opcode::LLVMAdd,
                job.load(job.int(64), stage.turn, offset_of!(Turn, first)),
                stage.index,
            );
            // All that sets errno in one nest is in this stage, where the last note wins a tie.
            let first =
                job.body.nodes[node].nest.map_or(node, |nest| job.body.branch(job.body.header_of(nest)));
            let time = stage.time(iterations, job.body.nodes.len(), job.body.nodes[first].place);
            builder.call(runtime::declare(job.module, "kerf_v1_pipeline_note_errno"), &[time]);
            if job.partition.marked.as_ref().is_some_and(|marked| marked.keeps_errno) {
                builder.store(value, errno);
            }
            None
        });
    }

    /// Before a node, tells the runtime how far the stage has got, or returns if an earlier stage got no further.
    fn keep_position(&mut self, node: usize) {
        let (job, node) = (self.job, &self.job.body.nodes[node]);
        let passed = self.landmarks.partition_point(|&place| place < node.place);
        if !job.is_ordered()
            || node.nest.is_some()
            || self.positions[node.block].replace(passed) == Some(passed)
        {
            return;
        }
        let position = self.time(self.index, self.landmarks.len() + 1, passed);
        let is_past = job.builder.compare(Predicate::Uge, position, self.turn_word(offset_of!(Turn, limit)));
        self.when(is_past, "cut.short", |_| Some(GOES_ON));
        job.store(position, self.turn, offset_of!(Turn, position)).volatile();
    }

    fn branch(&mut self, block: usize, next: Block<'c>) {
        let (job, body, branch) = (self.job, self.job.body, self.job.body.branch(block));
        let successors = &body.memory.control.cfg.successors[body.blocks[block]];
        let inside = |to| body.iteration.positions.get(to).copied();
        if successors.iter().filter_map(inside).any(|to| body.nodes[body.branch(to)].nest.is_some()) {
            self.keep_position(branch);
        }
        self.lasts[block] = job.builder.block();
        let (control, from) = (body.memory.control, body.blocks[block]);
        let mut skipped = self.exits.iter().copied().filter(|exit| exit.1.to == self.number);
        match skipped.find(|(inner, flow)| flow.node == branch || control.loops.contains(*inner, from)) {
            Some((inner, flow)) if flow.node == branch => return self.skip(inner, flow, next),
            Some(_) => {
                job.builder.unreachable();
                return;
            }
            None => {}
        }
        if !self.runs(branch) {
            let target = job.layout.view(body, self.number).post_dominator[block]
                .expect("every stage follows what may end an iteration");
            job.builder.jump(self.firsts[target]);
            return;
        }
        let copy = job.builder.copy(job.handle(branch));
        for &to in successors {
            let target = self.target((from, to), next);
            let target = self.detour((from, to), target).unwrap_or(target);
            self.values.insert_block(job.handles.blocks[to], target);
        }
        self.values.apply(copy);
    }

    fn target(&mut self, edge: (BlockId, BlockId), next: Block<'c>) -> Block<'c> {
        match self.job.body.iteration.positions.get(&edge.1) {
            Some(0) => next,
            Some(&to) => self.firsts[to],
            None => self.leave(edge),
        }
    }

    /// Goes straight to where an inner loop came out in the stage that ran it.
    fn skip(&mut self, inner: LoopId, flow: Flow, next: Block<'c>) {
        let (job, control) = (self.job, self.job.body.memory.control);
        let (number, here) = (self.channels.receive_word(flow.from, flow.to), job.builder.block());
        let exits = control.loops.exits(&control.cfg, inner).zip(0..);
        let mut cases: Vec<_> =
            exits.map(|(edge, number)| (job.word(number), self.target(edge, next))).collect();
        let (_, last) = cases.pop().expect("an inner loop leads on to the latch");
        self.open(here);
        job.builder.switch(number, last, &cases);
    }

    /// For an edge out of an inner loop that other stages skip, a block that tells them.
    fn detour(&mut self, edge: (BlockId, BlockId), target: Block<'c>) -> Option<Block<'c>> {
        let (job, control) = (self.job, self.job.body.memory.control);
        let mut detour = None;
        for (inner, flow) in self.exits.clone() {
            if let Some(number) = control.loops.exits(&control.cfg, inner).position(|exit| exit == edge) {
                self.open(*detour.get_or_insert_with(|| self.function.append_block("inner.exit")));
                self.channels.send_word(flow.from, flow.to, job.word(number as u64));
            }
        }
        detour.inspect(|&detour| {
            job.builder.jump(target);
            self.detours.push((edge, detour));
        })
    }

    /// Those of the header wait for the end of the iteration.
    fn connect_phis(&mut self) {
        let (job, body) = (self.job, self.job.body);
        for phi in job.layout.runs[self.number].ones().filter(|&node| !body.nodes[node].choices.is_empty()) {
            let copy = self.values.value(job.handle(phi));
            let inst = &body.program[body.nodes[phi].inst];
            let mut entries = Vec::new();
            for (value, from) in inst.incoming() {
                let detour = self.detours.iter().find(|detour| detour.0 == (from, inst.block));
                let block = detour.map_or(self.lasts[body.iteration.positions[&from]], |detour| detour.1);
                let entry = (self.values.value(job.handles.value(value)), block);
                entries.extend((detour.is_none() || !entries.contains(&entry)).then_some(entry));
            }
            copy.set_incoming(entries);
        }
    }
}
