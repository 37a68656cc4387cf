//! The problem and its answer as plain data: a loop's dependence graph, and a schedule of it.

use kerf_machine::Class;
use kerf_machine::vliw::{Action, Form};
use serde::{Deserialize, Serialize};

/// Keeps the work on one loop within seconds.
pub const MOST_OPERATIONS: usize = 600;
/// A longer distance is taken as this, which is safe and binds no schedule of a sensible length.
pub const LONGEST_DISTANCE: u32 = 64;
const MOST_INPUTS: usize = 128;
const MOST_ORDERS: usize = 100_000;
const LONGEST_DELAY: u32 = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    pub operations: Vec<Operation>,
    #[serde(default)]
    pub orders: Vec<Order>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operation {
    #[serde(default)]
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    pub class: Class,
    /// How many instructions of the class it takes, one after the other.
    #[serde(default = "one")]
    pub count: u32,
    #[serde(default)]
    pub inputs: Vec<Input>,
    /// Whether two copies could disagree, so that it must not be replicated.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unique: bool,
}

fn one() -> u32 {
    1
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, try_from = "WrittenInput")]
pub enum Input {
    /// Another operation's result, from `distance` iterations before.
    Value { from: usize, distance: u32 },
    /// A value from before the loop, by any number that tells it from the others.
    Invariant { invariant: usize },
    /// A result that is not read, but must last until this branch has taken effect, for the code after the loop.
    Kept { kept: usize, distance: u32 },
}

/// An input as a file has it. Unlike an untagged enum, this names a key that it does not know.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenInput {
    from: Option<usize>,
    invariant: Option<usize>,
    kept: Option<usize>,
    distance: Option<u32>,
}

impl TryFrom<WrittenInput> for Input {
    type Error = &'static str;

    fn try_from(written: WrittenInput) -> Result<Self, Self::Error> {
        let distance = written.distance.unwrap_or_default();
        match (written.from, written.invariant, written.kept) {
            (Some(from), None, None) => Ok(Self::Value { from, distance }),
            (None, Some(invariant), None) if written.distance.is_none() => Ok(Self::Invariant { invariant }),
            (None, None, Some(kept)) => Ok(Self::Kept { kept, distance }),
            _ => Err(r#"an input is {"from", "distance"}, {"invariant"} or {"kept", "distance"}"#),
        }
    }
}

/// `to` issues at least `delay` cycles after `from` did, `distance` iterations before.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Order {
    pub from: usize,
    pub to: usize,
    #[serde(default)]
    pub distance: u32,
    #[serde(default = "one")]
    pub delay: u32,
}

impl Operation {
    pub fn action(&self) -> Action {
        Action::Compute(Form { class: self.class, count: self.count })
    }

    pub fn may_be_copied(&self) -> bool {
        !self.unique && !matches!(self.class, Class::Store | Class::Branch | Class::Atomic)
    }

    /// The name, with the place if there is one.
    pub fn describe(&self) -> String {
        self.location
            .as_ref()
            .map_or_else(|| self.name.clone(), |location| format!("{} at {location}", self.name))
    }
}

