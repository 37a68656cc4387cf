//! The passes and their pipeline.
