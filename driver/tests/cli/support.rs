//! Running `kerf` and other tools in a scratch directory.

use std::ffi::OsStr;
use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const KERF: &str = env!("CARGO_BIN_EXE_kerf");

/// A name for `testdata/html/awkward.c`, and the printable part of the name of a function in it.
pub const AWKWARD_FILE: &str = "=<i>&amp;\"é, 'x' \\l|.c";
pub const AWKWARD_NAME: &str = "</svg><img src=x onerror=\"window.broken=1\">&lt;\\N|*a*`b`[c](d)]]>";

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// Compares `text` with the snapshot `name` in the top-level `snapshots/`.
pub fn assert_snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(repository("snapshots"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    // That hash follows every key of the machine.
    let text = regex_lite::Regex::new(r#"!"[0-9a-f]{16}""#).unwrap().replace_all(text, "HASH");
    settings.bind(|| insta::assert_snapshot!(name, text));
}

/// A scratch directory, in which commands run and relative paths are meant.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A scratch directory with copies of these files of `testdata/`, under their base names.
    pub fn with(files: &[&str]) -> Self {
        let scratch = Self::new();
        for file in files {
            let source = repository("testdata").join(file);
            fs::copy(&source, scratch.path(source.file_name().unwrap())).unwrap();
        }
        scratch
    }

    pub fn with_awkward_source() -> Self {
        let scratch = Self::new();
        fs::copy(repository("testdata/html/awkward.c"), scratch.path(AWKWARD_FILE)).unwrap();
        scratch
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Runs `kerf` with the words of `line`.
    pub fn kerf(&self, line: &str) -> Finished {
        self.run(KERF, line.split_whitespace(), b"")
    }

    /// Runs a shell script in which `kerf` and its one-word commands are the binaries under test.
    pub fn shell(&self, script: &str) -> Finished {
        self.run("bash", ["-c", &format!("PATH=${{0%/*}}:$PATH; {script}"), KERF], b"")
    }

    pub fn run(&self, program: &str, args: impl IntoIterator<Item: AsRef<OsStr>>, stdin: &[u8]) -> Finished {
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(stdin).and_then(|()| input.rewind()).unwrap();
        let mut command = Command::new(program);
        let output = command.args(args).current_dir(&self.0).stdin(input).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
        Finished {
            command: format!("{command:?}"),
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

#[derive(Debug)]
#[must_use = "check the status"]
pub struct Finished {
    command: String,
    /// Absent after a signal.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(&self, status: i32) -> &Self {
        assert_eq!(self.status, Some(status), "{}\n{}", self.command, self.stderr);
        self
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "{} did not say {text:?}:\n{}", self.command, self.stderr);
        self
    }

    /// Asserts that standard output holds `text`.
    #[track_caller]
    pub fn prints(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "{} did not print {text:?}:\n{}", self.command, self.stdout);
        self
    }
}
