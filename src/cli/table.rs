//! Aligned columns. They only grow, so that rows printed later line up too.

#[derive(Default)]
pub(super) struct Table {
    widths: Vec<usize>,
}

impl Table {
    pub(super) fn format(&mut self, rows: &[Vec<String>]) -> String {
        for row in rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            self.widths
                .iter_mut()
                .zip(row)
                .for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        }
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&self.widths).map(|(cell, width)| {
                super::output::one_line(cell) + &" ".repeat(width - cell.chars().count() + 2)
            });
            format!("{}\n", cells.collect::<String>().trim_end())
        };
        rows.iter().map(line).collect()
    }
}
