//! The program's process as the parent sees it through /proc: memory, descriptors and umask.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{OFlags, Stat};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags};

use crate::engine::seccomp::{errno, write_structure};

const LONGEST_PATH: usize = libc::PATH_MAX as usize;

pub struct Process {
    pid: i32,
    /// Becomes readable when the process ends.
    handle: OwnedFd,
    folder: PathBuf,
}

impl Process {
    pub fn open(pid: i32) -> io::Result<Self> {
        let handle =
            rustix::process::pidfd_open(Pid::from_raw(pid).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        Ok(Self { pid, handle, folder: format!("/proc/{pid}").into() })
    }

    pub fn pid(&self) -> i32 {
        self.pid
    }

    /// The process's folder in /proc.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Waits until `source` has something to read, or says that nothing will come.
    pub fn wait_until_readable(&self, source: BorrowedFd) -> io::Result<bool> {
        let mut events = [PollFd::new(&source, PollFlags::IN), PollFd::new(&self.handle, PollFlags::IN)];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut events, None))?;
        // The process may have written and ended between the kernel's looks at the two.
        if events[0].revents().is_empty() {
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut events, None))?;
        }
        Ok(events[0].revents().contains(PollFlags::IN))
    }

    pub fn memory(&self) -> Result<Memory> {
        File::options().read(true).write(true).open(self.folder.join("mem")).map(Memory).map_err(errno)
    }

    pub fn umask(&self) -> Result<u32> {
        field(&self.folder.join("status"), "Umask:", 8).map(|mask| mask as u32)
    }

    /// The numbers of the open descriptors.
    pub fn descriptors(&self) -> Result<Vec<i32>> {
        let entries = fs::read_dir(self.folder.join("fd")).map_err(errno)?;
        Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
    }

    /// A path by which the parent reaches the file behind a descriptor, even one without a name.
    pub fn descriptor_path(&self, number: i32) -> PathBuf {
        self.folder.join(format!("fd/{number}"))
    }

    pub fn descriptor_status(&self, number: i32) -> Result<Stat> {
        rustix::fs::stat(self.descriptor_path(number)).map_err(|_| Errno::BADF)
    }

    pub fn descriptor_flags(&self, number: i32) -> Result<OFlags> {
        let flags = field(&self.folder.join(format!("fdinfo/{number}")), "flags:", 8)?;
        Ok(OFlags::from_bits_retain(flags as u32))
    }

    pub fn descriptor_position(&self, number: i32) -> Result<u64> {
        field(&self.folder.join(format!("fdinfo/{number}")), "pos:", 10)
    }
}

fn field(file: &Path, label: &str, radix: u32) -> Result<u64> {
    let text = fs::read(file).map_err(errno)?;
    let text = String::from_utf8_lossy(&text);
    let value = text.lines().find_map(|line| line.strip_prefix(label)).ok_or(Errno::IO)?;
    u64::from_str_radix(value.trim(), radix).map_err(|_| Errno::IO)
}

/// The program's memory. A bad address is the program's error, `EFAULT`.
pub struct Memory(File);

impl Memory {
    pub fn path(&self, address: u64) -> Result<PathBuf> {
        let mut bytes = vec![0; LONGEST_PATH];
        let readable = self.0.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        let endless = if readable == LONGEST_PATH { Errno::NAMETOOLONG } else { Errno::FAULT };
        bytes.truncate(bytes[..readable].iter().position(|&byte| byte == 0).ok_or(endless)?);
        Ok(OsString::from_vec(bytes).into())
    }

    pub fn bytes<const N: usize>(&self, address: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        Ok(bytes)
    }

    /// The `index`th 64-bit integer from `address`.
    pub fn word(&self, address: u64, index: u64) -> Result<i64> {
        self.bytes(address.wrapping_add(8 * index)).map(i64::from_ne_bytes)
    }

    pub fn write<T: ?Sized>(&self, address: u64, value: &T) -> Result<()> {
        write_structure(&self.0, address, value)
    }
}
