//! One figure's means as SVG, with their confidence intervals: a panel for each program, one axis along
//! the bottom, and a series for each combination of the other axes.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use itertools::Itertools;
use plotters::coord::Shift;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::plan::{PASSES, PROGRAM, Plan};
use super::results::Results;
use super::statistics::Estimate;
use crate::text::printable;

const FONT: &str = "sans-serif";
const PANEL: (u32, u32) = (440, 300);
const MOST_COLUMNS: usize = 3;
/// In pixels: a line of the heading or legend, and about one character of it.
const LINE: u32 = 20;
const CHARACTER: u32 = 7;
/// Up to so many numbers along the bottom each get a label.
const MOST_TICKS: usize = 12;

/// Okabe and Ito's colours, which most colour-blind readers can tell apart.
const COLOURS: [(u8, u8, u8); 7] = [
    (0, 114, 178),
    (230, 159, 0),
    (0, 158, 115),
    (213, 94, 0),
    (204, 121, 167),
    (86, 180, 233),
    (90, 90, 90),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
/// For each series, the estimates by their position along the bottom.
type Panel = BTreeMap<usize, Vec<(usize, Estimate)>>;

/// The axis along the bottom. Numbers are joined by lines, and anything else gets bars.
#[derive(Clone)]
struct Bottom {
    ticks: Vec<(f64, String)>,
    numeric: bool,
}

pub fn plot(results: &Results, figure: &str) -> Result<String> {
    let plan = results.plan;
    let others: Vec<_> = plan.varied_axes().filter(|&axis| axis != PROGRAM && axis != plan.across).collect();
    let series: Vec<_> =
        others.iter().map(|&axis| 0..plan.axes[axis].values.len()).multi_cartesian_product().collect();
    let (mut panels, mut positions) = (BTreeMap::<usize, Panel>::new(), plan.axes[plan.across].values.len());
    for summary in &results.summaries {
        let (Some(estimate), place) = (results.estimate(summary, figure), &summary.place) else { continue };
        let panel = panels.entry(if plan.across == PROGRAM { 0 } else { place[PROGRAM] }).or_default();
        let own = series.binary_search(&others.iter().map(|&axis| place[axis]).collect());
        panel
            .entry(own.expect("every combination is a series"))
            .or_default()
            .push((place[plan.across], estimate));
        positions = positions.max(place[plan.across] + 1);
    }
    let bottom = Bottom::new(plan, positions);
    let legend: Vec<_> =
        series.iter().filter(|_| !others.is_empty()).map(|own| name(plan, &others, own)).collect();

    let columns = panels.len().clamp(1, MOST_COLUMNS);
    let rows = panels.len().div_ceil(columns).max(1);
    let widest = |texts: &mut dyn Iterator<Item = &String>| {
        texts.map(|text| text.chars().count() as u32).max().unwrap_or(0)
    };
    let labels = if bottom.numeric {
        0
    } else {
        positions as u32 * (widest(&mut bottom.ticks.iter().map(|tick| &tick.1)) + 2)
    };
    let entry = (widest(&mut legend.iter()) + 6) * CHARACTER;
    let width = (PANEL.0.max(labels * CHARACTER + 100) * columns as u32).max(entry + 2 * LINE).max(560);
    let in_line = ((width - 2 * LINE) / entry) as usize;
    let head = LINE * (2 + legend.len().div_ceil(in_line) as u32);

    let mut svg = String::new();
    let root = SVGBackend::with_string(&mut svg, (width, head + PANEL.1 * rows as u32)).into_drawing_area();
    root.fill(&WHITE)?;
    let (top, body) = root.split_vertically(head);
    let text = |words: &str, size, at| top.draw_text(words, &left_aligned(size), at);
    text(&heading(results, figure), 18, (LINE as i32, LINE as i32))?;
    for (index, label) in legend.iter().enumerate() {
        let x = (LINE + entry * (index % in_line) as u32) as i32;
        let y = (LINE * (2 + (index / in_line) as u32)) as i32;
        top.draw(&Rectangle::new([(x, y - 5), (x + 14, y + 5)], colour(index, series.len()).filled()))?;
        text(label, 15, (x + 20, y))?;
    }
    for ((&program, panel), area) in panels.iter().zip(body.split_evenly((rows, columns))) {
        let title = if plan.across == PROGRAM { "" } else { plan.label(PROGRAM, program) };
        draw_panel(&area, [title, &plan.axes[plan.across].key, figure], &bottom, panel, series.len())?;
    }
    root.present()?;
    drop((root, top, body));
    Ok(svg)
}

fn left_aligned(size: u32) -> TextStyle<'static> {
    TextStyle::from((FONT, size)).pos(Pos::new(HPos::Left, VPos::Center))
}

fn heading(results: &Results, figure: &str) -> String {
    let failures = results.shortfall().map(|words| format!("; {words}")).unwrap_or_default();
    match results.plan.seeds.len() {
        1 => format!("{figure}, with one seed{failures}"),
        seeds => format!("{figure}: mean of {seeds} seeds, 95% confidence{failures}"),
    }
}

fn name(plan: &Plan, axes: &[usize], positions: &[usize]) -> String {
    let part = |(&axis, &position)| match axis {
        PASSES => plan.label(axis, position).to_owned(),
        _ => format!("{}={}", plan.axes[axis].key, plan.label(axis, position)),
    };
    printable(&axes.iter().zip(positions).map(part).join(", "))
}

