//! Whether any schedule exists at one interval, as a SAT problem over clusters, replicas, routes and times.
//!
//! Registers are left out, so "no" is a proof, and "yes" may still need spills. Nothing else is given up:
//!
//! - An operation can be delayed by whole rounds without changing the table, so dependences between components
//!   need no constraint, and there is no limit on stages. Within a component the cycles bound every time.
//! - With free registers one transfer and one spill of a value, and one reload and one move in each cluster, are
//!   enough, since the earliest of several serves all their readers.
//! - Where everything holds its unit for one cycle, an operation on no recurrence fits any free cycle, so it only
//!   has to be counted.

mod decode;
mod formula;

use batsat::Lit;

use self::formula::{Formula, Number};
use super::draft::Draft;
use super::problem::Problem;
use super::table::Table;
use crate::modsched::graph::Role;

pub enum Answer<'a> {
    /// It keeps every dependence and fits the units and links.
    Feasible(Box<Draft<'a>>),
    Infeasible,
    OutOfBudget,
}

/// Something that may issue: an operation, a replica or a copy.
struct Task {
    role: Role,
    value: usize,
    present: Lit,
    /// Whether it is in each cluster.
    within: Vec<Lit>,
    /// Each cluster and unit that it may take.
    places: Vec<(usize, Option<usize>, Lit)>,
    /// Only on a recurrence.
    time: Option<Number>,
    /// Empty if it is only counted.
    rows: Vec<Lit>,
}

/// A way in which an input may be served.
struct Route {
    chosen: Lit,
    /// `None` for an instance of the operation itself.
    copy: Option<usize>,
}

struct Encoding<'a> {
    problem: &'a Problem<'a>,
    ii: i32,
    formula: Formula,
    table: Table,
    tasks: Vec<Task>,
    /// For each operation, its tasks, and those that copy its result.
    instances: Vec<Vec<usize>>,
    copies: Vec<Vec<usize>>,
    /// By resource: the condition, the task whose row it takes, and for how long.
    claims: Vec<Vec<(Lit, usize, i32)>>,
    /// The task, its input, its cluster, and the ways to serve it there.
    routes: Vec<(usize, usize, usize, Vec<Route>)>,
}

pub fn decide<'a>(problem: &'a Problem<'a>, ii: i32, budget: u64, work: &mut u64) -> Answer<'a> {
    let table = Table::new(problem, ii);
    let mut encoding = Encoding {
        problem,
        ii,
        formula: Formula::new(budget),
        claims: vec![Vec::new(); table.used.len()],
        table,
        tasks: Vec::new(),
        instances: vec![Vec::new(); problem.len()],
        copies: vec![Vec::new(); problem.len()],
        routes: Vec::new(),
    };
    encoding.encode();
    match encoding.formula.solve(work) {
        Some(true) => {
            encoding.decode(work).map_or(Answer::OutOfBudget, |draft| Answer::Feasible(Box::new(draft)))
        }
        Some(false) => Answer::Infeasible,
        None => Answer::OutOfBudget,
    }
}

impl<'a> Encoding<'a> {
    /// Stops early once the formula is too large to be solved.
    fn encode(&mut self) -> Option<()> {
        let problem = self.problem;
        let mut anchored = false;
        for members in &problem.components {
            let windows =
                (members.len() > 1).then(|| self.windows(members, std::mem::replace(&mut anchored, true)));
            for (at, &operation) in members.iter().enumerate() {
                self.add_operation(operation, windows.as_ref().map(|windows| windows[at]));
                self.affordable()?;
            }
        }
        for operation in 0..problem.len() {
            for edge in problem.inner_edges(operation).filter(|edge| edge.to != operation) {
                self.follow(
                    self.formula.truth,
                    self.instances[edge.from][0],
                    self.instances[edge.to][0],
                    edge.gap(self.ii),
                );
            }
            if problem.clusters > 1 {
                self.add_routes(operation);
            }
            self.affordable()?;
        }
        self.break_symmetry();
        self.add_capacities()
    }

    fn affordable(&self) -> Option<()> {
        (!self.formula.is_too_large()).then_some(())
    }

    /// The times that the cycles allow each member when the first is in the first round, or at 0 if nothing else is
    /// fixed yet.
    fn windows(&self, members: &[usize], anchored: bool) -> Vec<(i32, i32)> {
        let (problem, ii, first) = (self.problem, self.ii, members[0]);
        let times = problem.earliest_times(members, ii, |_| 0).expect("the interval is at least the MII");
        let [from, back] =
            [true, false].map(|forwards| problem.path_slack(first, &times, ii, forwards, i32::MAX / 2));
        let window = |&member: &usize| {
            let offset = times[member] - times[first];
            (offset - from[member], offset + back[member] + if anchored { ii - 1 } else { 0 })
        };
        members.iter().map(window).collect()
    }

