//! The system calls that the view answers: their arguments decoded and their results written back.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW};
use rustix::fs::{Access, FileType, OFlags, RenameFlags};
use rustix::io::{Errno, Result};
use syscalls::Sysno;

use super::changes::{self, FileChanges};
use super::descriptors::{Descriptors, node_status};
use super::edits::TIME_OF_CHANGES;
use super::process::{Memory, Process};
use super::tree::{Entry, Found, NodeId, ROOT, Tree};
use crate::engine::seccomp::{Answer, Reply, Request};

const DONE: Reply = Reply::Value(0);

/// How a call names a file.
#[derive(Clone, Copy)]
struct Name {
    /// The descriptor of the folder from which a relative path starts.
    from: i32,
    /// The address of the path; `None` means the descriptor `from` itself.
    path: Option<u64>,
    /// `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    flags: i32,
}

fn path(address: u64) -> Name {
    at(AT_FDCWD as u64, address)
}

fn at(from: u64, address: u64) -> Name {
    Name { from: from as i32, path: Some(address), flags: 0 }
}

fn descriptor(number: u64) -> Name {
    Name { from: number as i32, path: None, flags: 0 }
}

impl Name {
    fn with(self, flags: u64) -> Self {
        Self { flags: self.flags | flags as i32, ..self }
    }

    fn unfollowed(self) -> Self {
        self.with(AT_SYMLINK_NOFOLLOW as u64)
    }
}

/// An existing file.
enum Target {
    Node(NodeId),
    Descriptor(i32),
}

/// How a call gives the fractions of its two times.
#[derive(Clone, Copy)]
enum Fractions {
    Absent,
    Microseconds,
    Nanoseconds,
}

pub struct View<'a> {
    tree: Tree<'a>,
    descriptors: Descriptors,
    memory: Memory,
    refused: BTreeSet<String>,
}

impl<'a> View<'a> {
    pub fn new(store: PathBuf, process: &'a Process) -> Result<Self> {
        let (tree, memory) = (Tree::new(store, process)?, process.memory()?);
        Ok(Self { tree, descriptors: Descriptors::default(), memory, refused: BTreeSet::new() })
    }

    pub fn changes(mut self) -> io::Result<FileChanges> {
        let consulted = std::mem::take(&mut self.tree.consulted);
        Ok(FileChanges { paths: changes::list(&mut self.tree)?, refused_calls: self.refused, consulted })
    }

    pub fn perform(&mut self, request: &Request) -> Answer {
        let call = Sysno::new(request.number as usize).map_or("unknown", |call| call.name());
        let reply = self.dispatch(call, request.args);
        Answer { reply, replacements: std::mem::take(&mut self.descriptors.replacements) }
    }

