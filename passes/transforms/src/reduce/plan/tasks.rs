//! Task reductions. libomp gives each thread a copy and adds the copies in turn, so the tasks' terms go round it:
//! each task leaves them with the runtime under the original's address, and the group rounds them at its end.

use std::collections::BTreeSet;

use kerf_ir::{BinaryOp, InstId, Op, Operand};

use super::pointers::adds_of;
use super::{Planner, Step};
use crate::reduce::Mode;
use crate::reduce::operations::is_addition;
use crate::reduce::remarks::Refusal;
use crate::reduce::survey::{Update, is_combiner};

/// The size of libomp's `kmp_taskred_input_t`, and where it has two functions. The variable comes first.
const ITEM_BYTES: i64 = 56;
const INITIALISER: i64 = 24;
const COMBINER: i64 = 40;

impl<'a> Planner<'a, '_> {
    pub(super) fn plan_tasks(&mut self) {
        let code = self.code;
        for call in code.insts() {
            match (code.callee(call), code.program[call].arguments()) {
                ("__kmpc_taskred_init", &[_, _, items]) if self.input.supported => {
                    self.plan_group(call, items)
                }
                ("__kmpc_task_reduction_get_th_data", &[_, _, _]) => self.plan_task(call),
                _ => {}
            }
        }
    }

    fn plan_group(&mut self, begin: InstId, items: Operand) {
        let (code, program) = (self.code, self.code.program);
        let fields = code
            .insts()
            .filter(|&inst| matches!(program[inst].op, Op::Store(_)) && code.precedes(inst, begin))
            .filter_map(|store| {
                let address = code.address(program[store].operands[1]);
                (address.base == items && address.step == 0)
                    .then_some((address.offset, program[store].operands[0]))
            });
        let fields: Vec<_> = fields.collect();
        let ends = self.group_ends(begin);
        for &(offset, original) in fields.iter().filter(|field| field.0 % ITEM_BYTES == 0) {
            let function_at = |position| match fields.iter().find(|field| field.0 == offset + position) {
                Some(&(_, Operand::Function(function))) => Some(function),
                _ => None,
            };
            let Some(combiner) = function_at(COMBINER) else { continue };
            let has = |wanted: &[BinaryOp]| {
                program[combiner]
                    .insts
                    .iter()
                    .any(|inst| matches!(program[inst].op, Op::Binary(op) if wanted.contains(&op)))
            };
            let is_custom = program[combiner].insts.iter().any(|inst| is_combiner(code.callee(inst)));
            let is_marked = self.marks.has(code, begin);
            if has(&[BinaryOp::FMul]) || is_custom {
                self.leave(begin, "task", true, is_marked, Refusal::NotASum);
            } else if has(&[BinaryOp::FAdd]) && !ends.is_empty() {
                let is_zero = |&inst: &InstId| {
                    matches!(program[inst].op, Op::Store(_))
                        && code.is_zero(program[inst].operands[0])
                        && matches!(code.real_bits(program[inst].operands[0]), Some(32 | 64))
                };
                let zeros =
                    function_at(INITIALISER).map(|id| program[id].insts.iter().filter(is_zero).collect());
                let zeros: Vec<_> = zeros.unwrap_or_default();
                let clears = |inst: InstId| match program[inst].op {
                    Op::Store(_) => code.is_zero(program[inst].operands[0]) && !zeros.contains(&inst),
                    _ => code.callee(inst).starts_with("llvm.memset."),
                };
                if self.input.optimised
                    && function_at(INITIALISER).is_some_and(|id| program[id].insts.iter().any(clears))
                {
                    self.leave(begin, "task", true, is_marked, Refusal::Cleared);
                }
                self.edits.steps.push(Step::TaskGroup { original, begin, ends: ends.clone(), zeros });
            }
        }
    }

    /// The calls that end the task group in which `begin` stands.
    fn group_ends(&self, begin: InstId) -> Vec<InstId> {
        let code = self.code;
        let is_edge = |inst| matches!(code.callee(inst), "__kmpc_taskgroup" | "__kmpc_end_taskgroup");
        let (mut ends, mut seen, mut pending) = (Vec::new(), BTreeSet::new(), vec![(begin, 0)]);
        while let Some((after, depth)) = pending.pop() {
            for edge in code
                .reach([after], |inst| !is_edge(inst))
                .into_iter()
                .filter(|&inst| is_edge(inst) && seen.insert(inst))
            {
                match (code.callee(edge), depth) {
                    ("__kmpc_taskgroup", _) => pending.push((edge, depth + 1)),
                    (_, 0) => ends.push(edge),
                    _ => pending.push((edge, depth - 1)),
                }
            }
        }
        ends.retain(|&end| code.precedes(begin, end));
        ends
    }

    fn plan_task(&mut self, copy: InstId) {
        let (code, program) = (self.code, self.code.program);
        let is_to_copy = |update: &&Update| code.address(update.pointer).base == Operand::Inst(copy);
        let updates: Vec<_> = self.open.iter().copied().filter(is_to_copy).collect();
        let (mut pending, mut other_use) = (vec![copy], None);
        while let Some(pointer) = pending.pop() {
            for &user in code.users(pointer) {
                match program[user].op {
                    Op::Gep(_) => pending.push(user),
                    _ if updates.iter().any(|update| update.owns(user)) => {}
                    _ => other_use = other_use.or(Some(user)),
                }
            }
        }
        let Some(at) = updates.first().map(|update| update.store) else {
            // Only a real that is used in some other way is this pass's business.
            let is_real = |inst| code.access(inst).is_some_and(|(_, value)| code.holds_reals(value));
            let is_passed =
                |inst: InstId| program[inst].call().is_some() && !code.callee(inst).starts_with("llvm.");
            let adds = code.insts().any(|inst| is_addition(code.handles.insts[inst]));
            if let Some(user) = other_use.filter(|&user| adds && (is_real(user) || is_passed(user))) {
                self.leave(user, "task", true, self.marks.has(code, user), Refusal::NotFolded(user));
            }
            return;
        };
        let is_marked = self.marks.has(code, at);
        let modifier = self.regions.under_task_modifier.contains(&code.id).then_some(Refusal::TaskModifier);
        if let Some(refusal) = self.veto(true, is_marked).or(other_use.map(Refusal::NotFolded)).or(modifier) {
            updates.iter().for_each(|update| self.close(update));
            return self.leave(at, "task", true, is_marked, refusal);
        }
        let addresses: Vec<_> = updates.iter().map(|update| update.pointer).collect();
        let doubt = self.doubt(&adds_of(updates.iter().copied()), &addresses, None);
        let table = self.new_table();
        self.defer_own(&updates, table, &[]);
        let returns = code.insts().filter(|&inst| matches!(program[inst].op, Op::Ret)).collect();
        self.edits.steps.push(Step::Task { table, copy, returns });
        self.cover(at, "task", Mode::Exact, doubt.map(Into::into));
    }
}
