//! How much is known of what each function does.

use super::library::{Model, Returns};
use super::wrappers::find_wrappers;
use crate::{Definition, FuncId, InstId, Operand, Program, ReadWrite, Table};

#[derive(Clone, Copy, Debug)]
pub enum Behaviour {
    /// Touches no memory that the program can see, and keeps no pointer: a marker, or the checkpoint hook.
    Inert,
    /// Its body is the code that will run.
    Body,
    Library(&'static Model),
    /// `llvm.va_start`.
    StartsArguments,
    /// Only the attributes of the call are known.
    Opaque,
}

/// Intrinsics that LLVM gives side effects merely to keep them in place.
const MARKERS: &[&str] = &[
    "assume",
    "debugtrap",
    "donothing",
    "experimental.constrained",
    "experimental.noalias.scope.decl",
    "fake.use",
    "invariant.end",
    "invariant.start",
    "is.constant",
    "lifetime",
    "objectsize",
    "prefetch",
    "pseudoprobe",
    "sideeffect",
    "stackrestore",
    "stacksave",
    "trap",
    "ubsantrap",
    "va_end",
    "var.annotation",
];

/// Their results are `noalias`, yet lead to the program's memory.
const STREAM_MAKERS: [&str; 4] = ["fmemopen", "open_memstream", "open_wmemstream", COOKIE_MAKER];
const COOKIE_MAKER: &str = "fopencookie";

pub(super) struct Behaviours {
    pub functions: Table<FuncId, Behaviour>,
    /// The functions that return a new allocation, which can be named after the call.
    pub allocators: Table<FuncId, bool>,
    /// Those that return either that or one of these values.
    pub partial_allocators: rustc_hash::FxHashMap<FuncId, Vec<Operand>>,
    /// The module can make a stream that reads or writes its memory, and one that runs its functions.
    pub memory_streams: bool,
    pub cookie_streams: bool,
}

impl Behaviours {
    pub fn new(program: &Program) -> Self {
        let functions = Table::from_fn(program.functions.ids(), |id| match &program[id] {
            function if function.is_hook() => Behaviour::Inert,
            // A naked function's body is assembly that uses its arguments unseen.
            function if function.definition == Definition::Exact && !function.attributes.naked => {
                Behaviour::Body
            }
            function if function.has_body() => Behaviour::Opaque,
            function if MARKERS.iter().any(|family| function.is_intrinsic(family)) => Behaviour::Inert,
            function if function.is_intrinsic("va_start") => Behaviour::StartsArguments,
            _ => Model::of(program, id).map_or(Behaviour::Opaque, Behaviour::Library),
        });
        let mut allocators = Table::from_fn(
            functions.ids(),
            |id| matches!(functions[id], Behaviour::Library(model) if model.returns == Returns::New),
        );
        let partial_allocators = find_wrappers(program, &functions, &mut allocators);
        let memory_streams = STREAM_MAKERS.iter().any(|name| program.function_named(name).is_some());
        let cookie_streams = program.function_named(COOKIE_MAKER).is_some();
        Self { functions, allocators, partial_allocators, memory_streams, cookie_streams }
    }

    /// Whether the call returns memory to which nothing else points.
    pub fn allocates(&self, program: &Program, call: InstId) -> bool {
        program.callee(call).is_some_and(|callee| match self.functions[callee] {
            Behaviour::Opaque if STREAM_MAKERS.contains(&program[callee].name.as_str()) => false,
            Behaviour::Opaque => program[call].call().is_some_and(|call| call.attributes.allocates),
            _ => self.allocators[callee],
        })
    }
}

/// What the attributes of a call of an opaque function allow it.
#[derive(Clone, Copy)]
pub(super) struct Licence {
    pub arguments: ReadWrite,
    pub errno: ReadWrite,
    pub hidden: ReadWrite,
    pub other: ReadWrite,
    /// It is no code of the program's, so it calls nothing and keeps no pointer for later.
    pub builtin: bool,
}

impl Licence {
    pub fn of(program: &Program, site: InstId) -> Self {
        let inst = &program[site];
        let memory = inst.call().map(|call| call.attributes.memory).unwrap_or_default();
        let callee = program.callee(site).map(|callee| &program[callee]);
        let nothing = ReadWrite { read: false, write: false };
        let only =
            |arguments| Self { arguments, errno: nothing, hidden: nothing, other: nothing, builtin: true };
        match callee {
            None if program.assembly(site).is_some_and(has_no_instructions) => only(nothing),
            // LLVM cannot say "through these pointers" of a vector of them.
            Some(callee) if callee.is_intrinsic("masked") || callee.is_intrinsic("vp") => only(memory.all()),
            Some(callee) if callee.is_intrinsic("va_copy") => only(memory.all()),
            _ => Self {
                arguments: memory.arguments(),
                errno: memory.errno(),
                hidden: memory.inaccessible(),
                other: memory.other(),
                builtin: callee.is_some_and(|callee| callee.intrinsic().is_some()),
            },
        }
    }

    /// Whether it can reach further than its arguments' own bytes, or keep them for later.
    pub fn reaches_out(self) -> bool {
        self.other.any() || self.hidden.any()
    }

    pub fn calls_back(self) -> bool {
        self.other.any() && !self.builtin
    }

    /// Whether running it again, with the memory that it reads unchanged, has no further effect.
    pub fn is_replayable(self, program: &Program, site: InstId) -> bool {
        let writes_elsewhere = self.hidden.write || self.other.write;
        let copies = program.calls_intrinsic(site, &["va_copy"]);
        !writes_elsewhere && (!self.arguments.write || self.builtin && (copies || !self.arguments.read))
    }
}

/// Whether inline assembly is at most a comment, as the marks of kerf.h are.
pub(super) fn has_no_instructions(assembly: &str) -> bool {
    assembly
        .lines()
        .map(str::trim)
        .all(|line| line.is_empty() || line.starts_with("# ") && !line.contains(';'))
}
