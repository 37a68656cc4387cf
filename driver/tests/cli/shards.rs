//! `kerf sweep --shard` and `--merge`.

use crate::support::Scratch;

const SWEEP: &str = "sweep work.bc --machine mcu --vary latency.divide=5,9 --seeds 3 -j1";

fn scratch() -> Scratch {
    let scratch = Scratch::with(&["sweep/work.c"]);
    scratch.shell("clang-22 -O1 -c -emit-llvm work.c").succeeds();
    scratch
}

#[test]
fn merged_shards_give_the_tables_of_one_sweep() {
    let scratch = scratch();
    let sweep = |options: &str| scratch.kerf(&format!("{SWEEP} {options} -- fail 3"));
    let baseline = "--baseline latency.divide=5";
    sweep(&format!("{baseline} -o whole")).exits(1).says("bad luck");
    sweep("--merge").exits(2).says("no shard has finished");
    let statuses =
        ["--shard 1/3", "--shard 3/3 -o elsewhere"].map(|options| sweep(options).says("; shard ").status);

    let partial = sweep("--merge --from elsewhere");
    partial
        .exits(1)
        .says("missing: work 5, seed 1: shard 2/3 has not finished")
        .says("run these again and merge: 2");
    assert_eq!(partial.says("missing: work 9, seed 1").stderr.matches("missing: ").count(), 2);
    assert_eq!(scratch.read("kerf-sweep/runs.csv").matches(",missing,").count(), 2);

    let last = sweep("--shard 2/3").status;
    assert!(last == Some(1) || statuses.contains(&Some(1)), "a failed run fails its shard");
    sweep(&format!("--merge --from elsewhere {baseline}")).exits(1).says("0 missing").says("bad luck");
    sweep(&format!("--merge {baseline}")).says("0 missing");
    for file in ["runs.csv", "summary.csv", "speedup.svg"] {
        assert_eq!(
            scratch.read(&format!("kerf-sweep/{file}")),
            scratch.read(&format!("whole/{file}")),
            "{file}"
        );
    }
    scratch.shell("diff -r whole/records kerf-sweep/records").succeeds();
}

#[test]
fn a_merge_takes_nothing_stale_or_foreign() {
    let scratch = scratch();
    let sweep = |options: &str| scratch.kerf(&format!("{SWEEP} {options}"));
    sweep("--shard 0/2").exits(2).says("shards count from 1 to 2");
    sweep("--shard 1/2").succeeds().says("3 new");
    scratch.shell("touch -d yesterday kerf-sweep/shards/*; clang-22 -O2 -c -emit-llvm work.c").succeeds();
    sweep("--shard 2/2").succeeds();
    sweep("--merge")
        .exits(1)
        .says("the programs or their input have changed since shard 1/2 ran")
        .says("3 missing");
    let chart = scratch.read("kerf-sweep/cycles.svg");
    assert!(
        chart.contains("; 3 missing") && !sweep("--merge").says(" 2 missing\n").stderr.contains("2 failed")
    );
    sweep("--merge --from absent").exits(2).says("cannot merge from absent");
    sweep("--merge --seed 1").exits(2).says("of another sweep");

    sweep("--shard 1/2").succeeds();
    sweep("--merge").succeeds().says("6 merged, 0 failed, 0 missing");
    let record = &scratch.json("kerf-sweep/sweep.json")["rows"][0]["record"];
    scratch.write(format!("kerf-sweep/{}", record.as_str().unwrap()), "{");
    sweep("--merge").exits(1).says("work 5, seed 0: its record from shard 1/2 is gone or damaged");
    sweep("--shard 9/9").succeeds().says("0 new");
}

#[test]
fn a_merge_holds_the_shards_against_the_files_as_they_are() {
    let scratch = Scratch::new();
    let source = "#include <stdio.h>\nint main() { return getc(fopen(\"data\", \"r\")) < 0; }";
    ["p.c", "data", "input"].into_iter().for_each(|name| scratch.write(name, source));
    let sweep = |options: &str| scratch.kerf(&format!("sweep p.c --machine mcu --stdin input {options}"));
    sweep("--shard 1/1").succeeds();
    for (file, cause) in [("p.c", "the programs"), ("input", "their input"), ("data", "data has changed")] {
        scratch.write(file, source.replace("< 0", "< 1"));
        sweep("--merge").exits(1).says(cause).says("run these again and merge: 1");
        scratch.write(file, source);
    }
    sweep("--merge").succeeds();
    scratch.write("p.c", "broken");
    sweep("--merge").exits(2).says("could not compile p.c");
    sweep("--shard 1/1").exits(2);
    scratch.write("p.c", source);
    sweep("--merge").exits(2).says("no shard has finished");
}