    /// Calls go by name, because each architecture has only some of them.
    fn dispatch(&mut self, call: &str, [a, b, c, d, e, _]: [u64; 6]) -> Result<Reply> {
        match call {
            "open" => self.open(path(a), b, c),
            "openat" => self.open(at(a, b), c, d),
            "creat" => self.open(path(a), (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64, b),
            "truncate" => self.truncate(path(a), b),
            "getdents64" => self.read_folder(a, b, c),

            "stat" => self.stat(path(a), b),
            "lstat" => self.stat(path(a).unfollowed(), b),
            "fstat" => self.stat(descriptor(a), b),
            "newfstatat" | "fstatat" => self.stat(at(a, b).with(d), c),
            "statfs" => self.statfs(path(a), b),
            "access" => self.access(path(a), b),
            "faccessat" => self.access(at(a, b), c),
            "faccessat2" => self.access(at(a, b).with(d), c),
            "readlink" => self.readlink(path(a), b, c),
            "readlinkat" => self.readlink(at(a, b), c, d),

            "getcwd" => self.getcwd(a, b),
            "chdir" => self.chdir(path(a)),
            "fchdir" => self.chdir(descriptor(a)),

            "mkdir" => self.mkdir(path(a), b),
            "mkdirat" => self.mkdir(at(a, b), c),
            "unlink" => self.remove(path(a), false),
            "rmdir" => self.remove(path(a), true),
            "unlinkat" => self.remove(at(a, b), c as i32 & AT_REMOVEDIR != 0),
            "rename" => self.rename(path(a), path(b), 0),
            "renameat" => self.rename(at(a, b), at(c, d), 0),
            "renameat2" => self.rename(at(a, b), at(c, d), e),
            "link" => self.link(path(a).unfollowed(), path(b)),
            "linkat" if e as i32 & AT_SYMLINK_FOLLOW != 0 => self.link(at(a, b).with(e), at(c, d)),
            "linkat" => self.link(at(a, b).with(e).unfollowed(), at(c, d)),
            "symlink" => self.symlink(a, path(b)),
            "symlinkat" => self.symlink(a, at(b, c)),

            "chmod" => self.chmod(path(a), b),
            "fchmod" => self.chmod(descriptor(a), b),
            "fchmodat" => self.chmod(at(a, b), c),
            "fchmodat2" => self.chmod(at(a, b).with(d), c),
            "chown" => self.chown(path(a), b, c),
            "lchown" => self.chown(path(a).unfollowed(), b, c),
            "fchown" => self.chown(descriptor(a), b, c),
            "fchownat" => self.chown(at(a, b).with(e), c, d),
            "utime" => self.set_times(path(a), b, Fractions::Absent),
            "utimes" => self.set_times(path(a), b, Fractions::Microseconds),
            "futimesat" => self.set_times(at(a, b), c, Fractions::Microseconds),
            "utimensat" if b == 0 => self.set_times(descriptor(a), c, Fractions::Nanoseconds),
            "utimensat" => self.set_times(at(a, b).with(d), c, Fractions::Nanoseconds),

            // Terminal requests are harmless; others can change a file that is open only for reading.
            "ioctl" if (b >> 8) as u8 == b'T' => Ok(Reply::Proceed),
            "ioctl" => Err(Errno::NOTTY),
            "clone" if a as i32 & libc::CLONE_THREAD != 0 => Ok(Reply::Proceed),
            // Binding a Unix socket makes a file.
            "bind" if self.memory.bytes(b).map(u16::from_ne_bytes)? != libc::AF_UNIX as u16 => {
                Ok(Reply::Proceed)
            }
            // Callers expect these to be missing on some systems, and use an older call or do without.
            "statx" | "openat2" | "clone3" => Err(Errno::NOSYS),
            _ if call.contains("getxattr") || call.contains("listxattr") => Err(Errno::NOTSUP),
            _ => {
                self.refused.insert(call.into());
                Err(Errno::NOSYS)
            }
        }
    }

    fn find(&mut self, name: Name) -> Result<Found> {
        let path = match name.path {
            Some(address) if address != 0 || name.flags & AT_EMPTY_PATH == 0 => self.memory.path(address)?,
            _ => PathBuf::new(),
        };
        let is_empty = path.as_os_str().is_empty();
        if name.path.is_none() || (is_empty && name.flags & AT_EMPTY_PATH != 0) {
            return match name.from {
                AT_FDCWD => self.tree.resolve(self.tree.working_folder, Path::new("."), true),
                number => Ok(Found::Descriptor(number)),
            };
        }
        let start = match name.from {
            _ if path.is_absolute() => ROOT,
            AT_FDCWD => self.tree.working_folder,
            number => self.descriptors.node(&self.tree, number)?.ok_or(Errno::NOTDIR)?,
        };
        self.tree.resolve(start, &path, name.flags & AT_SYMLINK_NOFOLLOW == 0)
    }

    /// Like `find`, for the calls in which a final slash makes a link be followed after all.
    fn look_up(&mut self, name: Name) -> Result<Found> {
        match self.find(name)? {
            Found::Entry(entry) if entry.must_be_folder => self.find(Name { flags: 0, ..name }),
            found => Ok(found),
        }
    }

    /// The name that a call makes, moves or removes.
    fn entry(&mut self, name: Name) -> Result<Entry> {
        match self.find(name.unfollowed())? {
            Found::Entry(entry) => Ok(entry),
            Found::Descriptor(_) => Err(Errno::PERM),
        }
    }

    fn target(&mut self, name: Name) -> Result<Target> {
        match self.look_up(name)? {
            Found::Entry(entry) => self.tree.existing(&entry).map(Target::Node),
            Found::Descriptor(number) => Ok(Target::Descriptor(number)),
        }
    }

    /// The node that `name` leads to, or `None` for a stream that the program inherited.
    fn node(&mut self, name: Name) -> Result<Option<NodeId>> {
        match self.target(name)? {
            Target::Node(node) => Ok(Some(node)),
            Target::Descriptor(number) => self.descriptors.node(&self.tree, number),
        }
    }

    /// Changes the attributes of a node. Those of an inherited stream stay as they are.
    fn edit(&mut self, name: Name, edit: impl FnOnce(&mut Tree, NodeId) -> Result<()>) -> Result<Reply> {
        self.node(name)?.map_or(Ok(()), |node| edit(&mut self.tree, node)).and(Ok(DONE))
    }

    fn open(&mut self, name: Name, flags: u64, mode: u64) -> Result<Reply> {
        let flags = OFlags::from_bits_retain(flags as u32);
        // Not every file system has nameless files, so callers fall back on a name that they remove.
        if flags.contains(OFlags::TMPFILE) {
            return Err(Errno::NOTSUP);
        }
        let create = flags.contains(OFlags::CREATE);
        let exclusive = create && flags.contains(OFlags::EXCL);
        let name = if exclusive || flags.contains(OFlags::NOFOLLOW) { name.unfollowed() } else { name };
        let file = match if create { self.find(name)? } else { self.look_up(name)? } {
            Found::Descriptor(number) => self.descriptors.reopen(&mut self.tree, number, flags)?,
            Found::Entry(entry) if create && entry.must_be_folder && !entry.is_dots() => {
                return Err(Errno::ISDIR);
            }
            Found::Entry(entry) if exclusive || (create && entry.node.is_none()) => {
                let node = self.tree.create(&entry, FileType::RegularFile, mode as u32)?;
                self.descriptors.open_regular(&mut self.tree, node, flags)?
            }
            Found::Entry(entry) => {
                let node = self.tree.existing(&entry)?;
                self.descriptors.open(&mut self.tree, node, flags)?
            }
        };
        Ok(Reply::Descriptor { file, close_on_exec: flags.contains(OFlags::CLOEXEC) })
    }

    fn truncate(&mut self, name: Name, length: u64) -> Result<Reply> {
        let node = self.node(name)?.ok_or(Errno::INVAL)?;
        if !matches!(self.tree[node].kind(), FileType::RegularFile | FileType::Directory) {
            return Err(Errno::INVAL);
        }
        let file = self.descriptors.open(&mut self.tree, node, OFlags::WRONLY)?;
        rustix::fs::ftruncate(file, length).and(Ok(DONE))
    }

    fn read_folder(&mut self, number: u64, buffer: u64, room: u64) -> Result<Reply> {
        let records = self.descriptors.read_folder(&mut self.tree, number as i32, room as u32 as usize)?;
        self.give(buffer, &records)
    }

    /// Fills the program's buffer, for a call that returns the number of bytes.
    fn give(&self, buffer: u64, bytes: &[u8]) -> Result<Reply> {
        self.memory.write(buffer, bytes).and(Ok(Reply::Value(bytes.len() as u64)))
    }

    fn stat(&mut self, name: Name, buffer: u64) -> Result<Reply> {
        let status = match self.target(name)? {
            Target::Node(node) => {
                self.tree.consult(node, |seen| seen.status = true);
                node_status(&self.tree, node)?
            }
            Target::Descriptor(number) => self.descriptors.status(&self.tree, number)?,
        };
        self.memory.write(buffer, &status).and(Ok(DONE))
    }

    fn statfs(&mut self, name: Name, buffer: u64) -> Result<Reply> {
        let origin = self.node(name)?.and_then(|node| self.tree[node].origin.as_ref());
        let status = rustix::fs::statfs(origin.unwrap_or(&self.tree.store))?;
        self.memory.write(buffer, &status).and(Ok(DONE))
    }

    fn access(&mut self, name: Name, access: u64) -> Result<Reply> {
        let access = Access::from_bits_retain(access as u32);
        self.node(name)?.map_or(Ok(()), |node| self.tree.check_access(node, access)).and(Ok(DONE))
    }

    fn readlink(&mut self, name: Name, buffer: u64, room: u64) -> Result<Reply> {
        let Found::Entry(entry) = self.look_up(name.unfollowed())? else { return Err(Errno::INVAL) };
        let link = self.tree.existing(&entry)?;
        let number = self.tree.descriptor_named(entry.folder, &entry.name);
        let target = match number.and_then(|number| self.descriptors.node(&self.tree, number).ok()?) {
            Some(node) => self.tree.path(node),
            None => self.tree.link_target(link).ok_or(Errno::INVAL)?,
        };
        let target = target.as_os_str().as_bytes();
        self.give(buffer, &target[..target.len().min(room as usize)])
    }

    fn getcwd(&mut self, buffer: u64, room: u64) -> Result<Reply> {
        let folder = self.tree.working_folder;
        if self.tree[folder].status.st_nlink == 0 {
            return Err(Errno::NOENT);
        }
        let path = [self.tree.path(folder).as_os_str().as_bytes(), b"\0"].concat();
        if path.len() as u64 > room { Err(Errno::RANGE) } else { self.give(buffer, &path) }
    }

    fn chdir(&mut self, name: Name) -> Result<Reply> {
        let folder = self.node(name)?.filter(|&node| self.tree[node].is_folder()).ok_or(Errno::NOTDIR)?;
        self.tree.check_access(folder, Access::EXEC_OK)?;
        self.tree.working_folder = folder;
        Ok(DONE)
    }

    fn mkdir(&mut self, name: Name, mode: u64) -> Result<Reply> {
        let entry = self.entry(name)?;
        self.tree.create(&entry, FileType::Directory, mode as u32).and(Ok(DONE))
    }

    fn remove(&mut self, name: Name, as_folder: bool) -> Result<Reply> {
        let entry = self.entry(name)?;
        self.tree.remove(&entry, as_folder).and(Ok(DONE))
    }

    fn rename(&mut self, from: Name, to: Name, flags: u64) -> Result<Reply> {
        let (from, to) = (self.entry(from)?, self.entry(to)?);
        self.tree.rename(&from, &to, RenameFlags::from_bits_retain(flags as u32)).and(Ok(DONE))
    }

    fn link(&mut self, from: Name, to: Name) -> Result<Reply> {
        let (node, entry) = (self.node(from)?.ok_or(Errno::XDEV)?, self.entry(to)?);
        self.tree.link(node, &entry).and(Ok(DONE))
    }

    fn symlink(&mut self, target: u64, name: Name) -> Result<Reply> {
        let target = Some(self.memory.path(target)?)
            .filter(|path| !path.as_os_str().is_empty())
            .ok_or(Errno::NOENT)?;
        let entry = self.entry(name)?;
        self.tree.symlink(target, &entry).and(Ok(DONE))
    }

    fn chmod(&mut self, name: Name, mode: u64) -> Result<Reply> {
        self.edit(name, |tree, node| tree.set_mode(node, mode as u32))
    }

    fn chown(&mut self, name: Name, user: u64, group: u64) -> Result<Reply> {
        self.edit(name, |tree, node| tree.set_owner(node, user as u32, group as u32))
    }

    fn set_times(&mut self, name: Name, address: u64, fractions: Fractions) -> Result<Reply> {
        let time = |index: u64| {
            let word = |index| self.memory.word(address, index);
            Ok(match fractions {
                _ if address == 0 => Some((TIME_OF_CHANGES, 0)),
                Fractions::Absent => Some((word(index)?, 0)),
                Fractions::Microseconds => {
                    Some((word(2 * index)?, word(2 * index + 1)?.saturating_mul(1000)))
                }
                Fractions::Nanoseconds => match word(2 * index + 1)? {
                    libc::UTIME_OMIT => None,
                    libc::UTIME_NOW => Some((TIME_OF_CHANGES, 0)),
                    nanoseconds => Some((word(2 * index)?, nanoseconds)),
                },
            })
        };
        let times = [time(0)?, time(1)?];
        self.edit(name, |tree, node| tree.set_times(node, times))
    }
}
