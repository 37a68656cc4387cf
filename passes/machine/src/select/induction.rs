//! Strength reduction in innermost loops: each stream of addresses gets a pointer that steps along it,
//! and a counter that is left with nothing but the exit test hands that test to a pointer.

use kerf_ir::control::LoopId;
use kerf_ir::{BlockId, InstId, Op, Operand};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Selector;
use super::linear::{Linear, LinearValues, Terms};
use super::values::{Facts, Value};
use crate::code::{ExitTest, Input, Operation, Phi, Reg, Role};
use crate::{Bank, Class};

/// An exit test considers this many of the loop's variables.
const MOST_ALTERNATIVES: usize = 8;

#[derive(Default)]
pub struct Inductions {
    /// The innermost loop being selected.
    current: Option<LoopId>,
    linear: LinearValues,
    /// The current loop's pointers, by their terms and the stretch of offsets that each serves.
    pointers: FxHashMap<(Terms, i64), Reg>,
    added: Vec<Pointer>,
    variables: FxHashSet<InstId>,
    /// The variables of each loop that step by a constant.
    steady: FxHashMap<LoopId, Vec<Reg>>,
}

struct Pointer {
    within: LoopId,
    reg: Reg,
    start: Reg,
    /// `None` for a constant that fits in the instruction.
    step: Option<Reg>,
}

impl Inductions {
    pub fn is_variable(&self, phi: InstId) -> bool {
        self.variables.contains(&phi)
    }
}

