//! Where faults can strike, and how the program recovers from them. Plain data.

use std::collections::BTreeSet;

use kerf_ir::annotation::{LOGGED, UNREPLAYABLE};
use kerf_ir::llvm::{Handles, Module, Position};
use kerf_ir::{FuncId, InstId, Op, Operand, Program, Table, TypeKind};
use kerf_machine::{FaultKind, Machine};
use rustc_hash::FxHashSet;

use super::Recovery;
use super::inputs::find_sources;
use super::lanes::faulty_copies;
use super::passage::{Passage, passages};
use crate::Error;
use crate::cluster::SiteId;
use crate::layout::Slot;
use crate::plan::FunctionPlan;
use crate::queries::keeps_to_its_stack;

/// The most values of one stretch that a fault may corrupt.
pub const MOST_VICTIMS: usize = 32;

/// A stretch, as faults see it.
#[derive(Clone, Debug, Default)]
pub struct Point {
    pub is_entry: bool,
    /// The values that a fault may corrupt, with their bits.
    pub victims: Vec<(InstId, u32)>,
    /// The function is left at its end.
    pub returns: bool,
    /// It is left by a `musttail` call.
    pub jumps: bool,
    /// It ends in a call of a library that can be run again.
    pub calls_library: bool,
    /// It ends in a cut whose hook has a body.
    pub runs_hook: bool,
    pub passage: Passage,
    /// After a cut that saves nothing, the stretches that compute what is live there, in order.
    pub sources: Vec<SiteId>,
}

pub struct FaultPlan {
    pub kind: FaultKind,
    pub recovery: Recovery,
    /// The program has votes, which this kind of fault passes by, and nothing else to recover with.
    pub has_idle_votes: bool,
    /// The functions in which faults strike.
    pub exposed: Table<FuncId, bool>,
    pub passages: Table<InstId, Passage>,
    /// The stores that complete an entry of the undo log.
    pub logging: FxHashSet<InstId>,
    /// With [`Recovery::Vote`], the instructions that it covers and that may go wrong.
    pub faulty_copies: Option<Table<InstId, bool>>,
    /// If only some sections persist, those of them that hold a variable.
    pub persistent_sections: Option<BTreeSet<String>>,
    pub is_narrow: bool,
    /// By site.
    pub points: Vec<Point>,
    /// The first of the masks with which the running stretch's victims are corrupted.
    pub masks: Slot,
}

impl FaultPlan {
    /// `None` on a machine without faults. The points are added once there are stretches.
    pub fn new(
        module: &Module,
        program: &Program,
        handles: &Handles,
        machine: &Machine,
    ) -> Result<Option<Self>, Error> {
        let kind = machine.faults.kind;
        if !machine.has_faults() {
            return Ok(None);
        }
        if kind == FaultKind::Power && program.reexecutes() {
            return Err(Error::Faults(
                "a power failure wipes the registers, and cuts with model=reexecute save nothing; use model=checkpoint"
                    .into(),
            ));
        }
        keeps_to_its_stack(module).map_err(Error::Faults)?;
        let insts = || program.insts.ids().iter();
        let is_logging = |&inst: &InstId| {
            matches!(program[inst].op, Op::Store(_)) && handles.insts[inst].has_metadata(LOGGED)
        };
        let logging: FxHashSet<_> = insts().filter(is_logging).collect();
        let copies = faulty_copies(program, handles);
        let (has_votes, faulty_copies) = (copies.is_some(), copies.filter(|_| kind == FaultKind::Transient));
        let recovery = match () {
            () if faulty_copies.is_some() => Recovery::Vote,
            () if !logging.is_empty() => Recovery::UndoLog,
            () if program.reexecutes() => Recovery::Reexecute,
            () if insts().any(|inst| program.is_cut(inst)) => Recovery::Checkpoint,
            () => Recovery::None,
        };
        let exposed = exposed_functions(program, handles);
        let persistent = program.globals.iter().filter(|&(id, _)| program.is_in_persistent_section(id));
        Ok(Some(Self {
            kind,
            recovery,
            has_idle_votes: has_votes && recovery == Recovery::None,
            passages: passages(program, &exposed),
            exposed,
            logging,
            faulty_copies,
            persistent_sections: (!program.persistent_sections.is_empty())
                .then(|| persistent.filter_map(|(_, global)| global.section.clone()).collect()),
            is_narrow: program.pointer_bytes < 8,
            points: Vec::new(),
            masks: Slot::DISCARD,
        }))
    }

