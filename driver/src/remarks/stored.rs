//! Remarks and locations read back from JSON.

use anyhow::{Context, Result};
use kerf_transforms::{Remark, RemarkKind, SourceLocation};
use serde_json::{Value, json};

use super::KINDS;

pub fn kind_named(name: &str) -> Option<RemarkKind> {
    KINDS.into_iter().find(|kind| json!(kind) == name)
}

/// A remark as the record of an object holds it.
pub fn read_remark(fields: &Value) -> Result<Remark> {
    let text = |key: &str| fields[key].as_str().with_context(|| format!("a remark has no {key}"));
    // The names of passes and remarks are static in kerf's own, and these are needed for as long.
    let name = |key| text(key).map(|name| &*name.to_owned().leak());
    let kind = kind_named(text("kind")?).context("a remark is of an unknown kind")?;
    Ok(Remark {
        location: fields["location"].as_str().and_then(read_location),
        args: fields["args"].as_object().cloned().unwrap_or_default(),
        unasked: fields["unasked"] == true,
        ..Remark::new(name("pass")?, kind, name("name")?, text("function")?, text("message")?)
    })
}

/// `FILE:LINE:COLUMN` or `FILE:LINE`.
pub fn read_location(text: &str) -> Option<SourceLocation> {
    fn split(text: &str) -> Option<(&str, u32)> {
        text.rsplit_once(':').and_then(|(rest, number)| Some((rest, number.parse().ok()?)))
    }
    let (rest, last) = split(text)?;
    let (file, line, column) = split(rest).map_or((rest, last, 0), |(file, line)| (file, line, last));
    Some(SourceLocation { file: file.to_owned(), line, column })
}
