//! `longrun retention` and `longrun users`.

use clap::Subcommand;
use longrun_proto::v1::{EraseUserRequest, GetRetentionRequest, SetRetentionRequest};

use super::{
    DONE, Outcome, Session,
    output::describe,
    values::{self, Ttl},
};

#[derive(Subcommand)]
pub(super) enum Retention {
    /// Print the time to live of threads that have none of their own
    Get,
    /// Set it, for the threads that there are too
    Set {
        /// How long such a thread may be idle before it is deleted, such as 90d, or `none`
        #[arg(value_parser = values::ttl)]
        ttl: Ttl,
    },
}

#[derive(Subcommand)]
pub(super) enum Users {
    /// Cancel an end user's runs, and delete their schedules, memories and every thread with content of theirs
    Erase {
        /// The end user
        user: String,
    },
}

impl Retention {
    pub async fn execute(self, session: &mut Session) -> Outcome {
        let (client, out) = (session.open().await?, session.out);
        match self {
            Self::Get => {
                let kept = client.call(GetRetentionRequest {}).await?;
                out.show(&kept, || kept.ttl.map_or("none".into(), |ttl| describe::duration(Some(ttl))))?;
            }
            Self::Set { ttl: Ttl(ttl) } => {
                out.acknowledge(&client.call(SetRetentionRequest { ttl }).await?)?;
                if ttl.is_some() {
                    session.note_if_unserved("Threads expire").await;
                }
            }
        }
        DONE
    }
}

impl Users {
    pub async fn execute(self, session: &mut Session) -> Outcome {
        let (Self::Erase { user }, client) = (self, session.open().await?);
        // If a run's process was killed, only a scheduler can take the run from it.
        session.node.iter().for_each(|node| node.start_recovery());
        let erased = client.call(EraseUserRequest { user }).await?;
        session.out.show(&erased, || {
            let count = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
            let (threads, schedules) = (count(erased.threads, "thread"), count(erased.schedules, "schedule"));
            match erased.memories {
                0 => format!("Erased {threads} and {schedules}."),
                items => format!("Erased {threads}, {schedules} and {} of memory.", count(items, "item")),
            }
        })?;
        DONE
    }
}
