//! A stage's part in the versions of buffers: finding this iteration's, and copying to and from the original.

use std::mem::offset_of;

use kerf_ir::Predicate;
use kerf_ir::llvm::{Opcode, Value};
use kerf_runtime::pipeline::{ALIGNMENT, GOES_ON, Turn};

use super::Stage;
use crate::runtime;
use crate::staging::emit::Job;
use crate::staging::emit::frame::Slot;
use crate::staging::emit::storage::Purpose;
use crate::staging::redirect::{ENTRY_WORDS, Redirector, Window, address_of};
use crate::staging::{Entry, Move, Use, Version};

/// One iteration's version of a buffer.
#[derive(Clone, Copy)]
pub struct Located<'c> {
    base: Value<'c>,
    bytes: Value<'c>,
    copy: Value<'c>,
    to_marks: Value<'c>,
}

impl<'c> Job<'_, 'c> {
    pub(in crate::staging::emit) fn versions(&self) -> &[Version] {
        self.partition.marked.as_ref().map_or(&[], |marked| &marked.versions)
    }

    /// The bytes of a version, which is aligned as the original is and has room past its end; and with its marks
    /// and spare bytes.
    pub(in crate::staging::emit) fn version_bytes(
        &self,
        version: &Version,
        bytes: Value<'c>,
    ) -> [Value<'c>; 2] {
        let spare = u64::from(version.entry.has_spare);
        let padded = self.builder.binary(Opcode::LLVMAdd, bytes, self.word(2 * ALIGNMENT - 1 + spare));
        let own = self.builder.binary(Opcode::LLVMAnd, padded, self.word(!(ALIGNMENT - 1)));
        let copies = 1 + spare + u64::from(version.uses.iter().any(|each| each.marks));
        [own, self.builder.binary(Opcode::LLVMMul, own, self.word(copies))]
    }
}

