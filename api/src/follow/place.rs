//! The text of a cursor: the run's own, then `(REQUEST:RUN:CURSOR)` for each child that is being followed.

use std::{collections::BTreeMap, fmt::Write};

use longrun_core::{id::RunId, invalid::Invalid, watch::Cursor};
use longrun_store::RunRecord;
use tonic::Status;

use crate::error::OrStatus;

/// Where a watcher stands in a run and its children.
#[derive(Default)]
pub(crate) struct Place {
    pub(super) own: Cursor,
    /// By the id of the request that waits for each.
    pub(super) children: BTreeMap<u32, (RunId, String)>,
}

/// The cursor before a run's first item.
pub(crate) fn start(run: RunId) -> String {
    cursor(run, &Cursor::default().to_string())
}

pub(super) fn cursor(run: RunId, place: &str) -> String {
    format!("{}-{place}", run_mark(run))
}

pub(super) fn write_child(place: &mut String, request: u32, child: RunId, own: &str) {
    let _ = write!(place, "({request}:{}:{own})", child.0.simple());
}

/// Random bits of a run's id, by which the cursor of another run is told apart.
fn run_mark(run: RunId) -> u32 {
    run.0.as_u128() as u32
}

impl Place {
    /// No family has more children at work, and each costs a subscription.
    const CHILDREN: usize = 1000;

    pub(super) fn of_cursor(run: RunId, cursor: &str) -> Result<Self, Invalid> {
        match cursor.split_once('-') {
            None if cursor.is_empty() => Ok(Self::default()),
            Some((mark, place)) if mark.parse() == Ok(run_mark(run)) => Self::parse(place),
            _ => Err(Invalid::new("cursor", "did not come from this run's stream")),
        }
    }

    /// Reads one level. What a child has is read when that child is found to be one.
    pub(super) fn parse(text: &str) -> Result<Self, Invalid> {
        let (own, mut rest) = text.split_at(text.find('(').unwrap_or(text.len()));
        let mut place = Self { own: own.parse()?, children: BTreeMap::new() };
        while !rest.is_empty() {
            let child = first_child(rest).filter(|_| place.children.len() < Self::CHILDREN);
            let (request, child, after) =
                child.ok_or_else(|| Invalid::new("cursor", "did not come from a stream"))?;
            place.children.insert(request, child);
            rest = after;
        }
        Ok(place)
    }

    pub(super) fn check(&self, run: &RunRecord) -> Result<(), Status> {
        if self.own.seq > run.progress.seq {
            return Err(Invalid::new("cursor", "lies beyond this run's last event")).or_status();
        }
        Ok(())
    }
}

fn first_child(text: &str) -> Option<(u32, (RunId, String), &str)> {
    let (text, mut depth) = (text.strip_prefix('(')?, 1usize);
    let (child, rest) = text.split_once(|c| {
        depth = depth + usize::from(c == '(') - usize::from(c == ')');
        depth == 0
    })?;
    let (request, child) = child.split_once(':')?;
    let (run, cursor) = child.split_once(':')?;
    Some((request.parse().ok()?, (run.parse().ok()?, cursor.to_owned()), rest))
}
