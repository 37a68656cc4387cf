//! The cores' time in a detailed run: takes the records that instrumented code leaves, has the
//! [`Cluster`] time them, and calls the threads' scheduler when the running core is too far ahead.
//!
//! Only [`settle`] and [`take_turn`] may run other threads before they return.

use std::io;

use kerf_machine::{Cost, Exposure, Machine, Mode};
use smallvec::SmallVec;

use super::shared::Timing;
use super::{ChildState, memory, stand_ins, time};
pub use crate::cluster::Counters;
use crate::cluster::{Cluster, RegionClock, SiteId, Sites};
use crate::layout::{BATCH_END, RECORDS, Slot};

/// `void ()`: the cursor has reached [`BATCH_END`].
pub const POLL: &str = "kerf.poll";
/// `void ()`: ends the run if its time is up.
pub const CHECK_LIMITS: &str = "kerf.check_limits";
/// `void ()`: [`take_turn`].
pub const TAKE_TURN: &str = "kerf.take_turn";
/// `void (i64)`: enters the region of interest, or with 0 leaves it.
pub const CROSS_REGION: &str = "kerf.cross_region";

/// About how many cycles a word of the records stands for. It only decides when the time is looked at.
const CYCLES_A_WORD: u64 = 4;

pub fn symbol(name: &str) -> Option<u64> {
    stand_ins! { name;
        POLL => poll,
        CHECK_LIMITS => check_limits,
        TAKE_TURN => take_turn,
        CROSS_REGION => cross_region,
    }
}

struct Cores {
    cluster: Cluster<'static>,
    sites: &'static Sites,
    region: (&'static mut RegionClock, &'static mut [Counters]),
    /// Where the records begin that have not been timed.
    untimed: u64,
    horizon: u64,
    /// How far past the horizon a core may run; `None` in lock step.
    quantum: Option<u64>,
    scheduler: fn(),
}

static CORES: ChildState<Cores> = ChildState::new();

pub fn start(machine: &Machine, sites: &Sites, seed: u64, timing: &Timing) -> io::Result<()> {
    memory::map(RECORDS)?;
    // The child never leaves the call that lent these, and is alone in writing to the shared memory.
    let (machine, sites) = unsafe { (&*std::ptr::from_ref(machine), &*std::ptr::from_ref(sites)) };
    let (counts, counters) = unsafe { (timing.sites.lend(), timing.cores.lend()) };
    let mut cores = Cores {
        cluster: Cluster::new(machine, sites, seed, counts, counters),
        sites,
        region: unsafe { (&mut timing.region.lend()[0], timing.in_region.lend()) },
        untimed: 0,
        horizon: u64::MAX,
        quantum: (machine.simulation.mode == Mode::Fast).then_some(machine.simulation.quantum),
        scheduler: || {},
    };
    cores.begin_batch();
    CORES.set(cores);
    Ok(())
}

pub fn are_timed() -> bool {
    CORES.is_set()
}

fn cursor() -> *mut u64 {
    Slot::CURSOR.address() as *mut u64
}

impl Cores {
    fn take_records(&mut self) -> &'static [u64] {
        let end = unsafe { *cursor() };
        let start = std::mem::replace(&mut self.untimed, end);
        unsafe { std::slice::from_raw_parts(start as *const u64, (end - start) as usize / 8) }
    }

    fn catch_up(&mut self) {
        let records = self.take_records();
        if !records.is_empty() {
            self.cluster.replay(records);
        }
    }

    fn deadline(&self) -> u64 {
        self.horizon.saturating_add(self.quantum.unwrap_or(0))
    }

    /// Places the cursor so that the code polls at about the deadline. No records may be left.
    fn begin_batch(&mut self) {
        let words = self.deadline().saturating_sub(self.cluster.now()) / CYCLES_A_WORD;
        self.untimed = BATCH_END - 8 * words.min((BATCH_END - RECORDS.start) / 8);
        unsafe { *cursor() = self.untimed };
    }
}

