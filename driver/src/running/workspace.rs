//! The temporary folder for the files of a command's runs, which goes even when kerf is interrupted.

use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::{io, thread};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use tempfile::TempDir;

use crate::children::{interrupt, temporary_folder};
use crate::exit::say;

const FAILURE: &str = "cannot make a folder for the program's files";

/// The version of the program that is using the folder. An interruption keeps the lock for good.
static IN_USE: Mutex<Option<String>> = Mutex::new(None);

fn in_use() -> MutexGuard<'static, Option<String>> {
    IN_USE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// There is one at a time.
pub struct Workspace(TempDir);

impl Workspace {
    pub fn new() -> Result<Self> {
        static WATCHING: Once = Once::new();
        let mut watching = Ok(());
        WATCHING.call_once(|| watching = watch_signals());
        watching.and_then(|()| temporary_folder()).map(Self).context(FAILURE)
    }

    /// Names the version that an interruption will report.
    pub fn start(&self, version: &str) {
        *in_use() = Some(version.to_owned());
    }

    pub fn new_folder(&self) -> Result<TempDir> {
        let _uninterrupted = in_use();
        TempDir::new_in(&self.0).context(FAILURE)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        *in_use() = None;
    }
}

fn watch_signals() -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let watch = move || {
        let Some(signal) = signals.forever().next() else { return };
        let in_use = in_use();
        if let Some(version) = &*in_use {
            say(format_args!("kerf: interrupted while running {version}"));
        }
        interrupt();
        emulate_default_handler(signal).expect("both signals end a process");
    };
    thread::Builder::new().spawn(watch).map(drop)
}
