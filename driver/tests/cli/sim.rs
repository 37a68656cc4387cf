//! What programs do on the simulator, and what they are charged.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Finished, KERF, Scratch, repository};

const FAILED: i32 = 125;

/// The `run` of the report of a simulation that must succeed.
fn figures(scratch: &Scratch, line: &str) -> Value {
    scratch.kerf(&format!("sim --machine mcu --report run.json {line}")).succeeds();
    scratch.json("run.json")["run"].take()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a count"))
}

fn row<'a>(run: &'a Value, list: &str, key: &str, name: &str) -> &'a Value {
    let found = run[list].as_array().unwrap().iter().find(|row| row[key] == name);
    found.unwrap_or_else(|| panic!("no {name} in {}", run[list]))
}

fn check_against_native(compiler: &str, file: &str) {
    let scratch = Scratch::with(&[&format!("sim/{file}")]);
    scratch.shell(&format!("{compiler} -w {file} -lm -o native")).succeeds();
    let (arguments, input) = (["-n", "5", "two words"], b"pear\napple\nfig\n");
    let native = scratch.run(scratch.path("native").to_str().unwrap(), arguments, input);
    assert!(!native.stdout.is_empty());
    for options in [
        &["--machine=mcu", "-O0"][..],
        &["--machine=mcu", "-O2"],
        &["--machine=mcu", "-O2", "--max-cycles=1000000000"],
        &["--machine=cluster16", "-O0"],
        &["--machine=cluster16", "-O2", "--max-cycles=1000000000"],
    ] {
        let line = [&["sim", file], options, &["--"], &arguments].concat();
        let simulated = scratch.run(KERF, line, input);
        assert_eq!(simulated.exits(native.status.unwrap()).stdout, native.stdout, "{options:?}");
    }
}

#[test]
fn c_language_runs_as_natively() {
    check_against_native("clang-22", "language.c");
}

#[test]
fn c_library_runs_as_natively() {
    check_against_native("clang-22", "library.c");
}

#[test]
fn cpp_runs_as_natively() {
    check_against_native("clang++-22", "objects.cpp");
}

#[test]
fn failures_end_the_run_with_their_cause_and_line() {
    let scratch = Scratch::with(&["sim/failures.c"]);
    let source = fs::read_to_string(repository("testdata/sim/failures.c")).unwrap();
    scratch.shell("clang-22 -O1 -g -c -emit-llvm failures.c").succeeds();
    scratch.kerf("sim --machine mcu failures.bc -- none").succeeds().prints("flushed\nbuffered\n");
    for (way, kind, cause) in [
        ("null", "crash", "null or invalid pointer"),
        ("constant", "crash", "a constant"),
        ("in-library", "crash", "segmentation fault"),
        ("null-call", "crash", "segmentation fault"),
        ("divide", "crash", "division by zero"),
        ("abort", "crash", "aborted"),
        ("assert", "crash", "aborted"),
        ("trap", "crash", "trap"),
        ("double-free", "crash", "not an allocated block"),
        ("overflow", "crash", "stack overflow"),
        ("spin", "max-cycles", "100000000 cycles"),
        ("spin-handled", "max-cycles", "100000000 cycles"),
        ("spin-longjmp", "max-cycles", "100000000 cycles"),
        ("leak", "max-memory", "memory limit"),
        ("fork", "refused", "`fork`"),
        ("raw-clone", "refused", "`clone`"),
        ("raw-exec", "refused", "`execve`"),
        ("break", "max-memory", "memory limit"),
        ("alarm-asleep", "refused", "`alarm`"),
        ("alarm-busy", "refused", "`alarm`"),
        ("system", "refused", "`system`"),
        ("assembly", "refused", "`no such instruction`"),
        ("assembly-goto", "refused", "inline assembly `jmp"),
        ("function", "refused", "`undefined_function` is undefined"),
        ("variable", "refused", "`undefined_variable` is undefined"),
    ] {
        let limits = "--max-cycles 100000000 --max-memory 64M";
        let line = 1 + source.lines().position(|line| line.contains(&format!("\"{way}\""))).unwrap();
        for machine in ["mcu", "cluster16 --set clock_mhz=10"] {
            let run = scratch
                .kerf(&format!("sim --machine {machine} {limits} --report run.json failures.bc -- {way}"));
            run.exits(FAILED).says(cause).says(&format!("failures.c:{line}:"));
            assert_eq!(run.stdout, "flushed\n", "{way}");
            assert_eq!(scratch.json("run.json")["run"]["failure"]["kind"], kind, "{way}");
        }
    }
}

