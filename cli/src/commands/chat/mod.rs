//! `longrun chat`. It keeps nothing that matters: the thread has the conversation, and a run outlives it.

mod ask;
mod conversation;
mod editor;
mod flow;
mod footer;
mod history;
mod keys;
mod prompt;
mod resume;
mod say;
mod screen;
mod turn;

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use clap::Args;
use longrun_proto::{
    v1::{CreateRunRequest, GetAgentRequest},
    well_known::{Struct, Value},
};
use uuid::Uuid;

use self::conversation::Conversation;
use super::{
    Exit, Failure, Outcome, Session,
    output::{clean, note},
    run,
    signals::Signals,
    values,
};
use crate::{Client, Code};

/// For a cancellation to arrive, when the person does not want to wait for it.
const LAST_CALL: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(super) struct Chat {
    /// An applied agent (name, name@3, name@label), or an agent file, which is applied first
    agent: String,
    /// Resume this thread, or create it [default: a new one]
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    thread: Option<String>,
    /// Resume the thread of the agent's latest run for the same end user, or for none
    #[arg(long = "continue", short = 'c', conflicts_with = "thread")]
    latest: bool,
    /// The end user that the runs work for
    #[arg(long)]
    user: Option<String>,
    /// Data for the agent's instructions and bound arguments: an object, or @FILE
    #[arg(long, value_name = "JSON", value_parser = values::json_object)]
    context: Option<Struct>,
    /// Override what the agent lists as overridable, such as temperature=0; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::setting)]
    set: Vec<(String, Value)>,
    /// A label of your own for each run; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    metadata: Vec<(String, String)>,
    /// A secret for its tools, from a variable (NAME=VARIABLE) or a file (NAME=@FILE); may be repeated
    #[arg(long, value_name = "NAME=SOURCE")]
    secret: Vec<String>,
}

impl Chat {
    pub async fn execute(self, session: &mut Session) -> Outcome {
        if session.out.json || !session.out.is_capable() || !io::stdin().is_terminal() {
            return Err(Failure::usage(
                "chat needs a terminal that can move its cursor, and prints no JSON; in a script, use \
                 `longrun run AGENT TEXT --thread ID`",
            ));
        }
        let again = self.again();
        let mut template = CreateRunRequest {
            agent: self.agent.clone(),
            user: self.user.unwrap_or_default(),
            context: self.context,
            overrides: (!self.set.is_empty()).then(|| Struct { fields: self.set.into_iter().collect() }),
            metadata: self.metadata.into_iter().collect(),
            secrets: values::secrets(&self.secret)?,
            ..CreateRunRequest::default()
        };
        let client = run::open_for(session, run::files_of(&self.agent)?, &mut template, true).await?;
        check_agent(&client, &template.agent).await?;
        let resumed = match self.latest {
            true => Some(resume::latest_thread(&client, &template.agent, &template.user).await?),
            false => self.thread,
        };
        template.thread_id = resumed.clone().unwrap_or_else(|| Uuid::now_v7().to_string());
        say::aside(&format!("{} · thread {} · /help", template.agent, template.thread_id));

        let mut conversation = Conversation::new(session, &client, template);
        if let Some(thread) = resumed {
            conversation.begun = true;
            if let Some(run) = resume::recap(&client, &thread).await? {
                conversation.join(run)?;
            }
        }
        let mut signals = Signals::install(Exit::Left)?;
        let exit = prompt::run(&mut conversation, &mut signals).await?;
        leave(&mut conversation, &again, exit, signals).await;
        if session.is_embedded() && conversation.turn.as_ref().is_some_and(|turn| turn.asked.is_none()) {
            note("A call in flight may finish first. Ctrl-C leaves at once.");
        }
        Ok(exit)
    }

    /// The arguments for resuming. A thread remembers none of them, and some are too long or private to print.
    fn again(&self) -> String {
        let user = self.user.iter().map(|user| format!(" --user {}", quote(user)));
        let others = [
            ("context", self.context.is_some()),
            ("set", !self.set.is_empty()),
            ("metadata", !self.metadata.is_empty()),
            ("secret", !self.secret.is_empty()),
        ];
        let others = others.iter().filter(|(_, is_given)| *is_given).map(|(flag, _)| format!(" --{flag} …"));
        quote(&self.agent) + &user.chain(others).collect::<String>()
    }
}

/// A wrong name or address is better learnt before the first message is written.
async fn check_agent(client: &Client, agent: &str) -> Outcome<()> {
    match client.call(GetAgentRequest { agent: agent.into() }).await {
        // Some may run an agent that they may not read.
        Err(error) if error.code() != Some(Code::PermissionDenied) => Err(error.into()),
        _ => Ok(()),
    }
}

async fn leave(conversation: &mut Conversation<'_>, again: &str, exit: Exit, mut signals: Signals) {
    let signalled = tokio::select! {
        biased;
        _ = signals.first() => true,
        () = conversation.finish() => false,
        () = tokio::time::sleep(LAST_CALL), if exit == Exit::Cancelled => false,
    };
    if !signalled {
        // An embedded worker now waits for its calls in flight, and one Ctrl-C must end that.
        tokio::spawn(async move { std::process::exit(Exit::Left(signals.first().await).status().into()) });
    }
    if let Some(run) = conversation.turn.as_ref().and_then(|turn| turn.id()) {
        note(format!("\nRun {run} has not ended."));
    }
    conversation.unsent().for_each(|text| note(format!("Not sent: {}", clean::brief(text))));
    if conversation.begun {
        note(format!(
            "Resume with: longrun chat {again} --thread {}",
            quote(&conversation.template.thread_id)
        ));
    }
}

/// As one word for a shell.
fn quote(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "-_./@:".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// The first word, and the rest.
fn split(line: &str) -> (&str, &str) {
    let line = line.trim();
    line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim_start()))
}
