//! `longrun threads`.

mod archive;
mod compact;
mod history;

use clap::{Args, Subcommand, ValueEnum};
use longrun_proto::{
    v1::{
        CreateThreadRequest, DeleteThreadRequest, ForkThreadRequest, GetThreadRequest, InjectContextRequest,
        ListThreadsRequest, Message, Role, SetThreadTtlRequest, Thread, ThreadStatus, UpdateThreadRequest,
        UpdateThreadStateRequest,
    },
    well_known::Struct,
};

use super::{
    DONE, Outcome, Session,
    output::describe,
    values::{self, Listing},
};
use crate::Error;

#[derive(Subcommand)]
pub(super) enum Threads {
    /// Create an empty thread and print its id. A run does this by itself
    Create {
        /// Any short string [default: a new UUID]
        thread: Option<String>,
        #[command(flatten)]
        labels: Labels,
        /// Delete it once it has been idle for this long, such as 30d
        #[arg(long, value_name = "DURATION", value_parser = values::duration)]
        ttl: Option<std::time::Duration>,
    },
    /// Show a thread
    Get(Named),
    /// List threads, newest first
    List {
        /// Only threads that a run holds, or that none does
        #[arg(long, value_enum)]
        status: Option<Status>,
        /// With the threads of subagents
        #[arg(long)]
        with_children: bool,
        #[command(flatten)]
        labels: Labels,
        #[command(flatten)]
        listing: Listing,
    },
    /// Remove a thread with its log, its runs and their children's threads
    Delete(Named),
    /// Set entries of a thread's metadata, and keep the others
    Update {
        #[command(flatten)]
        named: Named,
        /// The entries
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = values::pair)]
        metadata: Vec<(String, String)>,
    },
    /// Set how long a thread may be idle before it is deleted
    Ttl {
        #[command(flatten)]
        named: Named,
        /// Such as 30d, or `none` to leave it to `longrun retention`
        #[arg(value_parser = values::ttl)]
        ttl: values::Ttl,
    },
    /// Print an idle thread whole, for `import`. The output is also a recording for a `replay` provider
    Export(archive::Export),
    /// Store a thread that was exported, and print its id
    Import(archive::Import),
    /// Replace fields of an idle thread's state
    UpdateState {
        #[command(flatten)]
        named: Named,
        /// An object, or @FILE. Null removes a field
        #[arg(value_name = "JSON", value_parser = values::json_object)]
        values: Struct,
        /// Put each field through its reducer, as a node's write does
        #[arg(long)]
        reduce: bool,
        /// Go back to this checkpoint first
        #[arg(long, visible_alias = "checkpoint", value_name = "POSITION")]
        at: Option<u32>,
    },
    /// Copy a thread into a new one, and print its id
    Fork {
        #[command(flatten)]
        named: Named,
        /// The new thread's id [default: a new UUID]
        new_thread: Option<String>,
        /// Copy up to this checkpoint [default: the last]
        #[arg(long, visible_alias = "checkpoint", value_name = "POSITION")]
        at: Option<u32>,
    },
    /// Add a message for the model's next call, without starting or waking a run
    Inject {
        #[command(flatten)]
        named: Named,
        /// The message; `-` reads standard input
        text: String,
        /// Add it as a system message, not as the user's
        #[arg(long)]
        system: bool,
    },
    /// Have the older part of the model's history replaced by a summary. People still see all of it
    Compact(compact::Compact),
    #[command(flatten)]
    History(history::History),
}

#[derive(Args)]
pub(super) struct Named {
    /// The thread's id
    thread: String,
}

#[derive(Args)]
pub(super) struct Labels {
    /// The end user that it belongs to
    #[arg(long)]
    user: Option<String>,
    /// A label of your own; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    metadata: Vec<(String, String)>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Status {
    Idle = ThreadStatus::Idle as isize,
    Busy = ThreadStatus::Busy as isize,
}

impl Threads {
    pub async fn execute(self, session: &mut Session) -> Outcome {
        let (client, out) = (session.open().await?, session.out);
        match self {
            Self::Compact(command) => return command.execute(session, &client).await,
            Self::Export(command) => command.execute(&client, out).await?,
            Self::Import(command) => command.execute(&client, out).await?,
            Self::Ttl { named, ttl } => {
                let request = SetThreadTtlRequest { thread_id: named.thread, ttl: ttl.0 };
                out.acknowledge(&present(client.call(request).await?.thread)?)?;
            }
            Self::History(command) => command.execute(&client, out).await?,
            Self::Create { thread, labels, ttl } => {
                let request = CreateThreadRequest {
                    thread_id: thread.unwrap_or_default(),
                    user: labels.user.unwrap_or_default(),
                    metadata: labels.metadata.into_iter().collect(),
                    ttl: ttl.map(Into::into),
                };
                let thread = present(client.call(request).await?.thread)?;
                out.show(&thread, || thread.id.clone())?;
            }
            Self::Get(Named { thread }) => {
                let thread = present(client.call(GetThreadRequest { thread_id: thread }).await?.thread)?;
                out.show(&thread, || describe::thread(&thread))?;
            }
            Self::List { status, with_children, labels, listing } => {
                let threads = client.list(ListThreadsRequest {
                    page_size: listing.page_size(),
                    page_token: String::new(),
                    status: status.map_or(0, |status| status as i32),
                    with_children,
                    metadata: labels.metadata.into_iter().collect(),
                    user: labels.user.unwrap_or_default(),
                });
                out.table(threads, &listing, "threads", ["THREAD", "STATUS", "UPDATED", "USER"], row).await?;
            }
            Self::Delete(Named { thread }) => {
                out.acknowledge(&client.call(DeleteThreadRequest { thread_id: thread }).await?)?;
            }
            Self::Update { named, metadata } => {
                let request =
                    UpdateThreadRequest { thread_id: named.thread, metadata: metadata.into_iter().collect() };
                out.acknowledge(&present(client.call(request).await?.thread)?)?;
            }
            Self::UpdateState { named, values, reduce, at } => {
                let (values, writes) = if reduce { (None, Some(values)) } else { (Some(values), None) };
                let request =
                    UpdateThreadStateRequest { thread_id: named.thread, values, writes, checkpoint: at };
                out.acknowledge(&client.call(request).await?)?;
            }
            Self::Fork { named, new_thread, at } => {
                let new_thread_id = new_thread.unwrap_or_default();
                let request = ForkThreadRequest { thread_id: named.thread, checkpoint: at, new_thread_id };
                let thread = present(client.call(request).await?.thread)?;
                out.show(&thread, || thread.id.clone())?;
            }
            Self::Inject { named, text, system } => {
                let mut message = Message::user(values::text(text)?);
                message.set_role(if system { Role::System } else { Role::User });
                let request = InjectContextRequest { thread_id: named.thread, message: Some(message) };
                out.acknowledge(&client.call(request).await?)?;
            }
        }
        DONE
    }
}

fn row(thread: &Thread) -> [String; 4] {
    let status = describe::word(thread.status().as_str_name(), "THREAD_STATUS_");
    [thread.id.clone(), status, describe::time(thread.update_time), thread.user.clone()]
}

fn present(thread: Option<Thread>) -> Result<Thread, Error> {
    thread.ok_or_else(|| Error::missing("thread"))
}
