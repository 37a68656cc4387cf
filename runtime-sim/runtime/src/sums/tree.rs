//! The deterministic tree. A node adds up to `degree` consecutive children from left to right, and the
//! leaves are the iterations of the loop, so the result depends on nothing else.
//!
//! A thread adds whatever nodes lie within its chunk of iterations. Of a node that began in an earlier chunk
//! it keeps the children as pieces, and of one that goes on in a later chunk, the sum so far. Replaying all
//! the pieces in order then makes the very additions that one thread would have made.
//!
//! The default tree has degree 2, except that its lowest nodes add sixteen leaves [crosswise](super::pairwise).

use core::ffi::c_void;
use core::mem::MaybeUninit;

use super::list::{self, List};
use super::pairwise::{TALLEST_BLOCK, pairwise, sixteen};
use super::terms::{Pair, Terms, with_terms};

/// How many levels can be given a degree of their own. Those above have the last one's.
pub const LISTED_DEGREES: usize = 8;
const LEVELS: usize = 64;
/// With another degree, so many of the lowest nodes are added side by side.
const ABREAST: usize = 8;

/// The unfinished node of a level, or a piece of one.
#[derive(Clone, Copy)]
#[repr(C)]
struct Node {
    sum: Pair,
    children: u32,
    level: u32,
}

/// Consecutive iterations that one thread ran.
#[derive(Clone, Copy)]
#[repr(C)]
struct Chunk {
    position: u64,
    /// Its pieces are `first..end` of this array, which is null while they are in the tree's own list.
    pieces: *mut Node,
    first: usize,
    end: usize,
}

#[repr(C)]
pub struct Tree {
    in_use: u64,
    corrects: u32,
    crosswise: u32,
    degrees: [u32; LISTED_DEGREES],
    /// The number of the next leaf.
    position: u64,
    /// The levels from here up have no node yet.
    height: usize,
    /// The lowest level whose node began before the present chunk.
    shared_from: usize,
    /// The last of `chunks` is still running.
    in_chunk: bool,
    pieces: List<Node>,
    chunks: List<Chunk>,
    /// The leaves of an unfinished crosswise node.
    leaves: [MaybeUninit<f64>; 16],
    nodes: [MaybeUninit<Node>; LEVELS],
}

impl Tree {
    /// The first words of an empty state. Each degree is at least 2, and none asks for the default.
    pub fn header(degrees: &[u32], corrects: bool) -> [u64; 2 + LISTED_DEGREES / 2] {
        let crosswise = degrees.is_empty() && !corrects;
        let degrees = if crosswise { &[16, 2] } else { degrees };
        let degree = |level: usize| u64::from(*degrees.get(level).or(degrees.last()).unwrap_or(&2));
        core::array::from_fn(|word| match word {
            0 => 0,
            1 => u64::from(corrects) | u64::from(crosswise) << 32,
            _ => degree(2 * word - 4) | degree(2 * word - 3) << 32,
        })
    }

    /// # Safety
    /// `state` begins with a [`Tree::header`], and nothing else uses it meanwhile.
    #[inline(always)]
    unsafe fn open<'a>(state: *mut Self) -> &'a mut Self {
        // SAFETY: the header is always set, and says whether the rest is.
        unsafe {
            if (*state).in_use == 0 {
                ((*state).in_use, (*state).in_chunk) = (1, false);
                ((*state).pieces, (*state).chunks) = (List::EMPTY, List::EMPTY);
                ((*state).position, (*state).height, (*state).shared_from) = (0, 0, LEVELS);
            }
            &mut *state
        }
    }

    #[inline(always)]
    fn degree(&self, level: usize) -> u32 {
        self.degrees[level.min(LISTED_DEGREES - 1)].max(2)
    }

    #[inline(always)]
    fn node(&mut self, level: usize) -> &mut Node {
        while self.height <= level {
            self.nodes[self.height % LEVELS].write(Node {
                sum: Pair::EMPTY,
                children: 0,
                level: self.height as u32,
            });
            self.height += 1;
        }
        // SAFETY: those below the height are set.
        unsafe { self.nodes[level % LEVELS].assume_init_mut() }
    }

    #[inline(always)]
    fn join(&self, left: Pair, right: Pair) -> Pair {
        if self.corrects != 0 { left.plus(right) } else { Pair::of(left.value + right.value) }
    }

    /// The crosswise node of the first so many leaves.
    fn add_leaves(&mut self, count: u32) -> Pair {
        self.leaves.iter_mut().skip(count as usize).for_each(|leaf| _ = leaf.write(-0.0));
        let leaves = self.leaves.as_ptr().cast();
        // SAFETY: all are now set.
        Pair::of(unsafe { sixteen(Terms::<false>::new(leaves, leaves, 16), true) })
    }

