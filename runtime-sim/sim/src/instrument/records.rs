//! Makes the code of a detailed run leave its records.
//!
//! A record is written all at once, so whatever runs between two instructions of the program finds only
//! whole ones.

use std::collections::BTreeMap;

use kerf_ir::llvm::{Block, Opcode, Value};
use kerf_ir::{BlockId, Predicate};
use kerf_machine::RegionMark;

use super::Editor;
use crate::cluster::{Next, SiteId, Sites, Stretch, is_bare_return};
use crate::engine::cores::{CHECK_LIMITS, CROSS_REGION, POLL, TAKE_TURN};
use crate::layout::{BATCH_END, Slot};
use crate::plan::FunctionPlan;

impl<'c> Editor<'_, 'c> {
    /// The first word of each stretch's record. It follows the edges as they are in the program.
    pub(super) fn site_numbers(&self, function: &FunctionPlan) -> Vec<Option<Value<'c>>> {
        let number = |site| self.header(site);
        let of_stretch = |stretch: &Stretch| {
            let site = stretch.site?;
            Some(if stretch.by_arrival.is_empty() {
                number(site)
            } else {
                self.by_arrival(stretch.block, |from| number(*stretch.by_arrival.get(&from).unwrap_or(&site)))
            })
        };
        function.stretches.iter().map(of_stretch).collect()
    }

    /// Splits blocks, and so outdates their handles.
    pub(super) fn leave_records(&self, function: &FunctionPlan, numbers: &[Option<Value<'c>>]) {
        let stretches = || function.stretches.iter().zip(numbers);
        let returns: BTreeMap<_, _> = stretches()
            .filter(|(stretch, _)| self.only_returns(stretch.block))
            .map(|(stretch, _)| (stretch.block, stretch.site))
            .collect();
        let (mut polls, mut shortcuts) = (Vec::new(), Vec::new());
        for (stretch, &number) in stretches() {
            self.before(stretch.end);
            if let Some(number) = number {
                let pointers: Vec<_> =
                    stretch.pointers.iter().map(|&pointer| self.handles.value(pointer)).collect();
                let cursor = self.record(number, &pointers);
                if stretch.polls {
                    polls.push(self.is_poll_due(cursor));
                }
            }
            self.end_exposed(function.id, stretch);
            match stretch.next {
                Next::Library if self.plan.has_limit => self.call_engine(CHECK_LIMITS, &[]),
                Next::Atomic => self.call_engine(TAKE_TURN, &[]),
                Next::Mark(mark) => {
                    self.call_engine(CROSS_REGION, &[self.word.int((mark == RegionMark::Begin).into())])
                }
                Next::Library | Next::Code => {}
            }
            if self.sites().tail_call(self.program, stretch.block) == Some(stretch.end)
                && let [next] = self.program[stretch.block].successors[..]
                && let Some(&site) = returns.get(&next)
            {
                site.inspect(|&site| _ = self.record_site(site, &[]));
                shortcuts.push((stretch.block, next));
            }
        }
        shortcuts.into_iter().for_each(|(block, next)| self.return_early(block, next));
        polls
            .into_iter()
            .rev()
            .for_each(|is_due| self.poll_if(is_due, self.handles.blocks[function.cfg.entry()]));
    }

    /// Whether the block still does nothing else, with the counters in place.
    fn only_returns(&self, block: BlockId) -> bool {
        is_bare_return(self.program, block)
            && self.handles.blocks[block].first_insertion_point().opcode() == Opcode::LLVMRet
    }

    /// Gives `block` its own copy of the return in `next`. The code generator would, to make the call in
    /// `block` a jump, but not once `next` leaves a record.
    fn return_early(&self, block: BlockId, next: BlockId) {
        let (block, next) = (self.handles.blocks[block], self.handles.blocks[next]);
        let mut result = next.terminator().operands().first().copied();
        for phi in next.phis() {
            let (own, others): (Vec<_>, Vec<_>) =
                phi.incoming().into_iter().partition(|entry| entry.1 == block);
            result = result.map(|result| if result == phi { own[0].0 } else { result });
            phi.set_incoming(others);
        }
        let jump = block.terminator();
        self.builder.position_before(jump);
        self.builder.ret(result);
        jump.erase();
    }

    fn sites(&self) -> &Sites {
        self.plan.detail.as_ref().expect("only a detailed run has sites")
    }

    fn header(&self, site: SiteId) -> Value<'c> {
        self.word.int(self.sites().header(site))
    }

    pub(super) fn record_site(&self, site: SiteId, words: &[Value<'c>]) -> Value<'c> {
        self.record(self.header(site), words)
    }

    /// Returns the cursor after the record.
    fn record(&self, site: Value<'c>, words: &[Value<'c>]) -> Value<'c> {
        let cursor = self.load(Slot::CURSOR);
        let start = self.pointer(cursor);
        self.builder.store(site, start);
        for (at, &word) in (1..).zip(words) {
            self.builder.store(word, self.builder.element(self.word, start, self.word.int(at)));
        }
        let end = self.with_constant(Opcode::LLVMAdd, cursor, 8 * (1 + words.len() as u64));
        self.store(Slot::CURSOR, end);
        end
    }

    pub(super) fn is_poll_due(&self, cursor: Value<'c>) -> Value<'c> {
        self.builder.compare(Predicate::Uge, cursor, self.word.int(BATCH_END))
    }

    /// Polls right after `is_due`. `entry` is the first block of its function.
    pub(super) fn poll_if(&self, is_due: Value<'c>, entry: Block<'c>) {
        let (head, weight) = (is_due.block(), self.module.context().int_type(32));
        let rest = self.split_after(is_due, head == entry);
        let aside = head.function().append_block("");
        self.builder.position_at_end(head);
        self.builder.locate_like(is_due);
        let branch = self.builder.branch(is_due, aside, rest);
        branch.set_labelled_metadata("prof", "branch_weights", &[weight.int(1), weight.int(1000)]);
        self.builder.position_at_end(aside);
        self.builder.locate_like(is_due);
        self.call_engine(POLL, &[]);
        self.builder.jump(rest);
    }

    /// Moves what follows `inst` to a new block, and leaves its own without an end.
    fn split_after(&self, inst: Value<'c>, in_entry: bool) -> Block<'c> {
        let head = inst.block();
        let rest = head.function().append_block("");
        rest.move_before(head);
        head.move_before(rest);
        for successor in head.successors() {
            successor.rename_predecessor(head, rest);
        }
        self.builder.position_at_end(rest);
        let anchor = self.builder.unreachable();
        // A local of fixed size has its place in the frame only while it is in the first block.
        let stays = |inst: &Value| {
            in_entry && inst.opcode() == Opcode::LLVMAlloca && inst.operands()[0].is_constant()
        };
        let following: Vec<_> = std::iter::successors(inst.next(), |inst| inst.next()).collect();
        following
            .into_iter()
            .filter(|inst| !stays(inst))
            .for_each(|inst| self.builder.move_before(inst, anchor));
        anchor.erase();
        rest
    }
}
