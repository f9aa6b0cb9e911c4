//! Breaks the conversation into rows, at spaces, as it arrives in pieces of any size.

use unicode_width::UnicodeWidthChar;

/// The rows of a line that starts with one of these are indented.
const MARKERS: [&str; 7] = ["> ", "- ", "* ", "? ", "→ ", "← ", "• "];
const PLAIN: &str = "\x1b[0m";
/// It widens the character before it, in some terminals.
const AS_EMOJI: char = '\u{fe0f}';

#[derive(Default)]
pub struct Flow {
    /// How many rows have been ended.
    pub rows: usize,
    /// The row that has not, to be written from its start.
    row: String,
    column: usize,
    /// The line's first characters, without styles.
    start: String,
    /// The sequence that set the colour in force.
    style: String,
    word: Option<Word>,
}

/// Where the row's last word starts, unless that is also its first.
struct Word {
    at: usize,
    column: usize,
    style: String,
}

impl Flow {
    /// The row that may still grow.
    pub fn tail(&self) -> Option<&str> {
        (self.column > 0).then_some(self.row.as_str())
    }

    /// Leaves the tail as it stands on the screen.
    pub fn abandon(&mut self) {
        let rows = self.rows + usize::from(self.column > 0);
        *self = Self { rows, ..Self::default() };
    }

    /// Adds the rows that the text ends to `out`. The only sequences in it are styles of this program's own.
    pub fn add(&mut self, text: &str, columns: usize, out: &mut String) {
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            match character {
                '\x1b' => {
                    let (code, rest) = characters.as_str().split_once('m').unwrap_or_default();
                    let style = format!("\x1b{code}m");
                    self.row += &style;
                    self.style = if style == PLAIN { String::new() } else { style };
                    characters = rest.chars();
                }
                '\n' => {
                    self.start.clear();
                    self.end_row("\n", out);
                }
                '\t' => (self.column % 8..8).for_each(|_| self.put(' ', columns, out)),
                _ => self.put(character, columns, out),
            }
        }
    }

    fn put(&mut self, character: char, columns: usize, out: &mut String) {
        let cells = if character == AS_EMOJI { 1 } else { character.width().unwrap_or(0) };
        let is_full = cells > 0 && self.column + cells > columns;
        // Chinese and Japanese have no spaces to break at.
        if (character == ' ' && is_full) || (cells > 1 && !self.row.ends_with('\u{200d}')) {
            self.mark_word();
        }
        if is_full {
            self.wrap(columns, out);
            if character == ' ' {
                return;
            }
        }
        self.row.push(character);
        self.column += cells;
        if self.start.len() < columns {
            self.start.push(character);
        }
        if character == ' ' && self.column > self.indent() {
            self.mark_word();
        }
    }

    fn mark_word(&mut self) {
        self.word = Some(Word { at: self.row.len(), column: self.column, style: self.style.clone() });
    }

    fn wrap(&mut self, columns: usize, out: &mut String) {
        let indent = Some(self.indent()).filter(|indent| *indent < columns / 2).unwrap_or(0);
        let Some(word) = self.word.take().filter(|word| indent + self.column - word.column + 2 <= columns)
        else {
            // Wrapped by the terminal, a long address stays one link. Only of ASCII is it sure that it will be.
            return self.end_row(if self.row.is_ascii() && self.column == columns { "" } else { "\n" }, out);
        };
        let (moved, cells) = (self.row.split_off(word.at), self.column - word.column);
        // The start of the word may be on the screen already.
        self.end_row(if cells > 0 { "\x1b[K\n" } else { "\n" }, out);
        self.row = format!("{}{}{moved}", " ".repeat(indent), word.style);
        self.column = indent + cells;
    }

    fn indent(&self) -> usize {
        let text = self.start.trim_start_matches(' ');
        let is_marked = MARKERS.iter().any(|marker| text.starts_with(marker));
        self.start.len() - text.len() + if is_marked { 2 } else { 0 }
    }

    fn end_row(&mut self, end: &str, out: &mut String) {
        let row = std::mem::replace(&mut self.row, self.style.clone());
        out.push_str(&row);
        out.push_str(if row.contains('\x1b') { PLAIN } else { "" });
        out.push_str(end);
        (self.rows, self.column, self.word) = (self.rows + 1, 0, None);
    }
}

#[cfg(test)]
#[test]
fn rows_break_at_spaces_wherever_a_piece_ends() {
    for (text, expected, rows) in [
        ("one two three\n", "one two \x1b[K\nthree\n", 2),
        ("0123456789 next\n", "0123456789\nnext\n", 2),
        ("- one two three\n", "- one two \n  three\n", 2),
        ("0123456789abc\n", "0123456789abc\n", 2),
        ("a 日本語日本語\n", "a 日本語日\n本語\n", 2),
        ("a\tb\n", "a       b\n", 1),
    ] {
        for (split, _) in text.char_indices() {
            let (mut flow, mut out) = (Flow::default(), String::new());
            flow.add(&text[..split], 10, &mut out);
            flow.add(&text[split..], 10, &mut out);
            assert_eq!((out.as_str(), flow.rows, flow.tail()), (expected, rows, None));
        }
    }
}
