//! The keys of a machine and the values that each accepts. The preset gives every key and its type.

use std::ops::RangeInclusive;

use toml::{Table, Value};

use super::MOST_L1_BYTES;
use super::vliw::MOST_CLUSTERS;
use crate::{Size, nearest};

/// Keeps every sum of costs far from overflow.
const LARGEST: i64 = 1_000_000;

const ANY_AMOUNT: RangeInclusive<f64> = 0.0..=LARGEST as f64;
const FRACTIONS: RangeInclusive<f64> = 0.0..=1.0;
const TEMPERATURES: RangeInclusive<f64> = -273.0..=500.0;
const VOLTAGES: RangeInclusive<f64> = 0.1..=10.0;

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

fn leaf<'a>(table: &'a Table, key: &[&str]) -> Option<&'a Value> {
    let (last, groups) = key.split_last()?;
    let group = groups.iter().try_fold(table, |table, &name| table.get(name)?.as_table())?;
    group.get(*last).filter(|value| !value.is_table())
}

pub(super) fn assign(settings: &mut Table, key: &[String], value: &Value) -> Result<(), String> {
    let path: Vec<&str> = key.iter().map(String::as_str).collect();
    let name = path.join(".");
    let example = match path[..] {
        ["library", "call", _] | ["vliw", "units", _] => Value::Integer(0),
        ["library", "unit", function] if Size::of_function(function).is_some() => Value::Float(0.0),
        ["library", "unit", function] => {
            return Err(format!(
                "`{name}` would have no effect: kerf cannot tell the size of a call of `{function}`"
            ));
        }
        _ => leaf(settings, &path).cloned().ok_or_else(|| unknown_key(settings, &name))?,
    };
    let value = checked(&path, &example, value).map_err(|wanted| match value.as_array() {
        Some(list) if list.iter().any(Value::is_array) => format!("`{name}` must be {wanted}"),
        _ => match nearest_value(&path, &example, value) {
            Some(near) => format!("`{name}` must be {wanted}, not {value}; the nearest is {near}"),
            None => format!("`{name}` must be {wanted}, not {value}"),
        },
    })?;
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

/// What to write for a refused `value`, where the key's range does not say so already.
fn nearest_value(key: &[&str], example: &Value, value: &Value) -> Option<Value> {
    if let Some(words) = words(key) {
        return nearest(value.as_str()?, words.iter().copied()).map(Value::from);
    }
    let given = value.as_integer().filter(|_| example.is_integer() && selects_by_bits(key))?;
    let powers = (0..32).map(|bit| 1 << bit).filter(|power| whole_numbers(key).contains(power));
    powers.min_by_key(|&power| given.abs_diff(power)).map(Value::from)
}

fn selects_by_bits(key: &[&str]) -> bool {
    matches!(
        key,
        ["icache", "bytes" | "line_bytes" | "ways"]
            | ["memory", "l1", "banks" | "bank_bytes"]
            | ["simulation", "sampling"]
    )
}

/// The values of a key that takes one of a few words.
fn words(key: &[&str]) -> Option<&'static [&'static str]> {
    Some(match key {
        ["cut", "stack"] => &["written", "whole"],
        ["faults", "kind"] => &["none", "power", "transient", "exception", "mis-speculation", "timing"],
        ["faults", "arrival"] => &["random", "periodic"],
        ["memory", "placement"] => &["auto", "l1"],
        ["queue", "kind"] => &["software", "hardware"],
        ["simulation", "mode"] => &["fast", "lock-step"],
        _ => return None,
    })
}

fn whole_numbers(key: &[&str]) -> RangeInclusive<i64> {
    match key {
        ["cores"] => 1..=256,
        ["latency", "double" | "double_multiply"] => 0..=LARGEST,
        ["vliw", "clusters"] => 0..=MOST_CLUSTERS as i64,
        ["vliw", "registers"] => 4..=1024,
        ["vliw", "bus_latency"] | ["vliw", "occupancy", _] => 1..=64,
        ["vliw", ..] => 0..=64,
        ["issue_width"] | ["isa", "instruction_bytes"] | ["icache", "ways"] => 1..=16,
        ["latency", _] | ["icache", "miss_cycles"] | ["memory", "l3", _] => 1..=LARGEST,
        ["memory", "semaphore_cycles"] | ["variation", "droop", "cycles"] => 1..=LARGEST,
        ["queue", "depth"] => 1..=4096,
        ["queue", "latency" | "batch_cycles"] => 1..=LARGEST,
        ["scheduler", "tlv", "retry"] => 1..=LARGEST,
        ["registers", _, "count"] => 4..=1024,
        ["isa", "immediate_bits"] => 2..=32,
        ["isa", "upper_immediate_bits"] => 0..=32,
        ["isa", "inline_copy_stores"] => 0..=64,
        ["icache", "bytes"] => 4..=1 << 20,
        ["icache", "line_bytes"] | ["memory", "l1", "bank_bytes"] => 4..=1024,
        ["memory", "l1", "banks"] | ["simulation", "sampling"] => 1..=1024,
        ["memory", "l1", _] => 0..=MOST_L1_BYTES as i64,
        ["simulation", "quantum"] => 0..=20_000,
        ["variation", "droop", "interval"] | ["faults", "interval" | "count"] => 0..=LARGEST * LARGEST,
        _ => 0..=LARGEST,
    }
}

