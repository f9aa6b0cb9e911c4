//! Turns the bytes that a terminal sends into keys.

use longrun_core::limits;

const ESCAPE: u8 = 0x1b;
const PASTE_END: &[u8] = b"\x1b[201~";
/// No key has a longer sequence.
const SEQUENCE_BYTES: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    /// Typed or pasted. A pasted newline sends nothing.
    Text(String),
    Enter,
    Backspace,
    Delete,
    Left,
    Right,
    WordLeft,
    WordRight,
    Home,
    End,
    Up,
    Down,
    CutWordLeft,
    CutWordRight,
    /// By its lower-case letter.
    Control(char),
}

/// A read may end in the middle of a character, a sequence or a paste.
#[derive(Default)]
pub struct Keys {
    unread: Vec<u8>,
    paste: Option<Vec<u8>>,
}

impl Keys {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Key> {
        bytes.iter().filter_map(|byte| self.push(*byte)).collect()
    }

    fn push(&mut self, byte: u8) -> Option<Key> {
        if let Some(paste) = &mut self.paste {
            paste.push(byte);
            if let Some(pasted) = paste.strip_suffix(PASTE_END) {
                let text = String::from_utf8_lossy(pasted).replace("\r\n", "\n").replace('\r', "\n");
                self.paste = None;
                return Some(Key::Text(text));
            }
            // What is kept is still over the limit, so it is refused and not sent in part.
            if paste.len() > limits::MESSAGE_BYTES + 2 * PASTE_END.len() {
                paste.remove(paste.len() - PASTE_END.len());
            }
            return None;
        }
        self.unread.push(byte);
        let sequence = std::mem::take(&mut self.unread);
        match sequence[..] {
            [ESCAPE, b'[', b'2', b'0', b'0', b'~'] => self.paste = Some(Vec::new()),
            [ESCAPE] | [ESCAPE, b'[' | b'O'] => self.unread = sequence,
            [ESCAPE, b'[' | b'O', .., 0x20..=0x3f] if sequence.len() < SEQUENCE_BYTES => {
                self.unread = sequence
            }
            [ESCAPE, b'[' | b'O', ref rest @ ..] if byte >= 0x20 => return named(rest),
            [ESCAPE, b'\r' | b'\n'] => return Some(Key::Text("\n".into())),
            [ESCAPE, b'b'] => return Some(Key::WordLeft),
            [ESCAPE, b'f'] => return Some(Key::WordRight),
            [ESCAPE, b'd'] => return Some(Key::CutWordRight),
            [ESCAPE, 0x7f] => return Some(Key::CutWordLeft),
            // Ctrl-C must work after a stray Escape too.
            [ESCAPE, ..] => return self.push(byte),
            [b'\r' | b'\n'] => return Some(Key::Enter),
            [0x7f | 0x08] => return Some(Key::Backspace),
            [b'\t'] => return Some(Key::Text("\t".into())),
            [1..=26] => return Some(control(char::from(b'a' + byte - 1))),
            _ => match std::str::from_utf8(&sequence) {
                Ok(text) => return Some(Key::Text(text.into())),
                Err(error) if error.error_len().is_none() => self.unread = sequence,
                Err(_) if sequence.len() > 1 => return self.push(byte),
                Err(_) => {}
            },
        }
        None
    }
}

fn control(letter: char) -> Key {
    match letter {
        'a' => Key::Home,
        'b' => Key::Left,
        'e' => Key::End,
        'f' => Key::Right,
        'n' => Key::Down,
        'p' => Key::Up,
        'w' => Key::CutWordLeft,
        letter => Key::Control(letter),
    }
}

fn named(sequence: &[u8]) -> Option<Key> {
    Some(match sequence {
        b"A" => Key::Up,
        b"B" => Key::Down,
        b"C" => Key::Right,
        b"D" => Key::Left,
        b"1;3C" | b"1;5C" => Key::WordRight,
        b"1;3D" | b"1;5D" => Key::WordLeft,
        b"H" | b"1~" | b"7~" => Key::Home,
        b"F" | b"4~" | b"8~" => Key::End,
        b"3~" => Key::Delete,
        _ => return None,
    })
}

#[cfg(test)]
#[test]
fn keys_are_the_same_wherever_a_read_ends() {
    let bytes = ["é\x1b[1;5D\x1b[15~\x1b[200~a\r\nb\x1b[201~\x1b\x03".as_bytes(), b"\xc3\r"].concat();
    let text = |text: &str| Key::Text(text.into());
    for split in 0..bytes.len() {
        let mut keys = Keys::default();
        let read = [keys.feed(&bytes[..split]), keys.feed(&bytes[split..])].concat();
        assert_eq!(read, [text("é"), Key::WordLeft, text("a\nb"), Key::Control('c'), Key::Enter]);
    }
}
