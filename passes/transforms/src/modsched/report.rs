//! What is known of one loop's schedule, as plain data, and the remarks that say it. Making a report runs the checker.

use kerf_machine::Class;
use kerf_machine::vliw::Usage;
use serde::Serialize;

use super::graph::{Graph, Input, Role, Schedule, Slot, Subject};
use super::plan::Candidate;
use super::shape::Refusal;
use super::solver::{Attempt, Obstacle, Problem, Search, Unrolled};
use super::{NAME, checker};
use crate::{Error, Remark, RemarkKind};

#[derive(Serialize)]
pub struct Report<'a> {
    pub refusal: Option<Refusal>,
    /// Absent for a graph that came from outside.
    pub source: Option<Source>,
    pub recurrence_bound: u32,
    pub resource_bound: u32,
    pub mii: u32,
    /// For each source iteration, at any of the unroll factors below and with any replication.
    pub lower_bound: f64,
    pub proven_optimal: bool,
    /// Each unroll factor that was allowed, and the interval below which it has no schedule.
    pub bounds: Vec<(u32, u32)>,
    pub demands: Vec<Demand>,
    pub recurrence: Vec<Link>,
    pub attempts: &'a [Attempt],
    pub kernel: Option<Kernel>,
    pub advice: Vec<String>,
    pub graph: &'a Graph,
}

#[derive(Serialize)]
pub struct Source {
    pub most_iterations: Option<u64>,
    pub counted: bool,
    pub exits: usize,
    pub overlap_tests: usize,
    /// Of one iteration, list-scheduled.
    pub baseline_cycles: u64,
    /// Those are the mean of a profile, and not the least.
    pub profiled: bool,
}

/// What one source iteration asks of some kinds of unit, over all clusters.
#[derive(Serialize)]
pub struct Demand {
    pub units: String,
    pub available: u32,
    pub cycles: u32,
}

/// A step of the critical recurrence: an operation, and how the next one depends on it.
#[derive(Serialize)]
pub struct Link {
    pub operation: usize,
    pub delay: i32,
    pub distance: i32,
    pub through: &'static str,
}

#[derive(Serialize)]
pub struct Kernel {
    pub ii: u32,
    pub unroll: u32,
    pub stages: u32,
    /// The source iterations that reach the kernel.
    pub least_iterations: u64,
    pub slots: Vec<Placed>,
    /// Each kind of unit, then the cross paths and the buses, if there are any.
    pub resources: Vec<Occupied>,
    /// The most that are live in each cluster, and in each of its cycles.
    pub registers: Vec<u64>,
    pub registers_by_cycle: Vec<Vec<u64>>,
    pub registers_available: u32,
    pub transfers: usize,
    pub moves: usize,
    pub spills: usize,
    pub reloads: usize,
    pub replicas: usize,
}

#[derive(Serialize)]
pub struct Placed {
    #[serde(flatten)]
    pub slot: Slot,
    pub name: String,
    pub location: Option<String>,
    pub unit: String,
    pub cycle: i64,
    pub stage: i64,
    /// The iterations of the kernel between each input's supplier and this.
    pub distances: Vec<u32>,
    pub critical: bool,
}

#[derive(Serialize)]
pub struct Occupied {
    pub name: String,
    /// In one cluster; all of them, for the buses.
    pub available: u32,
    /// The cycles taken in each cluster.
    pub cycles: Vec<u64>,
}

impl Occupied {
    pub fn bound(&self) -> u64 {
        self.cycles.iter().max().map_or(0, |most| most.div_ceil(self.available.into()))
    }
}

impl Obstacle {
    pub fn explain(self) -> &'static str {
        match self {
            Self::Units => "no unit was free",
            Self::Recurrence => "a recurrence had no room for its operations and transfers",
            Self::Links => "the links between clusters were full",
            Self::Registers => "too many values were live",
            Self::Budget => "undecided within the budget",
            Self::Infeasible => "proved impossible",
        }
    }
}

impl Refusal {
    pub fn no_schedule(search: &Search) -> Self {
        let last =
            search.attempts.iter().filter(|attempt| attempt.unroll == 1).max_by_key(|attempt| attempt.ii);
        let cause = last.and_then(|last| Some(format!("; at II {}, {}", last.ii, last.obstacle?.explain())));
        Self::new(
            "NoSchedule",
            format!("no schedule was found that would be faster{}", cause.unwrap_or_default()),
        )
    }

    pub fn remark(&self, function: &str) -> Remark {
        Remark::new(NAME, RemarkKind::Missed, self.name, function, format!("not pipelined: {}", self.message))
    }
}

