//! Hands the runs of a plan to worker processes.
//!
//! A worker stays with one build for as long as that has runs, then takes a build that nobody has
//! begun. Only when there is none does it compile another worker's build again, rather than idle.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::num::NonZeroUsize;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Mutex, mpsc};
use std::thread;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use tempfile::NamedTempFile;

use super::plan::Plan;
use super::results::{Measured, Outcome};
use super::shards::Shard;
use super::worker::{Job, KERF, Reply};
use crate::children::WORKER_OPTION;
use crate::exit::say;

const PROGRESS: &str = "{wide_bar} {pos}/{len} runs, {eta} left";

/// The runs that wait, by build.
struct Queue {
    builds: Vec<VecDeque<usize>>,
    begun: usize,
}

impl Queue {
    fn new(plan: &Plan, shard: Shard) -> Self {
        let mut builds = Vec::new();
        for (index, configuration) in plan.configurations.iter().enumerate() {
            builds.resize_with(builds.len().max(configuration.build + 1), VecDeque::new);
            let runs = index * plan.seeds.len()..(index + 1) * plan.seeds.len();
            builds[configuration.build].extend(runs.filter(|&run| shard.has(run)));
        }
        builds.retain(|runs| !runs.is_empty());
        Self { builds, begun: 0 }
    }

    /// The next run for a worker that has compiled `build`.
    fn next(&mut self, build: &mut Option<usize>) -> Option<usize> {
        if build.is_none_or(|build| self.builds[build].is_empty()) {
            let longest = || (0..self.builds.len()).max_by_key(|&build| self.builds[build].len());
            *build = if self.begun < self.builds.len() { Some(self.begun) } else { longest() };
            self.begun += 1;
        }
        self.builds[(*build)?].pop_front()
    }
}

/// The outcome of each of the shard's runs.
pub fn run(
    plan: &Plan,
    shard: Shard,
    jobs: NonZeroUsize,
    handover: &Path,
) -> Result<BTreeMap<usize, Outcome>> {
    let count = (0..plan.runs()).filter(|&run| shard.has(run)).count();
    let job = |run: usize| plan.job(run / plan.seeds.len(), plan.seeds[run % plan.seeds.len()]);
    let queue = Mutex::new(Queue::new(plan, shard));
    let progress = ProgressBar::new(count as u64).with_style(ProgressStyle::with_template(PROGRESS)?);
    progress.tick();
    let mut outcomes = BTreeMap::new();
    let mut said = HashSet::new();
    let finished = thread::scope(|scope| {
        // Once this is dropped, each feeder stops after its present run.
        let (sender, answers) = mpsc::channel();
        for _ in 0..jobs.get().min(count) {
            let (sender, queue) = (sender.clone(), &queue);
            scope.spawn(move || {
                let (mut worker, mut build) = (None, None);
                let mut next = || queue.lock().expect("taking a run does not panic").next(&mut build);
                while let Some(run) = next()
                    && sender.send((run, ask(&mut worker, handover, &job(run)))).is_ok()
                {}
            });
        }
        drop(sender);
        for (run, answer) in answers {
            let (reply, messages) = answer?;
            if !messages.is_empty() && said.insert(messages.clone()) {
                progress.suspend(|| say(messages));
            }
            let outcome = match reply {
                Reply::Ran(record) => Ok(Measured::new(record, false)),
                Reply::Reused(record) => Ok(Measured::new(record, true)),
                Reply::Failed(reason) => Err(reason),
                Reply::Fatal(reason) => bail!(reason),
            };
            outcomes.insert(run, outcome);
            progress.inc(1);
        }
        Ok(())
    });
    progress.finish_and_clear();
    finished.map(|()| outcomes)
}

/// The reply to a job, and what the worker printed meanwhile. A worker that dies fails its run alone.
fn ask(slot: &mut Option<Worker>, handover: &Path, job: &Job) -> Result<(Reply, String)> {
    let mut worker =
        slot.take().map_or_else(|| Worker::start(handover).context("cannot start a worker"), Ok)?;
    let reply = worker.exchange(job);
    let mut messages = Vec::new();
    worker.messages.read_to_end(&mut messages)?;
    let messages = String::from_utf8_lossy(&messages).trim_end().to_owned();
    let Ok(reply) = reply else {
        let status = worker.stop()?;
        return Ok((
            Reply::Failed(format!("kerf ended with {status}\n{messages}").trim_end().into()),
            String::new(),
        ));
    };
    *slot = Some(worker);
    Ok((reply, messages))
}

struct Worker {
    process: Child,
    socket: BufReader<UnixStream>,
    /// What it writes to standard output and standard error.
    messages: File,
}

impl Worker {
    /// The worker dies with the calling thread.
    fn start(handover: &Path) -> Result<Self> {
        let ((socket, other_end), messages) = (UnixStream::pair()?, NamedTempFile::new_in(handover)?);
        let mut words = std::env::args_os();
        let process = Command::new(KERF)
            .arg0(words.next().unwrap_or_default())
            .args(words.next())
            .arg(WORKER_OPTION)
            .arg(handover)
            .args(words)
            .stdin(OwnedFd::from(other_end))
            .stdout(messages.as_file().try_clone()?)
            .stderr(messages.as_file().try_clone()?)
            .spawn()?;
        Ok(Self { process, socket: BufReader::new(socket), messages: messages.reopen()? })
    }

    fn exchange(&mut self, job: &Job) -> Result<Reply> {
        self.socket.get_mut().write_all((serde_json::to_string(job)? + "\n").as_bytes())?;
        let mut line = String::new();
        self.socket.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    fn stop(&mut self) -> std::io::Result<std::process::ExitStatus> {
        self.socket.get_ref().shutdown(std::net::Shutdown::Both)?;
        self.process.wait()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

#[cfg(test)]
mod tests {
    use super::Queue;

    #[test]
    fn a_build_is_shared_only_when_no_other_is_left() {
        let mut queue = Queue { builds: vec![[0, 1, 2].into(), [3].into(), [4].into()], begun: 0 };
        let mut builds = [None, None];
        let taken = [0, 1, 1, 0, 1, 0, 1].map(|worker| queue.next(&mut builds[worker]));
        assert_eq!(taken, [Some(0), Some(3), Some(4), Some(1), Some(2), None, None]);
    }
}
