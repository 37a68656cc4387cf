//! Keeps a location in a register while a loop runs, and writes it back afterwards if the loop has changed it.
//!
//! Nothing else in the loop may read what the location's stores write, or write what its loads read. It is read before
//! the loop only if the first iteration is certain to access it. Otherwise it is *lazy*: read when first needed, and
//! given up before a call. A store of another type, which may be reusing the memory, is tested; if it covers the
//! location, the register is forgotten.

use kerf_ir::annotation::TESTED;
use kerf_ir::control::LoopId;
use kerf_ir::llvm::{Block, Value, ValueMap};
use kerf_ir::{InstId, Operand, Predicate};
use kerf_machine::Class;

use super::edit::Editor;
use super::streams::{Test, is_steady};
use super::window::Window;
use crate::idem::prices::Prices;

#[derive(Clone)]
pub struct Promotion {
    /// The items that access the location. The first is a store.
    pub members: Vec<usize>,
    pub is_lazy: bool,
    /// The other stores that may overlap it, and would then cover it.
    rivals: Vec<usize>,
    pub barriers: Vec<InstId>,
}

pub fn promotions(window: &Window, id: LoopId, barriers: &[InstId], tests: &[Test]) -> Vec<Promotion> {
    let (control, program, all) = (window.memory.control, window.memory.program, || 0..window.items.len());
    let writes = |item: usize| window.items[item].is_store();
    let is_fixed = |item: usize| match window.items[item].pointer {
        Operand::Inst(inst) => !control.loops.contains(id, program[inst].block),
        _ => true,
    };
    let is_certain = |item: usize| {
        let block = program[window.inst(item)].block;
        is_steady(window.memory, id, &window.items[item])
            && control
                .loops
                .exits(&control.cfg, id)
                .all(|(from, _)| control.dominators.dominates(block, from))
    };
    let mut promotions = Vec::<Promotion>::new();
    for first in all().filter(|&item| writes(item) && window.items[item].persists && is_fixed(item)) {
        let (same, others): (Vec<_>, Vec<_>) =
            all().filter(|&item| item != first).partition(|&item| window.coincide(first, item, 1));
        let members = [vec![first], same].concat();
        let flows = |store: usize, load: usize| {
            writes(store) && !writes(load) && window.ever_meet(store, load, tests)
        };
        let is_apart =
            |&other: &usize| members.iter().all(|&member| !flows(member, other) && !flows(other, member));
        let is_known = |item: &usize| promotions.iter().any(|known| known.members.contains(item));
        if is_known(&first) || !others.iter().all(is_apart) {
            continue;
        }
        let overlaps = |&other: &usize| {
            writes(other)
                && members.iter().any(|&member| {
                    window.ever_meet(member, other, tests) || window.ever_meet(other, member, tests)
                })
        };
        let rivals: Vec<_> = others.iter().copied().filter(overlaps).collect();
        let is_lazy =
            !barriers.is_empty() || !rivals.is_empty() || !members.iter().any(|&item| is_certain(item));
        let is_rival = |known: &Promotion| known.rivals.iter().any(|rival| members.contains(rival));
        let covers = |&rival: &usize| {
            window.is_aligned(rival)
                && window.is_aligned(first)
                && window.items[rival].bytes >= window.items[first].bytes
        };
        if rivals.iter().all(covers) && !rivals.iter().any(is_known) && !promotions.iter().any(is_rival) {
            promotions.push(Promotion { members, is_lazy, rivals, barriers: barriers.to_vec() });
        }
    }
    promotions
}

impl Promotion {
    /// What it adds to an iteration, of which an instruction runs in this `share`.
    pub fn cost(&self, window: &Window, prices: Prices, share: impl Fn(InstId) -> f64) -> f64 {
        let cycles = |class| f64::from(prices.machine.latency.of(class));
        let access = |&item: &usize| match (window.items[item].is_store(), self.is_lazy) {
            (true, false) => -cycles(Class::Store),
            (false, false) => -cycles(Class::Load),
            (true, true) => prices.alu() - cycles(Class::Store),
            (false, true) => cycles(Class::Branch) - cycles(Class::Load),
        } * share(window.inst(item));
        // Writing it back and reading it again may each take a cut.
        let giving_up = cycles(Class::Store)
            + cycles(Class::Load)
            + 2.0 * prices.cut([prices.machine.registers.integer.saved, 0]);
        self.members.iter().map(access).sum::<f64>()
            + self.rivals.iter().map(|&rival| share(window.inst(rival)) * prices.guard()).sum::<f64>()
            + self.barriers.iter().map(|&barrier| share(barrier) * giving_up).sum::<f64>()
    }
}

impl<'c> Editor<'_, 'c> {
    /// `version` leads to the loop's instructions, `jump` enters it, and `exits` are its own. Returns what gives the
    /// location up before a barrier, which must follow the stores that are released there.
    pub fn promote(
        &self,
        window: &Window,
        promotion: &Promotion,
        version: &ValueMap<'c>,
        jump: Value<'c>,
        exits: &[Block<'c>],
    ) -> impl Fn(Value<'c>) {
        let (builder, bit, item) = (self.builder, self.module.context().int_type(1), |item| {
            version.value(self.handles.insts[window.inst(item)])
        });

        let (first, load) = (
            promotion.members[0],
            promotion.members.iter().find(|&&member| !window.items[member].is_store()),
        );
        let (slot, is_read) = (self.slot(item(first)), self.local(bit));
        let (pointer, nowhere) = (item(first).operands()[1], self.nowhere(window.inst(first)));
        let forget = move || {
            builder.store(nowhere, slot.address);
            builder.store(bit.zero(), is_read);
        };
        let give_up = move |anchor| {
            builder.position_before(anchor);
            self.make(slot);
            forget();
        };
        builder.position_before(jump);
        forget();
        if let Some(&load) = load.filter(|_| !promotion.is_lazy) {
            let read = self.early_copy(item(load));
            read.set_operand(0, pointer);
            builder.store(read, slot.value);
        }
        exits.iter().for_each(|exit| give_up(exit.terminator()));
        for &rival in &promotion.rivals {
            builder.position_before(item(rival));
            let ranges = [
                (pointer, window.items[first].bytes),
                (item(rival).operands()[1], window.items[rival].bytes),
            ];
            builder.rarely(self.overlap(ranges), item(rival), |_| forget());
        }
        for (access, is_store) in
            promotion.members.iter().map(|&member| (item(member), window.items[member].is_store()))
        {
            builder.position_before(access);
            if is_store {
                builder.store(pointer, slot.address);
            } else if promotion.is_lazy {
                let is_unread = builder.compare(Predicate::Eq, builder.load(bit, is_read), bit.zero());
                builder.rarely(is_unread, access, |_| {
                    let read = builder.copy(access);
                    read.remove_metadata(TESTED);
                    builder.store(read, slot.value);
                });
            }
            builder.store(bit.int(1), is_read);
            access.set_operand(access.operands().len() - 1, slot.value);
        }
        give_up
    }
}
