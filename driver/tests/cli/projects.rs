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
    kerf("profile build app/main.c").exits(2).says("unused.c.o: has constructors");
    assert_eq!(kerf("sim -q build/compile_commands.json --with app --only-needed").succeeds().stdout, APP);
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

/// Writes sources, and a database that compiles them with `commands`, each of which ends with its source.
fn database(sources: &[(&str, &str)], commands: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    sources.iter().for_each(|(name, text)| scratch.write(name, text));
    let entry = |line: &&str| json!({ "directory": ".", "file": line.rsplit(' ').next(), "command": line });
    scratch.write("compile_commands.json", json!(Vec::from_iter(commands.iter().map(entry))).to_string());
    scratch
}

#[test]
fn what_a_database_cannot_decide_is_left_to_the_user() {
    let main = "int lib(void);\n__attribute__((weak)) int hook(void) { return 10; }\n\
                __attribute__((weak)) int extra(void);\nint main(void) { return lib() + hook() + (extra ? extra() : 0); }";
    let scratch = database(
        &[
            ("m.c", main),
            ("lib.c", "int lib(void) { return V; }"),
            ("hook.c", "int hook(void) { return 20; }\nint extra(void) { return 40; }"),
        ],
        &[
            "cc -DV=1 -o small.dir/lib.o -c lib.c",
            "cc -DV=2 -o big.dir/lib.o -c lib.c",
            "cc -o hooks.dir/hook.o -c hook.c",
            "cc -o app.dir/m.o -c m.c",
        ],
    );
    for (options, status, message) in [
        ("", 125, "lib.c, target big, output /"),
        ("lib.c hook.c", 125, "in several ways"),
        ("--with big", 125, "hook.o: defines the weak symbol 'hook'"),
        ("--with big --with small", 125, "in several ways"),
        ("--with smal", 125, "the nearest is 'small'"),
        ("--with big --with hooks", 62, ""),
        ("--with small.dir/lib.o lib.c --only-needed", 11, ""),
    ] {
        scratch.kerf(&format!("sim -q . {options}")).exits(status).says(message);
    }

    let scratch = database(&[("m.c", "int main(void) { return V; }")], &["cc -DV=1 m.c", "cc -DV=2 m.c"]);
    scratch.kerf("sim -q . m.c").exits(125).says("output entry-2");
    scratch.kerf("sim -q . --with entry-2").exits(2);
}

#[test]
fn an_entry_that_does_not_compile_fails_only_if_it_is_needed() {
    let sources = [
        ("a.c", "int main(void) { return 3; }"),
        ("b.c", "int helper(void);\nint main(void) { return helper(); }"),
        ("t.c", "#include <absent.h>\nint helper(void) { return 0; }"),
    ];
    let scratch = database(&sources, &["cc -c a.c", "cc -c b.c", "cc -c t.c"]);
    scratch.kerf("sim -q . a.c").exits(3).says("t.c, which is left out").says("absent.h");
    for needing in ["b.c", "a.c t.c"] {
        scratch.kerf(&format!("sim -q . {needing}")).exits(125).says("error: clang-22 could not compile");
    }
}

#[test]
fn an_entry_is_read_past_launchers_and_into_response_files() {
    let sources = [
        ("m.c", "#include <v.h>\nint main(void) { return V; }"),
        ("v.h", ""),
        ("f", "-o m.o -MD -MF m.d -DV=4 -I."),
    ];
    for line in [
        "cc @f -c m.c",
        "env -u B A=/1 CPATH=. ccache cc -DV=4 -c m.c",
        "kerf-cc -passes idem --html h -DV=4 -I. m.c",
    ] {
        let scratch = database(&sources, &[line]);
        assert_eq!(scratch.kerf("sim -q .").exits(4).stderr, "");
        assert_eq!(scratch.shell("ls").stdout, "compile_commands.json\nf\nm.c\nv.h\n");
    }
}

#[test]
fn archives_give_the_members_that_a_linker_would_take() {
    let scratch = project();
    let build = r#"set -e; mv mön*/* .; cc() { clang-22 -O1 -c -Ilib '-DUNIT="m"' "$@"; }
        cc -flto=thin lib/*.c; cc -flto -ffat-lto-objects app/*.c; cc tests/describe.c -o plain.o
        llvm-ar-22 rc lib.a unused.o area.o describe.o; llvm-ar-22 rc plain.a plain.o
        llvm-ar-22 rcT lib/thin.a unused.o main.o area.o describe.o plain.o; head -c 3000 lib.a > cut.a
        cp lib.a libshapes.a"#;
    scratch.shell(build).succeeds();
    for inputs in [
        "main.o lib.a",
        "lib.a main.o",
        "lib/thin.a",
        "main.o -L. -lshapes",
        "main.o -Llib -l:thin.a -l:libm.so.6",
    ] {
        assert_eq!(scratch.kerf(&format!("sim -q {inputs}")).succeeds().stdout, "app: 9 m\n", "{inputs}");
    }
    scratch
        .kerf("compare lib/thin.a -passes=idem")
        .succeeds()
        .says("no bitcode are left out (1, such as ../plain.o)");
    scratch.kerf("profile main.o lib.a -o lib.a").exits(2).says("will not replace the input lib.a");
    scratch.kerf("analyze cfg lib.a").succeeds().prints("announce");
    scratch.kerf("profile main.o plain.a").exits(2).says("an archive of machine code");
    scratch.kerf("sim main.o lib.a -l:absent.a").exits(125).says("cannot find the library absent.a");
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

#[test]
fn a_precompiled_header_is_read_as_its_source() {
    let scratch = Scratch::new();
    scratch.kerf("sim .").exits(125).says("a directory with no compile_commands.json");
    scratch.write("all.h", "#define STATUS 7\n");
    scratch.write("m.c", "int main(void) { return STATUS; }");
    for flags in
        ["-Xclang -include-pch -Xclang all.h.pch -Xclang -include -Xclang all.h", "-include-pch all.h.pch"]
    {
        let entry =
            serde_json::json!([{ "directory": ".", "file": "m.c", "command": format!("cc {flags} -c m.c") }]);
        scratch.write("compile_commands.json", entry.to_string());
        scratch.kerf("sim . -q").exits(7);
    }
}
