//! Types, with their sizes under the module's data layout.

use super::TypeId;

#[derive(Debug, Hash)]
pub struct Type {
    pub kind: TypeKind,
    /// The bytes that a load or store touches; `None` when unsized or scalable.
    pub bytes: Option<u64>,
    /// It holds a union or a buffer of bytes, so one part of it may have different types in turn.
    pub overlaid: bool,
}

#[derive(Debug, Hash)]
pub enum TypeKind {
    Void,
    Int {
        bits: u32,
    },
    Float {
        bits: u32,
    },
    Pointer {
        address_space: u32,
    },
    /// For a scalable vector, `lanes` is the least number.
    Vector {
        lanes: u32,
        element: TypeId,
    },
    Array {
        length: u64,
        element: TypeId,
    },
    /// Each field at its byte offset.
    Struct(Vec<(u64, TypeId)>),
    Other,
}

impl Type {
    pub fn is_pointer(&self) -> bool {
        matches!(self.kind, TypeKind::Pointer { .. })
    }

    pub fn is_float(&self) -> bool {
        matches!(self.kind, TypeKind::Float { .. })
    }

    pub fn is_void(&self) -> bool {
        matches!(self.kind, TypeKind::Void)
    }

    pub fn int_bits(&self) -> Option<u32> {
        match self.kind {
            TypeKind::Int { bits } => Some(bits),
            _ => None,
        }
    }
}
