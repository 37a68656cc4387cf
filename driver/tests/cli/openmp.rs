//! OpenMP in the simulator, against libomp.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::Scratch;

const FAILED: i32 = 125;
const VARIATION: &str = "--set variation.enabled=true";

/// The names that kerf lists when it is given an unknown one.
pub fn policies() -> Vec<String> {
    let scratch = Scratch::new();
    scratch.write("a.ll", "define i32 @main() { ret i32 0 }");
    let refused = scratch.kerf("sim a.ll --set scheduler.policy=last-in");
    refused.exits(FAILED).says("unknown `scheduler.policy` \"last-in\"; the policies are fifo, steal");
    refused.stderr.rsplit(" are ").next().unwrap().trim().split(", ").map(String::from).collect()
}

/// Compiles `source` once, and expects each team to print under each policy what it prints natively.
fn behaves_as_on_libomp(source: &str, policies: &[String], variables: &[&str]) -> Scratch {
    let scratch = Scratch::with(&[&format!("openmp/{source}")]);
    let (compiler, libraries) = match source.rsplit('.').next() {
        Some("f90") => (
            "flang-22",
            "-L $(clang-22 -print-resource-dir)/lib/$(clang-22 -dumpmachine) -l flang_rt.runtime",
        ),
        _ => ("clang++-22", ""),
    };
    let language = if source.ends_with(".c") { "-x c" } else { "" };
    scratch
        .shell(&format!(
            "{compiler} -O1 -fopenmp -c -emit-llvm {language} {source} -o a.bc &&
             {compiler} -fopenmp a.bc -o native -latomic -Wl,-rpath,$(llvm-config-22 --libdir)"
        ))
        .succeeds();
    let (settings, options) =
        (variables.join(" "), variables.iter().map(|it| format!("--env {it} ")).collect::<String>());
    for cores in [1, 5, 16] {
        let native = scratch.shell(&format!("KMP_BLOCKTIME=0 OMP_NUM_THREADS={cores} {settings} ./native"));
        assert!(native.succeeds().stdout.contains('\n'));
        for policy in policies {
            let keys = format!("--set cores={cores} --set scheduler.policy={policy} {VARIATION}");
            let simulated = scratch.shell(&format!("kerf sim -q a.bc {libraries} {options} {keys}"));
            assert_eq!(simulated.succeeds().stdout, native.stdout, "{source} {keys}");
        }
    }
    scratch
}

#[test]
fn worksharing_and_synchronisation_behave_as_on_libomp() {
    let scratch = behaves_as_on_libomp("worksharing.c", &["fifo".into()], &["OMP_CANCELLATION=true"]);
    // More threads than cores, on a machine without the cluster's memories, and in lock step.
    let native = scratch.shell("KMP_BLOCKTIME=0 OMP_NUM_THREADS=3 OMP_SCHEDULE=static,7 ./native");
    for machine in ["--machine mcu --set threads.time_slice=2000", "--set simulation.mode=lock-step"] {
        let line = format!("sim -q a.bc --env OMP_NUM_THREADS=3 --env OMP_SCHEDULE=static,7 {machine}");
        assert_eq!(scratch.kerf(&line).succeeds().stdout, native.succeeds().stdout);
    }
}

#[test]
fn tasks_behave_as_on_libomp() {
    let scratch = behaves_as_on_libomp("tasks.c", &policies(), &["OMP_CANCELLATION=true"]);
    let with_room = |tasks| scratch.kerf(&format!("sim -q a.bc --set openmp.pending_tasks={tasks}"));
    assert_eq!(with_room(2).succeeds().stdout, with_room(1000).prints("9 ran").stdout);
}

#[test]
fn recursive_untied_programs_behave_as_on_libomp() {
    behaves_as_on_libomp("recursive.c", &policies(), &[]);
}

#[test]
fn objects_and_fortran_behave_as_on_libomp() {
    behaves_as_on_libomp("objects.cpp", &["fifo".into()], &[]);
    behaves_as_on_libomp("constructs.f90", &["steal".into()], &[]);
}

