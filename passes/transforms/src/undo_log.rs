//! `undo-log`: rare checkpoints, and before each store a note of what it overwrites.
//!
//! Undoing the notes from the last to the first and restoring the checkpoint gives the state at the checkpoint, so no
//! analysis of dependences is needed. The log is emptied by a checkpoint: when it is nearly full, and on both sides of
//! whatever writes memory in a way that cannot be noted. Within a function its cursor stays in a register.

use std::collections::BTreeSet;
use std::rc::Rc;

use kerf_ir::annotation::{DEFAULT_HOOK, LOGGED, UNDO_USED, UNREPLAYABLE, VERSION};
use kerf_ir::llvm::{Builder, Handles, Linkage, Module, Opcode, Position, Value};
use kerf_ir::memory::{Analysis, FunctionMemory, Mode};
use kerf_ir::{FuncId, InstId, Op, Predicate, Table};
use rustc_hash::FxHashSet;

use crate::edit::{calls_of, run_passes_on};
use crate::idem::{BLOCK_WRITES, Hook, drop_stale_promises, exempt_functions, is_volatile};
use crate::{Error, OptionInfo, OptionKind, Pass, PassContext, PassInfo, Place, Remark, RemarkKind, Values};

const LOG: &str = "kerf_undo_log";
/// An entry holds the old bytes at 0, their address at 8 and their number at 16.
const ENTRY_BYTES: u64 = 24;
const OLD_BYTES: u64 = 8;
const ENTRIES: u64 = 1024;
/// The entries that may be added between two tests for room.
const RESERVE: u64 = 64;
/// A longer `memcpy` or `memset` stands between checkpoints.
const MOST_PIECES: u64 = 16;

pub const UNDO_LOG: PassInfo = PassInfo {
    name: "undo-log",
    summary: "log what each store overwrites, and checkpoint when the log is full",
    options: &[OptionInfo {
        name: "hook",
        kind: OptionKind::Text { placeholder: "NAME", default: DEFAULT_HOOK },
        summary: "the function that takes a checkpoint",
    }],
    remarks: &["Logged"],
    arguments: &[(&["Logged"], &["stores", "isolated"], Values::Number)],
    place: Place::Ranked { rank: 40, undone_by_llvm: Some("move a store before its entry in the log") },
    build: |options| Ok(Rc::new(UndoLog { hook: Hook::name_in(options)? })),
};

struct UndoLog {
    hook: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    /// A write of so many bytes through the operand at this position, noted in pieces of a size.
    Logged {
        operand: usize,
        bytes: u64,
        piece: u64,
    },
    /// It runs code that logs for itself.
    Call,
    Isolated,
}

/// The functions that are `exempt` keep no log.
fn treatment(memory: &FunctionMemory, exempt: &BTreeSet<FuncId>, id: InstId) -> Option<Treatment> {
    let (program, analysis, inst) = (memory.program, memory.analysis, &memory.program[id]);
    let accesses = memory.own_accesses(id).into_iter();
    let writes = accesses
        .filter(|access| access.mode == Mode::Write)
        .any(|write| memory.off_private_stack(write).is_some());
    let logged = |operand: usize, bytes: Option<u64>, alignment_log2: u8| {
        // One access of the program's is one entry, however it is aligned.
        let largest = if inst.call().is_some() { OLD_BYTES.min(1 << alignment_log2) } else { OLD_BYTES };
        let is_plain = program.type_of(inst.operands[operand]).is_flat_pointer();
        let pieces =
            bytes.filter(|_| is_plain).map(|bytes| (bytes, largest.min(1 << bytes.trailing_zeros().min(3))));
        let pieces = pieces.filter(|(bytes, piece)| bytes / piece <= MOST_PIECES);
        pieces.map_or(Treatment::Isolated, |(bytes, piece)| Treatment::Logged { operand, bytes, piece })
    };
    let runs_exempt = || analysis.bodies(id).iter().any(|body| exempt.contains(body));
    match &inst.op {
        _ if is_volatile(program, id) || inst.flags.atomic || program.is_cut(id) => Some(Treatment::Isolated),
        Op::Store(_) => writes.then(|| logged(1, program.type_of(inst.operands[0]).bytes, 0)),
        Op::Call(call) if program.calls_intrinsic(id, &BLOCK_WRITES) => writes.then(|| {
            logged(
                0,
                program.int(inst.operands[2]).map(|bytes| bytes as u64),
                call.arguments[0].alignment_log2,
            )
        }),
        Op::Call(_) if writes || !analysis.is_replayable(id) || runs_exempt() => Some(Treatment::Isolated),
        Op::Call(_) => analysis.bodies_called(id).map(|_| Treatment::Call),
        Op::Resume => Some(Treatment::Isolated),
        _ => writes.then_some(Treatment::Isolated),
    }
}

