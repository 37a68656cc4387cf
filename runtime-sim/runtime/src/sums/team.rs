//! Where the sums of several threads meet.

use core::ffi::c_void;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::list;
use super::scatter::{Scatter, kerf_v1_scatter_finish};

unsafe extern "C" {
    safe fn sched_yield() -> i32;
}

fn locked<T>(lock: &AtomicU64, work: impl FnOnce() -> T) -> T {
    /// Most holders are done sooner than another thread could be run.
    const SPINS: u32 = 64;
    let mut tries = 0u32;
    while lock.swap(1, Acquire) != 0 {
        tries = tries.wrapping_add(1);
        if tries.is_multiple_of(SPINS) {
            sched_yield();
        }
    }
    let result = work();
    lock.store(0, Release);
    result
}

/// The states that one thread brings to a meeting. The pass lays it out as words.
#[repr(C)]
pub(super) struct Party {
    lock: AtomicU64,
    count: usize,
    members: [Member; 0],
}

#[repr(C)]
struct Member {
    merge: unsafe extern "C" fn(*mut c_void, *mut c_void),
    state: *mut c_void,
}

/// The copy function of a `copyprivate`, which every thread but the first runs between two barriers. It
/// copies nothing, and merges the thread's states into the first's.
#[unsafe(no_mangle)]
unsafe extern "C" fn kerf_v1_sums_gather(own: *const Party, first: *const Party) {
    // SAFETY: all threads lay out the same members, and wait until all are merged.
    unsafe {
        let members = |party: *const Party| (&raw const (*party).members).cast::<Member>();
        locked(&(*first).lock, || {
            for at in 0..(*own).count {
                let member = &*members(own).add(at);
                (member.merge)((*members(first).add(at)).state, member.state);
            }
        });
    }
}

/// The terms that tasks have left for one item of a task reduction, or inner teams for a thread's own partial sum.
struct Item {
    original: *mut u8,
    terms: Scatter,
    older: *mut Item,
}

static ITEMS_LOCK: AtomicU64 = AtomicU64::new(0);
static mut ITEMS: *mut Item = core::ptr::null_mut();

/// The link to the latest item for `original`, or the null link at the end.
///
/// # Safety
/// The caller holds [`ITEMS_LOCK`].
unsafe fn link_to(original: *mut u8) -> *mut *mut Item {
    let mut link = &raw mut ITEMS;
    // SAFETY: under the lock.
    unsafe {
        while !(*link).is_null() && (**link).original != original {
            link = &raw mut (**link).older;
        }
    }
    link
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn kerf_v1_task_sum_begin(original: *mut u8) {
    let item = list::zeroed::<Item>(1);
    // SAFETY: under the lock.
    locked(&ITEMS_LOCK, || unsafe {
        item.write(Item { original, terms: Scatter::EMPTY, older: ITEMS });
        ITEMS = item;
    });
}

/// Hands over the terms that a task had for its thread's copy of an item. If kerf did not build the task
/// group, they go to that copy after all.
#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn kerf_v1_task_sum_add(terms: &mut Scatter, copy: *mut u8, original: *mut u8) {
    // SAFETY: under the lock, and the copy lives as long as the group.
    unsafe {
        locked(&ITEMS_LOCK, || {
            if let Some(item) = (*link_to(original)).as_mut() {
                item.terms.merge(terms, (original as usize).wrapping_sub(copy as usize));
            }
        });
        kerf_v1_scatter_finish(terms);
    }
}

/// Ends an item. Its terms go to `table`, or without one are rounded into it.
#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn kerf_v1_task_sum_finish(original: *mut u8, table: Option<&mut Scatter>) {
    // SAFETY: the item is unlinked under the lock, and its tasks have ended.
    unsafe {
        let item = locked(&ITEMS_LOCK, || {
            let link = link_to(original);
            (*link).as_mut().inspect(|item| *link = item.older)
        });
        if let Some(item) = item {
            match table {
                Some(table) => table.merge(&mut item.terms, 0),
                None => kerf_v1_scatter_finish(&mut item.terms),
            }
            list::release(item);
        }
    }
}
