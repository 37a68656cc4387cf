//! The sums in values that one thread begins and ends.

use kerf_ir::InstId;
use kerf_ir::control::LoopId;

use super::{Home, Planner};
use crate::reduce::remarks::Refusal;
use crate::reduce::survey::Worksharing;

impl Planner<'_, '_> {
    pub(super) fn plan_values(&mut self) {
        let (code, survey) = (self.code, self.survey);
        let has_vectors = survey.refused.iter().any(|refused| refused.2 == Refusal::Vector);
        let decided = std::mem::take(&mut self.decided);
        for (_, web) in survey.webs.iter().enumerate().filter(|(at, _)| !decided.contains(at)) {
            let at = web.adds[0].inst;
            let is_shared = web.loops.iter().any(|&id| survey.constructs.is_shared(code, id));
            let is_marked = web.adds.iter().any(|add| self.is_marked(add.inst, is_shared));
            let is_simd = web.adds.iter().any(|add| code.loops_around(add.inst).any(|id| code.is_simd(id)));
            let finishes_vector_loop =
                has_vectors && web.loops.iter().any(|&id| code.has_hint(id, "isvectorized"));
            let refusal = match web.ends.first() {
                Some(&end) if is_shared => Some(Refusal::NotFolded(code.users(end)[0])),
                _ if finishes_vector_loop => Some(Refusal::Reassociated),
                _ if self.iteration_around(at).is_some() && !is_marked => Some(Refusal::SourceOrder),
                _ => self.veto(is_simd, is_marked),
            };
            if let Some(refusal) = refusal {
                self.leave(at, "loop", is_shared || is_simd, is_marked, refusal);
                continue;
            }
            let starts: Vec<_> = web.starts.iter().map(|start| start.value).collect();
            let doubt = self.doubt(&web.adds, &starts, Some(&web.loops));
            let leaves = self.sole_loop(&web.loops, &web.adds).map(|id| (id, None));
            let sum = self.add_sum(
                Home::Values(web.clone()),
                web.adds.clone(),
                web.narrow,
                self.options.mode,
                leaves,
            );
            self.cover(at, "loop", self.edits.sums[sum].mode, doubt.map(Into::into));
        }
        // A cycle that is refused at several depths of a nest is reported once, and not at all if it ends up covered.
        let mut reported = Vec::new();
        for &(id, phi, refusal) in &survey.refused {
            let at = code.first_addition(id, phi);
            let is_shared = survey.constructs.loops.iter().any(|shared| shared.id == id);
            let is_inner_sum = survey.webs.iter().any(|web| web.values.contains(&at));
            if !reported.contains(&at) && (is_shared || !is_inner_sum) {
                reported.push(at);
                let is_marked = self.is_marked(at, is_shared);
                self.leave(at, "loop", is_shared, is_marked, refusal);
            }
        }
    }

    /// The parallel loop within one iteration of which an instruction runs.
    pub(super) fn iteration_around(&self, inst: InstId) -> Option<&Worksharing> {
        self.survey.constructs.loop_around(self.code, inst).filter(|shared| !shared.is_sections)
    }

    /// The mark of a parallel loop is not for the sums within its iterations.
    pub(super) fn is_marked(&self, inst: InstId, is_shared: bool) -> bool {
        match self.iteration_around(inst) {
            Some(shared) if !is_shared => self.marks.has_loop(self.code, inst, Some(shared.id)),
            _ => self.marks.has(self.code, inst),
        }
    }

    /// The one loop that holds all the additions, whose iterations then have an order.
    pub(super) fn sole_loop(&self, loops: &[LoopId], adds: &[crate::reduce::survey::Add]) -> Option<LoopId> {
        let &[id] = loops else { return None };
        adds.iter().all(|add| self.code.in_loop(id, add.inst)).then_some(id)
    }
}
