//! A cluster under a small load, in which everything that the dashboard shows comes to pass.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use longrun_testkit::{
    model::{self, ModelServer, Reply, Request},
    node::{Node, Role},
    receiver::{self, Answer, Receiver},
    services::{TestDatabase, shared_amqp_url, shared_redis_url, unique_namespace},
    tools::{self, ScriptedTool, ScriptedTools},
};
use serde_json::json;
use tokio::process::Child;

use super::{finish, site::Site, until};

const SLOTS: usize = 4;

pub struct Load {
    pub api: Node,
    pub workers: [Node; 2],
    pub scheduler: Node,
    site: Site,
    /// Where the model holds its next reply to `linger`.
    gate: Arc<Mutex<model::Gate>>,
    bank: ScriptedTools,
    transfers: tools::Gate,
    _watcher: Child,
    _model: ModelServer,
    _receiver: Receiver,
    _database: TestDatabase,
}

fn script(request: &Request, gate: &model::Gate) -> Reply {
    let usage =
        json!({"prompt_tokens": 90, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 60}});
    let choice = json!({"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"});
    match (request.last_user_text(), request.step()) {
        ("lock out", _) => Reply::error(401, "The key is wrong."),
        ("linger", _) => Reply::says("Soon").gate(gate),
        ("ask", 0) => Reply::calls("ask_user", json!({"question": "Which?"})),
        ("transfer", 0) => Reply::calls("bank__transfer", json!({})),
        ("work", 0) => Reply::calls("bank__balance", json!({})).call("bank__refund", json!({})),
        _ => Reply::new()
            .pause(Duration::from_millis(20))
            .event(json!({"choices": [choice], "usage": usage}))
            .raw("data: [DONE]\n\n"),
    }
}

impl Load {
    /// Returns with a schedule that fires each second, and with runs that wait, are watched, are paused,
    /// have no worker, and cannot be reported.
    pub async fn start() -> Self {
        let (gate, transfers) = (Arc::new(Mutex::new(model::Gate::new())), tools::Gate::new());
        let current = Arc::clone(&gate);
        let model = ModelServer::start(move |request| script(request, &current.lock().unwrap())).await;
        let bank = ScriptedTools::start([
            ScriptedTool::replying("balance", "12"),
            ScriptedTool::replying("refund", tools::Reply::error("There is no such order.")),
            ScriptedTool::replying("transfer", "Sent.").held_by(&transfers),
        ])
        .await;
        // The first delivery is given up, and the second stays pending.
        let receiver =
            Receiver::start(|_, index| Answer::Status(*[410, 500].get(index).unwrap_or(&204))).await;
        let database = TestDatabase::create().await;
        let mut site = Site::new(&json!({
            "database_url": database.url(),
            "redis_url": shared_redis_url(),
            "amqp_url": shared_amqp_url(),
            "bus": {"namespace": unique_namespace()},
            "providers": {"mock": {"kind": "openai", "base_url": model.base_url()}},
            "models": {"mock/scripted": {"price": {"input": 3, "output": 15}}},
            "mcp": {"bank": {"url": bank.url()}},
            "worker": {"slots": SLOTS, "lease": "4s", "heartbeat": "250ms"},
            "scheduler": {"stop_grace": "100ms"},
            "deliveries": {
                "webhooks": {"ops": {"url": receiver.url(), "secret": receiver::SECRET}},
                "retry_delays": ["1h"],
            },
        }));
        let api = site.start_server(Role::Api).await;
        let (first, second, scheduler) =
            tokio::join!(site.start(Role::Worker), site.start(Role::Worker), site.start(Role::Scheduler));

        site.apply("teller", json!({"tools": ["ask_user", "bank.*"]})).await;
        site.apply("intern", json!({})).await;
        site.longrun(&["schedules", "create", "teller", "work", "--every", "1s"]).await;
        site.longrun(&["pause", "--agent", "intern"]).await;
        site.detach(&["intern", "work"]).await;
        site.detach(&["teller", "work", "--queue", "unserved"]).await;
        let asking = site.detach(&["teller", "ask"]).await;
        let mut watch = site.command(&["runs", "watch", &asking, "--stay"]);
        let _watcher = watch.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn();
        Self {
            api,
            workers: [first, second],
            scheduler,
            site,
            gate,
            bank,
            transfers,
            _watcher: _watcher.unwrap(),
            _model: model,
            _receiver: receiver,
            _database: database,
        }
    }

    /// Has a run fail on its provider's key.
    pub async fn fail_a_run(&self) {
        assert_eq!(
            finish(&mut self.site.command(&["run", "teller", "lock out"])).await.status.code(),
            Some(1)
        );
    }

    /// Has every slot wait for a call that must not be sent twice, with one more run behind them.
    /// Returns those runs.
    pub async fn fill_the_workers(&self) -> Vec<String> {
        let mut runs = Vec::new();
        for _ in 0..2 * SLOTS {
            runs.push(self.site.detach(&["teller", "transfer"]).await);
        }
        let transfers = || self.bank.calls().iter().filter(|call| call.tool == "transfer").count();
        until("every slot to hold a transfer", async || transfers() >= runs.len()).await;
        runs.push(self.site.detach(&["teller", "work"]).await);
        runs
    }

    /// Returns once the other has finished these runs.
    pub async fn kill_a_worker(&self, runs: &[String]) {
        self.workers[0].kill().await;
        self.transfers.open();
        for run in runs {
            self.site.longrun(&["runs", "wait", run]).await;
        }
    }

    /// Has the scheduler end a run while the worker that is left is frozen, with a reply to commit as it
    /// thaws. Now and then the worker learns of its loss first, and writes nothing.
    pub async fn outrun_the_other_worker(&self) {
        let gate = model::Gate::new();
        *self.gate.lock().unwrap() = gate.clone();
        let run = self.site.detach(&["teller", "linger"]).await;
        gate.reached().await;
        self.workers[1].freeze();
        gate.open();
        self.site.longrun(&["runs", "cancel", &run]).await;
        self.workers[1].thaw();
    }
}
