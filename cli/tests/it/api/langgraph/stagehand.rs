//! A cluster, and an HTTP server through which a test in another language works it from backstage.
//!
//! The model [obeys](obey). Told `hold NAME`, it says `so far`, and `, and the rest` once that gate opens.
//! Told `fail`, it refuses.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, State},
    http::{HeaderMap, header::CONTENT_TYPE},
    routing::{get, post},
};
use longrun::AgentFile;
use longrun_testkit::{model, node::Role};
use tokio::{net::TcpListener, sync::watch, task::JoinSet};

use super::*;
use crate::cluster::Plan;

#[derive(Clone, Default)]
struct Gates(Arc<Mutex<HashMap<String, model::Gate>>>);

impl Gates {
    fn named(&self, name: &str) -> model::Gate {
        self.0.lock().unwrap().entry(name.into()).or_default().clone()
    }
}

pub struct Backstage {
    pub stage: Stage,
    gates: Gates,
    pub key: String,
    shelf: watch::Sender<HashMap<String, (HeaderMap, Bytes)>>,
}

type Shared = State<Arc<Backstage>>;

pub struct Stagehand {
    pub backstage: Arc<Backstage>,
    url: String,
    _serving: JoinSet<()>,
}

impl Stagehand {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let settings = json!({
            "worker": { "lease": "3s", "heartbeat": "200ms" },
            "api": { "cors_origins": [url] },
            "deliveries": { "allow_hosts": ["127.0.0.1"] },
        });
        let gates = Gates::default();
        let held = gates.clone();
        let plan = Plan::new(move |request| match request.last_user_text() {
            "fail" => model::Reply::error(400, "told to fail"),
            text if let Some(name) = text.strip_prefix("hold ") => {
                model::Reply::says("so far").gate(&held.named(name)).text(", and the rest")
            }
            _ => obey(request),
        });
        let stage = Stage::planned(Shape::Cluster, plan.settings(&settings.to_string())).await;
        let admin = CreateKeyRequest { role: AccessRole::Admin.into(), ..Default::default() };
        let key = stage.api.call(admin).await.secret;
        let backstage = Arc::new(Backstage { stage, gates, key, shelf: watch::Sender::default() });
        let routes = Router::new()
            .route("/agents", post(apply))
            .route("/keys", post(make_key))
            .route("/gates/{name}/open", post(open))
            .route("/gates/{name}/reached/{replies}", get(reached))
            .route("/worker/kill", post(kill_worker))
            .route("/api/drain", post(drain_api))
            .route("/model/requests", get(model_requests))
            .route("/tools/{name}/calls", get(tool_calls))
            .route("/shelf/{name}", post(shelve).get(take))
            .layer(DefaultBodyLimit::disable())
            .with_state(backstage.clone());
        let mut serving = JoinSet::new();
        serving.spawn(async move { axum::serve(listener, routes).await.unwrap() });
        Self { backstage, url, _serving: serving }
    }

    pub fn variables(&self) -> [(&str, &str); 3] {
        let Backstage { stage, key, .. } = &*self.backstage;
        [("LONGRUN_URL", &stage.api.url), ("LONGRUN_KEY", key), ("STAGEHAND", &self.url)]
    }
}

impl Drop for Stagehand {
    // The server's tasks may hold the cluster until the test has stopped panicking, too late for it to print these.
    fn drop(&mut self) {
        if std::thread::panicking() {
            for node in [Role::Api, Role::Worker, Role::Scheduler]
                .map(|role| self.backstage.stage.nodes(role))
                .concat()
            {
                eprintln!("---- {} ----\n{}", node.role().command(), node.log());
            }
        }
    }
}

/// Takes an agent file.
async fn apply(State(it): Shared, file: String) -> Result<(), (axum::http::StatusCode, String)> {
    let refused = |error: String| (axum::http::StatusCode::BAD_REQUEST, error);
    let client = longrun::Client::connect(&it.stage.other.url, Some(&it.key)).unwrap();
    let file = AgentFile::parse(&file).map_err(|error| refused(error.to_string()))?;
    client.apply(&file).await.map(drop).map_err(|error| refused(error.to_string()))
}

/// Takes a `role`, and perhaps a `user`.
async fn make_key(State(it): Shared, Json(asked): Json<HashMap<String, String>>) -> String {
    let role = AccessRole::from_str_name(&format!("ACCESS_ROLE_{}", asked["role"].to_uppercase())).unwrap();
    let user = asked.get("user").cloned().unwrap_or_default();
    let key = CreateKeyRequest { role: role.into(), user, ..Default::default() };
    it.stage.other.with_token(&it.key).call(key).await.secret
}

async fn open(State(it): Shared, Path(name): Path<String>) {
    it.gates.named(&name).open();
}

async fn reached(State(it): Shared, Path((name, replies)): Path<(String, usize)>) {
    it.gates.named(&name).reached_by(replies).await;
}

/// Starts another in its place.
async fn kill_worker(State(it): Shared) {
    it.stage.node(Role::Worker).kill().await;
    it.stage.add(Role::Worker).await;
}

/// Stops the API at `LONGRUN_URL` as a deploy does, and starts another at its address.
async fn drain_api(State(it): Shared) {
    let mut apis = it.stage.nodes(Role::Api).into_iter();
    let api = apis.find(|api| it.stage.api.url.ends_with(&api.address().to_string())).unwrap();
    assert!(api.terminate().await.unwrap().success());
    it.stage.adopt(api.relaunch()).await;
}

async fn model_requests(State(it): Shared) -> Json<Vec<Value>> {
    Json(it.stage.sent().iter().map(|body| serde_json::from_str(body).unwrap()).collect())
}

/// The arguments of each call to a tool of `bank`.
async fn tool_calls(State(it): Shared, Path(name): Path<String>) -> Json<Vec<Value>> {
    let calls = it.stage.bank.calls();
    Json(calls.iter().filter(|call| call.tool == name).map(|call| call.arguments.clone()).collect())
}

/// Keeps what is posted: a webhook's body, or a page for the browser.
async fn shelve(State(it): Shared, Path(name): Path<String>, mut headers: HeaderMap, body: Bytes) {
    let kind = HeaderMap::from_iter(headers.remove(CONTENT_TYPE).map(|kind| (CONTENT_TYPE, kind)));
    it.shelf.send_modify(|shelf| drop(shelf.insert(name, (kind, body))));
}

/// Waits until it is there.
async fn take(State(it): Shared, Path(name): Path<String>) -> (HeaderMap, Bytes) {
    let mut shelf = it.shelf.subscribe();
    within(shelf.wait_for(|shelf| shelf.contains_key(&name))).await.unwrap()[&name].clone()
}
