//! The views that show what a pass made of each loop, from the details of its remarks.

use anyhow::Result;
use kerf_ir::demangled;
use kerf_transforms::Remark;
use serde_json::{Value, json};

use super::picture::Picture;
use super::{Format, Selection, What, pipeline, schedule, stream};
use crate::json::pretty;

/// What a pass made of one loop.
pub(super) trait Verdict {
    fn text(&self) -> String;
    fn json(&self) -> Value;
    /// Adds a group.
    fn draw(&self, picture: &mut Picture);
}

/// `what` is one of those that have a [`What::pass`], and `remarks` are that pass's.
pub fn explain(what: What, remarks: &[Remark], selection: &Selection, format: Format) -> Result<String> {
    match what {
        What::Pipeline => print(what, &pipeline::loops(remarks, selection)?, format),
        What::Stream => print(what, &stream::loops(remarks, selection)?, format),
        _ => print(what, &schedule::loops(remarks, what, selection)?, format),
    }
}

fn print(what: What, loops: &[impl Verdict], format: Format) -> Result<String> {
    Ok(match format {
        Format::Text if loops.is_empty() && what == What::Stream => "no marked loops\n".into(),
        Format::Text if loops.is_empty() => "no loops\n".into(),
        Format::Text => Vec::from_iter(loops.iter().map(Verdict::text)).join("\n"),
        Format::Json => {
            let loops = Value::from_iter(loops.iter().map(Verdict::json));
            pretty(&json!({ "schema": 1, "analysis": what, "loops": loops }))?
        }
        Format::Dot | Format::Svg => dot(loops),
    })
}

pub(super) fn dot(loops: &[impl Verdict]) -> String {
    let mut picture = Picture::new("");
    loops.iter().for_each(|each| each.draw(&mut picture));
    picture.finish()
}

pub(super) fn loop_title(remark: &Remark) -> String {
    let place = remark.location.as_ref().map(ToString::to_string);
    let place = place.or_else(|| Some(format!("%{}", remark.args.get("header")?.as_str()?)));
    let function = demangled(&remark.function);
    format!("loop{} in {function}", place.map(|place| format!(" at {place}")).unwrap_or_default())
}
