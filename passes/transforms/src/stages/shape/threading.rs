//! Gives each way out of a scope its own copy of the scope's cleanup.
//!
//! The front end sends `break`, `continue`, `return` and the end of the body through one block, which then looks up
//! where to go. The first stage's `break` would seem to be decided in the last. `a && b` is alike.

use kerf_ir::llvm::ValueMap;
use kerf_ir::stream::Marker;
use kerf_ir::{BlockId, InstId, Op, Operand};

use super::Subject;

/// The instructions that are copied for one jump.
const MOST_COPIED: usize = 400;

pub fn thread(subject: &Subject) {
    let (program, handles, builder) = (subject.program, subject.handles, subject.module.context().builder());
    let is_register = |local: Operand| {
        let only_holds = |inst: InstId| match (&program[inst].op, &program[inst].operands[..]) {
            (Op::Load(_), _) => !program[inst].flags.volatile,
            (Op::Store(_), [stored, _]) => *stored != local,
            _ => false,
        };
        let mut users =
            program[subject.function].insts.iter().filter(|&inst| program[inst].operands.contains(&local));
        matches!(local, Operand::Inst(inst) if matches!(program[inst].op, Op::Alloca { .. }))
            && users.all(only_holds)
    };
    for &block in &subject.control.cfg.order {
        let [next] = program[block].successors[..] else { continue };
        let stores = program[block].insts.iter().filter(|&inst| matches!(program[inst].op, Op::Store(_)));
        let stores: Vec<_> =
            stores.map(|inst| (program[inst].operands[1], program.int(program[inst].operands[0]))).collect();
        let last_constants =
            (0..stores.len()).filter(|&at| stores[at + 1..].iter().all(|later| later.0 != stores[at].0));
        let mut paths = last_constants
            .filter_map(|at| Some((stores[at].0, subject.path(next, stores[at].0, stores[at].1?)?)));
        let Some((_, (blocks, target))) =
            paths.find(|path| subject.is_plain_branch(block) && is_register(path.0))
        else {
            continue;
        };
        let (copy, mut map) =
            (handles.functions[subject.function].append_block("cleanup"), ValueMap::default());
        builder.position_at_end(copy);
        for inst in blocks.iter().flat_map(|&block| {
            program[block].insts.iter().filter(move |&inst| inst != program.terminator(block))
        }) {
            builder.clone_instruction(handles.insts[inst], &mut map);
        }
        let jump = builder.jump(handles.blocks[target]);
        handles.blocks[block].redirect(handles.blocks[next], copy);
        if subject.control.loops.headed_by(target).is_some() {
            handles.blocks[blocks[blocks.len() - 1]].terminator().move_loop_hints(jump);
        }
    }
}

impl Subject<'_, '_> {
    /// The blocks that run from `block` on if `local` holds `value`, up to the last branch that this decides, and
    /// where that leads.
    fn path(&self, mut block: BlockId, local: Operand, value: i64) -> Option<(Vec<BlockId>, BlockId)> {
        let (program, mut blocks, mut found, mut size) = (self.program, Vec::new(), None, 0);
        loop {
            let is_obstacle = |inst: InstId| {
                let overwrites =
                    matches!(program[inst].op, Op::Store(_)) && program[inst].operands[1] == local;
                overwrites
                    || Marker::at(program, inst).is_some()
                    || matches!(program[inst].op, Op::Alloca { .. })
            };
            size += program[block].insts.len();
            if size > MOST_COPIED
                || self.control.loops.headed_by(block).is_some()
                || program[block].insts.iter().any(is_obstacle)
            {
                return found;
            }
            blocks.push(block);
            let (end, successors) = (&program[program.terminator(block)], &program[block].successors);
            let is_decided = matches!(end.operands[..], [Operand::Inst(load)]
                if matches!(program[load].op, Op::Load(_)) && program[load].operands[0] == local && program[load].block == block);
            block = match &end.op {
                Op::Br if end.operands.is_empty() => successors[0],
                Op::Br if is_decided => successors[usize::from(value == 0)],
                Op::Switch(cases) if is_decided => {
                    successors[cases
                        .iter()
                        .position(|&case| program.int(case) == Some(value))
                        .map_or(0, |at| at + 1)]
                }
                _ => return found,
            };
            if is_decided {
                found = Some((blocks.clone(), block));
            }
        }
    }
}
