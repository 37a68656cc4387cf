//! A module as plain data. Ids are module-wide, and a function owns a consecutive range of each kind,
//! in the order of the IR's text.

mod attributes;
mod instruction;
mod marks;
mod metadata;
mod names;
mod queries;
mod types;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::ops::Index;

pub use attributes::*;
pub use instruction::*;
pub use marks::{is_firmware, is_part_of_section};
pub use metadata::*;
pub use names::demangled;
use rustc_hash::FxHashMap;
pub use types::*;

use crate::annotation::Mark;
use crate::{IdRange, Table, ids};

ids! {
    pub FuncId;
    #[derive(serde::Serialize, serde::Deserialize)]
    pub GlobalId;
    #[derive(serde::Serialize, serde::Deserialize)]
    pub ParamId;
    pub BlockId;
    #[derive(serde::Serialize, serde::Deserialize)]
    pub InstId;
    pub ConstId;
    pub TypeId;
}

#[derive(Debug, Default)]
pub struct Program {
    pub triple: String,
    pub pointer_bytes: u64,
    pub functions: Table<FuncId, Function>,
    pub globals: Table<GlobalId, Global>,
    pub params: Table<ParamId, Param>,
    pub blocks: Table<BlockId, Block>,
    pub insts: Table<InstId, Inst>,
    pub constants: Table<ConstId, Constant>,
    pub types: Table<TypeId, Type>,
    pub metadata: Metadata,
    /// The type of the elements of each `alloca`.
    pub local_types: FxHashMap<InstId, TypeId>,
    pub(crate) members: FxHashMap<InstId, Member>,
    /// The blocks that are marked as kernels, and the marks on their instructions.
    pub kernels: BTreeMap<BlockId, Mark>,
    pub slots: FxHashMap<InstId, Mark>,
    /// The sections that survive a power failure. With none, all memory does but the stack.
    pub persistent_sections: BTreeSet<String>,
    /// Some operands that name a symbol here name an alias of it in the IR.
    pub uses_aliases: bool,
    /// The type of a plain pointer.
    pub(crate) pointer_type: Option<TypeId>,
}

/// What the types in a `getelementptr` say of its place in a struct. C holds a program to that, and LLVM does not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Member {
    /// An element of an array of this size.
    InArray { bytes: u64 },
    /// A union, or a struct, that is too small for a pointer.
    SmallUnion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operand {
    Inst(InstId),
    Param(ParamId),
    Global(GlobalId),
    Function(FuncId),
    Const(ConstId),
}

impl Operand {
    pub fn inst(self) -> Option<InstId> {
        if let Self::Inst(inst) = self { Some(inst) } else { None }
    }
}

/// What the module knows of a symbol's definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Definition {
    Absent,
    /// The linker may pick another module's, which need not be compiled alike or even mean the same.
    Replaceable,
    Exact,
}

#[derive(Debug, Hash)]
pub struct Function {
    pub name: String,
    pub definition: Definition,
    /// Other modules can name it.
    pub exported: bool,
    pub params: IdRange<ParamId>,
    /// Empty for a declaration; the first is the entry.
    pub blocks: IdRange<BlockId>,
    pub insts: IdRange<InstId>,
    pub returns: TypeId,
    pub variadic: bool,
    pub attributes: FunctionAttributes,
    pub location: Option<Location>,
    pub entry_count: Option<u64>,
}

impl Function {
    pub fn has_body(&self) -> bool {
        !self.blocks.is_empty()
    }

    /// Whether a call of this function is a cut.
    pub fn is_hook(&self) -> bool {
        self.attributes.hook || self.name == crate::annotation::DEFAULT_HOOK
    }

    /// For `llvm.memcpy.p0.p0.i64`, `memcpy.p0.p0.i64`.
    pub fn intrinsic(&self) -> Option<&str> {
        self.name.strip_prefix("llvm.")
    }

