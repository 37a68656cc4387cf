//! An installed kerf, and one whose LLVM is missing or wrong.

use crate::support::{Scratch, repository};

#[test]
fn a_missing_part_of_llvm_gets_one_sentence() {
    let scratch = Scratch::with(&["fuzz/loops.c", "languages/series.f90"]);
    scratch.write("old", "#!/bin/sh\n[ $1 != '-###' ] || echo 'Debian clang version 14.0.6' >&2\n");
    let fakes = "mkdir wrong; chmod +x old; mv old wrong/clang-22; clang-22 -shared -fPIC loops.c -o wrong/libLLVM.so.22.1";
    scratch.shell(fakes).succeeds();
    let hidden = "unshare -rm sh -c 'mount --bind /dev/null $(llvm-config-22 --libdir)/libLLVM.so.22.1; kerf --version'";
    for (line, status, package) in [
        (hidden, 127, "libllvm22"),
        ("LD_LIBRARY_PATH=wrong kerf --version", 127, "libllvm22"),
        ("PATH=${0%/*} kerf sim loops.c", 125, "clang-22"),
        ("PATH=${0%/*} kerf-c++ -c loops.c", 2, "clang-22"),
        ("PATH=wrong:$PATH kerf cc -c loops.c -passes=idem", 2, "clang-22"),
        ("PATH=${0%/*} kerf fc -c series.f90", 2, "flang-22"),
        ("PATH=${0%/*} kerf profile series.f90", 2, "flang-22"),
        ("kerf cc loops.c -fuse-ld=lld-absent", 2, "lld-22"),
    ] {
        let refused = scratch.shell(line);
        assert_eq!(
            refused.exits(status).says(&format!(": install {package} (")).stderr.lines().count(),
            1,
            "{line}"
        );
    }
}

#[test]
fn a_kerf_that_cargo_installed_adds_its_last_name() {
    let scratch = Scratch::new();
    let install = "mkdir bin; cp $0 $0-cxx bin/; bin/kerf --version; bin/kerf-c++ --version";
    scratch.shell(install).succeeds().prints("clang version 22");
}

#[test]
fn the_package_holds_every_name_with_its_manual_and_completions() {
    let scratch = Scratch::new();
    let package = repository("scripts/package");
    scratch
        .shell(&format!("KERF=$0 '{}' --fast . && dpkg-deb -x kerf_*.deb root", package.display()))
        .succeeds();
    scratch.shell("dpkg-deb -f kerf_*.deb Depends").prints("libllvm22").prints("clang-22");
    scratch
        .shell("echo | root/usr/bin/kerf-opt -S && root/usr/bin/kerf-c++ --version")
        .succeeds()
        .prints("ModuleID");
    scratch
        .shell("zcat root/usr/share/man/man1/kerf{,-sweep}.1.gz")
        .prints("EXIT STATUS")
        .prints("\\-\\-shard");
    let complete = "source root/usr/share/bash-completion/completions/kerf
        offer() { COMP_WORDS=(kerf $@) COMP_CWORD=$#; _kerf kerf ${@: -1} ${@: -2:1}; echo ${COMPREPLY[@]}; }
        offer sweep --sha; offer opt --passes mod; offer sim --machine cl";
    assert_eq!(scratch.shell(complete).stdout, "--shard\nmodsched\ncluster16\n");
}

#[test]
fn each_command_keeps_its_summary() {
    let scratch = Scratch::new();
    let list = scratch.kerf("--help").stdout;
    let list = list.split_whitespace().collect::<Vec<_>>().join(" ");
    for command in "opt sim compare sweep check analyze profile cc c++ fc runtime completions man".split(' ')
    {
        let help = scratch.kerf(&format!("{command} -h"));
        let summary = help.succeeds().stdout.lines().next().unwrap();
        assert!(list.contains(&format!(" {command} {summary}")), "{command}: {summary}");
    }
}
