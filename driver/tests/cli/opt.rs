//! `kerf opt` beside LLVM's `opt`.

use crate::support::Scratch;

const SOURCES: [&str; 5] =
    ["opt/sum.c", "opt/shapes.cpp", "opt/words.rs", "opt/norm.f90", "opt/untargeted.ll"];

/// A scratch directory with `sum.ll`, unoptimised but open to optimisation.
pub fn with_sum() -> Scratch {
    let scratch = Scratch::with(&SOURCES);
    scratch.shell("clang-22 -S -emit-llvm -O2 -Xclang -disable-llvm-passes -g sum.c").succeeds();
    scratch
}

/// Asserts that both tools print the same, on both streams.
#[track_caller]
fn assert_like_opt(scratch: &Scratch, arguments: &str) {
    let [kerf, opt] = ["kerf opt", "opt-22"].map(|tool| scratch.shell(&format!("{tool} -S {arguments}")));
    let difference = kerf.succeeds().stdout.lines().zip(opt.succeeds().stdout.lines()).find(|(a, b)| a != b);
    assert!(kerf.stdout == opt.stdout, "{arguments}: {difference:#?}");
    assert_eq!(kerf.stderr, opt.stderr, "{arguments}");
}

#[test]
fn with_no_pass_the_output_is_opts() {
    let scratch = Scratch::with(&SOURCES);
    for compile in [
        "clang-22 -S -emit-llvm sum.c",
        "clang-22 -c -emit-llvm -O2 -fno-discard-value-names sum.c",
        "clang++-22 -S -emit-llvm shapes.cpp",
        "clang++-22 -c -emit-llvm -O1 --target=aarch64-apple-macos shapes.cpp",
        "clang++-22 -S -emit-llvm --target=x86_64-pc-windows-msvc shapes.cpp",
        "clang++-22 -S -emit-llvm -O2 --target=wasm32 shapes.cpp",
        "rustc --crate-type=lib --emit=llvm-ir words.rs",
        "rustc --crate-type=lib --emit=llvm-bc words.rs",
        "flang-22 -S -emit-llvm -O1 norm.f90",
    ] {
        for debug in ["", "-g"] {
            scratch.shell(&format!("{compile} {debug} -o input")).succeeds();
            assert_like_opt(&scratch, "input");
        }
    }
}

#[test]
fn targets_and_layouts_are_inferred_as_opt_does() {
    let scratch = with_sum();
    let body = scratch.read("untargeted.ll");
    scratch.write("triple.ll", format!("target triple = \"x86_64-linux\"\n{body}"));
    scratch.write("layout.ll", format!("target datalayout = \"E-p:32:32\"\n{body}"));
    scratch.shell("llvm-as-22 untargeted.ll").succeeds();
    for arguments in [
        "untargeted.ll",
        "< untargeted.ll",
        "- < untargeted.bc",
        "triple.ll",
        "layout.ll",
        "-mtriple=riscv64-linux-gnu untargeted.ll",
        "-mtriple=arm-none-eabi untargeted.bc",
        "-mtriple aarch64 triple.ll",
        "-mtriple=i686 layout.ll",
    ] {
        assert_like_opt(&scratch, arguments);
    }
}

#[test]
fn llvms_passes_give_opts_result_and_remarks() {
    let scratch = with_sum();
    for options in [
        "-O0",
        "-O1",
        "-O2 -verify-each",
        "--O3",
        "-Os",
        "-Oz",
        "-p sroa,instcombine",
        "--passes 'function(sroa,loop-mssa(licm)),globaldce'",
        "-O2 -pass-remarks=inline",
        "-O2 -pass-remarks='loop-(vec|unr)' -pass-remarks-missed=gvn -pass-remarks-analysis=vectorize",
        "-passes='print<loops>' -disable-output",
    ] {
        assert_like_opt(&scratch, &format!("{options} sum.ll"));
    }
}

#[test]
fn bitcode_makes_the_round_trip() {
    let scratch = with_sum();
    scratch
        .shell("kerf opt -O2 sum.ll | kerf opt -o sum.bc && clang-22 sum.bc -o sum && ./sum")
        .succeeds()
        .prints("318549");
}

