//! A command's output, in bounded memory: its two ends for the model, and pieces for watchers as it comes.

use std::time::{Duration, Instant};

/// Of each end.
const END_BYTES: usize = 16 << 10;
const PIECE_BYTES: usize = 4 << 10;
/// Each piece is a commit. The pause grows with their number, and after so many there are no more.
const PAUSE: Duration = Duration::from_millis(200);
const PIECES: u32 = 200;
const STREAMED_BYTES: usize = 64 << 10;

pub(super) struct Capture {
    head: Vec<u8>,
    tail: Vec<u8>,
    total: usize,
    unsent: Vec<u8>,
    is_unsent_cut: bool,
    pieces: u32,
    streamed: usize,
    last_piece: Instant,
}

impl Capture {
    pub fn new() -> Self {
        let (head, tail, unsent) = <_>::default();
        Self {
            head,
            tail,
            total: 0,
            unsent,
            is_unsent_cut: false,
            pieces: 0,
            streamed: 0,
            last_piece: Instant::now(),
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(END_BYTES - self.head.len()));
        self.total += bytes.len();
        self.head.extend(first);
        keep_last(&mut self.tail, rest, END_BYTES);
        self.is_unsent_cut |= keep_last(&mut self.unsent, bytes, PIECE_BYTES);
    }

    /// What watchers should be sent now, if anything.
    pub fn piece(&mut self) -> Option<String> {
        let is_due = self.last_piece.elapsed() >= PAUSE * (1 + self.pieces / 10);
        if !is_due || self.pieces >= PIECES || self.streamed >= STREAMED_BYTES {
            return None;
        }
        // The last character may be yet to come whole.
        let unfinished = self.unsent.utf8_chunks().last()?.invalid().len();
        let bytes = Vec::from_iter(self.unsent.drain(..self.unsent.len() - unfinished));
        if bytes.is_empty() {
            return None;
        }
        (self.pieces, self.streamed, self.last_piece) =
            (self.pieces + 1, self.streamed + bytes.len(), Instant::now());
        Some(format!("{}{}", if std::mem::take(&mut self.is_unsent_cut) { "[…]" } else { "" }, text(&bytes)))
    }

    pub fn into_text(self) -> String {
        match self.total - self.head.len() - self.tail.len() {
            0 => text(&[self.head, self.tail].concat()),
            omitted => format!(
                "{}\n[… {omitted} of {} bytes left out. To read them all, send the output to a file. …]\n{}",
                text(&self.head),
                self.total,
                text(&self.tail)
            ),
        }
    }
}

/// Says whether any were dropped.
fn keep_last(kept: &mut Vec<u8>, more: &[u8], most: usize) -> bool {
    kept.extend(more);
    kept.drain(..kept.len().saturating_sub(most)).len() > 0
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
