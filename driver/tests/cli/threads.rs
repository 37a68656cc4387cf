//! POSIX, C11, C++ and Rust threads in the simulator, against native runs.

use crate::support::{Scratch, assert_snapshot};

const FAILED: i32 = 125;

/// `build` makes `a.bc` and `native` of the source.
fn behaves_as_natively(source: &str, build: &str, machines: &[&str]) {
    let scratch = Scratch::with(&[&format!("threads/{source}")]);
    let native = scratch.shell(&format!("{build} && ./native"));
    assert!(native.succeeds().stdout.contains('\n'));
    for machine in machines {
        let simulated = scratch.kerf(&format!("sim -q a.bc {machine}"));
        assert_eq!(simulated.succeeds().stdout, native.stdout, "{source} {machine}");
    }
}

#[test]
fn posix_and_c11_threads_behave_as_natively() {
    let machines = [
        "",
        "--machine mcu --set threads.time_slice=3000",
        "--machine native --set cores=4",
        "--set cores=2 --set simulation.mode=lock-step",
    ];
    let build = "clang-22 -O1 -c -emit-llvm posix.c -o a.bc && clang-22 a.bc -lm -o native";
    behaves_as_natively("posix.c", build, &machines);
}

#[test]
fn cxx_threads_behave_as_natively() {
    let build = "clang++-22 -std=c++20 -O1 -c -emit-llvm library.cpp -o a.bc && clang++-22 a.bc -o native";
    behaves_as_natively("library.cpp", build, &["", "--machine mcu"]);
}

#[test]
fn rust_threads_behave_as_natively() {
    let build = "rustc --edition 2024 -C opt-level=1 -C lto=fat --emit=llvm-bc=a.bc,link=native standard.rs";
    behaves_as_natively("standard.rs", build, &["--set cores=3"]);
}

#[test]
fn a_run_ends_when_no_thread_can_go_on_and_only_then() {
    let scratch = Scratch::with(&["threads/stuck.c"]);
    let mut messages = String::new();
    for way in ["locks", "spins"] {
        messages += &scratch.kerf(&format!("sim -q stuck.c --report r.json -- {way}")).exits(FAILED).stderr;
    }
    assert_snapshot("sim_deadlocks", &messages);
    let failure = &scratch.json("r.json")["run"]["failure"];
    assert_eq!((&failure["kind"], &failure["threads"][3]["function"]), (&"deadlock".into(), &"doze".into()));
    for options in ["", "-O0 --machine mcu"] {
        scratch.kerf(&format!("sim -q stuck.c {options} -- late")).succeeds();
    }
    scratch.kerf("sim -q stuck.c --machine mcu -- spins").exits(FAILED).says("thread 4 spins");
    scratch.kerf("sim stuck.c --check-regions -- late").exits(FAILED).says("cannot trace `pthread_create`");
}

#[test]
fn a_deadlock_is_placed_in_the_programs_own_source_not_in_a_header() {
    let scratch = Scratch::new();
    let source = "#include <mutex>\n#include <thread>\nstd::mutex mutex;\nint main() {\nmutex.lock();\n\
                  std::thread other([] {\nstd::lock_guard guard(mutex);\n});\nother.join();\n}";
    scratch.write("a.cpp", source);
    for level in ["-O0", "-O2"] {
        let run = scratch.kerf(&format!("sim -q a.cpp {level}"));
        run.exits(FAILED).says("a.cpp:9:7: in main: thread 0 waits for another thread to end\n  a.cpp:7:");
    }
}

const WORKERS: &str = r#"
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
static void *work(void *unused) { for (volatile int i = 0; i < 100000; i++) {} return 0; }
static void *rest(void *unused) { return sleep(2), unused; }
static void *pin(void *unused) {
  cpu_set_t set = {{1 << 11}};
  return sched_setaffinity(0, sizeof set, &set), (void *)(long)sched_getcpu();
}
static void *recurse(void *below) { volatile char frame[999]; return frame[0] = 1, recurse((void *)frame) + 1; }
int main(int argc, char **argv) {
  void *(*const functions[])(void *) = {work, rest, pin, recurse}, *result;
  pthread_t threads[8];
  for (int i = 0; i < 8; i++) pthread_create(&threads[i], 0, functions[atoi(argv[1])], 0);
  for (int i = 0; i < 8; i++) pthread_join(threads[i], &result);
  return result ? (long)result : sysconf(_SC_NPROCESSORS_ONLN);
}"#;

#[test]
fn threads_share_the_cores_and_sleep_in_simulated_time() {
    let scratch = Scratch::new();
    scratch.write("a.c", WORKERS);
    let cycles = |cores: i32, function| {
        scratch
            .kerf(&format!("sim -q a.c --machine mcu --set cores={cores} --report r.json -- {function}"))
            .exits(cores);
        scratch.json("r.json")["run"]["cycles"].as_f64().unwrap()
    };
    let alone = cycles(1, 0);
    for (cores, speed_up) in [(3, 3.0), (8, 8.0), (200, 8.0)] {
        assert!((0.95..1.01).contains(&(alone / cycles(cores, 0) / speed_up)), "{cores} cores");
    }
    // Two seconds at 100 MHz, which the eight sleep side by side.
    assert!((2e8..2.001e8).contains(&cycles(1, 1)));
    scratch.kerf("sim a.c --max-cycles 1000000 -- 1").exits(FAILED).says("limit of 1000000 cycles");
    scratch.kerf("sim -q a.c -- 2").exits(11);
    scratch.kerf("sim a.c -- 3").exits(FAILED).says("in recurse: stack overflow in a thread");
}
