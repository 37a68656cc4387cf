//! Tells the observer which files a system call has used.

use std::ffi::CStr;
use std::mem::MaybeUninit;

use syscalls::Sysno;

use crate::engine::support;
use crate::observer::{Resource, Use};

fn tell(resource: Resource, how: Use) {
    support::observe(|observer| observer.used(resource, how));
}

fn path(address: u64, how: Use) {
    if address != 0 {
        tell(Resource::Path(unsafe { CStr::from_ptr(address as _) }.to_bytes().to_vec()), how);
    }
}

/// The standard streams are files of their own, whatever the shell has joined them to.
fn contents(descriptor: u64, how: Use) {
    let mut facts = MaybeUninit::<libc::stat>::uninit();
    if descriptor > 2 && unsafe { libc::syscall(libc::SYS_fstat, descriptor, facts.as_mut_ptr()) } == 0 {
        let facts = unsafe { facts.assume_init() };
        tell(Resource::File(facts.st_dev, facts.st_ino), how);
    }
}

fn transfer(descriptor: u64, how: Use, moves: bool) {
    match descriptor {
        1 | 2 => tell(Resource::Output, how),
        _ if moves => tell(Resource::Descriptor(descriptor), Use::Advance(how == Use::Read)),
        _ => {}
    }
    contents(descriptor, how);
}

/// `result` is `None` when the call failed.
pub fn report(call: Sysno, [a, b, c, d, _, _]: [u64; 6], result: Option<u64>) {
    use Sysno as S;
    let descriptor = u64::from(a as u32);
    let open = |name, flags: u64| {
        let has = |flag: i32| if flags as i32 & flag != 0 { Use::Write } else { Use::Look };
        path(name, has(libc::O_CREAT));
        if let Some(descriptor) = result {
            tell(Resource::Descriptor(descriptor), Use::Renew);
            contents(descriptor, has(libc::O_TRUNC));
        }
    };
    match call {
        S::read | S::readv | S::getdents64 | S::recvfrom => transfer(descriptor, Use::Read, true),
        S::write | S::writev | S::sendto | S::ftruncate => transfer(descriptor, Use::Write, true),
        S::pread64 | S::preadv => transfer(descriptor, Use::Read, false),
        S::pwrite64 | S::pwritev => transfer(descriptor, Use::Write, false),
        S::lseek | S::close => tell(Resource::Descriptor(descriptor), Use::Advance(false)),
        S::fstat => contents(descriptor, Use::Look),
        S::open => open(a, b),
        S::openat => open(b, c),
        S::stat | S::lstat | S::access | S::readlink => path(a, Use::Look),
        S::newfstatat | S::statx | S::faccessat | S::faccessat2 => path(b, Use::Look),
        S::unlink | S::mkdir | S::rmdir | S::truncate | S::creat => path(a, Use::Write),
        S::unlinkat | S::mkdirat => path(b, Use::Write),
        S::rename | S::link | S::symlink => [a, b].into_iter().for_each(|name| path(name, Use::Write)),
        S::renameat | S::renameat2 | S::linkat => [b, d].into_iter().for_each(|name| path(name, Use::Write)),
        _ => {}
    }
}
