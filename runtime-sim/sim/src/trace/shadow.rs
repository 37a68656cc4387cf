//! A value for every byte of memory. Bytes that have always been touched together share one.

use std::ops::Range;

use rustc_hash::FxHashMap;

const PAGE: u64 = 4096;
/// The cell of bytes that nothing has touched. It stays at its default.
const UNTOUCHED: u32 = 0;

type Page = [u32; PAGE as usize];

pub struct Shadow<T> {
    /// The index of each byte's cell.
    pages: FxHashMap<u64, Box<Page>>,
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
        for (number, within) in pieces(range) {
            let page = self.pages.entry(number).or_insert_with(|| Box::new([UNTOUCHED; PAGE as usize]));
            let mut address = number * PAGE + within.start as u64;
            for run in page[within].chunk_by_mut(|left, right| left == right) {
                let own = self.cells.unshared(run[0], run.len());
                run.fill(own);
                change(&mut self.cells.values[own as usize].0, address);
                address += run.len() as u64;
            }
        }
    }

    /// Makes the range untouched.
    pub fn forget(&mut self, range: Range<u64>) {
        for (number, within) in pieces(range) {
            let Some(page) = self.pages.get_mut(&number) else { continue };
            for run in page[within].chunk_by_mut(|left, right| left == right) {
                self.cells.release(run[0], run.len());
                run.fill(UNTOUCHED);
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
