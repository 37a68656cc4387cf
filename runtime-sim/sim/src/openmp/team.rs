//! A team of threads, and one thread's place in it.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use super::dependences::Dependences;
use super::doacross::Nest;
use super::loops::Dispatch;
use super::pool::Pool;
use super::scheduling::Sleeper;
use super::settings::Controls;
use super::task::Task;
use crate::threads::{Sample, Word};

pub struct Team {
    pub size: usize,
    /// The thread that began the region, as it was before.
    pub parent: Option<Rc<Member>>,
    pub level: i32,
    /// Counts only the teams of several threads.
    pub active_level: i32,

    pub pool: RefCell<Pool>,
    pub dependences: RefCell<Dependences>,
    /// Explicit tasks that have been submitted and are not complete.
    pub unfinished: Cell<usize>,
    /// Those of them that are ready or blocked.
    pub pending: Cell<usize>,
    /// Those of them that need an event.
    pub detached: Cell<usize>,
    /// Rises whenever the ready tasks change.
    pub version: Cell<u64>,
    pub sleepers: RefCell<VecDeque<Sleeper>>,

    pub barrier: Barrier,
    /// The one at the end of the region, which a cancellation does not skip.
    pub join: Barrier,
    pub is_cancelled: Cell<bool>,
    pub is_loop_cancelled: Cell<bool>,
    pub singles: Cell<u64>,
    /// What `copyprivate` copies from.
    pub broadcast: Cell<u64>,
    constructs: RefCell<BTreeMap<u64, Construct>>,
    pub word: Word,
}

/// The state of a construct that some members have reached, and how many have not.
type Construct = (Rc<dyn Any>, usize);

#[derive(Default)]
pub struct Barrier {
    pub arrived: Cell<usize>,
    pub passed: Cell<u64>,
}

impl Team {
    pub fn new(size: usize, parent: Option<Rc<Member>>) -> Rc<Self> {
        let outer = parent.as_ref().map(|parent| &parent.team);
        Rc::new(Self {
            size,
            level: outer.map_or(0, |outer| outer.level + 1),
            active_level: outer.map_or(0, |outer| outer.active_level) + i32::from(size > 1),
            parent,
            pool: Default::default(),
            dependences: Default::default(),
            unfinished: Default::default(),
            pending: Default::default(),
            detached: Default::default(),
            version: Default::default(),
            sleepers: Default::default(),
            barrier: Default::default(),
            join: Default::default(),
            is_cancelled: Default::default(),
            is_loop_cancelled: Default::default(),
            singles: Default::default(),
            broadcast: Default::default(),
            constructs: Default::default(),
            word: Word::new(),
        })
    }
}

pub struct Member {
    pub team: Rc<Team>,
    pub number: usize,
    task: RefCell<Rc<Task>>,
    /// The thread's counters and the time when the task last began or went on.
    pub mark: Cell<(Sample, u64)>,
    /// The `num_threads` of the next region.
    pub requested_threads: Cell<Option<i32>>,
    pub is_at_barrier: Cell<bool>,
    pub singles: Cell<u64>,
    constructs: Cell<u64>,
    pub dispatch: RefCell<Option<Rc<Dispatch>>>,
    pub nest: RefCell<Option<Rc<Nest>>>,
}

impl Member {
    pub fn new(team: &Rc<Team>, number: usize, controls: Controls) -> Rc<Self> {
        Rc::new(Self {
            team: team.clone(),
            number,
            task: RefCell::new(Task::implicit(team, controls)),
            mark: Default::default(),
            requested_threads: Default::default(),
            is_at_barrier: Default::default(),
            singles: Default::default(),
            constructs: Default::default(),
            dispatch: Default::default(),
            nest: Default::default(),
        })
    }

    pub fn initial(controls: Controls) -> Rc<Self> {
        Self::new(&Team::new(1, None), 0, controls)
    }

    /// The task that it is running.
    pub fn task(&self) -> Rc<Task> {
        self.task.borrow().clone()
    }

    pub fn replace_task(&self, task: Rc<Task>) -> Rc<Task> {
        self.task.replace(task)
    }

    /// The team's state for this member's next construct, which the first to reach it makes. All members
    /// meet the same constructs in the same order.
    pub fn next_construct<T: 'static>(&self, make: impl FnOnce() -> T) -> Rc<T> {
        let number = self.constructs.replace(self.constructs.get() + 1);
        let mut constructs = self.team.constructs.borrow_mut();
        self.team.word.locked(|| self.team.word.update());
        let (state, absent) = constructs.remove(&number).unwrap_or_else(|| (Rc::new(()), self.team.size));
        let state = state.downcast().unwrap_or_else(|_| Rc::new(make()));
        if absent > 1 {
            constructs.insert(number, (state.clone(), absent - 1));
        }
        state
    }
}
