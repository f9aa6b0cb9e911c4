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

use super::{answer::Answer, desk::Stub, expect::Expect, script::Reply};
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

fn usual_timeout() -> Duration {
    Duration::from_secs(120)
}

impl Suite {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let document = Document::read(path)?;
        let empty = || FileError::new(path, None, "is empty; give it `agent` and `cases`");
        let mut written: Written = document.parse()?.ok_or_else(empty)?;
        let folder = path.with_file_name("");
        let agents = AgentFile::read_with_references(folder.join(&written.agent))?;
        check_blanks(&document)
            .and_then(|()| written.check(&agents))
            .map_err(|invalid| document.blame(invalid))?;
        for case in &mut written.cases {
            for (name, shared) in &written.tools {
                let stub = case.tools.remove(name).unwrap_or_default().over(shared);
                case.tools.insert(name.clone(), stub);
            }
        }
        let recording = written.recording.map(|file| Recording::load(&folder.join(file))).transpose();
        Ok(Self {
            path: path.to_owned(),
            agents,
            cases: written.cases,
            recording: recording.map_err(|problem| document.blame(Invalid::new("recording", problem)))?,
        })
    }
}

impl Written {
    fn check(&self, agents: &[AgentFile]) -> Result<(), Invalid> {
        if self.cases.is_empty() {
            return Err(Invalid::new("cases", "is empty; add one"));
        }
        check_stubs(&self.tools)?;
        let parts: Vec<_> = agents.iter().flat_map(|file| file.agent.parts()).collect();
        let listed = parts.iter().flat_map(|(_, part)| &part.definition.tools).map(|entry| &entry.name);
        self.cases.iter().enumerate().try_for_each(|(index, case)| {
            let tools = listed
                .clone()
                .chain(self.tools.keys())
                .chain(case.tools.keys())
                .map(String::as_str)
                .collect();
            check_stubs(&case.tools)
                .and_then(|()| limits::check_duration("timeout", case.timeout))
                .and_then(|()| case.expect.check(&tools).map_err(|invalid| invalid.within("expect")))
                .map_err(|invalid| invalid.within(&format!("cases[{index}]")))
        })
    }
}

/// Elsewhere a key without a value is left out. Here that would check nothing, or call the real model.
fn check_blanks(document: &Document) -> Result<(), Invalid> {
    let written: Value = document.parse().ok().flatten().unwrap_or_default();
    for (index, case) in written["cases"].as_array().into_iter().flatten().enumerate() {
        let maps = [("", case), ("expect.", &case["expect"]), ("expect.output.", &case["expect"]["output"])];
        for (path, map) in maps {
            let matters = |key: &str| !path.is_empty() || ["replies", "expect"].contains(&key);
            let mut entries = map.as_object().into_iter().flatten();
            if let Some((key, _)) = entries.find(|(key, value)| value.is_null() && matters(key)) {
                let problem = "has no value; give it one, such as `[]` or `\"\"`, or remove it";
                return Err(Invalid::new(format!("cases[{index}].{path}{key}"), problem));
            }
        }
    }
    Ok(())
}

fn check_stubs(stubs: &BTreeMap<String, Stub>) -> Result<(), Invalid> {
    stubs.iter().try_for_each(|(name, stub)| {
        stub.check().map_err(|problem| Invalid::new(format!("tools.{name}"), problem))
    })
}
