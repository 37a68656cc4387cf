//! Addresses that move by a fixed amount in each iteration, and the tests that tell them apart before a loop.
//!
//! A stream sweeps a range of addresses whose start and length are known on entry. Two ranges are disjoint if
//! each starts no nearer to the other than that one's length, modulo the size of memory. And a read that starts
//! behind a write, and moves at the same pace, stays behind it: that needs no trip count, and also holds for a
//! copy within one buffer.

use kerf_ir::Predicate;
use kerf_ir::address::{Bound, Polynomial, Symbol};
use kerf_ir::control::LoopId;
use kerf_ir::guard::Emitter;
use kerf_ir::llvm::{Builder, Handles, Module, Opcode, Type, Value};
use kerf_ir::memory::FunctionMemory;

use super::window::Item;

/// Strides, trip counts and offsets are below this, so that their products fit 64 bits.
const LARGEST: i128 = 1 << 30;

/// Accesses at constant distances from one another.
struct Stream {
    origin: Polynomial,
    stride: Polynomial,
    /// From the origin, the first byte and the one after the last.
    low: i128,
    high: i128,
    /// Its origin and stride can be computed before the loop.
    is_known: bool,
    /// Every iteration that goes on to another makes all its accesses, so that it cannot wrap around memory.
    is_steady: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Test {
    streams: [usize; 2],
    /// It is enough that the second never overwrites what the first has read.
    pub one_way: bool,
}

pub struct Streams {
    streams: Vec<Stream>,
    /// Each item's stream, and its offset from that one's origin.
    places: Vec<Option<(usize, i128)>>,
    bound: Option<Bound>,
}

/// Whether every iteration that goes on to another runs the item.
pub fn is_steady(memory: &FunctionMemory, id: LoopId, item: &Item) -> bool {
    let (control, block) = (memory.control, memory.program[item.access.inst].block);
    control.loops[id].latches.iter().all(|&latch| control.dominators.dominates(block, latch))
}

impl Streams {
    pub fn new(memory: &FunctionMemory, body_of: Option<LoopId>, items: &[Item]) -> Self {
        let (evolution, bits) = (memory.evolution, 8 * memory.program.pointer_bytes as u32);
        let mut streams = Vec::<Stream>::new();
        let mut place = |item: &Item| {
            let pointer = evolution.pointer(item.pointer);
            let address = pointer.modular.plus(&Symbol::Unsigned(pointer.base).into())?.wrapped(bits);
            let (stride, start) = match body_of {
                Some(id) => address.linear_in(Symbol::Counter(id).into())?,
                None => (Polynomial::default(), address),
            };
            let (low, origin) = (start.constant, start.offset(-start.constant));
            let high = low + i128::from(item.bytes);
            (low.abs().max(high.abs()).max(stride.constant.abs()) < LARGEST).then_some(())?;
            let known = streams.iter().position(|stream| stream.origin == origin && stream.stride == stride);
            let at = known.unwrap_or_else(|| {
                let is_known = body_of
                    .is_some_and(|id| [&origin, &stride].iter().all(|form| evolution.can_compute(form, id)));
                streams.push(Stream { origin, stride, low, high, is_known, is_steady: true });
                streams.len() - 1
            });
            let stream = &mut streams[at];
            (stream.low, stream.high) = (stream.low.min(low), stream.high.max(high));
            stream.is_steady &= body_of.is_some_and(|id| is_steady(memory, id, item));
            Some((at, low))
        };
        let places = items.iter().map(&mut place).collect();
        let bound = body_of.and_then(|id| {
            evolution.trips(id).bounds.iter().find(|bound| evolution.can_evaluate(bound, id)).cloned()
        });
        if let Some(id) = body_of {
            // What moves irregularly has no stride; its accesses keep their distances within an iteration.
            for stream in streams.iter_mut().filter(|stream| !evolution.is_invariant(&stream.origin, id)) {
                stream.stride = Symbol::Counter(id).into();
            }
        }
        Self { streams, places, bound }
    }

