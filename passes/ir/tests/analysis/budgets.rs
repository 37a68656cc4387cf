//! Past a budget the answer is coarser, still holds the real dependences, and says so.

use kerf_ir::graph::{Graph, Kind};
use kerf_ir::memory::{Analysis, Reason};
use kerf_ir::{InstId, Op, Program};

use crate::{read, read_after};

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|at| line(at) + "\n").collect()
}

fn named(program: &Program, name: &str) -> InstId {
    program.insts.iter().find(|(_, inst)| &*inst.name == name).unwrap().0
}

/// The reason for a flow from the instruction just before the load `%last` to that load.
fn reason_for_last_flow(analysis: &Analysis) -> Option<Reason> {
    let load = named(analysis.program, "last");
    let edges = analysis.function(analysis.program.function_of(load)).memory_edges(InstId(load.0 - 1), load);
    edges.iter().find(|edge| edge.kind == Kind::Flow)?.reason
}

#[test]
fn a_pointer_with_many_targets() {
    for (count, coarse) in [(20, false), (2000, true)] {
        let ir = format!(
            "{}@slot = global ptr null\ndefine void @main() {{\n{}%p = load ptr, ptr @slot\n\
             store i8 1, ptr %p\n%last = load i8, ptr @g7\nret void\n}}",
            lines(count, |at| format!("@g{at} = global i8 0")),
            lines(count, |at| format!("store ptr @g{at}, ptr @slot")),
        );
        let program = read_after(ir.as_bytes(), "", true);
        let analysis = Analysis::new(&program);
        assert_eq!(analysis.points_to.coarsened > 0, coarse);
        assert!(reason_for_last_flow(&analysis).is_some());
    }
}

#[test]
fn a_call_that_touches_many_objects() {
    for (count, coarse) in [(20, false), (2000, true)] {
        let ir = format!(
            "{}define void @fill() {{\n{}ret void\n}}\n\
             define void @main() {{\ncall void @fill()\n%last = load i8, ptr @g7\nret void\n}}",
            lines(count, |at| format!("@g{at} = global i8 0")),
            lines(count, |at| format!("store i8 1, ptr @g{at}")),
        );
        let program = read_after(ir.as_bytes(), "", true);
        assert_eq!(reason_for_last_flow(&Analysis::new(&program)).unwrap() == Reason::Budget, coarse);
    }
}

#[test]
fn a_loop_with_many_accesses() {
    let program = read(&format!(
        "define void @f(ptr %p) {{\nbr label %body\nbody:\n{}br label %body\n}}",
        lines(5000, |at| format!("store i16 {at}, ptr %p"))
    ));
    let analysis = Analysis::new(&program);
    let memory = analysis.function(program.function_named("f").unwrap());
    let graph = Graph::new(&memory, memory.control.loops.loops.ids().get(0));
    assert!(graph.coarse && graph.edges.len() < 20_000);
    let stores =
        |insts: &Vec<InstId>| insts.iter().filter(|&&inst| matches!(program[inst].op, Op::Store(_))).count();
    assert_eq!(graph.components().iter().map(stores).max(), Some(5000));
}

/// Following the chain by recursion would overflow the stack.
#[test]
fn an_address_at_the_end_of_a_long_chain() {
    let program = read(&format!(
        "define void @f(ptr %p0, i64 %i0) {{\n{}store i8 0, ptr %p20000\n%last = load i8, ptr %p0\nret void\n}}",
        lines(20_000, |at| {
            format!("%i{0} = xor i64 %i{at}, {at}\n%p{0} = getelementptr i8, ptr %p{at}, i64 %i{0}", at + 1)
        })
    ));
    assert!(reason_for_last_flow(&Analysis::new(&program)).is_some());
}