#[test]
fn one_seed_gives_one_report_and_one_trace_whose_slices_nest() {
    let scratch = Scratch::with(&["openmp/recursive.c"]);
    let run = |seed| {
        let line =
            format!("sim recursive.c {VARIATION} --seed {seed} --report r.json --trace t.json -- 900 6");
        scratch.kerf(&line).succeeds().says("TLV on core");
        (scratch.json("r.json")["run"].take(), scratch.json("t.json"))
    };
    let (figures, trace) = run(1);
    assert!((figures.clone(), trace.clone()) == run(1));
    assert_ne!(figures["cycles"], run(2).0["cycles"]);

    let nanoseconds = |time: &Value| (time.as_f64().unwrap() * 1000.0).round() as u64;
    let (mut open, mut cycles) = (BTreeMap::<_, Vec<u64>>::new(), 0);
    for slice in trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X") {
        let (start, ends) = (nanoseconds(&slice["ts"]), open.entry(slice["tid"].as_u64()).or_default());
        let end = start + nanoseconds(&slice["dur"]);
        ends.retain(|&end| end > start);
        assert!(ends.iter().all(|&outer| end <= outer), "{slice}");
        ends.push(end);
        cycles += if slice["cat"] == "task" { slice["args"]["cycles"].as_u64().unwrap() } else { 0 };
    }
    assert_eq!(open.len(), 16);
    let types = figures["tasks"]["types"].as_array().unwrap();
    assert_eq!(cycles, types.iter().map(|kind| kind["cycles"].as_u64().unwrap()).sum::<u64>());
    scratch.kerf("sim recursive.c --trace recursive.c").exits(FAILED);
}

const TWO_TYPES: &str = r#"
static void work(int rounds) { for (volatile int i = 0; i < rounds; i++) {} }
int main(void) {
#pragma omp parallel
#pragma omp single
  for (int i = 0; i < 12; i++) {
#pragma omp task untied
    {
      work(1000);
#pragma omp task
      work(10000);
#pragma omp taskwait
      work(1000);
    }
  }
}"#;

#[test]
fn a_task_is_credited_with_all_its_parts_and_none_of_its_children() {
    let scratch = Scratch::new();
    scratch.write("a.c", TWO_TYPES);
    let summary = scratch.kerf(&format!("sim a.c {VARIATION} --set cores=3 --top 2 --report r.json"));
    summary
        .succeeds()
        .says("0.00 a task")
        .says(
            "
T1 main a.c:10:1     12 ",
        )
        .says(
            "TLV on core       T1       T0
0 ",
        );

    let tasks = &scratch.json("r.json")["run"]["tasks"];
    let sum = |kind: usize, key: &str| {
        tasks["types"][kind]["cores"]
            .as_array()
            .unwrap()
            .iter()
            .map(|core| core[key].as_f64().unwrap())
            .sum::<f64>()
    };
    assert_eq!((sum(0, "tasks"), sum(1, "tasks"), &tasks["count"]), (12.0, 12.0, &24.into()));
    assert_eq!(tasks["types"][1]["location"], "a.c:10:1");
    assert!((0.2..0.21).contains(&(sum(0, "instructions") / sum(1, "instructions"))));
    assert!(
        (tasks["types"][1]["tlv"].as_f64().unwrap() - sum(1, "errant_instructions") / sum(1, "instructions"))
            .abs()
            < 1e-12
    );
}

#[test]
fn the_runtime_costs_what_its_keys_say() {
    let scratch = Scratch::new();
    scratch.write("a.c", TWO_TYPES);
    let figures = |keys: &str| {
        scratch.kerf(&format!("sim -q a.c --report r.json {keys}")).succeeds();
        let run = scratch.json("r.json")["run"].take();
        [&run["cycles"], &run["all_cores"]["runtime_cycles"]].map(|figure| figure.as_u64().unwrap())
    };
    let [alone, dearer] =
        [40, 140].map(|price| figures(&format!("--set cores=1 --set openmp.task_create={price}")));
    assert_eq!(dearer, alone.map(|cycles| cycles + 24 * 100));
    let speed_up = alone[0] as f64 / figures("--set cores=4")[0] as f64;
    assert!((3.0..4.0).contains(&speed_up), "{speed_up}");
}

