//! OpenMP's constructs, read back from the calls of its runtime.

use std::collections::BTreeSet;

use kerf_ir::control::LoopId;
use kerf_ir::llvm::Handles;
use kerf_ir::{ConstantKind, Definition, FuncId, InstId, MemoryEffects, Op, Operand, Program};

use super::Code;
use crate::reduce::linkage::is_inline;
use crate::walks::reachable;

/// The functions that the runtime runs on several threads.
#[derive(Default)]
pub struct Regions {
    /// Each call that begins a parallel region, with the region's function.
    pub forks: Vec<(InstId, FuncId)>,
    /// The entries of tasks and of teams.
    pub others: BTreeSet<FuncId>,
    /// The entries of threads that are not OpenMP's, each with the call that stands for its start.
    pub threads: Vec<(InstId, FuncId)>,
    /// What runs within a construct with `reduction(task, ...)`.
    pub under_task_modifier: BTreeSet<FuncId>,
    /// The bodies of task loops.
    task_loops: BTreeSet<FuncId>,
    /// A source location to give the runtime.
    pub ident: Option<Operand>,
}

/// Calls that touch no memory of the program's but what they are given.
pub fn is_modest(name: &str) -> bool {
    const FAMILIES: [&str; 24] = [
        "__kmpc_barrier",
        "__kmpc_critical",
        "__kmpc_dispatch_",
        "__kmpc_end_critical",
        "__kmpc_end_masked",
        "__kmpc_end_master",
        "__kmpc_end_ordered",
        "__kmpc_end_serialized_parallel",
        "__kmpc_end_single",
        "__kmpc_flush",
        "__kmpc_for_static_",
        "__kmpc_global_thread_num",
        "__kmpc_masked",
        "__kmpc_master",
        "__kmpc_ordered",
        "__kmpc_push_",
        "__kmpc_serialized_parallel",
        "__kmpc_single",
        "omp_get_",
        "omp_in_",
        "omp_set_",
        "omp_unset_",
        "__ubsan_handle_",
        "llvm.instrprof.",
    ];
    FAMILIES.iter().any(|family| name.starts_with(family))
}

impl Regions {
    /// Finds the regions, and changes `program` into what the dependence analysis is to see.
    ///
    /// A fork becomes a call of its region, and the runtime's other calls touch only their arguments: the plan
    /// itself heeds what they let other threads do. Type tags go, which `-O0` lacks. The body of an inline
    /// function counts, since every copy of it means the same.
    pub fn see_through(program: &mut Program, handles: &Handles) -> Self {
        let (mut regions, mut modified) = (Self::default(), Vec::new());
        for inst in program.insts.ids() {
            let (name, arguments) = (program.callee_name(inst), program[inst].arguments());
            let function = |at: usize| match arguments.get(at) {
                Some(&Operand::Function(function)) if program[function].has_body() => Some(function),
                _ => None,
            };
            match name {
                "__kmpc_fork_call" => {
                    let fits = |&region: &FuncId| program[region].params.len() + 1 == arguments.len();
                    regions.forks.extend(function(2).filter(fits).map(|region| (inst, region)));
                }
                "__kmpc_fork_teams" => regions.others.extend(function(2)),
                "__kmpc_omp_task_alloc" => regions.others.extend(function(5)),
                "pthread_create" => regions.threads.extend(function(2).map(|entry| (inst, entry))),
                "thrd_create" => regions.threads.extend(function(1).map(|entry| (inst, entry))),
                "__kmpc_taskred_modifier_init" => modified.push(program.function_of(inst)),
                "__kmpc_taskloop" | "__kmpc_taskloop_5" => {
                    regions.task_loops.extend(task_bodies(program, arguments))
                }
                _ => {}
            }
            if name.starts_with("__kmpc_") && matches!(arguments.first(), Some(Operand::Global(_))) {
                regions.ident = regions.ident.or(arguments.first().copied());
            }
            let is_modest = is_modest(name);
            match &mut program.insts[inst].op {
                Op::Load(tags) | Op::Store(tags) => tags.tbaa = None,
                Op::Call(call) if is_modest => {
                    call.attributes.memory = MemoryEffects::ARGUMENTS;
                    call.arguments.iter_mut().for_each(|argument| argument.no_capture = true);
                }
                _ => {}
            }
        }
        regions.under_task_modifier = reachable(modified, |function| {
            let operands = program[function].insts.iter().flat_map(|inst| &program[inst].operands);
            operands.filter_map(|&operand| match operand {
                Operand::Function(named) if program[named].has_body() => Some(named),
                _ => None,
            })
        });
        for entry in program.bodies().filter(|&id| is_standard_thread(&program[id].name)) {
            let call = program[entry].insts.iter().find(|&inst| program[inst].call().is_some());
            regions.threads.extend(call.map(|call| (call, entry)));
        }
        for &(fork, region) in &regions.forks {
            let fork = &mut program.insts[fork];
            let Op::Call(call) = &mut fork.op else { unreachable!("it has arguments") };
            // The ident stands in for the region's two pointers to thread numbers.
            let (ident, count) = (fork.operands[0], call.arguments.len());
            let captures = fork.operands[3..count].to_vec();
            fork.operands =
                [ident, ident].into_iter().chain(captures).chain([Operand::Function(region)]).collect();
            call.arguments = vec![Default::default(); count - 1];
            call.fixed_arguments = count - 1;
        }
        for (id, function) in handles.functions.iter() {
            if is_inline(*function) && program[id].has_body() {
                program.functions[id].definition = Definition::Exact;
            }
        }
        regions
    }

