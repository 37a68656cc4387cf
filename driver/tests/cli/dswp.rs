//! `dswp`: pipelined programs against their sequential builds, natively and simulated.

use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Finished, Scratch, assert_snapshot, repository};

/// 0, 1, and one either side of the batch sizes and of what a ring holds.
const SIZES: &str = "0 1 2 3 4 5 6 7 8 15 16 17 31 33 63 64 65 257";
const VARIANTS: [&str; 4] = ["force", "force;seed=1", "force;seed=2", "force;seed=3"];

fn source(name: &str) -> String {
    repository("testdata/pipelines").join(name).display().to_string()
}

/// A file of cases: `0` is its sequential build, and `1` onwards are its variants.
struct Builds {
    scratch: Scratch,
    /// Those of the first variant.
    remarks: Vec<Value>,
}

impl Builds {
    fn of(file: &str) -> Self {
        let scratch = Scratch::new();
        let flags =
            "-O2 -gline-tables-only -fno-unroll-loops -fno-vectorize -fno-slp-vectorize -c -emit-llvm";
        let mut script =
            format!("set -e; clang-22 {flags} '{}' -o 0.bc; libs=$(kerf runtime --libs);", source(file));
        for (number, variant) in (1..).zip(VARIANTS) {
            let depth = if number % 2 == 0 { 1 } else { 32 };
            script += &format!(
                "kerf opt '-passes=dswp<{variant}>' --set queue.depth={depth} 0.bc -o {number}.bc --report {number}.json;"
            );
        }
        script += "for ir in *.bc; do eval clang-22 $ir $libs -lm -o ${ir%.bc}; done";
        scratch.shell(&script).succeeds();
        Self { remarks: scratch.json("1.json")["remarks"].as_array().unwrap().clone(), scratch }
    }

