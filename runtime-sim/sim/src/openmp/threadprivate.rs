//! `threadprivate` variables that the compiler leaves to the runtime, as flang always does.

use rustc_hash::FxHashMap;

use super::{Location, RUNTIME, begin_query};
use crate::engine::program::{self, Block};
use crate::engine::threads::at_thread_end;
use crate::engine::{Callback, stand_ins};
use crate::threads::{self, MAIN, ThreadId};

const ALIGNMENT: u64 = 64;

type Method = Option<Callback>;

#[derive(Default)]
struct Variable {
    /// Its value when any thread first used it.
    initial: Option<Vec<u8>>,
    constructor: Method,
    destructor: Method,
}

/// By the address of the first thread's variable.
#[derive(Default)]
pub struct Copies {
    variables: FxHashMap<u64, Variable>,
    of_threads: FxHashMap<(ThreadId, u64), Block>,
}

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "__kmpc_threadprivate_cached" | "__kmpc_threadprivate" => own_copy,
        "__kmpc_threadprivate_register" => register,
    }
}

extern "C" fn register(_: Location, original: u64, constructor: Method, _: Method, destructor: Method) {
    begin_query();
    let variable = Variable { initial: None, constructor, destructor };
    RUNTIME.with(|runtime| runtime.copies.variables.insert(original, variable));
}

extern "C" fn own_copy(_: Location, _: i32, original: u64, bytes: u64) -> u64 {
    begin_query();
    let key = (threads::current(), original);
    let mut methods = None;
    let address = RUNTIME.with(|runtime| {
        let Copies { variables, of_threads } = &mut runtime.copies;
        let variable = variables.entry(original).or_default();
        let initial = variable
            .initial
            .get_or_insert_with(|| (0..bytes).map(|at| program::read(original + at)).collect());
        if key.0 == MAIN {
            return original;
        }
        let copy = of_threads.entry(key).or_insert_with(|| {
            methods = Some((variable.constructor, variable.destructor));
            let copy = Block::new(initial.len() as u64, ALIGNMENT);
            program::copy(copy.address, initial.as_ptr() as u64, initial.len() as u64);
            copy
        });
        copy.address
    });
    if let Some((constructor, destructor)) = methods {
        constructor.inspect(|construct| _ = construct.call([address]));
        at_thread_end(move || {
            destructor.inspect(|destroy| _ = destroy.call([address]));
            RUNTIME.with(|runtime| runtime.copies.of_threads.remove(&key)).expect("it was made").free();
        });
    }
    address
}
