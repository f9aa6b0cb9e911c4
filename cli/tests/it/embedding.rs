//! The library, as a program that embeds it uses it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::TryStreamExt;
use longrun::{
    AgentFile, Client, Code, Config, Error, Longrun, async_trait,
    message::{Assistant, Message, ToolCall},
    model::{Channel, Completion, Model, ModelError, ModelRequest, OnDelta},
    rail::{Decision, Moment, Point, Rail, Subject},
    tool::{Invocation, Tool, ToolError, ToolOutput, ToolSpec},
    v1::{
        CreateAndWatchRunRequest, CreateRunRequest, ListRunsRequest, RunStatus, StopReason, delta,
        run_update::Kind,
    },
};
use longrun_testkit::{
    model::{Gate, ModelServer, Reply},
    proxy::Proxy,
};
use serde_json::json;
use tempfile::TempDir;

/// Refunds the amount that the user names, and then repeats the tool's result.
struct Teller;

#[async_trait]
impl Model for Teller {
    async fn complete(
        &self,
        request: &ModelRequest,
        on_delta: OnDelta<'_>,
    ) -> Result<Completion, ModelError> {
        use longrun::message::Part::Text;
        let mut message = Assistant::default();
        match request.messages.last().map(|message| &**message) {
            Some(Message::User(parts)) if let [Text(amount)] = &parts[..] => {
                let arguments = format!(r#"{{"amount": {amount}}}"#);
                message.calls.push(ToolCall { id: String::new(), name: "refund".into(), arguments });
            }
            Some(Message::Tool(result)) if let [Text(text)] = &result.content[..] => {
                on_delta(Channel::Text, text);
                message.text.clone_from(text);
            }
            other => panic!("{other:?}"),
        }
        Ok(Completion { message, ..Completion::default() })
    }
}

struct Refund(ToolSpec, Arc<Mutex<Vec<u64>>>);

#[async_trait]
impl Tool for Refund {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn call(&self, call: Invocation) -> Result<ToolOutput, ToolError> {
        self.1.lock().unwrap().push(call.arguments["amount"].as_u64().unwrap());
        Ok(ToolOutput::text("refunded"))
    }
}

struct Ceiling;

#[async_trait]
impl Rail for Ceiling {
    fn name(&self) -> &str {
        "ceiling"
    }

    fn points(&self) -> &[Point] {
        &[Point::BeforeToolCall]
    }

