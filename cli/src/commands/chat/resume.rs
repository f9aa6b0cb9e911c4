//! Takes up a thread that exists.

use std::{future::ready, time::Duration};

use futures::{StreamExt, TryStreamExt};
use longrun_core::agent::VARIANT;
use longrun_proto::v1::{
    GetCallerRequest, GetThreadRequest, ListMessagesRequest, ListRunsRequest, Run, run_update::Kind,
};

use super::say;
use crate::{
    Client, Code,
    commands::{Failure, Outcome},
};

const SHOWN_MESSAGES: usize = 20;
const READ_MESSAGES: u32 = 200;

/// That of the agent's newest run that is nobody's child, and has the same end user, if any.
pub async fn latest_thread(client: &Client, agent: &str, user: &str) -> Outcome<String> {
    let name = agent.split('@').next().unwrap_or(agent);
    let user = if user.is_empty() { client.call(GetCallerRequest {}).await?.user } else { user.into() };
    let any = ListRunsRequest { user: user.clone(), ..<_>::default() };
    let own = client.list(ListRunsRequest { agent: name.into(), ..any.clone() });
    let as_variant = client.list(ListRunsRequest { metadata: [(VARIANT.into(), name.into())].into(), ..any });
    let mut roots =
        own.chain(as_variant).try_filter(|run| ready(run.parent_run_id.is_empty() && run.user == user));
    let whose = if user.is_empty() { "without an end user".into() } else { format!("for {user}") };
    let none = || Failure::usage(format!("`{name}` has had no run {whose}; leave out --continue"));
    Ok(roots.try_next().await?.ok_or_else(none)?.thread_id)
}

/// Shows how the conversation ends, and returns the run that holds the thread. What that has said is left to
/// its stream.
pub async fn recap(client: &Client, thread_id: &str) -> Outcome<Option<Run>> {
    let thread = match client.call(GetThreadRequest { thread_id: thread_id.into() }).await {
        Err(error) if error.code() == Some(Code::NotFound) => return Ok(None),
        found => found?.thread.unwrap_or_default(),
    };
    let request = ListMessagesRequest {
        thread_id: thread_id.into(),
        newest_first: true,
        page_size: READ_MESSAGES,
        ..<_>::default()
    };
    let mut items = client.call(request).await?.messages;
    let mut active = None;
    if !thread.active_run_id.is_empty() {
        // Read after the messages, so that it has started if any of them is its own.
        let run = client.get_run(&thread.active_run_id).await?;
        if let Some(start) = first_position(client, &run).await {
            items.retain(|item| item.position < start);
        }
        active = Some(run);
    }
    if items.len() > SHOWN_MESSAGES {
        say::aside(&format!("For earlier messages: longrun threads messages {thread_id}"));
    }
    let shown = crate::commands::output::revised(items.into_iter().take(SHOWN_MESSAGES).rev());
    shown.iter().filter_map(|item| item.message.as_ref()).for_each(say::stored);
    Ok(active)
}

async fn first_position(client: &Client, run: &Run) -> Option<u32> {
    run.start_time?;
    // A worker may have taken the run and died before it logged anything.
    let first = tokio::time::timeout(Duration::from_secs(2), client.watch(&run.id).next()).await;
    match first.ok()??.ok()?.kind? {
        Kind::Event(event) => Some(event.position),
        _ => None,
    }
}
