//! Shrinks a hitting set without changing its least weight.
//!
//! A row of one point forces that point. A row that holds all of another is hit whenever that one is. A
//! point is never needed if one that is no dearer hits all of its rows.

use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Row;
use super::greedy::columns;
use crate::idem::problem::PointId;

/// A long chain of rows gives way only at its ends, one step a pass, and is better left to the ILP.
const MOST_PASSES: usize = 40;

/// The positions of the rows, in groups that share no point.
pub fn components(rows: &[Row]) -> Vec<Vec<usize>> {
    let (mut sets, mut first_row) = (UnionFind::new(rows.len()), FxHashMap::default());
    for (position, row) in rows.iter().enumerate() {
        row.iter().for_each(|&point| _ = sets.union(*first_row.entry(point).or_insert(position), position));
    }
    let mut order: Vec<_> = (0..rows.len()).map(|position| (sets.find_mut(position), position)).collect();
    order.sort_unstable();
    order
        .chunk_by(|left, right| left.0 == right.0)
        .map(|group| group.iter().map(|row| row.1).collect())
        .collect()
}

/// Reduces `rows`, and returns the points that are forced.
pub fn reduce(rows: &mut Vec<Row>, weight: &impl Fn(PointId) -> u64) -> Vec<PointId> {
    let size = |rows: &[Row]| rows.iter().map(Vec::len).sum::<usize>();
    let mut forced = Vec::new();
    for _ in 0..MOST_PASSES {
        let before = size(rows);
        drop_dominated_points(rows, weight);
        let alone: FxHashSet<_> = rows.iter().filter(|row| row.len() == 1).map(|row| row[0]).collect();
        rows.retain(|row| !row.iter().any(|point| alone.contains(point)));
        forced.extend(alone);
        drop_implied_rows(rows);
        if rows.is_empty() || size(rows) == before {
            break;
        }
    }
    forced.sort_unstable();
    forced
}

fn is_subset<T: Ord>(small: &[T], large: &[T]) -> bool {
    small.len() <= large.len() && small.iter().all(|item| large.binary_search(item).is_ok())
}

fn drop_dominated_points(rows: &mut [Row], weight: &impl Fn(PointId) -> u64) {
    let columns = columns(rows);
    // Best first, so that a point can only lose to one that is kept. Of equals the later is kept, which is
    // nearer to the write and so hides more reads from the callers.
    let mut points: Vec<_> = columns.keys().copied().collect();
    points.sort_by_cached_key(|&point| (weight(point), std::cmp::Reverse((columns[&point].len(), point))));
    let mut kept = vec![Row::new(); rows.len()];
    for point in points {
        let own = &columns[&point];
        let rivals = own.iter().map(|&row| &kept[row as usize]).min_by_key(|rivals| rivals.len());
        if !rivals.into_iter().flatten().any(|rival| is_subset(own, &columns[rival])) {
            own.iter().for_each(|&row| kept[row as usize].push(point));
        }
    }
    for (row, mut kept) in rows.iter_mut().zip(kept) {
        kept.sort_unstable();
        *row = kept;
    }
}

fn drop_implied_rows(rows: &mut Vec<Row>) {
    rows.sort_unstable_by(|left, right| (left.len(), left).cmp(&(right.len(), right)));
    rows.dedup();
    let columns = columns(rows);
    let mut implied = vec![false; rows.len()];
    for (position, row) in rows.iter().enumerate() {
        let rarest = row.iter().map(|point| &columns[point]).min_by_key(|others| others.len());
        for &other in rarest.filter(|_| !implied[position]).into_iter().flatten() {
            let other = other as usize;
            implied[other] = implied[other] || other > position && is_subset(row, &rows[other]);
        }
    }
    let mut implied = implied.into_iter();
    rows.retain(|_| implied.next() == Some(false));
}
