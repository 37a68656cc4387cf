//! Values as JSON holds them.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Map, Value, json};

/// Serialises paths, which need not be UTF-8, as well as JSON can hold them.
pub fn lossy<S: serde::Serializer>(
    words: &[impl AsRef<std::ffi::OsStr>],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(words.iter().map(|word| word.as_ref().to_string_lossy()))
}

pub fn lossy_path<S: serde::Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_deref().map(Path::to_string_lossy).serialize(serializer)
}

pub fn fields(structure: impl Serialize) -> Map<String, Value> {
    let Value::Object(fields) = json!(structure) else { panic!("the structure has named fields") };
    fields
}

/// A whole file.
pub fn pretty(document: &impl Serialize) -> serde_json::Result<String> {
    Ok(serde_json::to_string_pretty(document)? + "\n")
}

/// A JSON value, with no quotes if it is a string.
pub fn unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
