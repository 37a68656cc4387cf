//! What a misspelt name meant.

/// The candidate nearest to `name`, if it is near enough to be the same word.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let tolerance = name.len().div_ceil(3).min(3);
    let distances = candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate));
    distances
        .min_by_key(|&(distance, _)| distance)
        .filter(|&(distance, _)| distance <= tolerance)
        .map(|(_, c)| c)
}
