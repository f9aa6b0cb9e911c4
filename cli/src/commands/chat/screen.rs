//! The terminal, in raw mode. The conversation scrolls as any output does, and a footer is drawn again beneath it.

use std::io::{self, Write};

use rustix::{
    process::{Signal, kill_current_process_group},
    termios::{OptionalActions, Termios, tcgetattr, tcsetattr},
};
use terminal_size::terminal_size;

use super::{
    flow::Flow,
    footer::{Footer, Layout},
};
use crate::commands::output::held::{Hold, Piece};

const MARK_PASTES: &str = "\x1b[?2004h";
const UNMARK_PASTES: &str = "\x1b[?2004l";
const ERASE_BELOW: &str = "\x1b[J";

/// Dropping it gives the terminal back as it was.
pub struct Screen {
    pub hold: Hold,
    cooked: Termios,
    columns: usize,
    flow: Flow,
    /// The row at which the latest reply started, and whether it still streams.
    reply: (usize, bool),
    drawn: Layout,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let cooked = tcgetattr(io::stdin())?;
        let (flow, reply, drawn) = <_>::default();
        let screen = Self { hold: Hold::start(), cooked, columns: 0, flow, reply, drawn };
        screen.make_raw()?;
        Ok(screen)
    }

    /// Prints what was held, and the footer.
    pub fn draw(&mut self, footer: &Footer<'_>, is_streaming: bool) -> io::Result<()> {
        if !std::mem::replace(&mut self.reply.1, is_streaming) && is_streaming {
            self.reply.0 = self.flow.rows;
        }
        let (columns, rows) = size();
        self.replace(footer.lay_out(columns, rows / 2), columns)
    }

    pub fn clear(&mut self) -> io::Result<()> {
        (self.flow, self.reply.0, self.drawn) = <_>::default();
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
        (self.flow, self.reply.0) = <_>::default();
        tcsetattr(io::stdin(), OptionalActions::Now, &self.cooked)?;
        erased
    }

    /// In one write, so that nothing flickers.
    fn replace(&mut self, layout: Layout, columns: usize) -> io::Result<()> {
        let pieces = self.hold.take();
        if std::mem::replace(&mut self.columns, columns) != columns {
            // The terminal has wrapped it anew, so the reply goes on in the next row.
            self.flow.abandon();
        } else if pieces.is_empty() && layout == self.drawn {
            return Ok(());
        }
        // In a window that has become narrower, a row takes several.
        let (row, column) = self.drawn.cursor;
        let above: usize =
            self.drawn.rows.iter().take(row).map(|row| row.cells.div_ceil(columns).max(1)).sum();
        let mut out = format!("\r{}{ERASE_BELOW}", up(above + column / columns));
        if !pieces.is_empty() {
            self.print(pieces, &mut out);
        }
        out += &layout.rows.iter().map(|row| row.text.as_str()).collect::<Vec<_>>().join("\n");
        if let Some(last) = layout.rows.len().checked_sub(1) {
            out += &format!("{}\x1b[{}G", up(last - layout.cursor.0), layout.cursor.1 + 1);
        }
        self.drawn = layout;
        send(&out)
    }

    /// Starts and ends at the row beneath the conversation.
    fn print(&mut self, pieces: Vec<Piece>, out: &mut String) {
        out.push_str(&up(usize::from(self.flow.tail().is_some())));
        for piece in pieces {
            match piece {
                // A retraction. Its own count of rows knows neither how they broke nor what came between them.
                Piece::Text(text) if text.ends_with(ERASE_BELOW) => {
                    out.push_str(&(up(self.flow.rows.saturating_sub(self.reply.0)) + ERASE_BELOW));
                    (self.flow, self.reply.0) = <_>::default();
                }
                Piece::Lines(lines) if self.flow.tail().is_some() => {
                    self.flow.add(&format!("\n{lines}"), self.columns, out)
                }
                Piece::Lines(text) | Piece::Text(text) => self.flow.add(&text, self.columns, out),
            }
        }
        out.extend(self.flow.tail().map(|tail| format!("{tail}\n")));
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.give_back();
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
