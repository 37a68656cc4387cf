//! Names for functions, locals and calls that are the same in every build of one source.
//!
//! They rest on what the front end wrote, less whatever differs between levels of optimisation, with debug
//! information, or when the linker makes the names of two files' statics distinct.

use std::hash::Hasher;

use fnv::FnvHasher;
use rustc_hash::{FxHashMap, FxHashSet};

use super::flows::{Call, Name};
use super::{MarkedLoop, Marker, PIN};
use crate::control::Control;
use crate::{ConstantKind, FuncId, GlobalId, InstId, Op, Operand, Program};

pub struct Keys<'a> {
    program: &'a Program,
    functions: FxHashMap<FuncId, String>,
}

/// A symbol's name without the number that makes it unique, and with one name for the variants of a constructor
/// or destructor, which are aliases.
pub fn stem(name: &str) -> String {
    let mut name = name;
    while let Some((front, _)) = name.rsplit_once('.').filter(|parts| parts.1.parse::<u32>().is_ok()) {
        name = front;
    }
    match name.starts_with("_ZN") {
        true => name.replace("C1E", "C2E").replace("C1I", "C2I").replace("D1E", "D2E"),
        false => name.to_owned(),
    }
}

/// Sixteen hexadecimal digits.
pub fn digest(text: &str) -> String {
    let mut hasher = FnvHasher::default();
    hasher.write(text.as_bytes());
    format!("{:016x}", hasher.finish())
}

impl<'a> Keys<'a> {
    pub fn new(program: &'a Program) -> Self {
        let key = |id: FuncId| (id, format!("{}:{}", stem(&program[id].name), digest(&outline(program, id))));
        Self { program, functions: program.bodies().map(key).collect() }
    }

    /// `NAME:HASH`, for a function with a body.
    pub fn function(&self, function: FuncId) -> &str {
        &self.functions[&function]
    }

    pub fn global(&self, global: GlobalId) -> Name {
        Name::Global {
            name: stem(&self.program[global].name),
            bytes: self.program[global].bytes.unwrap_or(0),
        }
    }

    /// The locals that are more than a register, each with its name. Those of a marked loop's body count apart.
    pub fn locals(&self, function: FuncId) -> Vec<(InstId, Name)> {
        let (program, control) = (self.program, Control::new(self.program, function));
        let marked = MarkedLoop::all(program, function, &control);
        let scoped: Vec<_> = marked.iter().flat_map(|each| each.scoped_locals(program, &control)).collect();
        let mut in_memory = FxHashSet::default();
        for inst in program[function].insts.iter().filter(|&inst| !is_hint(program, inst)) {
            let is_access =
                matches!(program[inst].op, Op::Load(_) | Op::Store(_)) && !program[inst].flags.volatile;
            in_memory.extend(program[inst].operands.iter().rev().skip(is_access.into()).copied());
        }
        let is_local = |&inst: &InstId| {
            matches!(program[inst].op, Op::Alloca { .. })
                && (in_memory.contains(&Operand::Inst(inst)) || !marked.is_empty())
        };
        let (inner, outer): (Vec<_>, Vec<_>) =
            program[function].insts.iter().filter(is_local).partition(|local| scoped.contains(local));
        let key = || self.function(function).to_owned();
        let outer = outer
            .into_iter()
            .zip(0..)
            .map(|(local, ordinal)| (local, Name::Local { function: key(), ordinal }));
        outer
            .chain(inner.into_iter().zip(0..).map(|(local, ordinal)| (local, Name::Scoped { ordinal })))
            .collect()
    }

    /// Each call, by its callee and its place among the calls of that. One through a pointer has the callee `*`.
    pub fn calls(&self, function: FuncId) -> Vec<(InstId, Call)> {
        let (program, mut counts) = (self.program, FxHashMap::<String, u32>::default());
        let calls = program[function].insts.iter().filter(|&inst| program[inst].call().is_some());
        let name = |inst: InstId| {
            let callee = program.callee(inst).map_or("*".into(), |callee| stem(&program[callee].name));
            let count = counts.entry(callee.clone()).or_default();
            *count += 1;
            (inst, Call { function: self.function(function).to_owned(), callee, ordinal: *count - 1 })
        };
        calls.filter(|&inst| program.assembly(inst).is_none()).map(name).collect()
    }
}

/// Whether the front end writes this call only at some levels, or the pass removes it.
fn is_hint(program: &Program, inst: InstId) -> bool {
    let families = ["assume", "expect", "fake.use", "invariant", "lifetime", "trap"];
    program.calls_intrinsic(inst, &families) || program.callee_name(inst).contains(PIN)
}

/// The function's code as text, with values numbered as they come up. Flows files hold its hash, so it must not
/// change, and nor must the `Debug` text of a predicate or an `alloca`.
fn outline(program: &Program, function: FuncId) -> String {
    let mut numbers = FxHashMap::default();
    let mut number = |mut value: Operand| {
        while let Operand::Inst(inst) = value
            && is_hint(program, inst)
            && let Some(&hinted) = program[inst].arguments().first()
        {
            value = hinted;
        }
        let next = numbers.len();
        *numbers.entry(value).or_insert(next)
    };
    program[function].params.iter().for_each(|param| _ = number(Operand::Param(param)));
    // What the body declares is private to an iteration, which the training relies on.
    let is_marked = Marker::all(program, function).next().is_some();
    let mut words = Vec::new();
    for id in program[function].insts {
        let inst = &program[id];
        let is_birth = is_marked && program.calls_intrinsic(id, &["lifetime.start"]);
        if is_hint(program, id) && !is_birth || matches!(inst.op, Op::Alloca { .. }) {
            continue;
        }
        words.push(match &inst.op {
            Op::Gep(gep) => format!("Gep {{ offset: {}, scales: {:?} }}", gep.offset, gep.scales),
            Op::ICmp(predicate) => format!("{predicate:?}"),
            Op::Switch(cases) => cases.iter().map(|&case| program.show_operand(case) + ",").collect(),
            _ => {
                Marker::at(program, id).map_or_else(|| inst.mnemonic(), |marker| marker.parallel.to_string())
            }
        });
        words.push(format!("{:?}={}", program[inst.ty].bytes, number(Operand::Inst(id))));
        // Its arguments hold the line.
        let asserts = program.callee_name(id) == "__assert_fail";
        for &value in inst.operands.iter().filter(|_| !asserts) {
            words.push(match value {
                Operand::Inst(local) if matches!(program[local].op, Op::Alloca { .. }) => {
                    format!("{}{:?}", number(value), program[local].op)
                }
                Operand::Inst(_) | Operand::Param(_) => format!("%{}", number(value)),
                _ => show_constant(program, value),
            });
        }
        let targets = program[inst.block].successors.iter().filter(|_| id == program.terminator(inst.block));
        words.extend(targets.map(|&to| program[function].blocks.position(to).to_string()));
    }
    words.join(" ")
}

/// Whether a variable is constant, and its type, may depend on whether its own file has been linked in.
fn show_constant(program: &Program, value: Operand) -> String {
    match (value, program.constant(value)) {
        (Operand::Function(function), _) => stem(&program[function].name),
        (Operand::Global(global), _) => stem(&program[global].name),
        (_, Some(&ConstantKind::Offset { base, bytes: 0 })) => show_constant(program, base),
        (_, Some(&ConstantKind::Offset { base, bytes })) => {
            format!("{}+{bytes}", show_constant(program, base))
        }
        (_, Some(ConstantKind::Int(number))) => number.to_string(),
        (_, Some(ConstantKind::Float(number))) => number.to_string(),
        _ => String::new(),
    }
}
