//! The stored outcome of a run. An answer that is in the run's last commit is not stored again.

use bytes::Bytes;
use longrun_core::{
    id::Seq,
    log::{
        Entry,
        codec::{self, CodecError},
    },
    run::{Outcome, Status},
};

use crate::{StoreError, db::Row};

/// `ending` is the run's last commit.
pub(crate) fn encode(outcome: &Outcome, ending: &[Entry]) -> Bytes {
    let Outcome { stop, output, usage, steps, files } = outcome;
    if stop.reason.status() == Status::Succeeded && last_reply(ending) == Some(output.as_str()) {
        return codec::encode(&Outcome {
            stop: stop.clone(),
            output: String::new(),
            usage: *usage,
            steps: *steps,
            files: files.clone(),
        });
    }
    codec::encode(outcome)
}

/// Reads the columns `outcome` and, for a run that succeeded, `ending`.
pub(crate) fn read(row: &Row) -> Result<Option<Outcome>, StoreError> {
    let mut outcome: Option<Outcome> = row.optional_payload("outcome")?;
    if let Some(outcome) = outcome.as_mut().filter(|outcome| outcome.output.is_empty())
        && let Some(ending) = row.get("ending")?
    {
        match codec::decode_entries(Seq(0), ending) {
            Ok(entries) => outcome.output = last_reply(&entries).unwrap_or_default().to_owned(),
            // One damaged log must not take every list that holds its run with it.
            Err(error @ CodecError::Damaged(_)) => {
                outcome.stop.detail = format!("its output is lost: {error}")
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(outcome)
}

fn last_reply(entries: &[Entry]) -> Option<&str> {
    entries.iter().rev().filter(|entry| entry.scope.is_root()).find_map(|entry| entry.event.output())
}
