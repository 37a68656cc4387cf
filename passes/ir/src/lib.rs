//! The LLVM boundary and the analyses.
