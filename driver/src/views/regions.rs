//! `regions`: the cuts, and what runs between them.

use std::collections::BTreeSet;

use itertools::Itertools;
use kerf_ir::control::LoopId;
use kerf_ir::memory::{Analysis, Callee};
use kerf_ir::{BlockId, FuncId, InstId, Op, Program, Table};
use serde::Serialize;

use super::picture::{Picture, Style};
use super::places::{Instruction, LoopName, stretch};
use super::{Subject, View};
use crate::text::counted;

/// For each function, whether every call of it passes a cut before it returns.
pub(super) type Cutting = Table<FuncId, bool>;

#[derive(Serialize)]
pub struct Regions {
    cuts: usize,
    regions: Vec<Region>,
    /// The loops that can go round without passing a cut.
    uncut_loops: Vec<LoopName>,
}

#[derive(Serialize)]
struct Region {
    /// `None` for the function's entry.
    start: Option<Boundary>,
    /// All that it may run in this function, by whichever path.
    instructions: usize,
    source: String,
    ends: Vec<Boundary>,
    /// It may go on in the caller.
    returns: bool,
}

/// A cut, or a call that always passes one.
#[derive(Serialize)]
struct Boundary {
    #[serde(flatten)]
    instruction: Instruction,
    cut: bool,
    /// What the hook is told.
    id: Option<i64>,
}

fn ends_region(program: &Program, cutting: &Cutting, inst: InstId) -> bool {
    program.is_cut(inst) || program.callee(inst).is_some_and(|callee| cutting[callee])
}

/// What can run from `starts` on before the region ends, and the instructions that end it.
fn walk(
    program: &Program,
    cutting: &Cutting,
    mut starts: Vec<InstId>,
) -> (BTreeSet<InstId>, BTreeSet<InstId>) {
    let (mut inside, mut ends) = (BTreeSet::new(), BTreeSet::new());
    while let Some(inst) = starts.pop() {
        if ends_region(program, cutting, inst) {
            ends.insert(inst);
        } else if inside.insert(inst) {
            starts.extend(following(program, inst));
        }
    }
    (inside, ends)
}

fn following(program: &Program, inst: InstId) -> Vec<InstId> {
    let block = &program[program[inst].block];
    match inst == block.insts.last() {
        true => block.successors.iter().map(|&next| program[next].insts.first()).collect(),
        false => vec![InstId(inst.0 + 1)],
    }
}

fn returns(program: &Program, insts: &BTreeSet<InstId>) -> bool {
    insts.iter().any(|&inst| matches!(program[inst].op, Op::Ret | Op::Resume))
}

pub(super) fn always_cutting(analysis: &Analysis) -> Cutting {
    let program = analysis.program;
    let mut cutting = Table::filled(program.functions.ids(), false);
    for member in analysis.calls.components.iter().flat_map(|component| &component.members) {
        if let &Callee::Function(function) = member
            && let Some(first) = program[function].insts.get(0)
        {
            let (inside, ends) = walk(program, &cutting, vec![first]);
            cutting[function] = !ends.is_empty() && !returns(program, &inside);
        }
    }
    cutting
}

/// Every cycle passes the header of the smallest loop that holds it.
fn has_uncut_cycle(subject: &Subject, cutting: &Cutting, id: LoopId) -> bool {
    let (program, control) = (subject.program, subject.memory.control);
    let header = control.loops[id].header;
    let is_open = |&block: &BlockId| {
        control.loops.contains(id, block)
            && !program[block].insts.iter().any(|inst| ends_region(program, cutting, inst))
    };
    let (mut reached, mut pending) = (BTreeSet::new(), vec![header]);
    while let Some(block) = pending.pop() {
        if is_open(&block) {
            pending.extend(control.cfg.successors[block].iter().filter(|&&next| reached.insert(next)));
        }
    }
    reached.contains(&header)
}

impl Regions {
    pub(super) fn new(subject: &Subject, cutting: &Cutting) -> Self {
        let program = subject.program;
        let boundary = |inst: InstId| {
            let cut = program.is_cut(inst);
            let id = program[inst].arguments().first().and_then(|&id| program.int(id)).filter(|_| cut);
            Boundary { instruction: subject.instruction(inst), cut, id }
        };
        let region = |start: Option<InstId>| {
            let entry = || vec![program[subject.memory.function].insts.first()];
            let (inside, ends) =
                walk(program, cutting, start.map_or_else(entry, |start| following(program, start)));
            Region {
                start: start.map(boundary),
                instructions: inside.len(),
                returns: returns(program, &inside),
                source: stretch(program, inside),
                ends: ends.into_iter().map(boundary).collect(),
            }
        };
        let starts = subject.insts().filter(|&inst| ends_region(program, cutting, inst)).map(Some);
        let uncut = subject.loops().filter(|&id| has_uncut_cycle(subject, cutting, id));
        Self {
            cuts: subject.insts().filter(|&inst| program.is_cut(inst)).count(),
            regions: subject.scope.is_none().then_some(None).into_iter().chain(starts).map(region).collect(),
            uncut_loops: uncut.map(|id| subject.loop_name(id)).collect(),
        }
    }
}

impl Boundary {
    fn name(&self) -> String {
        match (self.cut, self.id) {
            (true, Some(id)) => format!("cut {id} at {}", self.instruction.location),
            (true, None) => format!("cut at {}", self.instruction.location),
            (false, _) => format!("a cut in the {}", self.instruction),
        }
    }

    fn node(&self, picture: &mut Picture) -> String {
        let key = self.instruction.position.to_string();
        picture.node(&key, &self.name(), if self.cut { Style::Plain } else { Style::Dashed });
        key
    }
}

impl Region {
    fn extent(&self) -> String {
        let size = counted(self.instructions, "instruction");
        if self.instructions == 0 { size } else { format!("{size} at {}", self.source) }
    }
}

impl View for Regions {
    fn text(&self) -> Vec<String> {
        let mut lines = vec![counted(self.cuts, "cut")];
        for region in &self.regions {
            let start = region.start.as_ref().map_or("the entry".into(), Boundary::name);
            lines.push(format!("from {start}: {}", region.extent()));
            let ends =
                region.ends.iter().map(Boundary::name).chain(region.returns.then(|| "the return".into()));
            let ends = ends.unique().join(", ");
            lines.extend((!ends.is_empty()).then(|| format!("  to {ends}")));
        }
        lines.extend(self.uncut_loops.iter().map(|name| format!("{name} can go round with no cut")));
        lines
    }

    fn draw(&self, picture: &mut Picture) {
        for region in &self.regions {
            let start = region.start.as_ref().map_or("entry".into(), |start| start.node(picture));
            let key = format!("region from {start}");
            picture.node(&key, &region.extent(), Style::Faint);
            picture.edge(&start, &key, "", Style::Plain);
            let ends: Vec<_> = region
                .ends
                .iter()
                .map(|end| end.node(picture))
                .chain(region.returns.then(|| "return".into()))
                .collect();
            ends.iter().for_each(|end| picture.edge(&key, end, "", Style::Plain));
        }
        for name in self.uncut_loops.iter().map(LoopName::to_string) {
            picture.edge(&name, &name, "no cut", Style::Strong);
        }
    }
}
