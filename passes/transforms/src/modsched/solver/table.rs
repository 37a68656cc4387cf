//! The modulo reservation table. It takes more than there is, and keeps count of the excess.

use kerf_machine::vliw::Timing;

use super::problem::Problem;

pub struct Table {
    ii: i32,
    /// A cluster's kinds of unit, then its cross paths, then its registers.
    stride: usize,
    capacity: Vec<i32>,
    taken: Vec<i32>,
    /// For each resource, summed over the rows.
    pub used: Vec<i32>,
    pub excess: Vec<i32>,
}

impl Table {
    pub fn new(problem: &Problem, ii: i32) -> Self {
        let vliw = problem.vliw;
        let cluster = [&problem.units[..], &[vliw.cross_paths as i32, vliw.registers as i32]].concat();
        let capacity = [cluster.repeat(problem.clusters), vec![vliw.buses as i32]].concat();
        let (taken, zeros) = (vec![0; capacity.len() * ii as usize], vec![0; capacity.len()]);
        Self { ii, stride: cluster.len(), capacity, taken, used: zeros.clone(), excess: zeros }
    }

    pub fn clear(&mut self) {
        [&mut self.taken, &mut self.used, &mut self.excess].into_iter().for_each(|counts| counts.fill(0));
    }

    /// `None` is the buses.
    pub fn unit(&self, cluster: usize, kind: Option<usize>) -> usize {
        kind.map_or(self.bus(), |kind| cluster * self.stride + kind)
    }

    pub fn bus(&self) -> usize {
        self.capacity.len() - 1
    }

    pub fn cross_path(&self, cluster: usize) -> usize {
        (cluster + 1) * self.stride - 2
    }

    pub fn registers(&self, cluster: usize) -> usize {
        (cluster + 1) * self.stride - 1
    }

    pub fn capacity(&self, resource: usize) -> i32 {
        self.capacity[resource]
    }

    /// Summed over the rows.
    pub fn left(&self, resource: usize) -> i32 {
        self.capacity[resource] * self.ii - self.used[resource]
    }

    /// What is still free at a time; negative where too much is taken.
    pub fn room(&self, resource: usize, time: i32) -> i32 {
        self.capacity[resource] - self.taken[resource * self.ii as usize + self.row(time)]
    }

    /// Searches ask mostly within a round of the first, where this needs no division.
    fn row(&self, time: i32) -> usize {
        let near = if time < 0 {
            time + self.ii
        } else if time >= self.ii {
            time - self.ii
        } else {
            time
        };
        (if (0..self.ii).contains(&near) { near } else { time.rem_euclid(self.ii) }) as usize
    }

    /// Takes `amount` for `length` cycles, or gives it back if negative.
    pub fn book(&mut self, resource: usize, start: i32, length: i32, amount: i32) {
        let (ii, first, capacity) = (self.ii as usize, self.row(start), self.capacity[resource]);
        let (rows, mut excess) = (&mut self.taken[resource * ii..][..ii], 0);
        let mut add = |rows: &mut [i32], amount: i32| {
            for taken in rows {
                excess += (*taken + amount - capacity).max(0) - (*taken - capacity).max(0);
                *taken += amount;
            }
        };
        let mut rest = length as usize;
        if rest >= ii {
            add(rows, amount * (rest / ii) as i32);
            rest %= ii;
        }
        add(&mut rows[first..(first + rest).min(ii)], amount);
        add(&mut rows[..(first + rest).saturating_sub(ii)], amount);
        self.excess[resource] += excess;
        self.used[resource] += amount * length;
    }

    fn fits(&self, resource: usize, time: i32, length: i32) -> bool {
        match length {
            1 => self.room(resource, time) > 0,
            _ => (0..length.min(self.ii))
                .all(|step| self.room(resource, time + step) * self.ii >= length - step),
        }
    }

    /// The emptiest kind of unit that is free at `time`. The inner `None` is a bus.
    pub fn free_unit(&self, cluster: usize, timing: Timing, time: i32) -> Option<Option<usize>> {
        let length = timing.occupancy as i32;
        if timing.kinds.count_ones() <= 1 {
            let kind = (timing.kinds != 0).then(|| timing.kinds.trailing_zeros() as usize);
            return self.fits(self.unit(cluster, kind), time, length).then_some(kind);
        }
        let free =
            timing.each_kind().map(Some).filter(|&kind| self.fits(self.unit(cluster, kind), time, length));
        free.min_by_key(|&kind| -self.left(self.unit(cluster, kind)))
    }

    /// The first free time and unit on the way from `from` to `to`, both included, within one round.
    pub fn seek(&self, cluster: usize, timing: Timing, from: i32, to: i32) -> Option<(i32, Option<usize>)> {
        let (step, row) = (if to < from { -1 } else { 1 }, self.row(from) as i32);
        let mut shifts = (0..=from.abs_diff(to).min(self.ii as u32 - 1) as i32).map(|count| step * count);
        shifts.find_map(|shift| Some((from + shift, self.free_unit(cluster, timing, row + shift)?)))
    }

    /// Like [`Self::seek`] for a whole round, but settles for `from` if nothing is free.
    pub fn nearest(&self, cluster: usize, timing: Timing, from: i32, forwards: bool) -> (i32, Option<usize>) {
        let to = if forwards { from + self.ii } else { from - self.ii };
        self.seek(cluster, timing, from, to).unwrap_or((from, timing.each_kind().next()))
    }
}
