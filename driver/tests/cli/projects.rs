//! Real projects as input: compilation databases, archives, other languages and other releases of LLVM.

use serde_json::json;

use crate::support::{Scratch, repository};

const APP: &str = "banner\napp: 9 square metres\n";

/// A copy of `testdata/project`, in a folder whose name needs quoting.
fn project() -> Scratch {
    let scratch = Scratch::new();
    scratch
        .run("cp", ["-r".as_ref(), repository("testdata/project").as_os_str(), "mön projet".as_ref()], b"")
        .succeeds();
    scratch
}

#[test]
fn a_cmake_project_gives_each_of_its_programs() {
    let scratch = project();
    let kerf = |line: &str| scratch.shell(&format!("cd mön*; kerf {line}"));
    let quick = "-DCMAKE_C_COMPILER_FORCED=1 -DCMAKE_CXX_COMPILER_FORCED=1";
    scratch.shell(&format!("cd mön*; cmake -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=1 {quick}")).succeeds();
    kerf("compare build -passes=idem").exits(2).says("several sources define 'main'").says("tests/main.c");
    let app = kerf("sim -q build/compile_commands.json app/main.c");
    assert_eq!(app.succeeds().says("their constructors do not run").says("unused.c").stdout, APP);
    kerf("sweep -q build tests/main.c lib/unused.c -passes=reduce").succeeds();
    assert_eq!(
        kerf("profile build tests/main.c lib/unused.c -o p.ll").succeeds().stdout,
        "unused\nselftest: 25\n"
    );
}

#[test]
fn a_database_with_no_targets_is_never_guessed_at() {
    let scratch = project();
    let write = |files: &[&str]| {
        let entry = |file: &&str| {
            let flags =
                ["-Ilib", "-DUNIT=\"m\"", "-fconserve-stack", "-Werror", "-MD", "-MF", "x.d", "-o", "x.o"];
            json!({ "directory": "mön projet", "file": file, "arguments": ([&["gcc", "-c", file], &flags[..]].concat()) })
        };
        let text = serde_json::to_string_pretty(&files.iter().map(entry).collect::<Vec<_>>()).unwrap();
        scratch.write("compile_commands.json", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    };
    write(&["app/main.c", "app/describe.c", "lib/area.c", "lib/unused.c", "generated.c"]);
    let whole = scratch.kerf("sim -q .");
    whole.succeeds().says("does not know the build's -fconserve-stack").says("generated.c is left out");
    assert_eq!(whole.stdout, "unused\napp: 9 m\n");
    scratch.shell("! ls mön*/x.*").succeeds();

    write(&["app/main.c", "tests/describe.c", "app/describe.c", "lib/area.c"]);
    scratch.kerf("sim .").exits(125).says("several sources define 'describe'");
    scratch.shell("kerf sim -q . mön*/app/describe.c").succeeds().prints("app: 9 m");

    for (text, cause) in [
        ("[{\"file\": \"a.c\"}]", "missing field `directory` at line 1"),
        ("[]", "names no C, C++ or Fortran source"),
        ("[{\"file\": \"a.c\", \"directory\": \".\"}]", "neither `arguments` nor `command`"),
    ] {
        scratch.write("compile_commands.json", text);
        scratch.kerf("profile compile_commands.json").exits(2).says(cause);
    }
}

#[test]
fn archives_give_the_members_that_a_linker_would_take() {
    let scratch = project();
    let build = r#"set -e; mv mön*/* .; cc() { clang-22 -O1 -c -Ilib '-DUNIT="m"' "$@"; }
        cc -flto=thin lib/*.c; cc -flto -ffat-lto-objects app/*.c; cc tests/describe.c -o plain.o
        llvm-ar-22 rc lib.a unused.o area.o describe.o; llvm-ar-22 rc plain.a plain.o
        llvm-ar-22 rcT lib/thin.a unused.o main.o area.o describe.o plain.o; head -c 3000 lib.a > cut.a"#;
    scratch.shell(build).succeeds();
    for inputs in ["main.o lib.a", "lib.a main.o", "lib/thin.a"] {
        assert_eq!(scratch.kerf(&format!("sim -q {inputs}")).succeeds().stdout, "app: 9 m\n", "{inputs}");
    }
    scratch
        .kerf("compare lib/thin.a -passes=idem")
        .succeeds()
        .says("no bitcode are left out (1, such as ../plain.o)");
    scratch.kerf("profile main.o lib.a -o lib.a").exits(2).says("will not replace the input lib.a");
    scratch.kerf("analyze cfg lib.a").succeeds().prints("announce");
    scratch.kerf("profile main.o plain.a").exits(2).says("an archive of machine code");
    scratch.kerf("profile main.o cut.a").exits(2).says("cannot read cut.a");
}

#[test]
fn rust_and_fortran_get_their_libraries_unasked() {
    let scratch = Scratch::with(&["languages/words.rs", "languages/series.f90", "languages/harmonic.f90"]);
    let counted =
        scratch.shell("rustc -C opt-level=1 --emit=llvm-bc words.rs && kerf sim -q words.bc -- b a b");
    assert_eq!(counted.succeeds().stdout, "{\"a\": 1, \"b\": 2}\n");

    scratch.kerf("profile series.f90 harmonic.f90 -o linked.bc").succeeds().prints("7.48547");
    scratch.kerf("compare linked.bc -passes=idem").succeeds();
    // The module is made by the later entry.
    let entry =
        |file| json!({ "directory": ".", "file": file, "command": format!("gfortran -Jmods -c {file}") });
    scratch.write("compile_commands.json", json!([entry("harmonic.f90"), entry("series.f90")]).to_string());
    scratch
        .kerf("sim -q . -passes=reduce -pass-remarks=reduce")
        .succeeds()
        .prints("7.48547")
        .says("Rewritten");
    scratch.shell("! ls *.mod").succeeds();
}

#[test]
fn older_ir_loads_and_newer_is_refused() {
    let scratch = Scratch::with(&["fuzz/loops.c"]);
    scratch.shell("clang-14 -O1 -g -c -emit-llvm loops.c && clang-14 -O1 -S -emit-llvm loops.c").succeeds();
    scratch.kerf("sim loops.bc").exits(1);
    scratch.kerf("compare loops.ll -passes=idem --expect-status 1").succeeds();

    // The name of the producer is in six-bit characters, and this bit makes "LLVM22" "LLVM23".
    scratch.kerf("opt loops.bc -o new.bc").succeeds();
    let mut bitcode = std::fs::read(scratch.path("new.bc")).unwrap();
    bitcode[20] ^= 1 << 4;
    scratch.write("new.bc", bitcode);
    scratch.write("new.ll", "new_keyword\n!0 = !{!\"clang version 24.1.0\"}\n");
    for (file, version) in [("new.bc", "23.1."), ("new.ll", "24.1.0")] {
        scratch
            .kerf(&format!("opt {file} -S"))
            .exits(2)
            .says(&format!("by LLVM {version}"))
            .says("kerf's LLVM 22.1.");
    }
}