impl Kernel {
    fn new(unrolled: &Unrolled, schedule: &Schedule, usage: Usage) -> Self {
        let Problem { machine, vliw, graph, .. } = &unrolled.problem;
        let (stages, critical) =
            (schedule.stages(graph, machine.latency.branch), unrolled.problem.critical_cycle());
        let placed = |(slot, &stage): (&Slot, &i64)| {
            let operation =
                if let Subject::Operation(at) = slot.subject { Some(&graph.operations[at]) } else { None };
            let distance = |input: &Input| match *input {
                Input::Value { distance, .. } | Input::Kept { distance, .. } => distance,
                Input::Invariant { .. } => 0,
            };
            let own = operation.filter(|_| slot.role == Role::Compute);
            Placed {
                slot: slot.clone(),
                name: own.map_or_else(
                    || format!("{:?}", slot.role).to_lowercase(),
                    |operation| operation.name.clone(),
                ),
                location: operation.and_then(|operation| operation.location.clone()),
                unit: slot.unit.map_or("bus", |kind| vliw.kind_name(kind)).to_owned(),
                cycle: slot.time.rem_euclid(schedule.ii.into()),
                stage,
                distances: own.map_or(vec![0], |operation| operation.inputs.iter().map(distance).collect()),
                critical: unrolled.problem.bounds.recurrence() > 1
                    && critical.iter().any(|edge| Some(edge.from) == slot.operation()),
            }
        };
        let occupied = |name: &str, available, rows: Vec<&Vec<u64>>| Occupied {
            name: name.to_owned(),
            available,
            cycles: rows.into_iter().map(|row| row.iter().sum()).collect(),
        };
        let units = vliw.units.iter().enumerate();
        let units = units.map(|(kind, (name, &count))| {
            occupied(name, count, usage.units.iter().map(|kinds| &kinds[kind]).collect())
        });
        let links = [
            occupied("cross path", vliw.cross_paths, usage.cross_paths.iter().collect()),
            occupied("bus", vliw.buses, vec![&usage.buses]),
        ];
        Self {
            ii: schedule.ii,
            unroll: unrolled.factor,
            stages: schedule.stage_count(graph, machine.latency.branch),
            least_iterations: schedule.filling(graph, machine.latency.branch) * u64::from(unrolled.factor),
            slots: schedule.slots.iter().zip(&stages).map(placed).collect(),
            resources: units.chain(links).filter(|resource| resource.available > 0).collect(),
            registers: usage
                .registers
                .iter()
                .map(|cycles| cycles.iter().copied().max().unwrap_or(0))
                .collect(),
            registers_by_cycle: usage.registers,
            registers_available: vliw.registers,
            transfers: schedule.count(Role::Transfer),
            moves: schedule.count(Role::Move),
            spills: schedule.count(Role::Spill),
            reloads: schedule.count(Role::Reload),
            replicas: schedule.count(Role::Compute) - graph.operations.len(),
        }
    }

    /// For each source iteration.
    pub fn interval(&self) -> f64 {
        f64::from(self.ii) / f64::from(self.unroll)
    }
}

impl<'a> Report<'a> {
    pub fn new(
        search: &'a Search,
        candidate: Option<&Candidate>,
        refusal: Option<Refusal>,
    ) -> Result<Self, Error> {
        let problem = search.source();
        let (machine, graph, mii) = (problem.machine, &problem.graph, problem.bounds.mii() as u32);
        let bug = |what: String| {
            Error::Bug(format!(
                "modsched went wrong on the loop with {}: {what}",
                graph.operations[0].describe()
            ))
        };
        let checked = |(_, unrolled, schedule): (_, &Unrolled, &Schedule)| {
            let usage = checker::check(machine, &unrolled.problem.graph, schedule)
                .map_err(|fault| bug(fault.to_string()))?;
            Ok(Kernel::new(unrolled, schedule, usage))
        };
        let kernel = search.best().map(checked).transpose()?;
        let lower_bound =
            search.bounds().map(|(factor, ii)| f64::from(ii) / f64::from(factor)).fold(f64::MAX, f64::min);
        if !checker::is_mii(machine, graph, mii)
            || kernel.as_ref().is_some_and(|kernel| kernel.interval() < lower_bound)
        {
            return Err(bug("a bound is wrong".into()));
        }
        let demand = |pool: &super::solver::Pool| {
            let kinds = (0..problem.units.len()).filter(|kind| pool.kinds >> kind & 1 != 0);
            Demand {
                units: kinds.map(|kind| machine.vliw.kind_name(kind)).collect::<Vec<_>>().join("/"),
                available: pool.units as u32 * machine.vliw.clusters,
                cycles: problem.timings.iter().map(|&timing| pool.share(timing) as u32).sum(),
            }
        };
        let link = |edge: super::solver::Edge| {
            let leaves = graph.operations[edge.from].class == Class::Branch;
            let through = if edge.carries {
                "value"
            } else if leaves {
                "exit"
            } else {
                "memory"
            };
            Link { operation: edge.from, delay: edge.delay, distance: edge.distance, through }
        };
        let source = candidate.map(|candidate| Source {
            most_iterations: candidate.most_trips,
            counted: candidate.bodies[search.best().map_or(0, |best| best.0)].0.count.is_some(),
            exits: candidate.shape.exits.len(),
            overlap_tests: candidate.guard.len(),
            baseline_cycles: candidate.baseline,
            profiled: candidate.profiled,
        });
        let mut bounds: Vec<_> = search.bounds().collect();
        bounds.sort_unstable();
        bounds.dedup_by_key(|bound| bound.0);
        let mut report = Self {
            refusal,
            source,
            recurrence_bound: problem.bounds.recurrence() as u32,
            resource_bound: problem.bounds.resources as u32,
            mii,
            lower_bound,
            proven_optimal: kernel.as_ref().is_some_and(|kernel| kernel.interval() == lower_bound),
            bounds,
            demands: problem.pools.iter().map(demand).collect(),
            recurrence: problem.critical_cycle().into_iter().map(link).collect(),
            attempts: &search.attempts,
            kernel,
            advice: Vec::new(),
            graph,
        };
        report.advice = report.advise(search.is_open());
        Ok(report)
    }