    async fn on(&self, moment: &Moment<'_>) -> Result<Decision, Box<dyn std::error::Error + Send + Sync>> {
        Ok(match moment.subject {
            Subject::Call(_, arguments) if arguments["amount"].as_u64() > Some(100) => {
                Decision::Deny("too much".into())
            }
            _ => Decision::Proceed,
        })
    }
}

async fn bank(data: &TempDir, refunds: &Arc<Mutex<Vec<u64>>>, tool: &str) -> Longrun {
    let spec = ToolSpec::new("refund", "", json!({"type": "object"}));
    let builder = Longrun::builder().data_dir(data.path()).tool(Refund(spec, refunds.clone())).rail(Ceiling);
    let longrun = builder.model("own", Teller).default_model("own/teller").open().await.unwrap();
    let agent = AgentFile::parse(&format!("{{ name: a, model: default, tools: [{tool}] }}")).unwrap();
    longrun.check(&agent).unwrap();
    std::fs::write(data.path().join("a.json"), agent.json()).unwrap();
    longrun.client().apply_file(data.path().join("a.json")).await.unwrap();
    longrun
}

#[tokio::test]
async fn a_program_brings_its_own_model_tool_and_rail() {
    let (data, refunds) = (TempDir::new().unwrap(), Arc::default());
    let longrun = bank(&data, &refunds, "refund").await;
    longrun.start();
    let client = longrun.client();
    assert_eq!(client.run(CreateRunRequest::new("a", "5")).outcome().await.unwrap().output, "refunded");
    let denied = client.run(CreateRunRequest::new("a", "500")).outcome().await.unwrap();
    assert!(denied.output.contains("too much"), "{denied:?}");
    assert_eq!(*refunds.lock().unwrap(), [5]);

    let unknown = client.create_run(CreateRunRequest::new("nobody", "5")).await.unwrap_err();
    assert_eq!(unknown.code(), Some(Code::NotFound));
    longrun.shutdown().await;
    assert!(matches!(client.get_run(&denied.id).await, Err(Error::Closed)));
}

#[tokio::test]
async fn a_waiting_run_outlives_the_program_that_started_it() {
    let (data, refunds) = (TempDir::new().unwrap(), Arc::default());
    let guarded = "{ name: refund, approval: required }";
    let first = bank(&data, &refunds, guarded).await;
    let run = first.client().create_run(CreateRunRequest::new("a", "5")).await.unwrap();
    let other = first.client().create_run(CreateRunRequest::new("a", "6")).await.unwrap();
    first.work_on(&run.thread_id).unwrap();
    let waiting = first.client().wait(&run.id).await.unwrap();
    assert!(waiting.needs_answer());
    assert_eq!(first.client().cancel(&other.id).await.unwrap().start_time, None);
    let (client, id) = (first.client(), run.id.clone());
    let (stranded, ()) = tokio::join!(client.wait_to_end(&id), first.shutdown());
    assert!(matches!(stranded, Err(Error::Closed)), "{stranded:?}");

    let second = bank(&data, &refunds, guarded).await;
    second.start();
    second.client().approve(&waiting.requests[0]).await.unwrap();
    assert_eq!(second.client().wait_to_end(&run.id).await.unwrap().output, "refunded");
    assert_eq!(*refunds.lock().unwrap(), [5]);
    second.shutdown().await;
}

/// A Longrun on a scripted model, and a client that reaches it through a proxy.
struct Remote {
    longrun: Longrun,
    proxy: Proxy,
    client: Client,
    _kept: (TempDir, ModelServer),
}

async fn remote(reply: Reply) -> Remote {
    let (data, model) = (TempDir::new().unwrap(), ModelServer::start(move |_| reply.clone()).await);
    let config = format!(
        "providers: {{ p: {{ kind: openai, base_url: '{}' }} }}\ndefault_model: p/m",
        model.base_url()
    );
    let builder = Longrun::builder().config(Config::parse(&config).unwrap());
    let longrun = builder.data_dir(data.path()).open().await.unwrap();
    longrun.start();
    let proxy = Proxy::start(longrun.listen("127.0.0.1:0").await.unwrap()).await.unwrap();
    let client = Client::connect(&format!("http://{}", proxy.address()), None).unwrap();
    client.apply(&AgentFile::parse("{ name: a, model: default }").unwrap()).await.unwrap();
    Remote { longrun, proxy, client, _kept: (data, model) }
}

#[tokio::test]
async fn a_stream_cut_after_every_update_has_no_gap_and_no_duplicate() {
    let text = (0..30).map(|word| format!("w{word} ")).collect::<String>();
    let remote = remote(Reply::new().words(&text).paced(Duration::from_millis(20))).await;
    let mut updates = remote.client.run(CreateRunRequest::new("a", "hi"));
    let (mut heard, mut positions, mut ended) = (String::new(), Vec::new(), None);
    while let Some(update) = updates.try_next().await.unwrap() {
        remote.proxy.cut();
        match &update.kind.unwrap() {
            Kind::Delta(more) if let Some(delta::Kind::Text(more)) = &more.kind => heard += more,
            Kind::Event(event) => positions.push(event.position),
            Kind::Ended(run) => ended = Some(run.output.clone()),
            _ => {}
        }
    }
    assert_eq!((&heard, ended.as_ref()), (&text, Some(&text)));
    assert_eq!(positions, (1..=positions.len() as u32).collect::<Vec<_>>());
    remote.longrun.shutdown().await;
}

#[tokio::test]
async fn a_lost_reply_makes_no_second_run_and_no_second_steering_message() {
    let remote = remote(Reply::says("done")).await;
    let lost = remote.proxy.drop_reply_to("created");
    let run = remote.client.create_run(CreateRunRequest::new("a", "created")).await.unwrap();
    assert!(lost.happened().await);
    let lost = remote.proxy.drop_reply_to("watched");
    remote.client.run(CreateRunRequest::new("a", "watched")).outcome().await.unwrap();
    assert!(lost.happened().await);
    let runs: Vec<_> = remote.client.list(ListRunsRequest::default()).try_collect().await.unwrap();
    assert_eq!(runs.len(), 2);

    remote.proxy.drop_reply_to("steered");
    let steered = remote.client.steer(&run.id, "steered").await;
    assert!(matches!(steered, Err(Error::UnknownOutcome { .. })), "{steered:?}");
    remote.longrun.shutdown().await;
}

#[tokio::test]
async fn an_outage_beyond_the_clients_patience_is_an_error_and_never_an_ending() {
    let gate = Gate::new();
    let remote = remote(Reply::says("done").gate(&gate)).await;
    let hasty = remote.client.clone().with_patience(Duration::from_millis(200));
    let run = hasty.create_run(CreateRunRequest::new("a", "hi")).await.unwrap();
    let mut updates = hasty.watch(&run.id);
    updates.next().await.unwrap().unwrap();

    let outage = async {
        remote.proxy.refuse();
        remote.proxy.cut();
        let outcome = updates.outcome().await;
        assert!(matches!(outcome, Err(Error::Outage { .. })), "{outcome:?}");
        remote.proxy.accept();
        gate.open();
    };
    let (patient, ()) = tokio::join!(remote.client.wait(&run.id), outage);
    assert_eq!(patient.unwrap().status(), RunStatus::Succeeded);
    remote.longrun.shutdown().await;
}

#[tokio::test]
async fn cancel_on_disconnect_still_holds_after_a_move_to_another_node() {
    let gate = Gate::new();
    let remote = remote(Reply::new().gate(&gate).text("moved").stall()).await;
    let api = async || Longrun::builder().data_dir(remote._kept.0.path()).open().await.unwrap();
    let first = api().await;
    let address = first.listen("127.0.0.1:0").await.unwrap().to_string();
    let request =
        CreateAndWatchRunRequest { run: Some(CreateRunRequest::new("a", "hi")), cancel_on_disconnect: true };
    let mut updates = Client::connect(&address, None).unwrap().create_and_watch(request);
    let Some(Kind::Accepted(run)) = updates.next().await.unwrap().unwrap().kind else { panic!() };
    first.shutdown().await;

    // The node that executes the run takes the address over, so that its deltas reach the client.
    remote.longrun.listen(&address).await.unwrap();
    gate.open();
    while !matches!(updates.next().await.unwrap().unwrap().kind, Some(Kind::Delta(_))) {}
    drop(updates);
    assert_eq!(remote.client.wait(&run.id).await.unwrap().stop_reason(), StopReason::Disconnected);
    remote.longrun.shutdown().await;
}

#[tokio::test]
async fn an_answer_larger_than_grpcs_usual_limit_arrives() {
    let chunk = "x".repeat(1 << 18);
    let remote = remote((0..20).fold(Reply::new(), |reply, _| reply.text(&chunk))).await;
    let run = remote.client.run(CreateRunRequest::new("a", "hi")).outcome().await.unwrap();
    assert_eq!(run.output.len(), 20 << 18);
    remote.longrun.shutdown().await;
}

#[tokio::test]
async fn the_token_is_sent_as_a_bearer_header() {
    let (sender, mut heard) = tokio::sync::mpsc::channel(1);
    let server = axum::Router::new().fallback(async move |headers: http::HeaderMap| {
        sender.send(headers["authorization"].clone()).await.unwrap();
        http::StatusCode::UNAUTHORIZED
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::connect(&listener.local_addr().unwrap().to_string(), Some("sesame")).unwrap();
    tokio::spawn(axum::serve(listener, server).into_future());
    assert_eq!(client.get_run("any").await.unwrap_err().code(), Some(Code::Unauthenticated));
    assert_eq!(heard.recv().await.unwrap(), "Bearer sesame");
}
