//! Says why a run is not moving. The run does not depend on this, so a failure here is none.

use std::{convert::Infallible, time::Duration};

use longrun_proto::v1::{GetThreadRequest, HoldupReason, Run, RunStatus};

use super::{output::note, signals::Signals};
use crate::Client;

const NOTABLE: Duration = Duration::from_secs(2);

/// Its calls wait out an outage, and a signal must not.
pub(super) async fn explain(client: &Client, run: &Run, shares_thread: bool, signals: &mut Signals) {
    if shares_thread {
        tokio::select! {
            () = note_queue(client, run) => {}
            _ = signals.first() => {}
        }
    }
}

/// For while no update comes. `told` is the last holdup that was reported.
pub(super) async fn keep_explaining(
    client: &Client,
    run: &str,
    told: &mut String,
    mut tell: impl FnMut(String),
) -> Infallible {
    use HoldupReason::{AgentLimit, KeyLimit, NoWorker, Paused, ProviderLimit, StartTime, TenantLimit};
    loop {
        tokio::time::sleep(NOTABLE).await;
        if let Ok(Run { holdup: Some(holdup), .. }) = client.get_run(run).await
            && matches!(
                holdup.reason(),
                AgentLimit | KeyLimit | NoWorker | Paused | ProviderLimit | StartTime | TenantLimit
            )
            && *told != holdup.detail
        {
            tell(format!("The run waits, as {}.", holdup.detail));
            *told = holdup.detail;
        }
    }
}

pub(super) async fn note_queue(client: &Client, run: &Run) {
    if run.status() == RunStatus::Queued
        && let Ok(found) = client.call(GetThreadRequest { thread_id: run.thread_id.clone() }).await
        && let Some(holder) = found.thread.map(|thread| thread.active_run_id)
        && !holder.is_empty()
        && holder != run.id
    {
        note(format!("Queued behind run {holder}, which holds the thread."));
    }
}

pub(super) async fn note_pause(client: &Client, run: &Run) {
    if run.status() == RunStatus::Queued
        && let Ok(Run { holdup: Some(holdup), .. }) = client.get_run(&run.id).await
        && holdup.reason() == HoldupReason::Paused
    {
        note(format!("Queued, as {}.", holdup.detail));
    }
}
