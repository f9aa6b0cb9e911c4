//! One call, from the copy that it starts on to the content that it leaves.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, ErrorKind},
    time::{Duration, Instant},
};

use longrun_core::{files::Changes, limits};
use serde::de::DeserializeOwned;

use super::{
    Shared,
    copy::Copy,
    jail::Jail,
    line::{Line, malformed},
    read, search, shell, write,
};
use crate::wire::{self, Job, Outcome, order, report};

/// What a tool works with.
pub(super) struct Work<'a> {
    pub job: &'a Job,
    pub jail: &'a Jail,
    pub copy: &'a mut Copy,
    pub line: &'a mut Line,
    pub deadline: Instant,
    /// What the tool has changed.
    pub changes: Changes,
}

/// Why a tool gives no result. Both texts are for the model.
pub(super) enum Fault {
    Refused(String),
    Io(io::Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<String> for Fault {
    fn from(problem: String) -> Self {
        Self::Refused(problem)
    }
}

pub(super) fn perform(shared: &Shared, job: &Job, mut line: Line) {
    let deadline = Instant::now() + Duration::from_millis(job.timeout_ms).min(limits::DURATION);
    let prepared = shared.prepare(&job.profile).and_then(|(cache, jail)| {
        if job.sealed && !jail.profile.is_sealed() {
            return Err(format!(
                "the profile `{}` has a network here, and none by the worker's settings",
                job.profile
            ));
        }
        let copy =
            cache.borrow(job).map_err(|error| format!("`sandbox.cache_dir` cannot be used: {error}"))?;
        Ok((cache, jail, copy))
    });
    let (cache, jail, mut copy) = match prepared {
        Ok(prepared) => prepared,
        Err(why) => {
            tracing::warn!(why, "the sandbox refuses a call");
            return drop(line.send(report::Kind::Outcome(Outcome::error(format!(
                "The sandbox refuses to work: {why}."
            )))));
        }
    };
    let work = Work { job, jail: &jail, copy: &mut copy, line: &mut line, deadline, changes: Changes::new() };
    if let Err(error) = work.carry_out() {
        tracing::debug!(%error, "a call was left");
    }
    drop(line);
    cache.give_back(job, copy);
}

impl Work<'_> {
    pub fn arguments<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        serde_json::from_str(&self.job.arguments_json)
            .map_err(|error| format!("The arguments are invalid: {error}.").into())
    }

    /// For a long search.
    pub fn check_time(&self) -> Result<(), Fault> {
        match self.line.is_cut() || Instant::now() >= self.deadline {
            true => Err("The call ran out of time.".to_owned().into()),
            false => Ok(()),
        }
    }

    fn carry_out(mut self) -> io::Result<()> {
        let mut outcome = match self.restore().and_then(|()| self.use_tool()) {
            Ok(outcome) => outcome,
            Err(Fault::Refused(text)) => Outcome::error(text),
            Err(Fault::Io(error)) if error.kind() == ErrorKind::ConnectionAborted => return Err(error),
            Err(Fault::Io(error)) => {
                Outcome::error(format!("The call failed, and no file was changed: {error}."))
            }
        };
        outcome.changes =
            self.changes.iter().map(|(path, item)| wire::Item::of(path, item.as_ref())).collect();
        self.line.send(report::Kind::Outcome(outcome))?;
        let paths = self.changes.iter().filter_map(|(path, item)| Some((item.as_ref()?.handle()?, path)));
        let paths: HashMap<_, _> = paths.collect();
        if paths.is_empty() {
            return Ok(());
        }
        let order::Kind::Need(need) = self.line.receive()? else { return Err(malformed()) };
        for handle in need.read().ok_or_else(malformed)? {
            let path = paths.get(&handle).ok_or_else(malformed)?;
            self.line.send_content(File::open(self.copy.place(path.as_str()))?)?;
        }
        Ok(())
    }

    fn use_tool(&mut self) -> Result<Outcome, Fault> {
        match self.job.tool.as_str() {
            "bash" => shell::bash(self),
            "read_file" => read::read_file(self),
            "view_image" => read::view_image(self),
            "ls" => read::ls(self),
            "glob" => search::glob(self),
            "grep" => search::grep(self),
            "write_file" => write::write_file(self),
            "edit_file" => write::edit_file(self),
            other => Err(format!("This sandbox has no tool `{other}`; its operator must upgrade it.").into()),
        }
    }

    /// The copy is now as the worker will commit it.
    pub fn finish(&mut self, changes: Changes) {
        let revision = if changes.is_empty() { &self.job.revision } else { &self.job.next_revision };
        (self.copy.revision, self.changes) = (Some(revision.clone()), changes);
    }
}
