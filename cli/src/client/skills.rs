//! Skills, whole.

use longrun_proto::v1::{ReadSkillFileRequest, Skill, apply_skills_response::Applied};

use super::Client;
use crate::{Error, Result, SkillFolder};

impl Client {
    /// Stores a skill, and returns its latest version. An unchanged skill gets no new one.
    pub async fn apply_skill(&self, skill: &SkillFolder) -> Result<Applied> {
        self.call(skill.request()).await?.skills.pop().ok_or_else(|| Error::missing("skills"))
    }

    /// The whole of one file of this version.
    pub async fn read_skill_file(&self, skill: &Skill, path: &str) -> Result<Vec<u8>> {
        let (skill, mut content) = (format!("{}@{}", skill.name, skill.version), Vec::new());
        loop {
            let offset = content.len().try_into().unwrap_or(u32::MAX);
            let piece =
                self.call(ReadSkillFileRequest { skill: skill.clone(), path: path.into(), offset }).await?;
            content.extend_from_slice(&piece.content);
            if piece.content.is_empty() || content.len() >= piece.size as usize {
                return Ok(content);
            }
        }
    }
}
