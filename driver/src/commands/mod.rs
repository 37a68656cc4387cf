//! One module for each command.

mod opt;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Transform IR, as LLVM's `opt` does
    Opt(opt::Args),
}

impl Command {
    /// Returns the exit status.
    pub fn run(self) -> Result<u8> {
        match self {
            Self::Opt(args) => opt::run(args),
        }
    }
}
