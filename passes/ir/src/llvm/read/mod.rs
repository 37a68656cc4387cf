//! Reads a verified module into a [`Program`].

mod attributes;
mod constants;
mod instructions;
mod members;
mod metadata;

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::target::{LLVMGetModuleDataLayout, LLVMPointerSize, LLVMTargetDataRef};
use rustc_hash::FxHashMap;

use super::{Block, Linkage, Module, Position, Value, borrowed_text};
use crate::{
    self as ir, BlockId, Definition, FuncId, GlobalId, Id, IdRange, InstId, Operand, ParamId, Program, Table,
};

/// The LLVM entity behind each id of a [`Program`], for editing.
#[derive(Default)]
pub struct Handles<'c> {
    pub functions: Table<FuncId, Value<'c>>,
    pub globals: Table<GlobalId, Value<'c>>,
    pub params: Table<ParamId, Value<'c>>,
    pub blocks: Table<BlockId, Block<'c>>,
    pub insts: Table<InstId, Value<'c>>,
    pub constants: Table<ir::ConstId, Value<'c>>,
}

impl<'c> Handles<'c> {
    pub fn value(&self, operand: Operand) -> Value<'c> {
        match operand {
            Operand::Inst(id) => self.insts[id],
            Operand::Param(id) => self.params[id],
            Operand::Global(id) => self.globals[id],
            Operand::Function(id) => self.functions[id],
            Operand::Const(id) => self.constants[id],
        }
    }
}

struct Reader {
    program: Program,
    layout: LLVMTargetDataRef,
    /// The dynamic linker may replace any exported definition.
    semantic_interposition: bool,
    values: FxHashMap<LLVMValueRef, Operand>,
    constants: Vec<LLVMValueRef>,
    blocks: FxHashMap<LLVMBasicBlockRef, BlockId>,
    types: FxHashMap<LLVMTypeRef, ir::TypeId>,
    attribute_kinds: attributes::Kinds,
    metadata: metadata::Seen,
}

impl<'c> Module<'c> {
    /// The module must have passed the verifier.
    pub fn read(&self) -> (Program, Handles<'c>) {
        let layout = unsafe { LLVMGetModuleDataLayout(self.raw) };
        let mut reader = Reader {
            program: Program {
                triple: self.triple(),
                pointer_bytes: unsafe { LLVMPointerSize(layout) }.into(),
                ..Program::default()
            },
            layout,
            semantic_interposition: self.has_flag("SemanticInterposition"),
            values: FxHashMap::default(),
            constants: Vec::new(),
            blocks: FxHashMap::default(),
            types: FxHashMap::default(),
            attribute_kinds: attributes::Kinds::default(),
            metadata: metadata::Seen::new(self.context.raw),
        };
        reader.program.pointer_type = Some(reader.ty(self.context.pointer_type().raw));

        // Operands refer forwards, so everything is numbered before anything is read.
        let mut handles = Handles::default();
        for global in self.globals() {
            reader.values.insert(global.raw, Operand::Global(handles.globals.push(global)));
        }
        let mut block_insts = Table::<BlockId, IdRange<InstId>>::default();
        for function in self.functions() {
            reader.number_function(function, &mut handles, &mut block_insts);
        }
        for &global in handles.globals.values() {
            reader.global(global);
        }
        for function in handles.functions.ids() {
            for block in reader.program[function].blocks {
                reader.block(function, handles.blocks[block], block_insts[block], &handles);
            }
        }
        for alias in self.aliases().into_iter().filter(|&alias| is_exported(alias)) {
            let aliasee = reader.operand(unsafe { LLVMAliasGetAliasee(alias.raw) });
            reader.export(aliasee);
        }
        reader.constants.into_iter().for_each(|raw| _ = handles.constants.push(Value::of(raw)));
        (reader.program, handles)
    }
}

fn is_exported(symbol: Value) -> bool {
    !matches!(symbol.linkage(), Linkage::LLVMInternalLinkage | Linkage::LLVMPrivateLinkage)
}

impl Reader {
    fn definition(&self, symbol: Value) -> Definition {
        let default_visibility =
            unsafe { LLVMGetVisibility(symbol.raw) } == llvm_sys::LLVMVisibility::LLVMDefaultVisibility;
        match symbol.linkage() {
            _ if symbol.is_declaration() => Definition::Absent,
            Linkage::LLVMInternalLinkage | Linkage::LLVMPrivateLinkage => Definition::Exact,
            Linkage::LLVMExternalLinkage if !(self.semantic_interposition && default_visibility) => {
                Definition::Exact
            }
            _ => Definition::Replaceable,
        }
    }

