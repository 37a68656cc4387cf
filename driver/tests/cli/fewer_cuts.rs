//! How `idem` reshapes code, bounds regions, and cuts for a model that saves nothing.

use serde_json::Value;

use crate::idem::{FOR_REPLAY, compiled, cut, named, native, pitfalls, replay, snippet, verify};
use crate::support::{Scratch, assert_snapshot};

const TECHNIQUES: [&str; 4] = ["Versioned", "Promoted", "Unrolled", "Clustered"];
const REEXECUTE: &str = "idem<model=reexecute>";

fn reshaping() -> Scratch {
    compiled(Scratch::with(&["idem/reshaping.c"]), "reshaping.c", "-O2 -fwrapv -gline-tables-only")
}

/// Simulates `cut.ll`, and returns its output and its run.
fn simulate(scratch: &Scratch, flags: &str) -> (String, Value) {
    let output = scratch
        .kerf(&format!("sim --machine mcu {flags} cut.ll --report run.json"))
        .succeeds()
        .stdout
        .clone();
    (output, scratch.json("run.json")["run"].clone())
}

#[test]
fn each_technique_applies_and_changes_no_result() {
    let scratch = reshaping();
    let (remarks, source, expected) =
        (cut(&scratch, FOR_REPLAY), scratch.read("reshaping.c"), native(&scratch));
    let lines: Vec<_> = source.lines().collect();
    for pair in lines.windows(2).filter(|pair| pair[0].starts_with("// ") && pair[1].contains("CASE ")) {
        let function = pair[1].split("CASE ").nth(1).unwrap().split('(').next().unwrap();
        let used: Vec<_> =
            TECHNIQUES.into_iter().filter(|name| named(&remarks, name, function).count() > 0).collect();
        match &pair[0][3..] {
            "nothing" => assert_eq!(used, [""; 0], "{function}"),
            wanted => assert!(wanted.split(' ').all(|name| used.contains(&name)), "{function}: {used:?}"),
        }
        assert_eq!(named(&remarks, "Growth", function).count(), used.len().min(1), "{function}");
    }
    verify(&scratch, "cut.ll").succeeds();
    assert_eq!(replay(&scratch, "-O2", "cut.ll").succeeds().stdout, expected);
    assert_eq!(simulate(&scratch, "--check-regions").0, expected);
}

#[test]
fn each_technique_can_be_turned_off() {
    let scratch = snippet(
        "void f(int *sum, int *a, const int *b, int n) {
             for (int i = 0; i < n; i++) sum[0] += b[i], sum[1] ^= b[i];
             for (int i = 0; i < n; i++) a[i * i & 7]++;
         }",
    );
    let uses =
        |options: &str, name: &str| named(&cut(&scratch, &format!("idem{options}")), name, "f").count() > 0;
    for (option, name) in [
        ("no-version", "Versioned"),
        ("no-promote", "Promoted"),
        ("no-unroll", "Unrolled"),
        ("keep-order", "Clustered"),
        ("no-guards", "Unrolled"),
        ("paper", "Growth"),
    ] {
        assert!(uses("", name) && !uses(&format!(":{option}"), name), "{option}");
    }
}

#[test]
fn a_small_callee_is_inlined_unless_it_is_excluded() {
    let scratch = Scratch::new();
    scratch
        .write("a.c", "void bump(int *); void f(int *a, int n) { for (int i = 0; i < n; i++) bump(a + i); }");
    scratch.write("b.c", "void bump(int *p) { *p += 3; }");
    scratch.shell("clang-22 -O1 -S -emit-llvm a.c b.c && llvm-link-22 a.ll b.ll -S -o in.ll").succeeds();
    for (passes, count) in [("idem", 1), ("idem:no-inline", 0), ("idem:exclude=bump", 0)] {
        let remarks = cut(&scratch, passes);
        assert_eq!(
            ["Inlined", "Unrolled"].map(|name| named(&remarks, name, "f").count()),
            [count; 2],
            "{passes}"
        );
    }
}