    /// Whether this is `llvm.FAMILY`, whatever follows after a dot.
    pub fn is_intrinsic(&self, family: &str) -> bool {
        let rest = self.intrinsic().and_then(|name| name.strip_prefix(family));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

#[derive(Debug, Hash)]
pub struct Global {
    pub name: String,
    pub definition: Definition,
    /// Other modules can name it, or find it in its section.
    pub exported: bool,
    pub bytes: Option<u64>,
    pub constant: bool,
    pub thread_local: bool,
    pub section: Option<String>,
    pub initializer: Option<Operand>,
}

#[derive(Debug, Hash)]
pub struct Param {
    pub function: FuncId,
    pub name: String,
    pub ty: TypeId,
    pub attributes: ParamAttributes,
}

#[derive(Debug, Hash)]
pub struct Block {
    pub function: FuncId,
    /// Empty when the IR only numbers it.
    pub name: String,
    /// Never empty; the last is the terminator.
    pub insts: IdRange<InstId>,
    /// In LLVM's order, repeats included: true then false; default then cases; normal then unwind.
    pub successors: Vec<BlockId>,
    /// `!prof` weights, one for each successor.
    pub weights: Option<Vec<u64>>,
    /// Where the source loop begins whose back edge ends this block.
    pub loop_location: Option<Location>,
    /// That loop may be assumed to end, unless it has an observable effect.
    pub must_progress: bool,
}

#[derive(Debug)]
pub struct Constant {
    pub ty: TypeId,
    pub kind: ConstantKind,
    /// The low 64 bits of an integer too wide for [`ConstantKind::Int`].
    pub low_bits: Option<i64>,
}

#[derive(Debug)]
pub enum ConstantKind {
    /// An integer of at most 64 bits, sign-extended.
    Int(i64),
    /// A floating-point number, rounded to the nearest `f64`.
    Float(f64),
    /// A null pointer, or any other value of zero bits that is not `Int` or `Float`.
    Zero,
    Undefined,
    /// An array of bytes.
    Bytes(Vec<u8>),
    /// Other bits that hold no address.
    Data,
    /// A constant `getelementptr`.
    Offset {
        base: Operand,
        bytes: i64,
    },
    /// The elements of a struct, array or vector, each at its byte offset.
    Aggregate(Vec<(u64, Operand)>),
    /// Any other constant expression.
    Expression(Vec<Operand>),
    /// A symbol that the linker or loader resolves: a replaceable alias, an indirect function, or a function
    /// named through `dso_local_equivalent` or `no_cfi`.
    Symbol(Vec<Operand>),
    InlineAsm {
        text: String,
        constraints: String,
    },
    /// Metadata, a token, a label or its address.
    Other,
}

impl ConstantKind {
    /// The symbols and other constants that it is made of.
    pub fn parts(&self) -> impl Iterator<Item = Operand> {
        let (plain, placed): (&[Operand], &[(u64, Operand)]) = match self {
            Self::Offset { base, .. } => (std::slice::from_ref(base), &[]),
            Self::Expression(parts) | Self::Symbol(parts) => (parts, &[]),
            Self::Aggregate(members) => (&[], members),
            _ => (&[], &[]),
        };
        plain.iter().copied().chain(placed.iter().map(|member| member.1))
    }
}

/// Covers the code, and not the tables of metadata or the marks of kernels.
impl Hash for Program {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.triple, &self.functions, &self.globals, &self.params, &self.blocks, &self.insts, &self.types)
            .hash(state);
        format!("{:?}", self.constants).hash(state);
    }
}

macro_rules! index_by {
    ($($id:ty => $field:ident: $entity:ty,)*) => {$(
        impl Index<$id> for Program {
            type Output = $entity;

            fn index(&self, id: $id) -> &$entity {
                &self.$field[id]
            }
        }
    )*};
}

index_by! {
    FuncId => functions: Function,
    GlobalId => globals: Global,
    ParamId => params: Param,
    BlockId => blocks: Block,
    InstId => insts: Inst,
    ConstId => constants: Constant,
    TypeId => types: Type,
}

impl Program {
    /// The functions that have a body.
    pub fn bodies(&self) -> impl Iterator<Item = FuncId> {
        self.functions.iter().filter(|(_, function)| function.has_body()).map(|(id, _)| id)
    }

    pub fn function_named(&self, name: &str) -> Option<FuncId> {
        self.functions.iter().find(|(_, function)| function.name == name).map(|(id, _)| id)
    }

    pub fn function_of(&self, inst: InstId) -> FuncId {
        self[self[inst].block].function
    }

    pub fn terminator(&self, block: BlockId) -> InstId {
        self[block].insts.last()
    }

    pub fn type_of(&self, operand: Operand) -> &Type {
        &self[match operand {
            Operand::Inst(inst) => self[inst].ty,
            Operand::Param(param) => self[param].ty,
            Operand::Const(constant) => self[constant].ty,
            Operand::Global(_) | Operand::Function(_) => self.pointer_type.expect("set by the reader"),
        }]
    }

    pub fn constant(&self, operand: Operand) -> Option<&ConstantKind> {
        match operand {
            Operand::Const(constant) => Some(&self[constant].kind),
            _ => None,
        }
    }

    /// The sign-extended value of an integer constant of at most 64 bits.
    pub fn int(&self, operand: Operand) -> Option<i64> {
        match self.constant(operand)? {
            ConstantKind::Int(value) => Some(*value),
            _ => None,
        }
    }

    /// The function that `inst` calls by name.
    pub fn callee(&self, inst: InstId) -> Option<FuncId> {
        match self[inst].called()? {
            Operand::Function(function) => Some(function),
            _ => None,
        }
    }

    /// Whether a cut saves nothing, so that the stack persists and a region must keep its inputs.
    pub fn reexecutes(&self) -> bool {
        self.functions.values().any(|function| function.attributes.reexecutes)
    }

    pub fn is_cut(&self, inst: InstId) -> bool {
        self.callee(inst).is_some_and(|callee| self[callee].is_hook())
    }
}
