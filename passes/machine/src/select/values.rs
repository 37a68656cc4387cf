//! Values, what is known of them, and how constants reach registers.

use kerf_ir::{ConstId, ConstantKind, Operand, TypeId};
use smallvec::{SmallVec, smallvec};

use super::Selector;
use crate::code::{NodeId, Operation, Recipe, Reg, Register, Role};
use crate::{Bank, Class};

/// What fits in one register. Only `Reg` has cost anything so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Reg(Reg),
    Int(i64),
    FloatZero,
    /// A part of a constant that is loaded from a table.
    Pooled(ConstId, u32, Bank),
    Symbol(Operand, i64),
    /// An offset from the stack pointer.
    Frame(i64),
    Undefined,
}

pub type Parts = SmallVec<[Value; 1]>;

impl Value {
    pub fn reg(self) -> Option<Reg> {
        match self {
            Self::Reg(reg) => Some(reg),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Facts {
    /// The register holds the zero extension of this many bits.
    pub zero: u32,
    /// The register holds the sign extension of this many bits.
    pub sign: u32,
    /// The width of a load whose extension its first user may still choose.
    pub undecided: Option<u32>,
    pub origin: Origin,
}

#[derive(Clone, Copy)]
pub enum Origin {
    Opaque,
    /// A register plus a constant.
    Offset(Reg, i64),
    /// A comparison of two values that a branch can make itself.
    Compare(Value, Value),
    /// A truth value, inverted.
    Not(Value),
    /// The conjunction or disjunction of two truth values.
    Logic(Value, Value),
    /// One or two shifts of a register, which a further mask or shift can join to make two in all.
    Shifted(Reg),
    /// A zero extension by two shifts, the second of which can also scale.
    Cleared(Reg),
    /// The earlier pieces of a misaligned load, and the last.
    Joined(Value, Value),
}

impl Facts {
    pub const UNKNOWN: Self =
        Self { zero: u32::MAX, sign: u32::MAX, undecided: None, origin: Origin::Opaque };

    pub fn unsigned(bits: u32) -> Self {
        Self { zero: bits, sign: bits.saturating_add(1), ..Self::UNKNOWN }
    }

    pub fn signed(bits: u32) -> Self {
        Self { sign: bits, ..Self::UNKNOWN }
    }

    pub fn either(bits: u32) -> Self {
        if bits == 1 { Self::unsigned(1) } else { Self { undecided: Some(bits), ..Self::UNKNOWN } }
    }

    pub fn from(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }
}

/// Work that selection itself introduces, which is done once and outside loops where it can be.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shared {
    Constant(Value),
    /// The upper bits of a symbol's address.
    Page(Operand),
    Extension {
        of: Reg,
        bits: u32,
        signed: bool,
    },
    Scaled(Reg, i64),
    Sum(Value, Value),
}

impl Selector<'_> {
    pub fn parts(&mut self, operand: Operand) -> Parts {
        match operand {
            Operand::Inst(inst) => self.results[inst].clone(),
            Operand::Param(param) => self.parameters[self.function.params.position(param)].clone(),
            Operand::Global(_) | Operand::Function(_) => smallvec![Value::Symbol(operand, 0)],
            Operand::Const(constant) => self.constant_parts(constant),
        }
    }

    /// The value of a scalar operand, or the lowest part of another.
    pub fn value(&mut self, operand: Operand) -> Value {
        self.parts(operand).first().copied().unwrap_or(Value::Undefined)
    }

    fn constant_parts(&mut self, id: ConstId) -> Parts {
        let constant = &self.program[id];
        let shape = self.shape(constant.ty);
        let word = self.word;
        let part = |(at, part): (u32, &super::shapes::Scalar)| match (&constant.kind, part.bank) {
            (ConstantKind::Undefined | ConstantKind::Other | ConstantKind::InlineAsm { .. }, _) => {
                Value::Undefined
            }
            (ConstantKind::Zero, Bank::Integer) => Value::Int(0),
            (ConstantKind::Zero, Bank::Float) => Value::FloatZero,
            (&ConstantKind::Float(number), Bank::Float) if number.to_bits() == 0 => Value::FloatZero,
            (&ConstantKind::Offset { base, bytes }, _) => Value::Symbol(base, bytes),
            (ConstantKind::Symbol(_) | ConstantKind::Expression(_), Bank::Integer) => {
                Value::Symbol(Operand::Const(id), 0)
            }
            _ => match self.program.int(Operand::Const(id)).or(constant.low_bits) {
                Some(number) if part.bits == 1 => Value::Int(number & 1),
                Some(number) => Value::Int(sign_extend(number >> (at * word).min(63), word)),
                None => Value::Pooled(id, at, part.bank),
            },
        };
        (0..).zip(shape.parts()).map(part).collect()
    }

    pub fn fits(&self, immediate: i64) -> bool {
        self.machine.is_immediate(immediate)
    }

    /// How to put a constant in a given register.
    pub fn recipe(&self, value: Value) -> Option<Recipe> {
        let alu = |count| Some(Recipe { class: Class::Alu, count });
        let pooled = Some(Recipe { class: Class::Load, count: 2 });
        match value {
            Value::Reg(_) | Value::Undefined => None,
            Value::Int(number) => {
                // What a final shift to the left, or to the right, would start from.
                let shifted = number >> (number.trailing_zeros() % 64);
                let filled =
                    (number << (number.leading_zeros() % 64)) | !(-1 << (number.leading_zeros() % 64));
                let in_two_steps =
                    [shifted, filled].into_iter().filter_map(|start| self.immediate_steps(start)).min();
                self.immediate_steps(number).or(in_two_steps.map(|steps| steps + 1)).map_or(pooled, alu)
            }
            Value::FloatZero => alu(1),
            Value::Pooled(..) => pooled,
            Value::Symbol(..) => alu(2),
            Value::Frame(offset) => alu(if self.fits(offset) { 1 } else { 3 }),
        }
    }

    /// The instructions that build `number` from a lower and an upper immediate, if they reach.
    fn immediate_steps(&self, number: i64) -> Option<u32> {
        let isa = &self.machine.isa;
        let upper_alone = number.trailing_zeros() >= isa.immediate_bits;
        let reachable = sign_extend(number, isa.immediate_bits + isa.upper_immediate_bits) == number;
        reachable.then(|| if self.fits(number) || upper_alone { 1 } else { 2 })
    }

    /// A register that holds `value`; `None` stands for the one that is always zero.
    pub fn register(&mut self, value: Value) -> Option<Reg> {
        let bank = match value {
            Value::Reg(reg) => return Some(reg),
            Value::Int(0) => return None,
            Value::FloatZero | Value::Pooled(_, _, Bank::Float) => Bank::Float,
            _ => Bank::Integer,
        };
        if matches!(value, Value::Frame(_)) {
            self.code.frame_users.push(self.node);
        }
        let recipe = self.recipe(value)?;
        Some(self.shared_constant(Shared::Constant(value), bank, recipe))
    }

    pub fn shared_constant(&mut self, key: Shared, bank: Bank, recipe: Recipe) -> Reg {
        self.share(key, &[], |selector| {
            let reg = selector.define(bank, recipe.class, recipe.count, &[], Facts::UNKNOWN);
            selector.code.registers[reg].recipe = Some(recipe);
            reg
        })
    }

    /// Finds the result for `key`, or has `build` make it outside every loop in which `inputs` stay fixed.
    pub fn share(&mut self, key: Shared, inputs: &[Value], build: impl FnOnce(&mut Self) -> Reg) -> Reg {
        let (here, place) = (self.node, self.hoisted(inputs));
        // A constant is cheaper to build again than to carry from another block.
        let available = |node: NodeId| node == place || !inputs.is_empty() && self.dominates(node, place);
        if let Some(&reg) = self.shared.get(&key).filter(|&&reg| available(self.code.registers[reg].node)) {
            return reg;
        }
        self.node = place;
        let reg = build(self);
        self.node = here;
        self.shared.insert(key, reg);
        reg
    }

    fn hoisted(&self, inputs: &[Value]) -> NodeId {
        let loops = &self.control.loops;
        let latest =
            inputs.iter().filter_map(|input| input.reg()).map(|reg| self.code.registers[reg].node).max();
        let around =
            loops.outwards(self.code.nodes[self.node].within.filter(|_| !self.function.attributes.optnone));
        let left = around.take_while(|&id| loops[id].reducible && latest <= Some(self.code.preheader(id)));
        left.last().map_or(self.node, |id| self.code.preheader(id))
    }

    fn dominates(&self, upper: NodeId, lower: NodeId) -> bool {
        upper <= lower
            && self.control.dominators.dominates(self.code.nodes[upper].block, self.code.nodes[lower].block)
    }

    pub fn facts(&self, value: Value) -> Facts {
        match value {
            Value::Reg(reg) => self.facts[reg],
            Value::Int(number @ 0..) => Facts::unsigned(64 - number.leading_zeros()),
            Value::Int(number) => Facts::signed(65 - number.leading_ones()),
            _ => Facts::UNKNOWN,
        }
    }

    pub fn bank(&self, value: Value) -> Bank {
        match value {
            Value::Reg(reg) => self.code.registers[reg].bank,
            Value::Pooled(_, _, bank) => bank,
            Value::FloatZero => Bank::Float,
            _ => Bank::Integer,
        }
    }

    pub fn new_register(&mut self, bank: Bank, facts: Facts) -> Reg {
        self.facts.push(facts);
        self.code.registers.push(Register { bank, node: self.node, recipe: None })
    }

    pub fn emit(&mut self, class: Class, count: u32, role: Role, def: Option<Reg>, inputs: &[Value]) {
        let uses = inputs.iter().filter_map(|&input| self.register(input)).collect();
        self.code.nodes[self.node].operations.push(Operation {
            class,
            count,
            role,
            def,
            uses,
            inst: self.inst,
        });
    }

    pub fn effect(&mut self, class: Class, count: u32, inputs: &[Value]) {
        self.emit(class, count, Role::Effect, None, inputs);
    }

    pub fn define(&mut self, bank: Bank, class: Class, count: u32, inputs: &[Value], facts: Facts) -> Reg {
        let reg = self.new_register(bank, facts);
        self.emit(class, count, if self.keep { Role::Effect } else { Role::Pure }, Some(reg), inputs);
        reg
    }

    pub fn integer(&mut self, class: Class, count: u32, inputs: &[Value], facts: Facts) -> Value {
        Value::Reg(self.define(Bank::Integer, class, count, inputs, facts))
    }

    pub fn alu(&mut self, count: u32, inputs: &[Value], facts: Facts) -> Value {
        self.integer(Class::Alu, count, inputs, facts)
    }

    /// One operation for each register of a result of type `ty`.
    pub fn produce(&mut self, ty: TypeId, class: Class, inputs: &[Value]) -> Parts {
        let shape = self.shape(ty);
        let parts = shape.parts().iter();
        parts
            .map(|part| Value::Reg(self.define(part.bank, class, 1, inputs, Facts::either(part.bits))))
            .collect()
    }

    /// `value` as an input that needs no register, if an instruction can hold it.
    pub fn immediate(&self, value: Value) -> Value {
        match value {
            Value::Int(number) if self.fits(number) => Value::Undefined,
            _ => value,
        }
    }
}

pub fn sign_extend(number: i64, bits: u32) -> i64 {
    let unused = 64 - bits.clamp(1, 64);
    number << unused >> unused
}

pub fn zero_extend(number: i64, bits: u32) -> i64 {
    let unused = 64 - bits.clamp(1, 64);
    ((number as u64) << unused >> unused) as i64
}
