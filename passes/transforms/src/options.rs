//! The options of a pass: declared once, then used to parse, list and correct them.

use globset::{Glob, GlobSet};

use crate::suggest::{did_you_mean, nearest};

/// What an option takes. Words in capitals stand for the value in listings.
#[derive(Clone, Copy, Debug)]
pub enum OptionKind {
    /// Present or absent; `no-NAME` is the same as absent.
    Flag,
    /// One of these words. The first is the default.
    Choice(&'static [&'static str]),
    /// A whole number.
    Number { default: u64 },
    /// Any text.
    Text { placeholder: &'static str, default: &'static str },
    /// Any text, any number of times.
    Repeated { placeholder: &'static str },
}

#[derive(Clone, Copy, Debug)]
pub struct OptionInfo {
    pub name: &'static str,
    pub kind: OptionKind,
    pub summary: &'static str,
}

impl OptionInfo {
    pub const fn flag(name: &'static str, summary: &'static str) -> Self {
        Self { name, kind: OptionKind::Flag, summary }
    }

    /// How the option is written, such as `solver=ilp|greedy`.
    pub fn usage(&self) -> String {
        match self.kind {
            OptionKind::Flag => self.name.to_owned(),
            OptionKind::Choice(words) => format!("{}={}", self.name, words.join("|")),
            OptionKind::Number { .. } => format!("{}=N", self.name),
            OptionKind::Text { placeholder, .. } | OptionKind::Repeated { placeholder } => {
                format!("{}={placeholder}", self.name)
            }
        }
    }

    /// The summary, with the default or the right to repeat.
    pub fn description(&self) -> String {
        match self.kind {
            OptionKind::Flag => self.summary.to_owned(),
            OptionKind::Choice(words) => format!("{} (default: {})", self.summary, words[0]),
            OptionKind::Number { default } => format!("{} (default: {default})", self.summary),
            OptionKind::Text { default, .. } => format!("{} (default: {default})", self.summary),
            OptionKind::Repeated { .. } => format!("{} (may be repeated)", self.summary),
        }
    }

    fn check(&self, value: Option<&str>) -> Result<(), String> {
        let name = self.name;
        match (self.kind, value) {
            (OptionKind::Flag, None) => Ok(()),
            (OptionKind::Flag, Some(_)) => Err(format!("option '{name}' takes no value")),
            (_, None | Some("")) => Err(format!("option '{name}' needs a value: {}", self.usage())),
            (OptionKind::Choice(words), Some(value)) if !words.contains(&value) => Err(format!(
                "'{value}' is not a value of option '{name}', which takes {}{}",
                words.join(" or "),
                did_you_mean(nearest(value, words.iter().copied()))
            )),
            (OptionKind::Number { .. }, Some(value)) if value.parse::<u64>().is_err() => {
                Err(format!("option '{name}' takes a whole number up to {}, not '{value}'", u64::MAX))
            }
            _ => Ok(()),
        }
    }
}

/// The checked options of one use of a pass.
///
/// The getters panic when asked for an option that the pass did not declare with that kind.
#[derive(Debug)]
pub struct Options {
    declared: &'static [OptionInfo],
    given: Vec<(&'static str, String)>,
}

impl Options {
    /// Checks parameters of the form `NAME` or `NAME=VALUE` against the declared options.
    pub fn parse(declared: &'static [OptionInfo], parameters: &[String]) -> Result<Self, String> {
        let mut options = Self { declared, given: Vec::new() };
        let mut seen = Vec::new();
        for parameter in parameters {
            let (name, value) = parameter.split_once('=').map_or((&**parameter, None), |(n, v)| (n, Some(v)));
            let negates = |info: &OptionInfo| {
                matches!(info.kind, OptionKind::Flag) && name.strip_prefix("no-") == Some(info.name)
            };
            let info = declared.iter().find(|info| info.name == name || negates(info));
            let info = info.ok_or_else(|| unknown_option(declared, name))?;
            info.check(value)?;
            if !matches!(info.kind, OptionKind::Repeated { .. }) {
                if seen.contains(&info.name) {
                    return Err(format!("option '{}' is given twice", info.name));
                }
                seen.push(info.name);
            }
            if !negates(info) {
                options.given.push((info.name, value.unwrap_or_default().to_owned()));
            }
        }
        Ok(options)
    }

    /// Whether a flag is set, or any other option was given.
    pub fn has(&self, name: &str) -> bool {
        !self.all(name).is_empty()
    }

    /// The value of a choice or a text option.
    pub fn text(&self, name: &str) -> &str {
        let default = match self.kind(name) {
            OptionKind::Choice(words) => words[0],
            OptionKind::Text { default, .. } => default,
            _ => panic!("option '{name}' is not text"),
        };
        self.all(name).pop().unwrap_or(default)
    }

    pub fn number(&self, name: &str) -> u64 {
        let OptionKind::Number { default } = self.kind(name) else {
            panic!("option '{name}' is not a number")
        };
        self.all(name).pop().map_or(default, |value| value.parse().expect("checked when parsed"))
    }

    /// Every value given for an option, in order.
    pub fn all(&self, name: &str) -> Vec<&str> {
        self.kind(name);
        self.given.iter().filter(|(given, _)| *given == name).map(|(_, value)| value.as_str()).collect()
    }

    /// The patterns given for a repeated option.
    pub fn globs(&self, name: &str) -> Result<GlobSet, String> {
        let globs: Result<Vec<_>, _> = self.all(name).into_iter().map(Glob::new).collect();
        globs.and_then(GlobSet::new).map_err(|error| error.to_string())
    }

    /// Refuses these options unless `setting`, which they depend on, is `in_force`.
    pub fn only_with(&self, names: &[&str], setting: &str, in_force: bool) -> Result<(), String> {
        match names.iter().find(|name| !in_force && self.has(name)) {
            Some(name) => Err(format!("'{name}' only applies to {setting}")),
            None => Ok(()),
        }
    }

    fn kind(&self, name: &str) -> OptionKind {
        let info = self.declared.iter().find(|info| info.name == name);
        info.unwrap_or_else(|| panic!("option '{name}' is not declared")).kind
    }
}

fn unknown_option(declared: &[OptionInfo], name: &str) -> String {
    if declared.is_empty() {
        return format!("unknown option '{name}': the pass has no options");
    }
    let as_value = |info: &OptionInfo| match info.kind {
        OptionKind::Choice(words) => Some(format!("{}={}", info.name, nearest(name, words.iter().copied())?)),
        _ => None,
    };
    let as_name = nearest(name, declared.iter().map(|info| info.name)).map(str::to_owned);
    let suggestion = as_name.or_else(|| declared.iter().find_map(as_value));
    let usages: Vec<_> = declared.iter().map(OptionInfo::usage).collect();
    format!("unknown option '{name}' (it has {}){}", usages.join(", "), did_you_mean(suggestion.as_deref()))
}