    /// The bytes by which an item moves in each iteration.
    pub fn stride(&self, item: usize) -> Option<i128> {
        self.streams[self.places[item]?.0].stride.as_constant()
    }

    /// The bytes from `first` to where `second` is `distance` iterations later.
    pub fn gap(&self, first: usize, second: usize, distance: usize) -> Option<i128> {
        let (from, to) = self.places[first].zip(self.places[second]).filter(|(from, to)| from.0 == to.0)?;
        Some(to.1 - from.1 + if distance == 0 { 0 } else { self.stride(first)? * distance as i128 })
    }

    /// `clobbers` says that `first` is a load and `second` a store.
    pub fn are_separated(&self, first: usize, second: usize, clobbers: bool, tests: &[Test]) -> bool {
        self.places[first].zip(self.places[second]).is_some_and(|((first, _), (second, _))| {
            tests.iter().any(|test| match test.one_way {
                true => clobbers && test.streams == [first, second],
                false => test.streams == [first, second] || test.streams == [second, first],
            })
        })
    }

    /// A test that separates two items, if one can be made before the loop.
    pub fn test(&self, first: usize, second: usize, one_way: bool) -> Option<Test> {
        let streams = [self.places[first]?.0, self.places[second]?.0];
        let test = Test { streams, one_way };
        let can_start =
            streams[0] != streams[1] && streams.iter().all(|&stream| self.streams[stream].is_known);
        (can_start && (self.can_sweep(test) || self.pace(test).is_some())).then_some(test)
    }

    fn can_sweep(&self, test: Test) -> bool {
        self.bound.is_some()
            || test.streams.iter().all(|&stream| self.streams[stream].stride.as_constant() == Some(0))
    }

    /// The stride of both streams, if the test is passed by the read starting behind the write.
    fn pace(&self, test: Test) -> Option<i128> {
        let [read, write] = test.streams.map(|stream| &self.streams[stream]);
        let in_step = test.one_way && read.stride == write.stride && read.is_steady && write.is_steady;
        read.stride.as_constant().filter(|&stride| in_step && stride != 0)
    }
}

/// Builds tests before an instruction that precedes their loop.
pub struct Tester<'a, 'c> {
    pub module: &'a Module<'c>,
    pub builder: &'a Builder<'c>,
    pub handles: &'a Handles<'c>,
    pub memory: &'a FunctionMemory<'a>,
    pub id: LoopId,
    pub streams: &'a Streams,
}

impl<'a, 'c> Tester<'a, 'c> {
    /// Leaves in the local `passed` whether all tests pass. Sweeps are dear, so they come last and only if needed.
    pub fn emit(&self, tests: &[Test], passed: Value<'c>, anchor: Value<'c>) {
        let (builder, bit) = (self.builder, self.module.context().int_type(1));
        let all = |conditions: Vec<Value<'c>>| {
            conditions.into_iter().reduce(|all, one| builder.binary(Opcode::LLVMAnd, all, one))
        };
        let any = |one: Option<Value<'c>>, other: Option<Value<'c>>| {
            one.into_iter().chain(other).reduce(|one, other| builder.binary(Opcode::LLVMOr, one, other))
        };
        builder.position_before(anchor);
        let mut emitter = self.emitter();
        let behind: Vec<_> = tests.iter().map(|&test| self.is_behind(&mut emitter, test)).collect();
        let mut sweep = |_| {
            let (mut conditions, mut count) = (Vec::new(), None);
            let mut sweeps = vec![None; self.streams.streams.len()];
            for (&test, &behind) in tests.iter().zip(&behind) {
                let apart = self.streams.can_sweep(test).then(|| {
                    let [first, second] = test.streams.map(|stream| {
                        *sweeps[stream].get_or_insert_with(|| {
                            self.sweep(&mut emitter, stream, &mut count, &mut conditions)
                        })
                    });
                    builder.binary(
                        Opcode::LLVMAnd,
                        self.is_clear(first, second),
                        self.is_clear(second, first),
                    )
                });
                conditions.extend(any(behind, apart));
            }
            builder.store(all(conditions).unwrap_or(bit.int(1)), passed);
        };
        match behind.iter().copied().collect::<Option<Vec<_>>>().and_then(all) {
            Some(all_behind) => {
                builder.store(all_behind, passed);
                builder.only_if(builder.compare(Predicate::Eq, all_behind, bit.zero()), anchor, sweep);
            }
            None => sweep(anchor),
        }
    }

