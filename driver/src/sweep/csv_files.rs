//! The results as CSV.

use std::borrow::Cow;

use anyhow::Result;

use super::results::Results;

/// A line for each run.
pub fn runs_csv(results: &Results) -> Result<Vec<u8>> {
    let header = ["seed", "status"].into_iter().chain(results.names.iter().map(String::as_str));
    let header = header.chain(["key", "output", "failure"]).map(str::to_owned).collect();
    let lines = results.rows().map(|row| {
        let status = match row.outcome {
            Ok(_) => "ok",
            Err(_) if row.is_missing => "missing",
            Err(_) => "failed",
        };
        let mut line = vec![row.seed.to_string(), status.to_owned()];
        line.extend(results.names.iter().map(|name| or_empty(row.figure(name))));
        line.extend(match row.outcome {
            Ok(run) => [run.key.clone(), run.output.clone(), String::new()],
            Err(reason) => [String::new(), String::new(), reason.clone()],
        });
        (row.place, line)
    });
    write(results, header, lines)
}

/// A line for each cell.
pub fn summary_csv(results: &Results) -> Result<Vec<u8>> {
    let columns = results.names.iter().flat_map(|name| ["mean", "ci95"].map(|part| format!("{name}_{part}")));
    let header = ["good", "failed"].map(str::to_owned).into_iter().chain(columns).collect();
    let lines = results.summaries.iter().map(|summary| {
        let mut line = vec![summary.good.to_string(), (results.plan.seeds.len() - summary.good).to_string()];
        for estimate in &summary.estimates {
            line.extend(
                [estimate.map(|found| found.mean), estimate.and_then(|found| found.ci95)].map(or_empty),
            );
        }
        (&summary.place[..], line)
    });
    write(results, header, lines)
}

fn or_empty(number: Option<impl ToString>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

/// Each line begins with the values at its place.
fn write<'a>(
    results: &Results,
    header: Vec<String>,
    lines: impl Iterator<Item = (&'a [usize], Vec<String>)>,
) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(results.plan.axes.iter().map(|axis| &axis.key).chain(&header))?;
    for (place, line) in lines {
        let fields = results.plan.values(place).chain(line.iter().map(String::as_str));
        writer.write_record(fields.map(|field| inert(field).into_owned()))?;
    }
    Ok(writer.into_inner()?)
}

/// A spreadsheet would take text that begins so for a formula.
fn inert(field: &str) -> Cow<'_, str> {
    let is_formula = field.starts_with(['=', '+', '-', '@', '\t', '\r']) && field.parse::<f64>().is_err();
    if is_formula { format!("'{field}").into() } else { field.into() }
}
