//! Allocation wrappers: functions such as `xmalloc`, each call of which deserves an object of its own.
//!
//! A wrapper returns null or the very pointer that an allocator gave it, and has at most tested it, cleared
//! the memory or freed it. So the memory holds no pointer, and nothing else points to it.
//! One that may also return other pointers, such as into an arena, still gets an object for each call.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Behaviour;
use crate::{ConstantKind, FuncId, Op, Operand, Program, Table};

const LARGEST_WRAPPER: usize = 256;
const DEEPEST_NESTING: usize = 6;

/// Marks the wrappers among the `allocators`. Returns those that may also return other values, with them.
pub(super) fn find_wrappers(
    program: &Program,
    behaviours: &Table<FuncId, Behaviour>,
    allocators: &mut Table<FuncId, bool>,
) -> FxHashMap<FuncId, Vec<Operand>> {
    let eligible = |&id: &FuncId| {
        let function = &program[id];
        matches!(behaviours[id], Behaviour::Body)
            && program[function.returns].is_pointer()
            && function.insts.len() <= LARGEST_WRAPPER
    };
    let mut candidates: Vec<_> = program.bodies().filter(eligible).collect();
    for _ in 0..DEEPEST_NESTING {
        let found: Vec<_> = candidates
            .extract_if(.., |id| {
                other_results(program, *id, behaviours, allocators).is_some_and(|others| others.is_empty())
            })
            .collect();
        if found.is_empty() {
            break;
        }
        found.into_iter().for_each(|id| allocators[id] = true);
    }
    candidates
        .into_iter()
        .filter_map(|id| Some((id, other_results(program, id, behaviours, allocators)?)))
        .collect()
}

/// What the function returns besides new memory and null; `None` if it is no wrapper.
fn other_results(
    program: &Program,
    function: FuncId,
    behaviours: &Table<FuncId, Behaviour>,
    allocators: &Table<FuncId, bool>,
) -> Option<Vec<Operand>> {
    let insts = program[function].insts;
    let returns = insts.iter().filter(|&inst| matches!(program[inst].op, Op::Ret));
    let mut pending: Vec<_> = returns.map(|inst| program[inst].operands[0]).collect();
    let (mut fresh, mut others, mut allocates) = (FxHashSet::default(), Vec::new(), false);
    while let Some(value) = pending.pop() {
        match value {
            Operand::Inst(_) if fresh.contains(&value) => continue,
            Operand::Inst(inst) => match program[inst].op {
                Op::Phi(_) => pending.extend(&program[inst].operands),
                Op::Select => pending.extend(&program[inst].operands[1..]),
                _ if program.callee(inst).is_some_and(|callee| allocators[callee]) => allocates = true,
                _ => {
                    others.push(value);
                    continue;
                }
            },
            _ if matches!(program.constant(value), Some(ConstantKind::Zero | ConstantKind::Undefined)) => {
                continue;
            }
            _ => {
                others.push(value);
                continue;
            }
        }
        fresh.insert(value);
    }
    let harmless = |inst: crate::InstId| match program[inst].op {
        Op::Ret | Op::ICmp(_) => true,
        Op::Phi(_) | Op::Select => fresh.contains(&Operand::Inst(inst)),
        _ => program.callee(inst).is_some_and(|callee| {
            let name = &program[callee].name;
            let clears = program[callee].is_intrinsic("memset") || name == "free";
            matches!(behaviours[callee], Behaviour::Inert)
                || clears && matches!(behaviours[callee], Behaviour::Library(_))
        }),
    };
    let mut users =
        insts.iter().filter(|&inst| program[inst].operands.iter().any(|operand| fresh.contains(operand)));
    (allocates && users.all(harmless)).then_some(others)
}
