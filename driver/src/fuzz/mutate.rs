//! Random damage that keeps enough of an input for it to get past a parser's first line.

use fastrand::Rng;

const NUMBERS: [&str; 16] = [
    "0",
    "1",
    "2",
    "3",
    "-1",
    "64",
    "65",
    "257",
    "1000000",
    "2147483647",
    "4294967296",
    "9223372036854775807",
    "18446744073709551615",
    "0.5",
    "1e308",
    "nan",
];
const SYMBOLS: [&str; 24] = [
    "(", ")", "<", ">", "[", "]", "{", "}", ",", ";", ":", "=", ".", "..", "\"", "'", "\\", " ", "\n",
    "\r\n", "\0", "\u{feff}", "é", "%",
];

/// Words, numbers and single other characters.
fn tokens(text: &str) -> Vec<&str> {
    let is_inner = |character: char| character.is_alphanumeric() || "_-".contains(character);
    let (mut tokens, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|character| !is_inner(character)).unwrap_or(rest.len());
        let (token, after) = rest.split_at(word.max(first.len_utf8()));
        tokens.push(token);
        rest = after;
    }
    tokens
}

/// One of `samples` after a few edits, which take their words from any.
pub fn text(random: &mut Rng, samples: &[&str]) -> String {
    let mut edited = tokens(samples[random.usize(..samples.len())]);
    for _ in 0..random.usize(1..4) {
        let other = tokens(samples[random.usize(..samples.len())]);
        let at = random.usize(..=edited.len());
        let span = at..edited.len().min(at + random.usize(..4));
        let numbers = (0..edited.len()).filter(|&at| edited[at].parse::<i64>().is_ok());
        let number = random.choice(numbers.collect::<Vec<_>>());
        match (random.u8(..8), number) {
            (0..3, Some(at)) => edited[at] = NUMBERS[random.usize(..NUMBERS.len())],
            (3, _) => drop(edited.drain(span)),
            (4, _) => edited.insert(at, SYMBOLS[random.usize(..SYMBOLS.len())]),
            (5, _) => drop(edited.splice(at..at, edited[span].repeat(random.usize(1..200)))),
            _ => {
                let from = random.usize(..other.len());
                edited.splice(span, other[from..].iter().take(random.usize(1..8)).copied());
            }
        }
    }
    edited.concat()
}

/// `sample` with a few bytes changed, and perhaps cut short.
pub fn bytes(random: &mut Rng, sample: &[u8]) -> Vec<u8> {
    let mut edited = sample.to_vec();
    for _ in 0..random.usize(1..4) {
        edited[random.usize(..sample.len())] = random.u8(..);
    }
    edited.truncate(random.usize(..4 * sample.len()));
    edited
}
