//! What the body of a library function costs.

use crate::{Cost, Machine};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LibraryCost {
    pub call: Cost,
    /// `None` when every call costs the same.
    pub size: Option<Size>,
    /// The cost of 1,024 bytes or elements, since one may cost a fraction of an instruction.
    pub per_kilo_unit: Cost,
}

const KILO: u64 = 1024;

impl LibraryCost {
    pub(crate) fn fixed(call: Cost) -> Self {
        Self { call, size: None, per_kilo_unit: Cost::default() }
    }

    /// The cost of one call that works on `size` bytes or elements.
    pub fn of(&self, size: u64) -> Cost {
        let Cost { instructions, cycles } = self.per_kilo_unit * size;
        self.call + Cost { instructions: instructions / KILO, cycles: cycles / KILO }
    }
}

/// How many bytes or elements a call works on. Arguments count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Argument(usize),
    /// The product of two arguments.
    Product(usize, usize),
    /// The result, or 0 when it is negative.
    Result,
    /// The length of the string at an argument.
    String(usize),
    /// How many leading bytes agree at arguments 0 and 1: no more than the argument `limit`, and for
    /// `strings` none past a zero.
    Match {
        limit: Option<usize>,
        strings: bool,
    },
}

impl Size {
    pub(crate) fn of_function(name: &str) -> Option<Self> {
        Some(match name {
            "memcpy" | "memmove" | "mempcpy" | "memset" | "strncpy" => Self::Argument(2),
            "bzero" | "qsort" => Self::Argument(1),
            "calloc" => Self::Product(0, 1),
            "fread" | "fwrite" => Self::Product(1, 2),
            "strlen" | "strnlen" | "strspn" | "strcspn" => Self::Result,
            "printf" | "fprintf" | "sprintf" | "snprintf" => Self::Result,
            "vprintf" | "vfprintf" | "vsprintf" | "vsnprintf" => Self::Result,
            "puts" | "fputs" | "strdup" | "strrchr" => Self::String(0),
            "strcpy" | "stpcpy" | "strcat" => Self::String(1),
            "memcmp" | "bcmp" => Self::Match { limit: Some(2), strings: false },
            "strncmp" => Self::Match { limit: Some(2), strings: true },
            "strcmp" => Self::Match { limit: None, strings: true },
            _ => return None,
        })
    }
}

impl Machine {
    pub fn library_cost(&self, name: &str) -> LibraryCost {
        let library = &self.library;
        let cost = |instructions: f64| Cost {
            instructions: instructions.round() as u64,
            cycles: (instructions * library.cycles_per_instruction).round() as u64,
        };
        let per_unit = library.unit.get(name).copied().unwrap_or(0.0);
        LibraryCost {
            call: cost(library.call.get(name).copied().unwrap_or(library.default).into()),
            size: Size::of_function(name).filter(|_| per_unit > 0.0),
            per_kilo_unit: cost(per_unit * KILO as f64),
        }
    }
}
