//! `kerf compare`.

use crate::support::{Scratch, assert_snapshot};

const TALLY: &str = "kerf compare tally.c --cflag=-Xclang --cflag=-disable-llvm-passes -passes=sroa";

fn differing() -> Scratch {
    let scratch = Scratch::with(&["compare/differs.c", "compare/merged.ll"]);
    scratch.write("data.txt", "precious\n");
    scratch.shell("clang-22 -c -emit-llvm -O1 differs.c && clang-22 -c -emit-llvm merged.ll").succeeds();
    scratch
}

#[test]
fn every_kind_of_difference_is_shown() {
    let scratch = differing();
    let ways =
        ["stdout", "stderr", "number", "status", "crash", "endless", "delete", "mode", "extra", "binary"];
    let messages = ways.map(|way| {
        let line = format!(
            "umask 022; kerf compare differs.bc merged.bc -passes=constmerge --machine mcu --max-cycles 1000000 -- {way}"
        );
        format!("{way}:\n{}", scratch.shell(&line).exits(1).stderr)
    });
    assert_snapshot("compare_differences", &messages.join("\n"));
    assert_eq!(scratch.read("data.txt"), "precious\n");
}

#[test]
fn only_what_is_declared_may_differ() {
    let scratch = differing();
    for (options, way, status) in [
        ("", "none", 0),
        ("", "large", 0),
        ("--ignore stdout", "stdout", 0),
        ("--ignore stderr --ignore *", "stdout", 1),
        ("--ignore-lines ^value", "stderr", 0),
        ("--ignore-lines ^start", "stdout", 1),
        ("--ignore *.bin", "binary", 0),
        ("--ignore data.bin", "binary", 0),
        ("--ignore ./out/", "binary", 0),
        ("--ignore *.txt --tolerance 100%", "binary", 1),
        ("--tolerance 1e-4", "number", 1),
        ("--tolerance 1e-4 --absolute-tolerance 1e-12", "number", 0),
        ("--tolerance 1e-6 --absolute-tolerance 1e-12", "number", 1),
        ("--tolerance 1000% --absolute-tolerance 10", "status", 1),
    ] {
        scratch
            .kerf(&format!("compare differs.bc merged.bc -passes=constmerge {options} -- {way}"))
            .exits(status);
    }
}

#[test]
fn a_variant_that_differs_gets_no_figures_and_spares_the_others() {
    let scratch = differing();
    let line = "compare differs.c merged.ll -passes=constmerge -passes=verify --report r.json -- stdout";
    scratch
        .kerf(line)
        .exits(1)
        .says("'constmerge' behaves differently")
        .says("note: 'verify' changed nothing");
    let report = scratch.json("r.json");
    let [wrong, idle] = [0, 1].map(|index| &report["variants"][index]);
    assert_eq!(report["passed"], false);
    assert!(wrong["failure"].is_string() && wrong["run"].is_null());
    assert_eq!((idle["changed"].as_bool(), idle["ratio"].as_f64()), (Some(false), Some(1.0)));
}

#[test]
fn a_program_harms_neither_the_user_nor_the_next_run() {
    let scratch = Scratch::with(&["compare/destroys.c"]);
    scratch.write("data.txt", "precious\n");
    scratch.write("victim.txt", "alive\n");
    let line =
        "mkdir tmp; TMPDIR=$PWD/tmp kerf compare destroys.c -passes=reg2mem --report r.json && rmdir tmp";
    scratch.shell(line).succeeds().says("5 files written, 2 files deleted");
    let report = scratch.json("r.json");
    assert_eq!(report["variants"][0]["changed"], true);
    assert_eq!(report["compared"]["deleted"], serde_json::json!(["data.txt", "victim.txt"]));
    assert_eq!(
        (scratch.read("data.txt"), scratch.read("victim.txt")),
        ("precious\n".into(), "alive\n".into())
    );
    assert!(!scratch.path("made").exists());
}

#[test]
fn every_run_gets_the_same_standard_input() {
    let scratch = Scratch::with(&["compare/tally.c"]);
    scratch.write("in.txt", "skipped\nabc");
    for script in [
        format!("printf abc | {TALLY} -- -1 3"),
        format!("{TALLY} -- -1 11 < in.txt"),
        format!("{TALLY} --stdin in.txt -- -1 11"),
        format!("{{ read -r line; {TALLY} -- -1 3; }} < in.txt"),
        format!("{{ printf a; sleep 1; printf bc; }} | {TALLY} -- -1 3"),
        format!("yes | {TALLY} -- 100000 100000"),
        // The pipe stays open, since kerf itself holds its other end.
        format!("mkfifo unread; {TALLY} -- 0 0 <> unread"),
        format!("mkfifo open; exec 3<> open; printf abc >&3; {TALLY} -- 3 3 <&3"),
    ] {
        scratch.shell(&script).succeeds().says("speed-up");
    }
}

