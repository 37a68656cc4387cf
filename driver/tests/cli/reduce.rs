//! `reduce`: every shape against integer arithmetic, what is reported instead, and what the pass promises besides.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Scratch, assert_snapshot};

/// More threads than processors would otherwise spin at each barrier. Stealing of chunks now and then fails an
/// assertion within libomp, so only `scripts/conform-sums` allows it.
const YIELDING: &str = "KMP_BLOCKTIME=0 KMP_FORCE_MONOTONIC_DYNAMIC_SCHEDULE=true";

fn scratch(sources: &[&str]) -> Scratch {
    let files: Vec<_> =
        sources.iter().chain(&["check.c", "shapes.h"]).map(|name| format!("reduce/{name}")).collect();
    Scratch::with(&files.iter().map(String::as_str).collect::<Vec<_>>())
}

/// A scratch directory with the oracle compiled, which no pass may touch.
fn with_oracle(sources: &[&str]) -> Scratch {
    let scratch = scratch(sources);
    scratch.shell("clang-22 -O1 -fopenmp -c check.c").succeeds();
    scratch
}

/// Builds shapes that must all be covered, and returns the hashes of their results.
#[track_caller]
fn hashes(scratch: &Scratch, compiler: &str, options: &str, flags: &str, arguments: &str) -> String {
    let build =
        format!("kerf {compiler} -passes=reduce:strict{options} -fopenmp {flags} check.o -lm -o shapes");
    scratch.shell(&format!("{build} && {YIELDING} ./shapes {arguments}")).succeeds().stdout.clone()
}

fn remarks(report: &Value) -> impl Iterator<Item = (usize, &Value)> {
    let line =
        |remark: &Value| remark["location"].as_str().unwrap().split(':').nth(1).unwrap().parse().unwrap();
    report["remarks"].as_array().unwrap().iter().map(move |remark| (line(remark), remark))
}

/// Each line that ends in a `//` comment, with the comment's words.
fn comments(source: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines =
        source.lines().zip(1..).filter_map(|(line, number)| Some((number, line.split_once("// ")?.1)));
    lines.flat_map(|(number, words)| words.split(' ').map(move |word| (number, word)))
}

#[test]
fn serial_sums_are_exact_at_every_level_and_with_every_instruction_set() {
    let scratch = with_oracle(&["serial.c"]);
    for flags in
        ["-O0", "-O1 -g", "-O2 -ffp-contract=fast -march=native", "-O3 -fassociative-math -fno-signed-zeros"]
    {
        hashes(&scratch, "cc", "", &format!("{flags} serial.c"), "exact 4500");
    }
    for set in ["baseline", "avx2"] {
        scratch.shell(&format!("KERF_ISA={set} ./shapes exact 4500")).succeeds();
    }
}

#[test]
fn parallel_sums_are_exact_with_any_threads_and_method() {
    let scratch = with_oracle(&["parallel.c"]);
    hashes(&scratch, "cc", "", "-O0 -g parallel.c", "exact 700 1 3");
    hashes(&scratch, "cc", "", "-O3 parallel.c", "exact 2500 2 5 16");
    for method in ["critical", "atomic", "tree"] {
        scratch
            .shell(&format!(
                "{YIELDING} KMP_FORCE_REDUCTION={method} OMP_SCHEDULE=dynamic ./shapes exact 100 4"
            ))
            .succeeds();
    }
}

#[test]
fn cpp_sums_are_exact() {
    let scratch = with_oracle(&["objects.cpp"]);
    for level in ["-O0", "-O2"] {
        hashes(&scratch, "c++", "", &format!("{level} objects.cpp"), "exact 1500 1 3");
    }
}

#[test]
fn fortran_sums_are_exact_and_its_trees_agree() {
    let scratch = with_oracle(&["sums.f90", "fortran.c"]);
    scratch.shell("clang-22 -c fortran.c").succeeds();
    hashes(&scratch, "fc", "", "-O0 sums.f90 fortran.o", "exact 1500 1 3");
    hashes(&scratch, "fc", ":mode=tree", "-O2 sums.f90 fortran.o", "close 1500 1 2 5");
}

