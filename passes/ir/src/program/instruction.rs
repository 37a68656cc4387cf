//! Instructions.

use smallvec::SmallVec;

use super::{
    AliasTags, BlockId, FunctionAttributes, Location, Operand, ParamAttributes, ScopeListId, TypeId,
};

#[derive(Debug, Hash)]
pub struct Inst {
    pub op: Op,
    /// Empty when the IR only numbers it.
    pub name: Box<str>,
    pub ty: TypeId,
    /// Every value that it uses, and no block. [`Op`] gives the order where it is not LLVM's.
    pub operands: SmallVec<[Operand; 2]>,
    pub flags: Flags,
    pub block: BlockId,
    pub location: Option<Location>,
}

#[derive(Debug, Hash)]
pub enum Op {
    Binary(BinaryOp),
    FNeg,
    ICmp(Predicate),
    FCmp,
    Cast(CastOp),
    Select,
    Freeze,
    /// The block from which each operand comes.
    Phi(Box<[BlockId]>),
    /// Operand: the number of elements. Their size is `None` when scalable.
    Alloca {
        element_bytes: Option<u64>,
    },
    Load(Box<AliasTags>),
    /// Operands: value, pointer.
    Store(Box<AliasTags>),
    /// Operands: pointer, value.
    AtomicRmw,
    /// Operands: pointer, expected, new.
    CmpXchg,
    Fence,
    VaArg,
    /// Operands: the base, then the indices that are not constant.
    Gep(Box<Gep>),
    /// Also `invoke` and `callbr`, which end their block. Operands: the arguments, those of operand
    /// bundles, then the callee.
    Call(Box<Call>),
    ExtractElement,
    InsertElement,
    ShuffleVector,
    ExtractValue(Box<[u32]>),
    InsertValue(Box<[u32]>),
    LandingPad,
    /// Windows exception handling: `catchswitch`, `catchpad`, `cleanuppad` and their returns.
    Funclet,
    Ret,
    /// Operand: the condition, if there is one.
    Br,
    /// Operand: the condition. Holds each case's value, for the successors after the default.
    Switch(Box<[Operand]>),
    IndirectBr,
    Resume,
    Unreachable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    UDiv,
    SDiv,
    URem,
    SRem,
    Shl,
    LShr,
    AShr,
    And,
    Or,
    Xor,
    FAdd,
    FSub,
    FMul,
    FDiv,
    FRem,
}

