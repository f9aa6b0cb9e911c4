//! `longrun agents`.

mod check;
mod test;

use std::path::PathBuf;

use clap::Subcommand;
use longrun_proto::v1::{
    Agent, ApplyAgentRequest, DeleteAgentLabelRequest, DeleteAgentRequest, GetAgentRequest,
    ListAgentVersionsRequest, ListAgentsRequest, SetAgentLabelRequest,
};
use serde_json::Value;

use super::{DONE, Outcome, Session, output::describe, values::Listing};
use crate::{AgentFile, Client, Error, SkillFolder};

const COLUMNS: [&str; 4] = ["AGENT", "VERSION", "APPLIED", "LABELS"];

#[derive(Subcommand)]
pub(super) enum Agents {
    /// Find the mistakes in agent files, and store nothing
    Check {
        /// Agent files, in YAML or JSON. Files of cases (NAME.test.yaml) and longrun.yaml may be among them
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Run cases against an agent whose tools are stubs, and check its calls and output
    Test(test::Test),
    #[command(flatten)]
    Stored(Stored),
}

#[derive(Subcommand)]
pub(super) enum Stored {
    /// Store each file as its agent's next version, unless it is unchanged, and the skills beside it that it lists
    Apply {
        /// Agent files, in YAML or JSON
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// List the latest version of each agent
    List(Listing),
    /// Print a definition, as a file that can be applied
    Get {
        /// name, name@3 or name@label
        agent: String,
    },
    /// List an agent's versions, newest first
    Versions {
        /// The agent's name
        name: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// Point a label at a version, to promote or roll back
    Label {
        /// name, name@3 or name@label
        agent: String,
        /// A word such as prod
        label: String,
    },
    /// Remove a label
    Unlabel {
        /// The agent's name
        name: String,
        /// The label
        label: String,
    },
    /// Remove an agent with its versions and labels. Its admitted runs still finish
    Delete {
        /// The agent's name
        name: String,
    },
}

impl Agents {
    pub async fn execute(self, session: &mut Session) -> Outcome {
        match self {
            Self::Check { files } => check::execute(session, &files).await,
            Self::Test(test) => test.execute(session).await,
            Self::Stored(command) => command.execute(session).await,
        }
    }
}

impl Stored {
    async fn execute(self, session: &mut Session) -> Outcome {
        let (client, out, page_token) = (session.open().await?, session.out, String::new());
        match self {
            Self::Apply { files } => return apply(session, &client, &files).await,
            Self::List(listing) => {
                let agents = client.list(ListAgentsRequest { page_size: listing.page_size(), page_token });
                out.table(agents, &listing, "agents", COLUMNS, |agent| row(agent.name.clone(), agent))
                    .await?;
            }
            Self::Versions { name, listing } => {
                let request = ListAgentVersionsRequest { name, page_size: listing.page_size(), page_token };
                out.table(client.list(request), &listing, "agents", COLUMNS, |it| row(pinned(it), it))
                    .await?;
            }
            Self::Get { agent } => {
                let agent = present(client.call(GetAgentRequest { agent }).await?.agent)?;
                if out.json { out.json(&agent)? } else { out.document(&as_file(&agent))? }
            }
            Self::Label { agent, label } => {
                let agent =
                    present(client.call(SetAgentLabelRequest { agent, label: label.clone() }).await?.agent)?;
                out.show(&agent, || format!("{}@{label} is {}", agent.name, pinned(&agent)))?;
            }
            Self::Unlabel { name, label } => {
                out.acknowledge(&client.call(DeleteAgentLabelRequest { name, label }).await?)?;
            }
            Self::Delete { name } => out.acknowledge(&client.call(DeleteAgentRequest { name }).await?)?,
        }
        DONE
    }
}

/// A mistake in any file applies none.
async fn apply(session: &Session, client: &Client, paths: &[PathBuf]) -> Outcome {
    let files = paths.iter().map(AgentFile::read).collect::<Result<Vec<_>, _>>()?;
    if let Some(node) = &session.node {
        files.iter().try_for_each(|file| node.check(file))?;
    }
    for skill in SkillFolder::read_beside(&files)? {
        client.apply_skill(&skill).await?;
    }
    let mut responses = Vec::new();
    let mut outcome = DONE;
    // Nothing is printed between them, or a closed pipe would leave the rest out in silence.
    for file in &files {
        match client.call(ApplyAgentRequest { definition_json: file.json().to_owned() }).await {
            Ok(response) => responses.push(response),
            Err(error) => {
                outcome = Err(error.into());
                break;
            }
        }
    }
    let printed = responses.iter().try_for_each(|response| {
        let agent = response.agent.as_ref().map(pinned).unwrap_or_default();
        session
            .out
            .show(response, || format!("{agent} {}", if response.created { "created" } else { "unchanged" }))
    });
    outcome.and_then(|exit| printed.map(|()| exit))
}

fn as_file(agent: &Agent) -> String {
    let definition = serde_json::from_str::<Value>(&agent.definition_json).ok();
    let yaml = definition.and_then(|definition| serde_saphyr::to_string(&definition).ok());
    format!("# {}\n{}", pinned(agent), yaml.as_ref().unwrap_or(&agent.definition_json))
}

fn row(id: String, agent: &Agent) -> [String; 4] {
    [id, agent.version.to_string(), describe::time(agent.create_time), agent.labels.join(",")]
}

fn pinned(agent: &Agent) -> String {
    format!("{}@{}", agent.name, agent.version)
}

fn present(agent: Option<Agent>) -> Result<Agent, Error> {
    agent.ok_or_else(|| Error::missing("agent"))
}
