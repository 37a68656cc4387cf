//! Emits trip counts and overlap tests.
//!
//! Polynomials are mathematical integers, so each is evaluated in a type in which it cannot wrap. Values are
//! frozen first: one that is poison is not used by the loop, so any number will do for it.

use rustc_hash::FxHashMap;

use super::{COUNTER_BITS, Guard};
use crate::address::{Bound, Evolution, Polynomial, Symbol};
use crate::control::LoopId;
use crate::llvm::{Builder, Handles, Module, Opcode, Type, Value};
use crate::{Operand, Predicate};

/// Emits at one point before a loop, where the builder stands. No loop around that point may have been
/// edited since the module was read.
pub struct Emitter<'a, 'c> {
    module: &'a Module<'c>,
    builder: &'a Builder<'c>,
    handles: &'a Handles<'c>,
    evolution: &'a Evolution<'a>,
    values: FxHashMap<Operand, Value<'c>>,
    counters: FxHashMap<LoopId, Value<'c>>,
}

impl<'a, 'c> Emitter<'a, 'c> {
    pub fn new(
        module: &'a Module<'c>,
        builder: &'a Builder<'c>,
        handles: &'a Handles<'c>,
        evolution: &'a Evolution<'a>,
    ) -> Self {
        Self {
            module,
            builder,
            handles,
            evolution,
            values: FxHashMap::default(),
            counters: FxHashMap::default(),
        }
    }

