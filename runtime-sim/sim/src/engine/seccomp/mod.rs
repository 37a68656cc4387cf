//! The seccomp filter and its listener: how a system call travels from the program to the parent,
//! and its result back.

#[cfg(test)]
mod tests;

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::{MaybeUninit, offset_of};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};
use rustix::io::{Errno, Result};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use rustix::process::{Resource, Rlimit};
use syscalls::Sysno;

use crate::private_files::process::Process;

/// The calls that go straight to the kernel. None takes a path, and none changes a file except
/// through a descriptor that is open for writing. Names that the host lacks are skipped.
const HARMLESS_CALLS: &str = "
    read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek sendfile splice tee
    copy_file_range ftruncate fallocate fadvise64 readahead fsync fdatasync sync syncfs sync_file_range
    close close_range dup dup2 dup3 fcntl flock fstatfs pipe pipe2 memfd_create umask
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
    eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime
    brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall munlockall
    membarrier mbind get_mempolicy set_mempolicy
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack
    kill tkill tgkill rt_sigqueueinfo pause alarm getitimer setitimer restart_syscall
    timer_create timer_settime timer_gettime timer_getoverrun timer_delete
    time times gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep
    exit exit_group wait4 waitid futex set_tid_address set_robust_list rseq prctl arch_prctl
    sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_getscheduler
    sched_get_priority_min sched_get_priority_max getcpu getpriority setpriority
    getpid getppid gettid getpgid getpgrp getsid getuid geteuid getgid getegid getresuid getresgid getgroups
    getrlimit setrlimit prlimit64 getrusage getrandom sysinfo uname
    socket socketpair connect listen accept accept4 shutdown getsockname getpeername getsockopt setsockopt
    sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg";

/// The kernel's name for the host's calling convention: the ELF machine, 64-bit, little-endian.
#[cfg(target_arch = "x86_64")]
const HOST_ARCH: u32 = libc::EM_X86_64 as u32 | 0xC000_0000;
#[cfg(target_arch = "aarch64")]
const HOST_ARCH: u32 = libc::EM_AARCH64 as u32 | 0xC000_0000;

pub struct Filter(Vec<sock_filter>);

impl Filter {
    pub fn new() -> Self {
        let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
        let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
        let finish = |action| step(BPF_RET, action, 0, 0);
        let mut steps = vec![
            load(offset_of!(libc::seccomp_data, arch)),
            step(BPF_JMP | BPF_JEQ, HOST_ARCH, 1, 0),
            finish(libc::SECCOMP_RET_KILL_PROCESS),
            load(offset_of!(libc::seccomp_data, nr)),
        ];
        for call in HARMLESS_CALLS.split_whitespace().filter_map(|name| name.parse::<Sysno>().ok()) {
            steps.extend([step(BPF_JMP | BPF_JEQ, call.id() as u32, 0, 1), finish(libc::SECCOMP_RET_ALLOW)]);
        }
        steps.push(finish(libc::SECCOMP_RET_USER_NOTIF));
        Self(steps)
    }

    /// Filters the calling thread and sends the listener, or the reason why there is none, to `parent`.
    pub fn install(&self, parent: &UnixStream) -> io::Result<()> {
        let listener = self.listen();
        let descriptors = listener.as_ref().ok().map(AsFd::as_fd);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(descriptors.as_slice()));
        let error = listener.as_ref().err().map_or(0, |error| error.raw_os_error()).to_ne_bytes();
        rustix::net::sendmsg(parent, &[IoSlice::new(&error)], &mut rights, SendFlags::empty())?;
        listener.map(drop).map_err(unavailable)
    }

    fn listen(&self) -> Result<OwnedFd> {
        // The kernel would write a core dump into the real working folder.
        rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
        let program = libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // Some kernels slow every filtered process down unless told otherwise.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the kernel only reads `program`, which outlives the call, and returns a new descriptor.
        unsafe {
            checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64).into())?;
            let listener =
                checked(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))?;
            Ok(OwnedFd::from_raw_fd(listener as i32))
        }
    }
}

fn unavailable(error: Errno) -> io::Error {
    io::Error::other(format!(
        "a private view of the files needs seccomp notifications (Linux 5.14 or later), which this system \
         refuses: {error}"
    ))
}

