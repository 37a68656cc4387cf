//! Makes a library's system calls, and reports the memory that the kernel touched.

use syscalls::Sysno;

use super::registers::Registers;
use super::routines::string;
use super::{read, wrote};
use crate::engine::{keeping_errno, support};

pub fn call(registers: &mut Registers) {
    let (number, arguments) = registers.system_call();
    let [a, b, c, d, e, f] = arguments.map(|argument| argument as usize);
    let result = unsafe { syscalls::raw::syscall6(number as usize, a, b, c, d, e, f) } as i64;
    registers.set_result(result as u64);
    if result != -i64::from(libc::EFAULT) {
        match Sysno::new(number as usize) {
            Some(call) => {
                report(call, arguments, u64::try_from(result).ok());
                keeping_errno(|| super::files::report(call, arguments, u64::try_from(result).ok()));
            }
            None => support::observe(|observer| observer.missed(&format!("system call {number}"))),
        }
    }
}

/// `result` is `None` when the call failed.
fn report(call: Sysno, [a, b, c, d, e, _]: [u64; 6], result: Option<u64>) {
    use Sysno as S;
    let paths: &[u64] = match call {
        S::open | S::creat | S::access | S::unlink | S::mkdir | S::rmdir | S::chdir | S::chmod | S::chown => {
            &[a]
        }
        S::truncate | S::stat | S::lstat | S::readlink => &[a],
        S::openat | S::faccessat | S::faccessat2 | S::unlinkat | S::mkdirat | S::fchmodat | S::fchownat => {
            &[b]
        }
        S::newfstatat | S::statx | S::readlinkat | S::utimensat => &[b],
        S::rename | S::link | S::symlink => &[a, b],
        S::renameat | S::renameat2 | S::linkat => &[b, d],
        _ => &[],
    };
    for &path in paths.iter().filter(|&&path| path != 0) {
        string(path, libc::PATH_MAX as u64, 1);
    }
    let Some(result) = result else { return };
    match call {
        S::read | S::pread64 | S::getdents64 | S::readlink => wrote(b, result),
        S::write | S::pwrite64 => read(b, result),
        S::readv | S::preadv => pieces(b, c, result, wrote),
        S::writev | S::pwritev => pieces(b, c, result, read),
        S::getcwd | S::getrandom => wrote(a, result),
        S::readlinkat => wrote(c, result),
        S::stat | S::lstat | S::fstat => one::<libc::stat>(b, wrote),
        S::newfstatat => one::<libc::stat>(c, wrote),
        S::statx => one::<libc::statx>(e, wrote),
        S::utimensat => one::<[libc::timespec; 2]>(c, read),
        S::pipe | S::pipe2 => one::<[i32; 2]>(a, wrote),
        S::uname => one::<libc::utsname>(a, wrote),
        S::fcntl => match b as i32 {
            libc::F_SETLK | libc::F_SETLKW => one::<libc::flock>(c, read),
            libc::F_GETLK => [read, wrote].into_iter().for_each(|access| one::<libc::flock>(c, access)),
            _ => {}
        },
        S::rt_sigprocmask => {
            one::<u64>(b, read);
            one::<u64>(c, wrote);
        }
        // glibc passes these two a structure in its own frame.
        S::rt_sigaction => {}
        S::ioctl if b as u32 == libc::TCGETS as u32 || b as u32 == libc::TCGETS2 as u32 => {}
        S::close | S::lseek | S::dup | S::dup2 | S::dup3 | S::fsync | S::fdatasync | S::ftruncate => {}
        S::fchmod | S::fchown | S::fchdir | S::flock | S::umask | S::mmap | S::munmap | S::mprotect => {}
        S::getpid | S::gettid | S::getuid | S::geteuid | S::getgid | S::getegid | S::tgkill | S::futex => {}
        _ if !paths.is_empty() => {}
        _ => support::observe(|observer| observer.missed(&format!("the system call {call}"))),
    }
}

/// An argument that points to a `T`, or is null.
fn one<T>(address: u64, access: fn(u64, u64)) {
    if address != 0 {
        access(address, size_of::<T>() as u64);
    }
}

/// The first `bytes` of the buffers in a list.
fn pieces(list: u64, count: u64, mut bytes: u64, access: fn(u64, u64)) {
    read(list, count * size_of::<libc::iovec>() as u64);
    for index in 0..count as usize {
        let piece = unsafe { *(list as *const libc::iovec).add(index) };
        let used = bytes.min(piece.iov_len as u64);
        access(piece.iov_base as u64, used);
        bytes -= used;
    }
}