#[test]
fn a_cut_goes_where_least_is_live() {
    let scratch = Scratch::new();
    scratch.write(
        "in.ll",
        "define i32 @f(ptr %p) {
           %old = load i32, ptr %p
           %a = mul i32 %old, 3
           %b = mul i32 %old, 5
           %c = mul i32 %old, 7
           %d = mul i32 %old, 9
           %new = add i32 %old, 1
           store i32 %new, ptr %p
           %ab = xor i32 %a, %b
           %cd = xor i32 %c, %d
           %all = xor i32 %ab, %cd
           ret i32 %all
         }",
    );
    for (passes, next) in [("idem", "%a = "), ("idem:no-weigh", "store ")] {
        cut(&scratch, passes);
        assert!(scratch.read("cut.ll").contains(&format!("@kerf_checkpoint()\n  {next}")), "{passes}");
    }
}

#[test]
fn a_baseline_is_unrolled_too() {
    let scratch = snippet(
        "int a[999]; int main(int n, char **v) { for (int i = 0; i < 900 + n; i++) a[i] += i; return a[n] - 1; }",
    );
    scratch
        .kerf("compare --machine mcu -passes=idem -passes=idem:no-unroll in.ll --report r.json")
        .succeeds();
    let report = scratch.json("r.json");
    let figure =
        |variant: usize, side: &str, name: &str| report["variants"][variant][side][name].as_u64().unwrap();
    assert!(figure(0, "baseline", "cycles") < figure(1, "baseline", "cycles"));
    assert!(8 * figure(0, "run", "cuts") <= figure(1, "run", "cuts") + 16);
}

#[test]
fn regions_that_save_nothing_clobber_nothing_on_the_stack_either() {
    let scratch = pitfalls("-O2");
    cut(&scratch, REEXECUTE);
    verify(&scratch, "cut.ll").succeeds();
    assert_eq!(simulate(&scratch, "--check-regions").0, native(&scratch));
    scratch.kerf("opt -passes=idem -disable-output cut.ll").exits(2).says("save nothing");
}

#[test]
fn a_region_that_could_lose_an_input_is_caught() {
    let scratch = snippet(
        "int a[64];
         __attribute__((noinline)) int tally(int n) {
             int counts[4] = {0};
             for (int i = 0; i < n; i++) counts[a[i] & 3]++;
             return counts[n & 3];
         }
         __attribute__((noinline)) int fill(int n) {
             int values[64];
             for (int i = 0; i < 64; i++) values[i] = i * n;
             return values[n];
         }
         int main(int n, char **v) { return tally(n + 7) + fill(n) - 9; }",
    );
    let remarks = cut(&scratch, "idem<model=reexecute;ids;keep-order>");
    assert!(remarks.iter().any(|remark| remark["name"] == "SimulatedOnly"));
    simulate(&scratch, "--check-regions");
    let ir = scratch.read("cut.ll");
    let without = |causes: &[&str]| {
        let cuts = remarks
            .iter()
            .filter(|cut| cut["name"] == "Cut" && causes.iter().any(|cause| cut["args"]["cause"] == *cause));
        let call = |cut: &Value| format!("call void @kerf_checkpoint(i32 {})", cut["args"]["id"]);
        let kept = ir.lines().filter(|line| !cuts.clone().any(|cut| line.contains(&call(cut))));
        scratch.write("fewer.ll", kept.collect::<Vec<_>>().join("\n"));
    };
    without(&["second"]);
    verify(&scratch, "fewer.ll").exits(1).says("the only cut of a cycle");
    without(&["frame"]);
    verify(&scratch, "fewer.ll").exits(1).says("frees stack");
    scratch.kerf("sim --machine mcu --check-regions fewer.ll").exits(125).says("in fill overwrites");
}