    /// Gives a level's node a child, or its first children, already added.
    #[inline(never)]
    fn feed(&mut self, mut level: usize, mut sum: Pair, mut children: u32) {
        let mut is_shared = false;
        loop {
            if level == self.shared_from {
                self.pieces.push(Node { sum, children, level: level as u32 });
                (is_shared, sum) = (true, Pair::EMPTY);
            }
            let node = *self.node(level);
            if level == 0 && self.crosswise != 0 && !is_shared {
                self.leaves[node.children as usize % 16].write(sum.value);
                sum = if node.children == 15 { self.add_leaves(16) } else { Pair::EMPTY };
            }
            (sum, children) = (self.join(node.sum, sum), node.children + children);
            if children < self.degree(level) {
                *self.node(level) = Node { sum, children, ..node };
                break;
            }
            *self.node(level) = Node { sum: Pair::EMPTY, children: 0, ..node };
            (level, children) = (level + 1, 1);
        }
        if is_shared {
            self.shared_from = level;
        }
    }

    #[inline(always)]
    fn add<const PRODUCTS: bool>(&mut self, mut terms: Terms<PRODUCTS>) {
        let crosswise = self.crosswise != 0;
        let is_pairwise = crosswise || self.corrects == 0 && self.degrees.iter().all(|&degree| degree == 2);
        let degree = self.degree(0) as usize;
        while terms.count > 0 {
            let before = terms.count;
            let height = self.position.trailing_zeros().min(terms.count.ilog2()).min(TALLEST_BLOCK);
            if is_pairwise && (height >= 4 || !crosswise) {
                let level = if crosswise { height - 3 } else { height };
                self.feed(level as usize, Pair::of(pairwise(terms.take(1 << height), crosswise)), 1);
            } else if crosswise && self.shared_from > 0 && self.node(0).children < 15 {
                let first = self.node(0).children as usize;
                let (more, mut at) = (terms.take(15 - first), first);
                more.each(|term| {
                    self.leaves[at % 16].write(term);
                    at += 1;
                });
                self.node(0).children = at as u32;
            } else if self.shared_from == 0 && (self.node(0).children as usize) < degree - 1 {
                let more = terms.take(degree - 1 - self.node(0).children as usize);
                more.each(|term| self.pieces.push(Node { sum: Pair::of(term), children: 1, level: 0 }));
                self.node(0).children += more.count as u32;
            } else if self.shared_from == 0 || crosswise {
                terms.take(1).each(|term| self.feed(0, Pair::of(term), 1));
            } else if self.corrects == 0 && self.node(0).children == 0 && terms.count >= ABREAST * degree {
                let (block, mut sums) = (terms.take(ABREAST * degree), [-0.0; ABREAST]);
                for child in 0..degree {
                    for (node, sum) in sums.iter_mut().enumerate() {
                        // SAFETY: within the block.
                        *sum += unsafe { block.get(node * degree + child) };
                    }
                }
                sums.into_iter().for_each(|sum| self.feed(1, Pair::of(sum), 1));
            } else {
                let mut node = *self.node(0);
                *self.node(0) = Node { sum: Pair::EMPTY, children: 0, level: 0 };
                let more = terms.take(degree - node.children as usize);
                more.each(|term| node.sum = self.join(node.sum, Pair::of(term)));
                self.feed(0, node.sum, node.children + more.count as u32);
            }
            self.position += (before - terms.count) as u64;
        }
    }

    fn end_chunk(&mut self) {
        if !core::mem::take(&mut self.in_chunk) {
            return;
        }
        for level in (0..self.height.min(self.shared_from)).rev() {
            let node = *self.node(level);
            if level == 0 && self.crosswise != 0 {
                for at in 0..node.children as usize {
                    // SAFETY: those leaves are set.
                    let leaf = unsafe { self.leaves[at % 16].assume_init() };
                    self.pieces.push(Node { sum: Pair::of(leaf), children: 1, level: 0 });
                }
            } else if node.children > 0 {
                self.pieces.push(node);
            }
        }
        if let Some(chunk) = self.chunks.items().last_mut() {
            chunk.end = self.pieces.len();
        }
    }

    /// Sets the nodes as they stand before the leaf `position`, without their sums.
    fn move_to(&mut self, position: u64) {
        (self.position, self.height, self.shared_from) = (position, 0, LEVELS);
        let (mut rest, mut level) = (position, 0);
        while rest > 0 {
            let degree = u64::from(self.degree(level));
            let (above, children) =
                if degree == 2 { (rest >> 1, rest & 1) } else { (rest / degree, rest % degree) };
            self.node(level).children = children as u32;
            if children > 0 {
                self.shared_from = self.shared_from.min(level);
            }
            (rest, level) = (above, level + 1);
        }
    }

