//! Output files appear whole or not at all, and replace nothing precious.

use crate::opt::with_sum;
use crate::support::Scratch;

#[test]
fn an_unwritable_output_is_refused_before_the_input_is_read() {
    let scratch = with_sum();
    scratch.shell("mkdir folder; ln -s loop loop").succeeds();
    for (output, cause) in [
        ("-o absent/out", "No such file"),
        ("-o folder", "it is a directory"),
        ("-o new/", "it names a directory"),
        ("-o sum.ll/out", "Not a directory"),
        ("-o loop", "symbolic links"),
        ("-o /proc/new", "no file can be created"),
        ("--report absent/out", "No such file"),
        ("-pass-remarks-output=absent/out", "No such file"),
    ] {
        scratch.kerf(&format!("opt absent.ll {output}")).exits(2).says("cannot write").says(cause);
    }
}

#[test]
fn a_write_that_fails_leaves_the_old_file_and_no_litter() {
    let scratch = with_sum();
    scratch.write("out", "; ModuleID");
    let before = scratch.shell("ls -A").stdout;
    scratch
        .shell("trap '' XFSZ; ulimit -f 1; kerf opt -S sum.ll -o out")
        .exits(2)
        .says("cannot write out: File too large");
    assert_eq!((scratch.read("out"), scratch.shell("ls -A").stdout), ("; ModuleID".to_owned(), before));
    scratch.kerf("opt sum.ll -o /dev/full").exits(2).says("No space left");
    scratch.shell("kerf opt sum.ll > /dev/full").exits(2).says("cannot write standard output");
}

#[test]
fn links_permissions_and_pipes_are_respected() {
    let scratch = with_sum();
    for (script, expected) in [
        (
            "touch a; chmod 751 a; ln -s a to-a; opt to-a; stat -c '%a %F' a to-a; head -1 a",
            "751 regular file\n777 symbolic link\n; Mod",
        ),
        ("mkdir d; ln -s b d/to-b; opt d/to-b; head -1 d/b", "; Mod"),
        ("umask 027; opt c; stat -c %a c", "640"),
        ("mkfifo pipe; opt pipe & cat pipe; test -p pipe", "; Mod"),
        ("opt >(cat)", "; Mod"),
        ("{ echo first; opt /dev/stdout; } > log; cat log", "first\n; Mod"),
        ("opt sum.ll; cat sum.ll", "; ModuleID = 'sum.ll'"),
    ] {
        scratch
            .shell(&format!("set -e; opt() {{ kerf opt -S sum.ll -o \"$1\"; }}; {script}"))
            .succeeds()
            .prints(expected);
    }
}

#[test]
fn a_report_never_replaces_an_input_or_a_source() {
    let scratch = with_sum();
    scratch.shell("cp sum.ll in; ln -s in soft; ln in hard; ln -s sum.c c").succeeds();
    let before = scratch.shell("cksum *").stdout;
    for (arguments, cause) in [
        ("in --report in", "the input in"),
        ("in --report soft", "the input soft"),
        ("in --report hard", "the input hard"),
        ("--report in < in", "the input in"),
        ("in -pass-remarks-output=./in", "the input ./in"),
        ("in --report sum.ll", "the IR file sum.ll"),
        ("in --report sum.c", "the source file sum.c"),
        ("in --report c", "the source file c"),
        ("in -o sum.c", "the source file sum.c"),
        ("in -o out --report ./out", "two outputs"),
        ("in --report -", "two outputs would both be written to standard output"),
    ] {
        scratch.shell(&format!("kerf opt {arguments}")).exits(2).says(cause);
    }
    assert_eq!(scratch.shell("cksum *").stdout, before);
}

#[test]
fn bitcode_goes_to_a_terminal_only_by_force() {
    let scratch = with_sum();
    let on_terminal =
        |options| scratch.shell(&format!("script -qec \"'$0' opt sum.ll {options}\" /dev/null"));
    on_terminal("").exits(2).prints("will not write bitcode to a terminal");
    on_terminal("-f").succeeds().prints("BC");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let scratch = with_sum();
    scratch.write("long.ll", (0..20_000).map(|n| format!("@g{n} = global i32 0\n")).collect::<String>());
    assert_eq!(scratch.shell("kerf opt -S long.ll | head -1").succeeds().stderr, "");
}

