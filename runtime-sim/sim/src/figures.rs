//! Turns a run's counts into cycles: in all, by function, by loop and by library function.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;

use kerf_ir::{BlockId, Table};
use kerf_machine::{Cost, Machine};

use crate::cluster::{Counters, Owner, SiteCounts};
use crate::engine::Timing;
use crate::plan::{Charge, ChargeKind, FunctionPlan, KILO, Plan};
use crate::{
    Activity, CodeVulnerability, CoreVulnerability, Ending, FaultFigures, FunctionFigures, FunctionProfile,
    Level, LevelFigures, LibraryFigures, LoopFigures, Measured, PlacedGlobal, PlacementFigures, Profile, Run,
    Vulnerability,
};

#[derive(Clone, Copy, Default)]
struct Spent {
    /// With stalls and replays.
    cost: Cost,
    cuts: u64,
    stalls: u64,
    errors: u64,
}

impl From<Cost> for Spent {
    fn from(cost: Cost) -> Self {
        Self { cost, ..Self::default() }
    }
}

impl AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        self.cost += other.cost;
        self.cuts += other.cuts;
        self.stalls += other.stalls;
        self.errors += other.errors;
    }
}

#[derive(Default)]
struct Tally<'a> {
    slots: &'a [u64],
    /// What each site of a detailed run stands for, and has counted.
    owners: &'a [Owner],
    counts: &'a [SiteCounts],
    /// The sites of each block that have something to report; `None` unless the run is detailed.
    sites_of: Option<BTreeMap<BlockId, Vec<usize>>>,
    replay_cycles: u64,
    functions: Vec<FunctionFigures>,
    loops: Vec<LoopFigures>,
    sequences: Vec<CodeVulnerability>,
    /// The calls of each function, and their cost.
    library: BTreeMap<&'a str, (u64, Cost)>,
    cut_cycles: u64,
    total: Spent,
    profile: Profile,
}

/// Those of a run that is still going.
pub fn cycles(plan: &Plan, machine: &Machine, slots: &[u64], timing: &Timing) -> u64 {
    match plan.detail {
        Some(_) => makespan(&timing.cores.to_vec()),
        None => Tally::of(plan, machine, slots, &[]).total.cost.cycles,
    }
}

fn makespan(cores: &[Counters]) -> u64 {
    cores.iter().map(|core| core.time).max().unwrap_or_default()
}

/// The run ends as `ending` says when it is given the total cycles.
pub fn count(
    plan: &Plan,
    machine: &Machine,
    slots: &[u64],
    timing: &Timing,
    ending: impl FnOnce(u64) -> Ending,
) -> Run {
    let counts = timing.sites.to_vec();
    let tally = Tally::of(plan, machine, slots, &counts);
    let Tally { mut functions, mut loops, sequences, library, cut_cycles, total, profile, .. } = tally;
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

    let mut cores = timing.cores.to_vec();
    if plan.detail.is_none() {
        let Cost { instructions, cycles } = total.cost;
        cores[0] = Counters { time: cycles, busy: cycles, instructions, ..Counters::default() };
    }
    let cycles = makespan(&cores);
    let activity = Activity::new(machine, cycles, &cores);
    Run {
        ending: ending(cycles),
        cycles,
        instructions: activity.all_cores.instructions,
        errant_instructions: activity.all_cores.errant_instructions,
        cuts: total.cuts,
        cut_cycles,
        library_cycles: library_calls.iter().map(|figures| figures.cycles).fold(0, u64::saturating_add),
        activity,
        region: timing.region.to_vec()[0].figures(machine, cycles, &cores, &timing.in_region.to_vec()),
        vulnerability: machine
            .variation
            .enabled
            .then(|| vulnerability(machine, &cores, sequences, &functions)),
        faults: plan.faults.as_ref().map(|faults| FaultFigures {
            kind: faults.kind,
            recovery: faults.recovery,
            counts: timing.faults.to_vec()[0],
        }),
        placement: plan.placement.as_ref().map(|placed| placement(&placed.globals, &timing.heap.to_vec())),
        functions,
        loops,
        library_calls,
        profile,
        files: Default::default(),
        tasks: None,
        pipelines: Vec::new(),
        timeline: Default::default(),
    }
}

fn vulnerability(
    machine: &Machine,
    cores: &[Counters],
    mut sequence: Vec<CodeVulnerability>,
    functions: &[FunctionFigures],
) -> Vulnerability {
    let of_function = |function: &FunctionFigures| CodeVulnerability {
        function: function.name.clone(),
        block: None,
        location: function.location.clone(),
        measured: Measured::new(function.instructions, function.errant_instructions),
    };
    let mut procedure: Vec<_> = functions.iter().map(of_function).collect();
    for list in [&mut sequence, &mut procedure] {
        list.sort_by_key(|code| Reverse(code.measured.errant_instructions));
    }
    let instruction =
        cores.iter().enumerate().map(|(core, counters)| CoreVulnerability::new(machine, core, counters));
    Vulnerability { instruction: instruction.collect(), sequence, procedure }
}