#[test]
fn failures_are_found_without_debug_information_and_inside_libraries() {
    let scratch = Scratch::with(&["sim/failures.c", "sim/failures.cpp"]);
    scratch.shell("clang-22 -c -emit-llvm failures.c").succeeds();
    scratch
        .kerf("sim --machine mcu failures.bc -- overflow")
        .exits(FAILED)
        .says("in recurse: stack overflow");
    let uncaught = scratch.kerf("sim --machine mcu failures.cpp");
    uncaught.exits(FAILED).says("nobody catches this").says("failures.cpp:7:");
    scratch.kerf("sim --machine mcu failures.cpp -- thread").exits(FAILED).says("nor this").says("aborted");
}

#[test]
fn runs_repeat_and_only_entropy_follows_the_seed() {
    let scratch = Scratch::with(&["sim/surroundings.c"]);
    let lines = |run: Finished| run.succeeds().stdout.lines().map(String::from).collect::<Vec<_>>();
    let first = lines(scratch.kerf("sim --machine mcu surroundings.c"));
    assert_eq!(
        first,
        lines(scratch.shell("OTHER=variable kerf sim --machine mcu surroundings.c 7</dev/null | cat"))
    );
    assert_eq!(first[1], "946684800 3600");
    let reseeded = lines(scratch.kerf("sim --machine mcu --seed 99 surroundings.c"));
    assert_eq!(first[..2], reseeded[..2]);
    assert!(first[2].split(' ').zip(reseeded[2].split(' ')).all(|(before, after)| before != after));
    // It waits for a hundredth of a second at 100 MHz.
    let cycles = number(&figures(&scratch, "surroundings.c")["cycles"]);
    assert!((1_000_000..1_020_000).contains(&cycles), "{cycles}");
}

#[test]
fn a_loop_costs_what_its_instructions_do() {
    let scratch = Scratch::with(&["sim/costs.ll"]);
    let run = figures(&scratch, "costs.ll --entry count -- 1000");
    // An addition and a branch, which loses two cycles when it is taken. So does the return.
    assert_eq!(
        (number(&run["instructions"]), number(&run["cycles"])),
        (2 * 1000 + 1, 2 * 1000 + 2 * 999 + 3)
    );
    let found = row(&run, "loops", "header", "loop");
    assert_eq!([&found["entries"], &found["iterations"], &found["instructions"]], [1, 1000, 2000]);

    let clock = |n| {
        scratch
            .kerf(&format!("sim --machine mcu costs.ll --entry timed -- {n}"))
            .succeeds()
            .stdout
            .trim()
            .parse::<u64>()
            .unwrap()
    };
    assert_eq!(clock(1000), number(&run["cycles"]));
    assert_eq!(clock(3000) - clock(1000), 2000 * 4);
}

#[test]
fn the_cycle_limit_is_exact() {
    let scratch = Scratch::with(&["sim/leaving.cpp"]);
    let run = figures(&scratch, "leaving.cpp");
    let cycles = number(&run["cycles"]);
    assert_eq!(figures(&scratch, &format!("leaving.cpp --max-cycles {cycles}")), run);
    scratch
        .kerf(&format!("sim --machine mcu leaving.cpp --max-cycles {}", cycles - 1))
        .exits(FAILED)
        .says("limit");
}

#[test]
fn counts_survive_exceptions_longjmp_and_exit() {
    let scratch = Scratch::with(&["sim/leaving.cpp"]);
    for level in ["-O0", "-O2"] {
        let run = figures(&scratch, &format!("leaving.cpp {level}"));
        let walk = row(&run, "loops", "function", "walk");
        assert_eq!([&walk["entries"], &walk["iterations"]], [8, 8 * 7]);
        assert_eq!(row(&run, "functions", "name", "step")["calls"], 8 * 7);
        for (name, calls) in
            [("puts", 8 * 6), ("__cxa_throw", 3), ("_setjmp", 4), ("longjmp", 4), ("exit", 1)]
        {
            assert_eq!(row(&run, "library_calls", "name", name)["calls"], calls, "{name} at {level}");
        }
        let by_function = run["functions"].as_array().unwrap().iter().map(|row| number(&row["cycles"]));
        assert_eq!(by_function.sum::<u64>(), number(&run["cycles"]));
    }
}