    /// Records that other modules can reach `aliasee` under another name.
    fn export(&mut self, aliasee: Operand) {
        match aliasee {
            Operand::Function(function) => self.program.functions[function].exported = true,
            Operand::Global(global) => self.program.globals[global].exported = true,
            _ => {
                let parts = self.program.constant(aliasee).into_iter().flat_map(ir::ConstantKind::parts);
                Vec::from_iter(parts).into_iter().for_each(|part| self.export(part));
            }
        }
    }

    fn number_function<'c>(
        &mut self,
        function: Value<'c>,
        handles: &mut Handles<'c>,
        block_insts: &mut Table<BlockId, IdRange<InstId>>,
    ) {
        let id = handles.functions.push(function);
        self.values.insert(function.raw, Operand::Function(id));
        let (first_param, first_block, first_inst) =
            (handles.params.len(), handles.blocks.len(), handles.insts.len());
        for (position, param) in function.params().into_iter().enumerate() {
            self.values.insert(param.raw, Operand::Param(handles.params.push(param)));
            let attributes = self.param_attributes(function, Position::Param(position), Default::default());
            let ty = self.ty(param.ty().raw);
            self.program.params.push(ir::Param { function: id, name: param.name(), ty, attributes });
        }
        for block in function.blocks() {
            self.blocks.insert(block.raw, handles.blocks.push(block));
            let start = handles.insts.len();
            for inst in block.instructions() {
                self.values.insert(inst.raw, Operand::Inst(handles.insts.push(inst)));
            }
            block_insts.push(IdRange::new(start, handles.insts.len()));
        }
        if let Some(sections) = function.string_attribute(Position::Function, ir::annotation::PERSISTENT) {
            let sections = sections.split(ir::annotation::PERSISTENT_SEPARATOR);
            self.program.persistent_sections.extend(sections.map(str::to_owned));
        }
        let signature = function.symbol_type().raw;
        let function = ir::Function {
            name: function.name(),
            definition: self.definition(function),
            exported: is_exported(function),
            params: IdRange::new(first_param, handles.params.len()),
            blocks: IdRange::new(first_block, handles.blocks.len()),
            insts: IdRange::new(first_inst, handles.insts.len()),
            returns: self.ty(unsafe { LLVMGetReturnType(signature) }),
            variadic: unsafe { LLVMIsFunctionVarArg(signature) } != 0,
            attributes: self.function_attributes(function, Default::default()),
            location: self.location(function),
            entry_count: self.entry_count(function),
        };
        self.program.functions.push(function);
    }

    fn global(&mut self, global: Value) {
        let raw = global.raw;
        let section = Some(unsafe { borrowed_text(LLVMGetSection(raw)) }).filter(|name| !name.is_empty());
        // Slow to find out, and it matters only where sections decide what persists.
        let matters = !self.program.persistent_sections.is_empty();
        let section = section.or_else(|| matters.then(|| global.section_by_pragma()).flatten());
        let ty = self.ty(global.symbol_type().raw);
        let set_from_outside = unsafe { LLVMIsExternallyInitialized(raw) } != 0;
        let global = ir::Global {
            name: global.name(),
            definition: if set_from_outside { Definition::Replaceable } else { self.definition(global) },
            exported: is_exported(global) || section.is_some(),
            bytes: self.program[ty].bytes,
            constant: unsafe { LLVMIsGlobalConstant(raw) } != 0,
            thread_local: unsafe { LLVMIsThreadLocal(raw) } != 0,
            section,
            initializer: Value::new(unsafe { LLVMGetInitializer(raw) }).map(|value| self.operand(value.raw)),
        };
        self.program.globals.push(global);
    }

    fn block(&mut self, function: FuncId, block: Block, insts: IdRange<InstId>, handles: &Handles) {
        let id = BlockId::new(self.program.blocks.len());
        for inst in insts {
            let inst = self.instruction(handles.insts[inst], id);
            self.program.insts.push(inst);
        }
        self.kernel_marks(id, insts, handles);
        let successors: Vec<_> =
            block.successors().iter().map(|successor| self.blocks[&successor.raw]).collect();
        let end = block.terminator();
        let block = ir::Block {
            function,
            name: block.as_value().name(),
            insts,
            weights: self.branch_weights(end).filter(|weights| weights.len() == successors.len()),
            successors,
            loop_location: self.loop_location(end),
            must_progress: self.must_progress(end),
        };
        self.program.blocks.push(block);
    }
}
