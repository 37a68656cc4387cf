//! Puts marked loops in the one shape that the training and the pass both start from.
//!
//! No step here changes what the program does, or depends on more than the function at hand and its markers, so a
//! file by itself comes out as it does in the linked program. Unless a step says otherwise it works with every value
//! in memory, where edges can be moved and blocks copied with nothing to repair.

mod exceptions;
mod step;
mod threading;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kerf_ir::control::Control;
use kerf_ir::llvm::{Handles, Module, PassOptions, Position, Value};
use kerf_ir::stream::{Assignment, MarkedLoop, Marker, PIN, doomed_blocks};
use kerf_ir::{BlockId, FuncId, Op, Operand, Program};

use crate::staging::outline;
use crate::{Error, PassContext};

/// A marker may be this many calls away from its loop.
const MOST_HELPERS: usize = 8;
/// LLVM's pipeline up to where it would vectorise.
const SIMPLIFY: &str = "thinlto-pre-link<O2>";
const TO_MEMORY: &str = "unreachableblockelim,reg2mem";
const TO_REGISTERS: &str = "unreachableblockelim,mem2reg,dce";
const CANONICAL: &str = "unreachableblockelim,mem2reg,dce,loop-simplify,break-crit-edges,lcssa";

/// A function with markers, in one reading of the module.
pub struct Subject<'a, 'c> {
    module: &'a Module<'c>,
    program: &'a Program,
    handles: &'a Handles<'c>,
    function: FuncId,
    control: Control,
}

pub fn marked_functions(program: &Program) -> impl Iterator<Item = FuncId> {
    program.bodies().filter(|&function| Marker::all(program, function).next().is_some())
}

pub fn has_markers(module: &Module) -> bool {
    marked_functions(&module.read().0).next().is_some()
}

/// Edits each function with markers, and then runs LLVM's `passes` on it.
fn edit(module: &Module, passes: &str, change: impl Fn(&Subject)) -> Result<(), Error> {
    let (program, handles) = module.read();
    for function in marked_functions(&program) {
        change(&Subject {
            module,
            program: &program,
            handles: &handles,
            function,
            control: Control::new(&program, function),
        });
        if !passes.is_empty() {
            module
                .run_function_passes(handles.functions[function], passes)
                .map_err(|error| Error::Bug(error.0))?;
        }
    }
    Ok(())
}

/// With `simplifies`, the code is optimised on the way. That helps a proof, and would outdate a training.
pub fn shape(module: &mut Module, context: &PassContext, simplifies: bool) -> Result<(), Error> {
    inline_helpers(module)?;
    edit(module, TO_MEMORY, |subject| {
        subject.handles.functions[subject.function].remove_attribute(Position::Function, "optnone");
        step::tag_tests(subject);
    })?;
    edit(module, TO_REGISTERS, threading::thread)?;
    validate(module)?;
    if simplifies {
        context.run_llvm(module, SIMPLIFY)?;
        edit(module, "", step::tag_tests)?;
    }
    edit(module, "lcssa", |_| {})?;
    edit(module, TO_MEMORY, step::move_to_front)?;
    edit(module, "", exceptions::catch_in_loops)?;
    edit(module, "", |subject| {
        subject.loops().iter().for_each(|marked| subject.leave_inner_loops_first(marked))
    })?;
    edit(module, CANONICAL, |subject| {
        subject.loops().iter().for_each(|marked| subject.join_by_stage(marked))
    })?;
    let ends_at_return = |subject: &Subject| simplifies && context.whole_program && subject.is_only_main();
    // Each outlining outdates the reading, and takes an exit away.
    loop {
        let changed = std::cell::Cell::new(false);
        edit(module, CANONICAL, |subject| {
            if subject.loops().iter().any(|marked| subject.outline_ending(marked, ends_at_return(subject))) {
                changed.set(true);
            }
        })?;
        if !changed.get() {
            break;
        }
    }
    erase_pins(module);
    Ok(())
}

