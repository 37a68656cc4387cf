//! Guesses at what a misspelt name meant.

pub(crate) use kerf_machine::nearest;

/// The ending of an error message that offers `suggestion`.
pub(crate) fn did_you_mean(suggestion: Option<&str>) -> String {
    suggestion.map(|name| format!("; did you mean '{name}'?")).unwrap_or_default()
}

/// The names one slip of the finger away from `name`, for sets that can be probed but not listed.
pub(crate) fn one_slip_away(name: &str) -> Vec<String> {
    const ALPHABET: &str = "abcdefghijklmnopqrstuvwxyz-2";
    const LONGEST_NAME: usize = 48;
    if !name.is_ascii() || name.len() > LONGEST_NAME {
        return Vec::new();
    }
    let name = name.to_lowercase().replace('_', "-");
    let splice =
        |at: usize, removed: usize, new: &str| format!("{}{new}{}", &name[..at], &name[at + removed..]);
    let letters = || ALPHABET.split_inclusive(|_| true);
    let swapped =
        (1..name.len()).map(|at| splice(at - 1, 2, &format!("{}{}", &name[at..=at], &name[at - 1..at])));
    let inserted = (0..=name.len()).flat_map(|at| letters().map(move |letter| splice(at, 0, letter)));
    let removed = (0..name.len()).map(|at| splice(at, 1, ""));
    let replaced = (0..name.len()).flat_map(|at| letters().map(move |letter| splice(at, 1, letter)));
    [name.clone()].into_iter().chain(swapped).chain(inserted).chain(removed).chain(replaced).collect()
}