fn colour(index: usize, count: usize) -> RGBAColor {
    match COLOURS.get(index).filter(|_| count <= COLOURS.len()) {
        Some(&(red, green, blue)) => RGBColor(red, green, blue).to_rgba(),
        None => HSLColor(index as f64 / count as f64, 0.7, 0.35 + 0.2 * (index % 2) as f64).to_rgba(),
    }
}

fn draw_panel(
    area: &Area,
    [title, x_name, y_name]: [&str; 3],
    bottom: &Bottom,
    panel: &Panel,
    series: usize,
) -> Result<()> {
    let ends = panel.values().flatten().flat_map(|(_, estimate)| <[f64; 2]>::from(estimate.interval()));
    let (low, high) = ends.chain((!bottom.numeric).then_some(0.0)).minmax().into_option().unwrap_or_default();
    let margin = if high > low { 0.06 * (high - low) } else { 0.05 * high.abs().max(1.0) };
    let heights = if low == 0.0 { 0.0 } else { low - margin }..high + margin;
    let span = heights.end - heights.start;
    let mut chart = ChartBuilder::on(area)
        .caption(printable(title), (FONT, 17))
        .margin(10)
        .margin_right(20)
        .x_label_area_size(42)
        .y_label_area_size(78)
        .build_cartesian_2d(bottom.clone(), heights)?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .y_labels(7)
        .y_label_formatter(&|&height| short(height, span))
        .label_style((FONT, 14))
        .axis_desc_style((FONT, 15))
        .x_desc(printable(x_name))
        .y_desc(y_name)
        .draw()?;
    for (&index, estimates) in panel {
        let (colour, width) = (colour(index, series), 0.8 / series as f64);
        let shift = if bottom.numeric { 0.0 } else { width * (index as f64 + 0.5) - 0.4 };
        let mut points: Vec<_> =
            estimates.iter().map(|&(at, estimate)| (bottom.ticks[at].0 + shift, estimate)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let means = points.iter().map(|(x, estimate)| (*x, estimate.mean));
        if bottom.numeric {
            chart.draw_series(LineSeries::new(means.clone(), colour.stroke_width(2)))?;
            chart.draw_series(means.map(|point| Circle::new(point, 3, colour.filled())))?;
        } else {
            let bar =
                |(x, y)| Rectangle::new([(x - 0.46 * width, 0.0), (x + 0.46 * width, y)], colour.filled());
            chart.draw_series(means.map(bar))?;
        }
        let stroke = if bottom.numeric { colour } else { BLACK.to_rgba() };
        chart.draw_series(points.iter().filter(|(_, estimate)| estimate.ci95.is_some()).map(
            |&(x, estimate)| {
                let (low, high) = estimate.interval();
                ErrorBar::new_vertical(x, low, estimate.mean, high, stroke, 6)
            },
        ))?;
    }
    Ok(())
}

/// A label for an axis that spans so much, with as many digits as tell its ticks apart.
fn short(value: f64, span: f64) -> String {
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (unit, suffix) =
        units.into_iter().find(|&(unit, _)| value.abs() >= unit && span >= unit / 10.0).unwrap_or((1.0, ""));
    let places = (1.0 - (span / unit).log10().floor()).max(0.0) as usize;
    let digits = format!("{:.places$}", value / unit);
    let digits = if places > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{suffix}")
}

impl Bottom {
    fn new(plan: &Plan, positions: usize) -> Self {
        let labels = (0..positions).map(|position| printable(plan.label(plan.across, position)));
        let number = |label: String| Some((label.parse().ok().filter(|x: &f64| x.is_finite())?, label));
        match labels
            .clone()
            .map(number)
            .collect::<Option<Vec<_>>>()
            .filter(|_| plan.across > PASSES && positions > 1)
        {
            Some(ticks) => Self { ticks, numeric: true },
            None => Self {
                ticks: labels.enumerate().map(|(x, label)| (x as f64, label)).collect(),
                numeric: false,
            },
        }
    }
}

impl Ranged for Bottom {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn range(&self) -> Range<f64> {
        let (low, high) = self.ticks.iter().map(|tick| tick.0).minmax().into_option().unwrap_or_default();
        let margin = if self.numeric && high > low { 0.04 * (high - low) } else { 0.5 };
        low - margin..high + margin
    }

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.range()).map(value, limit)
    }

    /// The values themselves, unless their labels would run together.
    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        let places: Vec<_> = self.ticks.iter().map(|tick| tick.0).sorted_by(f64::total_cmp).collect();
        let room = (self.range().end - self.range().start) / (MOST_TICKS + 1) as f64;
        match self.numeric && places.iter().tuple_windows().any(|(a, b)| b - a < room) {
            true => RangedCoordf64::from(self.range()).key_points(MOST_TICKS * 2 / 3),
            false => places,
        }
    }
}

impl ValueFormatter<f64> for Bottom {
    fn format_ext(&self, value: &f64) -> String {
        let own = self.ticks.iter().find(|tick| tick.0 == *value);
        own.map_or_else(|| short(*value, self.range().end - self.range().start), |tick| tick.1.clone())
    }
}
