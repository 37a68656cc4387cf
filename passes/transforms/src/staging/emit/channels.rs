//! One stage's ends of the channels between stages.
//!
//! In a ring, a channel is an area of the batch that the producer fills and the consumer later reads, so neither
//! tests anything. Otherwise it is a hardware queue of words, with one for each lane of a replicated stage.

use std::mem::offset_of;

use kerf_ir::TypeKind;
use kerf_ir::annotation::{QUEUE_RECEIVE, QUEUE_SEND};
use kerf_ir::llvm::{Block, Opcode, Type, Value};
use kerf_runtime::pipeline::{MOST_STAGES, Turn};

use super::Job;
use super::frame::Slot;
use super::storage::Purpose;
use crate::edit::library_function;

pub struct Channels<'a, 'c> {
    job: &'a Job<'a, 'c>,
    entry: Block<'c>,
    frame: Value<'c>,
    turn: Value<'c>,
    /// For each channel that is open, a local that holds the cursor, or else the number of the queue.
    ends: Vec<((usize, usize), Value<'c>)>,
}

impl<'a, 'c> Channels<'a, 'c> {
    /// `entry` must have its terminator.
    pub fn new(job: &'a Job<'a, 'c>, entry: Block<'c>) -> Self {
        let [frame, turn] = entry.function().params()[..] else { unreachable!("a stage has two parameters") };
        Self { job, entry, frame, turn, ends: Vec::new() }
    }

    /// Emits into the entry block, and comes back.
    pub fn at_entry<T>(&self, emit: impl FnOnce() -> T) -> T {
        let (builder, here) = (&self.job.builder, self.job.builder.block());
        builder.position_before(self.entry.terminator());
        let result = emit();
        builder.position_at_end(here);
        builder.locate_like(self.job.handle(0));
        result
    }

    /// Where an area of this batch begins.
    pub fn area(&self, area: usize) -> Value<'c> {
        let job = self.job;
        let before = job.load(job.int(64), self.frame, job.frame.offset(job.body.program, Slot::Area(area)));
        let capacity = job.load(job.int(64), self.turn, offset_of!(Turn, capacity));
        let memory = job.load(job.pointer_type(), self.turn, offset_of!(Turn, memory));
        job.builder.moved(memory, job.builder.binary(Opcode::LLVMMul, before, capacity))
    }

    fn end(&mut self, from: usize, to: usize) -> Value<'c> {
        if let Some(known) = self.ends.iter().find(|end| end.0 == (from, to)) {
            return known.1;
        }
        let (job, builder) = (self.job, &self.job.builder);
        let end = self.at_entry(|| match job.storage.area(Purpose::Channel { from, to }) {
            Some(area) => {
                let cursor = builder.alloca(job.pointer_type());
                builder.store(self.area(area), cursor);
                cursor
            }
            None => {
                let first = job.int(32).int((from * MOST_STAGES + to) as u64);
                if !job.partition.replicated[from] && !job.partition.replicated[to] {
                    return first;
                }
                let lane =
                    builder.resize(job.load(job.int(64), self.turn, offset_of!(Turn, lane)), job.int(32));
                let before = builder.binary(
                    Opcode::LLVMMul,
                    lane,
                    job.int(32).int((MOST_STAGES * MOST_STAGES) as u64),
                );
                builder.binary(Opcode::LLVMAdd, before, first)
            }
        });
        self.ends.push(((from, to), end));
        end
    }

    fn advance(&self, cursor: Value<'c>, words: usize) -> Value<'c> {
        let (job, builder) = (self.job, &self.job.builder);
        let place = builder.load(job.pointer_type(), cursor);
        builder.store(job.field(place, 8 * words), cursor);
        place
    }

    fn words(&self, node: usize) -> usize {
        self.job.body.nodes[node].bytes.expect("the checker saw that it can be sent") as usize / 8
    }

    pub fn send_word(&mut self, from: usize, to: usize, word: Value<'c>) {
        let job = self.job;
        if job.partition.lanes.is_none() {
            let cursor = self.end(from, to);
            job.store(word, self.advance(cursor, 1), 0);
            return;
        }
        let send = library_function(
            job.module,
            QUEUE_SEND,
            job.module.context().void_type().function(&[job.int(32), job.int(64)]),
        );
        job.builder.call(send, &[self.end(from, to), word]);
    }

    pub fn receive_word(&mut self, from: usize, to: usize) -> Value<'c> {
        let job = self.job;
        if job.partition.lanes.is_none() {
            let cursor = self.end(from, to);
            return job.load(job.int(64), self.advance(cursor, 1), 0);
        }
        let receive = library_function(job.module, QUEUE_RECEIVE, job.int(64).function(&[job.int(32)]));
        job.builder.call(receive, &[self.end(from, to)])
    }

    /// The integer of the same size as the node's value and the casts to and from it, if it fits a word.
    fn as_integer(&self, node: usize) -> Option<(Type<'c>, Opcode, Opcode)> {
        let program = self.job.body.program;
        match program[program[self.job.body.nodes[node].inst].ty].kind {
            TypeKind::Int { bits: bits @ ..=64 } | TypeKind::Float { bits: bits @ ..=64 } => {
                Some((self.job.int(bits), Opcode::LLVMBitCast, Opcode::LLVMBitCast))
            }
            TypeKind::Pointer { address_space: 0 } => {
                Some((self.job.int(64), Opcode::LLVMPtrToInt, Opcode::LLVMIntToPtr))
            }
            _ => None,
        }
    }

    fn buffer(&self, node: usize) -> Value<'c> {
        self.at_entry(|| self.job.builder.alloca(self.job.int(64).array(self.words(node) as u64)))
    }

    pub fn send(&mut self, from: usize, to: usize, node: usize, value: Value<'c>) {
        let (job, builder) = (self.job, &self.job.builder);
        if job.partition.lanes.is_none() {
            let cursor = self.end(from, to);
            job.store(value, self.advance(cursor, self.words(node)), 0);
        } else if let Some((integer, cast, _)) = self.as_integer(node) {
            self.send_word(
                from,
                to,
                builder.resize(builder.cast(cast, builder.freeze(value), integer), job.int(64)),
            );
        } else {
            let buffer = self.buffer(node);
            job.store(builder.freeze(value), buffer, 0);
            (0..self.words(node)).for_each(|at| {
                self.send_word(from, to, builder.freeze(job.load(job.int(64), buffer, 8 * at)))
            });
        }
    }

    pub fn receive(&mut self, from: usize, to: usize, node: usize) -> Value<'c> {
        let (job, builder, ty) = (self.job, &self.job.builder, self.job.handle(node).ty());
        if job.partition.lanes.is_none() {
            let cursor = self.end(from, to);
            job.load(ty, self.advance(cursor, self.words(node)), 0)
        } else if let Some((integer, _, cast)) = self.as_integer(node) {
            builder.cast(cast, builder.resize(self.receive_word(from, to), integer), ty)
        } else {
            let buffer = self.buffer(node);
            (0..self.words(node)).for_each(|at| _ = job.store(self.receive_word(from, to), buffer, 8 * at));
            job.load(ty, buffer, 0)
        }
    }
}
