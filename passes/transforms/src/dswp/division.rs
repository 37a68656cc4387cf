//! Finds the partition of one loop: poses it to the solver in each form that may help, and takes the best.

use kerf_ir::control::LoopId;
use kerf_machine::{Machine, QueueKind};

use super::Method;
use super::costs::{Estimate, Load};
use super::problem::{Problem, Solution};
use crate::staging::{Body, Dependence, Dependences, Flow, Layout, MOST_STAGES, Partition, Relief};

/// The instructions and dependences that polishing one partition may look at.
const POLISH: usize = 20_000;
const MOST_TESTS: usize = 24;
/// An overlap test may fail and a cut inner loop needs large queues, so each has to be this much better.
const WORTH_A_FORM: f64 = 0.9;
/// A form is not worth a search if its heaviest component is more than this share of the time to beat.
const HOPELESS: f64 = 0.85;

/// What the solver may do to a loop.
#[derive(Clone, Copy)]
pub struct Form {
    /// Replication, recomputation, and the reliefs that need no test.
    pub modern: bool,
    pub versions: bool,
    pub cuts_inner_loops: bool,
}

pub struct Divider<'a> {
    pub body: &'a Body<'a>,
    pub dependences: &'a Dependences,
    pub load: &'a Load,
    pub machine: &'a Machine,
}

pub struct Division {
    pub partition: Partition,
    pub estimate: Estimate,
    pub form: Form,
}

impl Form {
    /// That with the fewest dependences.
    pub fn freest(method: Method) -> Self {
        Self { modern: !method.paper, versions: !method.paper, cuts_inner_loops: true }
    }

    pub fn ignores(self, dependence: &Dependence) -> bool {
        match dependence.unless {
            None => false,
            Some(Relief::Apart(_)) => self.versions,
            Some(_) => self.modern,
        }
    }
}

