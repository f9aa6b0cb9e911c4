//! The model and tools of a run with its children, and a record of what they received.

use std::{collections::HashMap, future::pending, sync::Arc, time::Duration};

use async_trait::async_trait;
use longrun_blobs::Blobs;
use longrun_control::{Control, Objects};
use longrun_core::{
    frame::Channel,
    id::{RunId, Seq},
    log::Scope,
    message::Usage,
    prompt::{ModelRequest, ToolSpec},
    run::StopReason,
};
use longrun_engine::{
    catalog::Catalog,
    model::{Completion, Model, ModelError, OnDelta},
    tool::{Invocation, Tool, ToolError, ToolOutput},
};
use longrun_worker::FollowUp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{cluster::tenant, improviser, plugins};

pub const USAGE: Usage = Usage { input: 10, output: 1, cache_read: 0, cache_write: 0, reasoning: 0, cost: 0 };

/// Where the log of each run ended after its latest commit that a worker has heard of.
pub type Committed = HashMap<RunId, Seq>;

pub struct Cast {
    pub record: Mutex<Record>,
    root: RunId,
    control: Control,
    pauses: Mutex<fastrand::Rng>,
}

#[derive(Clone, Default)]
pub struct Record {
    committed: Committed,
    pub requests: Vec<(Committed, ModelRequest)>,
    pub calls: Vec<Called>,
}

#[derive(Clone, Debug)]
pub struct Called {
    pub run: RunId,
    pub committed: Seq,
    pub scope: Scope,
    pub label: String,
    pub key: String,
    pub idempotent: bool,
}

impl Cast {
    pub fn new(control: &Control, root: RunId, seed: u64) -> Arc<Self> {
        let pauses = Mutex::new(fastrand::Rng::with_seed(seed));
        Arc::new(Self { record: Mutex::default(), root, control: control.clone(), pauses })
    }

    pub fn catalog(self: &Arc<Self>, blobs: &Arc<Blobs>) -> Catalog {
        let objects = Objects::new(self.control.store().clone(), Some(Arc::clone(blobs)));
        let mut catalog = plugins::catalog(self.clone(), Some(objects));
        self.add_tools(&mut catalog);
        let cast = Arc::clone(self);
        catalog.add_observer(Arc::new(move |run, entries| {
            cast.record.lock().committed.extend(entries.last().map(|last| (run.id, last.seq)));
        }));
        catalog
    }

    pub fn add_tools(self: &Arc<Self>, catalog: &mut Catalog) {
        for name in ["look", "charge"] {
            let parameters = json!({ "type": "object", "required": ["label"] });
            let spec = ToolSpec::new(name, "", parameters);
            catalog.add_tool(Arc::new(Prop { spec, cast: Arc::clone(self) }));
        }
        catalog.add_tool(Arc::new(FollowUp::new(self.control.clone())));
    }

    /// Calls take different times, so that their results come in different commits and orders.
    async fn dawdle(&self) {
        let pause = Duration::from_millis(self.pauses.lock().u64(0..20));
        tokio::time::sleep(pause).await;
    }
}

#[async_trait]
impl Model for Cast {
    async fn complete(
        &self,
        request: &ModelRequest,
        on_delta: OnDelta<'_>,
    ) -> Result<Completion, ModelError> {
        {
            let Record { committed, requests, .. } = &mut *self.record.lock();
            requests.push((committed.clone(), request.clone()));
        }
        let message = improviser::reply(request)?;
        on_delta(Channel::Text, &message.text);
        self.dawdle().await;
        Ok(Completion { message, usage: USAGE, ..Completion::default() })
    }
}

struct Prop {
    spec: ToolSpec,
    cast: Arc<Cast>,
}

#[async_trait]
impl Tool for Prop {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn idempotent(&self) -> bool {
        self.spec.name == "look"
    }

    async fn call(&self, call: Invocation) -> Result<ToolOutput, ToolError> {
        let (cast, label) = (&self.cast, call.arguments["label"].as_str().unwrap());
        {
            let Record { committed, calls, .. } = &mut *cast.record.lock();
            calls.push(Called {
                run: call.run.id,
                committed: committed[&call.run.id],
                scope: Scope(call.scope),
                label: label.into(),
                key: call.key,
                idempotent: self.idempotent(),
            });
        }
        cast.dawdle().await;
        if label == "cancel" {
            cast.control.stop(&tenant(), cast.root, StopReason::Cancelled.into()).await.unwrap();
            return pending().await;
        }
        let padding = " ".repeat(call.arguments.get("padding").and_then(Value::as_u64).unwrap_or(0) as usize);
        let output = ToolOutput::text(format!("{label} done{padding}"));
        Ok(if self.idempotent() { output } else { output.writing("artifacts", json!([label])) })
    }
}
