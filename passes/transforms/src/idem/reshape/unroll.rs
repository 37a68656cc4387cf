//! Carries out the plan for a loop: versions it, keeps locations in registers, and unrolls it.
//!
//! Values leave the loop through locals, so that its copies need no phis where they rejoin. Every copy keeps its exits.

use kerf_ir::InstId;
use kerf_ir::annotation::{TESTED, VERSION};
use kerf_ir::llvm::{Block, Opcode, Value, ValueMap};

use super::edit::{Editor, SCOPES, through};
use super::loops::LoopPlan;
use super::streams::{Tester, is_steady};
use crate::edit::merge_edges;

/// How much likelier the tests are to pass than to fail.
const ODDS_OF_PASSING: u32 = 31;

/// The way into a loop.
pub struct Entrance<'c> {
    jump: Value<'c>,
    /// The local that says whether the tests passed.
    passed: Option<Value<'c>>,
}

impl<'c> Editor<'_, 'c> {
    /// Gives the loop a preheader, with its tests. No other edit may have been made.
    pub fn enter(&self, plan: &LoopPlan) -> Entrance<'c> {
        let (builder, handles, memory) = (self.builder, self.handles, plan.window.memory);
        let outside: Vec<_> = memory.control.entries(plan.id).map(|from| handles.blocks[from]).collect();
        let header = handles.blocks[memory.control.loops[plan.id].header];
        merge_edges(builder, &outside, header, "preheader").move_before(header);
        builder.locate_like(header.terminator());
        let (jump, tests) = (builder.jump(header), &plan.choice.tests);
        let passed = (!tests.is_empty()).then(|| self.local(self.module.context().int_type(1)));
        if let Some(passed) = passed {
            Tester {
                module: self.module,
                builder,
                handles,
                memory,
                id: plan.id,
                streams: &plan.window.streams,
            }
            .emit(tests, passed, jump);
        }
        Entrance { jump, passed }
    }

    /// The loops that come later must have been edited already, since they may use this one's values.
    pub fn reshape_loop(&self, plan: &LoopPlan, Entrance { mut jump, passed }: Entrance<'c>) {
        let (builder, window, choice) = (self.builder, &plan.window, &plan.choice);
        let original = &window.memory.control.loops[plan.id].blocks;
        let mut blocks: Vec<_> = original.iter().map(|&block| self.handles.blocks[block]).collect();
        self.split_exits(&blocks);
        self.pass_out_through_locals(&blocks);

        let mut version = ValueMap::default();
        if let Some(passed) = passed {
            let preheader = jump.block();
            builder.position_before(jump);
            let passed = builder.load(self.module.context().int_type(1), passed);
            let versions = builder.version_loop(preheader, &blocks, passed, ".tested");
            preheader.terminator().set_odds(ODDS_OF_PASSING, 1);
            (version, blocks, jump) = (versions.map, versions.blocks, versions.copy_entry.terminator());
            let marked = (0..window.items.len())
                .filter(|item| !window.items[*item].is_store() || choice.harmless.contains(item));
            let marked = marked.map(|item| version.value(self.handles.insts[window.inst(item)]));
            marked.chain(blocks[0].phis()).for_each(|inst| inst.set_labelled_metadata(TESTED, VERSION, &[]));
        }
        let exits = if choice.promoted.is_empty() { Vec::new() } else { self.split_exits(&blocks) };
        let give_ups: Vec<_> = choice
            .promoted
            .iter()
            .map(|promotion| self.promote(window, promotion, &version, jump, &exits))
            .collect();
        // Guards have split the blocks.
        let mut at = 0;
        while let Some(block) = blocks.get(at).filter(|_| !choice.promoted.is_empty()) {
            for next in block.successors() {
                blocks.extend((!blocks.contains(&next) && !exits.contains(&next)).then_some(next));
            }
            at += 1;
        }

        let declares_scope =
            |inst: InstId| self.program[inst].call().is_some_and(|call| call.declared_scope.is_some());
        if choice.copies > 1 && self.program.insts_of(original).any(declares_scope) {
            for inst in blocks.iter().flat_map(|block| block.instructions()) {
                SCOPES.iter().for_each(|kind| inst.remove_metadata(kind));
            }
        }
        let copies = self.unroll(&blocks, choice.copies);
        let copies: Vec<_> = copies.iter().map(|copy| through([&version, copy])).collect();
        self.offset_addresses(plan, &copies);
        self.perform(&choice.actions, &copies, Some(blocks[0].first_insertion_point()));
        for (promotion, give_up) in choice.promoted.iter().zip(give_ups) {
            for &barrier in &promotion.barriers {
                copies.iter().for_each(|copy| give_up(copy(self.handles.insts[barrier])));
            }
        }
    }

    /// Gives each edge out of the blocks a block of its own.
    fn split_exits(&self, blocks: &[Block<'c>]) -> Vec<Block<'c>> {
        let mut exits = Vec::new();
        for &from in blocks {
            while let Some(to) =
                from.successors().into_iter().find(|to| !blocks.contains(to) && !exits.contains(to))
            {
                exits.push(from.split_edge(to, "exit", self.builder));
            }
        }
        exits
    }

    fn pass_out_through_locals(&self, blocks: &[Block<'c>]) {
        let builder = self.builder;
        for value in blocks.iter().flat_map(|block| block.instructions()).collect::<Vec<_>>() {
            let mut users = value.used_by();
            users.retain(|user| !blocks.contains(&user.block()));
            if users.is_empty() {
                continue;
            }
            let local = self.local(value.ty());
            builder.position_before(value.block().terminator());
            builder.store(value, local);
            for user in users {
                let entries = if user.opcode() == Opcode::LLVMPHI { user.incoming() } else { Vec::new() };
                // A phi must take one value over all the edges from a block.
                let mut loads = Vec::<(Value, Value)>::new();
                for (at, _) in
                    user.operands().into_iter().enumerate().filter(|&(_, operand)| operand == value)
                {
                    let anchor = entries.get(at).map_or(user, |entry| entry.1.terminator());
                    let load =
                        loads.iter().find(|load| load.0 == anchor).map(|load| load.1).unwrap_or_else(|| {
                            builder.position_before(anchor);
                            builder.load(value.ty(), local)
                        });
                    loads.push((anchor, load));
                    user.set_operand(at, load);
                }
            }
        }
    }

    /// Chains copies of the body behind it, and returns the map to each; the first is the body itself.
    fn unroll(&self, blocks: &[Block<'c>], copies: usize) -> Vec<ValueMap<'c>> {
        let (header, mut maps) = (blocks[0], vec![ValueMap::default(); copies]);
        for map in &mut maps[1..] {
            self.builder.clone_blocks(blocks, header.function(), ".copy", map);
        }
        let phis: Vec<_> = header.phis().into_iter().map(|phi| (phi, phi.incoming())).collect();
        for (copy, map) in maps.iter().enumerate() {
            let (before, next) = (&maps[(copy + copies - 1) % copies], &maps[(copy + 1) % copies]);
            blocks.iter().for_each(|&block| map.block(block).redirect(map.block(header), next.block(header)));
            for (phi, entries) in &phis {
                let entries = entries.iter().filter(|(_, from)| copy == 0 || blocks.contains(from));
                map.value(*phi)
                    .set_incoming(entries.map(|&(value, from)| (before.value(value), before.block(from))));
            }
        }
        maps
    }

    /// Has later copies address memory at constant offsets from the first, which spares a register for each.
    fn offset_addresses(&self, plan: &LoopPlan, copies: &[impl Fn(Value<'c>) -> Value<'c>]) {
        let (window, context) = (&plan.window, self.module.context());
        let items = || {
            (0..window.items.len())
                .filter(|item| !plan.choice.promoted.iter().any(|promotion| promotion.members.contains(item)))
        };
        for (copy, item) in (1..copies.len()).flat_map(|copy| items().map(move |item| (copy, item))) {
            let mut anchors =
                items().filter(|&anchor| is_steady(window.memory, plan.id, &window.items[anchor]));
            let Some((anchor, gap)) =
                anchors.find_map(|anchor| Some((anchor, window.streams.gap(anchor, item, copy)?)))
            else {
                continue;
            };
            let [anchor, access] = [(anchor, 0), (item, copy)]
                .map(|(item, copy)| copies[copy](self.handles.insts[window.inst(item)]));
            let (base, gap) =
                (anchor.operands()[anchor.operands().len() - 1], context.int_type(64).int(gap as u64));
            self.builder.position_before(access);
            access.set_operand(
                access.operands().len() - 1,
                self.builder.element(context.int_type(8), base, gap),
            );
        }
    }
}
