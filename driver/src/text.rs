//! Users' text, made fit to show.

/// XML cannot hold control characters, even escaped, and a terminal would obey them.
pub fn printable(text: &str) -> String {
    text.replace(is_unprintable, "\u{fffd}")
}

/// As [`printable`], but with line breaks and tabs kept.
pub fn printable_lines(text: &str) -> String {
    text.replace(|c| is_unprintable(c) && !matches!(c, '\n' | '\t'), "\u{fffd}")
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

/// A JSON value, with no quotes if it is a string.
pub fn unquoted(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
