//! Puts `kerf-c++` beside the binaries, as a link: Cargo allows no `+` in the name of one.

use std::io::ErrorKind;
use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let own_folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    let binaries = own_folder.ancestors().nth(3).expect("it is PROFILE/build/PACKAGE/out");
    match std::os::unix::fs::symlink("kerf-cxx", binaries.join("kerf-c++")) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            println!("cargo::warning=no kerf-c++: {error}")
        }
        _ => {}
    }
}
