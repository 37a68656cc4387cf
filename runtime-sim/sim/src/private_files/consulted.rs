//! The real files that a run asked about, and on which its result may therefore depend.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rustix::fs::Stat;

/// What the program learnt of a path, besides whether it exists and its kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Consultation {
    /// Its size and times.
    pub status: bool,
    /// A file's bytes, or a folder's names.
    pub contents: bool,
    /// The file as the program found it, if there was one.
    pub version: Option<Version>,
}

/// Differs after any change to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    inode: u64,
    bytes: i64,
    changed: (i64, u64),
}

impl Version {
    /// Does not follow a symbolic link.
    pub fn at(path: &Path) -> Option<Self> {
        rustix::fs::lstat(path).ok().as_ref().map(Self::of)
    }

    pub(super) fn of(status: &Stat) -> Self {
        Self { inode: status.st_ino, bytes: status.st_size, changed: (status.st_ctime, status.st_ctime_nsec) }
    }
}

/// By absolute path, with no symbolic link before the last name.
pub type Consulted = BTreeMap<PathBuf, Consultation>;