    pub fn is_region(&self, function: FuncId) -> bool {
        self.forks.iter().any(|fork| fork.1 == function)
    }

    pub fn is_fork(&self, inst: InstId) -> bool {
        self.forks.binary_search_by_key(&inst, |fork| fork.0).is_ok()
    }
}

/// Whether libstdc++ or libc++ starts a `std::thread` with this function.
fn is_standard_thread(name: &str) -> bool {
    name.starts_with("_ZNSt6thread11_State_impl") && name.ends_with("6_M_runEv")
        || name.starts_with("_ZNSt3__114__thread_proxy")
}

pub fn is_task_body(name: &str) -> bool {
    name.starts_with(".omp_outlined.")
}

/// Whether a function is the operation of a declared reduction.
pub fn is_combiner(name: &str) -> bool {
    name.starts_with(".omp_combiner.")
}

pub fn is_clause_lock(program: &Program, enter: InstId) -> bool {
    matches!(program[enter].arguments().get(2), Some(&Operand::Global(name)) if program[name].name.ends_with("_.reduction.var"))
}

/// The function to which a task's entry passes the work, and the entry.
pub fn task_bodies(program: &Program, arguments: &[Operand]) -> Vec<FuncId> {
    let Some(&Operand::Inst(task)) = arguments.get(2) else { return Vec::new() };
    let Some(&Operand::Function(entry)) = program[task].arguments().get(5) else { return Vec::new() };
    let called = program[entry].insts.iter().filter_map(|inst| program.callee(inst));
    called.filter(|&callee| is_task_body(&program[callee].name)).chain([entry]).collect()
}

/// How a thread learns which iterations are its own.
#[derive(Clone, Copy, Debug)]
pub enum Dealing {
    /// From this call, once. Its chunks then follow at a fixed stride.
    Static { init: InstId, is_chunked: bool },
    /// From `next`, for each chunk.
    Dynamic { init: InstId, next: InstId },
    /// In some other way.
    Unknown,
}

/// A loop whose iterations the threads share, with the loop over its chunks if there is one.
#[derive(Clone, Copy, Debug)]
pub struct Worksharing {
    pub id: LoopId,
    pub dealing: Dealing,
    /// It only chooses among `omp section`s.
    pub is_sections: bool,
}

/// Code that runs under a lock.
#[derive(Debug)]
pub struct Section {
    pub enter: InstId,
    pub leaves: Vec<InstId>,
    pub inside: BTreeSet<InstId>,
    /// It folds the variables of a reduction clause.
    pub is_clause: bool,
}

pub struct Constructs {
    pub loops: Vec<Worksharing>,
    pub sections: Vec<Section>,
    /// What one thread runs for the team.
    once: BTreeSet<InstId>,
    pub ordered: BTreeSet<InstId>,
    /// Threads may leave a construct without passing its end.
    pub cancels: Option<InstId>,
}

pub const LOCKS: [(&str, &str); 8] = [
    ("__kmpc_critical", "__kmpc_end_critical"),
    ("omp_set_lock", "omp_unset_lock"),
    ("omp_set_nest_lock", "omp_unset_nest_lock"),
    ("pthread_mutex_lock", "pthread_mutex_unlock"),
    ("pthread_spin_lock", "pthread_spin_unlock"),
    ("pthread_rwlock_wrlock", "pthread_rwlock_unlock"),
    ("mtx_lock", "mtx_unlock"),
    ("mtx_timedlock", "mtx_unlock"),
];

