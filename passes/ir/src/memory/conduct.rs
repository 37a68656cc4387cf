//! What running an instruction may involve besides memory and its result: not coming back, the world outside,
//! or the thread that runs it. A call has the conduct of all that it may run.

use rustc_hash::FxHashMap;

use super::behaviour::{Licence, has_no_instructions};
use super::library::{Flow, Model, Parameter, Returns};
use super::{Analysis, Behaviour, Callee, Object};
use crate::control::LoopId;
use crate::{FuncId, InstId, Op, Operand};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Conduct: u32 {
        /// Runs unseen code, which may do all the rest.
        const UNKNOWN = 1;
        const THROWS = 1 << 1;
        /// `setjmp` or `longjmp`.
        const JUMPS = 1 << 2;
        /// May end the program, or enter a cycle that has no way out.
        const STOPS = 1 << 3;
        /// May reach an [ending](Analysis::endings).
        const ENDS = 1 << 4;
        /// Holds a loop or a recursion with no known bound.
        const UNBOUNDED = 1 << 5;
        /// Such a loop is one that the language allows to run for ever.
        const ENDLESS = 1 << 6;
        /// An atomic operation or inline assembly.
        const SYNCHRONISES = 1 << 7;
        const VOLATILE = 1 << 8;
        /// What it does depends on the thread that runs it.
        const THREAD_BOUND = 1 << 9;
        const SETS_ERRNO = 1 << 10;
        /// Reads errno, or sets it by name.
        const USES_ERRNO = 1 << 11;
        const READS_STDIN = 1 << 12;
        const READS_FILE = 1 << 13;
        /// To `stdout` or `stderr`.
        const PRINTS = 1 << 14;
        const WRITES_FILE = 1 << 15;
        /// Any other request to the system.
        const SYSTEM = 1 << 16;

        const INPUT = Self::READS_STDIN.bits() | Self::READS_FILE.bits();
        const OUTPUT = Self::PRINTS.bits() | Self::WRITES_FILE.bits() | Self::SYSTEM.bits();
        const MAY_NOT_RETURN =
            Self::UNKNOWN.bits() | Self::THROWS.bits() | Self::JUMPS.bits() | Self::STOPS.bits();
    }
}

pub(super) type Conducts = FxHashMap<Callee, Conduct>;