#[test]
fn text_reads_the_same_with_crlf_and_a_byte_order_mark() {
    let scratch = with_sum();
    scratch.write("windows.ll", format!("\u{feff}{}", scratch.read("sum.ll").replace('\n', "\r\n")));
    let [unix, windows] =
        ["sum.ll", "windows.ll"].map(|file| scratch.shell(&format!("kerf opt -S < {file}")));
    assert_eq!(unix.succeeds().stdout, windows.succeeds().stdout);
}

#[test]
fn paths_may_hold_anything() {
    let script =
        r"cp -- sum.ll $'-a \xff.ll' && kerf opt -S -o $'b \xfe' --report=$'\xfd' -- $'-a \xff.ll' && cat b*";
    with_sum().shell(script).succeeds().prints("@sum_of_squares");
}

#[test]
fn kerf_opt_is_the_same_command() {
    let scratch = with_sum();
    let one_word = scratch.run(env!("CARGO_BIN_EXE_kerf-opt"), ["-S", "-passes=default:O1", "sum.ll"], b"");
    assert_eq!(one_word.succeeds().stdout, scratch.kerf("opt -S -O1 sum.ll").succeeds().stdout);
}

#[test]
fn a_scalar_machine_gets_scalar_code() {
    let scratch = with_sum();
    scratch.kerf("opt -S -O2 sum.ll").succeeds().prints("<4 x i32>");
    let scalar = scratch.kerf("opt -S -O2 --machine mcu sum.ll");
    assert!(
        ["<4 x", "noimplicitfloat", "kerf-scalar"]
            .iter()
            .all(|trace| !scalar.succeeds().stdout.contains(trace))
    );
}

#[test]
fn a_whole_program_exports_only_its_entry() {
    let scratch = with_sum();
    let closed = scratch.kerf("opt -S --whole-program --entry sum_of_squares sum.ll");
    closed
        .succeeds()
        .prints("define internal i32 @main")
        .prints("define dso_local i32 @sum_of")
        .prints("i32 @printf(ptr noundef, ...)");
    scratch.kerf("opt -S --whole-program --entry start sum.ll").exits(2).says("does not define 'start'");
}

#[test]
fn the_report_holds_the_configuration_and_repeats() {
    let scratch = with_sum();
    let [first, second] = [(); 2].map(|()| {
        scratch
            .kerf("opt sum.ll -O1 -disable-output -machine=mcu -set clock_mhz=8 -seed 3 -report r.json")
            .succeeds();
        let mut report = scratch.json("r.json");
        assert!(report["timing"]["compile_seconds"].take().is_f64());
        report
    });
    assert_eq!(first, second);
    let configuration = &first["configuration"];
    assert_eq!((&first["schema"], &first["remarks"]), (&1.into(), &serde_json::json!([])));
    assert_eq!((&configuration["passes"], &configuration["seed"]), (&"default<O1>".into(), &3.into()));
    assert_eq!(configuration["machine"]["clock_mhz"], 8.0);
}

#[test]
fn habits_from_other_tools_are_met() {
    let scratch = with_sum();
    scratch.kerf("opt sum.ll -mem2reg").exits(2).says("-passes=mem2reg");
    scratch.kerf("opt sum.ll -S -passes=sroa -passes=gvn").succeeds().says("'sroa' is dropped");
    scratch.write("a.c", "int main(void) { return 0; }");
    let stripped =
        scratch.shell("clang-22 -g -S -emit-llvm a.c && kerf opt a.ll -S -disable-verify -strip-debug");
    assert!(scratch.read("a.ll").contains("!dbg") && !stripped.succeeds().stdout.contains("!dbg"));
    scratch.write("bare.ll", "@g = global i32 0\n");
    for level in ["-O", "-Og", "-Ofast -w"] {
        assert_eq!(scratch.kerf(&format!("sim -q {level} a.c bare.ll")).succeeds().stderr, "");
    }
}
