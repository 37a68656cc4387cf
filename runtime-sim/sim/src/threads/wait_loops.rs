//! Finds the loops in which a thread may be waiting for another to change memory.
//!
//! In a wait loop, whether an iteration leaves, what it writes and what it calls follow from the memory that
//! it reads and from values that the loop does not change. A value that is carried between iterations, such
//! as a count of attempts, may decide only whether the thread yields or sleeps.

use std::collections::BTreeSet;

use kerf_ir::control::{Cfg, ControlDependence, LoopForest, LoopId};
use kerf_ir::{BlockId, FuncId, InstId, Op, Operand, Program};
use rustc_hash::FxHashMap;

use super::spin::{LOCKS, TRIES};

/// Library functions that only let time pass.
const PAUSES: &str = "sched_yield thrd_yield pthread_yield sleep usleep nanosleep thrd_sleep __errno_location \
    __kmpc_flush __kmpc_global_thread_num omp_get_thread_num";
const LOCKERS: &str = "pthread_mutex_lock pthread_mutex_unlock mtx_lock mtx_unlock omp_set_lock \
    omp_unset_lock __kmpc_critical __kmpc_end_critical pthread_spin_lock pthread_spin_unlock \
    pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_rwlock_unlock";
const TRIERS: &str = "pthread_mutex_trylock pthread_spin_trylock mtx_trylock omp_test_lock";
const HARMLESS_INTRINSICS: [&str; 6] =
    ["x86.sse2.pause", "aarch64.hint", "lifetime", "assume", "threadlocal.address", "expect"];
/// Bounds the search through callees, and the size of what is worth a look.
const DEEPEST_CALL: usize = 6;
const MOST_BLOCKS: usize = 64;

pub struct WaitLoop {
    pub header: BlockId,
    pub exits: BTreeSet<BlockId>,
    pub writes: Vec<InstId>,
    /// [`LOCKS`] and [`TRIES`].
    pub uses: u64,
}

/// What an instruction, or a whole function, does that matters to a wait loop.
#[derive(Clone, Copy, Default)]
struct Effect {
    /// It is what a waiting thread does: an atomic or volatile access, a pause or a use of a lock.
    is_polling: bool,
    is_write: bool,
    uses: u64,
}

pub struct Finder<'a> {
    program: &'a Program,
    /// `None` for a function that may do anything.
    callees: FxHashMap<FuncId, Option<Effect>>,
}

