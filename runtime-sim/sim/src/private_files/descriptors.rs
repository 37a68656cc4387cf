//! The program's descriptors: opening the nodes of the tree, and finding the node behind a descriptor.
//!
//! The program gets real descriptors, so reading, writing and mapping run at full speed. This is
//! the only place that opens a file for it, and it asks for write access only to a private copy, a
//! character device, a pipe, or a stream that the program could write already.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, FileType, Mode, OFlags, SeekFrom, Stat};
use rustix::io::{Errno, Result};

use super::tree::{Identity, NodeId, Tree, identity};
use crate::engine::seccomp::{Replacement, errno};

/// Closing a descriptor is not reported, so the stand-ins still in use are counted after this many opens.
const STAND_INS_BETWEEN_SWEEPS: u64 = 64;

/// What the program holds in place of a folder of the tree, or of any node opened with `O_PATH`: an
/// empty folder of its own. The parent shares the descriptor, whose position counts the entries read.
struct StandIn {
    path: PathBuf,
    shared: OwnedFd,
    listing: Vec<(OsString, NodeId)>,
}

#[derive(Default)]
pub struct Descriptors {
    /// The node behind each real file that the program was given.
    nodes: HashMap<Identity, NodeId>,
    stand_ins: HashMap<Identity, StandIn>,
    stand_ins_made: u64,
    /// Changes to the program's descriptors that go with the answer to the current call.
    pub replacements: Vec<Replacement>,
}

fn writes(flags: OFlags) -> bool {
    flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC)
}

/// Opens with those of the program's flags that concern the descriptor rather than the lookup.
fn open_real(path: &Path, flags: OFlags) -> Result<OwnedFd> {
    let kept = OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC | OFlags::APPEND | OFlags::NONBLOCK;
    rustix::fs::open(path, (flags & kept) | OFlags::CLOEXEC | OFlags::NOCTTY, Mode::empty())
}

impl Descriptors {
    /// The node behind a descriptor, or `None` for one that the view did not open.
    pub fn node(&self, tree: &Tree, number: i32) -> Result<Option<NodeId>> {
        Ok(self.nodes.get(&identity(&tree.process.descriptor_status(number)?)).copied())
    }

    /// Opens a node that exists, if its kind and permissions allow it.
    pub fn open(&mut self, tree: &mut Tree, node: NodeId, flags: OFlags) -> Result<OwnedFd> {
        match tree[node].kind() {
            FileType::Directory if flags.contains(OFlags::PATH) => return self.stand_in(tree, node),
            FileType::Directory if writes(flags) || flags.contains(OFlags::CREATE) => {
                return Err(Errno::ISDIR);
            }
            FileType::Directory => {}
            _ if flags.contains(OFlags::DIRECTORY) => return Err(Errno::NOTDIR),
            _ if flags.contains(OFlags::PATH) => return self.stand_in(tree, node),
            FileType::Symlink => return Err(Errno::LOOP),
            _ => {}
        }
        let mut access = Access::empty();
        access.set(Access::READ_OK, !flags.contains(OFlags::WRONLY));
        access.set(Access::WRITE_OK, writes(flags));
        tree.check_access(node, access)?;
        match tree[node].kind() {
            FileType::Directory => self.stand_in(tree, node),
            FileType::RegularFile => self.open_regular(tree, node, flags),
            FileType::BlockDevice if writes(flags) => Err(Errno::ROFS),
            _ => self.open_contents(tree, node, flags),
        }
    }

    /// Opens a regular file whatever its permissions, as its creator may.
    pub fn open_regular(&mut self, tree: &mut Tree, node: NodeId, flags: OFlags) -> Result<OwnedFd> {
        if writes(flags) || tree[node].contents().is_none() {
            let was_real = tree[node].copy.is_none() && tree[node].origin.is_some();
            let copy = tree.make_private(node, !flags.contains(OFlags::TRUNC))?;
            if was_real {
                self.move_readers(tree, node, &copy)?;
            }
        }
        self.open_contents(tree, node, flags)
    }

    fn open_contents(&mut self, tree: &mut Tree, node: NodeId, flags: OFlags) -> Result<OwnedFd> {
        tree.consult(node, |seen| seen.contents = true);
        let file = open_real(tree[node].contents().ok_or(Errno::NXIO)?, flags)?;
        self.nodes.insert(identity(&rustix::fs::fstat(&file)?), node);
        Ok(file)
    }

    /// Points the descriptors that read the real file at its new copy, so that they see what is written.
    fn move_readers(&mut self, tree: &Tree, node: NodeId, copy: &Path) -> Result<()> {
        let real = identity(&tree[node].status);
        if !self.nodes.contains_key(&real) {
            return Ok(());
        }
        for number in tree.process.descriptors()? {
            let flags = tree.process.descriptor_flags(number)?;
            if identity(&tree.process.descriptor_status(number)?) == real && !writes(flags) {
                let file = open_real(copy, flags)?;
                rustix::fs::seek(&file, SeekFrom::Start(tree.process.descriptor_position(number)?))?;
                self.replacements.push(Replacement {
                    number,
                    file,
                    close_on_exec: flags.contains(OFlags::CLOEXEC),
                });
            }
        }
        Ok(())
    }

