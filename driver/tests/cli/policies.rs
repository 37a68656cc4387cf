//! The kernels, and the policies that respond to variation.

use serde_json::Value;

use crate::support::Scratch;

const KERNELS: [&str; 8] = ["camera", "corners", "edges", "features", "jpeg", "mixes", "motion", "warp"];
const EVERY_POLICY: &str = "--vary scheduler.policy=fifo,steal,tlv,earliest-finish";
const VARIATION: &str = "--set variation.enabled=true";

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(crate::support::repository("testdata/kernels"), scratch.path("kernels"))
        .unwrap();
    scratch
}

fn sweep(scratch: &Scratch, options: &str) -> Vec<Value> {
    scratch.shell(&format!("kerf sweep {options}")).succeeds();
    scratch.json("kerf-sweep/sweep.json")["rows"].as_array().unwrap().clone()
}

fn figure(row: &Value, name: &str) -> f64 {
    row["figures"][name].as_f64().unwrap()
}

/// How many tasks of a type ran on the cores that `is_meant` picks.
fn tasks_on(scratch: &Scratch, row: &Value, kind: usize, is_meant: impl Fn(u64) -> bool) -> u64 {
    let record = scratch.json(&format!("kerf-sweep/{}", row["record"].as_str().unwrap()));
    let cores = record["run"]["tasks"]["types"][kind]["cores"].as_array().unwrap().iter();
    cores.filter(|it| is_meant(it["core"].as_u64().unwrap())).map(|it| it["tasks"].as_u64().unwrap()).sum()
}

#[test]
fn the_kernels_print_what_they_print_on_libomp() {
    let scratch = scratch();
    // A sweep keeps a hash of each output, so the native outputs go through a sweep too.
    scratch.write("copy.c", "#include <stdio.h>\nint main(int c, char **v) { freopen(v[1], \"r\", stdin); while ((c = getchar()) != EOF) putchar(c); }");
    for kernel in KERNELS {
        let build = format!("clang-22 -fopenmp kernels/{kernel}.c -lm -Wl,-rpath,$(llvm-config-22 --libdir)");
        let run = format!("KMP_BLOCKTIME=0 OMP_NUM_THREADS=5 ./a.out | cmp - kernels/{kernel}.expected");
        scratch.shell(&format!("{build} && {run}")).succeeds();
    }
    let copies = KERNELS.map(|kernel| format!("--program '-- kernels/{kernel}.expected'")).join(" ");
    let native = sweep(&scratch, &format!("copy.c {copies}"));
    let sources = KERNELS.map(|kernel| format!("kernels/{kernel}.c")).join(" ");
    let rows = sweep(&scratch, &format!("--each {sources} --vary cores=1,5,16 {EVERY_POLICY} {VARIATION}"));
    assert_eq!(rows.len(), 12 * KERNELS.len());
    for (rows, native) in rows.chunks(12).zip(&native) {
        for row in rows {
            assert_eq!(row["output"], native["output"], "{} {}", row["program"], row["settings"]);
            assert!((225.0..=750.0).contains(&figure(row, "tasks.count")));
        }
    }
}

#[test]
fn tlv_escapes_as_its_thresholds_say() {
    let scratch = scratch();
    let machine =
        "--set cores=2 --set variation.frequency_limit_mhz=850 --set 'variation.voltage=[1.1,0.97]'";
    let grid = "--vary scheduler.tlv.threshold=0.03,1 --vary scheduler.tlv.escapes=0,3,1000000";
    let program = "kernels/shapes.c -- rounds 40 1 300";
    let rows = sweep(&scratch, &format!("--set scheduler.policy=tlv {machine} {VARIATION} {grid} {program}"));
    let found = |row: usize| {
        (figure(&rows[row], "tasks.escapes") as u64, tasks_on(&scratch, &rows[row], 0, |core| core == 1))
    };
    let (_, unhindered) = found(0);
    assert!(unhindered > 5);
    assert_eq!([0, 3, 4, 5].map(found), [(0, unhindered); 4]);
    // The frail core takes one task to fill its entry, and after that one for every three escapes.
    let (escapes, taken) = found(1);
    assert!(taken > 5 && (3 * (taken - 1)..=3 * taken).contains(&escapes), "{escapes} {taken}");
    assert_eq!(found(2).1, 1);
}

#[test]
fn earliest_finish_gives_exposed_types_to_sound_cores() {
    let scratch = scratch();
    let machine =
        "--set cores=4 --set variation.frequency_limit_mhz=850 --set 'variation.voltage=[1.1,0.95]'";
    let policies = "--vary scheduler.policy=fifo,earliest-finish";
    let rows = sweep(&scratch, &format!("kernels/mixes.c {machine} {VARIATION} {policies} -- 1 300"));
    let multiplying_on_frail = |row| tasks_on(&scratch, row, 4, |core| core % 2 == 1);
    assert!(4 * multiplying_on_frail(&rows[1]) < multiplying_on_frail(&rows[0]));
    assert!(figure(&rows[1], "region.cycles") < 0.9 * figure(&rows[0], "region.cycles"));
}

#[test]
fn earliest_finish_suits_other_graphs_and_costs_little_without_variation() {
    let scratch = scratch();
    let shapes = [
        ("rounds 4 20 500", 1.5),
        ("chains 24 10 500", 1.0),
        ("wavefront 12 12 500", 1.5),
        ("rounds 500 1 20", 0.97),
        ("tree 3 5 300", 0.95),
    ];
    let programs = shapes.map(|(shape, _)| format!("--program '-- {shape}'")).join(" ");
    let grid = "--vary variation.enabled=false,true --vary scheduler.policy=fifo,earliest-finish";
    let rows =
        sweep(&scratch, &format!("kernels/shapes.c {programs} {grid} --baseline scheduler.policy=fifo"));
    for (rows, (shape, least)) in rows.chunks(4).zip(shapes) {
        assert!(figure(&rows[1], "speedup") > 0.99 && figure(&rows[1], "tasks.escapes") == 0.0, "{shape}");
        assert!(figure(&rows[3], "speedup") > least, "{shape}: {}", figure(&rows[3], "speedup"));
        assert_eq!(rows[3]["output"], rows[0]["output"]);
    }
}

#[test]
fn no_policy_leaves_a_task_for_ever() {
    let scratch = Scratch::with(&["openmp/rendezvous.c"]);
    let rows = sweep(&scratch, &format!("rendezvous.c {EVERY_POLICY} {VARIATION} --max-cycles 100000000"));
    assert!(rows[2..].iter().all(|row| figure(row, "tasks.escapes") > 0.0));
    scratch.kerf("sweep rendezvous.c --vary scheduler.policy=fifo,lifo").exits(2).says("the policies are");
    scratch.kerf("sweep rendezvous.c --vary scheduler.tlv.escapes=1,2").exits(2).says("is not tlv");
}
