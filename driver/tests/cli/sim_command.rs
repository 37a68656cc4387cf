//! `kerf sim` as a command: its inputs, options, summary and statuses.

use serde_json::Value;

use crate::support::Scratch;

fn scratch() -> Scratch {
    Scratch::with(&[
        "commands/echo.c",
        "commands/failures.c",
        "commands/branches.c",
        "opt/sum.c",
        "opt/shapes.cpp",
    ])
}

fn figures(scratch: &Scratch, arguments: &str) -> Value {
    scratch.kerf(&format!("sim --quiet --report run.json {arguments}")).succeeds();
    scratch.json("run.json")["run"].take()
}

#[test]
fn the_program_owns_its_arguments_streams_and_status() {
    let run = scratch().shell("echo -n input | kerf sim -q echo.c -- 7 -passes=x 'a b' --");
    run.exits(7).prints("[a.out][7][-passes=x][a b][--] HOME=unset input");
    assert_eq!(run.stderr, "");
}

#[test]
fn the_environment_and_the_seed_are_the_users() {
    let scratch = scratch();
    scratch.shell("HOME=/inherited kerf sim echo.c --env HOME").succeeds().prints("HOME=/inherited");
    let [first, again, other] =
        [1, 1, 2].map(|seed| scratch.kerf(&format!("sim echo.c --env HOME=/given --seed {seed}")));
    assert_eq!(first.succeeds().prints("HOME=/given").stdout, again.succeeds().stdout);
    assert_ne!(first.stdout, other.succeeds().stdout);
}

#[test]
fn sources_and_ir_link_into_one_program() {
    let scratch = scratch();
    scratch.shell("mkdir 'my headers'; echo 'int twice(int);' > 'my headers/twice.h'").succeeds();
    scratch.write(
        "main.c",
        "#include <twice.h>\nint main(void) { return twice(BASE) + __STDC_VERSION__ % 100; }",
    );
    scratch.write("twice.cpp", "extern \"C\" { int half(int); int twice(int x) { return 4 * half(x); } }");
    scratch.write("half.ll", "define i32 @half(i32 %x) { %h = sdiv i32 %x, 2  ret i32 %h }");
    scratch.shell("clang++-22 -c -emit-llvm twice.cpp").succeeds();
    let flags = "-I 'my headers' -DBASE=20 -O1 -lm";
    scratch.shell(&format!("kerf sim main.c twice.cpp - {flags} -Wall < half.ll")).exits(50);
    scratch.shell(&format!("kerf sim -std=c99 main.c twice.bc half.ll {flags}")).exits(41);
    scratch.shell(&format!("kerf sim --cflag -std=c11 main.c twice.bc half.ll {flags} -U X")).exits(52);
}

#[test]
fn a_program_can_call_a_library_of_the_users() {
    let scratch = scratch();
    scratch.write("answer.c", "int answer(void) { return 42; }");
    scratch.write("main.c", "int answer(void); int main(void) { return answer(); }");
    scratch.shell("mkdir lib; clang-22 -shared -fPIC answer.c -o lib/libanswer.so").succeeds();
    scratch.kerf("sim main.c -Llib -lanswer").exits(42);
    scratch.kerf("sim main.c").exits(125).says("answer");
}

