//! What a caller says about a program and about one run of it.

use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;

/// What is fixed when a program is prepared.
#[derive(Clone, Debug)]
pub struct Options {
    /// The function at which execution starts.
    pub entry: String,
    /// A run that takes more cycles fails.
    pub max_cycles: Option<u64>,
    /// The most bytes that globals, the heap and anonymous mappings may take together.
    pub max_memory: u64,
    /// Names as after `-l`, or paths of shared libraries or archives.
    pub libraries: Vec<OsString>,
    /// Folders as after `-L`.
    pub library_paths: Vec<PathBuf>,
    /// Stubs for the registers of 32-bit firmware.
    pub devices: Vec<crate::Device>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            entry: "main".into(),
            max_cycles: None,
            max_memory: 4 << 30,
            libraries: Vec::new(),
            library_paths: Vec::new(),
            devices: Vec::new(),
        }
    }
}

/// Is told the cycles so far, a few times a second once a run has taken one.
pub type Progress = Box<dyn Fn(u64) + Send + Sync>;

/// What may differ between runs of one prepared program.
#[derive(Default)]
pub struct Launch {
    /// `argv`, from the program's name on.
    pub args: Vec<OsString>,
    /// The program's whole environment, as `NAME=VALUE`.
    pub environment: Vec<OsString>,
    /// Decides every random byte that the program asks the system for.
    pub seed: u64,
    /// `None` shares the caller's stream.
    pub stdin: Option<File>,
    pub stdout: Option<File>,
    pub stderr: Option<File>,
    /// A folder that takes the program's changes to files, which leaves the real ones alone.
    pub private_files: Option<PathBuf>,
    /// The program is killed after this much of the host's processor time, so its figures do not repeat.
    pub max_host_seconds: Option<u64>,
    /// The run fails when it writes past this offset in any file.
    pub max_file_bytes: Option<u64>,
    pub progress: Option<Progress>,
    /// Whether a threaded run gets a [`Timeline`](crate::Timeline).
    pub records_timeline: bool,
}
