//! `ordered depend(sink: ...)` and `doacross`: an iteration waits for others of its loop nest.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::loops::trip_count;
use super::{Location, begin};
use crate::engine::{program, stand_ins};
use crate::threads::{self, ThreadId, Word};

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "__kmpc_doacross_init" => begin_nest,
        "__kmpc_doacross_wait" => wait,
        "__kmpc_doacross_post" => post,
        "__kmpc_doacross_fini" => end_nest,
    }
}

pub struct Nest {
    /// The lower bound, upper bound and step of each loop.
    loops: Vec<[i64; 3]>,
    /// A bit for each iteration, 64 to an entry.
    posted: RefCell<FxHashMap<u128, u64>>,
    waiters: RefCell<Vec<(u128, ThreadId)>>,
    word: Word,
}

impl Nest {
    /// The number of the iteration whose indices are at `vector`, if the nest has it.
    fn iteration(&self, vector: u64) -> Option<u128> {
        (0..).zip(&self.loops).try_fold(0u128, |outer, (at, bounds)| {
            let [lower, upper, step] = bounds.map(i128::from);
            let trips = trip_count(lower, upper, step);
            let position = trip_count(lower, program::read::<i64>(vector + 8 * at).into(), step) - 1;
            (0..trips)
                .contains(&position)
                .then(|| outer.wrapping_mul(trips as u128).wrapping_add(position as u128))
        })
    }

    fn is_posted(&self, iteration: u128) -> bool {
        self.word.touch();
        self.posted.borrow().get(&(iteration / 64)).is_some_and(|bits| bits >> (iteration % 64) & 1 == 1)
    }
}

extern "C" fn begin_nest(_: Location, _: i32, depth: i32, loops: u64) {
    let member = begin(|keys| keys.worksharing);
    let loops = (0..depth as u64).map(|at| program::read(loops + 24 * at)).collect();
    let (posted, waiters) = Default::default();
    let make = || Nest { loops, posted, waiters, word: Word::new() };
    // One thread runs the iterations in order.
    member.nest.replace((member.team.size > 1).then(|| member.next_construct(make)));
}

fn find(vector: u64) -> Option<(Rc<Nest>, u128)> {
    let nest = begin(|keys| keys.dependence).nest.borrow().clone()?;
    let iteration = nest.iteration(vector)?;
    Some((nest, iteration))
}

extern "C" fn wait(_: Location, _: i32, vector: u64) {
    let Some((nest, iteration)) = find(vector) else { return };
    while !nest.is_posted(iteration) {
        nest.waiters.borrow_mut().push((iteration, threads::current()));
        threads::park("an earlier iteration", None);
    }
}

extern "C" fn post(_: Location, _: i32, vector: u64) {
    let Some((nest, iteration)) = find(vector) else { return };
    nest.word.update();
    *nest.posted.borrow_mut().entry(iteration / 64).or_default() |= 1 << (iteration % 64);
    let mut waiters = nest.waiters.borrow_mut();
    waiters.extract_if(.., |waiter| waiter.0 == iteration).for_each(|(_, thread)| threads::unpark(thread));
}

extern "C" fn end_nest() {
    super::begin_query().nest.take();
}
