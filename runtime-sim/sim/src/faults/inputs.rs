//! Whether a region still has its inputs, when its cut has saved nothing.
//!
//! A rollback always restores the host's registers and frames. The simulated machine could do that only while the
//! region has left two things alone: the frame in which it began, and the copies of its inputs, which are made just
//! before its cut. So the run is watched for both, whatever a pass has promised.

use kerf_ir::{InstId, Operand, Program, Table};

use super::plan::Point;
use super::region::Frame;
use crate::cluster::SiteId;
use crate::plan::FunctionPlan;

/// How a region has lost an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Iteration,
    Frame,
}

/// What has become of the inputs in one attempt at a region.
#[derive(Clone, Copy, Default)]
pub struct Inputs {
    /// The stretch that ended in the region's cut. `None` if it began otherwise, or the cut saves its inputs.
    pub cut: Option<SiteId>,
    /// One of them has been computed anew, so that only its copy is left.
    is_rewritten: bool,
    has_returned: bool,
    pub loss: Option<Loss>,
}

impl Inputs {
    pub fn at(cut: Option<SiteId>) -> Self {
        Self { cut, ..Self::default() }
    }

    /// The stretch `next` follows `last`, in the region that began in `first`.
    pub fn begin(&mut self, points: &[Point], first: Frame, last: Frame, next: Frame) {
        if self.cut.is_none() {
            return;
        }
        self.has_returned |= next.top > first.top && points[last.site].returns;
        if self.has_returned && (points[next.site].is_entry || points[last.site].calls_library) {
            self.loss.get_or_insert(Loss::Frame);
        }
        self.is_rewritten |=
            next.top == first.top && points[first.site].sources.binary_search(&next.site).is_ok();
    }

    /// The stretch `last` has ended.
    pub fn end(&mut self, first: Frame, last: Frame) {
        if self.is_rewritten && self.cut == Some(last.site) && last.top == first.top {
            self.loss.get_or_insert(Loss::Iteration);
        }
    }
}

/// Fills in [`Point::sources`], by going back from each use of a value to the stretch that computes it.
pub fn find_sources(program: &Program, function: &FunctionPlan, points: &mut [Point]) {
    let (stretches, insts) = (&function.stretches, program[function.id].insts);
    let mut holder = Table::filled(insts, None);
    for (at, stretch) in stretches.iter().enumerate() {
        (stretch.start.0..=stretch.end.0).for_each(|inst| holder[InstId(inst)] = Some(at));
    }
    let last_of = |block| holder[program.terminator(block)];
    let mut before: Vec<Vec<usize>> = vec![Vec::new(); stretches.len()];
    for (at, pair) in stretches.windows(2).enumerate() {
        before[at + 1].extend((pair[0].block == pair[1].block).then_some(at));
    }
    for (from, to) in function.cfg.edges() {
        if let Some(first) = holder[program[to].insts.first()] {
            before[first].extend(last_of(from));
        }
    }
    let mut users = Table::filled(insts, Vec::new());
    for inst in insts {
        let data = &program[inst];
        let incoming = data.incoming().map(|(operand, from)| (operand, last_of(from)));
        let others = data.operands.iter().filter(|_| !data.is_phi()).map(|&operand| (operand, holder[inst]));
        for (operand, user) in incoming.chain(others) {
            if let Operand::Inst(value) = operand {
                users[value].extend(user);
            }
        }
    }
    let site = |at: usize| stretches[at].site.expect("with faults, every stretch has one");
    let mut reached_by = vec![None; stretches.len()];
    for value in insts {
        let Some(source) = holder[value] else { continue };
        let mut pending = std::mem::take(&mut users[value]);
        while let Some(at) = pending.pop() {
            if at != source && reached_by[at].replace(value) != Some(value) {
                pending.extend(&before[at]);
                let sources = &mut points[site(at)].sources;
                if before[at].iter().any(|&last| program.is_cut(stretches[last].end))
                    && sources.last() != Some(&site(source))
                {
                    sources.push(site(source));
                }
            }
        }
    }
    (0..stretches.len()).for_each(|at| points[site(at)].sources.sort_unstable());
}
