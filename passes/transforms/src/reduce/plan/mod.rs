//! Decides which sums can be covered and how, as plain data.

mod carried;
mod check;
mod effects;
mod facts;
mod families;
mod marks;
mod method;
mod nested;
mod others;
mod phases;
mod pointers;
mod private;
mod slots;
mod tasks;
mod team;
mod values;
mod variation;

use std::collections::BTreeSet;

use kerf_ir::control::LoopId;
use kerf_ir::llvm::Handles;
use kerf_ir::memory::{Analysis, FunctionMemory};
use kerf_ir::{InstId, Operand, ParamId, Program};

use super::prepare::{Input, may_hold_sum};
use super::remarks::{Finding, Outcome, Refusal};
use super::survey::{Add, Code, Dealing, Regions, Survey, Term, Update, Web, turns};
use super::{Mode, Reduce, Scope};
use crate::reduce::operations::rounds;
use crate::{Remark, RemarkKind};
use check::Check;
use facts::Facts;
use marks::Marks;

/// A sum with an accumulator of its own.
pub struct Sum {
    pub home: Home,
    pub adds: Vec<Add>,
    pub narrow: bool,
    pub mode: Mode,
    pub supply: Supply,
    /// For a tree that threads share, how a thread learns its iterations.
    pub dealing: Option<Dealing>,
}

/// Where the program kept a sum.
pub enum Home {
    /// In values, which are rounded where they leave the web.
    Values(Web),
    /// The same for one thread's part of a sum, which is never rounded.
    Partial(Web),
    /// At one place in memory for as long as a loop runs.
    Memory(Cell),
}

pub struct Cell {
    pub id: LoopId,
    pub updates: Vec<Update>,
    /// The address is loaded in the loop, so it could change.
    pub may_move: bool,
    /// The loop's other accesses that could be to the same place. If one is, the sum is stored first.
    pub guards: Vec<Bytes>,
    /// The table that takes the sum instead of the place.
    pub table: Option<usize>,
}

/// How terms reach the runtime.
pub enum Supply {
    /// Through a buffer. Each slot is one term in every iteration of its loop: the sum of some additions' terms, or
    /// -0. An addition that is in no slot appends its term when it runs.
    Buffer { capacity: u64, slots: Vec<(LoopId, Vec<usize>)> },
    /// The loop writes nothing, and its terms are the consecutive doubles that one load reads, or the products of
    /// those that two read. The runtime reads them where they are.
    Arrays { id: LoopId, loads: Vec<InstId> },
}

/// What an instruction is about to access.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bytes {
    pub inst: InstId,
    pub pointer: Operand,
    pub length: Length,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Fixed(u64),
    Given(Operand),
}

/// What an update adds.
#[derive(Clone, Copy, Debug)]
pub enum Addend {
    Term(Term),
    Partial {
        sum: usize,
        negated: bool,
    },
    /// A partial sum in the thread's own memory, which this reads, and whose terms wait in that table.
    Element {
        load: InstId,
        table: usize,
        negated: bool,
    },
}

/// An update whose terms wait in one of the thread's tables.
pub struct Deferral {
    pub update: Update,
    pub table: usize,
    pub addends: Vec<Addend>,
}

/// A point that every thread of the team passes, at which one takes the others' terms and rounds.
pub struct Meeting {
    pub before: InstId,
    /// Each with the outer thread's partial sum that takes its terms, if they are not to be rounded.
    pub tables: Vec<(usize, Option<Operand>)>,
    /// Partial sums, each with the update that added it to a variable of a clause.
    pub folds: Vec<(usize, Update)>,
    /// The call that takes that clause's lock.
    pub lock: Option<InstId>,
}

pub enum Step {
    /// Settles the table's terms for some bytes.
    Touch { table: usize, bytes: Bytes },
    /// Settles all of them.
    Finish { table: usize, before: InstId },
    /// Brackets the task group that reduces into a variable. The stores that clear its threads' copies are to
    /// write -0, which leaves a start of -0 as it is.
    TaskGroup { original: Operand, begin: InstId, ends: Vec<InstId>, zeros: Vec<InstId> },
    /// Brackets the call of an inner region, whose clause then leaves its terms for a local to the table.
    InnerTeam { table: usize, call: InstId, local: Operand },
    /// Hands a task's terms to its group. The call gave the task its thread's copy.
    Task { table: usize, copy: InstId, returns: Vec<InstId> },
}

