//! Checks a plan by following each value through the copies that it makes. It shares nothing with the solver.

use kerf_ir::graph::Kind;
use kerf_ir::stream::flows::{Buffer, Dependence, Point};

use super::plan::{Plan, Problem, Versioned};
use crate::staging::Move;

/// Where a byte's value is.
#[derive(Clone, Copy, Default)]
struct Whereabouts {
    version: bool,
    marked: bool,
    original: bool,
    /// No mark is left from the version's last iteration.
    is_clean: bool,
}

pub fn check(problem: &Problem, plan: &Plan) -> Result<(), String> {
    let (of, replicated) = (&plan.groups.of, &plan.groups.replicated);
    if let Some(tie) =
        problem.ties.iter().find(|tie| of[tie.first] != of[tie.last] || replicated[of[tie.first]])
    {
        return Err(format!("it ignores {}", tie.cause));
    }
    for (at, buffer) in problem.buffers.iter().enumerate() {
        let is_warmed = |each: &Dependence| plan.warms_up && buffer.is_warming(each, &problem.parallel);
        let fault = match plan.versions.iter().find(|versioned| versioned.buffer == at) {
            Some(_) if buffer.fixed.is_some() => buffer.dependences.first(),
            Some(versioned) => buffer.parts().into_iter().find_map(|part| {
                let byte = Byte { plan, versioned, buffer, offset: part.span[0] };
                part.dependences
                    .into_iter()
                    .find(|each| !byte.is_alone() || !byte.keeps(each, is_warmed(each)))
            }),
            None => buffer.dependences.iter().filter(|each| !is_warmed(each)).find(|each| {
                match (each.from, each.to) {
                    (Point::Stage(from), Point::Stage(to)) => {
                        of[from] > of[to] || each.carried && of[from] == of[to] && replicated[of[to]]
                    }
                    (Point::Stage(from), Point::Ending(to)) => {
                        of[from] < of[to] || of[from] == of[to] && replicated[of[to]]
                    }
                    _ => false,
                }
            }),
        };
        fault.map_or(Ok(()), |each| Err(format!("it breaks the {}", each.describe(&buffer.label))))?;
    }
    Ok(())
}

/// The first of a part.
struct Byte<'a> {
    plan: &'a Plan,
    versioned: &'a Versioned,
    buffer: &'a Buffer,
    offset: u64,
}

impl Byte<'_> {
    fn moves(&self, steps: &[(Move, [u64; 2])]) -> Vec<Move> {
        steps.iter().filter(|step| (step.1[0]..step.1[1]).contains(&self.offset)).map(|step| step.0).collect()
    }

    /// Whether at most one stage, a sequential one, uses the original, and libraries find it where they look.
    fn is_alone(&self) -> bool {
        let (groups, uses) = (&self.plan.groups, &self.versioned.uses);
        let points =
            self.buffer.dependences.iter().flat_map(|each| [each.from, each.to]).filter_map(Point::stage);
        let direct: Vec<_> =
            points.map(|stage| groups.of[stage]).filter(|&group| !uses[group].redirected).collect();
        let copies = |group: usize| {
            [&uses[group].before, &uses[group].after]
                .iter()
                .flat_map(|steps| self.moves(steps))
                .any(|what| what != Move::ClearMarks)
        };
        let users: Vec<_> =
            (0..uses.len()).filter(|&group| direct.contains(&group) || copies(group)).collect();
        users.len() <= 1
            && users.iter().all(|&group| !groups.replicated[group])
            && self.buffer.pinned.keys().all(|&stage| !uses[groups.of[stage]].redirected)
    }

    /// Takes a value through an iteration. `writer` makes it; returns where it ends up, and if `reader` finds it.
    fn follow(
        &self,
        mut at: Whereabouts,
        writer: Option<usize>,
        reader: Option<usize>,
    ) -> (Whereabouts, bool) {
        let mut is_found = false;
        for (group, used) in self.versioned.uses.iter().enumerate() {
            let apply = |at: &mut Whereabouts, steps| {
                for what in self.moves(steps) {
                    match what {
                        Move::ClearMarks => (at.marked, at.is_clean) = (false, true),
                        Move::Merge if at.marked => at.original = at.version,
                        Move::Merge => at.original &= at.is_clean,
                        Move::Load => at.version = at.original,
                        Move::Store => at.original = at.version,
                    }
                }
            };
            apply(&mut at, &used.before);
            is_found |= reader == Some(group) && if used.redirected { at.version } else { at.original };
            if writer == Some(group) {
                let is_noted = used.marks
                    && !self.buffer.untracked.keys().any(|&stage| self.plan.groups.of[stage] == group);
                at = Whereabouts {
                    version: used.redirected,
                    marked: used.redirected && is_noted,
                    original: !used.redirected,
                    ..at
                };
            }
            apply(&mut at, &used.after);
        }
        (at, is_found)
    }

    fn keeps(&self, dependence: &Dependence, is_warmed: bool) -> bool {
        let group = |point: Point| point.stage().map(|stage| self.plan.groups.of[stage]);
        let (writer, reader) = (group(dependence.from).filter(|_| !is_warmed), group(dependence.to));
        let is_seeded = self.versioned.seeds.iter().any(|span| (span[0]..span[1]).contains(&self.offset));
        let from_original = |version| {
            self.follow(Whereabouts { version, original: true, ..Whereabouts::default() }, None, reader)
        };
        // An iteration that does not write the byte must leave it.
        let survives = from_original(false).0.original;
        let (left, is_found) = self.follow(Whereabouts::default(), writer, reader);
        match dependence.to {
            _ if dependence.kind != Kind::Flow => true,
            Point::Ending(_) => false,
            Point::After => left.original && survives,
            _ if writer.is_none() => from_original(is_seeded).1 && survives,
            _ if dependence.carried => left.original && survives && from_original(false).1,
            _ => is_found || writer == reader,
        }
    }
}
