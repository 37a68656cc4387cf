//! Remarks in the YAML that LLVM's remark tools read.

use kerf_transforms::{Remark, RemarkKind, SourceLocation};
use serde_json::Value;

pub fn document(remark: &Remark) -> String {
    let tag = match remark.kind {
        RemarkKind::Passed => "Passed",
        RemarkKind::Missed => "Missed",
        RemarkKind::Analysis => "Analysis",
    };
    let mut lines = vec![format!("--- !{tag}"), field("Pass", remark.pass), field("Name", remark.name)];
    if let Some(SourceLocation { file, line, column }) = &remark.location {
        lines.push(format!("DebugLoc:        {{ File: {}, Line: {line}, Column: {column} }}", scalar(file)));
    }
    lines.extend([field("Function", &remark.function), "Args:".to_owned()]);
    lines.push(format!("  - {}", field("String", &remark.message)));
    for (key, value) in &remark.args {
        let text = if let Value::String(text) = value { text.clone() } else { value.to_string() };
        lines.push(format!("  - {}", field(key, &text)));
    }
    lines.join("\n") + "\n...\n"
}

fn field(key: &str, value: &str) -> String {
    format!("{:16} {}", format!("{key}:"), scalar(value))
}

/// Quotes whatever YAML could take for anything but a string.
fn scalar(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["false", "n", "no", "null", "off", "on", "true", "y", "yes"];
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    if is_word && !KEYWORDS.contains(&text.to_ascii_lowercase().as_str()) {
        text.to_owned()
    } else if text.contains(char::is_control) {
        // A JSON string is YAML too, and only that form has escapes.
        Value::from(text).to_string()
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}