#[test]
fn ir_replaces_neither_the_machine_nor_the_data() {
    let scratch = with_sum();
    scratch.write("m.toml", "format = 1\nbase = 'mcu'\n");
    for line in [
        "opt sum.ll --machine m.toml -o m.toml",
        "analyze cfg sum.ll --machine m.toml -o m.toml",
        "profile sum.ll --machine m.toml -o m.toml",
        "profile sum.ll -o m.toml -- m.toml",
    ] {
        scratch.kerf(line).exits(2).says("will not replace the input m.toml");
    }
}

#[test]
fn a_report_replaces_only_its_like() {
    let scratch = with_sum();
    scratch.write("p.ll", "define i32 @main() { ret i32 0 }");
    scratch.write("c.toml", "version = 1\n[[module]]\nname = 'm'\ninputs = 'p.ll'\npasses = 'idem'");
    scratch.write("out", "X(an included table)");
    for command in [
        "sim p.ll --report",
        "sim p.ll --trace",
        "opt p.ll -disable-output --html",
        "opt p.ll -disable-output -passes=idem -pass-remarks-output",
        "check c.toml --junit",
        "check c.toml --markdown",
    ] {
        let (before, line) = (scratch.read("out"), format!("{command} out"));
        scratch.kerf(&line).says("will not replace out, which is not an earlier");
        assert_eq!(scratch.read("out"), before);
        scratch.shell(&format!(": > out; kerf {line} && test -s out && kerf {line}")).succeeds();
    }
    scratch.kerf("cc -passes=idem -c sum.c -o sum.o --html sum.o").exits(2).says("will not replace sum.o");
    scratch.shell("llvm-nm-22 sum.o").succeeds();
}

#[test]
fn no_output_replaces_what_a_source_may_include() {
    let scratch = Scratch::new();
    scratch.write("p.ll", "define i32 @main() { ret i32 0 }");
    for included in ["1, 2, 3\n", "function f(x)\n  f = x\nend\n", "; define a macro\n%define A 1\n", "[]"] {
        scratch.write("table", included);
        for command in ["opt p.ll", "profile p.ll", "analyze cfg p.ll"] {
            scratch
                .kerf(&format!("{command} -o table"))
                .exits(2)
                .says("will not replace table, which is not");
        }
        scratch.kerf("profile p.ll --flows table").exits(2);
        assert_eq!(scratch.read("table"), included);
    }
}

#[test]
fn ir_and_analyses_replace_their_like() {
    let scratch = Scratch::new();
    let body = "(ptr %p) { br label %l\nl: store i8 0, ptr %p\n br label %l }";
    scratch.write("code", format!("\u{feff}; in place\r\n\r\ndefine void @_ZN12_GLOBAL__N_11fEPc{body}"));
    scratch.write("graph.json", r#"{"operations": [{"class": "alu"}]}"#);
    let script = "set -e; echo stale > old.ll; kerf opt code -o old.ll
        for flag in -f -S -S; do kerf opt code $flag -o code; done
        for view in cfg 'deps --loop %l' stream pipeline 'loops --format json' 'cfg --format dot' 'cfg --format svg'
        do kerf analyze $view code -o out; done
        kerf analyze schedule graph.json -o out; kerf analyze audit /bin/sh -o out; kerf analyze cfg code -o out";
    scratch.shell(script).succeeds();
}

#[test]
fn a_pipe_is_found_where_it_was_named() {
    let scratch = Scratch::new();
    let script = "set -e; mkdir d; echo mine > d/null; ln -s /dev/null null; echo 'define void @f() { ret void }' > d/p.ll
        printf \"version = 1\n[[module]]\nname = 'm'\ninputs = 'p.ll'\npasses = 'idem'\" > d/c.toml
        kerf check d/c.toml --junit null";
    scratch.shell(script).succeeds();
    assert_eq!(scratch.read("d/null"), "mine\n");
}
