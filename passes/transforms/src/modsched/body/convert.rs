//! From the blocks of an innermost loop to a [`Body`], unrolled if it is counted.

use kerf_ir::address::Evolution;
use kerf_ir::control::LoopId;
use kerf_ir::{BinaryOp, BlockId, CastOp, InstId, Op, Operand, Program};
use kerf_machine::vliw::{Form, Selection, selection};
use kerf_machine::{Class, Machine};
use rustc_hash::FxHashMap;

use super::streams::Stream;
use super::{ALU, Body, Exit, Kind, Maker, NodeId};
use crate::modsched::shape::{Shape, is_hint};

pub(super) struct Converter<'a> {
    pub machine: &'a Machine,
    pub program: &'a Program,
    pub evolution: &'a Evolution<'a>,
    pub id: LoopId,
    pub shape: &'a Shape,
    pub maker: Maker,
    pub unroll: u32,
    /// Which copy of the source's body is being converted.
    pub copy: u32,
    pub values: FxHashMap<InstId, NodeId>,
    /// Whether control that passes the first block passes the second.
    pub reaches: FxHashMap<(BlockId, BlockId), Option<NodeId>>,
    pub streams: Vec<Stream>,
    /// Values in the first iteration, and whether they are right even if it does not compute them.
    pub firsts: FxHashMap<InstId, Option<(NodeId, bool)>>,
}

/// With no `unroll` factor the loop keeps its exit test even if it is counted. `None` if it is to be unrolled and is
/// not counted.
pub fn convert(
    machine: &Machine,
    evolution: &Evolution,
    id: LoopId,
    shape: &Shape,
    unroll: Option<u32>,
) -> Option<Body> {
    let program = evolution.program;
    let maker = Maker {
        nodes: Default::default(),
        phis: Vec::new(),
        shared: Default::default(),
        origin: program.terminator(shape.latch),
        word: 8 * program.pointer_bytes as u32,
        immediate_bits: machine.isa.immediate_bits,
    };
    let (counts, unroll) = (unroll.is_some(), unroll.unwrap_or(1));
    let (values, reaches, streams, firsts) = Default::default();
    Converter {
        machine,
        program,
        evolution,
        id,
        shape,
        maker,
        unroll,
        copy: 0,
        values,
        reaches,
        streams,
        firsts,
    }
    .body(counts)
}

