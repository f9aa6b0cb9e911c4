//! `longrun skills`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use clap::Subcommand;
use longrun_core::message::excerpt;
use longrun_proto::v1::{
    ApplySkillsResponse, DeleteSkillRequest, GetSkillRequest, ListSkillVersionsRequest, ListSkillsRequest,
    ReadSkillFileResponse, Skill,
};

use super::{
    DONE, Outcome, Session,
    output::{Output, describe},
    values::Listing,
};
use crate::{Client, Error, SkillFolder};

const COLUMNS: [&str; 4] = ["SKILL", "VERSION", "APPLIED", "DESCRIPTION"];

#[derive(Subcommand)]
pub(super) enum Skills {
    /// Store each skill as its next version, unless it is unchanged
    Apply {
        /// Folders or zip files, each with one skill or several
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
    /// List the latest version of each skill
    List(Listing),
    /// Describe a skill and list its files, or print one of them
    Get {
        /// name or name@3
        skill: String,
        /// A path in the skill's folder, such as SKILL.md
        file: Option<String>,
    },
    /// List a skill's versions, newest first
    Versions {
        /// The skill's name
        name: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// Remove a skill with its versions. Admitted runs keep theirs
    Delete {
        /// The skill's name
        name: String,
    },
}

impl Skills {
    pub async fn execute(self, session: &mut Session) -> Outcome {
        let (client, out, page_token) = (session.open().await?, session.out, String::new());
        match self {
            Self::Apply { paths } => return apply(&client, out, &paths).await,
            Self::List(listing) => {
                let skills = client.list(ListSkillsRequest { page_size: listing.page_size(), page_token });
                out.table(skills, &listing, "skills", COLUMNS, |it| row(it.name.clone(), it)).await?;
            }
            Self::Versions { name, listing } => {
                let request = ListSkillVersionsRequest { name, page_size: listing.page_size(), page_token };
                out.table(client.list(request), &listing, "skills", COLUMNS, |it| row(pinned(it), it))
                    .await?;
            }
            Self::Get { skill, file } => {
                let skill = client.call(GetSkillRequest { skill }).await?.skill;
                let skill = skill.ok_or_else(|| Error::missing("skill"))?;
                match file {
                    Some(path) => print(out, client.read_skill_file(&skill, &path).await?)?,
                    None => out.show(&skill, || description(&skill))?,
                }
            }
            Self::Delete { name } => out.acknowledge(&client.call(DeleteSkillRequest { name }).await?)?,
        }
        DONE
    }
}

/// A mistake in any skill applies none.
async fn apply(client: &Client, out: Output, paths: &[PathBuf]) -> Outcome {
    let mut skills = Vec::new();
    for path in paths {
        SkillFolder::add(&mut skills, SkillFolder::read(path)?, path)?;
    }
    let (mut response, mut outcome) = (ApplySkillsResponse::default(), DONE);
    for skill in &skills {
        match client.apply_skill(skill).await {
            Ok(applied) => response.skills.push(applied),
            Err(error) if response.skills.is_empty() => return Err(error.into()),
            Err(error) => {
                outcome = Err(error.into());
                break;
            }
        }
    }
    let lines = response.skills.iter().map(|applied| {
        let skill = applied.skill.as_ref().map(pinned).unwrap_or_default();
        format!("{skill} {}", if applied.created { "created" } else { "unchanged" })
    });
    let printed = out.show(&response, || lines.collect::<Vec<_>>().join("\n"));
    outcome.and_then(|exit| printed.map(|()| exit))
}

fn print(out: Output, content: Vec<u8>) -> Outcome<()> {
    if out.json {
        out.json(&ReadSkillFileResponse { size: content.len().try_into().unwrap_or(u32::MAX), content })
    } else if out.terminal {
        out.document(&String::from_utf8_lossy(&content))
    } else {
        let mut stdout = io::stdout().lock();
        Ok(stdout.write_all(&content).and_then(|()| stdout.flush())?)
    }
}

fn description(skill: &Skill) -> String {
    let mut lines = vec![pinned(skill), skill.description.clone()];
    if skill.restricts_tools {
        let rules =
            if skill.allowed_tools.is_empty() { "none".into() } else { skill.allowed_tools.join(", ") };
        lines.push(format!("Allowed tools: {rules}"));
    }
    lines.extend(skill.files.iter().map(|file| {
        format!("{:>9}  {}{}", file.size, file.path, if file.executable { " (executable)" } else { "" })
    }));
    lines.join("\n")
}

fn row(id: String, skill: &Skill) -> [String; 4] {
    [id, skill.version.to_string(), describe::time(skill.create_time), excerpt(&skill.description, 60)]
}

fn pinned(skill: &Skill) -> String {
    format!("{}@{}", skill.name, skill.version)
}
