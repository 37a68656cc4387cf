//! Walks of graphs that several passes make.

use std::collections::BTreeSet;

use kerf_ir::FuncId;
use kerf_ir::memory::{Analysis, Callee};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

/// `starts`, and all that `next` leads to from them.
pub fn reachable<T: Copy + Ord, I: IntoIterator<Item = T>>(
    starts: impl IntoIterator<Item = T>,
    mut next: impl FnMut(T) -> I,
) -> BTreeSet<T> {
    let (mut reached, mut pending) = (BTreeSet::new(), Vec::from_iter(starts));
    while let Some(node) = pending.pop() {
        if reached.insert(node) {
            pending.extend(next(node));
        }
    }
    reached
}

/// The same as a list, the nearest first.
pub fn breadth_first<T: Copy + Ord, I: IntoIterator<Item = T>>(
    start: T,
    mut next: impl FnMut(T) -> I,
) -> Vec<T> {
    let (mut order, mut seen, mut at) = (vec![start], BTreeSet::from([start]), 0);
    while let Some(&node) = order.get(at) {
        order.extend(next(node).into_iter().filter(|&other| seen.insert(other)));
        at += 1;
    }
    order
}

/// A graph of the nodes `0..count`.
pub fn digraph(count: usize, edges: impl IntoIterator<Item = (usize, usize)>) -> DiGraph<(), ()> {
    let mut graph = DiGraph::new();
    (0..count).for_each(|_| _ = graph.add_node(()));
    graph.extend_with_edges(edges.into_iter().map(|(from, to)| (from as u32, to as u32)));
    graph
}

/// The strongly connected components, each after those that lead to it, and the position of each node's.
pub fn components(graph: &DiGraph<(), ()>) -> (Vec<Vec<usize>>, Vec<usize>) {
    let (mut components, mut component_of) = (Vec::new(), vec![0; graph.node_count()]);
    for members in kosaraju_scc(graph).into_iter().rev() {
        members.iter().for_each(|member| component_of[member.index()] = components.len());
        components.push(members.iter().map(|member| member.index()).collect());
    }
    (components, component_of)
}

/// The functions that have a body, each after those that it calls and with whether it is part of a recursion.
pub fn callees_first<'a>(analysis: &'a Analysis) -> impl DoubleEndedIterator<Item = (FuncId, bool)> + 'a {
    analysis.calls.components.iter().flat_map(|component| {
        component.members.iter().filter_map(|&member| match member {
            Callee::Function(function) if analysis.program[function].has_body() => {
                Some((function, component.recursive))
            }
            _ => None,
        })
    })
}

/// These functions and all that they may call.
pub fn called_from(analysis: &Analysis, roots: impl IntoIterator<Item = FuncId>) -> BTreeSet<FuncId> {
    reachable(roots, |function| {
        analysis.program[function].insts.iter().flat_map(|inst| analysis.bodies(inst))
    })
}
