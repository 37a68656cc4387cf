//! Memory from the C library. Running out of it aborts, since a sum has no way to fail.

use core::ffi::c_void;

unsafe extern "C" {
    fn calloc(count: usize, bytes: usize) -> *mut c_void;
    fn realloc(memory: *mut c_void, bytes: usize) -> *mut c_void;
    fn free(memory: *mut c_void);
    safe fn abort() -> !;
}

fn checked<T>(memory: *mut c_void) -> *mut T {
    if memory.is_null() { abort() } else { memory.cast() }
}

pub fn unset<T>(count: usize) -> *mut T {
    // SAFETY: any size may be asked for.
    checked(unsafe { realloc(core::ptr::null_mut(), count * size_of::<T>()) })
}

pub fn zeroed<T>(count: usize) -> *mut T {
    // SAFETY: any size may be asked for.
    checked(unsafe { calloc(count, size_of::<T>()) })
}

/// # Safety
/// `memory` is null or came from this module, and is not used again.
pub unsafe fn release<T>(memory: *mut T) {
    // SAFETY: as stated.
    unsafe { free(memory.cast()) }
}

/// A growing array, which is freed by hand.
#[repr(C)]
pub struct List<T> {
    items: *mut T,
    length: usize,
    capacity: usize,
}

impl<T: Copy> List<T> {
    pub const EMPTY: Self = Self { items: core::ptr::null_mut(), length: 0, capacity: 0 };

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn items(&mut self) -> &mut [T] {
        if self.length == 0 {
            return &mut [];
        }
        // SAFETY: the first `length` items are set.
        unsafe { core::slice::from_raw_parts_mut(self.items, self.length) }
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        // SAFETY: the memory is this list's, and has room once it has grown.
        unsafe {
            if self.length == self.capacity {
                self.capacity = (4 * self.capacity).max(32);
                self.items = checked(realloc(self.items.cast(), self.capacity * size_of::<T>()));
            }
            self.items.add(self.length).write(item);
        }
        self.length += 1;
    }

    /// Empties the list, and returns its memory for [`release`].
    pub fn leak(&mut self) -> *mut T {
        core::mem::replace(self, Self::EMPTY).items
    }
}
