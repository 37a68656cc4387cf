//! IR from other front ends, and random IR, goes through every analysis.

use kerf_ir::address::Level;
use kerf_ir::control::Frequencies;
use kerf_ir::graph::Graph;
use kerf_ir::memory::Analysis;

use crate::{output_of, read_after, testdata};

/// Checks what holds of every graph, and returns the number of memory edges.
fn analyse_all(ir: &[u8], closed: bool) -> usize {
    let program = read_after(ir, "", closed);
    let (analysis, mut memory_edges) = (Analysis::new(&program), 0);
    for memory in program.bodies().map(|function| analysis.function(function)) {
        let (cfg, loops) = (&memory.control.cfg, &memory.control.loops);
        assert_eq!(Frequencies::new(&program, cfg, loops).block(cfg.entry()), 1.0);
        for scope in loops.loops.ids().iter().map(Some).chain([None]) {
            let graph = Graph::new(&memory, scope);
            let components = graph.components();
            let mut position = kerf_ir::Table::filled(program[memory.function].insts, None);
            for (at, component) in components.iter().enumerate() {
                component.iter().for_each(|&inst| assert!(position[inst].replace(at).is_none()));
            }
            let private = scope.map(|id| memory.private_storage(id)).unwrap_or_default();
            for edge in &graph.edges {
                assert!(position[edge.from].unwrap() <= position[edge.to].unwrap());
                assert_eq!(edge.level == Level::SameIteration, edge.distances.is_empty());
                assert!(edge.distances.first().is_none_or(|carried| carried.min >= 1));
                assert_eq!(edge.kind.is_memory(), edge.reason.is_some());
                let tests = scope.and_then(|id| memory.overlap_tests(edge, id));
                assert!(edge.kind.is_memory() || tests.is_none() && !memory.is_through(edge, &private));
                memory_edges += usize::from(edge.kind.is_memory());
            }
        }
    }
    memory_edges
}

#[test]
fn other_languages() {
    let compilers = [
        ("clang++-22 -g -S -emit-llvm -o - -O", "opt/shapes.cpp"),
        ("flang-22 -g -S -emit-llvm -o - -O", "opt/norm.f90"),
        ("rustc -g --crate-type=lib --emit=llvm-ir=- -Copt-level=", "opt/words.rs"),
    ];
    for (compiler, file) in compilers {
        let edges = [0, 2].map(|level| {
            let ir = output_of(&format!("{compiler}{level}"), Some(&testdata(file)));
            analyse_all(&ir, false) + analyse_all(&ir, true)
        });
        assert!(edges[0] > 0, "{file}");
    }
}

#[test]
fn unusual_instructions() {
    let text = std::fs::read_to_string(testdata("machine/unusual.ll")).unwrap();
    for layout in ["p:64:64", "p:32:32", "p:16:16", "p:128:128"] {
        assert!(analyse_all(format!("target datalayout = \"{layout}\"\n{text}").as_bytes(), false) > 0);
    }
}

#[test]
fn random_ir() {
    for seed in 0..20 {
        assert!(analyse_all(&output_of(&format!("llvm-stress-22 -size=300 -seed={seed}"), None), false) > 0);
    }
}
