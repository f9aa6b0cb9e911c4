//! `longrun runs`.

use clap::{Args, Subcommand};
use longrun_proto::v1::{DeleteRunRequest, Message, Run, SetRunSecretsRequest, SteerRunRequest};

use super::{
    DONE, Outcome, Session,
    bulk::{Cancel, Retry},
    filter::Filter,
    follow::{Join, Show},
    output::describe,
    requests::Requests,
    rerun::{Edit, Regenerate},
    values::{self, Listing},
};

#[derive(Subcommand)]
pub(super) enum Runs {
    /// Show a run as it stands
    Get {
        /// The run's id
        run: String,
    },
    /// List runs, newest first
    List(List),
    /// Take a run that has ended out of lists and lookups. Its messages stay in its thread
    Delete {
        /// The run's id
        run: String,
    },
    /// Print a run's stream from its beginning. Leaving never cancels the run
    Watch {
        #[command(flatten)]
        join: Join,
        /// Print only what follows this cursor, as given by --json
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Wait for a run and print its answer. Leaving never cancels the run
    Wait(Join),
    /// Stop a run, or all that a filter selects
    Cancel(Cancel),
    /// Start a new run from the last checkpoint of one that did not succeed, or of all that a filter selects
    Retry(Retry),
    #[command(flatten)]
    Requests(Requests),
    /// Give a run a message, which it reads before its next model call
    Steer {
        /// The run's id
        run: String,
        /// The message; `-` reads standard input
        text: String,
        /// Hold it until the agent would otherwise finish
        #[arg(long)]
        follow_up: bool,
    },
    /// Replace all of a run's secrets, as when a token has expired while it waited
    Secrets {
        /// The run's id
        run: String,
        /// Each from a variable (NAME=VARIABLE) or a file (NAME=@FILE)
        #[arg(required = true, value_name = "NAME=SOURCE")]
        secrets: Vec<String>,
    },
    /// Take the thread back to a run's input, and have it answered anew
    Regenerate(Regenerate),
    /// Take the thread back to before a run, and ask something else
    Edit(Edit),
}

#[derive(Args)]
pub(super) struct List {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    listing: Listing,
}

impl Runs {
    pub async fn execute(self, session: &mut Session) -> Outcome {
        let out = session.out;
        match self {
            Self::Watch { join, cursor } => {
                return join.execute(session, Show::Stream, &cursor.unwrap_or_default()).await;
            }
            Self::Wait(join) => return join.execute(session, Show::Answer, "").await,
            Self::Requests(command) => return command.execute(session).await,
            Self::Regenerate(command) => return command.execute(session).await,
            Self::Edit(command) => return command.execute(session).await,
            Self::Cancel(command) => return command.execute(session).await,
            Self::Retry(command) => return command.execute(session).await,
            Self::List(list) => list.execute(session).await?,
            Self::Get { run } => {
                let run = session.open().await?.get_run(&run).await?;
                out.show(&run, || describe::run(&run))?;
            }
            Self::Delete { run } => {
                out.acknowledge(&session.open().await?.call(DeleteRunRequest { run_id: run }).await?)?;
            }
            Self::Secrets { run, secrets } => {
                let request = SetRunSecretsRequest { run_id: run, secrets: values::secrets(&secrets)? };
                out.acknowledge(&session.open().await?.call(request).await?)?;
            }
            Self::Steer { run, text, follow_up } => {
                let message = Some(Message::user(values::text(text)?));
                let request = SteerRunRequest { run_id: run, message, follow_up };
                out.acknowledge(&session.open().await?.call(request).await?)?;
            }
        }
        DONE
    }
}

impl List {
    async fn execute(self, session: &mut Session) -> Outcome<()> {
        let runs = self.filter.list(&session.open().await?, self.listing.page_size());
        let row = |run: &Run| {
            [
                run.id.clone(),
                describe::word(run.status().as_str_name(), "RUN_STATUS_"),
                format!("{}@{}", run.agent, run.agent_version),
                describe::time(run.create_time),
                run.thread_id.clone(),
            ]
        };
        session
            .out
            .table(runs, &self.listing, "runs", ["RUN", "STATUS", "AGENT", "CREATED", "THREAD"], row)
            .await
    }
}
