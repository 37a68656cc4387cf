//! Partial sums that a thread keeps in memory of its own, such as its copy of an array.
//!
//! Their terms wait in a table, from which the folds take them unrounded. That is right if the memory is zero but
//! for those terms, and nothing else looks at it before the last fold. What looks later finds them rounded into it.

use kerf_ir::memory::{Access, Object, Precision};
use kerf_ir::{InstId, Op, Operand};

use super::pointers::bytes;
use super::{Addend, Bytes, Deferral, Planner, Step};
use crate::reduce::remarks::Refusal;
use crate::reduce::survey::Update;

pub struct Private<'a> {
    /// The loads that fold it.
    pub folds: Vec<InstId>,
    pub updates: Vec<&'a Update>,
    /// The calls of inner regions that reduce into it, each with the local that it is given.
    pub inner_teams: Vec<(InstId, Operand)>,
    /// The writes of zeros while terms may be waiting.
    pub resets: Vec<Bytes>,
    /// The instructions before which all terms are rounded into it.
    pub ends: Vec<InstId>,
}

impl<'a> Planner<'a, '_> {
    fn read_by(&self, load: InstId) -> Option<&'a Access> {
        self.memory().accesses(load).first().filter(|_| self.code.is_plain_load(load))
    }

    pub(super) fn reads_private(&self, load: InstId) -> bool {
        self.read_by(load).is_some_and(|access| self.is_private(access))
    }

    /// The memory that `load` reads, given all the loads that fold private memory.
    pub(super) fn private(&self, load: InstId, all_folds: &[InstId]) -> Result<Private<'a>, Refusal> {
        let (code, program, memory) = (self.code, self.code.program, self.memory());
        let whole = self.read_by(load).ok_or(Refusal::Irregular)?;
        let objects: Vec<_> = whole.targets.iter().map(|(object, _)| object).collect();
        let sites =
            objects.iter().filter_map(|&object| match memory.analysis.points_to.objects[object].object {
                Object::Local(site) | Object::Heap(site) => Some(site),
                _ => None,
            });
        let sites: Vec<_> = sites.collect();
        let shares_object = |inst| {
            memory
                .accesses(inst)
                .iter()
                .any(|access| access.targets.iter().any(|(object, _)| objects.contains(&object)))
        };
        let folds: Vec<_> = all_folds.iter().copied().filter(|&fold| shares_object(fold)).collect();
        let folded = || folds.iter().filter_map(|&fold| self.read_by(fold));
        let meets = |access: &&Access| folded().any(|own| memory.may_conflict(own, access, Precision::Full));
        let touches =
            |inst| !code.is_modest(inst) && memory.accesses(inst).iter().any(|access| meets(&access));
        let is_own = |update: &&Update| {
            !update.is_atomic
                && touches(update.store)
                && self.target(update).is_some_and(|target| self.is_private(target))
        };
        let updates: Vec<_> = self.open.iter().copied().filter(is_own).collect();
        let inner_team = |call| {
            Some((call, super::nested::passed(code, self.relayed, call, |local| sites.contains(&local))?))
        };
        let inner_teams: Vec<_> = code.insts().filter_map(inner_team).collect();
        let is_known = |inst| {
            inner_teams.iter().any(|team| team.0 == inst)
                || folds.contains(&inst)
                || sites.contains(&inst)
                || updates.iter().any(|update| update.owns(inst))
        };
        let ends_life = |inst: InstId| {
            let (name, operands) = (code.callee(inst), &program[inst].operands);
            let is_inside = |save| {
                sites
                    .iter()
                    .any(|&site| matches!(program[site].op, Op::Alloca { .. }) && code.precedes(save, site))
            };
            matches!(program[inst].op, Op::Ret)
                || (name == "free" || name.starts_with("_Zd")) && touches(inst)
                || name.starts_with("llvm.lifetime.end")
                    && sites.iter().any(|&site| operands.contains(&Operand::Inst(site)))
                || name.starts_with("llvm.stackrestore")
                    && !matches!(operands[0], Operand::Inst(save) if !program[save].is_phi() && !is_inside(save))
        };
        // `std::vector` fills itself with copies of its first element.
        let writes_zero = |inst: InstId| match (&program[inst].op, &program[inst].operands[..]) {
            (Op::Store(_), &[Operand::Inst(copied), _]) => {
                code.is_plain_load(copied) && touches(copied) && self.reads_private(copied)
            }
            (Op::Store(_), &[value, _]) => code.is_zero(value),
            (_, &[_, value, ..]) => code.callee(inst).starts_with("llvm.memset.") && code.is_zero(value),
            _ => false,
        };

        let before_fold = code.reach_back(folds.iter().copied(), |inst| !ends_life(inst));
        let writes = |inst| {
            memory
                .accesses(inst)
                .iter()
                .filter(meets)
                .any(|access| access.mode == kerf_ir::memory::Mode::Write)
        };
        let is_start = |&&inst: &&InstId| {
            touches(inst) && writes(inst) && !is_known(inst) && !ends_life(inst) && !writes_zero(inst)
        };
        if let Some(&write) = before_fold.iter().find(is_start) {
            return Err(Refusal::NotFolded(write));
        }
        let mut private = Private {
            folds: folds.clone(),
            updates: updates.clone(),
            inner_teams: inner_teams.clone(),
            resets: Vec::new(),
            ends: Vec::new(),
        };
        let is_reset = |inst| {
            writes_zero(inst)
                && !matches!(program[inst].operands[0], Operand::Inst(_) if matches!(program[inst].op, Op::Store(_)))
        };
        let ends = |inst| ends_life(inst) || touches(inst) && !is_known(inst) && !is_reset(inst);
        for inst in code.reach(
            updates.iter().map(|update| update.store).chain(inner_teams.iter().map(|team| team.0)),
            |inst| !ends(inst),
        ) {
            if ends(inst) && !ends_life(inst) && before_fold.contains(&inst) {
                return Err(Refusal::NotFolded(inst));
            } else if ends(inst) {
                private.ends.push(inst);
            } else if touches(inst) && is_reset(inst) {
                private.resets.extend(bytes(code, inst).ok_or(Refusal::NotFolded(inst))?);
            }
        }
        Ok(private)
    }

    /// Returns the table in which its terms wait.
    pub(super) fn add_private(&mut self, private: &Private<'a>) -> usize {
        let table = self.new_table();
        let looks: Vec<_> = private
            .resets
            .iter()
            .map(|bytes| bytes.inst)
            .chain(private.ends.iter().chain(&private.folds).copied())
            .collect();
        self.defer_own(&private.updates, table, &looks);
        self.edits.steps.extend(private.inner_teams.iter().map(|&(call, local)| Step::InnerTeam {
            table,
            call,
            local,
        }));
        self.edits.steps.extend(private.resets.iter().map(|&bytes| Step::Touch { table, bytes }));
        self.edits.steps.extend(private.ends.iter().map(|&before| Step::Finish { table, before }));
        table
    }

    /// Sends updates of the thread's own memory to a table. Those that stay at one place for a loop in which none
    /// of `looks` needs the table get there through an accumulator, which is quicker.
    pub(super) fn defer_own(&mut self, updates: &[&'a Update], table: usize, looks: &[InstId]) {
        let code = self.code;
        for &update in updates {
            if !self.open.iter().any(|open| open.store == update.store) {
                continue;
            }
            let is_steady = |&id: &_| {
                code.seems_invariant(update.pointer, id) && !looks.iter().any(|&inst| code.in_loop(id, inst))
            };
            match code
                .loops_around(update.store)
                .take_while(is_steady)
                .last()
                .filter(|&id| code.preheader(id).is_some())
            {
                Some(id) => {
                    let group = self.group(update, id);
                    group.iter().for_each(|update| self.close(update));
                    self.add_cell(&group, id, Vec::new(), Some(table));
                }
                None => {
                    self.close(update);
                    let addends = update.terms.iter().map(|&term| Addend::Term(term)).collect();
                    self.edits.deferrals.push(Deferral { update: update.clone(), table, addends });
                }
            }
        }
    }
}
