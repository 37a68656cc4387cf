//! `kerf cc`, `kerf c++` and `kerf fc` as compilers. The programs print 1 only if `reduce` reached their sum.

use crate::support::Scratch;

fn sources() -> Scratch {
    Scratch::with(&["cc/main.c", "cc/total.c", "cc/main.cpp", "cc/main.f90"])
}

/// Asserts that `script` leaves an `a.out` with an exact sum.
#[track_caller]
fn builds_exactly(script: &str) -> Scratch {
    let scratch = sources();
    assert_eq!(scratch.shell(&format!("set -e; {script}; ./a.out")).succeeds().stdout, "1\n", "{script}");
    scratch
}

#[test]
fn with_no_pass_the_code_is_the_compilers() {
    let scratch = sources();
    for (command, compiler, arguments) in [
        ("cc", "clang-22", "-O2 -g -c total.c"),
        ("cc", "clang-22", "-O1 -Ishim main.c total.c"),
        ("c++ -passes=", "clang++-22", "-Os -S main.cpp"),
        ("fc", "flang-22", "-O2 -c main.f90"),
    ] {
        let script = format!("kerf {command} {arguments} -o ours && {compiler} {arguments} -o theirs");
        scratch.shell(&format!("mkdir -p shim; touch shim/kerf.h; {script} && cmp ours theirs")).succeeds();
    }
}

#[test]
fn stages_generate_the_compilers_code() {
    let flags =
        "-O2 -fPIC -ffunction-sections -fstack-protector-all -march=x86-64-v3 --target=x86_64-linux-gnu -c";
    let listing = "llvm-objdump-22 -dr a.o";
    let scratch = sources();
    let theirs = scratch.shell(&format!("clang-22 {flags} total.c -o a.o && {listing}"));
    let ours = scratch.shell(&format!("kerf cc -passes=verify {flags} total.c -o a.o && {listing}"));
    assert_eq!(ours.succeeds().stdout, theirs.succeeds().stdout);
    assert!(!scratch.shell("llvm-readelf-22 -S a.o").prints(".kerf").stdout.contains(".debug"));
}

#[test]
fn the_same_command_gives_the_same_bytes() {
    for command in ["cc -g -fsanitize=address -c main.c", "cc -S -emit-llvm total.c", "fc -O2 -c main.f90"] {
        let compile = format!("kerf {command} -passes=reduce -o");
        sources()
            .shell(&format!("{compile} out && mv out first && {compile} out && cmp first out"))
            .succeeds();
    }
}

#[test]
fn each_language_and_name() {
    builds_exactly("kerf-cc -passes=reduce main.c total.c");
    builds_exactly("kerf-c++ -O2 main.cpp --passes reduce");
    builds_exactly("ln -s \"$0\" kerf-cc; ./kerf-cc -O3 -ffast-math -passes=reduce main.c total.c");
    builds_exactly("kerf-fc -passes=reduce -O0 -g main.f90; test -f totals.mod");
    builds_exactly("kerf fc -passes=reduce -O3 -c main.f90; kerf fc main.o");
}

#[test]
fn a_link_with_no_passes_gets_the_runtime() {
    let objects = "kerf cc -passes=reduce -O2 -fPIC -c main.c total.c";
    builds_exactly(&format!("{objects}; ar rcs libtotal.a total.o; kerf cc main.o -L. -ltotal -static"));
    builds_exactly(&format!("{objects}; kerf cc -r main.o total.o -o both.o; kerf cc -fuse-ld=lld both.o"));
    builds_exactly(&format!(
        "{objects}; kerf cc -shared -Wl,-z,defs total.o -o t.so; clang-22 main.o ./t.so"
    ));
}

#[test]
fn every_way_through_the_driver() {
    for script in [
        "kerf cc -passes=reduce -O2 -S total.c; kerf cc main.c total.s",
        "kerf cc -passes=reduce -O2 -emit-llvm -S total.c; kerf cc main.c total.ll",
        "kerf cc -passes=reduce -E total.c -o total.i; kerf cc -passes=reduce main.c total.i",
        "kerf cc -passes=reduce -x c - -c -o - <total.c >t.o; kerf cc main.c t.o",
        "kerf cc -passes=reduce -O2 -save-temps main.c total.c; test -f total.s",
        "kerf cc -passes=reduce -O2 -fno-integrated-as -pipe -- main.c total.c",
        "kerf cc -passes=reduce -g -gsplit-dwarf -c total.c -MJ entry; test -s total.dwo -a -s entry; kerf cc main.c total.o",
        "kerf cc -passes=reduce -O2 -flto main.c total.c",
        "kerf cc -passes=reduce -O2 -flto=thin -c main.c total.c; kerf cc -flto=thin -fuse-ld=lld main.o total.o",
    ] {
        builds_exactly(script);
    }
}

#[test]
fn response_files_and_odd_names() {
    let scratch = sources();
    scratch.write("outer", "\u{feff}@inner\r\n-o a\\ \\$b\r\n");
    scratch.write(
        "inner",
        format!("'-passes=reduce<mode=exact>' main.c \"t \\\"1\\\".c\" {}", "-DPAD ".repeat(20_000)),
    );
    scratch.write("itself", "@itself");
    let script = "mv total.c 't \"1\".c'; kerf cc @outer && './a $b'";
    assert_eq!(scratch.shell(script).succeeds().stdout, "1\n");
    scratch.kerf("cc @itself").exits(2).says("includes itself");
    scratch.kerf("cc -passes=reduce @missing").exits(1).says("@missing");
}

