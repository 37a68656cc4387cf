//! `kerf opt`, for builds that want one word.

fn main() -> std::process::ExitCode {
    kerf::main(Some("opt"))
}
