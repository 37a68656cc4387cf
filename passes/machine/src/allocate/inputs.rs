//! Keeps the inputs of each region alive until it ends, for cuts that save nothing.
//!
//! The inputs are the webs that are live across the cut. One that the region overwrites needs a second register and a
//! copy: before the cut, or at the writes if they are rarer. One that finds no register for the whole region, calls included,
//! needs a store and a load: at the cut, or where registers are short if that is rarer. The most frequent cuts go first.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Allocator;
use super::liveness::{Segment, merged};
use crate::Class;
use crate::code::{Input, NodeId, Operation, Reg, Role};

/// Before the operation at this position.
type Place = (NodeId, usize);

/// The slots from a cut to the cuts and returns that follow it.
struct Region {
    segments: Vec<Segment>,
    /// Where it writes each web.
    written: FxHashMap<Reg, Vec<Place>>,
}

impl Allocator<'_> {
    /// Returns the webs that now live across a call for this reason.
    pub(super) fn keep_inputs(&mut self) -> FxHashSet<Reg> {
        let (code, webs) = (self.code, self.webs);
        let mut successors = FxHashMap::<_, Vec<_>>::default();
        // The cuts by the slot across them, with their inputs.
        let mut cuts = BTreeMap::new();
        for (id, node) in code.nodes.iter() {
            node.predecessors.iter().for_each(|&from| successors.entry(from).or_default().push(id));
            let positions = node
                .operations
                .iter()
                .enumerate()
                .filter(|(_, operation)| matches!(operation.role, Role::Cut(_)));
            cuts.extend(positions.map(|(index, _)| (self.slots.of_operation(id, index) + 1, Vec::new())));
        }
        for (reg, web) in webs.webs.iter() {
            for segment in web.segments.iter().flatten() {
                cuts.range_mut(segment.clone()).for_each(|(_, inputs)| inputs.push(reg));
            }
        }
        let mut moved = FxHashMap::<_, Vec<_>>::default();
        for (phi, &(from, input)) in
            code.phis.iter().flat_map(|phi| phi.inputs.iter().map(move |input| (phi, input)))
        {
            if !matches!(input, Input::Reg(source) if webs.of[source] == webs.of[phi.def]) {
                moved.entry(from).or_default().push(webs.of[phi.def]);
            }
        }

        let mut cuts: Vec<_> =
            cuts.into_iter().map(|(slot, inputs)| (self.slots.locate(slot), slot, inputs)).collect();
        cuts.sort_by(|first, second| {
            code.nodes[second.0.0].frequency.total_cmp(&code.nodes[first.0.0].frequency)
        });
        // Where each web, or its copy, already has a register as an input.
        let (mut held, mut across_calls) =
            (FxHashMap::<(Reg, bool), Vec<Segment>>::default(), FxHashSet::default());
        let mut copied = FxHashSet::default();
        for ((node, index), slot, inputs) in cuts {
            let region = self.region(node, index, &successors, &moved);
            for reg in inputs {
                let is_written = region.as_ref().is_none_or(|region| region.written.contains_key(&reg));
                let (store, load) = (self.spill(reg), self.reload(reg));
                if !self.in_register(reg, slot) {
                    let copy = [load].into_iter().chain(store).filter(|_| is_written);
                    self.inserted.extend(copy.map(|operation| (node, index, operation)));
                    continue;
                }
                let own =
                    || webs.webs[reg].segments.iter().flatten().filter(|_| !is_written).cloned().collect();
                let (known, bank) = (held.entry((reg, is_written)).or_insert_with(own), self.bank(reg));
                let needed = region.as_ref().map(|region| without(&region.segments, known));
                let frequency =
                    |places: &[Place]| places.iter().map(|place| code.nodes[place.0].frequency).sum::<f64>();
                let crowded = needed.as_deref().and_then(|needed| self.crowded(bank, needed));
                let Some((needed, crowded)) = needed
                    .zip(crowded)
                    .filter(|(_, crowded)| frequency(crowded) < frequency(&[(node, index)]))
                else {
                    self.inserted.extend(store.map(|store| (node, index, store)).into_iter().chain([(
                        node,
                        index + 1,
                        load,
                    )]));
                    continue;
                };
                for (node, index) in crowded {
                    self.inserted
                        .extend(store.iter().chain([&load]).map(|transfer| (node, index, transfer.clone())));
                }
                needed.iter().for_each(|segment| self.pressure[bank].take(segment));
                let crosses = needed.iter().any(|segment| self.pressure[bank].crosses_call(segment));
                across_calls.extend((crosses && !is_written).then_some(reg));
                *known = merged([std::mem::take(known), needed].concat());
                if let Some(writes) = region.as_ref().and_then(|region| region.written.get(&reg)) {
                    let before_cut = [(node, index)];
                    let places =
                        if frequency(writes) < frequency(&before_cut) { &writes[..] } else { &before_cut };
                    let places = places.iter().filter(|&&place| copied.insert((reg, place)));
                    self.inserted.extend(
                        places.map(|&(node, index)| (node, index, Operation::effect(Class::Alu, 1, [reg]))),
                    );
                }
            }
        }
        across_calls
    }

    /// In each node of `segments` that runs out of registers, the first place where it does. `None` past the budget.
    fn crowded(&mut self, bank: usize, segments: &[Segment]) -> Option<Vec<Place>> {
        self.budget.spend(segments.iter().map(|segment| 1 + segment.len() / 16).sum())?;
        let short = segments.iter().filter(|segment| !self.pressure[bank].has_room(segment));
        let mut places: Vec<_> = short
            .flat_map(|segment| self.pressure[bank].full_slots(segment))
            .map(|slot| self.slots.locate(slot))
            .collect();
        places.dedup_by_key(|place| place.0);
        Some(places)
    }

    /// `None` once the budget has run out. `moved` are the webs that phis write at the end of each node.
    fn region(
        &mut self,
        node: NodeId,
        cut: usize,
        successors: &FxHashMap<NodeId, Vec<NodeId>>,
        moved: &FxHashMap<NodeId, Vec<Reg>>,
    ) -> Option<Region> {
        let mut region = Region { segments: Vec::new(), written: FxHashMap::default() };
        let (mut seen, mut pending) = (FxHashSet::default(), vec![(node, cut + 1)]);
        while let Some((node, first)) = pending.pop() {
            let operations = &self.code.nodes[node].operations[first..];
            let end =
                operations.iter().position(|operation| matches!(operation.role, Role::Cut(_) | Role::Leave));
            let passed = &operations[..end.unwrap_or(operations.len())];
            self.budget.spend(1 + passed.len())?;
            let defined = passed
                .iter()
                .zip(first..)
                .filter_map(|(operation, index)| Some((self.webs.of[operation.def?], index)));
            let by_phis = moved
                .get(&node)
                .into_iter()
                .flatten()
                .filter(|_| end.is_none())
                .map(|&web| (web, first + passed.len()));
            defined
                .chain(by_phis)
                .for_each(|(web, index)| region.written.entry(web).or_default().push((node, index)));
            let last = end
                .map_or(self.slots.of_node(node).end, |end| self.slots.of_operation(node, first + end) + 1);
            region.segments.push(self.slots.of_operation(node, first)..last);
            if end.is_none() {
                pending.extend(
                    successors
                        .get(&node)
                        .into_iter()
                        .flatten()
                        .filter(|&&next| seen.insert(next))
                        .map(|&next| (next, 0)),
                );
            }
        }
        Some(Region { segments: merged(region.segments), ..region })
    }
}

/// The parts of `wanted` that `known` leaves out. Both are sorted.
fn without(wanted: &[Segment], known: &[Segment]) -> Vec<Segment> {
    let mut rest = Vec::new();
    for segment in wanted {
        let mut start = segment.start;
        let later = &known[known.partition_point(|known| known.end <= segment.start)..];
        for known in later.iter().take_while(|known| known.start < segment.end) {
            rest.push(start..known.start);
            start = known.end;
        }
        rest.push(start..segment.end);
    }
    rest.retain(|segment| !segment.is_empty());
    rest
}
