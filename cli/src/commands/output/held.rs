//! While a prompt is on the screen, all that the process would print is held for whoever draws that prompt.

use std::io::{self, IsTerminal, Write};

use parking_lot::Mutex;
use tokio::sync::Notify;

static HELD: Mutex<Option<Vec<Piece>>> = Mutex::new(None);
static ARRIVED: Notify = Notify::const_new();

pub enum Piece {
    /// Goes on from where the last one ended.
    Text(String),
    /// Starts on a line of its own.
    Lines(String),
}

/// Holds output until it is dropped.
pub struct Hold(());

impl Hold {
    pub fn start() -> Self {
        *HELD.lock() = Some(Vec::new());
        Self(())
    }

    pub fn take(&self) -> Vec<Piece> {
        HELD.lock().as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub async fn arrival(&self) {
        ARRIVED.notified().await;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        *HELD.lock() = None;
    }
}

pub(super) fn is_on() -> bool {
    HELD.lock().is_some()
}

/// `None` when nothing holds output, so that it is the caller's to print.
pub(super) fn keep(kind: fn(String) -> Piece, text: &str) -> Option<()> {
    HELD.lock().as_mut()?.push(kind(text.to_owned()));
    ARRIVED.notify_one();
    Some(())
}

/// Standard error, for the log.
pub struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let is_held = is_on()
            && io::stderr().is_terminal()
            && keep(Piece::Lines, &String::from_utf8_lossy(bytes)).is_some();
        if !is_held {
            io::stderr().write_all(bytes)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
