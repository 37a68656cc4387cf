//! The first difference between two files, found in bounded memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result};
use regex_lite::Regex;

use super::numbers::Tolerance;
use crate::text::{escape_controls, grouped};

/// A file is binary if a zero byte is among this many at its start.
const SNIFFED_BYTES: u64 = 8192;
/// A very long line is taken in pieces. These end after a count of fields, and so at the same place in
/// two lines whose numbers have different lengths.
const MOST_FIELDS: usize = 1 << 14;
const LONGEST_PIECE: usize = 4 << 20;

/// How much is shown on either side of a difference.
const SHOWN_CHARACTERS: usize = 60;
const SHOWN_BYTES: u64 = 8;

#[derive(Debug, PartialEq)]
pub struct Difference {
    /// Such as `, line 3`.
    pub place: String,
    pub sides: [String; 2],
}

impl Difference {
    pub fn whole(sides: [String; 2]) -> Self {
        Self { place: String::new(), sides }
    }
}

/// The ways in which two texts may differ. Binary data must be equal.
#[derive(Default)]
pub struct Leniency<'a> {
    pub ignored_lines: &'a [Regex],
    pub tolerance: Option<Tolerance>,
}

impl Leniency<'_> {
    pub fn compare_files(&self, first: &Path, second: &Path) -> Result<Option<Difference>> {
        let open = |path| File::open(path).map(BufReader::new);
        let compare = || self.compare([open(first)?, open(second)?]);
        compare().with_context(|| format!("cannot compare {} with {}", first.display(), second.display()))
    }

    fn compare(&self, mut files: [impl BufRead + Seek; 2]) -> io::Result<Option<Difference>> {
        let Some(offset) = first_unequal_byte(&mut files)? else { return Ok(None) };
        let [first, second] = &mut files;
        if bytes_at(first, 0, SNIFFED_BYTES)?.contains(&0) || bytes_at(second, 0, SNIFFED_BYTES)?.contains(&0)
        {
            let sides = [bytes_at(first, offset, SHOWN_BYTES)?, bytes_at(second, offset, SHOWN_BYTES)?];
            let place = format!(", byte offset {}", grouped(offset));
            return Ok(Some(Difference { place, sides: sides.map(|bytes| hexadecimal(&bytes)) }));
        }
        first.rewind().and(second.rewind())?;
        let [mut first, mut second] = files.map(|file| Lines { file, piece: Vec::new(), number: 1 });
        loop {
            first.advance(self.ignored_lines)?;
            second.advance(self.ignored_lines)?;
            if !self.alike(&first.piece, &second.piece) {
                let place = format!(", line {}", grouped(first.number));
                return Ok(Some(Difference { place, sides: excerpts([&first.piece, &second.piece]) }));
            }
            if first.piece.is_empty() {
                return Ok(None);
            }
        }
    }

    fn alike(&self, first: &[u8], second: &[u8]) -> bool {
        // Reading each byte as a character loses nothing, whatever the encoding.
        let text = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect::<String>();
        first == second
            || self.tolerance.is_some_and(|tolerance| tolerance.accepts(&text(first), &text(second)))
    }
}

fn first_unequal_byte([first, second]: &mut [impl BufRead; 2]) -> io::Result<Option<u64>> {
    let mut offset = 0;
    loop {
        let (a, b) = (first.fill_buf()?, second.fill_buf()?);
        let length = a.len().min(b.len());
        if length == 0 || a[..length] != b[..length] {
            return Ok((a != b).then_some(offset + common_length(a, b) as u64));
        }
        first.consume(length);
        second.consume(length);
        offset += length as u64;
    }
}

fn common_length<T: PartialEq>(first: &[T], second: &[T]) -> usize {
    first.iter().zip(second).take_while(|(a, b)| a == b).count()
}

fn bytes_at(file: &mut (impl Read + Seek), offset: u64, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(io::SeekFrom::Start(offset))?;
    file.take(count).read_to_end(&mut bytes)?;
    Ok(bytes)
}

struct Lines<R> {
    file: R,
    /// The current line with its line break, or a piece of it. Empty at the end of the file.
    piece: Vec<u8>,
    number: u64,
}

impl<R: BufRead> Lines<R> {
    fn advance(&mut self, ignored: &[Regex]) -> io::Result<()> {
        loop {
            self.read_piece()?;
            let is_ignored = |pattern: &Regex| {
                pattern.is_match(String::from_utf8_lossy(&self.piece).trim_end_matches(['\r', '\n']))
            };
            if self.piece.is_empty() || !ignored.iter().any(is_ignored) {
                return Ok(());
            }
        }
    }