#[derive(Default)]
pub struct Edits {
    pub sums: Vec<Sum>,
    pub tables: usize,
    pub deferrals: Vec<Deferral>,
    pub meetings: Vec<Meeting>,
    pub steps: Vec<Step>,
    /// Calls that take and release a lock that has nothing left to guard.
    pub idle_locks: Vec<InstId>,
}

impl Edits {
    /// The updates that no longer write, since their terms wait for the team.
    pub fn waiting_updates(&self) -> impl Iterator<Item = &Update> {
        let folds = self.meetings.iter().flat_map(|meeting| &meeting.folds).map(|fold| &fold.1);
        folds.chain(self.deferrals.iter().map(|deferral| &deferral.update))
    }
}

pub struct Plan<'a, 'c> {
    pub code: Code<'a, 'c>,
    pub edits: Edits,
    /// It rewrites a sum that threads share.
    pub is_parallel: bool,
}

struct Planner<'a, 'c> {
    options: &'a Reduce,
    input: &'a Input,
    regions: &'a Regions,
    marks: &'a Marks,
    relayed: &'a BTreeSet<ParamId>,
    code: &'a Code<'a, 'c>,
    survey: &'a Survey,
    /// Absent if the module has no parallel code and no loop adds to one place in memory.
    known: Option<(&'a Facts<'a>, &'a FunctionMemory<'a>)>,
    /// The function calls itself, or through a pointer.
    may_recur: bool,
    /// The updates that are not yet decided.
    open: Vec<&'a Update>,
    /// The webs that are, by their position in the survey.
    decided: BTreeSet<usize>,
    edits: Edits,
    findings: Vec<Finding>,
}

impl<'a> Planner<'a, '_> {
    fn facts(&self) -> &'a Facts<'a> {
        self.known.expect("the module needed the analysis").0
    }

    fn memory(&self) -> &'a FunctionMemory<'a> {
        self.known.expect("the module needed the analysis").1
    }

    /// Why a sum that could be covered is to be left alone all the same.
    fn veto(&self, is_parallel: bool, is_marked: bool) -> Option<Refusal> {
        let is_wanted = match self.options.scope {
            Scope::All => true,
            Scope::Parallel => is_parallel || is_marked,
            Scope::Marked => is_marked,
        };
        match self.survey.constructs.cancels {
            _ if !is_wanted => Some(Refusal::OutOfScope),
            _ if !self.input.supported => Some(Refusal::Target),
            _ if self.input.reassociated.contains(&self.code.program[self.code.id].name) => {
                Some(Refusal::Reassociated)
            }
            Some(call) if is_parallel => Some(Refusal::Cancelled(call)),
            _ => None,
        }
    }

    fn leave(
        &mut self,
        at: InstId,
        shape: &'static str,
        is_parallel: bool,
        is_marked: bool,
        refusal: Refusal,
    ) {
        let refusal =
            self.veto(is_parallel, is_marked).filter(|&veto| veto != Refusal::Target).unwrap_or(refusal);
        let matters = is_parallel || is_marked || refusal == Refusal::Target;
        self.findings.push(Finding { at, shape, outcome: Outcome::Left(refusal), matters });
    }

    fn cover(&mut self, at: InstId, shape: &'static str, mode: Mode, doubt: Option<Refusal>) {
        let outcome = doubt.map_or(Outcome::Covered(mode), |doubt| Outcome::Doubtful(mode, doubt));
        self.findings.push(Finding { at, shape, outcome, matters: true });
    }

    fn new_table(&mut self) -> usize {
        self.edits.tables += 1;
        self.edits.tables - 1
    }

    fn close(&mut self, update: &Update) {
        self.open.retain(|open| open.store != update.store);
    }
}

