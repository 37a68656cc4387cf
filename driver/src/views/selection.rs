//! Which functions and loops to show.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use kerf_ir::FuncId;
use kerf_ir::Program;
use kerf_ir::control::{LoopForest, LoopId};
use kerf_ir::memory::Analysis;
use kerf_transforms::Remark;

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

fn is_wanted(wanted: &str, place: &str, header: &str) -> bool {
    let same_place = Path::new(place).ends_with(wanted) || Path::new(wanted).ends_with(place);
    same_place && !wanted.is_empty() || wanted.strip_prefix('%') == Some(header)
}

fn choices(mut names: Vec<String>) -> String {
    let more = if names.len() > MOST_CHOICES { ", ..." } else { "" };
    names.truncate(MOST_CHOICES);
    if names.is_empty() { "there is none".into() } else { format!("there are {}{more}", names.join(", ")) }
}

impl Selection {
    /// Keeps the chosen ones of remarks that are one for each loop.
    pub(super) fn keep_remarks(&self, remarks: &mut Vec<&Remark>) -> Result<()> {
        let is_named =
            |remark: &Remark, name: &String| remark.function == *name || demangled(&remark.function) == *name;
        if let Some(name) =
            self.functions.iter().find(|name| !remarks.iter().any(|remark| is_named(remark, name)))
        {
            let mut known: Vec<_> = remarks.iter().map(|remark| demangled(&remark.function)).collect();
            known.dedup();
            bail!("no function '{name}' has a loop, though it may have been inlined; {}", choices(known));
        }
        remarks.retain(|remark| {
            self.functions.is_empty() || self.functions.iter().any(|name| is_named(remark, name))
        });
        let Some(wanted) = &self.wanted_loop else { return Ok(()) };
        let header = |remark: &Remark| {
            remark.args.get("header").and_then(|name| name.as_str()).unwrap_or_default().to_owned()
        };
        let place = |remark: &Remark| {
            remark
                .location
                .as_ref()
                .map_or(format!("%{}", header(remark)), |at| format!("{}:{}", at.file, at.line))
        };
        let places = remarks.iter().map(|remark| place(remark)).collect();
        remarks.retain(|remark| is_wanted(wanted, &place(remark), &header(remark)));
        ensure!(!remarks.is_empty(), "no innermost loop begins at '{wanted}'; {}", choices(places));
        Ok(())
    }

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
                if is_wanted(wanted, &place, &header) {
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
