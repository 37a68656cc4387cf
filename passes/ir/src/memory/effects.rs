//! What a call may read and write.
//!
//! A function of the library does what its model says. Any other that has no body here does all that the call's
//! attributes allow: to its arguments, to whatever has escaped, and through the functions that it can call back.

use std::rc::Rc;

use super::behaviour::Licence;
use super::library::{Model, Parameter, Returns};
use super::objects::{Beyond, Spans};
use super::{Analysis, Behaviour, CallGraph, Callee, Mode, Object, Targets};
use crate::address::Span;
use crate::{FuncId, InstId, ReadWrite};

/// Memory as a function sees it: partly through its arguments, which differ from call to call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Footprint {
    /// In order of position.
    pub(super) arguments: Vec<Through>,
    pub(super) elsewhere: Rc<Targets>,
}

/// The bytes that are reached through one argument.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Through {
    pub position: usize,
    pub spans: Spans,
    /// The argument that says how many bytes from the pointer on.
    pub length: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effects {
    pub reads: Footprint,
    pub writes: Footprint,
}

impl Footprint {
    pub fn is_empty(&self) -> bool {
        self.arguments.is_empty() && self.elsewhere.is_empty()
    }

    pub(super) fn add_argument(&mut self, position: usize, span: Span, length: Option<usize>) {
        match self.arguments.binary_search_by_key(&position, |through| through.position) {
            Ok(at) => {
                let through = &mut self.arguments[at];
                through.spans.insert(span);
                through.length = through.length.filter(|_| through.length == length);
            }
            Err(at) => self.arguments.insert(at, Through { position, spans: Spans::of(span), length }),
        }
    }

    pub(super) fn add_elsewhere(&mut self, targets: &Rc<Targets>) {
        if self.elsewhere.is_empty() {
            self.elsewhere = targets.clone();
        } else if !Rc::ptr_eq(&self.elsewhere, targets) && !targets.is_empty() {
            Rc::make_mut(&mut self.elsewhere).add(targets);
        }
    }

    pub fn add(&mut self, other: &Self) {
        for through in &other.arguments {
            through.spans.iter().for_each(|span| self.add_argument(through.position, span, through.length));
        }
        self.add_elsewhere(&other.elsewhere);
    }
}

impl Effects {
    pub fn side(&self, mode: Mode) -> &Footprint {
        if mode == Mode::Read { &self.reads } else { &self.writes }
    }

    pub fn side_mut(&mut self, mode: Mode) -> &mut Footprint {
        if mode == Mode::Read { &mut self.reads } else { &mut self.writes }
    }

    pub fn add(&mut self, other: &Self) {
        self.reads.add(&other.reads);
        self.writes.add(&other.writes);
    }

    fn sides(&mut self, which: ReadWrite) -> impl Iterator<Item = &mut Footprint> {
        [which.read.then_some(&mut self.reads), which.write.then_some(&mut self.writes)].into_iter().flatten()
    }

    fn through(&mut self, which: ReadWrite, position: usize, span: Span, length: Option<usize>) {
        self.sides(which).for_each(|side| side.add_argument(position, span, length));
    }
}

const READ: ReadWrite = ReadWrite { read: true, write: false };
const WRITE: ReadWrite = ReadWrite { read: false, write: true };
const BOTH: ReadWrite = ReadWrite { read: true, write: true };

