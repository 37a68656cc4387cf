//! Turns a module into constraints on points-to sets.

mod calls;
mod instructions;

use rustc_hash::{FxHashMap, FxHashSet};

use super::solver::{Edge, Event, NodeId, OUTSIDE, PIECES, Solver, Via};
use super::{ObjectFacts, STANDARD, escaped_functions, standard};
use crate::address::{Evolution, Span};
use crate::memory::behaviour::Behaviours;
use crate::memory::{Behaviour, Object, ObjectId};
use crate::{ConstantKind, Definition, FuncId, GlobalId, InstId, Operand, ParamId, Program, Table};

/// The node of each value that has one.
pub(super) struct Values {
    insts: Table<InstId, Option<NodeId>>,
    params: Table<ParamId, Option<NodeId>>,
    constants: FxHashMap<Operand, Option<NodeId>>,
}

impl Values {
    pub fn node(&self, value: Operand) -> Option<NodeId> {
        match value {
            Operand::Inst(inst) => self.insts[inst],
            Operand::Param(param) => self.params[param],
            constant => *self.constants.get(&constant)?,
        }
    }
}

pub(super) struct Builder<'a> {
    pub solver: Solver,
    pub values: Values,
    pub open: bool,
    null_is_valid: bool,
    trusts_members: bool,
    casts_from_integers: bool,
    program: &'a Program,
    behaviours: &'a Behaviours,
    objects: FxHashMap<Object, ObjectId>,
    results: Table<FuncId, NodeId>,
    /// Every pointer that was cast to an integer.
    exposed: NodeId,
    /// Whatever a made-up address may point to.
    fixed: NodeId,
    /// The functions that the library was given to call.
    handed_over: NodeId,
    /// Those among them that it only calls with the elements of an array.
    comparisons: Vec<FuncId>,
    bound: FxHashSet<(InstId, FuncId)>,
}

impl<'a> Builder<'a> {
    pub fn new(
        program: &'a Program,
        behaviours: &'a Behaviours,
        evolutions: &Table<FuncId, Option<Evolution>>,
        trusts_members: bool,
    ) -> Self {
        let mut solver = Solver::new();
        let mut builder = Self {
            values: Values {
                insts: Table::filled(program.insts.ids(), None),
                params: Table::filled(program.params.ids(), None),
                constants: FxHashMap::default(),
            },
            results: Table::from_fn(program.functions.ids(), |_| solver.node()),
            exposed: solver.node(),
            fixed: solver.node(),
            handed_over: solver.node(),
            solver,
            open: false,
            casts_from_integers: false,
            trusts_members,
            null_is_valid: program.functions.values().any(|function| function.attributes.null_is_valid),
            program,
            behaviours,
            objects: FxHashMap::default(),
            comparisons: Vec::new(),
            bound: FxHashSet::default(),
        };
        for object in STANDARD {
            builder.object(object);
        }
        for object in [Object::Streams, Object::Library, Object::Locale, Object::Arguments] {
            let itself = builder.pointer_to(object);
            builder.solver.store(itself, standard(object), Span::EVERYTHING, Via::Bytes);
        }
        builder.solver.copy(PIECES, builder.exposed);
        // The library can map memory there, and return it as unknown.
        builder.solver.add(builder.fixed, standard(Object::Fixed), Span::ANYWHERE);
        builder.solver.escape(standard(Object::Fixed));
        program.globals.ids().iter().for_each(|global| builder.global(global));
        for evolution in evolutions.values().flatten() {
            builder.entry(evolution.function);
            for &block in &evolution.control.cfg.order {
                program[block].insts.iter().for_each(|inst| builder.instruction(evolution, inst));
            }
        }
        builder
    }

    pub fn solve(&mut self) {
        while let Some(event) = self.solver.next_event() {
            match event {
                Event::Calls(site, None) => self.leak_call(site),
                Event::Calls(site, Some(object)) => self.call_object(site, object),
                Event::Escaped(object) => {
                    if let Object::Function(function) = self.solver.objects[object].object {
                        self.call_from_outside(function);
                    }
                }
            }
        }
    }

