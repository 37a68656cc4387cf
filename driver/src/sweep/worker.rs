//! A process that does runs for a sweep. It has the sweep's command line, and a socket as its standard
//! input, on which it answers each line of JSON with one.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use blake3::Hasher;
use kerf_ir::llvm::{Context, Module};
use kerf_machine::Machine;
use kerf_sim::private_files::Change;
use kerf_sim::{Ending, Launch, Prepared};
use kerf_transforms::Pipeline;
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::fingerprint::{Fingerprinter, digest, digest_of, digest_of_file};
use super::programs::Program;
use super::store::Record;
use super::{Handover, Sweep};
use crate::exit::{describe, is_out_of_room, name_full_folder};
use crate::input::places_of_library;
use crate::remarks::RemarkArgs;
use crate::running::{Observation, STDOUT, observe};
use crate::transform::transform;

/// The binary that is running, even if its file has been replaced since.
pub const KERF: &str = "/proc/self/exe";

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub program: usize,
    pub source: usize,
    pub passes: String,
    pub machine: Machine,
    pub seed: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Ran(Record),
    Reused(Record),
    Failed(String),
    /// The store or the temporary folder cannot be written, so no other run would fare better.
    Fatal(String),
}

struct Worker<'a> {
    sweep: &'a Sweep,
    programs: Vec<Program>,
    folder: &'a Path,
    handover: Handover<'a>,
    /// A hash of what all the runs have in common.
    common: String,
    fingerprinter: Fingerprinter,
    /// What the latest transformation was of, and a hash of its result.
    transformed: Option<(String, Result<String, String>)>,
    /// The latest compilation, by that hash.
    prepared: Option<(String, Prepared)>,
}

/// Answers jobs until the sweep closes the socket. `folder` holds the store.
pub fn serve(sweep: &Sweep, folder: &Path, handover: &Path) -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let handover = Handover(handover);
    let mut worker = Worker {
        sweep,
        programs: sweep.programs()?,
        folder,
        common: common_digest(sweep, &handover)?,
        handover,
        fingerprinter: Fingerprinter::default(),
        transformed: None,
        prepared: None,
    };
    let mut socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    for line in io::BufReader::new(socket.try_clone()?).lines() {
        let reply = worker.answer(&serde_json::from_str(&line?)?);
        let reply = reply.unwrap_or_else(|error| match is_out_of_room(&error) {
            true => Reply::Fatal(describe(&name_full_folder(error))),
            false => Reply::Failed(describe(&error)),
        });
        socket.write_all((serde_json::to_string(&reply)? + "\n").as_bytes())?;
    }
    Ok(())
}

/// The binary stands for kerf's version, which does not change with every build.
fn common_digest(sweep: &Sweep, handover: &Handover) -> Result<String> {
    let mut hasher = Hasher::new();
    for file in [KERF.into(), handover.stdin()] {
        hasher.update(digest_of_file(&file)?.as_bytes());
    }
    for file in library_candidates(sweep) {
        hasher.update(format!("{:?}", file.is_file().then(|| digest_of_file(&file).ok())).as_bytes());
    }
    let (libraries, folder) = (&sweep.program.compiler.libraries, std::env::current_dir()?);
    let llvm = kerf_ir::llvm::version();
    hasher.update(format!("{llvm:?} {libraries:?} {folder:?} {}", sweep.expect_status).as_bytes());
    Ok(digest(&hasher))
}

/// Where `-l` may find a library of the user's. It is loaded before the view of the files begins.
pub(super) fn library_candidates(sweep: &Sweep) -> Vec<PathBuf> {
    let compiler = &sweep.program.compiler;
    let searched = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders: Vec<_> =
        compiler.library_dirs.iter().cloned().chain(std::env::split_paths(&searched)).collect();
    compiler.libraries.iter().flat_map(|name| places_of_library(name, &folders)).collect()
}

