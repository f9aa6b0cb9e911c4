use std::sync::{Arc, Mutex};

use futures::TryStreamExt;
use longrun::{
    async_trait,
    message::Assistant,
    model::{Completion, Model, ModelError, ModelRequest, OnDelta},
    plugin::{Failure, Host, Plugin},
    tool::{Invocation, Tool, ToolError, ToolOutput, ToolSpec},
};
use serde_json::json;

use super::*;

type Diary = Arc<Mutex<Vec<String>>>;

/// Its services are its own name. `broken` does not start, and `forgetful` provides nothing.
struct Part {
    name: &'static str,
    needs: &'static [&'static str],
    provides: &'static [&'static str],
    diary: Diary,
}

#[async_trait]
impl Plugin for Part {
    fn name(&self) -> &str {
        self.name
    }

    fn needs(&self) -> &[&str] {
        self.needs
    }

    fn provides(&self) -> &[&str] {
        self.provides
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        if self.name == "broken" {
            return Err("no disk".into());
        }
        let found =
            self.needs.iter().filter_map(|name| Some(format!(" with {}", host.service::<&str>(name).ok()?)));
        self.diary.lock().unwrap().push(format!("+{}{}", self.name, found.collect::<String>()));
        let provided = self.provides.iter().filter(|_| self.name != "forgetful");
        provided.for_each(|service| host.provide(service, Arc::new(self.name)));
        Ok(())
    }

    async fn dispose(&self) {
        self.diary.lock().unwrap().push(format!("-{}", self.name));
    }
}

type Outline = (&'static str, &'static [&'static str], &'static [&'static str]);

/// Opens and shuts down. Returns what the plugins did, and the error if there was one.
async fn life(parts: &[Outline]) -> (Vec<String>, String) {
    let (data, diary) = (TempDir::new().unwrap(), Diary::default());
    let builder = parts.iter().fold(Longrun::builder(), |builder, &(name, needs, provides)| {
        builder.plugin(Part { name, needs, provides, diary: diary.clone() })
    });
    let error = match builder.data_dir(data.path()).open().await {
        Ok(longrun) => {
            longrun.shutdown().await;
            String::new()
        }
        Err(error) => error.to_string(),
    };
    (diary.lock().unwrap().clone(), error)
}

#[tokio::test]
async fn plugins_start_after_what_they_need_and_are_disposed_of_in_reverse() {
    let (diary, error) =
        life(&[("app", &["cache", "pool"], &[]), ("redis", &["pool"], &["cache"]), ("db", &[], &["pool"])])
            .await;
    assert_eq!(
        diary,
        ["+db", "+redis with db", "+app with redis with db", "-app", "-redis", "-db"],
        "{error}"
    );
}

#[tokio::test]
async fn a_failed_start_unwinds() {
    let (diary, error) =
        life(&[("a", &[], &[]), ("b", &[], &[]), ("broken", &[], &[]), ("c", &[], &[])]).await;
    assert_eq!(diary, ["+a", "+b", "-b", "-a"]);
    assert_eq!(error, "the plugin `broken` did not start: no disk");

    let (diary, error) = life(&[("forgetful", &[], &["pool"])]).await;
    assert_eq!(diary, ["+forgetful", "-forgetful"]);
    assert!(error.ends_with("it did not provide the service `pool`"), "{error}");
}

#[tokio::test]
async fn a_missing_dependency_a_cycle_or_a_duplicate_is_named_and_starts_nothing() {
    let cases: [(&[Outline], &str); 3] = [
        (&[("ok", &[], &[]), ("a", &["pool"], &[])], "the plugin `a` needs `pool`, which no plugin provides"),
        (&[("x", &["a"], &[]), ("a", &["pool"], &[]), ("b", &["a"], &["pool"])], "in a cycle: a -> b -> a"),
        (&[("a", &[], &["blobs"])], "both the plugins `a` and `storage` provide `blobs`"),
    ];
    for (parts, expected) in cases {
        let (diary, error) = life(parts).await;
        assert!(diary.is_empty() && error.contains(expected), "{diary:?} {error}");
    }
}

/// A model, a tool, a node and an observer in one plugin.
struct Bundle(Arc<Mutex<Vec<Event>>>);

struct Own(ToolSpec);

#[async_trait]
impl Plugin for Bundle {
    fn name(&self) -> &str {
        "bundle"
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        let own = |name: &str| Own(ToolSpec::new(name, "", json!({})));
        host.model("own", own("model"));
        host.tool(own("tool"));
        host.node(own("node"));
        let seen = self.0.clone();
        longrun::plugin::observe(host, move |_, event| seen.lock().unwrap().push(event));
        Ok(())
    }
}

#[async_trait]
impl Tool for Own {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn call(&self, call: Invocation) -> Result<ToolOutput, ToolError> {
        call.emit("progress", json!(self.0.name)).unwrap();
        let entry = format!("{} in {} after {} messages", self.0.name, call.scope, call.history.len());
        Ok(ToolOutput::text("-").writing("trail", entry.into()))
    }
}

#[async_trait]
impl Model for Own {
    async fn complete(&self, request: &ModelRequest, _: OnDelta<'_>) -> Result<Completion, ModelError> {
        let message = Assistant { text: request.instructions.to_string(), ..Assistant::default() };
        Ok(Completion { message, ..Completion::default() })
    }
}

#[tokio::test]
async fn a_plugin_brings_a_model_a_tool_a_node_and_an_observer_of_committed_events() {
    let graph = r#"
state: { trail: append }
graph:
  nodes:
    t: { kind: tool, tool: tool }
    n: { kind: extension, use: node }
    m: { kind: model, model: own/any, instructions: "{{ state.trail | join(', ') }}" }
  edges: [{ from: start, to: [t, n] }, { from: [t, n], to: m }]"#;
    let seen = Arc::<Mutex<Vec<Event>>>::default();
    let program =
        Program::start(Longrun::builder().plugin(Bundle(seen.clone())), graph, |_| Reply::new()).await;
    let run = program.run("go").await;
    assert_eq!(run.output, "tool in t:1 after 0 messages, node in n:1 after 1 messages", "{run:?}");
    let log = program.client.list(ListEventsRequest { thread_id: run.thread_id, ..Default::default() });
    let log: Vec<_> = log.try_collect().await.unwrap();
    program.end().await;
    assert_eq!(*seen.lock().unwrap(), log);
    assert_eq!(log.iter().filter(|event| matches!(event.kind, Some(event::Kind::Custom(_)))).count(), 2);
}