impl Selector<'_> {
    pub fn find_inductions(&mut self, header: BlockId) {
        let loops = &self.control.loops;
        let suits =
            |&id: &LoopId| loops.is_innermost(id) && loops[id].reducible && !self.function.attributes.optnone;
        let inductions = &mut self.inductions;
        inductions.current =
            loops.headed_by(header).filter(suits).filter(|_| !self.program.kernels.contains_key(&header));
        inductions.linear =
            inductions.current.map(|id| LinearValues::new(self.program, &loops[id])).unwrap_or_default();
        inductions.variables.extend(inductions.linear.steps.keys());
        inductions.pointers = FxHashMap::default();
    }

    fn reduced_loop(&self) -> Option<LoopId> {
        self.inductions.current.filter(|&id| self.code.nodes[self.node].within == Some(id))
    }

    /// The pointer that steps along with `address`, if there can be one.
    pub fn induction_base(&mut self, address: Operand) -> Option<Value> {
        let within = self.reduced_loop()?;
        let form = self.inductions.linear.recurrence(address)?.clone();
        if let [((phi, None), 1)] = form.terms[..]
            && self.fits(form.offset)
        {
            return Some(self.value(phi));
        }
        let bits = self.machine.isa.immediate_bits;
        let key = (form.terms.clone(), form.offset.wrapping_add(1 << (bits - 1)) >> bits);
        if let Some(&reg) = self.inductions.pointers.get(&key) {
            return Some(Value::Reg(reg));
        }
        let here = self.node;
        self.node = self.code.preheader(within);
        let (start, step) = (self.first_value(&form, within), self.step_register(&form));
        self.node = self.code.node(self.control.loops[within].header);
        let reg = self.new_register(Bank::Integer, Facts::UNKNOWN);
        self.node = here;
        self.inductions.pointers.insert(key, reg);
        self.inductions.added.push(Pointer { within, reg, start, step });
        self.inductions.steady.entry(within).or_default().push(reg);
        Some(Value::Reg(reg))
    }

    /// Computes `form` for the first iteration.
    fn first_value(&mut self, form: &Linear, within: LoopId) -> Reg {
        let mut total = Value::Int(0);
        for &((operand, factor), coefficient) in &form.terms {
            let operand = match operand {
                Operand::Inst(phi) if self.inductions.linear.steps.contains_key(&phi) => {
                    let mut entries = self.program[phi].incoming();
                    let entry = entries.find(|&(_, from)| {
                        self.code.node_of[from].is_some() && !self.control.loops.contains(within, from)
                    });
                    entry.expect("a loop has an entry").0
                }
                _ => operand,
            };
            let term = match (self.value(operand), factor.map(|factor| self.value(factor))) {
                (value, None) => value,
                (Value::Int(number), Some(factor)) => self.scale(factor, number),
                (value, Some(factor)) => self.integer(Class::Multiply, 1, &[value, factor], Facts::UNKNOWN),
            };
            let term = self.scale(term, coefficient);
            total = self.sum(total, term);
        }
        match (total, self.recipe(total)) {
            (Value::Reg(reg), _) => reg,
            (_, recipe) => self.define(
                Bank::Integer,
                Class::Alu,
                recipe.map_or(0, |recipe| recipe.count),
                &[],
                Facts::UNKNOWN,
            ),
        }
    }

    /// Computes what an iteration adds to `form`, unless that is a constant.
    fn step_register(&mut self, form: &Linear) -> Option<Reg> {
        let linear = &self.inductions.linear;
        let steps = linear
            .phi_terms(form)
            .flat_map(|(phi, factor)| linear.steps[&phi].terms.iter().map(|term| term.0.0).chain(factor));
        let operands: Vec<_> = steps.collect();
        let inputs: Vec<_> = operands.into_iter().map(|operand| self.value(operand)).collect();
        (!inputs.is_empty()).then(|| self.define(Bank::Integer, Class::Alu, 1, &inputs, Facts::UNKNOWN))
    }

    /// Notes the branch just selected if it leaves the loop by comparing a counter with a bound.
    pub fn note_exit_test(&mut self, branch: InstId, condition: Operand) {
        let program = self.program;
        let (Some(within), Operand::Inst(comparison)) = (self.reduced_loop(), condition) else { return };
        let (Op::ICmp(_), &[left, right]) = (&program[comparison].op, &program[comparison].operands[..])
        else {
            return;
        };
        let linear = &self.inductions.linear;
        let (moving, bound) = if linear.is_invariant(right) { (left, right) } else { (right, left) };
        let leaves = program[program[branch].block]
            .successors
            .iter()
            .any(|&to| !self.control.loops.contains(within, to));
        let Some(form) = linear.recurrence(moving).filter(|_| leaves && linear.is_invariant(bound)) else {
            return;
        };
        let Some(counter) =
            linear.phi_terms(form).next().and_then(|(phi, _)| self.results[phi].first()?.reg())
        else {
            return;
        };

        let steady = program
            .phis(self.control.loops[within].header)
            .take(MOST_ALTERNATIVES)
            .filter(|phi| linear.steps.get(phi).is_some_and(|step| step.terms.is_empty()));
        let others = steady.filter_map(|phi| self.results[phi].first()?.reg()).collect();
        // The end is the start plus the scaled number of iterations.
        let (node, bound) = (self.node, self.value(bound));
        self.node = self.code.preheader(within);
        let end = self.define(
            Bank::Integer,
            Class::Alu,
            if bound.reg().is_some() { 2 } else { 1 },
            &[self.immediate(bound)],
            Facts::UNKNOWN,
        );
        self.node = node;
        self.code.exit_tests.push(ExitTest { node, counter, others, end });
    }

    /// Steps each added pointer at the end of its loop.
    pub fn finish_inductions(&mut self) {
        for test in &mut self.code.exit_tests {
            let pointers = self.code.nodes[test.node].within.and_then(|id| self.inductions.steady.get(&id));
            test.others.extend(pointers.into_iter().flatten().take(MOST_ALTERNATIVES));
        }
        let mut steps = Vec::new();
        for Pointer { within, reg, start, step } in std::mem::take(&mut self.inductions.added) {
            let mut inputs = vec![(self.code.preheader(within), Input::Reg(start))];
            for &latch in &self.control.loops[within].latches {
                self.node = self.code.node(latch);
                let next = self.new_register(Bank::Integer, Facts::UNKNOWN);
                let uses = std::iter::once(reg).chain(step).collect();
                steps.push((
                    self.node,
                    Operation {
                        class: Class::Alu,
                        count: 1,
                        role: Role::Pure,
                        def: Some(next),
                        uses,
                        inst: None,
                    },
                ));
                inputs.push((self.node, Input::Reg(next)));
            }
            self.code.phis.push(Phi { def: reg, inputs, induction: true });
        }
        for (node, step) in steps {
            let operations = &mut self.code.nodes[node].operations;
            let branches = operations
                .last()
                .is_some_and(|last| last.class == Class::Branch && last.role == Role::Effect);
            operations.insert(operations.len() - usize::from(branches), step);
        }
    }
}
