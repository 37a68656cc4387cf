//! The names that the program sees: a tree in memory, filled in from the real file system as far as
//! the program looks. Nothing here changes a file.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::ops::{Index, IndexMut};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, CWD, FileType, Stat};
use rustix::io::{Errno, Result};

use super::consulted::{Consultation, Consulted, Version};
use super::process::Process;
use crate::engine::seccomp::errno;

/// Linux's limits.
const MOST_LINKS_FOLLOWED: u32 = 40;
const LONGEST_NAME: usize = 255;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NodeId(usize);

pub const ROOT: NodeId = NodeId(0);

/// A real file's device and inode.
pub type Identity = (u64, u64);

pub fn identity(status: &Stat) -> Identity {
    (status.st_dev, status.st_ino)
}

pub struct Node {
    /// What `stat` gives, apart from the size of a file that has a copy.
    pub status: Stat,
    /// Where the node lies in the real file system, unless the program made it.
    pub origin: Option<PathBuf>,
    /// The private contents of a regular file that was opened for writing.
    pub copy: Option<PathBuf>,
    /// Whether the program set the mode, so that the real file's permissions no longer apply.
    pub mode_set: bool,
    /// Where a symbolic link points.
    pub target: Option<PathBuf>,
    /// The names in a folder that were looked up or changed. `None` hides a real entry.
    pub entries: BTreeMap<OsString, Option<NodeId>>,
    /// The folder that holds the node and its name there; for a hard link, the latest such pair.
    pub place: (NodeId, OsString),
}

impl Node {
    pub fn new(mut status: Stat, origin: Option<PathBuf>, place: (NodeId, OsString)) -> Self {
        // Zero means removed here, but some network file systems report it for everything.
        status.st_nlink = status.st_nlink.max(1);
        let mode_set = origin.is_none();
        Self { status, origin, copy: None, mode_set, target: None, entries: BTreeMap::new(), place }
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.status.st_mode)
    }

    pub fn is_folder(&self) -> bool {
        self.kind() == FileType::Directory
    }

    /// The real file that holds the node's bytes.
    pub fn contents(&self) -> Option<&Path> {
        self.copy.as_deref().or(self.origin.as_deref())
    }
}

/// What a path leads to.
pub enum Found {
    /// The name `name` in `folder`, which may be free. The path `/` gives the name `.`.
    Entry(Entry),
    /// One of the program's descriptors, by a name such as /dev/stdout.
    Descriptor(i32),
}

pub struct Entry {
    pub folder: NodeId,
    pub name: OsString,
    pub node: Option<NodeId>,
    /// The path ended in a slash.
    pub must_be_folder: bool,
}

impl Entry {
    pub fn is_dots(&self) -> bool {
        self.name == "." || self.name == ".."
    }
}

pub struct Tree<'a> {
    nodes: Vec<Node>,
    /// The real files that have several names, which must share one node.
    hard_links: HashMap<Identity, NodeId>,
    pub working_folder: NodeId,
    pub process: &'a Process,
    /// The folder that holds the copies.
    pub store: PathBuf,
    /// How many nodes the program has made.
    pub made: u64,
    pub consulted: Consulted,
}

impl<'a> Tree<'a> {
    pub fn new(store: PathBuf, process: &'a Process) -> Result<Self> {
        let root = Node::new(rustix::fs::stat("/")?, Some("/".into()), (ROOT, OsString::new()));
        let mut tree = Self {
            nodes: vec![root],
            hard_links: HashMap::new(),
            working_folder: ROOT,
            process,
            store,
            made: 0,
            consulted: Consulted::new(),
        };
        for name in fs::read_link(process.folder().join("cwd")).map_err(errno)?.iter().skip(1) {
            tree.working_folder = tree.child(tree.working_folder, name)?.ok_or(Errno::NOENT)?;
        }
        Ok(tree)
    }