    /// Runs a shell command in which `run` is the program, under one name for all builds.
    fn run(&self, build: usize, workers: u32, command: &str) -> (Finished, String) {
        let log = tempfile::NamedTempFile::new().unwrap();
        let (program, path) = (self.scratch.path(build.to_string()), log.path().display());
        let script = format!(
            "export KERF_THREADS={workers} KERF_PIPELINE_LOG='{path}'; ulimit -c 0; set -o pipefail
             run() {{ timeout ${{limit:-60}} $prefix bash -c 'exec -a program \"$0\" \"$@\" 2>&1' '{}' \"$@\"; }}; {command}",
            program.display()
        );
        (self.scratch.shell(&script), std::fs::read_to_string(log.path()).unwrap())
    }

    /// Every variant must behave like the sequential build, and run a pipeline in `function` if one is named.
    #[track_caller]
    fn alike(&self, command: &str, function: Option<&str>) -> &Self {
        let expected = self.run(0, 1, command).0;
        assert!(!expected.stdout.is_empty(), "{command} printed nothing");
        for (build, workers) in
            (1..=VARIANTS.len()).flat_map(|build| [1, 2, 5].map(|workers| (build, workers)))
        {
            let (found, log) = self.run(build, workers, command);
            let case = format!("{command}, {}, {workers} workers", VARIANTS[build - 1]);
            assert_eq!((found.status, &found.stdout), (expected.status, &expected.stdout), "{case}");
            assert!(
                function.is_none_or(|function| log.contains(&format!(" in {function}\n"))),
                "{case} ran only:\n{log}"
            );
        }
        self
    }

    #[track_caller]
    fn pipelines(&self, case: &str) -> &Self {
        self.alike(&format!("run {case} {SIZES}"), Some(case))
    }

    /// The outermost loop of `function`, or the last of them, has a remark that says `text`.
    #[track_caller]
    fn says(&self, function: &str, name: &str, text: &str) -> &Self {
        let said: Vec<_> = self.remarks.iter().filter(|remark| remark["function"] == function).collect();
        let fits =
            |remark: &&Value| remark["name"] == name && remark["message"].as_str().unwrap().contains(text);
        assert!(said.iter().any(fits), "no {name} with {text:?} in {said:#?}");
        self
    }
}

static SHAPES: LazyLock<Builds> = LazyLock::new(|| Builds::of("shapes.c"));
static ENDINGS: LazyLock<Builds> = LazyLock::new(|| Builds::of("endings.c"));
static SURROUNDINGS: LazyLock<Builds> = LazyLock::new(|| Builds::of("surroundings.c"));

#[test]
fn batches_do_not_deadlock_nor_hold_back_an_answer() {
    SHAPES.pipelines("many_queues");
    let dialogue = "coproc run dialogue 3; exec 3<&${COPROC[0]}; for i in 1 2 3; do echo -n $i >&${COPROC[1]}; read -t 30 line <&3; echo $line; done";
    ENDINGS.alike(&format!("{dialogue}; eval \"exec ${{COPROC[1]}}>&-\"; wait"), Some("dialogue"));
    ENDINGS.alike("seq 300 | run dialogue 500", Some("dialogue")).says("dialogue", "Pipelined", "read ahead");
}

#[test]
fn exit_abort_and_longjmp_are_hidden_exits() {
    for case in ["exit_in_callee", "exit_in_loop", "failed_assertion"] {
        ENDINGS.alike(&format!("run {case} 0; echo $?; run {case} 77"), Some(case));
    }
    ENDINGS.says("exit_in_loop", "EndingOutlined", "").alike("run exit_by_pointer 77", None);
    SURROUNDINGS.alike("run exit_handler 77", None).says("exit_handler", "Cycle", "");
    SURROUNDINGS.alike("run long_jump 77", None).says("jumping", "Jumps", "siglongjmp");
}

#[test]
fn a_loop_that_may_throw_is_refused() {
    let line =
        format!("compare {} -passes=dswp<force> -pass-remarks-missed=dswp -- 77", source("throwing.cpp"));
    Scratch::new().kerf(&line).succeeds().says("not pipelined: the call of __cxa_");
}

#[test]
fn early_stages_do_not_act_for_iterations_that_never_come() {
    for case in ["crash_in_walk", "crash_in_work", "exit_before_hang"] {
        ENDINGS.alike(&format!("run {case} 1; echo $?; run {case} 77"), Some(case));
    }
    ENDINGS.alike("run endless_output 1 | head -n 3000; echo $?", Some("endless_output"));
    let (hanging, log) = ENDINGS.run(1, 2, "limit=0.5; run hang_before_crash 77");
    assert!(hanging.status == Some(124) && log.contains("hang_before_crash"), "{hanging:?} {log}");
    SURROUNDINGS.alike("run handled_crash 77 500", None);
}

#[test]
fn errno_thread_locals_and_rounding_stay_the_callers() {
    SURROUNDINGS
        .pipelines("errno_after")
        .pipelines("errno_in_inner_loop")
        .pipelines("errno_within")
        .pipelines("thread_local_state");
    SURROUNDINGS.alike(&format!("run rounding_mode {SIZES}"), Some("thirds"));
}

#[test]
fn library_calls_keep_their_order() {
    SHAPES.pipelines("both_streams").pipelines("library_state");
    SURROUNDINGS.says("unknown_call", "UnknownCall", "getppid");
    ENDINGS.alike("seq 50 | run filter 1", None).says("filter", "Cycle", "what the input answers");
    for kind in ["-DMEMORY", "-DCOOKIE"] {
        Scratch::new()
            .kerf(&format!("compare {} {kind} -passes=dswp:force -passes=dswp:seed=1", source("streams.c")))
            .succeeds();
    }
}

#[test]
fn each_iteration_has_its_own_scratch_storage() {
    for case in ["local_array", "array_at_exit", "reused_global"] {
        SHAPES.pipelines(case).says(case, "Pipelined", "a copy of");
    }
    SHAPES.alike("run aligned_array 40", None).pipelines("partly_reused").pipelines("deep_stack");
    SURROUNDINGS.alike("run growing_array 33", None).says(
        "growing_array",
        "Immovable",
        "variable-length array",
    );
}

#[test]
fn pipelines_take_little_stack() {
    SURROUNDINGS.alike("run small_stack 9", Some("large_array"));
    SURROUNDINGS.alike("ulimit -s 8192; run deep_recursion 30000", Some("backwards"));
}

#[test]
fn nothing_is_freed_before_its_last_use() {
    SHAPES.pipelines("freed_list").pipelines("freed_later").says("freed_later", "Pipelined", "replicated");
}

#[test]
fn pipelines_nest_recurse_and_survive_threads_forks_and_signals() {
    SHAPES.alike("run recursive 0 1 2 5 17", Some("tree"));
    for case in ["own_threads", "forked", "blocked_signal"] {
        SURROUNDINGS.alike(&format!("run {case} 0 1 65 300"), Some("total"));
    }
}

fn simulate(file: &str, flags: &str) -> Value {
    let scratch = Scratch::new();
    scratch.kerf(&format!("sim {} --report run.json {flags}", source(file))).succeeds();
    scratch.json("run.json")["run"].clone()
}

#[test]
fn short_loops_stay_sequential_and_long_ones_use_every_core() {
    assert!(simulate("list_walk.c", "-passes=dswp -- 5 20")["pipelines"].is_null());
    let [sequential, pipelined] = ["-passes=", "-passes=dswp"].map(|passes| simulate("list_walk.c", passes));
    let cycles = |run: &Value| run["region"]["cycles"].as_u64().unwrap();
    assert!(
        cycles(&sequential) >= 12 * cycles(&pipelined),
        "{} against {}",
        cycles(&sequential),
        cycles(&pipelined)
    );
    let stages = &pipelined["pipelines"].as_array().unwrap().last().unwrap()["stages"];
    assert_eq!([&stages[0]["threads"], &stages[1]["threads"], &stages[2]["threads"]], [1, 16, 1]);
    assert!(stages[0]["waiting_cycles"].as_u64() > stages[0]["work_cycles"].as_u64());
}

#[test]
fn more_workers_than_cores_still_finish() {
    SHAPES.alike("prefix='taskset --cpu-list 0'; run many_queues 3000", Some("many_queues"));
}

#[test]
fn memory_is_not_overwritten_before_a_later_stage_reads_it() {
    SHAPES.pipelines("forward_in_memory").pipelines("overwritten").pipelines("fixed_element");
    SHAPES.alike(&format!("run distances {SIZES}"), Some("distances")).says(
        "shift",
        "Pipelined",
        "overlap test",
    );
}

#[test]
fn inner_loops_send_their_results_once() {
    SHAPES
        .pipelines("inner_result")
        .pipelines("inner_exits")
        .pipelines("inner_fold")
        .pipelines("lists_of_lists");
    let scratch = &SHAPES.scratch;
    let text = scratch.kerf("analyze pipeline 0.bc --function inner_result --function inner_exits");
    text.succeeds().prints("the exit of the loop at").prints(".lcssa to stage 2\n");
}

#[test]
fn replicas_see_every_iterations_state() {
    SHAPES.pipelines("stale_phis").pipelines("reductions").says(
        "reductions",
        "Pipelined",
        "7 split reductions",
    );
}

#[test]
fn floating_point_sums_keep_their_order() {
    SHAPES.pipelines("float_order");
}

#[test]
fn any_ir_can_appear() {
    SHAPES.pipelines("odd_types").pipelines("volatile_order");
    SHAPES.pipelines("volatile_local").says("volatile_local", "Pipelined", "replicated");
    SURROUNDINGS.says("atomic_count", "Synchronises", "atomicrmw");
    let scratch = Scratch::with(&["pipelines/walk.ll"]);
    let result = scratch.kerf("opt -passes=dswp<force>,dswp<force> -pass-remarks=dswp -S walk.ll");
    let groups = result
        .succeeds()
        .stdout
        .lines()
        .filter(|line| line.starts_with("attributes") && !line.contains("nocallback"));
    assert_eq!(groups.filter(|line| line.contains("memory(") || line.contains("nosync")).count(), 0);
    assert_snapshot("dswp_walk", &format!("{}{}", result.stderr, result.stdout));
}

#[test]
fn what_is_left_depends_on_the_exit() {
    SHAPES.pipelines("several_exits");
}

#[test]
fn random_partitions_hold_in_the_simulator_with_queues_of_depth_one() {
    let expected = SHAPES.run(0, 1, "run all 0 1 2 7 33").0.stdout;
    for (seed, kind) in [(4, "software"), (5, "hardware"), (6, "hardware")] {
        let line = format!(
            "kerf sim 0.bc '-passes=dswp<force;seed={seed}>' --set queue.depth=1 --set queue.kind={kind} --set cores=3"
        );
        let found =
            SHAPES.scratch.shell(&format!("{line} --quiet --report sim{seed}.json -- all 0 1 2 7 33 2>&1"));
        assert_eq!(found.succeeds().stdout, expected, "{line}");
        assert!(
            SHAPES.scratch.json(&format!("sim{seed}.json"))["run"]["pipelines"].as_array().unwrap().len()
                > 24
        );
    }
    SHAPES.scratch.kerf("sim 0.bc --check-deps -- all 2 9").succeeds();
}

#[test]
fn a_simulated_crash_comes_after_the_earlier_output() {
    let expected = ENDINGS.run(0, 1, "run crash_in_walk 77").0.stdout;
    let found = ENDINGS.scratch.kerf("sim 0.bc -passes=dswp<force> --set cores=3 -- crash_in_walk 77");
    assert_eq!(found.exits(125).says("segmentation fault").stdout, expected);
}

#[test]
fn a_call_is_inlined_to_expose_a_stage() {
    SHAPES.pipelines("hidden_stage").says("hidden_stage", "Inlined", "encode").says(
        "hidden_stage",
        "Pipelined",
        "replicated",
    );
}

#[test]
fn thread_sanitizer_finds_no_race() {
    let script = format!(
        "kerf cc -O1 -fsanitize=thread '-passes=dswp<force;seed=7>' '{}' -lm -o checked",
        source("shapes.c")
    );
    let scratch = Scratch::new();
    scratch.shell(&script).succeeds();
    let run = scratch.shell("KERF_THREADS=3 KERF_PIPELINE_LOG=log setarch -R ./checked all 1 17 100 2>&1");
    assert!(!run.succeeds().stdout.contains("ThreadSanitizer") && scratch.read("log").lines().count() > 60);
}

#[test]
fn the_view_and_the_trace_show_the_stages() {
    let scratch = Scratch::with(&["pipelines/shapes.c", "pipelines/work.h"]);
    let view =
        "analyze pipeline shapes.c --machine cluster16 --function local_array --function lists_of_lists";
    assert_snapshot("dswp_view", &scratch.kerf(view).succeeds().stdout);
    scratch.shell(&format!("kerf {view} --format dot | dot -Tsvg")).succeeds().prints("replicated");
    scratch
        .kerf(&format!("sim {} -passes=dswp --trace trace.json -- 400", source("list_walk.c")))
        .succeeds()
        .says("stage 2");
    assert!(scratch.read("trace.json").contains("\"stage 1 of "));
}

#[test]
fn options_are_checked_and_obeyed() {
    let scratch = Scratch::with(&["pipelines/walk.ll"]);
    scratch.kerf("opt -passes=dswp<seed=x> walk.ll -S").exits(2).says("whole number");
    scratch.kerf("opt -passes=dswp<loop=walk> walk.ll -S").exits(2).says("FILE:LINE");
    scratch
        .kerf("opt -passes=dswp<force;loop=a.c:3> -pass-remarks-missed=dswp walk.ll -S")
        .succeeds()
        .says("no loop begins at");
    let one = SHAPES
        .scratch
        .kerf("opt -passes=dswp:force:loop=shapes.c:9 -pass-remarks=dswp --no-excerpts 0.bc -o /dev/null");
    assert_eq!(one.succeeds().says("in many_queues").stderr.lines().count(), 1);
    let paper =
        SHAPES.scratch.kerf("opt -passes=dswp<paper> -pass-remarks=dswp --no-excerpts 0.bc -o /dev/null");
    assert!(!paper.succeeds().says("in many_queues").stderr.contains("replicated"));
    let bound = format!(
        "opt -passes=dswp<force> --set queue.kind=hardware 0.bc -o {}",
        scratch.path("bound.bc").display()
    );
    SHAPES.scratch.kerf(&bound).succeeds();
    scratch.kerf("sim bound.bc").exits(125).says("queue.kind=hardware");
}
