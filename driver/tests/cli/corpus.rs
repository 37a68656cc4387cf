//! A quick sample of what the scripts check at length, and tests of the checks themselves.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Finished, KERF, Scratch, repository};

/// Runs `scripts/NAME ARGS`, given as `line`, with `kerf` as the binary under test.
fn script_with(kerf: &str, scratch: &Scratch, line: &str) -> Finished {
    let mut words = line.split_whitespace().map(String::from);
    let script = repository("scripts").join(words.next().unwrap());
    let start = [format!("KERF={kerf}"), script.display().to_string()];
    scratch.run("env", start.into_iter().chain(words), b"")
}

fn script(scratch: &Scratch, line: &str) -> Finished {
    script_with(KERF, scratch, line)
}

/// The campaigns explain their failures on standard output.
#[track_caller]
fn all_pass(line: &str, summary: &str) {
    script(&Scratch::new(), line).prints(summary).succeeds();
}

#[test]
fn outside_programs_conform() {
    all_pass("conform --small --programs xxhash,sprintf,dxt", "3 passed, 0 failed, 0 skipped");
}

#[test]
fn the_manuals_commands_run() {
    all_pass("manual --quick", ", 0 blocks failed");
}

#[test]
fn a_rotten_manual_is_caught() {
    let scratch = Scratch::new();
    let blocks = [
        "kerf runtime --cflags \\\n    --libs\nfalse  # exits with 1",
        "kerf runtime --flags | cat",
        "true  # exits with 1",
        "kerf sim testdata/corpus/gone.c",
        "kerf sim testdata/corpus/sort.c --gone -- 1",
        "scripts/gone",
    ];
    scratch.write("page.md", blocks.map(|block| format!("```sh\n{block}\n```\n")).concat());
    script(&scratch, "manual --quick page.md").exits(1).prints("2 of 7 commands ran, 5 blocks failed");
}

#[test]
fn kernels_conform() {
    all_pass("conform --small --programs sort,fft,wordcount,interpreter", "4 passed, 0 failed, 0 skipped");
}

#[test]
fn a_program_of_many_files_conforms() {
    all_pass("conform --small --programs zlib --checks sim-idem,regions,replay", "1 passed, 0 failed");
}

#[test]
fn the_other_solvers_cut_safely() {
    for option in ["solver=greedy", "paper"] {
        let line =
            format!("conform --small --programs dijkstra,sprintf --checks regions,replay --idem {option}");
        all_pass(&line, "2 passed, 0 failed");
    }
}

#[test]
fn random_programs_conform_at_every_level() {
    all_pass("csmith 2 5 --keep kept", "4 passed, 0 failed, 0 skipped");
}

#[test]
fn a_wrong_output_fails_the_campaign_and_is_kept() {
    let scratch = Scratch::new();
    scratch.write("noisy", format!("#!/bin/sh\necho noise\nexec '{KERF}' \"$@\"\n"));
    fs::set_permissions(scratch.path("noisy"), fs::Permissions::from_mode(0o755)).unwrap();
    script_with("./noisy", &scratch, "csmith 5 5 --checks opt,sim --keep kept")
        .exits(1)
        .prints("opt: the output differs at line 1")
        .prints("sim: the output differs at line 1")
        .prints("0 passed, 1 failed");
    assert!(scratch.read("kept/5/program.c").contains("int main"));
}

#[test]
fn random_programs_pass_random_pipelines() {
    all_pass("hunt csmith 1 4 --small --no-shrink --keep kept", " 0 failed");
    all_pass("hunt stress 1 6 --no-shrink --keep kept", "6 passed, 0 failed");
}

#[test]
fn the_hunt_shrinks_a_failure() {
    let scratch = Scratch::new();
    scratch.write(
        "broken",
        "#!/bin/sh\nfor word; do test -f \"$word\" && grep -q alloca \"$word\" && exit 101; done\nexit 1\n",
    );
    fs::set_permissions(scratch.path("broken"), fs::Permissions::from_mode(0o755)).unwrap();
    scratch.write(
        "a.ll",
        "define void @f() {\n %a = alloca i8\n ret void }\ndefine void @idle() { ret void }\n",
    );
    let kerf = scratch.path("broken").display().to_string();
    script_with(&kerf, &scratch, "hunt file a.ll 1 1 --keep kept").exits(1).prints("shrunk to");
    let reduced = scratch.read("kept/file-1/reduced.ll");
    assert!(reduced.contains("alloca") && !reduced.contains("idle"), "{reduced}");
}

#[test]
fn the_demo_compares_both_images() {
    let demo = script(&Scratch::new(), "demo --small");
    demo.succeeds().prints("small.png").prints("small.jpg");
    assert_eq!(format!("{}{}", demo.stdout, demo.stderr).matches("overhead").count(), 2, "{demo:?}");
}

#[test]
fn the_benchmarks_give_rows_and_means() {
    script(&Scratch::new(), "bench prepare,cuts,scale,opt --small --repeats 1 --programs perlin,dijkstra")
        .succeeds()
        .prints("| perlin")
        .prints("| geomean, all")
        .prints("| geomean, outside")
        .prints("| dijkstra x 10")
        .prints("| one function");
}

/// Replays `hand_cut.c` with one of its cuts left out. Only cut 4 isolates.
fn replay_without(cut: i32, level: &str) -> Finished {
    let scratch = Scratch::with(&["harness/hand_cut.c"]);
    let remarks =
        Vec::from_iter((0..6).map(|id| json!({ "name": "Cut", "args": { "id": id, "isolates": id == 4 } })));
    scratch.write("report.json", json!({ "remarks": remarks }).to_string());
    script(&scratch, &format!("replay {level} hand_cut.c report.json -- {cut}"))
}

#[test]
fn the_harness_restores_the_stack_and_nothing_else() {
    for level in ["-O0", "-O2"] {
        let whole = replay_without(-1, level);
        assert_eq!(whole.succeeds().says("replayed 8 regions, isolated 1").stdout, "4 5 10\n");
        assert_eq!(replay_without(0, level).succeeds().stdout, "8 5 10\n");
    }
}

#[test]
fn the_harness_exposes_each_kind_of_missing_cut() {
    assert_eq!(replay_without(1, "-O0").succeeds().stdout, "4 10 10\n", "in the first region");
    assert_eq!(replay_without(4, "-O0").succeeds().stdout, "4 5 10\n4 5 10\n", "before output");
    replay_without(2, "-O0").exits(1).says("ended at cut 3, but at cut 0 when replayed");
}

#[test]
fn the_harness_fails_without_a_cut_that_idem_placed() {
    let scratch = Scratch::with(&["harness/counters.c"]);
    scratch.shell("clang-22 -O1 -S -emit-llvm counters.c").succeeds();
    scratch
        .kerf("opt -S -passes=idem<hook=kerf_replay;ids> counters.ll -o cut.ll --report cut.json")
        .succeeds();
    let expected = "1 5 5\n";
    assert_eq!(script(&scratch, "replay cut.ll cut.json").succeeds().stdout, expected);

    // `record` comes first, and this cut parts the load and the store of its increment.
    let ir = scratch.read("cut.ll");
    let lines = Vec::from_iter(ir.lines());
    let load = lines.iter().position(|line| line.contains(" = load i32")).unwrap();
    let cut = load + lines[load..].iter().position(|line| line.contains("call void @kerf_replay")).unwrap();
    scratch.write("broken.ll", [&lines[..cut], &lines[cut + 1..]].concat().join("\n"));
    assert_ne!(script(&scratch, "replay broken.ll cut.json").succeeds().stdout, expected);
}
