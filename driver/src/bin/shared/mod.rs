//! Starts the `kerf` beside this program under this program's name, from which it knows the command.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

pub fn start_kerf() -> ExitCode {
    let kerf = env::current_exe().unwrap_or_default().with_file_name("kerf");
    let error = Command::new(&kerf).arg0(env!("CARGO_BIN_NAME")).args(env::args_os().skip(1)).exec();
    eprintln!("kerf: error: cannot run {}: {error}", kerf.display());
    ExitCode::from(2)
}
