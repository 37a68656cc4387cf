//! `kerf sweep`, and `kerf compare --vary`.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{KERF, Scratch};

const SWEEP: &str = "sweep work.c --machine mcu";
const REPORT: &str = "kerf-sweep/sweep.json";

fn scratch() -> Scratch {
    Scratch::with(&["sweep/work.c"])
}

fn list<'a>(report: &'a Value, name: &str) -> &'a [Value] {
    report[name].as_array().unwrap()
}

fn figure(row: &Value, name: &str) -> f64 {
    row["figures"][name].as_f64().unwrap()
}

#[test]
fn each_row_has_the_figures_of_kerf_sim() {
    let scratch = scratch();
    let grid = "--vary latency.divide=5,9 --vary clock_mhz=10,20 -passes= -passes=idem --seed 4 --seeds 2";
    scratch.kerf(&format!("{SWEEP} {grid} --baseline passes= -j3")).succeeds().says("16 new, 0 reused");
    let report = scratch.json(REPORT);
    let rows = list(&report, "rows");
    for row in rows.iter().step_by(3) {
        let settings = row["settings"].as_object().unwrap().iter();
        let set: String =
            settings.map(|(key, value)| format!(" --set {key}={}", value.as_str().unwrap())).collect();
        let (passes, seed) = (row["passes"].as_str().unwrap(), &row["seed"]);
        scratch
            .kerf(&format!("sim work.c --machine mcu {set} -passes={passes} --seed {seed} --report r.json"))
            .succeeds();
        let record = scratch.json(&format!("kerf-sweep/{}", row["record"].as_str().unwrap()));
        assert_eq!(record["run"], scratch.json("r.json")["run"]);
        assert_eq!(row["figures"]["cycles"], record["run"]["cycles"]);
    }
    let cycles = |row: usize| figure(&rows[row], "cycles");
    assert!((figure(&rows[9], "speedup") - cycles(1) / cycles(9)).abs() < 1e-12);
    let estimate = &list(&report, "summary")[0]["figures"]["cycles"];
    assert_eq!(estimate["mean"], (cycles(0) + cycles(1)) / 2.0);
    let half_width = 12.7062 * (cycles(0) - cycles(1)).abs() / 2.0;
    assert!(half_width > 0.0 && (estimate["ci95"].as_f64().unwrap() / half_width - 1.0).abs() < 1e-4);

    scratch.kerf(&format!("{SWEEP} {grid} --baseline passes= -j1 -o alone")).succeeds();
    for file in ["runs.csv", "summary.csv", "cycles.svg", "speedup.svg"] {
        assert_eq!(
            scratch.read(&format!("alone/{file}")),
            scratch.read(&format!("kerf-sweep/{file}")),
            "{file}"
        );
    }
}

#[test]
fn a_run_is_repeated_when_anything_that_it_depends_on_changes() {
    let scratch = scratch();
    let setup = "mkdir folder; echo a | tee data other sized input; ln -s data link
                 echo 'format = 1' > m.toml; echo 'int unused;' > u.c; clang-22 -shared u.c -o libu.so";
    scratch.shell(setup).succeeds();
    let sweep = "kerf sweep work.c --machine m.toml -L. -lu $MORE \
                 -- read link read missing size sized list folder read - erase other $ARGS < input";
    for (change, is_new) in [
        ("", true),
        ("touch data unrelated; echo b > other", false),
        ("touch -r data time; echo b > data; touch -r time data", true),
        ("ln -sf input link", true),
        ("touch missing", true),
        ("echo longer > sized", true),
        ("touch folder/file", true),
        ("echo b > folder/file", false),
        ("echo b > input", true),
        ("echo 'latency.divide = 3' >> m.toml", true),
        ("sed -i s/1000/2000/ work.c", true),
        ("echo 'int more;' >> u.c; clang-22 -shared u.c -o libu.so", true),
        ("ARGS=x", true),
        ("MORE=--env=A=b", true),
        ("MORE=--seed=1", true),
        ("truncate -s 40 kerf-sweep/records/*", true),
        ("", false),
    ] {
        let count = if is_new { "1 new, 0 reused" } else { "0 new, 1 reused" };
        scratch.shell(&format!("{change}\n{sweep}")).succeeds().says(count);
    }
    assert_eq!(scratch.read("other"), "b\n");
}

