//! One standard input for many runs.
//!
//! Every measured run reads a file, since a pipe hands over its bytes in portions that depend on timing.
//! A stream is therefore recorded first. If it does not end promptly it may never end, so the program
//! is run once, unmeasured, to record as much as it waits for.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// A stream that pauses for longer, or gives more, is read only as far as the program needs.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
const MOST_BYTES_AHEAD: usize = 64 << 20;

const PORTION: usize = 64 << 10;

pub struct SharedInput {
    file: File,
    start: u64,
    /// The stream that `file` records, unless it has ended.
    unfinished: Option<File>,
}

impl SharedInput {
    /// Shares the file at `path`, or kerf's own standard input. A terminal counts as empty.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let source = match path {
            Some(path) => File::open(path),
            None => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        };
        let name = path.unwrap_or("standard input".as_ref());
        source.and_then(Self::share).with_context(|| format!("cannot read {}", name.display()))
    }

    fn share(mut source: File) -> io::Result<Self> {
        if source.metadata()?.is_file() {
            return Ok(Self { start: source.stream_position()?, file: source, unfinished: None });
        }
        let mut file = tempfile::tempfile()?;
        let mut ended = source.is_terminal();
        let (mut portion, mut recorded) = (vec![0; PORTION], 0);
        while !ended && recorded < MOST_BYTES_AHEAD && poll(&mut [readable(&source)], Some(&PATIENCE))? > 0 {
            let count = source.read(&mut portion)?;
            file.write_all(&portion[..count])?;
            (ended, recorded) = (count == 0, recorded + count);
        }
        Ok(Self { file, start: 0, unfinished: (!ended).then_some(source) })
    }

    /// Completes the recording for a program, if need be by having `rehearse` run it on a pipe.
    pub fn complete(&self, rehearse: impl FnOnce(File) -> Result<()>) -> Result<()> {
        let Some(mut source) = self.unfinished.as_ref() else { return Ok(()) };
        let (mut recorded, mut recording) = (self.replay()?, &self.file);
        let (mut pipe, mut feed) = io::pipe()?;
        let program_end = File::from(OwnedFd::from(pipe.try_clone()?));
        let (stopped, stop) = io::pipe()?;
        std::thread::scope(|scope| {
            let feeder = scope.spawn(move || -> io::Result<()> {
                io::copy(&mut recorded, &mut feed)?;
                let mut portion = vec![0; PORTION];
                loop {
                    let mut events = [readable(&stopped), readable(&source)];
                    poll(&mut events, None)?;
                    let count = if events[0].revents().is_empty() { source.read(&mut portion)? } else { 0 };
                    if count == 0 {
                        return Ok(());
                    }
                    recording.write_all(&portion[..count])?;
                    feed.write_all(&portion[..count])?;
                }
            });
            let rehearsed = rehearse(program_end);
            drop(stop);
            // The feeder may be waiting for room in the pipe.
            io::copy(&mut pipe, &mut io::sink())?;
            feeder.join().expect("the feeder does not panic").context("cannot record standard input")?;
            rehearsed
        })
    }

    /// The input from its start, with a position of its own and for reading only.
    pub fn replay(&self) -> Result<File> {
        let mut file = File::open(format!("/proc/self/fd/{}", self.file.as_raw_fd()))
            .context("cannot read standard input again")?;
        file.seek(SeekFrom::Start(self.start))?;
        Ok(file)
    }
}

fn readable(source: &impl AsFd) -> PollFd<'_> {
    PollFd::new(source, PollFlags::IN)
}
