//! Quick answers and quick bounds for a hitting set.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::Row;
use crate::idem::problem::PointId;

/// For each point, the positions of the rows that hold it, in order.
pub fn columns(rows: &[Row]) -> FxHashMap<PointId, Vec<u32>> {
    let mut columns = FxHashMap::<_, Vec<_>>::default();
    for (position, row) in rows.iter().enumerate() {
        row.iter().for_each(|&point| columns.entry(point).or_default().push(position as u32));
    }
    columns
}

/// Takes the point of highest `merit`, given how many rows it newly hits, until all are hit. The merit must
/// not rise as that number falls. Of equals it takes the later.
pub fn best_first<M: Ord>(
    columns: &FxHashMap<PointId, Vec<u32>>,
    rows: usize,
    merit: impl Fn(PointId, usize) -> M,
) -> Vec<PointId> {
    let mut hit = vec![false; rows];
    let mut heap: BinaryHeap<_> =
        columns.iter().map(|(&point, rows)| (merit(point, rows.len()), point, rows.len())).collect();
    let mut chosen = Vec::new();
    while let Some((_, point, claimed)) = heap.pop() {
        match columns[&point].iter().filter(|&&row| !hit[row as usize]).count() {
            0 => {}
            left if left < claimed => heap.push((merit(point, left), point, left)),
            _ => {
                columns[&point].iter().for_each(|&row| hit[row as usize] = true);
                chosen.push(point);
            }
        }
    }
    chosen
}

/// The least weight for each row first; then, dearest first, drops the points that others made needless.
pub fn cheapest_first(rows: &[Row], weight: impl Fn(PointId) -> u64) -> Vec<PointId> {
    let columns = columns(rows);
    let mut chosen =
        best_first(&columns, rows.len(), |point, hits| Reverse((weight(point) << 8) / hits as u64));
    let mut hits = vec![0u32; rows.len()];
    chosen.iter().flat_map(|point| &columns[point]).for_each(|&row| hits[row as usize] += 1);
    chosen.sort_unstable_by_key(|&point| (Reverse(weight(point)), point));
    chosen.retain(|point| {
        let needed = columns[point].iter().any(|&row| hits[row as usize] == 1);
        columns[point].iter().filter(|_| !needed).for_each(|&row| hits[row as usize] -= 1);
        needed
    });
    chosen
}

/// A feasible solution of the dual: each row pays what all of its points still have left. The dearest rows
/// go first, then the shortest, which take least from the others.
pub fn lower_bound(rows: &[Row], weight: impl Fn(PointId) -> u64) -> u64 {
    let mut left: FxHashMap<_, _> = rows.iter().flatten().map(|&point| (point, weight(point))).collect();
    let mut order: Vec<_> = rows.iter().collect();
    order.sort_by_cached_key(|row| (Reverse(row.iter().map(|&point| weight(point)).min()), row.len()));
    let pay = |row: &Row| {
        let price = row.iter().map(|point| left[point]).min().unwrap_or(0);
        row.iter().for_each(|point| _ = left.entry(*point).and_modify(|left| *left -= price));
        price
    };
    order.into_iter().map(pay).sum()
}
