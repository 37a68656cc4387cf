//! What `cargo install` cannot do.

use std::os::unix::fs::symlink;

/// Cargo allows no `+` in a program's name. So a kerf that it has installed links `kerf-c++` to `kerf-cxx`, the first
/// time that it runs. Where the folder cannot be written, `kerf c++` and `kerf-cxx` remain.
pub fn add_cxx_name() {
    let Ok(kerf) = std::env::current_exe() else { return };
    let beside = |name| kerf.with_file_name(name);
    if beside("../.crates.toml").exists() && beside("kerf-cxx").exists() {
        let _ = symlink("kerf-cxx", beside("kerf-c++"));
    }
}