/// A marker in a function that the loop calls counts as the caller's.
fn inline_helpers(module: &mut Module) -> Result<(), Error> {
    for _ in 0..MOST_HELPERS {
        let (program, handles) = module.read();
        let is_helper = |&function: &FuncId| {
            let loops = Control::new(&program, function).loops;
            Marker::all(&program, function)
                .all(|marker| loops.innermost(program[marker.inst].block).is_none())
        };
        let helpers: Vec<_> = marked_functions(&program).filter(is_helper).collect();
        let calls_helper = |inst| {
            program
                .callee(inst)
                .filter(|callee| helpers.contains(callee) && !helpers.contains(&program.function_of(inst)))
        };
        let mut calls: Vec<_> =
            program.insts.ids().iter().filter_map(|inst| Some((inst, calls_helper(inst)?))).collect();
        if calls.is_empty() {
            return Ok(());
        }
        calls.iter().for_each(|call| handles.insts[call.0].add_attribute(Position::Function, "alwaysinline"));
        calls.sort_by_key(|call| call.1);
        calls.dedup_by_key(|call| call.1);
        let inlined: Vec<_> = calls.iter().map(|call| program[call.1].name.clone()).collect();
        // Nothing else is to change.
        let mut others = module.functions();
        others.retain(|function| function.has_attribute(Position::Function, "alwaysinline"));
        others.iter().for_each(|function| function.remove_attribute(Position::Function, "alwaysinline"));
        module.run_passes("always-inline", PassOptions::default()).map_err(|error| Error::Bug(error.0))?;
        others.iter().for_each(|function| function.add_attribute(Position::Function, "alwaysinline"));
        erase_markers_in(module, |name| inlined.iter().any(|helper| helper == name));
    }
    Ok(())
}

fn validate(module: &Module) -> Result<(), Error> {
    let program = module.read().0;
    let check = |function| MarkedLoop::validate(&program, function, &Control::new(&program, function));
    marked_functions(&program)
        .try_for_each(check)
        .map_err(|misplaced| Error::Input(misplaced.describe(&program)))
}

pub fn erase_markers_in(module: &Module, is_wanted: impl Fn(&str) -> bool) {
    let (program, handles) = module.read();
    let markers =
        program.bodies().filter(|&id| is_wanted(&program[id].name)).flat_map(|id| Marker::all(&program, id));
    markers.for_each(|marker| handles.insts[marker.inst].erase());
}

fn erase_pins(module: &Module) {
    for pin in module.functions().into_iter().filter(|function| function.name().contains(PIN)) {
        pin.used_by().into_iter().filter(|user| user.is_call()).for_each(Value::erase);
        if !pin.is_used() {
            pin.erase_function();
        }
    }
}

impl Subject<'_, '_> {
    /// Those with one way in.
    fn loops(&self) -> Vec<MarkedLoop> {
        let mut all = MarkedLoop::all(self.program, self.function, &self.control);
        let loops = &self.control.loops;
        let ids: Vec<_> = all.iter().map(|marked| marked.id).collect();
        all.retain(|marked| {
            loops[marked.id].reducible
                && !ids.iter().any(|&id| id != marked.id && loops.encloses(id, marked.id))
        });
        all
    }

    fn is_only_main(&self) -> bool {
        let function = &self.program[self.function];
        function.name == "main"
            && self.program[function.returns].int_bits() == Some(32)
            && !self.handles.functions[self.function].is_used()
    }

    fn is_plain_branch(&self, block: BlockId) -> bool {
        matches!(self.program[self.program.terminator(block)].op, Op::Br | Op::Switch(_))
    }

