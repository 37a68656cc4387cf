//! Plans and their checker.
