//! `kerf opt`, for builds that want one word.

fn main() {
    kerf::main(Some("opt"))
}
