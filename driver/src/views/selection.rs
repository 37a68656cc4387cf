//! Which functions and loops to show.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use kerf_ir::FuncId;
use kerf_ir::Program;
use kerf_ir::control::{LoopForest, LoopId};
use kerf_ir::memory::Analysis;

use crate::summary::demangled;

/// An error lists no more choices than this.
const MOST_CHOICES: usize = 12;

#[derive(clap::Args)]
pub struct Selection {
    /// Show only this function, by its symbol or its name in the source; may be repeated
    #[arg(long = "function", value_name = "NAME")]
    functions: Vec<String>,

    /// Show only the loops that begin on this line, or with this header block
    #[arg(long = "loop", value_name = "FILE:LINE|%BLOCK")]
    wanted_loop: Option<String>,
}

/// How `--loop` would name a loop.
fn loop_place(program: &Program, loops: &LoopForest, id: LoopId) -> String {
    match loops.location(program, id) {
        Some(at) => format!("{}:{}", program.metadata.files[at.file], at.line),
        None => format!("%{}", program.block_label(loops[id].header)),
    }
}

fn choices(mut names: Vec<String>) -> String {
    let more = if names.len() > MOST_CHOICES { ", ..." } else { "" };
    names.truncate(MOST_CHOICES);
    if names.is_empty() { "there is none".into() } else { format!("there are {}{more}", names.join(", ")) }
}

impl Selection {
    pub(super) fn find(&self, analysis: &Analysis) -> Result<Vec<(FuncId, Option<LoopId>)>> {
        let program = analysis.program;
        let is_named =
            |id: FuncId, name: &str| program[id].name == name || demangled(&program[id].name) == name;
        if let Some(name) = self.functions.iter().find(|name| !program.bodies().any(|id| is_named(id, name)))
        {
            let defined = program.bodies().map(|id| demangled(&program[id].name)).collect();
            bail!("no function '{name}' is defined, though it may have been inlined; {}", choices(defined));
        }
        let chosen =
            |&id: &FuncId| self.functions.is_empty() || self.functions.iter().any(|name| is_named(id, name));
        let functions = program.bodies().filter(chosen);
        let Some(wanted) = &self.wanted_loop else { return Ok(functions.map(|id| (id, None)).collect()) };

        let (mut found, mut others) = (Vec::new(), Vec::new());
        for function in functions {
            let loops = &analysis.evolution(function).control.loops;
            for id in loops.loops.ids() {
                let (place, header) = (loop_place(program, loops, id), program.block_label(loops[id].header));
                let same_place = Path::new(&place).ends_with(wanted) || Path::new(wanted).ends_with(&place);
                if same_place && !wanted.is_empty() || wanted.strip_prefix('%') == Some(&header) {
                    found.push((function, Some(id)));
                } else {
                    others.push(place);
                }
            }
        }
        others.dedup();
        ensure!(!found.is_empty(), "no loop begins at '{wanted}'; {}", choices(others));
        Ok(found)
    }
}
