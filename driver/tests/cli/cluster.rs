//! The cluster's memories, timing errors and figures.

use serde_json::{Value, json};

use crate::support::Scratch;

const VARIATION: &str = "--set variation.enabled=true";

/// The `run` of a simulation on the default machine. Its figures must add up.
fn figures(scratch: &Scratch, line: &str) -> Value {
    scratch.kerf(&format!("sim --report run.json {line}")).succeeds();
    let run = scratch.json("run.json")["run"].take();
    let kinds = ["busy_cycles", "replay_cycles", "stall_cycles", "runtime_cycles", "idle_cycles"];
    for core in run["cores"].as_array().unwrap() {
        assert_eq!(kinds.iter().map(|kind| number(&core[kind])).sum::<u64>(), run["cycles"], "{line}");
    }
    let all = &run["all_cores"];
    if all["runtime_cycles"] == 0 {
        let worked: u64 = kinds[..3].iter().map(|kind| number(&all[kind])).sum();
        assert_eq!(sum(&run["functions"], "cycles"), worked, "{line}");
        for key in ["instructions", "errant_instructions", "stall_cycles"] {
            assert_eq!(sum(&run["functions"], key), all[key], "{line}: {key}");
        }
    }
    run
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a count"))
}

fn sum(list: &Value, key: &str) -> u64 {
    list.as_array().unwrap().iter().map(|row| number(&row[key])).sum()
}

/// The cycles of one more iteration of a function of `by_hand.ll`.
fn iteration(scratch: &Scratch, options: &str, arguments: &str) -> u64 {
    let cycles = |n| number(&figures(scratch, &format!("by_hand.ll {options} -- {n} {arguments}"))["cycles"]);
    let thousand = cycles(1010) - cycles(10);
    assert_eq!(thousand % 1000, 0, "{options}");
    thousand / 1000
}

#[test]
fn an_access_costs_the_latency_of_its_memory() {
    let scratch = Scratch::with(&["cluster/by_hand.ll"]);
    assert_eq!(iteration(&scratch, "--entry read", "0"), 5);
    assert_eq!(iteration(&scratch, "--entry read", "1"), 5 + 60 - 2);
    assert_eq!(iteration(&scratch, "--entry read --set memory.l3.latency=10", "1"), 5 + 10 - 2);
    assert_eq!(iteration(&scratch, "--entry read --set memory.placement=l1", "1"), 5);
    // 250 bytes are 16 bursts.
    let copy = |options: &str| figures(&scratch, &format!("by_hand.ll --entry copy {options} -- 10 250"));
    assert_eq!(
        number(&copy("")["cycles"]) - number(&copy("--set memory.placement=l1")["cycles"]),
        10 * 16 * 58
    );
}

#[test]
fn a_bank_serves_one_access_a_cycle() {
    let scratch = Scratch::with(&["cluster/by_hand.ll"]);
    let wide = "--entry gather --set issue_width=8";
    // The loads issue together, and the block ends when they have their values.
    assert_eq!(iteration(&scratch, wide, "1"), 2 + 2);
    assert_eq!(iteration(&scratch, wide, "16"), 2 + 2 + 3);
    assert_eq!(iteration(&scratch, &format!("{wide} --set memory.l1.banks=64"), "16"), 2 + 2);
    assert_eq!(iteration(&scratch, "--entry gather", "16"), 6 + 2);
}

#[test]
fn a_loop_larger_than_the_cache_misses_on_every_line() {
    let scratch = Scratch::new();
    let cycles = |instructions: u64| {
        let body = "call void asm sideeffect \"#\", \"\"()\n".repeat(instructions as usize - 2);
        scratch.write(
            "loop.ll",
            format!(
                "define void @f(i64 %n) {{\nentry:\nbr label %loop\nloop:\n\
                 %left = phi i64 [%n, %entry], [%next, %loop]\n{body}%next = add i64 %left, -1\n\
                 %done = icmp eq i64 %next, 0\nbr i1 %done, label %exit, label %loop\nexit:\nret void\n}}"
            ),
        );
        number(&figures(&scratch, "loop.ll --entry f -- 10")["cycles"])
    };
    // Nine taken branches, and the return with a line of its own. The cache holds 4,096 instructions.
    let rest = 9 * 2 + 3 + 58;
    assert_eq!(cycles(4096), 10 * 4096 + 1024 * 58 + rest);
    assert_eq!(cycles(8192), 10 * (8192 + 2048 * 58) + rest);
}

