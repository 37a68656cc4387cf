//! Which functions and loops to show.

use anyhow::{Result, bail, ensure};
use kerf_ir::control::{LoopId, names_loop};
use kerf_ir::memory::Analysis;
use kerf_ir::{FuncId, demangled};
use kerf_transforms::Remark;

use crate::text::first_few;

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

fn choices(names: Vec<String>) -> String {
    let names = first_few(names, MOST_CHOICES, |_| "...".into());
    if names.is_empty() { "there is none".into() } else { format!("there are {}", names.join(", ")) }
}

fn is_named(symbol: &str, name: &str) -> bool {
    symbol == name || demangled(symbol) == name
}

impl Selection {
    fn has_function(&self, symbol: &str) -> bool {
        self.functions.is_empty() || self.functions.iter().any(|name| is_named(symbol, name))
    }

    /// Keeps the chosen ones of remarks that are one for each loop of some `kind`.
    pub(super) fn keep_remarks(&self, remarks: &mut Vec<&Remark>, kind: &str) -> Result<()> {
        if let Some(name) =
            self.functions.iter().find(|name| !remarks.iter().any(|remark| is_named(&remark.function, name)))
        {
            let mut known: Vec<_> = remarks.iter().map(|remark| demangled(&remark.function)).collect();
            known.dedup();
            bail!("no function '{name}' has a loop, though it may have been inlined; {}", choices(known));
        }
        remarks.retain(|remark| self.has_function(&remark.function));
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
        remarks.retain(|remark| names_loop(wanted, &place(remark), &header(remark)));
        ensure!(!remarks.is_empty(), "no {kind} begins at '{wanted}'; {}", choices(places));
        Ok(())
    }

    pub(super) fn find(&self, analysis: &Analysis) -> Result<Vec<(FuncId, Option<LoopId>)>> {
        let program = analysis.program;
        if let Some(name) =
            self.functions.iter().find(|name| !program.bodies().any(|id| is_named(&program[id].name, name)))
        {
            let defined = program.bodies().map(|id| demangled(&program[id].name)).collect();
            bail!("no function '{name}' is defined, though it may have been inlined; {}", choices(defined));
        }
        let functions = program.bodies().filter(|&id| self.has_function(&program[id].name));
        let Some(wanted) = &self.wanted_loop else { return Ok(functions.map(|id| (id, None)).collect()) };

        let (mut found, mut others) = (Vec::new(), Vec::new());
        for function in functions {
            let loops = &analysis.evolution(function).control.loops;
            for id in loops.loops.ids() {
                if loops.is_at(program, id, wanted) {
                    found.push((function, Some(id)));
                } else {
                    others.push(loops.place(program, id));
                }
            }
        }
        others.dedup();
        ensure!(!found.is_empty(), "no loop begins at '{wanted}'; {}", choices(others));
        Ok(found)
    }
}
