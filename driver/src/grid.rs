//! `--vary`: the machines that lists of values for some keys make.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, anyhow, bail, ensure};
use itertools::Itertools;
use kerf_machine::Machine;
use serde::{Serialize, Serializer};

use crate::options::{MachineArgs, SIMULATED_MACHINE, load_machine};

/// Varied like a key, it stands for `--machine`.
const MACHINE: &str = "machine";
const MOST_POINTS: usize = 10_000;

#[derive(clap::Args, Default, Serialize)]
pub struct GridArgs {
    /// Try each of a key's values, given as a list or as FIRST..LAST[:STEP]; may be repeated
    #[arg(long, value_name = "KEY=A,B", help_heading = "Machine")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub vary: Vec<Axis>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    pub key: String,
    /// As the user wrote them.
    pub values: Vec<String>,
}

impl GridArgs {
    /// The machine at each point: every combination, with the last axis changing fastest. With no axis
    /// there is one. A key that has no effect at any point is an error.
    pub fn machines(&self, fixed: &MachineArgs) -> Result<Vec<Machine>> {
        self.check(fixed)?;
        let (mut machines, mut effective, mut complaints) = (Vec::new(), HashSet::new(), Vec::new());
        for values in self.combinations() {
            let (mut name, mut settings) =
                (fixed.machine.as_deref().unwrap_or(SIMULATED_MACHINE), fixed.set.clone());
            for (axis, value) in self.vary.iter().zip(&values) {
                match axis.key.as_str() {
                    MACHINE => name = value,
                    key => settings.push(format!("{key}={value}")),
                }
            }
            let blame = |error: Error| {
                let is_varied = |setting| error.to_string().starts_with(&format!("--set {setting}:"));
                let is_varied = settings[fixed.set.len()..].iter().any(is_varied);
                if is_varied { anyhow!(error.to_string().replacen("--set", "--vary", 1)) } else { error }
            };
            let (machine, given) = (load_machine(name, &settings).map_err(blame)?, settings.len());
            settings.retain(|setting| match machine.without_effect(&key_of(setting)) {
                Some(complaint) => {
                    complaints.push((key_of(setting), complaint));
                    false
                }
                None => {
                    effective.insert(key_of(setting));
                    true
                }
            });
            // Without their idle keys, points that differ in nothing else have one machine, and share runs.
            let plain = (settings.len() < given).then(|| Machine::load(name, &settings).ok()).flatten();
            machines.push(plain.unwrap_or(machine));
        }
        match complaints.into_iter().find(|(key, _)| !effective.contains(key)) {
            Some((_, complaint)) => bail!(complaint),
            None => Ok(machines),
        }
    }

    /// Each point's settings, as `KEY=VALUE` with spaces between.
    pub fn labels(&self) -> impl Iterator<Item = String> {
        let label = |values: Vec<String>| {
            self.vary.iter().zip(values).map(|(axis, value)| format!("{}={value}", axis.key)).join(" ")
        };
        self.combinations().map(label)
    }

    /// The machine files among the values.
    pub fn files(&self) -> impl Iterator<Item = &std::path::Path> {
        self.vary.iter().filter(|axis| axis.key == MACHINE).flat_map(|axis| &axis.values).map(AsRef::as_ref)
    }

    fn combinations(&self) -> impl Iterator<Item = Vec<String>> {
        self.vary.iter().map(|axis| axis.values.iter().cloned()).multi_cartesian_product()
    }

    fn check(&self, fixed: &MachineArgs) -> Result<()> {
        let count = self.vary.iter().map(|axis| axis.values.len()).fold(1, usize::saturating_mul);
        ensure!(count <= MOST_POINTS, "--vary makes more than {MOST_POINTS} combinations");
        let set = fixed.set.iter().map(|setting| key_of(setting));
        let set: Vec<_> = set.chain(fixed.machine.as_ref().map(|_| MACHINE.to_owned())).collect();
        for (position, Axis { key, .. }) in self.vary.iter().enumerate() {
            ensure!(!set.contains(key), "`{key}` is both set and varied");
            ensure!(self.vary[..position].iter().all(|axis| axis.key != *key), "`{key}` is varied twice");
        }
        Ok(())
    }
}

fn key_of(setting: &str) -> String {
    setting.split('=').next().unwrap_or_default().split('.').map(str::trim).join(".")
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (_, list) = text.split_once('=').ok_or("expected KEY=A,B")?;
        let mut values = Vec::new();
        for item in split_list(list) {
            if item.is_empty() {
                return Err("a value is empty".to_owned());
            }
            values.extend(range(item).unwrap_or_else(|| Ok(vec![item.to_owned()]))?);
            if values.len() > MOST_POINTS {
                return Err(format!("there are more than {MOST_POINTS} values"));
            }
        }
        match values.iter().duplicates().next() {
            Some(value) => Err(format!("the value {value} is given twice")),
            None => Ok(Self { key: key_of(text), values }),
        }
    }
}

/// Splits at the commas that are outside brackets and quotes, so that a value may be a list itself.
fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut quote) = (0, None);
    let separates = move |character| {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (None, '"' | '\'') => quote = Some(character),
            (None, '[' | '{') => depth += 1,
            (None, ']' | '}') => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0 && quote.is_none()
    };
    list.split(separates).map(str::trim)
}

/// The values of `FIRST..LAST[:STEP]`, if `text` has that form. Decimals are counted in whole units of
/// their last place, so that no value is lost or misspelt by rounding.
fn range(text: &str) -> Option<Result<Vec<String>, String>> {
    let (first, rest) = text.split_once("..")?;
    let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
    let numbers = [first, last, step].map(|number| number.split_once('.').unwrap_or((number, "")));
    let places = numbers.iter().map(|(_, decimals)| decimals.len()).max().filter(|&places| places < 10)?;
    let units = |(whole, decimals): (&str, &str)| format!("{whole}{decimals:0<places$}").parse::<i64>().ok();
    let [first, last, step] = numbers.map(units);
    let (first, last, step) = (first?, last?, step?);
    if step <= 0 || first > last {
        return Some(Err(format!("the range {text} must rise, by a step above 0")));
    }
    let values = (first..=last).step_by(step as usize).take(MOST_POINTS + 1);
    Some(Ok(values.map(|value| format!("{:.places$}", value as f64 / 10f64.powi(places as i32))).collect()))
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}={}", self.key, self.values.join(","))
    }
}

impl Serialize for Axis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::Axis;

    #[test]
    fn lists_and_ranges_give_their_values() {
        for (text, expected) in [
            ("k=a, b", Ok("a b")),
            ("k=1..3,8", Ok("1 2 3 8")),
            ("k=-40..45:40", Ok("-40 0 40")),
            ("k=0.9..1.1:0.05", Ok("0.90 0.95 1.00 1.05 1.10")),
            ("k=[1,2],[3],'x,y'", Ok("[1,2] [3] 'x,y'")),
            ("k=../a.toml,a..b", Ok("../a.toml a..b")),
            ("k=0.0000000001..1", Ok("0.0000000001..1")),
            ("k", Err("expected KEY=A,B")),
            ("k=1,", Err("a value is empty")),
            ("k=1..3,2", Err("the value 2 is given twice")),
            ("k=3..1", Err("the range 3..1 must rise, by a step above 0")),
            ("k=1..99999999999", Err("there are more than 10000 values")),
        ] {
            let found = text.parse::<Axis>().map(|axis| axis.values.join(" "));
            assert_eq!(found.as_deref().map_err(String::as_str), expected, "{text}");
        }
    }
}