impl Pass for UndoLog {
    fn run(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        let hook = Hook::claim(module, &self.hook, false)?;
        let (program, handles) = module.read();
        if program.reexecutes() || module.global(LOG).is_some_and(|log| !log.is_declaration()) {
            return Err(Error::Input(
                "'undo-log' cannot run on a module that has a log already, or whose cuts save nothing".into(),
            ));
        }
        let (analysis, builder) = (Analysis::without_summaries(&program), module.context().builder());
        let word = module.context().int_type(8 * program.pointer_bytes as u32);
        let log_type = module.context().int_type(64).array(ENTRIES * ENTRY_BYTES / 8);
        let [log, used] = [(LOG, log_type), (UNDO_USED, word)].map(|(name, ty)| {
            let global = module.add_global(&format!("{name}.new"), ty);
            if let Some(declared) = module.global(name) {
                declared.replace_uses_with(global);
                declared.set_name("");
            }
            global.set_name(name);
            global.set_initializer(ty.zero());
            global.set_linkage(Linkage::LLVMWeakODRLinkage);
            global.set_thread_local(true);
            global
        });
        let (exempt, mut logging) = (exempt_functions(&analysis), FxHashSet::default());
        for &function in &exempt {
            handles.functions[function].add_string_attribute(Position::Function, UNREPLAYABLE, VERSION);
        }
        for function in program.bodies().filter(|function| !exempt.contains(function)) {
            let memory = analysis.function(function);
            let logger = Logger {
                module,
                builder: &builder,
                handles: &handles,
                memory: &memory,
                hook: &hook,
                log,
                used,
            };
            let (stores, isolated) = logger.instrument(&exempt);
            let message =
                format!("{stores} stores are logged, and {isolated} operations stand between checkpoints");
            let remark =
                Remark::on_function(UNDO_LOG.name, RemarkKind::Passed, "Logged", &program, function, message);
            context.remarks.push(remark.arg("stores", stores).arg("isolated", isolated));
            logging.extend((stores > 0).then_some(handles.functions[function]));
        }
        for function in module.functions().into_iter().filter(|function| !function.is_declaration()) {
            calls_of(function).chain([function]).for_each(drop_stale_promises);
        }
        run_passes_on(module, "mem2reg", |function| logging.contains(&function))
    }

    fn symbols(&self) -> Vec<&str> {
        vec![&self.hook]
    }
}

struct Logger<'a, 'c> {
    module: &'a Module<'c>,
    builder: &'a Builder<'c>,
    handles: &'a Handles<'c>,
    memory: &'a FunctionMemory<'a>,
    hook: &'a Hook<'a, 'c>,
    log: Value<'c>,
    used: Value<'c>,
}

