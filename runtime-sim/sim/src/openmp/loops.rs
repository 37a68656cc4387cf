//! Worksharing loops and sections: which iterations each thread gets, and `ordered`.
//!
//! Static schedules divide a loop exactly as libomp does. Iterations are numbered from 0, in 128 bits so that
//! no type's bounds overflow.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use super::settings::{self, MONOTONIC};
use super::team::Member;
use super::{Location, begin, begin_query};
use crate::engine::stand_ins;
use crate::threads::cost::address_of;
use crate::threads::{Word, waiting};

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "__kmpc_for_static_init_4" => divide::<i32, i32>,
        "__kmpc_for_static_init_4u" => divide::<u32, i32>,
        "__kmpc_for_static_init_8" => divide::<i64, i64>,
        "__kmpc_for_static_init_8u" => divide::<u64, i64>,
        "__kmpc_dispatch_init_4" => begin_dispatch::<i32, i32>,
        "__kmpc_dispatch_init_4u" => begin_dispatch::<u32, i32>,
        "__kmpc_dispatch_init_8" => begin_dispatch::<i64, i64>,
        "__kmpc_dispatch_init_8u" => begin_dispatch::<u64, i64>,
        "__kmpc_dispatch_next_4" | "__kmpc_dispatch_next_4u" => next_chunk::<i32>,
        "__kmpc_dispatch_next_8" | "__kmpc_dispatch_next_8u" => next_chunk::<i64>,
        "__kmpc_dispatch_fini_4" | "__kmpc_dispatch_fini_4u" => end_iteration,
        "__kmpc_dispatch_fini_8" | "__kmpc_dispatch_fini_8u" => end_iteration,
        "__kmpc_ordered" => begin_ordered,
        "__kmpc_end_ordered" => end_ordered,
        "__kmpc_for_static_fini" | "__kmpc_dispatch_deinit" => super::routines::zero,
    }
}

trait Index: Copy + Into<i128> {
    fn wrapped(value: i128) -> Self;
}

macro_rules! indices {
    ($($index:ty)*) => {$(
        impl Index for $index {
            fn wrapped(value: i128) -> Self {
                value as Self
            }
        }
    )*};
}
indices!(i32 u32 i64 u64);

#[derive(Clone, Copy, PartialEq)]
enum Schedule {
    /// One piece for each thread, as even as can be.
    Blocks,
    /// The same, in multiples of a vector's length.
    AlignedBlocks(i128),
    RoundRobin(i128),
    Dynamic(i128),
    Guided(i128),
}

impl Schedule {
    /// From libomp's number for it. Bits 29 and 30 are modifiers, and `ordered` adds 32.
    fn decode(member: &Member, number: i32, chunk: i128) -> Self {
        let controls = member.task().controls.get();
        let (kind, chunk) = match number & 0x1f {
            1 => (settings::STATIC, chunk.max(1)),
            3 => (settings::DYNAMIC, chunk),
            4 | 14 => (settings::GUIDED, chunk),
            5 | 15 => (controls.schedule & !MONOTONIC, controls.chunk.into()),
            6 => (settings::AUTO, 1),
            13 => return Self::AlignedBlocks(chunk.max(1)),
            _ => return Self::Blocks,
        };
        match kind {
            settings::STATIC if chunk < 1 => Self::Blocks,
            settings::STATIC => Self::RoundRobin(chunk),
            settings::DYNAMIC => Self::Dynamic(chunk.max(1)),
            _ => Self::Guided(chunk.max(1)),
        }
    }

    /// A member's piece of a static schedule in the given round. It is empty past the end.
    fn piece(self, trips: i128, member: &Member, round: i128) -> Range<i128> {
        let (threads, number) = (member.team.size as i128, member.number as i128);
        let nth = |size: i128| (round * threads + number) * size..(round * threads + number + 1) * size;
        let piece = match self {
            Self::RoundRobin(chunk) => nth(chunk),
            Self::AlignedBlocks(unit) => nth((trips + threads * unit - 1) / (threads * unit) * unit),
            _ => {
                let start =
                    |number: i128| round * trips + number * (trips / threads) + number.min(trips % threads);
                start(number)..start(number + 1)
            }
        };
        piece.start.min(trips)..piece.end.min(trips)
    }
}

pub fn trip_count(lower: i128, upper: i128, step: i128) -> i128 {
    let span = if step < 0 { lower - upper } else { upper - lower };
    if span < 0 { 0 } else { span / step.abs().max(1) + 1 }
}

