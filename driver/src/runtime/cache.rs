//! Files that kerf carries or makes, unpacked once for each user.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::exit::is_out_of_room;

/// A folder of the cache, or one that stands in for it until it is dropped.
pub enum Folder {
    Cached(PathBuf),
    Temporary(TempDir),
}

/// How long a folder is needed.
#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    /// Its name is printed, so the cache must work.
    Lasting,
    /// Builds often run with no home that they can write to.
    ThisCommand,
}

impl Folder {
    /// The folder named after `key`, which `fill` is asked for only if it is not there. It appears whole,
    /// however many processes race to make it.
    pub fn new(key: impl Hash, lifetime: Lifetime, fill: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        let place = dirs::cache_dir().context("there is no home directory; set XDG_CACHE_HOME");
        let place = place.map(|cache| cache.join(format!("kerf/{:016x}", hasher.finish())));
        if let Some(place) = place.as_ref().ok().filter(|place| is_filled(place)) {
            return Ok(Self::Cached(place.clone()));
        }
        match place.and_then(|place| Ok((create_beside(&place)?, place))) {
            Ok((draft, place)) => {
                fill(draft.path()).map_err(|error| match is_out_of_room(&error) {
                    true => error.context(format!("cannot write {}; set XDG_CACHE_HOME", place.display())),
                    false => error,
                })?;
                let renamed = fs::rename(draft.path(), &place).or_else(|error| match is_filled(&place) {
                    true => Ok(()),
                    false => Err(error),
                });
                renamed.with_context(|| format!("cannot write {}", place.display()))?;
                Ok(Self::Cached(place))
            }
            Err(error) if lifetime == Lifetime::Lasting => Err(error),
            Err(_) => {
                let folder = crate::children::temporary_folder()?;
                fill(folder.path()).map(|()| Self::Temporary(folder))
            }
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Cached(path) => path,
            Self::Temporary(folder) => folder.path(),
        }
    }
}

/// Cleaners of old files leave empty folders behind.
fn is_filled(folder: &Path) -> bool {
    folder.read_dir().is_ok_and(|mut files| files.next().is_some())
}

fn create_beside(place: &Path) -> Result<TempDir> {
    let cache = place.parent().expect("it is in the cache");
    let created = fs::create_dir_all(cache).and_then(|()| TempDir::new_in(cache));
    created.with_context(|| format!("cannot write to {}; set XDG_CACHE_HOME", cache.display()))
}
