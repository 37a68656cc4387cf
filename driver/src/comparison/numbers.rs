//! Text in which numbers may differ a little.

use std::sync::LazyLock;

use regex_lite::Regex;

/// A number or a word, and the blanks that pad it. A number ends its word unless it has a point, so
/// that the `1.5` of `1.5ms` is one, and no part of a digest such as `12ab34` or a name such as `x86` is.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"[-+]?(?:(?:\d+\.\d+|\.\d+)(?:[eEdD][-+]?\d+)?|\d+\.?(?:[eE][-+]\d+)\b|\d+\b)";
    Regex::new(&format!(r"[ \t]*({number})|\w+")).expect("the pattern is valid")
});

/// A fraction below 1, or any percentage. A bare 5 is far likelier to mean 5% than 500%.
pub fn parse_tolerance(text: &str) -> Result<f64, String> {
    match parse_amount(text)? {
        1.0.. if !text.ends_with('%') => {
            Err(format!("expected a fraction below 1; for a percentage write {text}%"))
        }
        fraction => Ok(fraction),
    }
}

/// A number that is not negative, or such a percentage.
pub fn parse_amount(text: &str) -> Result<f64, &'static str> {
    let (digits, scale) = text.strip_suffix('%').map_or((text, 1.0), |digits| (digits, 100.0));
    let value = digits.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0);
    value.map(|value| value / scale).ok_or("expected a number that is not negative, such as 1e-6 or 0.1%")
}

#[derive(Clone, Copy)]
pub struct Tolerance {
    /// A fraction of the larger magnitude.
    pub relative: f64,
    pub absolute: f64,
}

impl Tolerance {
    /// Whether the texts are equal but for numbers that are close enough.
    pub fn accepts(self, mut first: &str, mut second: &str) -> bool {
        loop {
            match (split_at_number(first), split_at_number(second)) {
                (Some(a), Some(b)) if a.before == b.before && self.close(a.number, b.number) => {
                    (first, second) = (a.after, b.after);
                }
                _ => return first == second,
            }
        }
    }

    fn close(self, first: &str, second: &str) -> bool {
        // Fortran writes exponents with a D.
        let [a, b] = [first, second].map(|text| text.replace(['d', 'D'], "e").parse().unwrap_or(f64::NAN));
        let gap = match (first.parse::<i128>(), second.parse::<i128>()) {
            // Long integers that differ can round to the same float.
            (Ok(a), Ok(b)) => a.abs_diff(b) as f64,
            _ => (a - b).abs(),
        };
        first == second || (gap.is_finite() && gap <= self.absolute.max(self.relative * a.abs().max(b.abs())))
    }
}

struct Split<'a> {
    before: &'a str,
    number: &'a str,
    after: &'a str,
}

fn split_at_number(text: &str) -> Option<Split<'_>> {
    TOKEN.captures_iter(text).find_map(|token| {
        let (padded, number) = (token.get(0)?, token.get(1)?);
        Some(Split { before: &text[..padded.start()], number: number.as_str(), after: &text[padded.end()..] })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_close_numbers_may_differ() {
        for (first, second, relative, absolute, alike) in [
            ("sum = 1.0000001\n", "sum = 1.0000002\n", 1e-6, 0.0, true),
            ("sum = 1.0000001\n", "sum = 1.0000002\n", 1e-8, 0.0, false),
            ("sum = 1.0", "Sum = 1.0", 1.0, 0.0, false),
            ("1.0 and 2.0", "1.0 and 3.0", 0.1, 0.0, false),
            ("1.0 2.0", "1.0", 0.1, 0.0, false),
            ("1.0\n", "1.0", 0.1, 0.0, false),
            ("[  9.9999, -0.0]", "[ 10.0000,  0.0]", 1e-4, 0.0, true),
            ("1e+06 1.5ms 1.0D+00", "999999 1.5001ms 0.99999D+00", 1e-3, 0.0, true),
            ("1e-17", "0", 1e-6, 0.0, false),
            ("1e-17", "0", 0.0, 1e-12, true),
            ("-1.0", "1.0", 0.5, 0.0, false),
            ("1000000ab", "1000001ab", 0.1, 0.0, false),
            ("ab1000000", "ab1000001", 0.1, 0.0, false),
            ("1000000e1", "1000001e1", 0.1, 0.0, false),
            ("18446744073709551614", "18446744073709551615", 0.0, 1e-9, false),
            ("nan inf 1.0e999 1.0", "nan inf 1.0e999 1.01", 0.1, 0.0, true),
            ("1.0e999", "1.0", 0.1, 0.0, false),
            ("nan", "1.0", 1.0, 1.0, false),
        ] {
            let tolerance = Tolerance { relative, absolute };
            assert_eq!(tolerance.accepts(first, second), alike, "{first:?} and {second:?}");
            assert_eq!(tolerance.accepts(second, first), alike, "{second:?} and {first:?}");
        }
    }
}
