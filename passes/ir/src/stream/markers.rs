//! The markers of kerf.h, and the stages into which they cut a loop.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::control::{Control, LoopId};
use crate::{BlockId, FuncId, InstId, Op, Operand, Program};

/// The function that a marker calls so that the optimiser makes no copies of it.
pub const PIN: &str = "kerf_stage_pin";
/// With the code before the first and a stage to close the loop, a set of stages fits 16 bits.
pub const MOST_MARKERS: usize = 14;

#[derive(Clone, Copy, Debug)]
pub struct Marker {
    pub inst: InstId,
    pub parallel: bool,
    pub line: u32,
}

/// A marker that cannot work.
pub struct Misplaced {
    pub marker: Marker,
    pub cause: String,
}

pub struct MarkedLoop {
    pub function: FuncId,
    pub id: LoopId,
    /// In the order in which an iteration passes them.
    pub markers: Vec<Marker>,
    /// For each stage, whether it is to be replicated. The first and the last never are.
    pub parallel: Vec<bool>,
    /// The stage of the first marker: 1 if the code before it is a stage of its own.
    first: usize,
    /// The most markers that an iteration may have passed when it enters each block.
    passed: FxHashMap<BlockId, usize>,
}

impl Marker {
    pub fn at(program: &Program, inst: InstId) -> Option<Self> {
        let (kind, line) = program.assembly(inst)?.strip_prefix("# kerf.")?.split_once(' ')?;
        let parallel = ["stage", "parallel_stage"].iter().position(|&name| name == kind)? == 1;
        Some(Self { inst, parallel, line: line.parse().ok()? })
    }

    pub fn all(program: &Program, function: FuncId) -> impl Iterator<Item = Self> {
        program[function].insts.iter().filter_map(|inst| Self::at(program, inst))
    }

    pub fn place(self, program: &Program) -> String {
        program[self.inst].location.map_or(format!("line {}", self.line), |at| program.show_location(at))
    }

    fn misplaced(self, cause: impl Into<String>) -> Misplaced {
        Misplaced { marker: self, cause: cause.into() }
    }
}

impl Misplaced {
    pub fn describe(&self, program: &Program) -> String {
        let name = if self.marker.parallel { "KERF_PARALLEL_STAGE" } else { "KERF_STAGE" };
        let function = &program[program.function_of(self.marker.inst)].name;
        format!("{}: in {function}: {name}() {}", self.marker.place(program), self.cause)
    }
}

impl MarkedLoop {
    /// The function's marked loops, by the lines of their markers. Markers outside any are left out.
    pub fn all(program: &Program, function: FuncId, control: &Control) -> Vec<Self> {
        let mut found = Vec::<(LoopId, Vec<Marker>)>::new();
        for &block in &control.cfg.order {
            let markers = program[block].insts.iter().filter_map(|inst| Marker::at(program, inst));
            for (id, marker) in markers.filter_map(|marker| Some((control.loops.innermost(block)?, marker))) {
                match found.iter_mut().find(|known| known.0 == id) {
                    Some(known) => known.1.push(marker),
                    None => found.push((id, vec![marker])),
                }
            }
        }
        found.sort_by_key(|(_, markers)| markers[0].line);
        found.into_iter().map(|(id, markers)| Self::new(program, control, function, id, markers)).collect()
    }

    fn new(program: &Program, control: &Control, function: FuncId, id: LoopId, markers: Vec<Marker>) -> Self {
        let mut marked =
            Self { function, id, markers, parallel: Vec::new(), first: 0, passed: FxHashMap::default() };
        for &block in &control.loops[id].blocks {
            let earlier =
                control.cfg.predecessors[block].iter().filter(|from| marked.passed.contains_key(from));
            let most = earlier.map(|&from| marked.passed(program, program.terminator(from))).max();
            marked.passed.insert(block, most.unwrap_or(0));
        }
        let works = |inst: InstId| marked.passed(program, inst) == 0 && has_effect(program, inst);
        let has_head = marked.markers[0].parallel || marked.insts(program, control).any(works);
        marked.first = has_head.into();
        marked.parallel.extend(has_head.then_some(false));
        marked.parallel.extend(marked.markers.iter().map(|marker| marker.parallel));
        marked.parallel.extend((marked.parallel.last() == Some(&true)).then_some(false));
        marked
    }

