//! A plan as a comment on a pull request. All that comes from a manifest stands in a code span or a code block.

use pawl_base::markdown::{code_span, fence_for};

use super::plan::{Note, Plan};
use super::text::{lines, printable};

/// GitHub's limit is 65,536 characters, and GitLab's and Gitea's are higher. This leaves room for a heading.
pub(crate) const MOST_BYTES: usize = 60_000;
/// So that one long list leaves room for the others.
const MOST_BYTES_OF_A_LIST: usize = 15_000;
/// For the closing lines.
const RESERVE: usize = 200;

impl Plan {
    pub fn markdown(&self) -> String {
        let mut page = format!("**{}**\n", self.summary());
        for (title, notes) in self.sections() {
            let items = notes.iter().map(|(label, Note { object, message })| {
                let label = label.map(|it| format!("**{it}:** ")).unwrap_or_default();
                format!("- {label}{}\n", code(&format!("{object} {message}")))
            });
            let items = fitting(items, MOST_BYTES_OF_A_LIST);
            page += &format!("\n### {title}\n\n{}", items.concat());
            page.extend(
                Some(notes.len() - items.len())
                    .filter(|more| *more > 0)
                    .map(|more| format!("- and {more} more\n")),
            );
        }
        let mut left_out = 0;
        for changes in self.by_owner() {
            let all = lines(changes);
            let title = changes[0]
                .owner
                .as_ref()
                .map_or("The folder".to_owned(), |it| code(&it.to_string()));
            let fence = fence_for(&all.join("\n"));
            let (head, tail) = (format!("\n#### {title}\n\n{fence}diff\n"), format!("{fence}\n"));
            let room = MOST_BYTES.saturating_sub(page.len() + head.len() + tail.len() + RESERVE);
            let shown = fitting(all.iter().map(|line| format!("{line}\n")), room);
            left_out += all.len() - shown.len();
            if !shown.is_empty() {
                page.extend([head, shown.concat(), tail]);
            }
        }
        if left_out > 0 {
            page += &format!(
                "\n{left_out} more lines do not fit into a comment. `pawl plan -o text` shows them.\n"
            );
        }
        page
    }
}

/// The first parts that fit into `room` bytes.
fn fitting(parts: impl Iterator<Item = String>, mut room: usize) -> Vec<String> {
    parts
        .map_while(|part| room.checked_sub(part.len()).map(|left| room = left).map(|()| part))
        .collect()
}

fn code(text: &str) -> String {
    code_span(&printable(text))
}
