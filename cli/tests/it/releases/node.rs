//! A Longrun whose database and files can be saved to a folder while it runs, and restored from one.

use std::{fs, path::Path, process::Command, time::Duration};

use longrun::{
    Client, Config, Longrun, async_trait,
    tool::{Invocation, Tool, ToolError, ToolOutput, ToolSpec},
};
use longrun_testkit::{
    model::ModelServer,
    receiver::{Receiver, SECRET},
    services::TestDatabase,
};
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use tempfile::TempDir;
use tokio::sync::watch;

use crate::api::support::*;

#[derive(Clone, Copy)]
pub enum Database {
    Sqlite,
    Postgres,
}

impl Database {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
        }
    }
}

pub struct Node {
    pub longrun: Longrun,
    pub client: Client,
    /// The key and the arguments of each call to `pay`.
    pub payments: watch::Receiver<Vec<Value>>,
    postgres: Option<TestDatabase>,
    home: TempDir,
    _outside: (ModelServer, Receiver),
}

struct Pay {
    spec: ToolSpec,
    payments: watch::Sender<Vec<Value>>,
    /// It never answers for this order.
    stuck: Option<u64>,
}

#[async_trait]
impl Tool for Pay {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(3600)
    }

    async fn call(&self, call: Invocation) -> Result<ToolOutput, ToolError> {
        self.payments.send_modify(|all| all.push(json!({ "key": call.key, "arguments": call.arguments })));
        if call.arguments["order"].as_u64() == self.stuck {
            std::future::pending::<()>().await;
        }
        Ok(ToolOutput::text(format!("paid {}", call.arguments["order"])))
    }
}

impl Node {
    pub async fn empty(database: Database, stuck: u64) -> Self {
        let postgres = match database {
            Database::Sqlite => None,
            Database::Postgres => Some(TestDatabase::create().await),
        };
        Self::open(TempDir::new().unwrap(), postgres, Some(stuck)).await
    }

    pub async fn restore(database: Database, folder: &Path) -> Self {
        let home = TempDir::new().unwrap();
        copy(folder, home.path());
        let Database::Postgres = database else { return Self::open(home, None, None).await };
        let postgres = TestDatabase::create().await;
        let dump = AssertSqlSafe(fs::read_to_string(folder.join("dump.sql")).unwrap());
        sqlx::raw_sql(dump)
            .execute(&mut PgConnection::connect(&postgres.url()).await.unwrap())
            .await
            .unwrap();
        Self::open(home, Some(postgres), None).await
    }

    async fn open(home: TempDir, postgres: Option<TestDatabase>, stuck: Option<u64>) -> Self {
        let (model, receiver) = (ModelServer::start(obey).await, Receiver::willing().await);
        let config = json!({
            "database_url": postgres.as_ref().map(TestDatabase::url),
            "blob_url": format!("file://{}/objects", home.path().display()),
            "secret_key": "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
            "providers": { "local": { "kind": "openai", "base_url": model.base_url() } },
            "models": { "local/m": { "price": { "input": 1, "output": 2 } } },
            "worker": { "slots": 1, "lease": "3s", "grace": "1ms" },
            "deliveries": { "webhooks": { "ledger": { "url": receiver.url(), "secret": SECRET } } },
        });
        let (sender, payments) = watch::channel(Vec::new());
        let properties = json!({ "order": { "type": "integer" }, "token": { "type": "string" } });
        let spec =
            ToolSpec::new("pay", "Pays for an order.", json!({ "type": "object", "properties": properties }));
        let builder = Longrun::builder().config(Config::parse(&config.to_string()).unwrap());
        let builder = builder.data_dir(home.path()).tool(Pay { spec, payments: sender, stuck });
        let longrun = builder.open().await.unwrap();
        Self { client: longrun.client(), longrun, payments, postgres, home, _outside: (model, receiver) }
    }

    /// What a crash at this moment would leave.
    pub async fn save(&self, folder: &Path) {
        copy(&self.home.path().join("objects"), &folder.join("objects"));
        let Some(postgres) = &self.postgres else {
            let url = format!("sqlite:{}/longrun.db", self.home.path().display());
            let vacuum = sqlx::query("VACUUM INTO ?").bind(folder.join("longrun.db").display().to_string());
            vacuum.execute(&mut SqliteConnection::connect(&url).await.unwrap()).await.unwrap();
            return;
        };
        let dump =
            Command::new("pg_dump").args(["--no-owner", "--inserts", &postgres.url()]).output().unwrap();
        assert!(dump.status.success(), "{dump:?}");
        // Without the commands that only psql knows.
        let dump = String::from_utf8(dump.stdout).unwrap();
        let is_sql = |line: &&str| !line.starts_with("\\restrict") && !line.starts_with("\\unrestrict");
        fs::write(folder.join("dump.sql"), String::from_iter(dump.split_inclusive('\n').filter(is_sql)))
            .unwrap();
    }
}

fn copy(from: &Path, to: &Path) {
    for entry in walkdir::WalkDir::new(from).into_iter().map(Result::unwrap) {
        let target = to.join(entry.path().strip_prefix(from).unwrap());
        if entry.file_type().is_file() {
            fs::create_dir_all(target.parent().unwrap()).unwrap();
            fs::write(target, fs::read(entry.path()).unwrap()).unwrap();
        }
    }
}
