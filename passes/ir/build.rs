//! Finds LLVM, and writes the stubs through which `llvm::loader` reaches its shared library.
//!
//! `llvm-sys` is told to leave LLVM alone, so that a missing LLVM gets one sentence, here and when kerf starts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const RELEASE: &str = "22.1";
const PREFIX: &str = "LLVM_SYS_221_PREFIX";
const CONFIGS: [&str; 6] =
    ["llvm-config-22", "llvm-config22", "llvm22-config", "llvm-config-22.1", "llvm-config221", "llvm-config"];
/// What each of LLVM's targets registers, in this order.
const TARGET_PARTS: [&str; 5] = ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"];
const BOUNDARY: &str = "src/llvm";

fn main() {
    println!("cargo::rerun-if-changed={BOUNDARY}");
    println!("cargo::rerun-if-env-changed={PREFIX}");
    let Err(fault) = find_config().and_then(|config| write_stubs(&config)) else { return };
    println!(
        "cargo::error=kerf needs LLVM {RELEASE}, and {fault}: install llvm-22-dev and clang-22 \
         (or your system's equivalents), or set {PREFIX} to the folder that holds them."
    );
}

fn answer(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn find_config() -> Result<PathBuf, String> {
    let folder = env::var_os(PREFIX).map(|prefix| Path::new(&prefix).join("bin")).unwrap_or_default();
    let mut fault = "found none".to_owned();
    for config in CONFIGS.map(|name| folder.join(name)) {
        match answer(Command::new(&config).arg("--version")) {
            Some(version) if version.starts_with(&format!("{RELEASE}.")) => return Ok(config),
            Some(version) => fault = format!("found only {version}"),
            None => {}
        }
    }
    Err(fault)
}

fn write_stubs(config: &Path) -> Result<(), String> {
    let folder = |option| answer(Command::new(config).arg(option)).map(PathBuf::from).unwrap_or_default();
    let name = format!("libLLVM.so.{RELEASE}");
    let library = folder("--libdir").join(&name);
    println!("cargo::rustc-env=KERF_LLVM_RELEASE={RELEASE}");
    println!("cargo::rustc-env=KERF_LLVM_LIBRARY={}", library.display());

    let mut lister = Command::new(folder("--bindir").join("llvm-nm"));
    let exports = answer(lister.args(["--dynamic", "--defined-only", "--just-symbol-name"]).arg(&library));
    let exports = exports.ok_or_else(|| format!("cannot read {}", library.display()))?;
    let c_api = exports.lines().filter(|line| line.starts_with("LLVM")).filter_map(|it| it.split('@').next());
    let mut functions: BTreeSet<_> = c_api.map(str::to_owned).collect();
    add_methods(Path::new(BOUNDARY), &mut functions).expect("the sources are readable");

    let stubs: String = functions.iter().enumerate().map(|(number, name)| stub(number, name)).collect();
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    fs::write(out.join("stubs.s"), stubs).expect("cargo's folder is writable");
    fs::write(out.join("targets.rs"), target_initializers(&functions)).expect("cargo's folder is writable");
    Ok(())
}

/// For each of this LLVM's targets, the host's first, an array of the functions that register it.
fn target_initializers(functions: &BTreeSet<String>) -> String {
    let mut targets: Vec<_> =
        functions.iter().filter_map(|name| name.strip_suffix(TARGET_PARTS[0])).collect();
    targets.sort_by_key(|target| !host().starts_with(&target.replace("LLVMInitialize", "").to_lowercase()));
    let parts = |target: &str| {
        let names = TARGET_PARTS.iter().map(|part| format!("{target}{part}"));
        let items = names
            .filter(|name| functions.contains(name))
            .map(|name| format!("{{ unsafe extern \"C\" {{ fn {name}(); }} {name} }},\n"));
        format!("&[{}],", items.collect::<String>())
    };
    format!("&[{}]", targets.into_iter().map(parts).collect::<String>())
}

fn host() -> String {
    env::var("CARGO_CFG_TARGET_ARCH").expect("cargo sets it")
}

/// Adds the C++ functions that the sources in `folder` name.
fn add_methods(folder: &Path, functions: &mut BTreeSet<String>) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            add_methods(&path, functions)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path)?;
            let names = text.split("#[link_name = \"").skip(1).filter_map(|rest| rest.split('"').next());
            functions.extend(names.filter(|name| name.contains("4llvm")).map(str::to_owned));
        }
    }
    Ok(())
}

/// A jump through a slot, which starts as the address of the function's name. Each has sections of its own, so
/// that the linker drops those that nothing calls.
fn stub(number: usize, name: &str) -> String {
    let slot = format!(".Lslot_{name}");
    let jump = match host().as_str() {
        "x86_64" => format!("jmp qword ptr [rip + {slot}]"),
        "aarch64" => format!("adrp x16, {slot}\nldr x16, [x16, :lo12:{slot}]\nbr x16"),
        "riscv64" => format!("ld t3, {slot}\njr t3"),
        other => panic!("kerf runs on x86-64, AArch64 and RV64 hosts, not on {other}"),
    };
    format!(
        ".pushsection .text.{name},\"ax\",@progbits\n.globl {name}\n.hidden {name}\n.p2align 2\n\
         {name}:\n{jump}\n.popsection\n\
         .pushsection kerf_llvm_slots,\"aw\",@progbits,unique,{number}\n.p2align 3\n\
         {slot}: .quad .Lname_{name}\n.popsection\n\
         .pushsection .rodata.{name},\"a\",@progbits\n.Lname_{name}: .asciz \"{name}\"\n.popsection\n"
    )
}
