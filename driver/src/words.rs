//! Command lines as text, in the syntax of response files, which clang also prints its jobs in.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::process::Command;
use std::{fs, io};

use tempfile::NamedTempFile;

/// Far below any system's limit on arguments.
const LONGEST_COMMAND: usize = 64 << 10;

/// The words of `text`. Quotes group, and a backslash protects any byte.
pub fn split(text: &[u8]) -> Vec<OsString> {
    let (mut words, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        words.extend(take_line(&mut rest));
    }
    words
}

/// Removes words from `text`, up to and with the first line break that is outside them.
pub fn take_line(text: &mut &[u8]) -> Vec<OsString> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    while let Some(&byte) = text.split_off_first() {
        match byte {
            b'\\' => word.get_or_insert_default().extend(text.split_off_first()),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            b'\n' if quote.is_none() => break,
            _ if quote.is_none() && byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.into_iter().chain(word).map(OsString::from_vec).collect()
}

/// Text that [`split`] turns back into `words`.
pub fn join(words: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for word in words {
        text.push(b'"');
        for &byte in word.as_encoded_bytes() {
            text.extend(b"\"\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
        }
        text.extend(b"\" ");
    }
    text
}

/// A command, and the response file that holds its arguments if they are too long to pass.
pub fn command(program: &OsStr, arguments: &[OsString]) -> io::Result<(Command, Option<NamedTempFile>)> {
    let mut command = Command::new(program);
    if arguments.iter().map(|word| word.len() + 1).sum::<usize>() <= LONGEST_COMMAND {
        command.args(arguments);
        return Ok((command, None));
    }
    // flang looks for its mode before it reads the file.
    let (mode, rest) = arguments.split_at(usize::from(arguments[0] == "-fc1"));
    let file = crate::children::temporary_file()?;
    fs::write(&file, join(rest))?;
    command.args(mode).arg(glued("@", file.path()));
    Ok((command, Some(file)))
}

/// An option with its value attached.
pub fn glued(option: &str, value: impl AsRef<OsStr>) -> OsString {
    OsString::from_iter([option.as_ref(), value.as_ref()])
}

/// A long option as clap reads it, from one with one dash or two.
pub fn with_two_dashes(word: &OsStr) -> OsString {
    glued(if starts_with_any(word, &["--"]) { "" } else { "-" }, word)
}

pub fn starts_with_any(word: &OsStr, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|start| word.as_encoded_bytes().starts_with(start.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_as_compilers_do() {
        assert_eq!(split(b"a\\ b 'c \"d'\r\n-DX=\"1 \\\"2\" \"\""), ["a b", "c \"d", "-DX=1 \"2", ""]);
    }

    #[test]
    fn any_words_survive_a_file() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut word = || (0..random.usize(..6)).map(|_| b"a \n\\\"'\xFF$"[random.usize(..8)]).collect();
            let words = [word(), word(), word()].map(OsString::from_vec);
            assert_eq!(split(&join(&words)), words);
        }
    }
}
