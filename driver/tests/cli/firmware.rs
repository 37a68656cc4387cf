//! Firmware: cutting it, building it, and running it on the simulator and under qemu.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::{KERF, Scratch, repository};

const CORTEX_M: &str = "--target=thumbv7m-none-eabi";
const RV32: &str = "--target=riscv32-unknown-elf";

/// Whether a cut can be reached from each function of the IR files, by the names that it mentions, short of `main`.
fn reaches_cut(scratch: &Scratch, files: &[&str]) -> impl Fn(&str) -> bool + use<> {
    let mut mentions = BTreeMap::<String, Vec<String>>::new();
    for text in files.iter().map(|file| scratch.read(file)) {
        for definition in text.split("\ndefine ").skip(1) {
            let body = definition.split("\n}").next().unwrap();
            let name = |rest: &str| {
                rest.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c)).next().unwrap().to_owned()
            };
            let mut names = body.split('@').skip(1).map(name);
            mentions.insert(names.next().unwrap(), names.collect());
        }
    }
    move |root| {
        assert!(mentions.contains_key(root), "{root} is not defined");
        let (mut seen, mut pending) = (BTreeSet::new(), vec![root]);
        while let Some(function) = pending.pop() {
            let named = mentions.get(function).into_iter().flatten();
            pending.extend(named.map(String::as_str).filter(|&name| name != "main" && seen.insert(name)));
        }
        seen.contains("kerf_checkpoint")
    }
}

#[test]
fn narrow_ir_runs_as_the_native_build_does() {
    let scratch = Scratch::with(&["firmware/narrow.c"]);
    let native = scratch.shell("clang-22 -O1 narrow.c && ./a.out");
    native.exits(3);
    for (target, rest) in [
        (CORTEX_M, "-O0 --machine cortex-m"),
        (CORTEX_M, "-O2"),
        (RV32, "-O0"),
        (RV32, "-O2 --machine rv32 -passes=idem --check-regions"),
    ] {
        let simulated = scratch.kerf(&format!("sim narrow.c {target} {rest}"));
        assert_eq!(simulated.exits(3).stdout, native.stdout, "{target} {rest}");
    }
}

#[test]
fn the_hosts_library_is_never_given_what_it_would_misread() {
    let scratch = Scratch::new();
    scratch.write(
        "in.c",
        r#"int printf(const char *, ...), fesetround(int);
        long double sinl(long double);
        volatile long double one = 1;
        int main(void) {
            printf("%Lf\n", one);
            printf("%f\n", (double)sinl(one));
        }
        int rounds(void) { return fesetround(0x400000); }"#,
    );
    let arm = format!("sim in.c {CORTEX_M} -fno-builtin");
    assert_eq!(scratch.kerf(&arm).succeeds().stdout, "1.000000\n0.841471\n");
    scratch.kerf(&format!("{arm} --entry rounds")).exits(125).says("this call of `fesetround`");
    scratch.kerf(&format!("sim in.c {RV32}")).exits(125).says("cannot print a `long double`");
}

#[test]
fn registers_are_stubbed() {
    let scratch = Scratch::with(&["firmware/devices.c"]);
    let sim = |devices: &str| {
        scratch.kerf(&format!("sim devices.c {CORTEX_M} --machine cortex-m --entry sample {devices} -- 4"))
    };
    let stubbed = sim("--device 0x40004000=stdout --device 0x40004004=0,2 --device 0x50000400=1,2,3");
    assert_eq!(stubbed.exits(7).stdout, "1231");
    sim("").exits(125).says("devices.c:14").says("--device 0x40004004=VALUE");
    sim("--device 0x1ffffffff=1").exits(125).says("not a number of 32 bits");
    scratch.write("host.c", "int main(void) { return 0; }");
    scratch.kerf("sim host.c --device 4096=1").exits(125).says("32-bit firmware");
    scratch.write(
        "file.c",
        "void *fopen(const char *, const char *); int main(void) { return !fopen(\"x\", \"r\"); }",
    );
    scratch.kerf(&format!("sim file.c {RV32}")).exits(125).says("`fopen` is undefined");
}

