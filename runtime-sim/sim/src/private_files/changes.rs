//! What a run changed: the tree as the program left it, held against the real file system.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::consulted::Consulted;
use super::edits::PERMISSIONS;
use super::tree::{NodeId, ROOT, Tree, identity};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileChanges {
    /// The net change at each absolute path. A file that was made and removed again is not listed.
    pub paths: BTreeMap<PathBuf, Change>,
    /// The system calls that the view does not model, and which therefore failed.
    pub refused_calls: BTreeSet<String>,
    pub consulted: Consulted,
}

/// What a path held when the program ended. Owners and times are not recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// A file that was opened for writing, moved, linked or given a mode. Its bytes are at `contents`.
    File {
        contents: PathBuf,
        mode: u32,
    },
    Folder {
        mode: u32,
    },
    Link {
        target: PathBuf,
    },
    /// A device, pipe or socket that was moved here or given a mode.
    Special {
        mode: u32,
    },
    /// The path is gone, with everything below it.
    Deleted,
}

pub fn list(tree: &mut Tree) -> io::Result<BTreeMap<PathBuf, Change>> {
    let mut changes = BTreeMap::new();
    // Each path comes with its node, and with whether its parent is a folder in reality too.
    let mut pending = vec![(PathBuf::from("/"), Some(ROOT), true)];
    while let Some((path, node, may_be_real)) = pending.pop() {
        let real = may_be_real.then(|| fs::symlink_metadata(&path).ok()).flatten();
        let Some(node) = node else {
            changes.extend(real.map(|_| (path, Change::Deleted)));
            continue;
        };
        let in_place = is_in_place(tree, node, &path, real.as_ref());
        if tree[node].is_folder() {
            let was_folder = in_place || real.is_some_and(|real| real.is_dir());
            let mut entries = BTreeMap::new();
            if !in_place {
                // Whatever was here is gone, and whatever the folder brought along is new.
                if was_folder {
                    for entry in fs::read_dir(&path)? {
                        entries.insert(entry?.file_name(), None);
                    }
                }
                tree.list(node)?;
            }
            entries.extend(tree[node].entries.clone());
            pending.extend(entries.into_iter().map(|(name, child)| (path.join(name), child, was_folder)));
        }
        if !in_place || tree[node].mode_set || tree[node].copy.is_some() {
            changes.insert(path, describe(tree, node));
        }
    }
    Ok(changes)
}

/// Whether `node` is the real file at `path`, under the name by which it was found or another hard link.
fn is_in_place(tree: &Tree, node: NodeId, path: &Path, real: Option<&fs::Metadata>) -> bool {
    let node = &tree[node];
    let same_inode = |real: &fs::Metadata| (real.dev(), real.ino()) == identity(&node.status);
    node.origin.as_deref() == Some(path) || real.is_some_and(same_inode)
}

fn describe(tree: &Tree, node: NodeId) -> Change {
    let node = &tree[node];
    let mode = node.status.st_mode & PERMISSIONS;
    match (node.kind(), node.contents(), &node.target) {
        (FileType::Directory, ..) => Change::Folder { mode },
        (FileType::RegularFile, Some(contents), _) => Change::File { contents: contents.into(), mode },
        (.., Some(target)) => Change::Link { target: target.clone() },
        _ => Change::Special { mode },
    }
}
