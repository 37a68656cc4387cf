//! The programs of a sweep, each with its files and its arguments.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde::Serialize;

use super::Sweep;
use crate::input::ProgramArgs;
use crate::running::RunArgs;

#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Several programs")]
pub struct ProgramChoice {
    /// Take each input as a program of its own
    #[arg(long)]
    each: bool,

    /// A program, as in 'a.c b.c -- 100'; it also gets the common inputs and arguments; may be repeated
    #[arg(long = "program", value_name = "INPUTS [-- ARGS]", allow_hyphen_values = true)]
    #[arg(value_parser = parse_own)]
    programs: Vec<Own>,
}

/// What one program has that the others have not.
#[derive(Clone, Default, Serialize)]
struct Own {
    inputs: Vec<String>,
    arguments: Vec<String>,
}

fn parse_own(text: &str) -> Result<Own, shell_words::ParseError> {
    let mut words = shell_words::split(text)?.into_iter();
    Ok(Own { inputs: words.by_ref().take_while(|word| word != "--").collect(), arguments: words.collect() })
}

pub struct Program {
    /// Unique within the sweep.
    pub name: String,
    pub code: ProgramArgs,
    pub run: RunArgs,
}

impl Sweep {
    pub(super) fn programs(&self) -> Result<Vec<Program>> {
        let groups = match (self.choice.each, &self.program.inputs[..]) {
            (true, []) => bail!("--each needs inputs to take one by one"),
            (true, inputs) => inputs.chunks(1).collect(),
            (false, inputs) => vec![inputs],
        };
        let nothing = [Own::default()];
        let owns = if self.choice.programs.is_empty() { &nothing } else { &self.choice.programs[..] };
        let pairs: Vec<_> = groups.into_iter().cartesian_product(owns).collect();
        let mut programs = Vec::new();
        for &(common, own) in &pairs {
            let (mut code, mut run) = (self.program.clone(), self.run.clone());
            let own_inputs = own.inputs.iter().map(PathBuf::from);
            code.inputs = match self.choice.each {
                true => common.iter().cloned().chain(own_inputs).collect(),
                false => own_inputs.chain(common.iter().cloned()).collect(),
            };
            ensure!(!code.inputs.is_empty(), "there is no input; name the program's files");
            run.arguments.extend(own.arguments.iter().map(Into::into));
            programs.push(Program { name: String::new(), code, run });
        }
        // A name is as short as it can be while it tells the programs apart.
        let stem = |inputs: &[PathBuf]| inputs[0].file_stem().unwrap_or_default().display().to_string();
        let paths = |inputs: &[PathBuf]| inputs.iter().map(|input| Path::display(input)).join(" ");
        for describe in [&stem as &dyn Fn(&[PathBuf]) -> String, &paths] {
            for (program, (_, own)) in programs.iter_mut().zip(&pairs) {
                program.name = [describe(&program.code.inputs)].iter().chain(&own.arguments).join(" ");
            }
            if programs.iter().map(|program| &program.name).all_unique() {
                return Ok(programs);
            }
        }
        bail!("the program '{}' is given twice", programs.iter().map(|p| &p.name).duplicates().join("', '"))
    }
}