impl<'a, 'c> Stage<'a, 'c> {
    fn uses(&self) -> impl Iterator<Item = (&'a Version, &'a Use)> + use<'a> {
        let (marked, number) = (self.job.partition.marked.as_ref(), self.number);
        marked
            .into_iter()
            .flat_map(|marked| &marked.versions)
            .map(move |version| (version, &version.uses[number]))
    }

    fn locate(&self, at: usize, index: Value<'c>) -> Located<'c> {
        let (job, builder) = (self.job, &self.job.builder);
        let (base, bytes, first, [to_marks, stride]) = self.channels.at_entry(|| {
            let base = job.load(job.pointer_type(), self.frame, self.slot(Slot::Buffer(at)));
            let bytes = job.load(job.int(64), self.frame, self.slot(Slot::Bytes(at)));
            let address = builder.cast(Opcode::LLVMPtrToInt, base, job.int(64));
            let area =
                self.channels.area(job.storage.area(Purpose::Version(at)).expect("each version has one"));
            let first =
                builder.moved(area, builder.binary(Opcode::LLVMAnd, address, job.word(ALIGNMENT - 1)));
            (base, bytes, first, job.version_bytes(&job.versions()[at], bytes))
        });
        Located {
            base,
            bytes,
            copy: builder.moved(first, builder.binary(Opcode::LLVMMul, index, stride)),
            to_marks,
        }
    }

    fn perform(&self, located: Located<'c>, (what, span): (Move, [u64; 2])) {
        let (job, builder) = (self.job, &self.job.builder);
        let least = job.module.intrinsic("llvm.umin", &[job.int(64)]);
        let [start, end] = span.map(|offset| builder.call(least, &[job.word(offset), located.bytes]));
        let (bytes, [original, copy]) = (
            builder.binary(Opcode::LLVMSub, end, start),
            [located.base, located.copy].map(|base| builder.moved(base, start)),
        );
        let marks = || builder.moved(copy, located.to_marks);
        match what {
            Move::ClearMarks => builder.memset(marks(), job.int(8).zero(), bytes),
            Move::Merge => builder.call(
                runtime::declare(job.module, "kerf_v1_pipeline_merge"),
                &[original, copy, marks(), bytes],
            ),
            Move::Load => builder.memcpy(copy, original, bytes),
            Move::Store => builder.memcpy(original, copy, bytes),
        };
    }

    /// The first stage is called with no iterations to fill the versions of a batch's memory.
    pub(super) fn seed_versions(&mut self) {
        let (job, builder) = (self.job, &self.job.builder);
        if self.number != 0 || job.versions().iter().all(|version| version.seeds.is_empty()) {
            return;
        }
        let is_seeding =
            builder.compare(Predicate::Eq, self.turn_word(offset_of!(Turn, iterations)), job.word(0));
        self.when(is_seeding, "seed", |stage| {
            let (before, [again, after]) =
                (builder.block(), ["seed.next", "seeded"].map(|name| stage.function.append_block(name)));
            builder.jump(again);
            stage.open(again);
            let index = builder.phi(job.int(64));
            for (at, version) in
                job.versions().iter().enumerate().filter(|(_, version)| !version.seeds.is_empty())
            {
                let located = stage.locate(at, index);
                version.seeds.iter().for_each(|&span| stage.perform(located, (Move::Load, span)));
            }
            let next = builder.binary(Opcode::LLVMAdd, index, job.word(1));
            builder.branch(
                builder.compare(Predicate::Eq, next, stage.turn_word(offset_of!(Turn, capacity))),
                after,
                again,
            );
            index.set_incoming([(job.word(0), before), (next, again)]);
            stage.open(after);
            Some(GOES_ON)
        });
    }

    fn table(&self) -> Option<Value<'c>> {
        let marked = self.job.partition.marked.as_ref().filter(|marked| !marked.versions.is_empty())?;
        self.job.module.global(&marked.table)
    }

    pub(super) fn open_versions(&mut self) {
        let (job, builder) = (self.job, &self.job.builder);
        let Some(table) = self.table() else { return };
        for (at, (version, used)) in self.uses().enumerate() {
            let located = self.locate(at, self.index);
            used.before.iter().for_each(|&step| self.perform(located, step));
            self.located.push(located);
            if !used.redirected {
                continue;
            }
            let is_there = builder.compare(Predicate::Ne, located.bytes, job.word(0));
            let window = Window {
                base: located.base,
                span: builder.binary(Opcode::LLVMAdd, located.bytes, builder.resize(is_there, job.int(64))),
                copy: located.copy,
                to_marks: if used.marks { located.to_marks } else { job.word(0) },
                entry: Entry { has_marks: used.marks, ..version.entry.clone() },
            };
            let own = address_of(job.module, builder, table);
            for (word, value) in window.words().into_iter().enumerate() {
                job.store(value, own, 8 * (ENTRY_WORDS * version.entry.number + word));
            }
            self.windows.push(window);
        }
        self.early =
            self.function.blocks().into_iter().filter(|block| block.first_instruction().is_some()).collect();
        let rest = self.function.append_block("versioned");
        self.start = Some(builder.jump(rest));
        self.open(rest);
    }

    pub(super) fn close_versions(&self) {
        for ((_, used), &located) in self.uses().zip(&self.located) {
            used.after.iter().for_each(|&step| self.perform(located, step));
        }
    }

    /// Once the function is whole.
    pub(super) fn redirect(&self) {
        let (job, builder) = (self.job, &self.job.builder);
        let (Some(table), Some(start), Some(marked)) = (self.table(), self.start, &job.partition.marked)
        else {
            return;
        };
        Redirector::new(job.module, job.body.program, &self.windows, start, &self.early)
            .redirect(&self.clones, |callee| marked.libraries.contains(&callee));
        // A stage that waits to end the program runs others meanwhile, on the same thread.
        builder.position_before(self.function.blocks()[0].terminator());
        let (own, ty) = (address_of(job.module, builder, table), table.symbol_type());
        let (saved, bytes) = (builder.alloca(ty), job.word(8 * ty.length()));
        builder.memcpy(saved, own, bytes);
        builder.memset(own, job.int(8).zero(), bytes);
        for end in self
            .function
            .blocks()
            .into_iter()
            .map(|block| block.terminator())
            .filter(|end| end.opcode() == Opcode::LLVMRet)
        {
            builder.position_before(end);
            builder.memcpy(own, saved, bytes);
        }
    }
}
