//! `kerf completions` and `kerf man`, both made from the definition of the command line.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use kerf_machine::PRESETS;
use kerf_transforms::PASSES;

use crate::Cli;
use crate::exit::SUCCESS;
use crate::output::{Output, make_folder, print};

/// What the first page says after the list of commands.
const OVERVIEW: &str = include_str!("overview.roff");

#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell that will read it
    shell: Shell,
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// Write kerf.1 and a page for each command here, such as ~/.local/share/man/man1
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn completions(CompletionsArgs { shell }: CompletionsArgs) -> Result<u8> {
    let offer = |option: Arg| match option.get_long() {
        Some("passes") => option.value_parser(PossibleValuesParser::new(PASSES.iter().map(|pass| pass.name))),
        Some("machine") => option.value_parser(PossibleValuesParser::new(PRESETS.map(|preset| preset.0))),
        _ => option,
    };
    let mut script = Vec::new();
    let mut root = Cli::command();
    root.build();
    let mut root = root.mut_subcommands(|command| command.mut_args(offer));
    clap_complete::generate(shell, &mut root, "kerf", &mut script);
    print(script).map(|()| SUCCESS)
}

pub fn man(ManArgs { output }: ManArgs) -> Result<u8> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let first = [page(&root)?, OVERVIEW.into()].concat();
    let Some(folder) = output else { return print(first).map(|()| SUCCESS) };
    make_folder(&folder)?;
    Output::new(&folder.join("kerf.1"))?.write(&first)?;
    for command in root.get_subcommands() {
        Output::new(&folder.join(format!("kerf-{}.1", command.get_name())))?.write(&page(command)?)?;
    }
    Ok(SUCCESS)
}

fn page(command: &Command) -> Result<Vec<u8>> {
    let mut page = Vec::new();
    Man::new(command.clone()).source(concat!("kerf ", env!("CARGO_PKG_VERSION"))).render(&mut page)?;
    Ok(page)
}
