//! Decides every cut of a module, before anything is edited.

mod function;

use kerf_ir::memory::{Analysis, Callee, Precision, Reason};
use kerf_ir::{BlockId, FuncId, InstId, Table};
use rustc_hash::FxHashSet;

use super::bound::{Bounds, Limit, Spans};
use super::checker;
use super::exposure::{Exposures, is_small};
use super::prices::Prices;
use super::roles::{Exemption, Roles};
use super::solver::Method;
use super::steps::{Classifier, Unreplayable};
use crate::Error;
use function::Planner;

#[derive(Clone, Copy, Debug)]
pub enum Position {
    Before(InstId),
    Edge { from: BlockId, to: BlockId },
}

#[derive(Clone, Copy, Debug)]
pub enum Cause {
    Clobber {
        read: InstId,
        write: InstId,
        reason: Reason,
        certain: bool,
    },
    /// The search for reads that this write may clobber met its horizon.
    Horizon(InstId),
    Before(InstId),
    After(InstId),
    LandingPad,
    /// The caller may be code with no cuts, or has just copied an argument.
    Entry,
    Return,
    /// A region that began in this call may not outlive its frame.
    Frame(InstId),
    /// The second cut of a loop, before which inputs can be copied.
    Second,
    /// A region would otherwise get too long.
    Length,
    /// The same, for one that is only made once a meter says so.
    Meter,
}

/// How a module is to be cut.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub method: Method,
    pub precision: Precision,
    pub prices: Prices<'a>,
    /// A cut counts by what it must save.
    pub weighs: bool,
    pub limit: Option<Limit>,
}

#[derive(Clone, Copy)]
pub struct Cut {
    pub position: Position,
    pub cause: Cause,
    /// The region that it opens holds something that cannot be replayed.
    pub isolates: bool,
    /// How often it runs in a call.
    pub frequency: f64,
}

/// Something that cannot be replayed, with the new cuts around it by their position in the function's list.
pub struct Isolation {
    pub inst: InstId,
    pub why: Unreplayable,
    pub before: Option<usize>,
    pub after: Vec<usize>,
}

#[derive(Default)]
pub struct FunctionPlan {
    pub cuts: Vec<Cut>,
    pub isolations: Vec<Isolation>,
    /// The weight of the cuts, of the greedy solver's, and of the lightest that there can be.
    pub weight: u64,
    pub greedy_cost: u64,
    pub lower_bound: u64,
    pub bounds: Bounds,
    pub horizons: usize,
    /// Why it has no cuts, and whether it would need some.
    pub exemption: Option<(Exemption, bool)>,
    /// What the checker found wrong.
    fault: Option<checker::Fault>,
}

pub struct Plan {
    /// `None` for a declaration.
    pub functions: Table<FuncId, Option<FunctionPlan>>,
    /// Whatever may reach a cut.
    pub cutting: FxHashSet<Callee>,
    /// The number of each function's first cut.
    pub first_ids: Table<FuncId, u32>,
}

impl Plan {
    /// The stores that are `released` have been brought together to follow a cut.
    pub fn new(
        analysis: &Analysis,
        roles: &Roles,
        settings: Settings,
        released: &FxHashSet<InstId>,
    ) -> Result<Self, Error> {
        let (program, calls) = (analysis.program, &analysis.calls);
        let mut functions = Table::from_fn(program.functions.ids(), |_| None);
        let (mut exposures, mut cutting) = (Exposures::new(analysis, roles), FxHashSet::default());
        let mut spans = Spans::default();
        for component in &calls.components {
            let mut cuts = component
                .members
                .iter()
                .any(|&member| calls.callees(member).any(|callee| cutting.contains(&callee)));
            let planned = exposures.settle(component, is_small(program, component), |function, exposures| {
                let memory = analysis.function(function);
                let classifier = Classifier {
                    memory: &memory,
                    precision: settings.precision,
                    model: settings.prices.model,
                };
                Planner::new(&classifier, exposures).plan(roles, settings, &spans, released)
            });
            for (function, plan) in planned {
                if let Some(fault) = &plan.fault {
                    return Err(Error::Bug(format!(
                        "idem chose wrong cuts for {}: {fault:?}",
                        program[function].name
                    )));
                }
                cuts |=
                    !plan.cuts.is_empty() || program[function].insts.iter().any(|inst| program.is_cut(inst));
                let is_bounded =
                    plan.exemption.is_none() || !plan.bounds.may_cut() && plan.bounds.unbounded.is_empty();
                spans.insert(function, is_bounded.then_some(plan.bounds.span));
                functions[function] = Some(plan);
            }
            cutting.extend(component.members.iter().filter(|_| cuts));
        }

        let taken = program.insts.ids().iter().filter(|&inst| program.is_cut(inst));
        let mut next = taken
            .filter_map(|inst| program.int(*program[inst].arguments().first()?))
            .max()
            .map_or(0, |id| id.saturating_add(1) as u32);
        let first_ids = Table::from_fn(functions.ids(), |function| {
            let count = functions[function].as_ref().map_or(0, |plan: &FunctionPlan| plan.cuts.len() as u32);
            next = next.wrapping_add(count);
            next.wrapping_sub(count)
        });
        Ok(Self { functions, cutting, first_ids })
    }

    pub fn iter(&self) -> impl Iterator<Item = (FuncId, &FunctionPlan)> {
        self.functions.iter().filter_map(|(id, plan)| Some((id, plan.as_ref()?)))
    }

    /// The number of a function's cut.
    pub fn id(&self, function: FuncId, position: usize) -> u32 {
        self.first_ids[function].wrapping_add(position as u32)
    }
}