#[test]
fn the_tree_gives_one_result_throughout() {
    let scratch = with_oracle(&["serial.c", "parallel.c"]);
    for (source, threads) in [("serial.c", "1"), ("parallel.c", "1 3 7")] {
        let plain = hashes(&scratch, "cc", ":mode=tree", &format!("-O0 {source}"), "close 1300 2");
        let flags = format!("-O3 -march=native {source}");
        assert_eq!(hashes(&scratch, "cc", ":mode=tree", &flags, &format!("close 1300 {threads}")), plain);
        assert_eq!(
            scratch.shell(&format!("KERF_ISA=baseline {YIELDING} ./shapes close 1300 2")).succeeds().stdout,
            plain
        );
    }
    hashes(&scratch, "cc", ":mode=tree:degree=5x3:correction", "-O1 parallel.c", "close 700 1 4");
}

#[test]
fn quad_is_close_and_the_same_with_every_instruction_set() {
    let scratch = with_oracle(&["serial.c", "parallel.c"]);
    hashes(&scratch, "cc", ":mode=quad", "-O1 parallel.c", "loose 700 1 3");
    let widest = hashes(&scratch, "cc", ":mode=quad", "-O2 serial.c", "close 2500");
    assert_eq!(scratch.shell("KERF_ISA=baseline ./shapes close 2500").succeeds().stdout, widest);
}

#[test]
fn neon_gives_the_same_bits() {
    let scratch = with_oracle(&["serial.c"]);
    let target = "--target=aarch64-linux-gnu -static -fuse-ld=lld -O2";
    scratch.shell("clang-22 --target=aarch64-linux-gnu -O1 -ffp-contract=off -c check.c -o arm.o").succeeds();
    for (mode, check) in [("exact", "exact"), ("tree", "close")] {
        let build =
            format!("kerf cc -passes=reduce:mode={mode} {target} -fopenmp-simd serial.c arm.o -lm -o arm");
        let emulated = scratch.shell(&format!("{build} && qemu-aarch64 arm {check} 2500"));
        let native =
            hashes(&scratch, "cc", &format!(":mode={mode}"), "-O1 serial.c", &format!("{check} 2500"));
        assert_eq!(emulated.succeeds().stdout, native);
    }
}

#[test]
fn the_simulator_gives_the_same_bits() {
    let scratch = with_oracle(&["serial.c", "parallel.c"]);
    scratch.kerf("sim --machine native -passes=reduce serial.c check.c -- exact 700").succeeds();
    scratch.kerf("sim -passes=reduce parallel.c check.c -- exact 40 16").succeeds();
    let simulated = scratch.kerf("sim -passes=reduce:mode=tree parallel.c check.c -- close 80 5");
    assert_eq!(
        simulated.succeeds().stdout,
        hashes(&scratch, "cc", ":mode=tree", "-O1 parallel.c", "close 80 2")
    );
}

/// Whatever is wrong afterwards must have been reported.
#[test]
fn optimised_input_is_covered_or_explained() {
    let scratch = with_oracle(&["serial.c", "parallel.c"]);
    let mut missed = String::new();
    for name in ["serial", "parallel"] {
        let optimise = format!("clang-22 -O2 -gline-tables-only -fopenmp -c -emit-llvm {name}.c -o in.bc");
        let link = "clang-22 -O1 -fopenmp out.bc check.o $(kerf runtime --libs) -lm -latomic -o shapes";
        scratch
            .shell(&format!(
                "{optimise} && kerf opt -passes=reduce in.bc -o out.bc --report r.json && {link}"
            ))
            .succeeds();
        let (report, source) = (scratch.json("r.json"), scratch.read(&format!("{name}.c")));
        let shape_at = |line| {
            let lines: Vec<_> = source.lines().collect();
            let ends = lines[line..]
                .iter()
                .position(|line| line.starts_with('}') || line.starts_with("SHAPE("))
                .unwrap();
            let own = lines[..line].iter().rev().take_while(|line| !line.is_empty());
            let mut names = own
                .chain(&lines[line + ends..])
                .filter_map(|line| line.strip_prefix("SHAPE(")?.split(')').next());
            names.next().unwrap()
        };
        let explained: BTreeSet<_> = remarks(&report)
            .filter(|(_, remark)| remark["kind"] == "missed")
            .map(|(line, remark)| (shape_at(line), remark["name"].as_str().unwrap()))
            .collect();
        let run = scratch.shell(&format!("{YIELDING} ./shapes exact 1500 1 3"));
        for wrong in run.stderr.lines().filter_map(|line| line.split(':').next()) {
            assert!(explained.iter().any(|&(shape, _)| shape == wrong), "{wrong} is wrong and unexplained");
        }
        assert!(run.stdout.contains("dot "), "{run:?}");
        missed.extend(explained.iter().map(|(shape, remark)| format!("{name}.c {shape}: {remark}\n")));
    }
    assert_snapshot("reduce_optimised_missed", &missed);
}

