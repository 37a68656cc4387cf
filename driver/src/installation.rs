//! What `cargo install` cannot do.

use std::os::unix::fs::symlink;

/// Cargo allows no `+` in a program's name, and runs nothing after installing. So kerf links `kerf-c++` to the
/// `kerf-cxx` beside it when it runs. Where the folder cannot be written, `kerf c++` and `kerf-cxx` remain.
pub fn add_cxx_name() {
    let Ok(kerf) = std::env::current_exe() else { return };
    if kerf.with_file_name("kerf-cxx").exists() {
        let _ = symlink("kerf-cxx", kerf.with_file_name("kerf-c++"));
    }
}
