//! Chooses how an innermost loop is to need fewer cuts: which tests to make before it, which locations to keep in
//! registers, and how many iterations share a cut. Each combination is priced, and the cheapest wins.

use kerf_ir::control::LoopId;
use kerf_ir::{BlockId, InstId, Op, TypeKind};
use rustc_hash::FxHashMap;

use super::Planner;
use super::delay::{Action, Place, Policy, State, Walk};
use super::promote::{Promotion, promotions};
use super::streams::Test;
use super::window::{Kind, Window, kind};

/// The most instructions and accesses in all the copies of a loop's body.
const MOST_INSTRUCTIONS: usize = 800;
const MOST_ACCESSES: usize = 256;
const MOST_TESTS: usize = 12;
const COPIES: [usize; 5] = [1, 2, 4, 8, 16];
/// About the instructions of one test.
const TEST_INSTRUCTIONS: usize = 16;
/// Saving a cut in each iteration is worth this many instructions of code.
const GROWTH_PER_CUT: f64 = 3000.0;
/// With no profile, what is paid on entry must be won back in this many iterations.
const LIKELY_TRIPS: f64 = 12.0;
/// A loop whose header runs less often in a call is left alone.
const RARE: f64 = 0.01;

pub struct LoopPlan<'a> {
    pub id: LoopId,
    pub window: Window<'a>,
    pub choice: Choice,
}

#[derive(Default)]
pub struct Choice {
    /// If there are any, the rest applies to a copy of the loop that runs when they pass.
    pub tests: Vec<Test>,
    pub promoted: Vec<Promotion>,
    /// The stores that overwrite nothing that the loop has read.
    pub harmless: Vec<usize>,
    pub copies: usize,
    pub actions: Vec<Action>,
}

struct Body<'a> {
    planner: &'a Planner<'a>,
    id: LoopId,
    window: &'a Window<'a>,
    size: usize,
    barriers: Vec<InstId>,
    /// How often the header runs for each entry.
    trips: f64,
}

impl<'a> Planner<'a> {
    pub(super) fn plan_loop(&self, id: LoopId) -> Option<LoopPlan<'a>> {
        let memory = self.classifier.memory;
        let (program, control, each) = (memory.program, memory.control, &memory.control.loops[id]);
        let insts = || program.insts_of(&each.blocks);

        // A loop that has been cut already is left as it is.
        let can_copy = |inst: InstId| {
            !program.is_cut(inst)
                && !matches!(program[inst].op, Op::Alloca { .. })
                && !matches!(program[program[inst].ty].kind, TypeKind::Other)
        };

        let (size, plain): (_, Vec<_>) =
            (insts().count(), insts().filter(|&inst| matches!(kind(memory, inst), Kind::Plain)).collect());
        let is_regular = each.reducible
            && each
                .blocks
                .iter()
                .copied()
                .chain(control.entries(id))
                .all(|block| program.ends_in_branch(block))
            && insts().all(can_copy);
        let has_stores = plain.iter().any(|&inst| matches!(program[inst].op, Op::Store(_)));
        (is_regular && has_stores && size <= MOST_INSTRUCTIONS && plain.len() <= MOST_ACCESSES)
            .then_some(())?;

        let frequencies = self.frequencies();
        let runs = Some(frequencies.block(each.header)).filter(|&runs| runs >= RARE)?;
        let most = memory.evolution.trips(id).most_iterations().map_or(f64::MAX, |most| most as f64);
        let trips = (runs / control.entries(id).map(|from| frequencies.edge(from, each.header)).sum::<f64>())
            .clamp(1.0, most);
        let window = Window::new(memory, Some(id), self.items(&plain)?);
        let barriers = insts().filter(|&inst| matches!(kind(memory, inst), Kind::Barrier)).collect();
        let choice = Body { planner: self, id, window: &window, size, barriers, trips }.choose()?;
        Some(LoopPlan { id, window, choice })
    }
}

