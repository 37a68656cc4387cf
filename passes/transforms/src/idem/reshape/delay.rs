//! Delays stores, so that one cut serves several.
//!
//! A store that would need a cut is held in registers, and made later with the others. They keep their order, and a
//! store that may overlap a held one is held too. A load that may read what is held compares addresses: it takes
//! the held value if both can only overlap by being the same, and otherwise has that store made first. Making a
//! store twice is harmless. Nothing is held across an instruction that could see the difference.

use fixedbitset::FixedBitSet;
use kerf_ir::{InstId, Operand};

use super::streams::Test;
use super::window::Window;
use crate::idem::liveness::{Registers, bank, register_of};
use crate::idem::prices::Prices;

const MOST_HELD: usize = 32;

/// An instruction in one copy of an unrolled loop. Other code is copy 0.
pub type Site = (InstId, usize);

#[derive(Clone, Copy, Debug)]
pub enum Place {
    Before(Site),
    /// The edge from a terminator to its successor at this position.
    Edge(Site, usize),
}

#[derive(Clone, Debug)]
pub enum Action {
    /// The other actions know the store by the first that shares its registers.
    Hold { store: Site, first: Site },
    /// The load takes its value from `source` or else from memory, once those of `early` that overlap it have been
    /// made; then from the last of `selected` that has its address.
    Load { load: Site, source: Option<Site>, early: Vec<Site>, selected: Vec<Site> },
    /// Makes the stores. If they are `doubtful`, none of them need have been reached.
    Release { place: Place, stores: Vec<Site>, doubtful: bool },
    /// Stores that are held where control goes next, but not on the way through here.
    Skip { before: Site, stores: Vec<Site> },
}

#[derive(Clone, Copy, PartialEq)]
pub struct Held {
    pub copy: usize,
    /// The first of the stores that share its registers.
    pub item: usize,
    /// Some path comes here without it.
    pub doubtful: bool,
}

#[derive(Clone)]
pub struct State {
    /// In the order in which they ran.
    pub held: Vec<Held>,
    /// The loads since the last cut, by copy and item.
    exposed: FixedBitSet,
    /// Those of iterations before the first copy are among them.
    stale: bool,
}

impl State {
    pub fn new(stale: bool) -> Self {
        Self { held: Vec::new(), exposed: FixedBitSet::new(), stale }
    }

    /// Where paths join.
    pub fn merge(&mut self, other: &Self) {
        let same = |one: &Held, two: &Held| (one.copy, one.item) == (two.copy, two.item);
        for own in &mut self.held {
            own.doubtful |= other.held.iter().find(|held| same(held, own)).is_none_or(|held| held.doubtful);
        }
        let new = other.held.iter().filter(|held| !self.held.iter().any(|own| same(held, own)));
        self.held.extend(new.map(|&held| Held { doubtful: true, ..held }).collect::<Vec<_>>());
        self.held.sort_unstable_by_key(|held| (held.copy, held.item));
        self.exposed.union_with(&other.exposed);
        self.stale |= other.stale;
    }

    fn cut(&mut self) {
        self.exposed.clear();
        self.stale = false;
    }
}

/// How stores may be treated.
#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    /// Each that needs a cut gets one.
    InPlace,
    /// They are made before any load that may read them.
    Unguarded,
    Guarded,
}

/// Follows the accesses along paths, and sums what its decisions cost.
#[derive(Clone)]
pub struct Walk<'a> {
    pub window: &'a Window<'a>,
    pub prices: Prices<'a>,
    pub tests: &'a [Test],
    /// As [`Window::sharers`] gives them, or none.
    pub sharers: &'a [usize],
    /// The items that stay in registers.
    pub gone: &'a [usize],
    pub policy: Policy,
    pub live: Registers,
    /// What a cut costs here, with nothing held.
    pub cut: f64,
    /// How often the present place runs.
    pub frequency: f64,
    pub cost: f64,
    /// About how many instructions the actions add.
    pub growth: usize,
    pub actions: Vec<Action>,
}

