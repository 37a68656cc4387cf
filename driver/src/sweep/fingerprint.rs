//! Hashes of the files that a run read, by which a record shows whether it still holds.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use blake3::Hasher;
use kerf_sim::private_files::{Consultation, Consulted, Version};
use serde::{Deserialize, Serialize};

/// These describe the host and its processes, and are no input of the user's.
const HOST_STATE: [&str; 2] = ["/proc", "/sys"];

/// The first 128 bits, in hexadecimal.
pub fn digest(hasher: &Hasher) -> String {
    hasher.finalize().to_hex()[..32].to_owned()
}

pub fn digest_of(bytes: impl AsRef<[u8]>) -> String {
    digest(Hasher::new().update(bytes.as_ref()))
}

pub fn digest_of_file(path: &Path) -> io::Result<String> {
    Ok(digest(Hasher::new().update_reader(File::open(path)?)?))
}

/// What a run learnt of one path.
#[derive(Clone, Serialize, Deserialize)]
pub struct Fingerprint {
    path: PathText,
    status: bool,
    contents: bool,
    /// Absent for a pipe, which gives something else each time.
    digest: Option<String>,
}

/// JSON has no strings but UTF-8.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum PathText {
    Text(String),
    Bytes(OsString),
}

impl Fingerprint {
    pub fn path(&self) -> &Path {
        match &self.path {
            PathText::Text(text) => text.as_ref(),
            PathText::Bytes(bytes) => bytes.as_ref(),
        }
    }

    pub fn is_repeatable(&self) -> bool {
        self.digest.is_some()
    }
}

/// Reads each version of a file once.
#[derive(Default)]
pub struct Fingerprinter(HashMap<(PathBuf, Option<Version>), String>);

impl Fingerprinter {
    /// Fails if a file is no longer the one that the run saw.
    pub fn take(&mut self, consulted: &Consulted) -> Result<Vec<Fingerprint>> {
        let mut prints = Vec::new();
        for (path, &Consultation { status, contents, version }) in consulted {
            if HOST_STATE.iter().any(|folder| path.starts_with(folder)) {
                continue;
            }
            let (digest, now) = (self.digest(path, status, contents), Version::at(path));
            let was_read = (status || contents) && path.is_file() || contents && path.is_dir();
            let is_same = if was_read { now == version } else { now.is_some() == version.is_some() };
            ensure!(is_same || path == "/", "{} changed during the run", path.display());
            let path = path
                .to_str()
                .map_or_else(|| PathText::Bytes(path.into()), |text| PathText::Text(text.into()));
            prints.push(Fingerprint { path, status, contents, digest });
        }
        Ok(prints)
    }

    /// The first of the files that has changed.
    pub fn first_stale<'a>(&mut self, prints: &'a [Fingerprint]) -> Option<&'a Path> {
        let mut prints = prints.iter();
        prints
            .find(|print| self.digest(print.path(), print.status, print.contents) != print.digest)
            .map(Fingerprint::path)
    }

    fn digest(&mut self, path: &Path, status: bool, contents: bool) -> Option<String> {
        // A path that is missing or unreadable is one more state that a program can find.
        self.describe(path, status, contents).unwrap_or_else(|error| Some(format!("{:?}", error.kind())))
    }

    fn describe(&mut self, path: &Path, status: bool, contents: bool) -> io::Result<Option<String>> {
        let metadata = fs::symlink_metadata(path)?;
        let (kind, mut hasher) = (metadata.file_type(), Hasher::new());
        hasher.update(&metadata.mode().to_le_bytes());
        if kind.is_fifo() && contents {
            return Ok(None);
        } else if kind.is_symlink() {
            hasher.update(fs::read_link(path)?.as_os_str().as_bytes());
        } else if kind.is_dir() && contents {
            let mut names =
                fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
            names.sort();
            hasher.update(names.join("/".as_ref()).as_bytes());
        } else if kind.is_file() {
            if status {
                hasher.update(format!("{} {:?}", metadata.len(), metadata.modified()?).as_bytes());
            }
            if contents {
                hasher.update(self.contents(path)?.as_bytes());
            }
        }
        Ok(Some(digest(&hasher)))
    }

    fn contents(&mut self, path: &Path) -> io::Result<String> {
        let key = (path.to_owned(), Version::at(path));
        if !self.0.contains_key(&key) {
            self.0.insert(key.clone(), digest_of_file(path)?);
        }
        Ok(self.0[&key].clone())
    }
}
