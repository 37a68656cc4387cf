//! A value for every byte of memory. Bytes that have always been touched together share one.

use std::ops::Range;

use rustc_hash::FxHashMap;

pub const PAGE: u64 = 4096;

/// An access of more bytes than there is memory is about to crash.
pub const MOST_BYTES: u64 = 1 << 32;
/// The cell of bytes that nothing has touched. It stays at its default.
const UNTOUCHED: u32 = 0;

/// The index of each byte's cell.
enum Page {
    /// Keeps a huge block cheap that is only filled or freed.
    Uniform(u32),
    Mixed(Box<[u32; PAGE as usize]>),
}

pub struct Shadow<T> {
    pages: FxHashMap<u64, Page>,
    cells: Cells<T>,
}

struct Cells<T> {
    /// Each with the number of bytes that share it.
    values: Vec<(T, usize)>,
    unused: Vec<u32>,
}

impl<T: Clone + Default> Shadow<T> {
    pub fn new() -> Self {
        Self {
            pages: FxHashMap::default(),
            cells: Cells { values: vec![Default::default()], unused: Vec::new() },
        }
    }

    /// Lets `change` have each value in the range, with the address of its first byte there.
    pub fn update(&mut self, range: Range<u64>, mut change: impl FnMut(&mut T, u64)) {
        self.update_runs(range, |value, run| change(value, run.start));
    }

    /// The same, with all the bytes that have each value.
    pub fn update_runs(&mut self, range: Range<u64>, mut change: impl FnMut(&mut T, Range<u64>)) {
        for (number, within) in pieces(range) {
            let mut address = number * PAGE + within.start as u64;
            self.pages.entry(number).or_insert(Page::Uniform(UNTOUCHED)).replace(within, |cell, bytes| {
                let own = self.cells.unshared(cell, bytes);
                change(&mut self.cells.values[own as usize].0, address..address + bytes as u64);
                address += bytes as u64;
                own
            });
        }
    }

    /// Whether nothing has ever touched the page of this address.
    pub fn is_blank(&self, address: u64) -> bool {
        !self.pages.contains_key(&(address / PAGE))
    }

    /// Makes the range untouched.
    pub fn forget(&mut self, range: Range<u64>) {
        for (number, within) in pieces(range) {
            let Some(page) = self.pages.get_mut(&number) else { continue };
            page.replace(within, |cell, bytes| {
                self.cells.release(cell, bytes);
                UNTOUCHED
            });
        }
    }
}

impl Page {
    /// Gives each run of bytes that share a cell the one that `new` makes of that cell and the run's length.
    fn replace(&mut self, within: Range<usize>, mut new: impl FnMut(u32, usize) -> u32) {
        match self {
            Self::Uniform(cell) if within.len() == PAGE as usize => *cell = new(*cell, within.len()),
            Self::Uniform(cell) => {
                *self = Self::Mixed(Box::new([*cell; PAGE as usize]));
                self.replace(within, new);
            }
            Self::Mixed(cells) => {
                for run in cells[within].chunk_by_mut(|left, right| left == right) {
                    run.fill(new(run[0], run.len()));
                }
            }
        }
    }
}

/// Each page that the range touches, and the part of it.
fn pieces(Range { start, end }: Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> {
    (start / PAGE..end.div_ceil(PAGE)).map(move |number| {
        let offset = |address: u64| address.saturating_sub(number * PAGE).min(PAGE) as usize;
        (number, offset(start)..offset(end))
    })
}

impl<T: Clone + Default> Cells<T> {
    /// A cell like `cell` that `bytes` of its bytes have to themselves.
    fn unshared(&mut self, cell: u32, bytes: usize) -> u32 {
        let (value, sharers) = &self.values[cell as usize];
        if *sharers == bytes {
            return cell;
        }
        let copy = (value.clone(), bytes);
        self.release(cell, bytes);
        let Some(unused) = self.unused.pop() else {
            self.values.push(copy);
            return u32::try_from(self.values.len() - 1).expect("memory runs out sooner");
        };
        self.values[unused as usize] = copy;
        unused
    }

    fn release(&mut self, cell: u32, bytes: usize) {
        if cell == UNTOUCHED {
            return;
        }
        let (value, sharers) = &mut self.values[cell as usize];
        *sharers -= bytes;
        if *sharers == 0 {
            *value = T::default();
            self.unused.push(cell);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equals_a_value_for_each_byte() {
        const BYTES: u64 = 4 * PAGE;
        let mut random = fastrand::Rng::with_seed(1);
        let (mut shadow, mut plain) = (Shadow::<u64>::new(), vec![0; BYTES as usize]);
        for step in 0..2000 {
            let grain = [1, 8, PAGE][random.usize(..3)];
            let start = random.u64(..BYTES / grain) * grain;
            let end = BYTES.min(start + random.u64(..4) * grain);
            if random.u8(..8) == 0 {
                shadow.forget(start..end);
                plain[start as usize..end as usize].fill(0);
                continue;
            }
            let mix = |value: &mut u64| *value = value.wrapping_mul(31).wrapping_add(step);
            shadow.update(start..end, |value, address| {
                assert_eq!(*value, plain[address as usize]);
                mix(value);
            });
            plain[start as usize..end as usize].iter_mut().for_each(mix);
        }
        (0..BYTES)
            .for_each(|at| shadow.update(at..at + 1, |value, _| assert_eq!(*value, plain[at as usize])));
    }
}
