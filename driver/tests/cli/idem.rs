//! `idem` and `verify<idem>`.

use serde_json::Value;

use crate::support::{Finished, Scratch, assert_snapshot, repository};

const PLAIN_LOOPS: &str = "-fno-unroll-loops -fno-vectorize -fno-slp-vectorize";
pub const FOR_REPLAY: &str = "idem<hook=kerf_replay;ids>";
/// Leaves loops as they are, so that their cuts can be counted.
const AS_WRITTEN: &str = "no-unroll;no-version;no-promote;no-guards";

/// A folder with `source` compiled to `in.ll`.
pub fn compiled(scratch: Scratch, source: &str, flags: &str) -> Scratch {
    scratch.shell(&format!("clang-22 {flags} {PLAIN_LOOPS} -S -emit-llvm {source} -o in.ll")).succeeds();
    scratch
}

pub fn pitfalls(flags: &str) -> Scratch {
    compiled(Scratch::with(&["idem/pitfalls.c"]), "pitfalls.c", flags)
}

pub fn snippet(source: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in.c", source);
    compiled(scratch, "in.c", "-O2 -gline-tables-only")
}

/// Cuts `in.ll` into `cut.ll`, and returns the remarks.
pub fn cut(scratch: &Scratch, passes: &str) -> Vec<Value> {
    scratch.kerf(&format!("opt -S -passes={passes} in.ll -o cut.ll --report cut.json")).succeeds();
    scratch.json("cut.json")["remarks"].as_array().unwrap().clone()
}

pub fn named<'a>(remarks: &'a [Value], name: &'a str, function: &'a str) -> impl Iterator<Item = &'a Value> {
    remarks.iter().filter(move |remark| remark["name"] == name && remark["function"] == function)
}

fn cuts_in(remarks: &[Value], function: &str) -> usize {
    named(remarks, "Cut", function).count()
}

pub fn native(scratch: &Scratch) -> String {
    scratch.shell("clang++-22 in.ll -o native && ./native").succeeds().stdout.clone()
}

pub fn replay(scratch: &Scratch, level: &str, ir: &str) -> Finished {
    scratch.run(repository("scripts/replay").to_str().unwrap(), [level, ir, "cut.json"], b"")
}

pub fn verify(scratch: &Scratch, ir: &str) -> Finished {
    scratch.kerf(&format!("opt -passes=verify<idem> -disable-output {ir}"))
}

#[test]
fn each_pitfall_gets_the_cuts_that_it_needs() {
    let scratch = pitfalls("-O2 -gline-tables-only");
    let (remarks, source) = (cut(&scratch, &format!("idem<{AS_WRITTEN}>")), scratch.read("pitfalls.c"));
    let lines: Vec<_> = source.lines().collect();
    let mut cases = 0;
    for pair in lines.windows(2).filter(|pair| pair[0].starts_with("// cuts")) {
        let function = pair[1].split('(').next().unwrap().rsplit(' ').next().unwrap();
        let in_loops =
            named(&remarks, "Cut", function).filter(|cut| cut["args"]["weight"].as_f64() > Some(1.0));
        let found = format!("// cuts {}, in loops {}", cuts_in(&remarks, function), in_loops.count());
        assert!(pair[0].starts_with(&found), "{function} has {found}");
        assert_eq!(named(&remarks, "Cuts", function).next().unwrap()["args"]["optimal"], true, "{function}");
        cases += 1;
    }
    assert!(cases > 35);

    let shown =
        remarks.iter().filter(|remark| !["main", "show"].contains(&remark["function"].as_str().unwrap()));
    let shown =
        shown.map(|remark| format!("{} {} {}\n", remark["function"], remark["name"], remark["message"]));
    assert_snapshot("idem_pitfalls_remarks", &shown.collect::<String>().replace('"', ""));
}

#[test]
fn odd_control_flow_and_stale_attributes() {
    let scratch = Scratch::with(&["idem/edges.ll"]);
    let output = scratch.kerf("opt -S -passes=idem<ids>,verify<idem> edges.ll");
    assert_snapshot("idem_edges_ir", &output.succeeds().stdout);
}