fn numbers(key: &[&str]) -> RangeInclusive<f64> {
    match key {
        ["library", "unit", _] | ["energy", _] => ANY_AMOUNT,
        ["variation", .., "temperature"] => TEMPERATURES,
        ["variation", .., "voltage"] => VOLTAGES,
        ["variation", "ilv", "alu" | "memory" | "multiply"] | ["variation", "droop", "depth"] => FRACTIONS,
        ["scheduler", "tlv", "threshold"] => FRACTIONS,
        _ => 0.001..=LARGEST as f64,
    }
}

/// `value` as the type of `example`, or else what the key accepts.
fn checked(key: &[&str], example: &Value, value: &Value) -> Result<Value, String> {
    let accept = |good: bool, wanted: &str| if good { Ok(value.clone()) } else { Err(wanted.to_owned()) };
    if key == ["isa", "float_bits"] {
        return accept(matches!(value.as_integer(), Some(0 | 16 | 32 | 64)), "0, 16, 32 or 64");
    }
    if let Some(words) = words(key) {
        let quoted: Vec<_> = words.iter().map(|word| format!("{word:?}")).collect();
        return accept(value.as_str().is_some_and(|word| words.contains(&word)), &quoted.join(" or "));
    }
    match (key, example) {
        (["variation", "voltage"], _) if value.as_str() == Some("hopping") => Ok(value.clone()),
        (["variation", "voltage"], _) => {
            per_core(value, &VOLTAGES).map_err(|wanted| format!("\"hopping\", {wanted}"))
        }
        (["variation", "temperature" | "frequency_limit_mhz"], _) => per_core(value, &numbers(key)),
        (["variation", "hopping"], _) => rows(value, &[ANY_AMOUNT, VOLTAGES], "[MHz, volts]"),
        (["variation", "table"], _) => rows(
            value,
            &[VOLTAGES, TEMPERATURES, ANY_AMOUNT, FRACTIONS, FRACTIONS, FRACTIONS],
            "[volts, degrees, nanoseconds, alu, memory, multiply], the last three from 0 to 1",
        ),
        (["scheduler", "policy"], _) => accept(value.is_str(), "the name of a policy"),
        (["vliw", "runs_on", _], _) => {
            accept(value.is_str(), "names of units in one string, such as \"l, s\"")
        }
        (_, Value::Boolean(_)) => accept(value.is_bool(), "true or false"),
        (_, Value::Integer(_)) => {
            let range = whole_numbers(key);
            let selects_by_bits = selects_by_bits(key);
            let good =
                |number: i64| range.contains(&number) && (!selects_by_bits || number.count_ones() == 1);
            let kind = if selects_by_bits { "a power of two" } else { "a whole number" };
            accept(
                value.as_integer().is_some_and(good),
                &format!("{kind} from {} to {}", range.start(), range.end()),
            )
        }
        _ => number(value, &numbers(key)),
    }
}

fn number(value: &Value, range: &RangeInclusive<f64>) -> Result<Value, String> {
    let number = value.as_float().or(value.as_integer().map(|number| number as f64));
    let number = number.filter(|number| range.contains(number));
    number.map(Value::Float).ok_or_else(|| format!("a number from {} to {}", range.start(), range.end()))
}

fn per_core(value: &Value, range: &RangeInclusive<f64>) -> Result<Value, String> {
    let checked = match value.as_array().filter(|list| !list.is_empty()) {
        Some(list) => list.iter().map(|each| number(each, range)).collect::<Result<_, _>>().map(Value::Array),
        None => number(value, range),
    };
    checked.map_err(|wanted| wanted + ", or a list of them by core")
}

fn rows(value: &Value, columns: &[RangeInclusive<f64>], form: &str) -> Result<Value, String> {
    let row = |(position, row): (usize, &Value)| {
        let cells = row.as_array().filter(|cells| cells.len() == columns.len());
        let cells = cells.and_then(|cells| {
            cells.iter().zip(columns).map(|(cell, range)| number(cell, range).ok()).collect()
        });
        cells.map(Value::Array).ok_or_else(|| format!("a list of rows {form} (see row {position}, {row})"))
    };
    let list = value.as_array().ok_or_else(|| format!("a list of rows {form}"))?;
    (1..).zip(list).map(row).collect::<Result<_, _>>().map(Value::Array)
}
