//! A file of cases, read and checked.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use longrun_core::{JsonObject, invalid::Invalid, limits};
use longrun_models::Recording;
use serde::Deserialize;
use serde_json::Value;

use super::{desk::Stub, expect::Expect, script::Reply};
use crate::{AgentFile, FileError, files::Document};

pub struct Suite {
    pub path: PathBuf,
    /// The agent under test comes last.
    pub agents: Vec<AgentFile>,
    pub cases: Vec<Case>,
    pub recording: Option<Recording>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    agent: PathBuf,
    recording: Option<PathBuf>,
    #[serde(default)]
    tools: BTreeMap<String, Stub>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// Text, or JSON for an agent with an `input_schema`.
    pub input: Value,
    #[serde(default)]
    pub user: String,
    #[serde(default)]
    pub context: JsonObject,
    #[serde(default)]
    pub secrets: BTreeMap<String, String>,
    /// Once it is read, with those of the file.
    #[serde(default)]
    pub tools: BTreeMap<String, Stub>,
    pub replies: Option<Vec<Reply>>,
    #[serde(default)]
    pub answers: Vec<Answer>,
    #[serde(default = "usual_timeout", with = "humantime_serde")]
    pub timeout: Duration,
    #[serde(default)]
    pub expect: Expect,
}

/// What a person says to a request.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Approve,
    Deny(String),
    #[serde(rename = "answer")]
    Text(String),
}

fn usual_timeout() -> Duration {
    Duration::from_secs(120)
}

impl Suite {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let document = Document::read(path)?;
        let empty = || FileError::new(path, None, "is empty; give it `agent` and `cases`");
        let mut written: Written = document.parse()?.ok_or_else(empty)?;
        written.check().map_err(|invalid| document.blame(invalid))?;
        for case in &mut written.cases {
            for (name, shared) in &written.tools {
                let stub = case.tools.remove(name).unwrap_or_default().over(shared);
                case.tools.insert(name.clone(), stub);
            }
        }
        let folder = path.with_file_name("");
        let recording = written.recording.map(|file| Recording::load(&folder.join(file))).transpose();
        Ok(Self {
            path: path.to_owned(),
            agents: AgentFile::read_with_references(folder.join(written.agent))?,
            cases: written.cases,
            recording: recording.map_err(|problem| document.blame(Invalid::new("recording", problem)))?,
        })
    }
}

impl Written {
    fn check(&self) -> Result<(), Invalid> {
        if self.cases.is_empty() {
            return Err(Invalid::new("cases", "is empty; add one"));
        }
        check_stubs(&self.tools)?;
        self.cases.iter().enumerate().try_for_each(|(index, case)| {
            check_stubs(&case.tools)
                .and_then(|()| limits::check_duration("timeout", case.timeout))
                .and_then(|()| case.expect.check().map_err(|invalid| invalid.within("expect")))
                .map_err(|invalid| invalid.within(&format!("cases[{index}]")))
        })
    }
}

fn check_stubs(stubs: &BTreeMap<String, Stub>) -> Result<(), Invalid> {
    stubs.iter().try_for_each(|(name, stub)| {
        stub.check().map_err(|problem| Invalid::new(format!("tools.{name}"), problem))
    })
}
