//! What kerf leaves behind when it fails by its own fault.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use kerf_ir::llvm::Module;
use kerf_machine::Machine;
use kerf_transforms::{PassContext, Pipeline};
use rustix::process::geteuid;

use crate::children::WORKER_OPTION;
use crate::toolchain::llvm_version;

const INPUT: &str = "input.bc";
const OUTPUT: &str = "output.bc";

/// The latest work on IR. It is taken beforehand, since a failure leaves the module half changed.
struct Evidence {
    bitcode: Vec<u8>,
    machine: Machine,
    pipeline: String,
    /// Those that the passes read.
    files: Vec<PathBuf>,
    /// For `kerf opt`, besides the above.
    options: Vec<String>,
    /// For `kerf sim`, once the result has gone to the simulator.
    simulation: Option<Vec<String>>,
}

static EVIDENCE: Mutex<Option<Evidence>> = Mutex::new(None);

/// `kerf check` leaves it for its file's.
static STARTING_FOLDER: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_dir().unwrap_or(".".into()));

/// Call it when kerf starts.
pub fn note_working_folder() {
    LazyLock::force(&STARTING_FOLDER);
}

/// A crash may come while the lock is held.
fn with_evidence<T>(action: impl FnOnce(&mut Option<Evidence>) -> T) -> Option<T> {
    EVIDENCE.try_lock().ok().map(|mut evidence| action(&mut evidence))
}

/// Call it before `pipeline` runs on `module`.
pub fn note_pipeline(module: &Module, pipeline: &Pipeline, context: &PassContext) {
    // The inputs are then the evidence.
    if pipeline.is_empty() && !context.whole_program && context.compiler.is_none() {
        return;
    }
    let whole = ["--whole-program", "--entry", context.entry].into_iter().filter(|_| context.whole_program);
    let evidence = Evidence {
        bitcode: module.to_bitcode(),
        machine: context.machine.clone(),
        pipeline: pipeline.to_string(),
        files: pipeline.files().into_iter().map(Path::to_owned).collect(),
        options: whole.chain(context.verify_each.then_some("-verify-each")).map(str::to_owned).collect(),
        simulation: None,
    };
    with_evidence(|latest| *latest = Some(evidence));
}

/// Call it when the compiler has optimised the module between two passes, which `kerf opt` would not do.
pub fn note_round(bitcode: Vec<u8>) {
    with_evidence(|latest| latest.as_mut().map(|evidence| evidence.bitcode = bitcode));
}

/// Call it before the pipeline's result is simulated with these `options`.
pub fn note_simulation(options: Vec<String>) {
    with_evidence(|latest| latest.as_mut().map(|evidence| evidence.simulation = Some(options)));
}

/// Writes a reproducer, and returns the lines that follow the failure's own `message`.
pub fn admit(message: &str) -> String {
    let left = match write_reproducer(message) {
        Ok(folder) => format!("Please report it, with the reproducer in {}", folder.display()),
        Err(error) => format!("Please report it; no reproducer could be written: {error}"),
    };
    format!("kerf: this is a bug in kerf, and no fault of your input. {left}")
}

fn write_reproducer(message: &str) -> io::Result<PathBuf> {
    let evidence = with_evidence(|latest| latest.as_ref().map(Evidence::files)).flatten();
    let llvm = llvm_version();
    let versions = format!("kerf {} on {}, LLVM {llvm}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let mut files = vec![("failure.txt".to_owned(), format!("{versions}\n{message}\n").into_bytes())];
    files.push(("command.sh".to_owned(), command_script().into_bytes()));
    files.extend(evidence.unwrap_or_default());

    // Named by the failure, so that a sweep which meets it in every run leaves one.
    let mut hasher = blake3::Hasher::new();
    for (_, contents) in files.iter().filter(|(name, _)| !name.ends_with(".toml")) {
        hasher.update(contents);
    }
    let folder = std::env::temp_dir().join(format!("kerf-bug-{}", &hasher.finalize().to_hex()[..12]));
    let is_ours = || folder.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == geteuid().as_raw());
    DirBuilder::new()
        .mode(0o700)
        .create(&folder)
        .or_else(|error| if is_ours() { Ok(()) } else { Err(error) })?;
    files.into_iter().try_for_each(|(name, contents)| fs::write(folder.join(name), contents))?;
    Ok(folder)
}

/// The command as the user gave it.
fn command_script() -> String {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    if words.get(2).is_some_and(|word| word == WORKER_OPTION) {
        words.drain(2..words.len().min(4));
    }
    let folder = STARTING_FOLDER.to_string_lossy();
    let command = shell_words::join(words.iter().map(|word| word.to_string_lossy()));
    format!("#!/bin/sh\ncd {} &&\n{command}\n", shell_words::quote(&folder))
}

impl Evidence {
    /// A script that needs nothing but the other files, with those.
    fn files(&self) -> Vec<(String, Vec<u8>)> {
        let machine = format!("{}.toml", self.machine.name);
        let mut files =
            vec![(INPUT.to_owned(), self.bitcode.clone()), (machine.clone(), self.machine.to_file().into())];
        let mut pipeline = self.pipeline.clone();
        for (number, path) in self.files.iter().enumerate().filter(|(_, path)| path.is_file()) {
            let name = format!("file-{number}.{}", path.extension().unwrap_or_default().display());
            pipeline = pipeline.replace(&format!("={}", path.display()), &format!("={name}"));
            files.push((name, fs::read(path).unwrap_or_default()));
        }
        let line = |words: &[&str], options: &[String]| {
            let machine = format!("--machine=./{machine}");
            let words = words.iter().copied().chain([&*machine]).chain(options.iter().map(String::as_str));
            format!("\"${{KERF:-kerf}}\" {}\n", shell_words::join(words))
        };
        let mut script = "#!/bin/sh\nset -e\ncd \"$(dirname \"$0\")\"\n".to_owned();
        script += &line(&["opt", INPUT, "-o", OUTPUT, &format!("-passes={pipeline}")], &self.options);
        script.extend(self.simulation.iter().map(|options| line(&["sim", OUTPUT], options)));
        files.push(("reproduce.sh".to_owned(), script.into()));
        files
    }
}