#[test]
fn every_region_can_run_twice() {
    for (flags, passes, levels) in [
        ("-O2", FOR_REPLAY, &["-O0", "-O2"][..]),
        ("-O0", FOR_REPLAY, &["-O0"]),
        ("-O2", "idem<hook=kerf_replay;ids> --whole-program", &["-O2"]),
        ("-O2", "idem<hook=kerf_replay;ids;paper>", &["-O2"]),
        ("-O1", "idem<hook=kerf_replay;ids;solver=greedy>", &["-O0"]),
    ] {
        let scratch = pitfalls(flags);
        cut(&scratch, passes);
        verify(&scratch, "cut.ll").succeeds();
        let expected = native(&scratch);
        for level in levels {
            assert_eq!(
                replay(&scratch, level, "cut.ll").succeeds().stdout,
                expected,
                "{flags} {passes} {level}"
            );
        }
        assert_eq!(scratch.kerf("sim --machine mcu cut.ll").succeeds().stdout, expected, "{flags} {passes}");
    }
}

#[test]
fn regions_end_where_uncut_code_takes_over() {
    let scratch = compiled(Scratch::with(&["idem/unwinding.cpp"]), "unwinding.cpp", "-O2");
    cut(&scratch, FOR_REPLAY);
    verify(&scratch, "cut.ll").succeeds();
    assert_eq!(replay(&scratch, "-O2", "cut.ll").succeeds().stdout, native(&scratch));
}

#[test]
fn a_missing_cut_is_caught() {
    let scratch = pitfalls("-O2");
    let (remarks, expected) =
        (cut(&scratch, &format!("idem<hook=kerf_replay;ids;{AS_WRITTEN}>")), native(&scratch));
    let ir = scratch.read("cut.ll");
    let remove = |cut: &Value| {
        let call = format!("call void @kerf_replay(i32 {})", cut["args"]["id"]);
        scratch.write("fewer.ll", ir.replace(&call, ""));
    };
    let clobbers = remarks.iter().filter(|remark| remark["args"]["cause"] == "clobber");
    for cut in clobbers.filter(|remark| remark["function"] != "main") {
        remove(cut);
        verify(&scratch, "fewer.ll").exits(1).says("uncut path: %");
    }
    for function in ["war_spans_iterations", "struct_copy_reads", "callee_reads", "kerf.memmove"] {
        remove(named(&remarks, "Cut", function).next().unwrap());
        assert_ne!(replay(&scratch, "-O0", "fewer.ll").stdout, expected, "{function}");
    }
}

