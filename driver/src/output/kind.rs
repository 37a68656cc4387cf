//! The kinds of file that kerf writes, and how each begins.
//!
//! A command cannot know all that its compilers and programs read, nor what an input of IR was compiled from: any file
//! may be included. So an output replaces only its like.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use kerf_ir::llvm::Context;
use regex_lite::Regex;

use crate::reading::without_byte_order_mark;

/// Enough to tell the kind.
const HEAD_BYTES: u64 = 4096;

/// A compiler's IR, an object that an earlier build left in its place, or any text that opens as IR does.
const IR: &str = r"; ModuleID|\x7FELF|(;[^\n]*\n|\s)*(source_filename|target \w+ =|define |declare |module asm|[@%$!]\S+ = )";

/// In each format. The titles of text have no parameters, which tells them from Fortran.
const ANALYSIS: &str = concat!(
    r"function [^(\n]*(\n  |$|::|<|operator|\(anonymous)|loop (\d+ at|at|in) |no [a-z ]+\n(\nnote: |$)",
    r"|object +pipeline |No object was built",
    r#"|\{\s*"schema": \d+,\s*"analysis":|digraph kerf |<svg.*<title>kerf<"#
);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Ir,
    Analysis,
    Json,
    Html,
    Remarks,
    Trace,
    Junit,
    Markdown,
    Table,
    Plot,
}

impl Kind {
    /// Its name, and a pattern for its beginning.
    fn marks(self) -> (&'static str, &'static str) {
        match self {
            Self::Ir => ("IR", IR),
            Self::Analysis => ("analysis", ANALYSIS),
            Self::Json => ("JSON report", r#"\{\s*"schema":.*"kerf":"#),
            Self::Html => ("page", "<!DOCTYPE html>.*<title>kerf"),
            Self::Remarks => ("file of remarks", "--- !.*Pass:"),
            Self::Trace => ("trace", r#"\{\s*"displayTimeUnit":.*"traceEvents":"#),
            Self::Junit => ("JUnit report", r#"<\?xml.*<testsuites name="kerf check""#),
            Self::Markdown => ("Markdown summary", "### kerf check"),
            Self::Table => ("table", "program,passes,"),
            Self::Plot => ("plot", r"<svg .*>\n[\w.]+(, with one seed|: mean of \d+ seeds)"),
        }
    }

    /// Whether `file` is of this kind, or blank.
    pub(super) fn fits(self, file: &Path) -> io::Result<bool> {
        let mut head = Vec::new();
        let is_whole = File::open(file)?.take(HEAD_BYTES).read_to_end(&mut head)? < HEAD_BYTES as usize;
        let text = String::from_utf8_lossy(without_byte_order_mark(&head)).replace('\r', "");
        let beginning =
            || Regex::new(&format!(r"(?s)^\s*({})", self.marks().1)).expect("the patterns are valid");
        Ok(is_whole && text.trim().is_empty()
            || self == Self::Ir && Context::is_bitcode(&head)
            || beginning().is_match(&text))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ir => f.write_str(self.marks().0),
            _ => write!(f, "an earlier {} of kerf's", self.marks().0),
        }
    }
}
