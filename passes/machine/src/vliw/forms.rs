//! The instruction set of a VLIW: what each scalar IR instruction becomes, whatever stands around it.
//!
//! Every instruction can be predicated and reads its operands at any width, so a select is one instruction,
//! and resizing an integer or negating a predicate is none. Ordinary code and kernels share this table.

use kerf_ir::{BinaryOp, CastOp, ConstantKind, InstId, Op, Operand, Program, Type, TypeKind};

use crate::intrinsics::{FREE, MATH};
use crate::{Class, Machine};

/// `count` instructions of one class on one unit, each of which waits for the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    pub class: Class,
    pub count: u32,
}

impl Form {
    pub const fn of(class: Class) -> Self {
        Self { class, count: 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    /// The result is the first operand's register.
    Free,
    Issued(Form),
    /// A call, control flow, or work on more than a register.
    Other,
}

pub fn fits_register(machine: &Machine, program: &Program, ty: &Type) -> bool {
    match ty.kind {
        TypeKind::Int { bits } => u64::from(bits) <= (8 * program.pointer_bytes).min(64),
        TypeKind::Float { bits } => bits <= machine.isa.float_bits.min(64),
        TypeKind::Pointer { address_space } => address_space == 0,
        _ => false,
    }
}

/// Whether a value from outside a kernel takes a register.
pub fn needs_register(machine: &Machine, program: &Program, operand: Operand) -> bool {
    match program.constant(operand) {
        Some(&ConstantKind::Int(number)) => !machine.is_immediate(number),
        Some(ConstantKind::Float(number)) => number.to_bits() != 0,
        Some(ConstantKind::Zero | ConstantKind::Undefined) => false,
        _ => true,
    }
}

pub fn selection(machine: &Machine, program: &Program, id: InstId) -> Selection {
    use BinaryOp::*;
    let inst = &program[id];
    let operands = inst.inputs();
    let result = &program[inst.ty];
    let types = || operands.iter().map(|&operand| program.type_of(operand)).chain([result]);
    if operands.is_empty() || !types().all(|ty| fits_register(machine, program, ty) || ty.is_void()) {
        return Selection::Other;
    }
    let double = types().any(|ty| matches!(ty.kind, TypeKind::Float { bits: 64 }));
    let (float, float_multiply) =
        if double { (Class::Double, Class::DoubleMultiply) } else { (Class::Float, Class::FloatMultiply) };
    let access = |class, ty: &Type| {
        let alignment = if machine.isa.unaligned_access { 3 } else { inst.flags.alignment_log2.min(3) };
        (class, ty.bytes.unwrap_or(1).div_ceil(1 << alignment) as u32)
    };
    let constant = || program.int(operands[1]);
    let (class, count) = match &inst.op {
        Op::Binary(Xor) if result.int_bits() == Some(1) && constant() == Some(-1) => return Selection::Free,
        Op::Binary(Mul) => (Class::Multiply, 1),
        Op::Binary(op @ (UDiv | SDiv | URem | SRem)) => {
            let steps = if matches!(op, UDiv | SDiv) { 2 } else { 3 };
            match constant() {
                Some(divisor @ 1..) if divisor.count_ones() == 1 => {
                    (Class::Alu, if matches!(op, UDiv | URem) || inst.flags.exact { 1 } else { 1 + steps })
                }
                // By the reciprocal.
                Some(_) => (Class::Multiply, steps),
                None => (Class::Divide, 1),
            }
        }
        Op::Binary(FRem) => return Selection::Other,
        Op::Binary(FAdd | FSub) | Op::FCmp => (float, 1),
        Op::Binary(FMul) => (float_multiply, 1),
        Op::Binary(FDiv) => (Class::FloatDivide, 1),
        Op::Binary(_) | Op::ICmp(_) | Op::Select | Op::Freeze | Op::FNeg | Op::Gep(_) => (Class::Alu, 1),
        Op::Cast(op) if *op != CastOp::BitCast && types().any(Type::is_float) => (float, 1),
        Op::Cast(_) => return Selection::Free,
        Op::Load(_) => access(Class::Load, result),
        Op::Store(_) => access(Class::Store, program.type_of(operands[0])),
        Op::Call(call) if !call.attributes.memory.all().any() && !result.is_void() => {
            let Some(name) = program.callee(id).and_then(|callee| program[callee].intrinsic()) else {
                return Selection::Other;
            };
            match name.split('.').next().unwrap_or(name) {
                family if MATH.contains(&family) || FREE.contains(&family) => return Selection::Other,
                "fma" | "fmuladd" => (float_multiply, 1),
                "sqrt" => (Class::FloatDivide, 1),
                "fabs" | "copysign" | "smin" | "smax" | "umin" | "umax" | "abs" | "fshl" | "fshr"
                | "bswap" | "bitreverse" | "ctpop" | "ctlz" | "cttz" | "sadd" | "uadd" | "ssub" | "usub"
                | "ptrmask" => (Class::Alu, 1),
                "scmp" | "ucmp" => (Class::Alu, 3),
                "minnum" | "maxnum" | "minimum" | "maximum" | "minimumnum" | "maximumnum" | "fptosi"
                | "fptoui" | "lrint" | "llrint" | "is" => (float, 1),
                // To an integer and back.
                "floor" | "ceil" | "trunc" | "round" | "roundeven" | "rint" | "nearbyint" => (float, 2),
                _ => return Selection::Other,
            }
        }
        _ => return Selection::Other,
    };
    Selection::Issued(Form { class, count })
}
