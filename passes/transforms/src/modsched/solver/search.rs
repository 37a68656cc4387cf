//! The search for one loop's schedule, which can be given more work round after round.
//!
//! It starts from a published scheduler's answer and only ever replaces that by a faster one. A round works on each
//! unroll factor that could still win: annealing lowers the interval, and the exact search raises the bound.

use fastrand::Rng;

use super::draft::Draft;
use super::exact::{Answer, decide};
use super::problem::Problem;
use super::replicate::anneal_partition;
use super::swing::swing_order;
use super::{Algorithm, Attempt, Method, Obstacle, heuristic};
use crate::modsched::graph::{Schedule, Subject};

/// No pipeline is sought with a longer interval.
const LONGEST_INTERVAL: u32 = 8192;
/// The work of one attempt in the first round, for each operation. Each round doubles it.
const FIRST_EFFORT: u64 = 400;
/// The work of a step in annealing a partition, and the share of an attempt that goes to that.
const PARTITION_STEP: u64 = 8;
const PARTITION_SHARE: u64 = 3;
/// The least that the exact search is given, in attempts.
const EXACT_SHARE: u64 = 2;

/// A loop's graph for one unroll factor.
pub struct Unrolled<'m> {
    pub problem: Problem<'m>,
    pub factor: u32,
    /// The cycles for each source iteration that this factor costs outside the kernel.
    pub overhead: f64,
}

struct Variant<'m> {
    unrolled: Unrolled<'m>,
    order: Vec<usize>,
    /// No interval below this has a schedule.
    bound: i32,
    /// Whether the bound is known to suffice but for registers.
    tight: bool,
    best: Option<Schedule>,
    /// The last partition tried.
    masks: Vec<u8>,
}

pub struct Search<'m> {
    /// The loop as it stands comes first.
    variants: Vec<Variant<'m>>,
    /// A schedule must take fewer cycles than this for each source iteration.
    to_beat: f64,
    winner: Option<usize>,
    algorithm: Algorithm,
    /// Those before this have been given up.
    first: usize,
    rounds: u32,
    rng: Rng,
    pub attempts: Vec<Attempt>,
    pub work: u64,
}

impl<'m> Search<'m> {
    /// Runs the published scheduler on the first of `unrolled`, up to an interval of `limit`.
    pub fn new(unrolled: Vec<Unrolled<'m>>, algorithm: Algorithm, limit: u32) -> Self {
        let (variants, attempts, rng) = (Vec::new(), Vec::new(), Rng::with_seed(1));
        let mut search = Self {
            variants,
            algorithm,
            first: 0,
            to_beat: 0.0,
            winner: None,
            rounds: 0,
            rng,
            attempts,
            work: 0,
        };
        search.restart(unrolled, limit);
        search
    }

