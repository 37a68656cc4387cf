//! The programs that kerf starts and its temporary files, none of which outlives it.
//!
//! No handler runs on `SIGKILL`, and a compiler has children of its own. So a keeper, a shell that leads a process
//! group, waits for a pipe from kerf to close. It then ends its group, in which the programs run, and removes the
//! temporary folder.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, anyhow};
use rustix::termios::{LocalModes, tcgetattr};
use tempfile::{NamedTempFile, TempDir};

use crate::toolchain::not_installed;

/// A program that is still ending may add a file during the first removal.
const KEEPER: &str = "trap '' HUP INT TERM; read -r _; kill -TERM 0; kill -CONT 0; \
                      command -p rm -rf -- \"$1\" || { command -p sleep 1; command -p rm -rf -- \"$1\"; }";

/// With the folder that a sweep hands over, it makes the sweep's command line a worker's.
pub const WORKER_OPTION: &str = "--worker";

struct Keeper {
    process: Child,
    /// A command that needs no temporary file works without it.
    folder: io::Result<TempDir>,
}

static CURRENT: Mutex<Option<Keeper>> = Mutex::new(None);

fn with_keeper<T>(action: impl FnOnce(&Keeper) -> io::Result<T>) -> io::Result<T> {
    let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
    if current.is_none() {
        let folder = TempDir::with_prefix("kerf-");
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", KEEPER, "kerf-keeper"]).args(folder.as_ref().map(TempDir::path));
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        *current = Some(Keeper { process: shell.process_group(0).spawn()?, folder });
    }
    action(current.as_ref().expect("it was just started"))
}

/// Ends the keeper and removes the folder, when kerf ends in good order.
pub fn dismiss_keeper() {
    if let Some(mut keeper) = CURRENT.lock().unwrap_or_else(PoisonError::into_inner).take() {
        drop(keeper.folder);
        let _ = keeper.process.kill().and_then(|()| keeper.process.wait());
    }
}

/// Removes the folder just before a signal ends kerf. The lock is kept, so that no other thread starts anything.
pub fn interrupt() {
    /// A simulated program may add files while the folder is being removed.
    const REMOVAL_ATTEMPTS: usize = 100;
    let current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(Ok(folder)) = current.as_ref().map(|keeper| &keeper.folder) {
        (0..REMOVAL_ATTEMPTS).any(|_| std::fs::remove_dir_all(folder).is_ok());
    }
    std::mem::forget(current);
}

fn in_kept_folder<T>(make: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    with_keeper(|keeper| match &keeper.folder {
        Ok(folder) => make(folder.path()),
        Err(error) => Err(io::Error::new(error.kind(), format!("{error}; set TMPDIR to a folder with room"))),
    })
}

pub fn temporary_folder() -> io::Result<TempDir> {
    in_kept_folder(|folder| TempDir::new_in(folder))
}

pub fn temporary_file() -> io::Result<NamedTempFile> {
    in_kept_folder(|folder| NamedTempFile::new_in(folder))
}

/// A file with no name, for a program to read `bytes` from.
pub fn input_file(bytes: &[u8]) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes).and_then(|()| file.rewind())?;
    Ok(file)
}

/// Starts a program that does not read the terminal.
pub fn spawn(command: &mut Command) -> Result<Child> {
    // Such a terminal stops any other process group that writes to it.
    if !tcgetattr(io::stderr()).is_ok_and(|terminal| terminal.local_modes.contains(LocalModes::TOSTOP)) {
        command.process_group(with_keeper(|keeper| Ok(keeper.process.id()))? as i32);
    }
    spawn_in_foreground(command)
}

/// Starts a program in kerf's own process group, where it may read the terminal and Ctrl-C reaches it.
pub fn spawn_in_foreground(command: &mut Command) -> Result<Child> {
    command.spawn().map_err(|error| {
        let advice = (error.kind() == ErrorKind::NotFound).then(|| not_installed(command.get_program()));
        advice.flatten().unwrap_or_else(|| anyhow!("cannot run {}: {error}", command.get_program().display()))
    })
}

/// Runs a program to its end, and returns its standard output, and its standard error if that is piped.
pub fn output(command: &mut Command) -> Result<Output> {
    Ok(spawn(command.stdout(Stdio::piped()))?.wait_with_output()?)
}

/// The line that a program prints in answer to a question.
pub fn answer(program: &str, question: &[&str]) -> Result<String> {
    let answer = output(Command::new(program).args(question).stdin(Stdio::null()).stderr(Stdio::null()))?;
    Ok(String::from_utf8_lossy(&answer.stdout).trim_end().to_owned())
}