#[test]
fn an_error_costs_a_replay_and_its_energy() {
    let scratch = Scratch::with(&["cluster/by_hand.ll"]);
    let every_product = format!("--entry multiply {VARIATION} --set variation.table=[[1.1,25,1,0,0,1]]");
    let run = figures(&scratch, &format!("by_hand.ll {every_product} --set cores=1 -- 1000"));
    // The empty assembly waits for the product, and the branch for that. All four instructions share a line.
    let busy = 1000 * 4 + 999 * 2 + 3;
    assert_eq!(run["errant_instructions"], 1000);
    assert_eq!(run["cycles"], busy + 58 + 1000 * 28);
    let energy = busy as f64 * 0.93 + 58.0 * 0.093 + 1000.0 * 26.0 + 2.0;
    assert!((run["energy_nj"].as_f64().unwrap() - energy).abs() < 1e-6, "{}", run["energy_nj"]);
    assert_eq!(run["loops"][0]["errant_instructions"], 1000);

    let levels = &run["vulnerability"];
    let classes = levels["instruction"][0]["classes"].as_array().unwrap();
    assert_eq!(classes.iter().map(|class| &class["vulnerability"]).collect::<Vec<_>>(), [0.0, 0.0, 1.0]);
    let sequence = json!({"function": "multiply", "block": "loop", "location": null, "instructions": 3000,
        "errant_instructions": 1000, "vulnerability": 1.0 / 3.0});
    assert_eq!(levels["sequence"], json!([sequence]));
    assert_eq!(levels["procedure"][0]["vulnerability"], 1000.0 / 3001.0);
}

#[test]
fn errors_follow_the_conditions_and_the_seed() {
    let scratch = Scratch::with(&["cluster/by_hand.ll"]);
    let run = |options: &str| figures(&scratch, &format!("by_hand.ll --entry multiply {options} -- 400000"));
    let errors =
        |options: &str| number(&run(&format!("{VARIATION} {options}"))["errant_instructions"]) as f64;
    assert_eq!(run("")["errant_instructions"], 0);
    assert_eq!(run(VARIATION), run(VARIATION));
    let nominal = errors("");
    assert_ne!(errors("--seed 1"), nominal);
    for (options, factor) in [
        ("--set variation.temperature=65", 2.0),
        ("--set variation.voltage=0.81 --set variation.frequency_limit_mhz=893", 428.0 / 7.3),
        ("--set clock_mhz=864.75", 2.0),
        // The voltage is always down by a tenth.
        ("--set variation.droop.interval=50", 2f64.powf(0.11 / 0.03202)),
    ] {
        let measured = errors(options) / nominal;
        assert!((measured / factor - 1.0).abs() < 0.05, "{options}: {measured}");
    }
    let sometimes = errors("--set variation.droop.interval=500") / nominal;
    assert!((1.3..2.0).contains(&sometimes), "{sometimes}");
}

#[test]
fn a_key_without_effect_is_refused() {
    let scratch = Scratch::with(&["cluster/by_hand.ll"]);
    let sim = |options: &str| scratch.kerf(&format!("sim by_hand.ll --entry multiply {options} -- 1"));
    sim("--set variation.temperature=80").exits(125).says("no effect while `variation.enabled` is false");
    sim("--set variation.temperature=80 --set variation.enabled=false").succeeds();
    sim("--machine mcu --set icache.ways=1").exits(125).says("`memory.hierarchy` is false");
}

