//! The programs that the compiler's driver would run. Asking it keeps every option's meaning, with no table
//! of options here.

use std::ffi::{OsStr, OsString};
use std::io::{IsTerminal, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::rc::Rc;

use anyhow::Result;

use crate::children;
use crate::exit::{SUCCESS, say};
use crate::toolchain::{CLANG, FLANG, LLVM_MAJOR, missing, not_installed};
use crate::words::{self, starts_with_any, take_line};

/// The lines with which `-###` and `-v` begin.
const BANNER: [&str; 8] = [
    "Target: ",
    "Thread model: ",
    "InstalledDir: ",
    "Build config: ",
    "Configuration file: ",
    "System configuration file directory: ",
    "User configuration file directory: ",
    " (in-process)",
];

/// What a front end is asked for when LLVM's passes are to run.
pub const ACTIONS: [&str; 4] = ["-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc"];

#[derive(Clone)]
pub struct Job {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// Replaces kerf's own standard input.
    pub stdin: Option<Rc<[u8]>>,
}

pub struct Plan {
    pub triple: String,
    pub jobs: Vec<Job>,
    /// What the driver said besides.
    messages: Vec<u8>,
}

impl Plan {
    /// `None` if the driver refuses the command line. Files between jobs are named in `temporary`.
    pub fn ask(driver: &Job, temporary: &Path) -> Result<Option<Self>> {
        let arguments = [&["-###".into()], &driver.arguments[..]].concat();
        let (mut command, _file) = words::command(&driver.program, &arguments)?;
        let answer =
            children::output(command.env("TMPDIR", temporary).stdin(Stdio::null()).stderr(Stdio::piped()))?;
        let mut plan = Self { triple: String::new(), jobs: Vec::new(), messages: Vec::new() };
        let (mut rest, verbose) = (&answer.stderr[..], driver.has("-v"));
        while !rest.is_empty() {
            if rest.starts_with(b" \"") {
                let mut arguments = take_line(&mut rest);
                plan.jobs.push(Job::new(arguments.remove(0), arguments));
                continue;
            }
            let line = rest.split_inclusive(|&byte| byte == b'\n').next().expect("it is not empty");
            rest = &rest[line.len()..];
            let text = String::from_utf8_lossy(line);
            if let Some(triple) = text.strip_prefix("Target: ") {
                plan.triple = triple.trim().to_owned();
            }
            let names_version = plan.triple.is_empty() && text.contains("lang version ");
            if names_version {
                check_release(&driver.program, &text)?;
            }
            if verbose || !(names_version || BANNER.iter().any(|start| text.starts_with(start))) {
                plan.messages.extend(line);
            }
        }
        plan.check_linker()?;
        Ok(answer.status.success().then_some(plan))
    }

    /// The driver names a linker that it has found by its path.
    fn check_linker(&self) -> Result<()> {
        const LLD: &str = "ld.lld";
        let is_refused =
            String::from_utf8_lossy(&self.messages).contains("linker name in argument '-fuse-ld=lld");
        let is_absent = is_refused || self.jobs.iter().any(|job| job.program == LLD);
        not_installed(LLD.as_ref()).filter(|_| is_absent).map_or(Ok(()), Err)
    }

    pub fn print_messages(&self) {
        let _ = std::io::stderr().write_all(&self.messages);
    }
}

/// Another release's jobs take other options, and its IR may not load.
fn check_release(driver: &OsStr, banner: &str) -> Result<()> {
    let version = banner.split("lang version ").nth(1).and_then(|rest| rest.split_whitespace().next());
    match version.filter(|version| !version.starts_with(&format!("{LLVM_MAJOR}."))) {
        Some(version) => {
            let fault =
                format!("the {} on the PATH is of LLVM {version}, not {LLVM_MAJOR}", driver.display());
            Err(missing(fault, if driver == FLANG { FLANG } else { CLANG }))
        }
        None => Ok(()),
    }
}

impl Job {
    pub fn new(program: impl Into<OsString>, arguments: Vec<OsString>) -> Self {
        Self { program: program.into(), arguments, stdin: None }
    }

    pub fn has(&self, word: &str) -> bool {
        self.arguments.iter().any(|argument| argument == word)
    }

    pub fn has_any_starting(&self, beginnings: &[&str]) -> bool {
        self.arguments.iter().any(|argument| starts_with_any(argument, beginnings))
    }

    /// The word after the last `option`.
    pub fn value(&self, option: &str) -> Option<&OsStr> {
        self.arguments.windows(2).rfind(|pair| pair[0] == option).map(|pair| pair[1].as_os_str())
    }

    pub fn is_fortran(&self) -> bool {
        self.arguments.first().is_some_and(|mode| mode == "-fc1")
    }

    /// Whether a front end turns a source or IR into code.
    pub fn compiles(&self) -> bool {
        let action = self.arguments.iter().rfind(|word| ACTIONS.iter().any(|action| word == action));
        let is_front_end = self.is_fortran() || self.arguments.first().is_some_and(|mode| mode == "-cc1");
        is_front_end && action.is_some()
    }

    pub fn links(&self) -> bool {
        let name = Path::new(&self.program).file_name().unwrap_or_default().to_string_lossy();
        name.split(['-', '.']).any(|piece| ["ld", "lld", "mold", "gold", "wild"].contains(&piece))
    }

    pub fn output(&self) -> Option<&OsStr> {
        self.value("-o")
    }

    /// Whether this job takes what `earlier` wrote.
    pub fn follows(&self, earlier: &Self) -> bool {
        let reads = |file| self.arguments.windows(2).any(|pair| pair[1] == file && pair[0] != "-o");
        earlier.output().is_some_and(|file| file != "-" && reads(file))
    }

    /// Runs and returns the exit status as a shell would.
    pub fn run(&self) -> Result<u8> {
        let (mut command, _file) = words::command(&self.program, &self.arguments)?;
        if self.stdin.is_some() {
            command.stdin(Stdio::piped());
        }
        let reads_terminal = self.stdin.is_none()
            && (self.has("-") || self.has("/dev/stdin"))
            && std::io::stdin().is_terminal();
        let spawn = if reads_terminal { children::spawn_in_foreground } else { children::spawn };
        self.finish(&mut spawn(&mut command)?)
    }

    /// Feeds the job's process, and waits for it.
    pub fn finish(&self, process: &mut Child) -> Result<u8> {
        if let Some((mut pipe, bytes)) = process.stdin.take().zip(self.stdin.as_ref()) {
            pipe.write_all(bytes)?;
        }
        let status = process.wait()?;
        if let Some(signal) = status.signal().filter(|&signal| signal != signal_hook::consts::SIGPIPE) {
            say(format_args!("kerf: error: {} was ended by signal {signal}", self.program.display()));
        }
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        Ok(code.map_or(SUCCESS, |code| code as u8))
    }

    pub fn show(&self) {
        let words = [std::slice::from_ref(&self.program), &self.arguments].concat();
        say(format_args!(" {}", String::from_utf8_lossy(&words::join(&words)).trim_end()));
    }
}
