//! The source line of a remark, with a caret under its column.

use kerf_transforms::SourceLocation;
use unicode_width::UnicodeWidthStr;

use super::Sources;
use crate::text::{printable, shortened};

/// The most characters that are shown on each side of the caret.
const REACH: usize = 80;

pub fn excerpt(sources: &Sources, location: &SourceLocation) -> Option<String> {
    let file = sources.file(&location.file)?;
    Some(mark(file.line(location.line)?, location.line, location.column))
}

/// A column counts bytes from 1, and is 0 if unknown.
fn mark(line: &str, number: u32, column: u32) -> String {
    let halves = (column as usize).checked_sub(1).and_then(|offset| line.split_at_checked(offset));
    let (before, after) = halves.unwrap_or(("", line));
    let before = match before.char_indices().nth_back(REACH) {
        Some((start, _)) => format!("...{}", &before[start..]),
        None => before.to_owned(),
    };
    let [before, after] =
        [before, shortened(after.trim_end(), 2 * REACH)].map(|half| printable(&half.replace('\t', "    ")));
    let number = format!("{number:5}");
    let caret = halves.map(|_| format!("\n{} | {}^", " ".repeat(number.len()), " ".repeat(before.width())));
    format!("{number} | {before}{after}{}", caret.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::mark;

    #[test]
    fn the_caret_stands_under_its_byte() {
        for (line, column, expected) in [
            ("a = b;", 3, "    7 | a = b;\n      |   ^"),
            ("\ta = b;", 4, "    7 |     a = b;\n      |       ^"),
            ("/*合*/ a", 9, "    7 | /*合*/ a\n      |        ^"),
            ("f(\"\x1b[2J\")", 1, "    7 | f(\"\u{fffd}[2J\")\n      | ^"),
            ("int f(void) {", 0, "    7 | int f(void) {"),
            ("é", 2, "    7 | é"),
            ("edited", 40, "    7 | edited"),
        ] {
            assert_eq!(mark(line, 7, column), expected);
        }
    }

    #[test]
    fn a_long_line_is_cut_around_the_caret() {
        let text = mark(&format!("{}X{}", "a".repeat(5000), "b".repeat(5000)), 123_456, 5001);
        let (line, caret) = text.split_once('\n').unwrap();
        assert!(line.len() < 300);
        assert_eq!(line.find('X'), caret.find('^'));
    }
}