#[test]
fn data_lies_where_the_rule_says() {
    let scratch = Scratch::with(&["cluster/placement.c"]);
    scratch
        .kerf("sim placement.c")
        .succeeds()
        .prints("kept\n")
        .says("marked, middling, small")
        .says("large, banished");
    let placement = &figures(&scratch, "placement.c")["placement"];
    let globals = placement["globals"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|global| !global["name"].as_str().unwrap().starts_with(".str"));
    let found: Vec<_> = globals.map(|global| format!("{} {}", global["name"], global["level"])).collect();
    assert_eq!(
        found.join(", ").replace('"', ""),
        "marked l1, large l3, middling l1, small l1, block l1, banished l3"
    );
    let heap = |level: &str| [&placement[level]["heap_blocks"], &placement[level]["heap_bytes"]].map(number);
    assert_eq!([heap("l1"), heap("l3")], [[3, 40 << 10], [2, 80 << 10]]);
    scratch
        .kerf("sim placement.c --set memory.l1.bytes=131072")
        .exits(125)
        .says("cannot place `marked` in L1");
}

#[test]
fn the_region_of_interest_leaves_out_the_rest() {
    let scratch = Scratch::with(&["cluster/region.c"]);
    scratch
        .shell("clang-22 -Wall -Wextra -pedantic -Werror $(kerf runtime --cflags) region.c && ./a.out 1 1")
        .succeeds();
    for machine in ["cluster16", "mcu"] {
        let region = |arguments| {
            figures(&scratch, &format!("region.c --machine {machine} -- {arguments}"))["region"].take()
        };
        let small = region("1000 1000");
        assert_eq!(small["entries"], 2);
        assert_eq!(region("9000 1000"), small);
        // A load, two additions, a store and a branch.
        let more = |region: Value| number(&region["instructions"]) - number(&small["instructions"]);
        assert_eq!(more(region("1000 2000")), 2 * 1000 * 5);
        assert!((1..200).contains(&more(region("1000 1000 exit"))));
    }
    scratch.kerf("sim region.c -- 1 1").succeeds().says("entered 2 times").says("core, in the region");
}

#[test]
fn the_static_costs_are_those_of_one_core() {
    let scratch = Scratch::with(&["cluster/deep.c", "corpus/interpreter.c", "corpus/common.h"]);
    for program in ["deep.c", "interpreter.c -- 100", "-passes=idem interpreter.c -- 100"] {
        let one = figures(&scratch, &format!("--machine mcu {program}"));
        let cluster = figures(&scratch, &format!("{VARIATION} {program}"));
        assert_eq!(cluster["cores"][0]["busy_cycles"], one["cycles"], "{program}");
        for key in ["instructions", "cuts", "cut_cycles", "library_calls"] {
            assert_eq!(cluster[key], one[key], "{program}: {key}");
        }
    }
}

#[test]
fn limits_and_the_tracer_change_no_figure() {
    let scratch = Scratch::with(&["sim/leaving.cpp"]);
    let run = figures(&scratch, &format!("leaving.cpp {VARIATION}"));
    let limited = |cycles| format!("leaving.cpp {VARIATION} --max-cycles {cycles}");
    assert_eq!(figures(&scratch, &limited(number(&run["cycles"]))), run);
    scratch.kerf(&format!("sim {}", limited(number(&run["cycles"]) - 1))).exits(125).says("limit");
    assert_eq!(figures(&scratch, &format!("leaving.cpp {VARIATION} --check-deps")), run);
}

#[test]
fn the_programs_clock_counts_stalls() {
    let scratch = Scratch::new();
    scratch.write(
        "clock.c",
        "volatile int far[100000]; int main(void) { unsigned long start = __builtin_readcyclecounter();
         for (int i = 0; i < 10000; i++) far[i]; return (__builtin_readcyclecounter() - start) / 10000; }",
    );
    scratch.kerf("sim clock.c -fno-unroll-loops").exits(5 + 58);
}

