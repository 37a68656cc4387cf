//! The code that threads run one at a time, in an order that nothing fixes.

use std::collections::{BTreeMap, BTreeSet};

use kerf_ir::llvm::Handles;
use kerf_ir::{FuncId, InstId, Op, Program};

use super::Code;
use super::openmp::{LOCKS, is_clause_lock, task_bodies};

/// These may fail, so they begin a turn and change no count of locks.
const ATTEMPTS: [&str; 5] =
    ["omp_test_lock", "omp_test_nest_lock", "pthread_mutex_trylock", "pthread_spin_trylock", "mtx_trylock"];
const MOST_WRAPPERS: usize = 16;
const MOST_HELD: i8 = 4;

/// What one function runs under a lock, which a callee may have taken, or as a mutually exclusive task.
pub struct Turn {
    pub function: FuncId,
    pub enter: InstId,
    pub inside: BTreeSet<InstId>,
    pub is_clause: bool,
}

pub fn turns(program: &Program, handles: &Handles) -> Vec<Turn> {
    let (mut codes, mut turns) = (BTreeMap::new(), Vec::new());
    // By how much a call changes the number of locks that its thread holds.
    let primitive = |(id, function): (FuncId, &kerf_ir::Function)| {
        let is = |family| function.name.starts_with(family);
        let step =
            LOCKS.iter().find_map(|&(lock, unlock)| is(lock).then_some(1).or(is(unlock).then_some(-1)));
        Some((id, step.or(ATTEMPTS.into_iter().any(is).then_some(0))?))
    };
    let primitives: BTreeMap<_, i8> = program.functions.iter().filter_map(primitive).collect();
    let mut steps = primitives.clone();
    for _ in (0..MOST_WRAPPERS).filter(|_| !primitives.is_empty()) {
        let step = |inst| steps.get(&program.callee(inst)?).copied();
        let mut next = primitives.clone();
        turns.clear();
        for function in
            program.bodies().filter(|&id| program[id].insts.iter().any(|inst| step(inst).is_some()))
        {
            let code = &*codes.entry(function).or_insert_with(|| Code::new(program, handles, function));
            let releases = |&inst: &InstId| step(inst) == Some(-1);
            if code.reach_from(code.insts().take(1), |inst| step(inst).is_none()).iter().any(releases) {
                next.insert(function, -1);
            }
            for enter in code.insts().filter(|&inst| step(inst).is_some_and(|step| step >= 0)) {
                let inside = held(code, enter, |inst| step(inst).unwrap_or(0));
                if inside.iter().any(|&inst| matches!(program[inst].op, Op::Ret))
                    && !inside.iter().any(releases)
                {
                    next.insert(function, step(enter).unwrap_or(0));
                }
                turns.push(Turn { function, enter, inside, is_clause: is_clause_lock(program, enter) });
            }
        }
        if std::mem::replace(&mut steps, next) == steps {
            break;
        }
    }
    for call in
        program.insts.ids().iter().filter(|&inst| program.callee_name(inst) == "__kmpc_omp_task_with_deps")
    {
        let caller = program.function_of(call);
        if is_exclusive(codes.entry(caller).or_insert_with(|| Code::new(program, handles, caller)), call) {
            // The entry comes last, and calls the rest.
            turns.extend(task_bodies(program, program[call].arguments()).first().map(|&function| Turn {
                function,
                enter: call,
                inside: program[function].insts.iter().collect(),
                is_clause: false,
            }));
        }
    }
    turns
}

/// What can run from `enter` until its lock is released.
fn held(code: &Code, enter: InstId, step: impl Fn(InstId) -> i8) -> BTreeSet<InstId> {
    let (mut inside, mut seen, mut pending) = (BTreeSet::new(), BTreeSet::new(), vec![(enter, 1)]);
    while let Some((after, count)) = pending.pop() {
        let reached = code.reach([after], |inst| step(inst) == 0);
        let edges = reached.iter().filter(|&&inst| step(inst) != 0).map(|&inst| (inst, count + step(inst)));
        pending.extend(edges.filter(|edge| (1..=MOST_HELD).contains(&edge.1) && seen.insert(*edge)));
        inside.extend(reached);
    }
    inside
}

/// Whether a task has a `mutexinoutset` dependence.
fn is_exclusive(code: &Code, call: InstId) -> bool {
    /// The size of libomp's `kmp_depend_info_t`, where it has its flags, and the one in question.
    const ITEM_BYTES: i64 = 24;
    const FLAGS: i64 = 16;
    const MUTEX: i64 = 4;
    let program = code.program;
    let Some(&items) = program[call].arguments().get(4) else { return false };
    code.insts().filter(|&inst| matches!(program[inst].op, Op::Store(_))).any(|store| {
        let address = code.address(program[store].operands[1]);
        address.base == code.address(items).base
            && address.offset % ITEM_BYTES == FLAGS
            && program.int(program[store].operands[0]) == Some(MUTEX)
    })
}
