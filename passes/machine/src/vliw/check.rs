//! Whether a machine can run a kernel. No scheduler shares any of this.
//!
//! A value holds a register from the cycle in which it arrives to the last in which it is read. The units of
//! one kind in a cluster are a pool, as are the buses.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Action, Kernel, Read};
use crate::Machine;

/// Operations are numbered by their position in the kernel.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Violation {
    #[error("the initiation interval is 0")]
    NoInterval,
    #[error("operation {0} is on a cluster or a unit that cannot execute it")]
    Placement(usize),
    #[error("operation {reader} reads a result that operation {writer} does not give it")]
    NoSuchValue { reader: usize, writer: usize },
    #[error("operation {reader} issues before the result of operation {writer} has arrived")]
    TooEarly { reader: usize, writer: usize },
    #[error("operation {reader} cannot reach the cluster of operation {writer}")]
    Unreachable { reader: usize, writer: usize },
    #[error("operation {to} does not wait for operation {from}")]
    Order { from: usize, to: usize },
    #[error("cycle {cycle} needs more `{unit}` units than cluster {cluster} has")]
    Units { cycle: usize, cluster: usize, unit: String },
    #[error("cycle {cycle} needs more buses than there are")]
    Buses { cycle: usize },
    #[error("cycle {cycle} needs more cross paths than lead into cluster {cluster}")]
    CrossPaths { cycle: usize, cluster: usize },
    #[error("cycle {cycle} needs more registers than cluster {cluster} has")]
    Registers { cycle: usize, cluster: usize },
    #[error("the result of operation {0} is overwritten before its last use, since registers do not rotate")]
    Overwritten(usize),
}

/// What a kernel takes in each of its cycles, which are the last index.
#[derive(Clone, Debug, Serialize)]
pub struct Usage {
    /// By cluster, then by kind.
    pub units: Vec<Vec<Vec<u64>>>,
    pub buses: Vec<u64>,
    pub cross_paths: Vec<Vec<u64>>,
    pub registers: Vec<Vec<u64>>,
}

fn hold(cycles: &mut [u64], start: i64, length: i64) {
    let ii = cycles.len() as i64;
    if length >= ii {
        cycles.iter_mut().for_each(|taken| *taken += (length / ii) as u64);
    }
    (start..start + length % ii).for_each(|time| cycles[time.rem_euclid(ii) as usize] += 1);
}

fn beyond(cycles: &[u64], limit: u32) -> Option<usize> {
    cycles.iter().position(|&taken| taken > limit.into())
}

pub fn check(machine: &Machine, kernel: &Kernel) -> Result<Usage, Violation> {
    let (vliw, ii, issues) = (&machine.vliw, i64::from(kernel.ii), &kernel.issues);
    if ii == 0 {
        return Err(Violation::NoInterval);
    }
    let (clusters, idle) = (vliw.clusters as usize, vec![0; ii as usize]);
    let mut usage = Usage {
        units: vec![vec![idle.clone(); vliw.units.len()]; clusters],
        cross_paths: vec![idle.clone(); clusters],
        registers: vec![idle.clone(); clusters],
        buses: idle,
    };
    let timings: Vec<_> = issues.iter().map(|issue| machine.timing(issue.action)).collect();
    let arrival = |at: usize| issues[at].time + i64::from(timings[at].latency);
    // The last cycle of each result in each cluster that holds it.
    let mut last = BTreeMap::new();
    for (at, (issue, timing)) in issues.iter().zip(&timings).enumerate() {
        let cycles = match issue.unit {
            _ if issue.cluster >= clusters => return Err(Violation::Placement(at)),
            None if issue.action == Action::Transfer => &mut usage.buses,
            Some(unit) if timing.each_kind().any(|kind| kind == unit) => {
                &mut usage.units[issue.cluster][unit]
            }
            _ => return Err(Violation::Placement(at)),
        };
        hold(cycles, issue.time, timing.occupancy.into());
        if issue.action.writes_register() && issue.action != Action::Transfer {
            last.insert((at, issue.cluster), arrival(at));
        }
    }

    let mut invariants = BTreeSet::new();
    for (reader, issue) in issues.iter().enumerate() {
        for &read in &issue.reads {
            let (writer, time) = match read {
                Read::Invariant(_) if issue.action == Action::Reload => continue,
                Read::Invariant(id) => {
                    invariants.insert((issue.cluster, id));
                    continue;
                }
                Read::Value { from, distance } => (from, issue.time + i64::from(distance) * ii),
            };
            let source = issues.get(writer).filter(|source| match issue.action {
                Action::Reload => source.action == Action::Spill,
                _ => source.action.writes_register(),
            });
            let source = source.ok_or(Violation::NoSuchValue { reader, writer })?;
            let home = match source.action {
                Action::Transfer | Action::Spill => issue.cluster,
                _ => source.cluster,
            };
            let crosses = home != issue.cluster;
            if crosses && (vliw.cross_paths == 0 || issue.action == Action::Transfer) {
                return Err(Violation::Unreachable { reader, writer });
            }
            if time < arrival(writer) + i64::from(if crosses { vliw.cross_path_delay } else { 0 }) {
                return Err(Violation::TooEarly { reader, writer });
            }
            hold(&mut usage.cross_paths[issue.cluster], issue.time, crosses.into());
            if source.action != Action::Spill {
                let end = last.entry((writer, home)).or_insert(time);
                *end = time.max(*end);
            }
        }
    }
    for kept in &kernel.kept {
        // A value that was sent stays where it already stays longest.
        let holders = last.range_mut((kept.from, 0)..=(kept.from, clusters));
        match holders.map(|holder| holder.1).max() {
            Some(end) => *end = kept.until.max(*end),
            None if issues.get(kept.from).is_some_and(|source| source.action == Action::Spill) => {}
            None => return Err(Violation::NoSuchValue { reader: issues.len(), writer: kept.from }),
        }
    }
    for order in &kernel.orders {
        let waits = issues.get(order.from).zip(issues.get(order.to)).is_some_and(|(from, to)| {
            to.time + i64::from(order.distance) * ii >= from.time + i64::from(order.delay)
        });
        if !waits {
            return Err(Violation::Order { from: order.from, to: order.to });
        }
    }

    for (&(writer, cluster), &end) in &last {
        let length = end - arrival(writer) + 1;
        if length > ii && !vliw.rotating_registers {
            return Err(Violation::Overwritten(writer));
        }
        hold(&mut usage.registers[cluster], arrival(writer), length);
    }
    invariants.into_iter().for_each(|(cluster, _)| hold(&mut usage.registers[cluster], 0, ii));
    usage.excess(machine).map_or(Ok(usage), Err)
}

impl Usage {
    fn excess(&self, machine: &Machine) -> Option<Violation> {
        let vliw = &machine.vliw;
        let in_cluster = |cluster: usize| {
            let mut kinds = vliw.units.iter().zip(&self.units[cluster]);
            let units = kinds.find_map(|((unit, &count), cycles)| {
                beyond(cycles, count).map(|cycle| Violation::Units { cycle, cluster, unit: unit.clone() })
            });
            let paths = beyond(&self.cross_paths[cluster], vliw.cross_paths);
            let registers = beyond(&self.registers[cluster], vliw.registers);
            units
                .or(paths.map(|cycle| Violation::CrossPaths { cycle, cluster }))
                .or(registers.map(|cycle| Violation::Registers { cycle, cluster }))
        };
        let buses = beyond(&self.buses, vliw.buses).map(|cycle| Violation::Buses { cycle });
        buses.or_else(|| (0..self.units.len()).find_map(in_cluster))
    }
}
