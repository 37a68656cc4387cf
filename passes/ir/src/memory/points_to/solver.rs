//! Propagates points-to sets along constraints until nothing changes. It knows nothing of instructions.
//!
//! Memory is modelled by cells: one node for each span of an object that is written, and one for each that
//! is read. What a written cell holds flows to every read cell that overlaps it, if their [`Via`] allow.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::ObjectFacts;
use crate::address::Span;
use crate::memory::{Object, ObjectId};
use crate::{InstId, Table, ids};

ids! {
    pub(super) NodeId;
}

/// The budgets: entries in a set, single offsets into one object, and cells in one object.
const MOST_ENTRIES: usize = 160;
const MOST_OFFSETS: usize = 4;
const MOST_CELLS: usize = 2048;
/// After this many joins an entry is widened, as a pointer that steps through a loop needs.
const PLAIN_JOINS: u8 = 2;

/// Whatever flows here escapes. It is itself unknown.
pub(super) const OUTSIDE: NodeId = NodeId(0);
/// Every pointer that may have been taken apart: read in pieces, or written to a file.
pub(super) const PIECES: NodeId = NodeId(1);

#[derive(Default)]
pub(super) struct Set {
    pub unknown: bool,
    pub entries: SmallVec<[Entry; 1]>,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub object: ObjectId,
    pub offsets: Span,
    joins: u8,
    /// Not yet sent along the node's edges.
    fresh: bool,
}

/// How an access is typed. C lets a number be read only where a number or plain bytes were written, and likewise
/// a pointer. Without that, any array of numbers in a struct would mix up the pointers behind it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Via {
    /// Characters, unions, copies, and whatever has no type.
    Bytes,
    /// A pointer, or an integer as wide.
    Word,
    /// A narrower integer, or floating point. [`PIECES`] is the cell for all of them, since they are many.
    Number,
}

/// What to do with each pointee of a node.
#[derive(Clone, Copy)]
pub(super) enum Edge {
    Copy(NodeId),
    Shift(NodeId, Span),
    /// What lies at this span from the pointee flows to the node.
    Load(NodeId, Span, Via),
    /// The node flows to this span from the pointee.
    Store(NodeId, Span, Via),
    Call(InstId),
}

/// Something that only the builder of the constraints knows the consequences of.
pub(super) enum Event {
    /// The call may reach this object; `None` for unknown.
    Calls(InstId, Option<ObjectId>),
    Escaped(ObjectId),
}

#[derive(Default)]
struct Node {
    edges: Vec<Edge>,
    queued: bool,
    unknown_sent: bool,
    /// Outgrew its budget, so that all it receives escapes.
    saturated: bool,
    /// For a written cell that is still empty, where it is.
    unlinked: Option<(ObjectId, Span, Via)>,
}

#[derive(Default)]
struct Cells {
    /// By [`Via`].
    counts: [usize; 3],
    read: Vec<(Span, NodeId, Via)>,
    /// Only those that hold something.
    written: Vec<(Span, NodeId, Via)>,
}

#[derive(Default)]
pub(super) struct Solver {
    pub objects: Table<ObjectId, ObjectFacts>,
    pub sets: Table<NodeId, Set>,
    pub coarsened: usize,
    nodes: Table<NodeId, Node>,
    cells: Table<ObjectId, Cells>,
    cell_nodes: FxHashMap<(ObjectId, Span, Via, bool), NodeId>,
    copies: FxHashSet<(NodeId, NodeId)>,
    queue: VecDeque<NodeId>,
    escaping: Vec<ObjectId>,
    events: VecDeque<Event>,
}

impl Solver {
    pub fn new() -> Self {
        let mut solver = Self::default();
        let [outside, _] = [OUTSIDE, PIECES].map(|_| solver.node());
        solver.sets[outside].unknown = true;
        solver.nodes[outside].unknown_sent = true;
        solver.nodes[outside].saturated = true;
        solver
    }

    pub fn node(&mut self) -> NodeId {
        self.sets.push(Set::default());
        self.nodes.push(Node::default())
    }

