//! Choosing and printing remarks.

mod excerpt;
mod sources;
mod stored;
mod yaml;

use std::path::{Path, PathBuf};

use anyhow::Result;
use kerf_ir::demangled;
use kerf_transforms::{Remark, RemarkKind};
use regex_lite::Regex;

use crate::exit::say;
use crate::output::{Kind, Output};
pub use sources::{SourceFile, Sources};
pub use stored::{kind_named, read_location, read_remark};

/// How many remarks are printed unasked before the rest are only counted.
const HANDFUL: usize = 5;

const KINDS: [RemarkKind; 3] = [RemarkKind::Passed, RemarkKind::Missed, RemarkKind::Analysis];

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Reports")]
pub struct RemarkArgs {
    /// Print what the passes whose names match did
    #[arg(long, value_name = "REGEX")]
    pass_remarks: Option<Regex>,

    /// Print what the passes whose names match could not do
    #[arg(long, value_name = "REGEX")]
    pass_remarks_missed: Option<Regex>,

    /// Print the details behind the decisions of the passes whose names match
    #[arg(long, value_name = "REGEX")]
    pass_remarks_analysis: Option<Regex>,

    /// Print no source line under a remark
    #[arg(long)]
    no_excerpts: bool,

    /// Write the remarks of kerf's passes in LLVM's YAML format
    #[arg(long, value_name = "FILE")]
    pass_remarks_output: Option<PathBuf>,

    /// Keep that file to the passes whose names match
    #[arg(long, value_name = "REGEX", requires = "pass_remarks_output")]
    pass_remarks_filter: Option<Regex>,

    /// The format of that file
    #[arg(long, value_name = "FORMAT", value_parser = ["yaml"], hide = true)]
    pass_remarks_format: Option<String>,
}

impl RemarkArgs {
    /// Passes the filters on to LLVM, and checks where the YAML file will go. Call it once, before any pass.
    pub fn open(&self, inputs: &[&Path]) -> Result<Option<Output>> {
        let filters = KINDS.map(|kind| self.filter(kind));
        let filters: Vec<_> =
            filters.iter().filter_map(|&(option, regex)| Some((option, regex?.as_str()))).collect();
        if !filters.is_empty() {
            let _guard = crate::exit::guard_llvm("cannot select remarks");
            kerf_ir::llvm::enable_remarks(&filters);
        }
        Output::optional(&self.pass_remarks_output, Kind::Remarks, inputs)
    }

    /// Prints the remarks that were asked for, and a handful of those that need no asking.
    pub fn print(&self, remarks: &[Remark], sources: &Sources) {
        let show = |label: &str, remark: &Remark| {
            say(format_args!("{label}: {}", readable(remark)));
            let location = remark.location.as_ref().filter(|_| !self.no_excerpts);
            location.and_then(|location| excerpt::excerpt(sources, location)).inspect(|lines| say(lines));
        };
        let mut unasked = Vec::new();
        for remark in remarks {
            if self.filter(remark.kind).1.is_some_and(|regex| regex.is_match(remark.pass)) {
                show("remark", remark);
            } else if remark.unasked {
                unasked.push(remark);
            }
        }
        let (shown, held_back) = unasked.split_at(unasked.len().min(HANDFUL));
        shown.iter().for_each(|remark| show("warning", remark));
        for kind in KINDS {
            let mut passes: Vec<_> = held_back.iter().filter(|r| r.kind == kind).map(|r| r.pass).collect();
            passes.sort_unstable();
            for same_pass in passes.chunk_by(|a, b| a == b) {
                let (count, option, pass) = (same_pass.len(), self.filter(kind).0, same_pass[0]);
                say(format_args!("note: {count} more from {pass}; -{option}='{pass}' prints them all"));
            }
        }
    }

    /// Writes the YAML file that [`RemarkArgs::open`] checked.
    pub fn write(&self, remarks: &[Remark], output: &Option<Output>) -> Result<()> {
        let Some(output) = output else { return Ok(()) };
        let wanted = |remark: &&Remark| {
            self.pass_remarks_filter.as_ref().is_none_or(|regex| regex.is_match(remark.pass))
        };
        output.write(remarks.iter().filter(wanted).map(yaml::document).collect::<String>().as_bytes())
    }

    /// The option that selects remarks of a kind, and its value.
    fn filter(&self, kind: RemarkKind) -> (&'static str, Option<&Regex>) {
        match kind {
            RemarkKind::Passed => ("pass-remarks", self.pass_remarks.as_ref()),
            RemarkKind::Missed => ("pass-remarks-missed", self.pass_remarks_missed.as_ref()),
            RemarkKind::Analysis => ("pass-remarks-analysis", self.pass_remarks_analysis.as_ref()),
        }
    }
}

/// Files keep the symbol, for tools to select on.
pub fn readable(remark: &Remark) -> Remark {
    Remark { function: demangled(&remark.function), ..remark.clone() }
}