    fn add_operation(&mut self, operation: usize, window: Option<(i32, i32)>) {
        let clusters = self.problem.clusters;
        let tasks: Vec<_> = match self.problem.is_replicable(operation) && clusters > 1 {
            true => (0..clusters)
                .map(|cluster| self.add_task(Role::Compute, operation, cluster..cluster + 1, None))
                .collect(),
            false => vec![self.add_task(Role::Compute, operation, 0..clusters, window)],
        };
        self.formula.any(&tasks.iter().map(|&task| self.tasks[task].present).collect::<Vec<_>>());
        self.instances[operation] = tasks;
    }

    fn add_task(
        &mut self,
        role: Role,
        value: usize,
        clusters: std::ops::Range<usize>,
        window: Option<(i32, i32)>,
    ) -> usize {
        let (timing, task, formula) = (self.problem.timing(role, value), self.tasks.len(), &mut self.formula);
        let kinds: Vec<_> =
            if timing.kinds == 0 { vec![None] } else { timing.each_kind().map(Some).collect() };
        let one_of = |formula: &mut Formula, choices: &[Lit]| {
            let [only] = *choices else {
                let any = formula.variable();
                formula.any(&[choices, &[!any]].concat());
                choices.iter().for_each(|&choice| formula.any(&[!choice, any]));
                formula.at_most(&choices.iter().map(|&choice| (choice, 1)).collect::<Vec<_>>(), 1);
                return any;
            };
            only
        };
        let (mut within, mut places) = (vec![!formula.truth; self.problem.clusters], Vec::new());
        for cluster in clusters.clone() {
            let choices: Vec<_> = kinds.iter().map(|_| formula.variable()).collect();
            within[cluster] = one_of(formula, &choices);
            for (&kind, chosen) in kinds.iter().zip(choices) {
                places.push((cluster, kind, chosen));
                self.claims[self.table.unit(cluster, kind)].push((chosen, task, timing.occupancy as i32));
            }
        }
        let present = one_of(formula, &within[clusters]);
        let time = window.map(|(least, greatest)| formula.number(least, greatest));
        let mut rows = Vec::new();
        if let Some(time) = &time {
            rows = vec![!formula.truth; self.ii as usize];
            for value in time.least..=time.greatest() {
                let row = &mut rows[value.rem_euclid(self.ii) as usize];
                *row = if *row == !formula.truth { formula.variable() } else { *row };
                formula.any(&[!formula.at_least(time, value), formula.at_least(time, value + 1), *row]);
            }
        }
        self.tasks.push(Task { role, value, present, within, places, time, rows });
        task
    }

    fn follow(&mut self, condition: Lit, earlier: usize, later: usize, gap: i32) {
        if let (Some(earlier), Some(later)) = (&self.tasks[earlier].time, &self.tasks[later].time) {
            self.formula.separate(condition, earlier, later, gap);
        }
    }

    fn computed_in(&self, operation: usize, cluster: usize) -> Lit {
        let tasks = &self.instances[operation];
        self.tasks[tasks[cluster.min(tasks.len() - 1)]].within[cluster]
    }

    /// A copy that issues in the round after `delay` from `source`, if it is `timed`.
    fn add_copy(
        &mut self,
        role: Role,
        source: usize,
        delay: i32,
        clusters: std::ops::Range<usize>,
        timed: bool,
    ) -> usize {
        let (value, time) = (self.tasks[source].value, self.tasks[source].time.as_ref().filter(|_| timed));
        let window = time.map(|time| (time.least + delay, time.greatest() + delay + self.ii - 1));
        let copy = self.add_task(role, value, clusters, window);
        self.follow(self.formula.truth, source, copy, delay);
        self.copies[value].push(copy);
        copy
    }

