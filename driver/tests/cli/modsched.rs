//! `modsched` and the VLIW machines, end to end.

use serde_json::{Value, json};

use crate::support::{Scratch, assert_snapshot, repository};

const CLANG: &str = "clang-22 -O2 -fno-unroll-loops -fno-vectorize -fno-slp-vectorize -gline-tables-only";

fn named<'a>(report: &'a Value, name: &str) -> Vec<&'a Value> {
    report["remarks"].as_array().unwrap().iter().filter(|remark| remark["name"] == name).collect()
}

/// Compares the pipelined program with the original, natively and simulated, at each trip count up to `last`.
fn check(file: &str, last: u64, runs: &[&str]) -> Vec<Value> {
    let scratch = Scratch::new();
    let source = repository("testdata").join(file);
    let compile = format!("{CLANG} -c -emit-llvm '{}' -o in.bc && clang-22 in.bc -o in", source.display());
    let expected = scratch.shell(&format!("{compile} && ./in all 0 {last}")).succeeds().stdout.clone();
    let run = |line: &&str| {
        let (options, machine) = line.split_once(' ').unwrap();
        let passes = format!("-passes=modsched<force;{options}>");
        scratch.kerf(&format!("opt {machine} {passes} in.bc -o out.bc --report opt.json")).succeeds();
        let native = scratch.shell(&format!("clang-22 out.bc -o out && ./out all 0 {last}"));
        assert_eq!(native.succeeds().stdout, expected, "{line}");
        let simulated = scratch.kerf(&format!("sim {machine} out.bc --report sim.json -- all 0 {last}"));
        assert_eq!(simulated.succeeds().stdout, expected, "{line}");

        let (report, loops) = (scratch.json("opt.json"), scratch.json("sim.json")["run"]["loops"].clone());
        for remark in named(&report, "Scheduled") {
            let figure = |name: &str| remark["args"][name].as_f64().unwrap();
            assert!(2.0 * figure("stages") * figure("unroll") < last as f64, "{remark}");
            assert!(figure("lower_bound") <= figure("ii") / figure("unroll"), "{remark}");
        }
        let kernels = loops.as_array().unwrap().iter();
        let kernels = kernels.filter(|each| each["header"].as_str().unwrap().starts_with("modsched.kernel"));
        assert!(kernels.count() >= expected.lines().count(), "{line}");
        report
    };
    runs.iter().map(run).collect()
}

fn total(reports: &[Value], figure: &str) -> u64 {
    let remarks = reports.iter().flat_map(|report| named(report, "Scheduled"));
    remarks.map(|remark| remark["args"][figure].as_u64().unwrap()).sum()
}

#[test]
fn pitfalls_keep_their_results() {
    let runs = [
        "budget=50;unroll=2 --machine vliw1",
        "algo=uracam --machine vliw4 --set vliw.registers=5 --set vliw.buses=1",
        "algo=gp --machine c6x",
    ];
    let reports = check("modsched/pitfalls.c", 64, &runs);
    assert!(
        ["transfers", "spills", "reloads", "overlap_tests"].iter().all(|figure| total(&reports, figure) > 0)
    );
    assert!(total(&reports[..1], "unroll") > named(&reports[0], "Scheduled").len() as u64);
}

#[test]
fn benchmark_loops_keep_their_results() {
    let reports = check("loops/stencils.c", 64, &["budget=100;unroll=2 --machine vliw4 --set vliw.buses=1"]);
    assert!(total(&reports, "replicas") > 0);
}

/// small.c as `plain.ll`, and pipelined for vliw2 as `small.ll`.
fn pipelined() -> Scratch {
    let scratch = Scratch::with(&["modsched/small.c"]);
    scratch.shell(&format!("{CLANG} -fno-discard-value-names -S -emit-llvm small.c -o plain.ll")).succeeds();
    scratch
        .kerf("opt --machine vliw2 -passes=modsched<algo=psp> plain.ll -S -o small.ll --report opt.json")
        .succeeds();
    scratch
}

#[test]
fn ir_and_remarks_are_as_stored() {
    let scratch = pipelined();
    let report = scratch.json("opt.json");
    let verdicts = report["remarks"].as_array().unwrap().iter().filter(|remark| remark["kind"] != "analysis");
    let line = |remark: &Value| {
        format!("{} {} {} {}\n", remark["location"], remark["name"], remark["message"], remark["args"])
    };
    assert_snapshot("modsched_remarks", &verdicts.map(line).collect::<String>());
    let extract = "llvm-extract-22 --func=scale --func=count_until small.ll | opt-22 -strip-debug -S";
    let kept = "sed -n '/^define/,/^}/p; /^!.*\"\\(integer\\|float\\|memory\\|bus\\|1\\)\", i64 .*, i64 /p'";
    assert_snapshot("modsched_ir", &scratch.shell(&format!("{extract} | {kept}")).succeeds().stdout);
}