#[test]
fn failed_runs_enter_no_mean_and_are_tried_again() {
    let scratch = scratch();
    let line = format!("{SWEEP} --seeds 8 -- fail 2");
    scratch.kerf(&line).exits(1).says("exit status 3\n  stderr: bad luck");
    let report = scratch.json(REPORT);
    let good: Vec<_> = list(&report, "rows").iter().filter(|row| row["failure"].is_null()).collect();
    let (summary, failed) = (&list(&report, "summary")[0], 8 - good.len());
    assert!((1..7).contains(&failed) && summary["failed"] == failed && report["passed"] == false);
    let mean = good.iter().map(|row| figure(row, "cycles")).sum::<f64>() / good.len() as f64;
    assert!((summary["figures"]["cycles"]["mean"].as_f64().unwrap() - mean).abs() < 1e-6);
    assert!(scratch.read("kerf-sweep/cycles.svg").contains(&format!("{failed} failed")));
    scratch.kerf(&line).exits(1).says(&format!("0 new, {} reused, {failed} failed", good.len()));
    scratch.kerf(&format!("{SWEEP} --expect-status 3 -- fail 1")).succeeds();
    scratch.kerf(&format!("{SWEEP} --max-cycles 10")).exits(1).says("0 new, 0 reused, 1 failed");
}

/// Starts a sweep whose first program reads `data`, and returns once the second waits at a pipe.
fn held_up(scratch: &Scratch) -> (std::process::Child, File) {
    scratch.shell("mkfifo gate; echo a > data").succeeds();
    let mut command = Command::new(KERF);
    command.args(SWEEP.split(' ')).args(["-j1", "--program", "-- read data", "--program", "-- wait gate"]);
    command.env("TMPDIR", scratch.path("")).current_dir(scratch.path(""));
    let sweep = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    (sweep, File::options().write(true).open(scratch.path("gate")).unwrap())
}

#[test]
fn a_killed_sweep_resumes() {
    let scratch = scratch();
    let (mut sweep, _gate) = held_up(&scratch);
    sweep.kill().and_then(|()| sweep.wait()).unwrap();
    scratch.kerf(&format!("{SWEEP} --seeds 2 -- read data")).succeeds().says("1 new, 1 reused");
}

#[test]
fn a_file_that_changes_during_the_sweep_fails_the_runs_that_read_it() {
    let scratch = scratch();
    let (sweep, gate) = held_up(&scratch);
    scratch.write("data", "b");
    drop(gate);
    let ended = sweep.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("data has changed since the run"));
    assert_eq!(list(&scratch.json(REPORT), "summary")[0]["figures"], json!({}));
}

