//! How a value of each type is spread over registers.

use std::rc::Rc;

use kerf_ir::{Inst, InstId, Op, Operand, TypeId, TypeKind};

use super::Selector;
use super::values::{Parts, Value};
use crate::{Bank, Class, LibraryCost};

/// A larger value is kept in memory, which also bounds the operations that one instruction becomes.
const MOST_PARTS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub bank: Bank,
    pub bits: u32,
}

#[derive(Clone)]
pub enum Shape {
    Registers(Rc<[Scalar]>),
    /// One register holds its address.
    Memory,
}

impl Shape {
    pub fn parts(&self) -> &[Scalar] {
        match self {
            Self::Registers(parts) => parts,
            Self::Memory => &[Scalar { bank: Bank::Integer, bits: 64 }],
        }
    }
}

impl Selector<'_> {
    pub fn shape(&mut self, ty: TypeId) -> Shape {
        if let Some(shape) = self.shapes.get(&ty) {
            return shape.clone();
        }
        let shape = self.flatten(ty).map_or(Shape::Memory, |parts| Shape::Registers(parts.into()));
        self.shapes.insert(ty, shape.clone());
        shape
    }

    fn flatten(&mut self, ty: TypeId) -> Option<Vec<Scalar>> {
        let members: Vec<(TypeId, u64)> = match self.program[ty].kind {
            TypeKind::Void | TypeKind::Other => return Some(Vec::new()),
            TypeKind::Vector { lanes, element } => vec![(element, lanes.into())],
            TypeKind::Array { length, element } => vec![(element, length)],
            TypeKind::Struct(ref fields) => fields.iter().map(|field| (field.1, 1)).collect(),
            TypeKind::Float { bits } if bits <= self.machine.isa.float_bits => {
                return Some(vec![Scalar { bank: Bank::Float, bits }]);
            }
            _ => {
                let bits = self.element(ty).bits;
                let words = (0..bits).step_by(self.word as usize);
                let part = |start| Scalar { bank: Bank::Integer, bits: self.word.min(bits - start) };
                return (words.len() <= MOST_PARTS).then(|| words.map(part).collect());
            }
        };
        let mut parts = Vec::new();
        for (member, times) in members {
            let Shape::Registers(each) = self.shape(member) else { return None };
            let added = times.saturating_mul(each.len() as u64);
            if added > (MOST_PARTS - parts.len()) as u64 {
                return None;
            }
            parts.extend(each.iter().cycle().take(added as usize));
        }
        Some(parts)
    }

    pub fn lanes(&self, ty: TypeId) -> Option<usize> {
        match self.program[ty].kind {
            TypeKind::Vector { lanes, .. } => Some(lanes as usize),
            _ => None,
        }
    }

    /// A scalar type or a vector's lane, which may be wider than a register.
    pub fn element(&self, ty: TypeId) -> Scalar {
        match self.program[ty].kind {
            TypeKind::Vector { element, .. } => self.element(element),
            TypeKind::Int { bits } => Scalar { bank: Bank::Integer, bits },
            TypeKind::Float { bits } => Scalar { bank: Bank::Float, bits },
            _ => Scalar { bank: Bank::Integer, bits: self.word },
        }
    }

    /// `None` for the address of a global or function.
    pub fn type_id(&self, operand: Operand) -> Option<TypeId> {
        match operand {
            Operand::Inst(inst) => Some(self.program[inst].ty),
            Operand::Param(param) => Some(self.program[param].ty),
            Operand::Const(constant) => Some(self.program[constant].ty),
            Operand::Global(_) | Operand::Function(_) => None,
        }
    }

    pub fn element_of(&self, operand: Operand) -> Scalar {
        self.type_id(operand).map_or(Scalar { bank: Bank::Integer, bits: self.word }, |ty| self.element(ty))
    }

    /// The first type that `inst` makes or uses and that is too large for registers.
    fn bulk_type(&mut self, inst: &Inst) -> Option<TypeId> {
        (0..=inst.operands.len()).find_map(|at| {
            let ty = if at == 0 { inst.ty } else { self.type_id(inst.operands[at - 1])? };
            matches!(self.shape(ty), Shape::Memory).then_some(ty)
        })
    }

    pub fn is_bulk(&mut self, inst: &Inst) -> bool {
        self.bulk_type(inst).is_some()
    }

    /// Work on a value in memory is priced as a copy of it; work on one of its members as an access.
    pub fn bulk(&mut self, id: InstId) -> Parts {
        let inst = &self.program[id];
        let inputs: Vec<Value> = inst.operands.iter().flat_map(|&operand| self.parts(operand)).collect();
        match inst.op {
            Op::ExtractValue(_) | Op::ExtractElement => self.produce(inst.ty, Class::Load, &inputs[..1]),
            Op::InsertValue(_) | Op::InsertElement => self.produce(inst.ty, Class::Store, &inputs),
            _ => {
                let bytes = self.bulk_type(inst).and_then(|ty| self.program[ty].bytes).unwrap_or(0);
                let result = self.shape(inst.ty);
                let result = self.call_helper(id, "memcpy", &inputs, result.parts());
                let call = self.library_calls.last_mut().expect("the helper was just listed");
                call.cost = LibraryCost::fixed(call.cost.of(bytes));
                result
            }
        }
    }

    /// Where the member at `path` lies among the parts of an aggregate of type `ty`.
    pub fn member_parts(&mut self, mut ty: TypeId, path: &[u32]) -> std::ops::Range<usize> {
        let mut start = 0;
        for &index in path {
            match self.program[ty].kind {
                TypeKind::Struct(ref fields) => {
                    let before = fields[..index as usize].iter();
                    start += before.map(|field| self.shape(field.1).parts().len()).sum::<usize>();
                    ty = fields[index as usize].1;
                }
                TypeKind::Array { element, .. } | TypeKind::Vector { element, .. } => {
                    start += index as usize * self.shape(element).parts().len();
                    ty = element;
                }
                _ => break,
            }
        }
        start..start + self.shape(ty).parts().len()
    }
}
