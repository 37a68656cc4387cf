//! The progress bar of a long run.

use indicatif::{ProgressBar, ProgressStyle};
use kerf_sim::Progress;

/// Draws on standard error, if that is a terminal, until it is dropped. Only a limit tells how far there is to go.
pub fn progress_bar(max_cycles: Option<u64>) -> Option<Progress> {
    let (bar, template) = match max_cycles {
        Some(limit) => {
            (ProgressBar::new(limit), "{bar:30} {human_pos} of at most {human_len} cycles, {elapsed}")
        }
        None => (ProgressBar::no_length(), "{spinner} {human_pos} cycles, {elapsed}"),
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the template is well-formed"));
    let is_seen = !bar.is_hidden();
    // A program that waits for input keeps its prompt.
    let show = move |cycles| {
        if cycles > bar.position() {
            bar.set_position(cycles);
        }
    };
    is_seen.then(|| Box::new(show) as Progress)
}