#[test]
fn input_that_was_reassociated_gets_a_warning_which_strict_makes_an_error() {
    let scratch = Scratch::new();
    scratch
        .write("a.c", "double f(double *x, int n) {\n double s = 0;\n while (n--) s += *x++;\n return s; }");
    scratch.shell("clang-22 -O2 -ffast-math -g -c -emit-llvm a.c").succeeds();
    scratch.kerf("opt -passes=reduce a.bc -o b.bc").succeeds().says("warning: a.c:3:").says("Reassociated");
    scratch.kerf("opt -passes=reduce<strict> a.bc -o c.bc").exits(1).says("a.c:3:").says("not reproducible");
    assert!(!scratch.path("c.bc").exists());
    scratch.kerf("cc -passes=reduce:strict -O2 -ffast-math -c a.c").succeeds();
}

#[test]
fn what_is_not_covered_is_reported_and_still_works() {
    let scratch = scratch(&["reported.c", "elsewhere.c"]);
    let run = |compiler: &str| {
        let script = format!(
            "{compiler} -fopenmp -c reported.c && clang-22 -fopenmp reported.o elsewhere.c $(kerf runtime --libs) -lm -latomic && {YIELDING} ./a.out"
        );
        scratch.shell(&script).succeeds().stdout.clone()
    };
    let (expected, source) = (run("clang-22"), scratch.read("reported.c"));
    for level in ["-O0", "-O2"] {
        let options = "--report r.json --pass-remarks=reduce --pass-remarks-missed=reduce --no-excerpts";
        assert_eq!(run(&format!("kerf cc -passes=reduce {level} {options} 2>remarks")), expected);
        let report = scratch.json("r.json");
        let found = remarks(&report).map(|(line, remark)| {
            let message = remark["message"].as_str().unwrap();
            let warns = message.contains("not covered") || message.contains("may not be reproducible");
            (line, format!("{}{}", if warns { "!" } else { "" }, remark["name"].as_str().unwrap()))
        });
        let wanted: BTreeSet<_> = comments(&source).map(|(line, word)| (line, word.to_owned())).collect();
        let found: BTreeSet<_> = found.collect();
        assert!(found == wanted, "{level}: {:?}", found.symmetric_difference(&wanted).collect::<Vec<_>>());
    }
    assert_snapshot("reduce_remarks", &scratch.read("remarks"));
    scratch
        .kerf("cc -passes=reduce:strict -fopenmp -c reported.c -o strict.o")
        .exits(1)
        .says("not reproducible");
}

#[test]
fn terms_gathered_into_a_container_under_a_lock_are_not_covered() {
    let scratch = scratch(&["gathered.cpp", "bystanders.cpp"]);
    for options in ["mode=tree -O0", "scope=parallel -O1"] {
        scratch
            .kerf(&format!("c++ -passes=reduce:{options} -fopenmp -c gathered.cpp --report r.json"))
            .succeeds();
        let report = scratch.json("r.json");
        let names: Vec<_> = remarks(&report).map(|(_, remark)| remark["name"].as_str().unwrap()).collect();
        assert!(names.len() >= 2 && names.iter().all(|&name| name == "ThreadDependent"), "{names:?}");
    }
    scratch.kerf("c++ -passes=reduce:strict -O1 -fopenmp -c bystanders.cpp").succeeds();
}

