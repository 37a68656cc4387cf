//! The keys of a machine and the values that each accepts. The preset gives every key and its type.

use serde::Deserialize;
use toml::{Table, Value};

use super::{RegisterFile, StackSaving};
use crate::{Machine, Size, nearest};

/// Keeps every sum of costs far from overflow.
const LARGEST: i64 = 1_000_000;

/// A key, split at its dots.
pub(super) type Key = Vec<String>;

/// Every value that is not a table, with its key.
pub(super) fn leaves(table: &Table) -> Vec<(Key, &Value)> {
    let mut found = Vec::new();
    for (name, value) in table {
        let within = value.as_table().map_or_else(|| vec![(Key::new(), value)], leaves);
        found.extend(within.into_iter().map(|(key, value)| ([vec![name.clone()], key].concat(), value)));
    }
    found
}

pub(super) fn assign(settings: &mut Table, key: &[String], value: &Value) -> Result<(), String> {
    let path: Vec<&str> = key.iter().map(String::as_str).collect();
    let name = path.join(".");
    let example = match path[..] {
        ["library", "call", _] => Value::Integer(0),
        ["library", "unit", function] if Size::of_function(function).is_some() => Value::Float(0.0),
        ["library", "unit", function] => {
            return Err(format!(
                "`{name}` would have no effect: kerf cannot tell the size of a call of `{function}`"
            ));
        }
        _ => leaves(settings)
            .into_iter()
            .find_map(|(known, value)| (known == key).then(|| value.clone()))
            .ok_or_else(|| unknown_key(settings, &name))?,
    };
    let value = checked(&path, &example, value)
        .map_err(|wanted| format!("`{name}` must be {wanted}, not {value}"))?;
    let (last, tables) = path.split_last().expect("a known key is not empty");
    let table =
        tables.iter().fold(settings, |table, &name| table[name].as_table_mut().expect("the key is known"));
    table.insert((*last).to_owned(), value);
    Ok(())
}

fn unknown_key(settings: &Table, name: &str) -> String {
    let known: Vec<_> = leaves(settings).into_iter().map(|(key, _)| key.join(".")).collect();
    let prefix = format!("{name}.");
    match known.iter().find(|key| key.starts_with(&prefix)) {
        Some(member) => format!("`{name}` is a group of keys; set one of them, such as `{member}`"),
        None => match nearest_key(name, &known) {
            Some(key) => format!("unknown key `{name}`; the nearest is `{key}`"),
            None => format!("unknown key `{name}`"),
        },
    }
}

/// The key may also have been given without its group, or in the wrong one.
fn nearest_key<'a>(name: &str, known: &'a [String]) -> Option<&'a str> {
    fn last(key: &str) -> &str {
        key.rsplit('.').next().unwrap_or(key)
    }
    let keys = || known.iter().map(String::as_str);
    nearest(name, keys()).or_else(|| {
        let ending = nearest(last(name), keys().map(last))?;
        keys().find(|key| last(key) == ending)
    })
}

/// `value` as the type of `example`, or else what the key accepts.
fn checked(key: &[&str], example: &Value, value: &Value) -> Result<Value, String> {
    let accept = |good: bool, wanted: &str| if good { Ok(value.clone()) } else { Err(wanted.to_owned()) };
    match (key, example) {
        (["cores"], _) => accept(value.as_integer() == Some(1), "1 (kerf simulates a single core)"),
        (["cut", "stack"], _) => {
            accept(StackSaving::deserialize(value.clone()).is_ok(), "\"written\" or \"whole\"")
        }
        (_, Value::Boolean(_)) => accept(value.is_bool(), "true or false"),
        (_, Value::Integer(_)) => {
            let (least, most) = match key {
                ["latency", _] => (1, LARGEST),
                ["registers", _, "count"] => (4, 1024),
                ["isa", "immediate_bits"] => (2, 32),
                ["isa", "upper_immediate_bits"] => (0, 32),
                ["isa", "inline_copy_stores"] => (0, 64),
                _ => (0, LARGEST),
            };
            let good = value.as_integer().is_some_and(|number| (least..=most).contains(&number));
            accept(good, &format!("a whole number from {least} to {most}"))
        }
        _ => {
            let least = if matches!(key, ["library", "unit", _]) { 0.0 } else { 0.001 };
            let number = value.as_float().or(value.as_integer().map(|number| number as f64));
            let number = number.filter(|number| (least..=LARGEST as f64).contains(number));
            number.map(Value::Float).ok_or_else(|| format!("a number from {least} to {LARGEST}"))
        }
    }
}

/// The group of keys that contradict each other, and how.
pub(super) fn contradiction(machine: &Machine) -> Option<(String, String)> {
    let files = [("integer", machine.registers.integer), ("float", machine.registers.float)];
    let (name, RegisterFile { count, saved, arguments }) =
        files.into_iter().find(|(_, file)| file.saved + file.arguments > file.count)?;
    let group = format!("registers.{name}");
    let message = format!(
        "`{group}`: `saved` ({saved}) and `arguments` ({arguments}) together exceed `count` ({count})"
    );
    Some((group, message))
}
