//! Crashes. An early stage runs ahead of the output, so its crash has to wait until the output catches up.
//!
//! While an ordered pipeline runs, a handler holds the crashed thread until then, and lets the signal take its
//! course. A program that handles these signals itself may do anything with the thread, and is not pipelined.

use core::ffi::{c_int, c_void};

use super::system::{self, Action, CRASHES};
use super::{Invocation, ORDERED, pool};

/// Puts the default actions back when dropped.
pub struct Handlers {
    installed: bool,
}

impl Handlers {
    /// `None` if the program has handlers of its own. Those on their own stack only report an overflow, as
    /// Rust's and the sanitizers' do, and are in the way only of ours.
    pub fn install(invocation: &Invocation) -> Option<Self> {
        let installed = invocation.has(ORDERED) && invocation.lanes == 0;
        let harmless = |action: Action| action.is_default() || !installed && action.is_on_own_stack();
        CRASHES.iter().all(|&signal| harmless(Action::of(signal))).then_some(())?;
        if installed {
            CRASHES.iter().for_each(|&signal| Action::calling(crashed).set(signal));
        }
        Some(Self { installed })
    }
}

impl Drop for Handlers {
    fn drop(&mut self) {
        if self.installed {
            // Another thread may have put its own there since.
            let ours =
                CRASHES.iter().filter(|&&signal| Action::of(signal).calls_like(Action::calling(crashed)));
            ours.for_each(|&signal| Action::DEFAULT.set(signal));
        }
    }
}

extern "C" fn crashed(signal: c_int, details: *const system::SignalDetails, _: *mut c_void) {
    settle();
    Action::DEFAULT.set(signal);
    // SAFETY: the kernel passes the details.
    system::repeat(signal, unsafe { &*details });
}

pub fn settle() {
    let errno = system::errno();
    pool::attend(|ring| ring.stop_here());
    system::set_errno(errno);
}