    /// Gives up the graphs so far, but for their bounds, and begins again with others.
    pub fn restart(&mut self, unrolled: Vec<Unrolled<'m>>, limit: u32) {
        let limit = limit.min(LONGEST_INTERVAL);
        let variant = |unrolled: Unrolled<'m>| Variant {
            order: Vec::new(),
            bound: unrolled.problem.bounds.mii(),
            tight: false,
            best: None,
            masks: vec![1; unrolled.problem.len()],
            unrolled,
        };
        (self.first, self.to_beat, self.winner, self.rounds) =
            (self.variants.len(), f64::from(limit) + 0.5, None, 0);
        self.variants.extend(unrolled.into_iter().map(variant));
        self.attempts.clear();
        let method = match self.algorithm {
            Algorithm::Uracam => Method::Uracam,
            Algorithm::Gp => Method::Gp,
            Algorithm::Psp | Algorithm::Full => Method::Psp,
        };
        let problem = &self.variants[self.first].unrolled.problem;
        if let Some(schedule) = heuristic(problem, method, limit as i32, &mut self.attempts, &mut self.work) {
            self.adopt(self.first, schedule);
        }
    }

    pub fn source(&self) -> &Problem<'m> {
        &self.variants[0].unrolled.problem
    }

    /// The position of the best unroll factor so far, and its schedule.
    pub fn best(&self) -> Option<(usize, &Unrolled<'m>, &Schedule)> {
        let (at, variant) = self.winner.map(|at| (at, &self.variants[at]))?;
        Some((at, &variant.unrolled, variant.best.as_ref()?))
    }

    /// Each unroll factor that is allowed, with the interval below which it has no schedule.
    pub fn bounds(&self) -> impl Iterator<Item = (u32, u32)> {
        self.variants.iter().map(|variant| (variant.unrolled.factor, variant.bound as u32))
    }

    /// Whether more work could find a faster schedule.
    pub fn is_open(&self) -> bool {
        self.algorithm == Algorithm::Full
            && (self.first..self.variants.len()).any(|at| self.highest(at) >= self.variants[at].bound)
    }

    /// The highest interval at which a variant would be the best so far.
    fn highest(&self, at: usize) -> i32 {
        let Unrolled { factor, overhead, .. } = self.variants[at].unrolled;
        ((self.to_beat - overhead) * f64::from(factor) - 1e-9).ceil() as i32 - 1
    }

    fn adopt(&mut self, at: usize, schedule: Schedule) {
        let variant = &mut self.variants[at];
        variant.masks.fill(0);
        for slot in schedule.slots.iter().filter(|slot| slot.operation().is_some()) {
            if let Subject::Operation(operation) = slot.subject {
                variant.masks[operation] |= 1 << slot.cluster;
            }
        }
        self.to_beat =
            f64::from(schedule.ii) / f64::from(variant.unrolled.factor) + variant.unrolled.overhead;
        (variant.best, self.winner) = (Some(schedule), Some(at));
    }

    /// Keeps the most telling outcome of each method at each interval.
    fn record(&mut self, at: usize, ii: i32, method: Method, outcome: Result<Schedule, Obstacle>) -> bool {
        let (unroll, ii, obstacle) =
            (self.variants[at].unrolled.factor, ii as u32, outcome.as_ref().err().copied());
        self.attempts.retain(|known| (known.unroll, known.ii, known.method) != (unroll, ii, method));
        self.attempts.push(Attempt { unroll, ii, method, obstacle });
        outcome.map(|schedule| self.adopt(at, schedule)).is_ok()
    }

    /// One more round, which begins no attempt once `allowance` is spent.
    pub fn improve(&mut self, allowance: u64) {
        let end = self.work.saturating_add(allowance);
        for at in self.first..self.variants.len() {
            let full =
                (FIRST_EFFORT * self.variants[at].unrolled.problem.len() as u64) << self.rounds.min(20);
            let effort = |search: &Self| {
                let open = search.highest(at) >= search.variants[at].bound;
                Some(full.min(end.saturating_sub(search.work))).filter(|&effort| open && effort > 0)
            };
            // Strides down as long as that works, then tries a single step, both from the best so far and afresh.
            // Most loops reach their bound at once, so the first round leaps there.
            let gap = self.highest(at) - self.variants[at].bound;
            let (mut stride, mut failures) = (if self.rounds == 0 { gap } else { gap / 4 }, 0);
            while let Some(effort) = effort(self).filter(|_| failures < 2) {
                let (highest, bound) = (self.highest(at), self.variants[at].bound);
                stride = stride.min(highest - bound);
                if !self.anneal(at, highest - stride, stride == 0 && failures == 0, effort) {
                    failures += i32::from(stride == 0);
                    stride /= 4;
                } else {
                    failures = 0;
                }
            }
            // The exact search knows nothing of registers, so where they are what is lacking it gets one try.
            let last = self.attempts.last().and_then(|attempt| attempt.obstacle);
            let starved = self.rounds > 0 && last == Some(Obstacle::Registers);
            while let Some(effort) = effort(self).filter(|_| !self.variants[at].tight && !starved) {
                if !self.prove(at, effort.saturating_mul(EXACT_SHARE)) {
                    break;
                }
            }
        }
        self.rounds += 1;
    }

    fn anneal(&mut self, at: usize, ii: i32, warm: bool, effort: u64) -> bool {
        let Self { variants, rng, work, .. } = self;
        let Variant { unrolled: Unrolled { problem, .. }, order, best, masks, .. } = &mut variants[at];
        if order.is_empty() {
            *order = swing_order(problem);
        }
        let squeezed =
            best.as_ref().filter(|_| warm).and_then(|best| Draft::from_schedule(problem, ii, best, work));
        let draft = squeezed.or_else(|| {
            if problem.clusters > 1 {
                *masks = anneal_partition(problem, ii, masks, effort / PARTITION_SHARE / PARTITION_STEP, rng);
                *work += effort / PARTITION_SHARE;
            }
            Draft::from_partition(problem, ii, order, masks, work).or_else(|| {
                // A recurrence within one cluster always has time enough.
                let whole = |operation: usize| masks[problem.components[problem.component[operation]][0]];
                Draft::from_partition(
                    problem,
                    ii,
                    order,
                    &(0..problem.len()).map(whole).collect::<Vec<_>>(),
                    work,
                )
            })
        });
        let outcome = draft.ok_or(Obstacle::Recurrence).and_then(|draft| mend(draft, effort, rng, work));
        self.record(at, ii, Method::Annealing, outcome)
    }

    /// Asks whether the bound itself has a schedule, and says whether that raised it.
    fn prove(&mut self, at: usize, effort: u64) -> bool {
        let variant = &mut self.variants[at];
        let ii = variant.bound;
        let outcome = match decide(&variant.unrolled.problem, ii, effort, &mut self.work) {
            Answer::Feasible(draft) => {
                variant.tight = true;
                mend(*draft, effort, &mut self.rng, &mut self.work)
            }
            Answer::Infeasible => Err(Obstacle::Infeasible),
            Answer::OutOfBudget => Err(Obstacle::Budget),
        };
        let raised = outcome == Err(Obstacle::Infeasible);
        variant.bound += i32::from(raised);
        self.record(at, ii, Method::Exact, outcome);
        raised
    }
}

fn mend(mut draft: Draft, effort: u64, rng: &mut Rng, work: &mut u64) -> Result<Schedule, Obstacle> {
    let outcome = draft.anneal(effort, rng).map(|()| draft.polish(rng));
    *work += draft.work;
    outcome.map(|()| draft.schedule())
}