impl Body<'_> {
    fn header(&self) -> BlockId {
        self.window.memory.control.loops[self.id].header
    }

    fn choose(&self) -> Option<Choice> {
        let techniques = self.planner.techniques;
        self.clobbers(&[], &[]).next()?;
        let plain = self.walk(&[], &[], &[], Policy::InPlace, 1);
        let is_profiled = self.window.memory.program[self.window.memory.function].entry_count.is_some();
        let sure_trips = if is_profiled { self.trips } else { self.trips.min(LIKELY_TRIPS) };
        let (mut least, mut best) = (plain.cost, None);
        let mut candidates = vec![Vec::new()];
        // The mark that tells of the tests needs a phi to stand on.
        let program = self.window.memory.program;
        if techniques.versions && program[program[self.header()].insts.first()].is_phi() {
            candidates.extend([true, false].map(|one_way| self.tests(one_way)));
            candidates.dedup();
        }
        let variants = candidates.into_iter().filter(|tests| tests.len() <= MOST_TESTS).flat_map(|tests| {
            let mut promoted = if techniques.promotes {
                promotions(self.window, self.id, &self.barriers, &tests)
            } else {
                Vec::new()
            };
            promoted.retain(|promotion| techniques.guards || !promotion.is_lazy);
            // What has to be guarded need not pay.
            let eager = promoted.iter().filter(|promotion| !promotion.is_lazy).cloned().collect::<Vec<_>>();
            (eager.len() < promoted.len())
                .then(|| (tests.clone(), eager))
                .into_iter()
                .chain([(tests, promoted)])
        });
        for (tests, promoted) in variants {
            let gone: Vec<_> =
                promoted.iter().flat_map(|promotion| promotion.members.iter().copied()).collect();
            let (sharers, header) =
                (self.window.sharers(&gone), self.planner.frequencies().block(self.header()));
            let share = |inst: InstId| self.planner.frequencies().block(program[inst].block) / header;
            let promoting: f64 = promoted
                .iter()
                .map(|promotion| promotion.cost(self.window, self.planner.prices, share))
                .sum();
            let clobbering: Vec<_> = self.clobbers(&tests, &gone).map(|(_, store)| store).collect();
            let policy = if techniques.delays { self.planner.policy() } else { Policy::InPlace };
            let fits = |&copies: &usize| {
                copies == 1
                    || techniques.unrolls
                        && !clobbering.is_empty()
                        && copies as f64 / 2.0 < self.trips
                        && copies * self.size <= MOST_INSTRUCTIONS
                        && copies * self.window.items.len() <= MOST_ACCESSES
            };
            for copies in COPIES.into_iter().filter(fits) {
                let walk = self.walk(&tests, &sharers, &gone, policy, copies);
                let testing = tests.len() * TEST_INSTRUCTIONS;
                let growth = walk.growth + self.size * (copies - usize::from(tests.is_empty())) + testing;
                let on_entry =
                    testing as f64 * walk.prices.alu() + if clobbering.is_empty() { walk.cut } else { 0.0 };
                let cost =
                    walk.cost + promoting + on_entry / sure_trips + growth as f64 * walk.cut / GROWTH_PER_CUT;
                if cost < least && (techniques.grows || walk.growth <= self.window.items.len()) {
                    let stores =
                        (0..self.window.items.len()).filter(|&item| self.window.items[item].is_store());
                    let harmless = stores
                        .filter(|store| self.window.items[*store].persists && !clobbering.contains(store))
                        .collect();
                    least = cost;
                    best = Some(Choice {
                        tests: tests.clone(),
                        promoted: promoted.clone(),
                        harmless,
                        copies,
                        actions: walk.actions,
                    });
                }
            }
        }
        best
    }

    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let count = self.window.items.len();
        (0..count).flat_map(move |first| (0..count).map(move |second| (first, second)))
    }

    /// Each load with a store that may overwrite persistent memory that it read.
    fn clobbers(&self, tests: &[Test], gone: &[usize]) -> impl Iterator<Item = (usize, usize)> {
        self.pairs().filter(move |&(load, store)| {
            let [read, write] = [load, store].map(|item| &self.window.items[item]);
            !read.is_store()
                && write.is_store()
                && read.persists
                && write.persists
                && !gone.contains(&store)
                && !gone.contains(&load)
                && self.window.ever_meet(load, store, tests)
        })
    }

    /// With `one_way` the tests that rule out clobbers, and otherwise all that rule out any dependence.
    fn tests(&self, one_way: bool) -> Vec<Test> {
        let (window, mut tests) = (self.window, Vec::new());
        let writes = |item: usize| window.items[item].is_store();
        let pairs: Vec<_> = match one_way {
            true => self.clobbers(&[], &[]).collect(),
            false => self
                .pairs()
                .filter(|&(first, second)| {
                    writes(first) != writes(second)
                        || writes(first) && window.streams.stride(first) == Some(0)
                })
                .collect(),
        };
        for (first, second) in pairs {
            if tests.len() <= MOST_TESTS && window.ever_meet(first, second, &tests) {
                tests.extend(window.streams.test(first, second, one_way));
            }
        }
        tests
    }

    /// Goes through so many copies of the body, leaving out the items that are `gone`. Its cost is an iteration's.
    fn walk<'a>(
        &'a self,
        tests: &'a [Test],
        sharers: &'a [usize],
        gone: &'a [usize],
        policy: Policy,
        copies: usize,
    ) -> Walk<'a> {
        let (memory, frequencies, header) = (self.window.memory, self.planner.frequencies(), self.header());
        let (program, loops) = (memory.program, &memory.control.loops);
        let live = self.planner.live()[program.terminator(header)];
        let mut walk = Walk {
            sharers,
            gone,
            ..self.planner.walk(self.window, tests, policy, live, self.planner.prices.cut_in_loop(live))
        };
        // The states in which each copy of a block is entered, each with the branch that it comes from.
        let mut arrivals = FxHashMap::<_, Vec<_>>::default();
        let mut iterations = 0.0;
        for copy in 0..copies {
            let reached = (1.0 - 1.0 / self.trips).powi(copy as i32);
            let share = reached / frequencies.block(header);
            iterations += reached;
            let mut items = (0..self.window.items.len()).peekable();
            for &block in &loops[self.id].blocks {
                let mut state = join(&mut walk, arrivals.remove(&(block, copy)).unwrap_or_default());
                walk.frequency = share * frequencies.block(block);
                for inst in program[block].insts {
                    match items.next_if(|&item| self.window.inst(item) == inst) {
                        Some(item) if !gone.contains(&item) => walk.step(&mut state, item, copy),
                        None if matches!(kind(memory, inst), Kind::Barrier) => {
                            walk.release(&mut state, Place::Before((inst, copy)))
                        }
                        _ => {}
                    }
                }
                let (end, successors) = ((program.terminator(block), copy), &program[block].successors);
                let onwards = |to| {
                    Some((to, copy + usize::from(to == header)))
                        .filter(|next| loops.contains(self.id, to) && next.1 < copies)
                };
                if successors.iter().all(|&to| onwards(to).is_none()) {
                    walk.release(&mut state, Place::Before(end));
                }
                for (at, &to) in
                    successors.iter().enumerate().filter(|&(at, to)| !successors[..at].contains(to))
                {
                    walk.frequency = share * frequencies.edge(block, to);
                    match onwards(to) {
                        Some(next) => arrivals.entry(next).or_default().push((end, state.clone())),
                        None => walk.release(&mut state.clone(), Place::Edge(end, at)),
                    }
                }
            }
        }
        walk.cost /= iterations;
        walk
    }
}

fn join(walk: &mut Walk, arrivals: Vec<(super::delay::Site, State)>) -> State {
    let mut joined = arrivals.first().map_or(State::new(true), |first| first.1.clone());
    arrivals.iter().skip(1).for_each(|(_, state)| joined.merge(state));
    for (before, state) in arrivals {
        let absent = joined.held.iter().map(|held| walk.site(held));
        let stores: Vec<_> =
            absent.filter(|&site| !state.held.iter().any(|held| walk.site(held) == site)).collect();
        walk.growth += stores.len();
        walk.actions.extend((!stores.is_empty()).then_some(Action::Skip { before, stores }));
    }
    joined
}
