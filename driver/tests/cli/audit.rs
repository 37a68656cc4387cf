//! `kerf analyze audit`.

use serde_json::{Value, json};

use crate::support::{Scratch, assert_snapshot};

/// Has a local function of the same name as one in `main.c`.
const PLAIN: &str = "__attribute__((noinline)) static void show(void) {} void outside(void) { show(); }";

fn objects(flags: &str) -> Scratch {
    let scratch = Scratch::with(&["cc/main.c", "cc/total.c"]);
    scratch.write("plain.c", PLAIN);
    scratch
        .shell(&format!("kerf cc -passes=reduce {flags} -c main.c total.c && clang-22 -c plain.c"))
        .succeeds();
    scratch
}

fn audit(scratch: &Scratch, file: &str, list: &str) -> Value {
    scratch.kerf(&format!("analyze audit {file} -o audit.json")).succeeds();
    let findings = scratch.json("audit.json")[list].take();
    let mut names: Vec<_> =
        findings.as_array().unwrap().iter().map(|f| f["function"].as_str().unwrap()).collect();
    names.sort();
    json!(names)
}

#[test]
fn names_the_code_built_without_the_pass() {
    for (compiling, linking) in [
        ("", ""),
        ("-O2 -ffunction-sections -fvisibility=hidden", "-Wl,--gc-sections,-u,outside"),
        ("-O2 -fvisibility=hidden", "-fuse-ld=lld"),
        ("-O2 -flto", "-flto -fuse-ld=lld"),
        ("-O2 -flto=thin", "-flto=thin -fuse-ld=lld"),
    ] {
        let scratch = objects(compiling);
        scratch.shell(&format!("kerf cc {linking} main.o total.o -o whole")).succeeds();
        scratch
            .kerf("analyze audit whole -passes=reduce")
            .succeeds()
            .prints("Every function was built with reduce");
        scratch.shell(&format!("kerf cc {linking} main.o plain.o total.o")).succeeds();
        assert_eq!(audit(&scratch, "a.out", "without"), json!(["outside", "show"]), "{compiling}");
    }
}

#[test]
fn holds_code_to_the_passes_asked_for() {
    let scratch = objects("");
    scratch.shell("kerf cc -passes=gvn -c total.c && kerf cc main.o plain.o total.o").succeeds();
    let failed = scratch.kerf("analyze audit a.out -passes=reduce");
    assert_snapshot("audit", &failed.exits(1).says("some code was built without reduce").stdout);
    scratch.kerf("analyze audit main.o -passes=idem").exits(1).prints("main (main.c)");
    scratch.shell("ar rcs all.a main.o plain.o; strip a.out").succeeds();
    assert_eq!(audit(&scratch, "all.a", "without"), json!(["outside", "show"]));
    scratch.kerf("analyze audit a.out -passes=reduce").exits(1).prints("main.c").says("no symbol table");
}

#[test]
fn does_not_vouch_for_a_definition_that_another_may_replace() {
    let scratch = Scratch::new();
    let weak = |name| format!("__attribute__((weak)) void {name}(void) {{}}\n");
    scratch.write("ours.c", weak("either") + &weak("replaced") + "int main(void) {}");
    scratch.write("theirs.c", weak("either") + "void replaced(void) {}");
    scratch.shell("clang-22 -c theirs.c && kerf cc -passes=reduce theirs.o ours.c").succeeds();
    assert_eq!(audit(&scratch, "a.out", "without"), json!(["replaced"]));
    assert_eq!(audit(&scratch, "a.out", "shared"), json!(["either"]));
}

#[test]
fn repeats_what_the_passes_warned_of() {
    let scratch = Scratch::with(&["cc/main.c"]);
    scratch.kerf("cc -passes=idem -c main.c").succeeds();
    scratch.kerf("analyze audit main.o -passes=idem").exits(1).prints("main.c:7:").prints("[idem: Isolated]");
}

#[test]
fn refuses_other_files() {
    let scratch = objects("");
    let script =
        "head -c 300 main.o >cut.o; echo '{' >junk; llvm-objcopy-22 --add-section .kerf=junk plain.o";
    scratch.shell(&format!("{script}; clang-22 -emit-llvm -c total.c")).succeeds();
    for (file, cause) in [
        ("main.c", "not an ELF"),
        ("total.bc", "bitcode"),
        ("cut.o", "cannot audit cut.o"),
        ("plain.o", "section is damaged"),
        ("/dev/zero", "not a regular file"),
    ] {
        scratch.kerf(&format!("analyze audit {file}")).exits(2).says(cause);
    }
}
