//! What a test asks of its cluster.

use longrun_testkit::{
    model::{ModelServer, Reply, Request},
    node::Role,
    services::{TestDatabase, shared_amqp_url, shared_redis_url, unique_namespace},
    tools::{ScriptedTool, ScriptedTools},
};
use serde_json::{Value, json};

use super::Cluster;

type Script = Box<dyn Fn(&Request) -> Reply + Send + Sync>;

#[must_use]
pub struct Plan {
    script: Script,
    tools: Vec<ScriptedTool>,
    settings: Vec<Value>,
    roles: Vec<Role>,
    embedded: bool,
    variables: Vec<(&'static str, String)>,
}

impl Plan {
    /// An API, a worker and a scheduler on the shared Postgres, Redis and RabbitMQ.
    pub fn new(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let roles = vec![Role::Api, Role::Worker, Role::Scheduler];
        Self {
            script: Box::new(script),
            tools: Vec::new(),
            settings: Vec::new(),
            roles,
            embedded: false,
            variables: Vec::new(),
        }
    }

    /// One `longrun serve` on SQLite instead, with no service.
    pub fn embedded(self) -> Self {
        Self { roles: vec![Role::Serve], embedded: true, ..self }
    }

    /// The nodes to begin with.
    pub fn roles(self, roles: &[Role]) -> Self {
        Self { roles: roles.to_vec(), ..self }
    }

    pub fn tools(self, tools: impl IntoIterator<Item = ScriptedTool>) -> Self {
        Self { tools: tools.into_iter().collect(), ..self }
    }

    /// For the environment of every node.
    pub fn variables(mut self, variables: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        self.variables.extend(variables);
        self
    }

    /// Merges YAML into `longrun.yaml`. `redis_url: URL` replaces a service, and `redis_url: null` removes it.
    pub fn settings(mut self, yaml: &str) -> Self {
        self.settings.push(serde_saphyr::from_str(yaml).unwrap());
        self
    }

    pub async fn start(self) -> Cluster {
        let (model, bank) = (ModelServer::start(self.script).await, ScriptedTools::start(self.tools).await);
        let provider = |kind| json!({ "kind": kind, "base_url": model.base_url(), "api_key_file": "key" });
        let mut config = json!({
            "providers": { "model": provider("openai"), "claude": provider("anthropic") },
            "default_model": "model/scripted",
            "mcp": { "bank": { "url": bank.url() } },
        });
        if !self.embedded {
            let bus = json!({ "namespace": unique_namespace() });
            merge(
                &mut config,
                json!({ "redis_url": shared_redis_url(), "amqp_url": shared_amqp_url(), "bus": bus }),
            );
        }
        self.settings.into_iter().for_each(|settings| merge(&mut config, settings));
        let mut database = None;
        if !self.embedded && config["database_url"].is_null() {
            config["database_url"] = database.insert(TestDatabase::create().await).url().into();
        }

        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("longrun.yaml");
        std::fs::write(&file, format!("{config:#}")).unwrap();
        std::fs::write(folder.path().join("key"), "scripted-key").unwrap();
        let cluster = Cluster {
            nodes: Default::default(),
            model,
            bank,
            database_url: config["database_url"].as_str().unwrap_or_default().into(),
            config: file,
            variables: self.variables,
            _database: database,
            _folder: folder,
        };
        cluster.add_all(&self.roles).await;
        cluster
    }
}

fn merge(base: &mut Value, change: Value) {
    match (base, change) {
        (Value::Object(base), Value::Object(changes)) => {
            for (key, change) in changes {
                merge(base.entry(key).or_insert(Value::Null), change);
            }
        }
        (base, change) => *base = change,
    }
}
