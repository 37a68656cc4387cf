//! Text for people: users' own, made fit to show, and the phrases that messages share.

/// XML cannot hold control characters, even escaped, and a terminal would obey them.
pub fn printable(text: &str) -> String {
    text.replace(is_unprintable, "\u{fffd}")
}

/// As [`printable`], but with line breaks and tabs kept.
pub fn printable_lines(text: &str) -> String {
    text.replace(|c| is_unprintable(c) && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

/// For a program's output, where it matters which control character is there.
pub fn escape_controls(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// At most so many characters, and then three dots.
pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Such as `1 loop` and `1,200 loops`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

/// The first `most` items, and then what `rest` makes of the number of any others.
pub fn first_few(
    items: impl IntoIterator<Item = String>,
    most: usize,
    rest: fn(usize) -> String,
) -> Vec<String> {
    let mut items = items.into_iter();
    let mut few: Vec<_> = items.by_ref().take(most).collect();
    few.extend(Some(items.count()).filter(|&more| more > 0).map(rest));
    few
}

/// For an unknown `name`: the nearest of the `known` ones, or else `lead` and a list of them.
pub fn advice(name: &str, known: &[&str], lead: &str) -> String {
    const MOST_LISTED: usize = 40;
    if let Some(nearest) = kerf_machine::nearest(name, known.iter().copied()) {
        return format!("the nearest is '{nearest}'");
    }
    let listed = first_few(known.iter().map(ToString::to_string), MOST_LISTED, |_| "...".into());
    format!("{lead} {}", if known.is_empty() { "none".to_owned() } else { listed.join(", ") })
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// `value` to the place of the fourth digit of `scale`, or to the unit.
pub fn four_digits(value: f64, scale: f64) -> String {
    let places = if scale == 0.0 { 0.0 } else { (3.0 - scale.abs().log10().floor()).min(12.0) };
    match places > 0.0 || value < 0.0 {
        true => format!("{value:.*}", places as usize),
        false => grouped(value.round() as u64),
    }
}
