//! `--check-deps` and `--check-regions`. The programs of `testdata/tracer/` say what must be seen in them.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Mutex;

use kerf_ir::address::{Interval, Level};
use kerf_ir::graph::{Edge, Kind};
use kerf_ir::llvm::{Context, PassOptions};
use kerf_machine::Machine;
use kerf_sim::trace::{Checks, Missing, Trace, Traced, show_distances};
use kerf_sim::{Ending, Launch, Options};
use serde_json::json;

use crate::support::{Scratch, repository};

/// Locals become registers and nothing else changes, so that each access of the source is one of the IR.
const PLAIN_IR: &str = "-O1 -Xclang -disable-llvm-passes -fno-builtin -gline-tables-only -w -c -emit-llvm";

/// A run forks, which no other thread's use of LLVM may overlap.
static LLVM: Mutex<()> = Mutex::new(());

struct Source(String);

impl Source {
    fn read(name: &str) -> Self {
        Self(fs::read_to_string(repository("testdata/tracer").join(name)).unwrap())
    }

    fn expected(&self) -> BTreeSet<String> {
        let expectation =
            |line: &str| Some(line.trim().trim_start_matches(['/', ';']).strip_prefix("= ")?.into());
        self.0.lines().filter_map(expectation).collect()
    }

    /// The label of the line in `... FILE:LINE:COLUMN`.
    fn label(&self, place: &str) -> Option<&str> {
        let line: usize = place.rsplit(':').nth(1)?.parse().ok()?;
        Some(self.0.lines().nth(line - 1)?.rsplit_once(" // ")?.1)
    }

    /// A dependence between labelled lines, as the source would state it.
    fn state(&self, missing: &Missing) -> Option<String> {
        let (from, to) = (self.label(&missing.from.description)?, self.label(&missing.to.description)?);
        let distances: Vec<_> = missing.distances.iter().map(|ends| ends.map(Some)).collect();
        let level = missing.carried_by.as_ref().map_or(String::new(), |place| {
            format!(" by {} at {}", self.label(place).unwrap_or(place), show_distances(&distances))
        });
        Some(format!("{} {from} -> {to}{level}", missing.kind.name()))
    }
}

fn with_trace(name: &str, examine: impl FnOnce(&Trace, &Source)) {
    let scratch = Scratch::with(&[&format!("tracer/{name}")]);
    scratch.run("clang-22", PLAIN_IR.split(' ').chain([name, "-o", "plain.bc"]), b"").succeeds();
    let _alone = LLVM.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let llvm = Context::default();
    let mut module = llvm.load(&fs::read(scratch.path("plain.bc")).unwrap(), name, None).unwrap();
    module.run_passes("sroa", PassOptions::default()).unwrap();
    module.close(|name| name == "main");
    let traced = Traced::new(module, &Machine::load("mcu", &[]).unwrap(), &Options::default()).unwrap();
    let (run, trace) =
        traced.run(&Launch::default(), Checks { dependences: true, ..Checks::default() }).unwrap();
    assert_eq!(run.ending, Ending::Exit(0));
    examine(&trace.unwrap(), &Source::read(name));
}

/// What the tracer finds missing once `spoil` has been at the graph's edges.
fn missing_after(trace: &Trace, spoil: impl Fn(&mut Vec<Edge>)) -> Vec<Missing> {
    let spoilt = trace.dependences(&|memory, from, to| {
        let mut edges = memory.memory_edges(from, to);
        spoil(&mut edges);
        edges
    });
    spoilt.missing
}

fn sees_what_the_source_says(name: &str) {
    with_trace(name, |trace, source| {
        let expected = source.expected();
        // What a library keeps for itself differs between its versions, so more may be seen there.
        let counts =
            |seen: &Missing, text: &String| !seen.storage.contains("library") || expected.contains(text);
        let seen = missing_after(trace, Vec::clear);
        let seen = seen.iter().filter_map(|seen| source.state(seen).filter(|text| counts(seen, text)));
        assert_eq!(seen.collect::<BTreeSet<_>>(), expected);
        assert_eq!(missing_after(trace, |_| {}).iter().map(Missing::to_string).collect::<Vec<_>>(), [""; 0]);
        assert_eq!(trace.unseen(), [""; 0]);
    });
}

#[test]
fn sees_levels_and_distances() {
    sees_what_the_source_says("loops.c");
}

#[test]
fn sees_inside_library_calls() {
    sees_what_the_source_says("library.c");
}

