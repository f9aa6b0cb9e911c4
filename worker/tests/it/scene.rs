//! One run on a thread of its own: its scripted model and tools, and a record of what they received.

use std::{collections::HashSet, future::pending, sync::Arc, time::Duration};

use async_trait::async_trait;
use longrun_control::Control;
use longrun_core::{
    frame::Channel,
    id::{RunId, Seq, ThreadId},
    log::Source,
    message::{Assistant, Message, ToolCall},
    prompt::{ModelRequest, ToolSpec},
    run::{Stop, StopReason},
};
use longrun_engine::{
    catalog::Catalog,
    model::{Completion, Model, ModelError, OnDelta},
    tool::{Invocation, Tool, ToolError, ToolOutput},
};
use longrun_worker::Worker;
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    cast::USAGE,
    cluster::{Cluster, tenant},
    plugins,
    saboteur::{Fault, Saboteur},
};

/// What happens in the model calls of each step. Past its end, the model answers.
pub type Script = &'static [&'static [Act]];

#[derive(Clone, Copy, Debug)]
pub enum Act {
    /// Asks for a tool, with a label that is also the call's id. A tool acts on some labels.
    Call(&'static str, &'static str),
    /// Someone sends this during the first attempt.
    Say(Source, &'static str),
    /// The first attempt fails.
    Fail,
    /// Someone cancels while the model speaks.
    Cancel {
        rollback: bool,
    },
    Panic,
}

pub struct Scene {
    pub run: RunId,
    pub thread: ThreadId,
    pub saboteur: Arc<Saboteur>,
    pub received: Mutex<Received>,
    pub script: Mutex<Script>,
    control: Control,
    pauses: Mutex<fastrand::Rng>,
}

/// Each with the position that was committed when it came.
#[derive(Clone, Default)]
pub struct Received {
    /// The text of each reply is its request's place in this list.
    pub requests: Vec<(Seq, ModelRequest)>,
    pub calls: Vec<(Seq, Called)>,
    steps: HashSet<usize>,
}

#[derive(Clone, Debug)]
pub struct Called {
    pub label: String,
    pub key: String,
    pub idempotent: bool,
    pub edited: bool,
}

impl Scene {
    pub async fn new(cluster: &Cluster, script: Script, fault: Option<(Fault, usize)>) -> Arc<Self> {
        let thread = ThreadId::generate();
        Arc::new(Self {
            run: cluster.admit(&thread, vec![Message::user("hello")]).await,
            thread,
            saboteur: Saboteur::new(cluster.control.store().clone(), fault),
            received: Mutex::default(),
            script: Mutex::new(script),
            control: cluster.control.clone(),
            pauses: Mutex::new(fastrand::Rng::with_seed(fault.map_or(0, |(_, after)| after as u64))),
        })
    }

    pub fn catalog(self: &Arc<Self>) -> Catalog {
        let mut catalog = plugins::catalog(self.clone(), None);
        self.add_tools(&mut catalog);
        catalog
    }

    pub fn add_tools(self: &Arc<Self>, catalog: &mut Catalog) {
        for name in ["look", "charge", "refund"] {
            let parameters = json!({ "type": "object", "required": ["label"] });
            let spec = ToolSpec::new(name, "", parameters);
            catalog.add_tool(Arc::new(Prop { spec, scene: Arc::clone(self) }));
        }
    }

    /// A worker for this thread alone, whose commits pass the saboteur.
    pub fn worker(&self, cluster: &Cluster, catalog: Catalog) -> Worker {
        cluster
            .worker(catalog)
            .only_thread(tenant(), self.thread.clone())
            .commit_through(self.saboteur.clone())
    }

    fn committed(&self) -> Seq {
        self.saboteur.seen.lock().committed
    }
}

#[async_trait]
impl Model for Scene {
    async fn complete(
        &self,
        request: &ModelRequest,
        on_delta: OnDelta<'_>,
    ) -> Result<Completion, ModelError> {
        let step =
            request.messages.iter().filter(|message| matches!(***message, Message::Assistant(_))).count();
        let (text, first_attempt) = {
            let mut received = self.received.lock();
            received.requests.push((self.committed(), request.clone()));
            ((received.requests.len() - 1).to_string(), received.steps.insert(step))
        };
        on_delta(Channel::Text, &text);
        let mut message = Assistant { text, ..Assistant::default() };
        let acts = self.script.lock().get(step).copied().unwrap_or_default();
        for act in acts {
            match *act {
                Act::Call(tool, label) => message.calls.push(ToolCall {
                    id: label.into(),
                    name: tool.into(),
                    arguments: json!({ "label": label }).to_string(),
                }),
                Act::Say(source, text) if first_attempt => {
                    self.control.steer(&tenant(), self.run, source, Message::user(text)).await.unwrap();
                }
                Act::Fail if first_attempt => return Err(ModelError::transient("overloaded")),
                Act::Say(..) | Act::Fail => {}
                Act::Cancel { rollback } => {
                    let stop = Stop { rollback, ..StopReason::Cancelled.into() };
                    self.control.stop(&tenant(), self.run, stop).await.unwrap();
                    pending().await
                }
                Act::Panic => panic!("the model fell over"),
            }
        }
        Ok(Completion { message, usage: USAGE, ..Completion::default() })
    }
}

struct Prop {
    spec: ToolSpec,
    scene: Arc<Scene>,
}

#[async_trait]
impl Tool for Prop {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn idempotent(&self) -> bool {
        self.spec.name == "look"
    }

    async fn call(&self, Invocation { arguments, key, .. }: Invocation) -> Result<ToolOutput, ToolError> {
        let (scene, label) = (&self.scene, arguments["label"].as_str().unwrap());
        let edited = arguments.contains_key("edited");
        let called = Called { label: label.into(), key, idempotent: self.idempotent(), edited };
        scene.received.lock().calls.push((scene.committed(), called));
        // Calls take different times, so that their results come in different commits and orders.
        let pause = Duration::from_millis(scene.pauses.lock().u64(0..60));
        tokio::time::sleep(pause).await;
        match label {
            "panic" => panic!("the tool fell over"),
            "silent" => Err(ToolError::UnknownOutcome("the line went dead".into())),
            "cancel" => {
                scene.control.stop(&tenant(), scene.run, StopReason::Cancelled.into()).await.unwrap();
                pending().await
            }
            _ => Ok(ToolOutput::text(format!("{label} is done"))),
        }
    }
}
