//! Register allocation by pressure: it decides what is in a register where, never in which.
//!
//! Webs take registers in order of how densely they are used. One that finds no room for its whole life
//! lives in memory, and gets a register where that pays: everywhere but across some calls, through a loop,
//! or between neighbouring uses.

mod inputs;
mod liveness;
mod pressure;
mod rewrite;
mod webs;

use fixedbitset::FixedBitSet;
use kerf_ir::Table;
use kerf_ir::control::{Control, Frequencies, LoopId};

use self::liveness::{Segment, Slots};
use self::pressure::Pressure;
use self::webs::{Mention, Web, Webs};
use crate::code::{Code, NodeId, Operation, Reg, Role};
use crate::{Bank, CutCost, Machine};

/// The steps allowed for each function and each of its slots. Past them, what is left stays in memory.
const BASE_STEPS: usize = 1 << 22;
const STEPS_PER_SLOT: usize = 32;
/// Added to a web's length, so that density does not tell very short webs apart by chance.
const SHORT_WEB: f64 = 50.0;

struct Budget(usize);

impl Budget {
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.0 = self.0.saturating_sub(steps);
        (self.0 > 0).then_some(())
    }
}

pub struct Allocation {
    pub cuts: Vec<CutCost>,
    pub saved_registers: u32,
    pub spill_slots: u64,
}

/// Where a web is.
#[derive(Clone)]
enum Home {
    Register,
    /// In memory, or rebuilt if a constant, outside these sorted stretches.
    Memory(Vec<Segment>),
}

struct Allocator<'a> {
    machine: &'a Machine,
    control: &'a Control,
    code: &'a Code,
    slots: Slots,
    webs: &'a Webs,
    pressure: [Pressure; 2],
    homes: Table<Reg, Home>,
    /// Each goes before the operation at its node and position.
    inserted: Vec<(NodeId, usize, Operation)>,
    budget: Budget,
    reexecutes: bool,
}

/// Adds moves and spill code to `code`, and removes its phis. If it `reexecutes`, its cuts save nothing.
pub fn allocate(
    machine: &Machine,
    control: &Control,
    frequencies: &Frequencies,
    code: &mut Code,
    reexecutes: bool,
) -> Allocation {
    let slots = Slots::new(code);
    let mut budget = Budget(BASE_STEPS + STEPS_PER_SLOT * slots.len());
    let webs = Webs::new(code, frequencies, &slots, &mut budget);
    let mut calls = FixedBitSet::with_capacity(slots.len());
    for (id, node) in code.nodes.iter() {
        let positions =
            node.operations.iter().enumerate().filter(|(_, operation)| operation.role == Role::Call);
        calls.extend(positions.map(|(index, _)| slots.of_operation(id, index) + 1));
    }
    let mut allocator = Allocator {
        machine,
        control,
        code,
        webs: &webs,
        pressure: [Bank::Integer, Bank::Float]
            .map(|bank| Pressure::new(machine.allocatable(bank), calls.clone())),
        homes: Table::filled(code.registers.ids(), Home::Register),
        inserted: Vec::new(),
        budget: Budget(BASE_STEPS + STEPS_PER_SLOT * slots.len()),
        slots,
        reexecutes,
    };
    let mut order: Vec<_> = webs
        .webs
        .iter()
        .filter(|&(reg, _)| webs.of[reg] == reg)
        .map(|(reg, web)| (allocator.density(reg, web), reg))
        .collect();
    order.sort_by(|first, second| second.0.total_cmp(&first.0));
    let mut spilled = Vec::new();
    for (_, reg) in order {
        if !allocator.place(reg) {
            spilled.push(reg);
        }
    }
    allocator.finish(&spilled).apply(code)
}

