//! The table of C library functions. `library.txt` holds it and explains its words.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::Object;
use crate::{FuncId, Operand, Program};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    Number,
    Unused,
    /// With the position of the argument that gives the length.
    Read(Option<usize>),
    Write(Option<usize>),
    Update,
    Stream,
    Free,
    Allocation,
    End,
    Kept,
    Sorted,
    Callback,
    Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Returns {
    #[default]
    Nothing,
    New,
    IntoFirst,
    /// A new allocation, or the first argument's.
    NewOrFirst,
    Object(Object),
}

/// How a function may fail to return.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    #[default]
    Returns,
    Ends,
    Aborts,
    Jumps,
    Throws,
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    /// `None` for any parameters that are no pointers.
    parameters: Option<Vec<Parameter>>,
    /// Further arguments may be written through.
    more: bool,
    pub(super) returns: Returns,
    pub(super) errno: bool,
    pub(super) flow: Flow,
    pub(super) io: bool,
    pub(super) input: bool,
    pub(super) output: bool,
    pub(super) reports: bool,
    pub(super) state: bool,
    pub(super) locale: bool,
    pub(super) prints: bool,
    pub(super) raw: bool,
    pub(super) unknown: bool,
    pub(super) exits: bool,
    /// What it reads and what it writes may overlap.
    pub overlap: bool,
}

static TABLE: LazyLock<FxHashMap<String, Model>> = LazyLock::new(|| {
    let mut table = FxHashMap::default();
    for line in include_str!("library.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        let parts: Vec<_> = line.split([':', ';']).map(str::trim).collect();
        let model = Model::parse(parts[1], parts[2]);
        let suffixes: &[_] = if parts[2].contains("math") { &["", "f", "l"] } else { &[""] };
        for name in parts[0].split(' ') {
            table.extend(suffixes.iter().map(|suffix| (format!("{name}{suffix}"), model.clone())));
        }
    }
    table
});

impl Model {
    fn parse(parameters: &str, facts: &str) -> Self {
        let parameter = |word: &str| match word {
            "_" => Parameter::Number,
            "p" => Parameter::Unused,
            "r" | "r1" | "r2" => Parameter::Read(word[1..].parse().ok()),
            "w" | "w1" | "w2" => Parameter::Write(word[1..].parse().ok()),
            "rw" => Parameter::Update,
            "file" => Parameter::Stream,
            "free" => Parameter::Free,
            "out" => Parameter::Allocation,
            "end" => Parameter::End,
            "keep" => Parameter::Kept,
            "sorted" => Parameter::Sorted,
            "call" => Parameter::Callback,
            "format" => Parameter::Format,
            _ => unreachable!("library.txt has the unknown parameter {word}"),
        };
        let listed = parameters.split_whitespace().filter(|&word| word != "more");
        let parameters_of = || listed.map(parameter).collect();
        let mut model = Self {
            parameters: (parameters != "numbers").then(parameters_of),
            more: parameters.ends_with("more"),
            ..Self::default()
        };
        for fact in facts.split_whitespace() {
            match fact {
                "=new" => model.returns = Returns::New,
                "=0" => model.returns = Returns::IntoFirst,
                "=realloc" => model.returns = Returns::NewOrFirst,
                "=errno" => model.returns = Returns::Object(Object::Errno),
                "=stream" => model.returns = Returns::Object(Object::Streams),
                "=library" => model.returns = Returns::Object(Object::Library),
                "=locale" => model.returns = Returns::Object(Object::Locale),
                "errno" => model.errno = true,
                "io" => model.io = true,
                "input" => (model.io, model.input) = (true, true),
                "output" => (model.io, model.output) = (true, true),
                "reports" => model.reports = true,
                "ends" => model.flow = Flow::Ends,
                "aborts" => model.flow = Flow::Aborts,
                "jumps" => model.flow = Flow::Jumps,
                "throws" => model.flow = Flow::Throws,
                "state" => model.state = true,
                "locale" => model.locale = true,
                "prints" => model.prints = true,
                "raw" => model.raw = true,
                "overlap" => model.overlap = true,
                "unknown" => model.unknown = true,
                "exits" => model.exits = true,
                "math" => {}
                _ => unreachable!("library.txt has the unknown fact {fact}"),
            }
        }
        model
    }