impl BinaryOp {
    /// Whether it is an integer division or remainder, which may trap.
    pub fn divides(self) -> bool {
        matches!(self, Self::UDiv | Self::SDiv | Self::URem | Self::SRem)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CastOp {
    Trunc,
    ZExt,
    SExt,
    FpToUi,
    FpToSi,
    UiToFp,
    SiToFp,
    FpTrunc,
    FpExt,
    /// Also `ptrtoaddr`.
    PtrToInt,
    IntToPtr,
    BitCast,
    AddrSpaceCast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Predicate {
    Eq,
    Ne,
    Ugt,
    Uge,
    Ult,
    Ule,
    Sgt,
    Sge,
    Slt,
    Sle,
}

impl Predicate {
    /// The predicate that holds when this one does not.
    pub fn negated(self) -> Self {
        use Predicate::*;
        [Ne, Eq, Ule, Ult, Uge, Ugt, Sle, Slt, Sge, Sgt][self as usize]
    }

    /// The predicate that says the same of the operands in the other order.
    pub fn swapped(self) -> Self {
        use Predicate::*;
        [Eq, Ne, Ult, Ule, Ugt, Uge, Slt, Sle, Sgt, Sge][self as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Flags {
    /// `nsw`; on a `getelementptr`, `nusw` or `inbounds`.
    pub no_signed_wrap: bool,
    pub no_unsigned_wrap: bool,
    pub exact: bool,
    pub disjoint: bool,
    pub non_negative: bool,
    pub same_sign: bool,
    /// It has the mark [`crate::annotation::TESTED`].
    pub tested: bool,
    pub volatile: bool,
    /// Atomic with any ordering, `unordered` included.
    pub atomic: bool,
    /// The address of a memory access or of a local is a multiple of two to this power.
    pub alignment_log2: u8,
}

/// `base + offset + Σ scale × index`, in bytes.
#[derive(Debug, Hash)]
pub struct Gep {
    pub offset: i64,
    /// One for each operand after the base; `None` when scalable.
    pub scales: SmallVec<[Option<i64>; 2]>,
}

#[derive(Debug, Hash)]
pub struct Call {
    /// Those of the call and of a named callee, together.
    pub attributes: FunctionAttributes,
    /// One for each argument.
    pub arguments: Vec<ParamAttributes>,
    /// How many arguments come before the variadic ones.
    pub fixed_arguments: usize,
    pub tail: bool,
    pub must_tail: bool,
    pub tags: AliasTags,
    /// The scope that `llvm.experimental.noalias.scope.decl` declares.
    pub declared_scope: Option<ScopeListId>,
}

impl Inst {
    pub fn call(&self) -> Option<&Call> {
        match &self.op {
            Op::Call(call) => Some(call),
            _ => None,
        }
    }

    /// What a call calls.
    pub fn called(&self) -> Option<Operand> {
        self.call().and(self.operands.last().copied())
    }

    /// A call's arguments; empty for any other instruction.
    pub fn arguments(&self) -> &[Operand] {
        &self.operands[..self.call().map_or(0, |call| call.arguments.len())]
    }

    /// A call's arguments, or the operands of any other instruction.
    pub fn inputs(&self) -> &[Operand] {
        if self.call().is_some() { self.arguments() } else { &self.operands }
    }

    /// A phi's values, each with its block; empty for any other instruction.
    pub fn incoming(&self) -> impl Iterator<Item = (Operand, BlockId)> {
        let blocks: &[BlockId] = if let Op::Phi(blocks) = &self.op { blocks } else { &[] };
        self.operands.iter().copied().zip(blocks.iter().copied())
    }

    pub fn is_phi(&self) -> bool {
        matches!(self.op, Op::Phi(_))
    }

    /// Whether it is an atomic access or a fence.
    pub fn is_atomic(&self) -> bool {
        self.flags.atomic || matches!(self.op, Op::Fence)
    }

    /// The instruction's name in LLVM's text.
    pub fn mnemonic(&self) -> String {
        let name = match &self.op {
            Op::Binary(op) => return format!("{op:?}").to_lowercase(),
            Op::Cast(op) => return format!("{op:?}").to_lowercase(),
            Op::FNeg => "fneg",
            Op::ICmp(_) => "icmp",
            Op::FCmp => "fcmp",
            Op::Select => "select",
            Op::Freeze => "freeze",
            Op::Phi(_) => "phi",
            Op::Alloca { .. } => "alloca",
            Op::Load(_) => "load",
            Op::Store(_) => "store",
            Op::AtomicRmw => "atomicrmw",
            Op::CmpXchg => "cmpxchg",
            Op::Fence => "fence",
            Op::VaArg => "va_arg",
            Op::Gep(_) => "getelementptr",
            Op::Call(_) => "call",
            Op::ExtractElement => "extractelement",
            Op::InsertElement => "insertelement",
            Op::ShuffleVector => "shufflevector",
            Op::ExtractValue(_) => "extractvalue",
            Op::InsertValue(_) => "insertvalue",
            Op::LandingPad => "landingpad",
            Op::Ret => "ret",
            Op::Br => "br",
            Op::Switch(_) => "switch",
            Op::IndirectBr => "indirectbr",
            Op::Resume => "resume",
            Op::Unreachable => "unreachable",
            Op::Funclet => "funclet",
        };
        name.to_owned()
    }
}
