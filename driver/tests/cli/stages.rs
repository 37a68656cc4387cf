//! `stages`: training, the stream graph, the check, and pipelined programs against their sequential builds.

use crate::support::{Scratch, assert_snapshot};

/// `alike COMMAND` runs a command on the sequential build and on each of `$builds`, with `run` as the program.
const HELPERS: &str = r#"
    set -e; exec < /dev/null; export KERF_PIPELINE_LOG=log; header=$(kerf runtime --cflags)
    seq 300 | sed 's/$/ and words/; s/^7/99999999999999999999/' > large; head -12 large > small
    run() { timeout 60 ./$build "$@" || echo "status $?"; }
    alike() {
        build=sequential; eval "$1" > expected
        for build in $builds; do for workers in 1 2 5; do
            KERF_THREADS=$workers eval "$1" | diff - expected >&2 || { echo "$1: $build on $workers" >&2; exit 1; }
        done; done
    }
"#;

fn script(files: &[&str], script: &str) -> Scratch {
    let files: Vec<_> = files.iter().map(|file| format!("streams/{file}")).collect();
    let scratch = Scratch::with(&Vec::from_iter(files.iter().map(String::as_str)));
    scratch.shell(&format!("{HELPERS}\n{script}")).succeeds();
    scratch
}

/// The remarks of a report, but for assumptions, which its stream graph has.
fn remarks(scratch: &Scratch, report: &str) -> String {
    let report = scratch.json(report);
    let remarks =
        report["remarks"].as_array().unwrap().iter().filter(|remark| remark["name"] != "Assumption");
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    remarks
        .map(|remark| {
            format!(
                "{}: {}: {}\n",
                text(&remark["function"]),
                text(&remark["name"]),
                text(&remark["message"])
            )
        })
        .collect()
}

/// Each function with a `Pipelined` remark has really started its pipeline.
fn assert_all_ran(scratch: &Scratch, report: &str) {
    let log = scratch.read("log");
    for (function, _) in remarks(scratch, report).lines().filter_map(|line| line.split_once(": Pipelined")) {
        assert!(log.contains(&format!(" in {function}\n")), "{function} did not run");
    }
}

#[test]
fn trained_loops_of_many_shapes_keep_their_output_at_other_levels() {
    let scratch = script(
        &["shapes.c"],
        "clang-22 $header shapes.c -o sequential
         kerf profile shapes.c --flows flows -- 30 1 < small > /dev/null || true
         kerf cc -O0 -g -passes=stages:force:flows=flows shapes.c -o unoptimised
         kerf cc -O2 -passes=stages:force:flows=flows shapes.c -o optimised --report report.json
         builds='unoptimised optimised'
         for rounds in 0 1 2 3 17 300; do alike \"head -$rounds large | run $rounds 7\"; done",
    );
    assert_all_ran(&scratch, "report.json");
    assert_snapshot("stages-trained-remarks", &remarks(&scratch, "report.json"));
}

#[test]
fn proved_loops_of_many_shapes_keep_their_output() {
    let scratch = script(
        &["shapes.c"],
        "clang-22 -O2 $header shapes.c -o sequential
         kerf cc -O1 -passes=stages:force --whole-program shapes.c -o proved --report report.json
         builds=proved
         for rounds in 0 1 2 3 17 300; do alike \"head -$rounds large | run $rounds 7\"; done",
    );
    assert_all_ran(&scratch, "report.json");
    assert_snapshot("stages-proved-remarks", &remarks(&scratch, "report.json"));
}

#[test]
fn every_byte_that_a_library_writes_is_kept() {
    let scratch = script(
        &["writers.c"],
        r#"endings() {
             for end in '' x 'a b c d e f' 'a\0b\0\n' '\0' '\n\n' '%039d' '%038d\n' 'zebra\n'; do
                 printf "$end" > alone; cat large alone > last; alike 'run < alone; run < last'
             done
         }
         clang-22 $header writers.c -o sequential
         kerf cc -O1 -passes=stages:force --whole-program writers.c -o proved --report proved.json
         builds=proved; endings
         clang-22 $header -DTRAINED writers.c -o sequential
         kerf profile -DTRAINED writers.c --flows flows < small > /dev/null
         kerf cc -O2 -DTRAINED -passes=stages:force:flows=flows writers.c -o trained --report trained.json
         builds=trained; endings"#,
    );
    let pipelined = |report, how: &str| {
        let all = remarks(&scratch, report);
        let found =
            all.lines().filter(|line| line.contains(how)).filter_map(|line| line.split_once(": Pipelined"));
        found.map(|parts| parts.0).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(pipelined("trained.json", "replicated"), "items lines texts words");
    assert_eq!(pipelined("proved.json", "versions of"), "items lines texts");
    assert_all_ran(&scratch, "trained.json");
}

