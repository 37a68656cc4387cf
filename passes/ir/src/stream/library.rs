//! The library functions whose blocks, writes and results a pipeline with versions has to know exactly.

/// Where an allocator's arguments and result say what it has made.
#[derive(Clone, Copy)]
pub struct Allocator {
    /// The size is the product of these arguments.
    pub factors: &'static [usize],
    /// The block is stored through the first argument, and the result is 0 on success.
    pub stores: bool,
}

pub fn allocator(name: &str) -> Option<Allocator> {
    let factors: &[usize] = match name {
        "malloc" | "valloc" => &[0],
        "calloc" => &[0, 1],
        "realloc" | "aligned_alloc" | "memalign" => &[1],
        "reallocarray" => &[1, 2],
        "posix_memalign" => &[2],
        "_Znwm" | "_Znam" | "_ZnwmSt11align_val_t" | "_ZnamSt11align_val_t" => &[0],
        "_ZnwmRKSt9nothrow_t" | "_ZnamRKSt9nothrow_t" => &[0],
        _ => return None,
    };
    Some(Allocator { factors, stores: name == "posix_memalign" })
}

/// Whether it releases the block that its first argument points to.
pub fn frees(name: &str) -> bool {
    ["free", "realloc", "reallocarray"].contains(&name)
        || name.starts_with("_ZdlPv")
        || name.starts_with("_ZdaPv")
}

/// How many bytes a call has written. They may include bytes that it has only read, since those are as they should be.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Argument(usize),
    /// The result, if it is positive.
    Count,
    /// As `fread`, whose result leaves out a last item that it has stored in part.
    Items,
    /// As `fgets`, whose line may hold zeros.
    Line,
    /// The string that it leaves.
    Text,
    /// One more than the result, or after a failure the string that it leaves; at most this argument if there is one.
    Printed(Option<usize>),
    /// Up to where it [reports its end](reports_end).
    Token,
}

/// The one argument through which a function writes, if it can be told exactly what.
pub fn exact_write(name: &str) -> Option<(usize, Extent)> {
    let copies = ["llvm.memcpy.", "llvm.memmove.", "llvm.memset."];
    Some(match name {
        "memcpy" | "memmove" | "mempcpy" | "memset" | "strncpy" | "stpncpy" => (0, Extent::Argument(2)),
        "bzero" | "explicit_bzero" => (0, Extent::Argument(1)),
        "fread" | "fread_unlocked" => (0, Extent::Items),
        "fgets" | "fgets_unlocked" => (0, Extent::Line),
        "read" | "pread" | "pread64" => (1, Extent::Count),
        "strcpy" | "stpcpy" | "strcat" | "strncat" => (0, Extent::Text),
        "sprintf" => (0, Extent::Printed(None)),
        "snprintf" => (0, Extent::Printed(Some(1))),
        "strtok_r" => (0, Extent::Token),
        _ if copies.iter().any(|family| name.starts_with(family)) => (0, Extent::Argument(2)),
        _ => return None,
    })
}

/// The argument through which it stores where it stopped in its first.
pub fn reports_end(name: &str) -> Option<usize> {
    let kinds = ["d", "f", "ld", "l", "ll", "ul", "ull", "imax", "umax"];
    let kind = name.trim_start_matches("__isoc23_").strip_prefix("strto");
    resumes(name).or(kind.is_some_and(|kind| kinds.contains(&kind)).then_some(1))
}

/// The argument through which it finds where to go on, if its first is null.
pub fn resumes(name: &str) -> Option<usize> {
    (name == "strtok_r").then_some(2)
}

/// Whether it can only end the program.
pub fn ends(name: &str) -> bool {
    ["exit", "_exit", "_Exit", "quick_exit", "abort", "__assert_fail", "err", "errx", "verr", "verrx"]
        .contains(&name)
}
