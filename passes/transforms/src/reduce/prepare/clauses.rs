//! Opens reduction clauses: each thread folds its private copies into the originals, in a critical section.
//!
//! That is one of libomp's own three methods, so it is right for every variable of the clause. It leaves one
//! fold for each variable and no pointer to a private copy, so the copies can go into registers.

use kerf_ir::llvm::Module;
use kerf_ir::{BlockId, InstId, Op, Operand, Predicate};

use super::Names;
use crate::edit::call_by_name;
use crate::reduce::operations::rounds;
use crate::reduce::survey::Code;

const REDUCE: [&str; 2] = ["__kmpc_reduce", "__kmpc_reduce_nowait"];

pub fn has_clauses(module: &Module) -> bool {
    REDUCE.iter().any(|name| module.function(name).is_some())
}

/// Opens the clauses that reduce reals, and returns their functions.
pub fn open(module: &Module, names: &Names, except: &Names) -> Names {
    if !has_clauses(module) {
        return Names::new();
    }
    let ((program, handles), builder) = (module.read(), module.context().builder());
    // The initial threads of teams reduce across teams, where no critical section reaches.
    let leagues = program.insts.iter().filter(|&(inst, _)| program.callee_name(inst) == "__kmpc_fork_teams");
    let leagues: Vec<_> = leagues.filter_map(|(_, call)| call.arguments().get(2).copied()).collect();
    let mut opened = Names::new();
    for id in program
        .bodies()
        .filter(|&id| names.contains(&program[id].name) && !except.contains(&program[id].name))
    {
        if leagues.contains(&Operand::Function(id)) {
            continue;
        }
        let code = Code::new(&program, &handles, id);
        let is_reduce =
            |inst: InstId| REDUCE.contains(&code.callee(inst)) && program[inst].arguments().len() == 7;
        let is_end = |inst| code.callee(inst).starts_with("__kmpc_end_reduce");
        let mut sites = Vec::new();
        for site in
            code.insts().filter(|&inst| is_reduce(inst) && program.terminator(program[inst].block) != inst)
        {
            // The call returns 1 to a thread that is to fold without atomics.
            let Some(first) = folding_block(&code, site) else { continue };
            let inside = code.reach_from([program[first].insts.first()], |inst| !is_end(inst));
            if inside.iter().any(|&inst| rounds(handles.insts[inst]))
                || code.chooses_by_reals(&inside).is_some()
            {
                sites.push((site, inside.into_iter().filter(|&inst| is_end(inst)).collect::<Vec<_>>()));
            }
        }
        for (site, ends) in &sites {
            let (site, arguments) = (handles.insts[*site], handles.insts[*site].operands());
            let lock = [arguments[0], arguments[1], arguments[6]];
            let ends = ends.iter().map(|&end| (handles.insts[end], "__kmpc_end_critical"));
            site.replace_uses_with(site.ty().int(1));
            for (call, name) in ends.chain([(site, "__kmpc_critical")]) {
                builder.position_before(call);
                call_by_name(module, &builder, name, module.context().void_type(), &lock);
                call.erase();
            }
        }
        if !sites.is_empty() {
            opened.insert(program[id].name.clone());
        }
    }
    opened
}

fn folding_block(code: &Code, site: InstId) -> Option<BlockId> {
    let (program, is_one) = (code.program, |value| code.program.int(value) == Some(1));
    code.users(site).iter().find_map(|&user| match &program[user].op {
        Op::Switch(cases) => {
            Some(program[program[user].block].successors[1 + cases.iter().position(|&case| is_one(case))?])
        }
        Op::ICmp(predicate @ (Predicate::Eq | Predicate::Ne)) if is_one(program[user].operands[1]) => {
            let &branch = code.users(user).iter().find(|&&branch| matches!(program[branch].op, Op::Br))?;
            Some(program[program[branch].block].successors[usize::from(*predicate == Predicate::Ne)])
        }
        _ => None,
    })
}
