//! The message that is being written. The line editors that exist own the terminal while they read, and an
//! answer must stream above this one.

use unicode_segmentation::UnicodeSegmentation;

use super::{history::History, keys::Key};

pub struct Editor {
    /// It has no control characters but newlines and tabs.
    text: String,
    cursor: usize,
    cut: String,
    pub history: History,
}

impl Editor {
    pub fn new(history: History) -> Self {
        Self { text: String::new(), cursor: 0, cut: String::new(), history }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// What is before the cursor, and what is after it.
    pub fn halves(&self) -> (&str, &str) {
        self.text.split_at(self.cursor)
    }

    pub fn take(&mut self) -> String {
        self.cursor = 0;
        self.history.rewind();
        std::mem::take(&mut self.text)
    }

    pub fn set(&mut self, text: &str) {
        (self.text, self.cursor) = (String::new(), 0);
        self.insert(text);
    }

    /// Returns the message when it is finished.
    pub fn press(&mut self, key: Key) -> Option<String> {
        let (before, after) = self.halves();
        let left = self.cursor - before.graphemes(true).next_back().map_or(0, str::len);
        let right = self.cursor + after.graphemes(true).next().map_or(0, str::len);
        let (home, end) = (self.start_of_line(self.cursor), self.end_of_line(self.cursor));
        // A recalled message of many lines is one step in the history, until the cursor is moved into it.
        let is_browsing = after.is_empty() && self.history.shows(before);
        match key {
            Key::Enter if after.is_empty() && before.ends_with('\\') => {
                self.remove(left, self.cursor);
                self.insert("\n");
            }
            Key::Enter => return Some(self.take()),
            Key::Text(text) => self.insert(&text),
            Key::Backspace => drop(self.remove(left, self.cursor)),
            Key::Delete | Key::Control('d') => drop(self.remove(self.cursor, right)),
            Key::Left => self.cursor = left,
            Key::Right => self.cursor = right,
            Key::WordLeft => self.cursor = self.word_left(),
            Key::WordRight => self.cursor = self.word_right(),
            Key::Home => self.cursor = home,
            Key::End => self.cursor = end,
            Key::CutWordLeft => self.cut = self.remove(self.word_left(), self.cursor),
            Key::CutWordRight => self.cut = self.remove(self.cursor, self.word_right()),
            Key::Control('u') => self.cut = self.remove(home, self.cursor),
            Key::Control('k') => self.cut = self.remove(self.cursor, end),
            Key::Control('y') => self.insert(&self.cut.clone()),
            Key::Up if home > 0 && !is_browsing => self.go_to_line(self.start_of_line(home - 1)),
            Key::Down if end < self.text.len() => self.go_to_line(end + 1),
            Key::Up => self.recall(History::older),
            Key::Down => self.recall(|history, _| history.newer()),
            Key::Control('r') => self.recall(History::search),
            Key::Control(_) => {}
        }
        None
    }

    fn recall(&mut self, find: fn(&mut History, &str) -> Option<String>) {
        if let Some(text) = find(&mut self.history, &self.text) {
            self.set(&text);
        }
    }

    fn insert(&mut self, text: &str) {
        let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
        self.text.insert_str(self.cursor, &text);
        self.cursor += text.len();
    }

    fn remove(&mut self, from: usize, to: usize) -> String {
        self.cursor = from;
        self.text.drain(from..to).collect()
    }

    fn start_of_line(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |newline| newline + 1)
    }

    fn end_of_line(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |newline| at + newline)
    }

    fn go_to_line(&mut self, start: usize) {
        let column = self.text[self.start_of_line(self.cursor)..self.cursor].graphemes(true).count();
        let line = &self.text[start..self.end_of_line(start)];
        self.cursor = start + line.graphemes(true).take(column).map(str::len).sum::<usize>();
    }

    fn word_left(&self) -> usize {
        self.halves().0.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len()
    }

    fn word_right(&self) -> usize {
        self.text.len() - self.halves().1.trim_start().trim_start_matches(|c: char| !c.is_whitespace()).len()
    }
}