#[test]
fn a_kernel_costs_its_interval() {
    let scratch = pipelined();
    scratch.kerf("sim --machine vliw2 small.ll --report sim.json").succeeds();
    let (report, run) = (scratch.json("opt.json"), scratch.json("sim.json"));
    let (figures, kernel) = (&named(&report, "Scheduled")[0]["args"], &run["run"]["loops"][0]);
    let [ii, stages] = ["ii", "stages"].map(|name| figures[name].as_u64().unwrap());
    let [rounds, cycles] = ["iterations", "cycles"].map(|name| kernel[name].as_u64().unwrap());
    assert!((1001 - stages..1000).contains(&rounds), "{kernel}");
    // Leaving waits for the last product.
    assert!((ii * rounds..ii * rounds + 6).contains(&cycles), "{kernel}");
}

#[test]
fn the_simulator_refuses_a_schedule_that_it_cannot_trust() {
    let scratch = pipelined();
    scratch.kerf("sim --machine vliw4 small.ll").exits(125).says("scheduled for another machine");
    scratch.kerf("sim --machine mcu small.ll").exits(125).says("scheduled for another machine");
    scratch.kerf("sim --machine vliw2 --set latency.load=3 small.ll").exits(125).says("another machine");
    scratch.kerf("sim --machine vliw2 --set clock_mhz=5 small.ll").succeeds();
    let text = scratch.read("small.ll");
    let edits = [
        ("fmul float", "fdiv float", "its code has changed"),
        ("!{!\"float\", i64 0", "!{!\"memory\", i64 0", "its code has changed"),
        ("!{!\"1\", i64", "!{!\"2\", i64", "has version 2"),
    ];
    for (old, new, message) in edits {
        scratch.write("edited.ll", text.replace(old, new));
        scratch.kerf("sim --machine vliw2 edited.ll").exits(125).says(message);
        scratch.kerf("opt -passes=idem edited.ll -disable-output").exits(2).says(message);
    }
}

#[test]
fn passes_compose_in_order() {
    let scratch = pipelined();
    scratch
        .kerf("opt --machine vliw2 -passes=modsched,gvn plain.ll -disable-output")
        .exits(2)
        .says("reorder a kernel");
    scratch
        .kerf("opt --machine vliw2 -passes=idem,modsched plain.ll -disable-output")
        .exits(2)
        .says("put it before");
    scratch
        .kerf("opt -passes=modsched<algo=gp;budget=1> plain.ll -disable-output")
        .exits(2)
        .says("algo=default");
    scratch.kerf("opt -passes=modsched plain.ll -disable-output").succeeds().says("is not a VLIW");
    scratch.kerf("opt --machine vliw2 -passes=idem small.ll -o cut.bc --report cut.json").succeeds();
    assert!(!named(&scratch.json("cut.json"), "ScheduleDropped").is_empty());
    scratch.kerf("sim --machine vliw2 cut.bc").succeeds();
    scratch.kerf("sim --machine vliw2 -passes=modsched<budget=0> small.ll").succeeds();
}

