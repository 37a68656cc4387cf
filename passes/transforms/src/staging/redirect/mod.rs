//! Sends a function's accesses to the versions of buffers.
//!
//! Every pointer that the program computes, keeps or compares stays what it was. Beside the chain of offsets, phis
//! and selects that leads to an access runs a twin, from a root that has been moved to the version if it lies in the
//! buffer. That is sound because a pointer never leaves its object, except to just past its end, and no other object
//! begins or ends where a buffer does. The root is usually the same throughout a loop, so the test is hoisted.

mod libraries;

use kerf_ir::llvm::{Block, Builder, Module, Opcode, Value};
use kerf_ir::stream::library;
use kerf_ir::stream::stem;
use kerf_ir::{FuncId, InstId, Op, Predicate, Program};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Entry;

/// The words of an entry in the table, which are the first four fields of a [`Window`].
pub const ENTRY_WORDS: usize = 4;

/// Where a buffer and its version are.
#[derive(Clone)]
pub struct Window<'c> {
    pub base: Value<'c>,
    /// One more than its size, or 0 if nothing is redirected.
    pub span: Value<'c>,
    pub copy: Value<'c>,
    /// From a byte of the version to its mark, and from there to its spare byte if any; or 0 if no marks are made.
    pub to_marks: Value<'c>,
    pub entry: Entry,
}

#[derive(Clone, Copy)]
struct Twin<'c> {
    pointer: Value<'c>,
    to_marks: Value<'c>,
}

pub struct Redirector<'a, 'c> {
    module: &'a Module<'c>,
    program: &'a Program,
    builder: Builder<'c>,
    windows: &'a [Window<'c>],
    /// The windows are known from this instruction on. Values of the `early` blocks come before it.
    start: Value<'c>,
    early: &'a [Block<'c>],
    twins: FxHashMap<Value<'c>, Twin<'c>>,
}

impl<'c> Window<'c> {
    pub fn words(&self) -> [Value<'c>; ENTRY_WORDS] {
        [self.base, self.span, self.copy, self.to_marks]
    }
}

