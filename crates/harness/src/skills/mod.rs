//! Lists an agent's skills in its instructions, loads them on demand, and holds calls to their `allowed-tools`.

mod allowed;
mod load;
mod rails;
mod shell;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use longrun_core::{
    agent::Agent,
    id::Version,
    message::excerpt,
    prompt::Digest,
    skill::{ALL, Skill, SkillRef},
};
use longrun_engine::{
    Program,
    kit::Kit,
    mount::{Mount, MountedFile},
    plugin::{Failure, Host, Plugin},
    tool::RunInfo,
};
use serde_json::{Value, json};

pub const TOOL: &str = "load_skill";
/// What the format allows a description.
const LISTED_CHARACTERS: usize = 1024;

/// Where the content of skills' files is kept.
#[async_trait]
pub trait SkillFiles: Send + Sync {
    /// In the order asked for.
    async fn read(&self, run: &RunInfo, digests: &[Digest]) -> Result<Vec<Vec<u8>>, Failure>;
}

/// The plugin `skills`. One that reads [`Kit::mounts`] needs it.
pub struct Skills(pub Arc<dyn SkillFiles>);

#[async_trait]
impl Plugin for Skills {
    fn name(&self) -> &str {
        "skills"
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        let files = Arc::clone(&self.0);
        host.catalog.add_ability(move |kit: &mut Kit, program: &Program| {
            let skills = select(&kit.agent, program, &files)?;
            if !skills.is_empty() {
                kit.mounts.extend(skills.values().map(|it| Arc::clone(it) as Arc<dyn Mount>));
                let shelf = Arc::new(Shelf { skills, is_mounted: has_shell(&kit.agent) });
                kit.add_rail(rails::Menu { listing: shelf.listing(), shelf: Arc::clone(&shelf) });
                kit.add_rail(rails::Gate(Arc::clone(&shelf)));
                kit.add_tool(load::Loader::new(shelf));
            }
            Ok(())
        });
        Ok(())
    }
}

/// Whether the model can reach the folders under `/skills`, and so is told of them.
fn has_shell(agent: &Agent) -> bool {
    agent.tools.iter().any(|tool| tool.name == "bash")
}

/// By name. A version that the agent lists takes the place of the one that `*` selects.
fn select(
    agent: &Agent,
    program: &Program,
    files: &Arc<dyn SkillFiles>,
) -> Result<BTreeMap<String, Arc<Pinned>>, String> {
    let listed = &agent.definition.skills;
    let has_all = listed.iter().any(|entry| entry == ALL);
    let latest = program.skills.iter().filter(|(reference, _)| has_all && !reference.contains('@'));
    let mut selected: Vec<_> = latest.map(|(_, pinned)| pinned).collect();
    for entry in listed.iter().filter(|entry| *entry != ALL) {
        let pinned = entry.parse::<SkillRef>().ok().and_then(|it| program.skills.get(&it.to_string()));
        selected.push(pinned.ok_or_else(|| format!("the run is pinned to no skill `{entry}`"))?);
    }
    let pin = |(version, skill): &(Version, Arc<Skill>)| {
        let pinned = Pinned { version: *version, skill: Arc::clone(skill), files: Arc::clone(files) };
        (skill.name.to_string(), Arc::new(pinned))
    };
    Ok(selected.into_iter().map(pin).collect())
}

/// The skills of one agent.
struct Shelf {
    skills: BTreeMap<String, Arc<Pinned>>,
    is_mounted: bool,
}

impl Shelf {
    fn listing(&self) -> String {
        let lines = self.skills.iter().map(|(name, pinned)| {
            format!("\n- {name}: {}", excerpt(&pinned.skill.description, LISTED_CHARACTERS))
        });
        format!(
            "You have skills: instructions and files for particular tasks. When a task matches one, call {TOOL} \
             with its name before you begin, and follow what it says. The skills are:{}",
            lines.collect::<String>()
        )
    }
}

struct Pinned {
    version: Version,
    skill: Arc<Skill>,
    files: Arc<dyn SkillFiles>,
}

impl Pinned {
    /// For `skill_context`.
    fn reference(&self) -> Value {
        let Skill { name, description, .. } = &*self.skill;
        let (path, description) = (format!("/skills/{name}"), excerpt(description, 200));
        json!({ "name": name, "version": self.version, "path": path, "description": description })
    }

    async fn read(&self, run: &RunInfo, digests: &[Digest]) -> Result<Vec<Vec<u8>>, String> {
        self.files.read(run, digests).await.map_err(|error| {
            // The cause names the operator's addresses, which the model has no business knowing.
            tracing::warn!(%error, skill = %self.skill.name, "a skill's files cannot be read");
            format!("the files of the skill `{}` cannot be read now", self.skill.name)
        })
    }
}

#[async_trait]
impl Mount for Pinned {
    fn name(&self) -> &str {
        self.skill.name.as_str()
    }

    /// Not its number, which a sandbox that outlives a database could see twice.
    fn version(&self) -> String {
        Digest::of(json!(self.skill.files).to_string().as_bytes()).to_string()
    }

    async fn files(&self, run: &RunInfo) -> Result<Vec<MountedFile>, String> {
        let digests: Vec<_> = self.skill.files.iter().map(|file| file.digest).collect();
        let files = self.skill.files.iter().zip(self.read(run, &digests).await?);
        let mounted = files.map(|(file, content)| MountedFile {
            path: file.path.clone(),
            is_executable: file.is_executable,
            content: content.into(),
        });
        Ok(mounted.collect())
    }
}