/// `mcu` multiplies counts, and with faults that never come it times each stretch that ran.
#[test]
fn a_block_that_is_left_early_pays_only_for_what_ran() {
    let scratch = Scratch::with(&["sim/leaving.cpp"]);
    let detailed = "--set faults.kind=transient --set faults.interval=0";
    for level in ["-O0", "-O2"] {
        scratch.shell(&format!("clang++-22 {level} -c -emit-llvm leaving.cpp")).succeeds();
        let [counted, timed] =
            ["", detailed].map(|options| figures(&scratch, &format!("leaving.bc {options}")));
        for field in ["cycles", "instructions", "functions", "loops"] {
            assert_eq!(counted[field], timed[field], "{field} at {level}");
        }
    }
}

#[test]
fn every_way_to_exit_keeps_the_figures_and_the_trace() {
    let scratch = Scratch::with(&["sim/exits.c"]);
    scratch.shell("clang-22 -O1 -c -emit-llvm exits.c").succeeds();
    for (way, output) in [("quick", "handler\n"), ("group", ""), ("thread", "")] {
        for options in ["", "--check-deps"] {
            let run = scratch.kerf(&format!("sim exits.bc --report run.json {options} -- {way}"));
            assert_eq!(run.exits(3).stdout, output, "{way} {options}");
            assert!(number(&scratch.json("run.json")["run"]["instructions"]) > 300, "{way} {options}");
        }
    }
}

#[test]
fn library_calls_cost_what_the_machine_states() {
    let scratch = Scratch::with(&["sim/costs.ll"]);
    let names = ["memset", "strlen", "strcmp", "puts"];
    let costs =
        names.map(|name| format!("--set library.call.{name}=100 --set library.unit.{name}=3")).join(" ");
    let run = figures(
        &scratch,
        &format!("costs.ll --entry library --set library.cycles_per_instruction=2 {costs} -- 500"),
    );
    let mut total = 0;
    for (name, (calls, bytes)) in names.into_iter().zip([(2, 1500), (2, 20), (1, 4), (1, 10)]) {
        let instructions = 100 * calls + 3 * bytes;
        let expected =
            json!({ "name": name, "calls": calls, "cycles": 2 * instructions, "instructions": instructions });
        assert_eq!(*row(&run, "library_calls", "name", name), expected);
        total += 2 * instructions;
    }
    assert_eq!(run["library_cycles"], total);
}

#[test]
fn a_cut_costs_what_it_saves() {
    let scratch = Scratch::with(&["sim/costs.ll"]);
    // Nothing but a cycle for each word of stack.
    let words = |saving: &str, line: &str| {
        let costs = "--set cut.fixed.cycles=0 --set cut.register.cycles=0 --set cut.stack_word.cycles=1";
        let run = figures(&scratch, &format!("costs.ll {costs} --set cut.stack={saving} --entry {line}"));
        assert_eq!(run["cuts"], 2);
        number(&run["cut_cycles"])
    };
    let (written, whole) = (words("written", "cuts -- 100 0 0"), words("whole", "cuts -- 100 0 0"));
    assert_eq!(words("written", "cuts -- 300 0 4000"), written);
    assert_eq!(words("written", "cuts -- 100 400 0"), written + 50);
    assert_eq!(words("written", "store -- 1"), words("written", "store -- 0") + 1);
    assert_eq!(words("whole", "cuts -- 100 400 0"), whole);
    assert_eq!(words("whole", "cuts -- 300 0 0"), whole + 2 * 200);
}

#[test]
fn a_defined_hook_runs() {
    let scratch = Scratch::with(&["sim/costs.ll"]);
    scratch.write("hook.c", "int puts(const char *); void kerf_checkpoint(void) { puts(\"cut\"); }");
    let run = scratch.kerf("sim --machine mcu costs.ll hook.c --entry store --report run.json -- 1");
    assert_eq!(run.succeeds().stdout, "cut\ncut\n");
    assert_eq!(scratch.json("run.json")["run"]["cuts"], 2);
}

#[test]
fn an_entry_takes_its_parameters_from_the_arguments() {
    let scratch = Scratch::with(&["sim/costs.ll"]);
    let run =
        |arguments: &str| scratch.kerf(&format!("sim --machine mcu costs.ll --entry mixed -- {arguments}"));
    run("-3 20.5 four").exits(21);
    run("1 2").exits(FAILED).says("3 parameters");
    run("300 2 x").exits(FAILED).says("`300`, is not an integer of 8 bits");
    run("1 two x").exits(FAILED).says("`two`, is not a number");
}