    pub fn insts<'a>(
        &self,
        program: &'a Program,
        control: &'a Control,
    ) -> impl Iterator<Item = InstId> + use<'a> {
        program.insts_of(&control.loops[self.id].blocks)
    }

    /// The most markers that an iteration may have passed once it has run an instruction of the loop.
    pub fn passed(&self, program: &Program, inst: InstId) -> usize {
        let block = program[inst].block;
        let is_before = |marker: &Marker| program[marker.inst].block == block && marker.inst <= inst;
        self.markers.iter().rposition(is_before).map_or(self.passed[&block], |last| last + 1)
    }

    /// The stage in whose part of the loop an instruction stands.
    pub fn position(&self, program: &Program, inst: InstId) -> usize {
        (self.passed(program, inst) + self.first).saturating_sub(1)
    }

    /// The marker that begins a stage.
    pub fn marker_of(&self, stage: usize) -> Option<Marker> {
        self.markers.get(stage.checked_sub(self.first)?).copied()
    }

    /// Finds a marker of the function that cannot work.
    pub fn validate(program: &Program, function: FuncId, control: &Control) -> Result<(), Misplaced> {
        let mut reachable =
            Marker::all(program, function).filter(|one| control.cfg.is_reachable(program[one.inst].block));
        if let Some(marker) = reachable.find(|one| control.loops.innermost(program[one.inst].block).is_none())
        {
            return Err(marker.misplaced("is not in the body of a loop, or the loop never goes on after it"));
        }
        let all = Self::all(program, function, control);
        for each in &all {
            let is_outer = |outer: &&Self| outer.id != each.id && control.loops.encloses(outer.id, each.id);
            if let Some(outer) = all.iter().find(is_outer) {
                let cause =
                    format!("is in an inner loop of the one marked on line {}", outer.markers[0].line);
                return Err(each.markers[0].misplaced(cause));
            }
            if let Some(marker) = each.markers.get(MOST_MARKERS) {
                return Err(
                    marker.misplaced(format!("is one too many: a loop may have {MOST_MARKERS} markers"))
                );
            }
            each.validate_paths(program, control)?;
        }
        Ok(())
    }

    /// An iteration may stop short of a marker, but must not go round it to more of the body.
    fn validate_paths(&self, program: &Program, control: &Control) -> Result<(), Misplaced> {
        let is_passed = |marker: Marker, inst: InstId| {
            control.dominators.dominates(program[marker.inst].block, program[inst].block)
        };
        let skipped =
            self.markers.windows(2).find(|pair| !is_passed(pair[0], pair[1].inst)).map(|pair| pair[0]);
        let bypassed =
            self.insts(program, control).filter(|&inst| has_effect(program, inst)).find_map(|inst| {
                let marker = self.markers[self.passed(program, inst).checked_sub(1)?];
                let (own, other) = (program[marker.inst].location?, program[inst].location?);
                let destroys = is_destructor(program.callee_name(inst));
                let is_later = own.file == other.file && other.line > own.line;
                (!is_passed(marker, inst)
                    && is_later
                    && !destroys
                    && !is_test(program, control, self.id, inst))
                .then_some(marker)
            });
        let cause =
            "is under a condition; every iteration must pass it, or end before it by `continue` or a way out";
        skipped.or(bypassed).map_or(Ok(()), |marker| Err(marker.misplaced(cause)))
    }

    /// The locals that are declared in the body: each begins its life there, and ends it before the next iteration.
    pub fn scoped_locals(&self, program: &Program, control: &Control) -> Vec<InstId> {
        let marks = |family| {
            program[self.function]
                .insts
                .iter()
                .filter_map(move |inst| Some((lifetime_of(program, inst, family)?, inst)))
        };
        let (starts, ends): (Vec<_>, Vec<_>) =
            (marks("lifetime.start").collect(), marks("lifetime.end").collect());
        let dies = |local: InstId, start: InstId| {
            let (mut seen, mut pending) = (FxHashSet::default(), vec![(program[start].block, Some(start))]);
            while let Some((block, after)) = pending.pop() {
                let ends_here = |end: &(InstId, InstId)| {
                    end.0 == local && program[end.1].block == block && Some(end.1) > after
                };
                for &to in control.cfg.successors[block].iter().filter(|_| !ends.iter().any(ends_here)) {
                    if to == control.loops[self.id].header {
                        return false;
                    }
                    pending.extend(
                        (control.loops.contains(self.id, to) && seen.insert(to)).then_some((to, None)),
                    );
                }
            }
            true
        };
        let is_scoped = |&local: &InstId| {
            let mut own = starts.iter().filter(|start| start.0 == local);
            own.all(|&(_, start)| control.loops.contains(self.id, program[start].block) && dies(local, start))
        };
        let mut locals: Vec<_> = starts.iter().map(|start| start.0).collect();
        locals.sort_unstable();
        locals.dedup();
        locals.retain(is_scoped);
        locals
    }

    /// Whether a scoped local lives and dies within one stage.
    pub fn is_within_a_stage(&self, program: &Program, control: &Control, local: InstId) -> bool {
        let marks = program[self.function]
            .insts
            .iter()
            .filter(|&inst| lifetime_of(program, inst, "lifetime") == Some(local));
        let stage = |inst: InstId| {
            control.loops.contains(self.id, program[inst].block).then(|| self.position(program, inst))
        };
        let stages: FxHashSet<_> = marks.map(stage).collect();
        let is_reachable = |inst: &InstId| control.cfg.is_reachable(program[*inst].block);
        let mut users = program[self.function].insts.iter().filter(is_reachable);
        let is_late_use = |inst: InstId| {
            program[inst].operands.contains(&Operand::Inst(local)) && !stages.contains(&stage(inst))
        };
        stages.len() == 1 && !users.any(is_late_use)
    }
}

fn lifetime_of(program: &Program, inst: InstId, family: &str) -> Option<InstId> {
    let local = program[inst].arguments().last()?.inst()?;
    (program.calls_intrinsic(inst, &[family]) && matches!(program[local].op, Op::Alloca { .. }))
        .then_some(local)
}

/// Whether it is a store, or a call of more than an intrinsic or a marker.
fn has_effect(program: &Program, inst: InstId) -> bool {
    let is_trivial = |callee: FuncId| {
        let name = program[callee].name.as_str();
        // The pass moves locals to the heap, which must not make a stage.
        program[callee].intrinsic().is_some_and(|name| !name.starts_with("mem"))
            || name.contains(PIN)
            || ["aligned_alloc", "free", "malloc"].contains(&name)
    };
    match program[inst].op {
        Op::Call(_) => Marker::at(program, inst).is_none() && !program.callee(inst).is_some_and(is_trivial),
        Op::Store(_) => true,
        _ => false,
    }
}

fn is_destructor(name: &str) -> bool {
    ["D0Ev", "D1Ev", "D2Ev"].iter().any(|ending| name.contains(ending))
}

/// Whether it is in a block that decides if the loop goes on, as the test of `do` is, to which `continue` leads.
fn is_test(program: &Program, control: &Control, id: LoopId, inst: InstId) -> bool {
    control.cfg.successors[program[inst].block].iter().any(|&to| !control.loops.contains(id, to))
}
