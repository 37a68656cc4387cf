//! Rewrites a function so that it needs fewer cuts, where the machine's costs favour that.
//!
//! None of this places a cut, or is trusted to have made one needless: the result is analysed afresh. The one fact
//! that is handed on is that a loop's tests have passed.

mod blocks;
mod delay;
mod edit;
pub mod inline;
mod loops;
mod promote;
mod streams;
mod unroll;
mod window;

use std::cell::OnceCell;

use kerf_ir::control::Frequencies;
use kerf_ir::llvm::{Handles, Module};
use kerf_ir::{FuncId, Function, InstId, Op, Program, Table};
use rustc_hash::FxHashSet;

use super::liveness::{Liveness, Registers};
use super::prices::Prices;
use super::steps::Classifier;
use crate::idem::NAME;
use crate::{Remark, RemarkKind};
use blocks::Cluster;
use delay::{Action, Policy, Walk};
use edit::{Editor, RELEASED};
use loops::LoopPlan;
use streams::Test;
use window::Window;

/// LLVM's passes that an edited function needs.
pub const CLEANUP: &str = "mem2reg,instsimplify,simplifycfg,dce";

#[derive(Clone, Copy, Default)]
pub struct Techniques {
    pub delays: bool,
    pub guards: bool,
    pub unrolls: bool,
    pub promotes: bool,
    pub versions: bool,
    pub inlines: bool,
    /// Code may be added.
    pub grows: bool,
}

impl Techniques {
    fn for_function(self, function: &Function) -> Self {
        match function {
            _ if function.attributes.optnone => Self::default(),
            _ if may_grow(function) => self,
            _ => Self { delays: self.delays, promotes: self.promotes, ..Self::default() },
        }
    }
}

/// Finds the stores that have waited for a cut, and takes their marks off.
pub fn take_released(
    program: &Program,
    handles: &Handles,
    edited: impl Iterator<Item = FuncId>,
) -> FxHashSet<InstId> {
    let stores = edited
        .flat_map(|function| program[function].insts)
        .filter(|&inst| matches!(program[inst].op, Op::Store(_)));
    let released = stores.filter(|&store| handles.insts[store].has_metadata(RELEASED));
    released.inspect(|&store| handles.insts[store].remove_metadata(RELEASED)).collect()
}

fn may_grow(function: &Function) -> bool {
    !function.attributes.optsize && !function.attributes.cold && function.entry_count != Some(0)
}

struct Planner<'a> {
    classifier: &'a Classifier<'a>,
    prices: Prices<'a>,
    techniques: Techniques,
    live: OnceCell<Table<InstId, Registers>>,
    frequencies: OnceCell<Frequencies>,
}

impl<'a> Planner<'a> {
    fn live(&self) -> &Table<InstId, Registers> {
        let memory = self.classifier.memory;
        let cfg = &memory.control.cfg;
        self.live
            .get_or_init(|| Liveness::new(memory.program, memory.function, cfg).counts(memory.function, cfg))
    }

    fn frequencies(&self) -> &Frequencies {
        let memory = self.classifier.memory;
        self.frequencies
            .get_or_init(|| Frequencies::new(memory.program, &memory.control.cfg, &memory.control.loops))
    }

    fn policy(&self) -> Policy {
        if self.techniques.guards { Policy::Guarded } else { Policy::Unguarded }
    }

    fn walk<'w>(
        &self,
        window: &'w Window<'w>,
        tests: &'w [Test],
        policy: Policy,
        live: Registers,
        cut: f64,
    ) -> Walk<'w>
    where
        'a: 'w,
    {
        Walk {
            window,
            prices: self.prices,
            tests,
            sharers: &[],
            gone: &[],
            policy,
            live,
            cut,
            frequency: 1.0,
            cost: 0.0,
            growth: 0,
            actions: Vec::new(),
        }
    }
}

/// What is to change in one function.
pub struct Reshaping<'a> {
    classifier: &'a Classifier<'a>,
    /// In the order in which control reaches them.
    loops: Vec<LoopPlan<'a>>,
    clusters: Vec<Cluster>,
}