impl Analysis<'_> {
    /// The bodies that a call may run directly.
    pub fn bodies_called(&self, site: InstId) -> Option<Callee> {
        self.calls.with_body(self.program, &self.behaviours, site)
    }

    /// The same as a list, for any instruction.
    pub fn bodies(&self, inst: InstId) -> Vec<FuncId> {
        match self.bodies_called(inst) {
            Some(Callee::Function(function)) => vec![function],
            Some(Callee::Set(set)) => self.calls.sets[set].bodies.clone(),
            None => Vec::new(),
        }
    }

    /// Whether a call may go to something other than a body in the module.
    pub fn may_run_no_body(&self, site: InstId) -> bool {
        self.calls.without_body(self.program, &self.behaviours, site).next().is_some()
    }

    /// Whether the part of a call that runs no body in the module can be run again, with the memory that
    /// it reads unchanged, to no further effect.
    pub fn is_replayable(&self, site: InstId) -> bool {
        let program = self.program;
        let returns_twice = program[site].call().is_some_and(|call| call.attributes.returns_twice);
        !returns_twice
            && self.calls.without_body(program, &self.behaviours, site).all(|behaviour| match behaviour {
                Behaviour::Library(model) => model.is_replayable(program, program[site].arguments()),
                Behaviour::Opaque => Licence::of(program, site).is_replayable(program, site),
                _ => true,
            })
    }

    /// What a call does, leaving out the bodies that it runs directly.
    pub(super) fn effects_without_body(&self, site: InstId) -> Effects {
        let mut effects = Effects::default();
        let Some(call) = self.program[site].call() else { return effects };
        for (position, bytes) in
            call.arguments.iter().enumerate().filter_map(|(at, passing)| Some((at, passing.byval?)))
        {
            effects.through(READ, position, Span::first(Some(bytes)), None);
        }
        for behaviour in self.calls.without_body(self.program, &self.behaviours, site) {
            match behaviour {
                Behaviour::Inert | Behaviour::Body => {}
                Behaviour::StartsArguments => effects.through(WRITE, 0, Span::ONWARDS, None),
                Behaviour::Library(model) => self.add_library(&mut effects, site, model),
                Behaviour::Opaque => self.add_opaque(&mut effects, site),
            }
        }
        effects
    }

    fn add_standard(&self, effects: &mut Effects, which: ReadWrite, object: Object) {
        if object == Object::Errno && self.errno_apart {
            return;
        }
        effects
            .sides(which)
            .for_each(|side| self.points_to.add_standard(Rc::make_mut(&mut side.elsewhere), object));
    }

    /// Adds all that has escaped, and if `calls_back` what the functions do that outside code can call.
    fn add_outside(&self, effects: &mut Effects, which: ReadWrite, calls_back: bool) {
        let outside = self.summaries.effects(Callee::Set(CallGraph::OUTSIDE));
        for (mode, wanted) in [(Mode::Read, which.read), (Mode::Write, which.write)] {
            let side = effects.side_mut(mode);
            if wanted && calls_back {
                // That summary reaches all that has escaped, so most calls can share it unchanged.
                let own = std::mem::replace(&mut side.elsewhere, outside.side(mode).elsewhere.clone());
                side.add_elsewhere(&own);
            }
            if wanted && side.elsewhere.is_complete() {
                Rc::make_mut(&mut side.elsewhere).reach(Beyond::Escaped);
            }
        }
    }

    fn add_library(&self, effects: &mut Effects, site: InstId, model: &Model) {
        let (program, arguments) = (self.program, self.program[site].arguments());
        for (position, used) in model.uses(program, arguments).into_iter().enumerate() {
            let (which, length) = match used {
                Parameter::Read(length) => (READ, length),
                Parameter::Format => (READ, None),
                Parameter::Write(length) => (WRITE, length),
                Parameter::Allocation | Parameter::End => (WRITE, None),
                Parameter::Free if model.returns == Returns::Nothing => (WRITE, None),
                Parameter::Stream if self.is_ending_output(site, model) => continue,
                Parameter::Update | Parameter::Stream | Parameter::Free => (BOTH, None),
                Parameter::Sorted => {
                    effects.through(BOTH, position, Span::EVERYTHING, None);
                    continue;
                }
                Parameter::Number | Parameter::Unused | Parameter::Kept | Parameter::Callback => continue,
            };
            match length.and_then(|at| program.int(*arguments.get(at)?)) {
                Some(0) => {}
                Some(bytes) => effects.through(which, position, Span::first(u64::try_from(bytes).ok()), None),
                None => effects.through(which, position, Span::ONWARDS, length),
            }
        }
        if self.is_ending_output(site, model) && !model.unknown {
            return;
        }
        let touches_nothing = program[site].call().is_some_and(|call| !call.attributes.memory.all().any());
        let standard = [
            (model.errno && !touches_nothing, if model.io { BOTH } else { WRITE }, Object::Errno),
            (model.prints, READ, Object::Errno),
            (model.io, BOTH, Object::Streams),
            (model.state, BOTH, Object::Library),
            (model.locale, READ, Object::Locale),
        ];
        for (_, which, object) in standard.into_iter().filter(|fact| fact.0) {
            self.add_standard(effects, which, object);
        }
        if model.unknown || model.exits || model.io && self.behaviours.memory_streams {
            self.add_outside(effects, BOTH, model.calls_back() || model.io && self.behaviours.cookie_streams);
        }
    }

    fn add_opaque(&self, effects: &mut Effects, site: InstId) {
        let (program, licence) = (self.program, Licence::of(self.program, site));
        let passing = program[site].call().map(|call| &call.arguments[..]).unwrap_or_default();
        for (position, (&argument, passing)) in program[site].arguments().iter().zip(passing).enumerate() {
            let points = program.type_of(argument).is_pointer() || program.is_vector_of_pointers(argument);
            if points && passing.byval.is_none() {
                let read = licence.arguments.read && !passing.no_read;
                effects.through(
                    ReadWrite { read, write: licence.arguments.write && !passing.no_write },
                    position,
                    Span::EVERYTHING,
                    None,
                );
            }
        }
        self.add_standard(effects, licence.errno, Object::Errno);
        for object in [Object::Library, Object::Streams] {
            self.add_standard(effects, licence.hidden, object);
        }
        self.add_outside(effects, licence.other, licence.calls_back());
    }
}
