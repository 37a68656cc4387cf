//! A private view of the files: the program sees the user's files and its own changes, and none
//! of its changes reaches the real file system.
//!
//! A seccomp filter in the program's process lets through the system calls that cannot change a
//! file except through a descriptor already open for writing. Every other call stops, and a thread
//! of the parent answers it from a tree of names kept in memory, or refuses it. This needs neither
//! privileges nor namespaces.
//!
//! Real files are safe because the parent opens them for reading only. A file opened for writing is
//! first copied into the view's folder, and all other changes (names, links, modes, times) exist in
//! the tree alone. Devices, pipes and the streams that the program inherits are not private.
//!
//! The view guards against accidents. It is no sandbox for hostile code. Its tests fork, so they are in
//! `engine::seccomp`.

mod calls;
mod changes;
mod consulted;
mod descriptors;
mod edits;
pub(crate) mod process;

mod tree;

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

pub use changes::{Change, FileChanges};
pub use consulted::{Consultation, Consulted, Version};

use crate::engine::seccomp::{Filter, Listener};
use calls::View;
use process::Process;

/// The view for one run. Make it before `fork`; the child then calls [`enter`](Self::enter) and the
/// parent [`serve`](Self::serve).
pub(crate) struct PrivateFiles {
    folder: PathBuf,
    filter: Filter,
    parent_end: UnixStream,
    child_end: UnixStream,
}

impl PrivateFiles {
    /// `folder` must exist and be empty. It receives the contents of the files that the program
    /// writes, so it must outlive the [`FileChanges`].
    pub fn new(folder: &Path) -> io::Result<Self> {
        let (parent_end, child_end) = UnixStream::pair()?;
        Ok(Self { folder: folder.canonicalize()?, filter: Filter::new(), parent_end, child_end })
    }

    /// Confines the calling thread to the view, for good.
    pub fn enter(self) -> io::Result<()> {
        self.filter.install(&self.child_end)
    }

    /// Starts answering the calls of the child `pid`, which must not have been waited for yet.
    pub fn serve(self, pid: i32) -> io::Result<Server> {
        let Self { folder, parent_end, .. } = self;
        let process = Process::open(pid)?;
        thread::Builder::new()
            .spawn(move || {
                let listener = Listener::receive(&parent_end, &process)?;
                // The view reads the process's state, which is there for certain only while it waits.
                let Some(first) = listener.next(&process)? else { return Ok(FileChanges::default()) };
                let mut view = View::new(folder, &process)?;
                listener.answer(&first, view.perform(&first));
                while let Some(request) = listener.next(&process)? {
                    listener.answer(&request, view.perform(&request));
                }
                view.changes()
            })
            .map(Server)
    }
}

/// The thread that serves one run.
pub(crate) struct Server(JoinHandle<io::Result<FileChanges>>);

impl Server {
    /// Waits for the program to end and tells what it changed.
    pub fn finish(self) -> io::Result<FileChanges> {
        self.0.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
