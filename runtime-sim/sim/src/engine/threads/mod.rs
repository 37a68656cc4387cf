//! What simulated threads need of the host: fibers, each thread's own state, and the C library's interface.

mod c11;
mod context;
mod descriptors;
mod ending;
pub mod fibers;
mod futex;
mod locks;
mod posix;
mod signals;
mod specific;

pub use context::adopt_variables;
pub use ending::{at_thread_end, detach, set_origin, sleep_until};
pub use futex::futex;

use super::child::Job;

/// Makes the stand-ins usable. It comes before linking, which asks whether threads are simulated.
pub fn start(job: &Job) {
    crate::threads::start(job.machine, job.launch.records_timeline);
    ending::start();
    specific::start();
    locks::start();
    super::program::start();
    crate::pipelines::start(job.machine);
    crate::openmp::start(job.machine, job.openmp);
}

pub fn stand_in(name: &str) -> Option<u64> {
    let parts = [
        c11::stand_in,
        descriptors::stand_in,
        ending::stand_in,
        locks::stand_in,
        posix::stand_in,
        signals::stand_in,
        specific::stand_in,
    ];
    parts.iter().find_map(|stand_in| stand_in(name))
}