#[test]
fn follows_exceptions() {
    sees_what_the_source_says("unwinding.cpp");
}

#[test]
fn sees_intrinsics_and_atomics() {
    with_trace("intrinsics.ll", |trace, source| {
        let state =
            |seen: &Missing| format!("{} {} -> {}", seen.kind.name(), seen.from.position, seen.to.position);
        assert_eq!(
            missing_after(trace, Vec::clear).iter().map(state).collect::<BTreeSet<_>>(),
            source.expected()
        );
        assert!(missing_after(trace, |_| {}).is_empty());
    });
}

#[test]
fn catches_a_wrong_graph() {
    with_trace("loops.c", |trace, source| {
        let caught_in = |function: &str, spoil: &dyn Fn(&mut Vec<Edge>)| -> Vec<_> {
            let missing = missing_after(trace, spoil);
            let own = missing.iter().filter(|missing| missing.from.function == function);
            own.filter_map(|missing| source.state(missing)).collect()
        };
        let each_kind = [
            (Kind::Flow, "flow flow -> flow by flows at 2"),
            (Kind::Anti, "anti anti -> anti by antis at 3"),
            (Kind::Output, "output output -> output by outputs at 1"),
        ];
        for (kind, dependence) in each_kind {
            assert_eq!(caught_in("each_kind", &|edges| edges.retain(|edge| edge.kind != kind)), [dependence]);
        }
        let change = |change: fn(&mut Edge)| move |edges: &mut Vec<Edge>| edges.iter_mut().for_each(change);
        let next_iteration = change(|edge| edge.distances.fill(Interval::exactly(1)));
        assert_eq!(caught_in("each_kind", &next_iteration), [each_kind[0].1, each_kind[1].1]);
        assert_eq!(caught_in("nest", &next_iteration), ["flow cell -> cell by rows at (1, -2)"]);
        assert_eq!(caught_in("each_kind", &change(|edge| edge.level = Level::SameIteration)).len(), 3);
        let only_inner = |edges: &mut Vec<Edge>| edges.retain(|edge| edge.distances.len() < 2);
        assert_eq!(
            caught_in("many_reads", &only_inner),
            ["anti look -> overwrite by outer at (1..19, 0..29)"]
        );
    });
}

#[test]
fn names_the_lines_the_storage_and_the_loop() {
    with_trace("loops.c", |trace, source| {
        let missing = missing_after(trace, |edges| edges.retain(|edge| edge.kind == Kind::Flow));
        let named = |start| {
            missing.iter().find(|missing| source.state(missing).is_some_and(|text| text.starts_with(start)))
        };
        assert_eq!(
            named("anti anti").unwrap().to_string(),
            "in each_kind: anti dependence from the load at loops.c:16:16 to the store at loops.c:16:14, \
             through byte 12 of @b, carried by the loop at loops.c:15:5 at distance 3"
        );
        assert!(
            named("output filling").unwrap().storage.contains("a block from the call of malloc at loops.c")
        );
        assert!(named("output marked").unwrap().storage.ends_with("of scopes"));
    });
}

#[test]
fn finds_exactly_the_unsafe_regions() {
    let (scratch, source) = (Scratch::with(&["tracer/regions.c"]), Source::read("regions.c"));
    let finished = scratch.kerf("sim -O0 --check-regions regions.c --report report.json");
    finished
        .exits(125)
        .says("the store at regions.c:14:21 in uncut overwrites byte 0 of @x, which the load at");
    let report = scratch.json("report.json");
    let state = |clobber: &serde_json::Value| {
        let place = |access: &str| clobber[access]["description"].as_str().unwrap().to_owned();
        let [read, write] =
            ["read", "write"].map(place).map(|place| source.label(&place).unwrap_or(&place).to_owned());
        format!("{read} -> {write}")
    };
    let clobbers = report["trace"]["regions"]["clobbers"].as_array().unwrap();
    assert_eq!(clobbers.iter().map(state).collect::<BTreeSet<_>>(), source.expected());
}

#[test]
fn a_program_without_cuts_is_one_region() {
    let scratch = Scratch::new();
    scratch.write("count.c", "int n; int main(void) { return n++ + 7; }");
    scratch.kerf("sim -O0 --check-regions count.c").exits(125).says("regions: 1 executed");
    scratch.kerf("sim -O0 --check-regions -passes=idem count.c").exits(7).says("regions: 2 executed");

    scratch.write("print.c", "#include <stdio.h>\nint main(void) { puts(\"a\"); puts(\"b\"); }");
    scratch
        .kerf("sim --check-regions print.c")
        .succeeds()
        .prints("a\nb\n")
        .says("a library did to its own state");
}