impl<'a> Finder<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self { program, callees: FxHashMap::default() }
    }

    /// None of them is inside another.
    pub fn in_function(&mut self, cfg: &Cfg, loops: &LoopForest) -> Vec<WaitLoop> {
        let (mut found, mut control) = (Vec::<(LoopId, WaitLoop)>::new(), None);
        for id in loops.loops.ids().iter().rev() {
            if !found.last().is_some_and(|&(inner, _)| loops.encloses(id, inner)) {
                found
                    .extend(self.as_wait_loop(cfg, loops, id, &mut control).map(|wait_loop| (id, wait_loop)));
            }
        }
        found.into_iter().map(|(_, wait_loop)| wait_loop).collect()
    }

    fn as_wait_loop(
        &mut self,
        cfg: &Cfg,
        loops: &LoopForest,
        id: LoopId,
        control: &mut Option<ControlDependence>,
    ) -> Option<WaitLoop> {
        let (program, shape) = (self.program, &loops[id]);
        if !shape.reducible || shape.blocks.len() > MOST_BLOCKS {
            return None;
        }
        let (mut writes, mut deciding, mut uses, mut polls) = (Vec::new(), Vec::new(), 0, false);
        for inst in shape.blocks.iter().flat_map(|&block| program[block].insts) {
            let effect = self.effect(inst, 0)?;
            writes.extend(effect.is_write.then_some(inst));
            deciding.extend((effect.is_write || effect.uses != 0).then_some(inst));
            (uses, polls) = (uses | effect.uses, polls || effect.is_polling);
        }
        if !polls && !writes.is_empty() {
            return None;
        }
        deciding.extend(loops.exits(cfg, id).map(|(from, _)| program.terminator(from)));

        let control = control.get_or_insert_with(|| ControlDependence::new(cfg, loops));
        let mut seen = BTreeSet::new();
        while let Some(inst) = deciding.pop() {
            let data = &program[inst];
            if !loops.contains(id, data.block) || !seen.insert(inst) {
                continue;
            } else if data.is_phi() && data.block == shape.header {
                return None;
            }
            deciding.extend(data.operands.iter().filter_map(|operand| operand.inst()));
            deciding.extend(data.incoming().map(|(_, from)| program.terminator(from)));
            deciding.extend(control.controllers[data.block].iter().map(|by| program.terminator(by.branch)));
        }
        let exits = loops.exits(cfg, id).map(|(_, to)| to).collect();
        Some(WaitLoop { header: shape.header, exits, writes, uses })
    }

    fn effect(&mut self, inst: InstId, depth: usize) -> Option<Effect> {
        let (program, data) = (self.program, &self.program[inst]);
        let is_polling = data.flags.atomic || data.flags.volatile;
        match data.op {
            Op::Store(_) | Op::AtomicRmw | Op::CmpXchg => {
                let bytes = program.type_of(written(program, inst).1).bytes?;
                (bytes <= 16).then_some(Effect { is_polling, is_write: true, uses: 0 })
            }
            Op::Call(_) => match program.callee(inst) {
                Some(callee) => self.callee(callee, depth),
                None => program.assembly(inst).map(|_| Effect::default()),
            },
            Op::VaArg => None,
            _ => Some(Effect { is_polling, ..Effect::default() }),
        }
    }

    fn callee(&mut self, id: FuncId, depth: usize) -> Option<Effect> {
        let function = &self.program[id];
        if !function.has_body() {
            let is_in = |names: &str| names.split_whitespace().any(|name| name == function.name);
            let uses =
                [(PAUSES, 0), (LOCKERS, LOCKS), (TRIERS, TRIES)].into_iter().find(|list| is_in(list.0));
            let is_harmless = HARMLESS_INTRINSICS.iter().any(|name| function.is_intrinsic(name));
            let polling = uses.map(|(_, uses)| Effect { is_polling: true, is_write: false, uses });
            return polling.or(is_harmless.then(Effect::default));
        }
        if let Some(&known) = self.callees.get(&id) {
            return known;
        }
        // A call within itself finds this.
        self.callees.insert(id, None);
        let effect = self.body(id, depth + 1);
        self.callees.insert(id, effect);
        effect
    }

    /// A function may write only to its own frame.
    fn body(&mut self, id: FuncId, depth: usize) -> Option<Effect> {
        let program = self.program;
        if depth > DEEPEST_CALL || program[id].blocks.len() > MOST_BLOCKS {
            return None;
        }
        let is_local =
            |pointer| matches!(pointer, Operand::Inst(it) if matches!(program[it].op, Op::Alloca { .. }));
        let mut whole = Effect::default();
        for inst in program[id].insts {
            let effect = self.effect(inst, depth)?;
            if effect.is_write && !is_local(written(program, inst).0) {
                return None;
            }
            whole.is_polling |= effect.is_polling;
            whole.uses |= effect.uses;
        }
        let has_loop = || !LoopForest::new(&Cfg::new(program, id)).loops.ids().is_empty();
        (!has_loop()).then_some(whole)
    }
}

/// The pointer and the value of a store or an atomic update.
pub fn written(program: &Program, inst: InstId) -> (Operand, Operand) {
    match (&program[inst].op, &program[inst].operands[..]) {
        (Op::Store(_), &[value, pointer, ..]) | (_, &[pointer, value, ..]) => (pointer, value),
        _ => unreachable!("a write has two operands"),
    }
}
