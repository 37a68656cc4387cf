//! Input past a stated limit is refused within a cap on memory and on CPU time.

use crate::support::Scratch;

#[test]
fn each_limit_is_named() {
    let scratch = Scratch::new();
    let nested =
        |depth| format!("\n@g = global {}i8{} zeroinitializer\n", "[1 x ".repeat(depth), "]".repeat(depth));
    scratch.write("deep.ll", nested(1001));
    scratch.write("main.ll", nested(1000) + "define i32 @main() { %a = load i32, ptr @g ret i32 0 }");
    scratch.write("deep.toml", format!("format = 1\ncores = {}", "[".repeat(50_000)));
    scratch.write("deep.json", format!("[{{\"a\":{}", "[".repeat(1_000_000)));
    scratch.write("wide.flows", format!("{{\"format\":1,\"loops\":[{}0]}}", "0,".repeat(8_000_000)));
    scratch.write("wide.json", format!("[{}0]", "0,".repeat(4_000_000)));
    scratch.write("deep.flows", format!("{{\"format\":1,\"loops\":{}", "[".repeat(1_000_000)));
    let doubling = "for n in $(seq 30); do echo @$((n + 1)) @$((n + 1)) > $n; done; touch 31";
    scratch
        .shell(&format!(
            "yes ' ' | head -c 5000 > big.ll; truncate -s 3G big.ll; ln -s /dev/zero zero.json; {doubling}"
        ))
        .succeeds();
    for (command, cause) in [
        ("opt big.ll", "larger than 2 GiB"),
        ("opt deep.ll", "at line 2 brackets nest more than 1000 deep"),
        ("opt main.ll -passes=$(yes 'function(' | head -5000 | tr -d '\\n')", "more than 32 levels"),
        ("opt main.ll --machine /dev/zero", "at most 65536 bytes"),
        ("opt main.ll --machine deep.toml", "deep.toml:2"),
        ("opt main.ll -passes=stages:flows=/dev/zero", "larger than 16 MiB"),
        ("opt main.ll -passes=stages:flows=wide.flows", "not a flows file"),
        ("profile main.ll --flows deep.flows", "not a flows file"),
        ("check /dev/zero", "larger than 4 MiB"),
        ("check deep.toml", "cannot read deep.toml"),
        ("profile zero.json", "larger than 64 MiB"),
        ("profile deep.json", "not a compilation database"),
        ("analyze schedule zero.json", "larger than 64 MiB"),
        ("analyze schedule deep.json", "recursion limit"),
        ("analyze schedule wide.json", "more than 4000000 values"),
        ("cc @/dev/zero", "exceed 16 MiB"),
        ("cc @1", "10000 files"),
        ("sweep main.ll --seeds 2000000", "more than 1000000 runs"),
    ] {
        scratch.shell(&format!("ulimit -v 600000 -t 5; kerf {command}")).exits(2).says(cause);
    }
    scratch.kerf("compare main.ll -passes=idem").succeeds();
}

#[test]
fn a_machine_file_gets_its_line_and_the_nearest_choice() {
    let scratch = Scratch::new();
    for (line, advice) in [
        ("latency.laod = 3", "the nearest is `latency.load`"),
        ("queue.kind = 'hardwar'", "the nearest is \"hardware\""),
        ("icache.ways = 7", "the nearest is 8"),
        ("isa.float_bits = 33", "0, 16, 32 or 64"),
        ("cores = 0", "from 1 to 256"),
        ("scheduler.policy = 'earliest_finish'", "the nearest is earliest-finish"),
        ("registers.integer.count = 4", "together exceed `count` (4)"),
    ] {
        scratch.write("ma chïne.toml", format!("\u{feff}format = 1\r\n\r\n{line}\r\n"));
        scratch.shell("kerf profile a.c --machine ma*.toml").exits(2).says("ma chïne.toml:3: ").says(advice);
    }
}

#[test]
fn a_graph_gets_its_line_and_the_nearest_key() {
    let scratch = Scratch::new();
    scratch.write("g.json", "{\"operations\":\n[{\"class\": \"alu\", \"inputs\": [{\"frm\": 0}]}]}");
    scratch
        .kerf("analyze schedule g.json")
        .exits(2)
        .says("line 2: unknown field `frm`")
        .says("nearest is `from`");
}
