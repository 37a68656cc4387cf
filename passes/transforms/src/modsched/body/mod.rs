//! A loop's body as straight-line code in SSA form, which is plain data until it is emitted.
//!
//! Branches have become predicates, and all exits one test at the end. Only an [`Kind::Effect`] can fault or
//! store, and it is guarded; the rest may run for an iteration that never happens, since at worst it gives poison
//! that nothing uses. Equal nodes are shared, and those that the loop does not change are computed before it.

mod convert;
mod counted;
mod predicates;
mod streams;

pub use convert::convert;
use kerf_ir::{BinaryOp, BlockId, InstId, Operand, Predicate, Table, ids};
use kerf_machine::Class;
use kerf_machine::vliw::Form;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

ids! {
    pub NodeId;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Outside(Operand),
    /// Sign-extended.
    Number {
        bits: u32,
        value: i64,
    },
    /// By its position in [`Body::phis`].
    Phi(usize),
    /// A copy of an instruction, with other operands.
    Like(InstId),
    Binary(BinaryOp),
    Compare(Predicate),
    Select,
    Not,
    Freeze,
    /// Gives a phi something to wait for, where only invariants or other phis feed it.
    Move,
    Resize {
        bits: u32,
        signed: bool,
    },
    /// A pointer as an integer.
    Address {
        bits: u32,
    },
    Offset(i64),
    /// A pointer plus an index times this power of two.
    Index(u64),
    /// A load, a store or a division, for one copy of the source's body. An access adds `offset` to its address.
    Effect {
        inst: InstId,
        copy: u32,
        offset: i64,
    },
}

pub struct Node {
    pub kind: Kind,
    pub operands: SmallVec<[NodeId; 3]>,
    /// The predicate of an effect.
    pub guard: Option<NodeId>,
    /// `None` for what takes no instruction.
    pub form: Option<Form>,
    pub invariant: bool,
    /// The instruction that it was made for.
    pub origin: InstId,
}

#[derive(Clone, Copy)]
pub struct Phi {
    pub start: NodeId,
    pub next: NodeId,
}

/// An edge out of the loop.
pub struct Exit {
    pub to: BlockId,
    /// Whether the last iteration takes it, given that it takes none of those before. `None` for the last.
    pub taken: Option<NodeId>,
    /// What each phi of `to` receives.
    pub values: Vec<NodeId>,
}

/// What is known before a counted loop begins.
pub struct Count {
    /// The count is right only if this holds.
    pub holds: Option<NodeId>,
    /// The iterations of the unrolled body, and the most for which its exit test works.
    pub groups: NodeId,
    pub most_groups: u64,
    /// For an unrolled body: whether the original loop has iterations left, and its phis' values for them.
    pub remainder: Option<(NodeId, Vec<NodeId>)>,
}

pub struct Body {
    pub nodes: Table<NodeId, Node>,
    pub phis: Vec<Phi>,
    /// Whether another iteration follows.
    pub again: NodeId,
    pub exits: Vec<Exit>,
    pub count: Option<Count>,
}

impl Node {
    pub fn inputs(&self) -> impl Iterator<Item = NodeId> {
        self.operands.iter().copied().chain(self.guard)
    }
}

impl Body {
    /// What the code after the loop needs of the last iteration.
    pub fn results(&self) -> Vec<NodeId> {
        let exits = self.exits.iter().flat_map(|exit| exit.taken.iter().chain(&exit.values));
        let resumed = self
            .count
            .iter()
            .flat_map(|count| &count.remainder)
            .flat_map(|(left, phis)| phis.iter().chain([left]));
        let mut results: Vec<_> = exits.chain(resumed).copied().collect();
        results.sort_unstable();
        results.dedup();
        results
    }

