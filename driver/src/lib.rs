//! The commands, their reports, and all terminal and file output.

mod audit;
mod bug;
mod cases;
mod cc;
mod check_file;
mod children;
mod commands;
mod comparison;
mod dashes;
mod exit;
mod file_names;
#[cfg(test)]
mod fuzz;
mod grid;
mod html;
mod input;
mod installation;
mod json;
mod options;
mod output;
mod parallel;
mod reading;
mod records;
mod remarks;
mod report;
mod running;
mod runtime;
mod summary;
mod sweep;
mod table;
mod text;
mod timeline;
mod toolchain;
mod transform;
mod views;
mod words;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::Path;

use anyhow::{Result, anyhow};
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};

use commands::Command;

use crate::toolchain::check_llvm_version;

/// Transform LLVM IR and measure the result on a simulator.
///
/// Long options take one dash or two.
#[derive(Parser)]
#[command(name = "kerf", bin_name = "kerf", version, propagate_version = true, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// Runs the command on the command line, or `fixed_command` with the command line as its arguments.
pub fn main(fixed_command: Option<&str>) -> ! {
    sigpipe::reset();
    bug::note_working_folder();
    installation::add_cxx_name();
    let mut words: Vec<OsString> = std::env::args_os().collect();
    if let Some(command) = fixed_command.or_else(|| command_named(words.first()?)) {
        words.insert(1, command.into());
    }
    if words.get(1).is_some_and(|command| command == "sim") {
        exit::leave_statuses_to_the_program();
    }
    let status = exit::status_of(|| {
        let cli = Cli::try_parse_from(normalize(words)?).map_err(advise)?;
        check_llvm_version()?;
        cli.command.run()
    });
    children::dismiss_keeper();
    let _ = std::io::stdout().flush();
    // LLVM's static destructors would only free memory, at a cost that a small input notices.
    signal_hook::low_level::exit(status.into())
}

/// The command, if kerf was started under its one-word name.
fn command_named(program: &OsStr) -> Option<&'static str> {
    match Path::new(program).file_name()?.to_str()?.strip_prefix("kerf-")? {
        "opt" => Some("opt"),
        "cxx" => Some("c++"),
        name => cc::Language::COMMANDS.into_iter().find(|&command| command == name),
    }
}

/// The command line as clap reads it.
fn normalize(words: Vec<OsString>) -> Result<Vec<OsString>> {
    let named = words.get(1).and_then(|name| Cli::command().find_subcommand(name).cloned());
    let mut command = named.unwrap_or_else(Cli::command);
    command.build();
    Ok(match cc::Language::COMMANDS.contains(&command.get_name()) {
        true => [&words[..2], &cc::separate(&command, &words[2..])?].concat(),
        false => dashes::normalize(&command, words),
    })
}

/// Older releases of `opt` took each pass as an option.
fn advise(error: clap::Error) -> anyhow::Error {
    let unknown = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument);
    let unknown = unknown.map(ToString::to_string).unwrap_or_default();
    match unknown.strip_prefix("--") {
        Some(pass) if !pass.is_empty() && kerf_transforms::Pipeline::parse(pass).is_ok() => {
            anyhow!("unknown option '-{pass}'; to run that pass, write -passes={pass}")
        }
        _ => error.into(),
    }
}