#[test]
fn cores_take_turns_at_a_hot_bank() {
    let scratch = Scratch::with(&["cluster/hot_bank.c"]);
    scratch.shell("clang-22 -O2 -fopenmp -c -emit-llvm hot_bank.c").succeeds();
    let cycles = |options: &str, reads, stride| {
        number(&figures(&scratch, &format!("hot_bank.bc {options} -- {reads} {stride}"))["cycles"])
    };
    // Alone, a read takes 5 cycles: the load, an addition and a taken branch.
    for (cores, stride, each) in [(16, 1, 5), (16, 16, 16), (16, 8, 8), (7, 0, 7), (4, 0, 5)] {
        let options = format!("--set cores={cores} --set simulation.mode=lock-step");
        assert_eq!(
            cycles(&options, 3000, stride) - cycles(&options, 2000, stride),
            1000 * each,
            "{cores} {stride}"
        );
    }
    // This is long enough for the fast mode to sample.
    let long = cycles("", 400_000, 16);
    assert!(long.abs_diff(400_000 * 16) < long / 100, "{long}");
}

#[test]
fn the_fast_mode_is_close_to_lock_step() {
    let scratch = Scratch::new();
    let kernel = crate::support::repository("testdata/kernels/edges.c");
    let region = |mode: &str| {
        let mode = format!("simulation.mode={mode}");
        let line = ["sim", kernel.to_str().unwrap(), "--set", &mode, "--report", "run.json"];
        scratch.run(crate::support::KERF, line, b"").succeeds();
        scratch.json("run.json")["run"]["region"].take()
    };
    let (fast, exact) = (region("fast"), region("lock-step"));
    for (figure, percent) in [("/cycles", 2), ("/all_cores/bank_stall_cycles", 25)] {
        let [fast, exact] = [&fast, &exact].map(|region| number(region.pointer(figure).unwrap()));
        assert!(exact > 0 && 100 * fast.abs_diff(exact) < percent * exact, "{figure}: {fast} {exact}");
    }
}

#[test]
fn a_block_may_have_any_number_of_accesses() {
    let scratch = Scratch::new();
    let globals: String =
        (0..1500).map(|at| format!("@g{at} = global [64 x i32] zeroinitializer\n")).collect();
    let stores: String = (0..1500).map(|at| format!("store i32 0, ptr @g{at}\n")).collect();
    scratch.write("wide.ll", format!("{globals}define i32 @main() {{\n{stores}ret i32 0\n}}"));
    // 192 KiB hold 768 of them.
    let all = &figures(&scratch, "wide.ll")["all_cores"];
    assert_eq!([&all["l1_accesses"], &all["l3_accesses"]], [768, 1500 - 768]);
}

#[test]
fn a_core_that_has_run_ahead_does_not_outlast_the_process() {
    let scratch = Scratch::new();
    let source = "#include <pthread.h>\n#include <string.h>\n#include <unistd.h>
        unsigned char big[1 << 18]; volatile int x;
        void *fill(void *p) { for (;;) { memset(big, x, sizeof big); x = big[x] + 1; } }
        int main(void) { pthread_t thread; pthread_create(&thread, 0, fill, 0); usleep(10); }";
    scratch.write("a.c", source);
    scratch.kerf("sim -q a.c --report r.json").succeeds();
    let run = &scratch.json("r.json")["run"];
    let (cycles, worker) = (number(&run["cycles"]), &run["cores"][1]);
    assert!((8500..20_000).contains(&cycles), "{cycles}");
    let kinds = ["busy", "replay", "stall", "runtime", "idle"];
    assert_eq!(kinds.map(|kind| number(&worker[format!("{kind}_cycles")])).iter().sum::<u64>(), cycles);
}

#[test]
fn a_droop_meets_only_its_share_of_a_long_library_call() {
    let scratch = Scratch::new();
    scratch.write("a.c", "char big[100000]; int main(int argc, char **argv) { __builtin_memset(big, argc, argc * 100000); return big[argc + 7]; }");
    let errors = |seed| {
        let keys = "--set variation.enabled=true --set variation.droop.interval=200";
        scratch.kerf(&format!("sim -q a.c {keys} --seed {seed} --report r.json")).exits(1);
        number(&scratch.json("r.json")["run"]["errant_instructions"])
    };
    let counts = [1, 2, 3, 4, 5, 6].map(errors);
    assert!(2 * counts.iter().max().unwrap() < 3 * counts.iter().min().unwrap(), "{counts:?}");
}