#[test]
fn a_taskloop_pays_for_each_copy_of_its_pattern() {
    let scratch = Scratch::new();
    scratch.write(
        "in.c",
        "int main(void) {\n#pragma omp taskloop num_tasks(5)\nfor (int i = 0; i < 5; i++) {}\n}",
    );
    let [free, charged] = [0, 1].map(|price| {
        scratch.kerf(&format!("sim in.c --report run.json --set openmp.task_copy={price}")).succeeds();
        scratch.json("run.json")["run"]["all_cores"]["runtime_cycles"].as_u64().unwrap()
    });
    // The header alone has ten words.
    assert!(charged - free >= 5 * 10 && (charged - free).is_multiple_of(5), "{free} {charged}");
}

#[test]
fn only_tasks_in_flight_need_memory() {
    let scratch = Scratch::with(&["openmp/million.c"]);
    scratch
        .kerf("sim -q million.c --max-memory 128K --set cores=3 -- 30000")
        .succeeds()
        .prints("90000 tasks");
}

#[test]
fn sources_get_openmp_from_their_pragmas() {
    let scratch = Scratch::new();
    let main = "int main(void) { int n = 0; TEAM __atomic_add_fetch(&n, 1, 0); return n; }";
    scratch.write("team.h", "#define TEAM _Pragma(\"omp parallel\")\r\n");
    scratch.write("a.c", format!("#include \"team.h\"\n{main}"));
    scratch.kerf("sim -q a.c").exits(16);
    scratch.kerf("sim -q a.c -fno-openmp").exits(1);
    for team in [
        "#define OMP(x) _Pragma(#x)\n#define TEAM OMP(omp parallel)",
        "#define TEAM _Pragma(\\\r\n\"omp parallel\")",
    ] {
        scratch.write("a.c", format!("{team}\n{main}"));
        scratch.kerf("sim -q a.c").exits(16);
    }
    scratch.write("b.c", "#ifdef _OPENMP\n#error\n#endif\nint main(void) {} // no #pragma omp here");
    scratch.kerf("sim -q b.c").succeeds();
}

#[test]
fn what_cannot_be_simulated_or_traced_is_refused_by_name() {
    let scratch = Scratch::new();
    scratch.write("teams.c", "int puts(const char *);\nint main(void) {\n#pragma omp teams\nputs(\"\");\n}");
    scratch
        .kerf("sim teams.c -lomp")
        .exits(FAILED)
        .says("teams.c:3:1: in main: cannot simulate `__kmpc_fork_teams`");
    scratch.write("a.c", TWO_TYPES);
    scratch
        .kerf("sim a.c --check-deps")
        .exits(FAILED)
        .says("cannot trace `__kmpc_fork_call`")
        .says("-fno-openmp");
    scratch
        .kerf("sim a.c --env OMP_NUM_THREADS=0")
        .exits(FAILED)
        .says("OMP_NUM_THREADS must be a positive number");
}

#[test]
fn a_deadlock_names_each_members_line() {
    let scratch = Scratch::new();
    let source = "int omp_get_thread_num(void);\nint main(void) {\n#pragma omp parallel num_threads(3)\n\
                  #pragma omp critical\n{\nfor (volatile int stop = omp_get_thread_num(); !stop;) {}\n}\n}";
    scratch.write("a.c", source);
    let run = scratch.kerf("sim a.c");
    run.exits(FAILED)
        .says("\n  a.c:6:")
        .says("thread 0 spins\n  a.c:3: in main.omp_outlined: thread 1 waits for an OpenMP barrier\n  a.c:4:1: ")
        .says("thread 2 waits for a `critical` section");
}

#[test]
fn compare_profile_and_cuts_work_with_tasks() {
    let scratch = Scratch::with(&["openmp/recursive.c"]);
    scratch.kerf("compare recursive.c -passes=idem -- 400 5").succeeds();
    scratch.kerf("profile recursive.c -o out.ll -- 400 5").succeeds();
    // The five queens have 53 partial placements, besides the empty one.
    assert!(scratch.read("out.ll").contains("!\"function_entry_count\", i64 54}"));
}

#[test]
fn a_section_of_any_length_is_reduced_by_a_thread_that_ran_none_of_its_tasks() {
    let scratch = Scratch::new();
    let source = "int main(int argc, char **argv) { int n = argc + 9, bins[16] = {0};
        #pragma omp parallel
        #pragma omp single
        #pragma omp taskloop reduction(+ : bins[0:n])
        for (int i = 0; i < 500; i++) bins[i % n]++;
        return bins[9]; }";
    scratch.write("a.c", source);
    scratch.kerf("sim -q a.c").exits(50);
}
