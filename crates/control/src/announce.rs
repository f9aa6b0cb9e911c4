//! What follows every commit.

use longrun_core::{frame::Frame, id::RunId, run::Ended, time::Timestamp};
use longrun_store::{Commit, Landed, Then};

use crate::Control;

/// A larger commit is not sent through the bus: watchers are told to read it from the log.
const MAX_FRAME_BYTES: usize = 64 * 1024;

impl Control {
    /// Tells watchers of a commit that has landed, and workers of any run that it made ready.
    pub fn announce(&self, run: RunId, commit: &Commit, landed: &Landed, started_at: Option<Timestamp>) {
        let publish = |frame: Frame| {
            let bytes = frame.encode();
            self.bus()
                .broadcast(run, if bytes.len() <= MAX_FRAME_BYTES { bytes } else { Frame::Changed.encode() });
        };
        if let Some(payload) = commit.payload.clone() {
            publish(if payload.len() < MAX_FRAME_BYTES {
                Frame::Committed { last: commit.last, payload }
            } else {
                Frame::Changed
            });
        }
        match &commit.then {
            Then::Continue => {}
            Then::End { outcome, .. } => {
                let ended =
                    Ended { outcome: outcome.clone(), seq: commit.last, started_at, ended_at: landed.at };
                publish(Frame::Ended(Box::new(ended)));
            }
            Then::Release | Then::Suspend { .. } => publish(Frame::Changed),
        }
        if commit.then != Then::Continue {
            self.bus().retire(run);
        }
        commit
            .spawned
            .iter()
            .filter_map(|child| child.spec.queue.as_ref())
            .for_each(|queue| self.bus().announce(queue));
        if let Some(queue) = &landed.ready {
            self.bus().announce(queue);
        }
    }
}