/// The plans of the functions that change, and the remarks for all.
pub fn plan_module<'a, 'c>(
    options: &Reduce,
    input: &Input,
    program: &'a Program,
    handles: &'a Handles<'c>,
    regions: &Regions,
) -> (Vec<Plan<'a, 'c>>, Vec<Remark>) {
    let summing = program.bodies().filter(|&id| may_hold_sum(handles.functions[id]));
    let codes: Vec<_> = summing.map(|id| Code::new(program, handles, id)).collect();
    let surveys: Vec<_> = codes.iter().map(|code| Survey::new(code, regions)).collect();
    let surveyed = || codes.iter().zip(&surveys);
    let turns = turns(program, handles);
    let needs_analysis = !codes.is_empty() && variation::has_threads(program, regions)
        || !turns.is_empty() && program.insts.ids().iter().any(|inst| rounds(handles.insts[inst]))
        || surveyed().any(|(code, survey)| {
            survey.updates.iter().any(|update| pointers::may_be_sum(code, survey, update))
        });
    let analysis = needs_analysis.then(|| Analysis::new(program));
    let facts = analysis.as_ref().map(|analysis| Facts::new(analysis, handles, regions, &turns, surveyed()));
    let relayed = nested::relayed(regions, &surveyed().collect::<Vec<_>>());
    let marks = Marks::new(program, handles, regions);
    let (mut findings, mut edits) = (others::in_module(options, program, &marks), Vec::new());
    for (code, survey) in surveyed() {
        let memory = analysis.as_ref().map(|analysis| analysis.function(code.id));
        let known = facts.as_ref().zip(memory.as_ref());
        let holds = |update: &&Update| known.is_some_and(|(_, memory)| pointers::holds(code, memory, update));
        let recurs = |inst: InstId| {
            program[inst].call().is_some() && program.callee(inst).is_none_or(|callee| callee == code.id)
        };
        let mut planner = Planner {
            options,
            input,
            regions,
            marks: &marks,
            relayed: &relayed,
            code,
            survey,
            known,
            may_recur: code.insts().any(recurs),
            open: survey.updates.iter().filter(holds).collect(),
            decided: BTreeSet::new(),
            edits: Edits::default(),
            findings: Vec::new(),
        };
        let updates = planner.open.clone();
        planner.plan_tasks();
        planner.plan_team();
        let is_parallel = !planner.edits.meetings.is_empty();
        planner.plan_values();
        planner.plan_pointers();
        planner.report_others(&updates);
        findings.append(&mut planner.findings);
        edits.push((planner.edits, is_parallel));
    }
    if let Some(facts) = &facts {
        let gone = edits.iter().flat_map(|(edits, _)| check::deferred_writes(edits)).collect();
        let mut check =
            Check { options, facts, handles, regions, marks: &marks, gone, findings: &mut findings };
        for turn in &turns {
            check.turn(turn, surveyed().find(|(code, _)| code.id == turn.function).map(|(_, survey)| survey));
        }
        surveyed().for_each(|(code, survey)| check.partial_sums(code, survey));
        surveyed().for_each(|(code, survey)| check.serial_sums(code, survey));
        check.slots_of_callees();
    }
    findings.sort_by_key(|finding| finding.at);
    let mut remarks: Vec<_> =
        findings.iter().map(|finding| finding.remark(program, options.mode, input.optimised)).collect();
    // The parts of a complex sum, and the inlined copies of a function, are refused alike.
    let mut told = BTreeSet::new();
    remarks.retain(|remark| match &remark.location {
        Some(place) if remark.kind == RemarkKind::Missed => {
            told.insert((place.to_string(), remark.name, remark.unasked))
        }
        _ => true,
    });
    let plans =
        codes.into_iter().zip(edits).map(|(code, (edits, is_parallel))| Plan { code, edits, is_parallel });
    let changes = |plan: &Plan| {
        !(plan.edits.sums.is_empty() && plan.edits.deferrals.is_empty() && plan.edits.steps.is_empty())
    };
    (plans.filter(changes).collect(), remarks)
}
