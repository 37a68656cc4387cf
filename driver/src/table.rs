//! Tables for the terminal.

use comfy_table::{CellAlignment, Table, presets};

use crate::text::printable;

/// Lines up `rows`, of which the first is usually a header. The first `text_columns` go to the left,
/// and the rest, being numbers, to the right.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>, text_columns: usize) -> String {
    let mut table = Table::new();
    let rows = rows.into_iter().map(|row| row.into_iter().map(|cell| printable(&cell)));
    table.load_style(presets::NOTHING).add_rows(rows);
    for (position, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if position >= text_columns {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// The first `top` rows under a header, and how many are left; `None` if that is no rows.
pub fn top_rows(
    header: Vec<String>,
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    top: usize,
) -> Option<String> {
    let total = rows.len();
    let rest = if total > top { format!("\n({} more)", total - top) } else { String::new() };
    (total.min(top) > 0).then(|| table([header].into_iter().chain(rows.take(top)), 1) + &rest)
}
