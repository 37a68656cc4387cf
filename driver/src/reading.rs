//! Reading a file that may be of any size, or endless.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The text of a file of up to `most` bytes, exactly as it stands.
pub fn read_text(path: &Path, most: u64) -> Result<String> {
    String::from_utf8(read_rest(File::open(path)?, Vec::new(), most)?).ok().context("it is not UTF-8 text")
}

pub fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(bytes)
}

/// Adds the rest of `file` to `bytes`. A regular file of more than `most` bytes is refused unread.
pub fn read_rest(file: File, mut bytes: Vec<u8>, most: u64) -> Result<Vec<u8>> {
    let limit = if most >= 1 << 30 { format!("{} GiB", most >> 30) } else { format!("{} MiB", most >> 20) };
    ensure!(file.metadata()?.len() <= most, "it is larger than {limit}");
    file.take(most + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= most, "it is larger than {limit}");
    Ok(bytes)
}
