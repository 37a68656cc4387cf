//! What the runtime knows of a task.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use smallvec::SmallVec;

use super::RUNTIME;
use super::dependences::Claim;
use super::descriptor::Descriptor;
use super::groups::Group;
use super::settings::Controls;
use super::team::Team;
use crate::threads::{Sample, Word};

/// The flags of `__kmpc_omp_task_alloc`.
const TIED: u32 = 1;
pub const FINAL: u32 = 2;
pub const HAS_DESTRUCTORS: u32 = 8;

/// How many tasks a stack may hold before it takes only descendants, which the program's own depth bounds.
const DEEPEST_STACK: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Made,
    /// Its dependences are not met.
    Blocked,
    /// The same, and its creator waits to run it.
    Awaited,
    Ready,
    Running,
    /// An untied task has asked to go on later.
    Resubmitted,
    /// Its code has ended, but its event has not come.
    Detached,
    Complete,
}

pub struct Task {
    /// Counts all tasks, from 1.
    pub number: u64,
    pub team: Rc<Team>,
    /// `None` for an implicit task, or one that stands for the dependences of a `taskwait`.
    pub code: Option<Code>,
    pub flags: u32,
    pub state: Cell<State>,
    pub controls: Cell<Controls>,
    /// Its parent or, once that is complete, any ancestor up to the nearest that is not.
    ancestor: RefCell<Option<Rc<Task>>>,
    parent_number: u64,
    /// Those that are submitted and not complete.
    pub children: Cell<usize>,
    /// No descendant has an earlier ticket.
    pub first_ticket: Cell<u64>,
    has_made_tasks: Cell<bool>,
    /// While it runs: how many tasks are below it on the stack, and the nearest tied one that is not at a barrier.
    depth: Cell<usize>,
    tied_below: RefCell<Option<Rc<Task>>>,
    /// The innermost taskgroup that it is in, or has begun.
    pub group: RefCell<Option<Rc<Group>>>,
    pub claims: RefCell<Vec<Claim>>,
    /// How many of its claims must wait for earlier tasks.
    pub blockers: Cell<usize>,
    pub needs_event: Cell<bool>,
    pub samples: RefCell<SmallVec<[Sample; 1]>>,
    pub word: Word,
}

#[derive(Clone, Copy)]
pub struct Code {
    pub descriptor: Descriptor,
    pub kind: usize,
}

impl Task {
    fn new(team: &Rc<Team>, controls: Controls) -> Self {
        Self {
            number: RUNTIME.with(|runtime| {
                runtime.tasks_made += 1;
                runtime.tasks_made
            }),
            team: team.clone(),
            code: None,
            flags: TIED,
            state: Cell::new(State::Made),
            controls: Cell::new(controls),
            ancestor: Default::default(),
            parent_number: 0,
            children: Default::default(),
            first_ticket: Cell::new(team.pool.borrow().next_ticket()),
            has_made_tasks: Default::default(),
            depth: Default::default(),
            tied_below: Default::default(),
            group: Default::default(),
            claims: Default::default(),
            blockers: Default::default(),
            needs_event: Default::default(),
            samples: Default::default(),
            word: Word::new(),
        }
    }

    pub fn implicit(team: &Rc<Team>, controls: Controls) -> Rc<Self> {
        Rc::new(Self::new(team, controls))
    }

    pub fn child(self: &Rc<Self>, code: Option<Code>, flags: u32) -> Rc<Self> {
        self.forget_complete_ancestors();
        self.has_made_tasks.set(true);
        Rc::new(Self {
            code,
            flags: flags | self.flags & FINAL,
            ancestor: RefCell::new(Some(self.clone())),
            parent_number: self.number,
            group: self.group.clone(),
            ..Self::new(&self.team, self.controls.get())
        })
    }

    /// Otherwise a chain of tasks, each made by the last, would keep all of them in memory.
    pub fn forget_complete_ancestors(&self) {
        let mut ancestor = self.ancestor.borrow_mut();
        while let Some(complete) = ancestor.take_if(|task| task.state.get() == State::Complete) {
            ancestor.clone_from(&complete.ancestor.borrow());
        }
    }

    /// Dependences hold between the tasks for which this is the same.
    pub fn family(&self) -> u64 {
        self.parent_number
    }

    /// Its parent, unless that is complete and forgotten.
    pub fn parent(&self) -> Option<Rc<Self>> {
        self.ancestor.borrow().clone().filter(|task| task.number == self.parent_number)
    }

    /// Notes that it runs on top of `below`, or with `None` at a barrier or no longer.
    pub fn place_on(&self, below: Option<&Rc<Self>>) {
        self.depth.set(below.map_or(0, |below| below.depth.get() + 1));
        let tied = |below: &Rc<Self>| {
            if below.flags & TIED != 0 { Some(below.clone()) } else { below.tied_below.borrow().clone() }
        };
        self.tied_below.replace(below.and_then(tied));
    }

    fn admits_strangers(&self) -> bool {
        self.flags & TIED == 0 && self.depth.get() < DEEPEST_STACK
    }

    /// Whether its thread may run `other` while this task waits.
    ///
    /// OpenMP allows only the descendants of the tied tasks on the stack. An untied task must also not be buried
    /// under one that comes to wait for it. Its descendants cannot, and nor can a task that has made no others
    /// yet: all that such a task can wait for will start later than anything now on a stack.
    pub fn admits(&self, other: &Self) -> bool {
        self.admits_strangers()
            && !other.has_made_tasks.get()
            && self.tied_below.borrow().as_ref().is_none_or(|tied| other.descends_from(tied))
            || other.descends_from(self)
    }

    /// It admits no task with an earlier ticket.
    pub fn first_admitted(&self) -> u64 {
        match self.admits_strangers() {
            true => self.tied_below.borrow().as_ref().map_or(0, |tied| tied.first_ticket.get()),
            false => self.first_ticket.get(),
        }
    }

    /// `other` must not be complete.
    fn descends_from(&self, other: &Self) -> bool {
        // An ancestor is older.
        self.number > other.number
            && self
                .ancestor
                .borrow()
                .as_ref()
                .is_some_and(|up| up.number == other.number || up.descends_from(other))
    }

    pub fn is_cancelled(&self) -> bool {
        self.team.is_cancelled.get() || self.group.borrow().as_ref().is_some_and(|group| group.is_cancelled())
    }
}