    /// Opens a descriptor again, by a name such as /dev/stdout.
    pub fn reopen(&mut self, tree: &mut Tree, number: i32, flags: OFlags) -> Result<OwnedFd> {
        let path = tree.process.descriptor_path(number);
        let status = tree.process.descriptor_status(number).map_err(|_| Errno::NOENT)?;
        match self.nodes.get(&identity(&status)) {
            // A copy that lost its last name can be reached only through the descriptor.
            Some(&node) if tree[node].copy.is_some() && tree[node].status.st_nlink == 0 => {
                open_real(&path, flags)
            }
            Some(&node) => self.open(tree, node, flags),
            None if !writes(flags) => open_real(&path, flags),
            None if !writes(tree.process.descriptor_flags(number)?) => Err(Errno::ACCESS),
            // An inherited stream acts like a pipe even if it is a file: what was written stays.
            None => open_real(&path, (flags - OFlags::TRUNC) | OFlags::APPEND),
        }
    }

    /// What `fstat` gives.
    pub fn status(&self, tree: &Tree, number: i32) -> Result<Stat> {
        let real = tree.process.descriptor_status(number)?;
        match self.nodes.get(&identity(&real)) {
            Some(&node) if self.stand_ins.contains_key(&identity(&real)) => node_status(tree, node),
            Some(&node) => Ok(with_size(tree[node].status, real.st_size)),
            None => Ok(real),
        }
    }

    fn stand_in(&mut self, tree: &Tree, node: NodeId) -> Result<OwnedFd> {
        self.stand_ins_made += 1;
        if self.stand_ins_made.is_multiple_of(STAND_INS_BETWEEN_SWEEPS) {
            self.sweep(tree)?;
        }
        let path = tree.store.join(format!("folder-{}", self.stand_ins_made));
        fs::create_dir(&path).map_err(errno)?;
        let shared = open_real(&path, OFlags::RDONLY)?;
        let file = shared.try_clone().map_err(errno)?;
        let key = identity(&rustix::fs::fstat(&shared)?);
        self.nodes.insert(key, node);
        self.stand_ins.insert(key, StandIn { path, shared, listing: Vec::new() });
        Ok(file)
    }

    fn sweep(&mut self, tree: &Tree) -> Result<()> {
        let numbers = tree.process.descriptors()?.into_iter();
        let open: Vec<_> =
            numbers.flat_map(|number| tree.process.descriptor_status(number)).map(|s| identity(&s)).collect();
        for (key, closed) in self.stand_ins.extract_if(|key, _| !open.contains(key)) {
            self.nodes.remove(&key);
            fs::remove_dir(closed.path).map_err(errno)?;
        }
        Ok(())
    }

    /// The next entries of a folder in the form of `getdents64`, as many as fit in `room` bytes.
    pub fn read_folder(&mut self, tree: &mut Tree, number: i32, room: usize) -> Result<Vec<u8>> {
        let key = identity(&tree.process.descriptor_status(number)?);
        let stand_in = self.stand_ins.get_mut(&key).ok_or(Errno::NOTDIR)?;
        let folder = Some(self.nodes[&key]).filter(|&node| tree[node].is_folder()).ok_or(Errno::NOTDIR)?;
        let mut position = rustix::fs::tell(&stand_in.shared)?;
        if position == 0 {
            stand_in.listing = vec![(".".into(), folder), ("..".into(), tree[folder].place.0)];
            stand_in.listing.extend(tree.list(folder)?);
        }
        let mut records = Vec::new();
        for (name, node) in stand_in.listing.iter().skip(position as usize) {
            let length = (std::mem::offset_of!(libc::dirent64, d_name) + name.len() + 1).next_multiple_of(8);
            let end = records.len() + length;
            match end > room {
                true if records.is_empty() => return Err(Errno::INVAL),
                true => break,
                false => position += 1,
            }
            let status = &tree[*node].status;
            records.extend(status.st_ino.to_ne_bytes());
            records.extend(position.to_ne_bytes());
            records.extend((length as u16).to_ne_bytes());
            // An entry's type is the type bits of its mode.
            records.push((status.st_mode >> 12) as u8);
            records.extend(name.as_bytes());
            records.resize(end, 0);
        }
        rustix::fs::seek(&stand_in.shared, SeekFrom::Start(position))?;
        Ok(records)
    }
}

/// What `stat` gives.
pub fn node_status(tree: &Tree, node: NodeId) -> Result<Stat> {
    let node = &tree[node];
    match &node.copy {
        Some(copy) => Ok(with_size(node.status, rustix::fs::stat(copy)?.st_size)),
        None => Ok(node.status),
    }
}

/// The blocks of a changed file follow from its size, whenever the file system allocates them.
fn with_size(mut status: Stat, size: i64) -> Stat {
    if status.st_size != size {
        (status.st_size, status.st_blocks) = (size, (size + 511) / 512);
    }
    status
}
