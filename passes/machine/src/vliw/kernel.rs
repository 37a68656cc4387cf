//! A software-pipelined loop as the machine sees it. Round `k` issues everything at `time + k × ii`.

use super::Form;
use crate::Class;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Compute(Form),
    /// Sends a register over a bus. The value lands in each cluster that reads it.
    Transfer,
    /// Stores a register in a spill slot, which only a reload can read.
    Spill,
    Reload,
}

impl Action {
    pub const MOVE: Self = Self::Compute(Form::of(Class::Alu));

    /// `None` for what takes a bus rather than a unit.
    pub fn form(self) -> Option<Form> {
        match self {
            Self::Compute(form) => Some(form),
            Self::Transfer => None,
            Self::Spill => Some(Form::of(Class::Store)),
            Self::Reload => Some(Form::of(Class::Load)),
        }
    }

    pub fn writes_register(self) -> bool {
        self.form().is_none_or(|form| !matches!(form.class, Class::Store | Class::Branch))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    /// The result of another issue, from `distance` rounds before.
    Value { from: usize, distance: u32 },
    /// A value from before the loop, which holds a register throughout in each cluster that reads it.
    Invariant(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Issue {
    pub action: Action,
    pub cluster: usize,
    /// The kind of unit; `None` on a bus.
    pub unit: Option<usize>,
    pub time: i64,
    pub reads: Vec<Read>,
}

/// `to` must issue at least `delay` cycles after `from` did, `distance` rounds before.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Order {
    pub from: usize,
    pub to: usize,
    pub distance: u32,
    pub delay: u32,
}

/// A result that the code after the loop may need, so that it holds its register until this time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kept {
    pub from: usize,
    pub until: i64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kernel {
    pub ii: u32,
    pub issues: Vec<Issue>,
    pub orders: Vec<Order>,
    pub kept: Vec<Kept>,
}
