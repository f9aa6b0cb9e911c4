//! The terminal, in raw mode. The conversation scrolls as any output does, and a footer is drawn again beneath it.

use std::io::{self, Write};

use rustix::{
    process::{Signal, kill_current_process_group},
    termios::{OptionalActions, Termios, tcgetattr, tcsetattr},
};
use terminal_size::terminal_size;
use unicode_width::UnicodeWidthChar;

use super::footer::{Footer, Layout};
use crate::commands::output::held::{Hold, Piece};

const MARK_PASTES: &str = "\x1b[?2004h";
const UNMARK_PASTES: &str = "\x1b[?2004l";

/// Dropping it gives the terminal back as it was.
pub struct Screen {
    pub hold: Hold,
    cooked: Termios,
    columns: usize,
    tail: Tail,
    drawn: Layout,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let cooked = tcgetattr(io::stdin())?;
        let screen =
            Self { hold: Hold::start(), cooked, columns: 0, tail: Tail::default(), drawn: Layout::default() };
        screen.make_raw()?;
        Ok(screen)
    }

    /// Prints what was held, and the footer.
    pub fn draw(&mut self, footer: &Footer<'_>) -> io::Result<()> {
        let (columns, rows) = size();
        self.replace(footer.lay_out(columns, rows / 2), columns)
    }

    pub fn clear(&mut self) -> io::Result<()> {
        (self.tail, self.drawn) = <_>::default();
        send("\x1b[H\x1b[2J")
    }

    /// Stops the process as Ctrl-Z does, and returns when it is continued.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.give_back()?;
        kill_current_process_group(Signal::TSTP)?;
        self.make_raw()
    }

    fn make_raw(&self) -> io::Result<()> {
        let mut raw = self.cooked.clone();
        raw.make_raw();
        raw.output_modes = self.cooked.output_modes;
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        send(MARK_PASTES)
    }

    fn give_back(&mut self) -> io::Result<()> {
        let erased = self.replace(Layout::default(), size().0).and_then(|()| send(UNMARK_PASTES));
        self.tail = Tail::default();
        tcsetattr(io::stdin(), OptionalActions::Now, &self.cooked)?;
        erased
    }

    /// In one write, so that nothing flickers.
    fn replace(&mut self, layout: Layout, columns: usize) -> io::Result<()> {
        let pieces = self.hold.take();
        if std::mem::replace(&mut self.columns, columns) != columns {
            // The terminal has wrapped it anew, so the reply goes on in the next row.
            self.tail = Tail::default();
        } else if pieces.is_empty() && layout == self.drawn {
            return Ok(());
        }
        // In a window that has become narrower, a row takes several.
        let (row, column) = self.drawn.cursor;
        let above: usize =
            self.drawn.rows.iter().take(row).map(|row| row.cells.div_ceil(columns).max(1)).sum();
        let mut out = format!("\r{}\x1b[J", up(above + column / columns));
        if !pieces.is_empty() {
            // Writing its row again leaves the cursor where it was, even in the last column.
            if self.tail.column > 0 {
                out += &(up(1) + &self.tail.text);
            }
            for piece in pieces {
                let text = match piece {
                    Piece::Lines(lines) if self.tail.column > 0 => format!("\n{lines}"),
                    Piece::Lines(text) | Piece::Text(text) => text,
                };
                self.tail.advance(&text, columns);
                out += &text;
            }
            if self.tail.column > 0 {
                out.push('\n');
            }
        }
        out += &layout.rows.iter().map(|row| row.text.as_str()).collect::<Vec<_>>().join("\n");
        if let Some(last) = layout.rows.len().checked_sub(1) {
            out += &format!("{}\x1b[{}G", up(last - layout.cursor.0), layout.cursor.1 + 1);
        }
        self.drawn = layout;
        send(&out)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.give_back();
    }
}

/// The last row of the conversation, if no newline has ended it.
#[derive(Default)]
struct Tail {
    text: String,
    column: usize,
    /// The sequence that set the colour in force.
    style: String,
}

impl Tail {
    /// The only sequences in the text are this program's own.
    fn advance(&mut self, text: &str, columns: usize) {
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            let cells = character.width().unwrap_or(0);
            match character {
                '\x1b' => {
                    let rest = characters.as_str();
                    let end = rest.find(|c: char| c.is_ascii_alphabetic()).map_or(rest.len(), |at| at + 1);
                    if rest[..end].ends_with('m') {
                        self.style = format!("\x1b{}", &rest[..end]);
                        self.text += &self.style;
                    }
                    characters = rest[end..].chars();
                    continue;
                }
                '\n' | '\r' => {
                    (self.text, self.column) = (self.style.clone(), 0);
                    continue;
                }
                '\t' => self.column = (self.column + 1).next_multiple_of(8).min(columns - 1).max(self.column),
                _ if self.column + cells > columns => (self.text, self.column) = (self.style.clone(), cells),
                _ => self.column += cells,
            }
            self.text.push(character);
        }
    }
}

/// Columns and rows, neither of which is 0.
fn size() -> (usize, usize) {
    terminal_size().map_or((80, 24), |(width, height)| (width.0.max(1).into(), height.0.max(1).into()))
}

fn up(rows: usize) -> String {
    if rows == 0 { String::new() } else { format!("\x1b[{rows}A") }
}

fn send(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}
