//! `kerf profile`.

use crate::support::Scratch;

#[test]
fn the_weights_are_the_measured_counts() {
    let scratch = Scratch::with(&["commands/branches.c"]);
    let profiled = scratch.kerf("profile branches.c -O0");
    profiled.succeeds().says("49500").prints("define dso_local void @rare");
    for counts in ["weights\", i32 1000, i32 1}", "weights\", i32 100, i32 900}", "entry_count\", i64 100}"] {
        profiled.prints(counts);
    }
    scratch.write("profiled.ll", &profiled.stdout);
    scratch.shell("clang-22 -O2 profiled.ll && ./a.out").succeeds().prints("49500");
}

#[test]
fn the_outputs_name_chooses_its_form() {
    let scratch = Scratch::with(&["commands/branches.c"]);
    for (options, start) in [("-o p.ll", "; "), ("-o p.bc", "BC"), ("-S -o p.bc", "; ")] {
        let script = format!("rm -f p.*; kerf profile branches.c {options} && head -c 2 p.*");
        scratch.shell(&script).succeeds().prints(&format!("49500\n{start}"));
    }
}

#[test]
fn only_a_finished_run_gives_a_profile() {
    let scratch = Scratch::with(&["commands/echo.c", "commands/failures.c"]);
    scratch.write("out.ll", "precious");
    scratch.kerf("profile failures.c -o out.ll -- crash").exits(1).says("failures.c:9");
    assert_eq!(scratch.read("out.ll"), "precious");
    scratch.kerf("profile echo.c -o out.ll -- 3").succeeds().says("exited with status 3");
    assert!(scratch.read("out.ll").contains("!prof"));
}
