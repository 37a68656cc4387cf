//! The marks that passes leave in the IR for the simulator and for later runs of kerf.

/// The function that a cut calls unless the user names another.
pub const DEFAULT_HOOK: &str = "kerf_checkpoint";

/// Function attribute: every call of this function is a cut.
pub const HOOK: &str = "kerf-hook";

/// Attribute of a parameter or result: it was `noalias`. The fact still holds, but LLVM must not use it to
/// move an access across a cut.
pub const NOALIAS: &str = "kerf-noalias";

/// The value of each attribute above.
pub const VERSION: &str = "1";