impl Converter<'_> {
    pub fn inside(&self, operand: Operand) -> Option<InstId> {
        let Operand::Inst(inst) = operand else { return None };
        self.evolution.control.loops.contains(self.id, self.program[inst].block).then_some(inst)
    }

    /// The node of an operand in the present copy.
    pub fn value(&mut self, operand: Operand) -> NodeId {
        match (self.inside(operand), self.program.int(operand).zip(self.program.type_of(operand).int_bits()))
        {
            (Some(inst), _) => self.values[&inst],
            (_, Some((value, bits))) => self.maker.number(bits, value),
            _ => self.maker.make(Kind::Outside(operand), None, &[]),
        }
    }

    /// What the phis of `to` take from `from`.
    fn passed(&mut self, from: BlockId, to: BlockId) -> Vec<NodeId> {
        let operands: Vec<_> =
            self.program.phis(to).map(|phi| self.program.incoming_from(phi, from)).collect();
        operands.into_iter().map(|operand| self.value(operand)).collect()
    }

    fn body(mut self, counts: bool) -> Option<Body> {
        let (program, &Shape { preheader, header, latch, .. }) = (self.program, self.shape);
        let starts = self.passed(preheader, header);
        let phis: Vec<_> = starts.into_iter().map(|start| self.maker.phi(start)).collect();
        let mut carried = phis.clone();
        for copy in 0..self.unroll {
            self.copy = copy;
            self.values = self.program.phis(header).zip(carried).collect();
            self.reaches.clear();
            for inst in program.insts_of(&self.evolution.control.loops[self.id].blocks) {
                self.maker.origin = inst;
                if let Some(node) = self.instruction(inst) {
                    self.values.insert(inst, node);
                }
            }
            carried = self.passed(latch, header);
        }
        phis.iter().zip(&carried).for_each(|(&phi, &next)| self.maker.close(phi, next));

        self.maker.origin = program.terminator(latch);
        let (again, count) = match counts.then(|| self.count(&carried)).flatten() {
            Some((again, count)) => (again, Some(count)),
            None if self.unroll > 1 => return None,
            None => (self.along(header, latch, header).unwrap_or_else(|| self.maker.number(1, -1)), None),
        };
        let exits = &self.shape.exits;
        let exit = |(at, &(from, to)): (usize, &(BlockId, BlockId))| {
            let taken = (at + 1 < exits.len())
                .then(|| self.along(header, from, to).unwrap_or_else(|| self.maker.number(1, -1)));
            Exit { to, taken, values: self.passed(from, to) }
        };
        let exits = exits.iter().enumerate().map(exit).collect();
        self.maker.ground_phis();
        Some(Body { nodes: self.maker.nodes, phis: self.maker.phis, again, exits, count })
    }

    /// `None` for what gives no value.
    fn instruction(&mut self, id: InstId) -> Option<NodeId> {
        let inst = &self.program[id];
        if matches!(inst.op, Op::Phi(_) | Op::Gep(_))
            && let Some(pointer) = self.stream(Operand::Inst(id), false)
        {
            return Some(pointer);
        }
        match inst.op {
            Op::Phi(_) if inst.block == self.shape.header => return Some(self.values[&id]),
            Op::Phi(_) => return Some(self.merge(id)),
            Op::Br | Op::Switch(_) => return None,
            _ if is_hint(self.program, id) => return None,
            _ => {}
        }
        let mut operands: Vec<_> = self.operands(id).iter().map(|&operand| self.value(operand)).collect();
        if let Some(node) = self.pure(id, &operands) {
            return Some(node);
        }
        let last = operands.pop().expect("an effect has an address or a divisor");
        let (form, (last, offset)) = match (&inst.op, selection(self.machine, self.program, id)) {
            (Op::Load(_) | Op::Store(_), Selection::Issued(form)) => {
                let every_time = self.evolution.control.dominators.dominates(inst.block, self.shape.latch);
                let address = self.stream(inst.operands[operands.len()], every_time).unwrap_or(last);
                (form, self.maker.split(address))
            }
            // It must stay a division even if the divisor turns out to be a constant.
            _ if self.maker.nodes[last].invariant => {
                (Form::of(Class::Divide), (self.maker.make(Kind::Freeze, ALU, &[last]), 0))
            }
            _ => (Form::of(Class::Divide), (last, 0)),
        };
        operands.push(last);
        let guard = self.reach(self.shape.header, inst.block);
        Some(self.maker.unshared(
            Kind::Effect { inst: id, copy: self.copy, offset },
            Some(form),
            &operands,
            guard,
        ))
    }

    pub fn operands(&self, id: InstId) -> Vec<Operand> {
        self.program[id].inputs().to_vec()
    }

    /// An instruction on the given operands, unless it may fault or store. Integers lose their flags.
    pub fn pure(&mut self, id: InstId, operands: &[NodeId]) -> Option<NodeId> {
        use BinaryOp::*;
        let (program, maker) = (self.program, &mut self.maker);
        let (inst, bits) = (&program[id], program[program[id].ty].int_bits());
        let form = match selection(self.machine, program, id) {
            Selection::Issued(form) => Some(form),
            Selection::Free => None,
            Selection::Other => return None,
        };
        Some(match (&inst.op, operands) {
            (Op::Load(_) | Op::Store(_), _) => return None,
            (Op::Binary(op @ (UDiv | SDiv | URem | SRem)), _) => {
                let divisor = program.int(inst.operands[1])?;
                (divisor != 0 && (divisor != -1 || matches!(op, UDiv | URem))).then_some(())?;
                maker.make(Kind::Like(id), form, &operands[..1])
            }
            (Op::Binary(Xor), &[condition, _]) if form.is_none() => maker.not(condition),
            (Op::Binary(Or), &[left, right]) if inst.flags.disjoint => maker.binary(Add, left, right),
            (&Op::Binary(op), &[left, right]) if bits.is_some() => maker.binary(op, left, right),
            (&Op::ICmp(predicate), &[left, right]) => maker.compare(predicate, left, right),
            (Op::Select, &[condition, yes, no]) => maker.select(condition, yes, no),
            (Op::Freeze, _) => maker.make(Kind::Freeze, form, operands),
            (&Op::Cast(op @ (CastOp::Trunc | CastOp::ZExt | CastOp::SExt)), &[value]) => {
                maker.resize(value, bits?, op != CastOp::ZExt || inst.flags.non_negative)
            }
            (Op::Gep(gep), &[base, ref indices @ ..]) => {
                let mut terms = Vec::new();
                for ((&index, &operand), scale) in indices.iter().zip(&inst.operands[1..]).zip(&gep.scales) {
                    let fits = program.type_of(operand).int_bits() == Some(maker.word);
                    terms.push((if fits { index } else { maker.resize(index, maker.word, true) }, (*scale)?));
                }
                terms.sort_by_key(|term| !maker.nodes[term.0].invariant);
                let sum = terms.into_iter().fold(base, |sum, (index, scale)| maker.index(sum, index, scale));
                maker.offset(sum, gep.offset)
            }
            _ => maker.make(Kind::Like(id), form, operands),
        })
    }
}