#[test]
fn the_scope_and_the_marks_choose_the_sums() {
    let scratch = scratch(&["marked.c"]);
    let source = scratch.read("marked.c");
    for scope in ["all", "parallel", "marked"] {
        scratch.kerf(&format!("cc -passes=reduce:strict:scope={scope} -O1 -Wall -Werror -fopenmp -c marked.c --report r.json")).succeeds();
        let report = scratch.json("r.json");
        let found = remarks(&report)
            .filter(|(_, remark)| remark["name"] == "Rewritten" && remark["args"]["mode"] == "exact");
        let wanted = comments(&source).filter(|&(_, word)| word == scope);
        assert_eq!(
            found.map(|found| found.0).collect::<Vec<_>>(),
            wanted.map(|wanted| wanted.0).collect::<Vec<_>>(),
            "{scope}"
        );
    }
    scratch.shell("for cc in cc clang-22; do $cc -Wall -Werror -fopenmp $(kerf runtime --cflags) -c marked.c || exit; done").succeeds();
}

#[test]
fn an_inline_function_keeps_its_sum_whichever_object_comes_first() {
    let scratch = scratch(&["inline.cpp"]);
    scratch.shell("clang++-22 -O1 -DOTHER -c inline.cpp -o other.o").succeeds();
    for level in ["-O0", "-O2"] {
        let build = format!(
            "kerf c++ -passes=reduce {level} -c inline.cpp && kerf c++ -passes=reduce -DSECOND -c inline.cpp -o second.o"
        );
        scratch
            .shell(&format!("{build} && kerf c++ other.o second.o inline.o && ./a.out"))
            .succeeds()
            .prints("1 1 1 1\n1 1\n");
    }
}

#[test]
fn the_floating_point_environment_does_not_reach_an_exact_sum() {
    let scratch = scratch(&["environment.c"]);
    scratch.shell("kerf cc -passes=reduce -O2 -fcx-limited-range environment.c -lm && ./a.out").succeeds();
}

#[test]
fn the_rewritten_loops() {
    let scratch = scratch(&["small.c"]);
    scratch.shell("clang-22 --target=x86_64-linux-gnu -O2 -fopenmp -fno-strict-aliasing -Xclang -disable-llvm-passes -S -emit-llvm small.c").succeeds();
    let once = scratch.kerf("opt -passes=reduce -S small.ll");
    let is_code = |line: &&str| {
        ["define", "  ", "}"].iter().any(|start| line.starts_with(start)) || line.contains("; preds")
    };
    assert_snapshot(
        "reduce_small_ir",
        &once.succeeds().stdout.lines().filter(is_code).collect::<Vec<_>>().join("\n"),
    );
    assert_eq!(scratch.kerf("opt -passes=reduce,reduce -S small.ll").succeeds().stdout, once.stdout);
}

#[test]
fn a_value_that_is_its_own_operand_in_dead_code_is_passed_over() {
    let scratch = Scratch::with(&["reduce/dead_cycle.ll"]);
    scratch
        .shell("timeout 60 kerf opt -S -passes=reduce -pass-remarks=reduce dead_cycle.ll")
        .succeeds()
        .says("Rewritten");
}

#[test]
fn bad_options_and_targets_are_named() {
    let scratch = scratch(&["small.c"]);
    for (options, complaint) in [
        ("degree=4", "only applies to mode=tree"),
        ("mode=quad:correction", "only applies to mode=tree"),
        ("mode=tree:degree=1", "numbers from 2"),
        ("mode=tree:degree=4x", "not '4x'"),
    ] {
        scratch.kerf(&format!("cc -passes=reduce:{options} -c small.c")).exits(2).says(complaint);
    }
    scratch
        .kerf("cc -passes=reduce --target=thumbv7m-none-eabi -c small.c")
        .succeeds()
        .says("UnsupportedTarget");
}