    /// Whether the function of this name is known to read a stream, and to write one.
    pub fn transfers(name: &str) -> (bool, bool) {
        TABLE.get(name).map_or((false, false), |model| (model.input, model.output))
    }

    /// The model of a declared function, if it has the library's name and signature.
    pub(super) fn of(program: &Program, function: FuncId) -> Option<&'static Self> {
        let declared = &program[function];
        let pointers = declared.params.iter().map(|param| program[program[param].ty].is_pointer());
        if let Some(family) =
            ["memcpy", "memmove", "memset"].into_iter().find(|family| declared.is_intrinsic(family))
        {
            // `llvm.memset.pattern` counts in elements.
            return TABLE.get(family).filter(|_| !declared.name.contains("pattern"));
        }
        TABLE.get(&declared.name).filter(|model| match &model.parameters {
            None => !pointers.clone().any(|pointer| pointer),
            Some(listed) => pointers.eq(listed.iter().map(|&parameter| parameter != Parameter::Number)),
        })
    }

    /// What it does with each of a call's arguments, variadic ones included.
    pub(super) fn uses(&self, program: &Program, arguments: &[Operand]) -> Vec<Parameter> {
        let listed = self.parameters.as_deref().unwrap_or_default();
        let further = match listed.last() {
            _ if self.more => Parameter::Update,
            Some(Parameter::Format) if self.may_convert(program, arguments, b'n') => Parameter::Update,
            Some(Parameter::Format) => Parameter::Read(None),
            _ => Parameter::Number,
        };
        let uses = listed.iter().copied().chain(std::iter::repeat(further));
        let pointer = |&argument| program.type_of(argument).is_pointer();
        arguments
            .iter()
            .zip(uses)
            .map(|(argument, used)| if pointer(argument) { used } else { Parameter::Number })
            .collect()
    }

    pub(super) fn calls_back(&self) -> bool {
        self.exits
            || self.unknown && self.parameters.iter().flatten().any(|&used| used == Parameter::Callback)
    }

    /// Whether its result is the only copy that it makes of any pointer that it is given.
    pub(super) fn only_returns_pointers(&self) -> bool {
        let copies = |used: &Parameter| {
            matches!(used, Parameter::End | Parameter::Kept | Parameter::Sorted | Parameter::Free)
        };
        !self.parameters.iter().flatten().any(copies)
    }

    /// Whether all that it does is to the memory that it is given, and to errno.
    pub fn is_stateless(&self) -> bool {
        let manages = |used: &Parameter| matches!(used, Parameter::Free | Parameter::Allocation);
        let allocates = matches!(self.returns, Returns::New | Returns::NewOrFirst)
            || self.parameters.iter().flatten().any(manages);
        !(self.io || self.state || self.unknown || allocates)
    }

    /// Whether running the call again, with the memory that it reads unchanged, has no further effect.
    pub(super) fn is_replayable(&self, program: &Program, arguments: &[Operand]) -> bool {
        self.is_stateless() && !self.overlap && !self.uses(program, arguments).contains(&Parameter::Update)
    }

    /// Whether a call's printf format may hold a conversion, such as `%n`.
    pub(super) fn may_convert(&self, program: &Program, arguments: &[Operand], conversion: u8) -> bool {
        let Some(position) = self.parameters.iter().flatten().position(|&used| used == Parameter::Format)
        else {
            return false;
        };
        let Some(text) = arguments.get(position).and_then(|&format| program.string(format)) else {
            return true;
        };
        let modifier = |byte: &&u8| b"0123456789$*.+-#' hlLqjzZtI".contains(byte);
        text.split(|&byte| byte == b'%')
            .skip(1)
            .any(|rest| rest.iter().find(|byte| !modifier(byte)) == Some(&conversion))
    }
}