#[test]
fn programs_are_compiled_once_and_their_names_stay_text() {
    let scratch = scratch();
    scratch
        .shell(
            "mkdir bin; cp work.c '=a<&,b.c'
             printf '#!/bin/sh\\necho >> calls\\nexec %s \"$@\"' $(command -v clang-22) > bin/clang-22; chmod +x bin/*
             printf ab | PATH=bin:$PATH kerf sweep --each work.c ./=a* --machine mcu --vary latency.divide=3..5 \
                 --seeds 2 --baseline latency.divide=3 --figure speedup -- read -",
        )
        .succeeds()
        .says("(geomean)");
    assert_eq!(scratch.read("calls"), "\n\n");
    assert!(scratch.read("kerf-sweep/runs.csv").contains("\n\"'=a<&,b\",,3,0,ok,"));
    assert!(scratch.read("kerf-sweep/speedup.svg").contains("=a&lt;&amp;,b"));

    scratch.kerf(&format!("{SWEEP} --vary clock_mhz=1,2")).succeeds().says("`clock_mhz` changed no figure");
    assert!(!fs::exists(scratch.path("kerf-sweep/speedup.svg")).unwrap());
}

#[test]
fn a_key_needs_an_effect_at_some_point() {
    let scratch = scratch();
    for command in ["sweep", "compare"] {
        for options in
            ["--vary variation.temperature=10,90", "--vary latency.load=2,3 --set variation.temperature=9"]
        {
            let refused = scratch.kerf(&format!("{command} work.c {options}"));
            refused.exits(2).says("`variation.temperature` has no effect while `variation.enabled` is false");
        }
    }
    let grid = "--vary variation.enabled=false,true --vary variation.temperature=10,90";
    scratch.kerf(&format!("{SWEEP} {grid}")).succeeds().says("3 new");
    assert_eq!(list(&scratch.json(REPORT), "rows").len(), 4);
}

#[test]
fn bad_usage_is_refused_before_any_run() {
    let scratch = scratch();
    for (options, message) in [
        ("", "there is no input"),
        ("work.c --vary latency.lod=1,2", "the nearest is `latency.load`"),
        ("work.c --vary latency.load=1,x", "must be a whole number"),
        ("work.c --vary latency.load=1,2 --set latency.load=3", "both set and varied"),
        ("work.c --vary latency.load=1 --vary latency.load=2", "varied twice"),
        ("work.c --vary latency.load=1..1000 --vary latency.divide=1..1000", "more than 10000 combinations"),
        ("work.c --seeds 4000000000", "more than 1000000 runs"),
        ("work.c --vary latency.load=1,2 --baseline latency.load=3", "is never '3'"),
        ("work.c --across cores", "`cores` is not varied"),
        ("work.c --figure speedup", "needs a --baseline"),
        ("work.c -passes=idme", "idem"),
        ("work.c --entry start", "does not define 'start'"),
        ("--each work.c work.c", "given twice"),
        ("work.c -o work.c", "cannot make the folder work.c"),
    ] {
        scratch.kerf(&format!("sweep {options}")).exits(2).says(message);
        assert!(!fs::exists(scratch.path("kerf-sweep/records")).unwrap(), "{options}");
    }
    scratch.kerf(&format!("{SWEEP} --figure cylces")).exits(2).says("the nearest is 'cycles'");
    assert!(scratch.path("kerf-sweep/runs.csv").exists());
    scratch.write("kerf-sweep/cycles.svg", "<svg width=\"9\"/>");
    scratch.kerf(SWEEP).exits(2).says("not an earlier plot");
}

#[test]
fn compare_holds_each_value_against_the_first_or_against_its_own_baseline() {
    let scratch = scratch();
    let compare = "compare work.c --machine mcu --vary latency.divide=5,9 --report r.json";
    scratch.kerf(compare).succeeds().says("baseline latency.divide=5").says("\nlatency.divide=9");
    let plain = scratch.json("r.json");
    scratch.kerf("sim work.c --machine mcu --set latency.divide=9 --report s.json").succeeds();
    let slow = &scratch.json("s.json")["run"];
    assert_eq!([&plain["variants"][0]["baseline"], &plain["variants"][0]["run"]], [&plain["original"], slow]);

    scratch.kerf(&format!("{compare} -passes=verify")).succeeds().says("verify latency.divide=9");
    let variant = &scratch.json("r.json")["variants"][1];
    assert_eq!([&variant["settings"], &variant["baseline"]], [&json!("latency.divide=9"), slow]);

    scratch.write(
        "time.c",
        "#include <stdio.h>\n#include <time.h>\nint main() { puts(\"\"); printf(\"%ld\", clock()); }",
    );
    scratch.kerf("compare time.c --vary clock_mhz=1,2").exits(1).says("'clock_mhz=2' behaves differently");
    scratch.kerf("compare work.c --vary clock_mhz=1").exits(2).says("nothing to compare");

    scratch.write(
        "kerf-check.toml",
        "version = 1\n[[comparison]]\nname = 'n'\ninputs = 'work.c'\nvary = 'latency.load=2,3'\n",
    );
    scratch.kerf("check --update").succeeds();
    assert!(scratch.read("kerf-check.toml").contains("\"latency.load=3\" = { cycles"));
    scratch.kerf("check").succeeds();
}

#[test]
fn another_device_is_another_run() {
    let scratch = Scratch::new();
    scratch.write("read.c", "int main(void) { return *(volatile int *)0x40000000; }");
    let sweep = "sweep read.c --target=thumbv7m-none-eabi --machine cortex-m -j1 --device 0x40000000";
    scratch.kerf(&format!("{sweep}=0")).succeeds();
    scratch.kerf(&format!("{sweep}=3")).exits(1).says("exit status 3");
}

#[test]
fn each_pipeline_gets_the_sources_as_it_needs_them() {
    let scratch = Scratch::new();
    scratch.write("p.c", "int main(void) { int local[4] = {0}; return local[1]; }");
    let last_key = |passes: &str| {
        scratch.kerf(&format!("sweep p.c -O0 --machine mcu -j1 {passes}")).succeeds();
        list(&scratch.json(REPORT), "rows").last().unwrap()["key"].clone()
    };
    assert_eq!(last_key("-passes=stages"), last_key("-passes=reduce -passes=stages"));
}
