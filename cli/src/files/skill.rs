use std::path::Path;

use longrun_core::{
    invalid::Invalid,
    skill::{ALL, MAIN_FILE, Package, SkillRef},
};
use longrun_proto::v1::{ApplySkillsRequest, apply_skills_request::File};

use super::{AgentFile, FileError};

/// A skill, read and checked, ready for [`Client::apply_skill`](crate::Client::apply_skill).
#[derive(Clone, Debug)]
pub struct SkillFolder(Package);

impl SkillFolder {
    /// Reads every skill in a folder or a zip file. A `SKILL.md` stands for its folder, and any other Markdown
    /// file is a skill by itself.
    pub fn read(path: impl AsRef<Path>) -> Result<Vec<Self>, FileError> {
        let mut path = path.as_ref();
        if path.is_file() && path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(MAIN_FILE)) {
            path = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        }
        let packages = longrun_skills::from_path(path).map_err(|Invalid { field, problem }| {
            FileError::new(&if field.is_empty() { path.to_owned() } else { path.join(field) }, None, problem)
        })?;
        Ok(packages.into_iter().map(Self).collect())
    }

    /// Reads the skills that these agents list without a version and that lie in `skills` beside their files.
    pub fn read_beside(agents: &[AgentFile]) -> Result<Vec<Self>, FileError> {
        let mut skills = Vec::<Self>::new();
        for agent in agents {
            let folder = agent.path().with_file_name("skills");
            for entry in agent.agent.skills() {
                let found = match entry.parse() {
                    Ok(SkillRef { name, version: None }) => Self::read_named(&folder, name.as_str())?,
                    _ if entry == ALL => Self::read_all(&folder)?,
                    _ => Vec::new(),
                };
                Self::add(&mut skills, found, &folder)?;
            }
        }
        Ok(skills)
    }

    /// The skill's name.
    pub fn name(&self) -> &str {
        self.0.skill.name.as_str()
    }

    /// Adds those that are not there yet. Of two that differ under one name, either would undo the other.
    pub(crate) fn add(skills: &mut Vec<Self>, more: Vec<Self>, from: &Path) -> Result<(), FileError> {
        for skill in more {
            match skills.iter().find(|known| known.name() == skill.name()) {
                Some(known) if known.0.skill == skill.0.skill => {}
                Some(_) => {
                    let problem = format!("holds a second skill `{}`, which differs; keep one", skill.name());
                    return Err(FileError::new(from, None, problem));
                }
                None => skills.push(skill),
            }
        }
        Ok(())
    }

    pub(crate) fn request(&self) -> ApplySkillsRequest {
        let files = self.0.files().map(|(file, content)| File {
            path: format!("{}/{}", self.name(), file.path),
            content: content.to_vec(),
            executable: file.is_executable,
        });
        ApplySkillsRequest { files: files.collect(), ..ApplySkillsRequest::default() }
    }

    fn read_named(folder: &Path, name: &str) -> Result<Vec<Self>, FileError> {
        let mut paths =
            ["", ".zip", ".skill"].into_iter().map(|ending| folder.join(format!("{name}{ending}")));
        let Some(path) = paths.find(|path| path.exists()) else { return Ok(Vec::new()) };
        let mut skills = Self::read(&path)?;
        skills.retain(|skill| skill.name() == name);
        if skills.is_empty() {
            let problem =
                format!("holds no skill `{name}`, which an agent lists; see `name` in its {MAIN_FILE}");
            return Err(FileError::new(&path, None, problem));
        }
        Ok(skills)
    }

    /// Every zip file in a folder, and every folder in it that is a skill.
    fn read_all(folder: &Path) -> Result<Vec<Self>, FileError> {
        let entries =
            |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let is_skill = |path: &Path| {
            let is_main =
                |path: &Path| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(MAIN_FILE));
            let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            let is_zip = path.extension().is_some_and(|ending| ending == "zip" || ending == "skill");
            !is_hidden && (is_zip || entries(path).any(|inner| is_main(&inner)))
        };
        let mut paths: Vec<_> = entries(folder).filter(|path| is_skill(path)).collect();
        paths.sort();
        Ok(paths.iter().map(Self::read).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }
}