    /// An `i1` that is true if every test passes.
    pub fn guard(&mut self, guard: &Guard) -> Value<'c> {
        let (builder, mut conditions) = (self.builder, Vec::new());
        let mut known = FxHashMap::default();
        for test in &guard.tests {
            let mut last = FxHashMap::default();
            for (id, bound) in &test.bounds {
                let count =
                    known.entry((bound.distance.clone(), bound.step, bound.must_hit)).or_insert_with(|| {
                        let (count, holds) = self.back_edges(bound);
                        conditions.push(holds);
                        count
                    });
                last.insert(*id, *count);
            }
            let ends =
                [&test.sweeps[0].first, &test.sweeps[0].last, &test.sweeps[1].first, &test.sweeps[1].last];
            let ty = self.type_for(&ends);
            let [first, end, other_first, other_end] = ends.map(|form| self.evaluate(form, ty, &last));
            let highest = self.constant((1 << (8 * self.evolution.program.pointer_bytes)) - 1, ty);
            let in_space =
                [first, end, other_first, other_end].map(|end| builder.compare(Predicate::Ule, end, highest));
            let below = builder.compare(Predicate::Slt, end, other_first);
            let above = builder.compare(Predicate::Slt, other_end, first);
            conditions.extend(in_space.into_iter().chain([builder.binary(Opcode::LLVMOr, below, above)]));
        }
        let both = |all, condition| builder.binary(Opcode::LLVMAnd, all, condition);
        conditions.into_iter().reduce(both).unwrap_or_else(|| self.int(1).int(1))
    }

    /// The most back edges that a bound allows, as an `i64`, and an `i1` that says whether the bound holds.
    pub fn back_edges(&mut self, bound: &Bound) -> (Value<'c>, Value<'c>) {
        let (builder, word, ty) = (self.builder, self.int(64), self.type_for(&[&bound.distance]));
        let distance = self.evaluate(&bound.distance, ty, &FxHashMap::default());
        let mut holds = builder.compare(Predicate::Ult, distance, self.constant(1 << COUNTER_BITS, ty));
        let distance = builder.resize(distance, word);
        if bound.step == 1 {
            return (distance, holds);
        }
        let step = word.int(bound.step as u64);
        if bound.must_hit {
            let hits =
                builder.compare(Predicate::Eq, builder.binary(Opcode::LLVMURem, distance, step), word.zero());
            holds = builder.binary(Opcode::LLVMAnd, holds, hits);
        }
        (builder.binary(Opcode::LLVMUDiv, distance, step), holds)
    }

    /// A polynomial's value modulo the size of an integer type.
    pub fn wrapping(&mut self, form: &Polynomial, ty: Type<'c>) -> Value<'c> {
        self.evaluate(form, ty, &FxHashMap::default())
    }

    fn int(&self, bits: u32) -> Type<'c> {
        self.module.context().int_type(bits)
    }

    fn constant(&self, value: i128, ty: Type<'c>) -> Value<'c> {
        self.builder.resize_signed(self.int(128).wide_int(value), ty)
    }

    /// An integer type that holds each polynomial with its sign.
    fn type_for(&self, forms: &[&Polynomial]) -> Type<'c> {
        let symbol_bits = |symbol| match symbol {
            Symbol::Signed(value) | Symbol::Unsigned(value) => {
                self.evolution.program.type_of(value).int_bits().unwrap_or(64)
            }
            _ => COUNTER_BITS,
        };
        let magnitude = |number: i128| 128 - number.unsigned_abs().leading_zeros();
        let bits = |form: &&Polynomial| {
            let terms = form.terms().map(|(atoms, coefficient)| {
                magnitude(coefficient) + atoms.iter().map(|atom| symbol_bits(atom.symbol)).sum::<u32>()
            });
            terms.fold(magnitude(form.constant), u32::max) + magnitude(form.terms().count() as i128) + 1
        };
        self.int(forms.iter().map(bits).fold(64, u32::max).next_multiple_of(64))
    }

    /// `last` gives the counters of loops that have not begun.
    fn evaluate(
        &mut self,
        form: &Polynomial,
        ty: Type<'c>,
        last: &FxHashMap<LoopId, Value<'c>>,
    ) -> Value<'c> {
        let builder = self.builder;
        let mut sum = (form.constant != 0).then(|| self.constant(form.constant, ty));
        for (atoms, coefficient) in form.terms() {
            let scale = (coefficient != 1).then(|| self.constant(coefficient, ty));
            let factors = atoms.iter().map(|atom| match atom.symbol {
                Symbol::Signed(value) => builder.resize_signed(self.value(value), ty),
                Symbol::Unsigned(value) => builder.resize(self.value(value), ty),
                Symbol::Counter(id) | Symbol::Distance(id) => {
                    builder.resize(last.get(&id).copied().unwrap_or_else(|| self.counter(id)), ty)
                }
            });
            let term =
                factors.chain(scale).reduce(|left, right| builder.binary(Opcode::LLVMMul, left, right));
            sum = sum
                .into_iter()
                .chain(term)
                .reduce(|left, right| builder.binary(Opcode::LLVMAdd, left, right));
        }
        sum.unwrap_or(ty.zero())
    }

    fn value(&mut self, operand: Operand) -> Value<'c> {
        let (builder, value, ty) =
            (self.builder, self.handles.value(operand), self.evolution.program.type_of(operand));
        let address = self.int(8 * ty.bytes.unwrap_or(8) as u32);
        *self.values.entry(operand).or_insert_with(|| {
            builder.freeze(if ty.is_pointer() {
                builder.cast(Opcode::LLVMPtrToInt, value, address)
            } else {
                value
            })
        })
    }

    /// Gives a loop around this point a counter.
    fn counter(&mut self, id: LoopId) -> Value<'c> {
        let (word, handles, control) = (self.int(64), self.handles, &self.evolution.control);
        let (program, context) = (self.evolution.program, self.module.context());
        *self.counters.entry(id).or_insert_with(|| {
            let (builder, header) = (context.builder(), control.loops[id].header);
            builder.position_before(handles.blocks[header].instructions()[0]);
            let counter = builder.phi(word);
            builder.position_before(handles.blocks[header].first_insertion_point());
            let next = builder.binary(Opcode::LLVMAdd, counter, word.int(1));
            for from in control.cfg.blocks {
                let value = if control.loops.contains(id, from) { next } else { word.zero() };
                let edges = program[from].successors.iter().filter(|&&to| to == header);
                edges.for_each(|_| counter.add_incoming(value, handles.blocks[from]));
            }
            counter
        })
    }
}
