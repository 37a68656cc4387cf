//! What a pass has to say about the code it changed or left alone.

use std::fmt;

use kerf_ir::{FuncId, InstId, Location, Program};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RemarkKind {
    /// The pass changed the code.
    Passed,
    /// The pass left the code alone, or could not cover it.
    Missed,
    /// A detail behind a decision.
    Analysis,
}

/// A place in the source, written `file:line:column`. A column of 0 is unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLocation {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl Serialize for SourceLocation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// One finding of a pass. It serialises to the shape that reports hold.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Remark {
    pub pass: &'static str,
    pub kind: RemarkKind,
    /// Stable, so that scripts can select on it.
    pub name: &'static str,
    pub function: String,
    /// Absent when the IR has no line tables.
    pub location: Option<SourceLocation>,
    pub message: String,
    pub args: Map<String, Value>,
    /// Whether the user sees the remark without asking, because it limits what a pass guarantees.
    #[serde(skip)]
    pub unasked: bool,
    /// What a view needs to show it in full, if [`crate::PassContext::explains`].
    #[serde(skip)]
    pub details: Option<Value>,
}

impl Remark {
    pub fn new(
        pass: &'static str,
        kind: RemarkKind,
        name: &'static str,
        function: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        let (function, message) = (function.into(), message.into());
        Self {
            pass,
            kind,
            name,
            function,
            location: None,
            message,
            args: Map::new(),
            unasked: false,
            details: None,
        }
    }

    pub(crate) fn on_function(
        pass: &'static str,
        kind: RemarkKind,
        name: &'static str,
        program: &Program,
        function: FuncId,
        message: String,
    ) -> Self {
        Self::new(pass, kind, name, &program[function].name, message).at(program, program[function].location)
    }

    pub(crate) fn on_inst(
        pass: &'static str,
        kind: RemarkKind,
        name: &'static str,
        program: &Program,
        inst: InstId,
        message: String,
    ) -> Self {
        Self::new(pass, kind, name, &program[program.function_of(inst)].name, message)
            .at(program, program.location_near(inst))
    }

    pub fn at(mut self, program: &Program, location: Option<Location>) -> Self {
        self.location = location.map(|Location { file, line, column }| SourceLocation {
            file: program.metadata.files[file].clone(),
            line,
            column,
        });
        self
    }

    pub fn arg(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.args.insert(key.to_owned(), value.into());
        self
    }

    pub fn unasked(mut self) -> Self {
        self.unasked = true;
        self
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        write!(f, "in {}: {} [{}: {}]", self.function, self.message, self.pass, self.name)
    }
}

/// `1 cut`, `2 cuts`.
pub(crate) fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(0);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// An estimate to two decimal places.
pub(crate) fn rounded(estimate: f64) -> f64 {
    // A sum of nothing is -0.0, and adding zero makes that 0.0.
    (estimate * 100.0).round() / 100.0 + 0.0
}
