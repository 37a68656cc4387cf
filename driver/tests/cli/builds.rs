//! The state estimator, and build systems that know nothing of kerf.

use std::collections::BTreeSet;

use crate::support::Scratch;

const RUN: &str = "OMP_WAIT_POLICY=passive ./program 100";

fn project() -> Scratch {
    let estimator =
        ["estimator.h", "estimator.c", "grid.c", "solver.c"].map(|file| format!("estimator/{file}"));
    let builds =
        ["Makefile", "CMakeLists.txt", "configure.ac", "Makefile.am"].map(|file| format!("builds/{file}"));
    Scratch::with(&estimator.iter().chain(&builds).map(String::as_str).collect::<Vec<_>>())
}

/// How many different outputs the program gives on as many numbers of threads, each a good estimate.
fn outputs(scratch: &Scratch, run: &str) -> BTreeSet<String> {
    let output = |threads| {
        let finished = scratch.shell(&format!("export OMP_NUM_THREADS={threads}; {run}"));
        let figure = finished.succeeds().stdout.split("per spare meter ").nth(1).unwrap();
        let objective: f64 = figure.split(',').next().unwrap().parse().unwrap();
        assert!((0.8..1.2).contains(&objective), "{}", finished.stdout);
        finished.stdout
    };
    [1, 2, 5].map(output).into()
}

#[test]
fn make_and_cmake_give_the_same_bits_on_any_threads() {
    let (plain, made, configured) = (project(), project(), project());
    let make = "make MAIN=estimator.c 'SOURCES=grid.c solver.c' CC=kerf-cc LDFLAGS=-fopenmp";
    plain.shell(&format!("{make} CFLAGS=-fopenmp")).succeeds();
    assert_eq!(outputs(&plain, RUN).len(), 3);

    made.shell(&format!("{make} 'CFLAGS=-O0 -fopenmp -passes=reduce:strict'")).succeeds();
    assert_eq!(outputs(&made, RUN).len(), 1);
    made.shell(&format!("{make} -q && touch -d tomorrow estimator.h && ! {make} -q")).succeeds();
    made.kerf("analyze audit program -passes=reduce").succeeds();

    let options = "-DMAIN=estimator.c '-DSOURCES=grid.c;solver.c' -DWITH_OPENMP=ON -DBUILD_SHARED_LIBS=ON";
    let script =
        format!("CC=kerf-cc CFLAGS='-O3 -passes=reduce' cmake -B out {options} && cmake --build out");
    configured.shell(&script).succeeds().prints("identification is Clang 22");
    assert_eq!(outputs(&configured, &format!("cd out; {RUN}")), outputs(&made, RUN));
}

#[test]
fn autotools() {
    let scratch = project();
    scratch.shell("autoreconf -i && ./configure CC=kerf-cc CFLAGS=-passes=reduce && make").succeeds();
    assert_eq!(outputs(&scratch, RUN).len(), 1);
    let audit = scratch.kerf("analyze audit .libs/program .libs/libparts.so -passes=reduce");
    assert!(!audit.succeeds().stdout.contains("libparts.so"), "{audit:?}");
}