#[test]
fn a_failing_original_must_be_declared() {
    let scratch = Scratch::with(&["compare/tally.c", "compare/destroys.c"]);
    let failing = scratch.shell(&format!("{TALLY} -- -1 5"));
    failing.exits(1).says("exit status 3").says("stderr: read 0 bytes").says("--expect-status=3");
    scratch.shell(&format!("{TALLY} --expect-status 3 -- -1 5")).succeeds();
    scratch.shell(&format!("{TALLY} --expect-status 3")).exits(1).says("exit status 0");
    scratch.shell(&format!("{TALLY} --expect-status crash --max-cycles 10")).exits(1);
    scratch.kerf("compare destroys.c -passes=reg2mem").exits(1).says("--expect-status=crash");
    scratch.kerf("compare destroys.c -passes=reg2mem --expect-status crash").succeeds();
}

#[test]
fn the_figures_are_those_of_sim_and_repeat() {
    let scratch = Scratch::with(&["corpus/sort.c", "corpus/common.h"]);
    let compare = |file: &str| {
        let line = format!("compare sort.c -passes=reg2mem -passes=idem --report {file} -- 300");
        scratch.kerf(&line).succeeds().says("overhead").says("mean region");
        let mut report = scratch.json(file);
        assert!(
            report["timing"]["run_seconds"].take().is_f64()
                && report["timing"]["compile_seconds"].take().is_f64()
        );
        report
    };
    let report = compare("first.json");
    assert_eq!(report, compare("second.json"));
    assert!(report["remarks"].as_array().unwrap().iter().any(|remark| remark["name"] == "Cuts"));
    for (passes, run) in [
        ("verify", &report["original"]),
        ("verify", &report["variants"][0]["baseline"]),
        ("reg2mem", &report["variants"][0]["run"]),
        ("idem", &report["variants"][1]["run"]),
    ] {
        scratch.kerf(&format!("sim sort.c -passes={passes} --report sim.json -- 300")).succeeds();
        assert_eq!(&scratch.json("sim.json")["run"], run, "{passes}");
    }
}

#[test]
fn a_baseline_keeps_the_passes_of_llvm() {
    let scratch = differing();
    let line = "compare differs.c merged.ll -passes=constmerge,idem -- stdout";
    scratch.kerf(line).exits(1).says("even without kerf's own changes").says("baseline: \"value 1\"");
}

#[test]
fn bad_usage_is_refused() {
    let scratch = differing();
    for (options, message) in [
        ("", "--passes"),
        ("-passes=srao", "sroa"),
        ("-passes=sroa --tolerance=-1", "not negative"),
        ("-passes=sroa --tolerance 5", "write 5%"),
        ("-passes=sroa --tolerance nan", "not negative"),
        ("-passes=sroa --ignore [", "--ignore"),
        ("-passes=sroa --ignore-lines (", "--ignore-lines"),
        ("-passes=sroa --expect-status 256", "0 to 255"),
        ("-passes=sroa --stdin absent.txt", "cannot read absent.txt"),
        ("-passes=sroa --stdin data.txt --report data.txt", "will not replace the input"),
    ] {
        scratch.kerf(&format!("compare differs.c merged.ll {options}")).exits(2).says(message);
    }
}

#[test]
fn an_endless_variant_is_stopped_unasked() {
    let scratch = differing();
    for (way, cause) in [("endless", "cycles (--max-cycles)"), ("flood", "its output passed the limit")] {
        let line = format!("compare differs.bc merged.bc -passes=constmerge -- {way}");
        scratch.kerf(&line).exits(1).says("'constmerge' behaves differently").says(cause);
    }
}

#[test]
fn an_interruption_leaves_no_folder() {
    let scratch = Scratch::new();
    scratch.write("a.c", "int main(void) { for (;;) {} }");
    let script = "mkdir tmp; TMPDIR=$PWD/tmp \"$0\" compare a.c -passes=sroa & \
                  until test -e tmp/*/.tmp*/.tmp*/stderr || ! kill -0 $!; do sleep 0.05; done; kill $!; wait $!; echo $?; rmdir tmp";
    scratch.shell(script).succeeds().prints("143").says("interrupted while running the original");
}

#[test]
fn a_printed_time_gets_a_hint() {
    let scratch = Scratch::new();
    scratch.write("a.c", "int printf(const char *, ...); int main(int n, char **v) { printf(\"%llu\", n * __builtin_readcyclecounter()); }");
    let line = "compare a.c -Xclang -disable-llvm-passes -passes=sroa";
    scratch.kerf(line).exits(1).says("--ignore-lines");
}

#[test]
fn a_pipeline_unrolls_no_more_than_the_compiler() {
    let scratch = Scratch::new();
    scratch.write("a.c", "int a[999]; volatile int n = 999; int main(void) { for (int i = 0, m = n, s = 0; i < m; i++) a[i] = s += a[i] ^ i; }");
    scratch.kerf("compare a.c -passes=default:O2 --report r.json").succeeds();
    assert_eq!(scratch.json("r.json")["variants"][0]["run"]["loops"][0]["iterations"], 999);
}