    /// The nodes that a store, the exit test or a result needs.
    pub fn live(&self) -> Table<NodeId, bool> {
        let stores =
            self.nodes.iter().filter(|(_, node)| node.form.is_some_and(|form| form.class == Class::Store));
        let mut pending: Vec<_> =
            stores.map(|(id, _)| id).chain([self.again]).chain(self.results()).collect();
        let mut live = Table::filled(self.nodes.ids(), false);
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut live[id], true) {
                pending.extend(self.nodes[id].inputs());
                if let Kind::Phi(phi) = self.nodes[id].kind {
                    pending.extend([self.phis[phi].start, self.phis[phi].next]);
                }
            }
        }
        live
    }

    /// The instruction or invariant behind a node, and how many iterations back.
    pub fn source(&self, node: NodeId) -> (NodeId, u32) {
        let chain = behind(&self.nodes, &self.phis, node);
        chain.fold((node, 0), |(_, distance), id| {
            (id, distance + u32::from(matches!(self.nodes[id].kind, Kind::Phi(_))))
        })
    }
}

/// `node`, and on through phis and free operations.
fn behind(nodes: &Table<NodeId, Node>, phis: &[Phi], node: NodeId) -> impl Iterator<Item = NodeId> {
    std::iter::successors(Some(node), |&id| match &nodes[id] {
        Node { kind: Kind::Phi(phi), .. } => Some(phis[*phi].next),
        Node { form: None, invariant: false, operands, .. } => Some(operands[0]),
        _ => None,
    })
}

const ALU: Option<Form> = Some(Form::of(Class::Alu));

/// Makes nodes, with the few simplifications that unrolling and predicates call for.
struct Maker {
    nodes: Table<NodeId, Node>,
    phis: Vec<Phi>,
    shared: FxHashMap<(Kind, SmallVec<[NodeId; 3]>), NodeId>,
    origin: InstId,
    /// The bits of a pointer, and of a constant within an instruction.
    word: u32,
    immediate_bits: u32,
}

impl Maker {
    fn unshared(
        &mut self,
        kind: Kind,
        form: Option<Form>,
        operands: &[NodeId],
        guard: Option<NodeId>,
    ) -> NodeId {
        let varies = matches!(kind, Kind::Phi(_) | Kind::Move | Kind::Effect { .. });
        let invariant = !varies && operands.iter().all(|&operand| self.nodes[operand].invariant);
        self.nodes.push(Node { kind, operands: operands.into(), guard, form, invariant, origin: self.origin })
    }

    fn make(&mut self, kind: Kind, form: Option<Form>, operands: &[NodeId]) -> NodeId {
        self.shared.get(&(kind, operands.into())).copied().unwrap_or_else(|| {
            let id = self.unshared(kind, form, operands, None);
            self.shared.insert((kind, operands.into()), id);
            id
        })
    }

    fn number(&mut self, bits: u32, value: i64) -> NodeId {
        self.make(Kind::Number { bits, value: value << (64 - bits) >> (64 - bits) }, None, &[])
    }

    fn constant(&self, node: NodeId) -> Option<(u32, i64)> {
        let Kind::Number { bits, value } = self.nodes[node].kind else { return None };
        Some((bits, value))
    }

    /// A phi that stands for itself until [`Self::close`] says what it becomes.
    fn phi(&mut self, start: NodeId) -> NodeId {
        let id = self.unshared(Kind::Phi(self.phis.len()), None, &[], None);
        self.phis.push(Phi { start, next: id });
        id
    }

    fn close(&mut self, phi: NodeId, next: NodeId) {
        if let Kind::Phi(at) = self.nodes[phi].kind {
            self.phis[at].next = next;
        }
    }

    fn binary(&mut self, op: BinaryOp, left: NodeId, right: NodeId) -> NodeId {
        use BinaryOp::*;
        let inner = &self.nodes[left];
        let added = (inner.kind == Kind::Binary(Add))
            .then(|| Some((inner.operands[0], self.constant(inner.operands[1])?.1)));
        match (op, self.constant(right), added.flatten()) {
            (Add | Sub | Shl | LShr, Some((_, 0)), _) | (Mul, Some((2.., 1)), _) => left,
            (Add, Some((bits, value)), Some((base, earlier))) => {
                let sum = self.number(bits, value.wrapping_add(earlier));
                self.binary(Add, base, sum)
            }
            (Mul, Some((bits, value @ 2..)), _) if value.count_ones() == 1 => {
                let amount = self.number(bits, value.trailing_zeros().into());
                self.binary(Shl, left, amount)
            }
            (Mul, ..) => self.make(Kind::Binary(op), Some(Form::of(Class::Multiply)), &[left, right]),
            _ => self.make(Kind::Binary(op), ALU, &[left, right]),
        }
    }