impl Graph {
    /// Says what is wrong with a graph that came from outside.
    pub fn validate(&self) -> Result<(), String> {
        let operations = &self.operations;
        if !(1..=MOST_OPERATIONS).contains(&operations.len()) || self.orders.len() > MOST_ORDERS {
            return Err(format!(
                "a graph has 1 to {MOST_OPERATIONS} operations and at most {MOST_ORDERS} orders"
            ));
        }
        let mut within_iteration = petgraph::graph::DiGraph::<(), ()>::new();
        let mut link = |from: usize, to: usize, distance: u32, waits: bool| {
            if from.max(to) >= operations.len() {
                return Err(format!("there is no operation {}", from.max(to)));
            }
            within_iteration.extend_with_edges((waits && distance == 0).then_some((from as u32, to as u32)));
            match distance {
                ..=LONGEST_DISTANCE => Ok(()),
                _ => Err(format!("the distance from {from} to {to} exceeds {LONGEST_DISTANCE}")),
            }
        };
        for (to, operation) in operations.iter().enumerate() {
            if !(1..=16).contains(&operation.count) || operation.inputs.len() > MOST_INPUTS {
                return Err(format!(
                    "operation {to} needs a count of 1 to 16 and at most {MOST_INPUTS} inputs"
                ));
            }
            for &input in &operation.inputs {
                let (Input::Value { from, distance } | Input::Kept { kept: from, distance }) = input else {
                    continue;
                };
                link(from, to, distance, matches!(input, Input::Value { .. }))?;
                if !operations[from].action().writes_register() {
                    return Err(format!("operation {to} reads operation {from}, which has no result"));
                }
            }
        }
        for order in &self.orders {
            link(order.from, order.to, order.distance, true)?;
            if order.delay > LONGEST_DELAY {
                return Err(format!("the delay from {} to {} exceeds {LONGEST_DELAY}", order.from, order.to));
            }
        }
        let sorted = petgraph::algo::toposort(&within_iteration, None);
        sorted.map(drop).map_err(|cycle| {
            format!("operation {} depends on itself within one iteration", cycle.node_id().index())
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The operation itself, or a replica.
    Compute,
    Move,
    Transfer,
    Spill,
    Reload,
}

/// What a slot computes or carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Operation(usize),
    Invariant(usize),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Slot {
    pub role: Role,
    #[serde(flatten)]
    pub subject: Subject,
    pub cluster: usize,
    /// The kind of unit; `None` on a bus.
    #[serde(skip)]
    pub unit: Option<usize>,
    /// From the start of the iteration that its subject belongs to.
    pub time: i64,
    /// The slot that supplies each input of an operation, or the one input of another role. `None` for an
    /// invariant that is not in a slot.
    pub inputs: Vec<Option<usize>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub ii: u32,
    pub slots: Vec<Slot>,
}

impl Slot {
    pub fn operation(&self) -> Option<usize> {
        match (self.role, self.subject) {
            (Role::Compute, Subject::Operation(operation)) => Some(operation),
            _ => None,
        }
    }

    pub fn action(&self, graph: &Graph) -> Action {
        match self.role {
            Role::Compute => graph.operations[self.operation().expect("it computes an operation")].action(),
            Role::Move => Action::MOVE,
            Role::Transfer => Action::Transfer,
            Role::Spill => Action::Spill,
            Role::Reload => Action::Reload,
        }
    }
}

impl Schedule {
    pub fn count(&self, role: Role) -> usize {
        self.slots.iter().filter(|slot| slot.role == role).count()
    }

    pub fn branch(&self, graph: &Graph) -> Option<usize> {
        let branches =
            |slot: &Slot| slot.operation().is_some_and(|at| graph.operations[at].class == Class::Branch);
        self.slots.iter().rposition(branches)
    }

    /// The stage of each slot. That of the loop's branch is the one at whose end it takes effect.
    pub fn stages(&self, graph: &Graph, branch_latency: u32) -> Vec<i64> {
        let branch = self.branch(graph);
        let delay = |at| if Some(at) == branch { i64::from(branch_latency) - 1 } else { 0 };
        self.slots
            .iter()
            .enumerate()
            .map(|(at, slot)| (slot.time + delay(at)).div_euclid(self.ii.into()))
            .collect()
    }

    pub fn stage_count(&self, graph: &Graph, branch_latency: u32) -> u32 {
        self.stages(graph, branch_latency).into_iter().max().unwrap_or(0) as u32 + 1
    }

    /// The iterations that must run for the kernel to be reached.
    pub fn filling(&self, graph: &Graph, branch_latency: u32) -> u64 {
        let before = self.branch(graph).map_or(0, |at| self.stages(graph, branch_latency)[at]);
        u64::from(self.stage_count(graph, branch_latency)) - before as u64
    }

    /// Shifts all times alike, so that the branch takes effect as a round ends and the first stage is 0.
    pub fn align(&mut self, graph: &Graph, branch_latency: u32) {
        let start = match self.branch(graph) {
            Some(branch) => self.slots[branch].time + i64::from(branch_latency),
            None => self.slots.iter().map(|slot| slot.time).min().unwrap_or(0),
        };
        self.slots.iter_mut().for_each(|slot| slot.time -= start);
        let first = self.stages(graph, branch_latency).into_iter().min().unwrap_or(0) * i64::from(self.ii);
        self.slots.iter_mut().for_each(|slot| slot.time -= first);
    }
}
