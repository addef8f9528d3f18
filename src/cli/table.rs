//! Aligned columns. They only grow, so that rows printed later line up too.

use console::Style;

use super::output::one_line;

#[derive(Default)]
pub(super) struct Table {
    widths: Vec<usize>,
    /// The first row, if it is in capitals.
    header: Vec<String>,
}

impl Table {
    pub(super) fn format(&mut self, rows: &[Vec<String>]) -> String {
        let is_header = |row: &&Vec<String>| !row.concat().contains(char::is_lowercase);
        if let Some(header) = rows.first().filter(is_header).filter(|_| self.widths.is_empty()) {
            self.header.clone_from(header);
        }
        for row in rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            self.widths
                .iter_mut()
                .zip(row)
                .for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        }
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&self.widths).enumerate().map(|(at, (cell, width))| {
                let column = self.header.get(at).map_or("", String::as_str);
                let padding = " ".repeat(width - cell.chars().count() + 2);
                format!("{}{padding}", colour(column, cell).apply_to(one_line(cell)))
            });
            format!("{}\n", cells.collect::<String>().trim_end())
        };
        rows.iter().map(line).collect()
    }
}

fn colour(column: &str, cell: &str) -> Style {
    let plain = Style::new();
    match (column, cell) {
        _ if column == cell || column.is_empty() && cell.ends_with(':') => plain.bold(),
        ("READY", "True") | ("STATE", "Healthy") | ("STATUS", "deployed") => plain.green(),
        ("READY", "False") | ("STATE", "Dead" | "Unready") | ("STATUS", "failed") => plain.red(),
        ("READY" | "STATE", _) | ("SUSPENDED", "True") => plain.yellow(),
        _ => plain,
    }
}
