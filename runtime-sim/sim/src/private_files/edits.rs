//! Changes to the tree, with the checks and errors of the system calls that ask for them.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use rustix::fs::{Access, FileType, RenameFlags};
use rustix::io::{Errno, Result};

use super::tree::{Entry, Node, NodeId, ROOT, Tree};
use crate::engine::seccomp::errno;

/// The time of every change, in seconds since 1970: the start of 2030. The real clock would make
/// equal runs differ.
pub const TIME_OF_CHANGES: i64 = 1_893_456_000;

/// The inode numbers of new nodes count up from here, clear of those that file systems use.
const FIRST_NEW_INODE: u64 = 1 << 62;

pub const PERMISSIONS: u32 = 0o7777;

impl Tree<'_> {
    /// The node that `entry` names, which must exist.
    pub fn existing(&self, entry: &Entry) -> Result<NodeId> {
        let node = entry.node.ok_or(Errno::NOENT)?;
        if entry.must_be_folder && !self[node].is_folder() { Err(Errno::NOTDIR) } else { Ok(node) }
    }

    pub fn create(&mut self, entry: &Entry, kind: FileType, mode: u32) -> Result<NodeId> {
        let is_folder = kind == FileType::Directory;
        self.check_free(entry, is_folder)?;
        let umask = if kind == FileType::Symlink { 0 } else { self.process.umask()? };
        let mut status = self[entry.folder].status;
        status.st_ino = FIRST_NEW_INODE + self.made;
        status.st_mode = kind.as_raw_mode() | (mode & PERMISSIONS & !umask);
        status.st_nlink = if is_folder { 2 } else { 1 };
        status.st_uid = rustix::process::geteuid().as_raw();
        status.st_gid = rustix::process::getegid().as_raw();
        (status.st_size, status.st_blocks) = (0, 0);
        (status.st_atime, status.st_atime_nsec) = (TIME_OF_CHANGES, 0);
        self.made += 1;
        let node = self.add(Node::new(status, None, (entry.folder, entry.name.clone())));
        self.mark_modified(node);
        self.set_entry(entry, Some(node));
        Ok(node)
    }

    pub fn symlink(&mut self, target: PathBuf, entry: &Entry) -> Result<()> {
        let node = self.create(entry, FileType::Symlink, 0o777)?;
        self[node].status.st_size = target.as_os_str().len() as i64;
        self[node].target = Some(target);
        Ok(())
    }

    pub fn link(&mut self, node: NodeId, entry: &Entry) -> Result<()> {
        self.check_free(entry, false)?;
        self.check_same_device(self[node].place.0, entry.folder)?;
        if self[node].is_folder() {
            return Err(Errno::PERM);
        }
        if self[node].status.st_nlink == 0 {
            return Err(Errno::NOENT);
        }
        self[node].status.st_nlink += 1;
        self.set_entry(entry, Some(node));
        Ok(())
    }

    pub fn remove(&mut self, entry: &Entry, as_folder: bool) -> Result<()> {
        if entry.is_dots() {
            return Err(match (as_folder, entry.name == ".") {
                (false, _) => Errno::ISDIR,
                (true, true) => Errno::INVAL,
                (true, false) => Errno::NOTEMPTY,
            });
        }
        let node = self.existing(entry)?;
        self.check_changeable(entry.folder)?;
        self.check_removable(node, as_folder)?;
        self.set_entry(entry, None);
        self.release(node)
    }

    pub fn rename(&mut self, from: &Entry, to: &Entry, flags: RenameFlags) -> Result<()> {
        let exchange = flags == RenameFlags::EXCHANGE;
        if !(flags.is_empty() || exchange || flags == RenameFlags::NOREPLACE) {
            return Err(Errno::INVAL);
        }
        self.check_same_device(from.folder, to.folder)?;
        if from.is_dots() || to.is_dots() {
            return Err(Errno::BUSY);
        }
        let node = self.existing(from)?;
        let is_folder = self[node].is_folder();
        match to.node {
            Some(_) if flags == RenameFlags::NOREPLACE => return Err(Errno::EXIST),
            None if exchange => return Err(Errno::NOENT),
            _ if to.must_be_folder && !is_folder && !exchange => return Err(Errno::NOTDIR),
            _ if self.lies_within(to.folder, node) => return Err(Errno::INVAL),
            Some(other) if self.lies_within(from.folder, other) => {
                return Err(if exchange { Errno::INVAL } else { Errno::NOTEMPTY });
            }
            Some(other) if other == node => return Ok(()),
            _ => {}
        }
        self.check_changeable(from.folder)?;
        self.check_changeable(to.folder)?;
        if let Some(replaced) = to.node.filter(|_| !exchange) {
            self.check_removable(replaced, is_folder)?;
            self.release(replaced)?;
        }
        self.set_entry(from, to.node.filter(|_| exchange));
        self.set_entry(to, Some(node));
        Ok(())
    }

    /// Gives a regular file private contents, if it has none yet, and says where they are.
    pub fn make_private(&mut self, node: NodeId, keep_contents: bool) -> Result<PathBuf> {
        let copy = self.copy_path(node);
        self.consult(node, |seen| seen.contents |= keep_contents);
        if self[node].copy.is_none() {
            let mut file = File::create(&copy).map_err(errno)?;
            if let Some(origin) = self[node].origin.as_ref().filter(|_| keep_contents) {
                File::open(origin).and_then(|mut real| io::copy(&mut real, &mut file)).map_err(errno)?;
            }
            self[node].copy = Some(copy.clone());
        }
        self.mark_modified(node);
        Ok(copy)
    }

    pub fn set_mode(&mut self, node: NodeId, mode: u32) -> Result<()> {
        self.check_owned(node)?;
        let node = &mut self[node];
        node.status.st_mode = node.kind().as_raw_mode() | (mode & PERMISSIONS);
        node.mode_set = true;
        Ok(())
    }

    /// As in `chown`, an id of all ones stays as it is.
    pub fn set_owner(&mut self, node: NodeId, user: u32, group: u32) -> Result<()> {
        self.check_owned(node)?;
        let status = &mut self[node].status;
        let or_current = |id, current| if id == u32::MAX { current } else { id };
        let user = or_current(user, status.st_uid);
        if user != status.st_uid && !rustix::process::geteuid().is_root() {
            return Err(Errno::PERM);
        }
        (status.st_uid, status.st_gid) = (user, or_current(group, status.st_gid));
        Ok(())
    }

    /// Sets the times of access and of modification, each as seconds and nanoseconds.
    pub fn set_times(&mut self, node: NodeId, [accessed, modified]: [Option<(i64, i64)>; 2]) -> Result<()> {
        self.check_owned(node).or_else(|_| self.check_access(node, Access::WRITE_OK))?;
        let status = &mut self[node].status;
        if let Some((seconds, nanoseconds)) = accessed {
            (status.st_atime, status.st_atime_nsec) = (seconds, nanoseconds as _);
        }
        if let Some((seconds, nanoseconds)) = modified {
            (status.st_mtime, status.st_mtime_nsec) = (seconds, nanoseconds as _);
        }
        Ok(())
    }

    fn mark_modified(&mut self, node: NodeId) {
        let status = &mut self[node].status;
        (status.st_mtime, status.st_mtime_nsec) = (TIME_OF_CHANGES, 0);
        (status.st_ctime, status.st_ctime_nsec) = (TIME_OF_CHANGES, 0);
    }

    fn set_entry(&mut self, entry: &Entry, node: Option<NodeId>) {
        // A folder's link count tells `find` and its like how many folders it holds, unless it is 1.
        if [entry.node, node].into_iter().flatten().any(|node| self[node].is_folder()) {
            self[entry.folder].status.st_nlink = 1;
        }
        self[entry.folder].entries.insert(entry.name.clone(), node);
        self.mark_modified(entry.folder);
        if let Some(node) = node {
            self[node].place = (entry.folder, entry.name.clone());
        }
    }

    /// Counts one name less. The last takes the copy with it; open descriptors keep its bytes alive.
    fn release(&mut self, node: NodeId) -> Result<()> {
        let node = &mut self[node];
        node.status.st_nlink = if node.is_folder() { 0 } else { node.status.st_nlink.saturating_sub(1) };
        match &node.copy {
            Some(copy) if node.status.st_nlink == 0 => fs::remove_file(copy).map_err(errno),
            _ => Ok(()),
        }
    }

    fn lies_within(&self, mut folder: NodeId, outer: NodeId) -> bool {
        while folder != outer && folder != ROOT {
            folder = self[folder].place.0;
        }
        folder == outer
    }

    fn check_free(&self, entry: &Entry, for_folder: bool) -> Result<()> {
        match entry.node {
            Some(_) => Err(Errno::EXIST),
            None if entry.must_be_folder && !for_folder => Err(Errno::NOENT),
            None => self.check_changeable(entry.folder),
        }
    }

    fn check_changeable(&self, folder: NodeId) -> Result<()> {
        let removed = self[folder].status.st_nlink == 0;
        if removed {
            Err(Errno::NOENT)
        } else {
            self.check_access(folder, Access::WRITE_OK | Access::EXEC_OK)
        }
    }

    fn check_removable(&mut self, node: NodeId, as_folder: bool) -> Result<()> {
        match (self[node].is_folder(), as_folder) {
            (true, false) => Err(Errno::ISDIR),
            (false, true) => Err(Errno::NOTDIR),
            (true, true) if !self.list(node)?.is_empty() => Err(Errno::NOTEMPTY),
            _ => Ok(()),
        }
    }

    fn check_same_device(&self, folder: NodeId, other: NodeId) -> Result<()> {
        if self[folder].status.st_dev == self[other].status.st_dev { Ok(()) } else { Err(Errno::XDEV) }
    }

    fn check_owned(&self, node: NodeId) -> Result<()> {
        let user = rustix::process::geteuid();
        if user.is_root() || user.as_raw() == self[node].status.st_uid { Ok(()) } else { Err(Errno::PERM) }
    }
}