impl Constructs {
    pub fn new(code: &Code, regions: &Regions) -> Self {
        let program = code.program;
        let calls =
            |family: &'static str| code.insts().filter(move |&inst| code.callee(inst).starts_with(family));
        let until =
            |start: InstId, end: &str| code.reach([start], |inst| !code.callee(inst).starts_with(end));
        let mut constructs = Self {
            loops: worksharing_loops(code, regions),
            sections: Vec::new(),
            once: BTreeSet::new(),
            ordered: calls("__kmpc_ordered").flat_map(|start| until(start, "__kmpc_end_ordered")).collect(),
            cancels: calls("__kmpc_cancel").next(),
        };
        for (lock, unlock) in LOCKS {
            for enter in calls(lock) {
                let name = |call: InstId| program[call].arguments().get(2).copied();
                let is_leave = |inst| code.callee(inst).starts_with(unlock) && name(inst) == name(enter);
                let inside = code.reach([enter], |inst| !is_leave(inst));
                let leaves = inside.iter().copied().filter(|&inst| is_leave(inst)).collect();
                let is_clause = is_clause_lock(program, enter);
                constructs.sections.push(Section { enter, leaves, inside, is_clause });
            }
        }
        for (start, end) in [
            ("__kmpc_single", "__kmpc_end_single"),
            ("__kmpc_master", "__kmpc_end_master"),
            ("__kmpc_masked", "__kmpc_end_masked"),
        ] {
            // The other threads branch round the end.
            for end in calls(end) {
                let inside = code.reach_back([end], |inst| code.callee(inst) != start);
                let begins =
                    inside.iter().find(|&&inst| code.callee(inst) == start).map(|&inst| program[inst].block);
                constructs
                    .once
                    .extend(inside.into_iter().filter(|&inst| Some(program[inst].block) != begins));
            }
        }
        constructs
    }

    /// The worksharing loop that holds an instruction.
    pub fn loop_around(&self, code: &Code, inst: InstId) -> Option<&Worksharing> {
        self.loops.iter().find(|shared| code.in_loop(shared.id, inst))
    }

    /// Whether the loop is or holds a worksharing loop, so that what it carries belongs to one thread.
    pub fn is_shared(&self, code: &Code, id: LoopId) -> bool {
        self.loops.iter().any(|shared| code.control.loops.encloses(id, shared.id))
    }

    /// Whether the team runs an instruction as often as one thread would.
    pub fn is_divided(&self, code: &Code, inst: InstId) -> bool {
        self.once.contains(&inst) || self.loop_around(code, inst).is_some()
    }

    pub fn section_around(&self, inst: InstId) -> Option<&Section> {
        self.sections.iter().find(|section| section.inside.contains(&inst))
    }
}

fn worksharing_loops(code: &Code, regions: &Regions) -> Vec<Worksharing> {
    /// The flag of an ident, and the schedules without and with chunks.
    const SECTIONS: i64 = 0x400;
    const UNCHUNKED: i64 = 34;
    let (program, forest) = (code.program, &code.control.loops);
    let mut found = Vec::new();
    let mut add = |inside: &BTreeSet<InstId>, dealing, is_sections| {
        let is_inside = |id| inside.contains(&code.header(id));
        let outermost =
            forest.loops.iter().filter(|&(id, shape)| is_inside(id) && !shape.parent.is_some_and(is_inside));
        found.extend(outermost.map(|(id, _)| Worksharing { id, dealing, is_sections }));
    };
    if regions.task_loops.contains(&code.id) {
        add(&code.insts().collect(), Dealing::Unknown, false);
    }
    for init in code.insts() {
        let (name, arguments) = (code.callee(init), program[init].arguments());
        if name.starts_with("__kmpc_for_static_init_") && arguments.len() == 9 {
            let is_chunked = program.int(arguments[2]).is_none_or(|kind| kind & 0xffff != UNCHUNKED);
            let inside = code.reach([init], |inst| code.callee(inst) != "__kmpc_for_static_fini");
            add(
                &inside,
                Dealing::Static { init, is_chunked },
                ident_flags(program, arguments[0]) & SECTIONS != 0,
            );
        } else if name.starts_with("__kmpc_dispatch_init_") && arguments.len() == 7 {
            let is_next = |inst| {
                code.callee(inst).starts_with("__kmpc_dispatch_next_") && program[inst].arguments().len() == 6
            };
            let after = code.reach([init], |inst| !code.callee(inst).starts_with("__kmpc_dispatch_init_"));
            for next in after.into_iter().filter(|&inst| is_next(inst)) {
                let chunks = code.loops_around(next).take_while(|&id| !code.in_loop(id, init)).last();
                add(
                    &chunks.map(|id| code.header(id)).into_iter().collect(),
                    Dealing::Dynamic { init, next },
                    false,
                );
            }
        }
    }
    found
}

fn ident_flags(program: &Program, ident: Operand) -> i64 {
    let Operand::Global(ident) = ident else { return 0 };
    match program[ident].initializer.and_then(|fields| program.constant(fields)) {
        Some(ConstantKind::Aggregate(fields)) => {
            fields.get(1).and_then(|flags| program.int(flags.1)).unwrap_or(0)
        }
        _ => 0,
    }
}
