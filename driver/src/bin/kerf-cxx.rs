//! `kerf c++`, for builds that want one word.

mod shared;

fn main() -> std::process::ExitCode {
    shared::start_kerf()
}
