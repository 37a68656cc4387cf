//! From a model of the formula to a draft.

use kerf_machine::vliw::Timing;

use super::Encoding;
use crate::modsched::graph::Role;
use crate::modsched::solver::draft::{Draft, Spot};
use crate::modsched::solver::push::Stride;

impl<'a> Encoding<'a> {
    pub(super) fn decode(&self, work: &mut u64) -> Option<Draft<'a>> {
        let (problem, formula, ii) = (self.problem, &self.formula, self.ii);
        let present = |task: usize| formula.holds(self.tasks[task].present);
        let source = |value: usize| {
            self.instances[value].iter().copied().find(|&task| present(task)).expect("one is present")
        };
        let instance_in = |value: usize, cluster: usize| {
            self.instances[value]
                .iter()
                .copied()
                .find(|&task| formula.holds(self.tasks[task].within[cluster]))
        };
        let mut draft = Draft::new(problem, ii);
        let (depths, mut nodes) =
            (problem.longest_paths(true, |edge| edge.gap(ii)), vec![None; self.tasks.len()]);
        // Those with a row first, so that the others fill what is left; and those end to end on a bus.
        let mut bus_time = 0;
        for counted in [false, true] {
            for (at, task) in self
                .tasks
                .iter()
                .enumerate()
                .filter(|(at, task)| present(*at) && task.rows.is_empty() == counted)
            {
                let &(mut cluster, unit, _) = task.places.iter().find(|place| formula.holds(place.2))?;
                let timing = problem.timing(task.role, task.value);
                let depth = depths[task.value]
                    + if task.role == Role::Compute { 0 } else { problem.timings[task.value].latency as i32 };
                let row = task.rows.iter().position(|&row| formula.holds(row)).map(|row| row as i32);
                let time = match (&task.time, row) {
                    (Some(time), _) => formula.value(time),
                    (None, Some(row)) => depth + (row - depth).rem_euclid(ii),
                    _ if unit.is_none() && timing.occupancy > 1 => {
                        bus_time += timing.occupancy as i32;
                        depth + (bus_time - depth).rem_euclid(ii)
                    }
                    _ => {
                        draft
                            .table
                            .nearest(
                                cluster,
                                Timing { kinds: unit.map_or(0, |kind| 1 << kind), ..timing },
                                depth,
                                true,
                            )
                            .0
                    }
                };
                if task.role == Role::Transfer {
                    cluster =
                        self.tasks[source(task.value)].places.iter().find(|place| formula.holds(place.2))?.0;
                }
                nodes[at] = Some(draft.add(Spot { role: task.role, value: task.value, cluster, unit, time }));
            }
        }
        for (task, node) in self.tasks.iter().zip(&nodes).filter_map(|(task, node)| Some((task, (*node)?))) {
            let cluster = draft.spot(node).cluster;
            let nearest = |value| instance_in(value, cluster).unwrap_or_else(|| source(value));
            for input in 0..draft.nodes[node].inputs.len() {
                let supplier = match (task.role, draft.want((node, input)).value) {
                    (_, value) if problem.is_invariant(value) => continue,
                    (Role::Reload, value) => {
                        *self.copies[value].iter().find(|&&copy| self.tasks[copy].role == Role::Spill)?
                    }
                    (_, value) => nearest(value),
                };
                draft.wire((node, input), nodes[supplier]);
            }
        }
        for (reader, input, _, routes) in
            self.routes.iter().filter(|route| formula.holds(self.tasks[route.0].within[route.2]))
        {
            if let Some(copy) = routes.iter().find(|route| formula.holds(route.chosen))?.copy {
                draft.wire((nodes[*reader]?, *input), nodes[copy]);
            }
        }
        nodes.into_iter().flatten().for_each(|node| draft.prune(node));
        draft.legalised(&[Stride::Rounds], work)
    }
}
