//! The attributes of functions, calls and parameters that kerf reads.

/// Whether some memory may be read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadWrite {
    pub read: bool,
    pub write: bool,
}

impl ReadWrite {
    pub fn any(self) -> bool {
        self.read || self.write
    }
}

/// LLVM's `memory(...)`: two bits, read then write, for each kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryEffects(pub(crate) u64);

impl Default for MemoryEffects {
    fn default() -> Self {
        Self(u64::MAX)
    }
}

impl MemoryEffects {
    /// Reads and writes through its arguments, and nothing else.
    pub const ARGUMENTS: Self = Self(3);

    fn bits(self, slots: &[u32]) -> ReadWrite {
        let bits = slots.iter().fold(0, |bits, slot| bits | self.0 >> (2 * slot));
        ReadWrite { read: bits & 1 != 0, write: bits & 2 != 0 }
    }

    pub fn arguments(self) -> ReadWrite {
        self.bits(&[0])
    }

    /// State that no pointer in the module can reach, the target's included.
    pub fn inaccessible(self) -> ReadWrite {
        self.bits(&[1, 4, 5])
    }

    pub fn errno(self) -> ReadWrite {
        self.bits(&[2])
    }

    pub fn other(self) -> ReadWrite {
        self.bits(&[3])
    }

    pub fn all(self) -> ReadWrite {
        self.bits(&[0, 1, 2, 3, 4, 5])
    }
}

#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct FunctionAttributes {
    pub memory: MemoryEffects,
    pub no_unwind: bool,
    pub will_return: bool,
    pub must_progress: bool,
    pub no_inline: bool,
    pub no_return: bool,
    pub returns_twice: bool,
    pub naked: bool,
    /// Address 0 is memory like any other.
    pub null_is_valid: bool,
    pub optnone: bool,
    pub optsize: bool,
    pub cold: bool,
    /// The result is `noalias`: fresh memory, as from `malloc`.
    pub allocates: bool,
    pub hook: bool,
    /// It returns as from an interrupt.
    pub interrupt: bool,
    /// `idem` has found that it must hold no cut.
    pub uncut: bool,
    /// It is the hook, and saves nothing.
    pub reexecutes: bool,
}

#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct ParamAttributes {
    pub noalias: bool,
    /// The callee gets a copy of this many bytes at the pointer.
    pub byval: Option<u64>,
    pub no_capture: bool,
    pub no_read: bool,
    pub no_write: bool,
    /// The pointer is a multiple of two to this power.
    pub alignment_log2: u8,
}