impl Analysis<'_> {
    pub fn conduct(&self, inst: InstId) -> Conduct {
        self.conduct_given(inst, self.conducts.get_or_init(|| self.find_conducts()))
    }

    /// The instruction, in `inst` or in what it calls, to which it owes some of this conduct.
    pub fn origin(&self, mut inst: InstId, conduct: Conduct) -> InstId {
        let mut seen = Vec::new();
        while !self.own_conduct(inst).intersects(conduct) {
            let mut insts = self.bodies(inst).into_iter().flat_map(|body| self.evolution(body).insts());
            match insts.find(|&inner| self.conduct(inner).intersects(conduct) && !seen.contains(&inner)) {
                Some(inner) => inst = inner,
                None => break,
            }
            seen.push(inst);
        }
        inst
    }

    /// The conduct that a loop has by going round.
    pub fn loop_conduct(&self, function: FuncId, id: LoopId) -> Conduct {
        let (program, evolution) = (self.program, self.evolution(function));
        let (cfg, loops) = (&evolution.control.cfg, &evolution.control.loops);
        if loops.exits(cfg, id).next().is_none() {
            return Conduct::STOPS | Conduct::UNBOUNDED | Conduct::ENDLESS;
        }
        let trips = evolution.trips(id);
        let progresses = program[function].attributes.must_progress
            || loops[id].latches.iter().all(|&latch| program[latch].must_progress);
        match trips.most_iterations().is_some() || trips.bounds.iter().any(|bound| !bound.must_hit) {
            true => Conduct::empty(),
            false if progresses => Conduct::UNBOUNDED,
            false => Conduct::UNBOUNDED | Conduct::ENDLESS,
        }
    }

    fn find_conducts(&self) -> Conducts {
        let mut conducts = Conducts::default();
        for component in &self.calls.components {
            let mut changed = true;
            while std::mem::take(&mut changed) {
                for &member in &component.members {
                    let mut all = self.conduct_of_callee(member, &conducts);
                    if component.recursive {
                        all |= Conduct::UNBOUNDED;
                    }
                    changed |= conducts.insert(member, all) != Some(all) && component.recursive;
                }
            }
        }
        conducts
    }

    fn conduct_of_callee(&self, callee: Callee, conducts: &Conducts) -> Conduct {
        match callee {
            Callee::Function(function) if self.program[function].has_body() => {
                let evolution = self.evolution(function);
                let loops =
                    evolution.control.loops.loops.ids().iter().map(|id| self.loop_conduct(function, id));
                evolution.insts().map(|inst| self.conduct_given(inst, conducts)).chain(loops).collect()
            }
            _ => self.calls.callees(callee).filter_map(|member| conducts.get(&member).copied()).collect(),
        }
    }

    fn conduct_given(&self, inst: InstId, conducts: &Conducts) -> Conduct {
        let mut conduct = self.own_conduct(inst);
        let Some(call) = self.program[inst].call() else { return conduct };
        conduct.extend(self.bodies_called(inst).and_then(|callee| conducts.get(&callee).copied()));
        if call.attributes.no_unwind {
            conduct -= Conduct::THROWS;
        }
        if call.attributes.will_return {
            conduct -= Conduct::STOPS | Conduct::ENDLESS;
        }
        conduct
    }

    /// Leaves out the bodies that it calls directly.
    fn own_conduct(&self, id: InstId) -> Conduct {
        let (program, inst) = (self.program, &self.program[id]);
        let mut conduct = Conduct::empty();
        let is_volatile_copy = || {
            let copies =
                |callee: FuncId| program[callee].intrinsic().is_some_and(|name| name.starts_with("mem"));
            program.callee(id).is_some_and(copies)
                && inst.arguments().get(3).is_some_and(|&flag| program.int(flag) == Some(-1))
        };
        // No handler or device can see a local whose address is kept nowhere.
        let is_seen = || {
            !inst
                .operands
                .last()
                .is_some_and(|&pointer| self.points_to.is_to_unshared_locals(program, pointer))
        };
        conduct.set(Conduct::VOLATILE, inst.flags.volatile && is_seen() || is_volatile_copy());
        conduct.set(Conduct::SYNCHRONISES, inst.is_atomic());
        conduct.set(Conduct::THROWS, matches!(inst.op, Op::Resume | Op::Funclet));
        conduct.set(Conduct::THREAD_BOUND, inst.operands.iter().any(|&value| self.is_thread_local(value)));
        let accesses = matches!(inst.op, Op::Load(_) | Op::Store(_));
        if accesses
            && inst.operands.last().is_some_and(|&pointer| self.points_to.names(pointer, Object::Errno))
        {
            conduct |= Conduct::USES_ERRNO | Conduct::THREAD_BOUND;
        }
        let Some(call) = inst.call() else { return conduct };
        conduct.set(Conduct::JUMPS, call.attributes.returns_twice);
        for behaviour in self.calls.without_body(program, &self.behaviours, id) {
            conduct |= match behaviour {
                Behaviour::Library(model) => self.library_conduct(id, model),
                Behaviour::Opaque => self.opaque_conduct(id),
                _ if self.is_ending(id) && call.attributes.no_return => Conduct::ENDS,
                _ if call.attributes.no_return => Conduct::STOPS,
                // The checkpoint hook saves its own thread.
                _ if program.is_cut(id) => Conduct::UNKNOWN,
                _ => Conduct::empty(),
            };
        }
        conduct
    }

    fn is_thread_local(&self, value: Operand) -> bool {
        match value {
            Operand::Global(global) => self.program[global].thread_local,
            Operand::Const(constant) => {
                self.program[constant].kind.parts().any(|part| self.is_thread_local(part))
            }
            _ => false,
        }
    }

    fn library_conduct(&self, site: InstId, model: &Model) -> Conduct {
        let (program, arguments) = (self.program, self.program[site].arguments());
        let mut conduct = Conduct::empty();
        let reads_errno = model.prints && (model.unknown || model.may_convert(program, arguments, b'm'));
        if reads_errno || model.reports || model.returns == Returns::Object(Object::Errno) {
            conduct |= Conduct::USES_ERRNO | Conduct::THREAD_BOUND;
        }
        if self.is_ending_output(site, model) {
            // Only the errno of the calls before it is wanted, and an ending runs on their thread.
            return Conduct::ENDS | conduct & Conduct::USES_ERRNO;
        }
        let touches = program[site].call().is_some_and(|call| call.attributes.memory.all().any());
        conduct.set(Conduct::SETS_ERRNO, model.errno && touches);
        conduct.set(Conduct::JUMPS, model.flow == Flow::Jumps);
        conduct.set(Conduct::STOPS, model.exits || model.flow == Flow::Ends);
        conduct.set(Conduct::THROWS, model.flow == Flow::Throws);
        conduct.set(
            Conduct::UNKNOWN,
            model.calls_back() && !model.exits || model.io && self.behaviours.cookie_streams,
        );
        let streams = model.uses(program, arguments).into_iter().zip(arguments);
        let standard =
            streams.filter(|used| used.0 == Parameter::Stream).all(|used| self.is_standard(*used.1));
        conduct
            | match (model.input, model.output, standard) {
                (true, _, true) => Conduct::READS_STDIN,
                (true, _, false) => Conduct::READS_FILE,
                (_, true, true) => Conduct::PRINTS,
                (_, true, false) => Conduct::WRITES_FILE,
                _ if model.io => Conduct::SYSTEM,
                _ => Conduct::empty(),
            }
    }

    /// Whether a `FILE *` is plainly one of the three standard streams.
    fn is_standard(&self, stream: Operand) -> bool {
        let Operand::Inst(load) = stream else { return false };
        matches!((&self.program[load].op, &self.program[load].operands[..]), (Op::Load(_), &[Operand::Global(global)])
            if super::points_to::is_standard_stream(&self.program[global]))
    }

    fn opaque_conduct(&self, site: InstId) -> Conduct {
        let (program, inst) = (self.program, &self.program[site]);
        let (licence, attributes) = (Licence::of(program, site), inst.call().map(|call| call.attributes));
        let attributes = attributes.unwrap_or_default();
        if let Some(text) = program.assembly(site) {
            return match text.trim() {
                "" => Conduct::empty(),
                mark if has_no_instructions(mark) => Conduct::VOLATILE,
                _ => Conduct::SYNCHRONISES,
            };
        }
        let mut conduct = Conduct::empty();
        conduct.set(Conduct::THROWS, !attributes.no_unwind);
        conduct.set(Conduct::SETS_ERRNO, licence.errno.write);
        let writes_out = licence.other.write || licence.hidden.write;
        conduct.set(Conduct::UNKNOWN, !licence.builtin && (!attributes.will_return || writes_out));
        conduct.set(Conduct::STOPS, attributes.no_return);
        // A function of nothing, or one that makes up a pointer, can only be asking about its thread.
        let asks = inst.arguments().is_empty() || program[inst.ty].is_pointer();
        conduct.set(Conduct::THREAD_BOUND, licence.reaches_out() || !licence.builtin && asks);
        conduct
    }
}