fn checked(result: i64) -> Result<i64> {
    if result < 0 { Err(errno(io::Error::last_os_error())) } else { Ok(result) }
}

/// The error that the program is told of when the parent's own file operation fails.
pub fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

/// A system call at which the program has stopped.
pub struct Request {
    id: u64,
    pub number: i32,
    pub args: [u64; 6],
}

pub enum Reply {
    Value(u64),
    /// The call returns this file, as a new descriptor of the program.
    Descriptor {
        file: OwnedFd,
        close_on_exec: bool,
    },
    /// The call is harmless, and the kernel performs it.
    Proceed,
}

/// An open file that takes the place of one of the program's descriptors.
pub struct Replacement {
    pub number: i32,
    pub file: OwnedFd,
    pub close_on_exec: bool,
}

pub struct Answer {
    pub reply: Result<Reply>,
    pub replacements: Vec<Replacement>,
}

pub struct Listener(OwnedFd);

impl Listener {
    pub fn receive(child: &UnixStream, process: &Process) -> io::Result<Self> {
        if !process.wait_until_readable(child.as_fd())? {
            return Err(io::Error::other("the program ended before it entered its view of the files"));
        }
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        let mut error = Errno::PIPE.raw_os_error().to_ne_bytes();
        rustix::net::recvmsg(
            child,
            &mut [IoSliceMut::new(&mut error)],
            &mut rights,
            RecvFlags::CMSG_CLOEXEC,
        )?;
        let listener = rights.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        let error = i32::from_ne_bytes(error);
        listener.map(Self).ok_or_else(|| unavailable(errno(io::Error::from_raw_os_error(error))))
    }

    /// The next call, or `None` once the program has ended.
    pub fn next(&self, process: &Process) -> io::Result<Option<Request>> {
        while process.wait_until_readable(self.0.as_fd())? {
            // SAFETY: the structure is all integers, and the kernel wants it zeroed.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: this request fills in a `seccomp_notif`.
            match unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } {
                Ok(()) => {
                    return Ok(Some(Request { id: call.id, number: call.data.nr, args: call.data.args }));
                }
                // A signal withdrew the call.
                Err(Errno::NOENT | Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(None)
    }

    pub fn answer(&self, request: &Request, answer: Answer) {
        let replaced =
            answer.replacements.iter().try_for_each(|Replacement { number, file, close_on_exec }| {
                self.add_descriptor(request, file, libc::SECCOMP_ADDFD_FLAG_SETFD, *number, *close_on_exec)
            });
        let mut response = libc::seccomp_notif_resp { id: request.id, val: 0, error: 0, flags: 0 };
        match replaced.and(answer.reply) {
            Ok(Reply::Value(value)) => response.val = value as i64,
            Ok(Reply::Proceed) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Ok(Reply::Descriptor { file, close_on_exec }) => {
                match self.add_descriptor(request, &file, libc::SECCOMP_ADDFD_FLAG_SEND, 0, close_on_exec) {
                    Ok(()) => return,
                    Err(error) => response.error = -error.raw_os_error(),
                }
            }
            Err(error) => response.error = -error.raw_os_error(),
        }
        // SAFETY: this request reads a `seccomp_notif_resp`. It fails only when nobody waits for the
        // answer any more.
        let _ = unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    fn add_descriptor(
        &self,
        request: &Request,
        file: &OwnedFd,
        how: u64,
        number: i32,
        close_on_exec: bool,
    ) -> Result<()> {
        let mut addition = libc::seccomp_notif_addfd {
            id: request.id,
            flags: how as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: number as u32,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: this request reads a `seccomp_notif_addfd`.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition) }
    }

    /// # Safety
    /// `T` must be the structure that `request` takes.
    unsafe fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<()> {
        // SAFETY: the caller matches the argument to the request.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) }.into())
            .map(drop)
    }
}

/// Writes `value` at `offset` as it lies in memory, which is how the kernel returns its structures.
pub fn write_structure<T: ?Sized>(file: impl AsFd, offset: u64, value: &T) -> Result<()> {
    let size = size_of_val(value);
    // SAFETY: the kernel reads exactly the bytes of `value`.
    let written = unsafe {
        libc::pwrite(file.as_fd().as_raw_fd(), std::ptr::from_ref(value).cast(), size, offset as i64)
    };
    if written == size as isize { Ok(()) } else { Err(Errno::FAULT) }
}