#[test]
fn inputs_cost_copies_and_then_spills() {
    let scratch = snippet(
        "long a[1000];
         int main(int n, char **v) { long s = 1, t = 2; for (int i = 0; i < 999 + n; i++) s += a[i], t ^= s, a[i] = t; return s == 0; }",
    );
    cut(&scratch, "idem<model=reexecute;keep-order>");
    let ir = scratch.read("cut.ll");
    let instructions = |flags| simulate(&scratch, flags).1["instructions"].as_u64().unwrap() / 1000;
    let few =
        "--set registers.integer.count=6 --set registers.integer.saved=2 --set registers.integer.arguments=2";
    let with_cuts = ["", few].map(instructions);
    scratch.write(
        "cut.ll",
        ir.lines().filter(|line| !line.contains("call void @kerf_checkpoint")).collect::<Vec<_>>().join("\n"),
    );
    let without = ["", few].map(instructions);
    // One copy for each of `s`, `t` and the address.
    assert_eq!(with_cuts[0] - without[0], 3);
    assert!(with_cuts[1] - without[1] > 3);

    cut(&scratch, "idem<model=reexecute;keep-order;fake-uses>");
    let ir = scratch.read("cut.ll");
    let body = ir.lines().filter(|line| line.contains("call void") && !line.starts_with("declare"));
    assert_snapshot(
        "idem_fake_uses",
        &body.map(|line| line.split(['%', ',']).next().unwrap().trim_end()).collect::<Vec<_>>().join("\n"),
    );
}

#[test]
fn no_region_exceeds_the_bound() {
    let scratch = compiled(Scratch::with(&["idem/long_regions.c"]), "long_regions.c", "-O2");
    let free = "--set cut.fixed.cycles=0 --set cut.register.cycles=0 --set cut.stack_word.cycles=0 --set library.call.clock_gettime=0";
    let longest = |passes: &str| {
        let remarks = cut(&scratch, &format!("{passes},verify<idem> --machine mcu"));
        let (output, run) = simulate(&scratch, free);
        let (result, longest) = output.trim().split_once(' ').unwrap();
        (result.to_owned(), longest.parse::<u64>().unwrap(), run, remarks)
    };
    let (expected, unbounded, ..) = longest("idem");
    assert!(unbounded > 50_000);
    for (options, limit) in [("", 256), ("", 4000), (";model=reexecute", 1000)] {
        let (result, longest, run, remarks) = longest(&format!("idem<max-region={limit}{options}>"));
        assert!(result == expected && longest <= limit, "{longest} cycles for {limit}");
        // A cut in each iteration would be far more frequent.
        assert!(limit < 4000 || run["cycles"].as_u64().unwrap() / run["cuts"].as_u64().unwrap() > limit / 20);
        assert!(remarks.iter().all(|remark| !remark["args"].to_string().contains("-0.0")));
        let named = remarks.iter().filter(|remark| remark["name"] == "Unbounded");
        assert_eq!(named.map(|remark| &remark["args"]["callee"]).collect::<Vec<_>>(), ["strlen", "printf"]);
    }
}

#[test]
fn the_ideal_has_a_cut_only_where_a_write_meets_a_read() {
    let scratch = Scratch::new();
    scratch.write("a.c", "int a[80]; int main(void) { for (int i = 0; i < 80; i++) a[i] += i; }");
    scratch.kerf("sim --machine mcu -O0 --ideal-regions a.c").succeeds().says("ideal regions: 81");
    scratch.write("a.c", "int a[80]; int main(void) { for (int i = 0; i < 72; i++) a[i] = a[i + 8]; }");
    scratch.kerf("sim --machine mcu -O0 --ideal-regions a.c").succeeds().says("ideal regions: 9");
    scratch.write("a.c", "int x; int main(void) { x = 1; for (int i = 0; i < 6; i++) x += i; }");
    scratch.kerf("sim --machine mcu -O0 --ideal-regions a.c").succeeds().says("ideal regions: 1\n");
    scratch
        .kerf("sim --machine mcu -O0 --ideal-regions --every-read a.c")
        .succeeds()
        .says("ideal regions: 7");
}
