//! Restores the dependences of a draft after an edit, by pushing nodes later or earlier, and builds drafts that
//! keep every dependence but may take more than the machine has.

use std::collections::VecDeque;
use std::mem::replace;

use num_integer::Integer;

use super::draft::{Draft, Spot};
use super::partition::clusters_of;
use super::problem::Problem;
use super::routes::Mode;
use crate::modsched::graph::{Role, Schedule};

/// How far a node goes when it is pushed.
#[derive(Clone, Copy, PartialEq)]
pub enum Stride {
    Least,
    /// On to a free unit.
    ToFreeUnit,
    /// By whole rounds, so that the table does not change.
    Rounds,
}

impl<'a> Draft<'a> {
    /// Calls `visit` with each node that must come after `node`, or before it, and the least gap between the two.
    fn neighbours(&self, node: usize, after: bool, mut visit: impl FnMut(usize, i32)) {
        let (entry, crossing) = (&self.nodes[node], self.problem.vliw.cross_path_delay as i32);
        let mut wire = |port: (usize, usize), supplier: usize| {
            let want = self.want(port);
            let delay = self.nodes[supplier].timing.latency as i32
                + if self.crosses(port, supplier) { crossing } else { 0 };
            if !want.kept {
                visit(if after { port.0 } else { supplier }, delay - want.distance * self.ii);
            }
        };
        if after {
            entry.readers.iter().for_each(|&port| wire(port, node));
        } else {
            let wired =
                entry.inputs.iter().enumerate().filter_map(|(input, supplier)| Some((input, (*supplier)?)));
            wired.for_each(|(input, supplier)| wire((node, input), supplier));
        }
        if entry.spot.role == Role::Compute {
            let edges = if after { &self.problem.out_of } else { &self.problem.into };
            for edge in edges[entry.spot.value].iter().filter(|edge| !edge.carries) {
                self.instances(if after { edge.to } else { edge.from })
                    .for_each(|other| visit(other, edge.gap(self.ii)));
            }
        }
    }

    /// The latest time that the others allow a node, or the earliest.
    pub fn limit(&self, node: usize, latest: bool) -> Option<i32> {
        let (mut limit, sign) = (None, if latest { -1 } else { 1 });
        self.neighbours(node, latest, |other, gap| {
            limit = limit.max((other != node).then(|| sign * self.spot(other).time + gap));
        });
        limit.map(|limit| sign * limit)
    }

    /// Moves a node to `time`, or beyond it as `stride` says.
    pub fn slide(&mut self, node: usize, time: i32, forwards: bool, stride: Stride) {
        let (spot, timing) = (self.spot(node), self.nodes[node].timing);
        let place = match stride {
            Stride::Rounds => {
                (spot.time + Integer::div_ceil(&(time - spot.time), &self.ii) * self.ii, spot.unit)
            }
            _ => {
                // Its own slot is free to it.
                let (resource, length) = (self.table.unit(spot.cluster, spot.unit), timing.occupancy as i32);
                let reach = if stride == Stride::Least {
                    0
                } else if forwards {
                    self.ii
                } else {
                    -self.ii
                };
                self.table.book(resource, spot.time, length, -1);
                let free = self.table.seek(spot.cluster, timing, time, time + reach);
                self.table.book(resource, spot.time, length, 1);
                free.unwrap_or((time, spot.unit))
            }
        };
        self.retime(node, place);
    }

    /// Mends what the edits since `mark` broke, within `steps` pushes. A recurrence that is too long uses them up.
    pub fn push(&mut self, mark: usize, forwards: bool, stride: Stride, mut steps: usize) -> bool {
        let sign = if forwards { 1 } else { -1 };
        let mut queued = vec![false; self.nodes.len()];
        let mut pending: VecDeque<_> =
            self.edited(mark).filter(|&node| !replace(&mut queued[node], true)).collect();
        while let Some(node) = pending.pop_front() {
            queued[node] = false;
            let time = self.spot(node).time;
            if let Some(limit) = self.limit(node, !forwards).filter(|limit| sign * (limit - time) > 0) {
                let Some(left) = steps.checked_sub(1) else { return false };
                steps = left;
                self.slide(node, limit, forwards, stride);
            }
            let (time, mut visited) = (self.spot(node).time, 0);
            self.neighbours(node, forwards, |other, gap| {
                visited += 1;
                if other != node
                    && sign * (self.spot(other).time - time) < gap
                    && !replace(&mut queued[other], true)
                {
                    pending.push_back(other);
                }
            });
            self.work += 1 + visited / 2;
        }
        true
    }

    /// Pushes a new draft into shape; `None` if its links make a recurrence too long.
    pub fn legalised(mut self, strides: &[Stride], work: &mut u64) -> Option<Self> {
        let (mark, size) = (self.mark(), self.nodes.len());
        let legal = strides.iter().any(|&stride| {
            self.undo(mark);
            self.push(0, true, stride, size * if stride == Stride::Rounds { size } else { 12 })
        });
        *work += std::mem::take(&mut self.work);
        self.commit();
        legal.then_some(self)
    }

    /// Places each operation in the clusters of its mask, in swing order, whether it fits or not.
    pub fn from_partition(
        problem: &'a Problem<'a>,
        ii: i32,
        order: &[usize],
        masks: &[u8],
        work: &mut u64,
    ) -> Option<Self> {
        let mut draft = Self::new(problem, ii);
        let depths = problem.longest_paths(true, |edge| edge.gap(ii));
        for &value in order {
            for cluster in clusters_of(masks[value]) {
                let timing = problem.timings[value];
                let (time, unit) = match draft.window(value, cluster) {
                    (None, Some(late)) => draft.table.nearest(cluster, timing, late, false),
                    (Some(early), Some(late)) => draft
                        .table
                        .seek(cluster, timing, early, late.max(early))
                        .unwrap_or((early, timing.each_kind().next())),
                    (early, None) => {
                        draft.table.nearest(cluster, timing, early.unwrap_or(depths[value]), true)
                    }
                };
                draft.add(Spot { role: Role::Compute, value, cluster, unit, time });
            }
        }
        let count = draft.nodes.len();
        (0..count).for_each(|node| draft.route_inputs(node));
        (0..count).for_each(|node| draft.prune(node));
        draft.legalised(&[Stride::ToFreeUnit, Stride::Least], work)
    }

    pub fn route_inputs(&mut self, node: usize) {
        for input in 0..self.nodes[node].inputs.len() {
            if !self.problem.is_invariant(self.want((node, input)).value) {
                self.route((node, input), Mode::Force);
            }
        }
    }

    /// A schedule for a longer interval, squeezed.
    pub fn from_schedule(
        problem: &'a Problem<'a>,
        ii: i32,
        schedule: &Schedule,
        work: &mut u64,
    ) -> Option<Self> {
        let mut draft = Self::new(problem, ii);
        for slot in &schedule.slots {
            let time = (slot.time * i64::from(ii)).div_euclid(schedule.ii.into()) as i32;
            draft.add(Spot {
                role: slot.role,
                value: problem.value(slot.subject),
                cluster: slot.cluster,
                unit: slot.unit,
                time,
            });
        }
        for (node, slot) in schedule.slots.iter().enumerate() {
            slot.inputs.iter().enumerate().for_each(|(input, &supplier)| draft.wire((node, input), supplier));
        }
        draft.legalised(&[Stride::Least], work)
    }
}