#[test]
fn later_optimisation_moves_nothing_across_a_cut() {
    let scratch = snippet(
        "#include <stdlib.h>
         void sunk(int *restrict p, int c) { int t = *p; __asm__(\"\"); if (c) *p = t + 1; }
         int fresh(int n, int c) {
             int *p = calloc(n, 4), t = p[c];
             if (c) p[n / 2] = t + 1;
             return p[1];
         }",
    );
    cut(&scratch, "idem");
    scratch.shell("opt-22 -passes='default<O3>,function(sink),default<O2>' cut.ll -S -o later.ll").succeeds();
    verify(&scratch, "later.ll").succeeds();
    assert!(!scratch.read("later.ll").contains(" noalias "));
}

#[test]
fn debug_information_changes_no_cut() {
    let [without, with] = ["-O2", "-O2 -g"].map(|flags| {
        let scratch = pitfalls(flags);
        let remarks = cut(&scratch, "idem");
        let cuts = remarks.iter().filter(|remark| remark["name"] == "Cuts");
        cuts.map(|remark| (remark["function"].clone(), remark["args"].clone())).collect::<Vec<_>>()
    });
    assert_eq!(without, with);
}

#[test]
fn cutting_again_changes_nothing() {
    let scratch = pitfalls("-O2");
    cut(&scratch, "idem");
    scratch.kerf("opt -S -passes=idem cut.ll -o again.ll").succeeds();
    let calls = |file| scratch.read(file).matches("call void @kerf_checkpoint").count();
    assert_eq!(calls("again.ll"), calls("cut.ll"));
}

#[test]
fn modules_that_are_cut_apart_fit_together() {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        "#include <stdio.h>
         int x = 1; void set(int); __attribute__((pure)) int get(void); void apply(void (*)(void));
         static void twice(void) { x *= 2; }
         __attribute__((weak)) void replaced(void) {}
         int main(void) {
             for (int i = 0; i < 5; i++) { set(x + 3); x = get() + 1; apply(twice); int t = x; replaced(); x += t; }
             printf(\"%d\\n\", x);
         }",
    );
    scratch.write(
        "b.c",
        "extern int x; void set(int v) { x = v; } int get(void) { return x; }
         void apply(void (*f)(void)) { int t = x; f(); x += t; } void replaced(void) { x = 7; }",
    );
    scratch.shell("clang-22 -O2 -S -emit-llvm a.c b.c && llvm-link-22 a.ll b.ll -S -o in.ll").succeeds();
    let mut remarks = Vec::new();
    for (module, first_id) in [("a", 0), ("b", 1000)] {
        scratch
            .kerf(&format!("opt -S -passes={FOR_REPLAY} {module}.ll -o cut.ll --report cut.json"))
            .succeeds();
        let mut ir = scratch.read("cut.ll");
        for mut cut in scratch.json("cut.json")["remarks"].as_array().unwrap().clone() {
            if let Some(id) = cut["args"]["id"].as_u64() {
                ir = ir.replace(
                    &format!("@kerf_replay(i32 {id})"),
                    &format!("@kerf_replay(i32 {})", id + first_id),
                );
                cut["args"]["id"] = (id + first_id).into();
            }
            remarks.push(cut);
        }
        scratch.write(format!("{module}.ll"), ir);
    }
    scratch.write("cut.json", serde_json::json!({ "remarks": remarks }).to_string());
    scratch.shell("llvm-link-22 a.ll b.ll -S -o cut.ll").succeeds();
    assert_eq!(replay(&scratch, "-O2", "cut.ll").succeeds().stdout, native(&scratch));
}

#[test]
fn a_local_persists_once_another_thread_can_reach_it() {
    let scratch = snippet(
        "void start_thread(int *); int y;
         static __attribute__((noinline)) void bump(int *p) { ++*p; }
         static __attribute__((noinline)) void bump_shared(int *p) { ++*p; }
         void alone(int n) { int local = n; bump(&local); y = local; }
         void shared(int n) { int local = n; start_thread(&local); bump_shared(&local); y = local; }",
    );
    let remarks = cut(&scratch, "idem");
    assert_eq!((cuts_in(&remarks, "bump"), cuts_in(&remarks, "bump_shared")), (0, 1));
}

#[test]
fn the_hook_its_callees_and_excluded_functions_are_left_alone() {
    let scratch = snippet(
        "int saves, x;
         __attribute__((noinline)) void count(void) { saves++; }
         void save(void) { count(); }
         __attribute__((naked)) void reset(void) { __asm__(\"ret\"); }
         __attribute__((noinline)) void isr_timer(void) { x++; }
         __attribute__((noinline)) int isr_status(void) { return x; }
         int work(void) { isr_timer(); return isr_status(); }",
    );
    let remarks = cut(&scratch, "idem<hook=save;exclude=isr_*>,verify<idem;hook=save;exclude=isr_*>");
    for (function, cause) in
        [("save", "hook"), ("count", "hook"), ("reset", "naked"), ("isr_timer", "excluded")]
    {
        assert_eq!(named(&remarks, "NotCut", function).next().unwrap()["args"]["cause"], cause);
    }
    let isolated: Vec<_> = named(&remarks, "Isolated", "work").map(|remark| &remark["args"]).collect();
    assert_eq!(isolated, [&serde_json::json!({ "cause": "uncut", "before": 0, "after": 1 })]);
    assert_eq!(scratch.read("cut.ll").matches("call void @save()").count(), 2);
    verify(&scratch, "cut.ll").exits(1).says("in isr_timer");
}

#[test]
fn options_that_cannot_work_are_refused() {
    let scratch =
        snippet("int x; int wrong(int a) { return a; } void numbered(int id) {} void f(void) { x++; }");
    for (options, message) in [
        ("hook=x", "no function"),
        ("hook=wrong", "must be 'void wrong(void)'"),
        ("hook=numbered", "add the option 'ids'"),
        ("hook=llvm.trap", "intrinsic"),
        ("paper;solver=ilp", "its own solver"),
        ("solver=greedy;budget=3", "only applies"),
        ("exclude=[a", "unclosed"),
        ("max-region=10", "from 256 up"),
        ("max-region=soon", "number of cycles"),
        ("fake-uses", "only applies to model=reexecute"),
        ("model=reexecute;persistent=.fram", "saves nothing"),
    ] {
        scratch.kerf(&format!("opt -passes=idem<{options}> -disable-output in.ll")).exits(2).says(message);
    }
}

#[test]
fn the_paper_cuts_at_calls_and_knows_no_strides() {
    let remarks = cut(&pitfalls("-O2"), "idem<paper>");
    let expected =
        [("loop_calls_a_reader", 2), ("flow_dependence", 1), ("other_byte", 0), ("copy_between_arrays", 0)];
    assert_eq!(expected.map(|(function, _)| (function, cuts_in(&remarks, function))), expected);
}

#[test]
fn hand_placed_checkpoints_are_verified() {
    let source = |arm: &str| {
        format!(
            "void save(void); int x, y; volatile int port;
             void f(int c) {{
                 int t = x;
                 if (c) {{ save(); port = 1; save(); }}
                 else {{ y = 0; {arm} }}
                 x = t + 1;
             }}
             void walk(int n) {{ if (n) {{ walk(n - 1); int t = y; save(); y = t + n; walk(n / 2); }} }}"
        )
    };
    let check =
        |source: &str| snippet(source).kerf("opt -passes=verify<idem;hook=save> -disable-output in.ll");
    check(&source("save();")).succeeds();
    check(&source("")).exits(1).says("load at in.c:3").says("store at in.c:6").says("(line 5)");
    check(&source("save(); y = 2; port = 2; save();")).exits(1).says("needs a cut right before it");
}

#[test]
fn a_function_past_the_budget_is_still_safe_and_says_so() {
    let count = 9000;
    let mut ir = "@a = global [20000 x i32] zeroinitializer\ndefine void @f(i64 %i) {\n".to_owned();
    ir += "%p = getelementptr inbounds i32, ptr @a, i64 %i\n%first = load i32, ptr %p\n";
    for at in 1..count {
        ir +=
            &format!("%p{at} = getelementptr inbounds i32, ptr %p, i64 {at}\nstore i32 %first, ptr %p{at}\n");
    }
    let scratch = Scratch::new();
    scratch.write("in.ll", ir + "store i32 0, ptr %p\nret void\n}\n");
    let remarks = cut(&scratch, "idem,verify<idem>");
    assert_eq!(named(&remarks, "Coarsened", "f").count(), 1);
    assert!((1..50).contains(&cuts_in(&remarks, "f")));
}

#[test]
fn disguised_accesses_are_found() {
    let scratch = compiled(Scratch::with(&["idem/disguised.c"]), "disguised.c", "-O2");
    let expected = native(&scratch);
    for checks in ["--check-deps", "-passes=idem,verify<idem> --check-regions"] {
        assert_eq!(scratch.kerf(&format!("sim --machine mcu {checks} in.ll")).succeeds().stdout, expected);
    }
}

#[test]
fn a_read_only_register_is_isolated() {
    let scratch = snippet(
        "extern const volatile int sensor; int hot, cold; void f(void) { if (sensor > 5) hot = 1; else cold = 1; }",
    );
    assert_eq!(named(&cut(&scratch, "idem"), "Isolated", "f").count(), 1);
}

#[test]
fn address_zero_can_be_memory() {
    let source = "int f(void) { int old = *(int *)8; __builtin_memset(0, 0, 64); return old; }";
    let scratch = Scratch::new();
    scratch.write("in.c", source);
    let scratch = compiled(scratch, "in.c", "-O2 -w -fno-delete-null-pointer-checks");
    assert_eq!(cuts_in(&cut(&scratch, "idem"), "f"), 1);
}

#[test]
fn a_hook_that_copies_keeps_memcpy_uncut() {
    let scratch = Scratch::new();
    scratch.write(
        "in.c",
        "void *memcpy(void *to, const void *from, __SIZE_TYPE__ n) {
             for (char *p = to; n--; from++) *p++ = *(const char *)from;
             return to;
         }
         struct { char bytes[1000]; } saved, live;
         void kerf_checkpoint(void) { saved = live; }",
    );
    let remarks = cut(&compiled(scratch, "in.c", "-O2 -ffreestanding"), "idem<exclude=isr*>");
    assert_eq!(named(&remarks, "NotCut", "memcpy").count(), 1);
    assert!(remarks.iter().any(|remark| remark["name"] == "NoMatch"));
}

#[test]
fn a_destructor_needs_cuts_around_it() {
    let scratch = snippet(
        "int g = 5, out; __attribute__((destructor)) void bye(void) { g = 0; } int main(void) { out = g; }",
    );
    verify(&scratch, "in.ll").exits(1).says("before its first write").says("right before it returns");
    cut(&scratch, "idem,verify<idem>");
}
