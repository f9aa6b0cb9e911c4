//! `longrun run`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;
use longrun_core::agent::Role;
use longrun_proto::v1::{Agent, CreateRunRequest};

use super::{
    Failure, Outcome, Session, files,
    follow::Start,
    replay,
    template::Template,
    values::{self, OnBusy},
};
use crate::{AgentFile, Client, Longrun, SkillFolder};

#[derive(Args)]
pub(super) struct Run {
    /// An applied agent (name, name@3, name@label), or an agent file, which is applied first with the files
    /// beside it that it refers to
    agent: String,
    /// What to ask; `-` reads standard input
    #[arg(required_unless_present_any = ["input", "image"])]
    text: Option<String>,
    #[command(flatten)]
    template: Template,
    /// Upload a file, which the agent finds in /uploads; may be repeated
    #[arg(long, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// Repeating the command with this key gives the same run
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// A secret for its tools, from a variable (NAME=VARIABLE) or a file (NAME=@FILE); may be repeated
    #[arg(long, value_name = "NAME=SOURCE")]
    secret: Vec<String>,
    /// What to do if the thread has a run that has not ended
    #[arg(long, value_enum, default_value_t, value_name = "POLICY")]
    on_busy: OnBusy,
    /// Start after this long
    #[arg(long, value_name = "DURATION", value_parser = values::duration, conflicts_with = "at")]
    after: Option<Duration>,
    /// Start at this time, in RFC 3339
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    at: Option<jiff::Timestamp>,
    #[command(flatten)]
    start: Start,
}

impl Run {
    pub async fn execute(self, session: &mut Session) -> Outcome {
        let files = files_of(&self.agent)?;
        let (start, uploads) = (self.start, self.file.clone());
        files::check(&uploads)?;
        let mut request = self.request()?;
        let client = open_for(session, files, &mut request, !start.detach).await?;
        files::attach(&client, &uploads, &mut request).await?;
        start.execute(session, &client, request).await
    }

    fn request(self) -> Outcome<CreateRunRequest> {
        let after = self.after.map(|delay| jiff::Timestamp::now().checked_add(delay)).transpose();
        let after = after.map_err(|error| Failure::usage(format!("--after: {error}")))?;
        let request = CreateRunRequest {
            agent: self.agent,
            idempotency_key: self.idempotency_key.unwrap_or_default(),
            on_busy: self.on_busy.into(),
            secrets: values::secrets(&self.secret)?,
            start_time: self.at.or(after).map(values::timestamp),
            ..CreateRunRequest::default()
        };
        self.template.over(self.text, request)
    }
}

/// The files that an `AGENT` argument stands for. No name has a dot or a slash.
pub(super) fn files_of(agent: &str) -> Outcome<Option<Vec<AgentFile>>> {
    Ok(agent.contains(['.', '/']).then(|| AgentFile::read_with_references(agent)).transpose()?)
}

/// Opens the session, and applies the files if the request's agent is given as one. A recording can stand in for
/// the model only if this process `stays` to execute the run.
pub(super) async fn open_for(
    session: &mut Session,
    files: Option<Vec<AgentFile>>,
    request: &mut CreateRunRequest,
    stays: bool,
) -> Outcome<Client> {
    let Some(files) = files else { return session.open().await };
    let mut builder = Longrun::builder();
    let chooses_model = request.overrides.as_ref().is_some_and(|set| set.fields.contains_key("model"));
    if session.is_embedded() && stays && !chooses_model && files.iter().any(calls_default_model) {
        builder = replay::unless_configured(builder, &session.config, Path::new(&request.agent), request)?;
    }
    let client = session.open_with(builder).await?;
    let applied = apply(session, &client, &files).await?;
    // Pinned, because someone else may apply another version meanwhile.
    request.agent = format!("{}@{}", applied.name, applied.version);
    Ok(client)
}

/// Applies them with the skills beside them, and returns the last.
pub(super) async fn apply(session: &Session, client: &Client, files: &[AgentFile]) -> Outcome<Agent> {
    apply_to(session.node.as_ref(), client, files).await
}

pub(super) async fn apply_to(node: Option<&Longrun>, client: &Client, files: &[AgentFile]) -> Outcome<Agent> {
    if let Some(node) = node {
        files.iter().try_for_each(|file| node.check(file))?;
    }
    for skill in SkillFolder::read_beside(files)? {
        client.apply_skill(&skill).await?;
    }
    let mut last = Agent::default();
    for file in files {
        last = client.apply(file).await?;
    }
    Ok(last)
}

fn calls_default_model(file: &AgentFile) -> bool {
    let speakers =
        file.agent.parts().into_iter().filter(|(_, part)| part.role == Role::Speaker && part.graph.is_none());
    speakers.into_iter().any(|(_, part)| !part.definition.model.contains('/'))
}
