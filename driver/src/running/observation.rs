//! A run whose output and changes to files are kept in a folder, and reach nothing real.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use kerf_machine::Machine;
use kerf_sim::{Ending, FailureKind, Launch, Prepared, Run};
use rustix::process::{Resource, getrlimit};
use tempfile::TempDir;

use crate::summary::describe_failure;
use crate::text::escape_controls;

/// How much of its standard error a failed run shows.
const LAST_BYTES: u64 = 1000;
const LAST_LINES: usize = 5;

/// With less room than this after a run, some of what it wrote may have been lost.
const SPARE_BYTES: u64 = 256 << 10;

/// A finished run. What it wrote stays on disk for as long as this lives.
pub struct Observation {
    pub run: Rc<Run>,
    pub reads_clock: bool,
    folder: TempDir,
}

pub const STDOUT: &str = "stdout";
pub const STDERR: &str = "stderr";

impl Observation {
    /// The file that holds [`STDOUT`] or [`STDERR`].
    pub fn stream(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn longest_stream(&self) -> Result<u64> {
        Ok(self.stream(STDOUT).metadata()?.len().max(self.stream(STDERR).metadata()?.len()))
    }

    pub fn failure(&self) -> Option<FailureKind> {
        match &self.run.ending {
            Ending::Exit(_) => None,
            Ending::Failure(failure) => Some(failure.kind),
        }
    }

    /// How it ended, then `aside`, then the last lines of its standard error.
    pub fn ending_with_last_words(&self, aside: &str) -> Result<String> {
        let lines = last_lines(&self.stream(STDERR))?.into_iter().map(|line| format!("\n  stderr: {line}"));
        Ok(describe_ending(&self.run.ending) + aside + &lines.collect::<String>())
    }
}

pub fn observe(
    folder: TempDir,
    prepared: &Prepared,
    machine: &Machine,
    launch: Launch,
) -> Result<Observation> {
    let run = match keeping_effects_in(folder.path(), launch, |launch| Ok(prepared.run_on(machine, launch)?))
    {
        Ok(run) => run,
        // Freeing the room would hide from runs beside this one that they have lacked it.
        Err(error) => {
            let _ = folder.keep();
            return Err(error);
        }
    };
    Ok(Observation { run: Rc::new(run), reads_clock: prepared.reads_clock(), folder })
}

/// Calls `run` with a launch whose streams and files lie in `folder`.
pub(super) fn keeping_effects_in<T>(
    folder: &Path,
    launch: Launch,
    run: impl FnOnce(&Launch) -> Result<T>,
) -> Result<T> {
    let files = folder.join("files");
    fs::create_dir(&files)?;
    // Appending keeps the order of what the program writes through /dev/stdout as well.
    let capture = |name| File::options().create_new(true).append(true).open(folder.join(name)).map(Some);
    let result = run(&Launch {
        stdout: capture(STDOUT)?,
        stderr: capture(STDERR)?,
        private_files: Some(files),
        ..launch
    });
    // Only the program learns that a write of its own has failed, and it may not say so. But the disk is then still full.
    let room = getrlimit(Resource::Fsize).current.map_or(SPARE_BYTES, |most| most.min(SPARE_BYTES));
    tempfile::tempfile_in(folder)?.write_all(&vec![0; room as usize])?;
    result
}

pub fn describe_ending(ending: &Ending) -> String {
    match ending {
        Ending::Exit(code) => format!("exit status {}", *code as u8),
        Ending::Failure(failure) => describe_failure(failure),
    }
}

fn last_lines(path: &Path) -> Result<Vec<String>> {
    let (mut file, mut tail) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LAST_BYTES)))?;
    file.read_to_end(&mut tail)?;
    let lines: Vec<_> = String::from_utf8_lossy(&tail).lines().map(escape_controls).collect();
    Ok(lines[lines.len().saturating_sub(LAST_LINES)..].to_vec())
}
