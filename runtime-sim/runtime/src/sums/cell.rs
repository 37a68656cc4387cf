//! An exact sum in 24 bytes, for the elements of arrays. It is a 128-bit integer at a position that follows
//! the terms, and becomes a full [`Exact`] only if they span more bits than that or are not finite.

use super::exact::Exact;
use super::list;
use super::rounding::{self, SIGN};

#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
enum Form {
    /// No term but -0.
    Empty = 0,
    Window,
    /// The first word points to an [`Exact`].
    Spilled,
}

/// Zeroed memory is an empty cell.
#[repr(C)]
pub struct Cell {
    words: [u64; 2],
    position: u32,
    form: Form,
}

/// `value` moved up by `shift` bits, if two such numbers can still be added.
#[inline(always)]
fn raised(value: i128, shift: u32) -> Option<i128> {
    (shift + 2 <= value.unsigned_abs().leading_zeros()).then(|| value << shift)
}

impl Cell {
    const EMPTY: Self = Self { words: [0; 2], position: 0, form: Form::Empty };

    pub fn is_empty(&self) -> bool {
        self.form == Form::Empty
    }

    #[inline(always)]
    fn value(&self) -> i128 {
        i128::from(self.words[0]) | i128::from(self.words[1]) << 64
    }

    #[inline(always)]
    fn add_integer(&mut self, value: i128, position: u32) {
        let own = self.value();
        let least = self.position.min(position);
        let sum = match self.form {
            Form::Spilled => None,
            _ if value == 0 => Some((own, self.position)),
            _ if own == 0 => Some((value, position)),
            _ => (raised(own, self.position - least).zip(raised(value, position - least)))
                .map(|(own, value)| (own + value, least)),
        };
        match sum {
            Some((sum, position)) => {
                *self = Self { words: [sum as u64, (sum >> 64) as u64], position, form: Form::Window }
            }
            None => add_window(self.spilled(), value, position),
        }
    }

    #[inline(never)]
    pub fn spilled(&mut self) -> &mut Exact {
        if self.form != Form::Spilled {
            let memory = list::unset::<Exact>(1);
            // SAFETY: fresh memory, which a first word of zero makes an empty sum.
            let sum = unsafe {
                memory.cast::<u64>().write(0);
                Exact::open(memory)
            };
            if self.form == Form::Window {
                add_window(sum, self.value(), self.position);
            }
            (self.words[0], self.form) = (memory as u64, Form::Spilled);
        }
        // SAFETY: the cell owns it.
        unsafe { &mut *(self.words[0] as *mut Exact) }
    }

    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        match rounding::split(term) {
            _ if term.to_bits() == SIGN => {}
            Some((value, position)) => {
                let zeros = value.trailing_zeros() % 64;
                self.add_integer((value >> zeros).into(), position + zeros)
            }
            None => self.spilled().add(term),
        }
    }

    /// Adds another cell, or subtracts it.
    pub fn merge(&mut self, other: &mut Self, negated: bool) {
        match other.form {
            Form::Empty => {}
            Form::Window => {
                self.add_integer(if negated { -other.value() } else { other.value() }, other.position)
            }
            Form::Spilled => self.spilled().merge(other.spilled(), negated),
        }
    }

    /// The rounded sum of the cell and `start`.
    pub fn rounded_with(&mut self, start: f64, narrow: bool) -> f64 {
        let mut total = Self::EMPTY;
        total.merge(self, false);
        total.add(start);
        let rounded = match (total.form, total.value()) {
            (Form::Empty, _) => -0.0,
            (Form::Window, 0) => 0.0,
            (Form::Window, value) => {
                rounding::nearest(value < 0, value.unsigned_abs(), total.position as i32, narrow)
            }
            (Form::Spilled, _) => total.spilled().round(narrow),
        };
        total.clear();
        rounded
    }

    pub fn clear(&mut self) {
        if self.form == Form::Spilled {
            // SAFETY: the cell owns it, and forgets it.
            unsafe { list::release(self.words[0] as *mut Exact) };
        }
        *self = Self::EMPTY;
    }
}

#[inline(never)]
fn add_window(sum: &mut Exact, value: i128, position: u32) {
    sum.add_integer((value as u32).into(), position);
    sum.add_integer(((value >> 32) as u32).into(), position + 32);
    sum.add_integer((value >> 64) as i64, position + 64);
}
