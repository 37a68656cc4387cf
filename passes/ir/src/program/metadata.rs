//! Source locations, and the metadata that speaks of aliasing.

use crate::{Table, ids};

ids! {
    pub FileId;
    pub TbaaTypeId;
    pub ScopeListId;
    pub ScopeId;
}

#[derive(Debug, Default)]
pub struct Metadata {
    pub files: Table<FileId, String>,
    pub tbaa_types: Table<TbaaTypeId, TbaaType>,
    pub scope_lists: Table<ScopeListId, Vec<Scope>>,
}

/// A place in the source. Lines count from 1; a column of 0 is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub file: FileId,
    pub line: u32,
    pub column: u32,
}

#[derive(Debug)]
pub struct TbaaType {
    pub name: String,
    /// A struct's fields at their offsets, or a scalar's parent at offset 0. Empty for a root.
    pub fields: Vec<(u64, TbaaTypeId)>,
}

/// An access to a scalar of type `access`, at `offset` within an object of type `base`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TbaaTag {
    pub base: TbaaTypeId,
    pub access: TbaaTypeId,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    pub domain: ScopeId,
    pub id: ScopeId,
}

/// What an instruction's metadata says of the memory that it touches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AliasTags {
    pub tbaa: Option<TbaaTag>,
    pub scopes: Option<ScopeListId>,
    pub noalias: Option<ScopeListId>,
}
