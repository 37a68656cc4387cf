//! A file that is written beside its place, with no name so that a kill leaves nothing, and then renamed into it.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat};
use tempfile::TempPath;

/// The new contents of a file.
pub struct Draft<'a> {
    place: &'a Path,
    file: File,
    /// Only on a file system that has no unnamed files.
    name: Option<TempPath>,
}

impl<'a> Draft<'a> {
    pub fn beside(place: &'a Path) -> io::Result<Self> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        if let Ok(file) = rustix::fs::open(directory_of(place), flags, Mode::from(0o666)) {
            return Ok(Self { place, file: file.into(), name: None });
        }
        let (file, name) = name_beside(place, |name| File::create_new(name))?;
        Ok(Self { place, file, name: Some(name) })
    }

    pub fn of(place: &'a Path, bytes: &[u8]) -> io::Result<Self> {
        let mut draft = Self::beside(place)?;
        if let Ok(old) = fs::metadata(place) {
            // Only a privileged user can give a file away; for anyone else it becomes their own.
            let _ = fchown(&draft.file, Some(old.uid()), Some(old.gid()));
            draft.file.set_permissions(Permissions::from_mode(old.mode()))?;
        }
        draft.file.write_all(bytes)?;
        // Some file systems report a full disk no earlier than this.
        draft.file.sync_data()?;
        Ok(draft)
    }

    pub fn replace(self) -> io::Result<()> {
        let open = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let link = |name: &Path| Ok(linkat(CWD, &open, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        let name = self.name.map_or_else(|| name_beside(self.place, link).map(|((), name)| name), Ok)?;
        name.persist(self.place).map_err(|failure| failure.error)
    }
}

fn directory_of(file: &Path) -> &Path {
    file.parent().expect("a file is in a directory")
}

/// Has `make` put a file under an unused name beside `place`.
fn name_beside<T>(place: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, TempPath)> {
    Ok(tempfile::Builder::new().prefix(".kerf-").make_in(directory_of(place), make)?.into_parts())
}