impl Walk<'_> {
    pub fn site(&self, held: &Held) -> Site {
        (self.window.inst(held.item), held.copy)
    }

    pub fn step(&mut self, state: &mut State, item: usize, copy: usize) {
        match self.window.items[item].is_store() {
            true => self.store(state, item, copy),
            false => self.load(state, item, copy),
        }
    }

    /// The stores that it may be.
    fn members(&self, held: &Held) -> impl Iterator<Item = usize> {
        [held.item]
            .into_iter()
            .chain((held.item + 1..self.sharers.len()).filter(|&item| self.sharers[item] == held.item))
    }

    fn overlapped(&self, state: &State, item: usize, copy: usize) -> Vec<Held> {
        let meets = |held: &Held| {
            self.members(held).any(|store| self.window.meet(store, item, copy - held.copy, self.tests))
        };
        state.held.iter().copied().filter(meets).collect()
    }

    fn coincides(&self, held: &Held, item: usize, copy: usize) -> bool {
        self.members(held).all(|store| self.window.coincide(store, item, copy - held.copy))
    }

    fn store(&mut self, state: &mut State, item: usize, copy: usize) {
        let (window, count) = (self.window, self.window.items.len());
        let is_read = |load: usize| {
            window.items[load].persists && !window.items[load].is_store() && !self.gone.contains(&load)
        };
        let clobbers = window.items[item].persists
            && (state.exposed.ones().any(|at| window.meet(at % count, item, copy - at / count, self.tests))
                || state.stale
                    && (0..count).any(|load| is_read(load) && window.meet_later(load, item, self.tests)));
        if !clobbers && self.overlapped(state, item, copy).is_empty() {
            return;
        }
        if self.policy == Policy::InPlace {
            self.cost += self.frequency * self.cut;
            return state.cut();
        }
        let held = Held { copy, item: self.sharers.get(item).copied().unwrap_or(item), doubtful: false };
        state.held.retain(|held| !self.coincides(held, item, copy));
        state.held.push(held);
        self.actions.push(Action::Hold { store: (window.inst(item), copy), first: self.site(&held) });
        if state.held.len() >= MOST_HELD {
            self.release(state, Place::Before((InstId(window.inst(item).0 + 1), copy)));
        }
    }

    fn load(&mut self, state: &mut State, item: usize, copy: usize) {
        let (window, load) = (self.window, (self.window.inst(item), copy));
        let mut overlapped = self.overlapped(state, item, copy);
        let is_congruent = |held: &Held| window.are_congruent(held.item, item);
        let source = overlapped.iter().rposition(|held| !held.doubtful && self.coincides(held, item, copy));
        let source = source.filter(|&at| overlapped[at + 1..].iter().all(is_congruent));
        let source = source.and_then(|at| overlapped.drain(..=at).next_back());
        // A guard that is certain to fire gains nothing.
        let is_futile = |held: &Held| {
            !is_congruent(held) && window.streams.gap(held.item, item, copy - held.copy).is_some()
        };
        if self.policy != Policy::Guarded && !overlapped.is_empty() || overlapped.iter().any(is_futile) {
            self.release(state, Place::Before(load));
            return self.load(state, item, copy);
        }
        if source.is_none() && window.items[item].persists {
            state.exposed.grow_and_insert(copy * window.items.len() + item);
        }
        if source.is_some() || !overlapped.is_empty() {
            let (early, selected) = overlapped
                .split_at(overlapped.iter().rposition(|held| !is_congruent(held)).map_or(0, |at| at + 1));
            self.cost += self.frequency
                * (early.len() as f64 * self.prices.guard() + selected.len() as f64 * self.prices.select());
            self.growth += 7 * early.len() + 2 * selected.len();
            let [early, selected] =
                [early, selected].map(|stores| stores.iter().map(|held| self.site(held)).collect());
            self.actions.push(Action::Load {
                load,
                source: source.map(|held| self.site(&held)),
                early,
                selected,
            });
        }
    }

    /// What it costs to make the held stores, with their cut.
    pub fn price(&self, state: &State) -> f64 {
        let (window, program) = (self.window, self.window.memory.program);
        let mut registers = [0, 0];
        for (at, held) in state.held.iter().enumerate() {
            let item = &window.items[held.item];
            let is_near = |other: &Held| {
                !other.doubtful && window.streams.gap(other.item, held.item, held.copy - other.copy).is_some()
            };
            registers[bank(program, item.value)] +=
                u32::from(held.doubtful || !matches!(item.value, Operand::Const(_)));
            registers[0] += u32::from(
                held.doubtful
                    || register_of(program, item.pointer).is_some() && !state.held[..at].iter().any(is_near),
            );
        }
        let doubtful = state.held.iter().filter(|held| held.doubtful).count();
        self.cut + self.prices.holding(self.live, registers) + doubtful as f64 * self.prices.alu()
    }

    pub fn release(&mut self, state: &mut State, place: Place) {
        if !state.held.is_empty() {
            self.cost += self.frequency * self.price(state);
            self.growth += state.held.len();
            let doubtful = state.held.iter().all(|held| held.doubtful);
            let stores = state.held.drain(..).map(|held| self.site(&held)).collect();
            self.actions.push(Action::Release { place, stores, doubtful });
            state.cut();
        }
    }
}