    /// The copies that can carry an operation's result, and the ways to each input that wants it.
    fn add_routes(&mut self, value: usize) {
        let (problem, vliw, clusters) = (self.problem, self.problem.vliw, self.problem.clusters);
        let users = problem.users[value]
            .iter()
            .filter(|&&(user, input)| user != value && !problem.wants[user][input].kept);
        if users.clone().next().is_none() {
            return;
        }
        let timed = problem.inner_edges(value).any(|edge| edge.carries && edge.to != value);
        let (source, latency) = (self.instances[value][0], problem.timings[value].latency as i32);
        let crossed = latency + vliw.cross_path_delay as i32;
        let transfer = (vliw.buses > 0).then(|| self.add_copy(Role::Transfer, source, latency, 0..1, timed));
        let spill = self.add_copy(Role::Spill, source, latency, 0..clusters, timed);
        for cluster in 0..clusters {
            let here = self.computed_in(value, cluster);
            self.formula.any(&[!self.tasks[spill].within[cluster], here]);
            let reload = self.add_copy(
                Role::Reload,
                spill,
                problem.copy_latency(Role::Spill),
                cluster..cluster + 1,
                timed,
            );
            self.formula.any(&[!self.tasks[reload].present, self.tasks[spill].present]);
            let moved = (vliw.cross_paths > 0)
                .then(|| self.add_copy(Role::Move, source, crossed, cluster..cluster + 1, timed));
            self.claims[self.table.cross_path(cluster)]
                .extend(moved.map(|moved| (self.tasks[moved].present, moved, 1)));
            for &(user, input) in users.clone() {
                let reader = self.instances[user][cluster.min(self.instances[user].len() - 1)];
                let on_cycle = problem.component[user] == problem.component[value];
                let carried = problem.wants[user][input].distance * self.ii;
                let mut routes = vec![Route { chosen: here, copy: None }];
                for copy in [transfer, moved, Some(reload)].into_iter().flatten() {
                    let mut chosen = self.tasks[copy].present;
                    if on_cycle {
                        chosen = self.formula.variable();
                        self.formula.any(&[!chosen, self.tasks[copy].present]);
                        self.follow(
                            chosen,
                            copy,
                            reader,
                            problem.copy_latency(self.tasks[copy].role) - carried,
                        );
                    }
                    routes.push(Route { chosen, copy: Some(copy) });
                }
                if vliw.cross_paths > 0 {
                    let chosen = self.formula.variable();
                    self.claims[self.table.cross_path(cluster)].push((chosen, reader, 1));
                    if on_cycle {
                        self.follow(chosen, source, reader, crossed - carried);
                    }
                    routes.push(Route { chosen, copy: None });
                }
                let ways =
                    routes.iter().map(|route| route.chosen).chain([!self.tasks[reader].within[cluster]]);
                self.formula.any(&ways.collect::<Vec<_>>());
                self.routes.push((reader, input, cluster, routes));
            }
        }
    }

    /// Clusters are alike, so they may be taken to come into use in order.
    fn break_symmetry(&mut self) {
        let single = (0..self.problem.len()).filter(|&operation| self.instances[operation].len() == 1);
        let first: Vec<_> = single.take(12).collect();
        for (at, &operation) in first.iter().enumerate() {
            for cluster in 1..self.problem.clusters {
                let opened = first[..at].iter().map(|&earlier| self.computed_in(earlier, cluster - 1));
                let clause: Vec<_> = opened.chain([!self.computed_in(operation, cluster)]).collect();
                self.formula.any(&clause);
            }
        }
    }

    fn add_capacities(&mut self) -> Option<()> {
        let (ii, claims) = (self.ii, std::mem::take(&mut self.claims));
        let is_path =
            |resource| (0..self.problem.clusters).any(|cluster| self.table.cross_path(cluster) == resource);
        let mut needs_rows = vec![false; self.tasks.len()];
        for (resource, claims) in claims.iter().enumerate() {
            // Long claims pack without gaps only if all are free to move.
            let pinned = |claim: &(Lit, usize, i32)| {
                resource != self.table.bus() || self.tasks[claim.1].time.is_some()
            };
            if is_path(resource) || claims.iter().any(|claim| claim.2 > 1) && claims.iter().any(pinned) {
                claims.iter().for_each(|claim| needs_rows[claim.1] = true);
            }
        }
        for (task, _) in
            self.tasks.iter_mut().zip(needs_rows).filter(|(task, needs)| *needs && task.rows.is_empty())
        {
            task.rows = (0..ii).map(|_| self.formula.variable()).collect();
            self.formula.any(&[&task.rows[..], &[!task.present]].concat());
        }
        for (resource, claims) in claims.iter().enumerate() {
            let capacity = self.table.capacity(resource);
            self.formula
                .at_most(&claims.iter().map(|claim| (claim.0, claim.2)).collect::<Vec<_>>(), capacity * ii);
            let mut rows = vec![Vec::new(); ii as usize];
            for &(condition, task, length) in claims {
                for (row, &issues) in (0..)
                    .zip(&self.tasks[task].rows)
                    .filter(|row| *row.1 != !self.formula.truth)
                    .collect::<Vec<_>>()
                {
                    let taken = self.formula.both(condition, issues);
                    (0..length.min(ii)).for_each(|step| {
                        rows[((row + step) % ii) as usize].push((taken, (length - 1 - step) / ii + 1))
                    });
                }
                self.affordable()?;
            }
            rows.iter().for_each(|terms| self.formula.at_most(terms, capacity));
        }
        Some(())
    }
}
