fn main() {
    kerf::main(None)
}
