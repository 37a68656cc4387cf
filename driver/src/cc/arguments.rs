//! Picks kerf's options out of a compiler's command line.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::reading::without_byte_order_mark;
use crate::words::{split, starts_with_any, with_two_dashes};

const MAX_NESTING: usize = 32;
/// Of all the response files of a command together, each counted as often as it is named.
const MAX_BYTES: u64 = 16 << 20;
const MAX_FILES: usize = 10_000;

/// The compiler's options whose value, in the next word, could be taken for one of kerf's.
const WITH_VALUE: [&str; 7] = ["-MF", "-MQ", "-MT", "-mllvm", "-mmlir", "-o", "-z"];

/// Rewrites `words` as kerf's options, `--` and the compiler's, with response files read.
pub fn separate(command: &clap::Command, words: &[OsString]) -> Result<Vec<OsString>> {
    if matches!(words, [word] if word == "--help" || word == "-h") {
        return Ok(words.to_vec());
    }
    let (ours, theirs) = partition(command, words, Path::new(""))?;
    Ok([ours, vec!["--".into()], theirs].concat())
}

/// kerf's options and the compiler's, of a command that runs in `folder`.
pub fn partition(
    command: &clap::Command,
    words: &[OsString],
    folder: &Path,
) -> Result<(Vec<OsString>, Vec<OsString>)> {
    let words = expand(words.to_vec(), folder, 0, &mut Expanded::default())?;
    // Otherwise `--entry` is the linker's.
    let is_whole = words.iter().any(|word| name_of(word) == Some("whole-program"));
    let is_ours = |name: &&str| !["help", "version"].contains(name) && (is_whole || *name != "entry");
    let (mut ours, mut theirs, mut words) = (Vec::new(), Vec::new(), words.into_iter());
    while let Some(word) = words.next() {
        let name = name_of(&word).filter(is_ours);
        if let Some(option) =
            name.and_then(|name| command.get_arguments().find(|o| o.get_long() == Some(name)))
        {
            let has_next = option.get_action().takes_values() && !word.as_encoded_bytes().contains(&b'=');
            ours.push(with_two_dashes(&word));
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
    Ok((ours, theirs))
}

/// `name` in `-name`, `--name` or either with `=value`.
fn name_of(word: &OsStr) -> Option<&str> {
    let option = word.as_encoded_bytes().split(|&byte| byte == b'=').next()?;
    let option = str::from_utf8(option).ok()?.strip_prefix('-')?;
    Some(option.strip_prefix('-').unwrap_or(option))
}

/// The response files that have been read.
#[derive(Default)]
struct Expanded {
    files: usize,
    bytes: u64,
}

/// A file that cannot be read as plain text is left for the compiler to read or complain of.
fn expand(words: Vec<OsString>, folder: &Path, depth: usize, so_far: &mut Expanded) -> Result<Vec<OsString>> {
    let mut expanded = Vec::new();
    for word in words {
        let file = word
            .as_bytes()
            .strip_prefix(b"@")
            .and_then(|name| File::open(folder.join(OsStr::from_bytes(name))).ok());
        let mut text = Vec::new();
        let is_read = file.is_some_and(|file| file.take(MAX_BYTES + 1).read_to_end(&mut text).is_ok());
        so_far.files += usize::from(is_read);
        so_far.bytes += text.len() as u64;
        ensure!(
            so_far.bytes <= MAX_BYTES && so_far.files <= MAX_FILES,
            "at {} the response files exceed {} MiB or {MAX_FILES} files",
            word.display(),
            MAX_BYTES >> 20
        );
        if is_read && !text.contains(&0) {
            ensure!(depth < MAX_NESTING, "the response file {} includes itself", word.display());
            let words = split(without_byte_order_mark(&text));
            expanded.extend(expand(words, folder, depth + 1, so_far)?);
        } else {
            expanded.push(word);
        }
    }
    Ok(expanded)
}