    pub fn add_points(&mut self, program: &Program, function: &FunctionPlan) {
        let insts = || program[function.id].insts.iter().map(|inst| &program[inst]);
        let branches = insts().filter(|inst| matches!(inst.op, Op::Br | Op::Switch(_)));
        let conditions: FxHashSet<_> = branches.filter_map(|inst| inst.operands.first().copied()).collect();
        for stretch in &function.stretches {
            let mut victims: Vec<_> = (stretch.start.0..stretch.end.0)
                .map(InstId)
                .filter(|&inst| self.may_corrupt(program, inst, &conditions))
                .filter_map(|inst| Some((inst, register_bits(program, inst)?)))
                .collect();
            let step = victims.len().div_ceil(MOST_VICTIMS).max(1);
            victims = victims.into_iter().step_by(step).collect();
            let (site, end) =
                (stretch.site.expect("with faults, every stretch has one"), &program[stretch.end]);
            self.points.resize_with(self.points.len().max(site + 1), Point::default);
            let (passage, jumps) = (self.passages[stretch.end], end.is_must_tail());
            self.points[site] = Point {
                is_entry: stretch.start == program[function.id].insts.first(),
                victims,
                returns: matches!(end.op, Op::Ret) || jumps,
                jumps,
                calls_library: passage == Passage::Guarded && end.call().is_some(),
                runs_hook: passage == Passage::Cut
                    && program.callee(stretch.end).is_some_and(|hook| program[hook].has_body()),
                passage,
                sources: Vec::new(),
            };
        }
        if self.recovery == Recovery::Reexecute && !function.cost.cuts.is_empty() {
            find_sources(program, function, &mut self.points);
        }
    }

    fn may_corrupt(&self, program: &Program, inst: InstId, conditions: &FxHashSet<Operand>) -> bool {
        let op = &program[inst].op;
        let computes = matches!(
            op,
            Op::Binary(_) | Op::FNeg | Op::ICmp(_) | Op::FCmp | Op::Cast(_) | Op::Select | Op::Gep(_)
        );
        let loads = matches!(op, Op::Load(_));
        match self.kind {
            FaultKind::Transient => {
                self.faulty_copies.as_ref().map_or(computes || loads, |faulty| computes && faulty[inst])
            }
            FaultKind::Exception => loads || divides(op),
            FaultKind::MisSpeculation => loads || computes && conditions.contains(&Operand::Inst(inst)),
            FaultKind::None | FaultKind::Power | FaultKind::Timing => false,
        }
    }

    /// Whether `inst` is a division that a fault could make trap before any vote sees it.
    pub fn may_divide_wrongly(&self, program: &Program, inst: InstId) -> bool {
        divides(&program[inst].op) && self.faulty_copies.as_ref().is_some_and(|faulty| faulty[inst])
    }
}

fn divides(op: &Op) -> bool {
    matches!(op, Op::Binary(operation) if operation.divides())
}

/// `None` for a value that does not fit one register.
fn register_bits(program: &Program, inst: InstId) -> Option<u32> {
    match program[program[inst].ty].kind {
        TypeKind::Int { bits: bits @ ..=64 } | TypeKind::Float { bits: bits @ (32 | 64) } => Some(bits),
        TypeKind::Pointer { address_space: 0 } => Some(8 * program.pointer_bytes as u32),
        _ => None,
    }
}

/// All with a body but the hook, what it calls, and code that was left without the cuts that it needs.
fn exposed_functions(program: &Program, handles: &Handles) -> Table<FuncId, bool> {
    let mut exposed = Table::from_fn(program.functions.ids(), |id| {
        let (function, handle) = (&program[id], handles.functions[id]);
        function.has_body()
            && !function.attributes.uncut
            && !handle.has_attribute(Position::Function, UNREPLAYABLE)
    });
    let mut pending: Vec<_> = program.bodies().filter(|&id| program[id].is_hook()).collect();
    while let Some(function) = pending.pop() {
        exposed[function] = false;
        let callees = program[function].insts.iter().filter_map(|inst| program.callee(inst));
        pending.extend(callees.filter(|&callee| exposed[callee]));
    }
    exposed
}
