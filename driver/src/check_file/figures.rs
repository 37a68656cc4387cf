//! The figures that a check file stores, beside those that were measured.

use std::fmt;

use serde::Serialize;

use crate::cases::Standing;
use crate::comparison::{Measurement, totals};
use crate::text::grouped;

/// Less is better for each. A baseline that grows would flatter the pass, so it is watched too.
pub const FIGURES: [&str; 4] = ["cycles", "instructions", "cuts", "baseline-cycles"];

/// One value for each of the [`FIGURES`].
pub type PerFigure<T> = [T; FIGURES.len()];

pub fn measured(Measurement { run, baseline, .. }: &Measurement) -> PerFigure<u64> {
    let [cycles, instructions, cuts] = totals(run);
    [cycles, instructions, cuts, totals(baseline)[0]]
}

/// What the file holds for one comparison.
pub struct StoredFigures {
    pub tolerances: PerFigure<f64>,
    /// By the variant's name.
    pub variants: Vec<(String, PerFigure<Option<u64>>)>,
    /// Among the file's comparisons.
    pub position: usize,
}

/// One figure of one variant.
#[derive(Serialize)]
pub struct Finding {
    passes: String,
    figure: &'static str,
    stored: Option<u64>,
    measured: u64,
    tolerance: f64,
    pub standing: Standing,
}

impl StoredFigures {
    pub fn findings(&self, passes: &str, measurement: &Measurement) -> Vec<Finding> {
        let stored = self.variants.iter().find(|(name, _)| name == passes).map(|it| it.1).unwrap_or_default();
        let finding = |(index, measured): (usize, u64)| {
            let (stored, tolerance) = (stored[index], self.tolerances[index]);
            let standing = Standing::of(stored, measured, tolerance);
            Finding {
                passes: passes.to_owned(),
                figure: FIGURES[index],
                stored,
                measured,
                tolerance,
                standing,
            }
        };
        measured(measurement).into_iter().enumerate().map(finding).collect()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let &Self { figure, stored, measured, .. } = self;
        let before = stored.map_or_else(|| "nothing stored".to_owned(), grouped);
        let change = stored
            .filter(|&stored| stored > 0)
            .map(|stored| format!(" ({:+.2}%)", 100.0 * (measured as f64 / stored as f64 - 1.0)));
        write!(f, "{figure}: {before} -> {}{}", grouped(measured), change.unwrap_or_default())
    }
}
