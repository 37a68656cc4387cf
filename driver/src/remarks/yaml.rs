//! Remarks in the YAML that LLVM's remark tools read.

use kerf_transforms::{Remark, RemarkKind, SourceLocation};

use crate::json::unquoted;
use crate::text::printable;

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
    lines.push(argument("String", &remark.message));
    lines.extend(remark.args.iter().map(|(key, value)| argument(key, &unquoted(value))));
    lines.join("\n") + "\n...\n"
}

fn field(key: &str, value: &str) -> String {
    format!("{:16} {}", format!("{key}:"), scalar(value))
}

/// One argument for each line of `value`. LLVM's reader undoes no escape, and frees the text of a YAML block
/// before it is used. Tools join the arguments, so a space stands for each line break.
fn argument(key: &str, value: &str) -> String {
    let lines =
        value.split_inclusive('\n').map(|line| format!("  - {}", field(key, &line.replace('\n', " "))));
    lines.reduce(|text, line| text + "\n" + &line).unwrap_or_else(|| format!("  - {}", field(key, "")))
}

/// Quotes whatever YAML could take for anything but a string.
fn scalar(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["false", "n", "no", "null", "off", "on", "true", "y", "yes"];
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-'".contains(c));
    if is_word && !KEYWORDS.contains(&text.to_ascii_lowercase().as_str()) {
        text.to_owned()
    } else if printable(text) != text {
        // A JSON string is YAML too, and only that form has escapes.
        serde_json::Value::from(text).to_string()
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}
