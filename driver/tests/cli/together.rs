//! Passes in combination, and run twice.

use crate::support::{Scratch, repository};

#[test]
fn the_worked_example_keeps_its_bits_through_three_passes_and_faults() {
    let scratch = Scratch::new();
    scratch.write("a.c", std::fs::read(repository("examples/spectrum/spectrum.c")).unwrap());
    let expected = scratch.shell("kerf cc -passes=reduce a.c && ./a.out").succeeds().stdout.clone();
    let machine = "--set variation.enabled=true --set faults.kind=transient --set faults.interval=20000 --max-cycles 3000000";
    let run =
        scratch.kerf(&format!("sim a.c -passes=reduce,dswp,idem:max-region=2000 {machine} --report r.json"));
    assert_eq!(run.succeeds().stdout, expected);
    let run = &scratch.json("r.json")["run"];
    for count in [&run["pipelines"][0]["starts"], &run["faults"]["rollbacks"], &run["errant_instructions"]] {
        assert!(count.as_u64().unwrap() > 0);
    }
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

    scratch.write(
        "a.ll",
        "declare void @llvm.sideeffect() define void @f() { call void @llvm.sideeffect() ret void }",
    );
    scratch.kerf("opt -passes=inferattrs,undo-log a.ll -o a.bc").succeeds();
    scratch.kerf("opt -passes=undo-log a.bc -disable-output").succeeds();

    scratch.kerf("opt -passes=idem small.bc -S -o cut.ll").succeeds();
    let is_cut = |line: &&str| line.contains("call void @kerf_checkpoint");
    let cut = scratch.read("cut.ll");
    scratch.write("edited.ll", cut.lines().filter(|line| !is_cut(line)).collect::<Vec<_>>().join("\n"));
    scratch.kerf("opt -passes=verify<idem> edited.ll -disable-output").exits(1);
    scratch.kerf("opt -passes=idem,verify<idem> edited.ll -disable-output").succeeds();
}

/// The runtime of pipelines has such handlers.
#[test]
fn no_handler_sees_a_trap_that_a_fault_has_caused() {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        "#include <signal.h>
        #include <stdlib.h>
        int ones[] = {1, 1, 1, 1}, quotients[3000];
        int main(int count, char **words) {
          signal(SIGFPE, exit);
          ones[count] = count;
          for (int i = 0; i < 3000; i++) quotients[i] = i / (ones[i & 3] & count);
          return quotients[2999] == 2999 ? raise(SIGFPE) : 1; }",
    );
    let faults = "--set faults.kind=exception --set faults.interval=100 --set faults.per_region=3";
    let run =
        scratch.kerf(&format!("sim a.c --machine mcu -passes=idem:max-region=256 {faults} --report r.json"));
    run.exits(8);
    assert!(scratch.json("r.json")["run"]["faults"]["rollbacks"].as_u64().unwrap() > 100);
}