/// Narrows the bounds to the thread's first piece. The program finds its others by `stride`.
extern "C" fn divide<T: Index, S: Index>(
    _: Location,
    _: i32,
    schedule: i32,
    has_last: Option<&mut i32>,
    lower: &mut T,
    upper: &mut T,
    stride: &mut S,
    step: S,
    chunk: S,
) {
    let member = begin_query();
    crate::threads::cost::work(super::keys().worksharing);
    let (first, step, threads) = ((*lower).into(), step.into(), member.team.size as i128);
    // flang gives an empty loop the bounds 0 and -1, unsigned.
    let trips = trip_count(first, (*upper).into(), step) % (1 << (8 * size_of::<T>()));
    let schedule =
        if threads == 1 { Schedule::Blocks } else { Schedule::decode(&member, schedule, chunk.into()) };
    let piece = schedule.piece(trips, &member, 0);
    let (distance, is_last) = match schedule {
        Schedule::RoundRobin(chunk) if trips > 0 => {
            let chunk = chunk.min(trips);
            let chunks = (trips + chunk - 1) / chunk;
            (chunk * threads.min(chunks), (chunks - 1) % threads == member.number as i128)
        }
        _ => (trips.max(1), piece.end == trips && !piece.is_empty()),
    };
    *stride = S::wrapped(distance * step);
    has_last.into_iter().for_each(|flag| *flag = is_last.into());
    if trips > 0 {
        (*lower, *upper) =
            (T::wrapped(first + piece.start * step), T::wrapped(first + (piece.end - 1) * step));
    }
}

/// What a team shares of a loop whose pieces the runtime hands out.
struct Progress {
    next: Cell<i128>,
    /// The iteration whose turn it is in an `ordered` region.
    turn: Cell<i128>,
    word: Word,
}

/// One member's state in such a loop.
pub struct Dispatch {
    progress: Rc<Progress>,
    schedule: Schedule,
    first: i128,
    step: i128,
    trips: i128,
    round: Cell<i128>,
    iteration: Cell<i128>,
}

extern "C" fn begin_dispatch<T: Index, S: Index>(
    _: Location,
    _: i32,
    schedule: i32,
    lower: T,
    upper: T,
    step: S,
    chunk: S,
) {
    let member = begin(|keys| keys.worksharing);
    member.dispatch.replace(Some(Rc::new(Dispatch {
        progress: member.next_construct(|| Progress {
            next: Cell::new(0),
            turn: Cell::new(0),
            word: Word::new(),
        }),
        schedule: Schedule::decode(&member, schedule, chunk.into()),
        first: lower.into(),
        step: step.into(),
        trips: trip_count(lower.into(), upper.into(), step.into()),
        round: Cell::new(0),
        iteration: Cell::new(0),
    })));
}

impl Dispatch {
    fn take_piece(&self, member: &Member) -> Range<i128> {
        let Progress { next, word, .. } = &*self.progress;
        let size = match self.schedule {
            Schedule::Dynamic(chunk) => chunk,
            Schedule::Guided(chunk) => chunk.max((self.trips - next.get()) / (2 * member.team.size as i128)),
            fixed => return fixed.piece(self.trips, member, self.round.replace(self.round.get() + 1)),
        };
        word.locked(|| word.update());
        let end = self.trips.min(next.get() + size);
        next.replace(end)..end
    }

    /// Where the thread that has `iteration` waits. No address of the program's is so high.
    fn place_of(&self, iteration: i128) -> u64 {
        address_of(&*self.progress) ^ (iteration as u64) << 48
    }

    fn await_turn(&self) {
        self.progress.word.touch();
        while self.progress.turn.get() < self.iteration.get() {
            waiting::wait(self.place_of(self.iteration.get()), "its turn in an `ordered` region", None);
        }
    }

    fn pass_turn(&self) {
        let next = self.iteration.get() + 1;
        if self.progress.turn.get() < next {
            self.progress.word.touch();
            self.progress.turn.set(next);
            waiting::wake_all(self.place_of(next));
        }
    }
}

/// Returns whether there is one.
extern "C" fn next_chunk<T: Index>(
    _: Location,
    _: i32,
    has_last: Option<&mut i32>,
    lower: &mut T,
    upper: &mut T,
    stride: Option<&mut T>,
) -> i32 {
    let member = begin(|keys| keys.worksharing);
    let Some(dispatch) = member.dispatch.take() else { return 0 };
    let piece = dispatch.take_piece(&member);
    if piece.is_empty() {
        return 0;
    }
    let value = |iteration| T::wrapped(dispatch.first + iteration * dispatch.step);
    (*lower, *upper) = (value(piece.start), value(piece.end - 1));
    stride.into_iter().for_each(|stride| *stride = T::wrapped(dispatch.step));
    has_last.into_iter().for_each(|flag| *flag = (piece.end == dispatch.trips).into());
    dispatch.iteration.set(piece.start);
    member.dispatch.replace(Some(dispatch));
    1
}

fn with_dispatch(action: impl FnOnce(&Dispatch)) {
    let dispatch = begin(|keys| keys.query).dispatch.borrow().clone();
    dispatch.as_deref().map(action);
}

extern "C" fn begin_ordered() {
    with_dispatch(Dispatch::await_turn);
}

extern "C" fn end_ordered() {
    with_dispatch(Dispatch::pass_turn);
}

/// An iteration that skipped its `ordered` region still has to pass the turn on.
extern "C" fn end_iteration() {
    with_dispatch(|dispatch| {
        dispatch.await_turn();
        dispatch.pass_turn();
        dispatch.iteration.update(|iteration| iteration + 1);
    });
}
