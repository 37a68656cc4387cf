//! Where kerf's passes stand among the compiler's own optimisations, when a source is compiled.
//!
//! ```text
//! front end -> reduce, stages -> round (plain loops) -> dswp -> round -> modsched, idem -> code generation
//! ```
//!
//! A round is the compiler's whole pipeline at the user's level. The first exists only for a pass that sees
//! plain loops and whose result may be optimised further. The second keeps loops plain too if a later pass
//! needs that, since nothing may run after such a pass.

use super::Step;
use crate::{Round, Sees};

pub(super) enum Action<'a> {
    Step(&'a Step),
    Round(Round),
}

/// The stretch between rounds that a step belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    Before,
    Between,
    After,
}

impl Step {
    pub(super) fn sees(&self) -> Sees {
        self.pass.as_ref().map_or(Sees::Optimised, |pass| pass.sees())
    }

    fn slot(&self) -> Slot {
        match self.sees() {
            Sees::FrontEnd => Slot::Before,
            Sees::PlainLoops if self.undone_by_llvm.is_none() => Slot::Between,
            _ => Slot::After,
        }
    }
}

/// `steps` in their order, with the rounds among them. A step runs as late as those after it allow.
pub(super) fn with_rounds(steps: &[Step]) -> Vec<Action<'_>> {
    let end_of = |slot| steps.iter().rposition(|step| step.slot() <= slot).map_or(0, |last| last + 1);
    let (early, after) = steps.split_at(end_of(Slot::Between));
    let (before, between) = early.split_at(end_of(Slot::Before));
    let mut actions: Vec<_> = before.iter().map(Action::Step).collect();
    if !between.is_empty() {
        actions.push(Action::Round(Round {
            first: true,
            last: false,
            plain_loops: true,
            ends_pipeline: false,
        }));
        actions.extend(between.iter().map(Action::Step));
    }
    actions.push(Action::Round(Round {
        first: between.is_empty(),
        last: true,
        plain_loops: after.iter().any(|step| step.sees() == Sees::PlainLoops),
        ends_pipeline: after.is_empty(),
    }));
    actions.extend(after.iter().map(Action::Step));
    actions
}
