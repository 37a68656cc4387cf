//! Conditional branches and switches. Which way falls through is left to the layout.

use std::collections::BTreeMap;

use kerf_ir::{BlockId, InstId, Op, Operand};

use super::Selector;
use super::values::{Origin, Value};
use crate::{Class, Cost};

/// A jump table may be this many times longer than its cases.
const TABLE_SPARSENESS: u64 = 10;
/// Up to this many ranges of cases are tested in turn; more are halved.
const LINEAR_TESTS: usize = 3;

/// Consecutive case values with one target.
struct Cases {
    first: i64,
    last: i64,
    target: BlockId,
}

/// For each target of a switch, the summed cost of the ways to it, and their number.
type Ways = BTreeMap<BlockId, (Cost, u64)>;

impl Selector<'_> {
    pub fn branch(&mut self, id: InstId) {
        let Some(&operand) = self.program[id].operands.first() else { return };
        let condition = self.value(operand);
        let condition = self.uninverted(condition);
        let local = |value: Value| value.reg().is_some_and(|reg| self.code.registers[reg].node == self.node);
        let is_comparison =
            |value: Value| matches!(self.facts(self.uninverted(value)).origin, Origin::Compare(..));
        // Two branches cost less than two truth values, their conjunction and a branch.
        let conditions = match self.facts(condition).origin {
            Origin::Logic(first, second)
                if local(condition) && (is_comparison(first) || is_comparison(second)) =>
            {
                &[first, second][..]
            }
            _ => &[condition],
        };
        for &condition in conditions {
            let tested = self.tested(condition);
            self.effect(Class::Branch, 1, &tested);
        }
        self.note_exit_test(id, operand);
    }

    pub fn jump_to_register(&mut self, target: Operand) {
        let target = self.value(target);
        self.effect(Class::Branch, 1, &[target]);
    }

    pub fn switch(&mut self, id: InstId, values: &[Operand]) {
        let (program, inst) = (self.program, &self.program[id]);
        let successors = &program[inst.block].successors;
        let subject = self.value(inst.operands[0]);
        let subject = self.normalize(subject, self.element_of(inst.operands[0]).bits);
        let mut cases: Vec<_> = (values.iter().zip(&successors[1..]))
            .map(|(&value, &target)| (program.int(value).unwrap_or(0), target))
            .map(|(value, target)| Cases { first: value, last: value, target })
            .collect();
        cases.sort_by_key(|case| case.first);
        cases.dedup_by(|next, run| {
            let joins = next.target == run.target && next.first.checked_sub(1) == Some(run.last);
            run.last = if joins { next.last } else { run.last };
            joins
        });
        self.effect(Class::Alu, 0, &[subject]);
        let default = successors[0];
        let has_default = !matches!(program[program[default].insts.first()].op, Op::Unreachable);
        let mut ways = Ways::new();
        self.dispatch(&cases, default, has_default, Cost::default(), &mut ways);
        for (target, (total, count)) in ways {
            let mean = |total: u64| (total + count / 2) / count;
            let cost = Cost { instructions: mean(total.instructions), cycles: mean(total.cycles) };
            self.code.charge_edge(inst.block, target, cost);
        }
    }

    /// Prices each way through the tests that tell `cases` apart, which `before` was paid to reach.
    fn dispatch(
        &mut self,
        cases: &[Cases],
        default: BlockId,
        has_default: bool,
        before: Cost,
        ways: &mut Ways,
    ) {
        let machine = self.machine;
        let alu = |count| machine.sequence(Class::Alu, count);
        let (test, taken) = (machine.sequence(Class::Branch, 1), machine.taken_branch());
        let mut reach = |target, cost| {
            let way = ways.entry(target).or_default();
            *way = (way.0 + cost, way.1 + 1);
        };
        let [first, .., last] = cases else {
            let cost = cases.first().map_or(before, |only| before + self.case_test(only));
            cases.iter().for_each(|only| reach(only.target, cost + taken));
            return reach(default, cost);
        };
        let span = last.last.abs_diff(first.first);
        let bounded =
            before + alu(u32::from(first.first != 0)) + if has_default { alu(1) + test } else { alu(0) };
        let mut targets: Vec<_> = cases.iter().map(|case| case.target).collect();
        targets.sort_unstable();
        targets.dedup();
        if span < self.word.into() && targets.len() <= LINEAR_TESTS && cases.len() > 2 * targets.len() {
            // One bit for each value: a shift, then a mask and a test for each target.
            let mut cost = bounded + alu(1);
            for target in targets {
                cost += alu(2) + test;
                reach(target, cost + taken);
            }
            reach(default, bounded + taken);
            reach(default, cost);
        } else if cases.len() >= machine.isa.jump_table_cases as usize
            && span / TABLE_SPARSENESS < cases.len() as u64
        {
            // Scale, add the table's address, load the target and jump. A loop keeps that address.
            let address = if self.code.nodes[self.node].within.is_some() { 0 } else { 2 };
            let cost = bounded + alu(2 + address) + machine.sequence(Class::Load, 1) + test + taken;
            cases.iter().for_each(|case| reach(case.target, cost));
            reach(default, bounded + taken);
        } else if cases.len() <= LINEAR_TESTS {
            let mut cost = before;
            for case in cases {
                cost += self.case_test(case);
                reach(case.target, cost + taken);
            }
            reach(default, cost);
        } else {
            let (low, high) = cases.split_at(cases.len() / 2);
            let halved = before + self.comparand(high[0].first) + test;
            self.dispatch(low, default, has_default, halved, ways);
            self.dispatch(high, default, has_default, halved + taken, ways);
        }
    }

    fn case_test(&self, case: &Cases) -> Cost {
        let range = self.machine.sequence(Class::Alu, u32::from(case.first != case.last && case.first != 0));
        range + self.comparand(case.last) + self.machine.sequence(Class::Branch, 1)
    }

    /// What it costs to have `number` in a register, which a loop does beforehand.
    fn comparand(&self, number: i64) -> Cost {
        let needed = number != 0 && self.code.nodes[self.node].within.is_none();
        let recipe = self.recipe(Value::Int(number)).filter(|_| needed);
        recipe.map_or(Cost::default(), |recipe| self.machine.sequence(recipe.class, recipe.count))
    }
}