    pub fn callbacks(&self) -> Vec<FuncId> {
        let (handed, escaped) =
            (&self.solver.sets[self.handed_over], escaped_functions(&self.solver.objects));
        let named = |&function: &FuncId| {
            handed.entries.iter().any(|entry| self.objects[&Object::Function(function)] == entry.object)
        };
        let called = escaped.into_iter().filter(|function| self.open || handed.unknown || named(function));
        called.chain(self.comparisons.iter().copied()).collect()
    }

    /// The nodes of the pointers that can be made from numbers which are not followed.
    pub fn disguised(&self) -> Vec<NodeId> {
        [PIECES].into_iter().chain(self.casts_from_integers.then_some(self.exposed)).collect()
    }

    /// Lets unseen code run.
    fn open_up(&mut self) {
        if std::mem::replace(&mut self.open, true) {
            return;
        }
        STANDARD.into_iter().for_each(|object| self.solver.escape(standard(object)));
        for node in [self.exposed, self.fixed, PIECES] {
            self.solver.copy(node, OUTSIDE);
            self.solver.add_unknown(node);
        }
        for (global, _) in self.program.globals.iter().filter(|(_, global)| is_standard_stream(global)) {
            let object = self.object(Object::Global(global));
            self.solver.escape(object);
        }
    }

    fn object(&mut self, object: Object) -> ObjectId {
        let object = match object {
            Object::Global(global) if self.is_plain_constant(global) => Object::Constants,
            other => other,
        };
        *self
            .objects
            .entry(object)
            .or_insert_with(|| self.solver.object(ObjectFacts::new(self.program, object)))
    }

    fn is_plain_constant(&self, global: GlobalId) -> bool {
        let global = &self.program[global];
        global.constant && global.initializer.is_some_and(|value| !holds_address(self.program, value))
    }

    fn pointer_to(&mut self, object: Object) -> NodeId {
        let (node, object) = (self.solver.node(), self.object(object));
        self.solver.add(node, object, Span::at(0));
        node
    }

    /// `None` for a value that cannot hold a pointer.
    fn node(&mut self, value: Operand) -> Option<NodeId> {
        let ty = self.program.type_of(value);
        let solver = &mut self.solver;
        match value {
            _ if ty.is_void() || ty.int_bits() == Some(1) => None,
            Operand::Inst(inst) => Some(*self.values.insts[inst].get_or_insert_with(|| solver.node())),
            Operand::Param(param) => Some(*self.values.params[param].get_or_insert_with(|| solver.node())),
            _ if self.values.constants.contains_key(&value) => self.values.constants[&value],
            _ => {
                let node = self.constant(value);
                self.values.constants.insert(value, node);
                node
            }
        }
    }

    fn constant(&mut self, value: Operand) -> Option<NodeId> {
        let kind = match value {
            Operand::Global(global) => return Some(self.pointer_to(Object::Global(global))),
            Operand::Function(function) => return Some(self.pointer_to(Object::Function(function))),
            _ if self.null_is_valid && matches!(self.program.constant(value), Some(ConstantKind::Zero)) => {
                return Some(self.fixed);
            }
            _ => self.program.constant(value).filter(|_| holds_address(self.program, value))?,
        };
        let node = self.solver.node();
        match kind {
            ConstantKind::Offset { base, bytes } => self.shift(*base, Span::at(*bytes), node),
            ConstantKind::Aggregate(parts) => parts.iter().for_each(|part| self.flow(part.1, node)),
            ConstantKind::Expression(parts) => {
                for &part in parts {
                    self.shift(part, Span::ANYWHERE, node);
                    self.flow(part, self.exposed);
                }
                if self.program.type_of(value).is_pointer() {
                    self.solver.copy(self.fixed, node);
                }
            }
            ConstantKind::Symbol(parts) => {
                self.open_up();
                parts.iter().for_each(|&part| self.flow(part, OUTSIDE));
                self.solver.add_unknown(node);
            }
            _ => {}
        }
        Some(node)
    }

