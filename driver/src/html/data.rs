//! Any part of a JSON report as figures and tables, so that a new field needs no code here.

use std::collections::BTreeMap;

use itertools::Itertools;
use kerf_ir::demangled;
use serde_json::{Map, Value};

use super::blocks::{Block, Cell, Fold, NUMBER, Table};
use super::source::Marks;
use crate::json::unquoted;
use crate::remarks::read_location;
use crate::text::{base_name, four_digits, grouped, shortened};

const MOST_ROWS: usize = 100;
const LONGEST_TEXT: usize = 300;

/// Detail that starts out folded away.
const CLOSED: [&str; 6] = ["all_cores", "cores", "library_calls", "placement", "sequence", "instruction"];

type Fields = Map<String, Value>;

/// Single values become tiles, and each list or object gets a fold.
pub fn blocks(fields: &Fields, marks: &mut Marks) -> Vec<Block> {
    let (mut tiles, mut folds) = (Vec::new(), Vec::new());
    for (key, value) in fields.iter().filter(|(_, value)| !is_empty(value)) {
        let inside = match (value, objects(value)) {
            (Value::Object(fields), _) => blocks(fields, marks),
            (_, Some(rows)) => tables(rows.into_iter().cloned().collect(), marks),
            _ => {
                tiles.push((words(key), cell(key, value, marks)));
                continue;
            }
        };
        folds.push((CLOSED.contains(&key.as_str()), words(key), inside));
    }
    folds.sort_by_key(|fold| fold.0);
    let folds = folds.into_iter().map(|(is_closed, title, inside)| Fold::block(title, !is_closed, inside));
    (!tiles.is_empty()).then_some(Block::Tiles(tiles)).into_iter().chain(folds).collect()
}

/// Every value by its dotted name, as `--set` would name it.
pub fn settings(fields: &Fields) -> Block {
    let row =
        |(key, value): (String, Value)| vec![Cell::new(key), Cell::new(list_or_value(&value, unquoted))];
    let rows = flattened(fields).into_iter().filter(|(_, value)| !is_empty(value)).map(row).collect();
    Block::Table(Table::new(["key", "value"], rows, 0))
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

fn objects(list: &Value) -> Option<Vec<&Fields>> {
    list.as_array().filter(|list| !list.is_empty())?.iter().map(Value::as_object).collect()
}

fn flattened(fields: &Fields) -> Fields {
    let flatten = |(key, value): (&String, &Value)| match value {
        Value::Object(inner) => {
            flattened(inner).into_iter().map(|(name, value)| (format!("{key}.{name}"), value)).collect()
        }
        _ => vec![(key.clone(), value.clone())],
    };
    fields.iter().flat_map(flatten).collect()
}

/// The table of `rows`, and one more for each key under which they have lists of their own.
fn tables(rows: Vec<Fields>, marks: &mut Marks) -> Vec<Block> {
    let left_out = rows.len().saturating_sub(MOST_ROWS);
    let is_named = |row: &Fields| row.values().any(Value::is_string) || row.contains_key("#");
    let is_numbered = !rows.iter().any(is_named);
    let (mut shown, mut nested) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (number, row) in rows.iter().take(MOST_ROWS).enumerate() {
        let mut own = Fields::from_iter(is_numbered.then(|| ("#".to_owned(), number.into())));
        let label =
            ["name", "location", "function"].iter().find_map(|&key| row.get(key).filter(|it| it.is_string()));
        for (key, value) in flattened(row) {
            let Some(children) = objects(&value) else {
                own.insert(key, value);
                continue;
            };
            let owner = label.cloned().unwrap_or(number.into());
            for (position, child) in children.into_iter().enumerate() {
                let origin = [("of".to_owned(), owner.clone()), ("#".to_owned(), position.into())];
                nested
                    .entry(key.clone())
                    .or_default()
                    .push(origin.into_iter().chain(child.clone()).collect());
            }
        }
        shown.push(own);
    }
    let mut blocks = vec![Block::Table(table(&shown, left_out, marks))];
    for (key, rows) in nested {
        blocks.push(Fold::block(words(&key), key == "stages", tables(rows, marks)));
    }
    blocks
}

/// Columns with nothing in them are left out, and `cycles` gets bars.
fn table(rows: &[Fields], left_out: usize, marks: &mut Marks) -> Table {
    let says_something = |(key, value): &(&String, &Value)| !is_empty(value) && (*value != 0 || *key == "#");
    let keys: Vec<_> = rows.iter().flatten().map(|(key, _)| key).unique().collect();
    let is_filled = |key: &&String| {
        rows.iter().filter_map(|row| row.get_key_value(*key)).any(|field| says_something(&field))
    };
    let keys: Vec<_> = keys.into_iter().filter(is_filled).collect();
    let most_cycles = rows.iter().filter_map(|row| row.get("cycles")?.as_f64()).fold(1.0, f64::max);
    let line = |row: &Fields| {
        let field = |key: &&String| {
            let value = row.get(*key).unwrap_or(&Value::Null);
            let bar = value
                .as_f64()
                .filter(|_| *key == "cycles")
                .map(|cycles| (100.0 * cycles / most_cycles) as u32);
            Cell { bar, ..cell(key, value, marks) }
        };
        keys.iter().map(field).collect()
    };
    Table::new(keys.iter().map(|key| words(key)), rows.iter().map(line).collect(), left_out)
}

fn cell(key: &str, value: &Value, marks: &mut Marks) -> Cell {
    match value {
        Value::Number(_) => Cell::of_class(NUMBER, show(value)),
        Value::String(symbol) if ["name", "function"].contains(&key) && !symbol.contains(':') => {
            Cell::new(shortened(&demangled(symbol), LONGEST_TEXT))
        }
        Value::String(text) => match read_location(text).and_then(|at| marks.link(&at)) {
            None => Cell::new(text),
            link => Cell { link, ..Cell::new(base_name(text)) },
        },
        _ => Cell::new(shortened(&list_or_value(value, show), LONGEST_TEXT)),
    }
}

fn list_or_value(value: &Value, show: fn(&Value) -> String) -> String {
    value.as_array().map_or_else(|| show(value), |items| items.iter().map(show).join(", "))
}

/// Whole numbers in groups of three digits, and others to four digits.
pub fn show(value: &Value) -> String {
    match value.as_f64() {
        _ if value.is_null() => String::new(),
        _ if value.is_u64() => grouped(value.as_u64().unwrap_or_default()),
        Some(number) if number >= 1000.0 || number.fract() != 0.0 => four_digits(number, number),
        Some(number) => number.to_string(),
        None => unquoted(value),
    }
}

pub fn words(key: &str) -> String {
    key.replace('_', " ")
}