fn placement(globals: &[PlacedGlobal], heap: &[LevelFigures]) -> PlacementFigures {
    let [l1, l3] = [Level::L1, Level::L3].map(|level| LevelFigures {
        global_bytes: globals.iter().filter(|global| global.level == level).map(|global| global.bytes).sum(),
        ..heap[level as usize]
    });
    PlacementFigures { l1, l3, globals: globals.to_vec() }
}

impl<'a> Tally<'a> {
    fn of(plan: &'a Plan, machine: &Machine, slots: &'a [u64], counts: &'a [SiteCounts]) -> Self {
        let mut tally = Self { slots, counts, replay_cycles: machine.replay_cycles(), ..Self::default() };
        if let Some(sites) = &plan.detail {
            let sites_of = tally.sites_of.insert(BTreeMap::new());
            for (site, (owner, counts)) in sites.owners.iter().zip(counts).enumerate() {
                if let Some(block) = owner.block.filter(|_| counts.runs > 0 || counts.stalls > 0) {
                    sites_of.entry(block).or_default().push(site);
                }
            }
            tally.owners = &sites.owners;
        }
        for function in &plan.functions {
            tally.function(function);
        }
        for (_, charge) in &plan.pointed_to {
            // Its callers are unknown, so it has a line of its own.
            if let (ChargeKind::Library { name, .. }, Some(counter)) = (&charge.kind, charge.counter) {
                let mut spent = tally.charge(charge, 0);
                for site in
                    charge.recorded_as.into_iter().chain(charge.units.and_then(|units| units.recorded_as))
                {
                    spent += tally.delays(site);
                }
                tally.list_function(name, None, slots[counter.0], spent);
            }
        }
        tally
    }

    fn delays(&self, site: usize) -> Spent {
        let SiteCounts { stalls, errors, .. } = self.counts[site];
        Spent {
            cost: Cost { instructions: 0, cycles: stalls + errors * self.replay_cycles },
            cuts: 0,
            stalls,
            errors,
        }
    }

    fn function(&mut self, function: &'a FunctionPlan) {
        let (blocks, forest) = (function.cfg.blocks, &function.loops);
        let counts = function.flow.solve(self.slots);
        let runs = |block| counts.blocks[blocks.position(block)];
        let taken = |from, to| counts.edge(blocks.position(from), blocks.position(to));

        let (mut whole, mut in_loop) =
            (Spent::default(), Table::filled(forest.loops.ids(), Spent::default()));
        let mut in_block = Table::filled(blocks, Spent::default());
        // What is spent within a block has that block at both ends.
        let mut add = |from, to, spent: Spent| {
            whole += spent;
            in_block[to] += spent;
            if let Some(id) = forest.common(from, to) {
                in_loop[id] += spent;
            }
        };
        if let Some(sites_of) = &self.sites_of {
            for (&block, sites) in sites_of.range(blocks.first()..=blocks.last()) {
                for &site in sites {
                    let (owner, runs) = (self.owners[site], self.counts[site].runs);
                    add(block, block, (owner.cost * runs).into());
                    add(block, block, self.delays(site));
                    owner.edge.inspect(|&(from, cost)| add(from, block, (cost * runs).into()));
                }
            }
        } else {
            for (block, cost) in function.cost.blocks.iter() {
                add(block, block, (cost.cost * runs(block)).into());
            }
            for edge in &function.cost.edges {
                add(edge.from, edge.to, (edge.cost * taken(edge.from, edge.to)).into());
            }
        }
        for site in &function.sites {
            add(site.block, site.block, self.charge(&site.charge, runs(site.block)));
        }
        for (spent, (label, location)) in
            in_block.values().zip(&function.block_names).filter(|(spent, _)| spent.errors > 0)
        {
            self.sequences.push(CodeVulnerability {
                function: function.name.clone(),
                block: Some(label.clone()),
                location: location.clone(),
                measured: Measured::new(spent.cost.instructions, spent.errors),
            });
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
            let Spent { cost: Cost { instructions, cycles }, cuts, stalls, errors } = in_loop[id];
            if instructions > 0 {
                self.loops.push(LoopFigures {
                    function: function.name.clone(),
                    header: header.clone(),
                    location: location.clone(),
                    depth: found.depth,
                    entries: entries[id],
                    iterations: runs(found.header),
                    cycles,
                    stall_cycles: stalls,
                    instructions,
                    errant_instructions: errors,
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
        let Spent { cost: Cost { instructions, cycles }, cuts, stalls, errors } = spent;
        if calls > 0 {
            self.total += spent;
            self.functions.push(FunctionFigures {
                name: name.into(),
                location,
                calls,
                cycles,
                stall_cycles: stalls,
                instructions,
                errant_instructions: errors,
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
                return Spent { cuts: times, ..cost.into() };
            }
            ChargeKind::Library { name, .. } if times > 0 => {
                let (calls, total) = self.library.entry(name).or_default();
                (*calls, *total) = (*calls + times, *total + cost);
            }
            ChargeKind::Library { .. } | ChargeKind::Code => {}
        }
        cost.into()
    }
}
