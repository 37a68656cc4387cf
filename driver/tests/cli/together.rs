//! Passes in combination, and run twice.

use crate::support::{Scratch, repository};

#[test]
fn the_worked_example_keeps_its_bits_through_three_passes_and_faults() {
    let scratch = Scratch::new();
    scratch.write("a.c", std::fs::read(repository("examples/spectrum/spectrum.c")).unwrap());
    let expected = scratch.shell("kerf cc -passes=reduce a.c && ./a.out").succeeds().stdout.clone();
    let machine = "--set variation.enabled=true --set faults.kind=transient --set faults.interval=20000";
    let run =
        scratch.kerf(&format!("sim a.c -passes=reduce,dswp,idem:max-region=2000 {machine} --report r.json"));
    assert_eq!(run.succeeds().stdout, expected);
    let run = &scratch.json("r.json")["run"];
    for count in [&run["pipelines"][0]["starts"], &run["faults"]["rollbacks"], &run["errant_instructions"]] {
        assert!(count.as_u64().unwrap() > 0);
    }
    assert!(run["cycles"].as_u64().unwrap() < 3_000_000, "{}", run["cycles"]);
}

#[test]
fn a_second_run_changes_nothing_until_the_module_does() {
    let scratch = Scratch::with(&["modsched/small.c"]);
    scratch.shell("clang-22 -O1 -c -emit-llvm small.c").succeeds();
    let all = "reduce,dswp<force>,modsched<algo=gp>,idem<max-region=500>,tmr";
    for passes in all.split(',').chain(["undo-log --whole-program", "dmr", all]) {
        let opt = |rest: &str| scratch.kerf(&format!("opt --machine vliw2 -passes={passes} {rest}"));
        opt("small.bc -S -o once.ll").succeeds();
        let twice = opt("once.ll -S --report r.json");
        assert!(twice.succeeds().stdout == scratch.kerf("opt -S once.ll").stdout, "{passes}");
        assert_eq!(scratch.json("r.json")["remarks"][0]["name"], "AlreadyDone");
    }

    scratch.kerf("opt -passes=idem small.bc -S -o cut.ll").succeeds();
    let is_cut = |line: &&str| line.contains("call void @kerf_checkpoint");
    let cut = scratch.read("cut.ll");
    scratch.write("edited.ll", cut.lines().filter(|line| !is_cut(line)).collect::<Vec<_>>().join("\n"));
    scratch.kerf("opt -passes=verify<idem> edited.ll -disable-output").exits(1);
    scratch.kerf("opt -passes=idem,verify<idem> edited.ll -disable-output").succeeds();
}
