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
            let has_twin = |name: &str| {
                let twin = format!("{name}.uncut");
                mentions.contains_key(&twin) && named.clone().any(|other| *other == twin)
            };
            pending.extend(
                named
                    .clone()
                    .map(String::as_str)
                    .filter(|&name| name != "main" && !has_twin(name) && seen.insert(name)),
            );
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
        for never in
            ["TIM2_IRQHandler", "on_byte", "on_edge", "critical", "callback", "Reset_Handler", "only_saved"]
        {
            assert!(!cuts(never), "{never} at {level}");
        }
        for cut in ["main", "bump", "Error_Handler", "elsewhere"] {
            assert!(cuts(cut), "{cut} at {level}");
        }
        for file in files {
            scratch.kerf(&format!("opt -passes=verify<idem> -disable-output {file}")).succeeds();
        }
        scratch.kerf(&format!("sim {} --machine cortex-m", files.join(" "))).exits(3);
    }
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

#[test]
fn the_example_survives_a_thousand_resets() {
    let scratch = Scratch::new();
    let (example, qemu) = (repository("examples/cortex-m"), repository("target/qemu-arm"));
    scratch.run(repository("scripts/setup").to_str().unwrap(), ["firmware"], b"").succeeds();
    scratch.shell(&format!("cp '{}'/*.[chl]* '{0}/Makefile' .", example.display())).succeeds();
    let run = |settings: &str| {
        scratch.shell(&format!(
            "PATH='{}':$PATH timeout 60 make -s -B run CC=\"'{KERF}' cc\" {settings}",
            qemu.display()
        ))
    };
    let steady = run("PASSES= CFLAGS='-O2 -DFAILURES=0'");
    let digest = steady.succeeds().stdout.lines().next().unwrap().to_owned();
    assert_eq!(run("").succeeds().stdout, format!("{digest}\nfailures 1000\n"));
    let simulated =
        scratch.shell("kerf sim ir/*.ll --machine cortex-m --check-regions --device 0x40004000=stdout");
    assert_eq!(simulated.succeeds().stdout.trim(), digest);
    assert!(!run("PASSES=").succeeds().stdout.contains(&digest));
}