    fn emitter(&self) -> Emitter<'a, 'c> {
        Emitter::new(self.module, self.builder, self.handles, self.memory.evolution)
    }

    fn address_type(&self) -> Type<'c> {
        self.module.context().int_type(8 * self.memory.program.pointer_bytes as u32)
    }

    fn is_behind(&self, emitter: &mut Emitter<'a, 'c>, test: Test) -> Option<Value<'c>> {
        let [read, write] = test.streams.map(|stream| &self.streams.streams[stream]);
        let (lower, upper) = if self.streams.pace(test)? > 0 { (read, write) } else { (write, read) };
        let last = emitter.wrapping(&lower.origin.offset(lower.high - 1), self.address_type());
        Some(self.builder.compare(
            Predicate::Ult,
            last,
            emitter.wrapping(&upper.origin.offset(upper.low), self.address_type()),
        ))
    }

    /// A stream's lowest address, and as an `i64` how many bytes it covers from there.
    fn sweep(
        &self,
        emitter: &mut Emitter<'a, 'c>,
        stream: usize,
        count: &mut Option<Value<'c>>,
        conditions: &mut Vec<Value<'c>>,
    ) -> (Value<'c>, Value<'c>) {
        let (builder, stream, word) =
            (self.builder, &self.streams.streams[stream], self.module.context().int_type(64));
        let start = emitter.wrapping(&stream.origin.offset(stream.low), self.address_type());
        let width = word.int((stream.high - stream.low) as u64);
        let Some(bound) = self.streams.bound.as_ref().filter(|_| stream.stride.as_constant() != Some(0))
        else {
            return (start, width);
        };
        let count = *count.get_or_insert_with(|| {
            let (count, holds) = emitter.back_edges(bound);
            let (evolution, header) = (self.memory.evolution, self.memory.control.loops[self.id].header);
            let fits = evolution.range_at(&bound.distance, header).max <= u64::MAX.into();
            conditions.extend((!bound.proved || !fits).then_some(holds));
            conditions.push(builder.compare(Predicate::Ult, count, word.int(LARGEST as u64)));
            count
        });
        let stride = builder.resize_signed(emitter.wrapping(&stream.stride, self.address_type()), word);
        let falls = builder.compare(Predicate::Slt, stride, word.zero());
        let pace = builder.select(falls, builder.binary(Opcode::LLVMSub, word.zero(), stride), stride);
        conditions.push(builder.compare(Predicate::Ult, pace, word.int(LARGEST as u64)));
        let travel = builder.binary(Opcode::LLVMMul, count, pace);
        let end = builder.binary(Opcode::LLVMSub, start, builder.resize(travel, self.address_type()));
        (builder.select(falls, end, start), builder.binary(Opcode::LLVMAdd, travel, width))
    }

    /// Whether the second sweep starts outside the first.
    fn is_clear(
        &self,
        (start, length): (Value<'c>, Value<'c>),
        (other, _): (Value<'c>, Value<'c>),
    ) -> Value<'c> {
        let gap = self.builder.resize(self.builder.binary(Opcode::LLVMSub, other, start), length.ty());
        self.builder.compare(Predicate::Uge, gap, length)
    }
}