#[test]
fn the_summary_shows_the_reports_figures() {
    let scratch = scratch();
    let run = scratch.kerf("sim branches.c -O0 --report run.json");
    run.succeeds().says("on cluster16").says("library cycles").says("printf").says("main branches.c:9");
    let cycles = scratch.json("run.json")["run"]["cycles"].to_string();
    let words = |start| {
        let line = run.stderr.lines().find(|line| line.starts_with(start)).unwrap();
        line.replace(',', "").split_whitespace().map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!((&words("cycles")[1], &*words("rare")[4]), (&cycles, "100"));
    scratch.kerf("sim branches.c -O0 --top 1").succeeds().says("(1 more)");
}

#[test]
fn the_summary_names_functions_as_the_source_does() {
    let scratch = scratch();
    scratch
        .write("main.cpp", "struct Canvas; int measure(Canvas *); int main() { return -measure(nullptr); }");
    scratch.kerf("sim main.cpp shapes.cpp -O0").exits(3).says("\nSquare<3>::area ").says("\nmeasure ");
}

#[test]
fn execution_can_start_at_another_function() {
    let scratch = scratch();
    scratch.write("add.c", "int add(int a, int b) { return a + b; }");
    scratch.kerf("sim add.c --entry add -passes=default:O2 -- 40 2").exits(42);
}

#[test]
fn passes_give_the_same_figures_as_opt_then_sim() {
    let scratch = scratch();
    scratch.shell("clang-22 -c -emit-llvm -O2 -Xclang -disable-llvm-passes -g sum.c").succeeds();
    let unoptimised = figures(&scratch, "sum.bc");
    for passes in ["default:O2", "sroa,idem"] {
        scratch
            .kerf(&format!("opt sum.bc --whole-program --machine cluster16 -passes={passes} -S -o out.ll"))
            .succeeds();
        let direct = figures(&scratch, &format!("sum.bc -passes={passes}"));
        assert_eq!(direct, figures(&scratch, "out.ll"));
        assert_ne!(direct["cycles"], unoptimised["cycles"]);
    }
}

#[test]
fn a_program_whose_reader_goes_away_ends_quietly() {
    let scratch = scratch();
    scratch.write("yes.c", "int puts(const char *); int main(void) { for (;;) puts(\"y\"); }");
    assert_eq!(scratch.shell("set -o pipefail; kerf sim yes.c | head -1").exits(141).stderr, "");
}

#[test]
fn a_failed_run_is_located_and_reported() {
    let scratch = scratch();
    for (arguments, kind, place) in [
        ("-- crash", "crash", "failures.c:9"),
        ("--max-cycles 100000 -- spin", "max-cycles", "failures.c:1"),
        ("--max-memory 16M -- grow", "max-memory", "failures.c:13"),
    ] {
        scratch.kerf(&format!("sim failures.c -q --report run.json {arguments}")).exits(125).says(place);
        assert_eq!(scratch.json("run.json")["run"]["failure"]["kind"], kind);
    }
}

#[test]
fn kerfs_own_failures_have_a_status_of_their_own() {
    let scratch = scratch();
    scratch.write("broken.c", "int main(void) { return missing; }");
    scratch.write("main.ll", "define i32 @main() { ret i32 0 }");
    scratch.write("foreign.ll", "target triple = \"avr\"");
    scratch.write("data", "precious");
    for (arguments, cause) in [
        ("", "<INPUT>"),
        ("absent.c", "cannot read absent.c"),
        ("broken.c", "undeclared identifier 'missing'"),
        ("shapes.cpp", "does not define 'main'"),
        ("echo.c sum.c", "cannot link sum.c"),
        ("echo.c foreign.ll", "it is for avr, but"),
        ("- -", "only once"),
        ("echo.c -fno-such-flag", "-fno-such-flag"),
        ("main.ll -frobnicate", "unknown option '-frobnicate'"),
        ("main.ll --max-cycle 5", "'--max-cycles'"),
        ("main.ll --max-memory lots", "'lots'"),
        ("main.ll -passes=sora", "did you mean 'sroa'?"),
        ("--report echo.c main.ll", "will not replace the source file"),
        ("main.ll --report data -- data", "will not replace the input"),
    ] {
        scratch.kerf(&format!("sim {arguments}")).exits(125).says(cause);
    }
}

#[test]
fn the_summary_names_only_the_programs_own_globals() {
    let run = Scratch::with(&["streams/members.c"]).kerf("sim members.c -passes=stages");
    let row = run.succeeds().stderr.lines().find(|line| line.starts_with("L1 ")).unwrap();
    assert_eq!(row.split_whitespace().nth(1), Some("line"), "{row}");
}

#[test]
fn names_reach_the_terminal_readable_and_harmless() {
    let scratch = Scratch::new();
    let callees = ["\"a\\1B[2J\"", "_RNvCs1_4demo4work"];
    let [bodies, calls] = ["define void @F() { ret void }\n", "call void @F()\n"]
        .map(|line| callees.map(|callee| line.replace('F', callee)).concat());
    scratch.write("p.ll", format!("{bodies}define i32 @main() {{ {calls} ret i32 0 }}"));
    for command in ["sim", "analyze cfg"] {
        let run = scratch.kerf(&format!("{command} p.ll"));
        let shown = format!("{}{}", run.succeeds().stdout, run.stderr);
        assert!(shown.contains("a\u{fffd}[2J") && shown.contains("demo::work"), "{shown}");
    }
}
