//! The tables in which terms wait, and the meetings at which a team rounds them.

use kerf_ir::llvm::{Position, Type, Value};
use kerf_ir::{InstId, Predicate};
use kerf_runtime::sums::Scatter;

use super::Rewriter;
use super::accumulator::Accumulator;
use crate::edit::call_by_name;
use crate::reduce::plan::{Addend, Deferral, Edits, Meeting, Step};
use crate::reduce::survey::Regions;

impl<'c> Rewriter<'_, 'c> {
    /// An empty table. The plan leaves it empty again on every path to a return.
    pub(super) fn table(&self) -> Value<'c> {
        let ty = self.word.array(size_of::<Scatter>() as u64 / 8);
        let table = self.local(ty, "sum.table").aligned(8);
        self.builder.store(ty.zero(), table);
        table
    }

    /// The steps that must come before whatever else is done at their instructions.
    pub(super) fn prepare_steps(&self, edits: &Edits, tables: &[Value<'c>]) {
        for step in &edits.steps {
            match *step {
                Step::Touch { table, bytes } => {
                    self.before(bytes.inst);
                    self.call(
                        "scatter_touch",
                        &[tables[table], self.value(bytes.pointer), self.length(bytes)],
                    );
                }
                Step::Finish { table, before } => {
                    self.before(before);
                    self.call("scatter_finish", &[tables[table]]);
                }
                Step::TaskGroup { original, begin, ref ends, ref zeros } => {
                    for store in zeros.iter().map(|&store| self.inst(store)) {
                        store.set_operand(0, store.operands()[0].ty().real(-0.0));
                    }
                    self.before(begin);
                    self.call("task_sum_begin", &[self.value(original)]);
                    for &end in ends {
                        self.after(end);
                        self.call("task_sum_finish", &[self.value(original), self.pointer.zero()]);
                    }
                }
                Step::InnerTeam { table, call, local } => {
                    self.before(call);
                    self.call("task_sum_begin", &[self.value(local)]);
                    self.after(call);
                    self.call("task_sum_finish", &[self.value(local), tables[table]]);
                }
                Step::Task { .. } => {}
            }
        }
    }

    pub(super) fn close_steps(&self, edits: &Edits, tables: &[Value<'c>]) {
        for step in &edits.steps {
            let Step::Task { table, copy, returns } = step else { continue };
            let places = [self.inst(*copy), self.inst(*copy).operands()[2]].map(|place| {
                let kept = self.local(self.pointer, "sum.place");
                self.builder.store(self.pointer.zero(), kept);
                self.after(*copy);
                self.builder.store(place, kept);
                kept
            });
            for &end in returns {
                self.before(end);
                let [copy, original] = places.map(|kept| self.builder.load(self.pointer, kept));
                self.call("task_sum_add", &[tables[*table], copy, original]);
            }
        }
    }

    /// New code goes straight after a call of the OpenMP runtime, which never unwinds.
    pub(super) fn after(&self, call: InstId) {
        self.builder.position_before(self.inst(call).next().expect("a call ends no block"));
    }

    pub(super) fn defer(&self, edits: &Edits, sums: &[Accumulator<'_, 'c>], tables: &[Value<'c>]) {
        for Deferral { update, table, addends } in &edits.deferrals {
            self.before(update.store);
            let (table, place, narrow) =
                (tables[*table], self.value(update.pointer), self.flag(update.narrow));
            for &addend in addends {
                match addend {
                    // The zero of a private copy that nothing was added to is no term.
                    Addend::Term(term) if self.code.is_zero(term.value) && !update.is_atomic => {}
                    Addend::Term(term) => {
                        _ = self.call("scatter_add", &[table, place, narrow, self.term(term)])
                    }
                    Addend::Partial { sum, negated } => {
                        sums[sum].add_to_table(table, place, update.narrow, negated)
                    }
                    Addend::Element { load, table: own, negated } => {
                        let (element, is_narrow) =
                            (self.inst(load).operands()[0], self.inst(load).ty() != self.double);
                        let arguments = [
                            table,
                            place,
                            narrow,
                            self.flag(negated),
                            tables[own],
                            element,
                            self.flag(is_narrow),
                        ];
                        self.call("scatter_add_element", &arguments);
                    }
                }
            }
        }
    }

    fn call_openmp(&self, name: &str, returns: Type<'c>, arguments: &[Value<'c>]) -> Value<'c> {
        let call = call_by_name(self.module, &self.builder, name, returns, arguments);
        call.add_attribute(Position::Function, "nounwind");
        call
    }

    /// Each meeting is a `copyprivate` whose copy function merges a thread's states into the first thread's. That
    /// needs nothing global, and suits nested teams too.
    pub(super) fn meet(
        &self,
        edits: &Edits,
        regions: &Regions,
        sums: &[Accumulator<'_, 'c>],
        tables: &[Value<'c>],
    ) {
        let (builder, llvm) = (&self.builder, self.module.context());
        let (int, void) = (llvm.int_type(32), llvm.void_type());
        // A clause's meeting comes straight after it, and so before any other at the next instruction.
        let mut meetings: Vec<_> = edits.meetings.iter().collect();
        meetings.sort_by_key(|meeting| meeting.lock.is_none());
        for Meeting { before, tables: own, folds, lock } in meetings {
            let mut members: Vec<_> =
                folds.iter().map(|&(sum, _)| (sums[sum].function("merge"), sums[sum].state)).collect();
            members.extend(own.iter().map(|&(table, _)| ("scatter_merge".to_owned(), tables[table])));
            let mut words = vec![self.word.zero(), self.word.int(members.len() as u64)];
            words.extend(members.into_iter().flat_map(|(merge, state)| [self.runtime(&merge), state]));
            let party = self.local(self.word.array(words.len() as u64), "sum.party").aligned(8);
            for (sum, update) in folds {
                self.before(update.store);
                sums[*sum].flush();
            }

            let anchor = self.before(*before);
            words
                .into_iter()
                .enumerate()
                .for_each(|(at, word)| _ = builder.store(word, self.word_at(party, at)));
            let ident = self.value(regions.ident.expect("the plan has checked"));
            let thread = self.call_openmp("__kmpc_global_thread_num", int, &[ident]);
            let is_first =
                builder.compare(Predicate::Eq, self.call_openmp("omp_get_thread_num", int, &[]), int.zero());
            let arguments = [
                ident,
                thread,
                self.word.int(8),
                party,
                self.runtime("sums_gather"),
                builder.resize(is_first, int),
            ];
            self.call_openmp("__kmpc_copyprivate", void, &arguments);
            builder.only_if(is_first, anchor, |anchor| {
                // After `nowait`, another thread may already be folding a sum that is not covered into the same variable.
                let lock = lock.map(|enter| [ident, thread, self.inst(enter).operands()[2]]);
                lock.iter().for_each(|lock| _ = self.call_openmp("__kmpc_critical", void, lock));
                for (sum, update) in folds {
                    self.round_into(&sums[*sum], self.value(update.pointer), update.narrow, anchor);
                }
                for &(table, outer) in own {
                    match outer.map(|outer| self.value(outer)) {
                        Some(outer) => self.call("task_sum_add", &[tables[table], outer, outer]),
                        None => self.call("scatter_finish", &[tables[table]]),
                    };
                }
                lock.iter().for_each(|lock| _ = self.call_openmp("__kmpc_end_critical", void, lock));
            });
        }
    }
}
