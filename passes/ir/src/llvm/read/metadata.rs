//! Reads source locations, profiles, TBAA and alias scopes.

use std::ffi::c_char;

use llvm_sys::core::*;
use llvm_sys::debuginfo::*;
use llvm_sys::prelude::*;
use rustc_hash::FxHashMap;

use super::{Handles, Reader};
use crate::annotation::{KERNEL, Mark, SLOT};
use crate::llvm::metadata::{LOOP, is_location, is_node, metadata_kind, number, operands, text};
use crate::llvm::{Value, counted_text};
use crate::{
    AliasTags, BlockId, FileId, Id, IdRange, InstId, Location, Scope, ScopeId, ScopeListId, TbaaTag,
    TbaaType, TbaaTypeId,
};

/// The metadata read so far.
pub(super) struct Seen {
    context: LLVMContextRef,
    tbaa_kind: u32,
    scope_kind: u32,
    noalias_kind: u32,
    profile_kind: u32,
    loop_kind: u32,
    tested_kind: u32,
    kernel_kind: u32,
    slot_kind: u32,
    /// By the address of the name, which LLVM keeps unique.
    files: FxHashMap<*const c_char, FileId>,
    tbaa_types: FxHashMap<LLVMValueRef, TbaaTypeId>,
    scope_lists: FxHashMap<LLVMValueRef, ScopeListId>,
    scopes: FxHashMap<LLVMValueRef, ScopeId>,
}

impl Seen {
    pub(super) fn new(context: LLVMContextRef) -> Self {
        Self {
            context,
            tbaa_kind: metadata_kind(context, "tbaa"),
            scope_kind: metadata_kind(context, "alias.scope"),
            noalias_kind: metadata_kind(context, "noalias"),
            profile_kind: metadata_kind(context, "prof"),
            loop_kind: metadata_kind(context, LOOP),
            kernel_kind: metadata_kind(context, KERNEL),
            slot_kind: metadata_kind(context, SLOT),
            tested_kind: metadata_kind(context, crate::annotation::TESTED),
            files: FxHashMap::default(),
            tbaa_types: FxHashMap::default(),
            scope_lists: FxHashMap::default(),
            scopes: FxHashMap::default(),
        }
    }
}

/// The numbers of `!{!"label", ...}`.
fn labelled_numbers(node: LLVMValueRef, label: &str) -> Option<Vec<u64>> {
    let operands = operands(node);
    (text(*operands.first()?)? == label).then(|| operands.into_iter().filter_map(number).collect())
}

impl Reader {
    fn file(&mut self, get: impl Fn(*mut u32) -> *const c_char) -> FileId {
        let files = &mut self.program.metadata.files;
        *self.metadata.files.entry(get(&mut 0)).or_insert_with(|| files.push(unsafe { counted_text(get) }))
    }

    /// The location of an instruction or function.
    pub(super) fn location(&mut self, value: Value) -> Option<Location> {
        let line = Some(unsafe { LLVMGetDebugLocLine(value.raw) }).filter(|&line| line != 0)?;
        let file = self.file(|length| unsafe { LLVMGetDebugLocFilename(value.raw, length) });
        Some(Location { file, line, column: unsafe { LLVMGetDebugLocColumn(value.raw) } })
    }

    pub(super) fn loop_location(&mut self, terminator: Value) -> Option<Location> {
        let properties = operands(unsafe { LLVMGetMetadata(terminator.raw, self.metadata.loop_kind) });
        let start = properties.into_iter().find(|&node| is_location(node))?;
        self.location_from(unsafe { LLVMValueAsMetadata(start) })
    }

    /// For a call of a library, the user's own line, even if a wrapper from a system header was inlined there.
    pub(super) fn library_call_location(&mut self, inst: Value) -> Option<Location> {
        let known = |node: LLVMMetadataRef| (!node.is_null()).then_some(node);
        let own = known(unsafe { LLVMInstructionGetDebugLoc(inst.raw) }).filter(|_| inst.is_call())?;
        inst.named_callee()
            .filter(|callee| callee.is_declaration() && unsafe { LLVMGetIntrinsicID(callee.raw) } == 0)?;
        std::iter::successors(Some(own), |&node| known(unsafe { LLVMDILocationGetInlinedAt(node) })).find_map(
            |node| {
                let location = self.location_from(node)?;
                let file = &self.program.metadata.files[location.file];
                (!file.starts_with("/usr/") || !file.contains("/include/")).then_some(location)
            },
        )
    }

    fn location_from(&mut self, node: LLVMMetadataRef) -> Option<Location> {
        let file = Some(unsafe { LLVMDIScopeGetFile(LLVMDILocationGetScope(node)) })
            .filter(|file| !file.is_null())?;
        let (line, column) = unsafe { (LLVMDILocationGetLine(node), LLVMDILocationGetColumn(node)) };
        (line != 0).then(|| Location {
            file: self.file(|n| unsafe { LLVMDIFileGetFilename(file, n) }),
            line,
            column,
        })
    }