impl Worker<'_> {
    fn answer(&mut self, job: &Job) -> Result<Reply> {
        let llvm = Context::default();
        let (code, module) = self.code(job, &llvm)?;
        let program = &self.programs[job.program];
        let launch = program.run.launch(job.seed);
        let options = json!([program.code.entry, program.run, launch.args, launch.environment]);
        let known = json!([self.common, code, job.machine, job.seed, options]);
        let name = digest_of(known.to_string());
        if let Some(record) = Record::load(self.folder, &name)
            && self.fingerprinter.first_stale(&record.read).is_none()
        {
            return Ok(Reply::Reused(record));
        }

        if !self
            .prepared
            .as_ref()
            .is_some_and(|(known, prepared)| *known == code && prepared.suits(&job.machine))
        {
            self.prepared = None;
            let module = module.map_or_else(|| self.transform(job, &llvm), Ok)?;
            self.prepared = Some((code, program.run.prepare(module, &program.code, &job.machine)?));
        }
        let (_, prepared) = self.prepared.as_ref().expect("it was just made");
        let launch = Launch { stdin: Some(File::open(self.handover.stdin())?), ..launch };
        let seen = observe(TempDir::new_in(self.handover.0)?, prepared, &job.machine, launch)?;
        if !matches!(seen.run.ending, Ending::Exit(status) if status as u8 == self.sweep.expect_status) {
            bail!(seen.ending_with_last_words("")?);
        }
        let read = self.fingerprinter.take(&seen.run.files.consulted)?;
        let record = Record { name, read, output: output_digest(&seen)?, run: json!(seen.run) };
        Ok(match record.save(self.folder) {
            Ok(()) => Reply::Ran(record),
            Err(error) => Reply::Fatal(format!("{error:#}")),
        })
    }

    /// A hash of the IR that the job runs, and that IR if it had to be made. Hashing the result rather
    /// than the pipeline covers whatever files the passes read.
    fn code<'c>(&mut self, job: &Job, llvm: &'c Context) -> Result<(String, Option<Module<'c>>)> {
        let seen = match Pipeline::parse(&job.passes)?.has_kerf_pass() {
            true => without_policy_and_variation(&job.machine),
            false => json!(job.machine.compiled_keys()),
        };
        let recipe = json!([job.source, job.passes, seen]).to_string();
        let mut module = None;
        if self.transformed.as_ref().is_none_or(|(known, _)| *known != recipe) {
            let code = self.transform(job, llvm).map(|made| digest_of(module.insert(made).to_text()));
            self.transformed = Some((recipe, code.map_err(|error| describe(&error))));
        }
        let (_, code) = self.transformed.clone().expect("it was just made");
        Ok((code.map_err(|message| anyhow!(message))?, module))
    }

    fn transform<'c>(&self, job: &Job, llvm: &'c Context) -> Result<Module<'c>> {
        let source =
            self.programs[job.program].code.restore(&self.handover.source(job.source), &job.machine)?;
        let pipeline = Pipeline::parse(&job.passes)?;
        let (mut module, mut context) = (source.link(llvm, &pipeline)?, source.context(&job.machine));
        let result = transform(&mut module, &pipeline, &mut context);
        RemarkArgs::default().print(&context.remarks, &Default::default());
        result.map(|()| module)
    }
}

/// kerf's passes may read keys that the simulator's compiler does not, such as the cores and the clock.
fn without_policy_and_variation(machine: &Machine) -> Value {
    let mut keys = json!(machine);
    ["scheduler", "variation", "energy"].into_iter().for_each(|group| keys[group] = Value::Null);
    keys
}

fn output_digest(seen: &Observation) -> Result<String> {
    let mut hasher = Hasher::new();
    hasher.update(digest_of_file(&seen.stream(STDOUT))?.as_bytes());
    for (path, change) in &seen.run.files.paths {
        let change = match change {
            Change::File { contents, mode } => format!("{mode} {}", digest_of_file(contents)?),
            other => format!("{other:?}"),
        };
        hasher.update(path.as_os_str().as_bytes()).update(b"\0").update(change.as_bytes());
    }
    Ok(digest(&hasher))
}
