//! The records of good runs: a file for each, which appears whole or not at all.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fingerprint::{Fingerprint, digest_of};
use crate::output::{Output, make_folder};

const RECORDS: &str = "records";

#[derive(Serialize, Deserialize)]
pub struct Record {
    /// A hash of all that is known before the run.
    pub name: String,
    /// What the run turned out to depend on as well.
    pub read: Vec<Fingerprint>,
    /// A hash of standard output and of the files that were written.
    pub output: String,
    /// As in the report of `kerf sim`.
    pub run: Value,
}

impl Record {
    /// A hash of all that decides the run.
    pub fn key(&self) -> String {
        digest_of(json!([self.name, self.read]).to_string())
    }

    /// A record that is missing or damaged only means that the run is done again.
    pub fn load(folder: &Path, name: &str) -> Option<Self> {
        Self::read(folder, name).filter(|record| record.read.iter().all(Fingerprint::is_repeatable))
    }

    /// Also one of a run that cannot be repeated.
    pub fn read(folder: &Path, name: &str) -> Option<Self> {
        name.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(())?;
        let record: Self = serde_json::from_slice(&fs::read(folder.join(path_of(name))).ok()?).ok()?;
        (record.name == name).then_some(record)
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        Output::new(&folder.join(path_of(&self.name)))?.write(&serde_json::to_vec(self)?)
    }
}

/// Where a record lies within the sweep's folder.
pub fn path_of(name: &str) -> PathBuf {
    Path::new(RECORDS).join(format!("{name}.json"))
}

pub fn create(folder: &Path) -> Result<()> {
    make_folder(&folder.join(RECORDS))
}
