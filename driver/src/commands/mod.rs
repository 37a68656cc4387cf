//! One module for each command.

mod analyze;
mod check;
mod compare;
mod manual;
mod opt;
mod profile;
mod runtime;
mod sim;
mod simulation;
mod sweep;

use anyhow::Result;

use crate::cc::{self, Language};

// Only the command that is named gets its options made. A doc comment on a struct of options would then replace the
// command's summary, so those have plain comments.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Transform IR, as LLVM's `opt` does
    Opt(opt::Args),
    /// Run a program on the simulator and count its cycles
    Sim(sim::Args),
    /// Check that pipelines keep a program's behaviour, and print what they cost or gain
    Compare(compare::Args),
    /// Run a grid of programs, pipelines, machines and seeds, and write tables and plots
    Sweep(sweep::Args),
    /// Fail when a stored figure regresses, or a rule on remarks is broken
    Check(check::Args),
    /// Print an analysis by source line, as text, JSON or Graphviz
    Analyze(analyze::Args),
    /// Run a program once and write its IR with measured branch weights
    Profile(profile::Args),
    /// Stand in for clang, with passes among its own
    Cc(cc::Args),
    /// Stand in for clang++
    #[command(name = "c++")]
    Cxx(cc::Args),
    /// Stand in for flang
    Fc(cc::Args),
    /// Print the flags for compiling against kerf.h and linking transformed code by hand
    Runtime(runtime::Args),
    /// Print the script with which a shell completes kerf's command lines
    Completions(manual::CompletionsArgs),
    /// Print the man page, or write every command's into a folder
    Man(manual::ManArgs),
}

impl Command {
    /// Returns the exit status.
    pub fn run(self) -> Result<u8> {
        match self {
            Self::Opt(args) => opt::run(args),
            Self::Sim(args) => sim::run(args),
            Self::Compare(args) => compare::run(args),
            Self::Sweep(args) => sweep::run(args),
            Self::Check(args) => check::run(args),
            Self::Analyze(args) => analyze::run(args),
            Self::Profile(args) => profile::run(args),
            Self::Cc(args) => cc::run(Language::C, args),
            Self::Cxx(args) => cc::run(Language::Cxx, args),
            Self::Fc(args) => cc::run(Language::Fortran, args),
            Self::Runtime(args) => runtime::run(args),
            Self::Completions(args) => manual::completions(args),
            Self::Man(args) => manual::man(args),
        }
    }
}