    /// A way out of both loops first leaves the inner one, by a block that only seems able to stay in the outer.
    /// What the inner loop computed can then be sent once, like its other results.
    fn leave_inner_loops_first(&self, marked: &MarkedLoop) {
        let (loops, cfg, handles) = (&self.control.loops, &self.control.cfg, self.handles);
        let (context, builder) = (self.module.context(), self.module.context().builder());
        for (from, to) in BTreeSet::from_iter(loops.exits(cfg, marked.id))
            .into_iter()
            .filter(|exit| self.is_plain_branch(exit.0))
        {
            let Some(inner) = loops.outwards(loops.innermost(from)).take_while(|&id| id != marked.id).last()
            else {
                continue;
            };
            let stays = |&(from, to): &(BlockId, BlockId)| {
                loops.contains(marked.id, to) && self.is_plain_branch(from)
            };
            let Some((_, onwards)) = loops.exits(cfg, inner).find(stays) else { continue };
            let block = handles.blocks[from].split_edge(handles.blocks[to], "leave", &builder);
            let jump = block.terminator();
            builder.position_before(jump);
            builder.branch(context.int_type(1).int(1), handles.blocks[to], handles.blocks[onwards]);
            jump.erase();
        }
    }

    /// Where paths from several stages meet, as after `continue`, those of later stages meet first. A variable's
    /// phi then depends on no branch of a stage after the last that sets it. It also leaves the loop one latch.
    fn join_by_stage(&self, marked: &MarkedLoop) {
        let (program, loops, handles) = (self.program, &self.control.loops, self.handles);
        let builder = self.module.context().builder();
        for &block in &loops[marked.id].blocks {
            let mut arrivals = BTreeMap::<_, BTreeSet<BlockId>>::new();
            for &from in
                self.control.cfg.predecessors[block].iter().filter(|&&from| loops.contains(marked.id, from))
            {
                arrivals
                    .entry(Reverse(marked.passed(program, program.terminator(from))))
                    .or_default()
                    .insert(from);
            }
            let is_header = block == loops[marked.id].header;
            if arrivals.len() < 2 && !is_header
                || matches!(program[program[block].insts.first()].op, Op::LandingPad)
            {
                continue;
            }
            let (target, mut joins) = (handles.blocks[block], Vec::new());
            for sources in arrivals.values() {
                let join = handles.functions[self.function].append_block("join");
                sources.iter().for_each(|&from| handles.blocks[from].redirect(target, join));
                joins.push((join, sources));
            }
            for (at, &(join, sources)) in joins.iter().enumerate() {
                builder.position_at_end(join);
                let jump = builder.jump(joins.get(at + 1).map_or(target, |next| next.0));
                if is_header && at + 1 == joins.len() {
                    let all = arrivals.values().flatten().chain(sources);
                    all.for_each(|&from| handles.blocks[from].terminator().move_loop_hints(jump));
                }
            }
        }
    }

    /// Brings in one way out that a later stage decides on and that can only end the program. Values are in
    /// registers. Says whether there was one.
    fn outline_ending(&self, marked: &MarkedLoop, at_return: bool) -> bool {
        let (program, loops, cfg) = (self.program, &self.control.loops, &self.control.cfg);
        let (doomed, stage_of) = (
            doomed_blocks(program, self.function, cfg, at_return),
            Assignment::new(program, &self.control, marked).stage_of,
        );
        let is_wanted = |&(from, to): &(BlockId, BlockId)| {
            let stage = stage_of[&program.terminator(from)];
            // Every value of the loop that it uses comes through a phi here.
            let mut values = program[to]
                .insts
                .iter()
                .flat_map(|inst| program[inst].incoming())
                .filter(|entry| entry.1 == from);
            let is_known = |entry: (Operand, BlockId)| !matches!(entry.0, Operand::Inst(inst) if stage_of.get(&inst) > Some(&stage));
            let is_simple = matches!(program[program.terminator(from)].op, Op::Br);
            stage > 0 && doomed.contains(&to) && is_simple && values.all(is_known)
        };
        let found = loops.exits(cfg, marked.id).find(is_wanted);
        found.inspect(|&(from, to)| outline(self.module, program, self.handles, from, to)).is_some()
    }
}