#[test]
fn cross_compiles() {
    let target = "--target=riscv64-linux-gnu -static -fuse-ld=lld";
    let script = format!("kerf cc -passes=reduce -O2 {target} main.c total.c && qemu-riscv64 a.out");
    let scratch = sources();
    assert_eq!(scratch.shell(&script).succeeds().stdout, "1\n");
    scratch.kerf("cc -passes=idem -O2 --target=thumbv7m-none-eabi -c total.c").succeeds();
    scratch
        .kerf("analyze audit total.o -passes=idem")
        .succeeds()
        .prints("Every function was built with idem");
}

#[test]
fn dependency_files_name_the_machine() {
    let scratch = sources();
    scratch.write("my core.toml", "format = 1\nbase = \"native\"\n");
    scratch.shell("kerf cc -passes=reduce --machine 'my core.toml' -MMD -MP -c total.c -o t.o").succeeds();
    assert_eq!(scratch.read("t.d"), "t.o: my\\ core.toml total.c\nmy\\ core.toml:\n");
    assert_eq!(
        scratch.kerf("cc -passes=idem --machine=mcu -MM main.c").succeeds().stdout,
        "main.o: main.c\n"
    );
}

#[test]
fn sanitizers_keep_their_meaning() {
    for passes in ["reduce", "instcombine"] {
        let script = format!("kerf cc -passes={passes} -O1 -fsanitize=address,undefined main.c total.c");
        sources()
            .shell(&format!("{script} && ./a.out && ./a.out over"))
            .exits(1)
            .says("stack-buffer-overflow");
    }
    builds_exactly("kerf cc -passes=reduce -O1 -fsanitize=memory main.c total.c");
}

#[test]
fn coverage_and_profiles_keep_their_meaning() {
    let build = "kerf cc -passes=reduce -O2 main.c total.c";
    let merge = "llvm-profdata-22 merge *.profraw -o p.profdata";
    let gcov = builds_exactly(&format!("{build} --coverage"));
    gcov.shell("llvm-cov-22 gcov -t *total.gcda")
        .succeeds()
        .prints("1:    2:double total")
        .prints("#####:    9:");

    let mapped = builds_exactly(&format!("{build} -fprofile-instr-generate -fcoverage-mapping"));
    mapped.shell(&format!("{merge}; llvm-cov-22 show a.out -instr-profile p.profdata")).prints("5|      3|");

    let guided = builds_exactly(&format!("{build} -fprofile-generate"));
    let script = format!("{merge}; {build} -Werror -fprofile-use=p.profdata -S -emit-llvm; cat total.ll");
    guided.shell(&script).succeeds().prints("\"function_entry_count\", i64 1}");
}

#[test]
fn vectoriser_flags_keep_their_meaning() {
    let scratch = sources();
    let vectorises = |flags: &str| {
        let finished =
            scratch.kerf(&format!("cc -passes=reduce -O2 -Rpass=loop-vectorize -c total.c {flags}"));
        finished.succeeds().stderr.contains("total.c:10:5: vectorized loop")
    };
    assert!(vectorises("") && vectorises("--machine mcu -fvectorize"));
    assert!(!vectorises("-fno-vectorize") && !vectorises("--machine mcu"));
}

#[test]
fn remarks_have_lines_without_debug_information() {
    let scratch = sources();
    scratch
        .kerf("cc -passes=reduce -pass-remarks=reduce -c main.c total.c --report r.json")
        .succeeds()
        .says("total.c:");
    let remark = &scratch.json("r.json")["remarks"][0];
    assert_eq!((&remark["name"], &remark["function"]), (&"Rewritten".into(), &"total".into()));
    scratch.kerf("fc -passes=reduce -pass-remarks=reduce -c main.f90").succeeds().says("main.f90:6:");
}

#[test]
fn failures() {
    let scratch = sources();
    scratch.write("bad.c", "int f(void) { return g; }");
    scratch.kerf("cc -passes=reduce -c bad.c total.c").exits(1).says("undeclared identifier");
    assert!(scratch.path("total.o").exists() && !scratch.path("bad.o").exists());
    let unlinked = scratch.kerf("cc -passes=reduce bad.c main.c");
    assert!(!unlinked.exits(1).stderr.contains("undefined reference"));
    scratch.kerf("cc -passes=reduce main.c").exits(1).says("total");
    scratch.kerf("cc -passes=reduce -c total.c -fno-such-flag").exits(1).says("unknown argument");
    scratch.kerf("cc -passes=redcue -c total.c").exits(2).says("did you mean 'reduce'");
    scratch.kerf("cc -passes=idem -flto -c total.c").exits(2).says("-flto cannot be used with 'idem'");
    scratch.kerf("cc -passes=reduce -c total.c --report total.c").exits(2).says("will not replace");
    scratch.kerf("cc -passes=reduce -fopenmp=libgomp -c total.c").succeeds().says("ignores OpenMP");
}

#[test]
fn answers_questions_as_the_compiler() {
    let scratch = sources();
    for question in ["--version", "-dumpmachine", "-print-file-name=crt1.o", "-v"] {
        let (ours, theirs) = (
            scratch.kerf(&format!("cc -passes=reduce {question}")),
            scratch.run("clang-22", [question], b""),
        );
        assert_eq!((&ours.succeeds().stdout, &ours.stderr), (&theirs.stdout, &theirs.stderr));
    }
}