    fn with_number(&mut self, op: BinaryOp, bits: u32, left: NodeId, value: i64) -> NodeId {
        let right = self.number(bits, value);
        self.binary(op, left, right)
    }

    fn compare(&mut self, predicate: Predicate, left: NodeId, right: NodeId) -> NodeId {
        self.make(Kind::Compare(predicate), ALU, &[left, right])
    }

    fn resize(&mut self, value: NodeId, bits: u32, signed: bool) -> NodeId {
        self.make(Kind::Resize { bits, signed }, None, &[value])
    }

    fn select(&mut self, condition: NodeId, yes: NodeId, no: NodeId) -> NodeId {
        if yes == no { yes } else { self.make(Kind::Select, ALU, &[condition, yes, no]) }
    }

    fn not(&mut self, condition: NodeId) -> NodeId {
        match &self.nodes[condition] {
            Node { kind: Kind::Not, operands, .. } => operands[0],
            _ => self.make(Kind::Not, None, &[condition]),
        }
    }

    /// `None` is true. `second` may be poison where `first` is false.
    fn and(&mut self, first: Option<NodeId>, second: Option<NodeId>) -> Option<NodeId> {
        let never = self.number(1, 0);
        first.into_iter().chain(second).reduce(|first, second| self.select(first, second, never))
    }

    fn is_immediate(&self, number: i64) -> bool {
        matches!(number >> (self.immediate_bits - 1), 0 | -1)
    }

    /// A pointer as another and a constant.
    fn split(&self, pointer: NodeId) -> (NodeId, i64) {
        match &self.nodes[pointer] {
            Node { kind: Kind::Offset(bytes), operands, .. } => (operands[0], *bytes),
            _ => (pointer, 0),
        }
    }

    fn offset(&mut self, pointer: NodeId, bytes: i64) -> NodeId {
        let (base, earlier) = self.split(pointer);
        match bytes.wrapping_add(earlier) {
            0 => base,
            total if self.is_immediate(total) => self.make(Kind::Offset(total), ALU, &[base]),
            total => {
                let total = self.number(self.word, total);
                self.make(Kind::Index(1), ALU, &[base, total])
            }
        }
    }

    /// `pointer + index × scale`, for an index as wide as a pointer. Constants move outwards, into the access.
    fn index(&mut self, pointer: NodeId, mut index: NodeId, scale: i64) -> NodeId {
        if let Some((_, value)) = self.constant(index) {
            return self.offset(pointer, value.wrapping_mul(scale));
        }
        let (base, mut bytes) = self.split(pointer);
        if let Node { kind: Kind::Binary(BinaryOp::Add), operands, .. } = &self.nodes[index]
            && let Some((_, added)) = self.constant(operands[1])
            && self.is_immediate(bytes.wrapping_add(added.wrapping_mul(scale)))
        {
            (index, bytes) = (operands[0], bytes.wrapping_add(added.wrapping_mul(scale)));
        }
        let sum = if scale > 0 && scale.count_ones() == 1 && !self.nodes[index].invariant {
            self.make(Kind::Index(scale as u64), ALU, &[base, index])
        } else {
            let scaled = self.with_number(BinaryOp::Mul, self.word, index, scale);
            self.make(Kind::Index(1), ALU, &[base, scaled])
        };
        self.offset(sum, bytes)
    }

    /// Makes every phi lead to an instruction of the loop.
    fn ground_phis(&mut self) {
        for at in 0..self.phis.len() {
            let next = self.phis[at].next;
            let groundless = |id: NodeId| self.nodes[id].invariant || self.nodes[id].kind == Kind::Phi(at);
            if behind(&self.nodes, &self.phis, next).take(self.nodes.len()).any(groundless) {
                self.phis[at].next = self.unshared(Kind::Move, ALU, &[next], None);
            }
        }
    }
}
