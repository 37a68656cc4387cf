//! Turns a run's counts into cycles: in all, by function, by loop and by library function.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;

use kerf_ir::Table;
use kerf_machine::Cost;

use crate::plan::{Charge, ChargeKind, FunctionPlan, KILO, Plan};
use crate::{Ending, FunctionFigures, FunctionProfile, LibraryFigures, LoopFigures, Profile, Run};

#[derive(Clone, Copy, Default)]
struct Spent {
    cost: Cost,
    cuts: u64,
}

impl AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        self.cost += other.cost;
        self.cuts += other.cuts;
    }
}

#[derive(Default)]
struct Tally<'a> {
    slots: &'a [u64],
    functions: Vec<FunctionFigures>,
    loops: Vec<LoopFigures>,
    /// The calls of each function, and their cost.
    library: BTreeMap<&'a str, (u64, Cost)>,
    cut_cycles: u64,
    total: Spent,
    profile: Profile,
}

/// The run ends as `ending` says when it is given the total cycles.
pub fn count(plan: &Plan, slots: &[u64], ending: impl FnOnce(u64) -> Ending) -> Run {
    let mut tally = Tally { slots, ..Tally::default() };
    for function in &plan.functions {
        tally.function(function);
    }
    for (_, charge) in &plan.pointed_to {
        // Its callers are unknown, so it has a line of its own.
        if let (ChargeKind::Library { name, .. }, Some(counter)) = (&charge.kind, charge.counter) {
            let spent = tally.charge(charge, 0);
            tally.list_function(name, None, slots[counter.0], spent);
        }
    }

    let Tally { mut functions, mut loops, library, cut_cycles, total, profile, .. } = tally;
    let mut library_calls: Vec<_> = library
        .into_iter()
        .map(|(name, (calls, Cost { instructions, cycles }))| LibraryFigures {
            name: name.into(),
            calls,
            cycles,
            instructions,
        })
        .collect();
    functions.sort_by_key(|figures| Reverse(figures.cycles));
    loops.sort_by_key(|figures| Reverse(figures.cycles));
    library_calls.sort_by_key(|figures| Reverse(figures.cycles));
    Run {
        ending: ending(total.cost.cycles),
        cycles: total.cost.cycles,
        instructions: total.cost.instructions,
        errant_instructions: 0,
        cuts: total.cuts,
        cut_cycles,
        library_cycles: library_calls.iter().map(|figures| figures.cycles).fold(0, u64::saturating_add),
        functions,
        loops,
        library_calls,
        profile,
        files: Default::default(),
    }
}

impl<'a> Tally<'a> {
    fn function(&mut self, function: &'a FunctionPlan) {
        let (blocks, forest) = (function.cfg.blocks, &function.loops);
        let counts = function.flow.solve(self.slots);
        let runs = |block| counts.blocks[blocks.position(block)];
        let taken = |from, to| counts.edge(blocks.position(from), blocks.position(to));

        let (mut whole, mut in_loop) =
            (Spent::default(), Table::filled(forest.loops.ids(), Spent::default()));
        let mut add = |within, spent| {
            whole += spent;
            if let Some(id) = within {
                in_loop[id] += spent;
            }
        };
        for (block, cost) in function.cost.blocks.iter() {
            add(forest.innermost(block), Spent { cost: cost.cost * runs(block), cuts: 0 });
        }
        for edge in &function.cost.edges {
            add(
                forest.common(edge.from, edge.to),
                Spent { cost: edge.cost * taken(edge.from, edge.to), cuts: 0 },
            );
        }
        for site in &function.sites {
            add(forest.innermost(site.block), self.charge(&site.charge, runs(site.block)));
        }
        for id in forest.loops.ids().iter().rev() {
            if let (Some(parent), spent) = (forest[id].parent, in_loop[id]) {
                in_loop[parent] += spent;
            }
        }

        let mut entries = Table::filled(forest.loops.ids(), 0);
        for (from, to) in function.cfg.edges() {
            for id in forest.outwards(forest.innermost(to)).take_while(|&id| !forest.contains(id, from)) {
                entries[id] += taken(from, to);
            }
        }
        for ((id, found), (header, location)) in forest.loops.iter().zip(&function.loop_names) {
            let Spent { cost: Cost { instructions, cycles }, cuts } = in_loop[id];
            if instructions > 0 {
                self.loops.push(LoopFigures {
                    function: function.name.clone(),
                    header: header.clone(),
                    location: location.clone(),
                    depth: found.depth,
                    entries: entries[id],
                    iterations: runs(found.header),
                    cycles,
                    instructions,
                    cuts,
                });
            }
        }
        self.list_function(&function.name, function.location.clone(), counts.calls, whole);
        self.profile.functions.push(FunctionProfile {
            name: function.name.clone(),
            calls: counts.calls,
            edges: counts.edges,
        });
    }

    fn list_function(&mut self, name: &str, location: Option<String>, calls: u64, spent: Spent) {
        let Spent { cost: Cost { instructions, cycles }, cuts } = spent;
        if calls > 0 {
            self.total += spent;
            self.functions.push(FunctionFigures {
                name: name.into(),
                location,
                calls,
                cycles,
                instructions,
                cuts,
            });
        }
    }

    fn charge(&mut self, charge: &'a Charge, block_runs: u64) -> Spent {
        let times = charge.counter.map_or(block_runs, |slot| self.slots[slot.0]);
        let Cost { instructions, cycles } =
            charge.units.map_or(Cost::default(), |units| units.per_kilo * self.slots[units.sum.0]);
        let cost = charge.each * times + Cost { instructions: instructions / KILO, cycles: cycles / KILO };
        match &charge.kind {
            ChargeKind::Cut => {
                self.cut_cycles += cost.cycles;
                return Spent { cost, cuts: times };
            }
            ChargeKind::Library { name, .. } if times > 0 => {
                let (calls, total) = self.library.entry(name).or_default();
                (*calls, *total) = (*calls + times, *total + cost);
            }
            ChargeKind::Library { .. } => {}
        }
        Spent { cost, cuts: 0 }
    }
}
