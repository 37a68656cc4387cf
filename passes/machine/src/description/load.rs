//! Reading a machine: a preset, then a file's keys, then the command line's.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use toml::de::DeTable;
use toml::{Table, Value};

use super::conflicts::conflict;
use super::keys::{self, Key};
use crate::Machine;

/// Each preset's name and file. The first gives every key; the others name it as their base.
pub const PRESETS: [(&str, &str); 10] = [
    ("mcu", include_str!("../../presets/mcu.toml")),
    ("native", include_str!("../../presets/native.toml")),
    ("cluster16", include_str!("../../presets/cluster16.toml")),
    ("vliw1", include_str!("../../presets/vliw1.toml")),
    ("vliw2", include_str!("../../presets/vliw2.toml")),
    ("vliw4", include_str!("../../presets/vliw4.toml")),
    ("c6x", include_str!("../../presets/c6x.toml")),
    ("cortex-m", include_str!("../../presets/cortex-m.toml")),
    ("rv32", include_str!("../../presets/rv32.toml")),
    ("msp430", include_str!("../../presets/msp430.toml")),
];

const FORMAT: i64 = 1;
const MOST_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub struct Error {
    /// A file and line, or an option.
    place: String,
    message: String,
}

impl Machine {
    /// Reads a preset or a machine file, and applies `overrides` of the form `KEY=VALUE` in order.
    pub fn load(name_or_path: impl AsRef<Path>, overrides: &[String]) -> Result<Self, Error> {
        Self::load_checked(name_or_path, overrides, |_| None)
    }

    /// As [`Machine::load`], with a further check, which gives the key at fault and what is wrong.
    pub fn load_checked(
        name_or_path: impl AsRef<Path>,
        overrides: &[String],
        check: impl FnOnce(&Self) -> Option<(String, String)>,
    ) -> Result<Self, Error> {
        let path = name_or_path.as_ref();
        let text = match path.to_str().and_then(preset) {
            Some(text) => text.to_owned(),
            None => read(path).map_err(|message| Error { place: path.display().to_string(), message })?,
        };
        let source = Source { name: &path.display().to_string(), text: text.trim_start_matches('\u{feff}') };
        let mut settings = source.settings()?;
        for setting in overrides {
            apply(&mut settings, setting).map_err(|message| option_error(setting, message))?;
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        settings.insert("name".to_owned(), name.as_ref().into());
        let machine =
            settings.try_into().map_err(|error: toml::de::Error| source.error(None, error.message()))?;
        match conflict(&machine).or_else(|| check(&machine)) {
            None => Ok(machine),
            Some((group, message)) => {
                Err(match overrides.iter().rfind(|setting| setting.starts_with(&group)) {
                    Some(setting) => option_error(setting, message),
                    None => source.key_error(&split_key(&group), message),
                })
            }
        }
    }

    /// A machine file that gives this machine, if it is named after it.
    pub fn to_file(&self) -> String {
        let mut settings = Table::try_from(self).expect("a machine is a table");
        settings.remove("name");
        format!("format = {FORMAT}\n{settings}")
    }
}

fn preset(name: &str) -> Option<&'static str> {
    PRESETS.iter().find(|preset| preset.0 == name).map(|preset| preset.1)
}

fn unknown_preset(name: &str) -> String {
    let names = PRESETS.map(|preset| preset.0);
    match crate::nearest(name, names) {
        Some(nearest) => format!("the nearest preset is `{nearest}` (of {})", names.join(", ")),
        None => format!("the presets are {}", names.join(", ")),
    }
}

fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let outcome = File::open(path).and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes));
    let bare_name = path.extension().is_none() && path.components().count() <= 1;
    match outcome {
        Err(_) if bare_name => {
            Err(format!("no such preset or machine file; {}", unknown_preset(&path.to_string_lossy())))
        }
        Err(error) => Err(format!("cannot read the machine file: {error}")),
        Ok(length) if length > MOST_BYTES => {
            Err(format!("a machine file may hold at most {MOST_BYTES} bytes"))
        }
        Ok(_) => String::from_utf8(bytes).map_err(|_| "a machine file must be UTF-8 text".to_owned()),
    }
}

fn split_key(key: &str) -> Key {
    key.split('.').map(|part| part.trim().to_owned()).collect()
}

fn apply(settings: &mut Table, setting: &str) -> Result<(), String> {
    let (key, text) = setting.split_once('=').ok_or("expected KEY=VALUE")?;
    // A shell takes the quotes off a string.
    let value = text.trim().parse().unwrap_or_else(|_| Value::from(text.trim()));
    keys::assign(settings, &split_key(key), &value)
}

fn option_error(setting: &str, message: String) -> Error {
    Error { place: format!("--set {setting}"), message }
}

struct Source<'a> {
    name: &'a str,
    text: &'a str,
}

impl Source<'_> {
    /// The value of every key, from this file or its base.
    fn settings(&self) -> Result<Table, Error> {
        let parsed = self.text.parse::<Table>();
        let mut table =
            parsed.map_err(|error| self.error(error.span().map(|span| span.start), error.message()))?;
        match table.remove("format") {
            Some(Value::Integer(FORMAT)) => {}
            Some(other) => {
                let message = format!("this kerf reads machine files of format {FORMAT}, not {other}");
                return Err(self.key_error(&split_key("format"), message));
            }
            None => {
                return Err(self.error(None, format!("a machine file must begin with `format = {FORMAT}`")));
            }
        }
        let mut settings = match table.remove("base") {
            Some(base) => self.base(&base)?,
            None if self.name == PRESETS[0].0 => return Ok(table),
            None => self.base(&PRESETS[0].0.into())?,
        };
        for (key, value) in keys::leaves(&table) {
            keys::assign(&mut settings, &key, value).map_err(|message| self.key_error(&key, message))?;
        }
        Ok(settings)
    }

    fn base(&self, base: &Value) -> Result<Table, Error> {
        let name = base.as_str().unwrap_or_default();
        let unknown =
            || self.key_error(&split_key("base"), format!("unknown base {base}; {}", unknown_preset(name)));
        Source { name, text: preset(name).ok_or_else(unknown)? }.settings()
    }

    fn key_error(&self, key: &[String], message: String) -> Error {
        let document = DeTable::parse(self.text).ok();
        let mut table = document.as_ref().map(|document| document.get_ref());
        let mut offset = None;
        for part in key {
            let Some((name, value)) = table.and_then(|table| table.get_key_value(part.as_str())) else {
                break;
            };
            offset = Some(name.span().start);
            table = value.get_ref().as_table();
        }
        self.error(offset, message)
    }

    fn error(&self, offset: Option<usize>, message: impl Into<String>) -> Error {
        let line = |offset| self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        let place =
            offset.map_or_else(|| self.name.to_owned(), |offset| format!("{}:{}", self.name, line(offset)));
        Error { place, message: message.into() }
    }
}
