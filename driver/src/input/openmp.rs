//! Tells whether a source needs OpenMP, without the cost of preprocessing it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

/// Whether there is an OpenMP pragma in `source`, or in a header of its own that it may include.
pub fn is_used_by(source: &Path, include_dirs: &[PathBuf]) -> bool {
    let pragma = r#"(?m)(?i:^[ \t]*!\$omp\b|^[c*]\$omp\b)|^[ \t\u{feff}]*#\s*pragma\s+omp\b|_Pragma\s*\(\s*"\s*omp\b|\[\[\s*(using\s+)?omp\s*:|(?i:pragma)\w*\s*\(\s*omp\b|\w\(\s*omp[ \t]+[a-z]"#;
    let [pragma, include] =
        [pragma, r#"#\s*include\s*["<]([^">\n]+)"#].map(|it| Regex::new(it).expect("it is valid"));
    let (mut pending, mut seen) = (vec![source.to_owned()], BTreeSet::new());
    while let Some(path) = pending.pop() {
        // Reading a pipe would take its text from the compiler.
        let Some(real) = path.canonicalize().ok().filter(|real| real.is_file() && seen.insert(real.clone()))
        else {
            continue;
        };
        let text = String::from_utf8_lossy(&std::fs::read(real).unwrap_or_default()).into_owned();
        let text = text.replace("\\\r\n", "").replace("\\\n", "");
        // The searches are slow on megabytes, so they see only the lines that could match.
        let candidates = text
            .split_inclusive('\n')
            .filter(|line| line.contains("omp") || line.contains("$OMP") || line.contains("include"));
        let text: String = candidates.filter(|line| line.contains(['#', '(', '[', '$'])).collect();
        if pragma.is_match(&text) {
            return true;
        }
        let folders = || path.parent().into_iter().chain(include_dirs.iter().map(PathBuf::as_path));
        for header in include.captures_iter(&text) {
            pending.extend(folders().map(|folder| folder.join(&header[1])).find(|path| path.is_file()));
        }
    }
    false
}
