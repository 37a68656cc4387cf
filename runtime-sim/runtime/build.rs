//! Lists the files of `ir/`, one for each part.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=ir");
    let mut names = Vec::new();
    for file in fs::read_dir("ir")? {
        names.extend(file?.file_name().to_string_lossy().strip_suffix(".ll").map(str::to_owned));
    }
    names.sort();
    let parts = names.iter().map(|name| {
        format!(r#"Part {{ name: "{name}", ir: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/ir/{name}.ll")) }},"#)
    });
    let folder = env::var_os("OUT_DIR").expect("cargo sets it");
    fs::write(Path::new(&folder).join("parts.rs"), format!("[{}]", parts.collect::<String>()))
}