#[test]
fn a_core_without_floating_point_pays_for_the_library() {
    let scratch = Scratch::new();
    scratch.write("f.c", "int f(float a, double b) { return a * a + b / a; }");
    scratch
        .kerf(&format!("sim f.c {RV32} -ffp-contract=off --machine rv32 --entry f --report r.json -- 2 6"))
        .exits(7);
    let report = scratch.json("r.json");
    let calls = report["run"]["library_calls"].as_array().unwrap();
    let names: BTreeSet<_> = calls.iter().map(|call| call["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["__adddf3", "__divdf3", "__fixdfsi", "__mulsf3"].into());
}

#[test]
fn handlers_and_their_callees_never_checkpoint() {
    for level in ["-O0", "-O2 -g"] {
        let scratch = Scratch::with(&["firmware/handlers.c", "firmware/elsewhere.c"]);
        let build = format!(
            "cc {CORTEX_M} {level} -w -passes=idem:persistent=.fram --keep-ir ir -c handlers.c elsewhere.c"
        );
        let built = scratch.kerf(&format!("{build} --report r.json"));
        built
            .succeeds()
            .says("TIM2_IRQHandler never checkpoints")
            .says("by_name")
            .says("by_callback, by_table");
        assert_eq!(scratch.json("r.json")["configuration"]["machine"]["name"], "cortex-m");

        let files = ["ir/handlers.c.ll", "ir/elsewhere.c.ll"];
        let cuts = reaches_cut(&scratch, &files);
        for never in ["TIM2_IRQHandler", "on_edge", "critical", "callback", "Reset_Handler", "only_saved"] {
            assert!(!cuts(never), "{never} at {level}");
        }
        for cut in ["main", "bump", "Error_Handler", "elsewhere"] {
            assert!(cuts(cut), "{cut} at {level}");
        }
        for file in files {
            scratch.kerf(&format!("opt -passes=verify<idem> -disable-output {file}")).succeeds();
        }
        scratch.kerf(&format!("sim {} --machine cortex-m", files.join(" "))).exits(3);
        scratch.shell(&format!("llvm-link-22 {} -o all.bc", files.join(" "))).succeeds();
        let linked = scratch.kerf("opt -passes=verify<idem> -disable-output all.bc");
        assert!(!linked.stderr.contains("StrayCut"), "{}", linked.stderr);
    }
}

#[test]
fn a_marked_function_shuts_the_gate_in_the_simulator() {
    let scratch = Scratch::new();
    scratch.write("a.c", "int n; void add(void) { n++; }");
    scratch.write(
        "b.c",
        "#include <kerf.h>\nvoid add(void); KERF_NO_CHECKPOINT int marked(void) { add(); return 1; } int plain(void) { add(); return 1; }",
    );
    scratch.kerf(&format!("cc {RV32} -O2 -passes=idem --keep-ir . -c a.c b.c")).succeeds();
    for (entry, cuts) in [("marked", 0), ("plain", 3)] {
        scratch.kerf(&format!("sim a.c.ll b.c.ll --machine rv32 --entry {entry} --report r.json")).exits(1);
        assert_eq!(scratch.json("r.json")["run"]["cuts"], cuts, "{entry}");
    }
}

#[test]
fn the_gate_is_put_back_where_control_jumps_out_of_callees() {
    let scratch = Scratch::new();
    scratch.write(
        "a.cpp",
        "extern \"C\" { int setjmp(void *) __attribute__((returns_twice)); void kerf_checkpoint(), leave(); }
         int caught() { try { kerf_checkpoint(); leave(); } catch (...) { return 1; } return 0; }
         int jumped(void *to) { if (setjmp(to)) return 1; leave(); return 0; }",
    );
    scratch.kerf(&format!("c++ {CORTEX_M} -O2 -passes=idem --keep-ir . -c a.cpp")).succeeds();
    let text = scratch.read("a.cpp.ll");
    for arrival in ["catch ptr null", "call i32 @setjmp"] {
        let next = text.split_once(arrival).unwrap().1.lines().nth(1).unwrap();
        assert!(next.contains("store volatile i8 %") && next.contains("@kerf_may_checkpoint"), "{text}");
    }
    scratch.kerf("opt -passes=verify<idem>,idem<no-weigh>,verify<idem> -disable-output a.cpp.ll").succeeds();
}

#[test]
fn verify_finds_a_cut_that_a_handler_reaches() {
    let scratch = Scratch::new();
    scratch.write("a.c", "void kerf_checkpoint(void); void log(void) { kerf_checkpoint(); } void SysTick_Handler(void) { log(); }");
    scratch.shell(&format!("clang-22 -w -ffreestanding {CORTEX_M} -S -emit-llvm a.c")).succeeds();
    scratch
        .kerf("opt -passes=verify<idem> -disable-output a.ll")
        .exits(1)
        .says("SysTick_Handler reaches this cut");
}

#[test]
fn only_the_persistent_section_is_checked() {
    let scratch = Scratch::new();
    let source = |section: &str| {
        format!(
            "int a {section}; __attribute__((noinline)) void f(void) {{ a++; }} int main(void) {{ f(); f(); return a; }}"
        )
    };
    scratch.write("saved.c", source(""));
    scratch.write("kept.c", source("__attribute__((section(\".fram.a\")))"));
    for (file, is_cut) in [("saved.c", false), ("kept.c", true)] {
        scratch
            .kerf(&format!(
                "sim {file} --machine mcu -passes=idem:persistent=.fram --check-regions --report r.json"
            ))
            .exits(2);
        assert_eq!(scratch.json("r.json")["run"]["cuts"] != 0, is_cut, "{file}");
    }
    let uncut = "kerf cc -O2 -passes=idem:persistent=.fram --keep-ir . -c kept.c && sed -i '/call.*kerf_checkpoint/d' kept.c.ll";
    scratch.shell(uncut).succeeds();
    scratch.kerf("sim kept.c.ll --check-regions").exits(125).says("overwrites byte 0 of @a");
}

#[test]
fn an_atomic_update_of_persistent_memory_is_an_error_unless_it_can_be_repeated() {
    let scratch = Scratch::new();
    let build = |statement: &str| {
        scratch.write("a.c", format!("__attribute__((section(\".fram\"))) _Atomic int kept; _Atomic int saved;\nvoid f(void) {{\n{statement}; }}"));
        scratch.kerf(&format!("cc {CORTEX_M} -O2 -passes=idem:persistent=.fram -c a.c"))
    };
    build("kept++").exits(2).says("a.c:3").says("atomic update");
    build("kept |= 4").succeeds();
    build("saved++").succeeds();
}

#[test]
fn exclusive_accesses_are_atomic_updates_with_no_cut_inside() {
    let scratch = Scratch::new();
    let exclusive = "int v; do v = __builtin_arm_ldrex(&n); while (__builtin_arm_strex(v + 1, &n))";
    let reserved = r#"int v, failed; do { __asm__ volatile("lr.w %0, (%1)" : "=r"(v) : "r"(&n) : "memory"); __asm__ volatile("sc.w %0, %2, (%1)" : "=r"(failed) : "r"(&n), "r"(v + 1) : "memory"); } while (failed)"#;
    for (target, update) in [(CORTEX_M, exclusive), (RV32, reserved)] {
        let build = |section: &str, option: &str| {
            scratch.write("a.c", format!("{section} int n;\nvoid f(void) {{\n{update}; }}"));
            scratch.kerf(&format!("cc {target} -O2 -passes=idem{option} --keep-ir . -c a.c"))
        };
        build("__attribute__((section(\".fram\")))", ":persistent=.fram")
            .exits(2)
            .says("a.c:3")
            .says("atomic update");
        build("", "").exits(2).says("a.c:3").says("between this exclusive load and its store");
        build("", ":persistent=.fram").succeeds();
        assert!(!reaches_cut(&scratch, &["a.c.ll"])("f"));
    }
}

#[test]
fn a_variable_persists_however_it_came_to_its_section() {
    let scratch = Scratch::new();
    for (declaration, section, is_cut) in [
        ("#pragma clang section bss=\".fram\"\nint n;", ".fram", true),
        ("#pragma clang section bss=\".ram\" data=\".fram.d\"\nint n = 1;", ".fram", true),
        ("#pragma clang section bss=\".fram\"\nint n = 1;", ".fram", false),
        ("int n = 1;", ".data", true),
    ] {
        scratch.write("a.c", format!("{declaration}\nvoid f(void) {{ n++; }}"));
        scratch
            .kerf(&format!("cc {CORTEX_M} -O2 -passes=idem:persistent={section} --keep-ir . -c a.c"))
            .succeeds();
        assert_eq!(reaches_cut(&scratch, &["a.c.ll"])("f"), is_cut, "{declaration}");
    }
}

#[test]
fn a_misspelt_section_is_an_error() {
    let scratch = Scratch::new();
    scratch.write("a.c", "__attribute__((section(\".fram\"))) int n;\nvoid f(void) { n++; }");
    scratch.write("b.c", "void f(void); void kerf_checkpoint(void) {} void _start(void) { f(); }");
    let cc = |rest: &str| scratch.kerf(&format!("cc {CORTEX_M} -O2 -nostdlib -fuse-ld=lld {rest}"));
    cc("-passes=idem:persistent=fram -c a.c").exits(2).says("a.c:2").says("persistent=.fram?");
    cc("-passes=idem:persistent=.farm a.c b.c").exits(2).says("nothing in the link is in that section");
    cc("-passes=idem:persistent=.farm -c a.c b.c").succeeds();
    cc("a.o b.o").exits(2).says("persistent=.farm").says(".fram");
    cc("-passes=idem:persistent=.fram -c a.c b.c").succeeds();
    scratch.shell("llvm-ar-22 rc liba.a a.o").succeeds();
    cc("b.o -L. -la").succeeds();
}

#[test]
fn sources_of_one_name_keep_their_own_ir() {
    let scratch = Scratch::new();
    let build = "for d in one two one two; do mkdir -p $d && (cd $d && echo \"int $d;\" >util.c &&
        kerf cc -passes=idem --keep-ir ../ir -c util.c); done; ls ir | wc -l; cat ir/*.ll | grep -o '^@[a-z]*' | sort";
    assert_eq!(scratch.shell(build).succeeds().stdout, "2\n@one\n@two\n");
    assert!(scratch.read("ir/util.c.ll").contains("@one"));
}

#[test]
fn a_region_runs_through_a_function_that_is_declared_pure() {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        "#include <kerf.h>\nint crc(int); KERF_PURE int hash(int); int f(int x) { return crc(x) + hash(x); }",
    );
    for (option, is_cut) in [("", true), (":pure=cr*", false)] {
        scratch.kerf(&format!("cc --target=msp430 -O2 -passes=idem{option} --keep-ir . -c a.c")).succeeds();
        assert_eq!(reaches_cut(&scratch, &["a.c.ll"])("f"), is_cut);
    }
}

#[test]
fn the_linker_cannot_pick_an_uncut_copy() {
    let scratch = Scratch::new();
    scratch.write(
        "shared.h",
        "extern int total; __attribute__((noinline)) inline void add() { total++; }
         template <int N> __attribute__((noinline)) void scale() { total *= N; }
         struct Step { virtual void run() { total -= 2; } };
         void (*others())(); Step *made();",
    );
    scratch.write("plain.cpp", "#include \"shared.h\"\ntemplate void scale<3>(); void (*others())() { return add; } Step *made() { return new Step; }");
    scratch.write(
        "cut.cpp",
        "#include \"shared.h\"\nint total = 1, cuts; template void scale<3>();
         extern \"C\" void kerf_checkpoint() { cuts++; }
         int main() { Step step, *volatile pointer = &step; add(); scale<3>(); pointer->run(); return total + (others() != add); }",
    );
    let build =
        "clang++-22 -O2 -c plain.cpp && kerf c++ -O2 -passes=idem -c cut.cpp && clang++-22 plain.o cut.o";
    scratch.shell(&format!("{build} && ./a.out")).exits(4);
    let listing = scratch.shell("llvm-objdump-22 -d --no-show-raw-insn a.out");
    let bodies: Vec<_> = listing.succeeds().stdout.split("\n\n").collect();
    for name in ["_Z3addv.own", "_Z5scaleILi3EEvv.own", "_ZN4Step3runEv"] {
        let is_cut_copy =
            |body: &&str| body.contains(&format!("<{name}>:")) && body.contains("<kerf_checkpoint>");
        assert!(bodies.iter().any(is_cut_copy), "{name}");
    }
    let main = bodies.iter().find(|body| body.contains("<main>:")).unwrap();
    assert!(main.contains("<_Z3addv.own>") && main.contains("<_Z5scaleILi3EEvv.own>"), "{main}");
}

/// Adds the Cortex-M example, and returns a command that puts its emulator on the path.
fn add_example(scratch: &Scratch) -> String {
    scratch.run(repository("scripts/setup").to_str().unwrap(), ["firmware"], b"").succeeds();
    let example = repository("examples/cortex-m");
    scratch.shell(&format!("cp '{}'/*.[chl]* '{0}/Makefile' .", example.display())).succeeds();
    format!("PATH='{}':$PATH", repository("target/qemu-arm").display())
}

/// What the example's board prints, with no random failures, when these are linked in place of its application.
fn on_the_board(scratch: &Scratch, inputs: &str) -> String {
    let path = add_example(scratch);
    let flags =
        "-ffreestanding -fno-exceptions -DFAILURES=0 -nostdlib -fuse-ld=lld -T link.ld -Wl,-z,norelro";
    let build = format!("kerf cc {CORTEX_M} {flags} {inputs} startup.c board.c -o firmware.elf");
    scratch
        .shell(&format!("{build} && {path} timeout 60 make -s -o firmware.elf run"))
        .succeeds()
        .stdout
        .clone()
}

#[test]
fn handlers_never_checkpoint_whatever_they_call() {
    let files =
        ["library.h", "library.cpp", "interrupts.cpp", "harness.c"].map(|name| format!("firmware/{name}"));
    let scratch = Scratch::with(&files.each_ref().map(String::as_str));
    add_example(&scratch);
    scratch.kerf(&format!("cc {CORTEX_M} -O2 -ffreestanding -c harness.c")).succeeds();
    // Start-up code opens the gate for a `main` that kerf has not built.
    for level in ["-O0", "-O2"] {
        let printed =
            on_the_board(&scratch, &format!("{level} -passes=idem library.cpp interrupts.cpp harness.o"));
        assert_eq!(printed, "wrong 0\nfailures 0\n", "{level}");
    }
}

#[test]
fn the_example_restarts_within_a_critical_section() {
    let files =
        ["library.h", "library.cpp", "interrupts.cpp", "critical.c"].map(|name| format!("firmware/{name}"));
    let scratch = Scratch::with(&files.each_ref().map(String::as_str));
    // The constructor of `interrupts.cpp` runs before each restore, and calls a function with cuts.
    let inputs = "-O2 -passes=idem:persistent=.persistent -ffunction-sections \
                  -Wl,--gc-sections critical.c checkpoint.c library.cpp interrupts.cpp";
    assert_eq!(on_the_board(&scratch, inputs), "masks 65\ncount 2\nfailures 0\n");
}

#[test]
fn the_example_survives_a_thousand_resets() {
    let scratch = Scratch::new();
    let path = add_example(&scratch);
    let run = |settings: &str| {
        scratch.shell(&format!("{path} timeout 60 make -s -B run CC=\"'{KERF}' cc\" {settings}"))
    };
    let steady = run("PASSES= CFLAGS='-O2 -DFAILURES=0'");
    let digest = steady.succeeds().stdout.lines().next().unwrap().to_owned();
    assert_eq!(run("").succeeds().stdout, format!("{digest}\nfailures 1000\n"));
    let simulated =
        scratch.shell("kerf sim ir/*.ll --machine cortex-m --check-regions --device 0x40004000=stdout");
    assert_eq!(simulated.succeeds().stdout.trim(), digest);
    assert!(!run("PASSES=").succeeds().stdout.contains(&digest));
}
