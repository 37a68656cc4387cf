//! The places that leave records, and what a record of each means.
//!
//! A record is a header, with the number of its site and its own length, followed by the words that only the run knows.

use std::ops::Range;

use kerf_ir::{BlockId, InstId, Table};
use kerf_machine::{Cost, Exposure};

pub type SiteId = usize;

const LENGTH_BITS: u32 = 10;
/// The most instructions with pointers that a stretch may have. Each has at most two.
pub(super) const MOST_ACCESSES: usize = 1 << (LENGTH_BITS - 2);

#[derive(Clone, Debug)]
pub struct Site {
    pub(super) shape: Shape,
    /// The length of a record.
    pub(super) words: u32,
    pub(super) cycles: u64,
    /// The instructions of each [`Exposure`].
    pub(super) mix: [u64; 3],
    /// Its place in the machine's code, in instructions.
    pub(super) code: Range<u32>,
    pub(super) accesses: Range<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// The words are the pointers that the accesses go through.
    Code,
    /// The word counts bytes, elements or saved words. This one of the prices is that of 1,024.
    Units(u32),
    /// A block copy or fill: its length, then its pointers.
    Transfer,
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub offset: u64,
    /// From the start of the stretch.
    pub cycle: u32,
    /// Which word of the record `offset` is added to.
    pub word: u16,
    /// In banks, as they count it.
    pub width: u8,
}

impl Access {
    pub fn address(&self, record: &[u64]) -> u64 {
        record[self.word as usize].wrapping_add(self.offset)
    }
}

/// Whose figures a site's executions go to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Owner {
    /// `None` in the function that stands for a pointer to a library function.
    pub block: Option<BlockId>,
    /// The block's share of each execution, without cuts and library calls.
    pub cost: Cost,
    /// The edge that it was entered by, if that has a cost of its own.
    pub edge: Option<(BlockId, Cost)>,
}

#[derive(Default)]
pub struct Sites {
    /// Whether more than one core may run them.
    pub threaded: bool,
    /// In a run with faults, the instructions that end a stretch for their sake.
    pub fault_ends: Option<Table<InstId, bool>>,
    sites: Vec<Site>,
    pub owners: Vec<Owner>,
    pub(super) accesses: Vec<Access>,
    pub(super) prices: Vec<Cost>,
    /// How many instructions have been laid out.
    pub(super) code_end: u32,
}

impl Site {
    /// Work that is not fetched, and has no accesses.
    pub(super) fn new(shape: Shape, words: u32, cost: Cost) -> Self {
        Self { shape, words, cycles: 0, mix: [0; 3], code: 0..0, accesses: 0..0 }.with(cost)
    }

    /// With `cost` added, in instructions of the least exposed class.
    pub(super) fn with(mut self, cost: Cost) -> Self {
        self.mix[Exposure::Alu as usize] += cost.instructions;
        self.cycles += cost.cycles;
        self
    }
}

impl Sites {
    pub fn new(threaded: bool) -> Self {
        Self { threaded, ..Self::default() }
    }

    pub(super) fn add(&mut self, site: Site, owner: Owner) -> SiteId {
        self.sites.push(site);
        self.owners.push(owner);
        self.sites.len() - 1
    }

    /// A site for a call of a library function through a pointer.
    pub fn add_call(&mut self, cost: Cost) -> SiteId {
        self.add(Site::new(Shape::Code, 1, cost), Owner::default())
    }

    /// A site whose record holds a number of units.
    pub fn add_units(&mut self, block: Option<BlockId>, per_kilo: Cost) -> SiteId {
        let site = Site::new(Shape::Units(self.prices.len() as u32), 2, Cost::default());
        self.prices.push(per_kilo);
        self.add(site, Owner { block, ..Owner::default() })
    }

    /// A site whose record holds a length and `pointers` pointers.
    pub fn add_transfer(&mut self, block: BlockId, pointers: u32) -> SiteId {
        let site = Site::new(Shape::Transfer, 2 + pointers, Cost::default());
        self.add(site, Owner { block: Some(block), ..Owner::default() })
    }

    /// The first word of the site's records.
    pub fn header(&self, site: SiteId) -> u64 {
        (site as u64) << LENGTH_BITS | u64::from(self.sites[site].words)
    }

    #[inline(always)]
    pub(super) fn take_record<'r>(&self, records: &mut &'r [u64]) -> Option<(SiteId, &Site, &'r [u64])> {
        let header = *records.first()?;
        let id = (header >> LENGTH_BITS) as SiteId;
        Some((id, self.sites.get(id)?, records.split_off(..(header % (1 << LENGTH_BITS)) as usize)?))
    }

    #[inline(always)]
    pub(super) fn accesses(&self, site: &Site) -> &[Access] {
        &self.accesses[site.accesses.start as usize..site.accesses.end as usize]
    }
}
