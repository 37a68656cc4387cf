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
use crate::policy::Sample;
use crate::threads::Word;

/// The flags of `__kmpc_omp_task_alloc`.
pub const FINAL: u32 = 2;
pub const HAS_DESTRUCTORS: u32 = 8;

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
            flags: 0,
            state: Cell::new(State::Made),
            controls: Cell::new(controls),
            ancestor: Default::default(),
            parent_number: 0,
            children: Default::default(),
            first_ticket: Cell::new(team.pool.borrow().next_ticket()),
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

    /// `other` must not be complete.
    pub fn descends_from(&self, other: &Self) -> bool {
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
