//! Names for instructions, loops and stretches of source.

use std::collections::BTreeSet;
use std::fmt;

use kerf_ir::control::LoopId;
use kerf_ir::{InstId, Location, Operand, Program};
use serde::Serialize;

use super::Subject;

#[derive(Clone, Serialize)]
pub struct Instruction {
    /// In its function.
    pub position: usize,
    pub operation: String,
    /// In the source, or without debug information in its block.
    pub location: String,
    #[serde(skip)]
    pub line: Line,
}

impl fmt::Display for Instruction {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} at {}", self.operation, self.location)
    }
}

#[derive(Clone, Serialize)]
pub struct LoopName {
    /// In its function. Formulas call the loop's counter `i` followed by this.
    pub number: u32,
    pub header: String,
    pub location: Option<String>,
}

impl fmt::Display for LoopName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.location {
            Some(location) => write!(out, "loop {} at {location}", self.number),
            None => write!(out, "loop {} at %{}", self.number, self.header),
        }
    }
}

impl Subject<'_> {
    pub(super) fn position(&self, inst: InstId) -> usize {
        self.program[self.memory.function].insts.position(inst)
    }

    pub(super) fn instruction(&self, inst: InstId) -> Instruction {
        let program = self.program;
        // A phi seldom has a line of its own, and belongs with what computes its value.
        let computed = program[inst].incoming().filter_map(|(value, _)| match value {
            Operand::Inst(from) => program[from].location,
            _ => None,
        });
        let source = program[inst].location.or(computed.max()).or_else(|| program.location_near(inst));
        let location = source.map_or_else(|| program.show_place(inst), |at| program.show_location(at));
        let line =
            source.map_or_else(|| Line { name: location.clone(), number: None }, |at| Line::at(program, at));
        Instruction { position: self.position(inst), operation: program.name_of(inst), location, line }
    }

    pub(super) fn loop_name(&self, id: LoopId) -> LoopName {
        let (program, loops) = (self.program, &self.memory.control.loops);
        let location = loops.location(program, id).map(|at| program.show_location(at));
        LoopName { number: id.0, header: program.block_label(loops[id].header), location }
    }
}

/// A line of source, or without debug information a place in the IR.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    name: String,
    number: Option<u32>,
}

impl Line {
    pub fn new(file: &str, line: u32) -> Self {
        Self { name: file.to_owned(), number: Some(line) }
    }

    fn at(program: &Program, at: Location) -> Self {
        Self::new(&program.metadata.files[at.file], at.line)
    }
}

impl fmt::Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&show_lines([self]))
    }
}

/// `a.c:3-5,9 b.h:2`.
pub fn show_lines<'a>(lines: impl IntoIterator<Item = &'a Line>) -> String {
    let lines = Vec::from_iter(BTreeSet::from_iter(lines));
    let files = lines.chunk_by(|line, next| line.name == next.name).map(|file| {
        let numbers: Vec<_> = file.iter().filter_map(|line| line.number).collect();
        let runs = numbers.chunk_by(|line, next| line + 1 == *next).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        format!(
            "{}{}{}",
            file[0].name,
            if numbers.is_empty() { "" } else { ":" },
            Vec::from_iter(runs).join(",")
        )
    });
    Vec::from_iter(files).join(" ")
}

/// The source that some instructions come from, or without any their blocks.
pub fn stretch(program: &Program, insts: impl IntoIterator<Item = InstId>) -> String {
    let insts = Vec::from_iter(insts);
    let mut lines: Vec<_> =
        insts.iter().filter_map(|&inst| Some(Line::at(program, program[inst].location?))).collect();
    if lines.is_empty() {
        let block = |&inst: &InstId| Line {
            name: format!("%{}", program.block_label(program[inst].block)),
            number: None,
        };
        lines.extend(insts.iter().map(block));
    }
    show_lines(&lines)
}

/// Three decimals are more than an estimate has.
pub fn rounded(frequency: f64) -> f64 {
    (frequency * 1000.0).round() / 1000.0
}