#[test]
fn analyze_reports_draws_and_exchanges_graphs() {
    let scratch = Scratch::with(&["modsched/small.c"]);
    let options = "--machine vliw2 -passes=modsched<budget=50;unroll=1>";
    let report =
        scratch.kerf(&format!("analyze schedule small.c {options} --function count_until --function calls"));
    assert_snapshot("modsched_report", &report.succeeds().stdout);
    scratch.kerf(&format!("analyze schedule small.c {options} -o loops.dot")).succeeds();
    scratch.shell("dot -Tsvg loops.dot").succeeds().prints("cluster 1");

    scratch.kerf(&format!("analyze graph small.c {options} --loop small.c:2 -o graph.json")).succeeds();
    scratch.kerf(&format!("analyze schedule graph.json {options} -o again.json")).succeeds();
    let (graph, again) = (scratch.json("graph.json"), scratch.json("again.json"));
    assert_eq!(again["loops"][0]["graph"]["operations"], graph["loops"][0]["operations"]);
    assert_eq!(
        (&again["loops"][0]["kernel"]["ii"], &again["loops"][0]["proven_optimal"]),
        (&json!(1), &json!(true))
    );

    let graphs = [
        (r#"{"operations": [{"class": "float", "inputs": [{"from": 0, "distance": 1}]}]}"#, 0, ""),
        (r#"{"operations": [{"class": "alu", "inputs": [{"from": 0}]}]}"#, 2, "depends on itself"),
        (r#"{"operations": [{"class": "alu", "inputs": [{"from": 4}]}]}"#, 2, "no operation 4"),
        (
            r#"{"operations": [{"class": "store"}, {"class": "alu", "inputs": [{"from": 0}]}]}"#,
            2,
            "no result",
        ),
        (r#"{"operations": [{"class": "add"}]}"#, 2, "unknown variant `add`"),
        (r#"{"operations": []}"#, 2, "1 to 600 operations"),
        (r#"{"schema": 2}"#, 2, "schema 1"),
    ];
    for (text, status, message) in graphs {
        scratch.write("own.json", format!("\u{feff}{text}"));
        scratch.kerf("analyze schedule own.json").exits(status).says(message);
    }
}

#[test]
fn a_machine_that_cannot_work_is_refused() {
    let scratch = Scratch::with(&["modsched/small.c"]);
    let keys = [
        ("vliw4 --set vliw.buses=0", "need `buses` or `cross_paths`"),
        ("vliw4 --set vliw.units.memory=0", "no unit is left"),
        ("vliw4 --set vliw.runs_on.alu=fast", "has no `fast`"),
        ("vliw4 --set vliw.clusters=9", "from 0 to 8"),
        ("vliw4 --set latency.load=999", "at most 256"),
        ("mcu", "is not a VLIW"),
    ];
    for (machine, message) in keys {
        scratch.kerf(&format!("analyze schedule small.c --machine {machine}")).exits(2).says(message);
    }
}

#[test]
fn a_load_stays_in_its_iteration_without_optimisation() {
    let scratch = Scratch::new();
    let ir = "define i32 @main() noinline optnone {
        entry: %cell = alloca i32  store volatile i32 1, ptr %cell  br label %loop
        loop:
          %before = phi i32 [0, %entry], [%sum, %loop]
          %round = phi i32 [0, %entry], [%next, %loop]
          %loaded = load i32, ptr %cell
          %result = xor i32 %before, 64
          store i32 7, ptr %cell
          %sum = add i32 %round, %loaded
          %next = add i32 %round, 1
          %again = icmp ult i32 %next, 2
          br i1 %again, label %loop, label %done
        done: ret i32 %result }";
    scratch.write("a.ll", ir);
    scratch.kerf("sim -q a.ll --machine mcu").exits(65);
    scratch.shell("kerf cc -w --machine vliw1 -passes=modsched a.ll && ./a.out").exits(65);
}

#[test]
fn disabled_loops_and_fallbacks_are_left_alone() {
    let scratch = Scratch::new();
    let function = |name, pragma| {
        format!(
            "void {name}(int *a, int *b, int n) {{\n{pragma}\nfor (int i = 0; i < n; i++) a[i] = b[i] * 3; }}\n"
        )
    };
    scratch.write("a.c", function("on", "") + &function("off", "#pragma clang loop pipeline(disable)"));
    scratch.shell(&format!("{CLANG} -c -emit-llvm a.c")).succeeds();
    // With the same options the second run would be skipped.
    for (input, output, scheduled) in [("a.bc", "once.bc", 1), ("once.bc", "twice.bc", 0)] {
        scratch
            .kerf(&format!(
                "opt --machine vliw1 -passes=modsched<budget={scheduled}> {input} -o {output} --report r.json"
            ))
            .succeeds();
        let report = scratch.json("r.json");
        assert_eq!([named(&report, "Scheduled").len(), named(&report, "Disabled").len()], [scheduled, 1]);
    }
}

#[test]
fn arrays_that_move_in_step_may_be_one() {
    let scratch = Scratch::with(&["modsched/in_place.c"]);
    let expected = scratch.shell("clang-22 in_place.c && ./a.out all").succeeds().stdout.clone();
    let sim = "sim in_place.c --machine vliw1 -passes=modsched<budget=50> --report r.json";
    assert_eq!(scratch.kerf(&format!("{sim} -- all")).succeeds().stdout, expected);
    scratch.kerf(sim).succeeds();
    let loops = scratch.json("r.json")["run"]["loops"].clone();
    for function in ["forwards", "backwards"] {
        let is_kernel = |each: &Value| each["header"].as_str().unwrap().starts_with("modsched.kernel");
        assert!(loops.as_array().unwrap().iter().any(|each| each["function"] == function && is_kernel(each)));
    }
}

#[test]
fn a_profile_shows_that_a_short_path_is_rare() {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        "int x[999], y[999];
        __attribute__((noinline)) int f(int n) {
          int s = 1;
          for (int i = 0; i < n; i++) if (x[i]) s = s / x[i] + y[x[i]] * y[i] * y[i + 1];
          return s; }
        int main(int count, char **words) { for (int i = 0; i < 999; i++) x[i] = i; return f(900 + count); }",
    );
    scratch.shell(&format!("{CLANG} -c -emit-llvm a.c && kerf profile a.bc -o b.bc")).succeeds();
    for (input, verdict) in [("a.bc", "Unprofitable"), ("b.bc", "Scheduled")] {
        scratch
            .kerf(&format!(
                "opt --machine vliw1 -passes=modsched<only=f> {input} -disable-output --report r.json"
            ))
            .succeeds();
        assert_eq!(named(&scratch.json("r.json"), verdict).len(), 1);
    }
    scratch.kerf("compare --machine vliw1 -passes=modsched<only=f> b.bc --report r.json").succeeds();
}