impl<'a, 'c> Redirector<'a, 'c> {
    pub fn new(
        module: &'a Module<'c>,
        program: &'a Program,
        windows: &'a [Window<'c>],
        start: Value<'c>,
        early: &'a [Block<'c>],
    ) -> Self {
        Self {
            module,
            program,
            builder: module.context().builder(),
            windows,
            start,
            early,
            twins: FxHashMap::default(),
        }
    }

    /// Each of `insts` is an instruction of the program, with itself or the copy to change.
    pub fn redirect(mut self, insts: &[(InstId, Value<'c>)], is_library: impl Fn(FuncId) -> bool) {
        let program = self.program;
        let calls_library = |id: InstId| {
            let touches = |callee: FuncId| match program[callee].intrinsic() {
                Some(name) => {
                    !name.starts_with("lifetime") && program[callee].attributes.memory.arguments().any()
                }
                None => is_library(callee),
            };
            program.callee(id).is_some_and(touches)
        };
        for &(id, call) in insts.iter().filter(|inst| calls_library(inst.0)) {
            self.name_the_string(id, call);
            self.restore_results(id, call);
        }
        for &(id, inst) in insts {
            let size = |at: usize| self.word(program.type_of(program[id].operands[at]).bytes.unwrap_or(0));
            match &program[id].op {
                Op::Load(_) => _ = self.replace(inst, 0),
                Op::Store(_) => self.write(id, inst, 1, size(0)),
                Op::AtomicRmw | Op::CmpXchg => self.write(id, inst, 0, size(1)),
                Op::Call(call) => {
                    let given = calls_library(id);
                    let passed = self.pointers(id).filter(|&at| given || call.arguments[at].byval.is_some());
                    let twins: Vec<_> = passed.filter_map(|at| Some((at, self.replace(inst, at)?))).collect();
                    for (at, twin) in twins.into_iter().filter(|_| given) {
                        self.mark_call(id, inst, at, twin);
                    }
                }
                _ => {}
            }
        }
    }

    fn word(&self, value: u64) -> Value<'c> {
        self.module.context().int_type(64).int(value)
    }

    fn pointers(&self, call: InstId) -> impl Iterator<Item = usize> + use<'a> {
        let (program, arguments) = (self.program, self.program[call].arguments());
        (0..arguments.len()).filter(move |&at| program.type_of(arguments[at]).is_pointer())
    }

    fn replace(&mut self, inst: Value<'c>, at: usize) -> Option<Twin<'c>> {
        let pointer = Some(inst.operands()[at]).filter(|&pointer| self.may_move(pointer))?;
        let twin = self.twin(pointer);
        inst.set_operand(at, twin.pointer);
        Some(twin).filter(|twin| twin.to_marks != self.word(0))
    }

    fn write(&mut self, id: InstId, inst: Value<'c>, at: usize, bytes: Value<'c>) {
        let Some(twin) = self.replace(inst, at) else { return };
        let flags = self.program[id].flags;
        if matches!(self.program[id].op, Op::Store(_)) && !flags.atomic && !flags.volatile {
            // With no marks this lands on the bytes themselves, just before they are written.
            self.builder.position_before(inst);
            return self.mark(twin, bytes);
        }
        self.mark_if_wanted(twin, inst, || bytes);
    }

    fn mark(&self, twin: Twin<'c>, bytes: Value<'c>) {
        self.builder.memset(
            self.builder.moved(twin.pointer, twin.to_marks),
            self.module.context().int_type(8).int(1),
            bytes,
        );
    }

    fn mark_if_wanted(&self, twin: Twin<'c>, anchor: Value<'c>, bytes: impl FnOnce() -> Value<'c>) {
        self.builder.position_before(anchor);
        let is_wanted = self.builder.compare(Predicate::Ne, twin.to_marks, self.word(0));
        self.builder.only_if(is_wanted, anchor, |_| self.mark(twin, bytes()));
    }

    /// The first place where an instruction's value can be used.
    fn after(&self, inst: Value<'c>) -> Value<'c> {
        match (inst.opcode(), inst.next()) {
            (Opcode::LLVMPHI, _) => inst.block().first_insertion_point(),
            (_, Some(next)) => next,
            (_, None) => {
                let (block, normal) = (inst.block(), inst.block().successors()[0]);
                let own = if normal.name().starts_with("returned") {
                    normal
                } else {
                    block.split_edge(normal, "returned", &self.builder)
                };
                own.first_insertion_point()
            }
        }
    }

    /// Whether a pointer lies in the span at `from`, and the same place in that at `to`.
    fn shifted(
        &self,
        pointer: Value<'c>,
        from: Value<'c>,
        to: Value<'c>,
        window: &Window<'c>,
    ) -> (Value<'c>, Value<'c>) {
        let builder = &self.builder;
        let [pointer, from] =
            [pointer, from].map(|value| builder.cast(Opcode::LLVMPtrToInt, value, self.word(0).ty()));
        let offset = builder.binary(Opcode::LLVMSub, pointer, from);
        (builder.compare(Predicate::Ult, offset, window.span), builder.moved(to, offset))
    }

    /// The pointers that one is made from, unless it is a root.
    fn sources(&self, pointer: Value<'c>) -> Option<Vec<Value<'c>>> {
        (pointer.is_instruction() && !self.early.contains(&pointer.block())).then_some(())?;
        match pointer.opcode() {
            Opcode::LLVMGetElementPtr => {
                Some(vec![pointer.operands()[0]]).filter(|base| base[0] != pointer.ty().zero())
            }
            Opcode::LLVMPHI => Some(pointer.operands()),
            Opcode::LLVMSelect => Some(pointer.operands()[1..].to_vec()),
            _ => None,
        }
    }

    /// Those in which a root may lie.
    fn windows_of(&self, root: Value<'c>) -> impl Iterator<Item = &'a Window<'c>> + use<'a, 'c> {
        let mut symbol = root;
        while symbol.is_constant() && !symbol.is_symbol() && !symbol.operands().is_empty() {
            symbol = symbol.operands()[0];
        }
        let name = root.is_constant().then(|| stem(symbol.name().trim_end_matches(".padded")));
        let is_new = root.is_instruction()
            && (root.opcode() == Opcode::LLVMAlloca
                || root.named_callee().is_some_and(|callee| library::allocator(&callee.name()).is_some()));
        let is_plain = root.ty() == self.module.context().pointer_type();
        self.windows
            .iter()
            .filter(move |window| is_plain && !is_new && (name.is_none() || window.entry.global == name))
    }

    fn may_move(&self, pointer: Value<'c>) -> bool {
        let (mut seen, mut pending) = (FxHashSet::default(), vec![pointer]);
        while let Some(pointer) = pending.pop() {
            match self.sources(pointer) {
                _ if self.twins.contains_key(&pointer) => return true,
                Some(sources) => pending.extend(sources.into_iter().filter(|&source| seen.insert(source))),
                None if self.windows_of(pointer).next().is_some() => return true,
                None => {}
            }
        }
        false
    }

    fn twin(&mut self, pointer: Value<'c>) -> Twin<'c> {
        if let Some(&known) = self.twins.get(&pointer) {
            return known;
        }
        let has_marks = self.windows.iter().any(|window| window.entry.has_marks);
        let twin = match self.sources(pointer) {
            _ if !self.may_move(pointer) => return Twin { pointer, to_marks: self.word(0) },
            None => self.moved_root(pointer),
            Some(_) if pointer.opcode() == Opcode::LLVMPHI => {
                self.builder.position_before(pointer);
                let to_marks = if has_marks { self.builder.phi(self.word(0).ty()) } else { self.word(0) };
                let twin = Twin { pointer: self.builder.phi(pointer.ty()), to_marks };
                self.twins.insert(pointer, twin);
                // Making one may split a block, so the edges are read afterwards.
                let twins: Vec<_> = pointer.operands().into_iter().map(|source| self.twin(source)).collect();
                for (source, (_, from)) in twins.into_iter().zip(pointer.incoming()) {
                    twin.pointer.add_incoming(source.pointer, from);
                    has_marks.then(|| twin.to_marks.add_incoming(source.to_marks, from));
                }
                twin
            }
            Some(sources) => {
                let twins: Vec<_> = sources.iter().map(|&source| self.twin(source)).collect();
                if let Some(&made_meanwhile) = self.twins.get(&pointer) {
                    return made_meanwhile;
                }
                self.builder.position_before(pointer);
                let (copy, first) = (self.builder.copy(pointer), sources.len() - 1);
                twins.iter().enumerate().for_each(|(at, twin)| copy.set_operand(first + at, twin.pointer));
                let to_marks = match twins[..] {
                    [then, otherwise] if has_marks => {
                        self.builder.select(pointer.operands()[0], then.to_marks, otherwise.to_marks)
                    }
                    _ => twins[0].to_marks,
                };
                Twin { pointer: copy, to_marks }
            }
        };
        self.twins.insert(pointer, twin);
        twin
    }

    fn moved_root(&self, root: Value<'c>) -> Twin<'c> {
        let is_late = root.is_instruction() && !self.early.contains(&root.block());
        self.builder.position_before(if is_late { self.after(root) } else { self.start });
        self.windows_of(root).fold(Twin { pointer: root, to_marks: self.word(0) }, |so_far, window| {
            let (is_within, moved) = self.shifted(root, window.base, window.copy, window);
            let to_marks = match window.entry.has_marks {
                true => self.builder.select(is_within, window.to_marks, so_far.to_marks),
                false => so_far.to_marks,
            };
            Twin { pointer: self.builder.select(is_within, moved, so_far.pointer), to_marks }
        })
    }
}

/// A thread-local variable's place in the running thread, or any other's.
pub fn address_of<'c>(module: &Module<'c>, builder: &Builder<'c>, variable: Value<'c>) -> Value<'c> {
    match variable.is_thread_local() {
        true => builder.call(module.intrinsic("llvm.threadlocal.address", &[variable.ty()]), &[variable]),
        false => variable,
    }
}
