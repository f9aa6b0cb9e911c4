//! Makes text harmless to a terminal, by writing out the characters that it would obey.

use std::fmt::Write;

/// Keeps newlines and tabs. Carriage returns go, since they could overwrite a line.
pub fn text(text: &str) -> String {
    escape(&text.replace('\r', ""), |c| c.is_control() && !matches!(c, '\n' | '\t'))
}

/// For what a person must be able to trust, such as a call to approve: one line, in the order written.
pub fn line(text: &str) -> String {
    escape(text, |c| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'))
}

/// The same JSON value. Encoders leave DEL and the C1 controls as they are.
pub(super) fn json(json: &str) -> String {
    escape(json, |c| matches!(c, '\u{7f}'..='\u{9f}'))
}

/// The start of some text, as one line.
pub fn brief(text: &str) -> String {
    const CHARACTERS: usize = 200;
    let mut characters = text.trim().chars().map(|c| if c.is_whitespace() { ' ' } else { c });
    let start: String = characters.by_ref().take(CHARACTERS).collect();
    let words: Vec<_> = start.split_whitespace().collect();
    line(&words.join(" ")) + if characters.next().is_some() { "…" } else { "" }
}

fn escape(text: &str, is_harmful: impl Fn(char) -> bool) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' if is_harmful(c) => safe.push_str("\\n"),
            c if is_harmful(c) => drop(write!(safe, "\\u{:04x}", u32::from(c))),
            c => safe.push(c),
        }
    }
    safe
}
