//! Finds the sizes that library calls work on, and charges for those made through pointers.

use kerf_ir::llvm::{Linkage, Opcode, Position, Value};
use kerf_ir::{FuncId, Predicate};
use kerf_machine::Size;

use super::{Editor, call_named};
use crate::engine::{MATCH_LENGTH, SEARCHED_LENGTH, STRING_LENGTH};
use crate::plan::{Charge, ChargeKind, FunctionPlan};

fn size_of(charge: &Charge) -> Option<Size> {
    match charge.kind {
        ChargeKind::Library { size, .. } => size,
        ChargeKind::Cut | ChargeKind::Code => None,
    }
}

impl<'c> Editor<'_, 'c> {
    pub(super) fn measure_library_calls(&self, function: &FunctionPlan) {
        for site in &function.sites {
            if let Some((transfer, pointers)) = site.transfer {
                let arguments = self.handles.insts[site.inst].operands();
                self.before(site.inst);
                let length = self.at_most_plausible(self.builder.resize(arguments[2], self.word));
                self.record_site(transfer, &[&[length], &arguments[..pointers]].concat());
            }
            let Some(size) = size_of(&site.charge) else { continue };
            let call = self.handles.insts[site.inst];
            self.before(site.inst);
            let arguments = call.operands();
            let units = self.size_before_call(size, &arguments).unwrap_or_else(|| {
                if site.inst != self.program.terminator(site.block) {
                    self.after(site.inst);
                    return self.size_after_call(size, call, |at| arguments[at]);
                }
                let next = self.program[site.block].successors[0];
                let carried = |value: Value<'c>| {
                    self.by_arrival(next, |from| if from == site.block { value } else { value.ty().zero() })
                };
                self.size_after_call(size, carried(call), |at| carried(arguments[at]))
            });
            self.count_units(&site.charge, units);
        }
    }

    /// `None` when the size depends on the call's result.
    fn size_before_call(&self, size: Size, arguments: &[Value<'c>]) -> Option<Value<'c>> {
        let number = |at: usize| self.builder.resize(arguments[at], self.word);
        Some(match size {
            Size::Argument(at) => self.at_most_plausible(number(at)),
            Size::Product(left, right) => {
                self.at_most_plausible(self.builder.binary(Opcode::LLVMMul, number(left), number(right)))
            }
            Size::String(at) => self.measure(STRING_LENGTH, &[arguments[at]]),
            Size::Match { limit, strings, any_case } => {
                let limit = limit.map_or(self.word.int(u64::MAX), number);
                let [strings, any_case] = [strings, any_case].map(|flag| self.word.int(flag.into()));
                self.measure(MATCH_LENGTH, &[arguments[0], arguments[1], limit, strings, any_case])
            }
            Size::Result | Size::ResultString | Size::Searched { .. } => return None,
        })
    }

    /// A call that is given more bytes than there is memory fails or crashes at once.
    fn at_most_plausible(&self, size: Value<'c>) -> Value<'c> {
        let heap = crate::layout::HEAP;
        let fits = self.builder.compare(Predicate::Ult, size, self.word.int(heap.end - heap.start));
        self.builder.select(fits, size, self.word.zero())
    }

    fn measure(&self, name: &str, arguments: &[Value<'c>]) -> Value<'c> {
        call_named(self.module, &self.builder, name, self.word, arguments)
    }

    fn size_after_call(
        &self,
        size: Size,
        result: Value<'c>,
        argument: impl Fn(usize) -> Value<'c>,
    ) -> Value<'c> {
        let (start, found, limit) = match size {
            Size::ResultString => (result, result.ty().zero(), None),
            Size::Searched { limit } => (argument(0), result, limit.map(&argument)),
            _ => return self.size_in_result(result),
        };
        let limit = limit.map_or(self.word.int(u64::MAX), |limit| self.builder.resize(limit, self.word));
        self.measure(SEARCHED_LENGTH, &[start, found, limit])
    }

    fn size_in_result(&self, result: Value<'c>) -> Value<'c> {
        let failed = self.builder.compare(Predicate::Slt, result, result.ty().zero());
        self.builder.select(failed, self.word.zero(), self.builder.resize(result, self.word))
    }

    /// Makes each pointer to a library function point to a function that charges for it and calls it.
    pub(super) fn add_forwarders(&self) {
        let mut direct_calls = kerf_ir::Table::filled(self.program.functions.ids(), Vec::new());
        for (inst, callee) in
            self.program.insts.ids().iter().filter_map(|inst| Some((inst, self.program.callee(inst)?)))
        {
            direct_calls[callee].push(self.handles.insts[inst]);
        }
        for (id, charge) in &self.plan.pointed_to {
            let target = self.handles.functions[*id];
            // Its address may have to be null.
            if target.linkage() == Linkage::LLVMExternalWeakLinkage {
                continue;
            }
            self.add_forwarder(*id, charge);
            for call in &direct_calls[*id] {
                call.set_operand(call.operands().len() - 1, target);
            }
        }
    }

    fn add_forwarder(&self, id: FuncId, charge: &Charge) {
        let target = self.handles.functions[id];
        let anything = self.module.context().void_type().variadic_function();
        let signature = if size_of(charge).is_some() { target.symbol_type() } else { anything };
        let forwarder =
            self.module.add_function(&format!("kerf.forward.{}", self.program[id].name), signature);
        target.replace_uses_with(forwarder);
        let entry = forwarder.append_block("");
        self.builder.position_at_end(entry);
        self.count(charge);
        // A library may call it any number of times.
        let is_due = charge.recorded_as.map(|site| self.is_poll_due(self.record_site(site, &[])));
        self.forward(forwarder, id, charge);
        is_due.inspect(|&is_due| self.poll_if(is_due, entry));
    }

    fn forward(&self, forwarder: Value<'c>, id: FuncId, charge: &Charge) {
        let (target, signature) = (self.handles.functions[id], forwarder.symbol_type());
        let Some(size) = size_of(charge) else {
            // A jump that leaves every argument and result where it is, whatever the signature.
            forwarder.add_string_attribute(Position::Function, "thunk", "");
            self.builder.call_pointer(signature, self.routed(target), &[]).set_must_tail(true);
            self.builder.ret(None);
            return;
        };
        let known = self.size_before_call(size, &forwarder.params());
        let result = self.builder.call_pointer(signature, self.routed(target), &forwarder.params());
        self.count_units(
            charge,
            known.unwrap_or_else(|| self.size_after_call(size, result, |at| forwarder.params()[at])),
        );
        self.builder.ret((!self.program[self.program[id].returns].is_void()).then_some(result));
    }
}
