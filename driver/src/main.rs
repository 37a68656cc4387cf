fn main() -> std::process::ExitCode {
    kerf::main(None)
}