    fn cast_from_integer(&mut self, node: NodeId) {
        self.casts_from_integers = true;
        self.solver.edge(self.exposed, Edge::Shift(node, Span::ANYWHERE));
        self.solver.copy(self.fixed, node);
    }

    fn flow(&mut self, value: Operand, to: NodeId) {
        if let Some(from) = self.node(value) {
            self.solver.copy(from, to);
        }
    }

    fn edge(&mut self, value: Operand, edge: Edge) {
        if let Some(from) = self.node(value) {
            self.solver.edge(from, edge);
        }
    }

    fn shift(&mut self, value: Operand, by: Span, to: NodeId) {
        self.edge(value, Edge::Shift(to, by));
    }

    fn global(&mut self, id: GlobalId) {
        let global = &self.program[id];
        if ["llvm.global_ctors", "llvm.global_dtors"].contains(&global.name.as_str()) {
            return self
                .program
                .listed_functions(&global.name)
                .into_iter()
                .for_each(|listed| self.call_from_outside(listed));
        }
        let object = self.object(Object::Global(id));
        if is_standard_stream(global) {
            let streams = self.pointer_to(Object::Streams);
            return self.solver.store(streams, object, Span::EVERYTHING, Via::Bytes);
        }
        if let Some(value) = global.initializer {
            self.initialize(object, 0, value);
        }
        if global.definition != Definition::Exact && !self.is_plain_constant(id) {
            self.solver.store(OUTSIDE, object, Span::EVERYTHING, Via::Bytes);
        }
        if (global.exported || global.definition != Definition::Exact) && global.name != "__dso_handle" {
            self.open_up();
            self.solver.escape(object);
        }
    }

    fn initialize(&mut self, object: ObjectId, offset: u64, value: Operand) {
        if let Some(ConstantKind::Aggregate(parts)) = self.program.constant(value) {
            parts.iter().for_each(|&(within, part)| self.initialize(object, offset + within, part));
        } else if let Some(node) = self.node(value) {
            let span = Span::at(offset as i64).plus(Span::first(self.program.type_of(value).bytes));
            // A union's initial pointer may be read through a member that counts as a number.
            self.solver.store(node, object, span, if self.trusts_members { Via::Bytes } else { Via::Word });
        }
    }

    fn entry(&mut self, id: FuncId) {
        let function = &self.program[id];
        for param in function.params.iter().filter(|&param| self.program[param].attributes.byval.is_some()) {
            let copy = self.pointer_to(Object::Copy(param));
            self.node(Operand::Param(param)).into_iter().for_each(|node| self.solver.copy(copy, node));
        }
        if function.name == "main" {
            let arguments = self.pointer_to(Object::Arguments);
            for param in function.params.iter().skip(1) {
                self.node(Operand::Param(param))
                    .into_iter()
                    .for_each(|node| self.solver.copy(arguments, node));
            }
        } else if function.exported || !matches!(self.behaviours.functions[id], Behaviour::Body) {
            // The hook is called by the cuts, with a number at most.
            if !function.is_hook() {
                self.open_up();
            }
            self.call_from_outside(id);
        }
    }
}

pub(in crate::memory) fn is_standard_stream(global: &crate::Global) -> bool {
    global.definition == Definition::Absent && ["stdin", "stdout", "stderr"].contains(&global.name.as_str())
}

fn holds_address(program: &Program, value: Operand) -> bool {
    match program.constant(value) {
        Some(ConstantKind::Aggregate(parts)) => parts.iter().any(|part| holds_address(program, part.1)),
        Some(kind) => matches!(
            kind,
            ConstantKind::Offset { .. } | ConstantKind::Expression(_) | ConstantKind::Symbol(_)
        ),
        None => true,
    }
}