    fn read_piece(&mut self) -> io::Result<()> {
        self.number += u64::from(self.piece.ends_with(b"\n"));
        self.piece.clear();
        let (mut fields, mut in_field) = (0, false);
        for byte in self.file.by_ref().bytes().take(LONGEST_PIECE) {
            let byte = byte?;
            self.piece.push(byte);
            let separates = matches!(byte, b' ' | b'\t' | b',' | b';');
            fields += usize::from(in_field && separates);
            in_field = !separates;
            if byte == b'\n' || fields == MOST_FIELDS {
                break;
            }
        }
        Ok(())
    }
}

const END: &str = "(the end)";

fn hexadecimal(bytes: &[u8]) -> String {
    let digits: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    if bytes.is_empty() { END.to_owned() } else { digits.join(" ") }
}

/// The parts of two lines around the place where they part.
fn excerpts(lines: [&[u8]; 2]) -> [String; 2] {
    let characters = lines.map(|line| {
        let escaped =
            line.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()));
        escaped.collect::<String>().chars().collect::<Vec<_>>()
    });
    let parting = common_length(&characters[0], &characters[1]);
    let one_is_broken = lines.iter().any(|line| line.ends_with(b"\n"));
    characters.map(|line| {
        let (start, end) =
            (parting.saturating_sub(SHOWN_CHARACTERS), line.len().min(parting + SHOWN_CHARACTERS));
        let shown: String = line[start..end].iter().collect();
        let after = match line.last() {
            None => return END.to_owned(),
            Some(_) if end < line.len() => "...",
            Some('\n') => "",
            Some(_) if one_is_broken => " (no line break)",
            Some(_) => "",
        };
        format!(
            "{}\"{}\"{after}",
            if start > 0 { "..." } else { "" },
            escape_controls(shown.trim_end_matches('\n'))
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(leniency: &Leniency, first: &[u8], second: &[u8]) -> String {
        // Unequal buffers make the two sides advance in different steps.
        let files = [(first, 7), (second, 64)]
            .map(|(bytes, size)| BufReader::with_capacity(size, io::Cursor::new(bytes)));
        let difference = leniency.compare(files).unwrap();
        difference.map_or("alike".into(), |Difference { place, sides: [a, b] }| {
            format!("{}: {a} | {b}", &place[2..])
        })
    }

    #[test]
    fn the_first_difference_is_shown() {
        let cases: [(&[u8], &[u8], &str); 9] = [
            (b"", b"", "alike"),
            (b"a long enough line\n\0", b"a long enough line\n\0", "alike"),
            (b"a\nb\nc\n", b"a\nB\nC\n", r#"line 2: "b" | "B""#),
            (b"a\n", b"a\n\n", r#"line 2: (the end) | """#),
            (b"a\n", b"a", r#"line 1: "a" | "a" (no line break)"#),
            (b"a\r\n", b"a\x1b\n", r#"line 1: "a\r" | "a\u{1b}""#),
            (b"\xff\n", b"\xfe\n", r#"line 1: "\xff" | "\xfe""#),
            (b"\x00123456789", b"\x0012345678!", "byte offset 9: 39 | 21"),
            (b"\0", b"\0\0\x01", "byte offset 1: (the end) | 00 01"),
        ];
        for (first, second, expected) in cases {
            assert_eq!(compare(&Leniency::default(), first, second), expected);
        }
    }

    #[test]
    fn leniency_applies_to_text_alone() {
        let leniency = Leniency {
            ignored_lines: &[Regex::new("^time.*s$").unwrap()],
            tolerance: Some(Tolerance { relative: 0.01, absolute: 0.0 }),
        };
        let cases: [(&[u8], &[u8], &str); 4] = [
            (b"time 1s\r\n1.001\n", b"1.002\ntime 2s\ntime 3s", "alike"),
            (b"time 1s\n1.0\n", b"1.1\n", r#"line 2: "1.0" | "1.1""#),
            (b"\xff 1.0\n", b"\xfe 1.0\n", r#"line 1: "\xff 1.0" | "\xfe 1.0""#),
            (b"\0 1.001", b"\0 1.002", "byte offset 6: 31 | 32"),
        ];
        for (first, second, expected) in cases {
            assert_eq!(compare(&leniency, first, second), expected);
        }
    }

    #[test]
    fn a_very_long_line_is_compared_in_pieces() {
        let leniency =
            Leniency { tolerance: Some(Tolerance { relative: 0.01, absolute: 0.0 }), ..Leniency::default() };
        let [first, second] = ["1.0, ", "0.9999, "].map(|field| field.repeat(2 * MOST_FIELDS + 1));
        assert_eq!(compare(&leniency, first.as_bytes(), second.as_bytes()), "alike");
        let shown = compare(&leniency, (first.clone() + "x").as_bytes(), (first + "y").as_bytes());
        assert!(shown.starts_with("line 1: ") && shown.ends_with("y\"") && shown.len() < 300, "{shown}");
    }
}
