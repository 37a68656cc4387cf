//! Typed `u32` ids, and the side tables that they index.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

pub trait Id: Copy + Ord + std::hash::Hash + std::fmt::Debug {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Declares id types.
#[macro_export]
macro_rules! ids {
    ($($(#[$doc:meta])* $visibility:vis $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(pub u32);

        impl $crate::Id for $name {
            fn new(index: usize) -> Self {
                Self(u32::try_from(index).expect("ids fit in 32 bits"))
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

/// Consecutive ids, such as the instructions of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IdRange<I> {
    start: u32,
    end: u32,
    ids: PhantomData<I>,
}

impl<I: Id> IdRange<I> {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32, ids: PhantomData }
    }

    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    pub fn contains(self, id: I) -> bool {
        (self.start as usize..self.end as usize).contains(&id.index())
    }

    pub fn get(self, position: usize) -> Option<I> {
        (position < self.len()).then(|| I::new(self.start as usize + position))
    }

    /// The position of `id` within the range.
    pub fn position(self, id: I) -> usize {
        id.index() - self.start as usize
    }

    /// Panics on an empty range.
    pub fn first(self) -> I {
        self.get(0).expect("the range is not empty")
    }

    /// Panics on an empty range.
    pub fn last(self) -> I {
        self.iter().next_back().expect("the range is not empty")
    }

    pub fn iter(self) -> <Self as IntoIterator>::IntoIter {
        self.into_iter()
    }
}

impl<I: Id> IntoIterator for IdRange<I> {
    type Item = I;
    type IntoIter = Ids<I>;

    fn into_iter(self) -> Ids<I> {
        Ids(self.start as usize..self.end as usize, PhantomData)
    }
}

#[derive(Clone)]
pub struct Ids<I>(std::ops::Range<usize>, PhantomData<I>);

impl<I: Id> Iterator for Ids<I> {
    type Item = I;

    fn next(&mut self) -> Option<I> {
        self.0.next().map(I::new)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<I: Id> DoubleEndedIterator for Ids<I> {
    fn next_back(&mut self) -> Option<I> {
        self.0.next_back().map(I::new)
    }
}

impl<I: Id> ExactSizeIterator for Ids<I> {}

/// One value for each id of a range. A table over one function's ids is only as large as the function.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Table<I, T> {
    start: usize,
    values: Vec<T>,
    ids: PhantomData<I>,
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Self { start: 0, values: Vec::new(), ids: PhantomData }
    }
}

impl<I: Id, T> Table<I, T> {
    pub fn filled(ids: IdRange<I>, value: T) -> Self
    where
        T: Clone,
    {
        Self { start: ids.start as usize, values: vec![value; ids.len()], ids: PhantomData }
    }

    pub fn from_fn(ids: IdRange<I>, value: impl FnMut(I) -> T) -> Self {
        Self { start: ids.start as usize, values: ids.iter().map(value).collect(), ids: PhantomData }
    }

    pub fn push(&mut self, value: T) -> I {
        self.values.push(value);
        I::new(self.start + self.values.len() - 1)
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn ids(&self) -> IdRange<I> {
        IdRange::new(self.start, self.start + self.values.len())
    }

    pub fn values(&self) -> std::slice::Iter<'_, T> {
        self.values.iter()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (I, &T)> {
        self.ids().iter().zip(&self.values)
    }
}

impl<I: Id, T> Index<I> for Table<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.values[id.index() - self.start]
    }
}

impl<I: Id, T> IndexMut<I> for Table<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.values[id.index() - self.start]
    }
}
