//! Rewrites a command line in the habits of LLVM's tools and of compilers into one that clap reads.
//!
//! `-passes=x` becomes `--passes=x`. Where a command compiles sources, `-std=c99` and the like become
//! `--cflag=-std=c99`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use clap::{Arg, Command};

use crate::toolchain::SOURCE_LEVELS;
use crate::words::{glued, with_two_dashes};

/// The short options that take their value with no space, as in `-O2`.
const GLUED: &str = "DILOjl";

/// Compiler flags are known by these beginnings.
const COMPILER_FLAGS: [&str; 9] =
    ["--target=", "-f", "-g", "-m", "-pedantic", "-pthread", "-std=", "-W", "-w"];

/// Compiler flags whose value may be the next word.
const COMPILER_FLAGS_WITH_VALUE: [&str; 6] = ["-U", "-Xclang", "-include", "-iquote", "-isystem", "-mllvm"];

/// `command` is the one that `words` name, and has been built.
pub fn normalize(command: &Command, words: Vec<OsString>) -> Vec<OsString> {
    let mut words = words.into_iter().peekable();
    let mut normal: Vec<_> = words.next().into_iter().collect();
    while let Some(word) = words.next() {
        let word = short_with_one_dash(word);
        let text = word.to_string_lossy().into_owned();
        if text == "--" {
            normal.extend([word].into_iter().chain(words.by_ref()));
        } else if !text.starts_with('-') || text == "-" {
            normal.push(word);
        } else if text == "-O"
            && long_option(command, "--cflag").is_some()
            && !words.peek().is_some_and(is_level)
        {
            normal.push("-O1".into());
        } else if let Some(option) = long_option(command, &text) {
            normal.push(with_two_dashes(&word));
            normal.extend(words.by_ref().take(usize::from(takes_value(option) && !text.contains('='))));
        } else if let Some(option) = short_option(command, &text) {
            normal.push(word);
            normal.extend(words.by_ref().take(usize::from(takes_value(option) && text.len() == 2)));
        } else if long_option(command, "--cflag").is_some() && is_compiler_flag(&text) {
            let value = words.by_ref().take(usize::from(COMPILER_FLAGS_WITH_VALUE.contains(&text.as_str())));
            normal.extend([word].into_iter().chain(value).map(|word| glued("--cflag=", word)));
        } else {
            // As an unknown long option it is reported whole, with the nearest known one.
            normal.push(if text.len() == 2 { word } else { with_two_dashes(&word) });
        }
    }
    normal
}

/// LLVM's tools also take `--S` and `--O2`.
fn short_with_one_dash(word: OsString) -> OsString {
    match word.as_encoded_bytes() {
        bytes @ ([b'-', b'-', _] | [b'-', b'-', b'O', _] | [b'-', b'-', _, b'=', ..]) => {
            OsStr::from_bytes(&bytes[1..]).to_owned()
        }
        _ => word,
    }
}

fn long_option<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let name = word.trim_start_matches('-').split('=').next()?;
    command.get_arguments().find(|option| {
        option.get_long() == Some(name)
            || option.get_all_aliases().is_some_and(|aliases| aliases.contains(&name))
    })
}

fn short_option<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let mut rest = word[1..].chars();
    let letter = rest.next()?;
    let alone = rest.next().is_none_or(|next| next == '=');
    command
        .get_arguments()
        .find(|option| option.get_short() == Some(letter) && (alone || GLUED.contains(letter)))
}

fn is_level(word: &OsString) -> bool {
    SOURCE_LEVELS.iter().any(|level| word == level)
}

fn is_compiler_flag(word: &str) -> bool {
    COMPILER_FLAGS.iter().chain(&COMPILER_FLAGS_WITH_VALUE).any(|start| word.starts_with(start))
}

fn takes_value(option: &Arg) -> bool {
    option.get_num_args().is_some_and(|range| range.min_values() > 0)
}
