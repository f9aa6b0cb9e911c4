//! What a receiver is sent. It is made only of what never changes, so every attempt sends the same.

use longrun_core::{id::RunId, request::Request, run::Status, time::Timestamp};
use longrun_store::{Delivery, RunRecord};
use serde_json::{Value, json};

/// Longer output, detail or arguments are left out, for the receiver to fetch.
const TEXT_BYTES: usize = 64 * 1024;

pub(super) struct Notice {
    pub id: String,
    /// Such as `run.succeeded`.
    pub kind: String,
    pub body: String,
}

impl Notice {
    pub fn new(delivery: &Delivery, run: &RunRecord) -> Self {
        let mut data = json!({
            "tenant": delivery.tenant,
            "run_id": run.id,
            "thread_id": run.thread_id,
            "agent": run.agent.name,
            "agent_version": run.agent.version,
            "user": run.user,
            "metadata": run.metadata,
            "status": delivery.event.as_str(),
        });
        if let Some(outcome) = run.outcome.as_ref().filter(|_| delivery.event != Status::Waiting) {
            let usage = outcome.usage;
            data["stop_reason"] = json!(outcome.stop.reason);
            data["stop_detail"] = short(&outcome.stop.detail);
            data["output"] = short(&outcome.output);
            data["usage"] =
                json!({ "input_tokens": usage.input, "output_tokens": usage.output, "cost": usage.money() });
        }
        if let Some((asker, request)) = &delivery.request {
            data["request"] = describe(*asker, request);
        }
        let kind = format!("run.{}", delivery.event.as_str());
        let body =
            json!({ "type": kind, "timestamp": delivery.created_at.rfc3339(), "data": data }).to_string();
        Self { id: delivery.id.to_string(), kind, body }
    }
}

fn describe(asker: RunId, request: &Request) -> Value {
    json!({
        "id": request.id.to_string(),
        "run_id": asker,
        "kind": request.kind,
        "name": request.tool,
        "arguments": short(&request.arguments),
        "reason": short(&request.reason),
        "expire_time": request.deadline.map(Timestamp::rfc3339),
    })
}

fn short(text: &str) -> Value {
    (text.len() <= TEXT_BYTES).then_some(text).into()
}
