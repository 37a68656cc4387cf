//! Which loops can be pipelined, and the named reasons why the others are not.

use kerf_ir::control::{Control, LoopId};
use kerf_ir::{BlockId, InstId, Op, Program};
use kerf_machine::Machine;
use kerf_machine::vliw::{Selection, selection};
use serde::Serialize;

use super::graph::MOST_OPERATIONS;

/// Many instructions become no operation, but a loop with more than this is not worth converting to find out.
const MOST_INSTRUCTIONS: usize = 3 * MOST_OPERATIONS;

#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    pub name: &'static str,
    /// The cause, and what the user could change.
    pub message: String,
}

impl Refusal {
    pub fn new(name: &'static str, message: impl Into<String>) -> Self {
        Self { name, message: message.into() }
    }

    pub fn too_large() -> Self {
        Self::new(
            "TooLarge",
            format!(
                "it has more than {MOST_OPERATIONS} operations, or too many live values; split it, or unroll it less"
            ),
        )
    }
}

/// A loop in LLVM's simplified form.
pub struct Shape {
    pub preheader: BlockId,
    pub header: BlockId,
    pub latch: BlockId,
    /// In the order of their blocks.
    pub exits: Vec<(BlockId, BlockId)>,
}

/// Whether it only tells the optimiser something, so that the pipeline can do without it.
pub fn is_hint(program: &Program, inst: InstId) -> bool {
    const HINTS: [&str; 6] =
        ["assume", "dbg", "donothing", "experimental.noalias.scope.decl", "lifetime", "prefetch"];
    program.calls_intrinsic(inst, &HINTS)
}

fn obstacle(machine: &Machine, program: &Program, id: InstId) -> Option<Refusal> {
    let inst = &program[id];
    let refuse = |name, why: &str| Some(Refusal::new(name, format!("the {} {why}", program.describe(id))));
    let fits = |ty: &kerf_ir::Type| kerf_machine::vliw::fits_register(machine, program, ty);
    match &inst.op {
        _ if is_hint(program, id) => None,
        _ if inst.flags.volatile || inst.flags.atomic => {
            refuse("Volatile", "is volatile or atomic, and must keep its place")
        }
        Op::Br => None,
        Op::Phi(_) if fits(&program[inst.ty]) => None,
        Op::Switch(_) if fits(program.type_of(inst.operands[0])) => None,
        Op::Gep(gep) if gep.scales.contains(&None) => refuse("UnsupportedOperation", "has a scalable type"),
        Op::Call(_) if id == program.terminator(inst.block) => refuse("Call", "may not return to the loop"),
        _ if selection(machine, program, id) != Selection::Other => None,
        Op::Call(_)
            if program.callee(id).is_none_or(|callee| !program[callee].name.contains(".with.overflow")) =>
        {
            refuse("Call", "is no instruction of the machine; inline it, or move it out of the loop")
        }
        Op::IndirectBr => refuse("ControlFlow", "cannot be turned into a predicate"),
        _ => refuse(
            "UnsupportedOperation",
            &format!(
                "takes a library call or more than a register; use integers of at most {} bits",
                8 * program.pointer_bytes
            ),
        ),
    }
}

impl Shape {
    pub fn new(machine: &Machine, program: &Program, control: &Control, id: LoopId) -> Result<Self, Refusal> {
        let (body, cfg) = (&control.loops[id], &control.cfg);
        let insts = || program.insts_of(&body.blocks);
        let obstacles = insts().filter_map(|inst| obstacle(machine, program, inst));
        if let Some(refusal) = obstacles.min_by_key(|refusal| refusal.name != "Call") {
            return Err(refusal);
        }
        if program[program[body.header].function].attributes.optnone {
            return Err(Refusal::new(
                "OptNone",
                "its function is not to be optimised; compile with -O1 or higher",
            ));
        }
        if insts().count() > MOST_INSTRUCTIONS {
            return Err(Refusal::too_large());
        }
        let mut exits: Vec<_> = control.loops.exits(cfg, id).collect();
        exits.sort_by_key(|&(from, to)| (cfg.rank(from), to));
        exits.dedup();
        if exits.is_empty() {
            return Err(Refusal::new("NoExit", "it never ends"));
        }
        let is_own =
            |exit: BlockId| cfg.predecessors[exit].iter().all(|&from| control.loops.contains(id, from));
        match control.preheader(program, id).filter(|_| exits.iter().all(|exit| is_own(exit.1))) {
            Some(preheader) => Ok(Self { preheader, header: body.header, latch: body.latches[0], exits }),
            None => Err(Refusal::new("ControlFlow", "it has more than one way in; remove the jump into it")),
        }
    }
}