#[test]
fn libraries_are_searched_only_when_named() {
    let scratch = Scratch::new();
    scratch.write("greet.c", "char *strdup(const char *); char *greet(void) { return strdup(\"hello\"); }");
    scratch.write("main.c", "#include <stdio.h>\n#include <stdlib.h>\nchar *greet(void);\nint main(void) { char *text = greet(); puts(text); free(text); }");
    scratch.shell("clang-22 -fPIC -c greet.c && clang-22 -shared greet.o -o libshared.so && ar rc libstatic.a greet.o").succeeds();
    for name in ["shared", "static"] {
        scratch.kerf(&format!("sim --machine mcu main.c -L . -l {name}")).succeeds().prints("hello");
    }
    scratch.kerf("sim --machine mcu main.c").exits(FAILED).says("`greet` is undefined");
    scratch.kerf("sim --machine mcu main.c -l absent").exits(FAILED).says("libabsent.so");
}

#[test]
fn other_targets_run_only_where_that_is_sound() {
    let scratch = Scratch::new();
    let source = "int printf(const char *, ...);
        int first(int n, ...) { __builtin_va_list l; __builtin_va_start(l, n); return __builtin_va_arg(l, int); }
        int main(int argc, char **argv) { printf(\"%d %g\\n\", argc, argc / 2.0); return argc > 1 ? first(1, 0) : 0; }";
    scratch.write("a.c", source);
    let run = |target: &str, arguments: &str| {
        scratch.shell(&format!(
            "clang-22 --target={target} -O1 -c -emit-llvm a.c && kerf sim --machine mcu a.bc -- {arguments}"
        ))
    };
    run("riscv64-linux-gnu", "").succeeds().prints("1 0.5");
    run("riscv64-linux-gnu", "variadic").exits(FAILED).says("llvm.va_start").says("riscv64");
    run("riscv32-unknown-elf", "variadic").succeeds().prints("2 1");
    run("msp430", "").exits(FAILED).says("64-bit little-endian");
    run("x86_64-pc-windows-msvc", "").exits(FAILED).says("Linux");
    run("arm64-apple-macos", "").exits(FAILED).says("Linux");
    for (target, function, call) in [
        ("aarch64", "_Complex float csqrtf(_Complex float)", "csqrtf(n)"),
        ("riscv64", "float cabsf(_Complex float)", "cabsf(n)"),
        ("riscv64", "int fesetround(int)", "fesetround(n)"),
    ] {
        scratch.write("a.c", format!("{function}; int main(int n, char **v) {{ return {call}; }}"));
        run(&format!("{target}-linux-gnu -fno-builtin"), "").exits(FAILED).says("cannot simulate this call");
    }
}

#[test]
fn the_program_dies_with_kerf() {
    let scratch = Scratch::new();
    scratch.write("spin.c", "#include <unistd.h>\nint main(void) { write(1, \"go\\n\", 3); for (;;) {} }");
    // The pipe closes, and `cat` ends, only once the program has gone.
    let script = "mkfifo pipe; \"$0\" sim --machine mcu spin.c > pipe & { read -r; kill -9 $!; timeout 60 cat; } < pipe";
    scratch.shell(script).succeeds();
}

#[test]
fn searches_and_checked_variants_pay_for_each_byte() {
    let scratch = Scratch::with(&["sim/lengths.cpp"]);
    let names = ["__memcpy_chk", "__fread_chk", "fgets", "strcasecmp", "strchr", "memchr", "strtok"];
    let costs = names.map(|name| {
        let plain = name.trim_start_matches('_').trim_end_matches("_chk");
        format!("--set library.call.{plain}=0 --set library.unit.{plain}=1")
    });
    let run = figures(&scratch, &format!("lengths.cpp -O0 -fno-builtin {}", costs.join(" ")));
    for name in names {
        assert_eq!(row(&run, "library_calls", "name", name)["instructions"], 1000, "{name}");
    }
    assert_eq!(run["errant_instructions"], 0);
    let summary = scratch.kerf("sim lengths.cpp -O0 --top 20");
    summary.succeeds().says("fmemopen *").says("library.default");
    assert!(!summary.stderr.contains("_chk *"));
}

#[test]
fn failures_speak_the_language_of_the_source() {
    let scratch = Scratch::new();
    scratch.write(
        "a.cpp",
        "namespace n { [[gnu::noinline]] int f() { __builtin_trap(); } } int main() { return n::f(); }",
    );
    scratch.kerf("sim -O0 a.cpp").exits(FAILED).says("in n::f: trap");
    scratch.write("a.c", "int lang_start_internal(void); int main(void) { return lang_start_internal(); }");
    scratch.kerf("sim a.c").exits(FAILED).says("lto=fat");
}
