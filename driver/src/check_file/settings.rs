//! The keys that describe a comparison or a module. They are the options of a command line, read by the same
//! parser, so that the two cannot drift apart.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, ArgAction, Args, Command};
use kerf_transforms::Pipeline;
use toml_edit::{Item, Value};

use super::subjects::Module;
use crate::comparison::Comparison;

/// The words of a command line, by the key that they came from.
#[derive(Clone, Default)]
pub struct Settings(BTreeMap<String, Vec<String>>);

const ARGUMENTS: &str = "args";

/// The parser of the options `T`.
pub fn command<T: Args>() -> Command {
    T::augment_args(Command::new("check").no_binary_name(true))
}

fn key_of(option: &Arg) -> String {
    match option.get_id().as_str() {
        "arguments" => ARGUMENTS.to_owned(),
        "level" => "opt-level".to_owned(),
        id => option.get_long().map_or_else(|| id.replace('_', "-"), str::to_owned),
    }
}

pub fn keys(command: &Command) -> Vec<String> {
    command.get_arguments().map(key_of).collect()
}

impl Settings {
    /// Sets one of the [`keys`], if `item` is a valid value for it. `source` is the file's text.
    pub fn set(&mut self, command: &Command, key: &str, item: &Item, source: &str) -> Result<()> {
        let text_of = |value| if key == ARGUMENTS { argument(value, source) } else { text_of(value) };
        let option = command.get_arguments().find(|option| key_of(option) == key).expect("the key is known");
        let values = match item.as_array() {
            _ if !option.get_action().takes_values() => {
                Vec::from_iter(item.as_bool().context("expected true or false")?.then(String::new))
            }
            Some(array) => {
                ensure!(matches!(option.get_action(), ArgAction::Append), "expected one value, not a list");
                array.iter().map(|value| text_of(Some(value))).collect::<Result<_>>()?
            }
            None => vec![text_of(item.as_value())?],
        };
        let words = values.into_iter().map(|value| match (option.get_long(), option.get_short()) {
            (Some(long), _) if item.is_bool() => format!("--{long}"),
            (Some(long), _) => format!("--{long}={value}"),
            (None, Some(short)) => format!("-{short}={value}"),
            (None, None) if key != ARGUMENTS && value.starts_with('-') => format!("./{value}"),
            (None, None) => value,
        });
        let words: Vec<_> = (key == ARGUMENTS).then(|| "--".to_owned()).into_iter().chain(words).collect();
        command
            .clone()
            .mut_args(|option| option.required(false))
            .try_get_matches_from(&words)
            .map_err(reason)?;
        self.0.insert(key.to_owned(), words);
        Ok(())
    }

    /// Keys that `T` lacks are defaults that were meant for comparisons.
    fn parse<T: Args>(mut self) -> Result<T> {
        let command = command::<T>();
        let known = keys(&command);
        self.0.retain(|key, words| known.contains(key) && !words.is_empty());
        for key in command.get_arguments().filter(|option| option.is_required_set()).map(key_of) {
            ensure!(self.0.contains_key(&key), "'{key}' is missing or empty");
        }
        ensure!(self.0.contains_key("passes") || self.0.contains_key("vary"), "'passes' is missing or empty");
        let last = self.0.remove(ARGUMENTS);
        let matches =
            command.try_get_matches_from(self.0.into_values().chain(last).flatten()).map_err(reason)?;
        Ok(T::from_arg_matches(&matches)?)
    }

    pub fn module(self) -> Result<Module> {
        let module = self.parse::<Module>()?;
        module.passes.iter().try_for_each(|passes| Pipeline::parse(passes).map(drop))?;
        Ok(module)
    }

    pub fn comparison(self) -> Result<Comparison> {
        let mut comparison = self.parse::<Comparison>()?;
        // A stored figure must not depend on how kerf was started.
        comparison.stdin.get_or_insert_with(|| "/dev/null".into());
        comparison.pipelines()?;
        Ok(comparison)
    }
}

pub fn text_of(value: Option<&Value>) -> Result<String> {
    match value {
        Some(Value::String(text)) => Ok(text.value().clone()),
        Some(Value::Integer(number)) => Ok(number.value().to_string()),
        Some(Value::Float(number)) => Ok(format!("{:?}", number.value())),
        _ => bail!("expected a string or a number"),
    }
}

/// A number other than a plain integer would reach the program in another spelling than the file's.
fn argument(value: Option<&Value>, source: &str) -> Result<String> {
    let text = text_of(value)?;
    let written = value.and_then(Value::span).map_or("", |span| &source[span]);
    let is_exact = value.is_some_and(|value| value.is_str() || value.is_integer() && written == text);
    ensure!(is_exact, "expected a string or a plain decimal integer; write \"{written}\" in quotes");
    Ok(text)
}

/// clap's complaint without its advice on command lines.
fn reason(error: clap::Error) -> anyhow::Error {
    let text = error.to_string();
    let complaint = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    anyhow!("{complaint}")
}
