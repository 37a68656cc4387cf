//! Work on the host's cores.

use std::num::NonZeroUsize;

use anyhow::Result;
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

pub fn host_cores() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}

/// The result for each item, from up to `jobs` threads. None is left by the end, since a run forks.
pub fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    jobs: NonZeroUsize,
    work: impl Fn(&T) -> R + Sync,
) -> Result<Vec<R>> {
    let threads = ThreadPoolBuilder::new().num_threads(jobs.get().min(items.len()));
    Ok(threads
        .build_scoped(|thread| thread.run(), |pool| pool.install(|| items.par_iter().map(&work).collect()))?)
}
