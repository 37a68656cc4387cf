//! A sweep in parts, each of which some other engine runs, and the merging of those parts.
//!
//! Runs are dealt to the shards in turn, so that each gets a like share of the slow ones. A shard that finishes
//! leaves a ledger of its runs beside their records. A merge believes only ledgers: a record alone does not say which
//! row it is for. It compiles the sources again, to see that the ledgers are of the programs as they are now.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::fingerprint::{Fingerprinter, digest_of, digest_of_file};
use super::plan::Plan;
use super::results::{Measured, Outcome};
use super::store::{self, Record};
use super::worker::KERF;
use super::{Given, Handover, Results, Sweep};
use crate::children::temporary_folder;
use crate::output::{Output, make_folder};

const LEDGERS: &str = "shards";

/// How many shards a message lists.
const MOST_LISTED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    index: usize,
    count: usize,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 1, count: 1 };

    pub fn has(self, run: usize) -> bool {
        self == self.sibling_with(run)
    }

    fn ledger_in(self, folder: &Path) -> PathBuf {
        folder.join(LEDGERS).join(format!("{}-of-{}.json", self.index, self.count))
    }

    fn sibling_with(self, run: usize) -> Self {
        Self { index: run.checked_rem(self.count).unwrap_or_default() + 1, ..self }
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers =
            text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        match numbers {
            Some((index, count)) if (1..=count).contains(&index) => Ok(Self { index, count }),
            Some((_, count)) if count > 0 => Err(format!("shards count from 1 to {count}")),
            _ => Err("expected a shard and their number, such as 2/8".to_owned()),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[derive(Serialize, Deserialize)]
struct Ledger {
    shard: Shard,
    /// A hash of the sweep's settings and machines.
    grid: String,
    /// As in [`Given`].
    #[serde(default)]
    programs: String,
    /// A hash of standard input and of kerf.
    code: String,
    /// The name and the key of each run's record, or why it failed.
    runs: BTreeMap<usize, Result<(String, String), String>>,
}

fn grid_digest(sweep: &Sweep, plan: &Plan) -> String {
    // What is made of the runs may be chosen when they are merged.
    let mut settings = json!(sweep);
    ["baseline", "figures", "across"].into_iter().for_each(|key| settings[key] = json!(null));
    digest_of(json!([settings, plan.machines]).to_string())
}

/// Removes the shard's earlier ledger, which would stand in for this attempt if that failed.
pub fn start(folder: &Path, shard: Shard) -> Result<()> {
    let ledger = shard.ledger_in(folder);
    match fs::remove_file(&ledger) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", ledger.display())),
    }
}

/// Leaves the shard's ledger in `folder`.
pub(super) fn finish(
    sweep: &Sweep,
    plan: &Plan,
    folder: &Path,
    shard: Shard,
    Given { programs, stdin }: Given,
    outcomes: &BTreeMap<usize, Outcome>,
) -> Result<()> {
    let entry = |outcome: &Outcome| {
        outcome.as_ref().map(|run| (run.name.clone(), run.key.clone())).map_err(String::clone)
    };
    let runs = outcomes.iter().map(|(&run, outcome)| (run, entry(outcome))).collect();
    let code = digest_of(stdin + &digest_of_file(KERF.as_ref())?);
    Ledger { shard, grid: grid_digest(sweep, plan), programs, code, runs }.save(folder)
}

impl Ledger {
    fn save(&self, folder: &Path) -> Result<()> {
        make_folder(&folder.join(LEDGERS))?;
        Output::new(&self.shard.ledger_in(folder))?.write(&serde_json::to_vec(self)?)
    }
}

/// The ledgers in `folders`, the latest first, each with its folder. A damaged one is as good as none.
fn ledgers<'f>(folders: &[&'f Path]) -> Vec<(&'f Path, Ledger)> {
    let mut found = Vec::new();
    for &folder in folders {
        for file in folder.join(LEDGERS).read_dir().into_iter().flatten().flatten() {
            let ledger = fs::read(file.path()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
            let written = file.metadata().and_then(|metadata| metadata.modified()).ok();
            found.extend(ledger.map(|ledger| (written, file.path(), folder, ledger)));
        }
    }
    found.sort_by(|a, b| (b.0, &b.1).cmp(&(a.0, &a.1)));
    found.into_iter().map(|(_, _, folder, ledger)| (folder, ledger)).collect()
}

/// The results of the shards in `folder` and in `others`, whose records and ledgers are copied to `folder`, and the advice for
/// the runs that are missing.
pub fn merge<'a>(
    sweep: &Sweep,
    plan: &'a Plan,
    folder: &Path,
    others: &[PathBuf],
    jobs: NonZeroUsize,
) -> Result<(Results<'a>, Option<String>)> {
    for other in others {
        other.read_dir().with_context(|| format!("cannot merge from {}", other.display()))?;
    }
    let folders: Vec<_> = [folder].into_iter().chain(others.iter().map(PathBuf::as_path)).collect();
    let (grid, places) = (grid_digest(sweep, plan), folders.iter().map(|folder| folder.display()).join(", "));
    let (ours, foreign): (Vec<_>, Vec<_>) =
        ledgers(&folders).into_iter().partition(|(_, it)| it.grid == grid);
    let Some((_, latest)) = ours.first() else {
        match foreign.is_empty() {
            true => bail!("no shard has finished in {places}"),
            false => {
                bail!(
                    "the shards in {places} are of another sweep; merge with the options and the machine file that they had"
                )
            }
        }
    };
    let programs = sweep.compile(plan, jobs, &Handover(temporary_folder()?.path()))?;
    let latest = ours.iter().map(|(_, it)| it).find(|it| it.programs == programs).unwrap_or(latest);
    store::create(folder)?;
    let mut outcomes: Vec<Option<Outcome>> = (0..plan.runs()).map(|_| None).collect();
    let (mut causes, mut fingerprinter) = (BTreeMap::new(), Fingerprinter::default());
    for (origin, ledger) in &ours {
        let shard = ledger.shard;
        for (&run, entry) in &ledger.runs {
            let Some(outcome @ None) = outcomes.get_mut(run) else { continue };
            let found = match entry {
                _ if ledger.programs != programs => {
                    Err(format!("the programs or their input have changed since shard {shard} ran"))
                }
                _ if ledger.code != latest.code => Err(format!(
                    "shard {shard} had another standard input or kerf than shard {}",
                    latest.shard
                )),
                Err(failure) => Ok(Err(failure.clone())),
                Ok((name, key)) => match Record::read(origin, name).filter(|record| record.key() == *key) {
                    Some(record) => match fingerprinter.first_stale(&record.read) {
                        Some(path) => Err(format!("{} has changed since shard {shard} ran", path.display())),
                        None => Ok(Ok(record)),
                    },
                    None => Err(format!("its record from shard {shard} is gone or damaged")),
                },
            };
            match found {
                Ok(found) => {
                    found.iter().filter(|_| *origin != folder).try_for_each(|record| record.save(folder))?;
                    *outcome = Some(found.map(|record| Measured::new(record, true)));
                }
                Err(cause) => drop(causes.entry(run).or_insert(cause)),
            }
        }
    }

    // A later merge then needs no other folder.
    let current = ours.iter().filter(|(_, it)| it.programs == programs && it.code == latest.code);
    let brought = current.unique_by(|(_, it)| it.shard).filter(|(origin, _)| *origin != folder).collect_vec();
    brought.into_iter().rev().try_for_each(|(_, ledger)| ledger.save(folder))?;

    let missing: Vec<_> = outcomes.iter().positions(Option::is_none).collect();
    let owner = |run| latest.shard.sibling_with(run);
    let complete = |(run, outcome): (usize, Option<Outcome>)| {
        let unfinished = || format!("shard {} has not finished", owner(run));
        outcome.unwrap_or_else(|| Err(causes.remove(&run).unwrap_or_else(unfinished)))
    };
    let outcomes = outcomes.into_iter().enumerate().map(complete).collect();
    let again = missing.iter().map(|&run| owner(run).index).sorted().dedup().collect_vec();
    let advice = (!again.is_empty()).then(|| {
        let more = if again.len() > MOST_LISTED { ",..." } else { "" };
        let listed = again.iter().take(MOST_LISTED).join(",");
        format!("of the {} shards, run these again and merge: {listed}{more}", latest.shard.count)
    });
    Ok((Results::new(plan, outcomes, Some(missing)), advice))
}
