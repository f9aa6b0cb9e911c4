//! What an end user may not ask of a run or a fork, even on a thread of their own.

use longrun_control::NewRun;
use longrun_core::{
    access::Caller,
    agent::{AgentRef, Selector},
    id::{Seq, ThreadId},
    message::Message,
    run::Input,
};
use tonic::Status;

use crate::{
    Api,
    error::{OrStatus, forbidden},
};

impl Api {
    pub(crate) async fn check_end_users_run(
        &self,
        caller: &Caller,
        NewRun { agent, thread, spec, .. }: &NewRun,
    ) -> Result<(), Status> {
        let speaks_for_others = matches!(&spec.input, Input::Messages(all) if all.iter().any(|it| !matches!(**it, Message::User(_))));
        let reserved = [
            (
                spec.queue.is_some() || spec.priority != 0 || spec.concurrency.is_some(),
                "choose a queue, a priority or a concurrency key",
            ),
            (spec.webhook.is_some() || spec.thread_ttl.is_some(), "set a webhook or a time to live"),
            // Edges and guardrails decide by the state.
            (!spec.writes.is_empty(), "write to the state"),
            (speaks_for_others, "send messages of another role than `user`"),
        ];
        if let Some((_, what)) = reserved.into_iter().find(|(is_asked, _)| *is_asked) {
            return Err(forbidden(format!("an end user may not {what}")));
        }
        // An older version may lack the approvals of today's.
        if let Selector::Version(version) = agent.selector {
            let latest = AgentRef { selector: Selector::Latest, ..agent.clone() };
            let latest = self.control.store().resolve_agent(&caller.tenant, &latest).await.or_status()?;
            if latest.is_some_and(|latest| latest.version != version) {
                return Err(forbidden(
                    "an end user may name only the latest version of an agent, or a label",
                ));
            }
        }
        match (thread, spec.from) {
            (Some(thread), Some(checkpoint)) => {
                self.check_end_users_checkpoint(caller, thread, Some(checkpoint)).await
            }
            _ => Ok(()),
        }
    }

    /// Going on from inside a graph would use its approvals a second time. By default it is the end of the log.
    pub(crate) async fn check_end_users_checkpoint(
        &self,
        caller: &Caller,
        id: &ThreadId,
        at: Option<Seq>,
    ) -> Result<(), Status> {
        let thread = self.own_thread(caller, id).await?;
        let at = at.map_or(thread.seq, |at| at.min(thread.seq));
        match self.control.store().load(thread.key, at).await.or_status()?.fold.root.walk {
            Some(_) => Err(forbidden("an end user may not go on from inside a graph")),
            None => Ok(()),
        }
    }
}
