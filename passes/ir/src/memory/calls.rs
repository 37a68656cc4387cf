//! The call graph. Calls through pointers with the same possible callees share one node.
//!
//! Such a call reaches the functions that its pointer's set names, and if the pointer may be unknown, all that have
//! escaped. Code that is not seen can only call back what it can name or was given, which is [`CallGraph::OUTSIDE`].

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;
use rustc_hash::FxHashMap;

use super::behaviour::{Behaviours, Licence};
use super::points_to::signatures_agree;
use super::{Behaviour, PointsTo};
use crate::address::Evolution;
use crate::{FuncId, Id, InstId, Operand, Program, Table, ids};

ids! {
    pub SetId;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Callee {
    Function(FuncId),
    Set(SetId),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CalleeSet {
    /// Those whose body is the code that runs.
    pub bodies: Vec<FuncId>,
    pub others: Vec<FuncId>,
    /// Code that the module does not even name.
    pub unseen: bool,
}

pub struct CallGraph {
    pub sets: Table<SetId, CalleeSet>,
    /// Components of mutual recursion, callees before callers; within one, as near to that as it allows.
    pub components: Vec<Component>,
    /// Constructors and handlers of `exit`, which run outside `main`.
    pub outside_main: Vec<FuncId>,
    pub has_exit_handlers: bool,
    indirect: FxHashMap<InstId, SetId>,
    graph: DiGraph<Callee, ()>,
    functions: usize,
}

pub struct Component {
    pub members: Vec<Callee>,
    pub recursive: bool,
}

impl CallGraph {
    /// The set of functions that code outside the module may call.
    pub const OUTSIDE: SetId = SetId(0);

    pub(super) fn new(
        program: &Program,
        behaviours: &Behaviours,
        points_to: &PointsTo,
        evolutions: &Table<FuncId, Option<Evolution>>,
    ) -> Self {
        let mut calls = Self {
            sets: Table::default(),
            components: Vec::new(),
            outside_main: program.listed_functions("llvm.global_dtors"),
            has_exit_handlers: false,
            indirect: FxHashMap::default(),
            graph: DiGraph::new(),
            functions: program.functions.len(),
        };
        program.functions.ids().iter().for_each(|id| _ = calls.graph.add_node(Callee::Function(id)));
        let exported =
            program.bodies().filter(|&id| program[id].exported && points_to.open && !program[id].is_hook());
        let entered = exported.chain(points_to.callbacks.iter().chain(&calls.outside_main).copied());
        let mut bodies: Vec<_> = entered.filter(|&id| program[id].has_body()).collect();
        bodies.sort_unstable();
        bodies.dedup();
        calls.add_set(CalleeSet { bodies, others: Vec::new(), unseen: false });

        let escaped = points_to.escaped_functions();
        let mut known = FxHashMap::default();
        for evolution in evolutions.values().flatten() {
            let caller = Callee::Function(evolution.function);
            let insts = evolution.insts();
            let mut callees = Vec::new();
            for (site, called) in insts.filter_map(|inst| Some((inst, program[inst].called()?))) {
                if let Operand::Function(callee) = called {
                    calls.note_exit_handler(program, points_to, site, callee);
                    callees.extend(
                        matches!(behaviours.functions[callee], Behaviour::Body)
                            .then_some(Callee::Function(callee)),
                    );
                } else if program.assembly(site).is_none() {
                    // Functions that escaped are many, so sites of one shape share the search among them.
                    let (named, unknown) = points_to.functions(called);
                    let shape: Vec<_> = program[site]
                        .arguments()
                        .iter()
                        .map(|&value| std::ptr::from_ref(program.type_of(value)))
                        .collect();
                    let set = *known.entry((named, unknown, shape)).or_insert_with_key(|(named, ..)| {
                        let mut members: Vec<_> =
                            named.iter().chain(escaped.iter().filter(|_| unknown)).copied().collect();
                        members.retain(|&callee| signatures_agree(program, site, callee));
                        members.sort_unstable();
                        members.dedup();
                        let unseen = unknown && points_to.open || members.is_empty();
                        let (bodies, others) = members
                            .into_iter()
                            .partition(|&id| matches!(behaviours.functions[id], Behaviour::Body));
                        calls.add_set(CalleeSet { bodies, others, unseen })
                    });
                    calls.indirect.insert(site, set);
                    callees.push(Callee::Set(set));
                }
                let calls_back =
                    calls.without_body(program, behaviours, site).any(|behaviour| match behaviour {
                        Behaviour::Library(model) => {
                            model.calls_back() || model.io && behaviours.cookie_streams
                        }
                        Behaviour::Opaque => Licence::of(program, site).calls_back(),
                        _ => false,
                    });
                callees.extend(calls_back.then_some(Callee::Set(Self::OUTSIDE)));
            }
            callees.sort_unstable();
            callees.dedup();
            callees
                .into_iter()
                .for_each(|callee| _ = calls.graph.add_edge(calls.node(caller), calls.node(callee), ()));
        }
        calls.has_exit_handlers = !calls.outside_main.is_empty();
        calls.outside_main.extend(program.listed_functions("llvm.global_ctors"));
        calls.find_components();
        calls
    }

    fn note_exit_handler(&mut self, program: &Program, points_to: &PointsTo, site: InstId, callee: FuncId) {
        let registers = ["atexit", "at_quick_exit", "__cxa_atexit", "__cxa_thread_atexit"]
            .contains(&program[callee].name.as_str());
        if let (true, Some(&handler)) = (registers, program[site].arguments().first()) {
            let (named, unknown) = points_to.functions(handler);
            let takes_little = |&&function: &&FuncId| unknown && program[function].params.len() <= 1;
            self.outside_main.extend(named.iter().chain(points_to.callbacks.iter().filter(takes_little)));
        }
    }

    fn add_set(&mut self, set: CalleeSet) -> SetId {
        let node = self.graph.add_node(Callee::Set(SetId::new(self.sets.len())));
        set.bodies
            .iter()
            .for_each(|&body| _ = self.graph.add_edge(node, self.node(Callee::Function(body)), ()));
        self.sets.push(set)
    }

    fn node(&self, callee: Callee) -> NodeIndex {
        NodeIndex::new(match callee {
            Callee::Function(function) => function.index(),
            Callee::Set(set) => self.functions + set.index(),
        })
    }

    fn find_components(&mut self) {
        let graph = &self.graph;
        let (mut finished, mut walk, mut clock) =
            (vec![0; graph.node_count()], DfsPostOrder::empty(graph), 0..);
        for root in graph.node_indices() {
            walk.move_to(root);
            while let Some(node) = walk.next(graph) {
                finished[node.index()] = clock.next().unwrap_or_default();
            }
        }
        let component = |mut nodes: Vec<NodeIndex>| {
            nodes.sort_unstable_by_key(|node| finished[node.index()]);
            let recursive = nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0]);
            Component { members: nodes.iter().map(|&node| graph[node]).collect(), recursive }
        };
        self.components = kosaraju_scc(graph).into_iter().map(component).collect();
    }

    pub fn callees(&self, caller: Callee) -> impl Iterator<Item = Callee> {
        self.graph.neighbors(self.node(caller)).map(|node| self.graph[node])
    }

    pub fn callers(&self, callee: Callee) -> impl Iterator<Item = Callee> {
        self.graph.neighbors_directed(self.node(callee), petgraph::Incoming).map(|node| self.graph[node])
    }

    /// The bodies that a call may run, directly.
    pub(super) fn with_body(
        &self,
        program: &Program,
        behaviours: &Behaviours,
        site: InstId,
    ) -> Option<Callee> {
        match program.callee(site) {
            Some(callee) => {
                matches!(behaviours.functions[callee], Behaviour::Body).then_some(Callee::Function(callee))
            }
            None => self
                .indirect
                .get(&site)
                .filter(|&&set| !self.sets[set].bodies.is_empty())
                .map(|&set| Callee::Set(set)),
        }
    }

    /// The behaviour of each other thing that a call may run.
    pub(super) fn without_body<'a>(
        &'a self,
        program: &Program,
        behaviours: &'a Behaviours,
        site: InstId,
    ) -> impl Iterator<Item = Behaviour> + use<'a> {
        let (direct, set) = (program.callee(site), self.indirect.get(&site).map(|&set| &self.sets[set]));
        let unseen = direct.is_none() && set.is_none_or(|set| set.unseen);
        // Unseen code may do whatever a library function does.
        let listed = set.filter(|_| !unseen).into_iter().flat_map(|set| set.others.iter().copied());
        let known = direct.into_iter().chain(listed).map(|callee| behaviours.functions[callee]);
        known
            .filter(|behaviour| !matches!(behaviour, Behaviour::Body))
            .chain(unseen.then_some(Behaviour::Opaque))
    }
}