    pub fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() - 1)
    }

    /// Notes what the program learns of the real file behind `node`, unless it has a copy by now.
    pub fn consult(&mut self, node: NodeId, note: impl FnOnce(&mut Consultation)) {
        if let Node { origin: Some(origin), copy: None, .. } = &self.nodes[node.0] {
            note(self.consulted.entry(origin.clone()).or_default());
        }
    }

    /// Where the private contents of `node` are kept, once it has any.
    pub fn copy_path(&self, node: NodeId) -> PathBuf {
        self.store.join(node.0.to_string())
    }

    /// Follows `path` from the folder `start` as the kernel would. `follow` says whether a symbolic
    /// link in the last place is followed.
    pub fn resolve(&mut self, start: NodeId, path: &Path, follow: bool) -> Result<Found> {
        self.walk(start, path, follow, &mut 0)
    }

    fn walk(&mut self, start: NodeId, path: &Path, follow: bool, links: &mut u32) -> Result<Found> {
        let bytes = path.as_os_str().as_bytes();
        if bytes.is_empty() {
            return Err(Errno::NOENT);
        }
        let mut names: Vec<_> = bytes.split(|&byte| byte == b'/').filter(|name| !name.is_empty()).collect();
        let last = names.pop().unwrap_or(b".");
        let mut folder = if path.is_absolute() { ROOT } else { start };
        for name in names {
            folder = match self.step(folder, OsStr::from_bytes(name), true, links)? {
                Found::Entry(entry) => entry.node.ok_or(Errno::NOENT)?,
                Found::Descriptor(_) => return Err(Errno::NOTDIR),
            };
        }
        let mut found = self.step(folder, OsStr::from_bytes(last), follow, links)?;
        if let Found::Entry(entry) = &mut found {
            entry.must_be_folder |= bytes.ends_with(b"/");
        }
        Ok(found)
    }

    fn step(&mut self, folder: NodeId, name: &OsStr, follow: bool, links: &mut u32) -> Result<Found> {
        if !self[folder].is_folder() {
            return Err(Errno::NOTDIR);
        }
        // The real lookup checks the permissions of the other folders.
        if self[folder].mode_set {
            self.check_access(folder, Access::EXEC_OK)?;
        }
        if follow && let Some(number) = self.descriptor_named(folder, name) {
            return Ok(Found::Descriptor(number));
        }
        let node = self.child(folder, name)?;
        if follow && let Some(target) = node.and_then(|node| self.link_target(node)) {
            *links += 1;
            return if *links > MOST_LINKS_FOLLOWED {
                Err(Errno::LOOP)
            } else {
                self.walk(folder, &target, true, links)
            };
        }
        Ok(Found::Entry(Entry { folder, name: name.into(), node, must_be_folder: false }))
    }

    /// The descriptor that `name` stands for, when `folder` is the program's own /proc/PID/fd.
    pub fn descriptor_named(&self, folder: NodeId, name: &OsStr) -> Option<i32> {
        let number = name.to_str()?.parse().ok()?;
        (self[folder].origin.as_deref() == self.process.descriptor_path(number).parent()).then_some(number)
    }

    /// Where a symbolic link points. Those in /proc that depend on who asks are answered for the program.
    pub fn link_target(&self, node: NodeId) -> Option<PathBuf> {
        let target = self[node].target.as_ref()?;
        match self[node].origin.as_deref() {
            Some(origin) if origin == "/proc/self" || origin == "/proc/thread-self" => {
                Some(self.process.pid().to_string().into())
            }
            Some(origin) if origin == self.process.folder().join("cwd") => {
                Some(self.path(self.working_folder))
            }
            _ => Some(target.clone()),
        }
    }

    pub fn child(&mut self, folder: NodeId, name: &OsStr) -> Result<Option<NodeId>> {
        match name.as_bytes() {
            b"." => return Ok(Some(folder)),
            b".." => return Ok(Some(self[folder].place.0)),
            name if name.len() > LONGEST_NAME => return Err(Errno::NAMETOOLONG),
            _ => {}
        }
        if let Some(&known) = self[folder].entries.get(name) {
            return Ok(known);
        }
        let Some(origin) = self[folder].origin.as_ref().map(|origin| origin.join(name)) else {
            return Ok(None);
        };
        let status = rustix::fs::lstat(&origin);
        let version = status.as_ref().ok().map(Version::of);
        self.consulted.entry(origin.clone()).or_insert(Consultation { version, ..Consultation::default() });
        let status = match status {
            Err(Errno::NOENT) => return Ok(None),
            status => status?,
        };
        let node = match self.hard_links.get(&identity(&status)) {
            Some(&node) => node,
            None => {
                let mut node = Node::new(status, Some(origin.clone()), (folder, name.into()));
                if node.kind() == FileType::Symlink {
                    node.target = Some(fs::read_link(origin).map_err(errno)?);
                }
                self.add(node)
            }
        };
        if status.st_nlink > 1 && !self[node].is_folder() {
            self.hard_links.insert(identity(&status), node);
        }
        self[folder].entries.insert(name.into(), Some(node));
        Ok(Some(node))
    }

    /// Everything in `folder`, sorted by name, so that a listing does not depend on the file system.
    pub fn list(&mut self, folder: NodeId) -> Result<Vec<(OsString, NodeId)>> {
        self.consult(folder, |seen| seen.contents = true);
        if let Some(origin) = &self[folder].origin {
            for entry in fs::read_dir(origin).map_err(errno)? {
                self.child(folder, &entry.map_err(errno)?.file_name())?;
            }
        }
        Ok(self[folder].entries.iter().filter_map(|(name, &node)| Some((name.clone(), node?))).collect())
    }

    pub fn path(&self, mut node: NodeId) -> PathBuf {
        let mut names = Vec::new();
        while node != ROOT {
            names.push(self[node].place.1.as_os_str());
            node = self[node].place.0;
        }
        names.into_iter().chain([OsStr::new("/")]).rev().collect()
    }

    pub fn check_access(&self, node: NodeId, access: Access) -> Result<()> {
        let node = &self[node];
        if let (Some(origin), false) = (&node.origin, node.mode_set) {
            let is_link = node.kind() == FileType::Symlink;
            return if is_link {
                Ok(())
            } else {
                rustix::fs::accessat(CWD, origin, access, AtFlags::empty())
            };
        }
        // Only the owner or root can have set the mode.
        let mode = node.status.st_mode;
        let granted = if rustix::process::geteuid().is_root() {
            0o6 | u32::from(node.is_folder() || mode & 0o111 != 0)
        } else {
            mode >> 6
        };
        if access.bits() & !granted == 0 { Ok(()) } else { Err(Errno::ACCESS) }
    }
}

impl Index<NodeId> for Tree<'_> {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node.0]
    }
}

impl IndexMut<NodeId> for Tree<'_> {
    fn index_mut(&mut self, node: NodeId) -> &mut Node {
        &mut self.nodes[node.0]
    }
}
