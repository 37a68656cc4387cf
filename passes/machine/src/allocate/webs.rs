//! Webs: a phi and those of its inputs that can share its register, so that no move joins them.

use std::collections::BTreeMap;

use kerf_ir::Table;
use kerf_ir::control::Frequencies;
use petgraph::unionfind::UnionFind;

use super::Budget;
use super::liveness::{Segment, Slots, live_ranges, merged};
use crate::code::{Code, Input, NodeId, Reg};

/// An operation that reads or writes a web.
#[derive(Clone, Copy)]
pub struct Mention {
    pub node: NodeId,
    pub index: usize,
    pub reg: Reg,
    pub writes: bool,
}

#[derive(Clone, Default)]
pub struct Web {
    /// `None` when the budget ran out before they were known.
    pub segments: Option<Vec<Segment>>,
    /// In the order of their slots.
    pub mentions: Vec<Mention>,
    /// Whether it takes more than one value, so that a copy in memory goes stale.
    pub changes: bool,
}

pub struct Webs {
    /// Each register's web is named by one of its members.
    pub of: Table<Reg, Reg>,
    /// Empty at every other member.
    pub webs: Table<Reg, Web>,
}

impl Webs {
    pub fn new(code: &Code, frequencies: &Frequencies, slots: &Slots, budget: &mut Budget) -> Self {
        let ids = code.registers.ids();
        let mut ranges = live_ranges(code, slots, budget);
        let sets = coalesce(code, frequencies, slots, &ranges, budget);
        let of = Table::from_fn(ids, |reg| Reg(sets.find(reg.0)));
        let mut webs = Table::filled(ids, Web::default());
        for reg in ids {
            if let Some(segments) = ranges[reg].take() {
                webs[of[reg]].segments.get_or_insert_default().extend(segments);
            }
        }
        for phi in &code.phis {
            let web = &mut webs[of[phi.def]];
            if !std::mem::replace(&mut web.changes, true) {
                web.segments = web.segments.take().map(merged);
            }
        }
        for (node, operations) in code.nodes.iter().map(|(id, node)| (id, &node.operations)) {
            for (index, operation) in operations.iter().enumerate() {
                let reads = operation.uses.iter().map(|&reg| (reg, false));
                for (reg, writes) in reads.chain(operation.def.map(|reg| (reg, true))) {
                    webs[of[reg]].mentions.push(Mention { node, index, reg, writes });
                }
            }
        }
        Self { of, webs }
    }
}

/// Joins across the most frequent edges first.
fn coalesce(
    code: &Code,
    frequencies: &Frequencies,
    slots: &Slots,
    ranges: &Table<Reg, Option<Vec<Segment>>>,
    budget: &mut Budget,
) -> UnionFind<u32> {
    let mut copies = Vec::new();
    for phi in &code.phis {
        let target = code.registers[phi.def].node;
        for &(from, input) in &phi.inputs {
            let (Input::Reg(source), Some(_)) = (input, &ranges[phi.def]) else { continue };
            let node = &code.nodes[from];
            let frequency = if node.is_preheader {
                node.frequency
            } else {
                frequencies.edge(node.block, code.nodes[target].block)
            };
            if ranges[source].is_some() && code.registers[source].recipe.is_none() {
                copies.push((frequency, phi.def, source, phi.induction && from >= target));
            }
        }
    }
    copies.sort_by(|first, second| second.0.total_cmp(&first.0));

    let mut sets = UnionFind::new(code.registers.len());
    let mut occupied: BTreeMap<u32, BTreeMap<usize, usize>> = BTreeMap::new();
    for (_, phi, source, in_place) in copies {
        let roots = [phi, source].map(|reg| sets.find_mut(reg.0));
        if roots[0] == roots[1] {
            continue;
        }
        let mut pair = roots.map(|root| {
            let own =
                || ranges[Reg(root)].iter().flatten().map(|segment| (segment.start, segment.end)).collect();
            (root, occupied.remove(&root).unwrap_or_else(own))
        });
        pair.sort_by_key(|web| web.1.len());
        let [(small_root, small), (large_root, mut large)] = pair;
        if budget.spend(small.len()).is_some() && (in_place || !interfere(&small, &large, slots)) {
            small.into_iter().for_each(|(start, end)| add_segment(&mut large, start..end));
            sets.union(small_root, large_root);
            occupied.insert(sets.find_mut(large_root), large);
        } else {
            occupied.extend([(small_root, small), (large_root, large)]);
        }
    }
    sets
}

fn overlapping(web: &BTreeMap<usize, usize>, segment: Segment) -> impl Iterator<Item = Segment> {
    web.range(..segment.end)
        .rev()
        .map(|(&start, &end)| start..end)
        .take_while(move |other| other.end > segment.start)
}

/// An overlap in the middle of a node does not count: the scheduler can put the old value's uses first.
fn interfere(small: &BTreeMap<usize, usize>, large: &BTreeMap<usize, usize>, slots: &Slots) -> bool {
    small.iter().any(|(&start, &end)| {
        overlapping(large, start..end)
            .any(|other| slots.touches_boundary(&(start.max(other.start)..end.min(other.end))))
    })
}

fn add_segment(web: &mut BTreeMap<usize, usize>, mut segment: Segment) {
    for other in overlapping(web, segment.clone()).collect::<Vec<_>>() {
        web.remove(&other.start);
        segment = segment.start.min(other.start)..segment.end.max(other.end);
    }
    web.insert(segment.start, segment.end);
}
