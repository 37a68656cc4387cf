//! Copies of loops and functions, and the overlap test, compiled and run.

use kerf_ir::graph::Graph;
use kerf_ir::guard::{Emitter, Guard};
use kerf_ir::llvm::{Context, Module, ValueMap};
use kerf_ir::memory::Analysis;

use crate::{output_of, testdata};

/// Versions the innermost loop of `shift`, and has the test's answer printed.
fn version(module: &Module) {
    let (program, handles) = module.read();
    let (analysis, builder) = (Analysis::new(&program), module.context().builder());
    let memory = analysis.function(program.function_named("shift").unwrap());
    let (evolution, loops) = (memory.evolution, &memory.control.loops);
    let id = loops.loops.ids().last();
    let mut guard = Guard::default();
    for edge in Graph::new(&memory, Some(id)).edges.iter().filter(|edge| edge.kind.is_memory()) {
        let tests = memory.overlap_tests(edge, id).unwrap();
        assert!(tests.iter().all(|test| evolution.can_test(test, id)));
        guard.add(tests);
    }
    assert_eq!(guard.len(), 1);

    let preheader = handles.blocks[memory.control.preheader(&program, id).unwrap()];
    builder.position_before(preheader.terminator());
    let apart = Emitter::new(module, &builder, &handles, evolution).guard(&guard);
    let blocks: Vec<_> = loops[id].blocks.iter().map(|&block| handles.blocks[block]).collect();
    let versions = builder.version_loop(preheader, &blocks, apart, ".apart");
    builder.position_before(versions.copy_entry.terminator());
    builder.call(module.function("mark").unwrap(), &[]);
}

/// Has a copy of `shift` run in its place.
fn replace(module: &Module) {
    let original = module.function("shift").unwrap();
    let copy = module.add_function_like(original, "copy", original.symbol_type());
    let mut map = ValueMap::default();
    original.params().into_iter().zip(copy.params()).for_each(|(old, new)| map.insert(old, new));
    module.context().builder().clone_blocks(&original.blocks(), copy, "", &mut map);
    original.replace_uses_with(copy);
}

#[test]
fn a_versioned_loop_runs_its_copy_exactly_when_the_arrays_are_apart() {
    let ir = output_of("clang-22 -O1 -g -S -emit-llvm -o -", Some(&testdata("copies/shift.c")));
    let (context, folder) = (Context::default(), tempfile::tempdir().unwrap());
    let run = |module: &Module| {
        module.verify().unwrap();
        let path = folder.path().join("shift.ll");
        std::fs::write(&path, module.to_text()).unwrap();
        let program = folder.path().join("shift");
        output_of(&format!("clang-22 -w -o {}", program.display()), Some(&path));
        String::from_utf8(std::process::Command::new(program).output().unwrap().stdout).unwrap()
    };
    let mut module = context.parse(&ir, "shift.ll").unwrap();
    module.run_passes("function(loop-simplify,lcssa)", Default::default()).unwrap();
    let expected = run(&module);
    version(&module);
    replace(&module);
    let output = run(&module);
    assert_eq!(output.replace('+', ""), expected);
    let rows_apart: Vec<_> = output.lines().map(|line| line.matches('+').count()).collect();
    assert_eq!(rows_apart, [2, 1, 0, 0, 0, 1, 2]);
}
