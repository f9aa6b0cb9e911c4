//! Lays out the rows beneath the conversation: what goes on, and the message that is being written.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::commands::output::{BOLD, DIM, clean, paint};

pub struct Footer<'a> {
    /// One row each, cut to fit.
    pub status: Vec<String>,
    pub prompt: &'a str,
    /// The message, split at the cursor.
    pub halves: (&'a str, &'a str),
}

#[derive(Clone, Default, PartialEq)]
pub struct Row {
    pub text: String,
    pub cells: usize,
}

#[derive(Default, PartialEq)]
pub struct Layout {
    pub rows: Vec<Row>,
    /// Its row and column.
    pub cursor: (usize, usize),
}

impl Footer<'_> {
    /// No row reaches the last column, where terminals differ in when they wrap.
    pub fn lay_out(&self, columns: usize, most_rows: usize) -> Layout {
        let room = columns.saturating_sub(1);
        let status = &self.status[self.status.len().saturating_sub(most_rows.saturating_sub(1))..];
        let mut rows: Vec<_> = status.iter().map(|line| cut(&clean::line(line), room)).collect();
        let (typed, (row, column)) = self.wrap(room);
        let shown = most_rows.saturating_sub(rows.len()).max(1);
        let hidden = (row + 1).saturating_sub(shown);
        let cursor = (rows.len() + row - hidden, column);
        rows.extend(typed.into_iter().skip(hidden).take(shown));
        Layout { rows, cursor }
    }

    fn wrap(&self, room: usize) -> (Vec<Row>, (usize, usize)) {
        let indent = Row { text: "  ".into(), cells: 2 };
        let mut row = Row { text: paint(BOLD, self.prompt), cells: self.prompt.width() };
        let (mut rows, mut cursor) = (Vec::new(), (0, 0));
        for half in [self.halves.0, self.halves.1] {
            cursor = (rows.len(), row.cells);
            for grapheme in half.graphemes(true) {
                let grapheme = if grapheme == "\t" { "  " } else { grapheme };
                if grapheme == "\n" || row.cells + grapheme.width() > room {
                    rows.push(std::mem::replace(&mut row, indent.clone()));
                }
                if grapheme != "\n" {
                    row.text += grapheme;
                    row.cells += grapheme.width();
                }
            }
        }
        rows.push(row);
        (rows, cursor)
    }
}

fn cut(line: &str, room: usize) -> Row {
    let mut text = String::new();
    for grapheme in line.graphemes(true) {
        if line.width() > room && text.width() + grapheme.width() >= room {
            text.push('…');
            break;
        }
        text += grapheme;
    }
    Row { cells: text.width(), text: paint(DIM, &text) }
}