#[test]
fn messages_name_the_users_own_code() {
    let scratch = script(&[], "");
    let source = |declarations: &str, [middle, last]: [&str; 2]| {
        format!(
            "#include <kerf.h>\n#include <stdarg.h>\n#include <stdio.h>\n#include <string.h>\n\
             char line[32]; {declarations}\nint main(void) {{ while (fgets(line, 32, stdin)) {{\n\
             KERF_PARALLEL_STAGE(); size_t n = strlen(line); {middle}\nKERF_STAGE(); {last}\n}} }}"
        )
    };
    let train = "rm -f flows; kerf profile a.c --flows flows < small > /dev/null";
    let say = "void say(char *f, ...) { va_list a; va_start(a, f); vprintf(f, a); va_end(a); }";
    for (declarations, stages, message) in [
        (
            "int atoi(const char *), (*volatile parse)(const char *) = atoi;",
            ["n += parse(line);", "putchar(n);"],
            "the call through a pointer at a.c:7:54 hands it",
        ),
        (say, [r#"say("%s", line);"#, ""], "printf at a.c:5:"),
        (
            "",
            ["char own[n]; n = *(char *)memcpy(own, line, n);", "putchar(n);"],
            "variable-length array declared at a.c:7:",
        ),
    ] {
        scratch.write("a.c", source(declarations, stages));
        scratch.shell(&format!("{train}; kerf analyze stream a.c --flows flows")).succeeds().says(message);
    }
    // Two stages read a block that only a longer input makes the loop keep.
    scratch.write(
        "a.c",
        "#include <kerf.h>\n#include <stdio.h>\n#include <string.h>\nchar line[64], *kept; int main(void) {\n\
         while (fgets(line, 64, stdin)) { kept = kept ? strcpy(kept, line) : line[20] ? strdup(line) : 0;\n\
         char *own = kept; KERF_PARALLEL_STAGE(); int n = own ? strlen(own) : 0;\n\
         KERF_STAGE(); printf(\"%d %s\", n, own ? own : \"\"); } }",
    );
    scratch
        .shell("rm flows; seq 9 | kerf profile a.c --flows flows; printf '%030d\\n' 1 2 3 | kerf sim -q a.c --check-flows flows")
        .exits(125)
        .says("anti dependence from the call of strlen at a.c:6:56 in stage 1")
        .says("anti dependence from the call of printf at a.c:7:15 in stage 2");

    scratch.write(
        "b.cpp",
        "#include <kerf.h>\n#include <iostream>\nint main() { for (int n; std::cin >> n;) {\n\
         KERF_STAGE(); int m = n; KERF_STAGE(); std::cout << m; } }",
    );
    scratch
        .shell("seq 9 | kerf profile b.cpp --flows b.flows > /dev/null; kerf analyze stream b.cpp --flows b.flows")
        .says("call of std::ostream::operator<< at b.cpp:4:")
        .says("std::cin.tie(nullptr)");
}

#[test]
fn containers_virtual_calls_and_an_untrained_exception() {
    let scratch = script(
        &["classes.cpp"],
        "clang++-22 $header classes.cpp -o sequential
         kerf profile classes.cpp --flows flows -- 8 -1 > /dev/null
         kerf c++ -O1 -passes=stages:force:flows=flows classes.cpp -o trained --report report.json
         builds=trained
         for arguments in '0 -1' '1 0' '300 -1' '300 150'; do alike \"run $arguments\"; done",
    );
    assert_all_ran(&scratch, "report.json");
    assert_snapshot("stages-classes-remarks", &remarks(&scratch, "report.json"));
}

#[test]
fn only_what_can_reach_a_buffer_tests_its_addresses() {
    let scratch = script(
        &["members.c"],
        "clang-22 $header members.c -o sequential; kerf profile members.c --flows flows < small > /dev/null
         kerf cc -O2 --machine cluster16 -passes=stages:force:flows=flows members.c -o pipelined
         builds=pipelined; alike 'run < large'
         kerf sim -q members.c -passes=stages:force:flows=flows --report report.json < large | diff - expected",
    );
    let flows = scratch.json("flows");
    let keys = flows["loops"][0]["buffers"][0]["redirected"].as_array().unwrap();
    let names: Vec<_> = keys.iter().map(|key| key.as_str().unwrap().split(':').next().unwrap()).collect();
    assert_eq!(names, ["from_bytes", "from_field", "from_halves", "from_tail", "from_union", "from_words"]);
}

#[test]
fn flows_do_not_outlive_what_their_proof_rests_on() {
    let scratch = script(&["supplied.c"], "kerf profile supplied.c --flows flows < small > /dev/null");
    let build = |flag: &str| scratch.kerf(&format!("cc -c -O1 -passes=stages:flows=flows supplied.c {flag}"));
    build("-DGREETING=2").succeeds();
    build("-DSET=line").exits(2).says("`set_up` has changed");
    build("-fno-strict-aliasing").exits(2).says("trained with strict aliasing");
    let check = "kerf sim -q supplied.c -DINITIAL=line --check-flows flows < small";
    scratch.shell(check).exits(125).says("may now touch @line");
}

#[test]
fn a_read_whose_result_is_unused_is_trained_too() {
    let scratch = script(&["supplied.c"], "kerf profile supplied.c --flows flows < small > /dev/null");
    scratch.kerf("analyze stream supplied.c --flows flows").succeeds().prints("to stage 1: @cursor");
}

#[test]
fn two_files_are_built_with_make() {
    script(
        &["two_files/Makefile", "two_files/main.c", "two_files/codec.c", "two_files/codec.h"],
        r#"clang-22 $header main.c codec.c -o sequential
         head -c 1200 large | kerf profile main.c codec.c --flows flows > /dev/null
         sed -i '1s/^/\n/' main.c codec.c
         make CC=kerf-cc CFLAGS='-O3 -MD -passes=stages:force:flows=flows'
         grep -q flows codec.d
         builds=program
         alike 'run < large; run < /dev/null; head -c 9 large | run; { cat large; printf "\377"; cat large; } | run'
         grep -q 'in main' log
         # Without the pass in the other file, the loop stays sequential.
         rm log; clang-22 -c codec.c; kerf cc main.o codec.o -o program
         alike 'run < large'; test ! -s log
         sed -i 's/run < 9/run < 8/' codec.c
         kerf cc -c -passes=stages:flows=flows codec.c 2>&1 | grep -q 'flows: it is stale: `run_at` has changed'"#,
    );
}

#[test]
fn an_untrained_path_is_caught_and_never_miscompiled_by_a_proof() {
    let scratch = script(
        &["untrained.c"],
        "seq 20 > usual; { seq 40; echo -5; seq 40; } > unusual
         kerf profile untrained.c --flows flows < usual > /dev/null
         clang-22 $header untrained.c -o sequential; kerf cc -O1 -passes=stages:force untrained.c -o proved
         builds=proved; alike 'run < unusual'",
    );
    let both_lines =
        "flow dependence from the store at untrained.c:15:26 in stage 2 to the load at untrained.c:13:32";
    scratch
        .shell("kerf sim -q untrained.c --check-flows flows < unusual")
        .exits(125)
        .says(both_lines)
        .prints("-5\n2\n");
    scratch.shell("kerf compare untrained.c -passes=stages:flows=flows < unusual").exits(1).says(both_lines);
    // A second run adds to the first, and the pipeline then keeps that dependence.
    scratch
        .shell("kerf profile untrained.c --flows flows < unusual && grep -q '\"runs\": 2' flows")
        .succeeds();
    let compare = "(seq 9; cat unusual unusual) | kerf compare untrained.c -passes=stages:force:flows=flows --set cores=3";
    scratch.shell(compare).succeeds().says("stages 1 and 2 run as one");
}

#[test]
fn the_stream_graph_the_ir_and_a_second_run() {
    let scratch = script(
        &["untrained.c", "radio.c", "radio.flows"],
        "kerf analyze stream radio.c --flows radio.flows -o trained.txt
         kerf analyze stream untrained.c -o proved.txt
         clang-22 -O2 $header -S -emit-llvm untrained.c -o - | grep -v '^target\\|^!llvm.ident' > program.ll
         seq 20 | kerf profile program.ll --flows flows > /dev/null
         kerf analyze stream program.ll --flows flows -o graph.svg; grep -q '<svg.*\\|@line' graph.svg
         kerf opt -S --whole-program -passes='stages<flows=flows>' program.ll -o once.ll
         kerf opt -S --whole-program -passes='verify,stages<flows=flows>' once.ll -o twice.ll
         code() { sed 's/ *; preds.*//; /^[;!]/d' $1; }; diff <(code once.ll) <(code twice.ll) >&2
         sed -n '/^define.*stage[0-9]/,/^}/p' once.ll > stages.ll",
    );
    assert_snapshot("stages-graphs", &(scratch.read("trained.txt") + &scratch.read("proved.txt")));
    assert_snapshot("stages-ir", &scratch.read("stages.ll"));
}

#[test]
fn a_marker_that_cannot_work_is_an_error_with_its_line() {
    let scratch = Scratch::new();
    for (body, cause) in [
        ("f();\nKERF_STAGE();", "KERF_STAGE() is not in the body of a loop"),
        (
            "while (f()) { KERF_STAGE(); while (f()) {\nKERF_PARALLEL_STAGE(); } }",
            "KERF_PARALLEL_STAGE() is in an inner loop",
        ),
        ("while (f()) { if (f()) {\nKERF_STAGE(); }\nKERF_STAGE(); }", "KERF_STAGE() is under a condition"),
        (
            "while (f()) { KERF_STAGE(); if (f()) {\nKERF_STAGE(); }\nf(); }",
            "KERF_STAGE() is under a condition",
        ),
    ] {
        scratch.write("a.c", format!("#include <kerf.h>\nint f(void); int main(void) {{ {body} }}"));
        scratch.kerf("cc -c -passes=stages a.c").exits(2).says("a.c:3:1: in main: ").says(cause);
    }
}

#[test]
fn bad_flows_are_refused_and_left_whole() {
    let scratch = script(
        &["untrained.c"],
        "clang-22 $header -c -emit-llvm untrained.c -o a.bc; seq 9 | kerf profile a.bc --flows good > /dev/null",
    );
    let good = scratch.read("good");
    scratch.write("a b", format!("\u{feff}{}", good.replace('\n', "\r\n")));
    scratch
        .shell("kerf opt a.bc '-passes=stages<flows=a b>' -o b.bc -pass-remarks=stages")
        .succeeds()
        .says("pipelined in 3");
    for (bad, cause) in [
        (good[..good.len() / 2].to_owned(), "it is not a flows file: EOF"),
        (good.replace("\"format\": 1", "\"format\": 2"), "it has format 2"),
        (good.replace("\"nested\"", "\"nseted\""), "unknown field `nseted`"),
        (good.replace("\"stage\": 1", "\"stage\": 3"), "has no stage 3"),
        (good.replace("\"function\": \"main", "\"function\": \"mian"), "the unknown function `mian:"),
        (good.replace("main:", "main:0"), "it is stale: `main` has changed"),
        (good.replace("main:", "main:1"), "`--before=reduce,stages`"),
        (good.replace("\"bytes\": 32", "\"bytes\": 33"), "it is stale: the size of `line` has changed"),
    ] {
        scratch.write("bad", &bad);
        scratch
            .kerf("opt a.bc -passes=stages:flows=bad -o b.bc")
            .exits(2)
            .says("cannot use bad: ")
            .says(cause);
        scratch.kerf("profile a.bc --flows bad").exits(2).says(cause);
        assert_eq!(scratch.read("bad"), bad);
    }
    scratch.shell("seq 9 | kerf profile a.bc --flows good --max-cycles 100").exits(1).says("the run failed");
    scratch
        .kerf("opt a.bc -passes=stages:flows=good -o b.bc --report good")
        .exits(2)
        .says("will not replace the input");
    assert_eq!(scratch.read("good"), good);
}