    fn advise(&self, is_open: bool) -> Vec<String> {
        let (operations, mut advice) = (&self.graph.operations, Vec::new());
        let cycle = if self.recurrence_bound > self.resource_bound { &self.recurrence[..] } else { &[] };
        let steps = cycle.iter().zip(cycle.iter().cycle().skip(1));
        let mut steps =
            steps.map(|(link, next)| (link, &operations[link.operation], &operations[next.operation]));
        if let Some((_, from, to)) =
            steps.clone().find(|step| step.0.through == "memory" && step.0.distance > 0)
        {
            let (from, to) = (from.describe(), to.describe());
            advice.push(format!("The {from} may touch what a later iteration's {to} does. If they are in two arrays, declare the pointers restrict; if in one, let the index step by a constant."));
        } else if let Some((_, _, to)) = steps.clone().find(|step| step.0.through == "exit") {
            advice.push(format!("The {} waits for the exit test of the iteration before. A loop that counts its iterations does not.", to.describe()));
        } else if let Some((_, sum, _)) =
            steps.find(|step| cycle.len() == 1 && ["fadd", "fmuladd", "fma"].contains(&&*step.1.name))
        {
            let unfused = if sum.name == "fmuladd" {
                ", and -ffp-contract=off would take the product off it"
            } else {
                ""
            };
            advice.push(format!(
                "The {} waits for its own last result. Several partial sums would share the wait{unfused}.",
                sum.describe()
            ));
        }
        if self.source.as_ref().is_some_and(|source| source.overlap_tests > 0) {
            advice.push("Declaring the pointers restrict would save the overlap tests.".into());
        }
        if let Some(kernel) = self.kernel.as_ref().filter(|_| !self.proven_optimal) {
            if kernel.spills + kernel.reloads > 0
                && kernel.registers.contains(&kernel.registers_available.into())
            {
                advice.push("Registers are short. Split the loop, or try more `vliw.registers`.".into());
            }
            if kernel.resources.iter().any(|each| {
                ["bus", "cross path"].contains(&&*each.name) && each.bound() == u64::from(kernel.ii)
            }) {
                advice.push(
                    "The links between clusters are full. Try more `vliw.buses` or `vliw.cross_paths`."
                        .into(),
                );
            }
        }
        advice.extend(is_open.then(|| {
            "The search was not finished. A larger `budget` may find a better schedule, or a proof.".into()
        }));
        advice
    }

    /// The verdict, and then the report in full. With `details` the latter also carries this as JSON.
    pub fn remarks(&self, function: &str, details: bool) -> Vec<Remark> {
        let verdict = match (&self.refusal, &self.kernel) {
            (None, Some(kernel)) => {
                Remark::new(NAME, RemarkKind::Passed, "Scheduled", function, self.summary(kernel))
                    .arg("ii", kernel.ii)
                    .arg("unroll", kernel.unroll)
                    .arg("lower_bound", self.lower_bound)
                    .arg("proven_optimal", self.proven_optimal)
                    .arg("stages", kernel.stages)
                    .arg("transfers", kernel.transfers)
                    .arg("replicas", kernel.replicas)
                    .arg("spills", kernel.spills)
                    .arg("reloads", kernel.reloads)
                    .arg("registers", kernel.registers.clone())
                    .arg("overlap_tests", self.source.as_ref().map_or(0, |source| source.overlap_tests))
            }
            (refusal, _) => refusal.as_ref().expect("a loop with no schedule is refused").remark(function),
        };
        let verdict = verdict.arg("mii", self.mii).arg("operations", self.graph.operations.len());
        let mut full = Remark::new(NAME, RemarkKind::Analysis, "Report", function, self.to_string());
        full.details = details.then(|| serde_json::to_value(self).expect("a report is plain data"));
        vec![verdict, full]
    }
}
