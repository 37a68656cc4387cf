//! One module for each command.

mod opt;
mod profile;
mod sim;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Transform IR, as LLVM's `opt` does
    Opt(opt::Args),
    /// Run a program on the simulator and count its cycles
    Sim(sim::Args),
    /// Run a program once and write its IR with measured branch weights
    Profile(profile::Args),
}

impl Command {
    /// Returns the exit status.
    pub fn run(self) -> Result<u8> {
        match self {
            Self::Opt(args) => opt::run(args),
            Self::Sim(args) => sim::run(args),
            Self::Profile(args) => profile::run(args),
        }
    }
}