    pub fn object(&mut self, facts: ObjectFacts) -> ObjectId {
        self.cells.push(Cells::default());
        self.objects.push(facts)
    }

    /// The cells of each object that hold something.
    pub fn contents(&self) -> Table<ObjectId, Vec<NodeId>> {
        Table::from_fn(self.cells.ids(), |object| {
            self.cells[object].written.iter().map(|cell| cell.1).collect()
        })
    }

    fn enqueue(&mut self, node: NodeId) {
        if !std::mem::replace(&mut self.nodes[node].queued, true) {
            self.queue.push_back(node);
        }
    }

    pub fn add_unknown(&mut self, node: NodeId) {
        if !std::mem::replace(&mut self.sets[node].unknown, true) {
            self.enqueue(node);
        }
    }

    pub fn escape(&mut self, object: ObjectId) {
        if !std::mem::replace(&mut self.objects[object].escaped, true) {
            self.escaping.push(object);
        }
    }

    pub fn add(&mut self, node: NodeId, object: ObjectId, offsets: Span) {
        if self.nodes[node].saturated {
            return self.escape(object);
        }
        let (facts, set) = (&self.objects[object], &mut self.sets[node]);
        // Unknown does not stand for errno, which only some accesses may reach.
        if set.unknown && facts.escaped && facts.object != Object::Errno {
            return;
        }
        let featureless =
            matches!(facts.object, Object::Function(_)) || object.0 < super::STANDARD.len() as u32;
        let mut entry = Entry {
            object,
            offsets: if featureless { Span::ANYWHERE } else { offsets },
            joins: 0,
            fresh: true,
        };
        let start = set.entries.partition_point(|known| known.object < object);
        let end = start + set.entries[start..].iter().take_while(|known| known.object == object).count();
        let known = &set.entries[start..end];
        if known.iter().any(|known| known.offsets.covers(entry.offsets)) {
            return;
        }
        let apart = |known: &Entry| {
            known.joins == 0 && known.offsets.starts().meet(entry.offsets.starts()).is_empty()
        };
        if known.len() >= MOST_OFFSETS || !known.iter().all(apart) {
            let all = known.iter().map(|known| known.offsets).reduce(Span::join).unwrap_or(entry.offsets);
            entry.joins = known.iter().map(|known| known.joins).max().unwrap_or(0).saturating_add(1);
            entry.offsets =
                if entry.joins > PLAIN_JOINS { all.widen(entry.offsets) } else { all.join(entry.offsets) };
            set.entries.drain(start..end);
        }
        set.entries.insert(start, entry);
        if set.entries.len() > MOST_ENTRIES {
            self.coarsened += 1;
            self.nodes[node].saturated = true;
            std::mem::take(&mut self.sets[node].entries).iter().for_each(|entry| self.escape(entry.object));
            self.add_unknown(node);
        }
        self.enqueue(node);
    }

    pub fn copy(&mut self, from: NodeId, to: NodeId) {
        if from == OUTSIDE {
            self.add_unknown(to);
        } else if from != to && self.copies.insert((from, to)) {
            self.edge(from, Edge::Copy(to));
        }
    }

    pub fn edge(&mut self, from: NodeId, edge: Edge) {
        self.nodes[from].edges.push(edge);
        let sent: SmallVec<[Entry; 4]> =
            self.sets[from].entries.iter().filter(|entry| !entry.fresh).copied().collect();
        self.send(edge, self.nodes[from].unknown_sent, &sent);
    }

    fn send(&mut self, edge: Edge, unknown: bool, entries: &[Entry]) {
        match edge {
            _ if !unknown => {}
            Edge::Copy(to) | Edge::Shift(to, _) | Edge::Load(to, ..) => self.add_unknown(to),
            Edge::Store(from, ..) => self.copy(from, OUTSIDE),
            Edge::Call(site) => self.events.push_back(Event::Calls(site, None)),
        }
        for &Entry { object, offsets, .. } in entries {
            match edge {
                Edge::Copy(to) => self.add(to, object, offsets),
                Edge::Shift(to, by) => self.add(to, object, offsets.plus(by)),
                Edge::Load(to, span, via) => self.load(object, offsets.plus(span), via, to),
                Edge::Store(from, span, via) if !self.objects[object].constant => {
                    self.store(from, object, offsets.plus(span), via)
                }
                Edge::Store(..) => {}
                Edge::Call(site) => self.events.push_back(Event::Calls(site, Some(object))),
            }
        }
    }