impl Divider<'_> {
    fn is_hardware(&self) -> bool {
        self.machine.queue.kind == QueueKind::Hardware
    }

    pub fn problem(&self, form: Form) -> Problem {
        let (body, loops) = (self.body, &self.body.memory.control.loops);
        let kept = self.dependences.all.iter().filter(|dependence| !form.ignores(dependence));
        let mut edges: Vec<_> =
            kept.map(|dependence| (dependence.from, dependence.to, dependence.carried)).collect();
        let mut join =
            |first: usize, second: usize| edges.extend([(first, second, false), (second, first, false)]);
        // A ring has no room for what an inner loop of unknown length would send.
        let is_whole =
            |id: LoopId| !form.cuts_inner_loops || !self.is_hardware() && body.repeats(Some(id)).is_none();
        for id in loops.numbers(body.id).skip(1).map(LoopId).filter(|&id| is_whole(id)) {
            body.nodes_with_results(id).for_each(|node| join(body.branch(body.header_of(id)), node));
        }
        // The result of an inner loop is sent once, after it.
        for (phi, node) in body.nodes.iter().enumerate().filter(|(_, node)| !node.choices.is_empty()) {
            node.operands
                .iter()
                .filter(|&&source| !body.runs_alongside(source, phi))
                .for_each(|&source| join(source, phi));
        }
        Problem::new(&self.load.cycles, &edges)
    }

    /// `None` if the solution cannot be built. Making the guard is slow, and changes no cost.
    fn partition(
        &self,
        problem: &Problem,
        solution: &Solution,
        form: Form,
        with_guard: bool,
    ) -> Option<Division> {
        let (body, dependences) = (self.body, self.dependences);
        let mut partition = Partition {
            replicated: solution.replicated.clone(),
            stage_of: problem.component_of.iter().map(|&component| solution.stage_of[component]).collect(),
            recomputes: form.modern,
            lanes: self.is_hardware().then_some(self.machine.cores.max(2)),
            ..Partition::default()
        };
        for dependence in dependences.all.iter().filter(|dependence| dependence.unless.is_some()) {
            let (from, to) = (partition.stage_of[dependence.from], partition.stage_of[dependence.to]);
            let in_the_way = from > to || from == to && dependence.carried && partition.replicated[from];
            match dependence.unless.as_ref().filter(|_| in_the_way) {
                Some(Relief::Scratch(needed)) => {
                    needed.iter().for_each(|&at| add(&mut partition.scratch, &dependences.scratch[at]))
                }
                Some(&Relief::Reduction(at)) => add(&mut partition.reductions, &dependences.reductions[at]),
                Some(Relief::Apart(tests)) if with_guard => {
                    partition.guard.add(tests.iter().cloned());
                    (partition.guard.len() <= MOST_TESTS).then_some(())?;
                }
                Some(Relief::ReadingAhead) => partition.reads_ahead = true,
                _ => {}
            }
        }
        let is_busy = |node: usize| {
            partition.stage_of[node] > 0 && !body.is_branch(node) && !body.nodes[node].is_marker
        };
        (0..body.nodes.len()).any(is_busy).then_some(())?;
        if partition.copies_out() && partition.replicated.last() == Some(&true) {
            partition.replicated.push(false);
        }
        let replicas = partition.replicated.iter().filter(|&&replicated| replicated).count();
        let most_replicas = if self.is_hardware() { 1 } else { MOST_STAGES };
        let alternates = partition.replicated.windows(2).all(|pair| pair != [true, true]);
        (partition.stages() <= MOST_STAGES && alternates && replicas <= most_replicas).then_some(())?;
        let layout = Layout::new(body, dependences, &partition);
        let is_bounded = |flow: &Flow| body.repeats(body.nodes[flow.node].inner).is_some();
        (self.is_hardware() || layout.flows.iter().all(is_bounded)).then_some(())?;
        let estimate = self.load.estimate(body, &partition, &layout, self.machine);
        Some(Division { partition, estimate, form })
    }

    /// `None` at once if no partition could take as few cycles as `to_beat`.
    fn solve(
        &self,
        form: Form,
        method: Method,
        to_beat: f64,
        random: Option<&mut fastrand::Rng>,
    ) -> Option<Division> {
        let problem = self.problem(form);
        let bound = problem
            .bottleneck(form.modern)
            .weight
            .max(self.load.total / f64::from(self.machine.cores.max(2)));
        (bound <= HOPELESS * to_beat).then_some(())?;
        let score =
            |solution: &Solution| Some(self.partition(&problem, solution, form, false)?.estimate.score);
        let solution = match random {
            Some(random) => problem.solve_at_random(random, form.modern, &score),
            None if method.paper => problem.solve_as_published(self.machine.cores as usize, &score),
            None => problem.solve(POLISH / (self.body.nodes.len() + self.dependences.all.len() / 16), &score),
        };
        self.partition(&problem, &solution?, form, true)
    }

    /// The best partition, or with `random` any.
    pub fn divide(&self, method: Method, mut random: Option<&mut fastrand::Rng>) -> Option<Division> {
        let freest = Form::freest(method);
        if let Some(random) = &mut random {
            let form = Form {
                modern: freest.modern && random.u8(..8) > 0,
                versions: freest.versions && random.bool(),
                cuts_inner_loops: random.bool(),
            };
            if let Some(division) = [form, freest]
                .into_iter()
                .find_map(|form| self.solve(form, method, f64::INFINITY, Some(random)))
            {
                return Some(division);
            }
        }
        let can_version =
            self.dependences.all.iter().any(|dependence| matches!(dependence.unless, Some(Relief::Apart(_))));
        let has_inner_loops = self.body.nodes.iter().any(|node| node.nest.is_some());
        let mut forms = vec![Form { versions: false, ..freest }];
        forms.extend((can_version && freest.versions).then_some(freest));
        if has_inner_loops && !method.paper {
            forms.splice(..0, forms.clone().into_iter().map(|form| Form { cuts_inner_loops: false, ..form }));
        }
        let mut best = None::<Division>;
        for form in forms {
            let sequential = if method.force { f64::INFINITY } else { self.load.total };
            let to_beat = best.as_ref().map_or(sequential, |best| best.estimate.cycles);
            let is_better = |found: &Division| {
                best.as_ref().is_none_or(|best| found.estimate.score < WORTH_A_FORM * best.estimate.score)
            };
            best = self.solve(form, method, to_beat, None).filter(is_better).or(best);
        }
        best
    }
}

fn add<T: Clone + PartialEq>(list: &mut Vec<T>, item: &T) {
    if !list.contains(item) {
        list.push(item.clone());
    }
}
