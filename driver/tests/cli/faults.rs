//! Faults in the simulator.

use serde_json::Value;

use crate::idem::{compiled, cut, native, snippet};
use crate::support::{Finished, Scratch, repository};

/// Often, and never so often in one region that it cannot end.
const DENSE: &str = "interval=150 per_region=3";
const REEXECUTE: &str = "idem:model=reexecute";
const ERRORS: &str = "--set variation.enabled=true --set variation.table=[[1,0,1,0.004,0.004,0.004]]";

/// Each iteration overwrites what it has read.
const COUNTER: &str = "unsigned table[8];
    int main(int n, char **v) {
        for (unsigned i = 0; i < 3000u * n; i++) table[table[i % 8] % 8] += i;
        return __builtin_printf(\"%u %u\\n\", table[0], table[5]) < 0;
    }";

/// Runs `cut.ll` with `keys` of the group `faults`, and returns the report's `run` too.
fn strike(scratch: &Scratch, keys: &str, options: &str) -> (Finished, Value) {
    let keys: String = keys.split_whitespace().map(|key| format!(" --set faults.{key}")).collect();
    let machine = if options.contains("--machine") { "" } else { "--machine mcu" };
    let finished = scratch.kerf(&format!("sim cut.ll --report run.json {machine} {options}{keys}"));
    (finished, scratch.json("run.json")["run"].take())
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// Returns the figures of the faults, of which some must have been recovered from.
#[track_caller]
fn survives(scratch: &Scratch, expected: &str, keys: &str, options: &str) -> Value {
    let (finished, mut run) = strike(scratch, keys, options);
    assert_eq!(finished.succeeds().stdout, expected, "{keys}");
    let faults = run["faults"].take();
    assert!(number(&faults["rollbacks"]) + number(&faults["masked"]) >= 20, "{keys}: {faults}");
    faults
}

fn without_lines(scratch: &Scratch, unwanted: &str) {
    let ir = scratch.read("cut.ll");
    scratch
        .write("cut.ll", ir.lines().filter(|line| !line.contains(unwanted)).collect::<Vec<_>>().join("\n"));
}

#[test]
fn every_scheme_recovers_whatever_the_stack_holds() {
    let scratch = compiled(Scratch::with(&["faults/frames.c"]), "frames.c", "-O2");
    let expected = native(&scratch);
    for (passes, recovery, kinds) in [
        ("idem:exclude=left_alone", "checkpoint", "power transient"),
        (REEXECUTE, "reexecute", "transient exception mis-speculation"),
        ("undo-log,dmr", "undo-log", "power transient"),
        ("tmr", "vote", "transient"),
    ] {
        scratch.kerf(&format!("opt --whole-program -S -passes={passes} in.ll -o cut.ll")).succeeds();
        for kind in kinds.split(' ') {
            let faults = survives(&scratch, &expected, &format!("kind={kind} {DENSE}"), "");
            let is_positive = |field: &str| number(&faults[field]) > 0;
            assert_eq!(faults["recovery"], recovery);
            assert!(is_positive("waited"));
            assert_eq!(is_positive("undone_entries"), recovery == "undo-log");
            assert_eq!(is_positive("caught_by_comparison"), recovery == "undo-log" && kind != "power");
            assert_eq!(is_positive("discarded_stores"), recovery != "vote" && kind != "power");
        }
    }
}

#[test]
fn exceptions_are_thrown_and_caught_once() {
    let scratch = compiled(Scratch::with(&["idem/unwinding.cpp"]), "unwinding.cpp", "-O1");
    let expected = native(&scratch);
    for (passes, kind) in [("idem", "power"), (REEXECUTE, "transient")] {
        cut(&scratch, passes);
        survives(&scratch, &expected, &format!("kind={kind} interval=10 per_region=3"), "");
    }
}

#[test]
fn threads_and_tasks_recover_on_their_own_cores() {
    let scratch = compiled(Scratch::with(&["faults/team.c"]), "team.c", "-O2 -fopenmp");
    let expected = scratch.kerf("sim in.ll").succeeds().stdout.clone();
    cut(&scratch, "idem");
    survives(&scratch, &expected, &format!("kind=power {DENSE}"), "--set cores=2");
    cut(&scratch, REEXECUTE);
    let keys = format!("kind=transient detection_latency=60 {DENSE}");
    survives(&scratch, &expected, &keys, "--machine cluster16 --set simulation.mode=lock-step");
    survives(
        &scratch,
        &expected,
        "kind=timing per_region=4",
        "--machine cluster16 --set variation.enabled=true",
    );
}

#[test]
fn without_its_cuts_or_its_log_a_program_goes_wrong() {
    let scratch = snippet(COUNTER);
    let expected = native(&scratch);
    let (cuts, entries) = ("call void @kerf_checkpoint", "!kerf.logged");
    let cases = [
        ("idem", "power interval=500", "", cuts),
        (REEXECUTE, "transient interval=500", "", cuts),
        (REEXECUTE, "exception interval=500", "", cuts),
        (REEXECUTE, "mis-speculation interval=500", "", cuts),
        (REEXECUTE, "timing", ERRORS, cuts),
        ("undo-log", "power interval=500", "", entries),
    ];
    for (passes, kind, options, unwanted) in cases {
        let keys = format!("kind={kind} per_region=8");
        cut(&scratch, passes);
        survives(&scratch, &expected, &keys, options);
        without_lines(&scratch, unwanted);
        assert_ne!(strike(&scratch, &keys, options).0.succeeds().stdout, expected, "{passes}, {kind}");
    }
}

#[test]
fn only_a_checkpoint_restores_locals() {
    let scratch = snippet(&COUNTER.replacen("unsigned table[8];", "", 1).replacen(
        "for",
        "unsigned table[8] = {0}; for",
        1,
    ));
    let (expected, keys) = (native(&scratch), "kind=transient interval=300 per_region=30");
    cut(&scratch, "idem");
    survives(&scratch, &expected, keys, "");
    // A cut after the table is cleared, whose hook now claims to save nothing.
    let ir = scratch.read("cut.ll");
    let cleared = ir.lines().find(|line| line.contains("call void @llvm.memset")).unwrap();
    let ir =
        ir.replace(cleared, &format!("{cleared}\n%spacer = load i8, ptr %1\ncall void @kerf_checkpoint()"));
    // Each cut is doubled, so that no register is lost.
    let ir = ir.replace(
        "call void @kerf_checkpoint()",
        "call void @kerf_checkpoint()\ncall void @kerf_checkpoint()",
    );
    scratch
        .write("cut.ll", ir.replace("\"kerf-hook\"=\"1\"", "\"kerf-hook\"=\"1\" \"kerf-reexecute\"=\"1\""));
    assert_ne!(strike(&scratch, keys, "").0.succeeds().stdout, expected);
}

#[test]
fn a_fault_that_no_vote_sees_is_not_hidden() {
    let scratch = snippet(COUNTER);
    let expected = native(&scratch);
    cut(&scratch, "tmr");
    survives(&scratch, &expected, "kind=transient interval=100", "");
    // Each vote now picks a copy that differs.
    scratch.write("cut.ll", scratch.read("cut.ll").replace("icmp eq i32", "icmp ne i32"));
    assert_ne!(strike(&scratch, "kind=transient interval=100", "--max-cycles 9000000").0.stdout, expected);
    strike(&scratch, "kind=exception interval=0", "")
        .0
        .succeeds()
        .says("votes cover only faults.kind=transient");
}

#[test]
fn a_region_that_never_ends_is_named_and_can_be_bounded() {
    let scratch = snippet(
        "int main(int n, char **v) {
            __builtin_printf(\"begun\");
            unsigned x = n;
            for (int i = 0; i < 9000; i++) x = x * x + i;
            return __builtin_printf(\"%u\\n\", x) < 0;
        }",
    );
    let keys = "kind=power interval=2000 arrival=periodic";
    cut(&scratch, "idem");
    let (finished, run) = strike(&scratch, &format!("{keys} retries=9"), "");
    finished.exits(125).says("in.c:").says("in main: no progress: faults ended all 10 attempts");
    assert_eq!(run["failure"]["kind"], "no-progress");
    cut(&scratch, "idem:max-region=1000");
    survives(&scratch, &native(&scratch), keys, "");
}

#[test]
fn a_hook_restores_what_does_not_persist() {
    let source = "unsigned plain; __attribute__((section(\"fram\"))) unsigned kept[4];
        int main(int n, char **v) {
            for (unsigned i = 0; i < 2000u * n; i++) {
                plain += kept[plain % 4] += i;
                __asm__(\"\" ::: \"memory\");
            }
            return __builtin_printf(\"%u %u\\n\", plain, kept[1]) < 0;
        }";
    let scratch = snippet(source);
    let expected = native(&scratch);
    for target in ["x86_64-linux-gnu", "thumbv7m-none-eabi"] {
        let scratch = Scratch::new();
        scratch.write("in.c", source);
        let scratch = compiled(scratch, "in.c", &format!("-O2 --target={target}"));
        for passes in ["idem:persistent=fram", "undo-log"] {
            cut(&scratch, passes);
            survives(&scratch, &expected, "kind=power interval=300 per_region=9", "");
        }
    }
}

#[test]
fn the_figures_add_up_and_follow_the_seed() {
    let scratch = snippet(COUNTER);
    cut(&scratch, REEXECUTE);
    let run = |keys: &str, options| strike(&scratch, keys, options).1;
    let plain = run("kind=none interval=5", "");
    let quiet = run("kind=transient interval=0 detection_latency=5", "");
    assert!(plain["faults"].is_null());
    for field in ["instructions", "cuts", "library_cycles"] {
        assert_eq!(quiet[field], plain[field]);
    }
    assert_eq!(number(&quiet["cycles"]), number(&plain["cycles"]) + 5 * number(&plain["cuts"]));

    let keys = "kind=transient interval=200 count=50 detection_latency=5";
    let (finished, struck) = strike(&scratch, keys, "--seed 1");
    finished.succeeds().says("recovered by re-execution").says("rollbacks");
    assert_eq!((number(&struck["faults"]["injected"]), number(&struck["faults"]["rollbacks"])), (50, 50));
    assert_eq!(
        number(&struck["cycles"]),
        number(&quiet["cycles"]) + number(&struck["faults"]["lost_cycles"])
    );
    assert_eq!(struck["functions"][0]["cycles"], struck["cycles"]);
    assert_eq!(struck, run(keys, "--seed 1"));
    assert_ne!(struck, run(keys, "--seed 2"));
}

#[test]
fn a_comparison_spares_the_original_and_the_baseline() {
    let scratch = snippet(COUNTER);
    let compare = "compare in.ll --machine mcu --set faults.kind=power --set faults.per_region=2";
    scratch.kerf(&format!("{compare} -passes=idem --vary faults.interval=500,5000")).succeeds();
    scratch.kerf(&format!("{compare} -passes=dmr --set faults.interval=5000")).exits(1);
}

#[test]
fn a_comparison_charges_its_sides_alike_and_measures_only_whole_regions() {
    let scratch = snippet(
        "#include <setjmp.h>
        jmp_buf back; unsigned table[8], turn;
        __attribute__((noinline)) void dive(int n) {
            table[n % 8] += table[(n + 1) % 8] * 3 + n;
            if (!n) longjmp(back, 1);
            dive(n - 1);
            table[0]++;
        }
        int main(void) {
            for (turn = 0; turn < 50; turn++) if (!setjmp(back)) dive(turn % 6);
        }",
    );
    let compare = "compare in.ll --machine mcu --report run.json --set faults.kind=transient";
    let variants = |options: &str| {
        scratch.kerf(&format!("{compare} {options}")).succeeds();
        scratch.json("run.json")["variants"].take()
    };
    assert_eq!(variants("-passes=verify --set faults.interval=0")[0]["ratio"], 1.0);
    let both = variants("-passes=idem --set faults.per_region=3 --vary faults.interval=0,50");
    assert!(number(&both[1]["run"]["faults"]["lost_cuts"]) > 0);
    assert_eq!(both[0]["mean_region_length"].as_f64().unwrap(), both[1]["mean_region_length"]);
    scratch
        .kerf(&format!("{compare} -passes=tmr --vary faults.detection_latency=0,8"))
        .says("no effect with tmr");
}

#[test]
fn an_outage_is_one_fault_and_strikes_threads_that_have_no_core() {
    let scratch = snippet(
        "#include <pthread.h>
        void *work(void *seed) {
            unsigned long x = (unsigned long)seed;
            for (int i = 0; i < 10000; i++) x = x * x + i;
            return (void *)x;
        }
        int main(void) {
            pthread_t team[4];
            for (long i = 0; i < 4; i++) pthread_create(team + i, 0, work, (void *)i);
            for (int i = 0; i < 4; i++) pthread_join(team[i], 0);
        }",
    );
    cut(&scratch, "idem");
    let shared = "--set cores=1 --set threads.time_slice=2000";
    let whole = number(&strike(&scratch, "kind=power interval=0", shared).1["cycles"]);
    // That is twice a thread's work, and half of the team's.
    let outages = format!("kind=power arrival=periodic interval={}", whole / 2);
    let (_, run) = strike(&scratch, &format!("{outages} retries=5"), shared);
    assert_eq!(run["failure"]["kind"], "no-progress");

    for (interval, options) in [(whole / 2, shared), (whole / 8, "--set cores=5")] {
        let keys = format!("kind=power arrival=periodic interval={interval} count=1");
        let faults = &strike(&scratch, &keys, options).1["faults"];
        // The first thread waits for the others, and restarts too.
        assert_eq!(["injected", "waited", "rollbacks"].map(|field| number(&faults[field])), [1, 1, 5]);
    }
    for keys in [format!("{outages} count=1"), format!("kind=transient interval={} count=3", whole / 4)] {
        let (_, run) = strike(&scratch, &keys, shared);
        let (added, lost) = (number(&run["cycles"]) - whole, number(&run["faults"]["lost_cycles"]));
        // The rest is for switching threads.
        assert!((added * 3 / 4..=added).contains(&lost), "{keys}: {lost} of {added}");
    }
}

#[test]
fn a_timing_error_rolls_back_only_the_thread_that_had_it() {
    let scratch = snippet(
        "#include <pthread.h>
        unsigned long sum = 1, product = 3;
        void *add(void *none) {
            for (int i = 0; i < 3000; i++) sum = (sum ^ i) + (sum >> 3);
            return none;
        }
        void *multiply(void *none) {
            for (int i = 0; i < 3000; i++) product = product * product + i;
            return none;
        }
        int main(void) {
            pthread_t adder, multiplier;
            pthread_create(&adder, 0, add, 0), pthread_create(&multiplier, 0, multiply, 0);
            pthread_join(adder, 0), pthread_join(multiplier, 0);
        }",
    );
    scratch.write("cut.ll", scratch.read("in.ll"));
    // The threads take turns on one core, and only multiplications fail.
    let machine = "--set cores=1 --set threads.time_slice=500 --set variation.enabled=true";
    let work = |chance: f64| {
        let options = format!("{machine} --set variation.table=[[1,0,1,0,0,{chance}]]");
        let (_, run) = strike(&scratch, "kind=timing per_region=40", &options);
        let functions = run["functions"].as_array().unwrap();
        ["add", "multiply"]
            .map(|name| number(&functions.iter().find(|row| row["name"] == name).unwrap()["instructions"]))
    };
    let (sound, failing) = (work(0.0), work(0.05));
    assert_eq!(failing[0], sound[0]);
    assert!(failing[1] > sound[1]);
}

#[test]
fn a_rollback_that_needs_an_overwritten_input_fails() {
    const CUT: &str = "call void @kerf_checkpoint()";
    let program = |body: &str| {
        format!(
            "declare void @kerf_checkpoint() \"kerf-reexecute\"
            define i32 @cuts(i32 %x) {{\n{CUT}\n%y = mul i32 %x, 3\nret i32 %y\n}}
            define i32 @plain(i32 %x) {{\n%y = mul i32 %x, %x\nret i32 %y\n}}
            define i32 @main() {{
            entry:
                br label %loop
            loop:
                %i = phi i32 [0, %entry], [%next, %loop]
                {body}
                %next = add i32 %i, 1
                %more = icmp ult i32 %next, 500
                br i1 %more, label %loop, label %end
            end:
                ret i32 0
            }}"
        )
    };
    let calls =
        |between| format!("{CUT}\n%a = call i32 @cuts(i32 %i)\n{between}\n%b = call i32 @plain(i32 %a)");
    let (scratch, keys) = (Scratch::new(), "kind=transient interval=30 per_region=3");
    for (wrong, right, function, culprit) in [
        (CUT.to_owned(), format!("{CUT}\n{CUT}"), "main", "next iteration"),
        (calls(""), calls(CUT), "cuts", "a later frame"),
    ] {
        scratch.write("cut.ll", program(&right));
        survives(&scratch, "", keys, "");
        scratch.write("cut.ll", program(&wrong));
        let (finished, run) = strike(&scratch, keys, "");
        finished.exits(125).says(&format!("in {function}: lost input")).says(culprit);
        assert_eq!(run["failure"]["kind"], "lost-input");
    }
}

#[test]
fn a_fault_in_the_hook_waits() {
    let hook = "void kerf_checkpoint(void) { static volatile unsigned sum; for (int i = 0; i < 200; i++) sum += i; }";
    let scratch = snippet(&format!("{hook}\n{}", COUNTER.replace("3000u", "300u")));
    let expected = native(&scratch);
    cut(&scratch, "idem");
    for kind in ["power", "transient"] {
        let faults = survives(&scratch, &expected, &format!("kind={kind} interval=3000"), "");
        assert!(number(&faults["waited"]) * 10 > number(&faults["injected"]) * 8, "{faults}");
    }
}

#[test]
fn what_cannot_work_is_refused() {
    let scratch = snippet(COUNTER);
    for (options, message) in [
        ("--set faults.kind=power -passes=idem:model=reexecute", "use model=checkpoint"),
        ("--set faults.kind=power --check-regions", "the run is traced"),
        ("--set faults.kind=timing", "need `variation.enabled`"),
        ("--set faults.kind=timing --set faults.interval=9", "--set faults.kind=timing: "),
        ("-passes=tmr --set faults.kind=transient --set faults.detection_latency=3", "no effect with tmr"),
        ("--set faults.kind=cosmic", "must be \"none\" or \"power\""),
        ("--set faults.interval=9", "no effect while `faults.kind` is none"),
    ] {
        scratch.kerf(&format!("sim in.ll {options}")).exits(125).says(message);
    }
}

#[test]
fn the_rollback_for_aarch64_hosts_restores_registers_and_stack() {
    let scratch = Scratch::with(&["faults/rewind_aarch64.c"]);
    let functions = ["begin", "restore"].map(|name| {
        let body =
            std::fs::read_to_string(repository(&format!("runtime-sim/sim/src/engine/aarch64/{name}.s")));
        format!(".globl {name}\n{name}:\n{}", body.unwrap().replace("{began}", "began"))
    });
    scratch.write("rewind.s", functions.concat());
    let build = "clang-22 --target=aarch64-linux-gnu -static -fuse-ld=lld -O2 rewind_aarch64.c rewind.s -lm";
    scratch
        .shell(&format!("{build} && qemu-aarch64 a.out"))
        .succeeds()
        .prints("3 passes, 3 frames below main");
}