    pub(super) fn must_progress(&self, terminator: Value) -> bool {
        let properties = operands(unsafe { LLVMGetMetadata(terminator.raw, self.metadata.loop_kind) });
        properties.into_iter().skip(1).any(|node| labelled_numbers(node, "llvm.loop.mustprogress").is_some())
    }

    pub(super) fn branch_weights(&self, terminator: Value) -> Option<Vec<u64>> {
        labelled_numbers(
            unsafe { LLVMGetMetadata(terminator.raw, self.metadata.profile_kind) },
            "branch_weights",
        )
    }

    pub(super) fn kernel_marks(&mut self, block: BlockId, insts: IdRange<InstId>, handles: &Handles) {
        let mark = |inst: InstId, kind| {
            let operands = operands(unsafe { LLVMGetMetadata(handles.insts[inst].raw, kind) });
            let label = text(*operands.first()?).unwrap_or_default();
            Some(Mark { label, numbers: operands.into_iter().filter_map(number).collect() })
        };
        if let Some(kernel) = mark(insts.last(), self.metadata.kernel_kind) {
            self.program.kernels.insert(block, kernel);
            let slots = insts.iter().filter_map(|inst| Some((inst, mark(inst, self.metadata.slot_kind)?)));
            self.program.slots.extend(slots);
        }
    }

    pub(super) fn is_tested(&self, inst: Value) -> bool {
        let mark = unsafe { LLVMGetMetadata(inst.raw, self.metadata.tested_kind) };
        labelled_numbers(mark, crate::annotation::VERSION).is_some()
    }

    pub(super) fn entry_count(&self, function: Value) -> Option<u64> {
        let mut count = 0;
        let profile = unsafe {
            let entries = LLVMGlobalCopyAllMetadata(function.raw, &mut count);
            let profile = (0..count as u32)
                .find(|&at| LLVMValueMetadataEntriesGetKind(entries, at) == self.metadata.profile_kind)
                .map(|at| {
                    LLVMMetadataAsValue(
                        self.metadata.context,
                        LLVMValueMetadataEntriesGetMetadata(entries, at),
                    )
                });
            LLVMDisposeValueMetadataEntries(entries);
            profile?
        };
        labelled_numbers(profile, "function_entry_count")?.first().copied()
    }

    pub(super) fn alias_tags(&mut self, inst: Value) -> AliasTags {
        let Seen { tbaa_kind, scope_kind, noalias_kind, .. } = self.metadata;
        let [tbaa, scopes, noalias] = [tbaa_kind, scope_kind, noalias_kind]
            .map(|kind| Some(unsafe { LLVMGetMetadata(inst.raw, kind) }).filter(|node| !node.is_null()));
        AliasTags {
            tbaa: tbaa.and_then(|tag| self.tbaa_tag(tag)),
            scopes: scopes.map(|list| self.scope_list(list)),
            noalias: noalias.map(|list| self.scope_list(list)),
        }
    }

    /// `None` for the experimental format, whose type nodes begin with their parent.
    fn tbaa_tag(&mut self, tag: LLVMValueRef) -> Option<TbaaTag> {
        let [base, access, offset, ..] = operands(tag)[..] else { return None };
        if operands(base).first().is_none_or(|&name| is_node(name)) {
            return None;
        }
        Some(TbaaTag { offset: number(offset)?, base: self.tbaa_type(base), access: self.tbaa_type(access) })
    }

    fn tbaa_type(&mut self, node: LLVMValueRef) -> TbaaTypeId {
        if let Some(&id) = self.metadata.tbaa_types.get(&node) {
            return id;
        }
        let operands = operands(node);
        let name = operands.first().and_then(|&name| text(name)).unwrap_or_default();
        let id = self.program.metadata.tbaa_types.push(TbaaType { name, fields: Vec::new() });
        self.metadata.tbaa_types.insert(node, id);
        let fields = operands.get(1..).unwrap_or_default().chunks(2).filter(|field| is_node(field[0]));
        self.program.metadata.tbaa_types[id].fields = fields
            .map(|field| {
                (field.get(1).and_then(|&offset| number(offset)).unwrap_or(0), self.tbaa_type(field[0]))
            })
            .collect();
        id
    }

    pub(super) fn scope_list(&mut self, list: LLVMValueRef) -> ScopeListId {
        let Seen { scope_lists, scopes, .. } = &mut self.metadata;
        *scope_lists.entry(list).or_insert_with(|| {
            let mut id = |node| {
                let next = ScopeId::new(scopes.len());
                *scopes.entry(node).or_insert(next)
            };
            let members = operands(list).into_iter();
            let members = members
                .filter_map(|scope| Some(Scope { domain: id(*operands(scope).get(1)?), id: id(scope) }));
            let mut members: Vec<_> = members.collect();
            members.sort_unstable();
            self.program.metadata.scope_lists.push(members)
        })
    }
}
