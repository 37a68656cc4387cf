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
    /// The length of the string that the call returns, or 0 for null.
    ResultString,
    /// How far the pointer returned is from argument 0. For null, the argument `limit`, or without one
    /// the length of the string.
    Searched {
        limit: Option<usize>,
    },
    /// How many leading bytes agree at arguments 0 and 1: no more than the argument `limit`, and for
    /// `strings` none past a zero.
    Match {
        limit: Option<usize>,
        strings: bool,
        any_case: bool,
    },
}

/// The function that `name` is a variant of: checked by `_FORTIFY_SOURCE`, unlocked, for large files or
/// for an edition of C.
fn plain_name(name: &str) -> &str {
    let checked = name.strip_prefix("__").and_then(|name| name.strip_suffix("_chk"));
    let edition = || ["__isoc99_", "__isoc23_"].iter().find_map(|prefix| name.strip_prefix(prefix));
    let name = checked.or_else(edition).unwrap_or(name);
    ["_unlocked", "64"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

impl Size {
    pub(crate) fn of_function(name: &str) -> Option<Self> {
        let matching = |limit, strings, any_case| Self::Match { limit, strings, any_case };
        Some(match plain_name(name) {
            "memcpy" | "memmove" | "mempcpy" | "memset" | "bcopy" | "strncpy" | "stpncpy" => {
                Self::Argument(2)
            }
            "wmemcpy" | "wmemmove" | "wmemset" => Self::Argument(2),
            "bzero" | "explicit_bzero" | "qsort" => Self::Argument(1),
            "calloc" => Self::Product(0, 1),
            // The size of the buffer comes second.
            "fread" if name.ends_with("_chk") => Self::Product(2, 3),
            "fread" | "fwrite" => Self::Product(1, 2),
            "strlen" | "strnlen" | "wcslen" | "strspn" | "strcspn" => Self::Result,
            "read" | "write" | "pread" | "pwrite" | "readv" | "writev" | "getline" | "getdelim" => {
                Self::Result
            }
            "printf" | "fprintf" | "sprintf" | "snprintf" | "dprintf" | "asprintf" => Self::Result,
            "vprintf" | "vfprintf" | "vsprintf" | "vsnprintf" | "vdprintf" | "vasprintf" => Self::Result,
            "puts" | "fputs" | "strdup" | "strrchr" | "sscanf" => Self::String(0),
            "strcpy" | "stpcpy" => Self::String(1),
            "strcat" | "strncat" | "strndup" | "strtok" | "strtok_r" | "strsep" | "fgets" => {
                Self::ResultString
            }
            "strchr" | "strchrnul" | "strpbrk" | "strstr" | "strcasestr" => Self::Searched { limit: None },
            "memchr" => Self::Searched { limit: Some(2) },
            "memmem" => Self::Searched { limit: Some(1) },
            "memcmp" | "bcmp" => matching(Some(2), false, false),
            "strncmp" => matching(Some(2), true, false),
            "strcmp" | "strcoll" => matching(None, true, false),
            "strncasecmp" => matching(Some(2), true, true),
            "strcasecmp" => matching(None, true, true),
            _ => return None,
        })
    }
}

impl Machine {
    /// Whether a call of `name` has a price of its own, rather than `library.default`.
    pub fn prices_call(&self, name: &str) -> bool {
        [name, plain_name(name)].iter().any(|&name| self.library.call.contains_key(name))
    }

    pub fn library_cost(&self, name: &str) -> LibraryCost {
        let library = &self.library;
        let cost = |instructions: f64| Cost {
            instructions: instructions.round() as u64,
            cycles: (instructions * library.cycles_per_instruction).round() as u64,
        };
        let names = [name, plain_name(name)];
        let per_call = names.iter().find_map(|&name| library.call.get(name)).unwrap_or(&library.default);
        let per_unit = names.iter().find_map(|&name| library.unit.get(name)).copied().unwrap_or(0.0);
        LibraryCost {
            call: cost((*per_call).into()),
            size: Size::of_function(name).filter(|_| per_unit > 0.0),
            per_kilo_unit: cost(per_unit * KILO as f64),
        }
    }
}
