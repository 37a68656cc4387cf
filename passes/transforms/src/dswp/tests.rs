//! The solvers on random graphs, the checker on wrong partitions, and thinned dependences.

use std::collections::BTreeSet;

use kerf_ir::control::LoopId;
use kerf_ir::llvm::Context;
use kerf_ir::memory::Analysis;

use super::problem::{Problem, Solution};
use crate::staging::{Body, Dependences, Layout, MOST_STAGES, Partition, check};

type Edges = Vec<(usize, usize, bool)>;

/// Node 0 ends the loop. A backward edge is carried, and a few forward ones are.
fn random_graph(random: &mut fastrand::Rng) -> (Vec<f64>, Edges) {
    let count = random.usize(2..24);
    let weights =
        (0..count).map(|node| if node == 0 { 1.0 } else { f64::from(1 << random.u32(..9)) }).collect();
    let mut edges: Edges = (0..count).map(|to| (0, to, true)).collect();
    for _ in 0..random.usize(..2 * count) {
        let ends = [random.usize(1..count), random.usize(1..count)];
        let (from, to) = (ends[0].min(ends[1]), ends[0].max(ends[1]));
        edges.push(if from == to || random.u8(..8) == 0 {
            (to, from, true)
        } else {
            (from, to, random.u8(..8) == 0)
        });
    }
    (weights, edges)
}

/// The cycles between iterations on four cores, with free queues.
fn time(problem: &Problem, solution: &Solution) -> Option<f64> {
    let weight =
        |stage| solution.members(stage).iter().map(|&member| problem.components[member].weight).sum::<f64>();
    let stages = 0..solution.replicated.len();
    let shared = stages.clone().map(weight).sum::<f64>() / 4.0;
    let slowest =
        stages.clone().filter(|&stage| !solution.replicated[stage]).map(weight).fold(shared, f64::max);
    (2..=MOST_STAGES).contains(&stages.len()).then_some(slowest)
}

#[test]
fn every_solver_keeps_dependences_forward_and_out_of_replicas() {
    let (mut random, mut replicated, mut near_bound) = (fastrand::Rng::with_seed(6), 0, 0);
    for _ in 0..500 {
        let (weights, edges) = random_graph(&mut random);
        let problem = Problem::new(&weights, &edges);
        let score = |solution: &Solution| time(&problem, solution);
        let best = problem.solve(100, &score).unwrap();
        let bound = problem.bottleneck(true).weight.max(weights.iter().sum::<f64>() / 4.0);
        near_bound += usize::from(score(&best).unwrap() <= 1.25 * bound);
        let others =
            [problem.solve_as_published(4, &score), problem.solve_at_random(&mut random, true, &score)];
        for solution in others.into_iter().flatten().chain([best]) {
            replicated += usize::from(solution.replicated.contains(&true));
            for &(from, to, carried) in &edges {
                let [from, to] = [from, to].map(|node| solution.stage_of[problem.component_of[node]]);
                assert!(
                    from < to || from == to && !(carried && solution.replicated[from]),
                    "{edges:?} {solution:?}"
                );
            }
        }
    }
    assert!(replicated > 300 && near_bound > 450, "{replicated} replicated, {near_bound} near the bound");
}

const WALK: &str = "
define i32 @walk(ptr %head) {
entry:
  br label %loop
loop:
  %node = phi ptr [ %head, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %folded, %loop ]
  %field = getelementptr i8, ptr %node, i64 8
  %key = load i32, ptr %field
  %scaled = mul i32 %sum, 31
  %folded = add i32 %scaled, %key
  %next = load ptr, ptr %node
  %done = icmp eq ptr %next, null
  br i1 %done, label %exit, label %loop
exit:
  %result = phi i32 [ %folded, %loop ]
  ret i32 %result
}";

#[test]
fn the_checker_names_what_is_wrong_with_a_partition() {
    let context = Context::default();
    let program = context.parse(WALK.as_bytes(), "walk.ll").unwrap().read().0;
    let analysis = Analysis::for_threads(&program, true);
    let memory = analysis.function(program.function_named("walk").unwrap());
    let body = Body::new(&memory, LoopId(0)).unwrap();
    let dependences = Dependences::new(&body, false);
    // The stage of each instruction, which stages are replicated, and the fault.
    for (stages, kinds, fault) in [
        ("021122000", "srs", ""),
        ("012211000", "sss", "runs backwards"),
        ("021112000", "sss", "runs backwards"),
        ("011111000", "sr", "carried within a replicated stage"),
        ("021122100", "sss", "runs backwards"),
        ("111111111", "ss", "does not decide when the loop ends"),
        ("031233000", "srrs", "adjacent"),
        ("000000000", "s", "too few"),
        ("021122000", "ss", "has no stage"),
    ] {
        let stage_of = stages.bytes().map(|digit| usize::from(digit - b'0')).collect();
        let replicated = kinds.chars().map(|kind| kind == 'r').collect();
        let partition = Partition { stage_of, replicated, ..Partition::default() };
        let verdict = check(&body, &dependences, &partition, &Layout::new(&body, &dependences, &partition));
        assert_eq!(verdict.is_ok(), fault.is_empty(), "{stages} {kinds}: {verdict:?}");
        assert!(verdict.clone().err().unwrap_or_default().contains(fault), "{stages} {kinds}: {verdict:?}");
    }
}

#[test]
fn thinning_leaves_out_dependences_and_changes_no_component() {
    let context = Context::default();
    // Loads and stores through pointers that may all be equal, between two that are certain to be apart.
    let copies: String = (0..6)
        .map(|n| {
            format!("%p{n} = load ptr, ptr %list\n%v{n} = load i8, ptr %p{n}\nstore i8 %v{n}, ptr %p{n}\n")
        })
        .collect();
    let ir = format!(
        "define void @copy(ptr %list, ptr noalias %own) {{
         entry:
           br label %loop
         loop:
           %i = phi i64 [ 0, %entry ], [ %next, %loop ]
           %element = getelementptr inbounds i8, ptr %own, i64 %i
           %old = load i8, ptr %element
           {copies}
           store i8 %old, ptr %element
           %next = add nuw nsw i64 %i, 1
           %done = icmp eq i64 %next, 100
           br i1 %done, label %exit, label %loop
         exit:
           ret void
         }}"
    );
    let program = context.parse(ir.as_bytes(), "copy.ll").unwrap().read().0;
    let analysis = Analysis::for_threads(&program, true);
    let memory = analysis.function(program.function_named("copy").unwrap());
    let body = Body::new(&memory, LoopId(0)).unwrap();
    let [whole, thin] = [Dependences::new(&body, false), Dependences::thinned(&body, false)];
    let components = |dependences: &Dependences| {
        let firm = dependences.all.iter().filter(|each| each.unless.is_none());
        let edges: Edges = firm.map(|each| (each.from, each.to, each.carried)).collect();
        let components = Problem::new(&vec![1.0; body.nodes.len()], &edges).components.into_iter();
        BTreeSet::from_iter(components.map(|component| (component.nodes, component.sequential)))
    };
    assert_eq!(components(&whole), components(&thin));
    assert!(components(&thin).len() > 3 && 2 * thin.all.len() < whole.all.len());
}
