//! Runs jobs, and starts the compiler for the next stage while the present one works.
//!
//! Loading LLVM takes as long as compiling a small file, and each source needs three compilers in turn. One
//! that is started early waits for its arguments in a response file, which is a pipe.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::{self, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::Result;
use rustix::io::{FdFlags, fcntl_setfd};

use super::jobs::Job;
use crate::children::spawn;
use crate::words;
use crate::words::glued;

pub struct Launcher {
    /// Print each job, as the driver does for `-v`.
    verbose: bool,
    standby: Cell<Option<Standby>>,
}

/// A clang that has no arguments yet.
struct Standby {
    program: PathBuf,
    process: Child,
    arguments: Option<PipeWriter>,
}

impl Launcher {
    pub fn new(verbose: bool) -> Self {
        Self { verbose, standby: Cell::new(None) }
    }

    /// Starts `clang` for a job to come. That is only a saving, so a failure is left for the job to meet.
    pub fn expect(&self, clang: &OsStr) {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let found = std::env::split_paths(&path).find_map(|folder| folder.join(clang).canonicalize().ok());
        // A compiler cache that goes by clang's name would not wait.
        let is_clang =
            |program: &PathBuf| program.file_name().is_some_and(|name| name == "clang" || name == "clang-22");
        self.standby.set(found.filter(is_clang).and_then(|program| Standby::start(program).ok()));
    }

    /// Runs a job, and returns its exit status.
    pub fn run(&self, job: &Job) -> Result<u8> {
        self.run_then(job, || {})
    }

    /// Runs a job that another stage of the same compiler follows.
    pub fn run_stage(&self, job: &Job) -> Result<u8> {
        self.run_then(job, || self.expect(&job.program))
    }

    fn run_then(&self, job: &Job, meanwhile: impl FnOnce()) -> Result<u8> {
        if self.verbose {
            job.show();
        }
        let Some(mut standby) = self.standby.take().filter(|standby| standby.suits(job)) else {
            meanwhile();
            return job.run();
        };
        standby.arguments.take().expect("it has not run").write_all(&words::join(&job.arguments[1..]))?;
        meanwhile();
        job.finish(&mut standby.process)
    }
}

impl Standby {
    fn start(program: PathBuf) -> Result<Self> {
        let (reader, writer) = io::pipe()?;
        fcntl_setfd(&reader, FdFlags::empty())?;
        let file = format!("/proc/self/fd/{}", reader.as_raw_fd());
        std::fs::metadata(&file)?;
        // Should kerf die first, it checks an empty input and ends quietly.
        let process = spawn(Command::new(&program).arg("-cc1").arg(glued("@", file)).stdin(Stdio::piped()))?;
        Ok(Self { program, process, arguments: Some(writer) })
    }

    /// A response file cannot hold an empty argument, and the process does not have kerf's standard input.
    fn suits(&self, job: &Job) -> bool {
        let is_same = Path::new(&job.program).canonicalize().is_ok_and(|program| program == self.program);
        let is_plain_file = || !words::starts_with_any(job.input(), &["-", "/dev/", "/proc/"]);
        is_same && job.compiles() && !job.has("") && (job.stdin.is_some() || is_plain_file())
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
