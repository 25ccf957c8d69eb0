//! Columns that line up, whatever the script and the colours.

use unicode_width::UnicodeWidthStr;

use super::{DIM, paint};

const GAP: usize = 2;

fn width(cell: &str) -> usize {
    anstream::adapter::strip_str(cell).map(UnicodeWidthStr::width).sum()
}

/// With no `header`, only the rows.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header =
        (!header.is_empty()).then(|| header.iter().map(|title| paint(DIM, title)).collect());
    let measure = |row: Vec<String>| row.into_iter().map(|cell| (width(&cell), cell)).collect();
    let rows: Vec<Vec<(usize, String)>> = header.into_iter().chain(rows).map(measure).collect();
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.0)).max();
    let widths: Vec<_> = (0..columns).filter_map(widest).collect();
    let mut text = String::new();
    for row in &rows {
        for ((width, cell), most) in row.iter().zip(&widths) {
            text.push_str(cell);
            text.extend(std::iter::repeat_n(' ', most - width + GAP));
        }
        text.truncate(text.trim_end_matches([' ', '\t']).len());
        text.push('\n');
    }
    text
}
