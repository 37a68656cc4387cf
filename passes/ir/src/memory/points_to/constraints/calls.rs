//! The constraints of calls.

use super::Builder;
use super::instructions::is_narrow;
use crate::address::Span;
use crate::memory::behaviour::Licence;
use crate::memory::library::{Model, Parameter, Returns};
use crate::memory::points_to::signatures_agree;
use crate::memory::points_to::solver::{Edge, NodeId, OUTSIDE, PIECES, Via};
use crate::memory::{Behaviour, Object, ObjectId};
use crate::{ConstantKind, FuncId, InstId, Operand};

/// A copy of at most this many pointer-sized words keeps them apart.
const LONGEST_EXACT_COPY: u64 = 512;

impl Builder<'_> {
    pub(super) fn call(&mut self, site: InstId) {
        let inst = &self.program[site];
        inst.operands
            .iter()
            .filter(|operand| !matches!(operand, Operand::Function(_)))
            .for_each(|&operand| _ = self.node(operand));
        let called = *inst.operands.last().expect("a call has a callee");
        match (called, self.program.constant(called)) {
            (Operand::Function(callee), _) => self.bind(site, callee),
            (_, Some(ConstantKind::InlineAsm { .. })) => self.opaque(site),
            (_, Some(_)) => {
                // A fixed address, or a symbol that the loader resolves.
                self.open_up();
                self.edge(called, Edge::Call(site));
            }
            (_, None) => self.edge(called, Edge::Call(site)),
        }
    }

    pub(super) fn call_object(&mut self, site: InstId, object: ObjectId) {
        if let Object::Function(callee) = self.solver.objects[object].object
            && signatures_agree(self.program, site, callee)
            && self.bound.insert((site, callee))
        {
            self.bind(site, callee);
        }
    }

    /// A call that may do anything with its arguments and return anything.
    pub(super) fn leak_call(&mut self, site: InstId) {
        self.program[site].arguments().iter().for_each(|&argument| self.flow(argument, OUTSIDE));
        self.node(Operand::Inst(site)).into_iter().for_each(|result| self.solver.add_unknown(result));
    }

    pub(super) fn call_from_outside(&mut self, id: FuncId) {
        let function = &self.program[id];
        if !function.has_body() {
            if matches!(self.behaviours.functions[id], Behaviour::Opaque) {
                self.open_up();
            }
            return;
        }
        for param in function.params {
            if self.program[param].attributes.byval.is_some() {
                let copy = self.object(Object::Copy(param));
                self.solver.store(OUTSIDE, copy, Span::EVERYTHING, Via::Bytes);
            } else if let Some(node) = self.node(Operand::Param(param)) {
                self.solver.add_unknown(node);
            }
        }
        if function.variadic {
            let area = self.object(Object::Variadic(id));
            self.solver.store(OUTSIDE, area, Span::EVERYTHING, Via::Bytes);
        }
        self.solver.copy(self.results[id], OUTSIDE);
    }

    fn bind(&mut self, site: InstId, callee: FuncId) {
        match self.behaviours.functions[callee] {
            Behaviour::Inert => {}
            Behaviour::Body => self.bind_body(site, callee),
            Behaviour::Library(model) => self.library(site, model),
            Behaviour::StartsArguments => {
                let area = self.pointer_to(Object::Variadic(self.program.function_of(site)));
                self.edge(self.program[site].operands[0], Edge::Store(area, Span::ONWARDS, Via::Bytes));
            }
            Behaviour::Opaque => self.opaque(site),
        }
    }

    fn bind_body(&mut self, site: InstId, callee: FuncId) {
        let (program, params) = (self.program, self.program[callee].params);
        let passing = program[site].call().map(|call| &call.arguments[..]).unwrap_or_default();
        for (position, (&argument, passing)) in program[site].arguments().iter().zip(passing).enumerate() {
            let Some(from) = self.node(argument) else { continue };
            match params.get(position) {
                Some(param) => match (self.node(Operand::Param(param)), program[param].attributes.byval) {
                    (Some(to), Some(bytes)) => self.copy_bytes(to, from, Some(bytes)),
                    (Some(to), None) => self.solver.copy(from, to),
                    (None, _) => {}
                },
                None => {
                    let value = if passing.byval.is_some() { self.contents(from) } else { from };
                    let area = self.object(Object::Variadic(callee));
                    self.solver.store(value, area, Span::EVERYTHING, Via::Bytes);
                }
            }
        }
        if let Some(result) = self.node(Operand::Inst(site)) {
            let others = self.behaviours.partial_allocators.get(&callee);
            others.into_iter().flatten().for_each(|&other| self.flow(other, result));
            let own = (self.behaviours.allocators[callee] || others.is_some())
                .then(|| self.pointer_to(Object::Heap(site)));
            self.solver.copy(own.unwrap_or(self.results[callee]), result);
        }
        // A `musttail` call in a variadic function passes on arguments that the IR does not list.
        let caller = program.function_of(site);
        if program[caller].variadic && program[site].call().is_some_and(|call| call.must_tail) {
            let area = self.object(Object::Variadic(caller));
            self.solver.escape(area);
            self.call_from_outside(callee);
        }
    }

    /// Whatever lies at or after a pointer.
    fn contents(&mut self, pointer: NodeId) -> NodeId {
        let contents = self.solver.node();
        self.solver.edge(pointer, Edge::Load(contents, Span::ONWARDS, Via::Bytes));
        contents
    }

    fn copy_bytes(&mut self, to: NodeId, from: NodeId, bytes: Option<u64>) {
        let word = self.program.pointer_bytes;
        let spans: Vec<_> = match bytes {
            Some(bytes) if bytes <= LONGEST_EXACT_COPY * word => {
                let piece =
                    |start: u64| Span::at(start as i64).plus(Span::first(Some(word.min(bytes - start))));
                (0..bytes).step_by(word as usize).map(piece).collect()
            }
            _ => vec![Span::first(bytes)],
        };
        for span in spans {
            let moved = self.solver.node();
            self.solver.edge(from, Edge::Load(moved, span, Via::Bytes));
            self.solver.edge(to, Edge::Store(moved, span, Via::Bytes));
        }
    }

    fn library(&mut self, site: InstId, model: &Model) {
        let arguments = self.program[site].arguments();
        let uses = model.uses(self.program, arguments);
        if let ([Parameter::Sorted, ..], &[array, _, size, Operand::Function(compare)]) =
            (&uses[..], arguments)
            && matches!(self.behaviours.functions[compare], Behaviour::Body)
        {
            return self.sort(array, size, compare);
        }
        if model.may_convert(self.program, arguments, b'p') {
            arguments.iter().for_each(|&argument| self.flow(argument, self.exposed));
        }
        let (mut source, mut destination) = (None, None);
        for (&argument, used) in arguments.iter().zip(uses) {
            let Some(node) = self.node(argument) else { continue };
            let word = Span::first(Some(self.program.pointer_bytes));
            match used {
                Parameter::Read(length) => source = Some((node, length)),
                Parameter::Write(_) => destination = Some(node),
                Parameter::Allocation => {
                    let allocation = self.pointer_to(Object::Heap(site));
                    self.solver.edge(node, Edge::Store(allocation, word, Via::Bytes));
                }
                Parameter::End => {
                    let end = self.solver.node();
                    self.shift(arguments[0], Span::FORWARDS, end);
                    self.solver.edge(node, Edge::Store(end, word, Via::Bytes));
                }
                Parameter::Kept | Parameter::Sorted => self.solver.copy(node, OUTSIDE),
                Parameter::Callback => {
                    self.solver.copy(node, OUTSIDE);
                    self.solver.copy(node, self.handed_over);
                }
                _ => {}
            }
        }
        match (source.filter(|_| model.raw), destination.filter(|_| model.raw)) {
            (Some((from, length)), Some(to)) => {
                let bytes = length.and_then(|at| self.program.int(*arguments.get(at)?));
                self.copy_bytes(to, from, bytes.map(|bytes| bytes as u64));
            }
            (Some((from, _)), None) => self.solver.edge(from, Edge::Load(PIECES, Span::ONWARDS, Via::Bytes)),
            (None, Some(to)) => self.solver.edge(to, Edge::Store(PIECES, Span::ONWARDS, Via::Bytes)),
            (None, None) => {}
        }

        let Some(result) = self.node(Operand::Inst(site)) else { return };
        let (object, first) = match model.returns {
            Returns::New => (Some(Object::Heap(site)), None),
            Returns::NewOrFirst => (Some(Object::Heap(site)), Some(Span::at(0))),
            Returns::IntoFirst => (None, Some(Span::FORWARDS)),
            Returns::Object(object) => (Some(object), None),
            Returns::Nothing if self.program[self.program[site].ty].is_pointer() => {
                return self.solver.add_unknown(result);
            }
            Returns::Nothing => (None, None),
        };
        if let Some(object) = object {
            let object = self.object(object);
            self.solver.add(result, object, Span::at(0));
        }
        if let (Some(by), Some(&first)) = (first, arguments.first()) {
            self.shift(first, by, result);
        }
    }

    /// `qsort` with a comparison in the module, from which nothing need escape.
    fn sort(&mut self, array: Operand, size: Operand, compare: FuncId) {
        self.comparisons.push(compare);
        let element = self.solver.node();
        self.shift(array, Span::FORWARDS, element);
        for param in self.program[compare].params {
            self.node(Operand::Param(param)).into_iter().for_each(|node| self.solver.copy(element, node));
        }
        if self.program.int(size).is_none_or(|bytes| bytes as u64 >= self.program.pointer_bytes) {
            self.copy_bytes(element, element, None);
        }
    }

    fn opaque(&mut self, site: InstId) {
        let (program, licence) = (self.program, Licence::of(self.program, site));
        let result = self.node(Operand::Inst(site));
        if licence.reaches_out() {
            if !licence.builtin {
                self.open_up();
            }
            program[site].arguments().iter().for_each(|&argument| self.flow(argument, OUTSIDE));
            let fresh = self.behaviours.allocates(program, site).then(|| self.pointer_to(Object::Heap(site)));
            fresh.into_iter().for_each(|fresh| self.solver.copy(fresh, OUTSIDE));
            return result.into_iter().for_each(|result| self.solver.copy(fresh.unwrap_or(OUTSIDE), result));
        }
        // It can only pass on what it was given, or what that points to. Arithmetic makes no pointers.
        let given = self.solver.node();
        for &argument in program[site].arguments().iter().filter(|&&argument| !is_narrow(program, argument)) {
            let same = program.calls_intrinsic(site, &["threadlocal.address"]);
            self.shift(argument, if same { Span::at(0) } else { Span::ANYWHERE }, given);
            if licence.arguments.read {
                self.edge(argument, Edge::Load(given, Span::EVERYTHING, Via::Bytes));
            }
            if licence.arguments.write {
                self.edge(argument, Edge::Store(given, Span::EVERYTHING, Via::Bytes));
            }
        }
        let returns_pointer = program[program[site].ty].is_pointer();
        if !licence.builtin && (returns_pointer || licence.arguments.write) {
            // Unseen code can name its own globals, and others of its functions may reach them.
            self.open_up();
            self.solver.add_unknown(given);
        }
        result.into_iter().for_each(|result| self.solver.copy(given, result));
    }
}