    fn load(&mut self, object: ObjectId, span: Span, via: Via, to: NodeId) {
        if self.objects[object].escaped && !self.objects[object].constant {
            self.add_unknown(to);
        } else if let Some(cell) = self.cell(object, span, via, false) {
            self.copy(cell, to);
        }
    }

    pub fn store(&mut self, from: NodeId, object: ObjectId, span: Span, via: Via) {
        if self.objects[object].escaped && !self.objects[object].constant {
            self.copy(from, OUTSIDE);
        } else if let Some(cell) = self.cell(object, span, via, true) {
            self.copy(from, cell);
        }
    }

    fn cell(&mut self, object: ObjectId, span: Span, via: Via, written: bool) -> Option<NodeId> {
        let mut span = span.clipped(self.objects[object].bytes)?;
        if self.cells[object].counts[via as usize] >= MOST_CELLS
            && !self.cell_nodes.contains_key(&(object, span, via, written))
        {
            span = Span::EVERYTHING;
        }
        if let Some(&cell) = self.cell_nodes.get(&(object, span, via, written)) {
            return Some(cell);
        }
        let cell = if via == Via::Number { PIECES } else { self.node() };
        self.cell_nodes.insert((object, span, via, written), cell);
        self.cells[object].counts[via as usize] += 1;
        if written && cell == PIECES {
            self.link(cell, (object, span, via));
        } else if written {
            self.nodes[cell].unlinked = Some((object, span, via));
        } else {
            self.cells[object].read.push((span, cell, via));
            for source in overlapping(&self.cells[object].written, span, via) {
                self.copy(source, cell);
            }
        }
        Some(cell)
    }

    /// Makes an object's contents flow to and from the outside.
    fn publish(&mut self, object: ObjectId) {
        for (written, whole) in
            [false, true].map(|written| (written, self.cell(object, Span::EVERYTHING, Via::Bytes, written)))
        {
            match whole {
                Some(cell) if !written => self.copy(cell, OUTSIDE),
                Some(cell) if !self.objects[object].constant => self.add_unknown(cell),
                _ => {}
            }
        }
        self.events.push_back(Event::Escaped(object));
    }

    /// Propagates until there is something to report, or nothing is left to do.
    pub fn next_event(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Some(event);
            }
            if let Some(object) = self.escaping.pop() {
                self.publish(object);
            } else {
                let node = self.queue.pop_front()?;
                self.visit(node);
            }
        }
    }

    fn link(&mut self, written: NodeId, (object, span, via): (ObjectId, Span, Via)) {
        self.cells[object].written.push((span, written, via));
        for reader in overlapping(&self.cells[object].read, span, via) {
            self.copy(written, reader);
        }
    }

    fn visit(&mut self, node: NodeId) {
        if let Some(place) = self.nodes[node].unlinked.take() {
            self.link(node, place);
        }
        self.nodes[node].queued = false;
        let unknown = self.sets[node].unknown && !std::mem::replace(&mut self.nodes[node].unknown_sent, true);
        let entries = self.sets[node].entries.iter_mut();
        let fresh: Vec<_> =
            entries.filter_map(|entry| std::mem::take(&mut entry.fresh).then_some(*entry)).collect();
        for at in 0..self.nodes[node].edges.len() {
            self.send(self.nodes[node].edges[at], unknown, &fresh);
        }
    }
}

fn overlapping(cells: &[(Span, NodeId, Via)], span: Span, via: Via) -> Vec<NodeId> {
    let agrees = |other| matches!((via, other), (Via::Bytes, _) | (_, Via::Bytes) | (Via::Word, Via::Word));
    cells.iter().filter(|cell| agrees(cell.2) && cell.0.overlaps(span)).map(|cell| cell.1).collect()
}
