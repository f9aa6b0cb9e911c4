//! Waiting for a run to end or to be interrupted.

use axum::response::Response;
use http::header::{CONTENT_LOCATION, LOCATION};
use longrun_core::{id::Seq, run::Status};
use longrun_langgraph::{View, interrupt::Interrupt, run};
use longrun_store::RunRecord;
use serde_json::{Value, json};

use super::{
    Answer, Fields, Guest, Names, runs, sse,
    start::{Start, tether},
};
use crate::follow::{Tether, Until};

pub(super) async fn wait(guest: Guest, names: Names, fields: Fields) -> Answer<Response> {
    let (run, tether) = Start::read(&guest, &names.thread, fields, false).await?.launch(&guest).await?;
    Ok(respond(guest, run, tether))
}

pub(super) async fn join(guest: Guest, names: Names, mut fields: Fields) -> Answer<Response> {
    let cancels = fields.flag("cancel_on_disconnect")?.unwrap_or(false);
    fields.finish()?;
    let run = runs::record(&guest, &names).await?;
    let tether = tether_of_joiner(&guest, &run, cancels).await?;
    Ok(respond(guest, run, tether))
}

/// Joining needs only a viewer, and cancelling more.
pub(super) async fn tether_of_joiner(guest: &Guest, run: &RunRecord, cancels: bool) -> Answer<Tether> {
    if cancels {
        guest
            .may(longrun_proto::v1::CancelRunRequest { run_id: run.id.to_string(), rollback: false })
            .await?;
    }
    Ok(tether(guest, run.id, cancels))
}

fn respond(guest: Guest, run: RunRecord, mut tether: Tether) -> Response {
    let path = runs::path(&run);
    sse::json(vec![(LOCATION, format!("{path}/join")), (CONTENT_LOCATION, path)], async move {
        let values = values(&guest, &run).await;
        tether.release();
        values.map_err(|refusal| refusal.0)
    })
}

async fn values(guest: &Guest, run: &RunRecord) -> Answer<Value> {
    let (control, tenant) = (&guest.api.control, guest.tenant());
    loop {
        guest.api.wait(tenant, run.id, Until::EndedOrAsking).await?;
        let run = control.run(tenant, run.id).await?;
        let open = match (run.progress.status, &run.outcome) {
            (Status::Failed | Status::TimedOut, Some(outcome)) => {
                return Ok(json!({ "__error__": run::error(&outcome.stop) }));
            }
            (status, _) if status.is_terminal() => Vec::new(),
            _ => Interrupt::all(control.store().requests_of(tenant, run.id).await?),
        };
        // Or else someone has answered meanwhile.
        if run.progress.status.is_terminal() || !open.is_empty() {
            let mut values =
                View::of(&control.store().entries(run.thread, Seq(0), run.progress.seq).await?).values();
            if open.iter().any(Interrupt::is_shown) {
                values["__interrupt__"] = Interrupt::list(&open);
            }
            return Ok(values);
        }
    }
}