impl Allocator<'_> {
    fn frequency(&self, mentions: &[Mention]) -> f64 {
        mentions.iter().map(|mention| self.code.nodes[mention.node].frequency).sum()
    }

    fn density(&self, reg: Reg, web: &Web) -> f64 {
        let length: usize = web.segments.iter().flatten().map(|segment| segment.len()).sum();
        let rebuildable = if self.code.registers[reg].recipe.is_some() { 0.5 } else { 1.0 };
        rebuildable * self.frequency(&web.mentions) / (length as f64 + SHORT_WEB)
    }

    fn bank(&self, reg: Reg) -> usize {
        if self.machine.is_vliw() { 0 } else { self.code.registers[reg].bank as usize }
    }

    fn slot(&self, mention: &Mention) -> usize {
        self.slots.of_operation(mention.node, mention.index) + 2 * usize::from(mention.writes)
    }

    /// Whether the web got a register for its whole life, calls apart.
    fn place(&mut self, reg: Reg) -> bool {
        let web = &self.webs.webs[reg];
        let mut stretches = Vec::new();
        if let Some(segments) = &web.segments {
            if self.occupy(reg, segments, self.frequency(&web.mentions)) {
                return true;
            }
            self.place_in_loops(reg, segments, &mut stretches);
        }
        self.homes[reg] = Home::Memory(stretches);
        false
    }

    /// Gives the web a register through the outermost loops that have one for it.
    fn place_in_loops(&mut self, reg: Reg, segments: &[Segment], stretches: &mut Vec<Segment>) {
        let mentions = &self.webs.webs[reg].mentions;
        let mut tried: Option<LoopId> = None;
        for mention in mentions {
            if stretches.last().is_some_and(|stretch| stretch.contains(&self.slot(mention))) {
                continue;
            }
            let loops = &self.control.loops;
            let innermost = self.code.nodes[mention.node].within;
            let untried = |&id: &LoopId| tried.is_none_or(|tried| !loops.encloses(id, tried));
            let around: Vec<_> = loops.outwards(innermost).take_while(untried).collect();
            tried = if around.is_empty() { tried } else { innermost };
            if let Some(id) = around.into_iter().rev().find(|&id| self.place_in_loop(reg, segments, id)) {
                stretches.push(self.slots.of_nodes(self.code.spans[id].clone()));
            }
        }
    }

    fn place_in_loop(&mut self, reg: Reg, segments: &[Segment], id: LoopId) -> bool {
        let (span, preheader) = (self.slots.of_nodes(self.code.spans[id].clone()), self.code.preheader(id));
        let mentions = &self.webs.webs[reg].mentions;
        let inside = |limit| mentions.partition_point(|mention| self.slot(mention) < limit);
        let mentions = &mentions[inside(span.start)..inside(span.end)];
        let segments = &segments[segments.partition_point(|segment| segment.end <= span.start)..];
        let segments = segments.iter().take_while(|segment| segment.start < span.end);
        let segments: Vec<_> =
            segments.map(|segment| segment.start.max(span.start)..segment.end.min(span.end)).collect();

        let enters = segments.first().is_some_and(|first| first.start == span.start);
        let written = mentions.iter().any(|mention| mention.writes);
        // The store belongs on the exits, which are taken as often as the entry.
        let transfers = [enters.then(|| self.reload(reg)), self.spill(reg).filter(|_| written)];
        let gain = self.frequency(mentions)
            - transfers.iter().flatten().count() as f64 * self.code.nodes[preheader].frequency;
        let placed = gain > 0.0 && self.occupy(reg, &segments, gain);
        if placed {
            let end = self.code.nodes[preheader].operations.len();
            self.inserted.extend(transfers.into_iter().flatten().map(|transfer| (preheader, end, transfer)));
        }
        placed
    }

    /// Takes a register through `segments`. Where a call has no saved register left, the web is put aside
    /// around it, as long as that costs less than `gain`.
    fn occupy(&mut self, reg: Reg, segments: &[Segment], mut gain: f64) -> bool {
        let (bank, changes) = (self.bank(reg), self.webs.webs[reg].changes);
        let mut calls = Vec::new();
        for segment in segments.iter().filter(|segment| !self.pressure[bank].has_room(segment)) {
            if self.budget.spend(1 + segment.len() / 16).is_none() {
                return false;
            }
            for slot in self.pressure[bank].full_slots(segment) {
                let (node, index) = self.slots.locate(slot);
                gain -= self.code.nodes[node].frequency * if changes || calls.is_empty() { 2.0 } else { 1.0 };
                if !self.pressure[bank].is_call(slot) || gain <= 0.0 {
                    return false;
                }
                calls.push((node, index));
            }
        }
        segments.iter().for_each(|segment| self.pressure[bank].take(segment));
        for (at, &(node, index)) in calls.iter().enumerate() {
            self.inserted
                .extend(self.spill(reg).filter(|_| changes || at == 0).map(|store| (node, index, store)));
            self.inserted.push((node, index + 1, self.reload(reg)));
        }
        true
    }
}