#[test]
fn idem_and_the_graph_pass_on_every_program() {
    for name in ["loops.c", "library.c", "unwinding.cpp", "regions.c", "pool.c", "everyday.c"] {
        let scratch = Scratch::with(&[&format!("tracer/{name}")]);
        scratch
            .kerf(&format!("sim --check-deps --check-regions -passes=idem {name} --report report.json"))
            .succeeds();
        assert_eq!(scratch.json("report.json")["trace"]["regions"]["library_clobbers"], json!([]), "{name}");
    }
}

#[test]
fn a_pool_is_cut_safely_as_an_open_module() {
    let scratch = Scratch::with(&["tracer/pool.c"]);
    let compile = "clang-22 -O2 -c -emit-llvm pool.c";
    scratch.shell(&format!("{compile} && kerf opt -passes=idem pool.bc -o cut.bc")).succeeds();
    scratch.kerf("sim --check-regions cut.bc").succeeds();
}

#[test]
fn sees_inside_an_archive() {
    let scratch = Scratch::new();
    scratch.write("swap.c", "void swap(int *p) { int first = p[0]; p[0] = p[1]; p[1] = first; }");
    scratch.write(
        "main.c",
        "int p[2]; void swap(int *); int main(void) { int old = p[1]; swap(p); return old; }",
    );
    let finished = scratch
        .shell("clang-22 -c swap.c && ar rc libswap.a swap.o && kerf sim --check-regions main.c -L. -lswap");
    finished.exits(125).says("in main overwrites byte 4 of @p").says("the call of swap");
}

#[test]
fn lists_the_edges_that_never_occurred() {
    let scratch = Scratch::new();
    scratch.write(
        "scatter.ll",
        "@cells = global [8 x i8] zeroinitializer
        define i64 @scatter(i64 %stride) {
        entry:
          br label %loop
        loop:
          %i = phi i64 [0, %entry], [%next, %loop]
          %at = mul i64 %i, %stride
          %cell = getelementptr i8, ptr @cells, i64 %at
          store i8 1, ptr %cell
          %next = add i64 %i, 1
          %more = icmp ult i64 %next, 4
          br i1 %more, label %loop, label %done
        done:
          ret i64 0
        }",
    );
    let edges = |stride| {
        let line = "sim scatter.ll --entry scatter --check-deps --list-never-seen --report report.json";
        let finished = scratch.kerf(&format!("{line} -- {stride}"));
        let record = scratch.json("report.json")["trace"]["dependences"]["loops"][0].take();
        (
            finished.succeeds().stderr.contains("never seen in the loop"),
            json!([record["observed"], record["never_seen"]]),
        )
    };
    let edge =
        |most| json!({ "from": 4, "to": 4, "kind": "output", "carried": true, "distances": [[1, most]] });
    assert_eq!(edges(0), (false, json!([[edge(1)], []])));
    assert_eq!(edges(2), (true, json!([[], [edge(3)]])));
}

#[test]
fn tracing_changes_neither_figures_nor_failures() {
    let scratch = Scratch::with(&["tracer/library.c"]);
    scratch.write(
        "crash.c",
        "#include <stdlib.h>\nint main(int n, char **words) {\n  return atoi(words[n]);\n}",
    );
    for (name, status) in [("library.c", 0), ("crash.c", 125)] {
        let run = |flags: &str| {
            scratch.kerf(&format!("sim {name} {flags} --report report.json")).exits(status);
            scratch.json("report.json")["run"].take()
        };
        assert_eq!(run("--check-deps --cflag=-fno-pic"), run("--cflag=-fno-pic"));
    }
}

#[test]
fn says_what_it_cannot_see() {
    let scratch = Scratch::new();
    scratch.write(
        "info.c",
        "#include <sys/sysinfo.h>\nstruct sysinfo info; int main(void) { return sysinfo(&info); }",
    );
    scratch
        .kerf("sim --check-deps info.c")
        .succeeds()
        .says("did not see the accesses of the system call sysinfo");
    scratch.write(
        "swap.c",
        "#include <ucontext.h>\nucontext_t c; int main(void) { return swapcontext(&c, &c); }",
    );
    scratch.kerf("sim --check-deps swap.c").exits(125).says("`swapcontext` switches stacks");
}