/// Times what the program has run so far, and then does `action`.
fn caught_up<R>(action: impl FnOnce(&mut Cores) -> R) -> R {
    CORES.with(|cores| {
        cores.catch_up();
        action(cores)
    })
}

/// For when the run ends.
pub fn finish() {
    if are_timed() {
        caught_up(|_| ());
    }
}

/// For when the running thread ends the process.
pub fn exit() {
    if are_timed() {
        caught_up(|cores| cores.cluster.end());
    }
}

/// Times what the program has run so far. In lock step, other threads run in between.
pub fn settle() {
    let in_steps = CORES.with(|cores| {
        if cores.quantum.is_some() || cores.horizon == u64::MAX {
            cores.catch_up();
            return None;
        }
        // The other threads' records will take their place.
        Some((cores.sites, SmallVec::<[u64; 32]>::from_slice(cores.take_records())))
    });
    if let Some((sites, records)) = in_steps {
        Cluster::replay_in_steps(sites, &records, |is_access, work| {
            if is_access {
                give_way_past(|cores| cores.horizon);
            }
            CORES.with(|cores| work(&mut cores.cluster));
        });
    }
}

fn give_way_past(time: fn(&Cores) -> u64) {
    if let Some(scheduler) =
        CORES.with(|cores| (cores.cluster.now() > time(cores)).then_some(cores.scheduler))
    {
        scheduler();
    }
}

/// Returns when nothing is left to happen before the running core's time.
pub extern "C" fn take_turn() {
    settle();
    give_way_past(|cores| cores.horizon);
}

extern "C" fn poll() {
    check_limits();
    give_way_past(Cores::deadline);
    CORES.with(Cores::begin_batch);
}

extern "C" fn check_limits() {
    settle();
    time::check_limits(now());
}

extern "C" fn cross_region(enters: u64) {
    take_turn();
    CORES.with(|Cores { cluster, region: (clock, sums), .. }| {
        clock.cross(enters != 0, cluster.now(), cluster.counters(), sums);
    });
}

/// `scheduler` is called on the running thread's stack, and returns when that thread is to go on.
pub fn set_scheduler(scheduler: fn()) {
    CORES.with(|cores| cores.scheduler = scheduler);
}

/// The earliest time at which anything but the running thread could run.
pub fn set_horizon(time: u64) {
    caught_up(|cores| {
        cores.horizon = time;
        cores.begin_batch();
    });
}

pub fn count() -> usize {
    CORES.with(|cores| cores.cluster.counters().len())
}

pub fn current() -> usize {
    CORES.with(|cores| cores.cluster.current())
}

pub fn now() -> u64 {
    caught_up(|cores| cores.cluster.now())
}

pub fn time_of(core: usize) -> u64 {
    caught_up(|cores| cores.cluster.counters()[core].time)
}

pub fn counters(core: usize) -> Counters {
    caught_up(|cores| cores.cluster.counters()[core])
}

pub fn switch_to(core: usize) {
    caught_up(|cores| cores.cluster.switch_to(core));
}

pub fn idle_until(time: u64) {
    caught_up(|cores| cores.cluster.idle_until(time));
}

/// Time that the running core loses at `site` to faults, or to guarding against them.
pub fn stall(site: SiteId, cycles: u64) {
    caught_up(|cores| cores.cluster.stall(site, cycles));
}

/// For code that is about to run again, and so may go on without passing a poll.
pub fn restart() {
    time::check_limits(now());
    CORES.with(Cores::begin_batch);
}

/// Work of the runtime.
pub fn charge(cost: Cost) {
    caught_up(|cores| cores.cluster.charge(cost, Exposure::Alu));
}

/// One access of the runtime to L1.
pub fn access(address: u64) {
    caught_up(|cores| cores.cluster.runtime_access(Some(address)));
}

/// One test-and-set, or one release.
pub fn semaphore() {
    caught_up(|cores| cores.cluster.runtime_access(None));
}
