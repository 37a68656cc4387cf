//! Ctrl-C, a kill and a full disk leave earlier outputs whole, and neither a process nor a temporary file.

use crate::support::Scratch;

/// Each command, with one of the [`EARLIER`] files among its outputs.
const COMMANDS: [&str; 9] = [
    "opt IN -o ir.ll",
    "sim IN --report out",
    "compare IN -passes=idem --report out",
    "profile IN -o ir.ll",
    "analyze cfg IN -o cfg",
    "sweep IN -o . -j1",
    "check c.toml --report out",
    "cc -c IN -passes=idem -o out",
    "cc -c IN -fno-integrated-cc1 -o out",
];

/// Makes files that pass for earlier outputs, since kerf replaces nothing else.
const EARLIER: &str =
    r#"echo '{"schema":1,"kerf":0}' > out; echo program,passes, > runs.csv; echo no loops | tee ir.ll > cfg"#;

fn scratch(input: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "c.toml",
        format!("version = 1\n[[comparison]]\nname = 'a'\ninputs = ['{input}']\npasses = ['idem']"),
    );
    scratch
}

/// Sends `signal` to kerf alone, once something has opened the pipe `gate`. A reader that lived on would keep the
/// script's pipe open, and the test would not end. Nor would it if kerf inherited an ignored SIGINT, as in a background job.
fn interrupt(scratch: &Scratch, command: &str, signal: &str) {
    let script = format!(
        r#"set -m; rm -rf gate tmp; mkfifo gate; mkdir tmp; {EARLIER}; cat out runs.csv ir.ll cfg > earlier
        TMPDIR=$PWD/tmp env --default-signal=INT kerf {command} < /dev/null & exec 3> gate; kill -{signal} $!; wait $!; echo "status $?"
        trap '' PIPE; for _ in $(seq 600); do ! echo 2> /dev/null >&3 && rmdir tmp 2> /dev/null && break; sleep 0.05; done
        exec 3>&-; cat out runs.csv ir.ll cfg | diff - earlier; ls -A | grep -e '^tmp' -e '^.kerf' -e '^out.'"#
    );
    let status = 128 + if signal == "INT" { 2 } else { 9 };
    assert_eq!(scratch.shell(&script).stdout, format!("status {status}\n"), "{command}");
}

#[test]
fn a_compiler_ends_with_kerf() {
    let scratch = scratch("a.c");
    scratch.write("a.c", "#include \"gate\"\n");
    for (command, signal) in COMMANDS[1..].iter().zip(["KILL", "INT"].iter().cycle()) {
        interrupt(&scratch, &command.replace("IN", "a.c"), signal);
    }
    interrupt(&scratch, "opt gate -o ir.ll", "INT");
}

#[test]
fn a_simulated_program_ends_with_kerf() {
    let scratch = scratch("a.bc");
    scratch.write(
        "a.c",
        "#include <stdio.h>\nint main() { FILE *gate = fopen(\"gate\", \"r\"); while (getc(gate) > 0); }",
    );
    scratch.shell("clang-22 -O1 -c -emit-llvm a.c").succeeds();
    let runs =
        COMMANDS.iter().filter(|command| !["opt", "analyze", "cc"].iter().any(|it| command.starts_with(it)));
    for (command, signal) in runs.zip(["INT", "KILL"].iter().cycle()) {
        interrupt(&scratch, &command.replace("IN", "a.bc"), signal);
    }
}

/// Empty files are not counted, because clang leaves one.
#[test]
fn a_full_disk_spoils_nothing() {
    let scratch = scratch("../a.ll");
    scratch.write("a.ll", "define i32 @main() { ret i32 0 }");
    let lines = COMMANDS[..8].iter().map(|command| {
        let command = command.replace("IN", "../a.ll").replace("c.toml --report out", "c.toml --update");
        format!("kerf {command} 2>&1 | grep -q 'No space left' || echo 'unnoticed: {command}'\n")
    });
    scratch.write(
        "full.sh",
        format!(
            "mkdir disk; mount -t tmpfs -o size=64k none disk; cd disk; cp ../c.toml .; {EARLIER}
            mkdir records; head -c 1M /dev/zero > filler 2> /dev/null; before=$(find . -type f -size +0 | sort | xargs cksum)
            {} [ \"$before\" = \"$(find . -type f -size +0 | sort | xargs cksum)\" ]",
            lines.collect::<String>()
        ),
    );
    assert_eq!(scratch.shell("unshare -rm bash full.sh").succeeds().stdout, "");
}

#[test]
fn a_run_whose_output_had_no_room_counts_for_nothing() {
    let scratch = scratch("a.bc");
    let body = r#"FILE *to = WHERE; for (int i = 0; i < 999; i++) fprintf(to, "%999d", i); fflush(to);"#;
    scratch.write("a.c", format!("#include <stdio.h>\nint main() {{ {body} }}"));
    scratch.write(
        "full.sh",
        r#"mkdir t; mount -t tmpfs -o size=512k none t; cp c.toml before
        for place in stdout 'fopen("f", "w")'; do
            clang-22 -c -emit-llvm "-DWHERE=$place" a.c
            for command in 'compare a.bc -passes=idem' 'check c.toml --update' 'sweep a.bc -j1'; do
                TMPDIR=$PWD/t kerf $command 2> said
                [ $? = 2 ] && grep -q "in $PWD/t; set TMPDIR" said || cat said
            done
        done; cmp c.toml before; ls kerf-sweep/records"#,
    );
    assert_eq!(scratch.shell("unshare -rm bash full.sh").succeeds().stdout, "");
}
