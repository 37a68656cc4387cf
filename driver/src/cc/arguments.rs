//! Picks kerf's options out of a compiler's command line.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};

use super::words::{split, starts_with_any};
use crate::input::BYTE_ORDER_MARK;

const MAX_NESTING: usize = 32;

/// The compiler's options whose value, in the next word, could be taken for one of kerf's.
const WITH_VALUE: [&str; 7] = ["-MF", "-MQ", "-MT", "-mllvm", "-mmlir", "-o", "-z"];

/// Rewrites `words` as kerf's options, `--` and the compiler's, with response files read.
pub fn separate(command: &clap::Command, words: &[OsString]) -> Result<Vec<OsString>> {
    if matches!(words, [word] if word == "--help" || word == "-h") {
        return Ok(words.to_vec());
    }
    let words = expand(words.to_vec(), 0)?;
    // Otherwise `--entry` is the linker's.
    let is_whole = words.iter().any(|word| name_of(word) == Some("whole-program"));
    let is_ours = |name: &&str| !["help", "version"].contains(name) && (is_whole || *name != "entry");
    let (mut ours, mut theirs, mut words) = (Vec::new(), Vec::new(), words.into_iter());
    while let Some(word) = words.next() {
        let name = name_of(&word).filter(is_ours);
        if let Some(option) =
            name.and_then(|name| command.get_arguments().find(|o| o.get_long() == Some(name)))
        {
            let bytes = word.as_encoded_bytes();
            let has_next = option.get_action().takes_values() && !bytes.contains(&b'=');
            let dashes = if bytes.starts_with(b"--") { "" } else { "-" };
            ours.push(OsString::from_iter([dashes.as_ref(), word.as_os_str()]));
            ours.extend(words.by_ref().take(usize::from(has_next)));
        } else {
            let following = match word.to_str() {
                Some("--") => usize::MAX,
                Some(text) if WITH_VALUE.contains(&text) => 1,
                _ => usize::from(starts_with_any(&word, &["-X"]) && !word.as_encoded_bytes().contains(&b'=')),
            };
            theirs.extend([word].into_iter().chain(words.by_ref().take(following)));
        }
    }
    Ok([ours, vec!["--".into()], theirs].concat())
}

/// `name` in `-name`, `--name` or either with `=value`.
fn name_of(word: &OsStr) -> Option<&str> {
    let option = word.as_encoded_bytes().split(|&byte| byte == b'=').next()?;
    let option = str::from_utf8(option).ok()?.strip_prefix('-')?;
    Some(option.strip_prefix('-').unwrap_or(option))
}

/// A file that cannot be read as plain text is left for the compiler to read or complain of.
fn expand(words: Vec<OsString>, depth: usize) -> Result<Vec<OsString>> {
    let mut expanded = Vec::new();
    for word in words {
        let text = word.as_bytes().strip_prefix(b"@").and_then(|name| fs::read(OsStr::from_bytes(name)).ok());
        match text.filter(|text| !text.contains(&0)) {
            Some(text) => {
                ensure!(depth < MAX_NESTING, "the response file {} includes itself", word.display());
                expanded
                    .extend(expand(split(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text)), depth + 1)?);
            }
            None => expanded.push(word),
        }
    }
    Ok(expanded)
}