impl<'a> Reshaping<'a> {
    pub fn new(classifier: &'a Classifier<'a>, prices: Prices<'a>, techniques: Techniques) -> Self {
        let (memory, control) = (classifier.memory, classifier.memory.control);
        let techniques = if memory.jumps_back {
            Techniques::default()
        } else {
            techniques.for_function(&memory.program[memory.function])
        };
        let planner =
            Planner { classifier, prices, techniques, live: OnceCell::new(), frequencies: OnceCell::new() };
        let headed = control.cfg.order.iter().filter_map(|&block| control.loops.headed_by(block));
        let innermost = headed.filter(|&id| {
            control.loops.is_innermost(id)
                && (techniques.delays || techniques.promotes || techniques.versions)
        });
        let loops: Vec<_> = innermost.filter_map(|id| planner.plan_loop(id)).collect();
        let planned: FxHashSet<_> = loops.iter().map(|plan| Some(plan.id)).collect();
        let blocks = control
            .cfg
            .order
            .iter()
            .filter(|&&block| techniques.delays && !planned.contains(&control.loops.innermost(block)));
        Self { classifier, clusters: blocks.flat_map(|&block| planner.clusters(block)).collect(), loops }
    }

    /// Keeps only what a program without cuts may gain from too: unrolling, and locations in registers.
    pub fn for_baseline(mut self) -> Self {
        self.clusters.clear();
        for choice in self.loops.iter_mut().map(|plan| &mut plan.choice) {
            choice.actions.clear();
            choice.tests.retain(|_| !choice.promoted.is_empty());
        }
        self.loops.retain(|plan| plan.choice.copies > 1 || !plan.choice.promoted.is_empty());
        self
    }

    pub fn is_empty(&self) -> bool {
        self.loops.is_empty() && self.clusters.is_empty()
    }

    /// The function then needs [`CLEANUP`].
    pub fn apply<'c>(&self, module: &Module<'c>, handles: &Handles<'c>) {
        let (memory, builder) = (self.classifier.memory, &module.context().builder());
        let editor = Editor { module, builder, handles, program: memory.program, id: memory.function };
        let entrances: Vec<_> = self.loops.iter().map(|plan| editor.enter(plan)).collect();
        // A cluster is released before the instruction that follows it, which the next one may replace.
        let actions: Vec<_> =
            self.clusters.iter().flat_map(|cluster| cluster.actions.iter().cloned()).collect();
        editor.perform(&actions, &[std::convert::identity], None);
        self.loops
            .iter()
            .zip(entrances)
            .rev()
            .for_each(|(plan, entrance)| editor.reshape_loop(plan, entrance));
    }

    pub fn explain(&self, remarks: &mut Vec<Remark>) {
        let (program, loops) = (self.classifier.memory.program, &self.classifier.memory.control.loops);
        remarks.extend(self.clusters.iter().filter_map(|cluster| clustered(program, &cluster.actions)));
        for LoopPlan { id, window, choice } in &self.loops {
            let at_loop = |name, message| {
                Remark::on_inst(NAME, RemarkKind::Passed, name, program, window.inst(0), message)
                    .at(program, loops.location(program, *id))
            };
            if !choice.tests.is_empty() {
                let message = "the loop has a second version with fewer cuts, for when a test shows that its accesses do not overlap";
                remarks.push(at_loop("Versioned", message.to_owned()).arg("tests", choice.tests.len()));
            }
            for promotion in &choice.promoted {
                let message = "what this store writes stays in a register until its loop ends".to_owned();
                remarks.push(Remark::on_inst(
                    NAME,
                    RemarkKind::Passed,
                    "Promoted",
                    program,
                    window.inst(promotion.members[0]),
                    message,
                ));
            }
            if choice.copies > 1 {
                let message =
                    format!("the loop was unrolled, so that {} iterations share their cuts", choice.copies);
                remarks.push(at_loop("Unrolled", message).arg("copies", choice.copies));
            }
            remarks.extend(clustered(program, &choice.actions));
        }
    }
}

fn clustered(program: &Program, actions: &[Action]) -> Option<Remark> {
    let held = actions
        .iter()
        .filter_map(|action| if let Action::Hold { store, .. } = action { Some(store.0) } else { None });
    let guards = |action: &Action| {
        if let Action::Load { early, selected, .. } = action { early.len() + selected.len() } else { 0 }
    };
    let (stores, guards) = (held.clone().count(), actions.iter().map(guards).sum::<usize>());
    let guarded =
        if guards > 0 { format!(", with {guards} comparisons of addresses") } else { String::new() };
    let message =
        format!("{stores} stores were brought together here, after their loads, to share a cut{guarded}");
    Some(
        Remark::on_inst(NAME, RemarkKind::Passed, "Clustered", program, held.clone().next_back()?, message)
            .arg("stores", stores)
            .arg("guards", guards),
    )
}
