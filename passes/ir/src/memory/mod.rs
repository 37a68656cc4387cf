//! What memory each instruction touches, and when two of them can touch the same.
//!
//! A module is open: unseen code may call what it exports, and do anything with what reaches it. Making
//! the symbols internal is all that closes it.

mod access;
mod alias;
mod behaviour;
mod calls;
mod conduct;
mod effects;
mod endings;
mod fresh;
mod kills;
mod library;
mod objects;
mod points_to;
mod private;
mod roots;
mod scratch;
mod summaries;
mod tags;
mod wrappers;

pub use access::{Access, FunctionMemory, Mode};
pub use alias::{Conflict, Precision, Reason};
pub use behaviour::Behaviour;
pub use calls::{CallGraph, Callee, Component, SetId};
pub use conduct::Conduct;
pub use effects::{Effects, Footprint};
pub use library::Model;
pub use objects::{Object, ObjectId, Targets};
pub use points_to::PointsTo;
pub use scratch::Scratch;

use crate::address::{Evolution, argument_ranges};
use crate::{BlockId, FuncId, Program, Table};

/// The one dependence analysis, for a whole module.
pub struct Analysis<'p> {
    pub program: &'p Program,
    pub points_to: PointsTo,
    pub calls: CallGraph,
    behaviours: behaviour::Behaviours,
    evolutions: Table<FuncId, Option<Evolution<'p>>>,
    summaries: summaries::Summaries,
    recycles_memory: bool,
    conducts: std::cell::OnceCell<conduct::Conducts>,
    /// Calls of the library leave errno alone.
    errno_apart: bool,
    doomed: Option<Table<BlockId, bool>>,
}

impl<'p> Analysis<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self::without_summaries(program).with_summaries()
    }

    /// For a client that spreads code over threads, each with its own errno, and so answers for the errno of
    /// library calls itself. With `orders_endings` it also holds back each [ending](Self::endings) until its turn.
    pub fn for_threads(program: &'p Program, orders_endings: bool) -> Self {
        let analysis = Self::without_summaries(program);
        let doomed = orders_endings.then(|| analysis.find_doomed());
        Self { errno_apart: true, doomed, ..analysis }.with_summaries()
    }

    /// For C and C++ as the front end wrote them, where an access to a member stays within it. By LLVM's rules, one
    /// array in a struct lets each of the struct's pointers be any other.
    pub fn for_c(program: &'p Program) -> Self {
        Self::build(program, true).with_summaries()
    }

    /// A quicker analysis, to which a call of a body may do anything.
    pub fn without_summaries(program: &'p Program) -> Self {
        Self::build(program, false)
    }

    fn build(program: &'p Program, trusts_members: bool) -> Self {
        let arguments = std::rc::Rc::new(argument_ranges(program));
        let evolution =
            |id: FuncId| program[id].has_body().then(|| Evolution::new(program, id, arguments.clone()));
        let evolutions = Table::from_fn(program.functions.ids(), evolution);
        let behaviours = behaviour::Behaviours::new(program);
        let points_to = PointsTo::new(program, &behaviours, &evolutions, trusts_members);
        let calls = CallGraph::new(program, &behaviours, &points_to, &evolutions);
        let summaries = summaries::Summaries::new(program);
        let recycles_memory = program.bodies().any(|function| tags::recycles_memory(program, function));
        Self {
            program,
            points_to,
            calls,
            behaviours,
            evolutions,
            summaries,
            recycles_memory,
            conducts: Default::default(),
            errno_apart: false,
            doomed: None,
        }
    }

    /// The addresses and control flow of a function that has a body.
    pub fn evolution(&self, function: FuncId) -> &Evolution<'p> {
        self.evolutions[function].as_ref().expect("the function has a body")
    }

    /// The accesses of a function that has a body.
    pub fn function(&self, function: FuncId) -> FunctionMemory<'_> {
        FunctionMemory::new(self, function)
    }

    /// Whether the function is known to return a new allocation.
    pub fn is_allocator(&self, function: FuncId) -> bool {
        self.behaviours.allocators[function]
    }

    pub fn behaviour(&self, function: FuncId) -> &Behaviour {
        &self.behaviours.functions[function]
    }
}
