//! The sandbox's end of a session, for a thread that may block.

use std::io::{self, ErrorKind, Read};

use bytes::{Buf, Bytes};
use tokio::sync::mpsc;

use crate::wire::{Order, PIECE_BYTES, Report, order, report};

pub(super) struct Line {
    orders: mpsc::Receiver<Order>,
    reports: mpsc::Sender<Report>,
    unread: Bytes,
}

impl Line {
    pub fn new(orders: mpsc::Receiver<Order>, reports: mpsc::Sender<Report>) -> Self {
        Self { orders, reports, unread: Bytes::new() }
    }

    pub fn is_cut(&self) -> bool {
        self.reports.is_closed() || self.orders.is_closed()
    }

    pub fn send(&self, report: report::Kind) -> io::Result<()> {
        self.reports.blocking_send(report.into()).map_err(|_| cut())
    }

    /// Drops it if the worker is behind, because the limits on a command must be watched meanwhile.
    pub fn offer(&self, report: report::Kind) {
        drop(self.reports.try_send(report.into()));
    }

    pub fn send_content(&self, mut content: impl Read) -> io::Result<()> {
        loop {
            let mut piece = Vec::new();
            if content.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut piece)? == 0 {
                return Ok(());
            }
            self.send(report::Kind::Data(piece.into()))?;
        }
    }

    pub fn receive(&mut self) -> io::Result<order::Kind> {
        self.orders.blocking_recv().ok_or_else(cut)?.kind.ok_or_else(malformed)
    }
}

/// Reads the content that was asked for.
impl Read for Line {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let order::Kind::Data(data) = self.receive()? else { return Err(malformed()) };
            self.unread = data;
        }
        let count = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}

pub(super) fn cut() -> io::Error {
    io::Error::new(ErrorKind::ConnectionAborted, "the worker has left")
}

pub(super) fn malformed() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the worker sent what does not fit")
}