impl<'c> Logger<'_, 'c> {
    /// Returns how many stores are logged, and how many operations isolated.
    fn instrument(&self, exempt: &BTreeSet<FuncId>) -> (usize, usize) {
        let (program, handles, cfg) = (self.memory.program, self.handles, &self.memory.control.cfg);
        let treatments = Table::from_fn(program[self.memory.function].insts, |inst| {
            cfg.is_reachable(program[inst].block).then(|| treatment(self.memory, exempt, inst)).flatten()
        });
        let stores = treatments
            .values()
            .filter(|treatment| matches!(treatment, Some(Treatment::Logged { .. })))
            .count();
        let starts = Table::from_fn(cfg.blocks, |block| handles.blocks[block].first_insertion_point());
        let cursor = (stores > 0).then(|| {
            self.builder.position_before(starts[cfg.entry()]);
            self.builder.alloca(self.module.context().pointer_type())
        });
        self.fetch(cursor, starts[cfg.entry()]);
        // What follows a call that ends its block is done once in each successor, however control gets there.
        let arrivals = Table::from_fn(cfg.blocks, |block| {
            let ends = || cfg.predecessors[block].iter().map(|&from| treatments[program.terminator(from)]);
            [Treatment::Isolated, Treatment::Call]
                .into_iter()
                .find(|&wanted| ends().any(|end| end == Some(wanted)))
        });
        // For the end of each block, the entries that are certain to fit.
        let mut rooms = Table::filled(cfg.blocks, 0);
        for &block in &cfg.order {
            let mut room = cfg.predecessors[block].iter().map(|&from| rooms[from]).min().unwrap_or(0);
            match arrivals[block] {
                Some(Treatment::Isolated) => self.checkpoint(cursor, starts[block]),
                Some(_) => self.fetch(cursor, starts[block]),
                None => {}
            }
            let end = program.terminator(block);
            for inst in program[block].insts {
                let anchor = handles.insts[inst];
                let behind =
                    (inst != end && !program[inst].is_must_tail()).then(|| handles.insts[InstId(inst.0 + 1)]);
                match (treatments[inst], cursor) {
                    (Some(Treatment::Logged { operand, bytes, piece }), Some(cursor)) => {
                        if room < bytes / piece {
                            self.make_room(cursor, anchor);
                            room = RESERVE;
                        }
                        (0..bytes)
                            .step_by(piece as usize)
                            .for_each(|offset| self.note(cursor, inst, operand, offset, piece));
                        room -= bytes / piece;
                    }
                    (Some(Treatment::Isolated), _) => {
                        self.checkpoint(cursor, anchor);
                        behind.into_iter().for_each(|next| self.checkpoint(cursor, next));
                        room = RESERVE;
                    }
                    (Some(Treatment::Call), _) => {
                        self.publish(cursor, anchor);
                        behind.into_iter().for_each(|next| self.fetch(cursor, next));
                        room = 0;
                    }
                    _ => {}
                }
            }
            rooms[block] = room;
            let returns = matches!(program[end].op, Op::Ret)
                && !program[block].insts.iter().any(|inst| program[inst].is_must_tail());
            let is_fetched =
                cfg.successors[block].iter().any(|&next| arrivals[next] == Some(Treatment::Call));
            if returns || is_fetched && treatments[end].is_none() {
                self.publish(cursor, handles.insts[end]);
            }
        }
        (stores, treatments.values().filter(|&&treatment| treatment == Some(Treatment::Isolated)).count())
    }

    fn at(&self, pointer: Value<'c>, bytes: u64) -> Value<'c> {
        let context = self.module.context();
        self.builder.moved(pointer, context.int_type(64).int(bytes))
    }

    fn fetch(&self, cursor: Option<Value<'c>>, anchor: Value<'c>) {
        let Some(cursor) = cursor else { return };
        self.builder.position_before(anchor);
        let used = self.builder.load(self.used.symbol_type(), self.used);
        self.builder.store(self.builder.element(self.module.context().int_type(8), self.log, used), cursor);
    }

    fn publish(&self, cursor: Option<Value<'c>>, anchor: Value<'c>) {
        let Some(cursor) = cursor else { return };
        let builder = self.builder;
        builder.position_before(anchor);
        let ends = [builder.load(self.log.ty(), cursor), self.log];
        let [end, start] =
            ends.map(|pointer| builder.cast(Opcode::LLVMPtrToInt, pointer, self.used.symbol_type()));
        builder.store(builder.binary(Opcode::LLVMSub, end, start), self.used);
    }

    fn checkpoint(&self, cursor: Option<Value<'c>>, anchor: Value<'c>) {
        self.builder.position_before(anchor);
        self.builder.store(self.used.symbol_type().zero(), self.used);
        cursor.into_iter().for_each(|cursor| _ = self.builder.store(self.log, cursor));
        self.hook.call(self.module, anchor, 0);
    }

    fn make_room(&self, cursor: Value<'c>, anchor: Value<'c>) {
        self.builder.position_before(anchor);
        let (end, limit) =
            (self.builder.load(self.log.ty(), cursor), self.at(self.log, (ENTRIES - RESERVE) * ENTRY_BYTES));
        self.builder.rarely(self.builder.compare(Predicate::Ugt, end, limit), anchor, |anchor| {
            self.checkpoint(Some(cursor), anchor)
        });
    }

    fn note(&self, cursor: Value<'c>, write: InstId, operand: usize, offset: u64, bytes: u64) {
        let (builder, context, inst) = (self.builder, self.module.context(), &self.memory.program[write]);
        builder.position_before(self.handles.insts[write]);
        let (address, entry) = (
            self.at(self.handles.value(inst.operands[operand]), offset),
            builder.load(self.log.ty(), cursor),
        );
        let old = builder.load(context.int_type(8 * bytes as u32), address);
        old.aligned(if inst.call().is_some() { bytes } else { bytes.min(1 << inst.flags.alignment_log2) });
        builder.store(old, entry);
        builder.store(address, self.at(entry, OLD_BYTES));
        builder.store(context.int_type(8).int(bytes), self.at(entry, 2 * OLD_BYTES)).set_labelled_metadata(
            LOGGED,
            VERSION,
            &[],
        );
        builder.store(self.at(entry, ENTRY_BYTES), cursor);
    }
}
