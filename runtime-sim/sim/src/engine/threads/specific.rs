//! The values that each thread keeps under keys.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint};

use crate::engine::{Callback, ChildState, stand_ins};
use crate::threads::{self, ThreadId};

/// Lower keys are the host's, which libraries made before the program started.
const FIRST: c_uint = 1024;
const MOST_KEYS: usize = 1024;
/// A destructor may set a value again.
const ROUNDS: usize = 4;

type Destructor = Option<Callback>;

#[derive(Default)]
struct Keys {
    destructors: BTreeMap<c_uint, Destructor>,
    values: BTreeMap<(ThreadId, c_uint), u64>,
}

static KEYS: ChildState<Keys> = ChildState::new();

pub(super) fn start() {
    KEYS.set(Keys::default());
}

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "pthread_key_create" | "__pthread_key_create" | "tss_create" => create,
        "pthread_key_delete" | "tss_delete" => delete,
        "pthread_getspecific" | "tss_get" => get,
        "pthread_setspecific" | "tss_set" => set,
    }
}

extern "C" fn create(key: &mut c_uint, destructor: Destructor) -> c_int {
    KEYS.with(|keys| match (FIRST..).take(MOST_KEYS).find(|key| !keys.destructors.contains_key(key)) {
        Some(unused) => {
            keys.destructors.insert(unused, destructor);
            *key = unused;
            0
        }
        None => libc::EAGAIN,
    })
}

extern "C" fn delete(key: c_uint) -> c_int {
    KEYS.with(|keys| {
        keys.values.retain(|&(_, other), _| other != key);
        if keys.destructors.remove(&key).is_some() { 0 } else { libc::EINVAL }
    })
}

extern "C" fn get(key: c_uint) -> u64 {
    KEYS.with(|keys| keys.values.get(&(threads::current(), key)).copied().unwrap_or(0))
}

extern "C" fn set(key: c_uint, value: u64) -> c_int {
    KEYS.with(|keys| {
        if key >= FIRST && !keys.destructors.contains_key(&key) {
            return libc::EINVAL;
        }
        keys.values.insert((threads::current(), key), value);
        0
    })
}

pub(super) fn destroy_values() {
    let me = threads::current();
    for round in 0..=ROUNDS {
        let own: Vec<_> =
            KEYS.with(|keys| keys.values.range((me, 0)..(me + 1, 0)).map(|(&at, _)| at).collect());
        for at in own {
            let found =
                KEYS.with(|keys| keys.values.remove(&at).zip(keys.destructors.get(&at.1).copied().flatten()));
            if let Some((value @ 1.., destructor)) = found.filter(|_| round < ROUNDS) {
                destructor.call([value]);
            }
        }
    }
}
