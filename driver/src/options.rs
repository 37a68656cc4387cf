//! Options that mean the same in every command.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use itertools::Itertools;
use kerf_machine::{FaultKind, Machine};
use kerf_sim::Recovery;
use kerf_transforms::Pipeline;
use serde::Serialize;

use crate::exit::warn;

/// The default machine of the commands that run a program.
pub const SIMULATED_MACHINE: &str = "cluster16";
/// The default machine of the others.
pub const NATIVE_MACHINE: &str = "native";

pub const DEFAULT_ENTRY: &str = "main";

#[derive(clap::Args, Clone, Default, Serialize)]
#[command(next_help_heading = "Machine")]
pub struct MachineArgs {
    /// A preset or a machine file [default: cluster16 where a program runs, otherwise native]
    #[arg(long, value_name = "NAME|FILE.toml")]
    #[serde(skip)]
    pub machine: Option<String>,

    /// Change one key of the machine; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,

    /// The seed of everything that is simulated as random
    #[arg(long, value_name = "N", default_value_t)]
    pub seed: u64,
}

impl MachineArgs {
    pub fn load(&self, default: &str) -> Result<Machine> {
        load_machine(self.machine.as_deref().unwrap_or(default), &self.set)
    }

    /// Refuses a `--set` that cannot change a run on `machine`. Switching variation or faults off by name excuses
    /// their keys, so that one list of settings can serve a run with it and a run without.
    pub fn ensure_effect(&self, machine: &Machine) -> Result<()> {
        let mut machine = machine.clone();
        machine.variation.enabled |= self.keys().any(|(_, key)| key == "variation.enabled");
        if !machine.has_faults() && self.keys().any(|(_, key)| key == "faults.kind") {
            machine.faults.kind = FaultKind::Transient;
        }
        match self.keys().find_map(|(setting, key)| Some((setting, machine.without_effect(key)?))) {
            Some((setting, cause)) => bail!("--set {setting}: {cause}"),
            None => Ok(()),
        }
    }

    /// Refuses a cost of rollbacks, whether set or `varied`, if every run with faults leaves them to votes.
    pub fn ensure_effect_on<'a>(
        &'a self,
        recoveries: impl IntoIterator<Item = Recovery>,
        varied: impl IntoIterator<Item = &'a str>,
    ) -> Result<()> {
        const OF_ROLLBACKS: [&str; 2] = ["faults.detection_latency", "faults.restart_cycles"];
        let only_votes = matches!(recoveries.into_iter().all_equal_value(), Ok(Recovery::Vote));
        match self
            .keys()
            .map(|(_, key)| key)
            .chain(varied)
            .find(|key| only_votes && OF_ROLLBACKS.contains(key))
        {
            Some(key) => bail!("`{key}` has no effect with tmr, whose votes roll nothing back"),
            None => Ok(()),
        }
    }

    /// Each `--set`, with its key.
    fn keys(&self) -> impl Iterator<Item = (&String, &str)> {
        self.set.iter().filter_map(|setting| Some((setting, setting.split_once('=')?.0.trim())))
    }

    /// The files that a command reads: `inputs`, and the machine's if it is not a preset.
    pub fn files_with<'a>(&'a self, inputs: &'a [PathBuf]) -> Vec<&'a Path> {
        inputs.iter().map(PathBuf::as_path).chain(self.machine.as_deref().map(Path::new)).collect()
    }
}

/// A preset or a machine file, with `settings` applied. The policies are the simulator's to know.
pub fn load_machine(name: &str, settings: &[String]) -> Result<Machine> {
    let check = |machine: &Machine| {
        kerf_sim::check_policy(machine).err().map(|error| ("scheduler.policy".to_owned(), error.to_string()))
    };
    Ok(Machine::load_checked(name, settings, check)?)
}

/// The `-passes` that counts where a command takes one pipeline.
pub fn last_pipeline(given: &[String]) -> Result<Pipeline> {
    let Some((last, earlier)) = given.split_last() else { return Ok(Pipeline::default()) };
    for dropped in earlier {
        warn(format_args!("-passes='{dropped}' is dropped for the last -passes; join passes with commas"));
    }
    Ok(Pipeline::parse(last)?)
}