    /// Ends the chunk, and leaves the pieces to the chunks. The first chunk of each array owns it.
    fn hand_over(&mut self) {
        self.end_chunk();
        let pieces = self.pieces.leak();
        let own = self.chunks.items().iter_mut().filter(|chunk| chunk.pieces.is_null());
        own.for_each(|chunk| chunk.pieces = pieces);
    }

    fn replay(&mut self) {
        unsafe extern "C" {
            fn qsort(
                items: *mut c_void,
                count: usize,
                bytes: usize,
                compare: extern "C" fn(&Chunk, &Chunk) -> i32,
            );
        }
        extern "C" fn by_position(left: &Chunk, right: &Chunk) -> i32 {
            left.position.cmp(&right.position) as i32
        }
        self.hand_over();
        self.move_to(0);
        let mut list = core::mem::replace(&mut self.chunks, List::EMPTY);
        let chunks = list.items();
        // SAFETY: the chunks' arrays are alive until the second loop, which frees each once.
        unsafe {
            qsort(chunks.as_mut_ptr().cast(), chunks.len(), size_of::<Chunk>(), by_position);
            for chunk in &*chunks {
                let mut at = chunk.first;
                // The chunk may begin with many leaves of one node. All but the last of those only add.
                if self.crosswise == 0 && self.corrects == 0 {
                    let (mut node, degree) = (*self.node(0), self.degree(0));
                    let leaves = (chunk.position % u64::from(degree)) as u32;
                    let room = if leaves > 0 && leaves == node.children { degree - leaves - 1 } else { 0 };
                    let end = chunk.end.min(at + room as usize);
                    node.children += (end - at) as u32;
                    (at..end).for_each(|at| node.sum.value += (*chunk.pieces.add(at)).sum.value);
                    (*self.node(0), at) = (node, end);
                }
                for piece in (at..chunk.end).map(|at| *chunk.pieces.add(at)) {
                    self.feed(piece.level as usize, piece.sum, piece.children);
                }
            }
            let owners = chunks.iter().filter(|chunk| chunk.first == 0 && chunk.end > 0);
            owners.for_each(|chunk| list::release(chunk.pieces));
            list::release(list.leak());
        }
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
pub(super) unsafe extern "C" fn kerf_v1_tree_add_per_isa(
    state: *mut Tree,
    left: *const f64,
    right: *const f64,
    count: usize,
) {
    // SAFETY: the pass gives a state of its own.
    let tree = unsafe { Tree::open(state) };
    with_terms!(left, right, count, |terms| tree.add(terms))
}

/// Says that the next term is that of the iteration `position`, in a loop that threads share.
#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn kerf_v1_tree_seek(state: *mut Tree, position: u64) {
    // SAFETY: the pass gives a state of its own.
    let tree = unsafe { Tree::open(state) };
    if !tree.in_chunk || tree.position != position {
        tree.end_chunk();
        tree.move_to(position);
        let first = tree.pieces.len();
        tree.chunks.push(Chunk { position, pieces: core::ptr::null_mut(), first, end: first });
        tree.in_chunk = true;
    }
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn kerf_v1_tree_finish(
    state: *mut Tree,
    left: *const f64,
    right: *const f64,
    count: usize,
    start: f64,
    narrow: u32,
) -> f64 {
    // SAFETY: the arguments are passed on.
    let tree = unsafe {
        kerf_v1_tree_add_per_isa(state, left, right, count);
        Tree::open(state)
    };
    if tree.chunks.len() > 0 {
        tree.replay();
    }
    if tree.crosswise != 0 {
        let count = tree.node(0).children;
        tree.node(0).sum = tree.add_leaves(count);
    }
    let root = (0..tree.height).fold(Pair::EMPTY, |below, level| {
        let node = *tree.node(level);
        tree.join(node.sum, below)
    });
    tree.join(Pair::of(start), root).rounded(narrow != 0)
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn kerf_v1_tree_merge(state: *mut Tree, other: *mut Tree) {
    // SAFETY: both are the pass's, and their threads wait.
    let (tree, other) = unsafe { (Tree::open(state), Tree::open(other)) };
    tree.end_chunk();
    other.hand_over();
    other
        .chunks
        .items()
        .iter()
        .filter(|chunk| chunk.first < chunk.end)
        .for_each(|&chunk| tree.chunks.push(chunk));
    // SAFETY: the list is spent.
    unsafe { list::release(other.chunks.leak()) };
}
