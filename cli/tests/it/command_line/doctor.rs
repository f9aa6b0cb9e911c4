use std::collections::BTreeMap;

use longrun_testkit::{
    proxy::Proxy,
    receiver::{Answer, Receiver},
    services::{Minio, Postgres, TestDatabase, shared_amqp_url, shared_redis_url},
    slack::{self, Slack},
    tools::{ScriptedTool, ScriptedTools},
};
use serde_json::json;
use sqlx::{Connection, Executor, PgConnection};

use super::home::Home;

/// Each check by its name, as `status: detail: remedy`.
async fn examine(home: &Home, exit: i32) -> BTreeMap<String, String> {
    let report = home.run(&["doctor", "--json"]).await.exits(exit);
    assert!(!format!("{report:?}").contains("hunter2"), "{report:?}");
    let line = |check: &serde_json::Value| {
        let [name, status, detail, remedy] =
            ["name", "status", "detail", "remedy"].map(|key| check[key].as_str().unwrap());
        (name.to_owned(), format!("{status}: {detail}: {remedy}"))
    };
    report.json()["checks"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn assert_fails(checks: &BTreeMap<String, String>, name: &str, remedy: &str) {
    assert!(checks[name].starts_with("fail") && checks[name].contains(remedy), "{name}: {}", checks[name]);
}

fn with_wrong_password(url: &str) -> String {
    let mut url = url::Url::parse(url).unwrap();
    url.set_username("longrun").and(url.set_password(Some("hunter2"))).unwrap();
    url.into()
}

#[tokio::test]
async fn every_part_of_a_cluster_is_tried_and_each_failure_has_its_remedy() {
    let (database, minio) = (Postgres::start_durable().await.unwrap(), Minio::start().await.unwrap());
    let (home, model) = Home::with_parrot().await;
    let bank = ScriptedTools::start([ScriptedTool::replying("refund", "done")]).await;
    home.write(
        "longrun.yaml",
        json!({ "mcp": { "bank": { "url": bank.url(), "connect_timeout": "2s" } } }).to_string(),
    );
    let services = [
        ("database", "LONGRUN_DATABASE_URL", database.url()),
        ("redis", "LONGRUN_REDIS_URL", shared_redis_url()),
        ("rabbitmq", "LONGRUN_AMQP_URL", shared_amqp_url()),
    ];
    let home = minio.variables().iter().fold(home, |home, (name, value)| home.with(name, value));
    let home = services.iter().fold(home, |home, (_, variable, url)| home.with(variable, url));
    let home = home.with("LONGRUN_BLOB_URL", &format!("s3://{}", Minio::BUCKET));

    let checks = examine(&home, 0).await;
    assert!(checks.keys().eq([
        "database",
        "mcp bank",
        "object store",
        "provider openai",
        "rabbitmq",
        "redis",
        "sandbox default"
    ]));
    assert!(checks.values().all(|check| check.starts_with("ok")), "{checks:#?}");
    assert!(examine(&home, 0).await["database"].contains("no schema yet") && model.requests().is_empty());

    let unwelcome = Receiver::start(|_, _| Answer::Status(401)).await;
    let wrong = services
        .iter()
        .fold(home.clone(), |home, (_, variable, url)| home.with(variable, &with_wrong_password(url)));
    let wrong = wrong.with("AWS_SECRET_ACCESS_KEY", "hunter2").with("OPENAI_API_KEY", "hunter2");
    let checks = examine(&wrong.with("OPENAI_BASE_URL", &unwelcome.url()), 1).await;
    services.iter().for_each(|(name, ..)| assert_fails(&checks, name, "the password"));
    assert_fails(&checks, "object store", "AWS_SECRET_ACCESS_KEY");
    assert_fails(&checks, "provider openai", "OPENAI_API_KEY");

    let (mut down, mut links) = (home.clone(), Vec::new());
    for (_, variable, url) in services.iter().chain([&("", "OPENAI_BASE_URL", model.base_url())]) {
        let (link, url) = Proxy::for_url(url).await.unwrap();
        link.refuse();
        down = down.with(variable, &url);
        links.push(link);
    }
    bank.stop().await;
    let checks = examine(&down, 1).await;
    services.iter().for_each(|(name, ..)| assert_fails(&checks, name, "is running"));
    assert_fails(&checks, "provider openai", "base URL");
    assert_fails(&checks, "mcp bank", "`mcp.bank`");
}

#[tokio::test]
async fn a_channels_secrets_are_read_and_its_token_is_tried() {
    let (home, slack) = (Home::new(), Slack::willing().await);
    let channel = |secret: serde_json::Value, token: &str| json!({ "kind": "slack", "agent": "a", "allow": ["*"], "secret": secret, "token": token, "base_url": slack.base_url() });
    let channels = json!({
        "good": channel(json!("s"), slack::TOKEN),
        "revoked": channel(json!("s"), "hunter2"),
        "unset": channel(json!({ "env": "NO_SUCH_SECRET" }), slack::TOKEN),
    });
    home.write("longrun.yaml", json!({ "channels": channels }).to_string());
    let checks = examine(&home, 1).await;
    assert!(checks["channel good"].starts_with("ok"), "{checks:#?}");
    assert_fails(&checks, "channel revoked", "invalid_auth");
    assert_fails(&checks, "channel unset", "NO_SUCH_SECRET");
}

#[tokio::test]
async fn on_a_laptop_nothing_is_missed_but_a_provider_and_nothing_is_created() {
    let home = Home::new();
    home.run(&["doctor"]).await.exits(0).prints("warn  provider").prints("To mend it: set OPENAI_API_KEY");
    assert!(!home.path().join(".longrun").exists());
    home.write("file", "");
    let wrong =
        home.with("LONGRUN_DATA_DIR", "file/data").with("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4317");
    let checks = examine(&wrong, 1).await;
    assert_fails(&checks, "database", "LONGRUN_DATA_DIR");
    assert_fails(&checks, "telemetry", "http://");
    home.run(&["migrate"]).await.exits(0);
    home.run(&["doctor"]).await.exits(0).prints("SQLite, schema 1");
}

#[tokio::test]
async fn a_node_runs_on_the_next_releases_schema_and_refuses_one_that_it_cannot_use() {
    let database = TestDatabase::create().await;
    let (home, _model) = Home::with_parrot().await;
    let home = home.with("LONGRUN_DATABASE_URL", &database.url());
    home.run(&["migrate"]).await.exits(0);
    assert!(examine(&home, 0).await["database"].contains("turn fsync"), "the shared Postgres has it off");
    let (_server, remote) = home.serve("serve").await;
    assert_eq!(remote.run(&["run", "a.yaml", "before"]).await.line(), "re: before");

    // What a migration may do, under the feet of a node that has prepared its statements.
    let next = "
        DO $$ DECLARE name text; BEGIN
            FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' LOOP
                EXECUTE format('ALTER TABLE %I ADD COLUMN novelty bigint', name);
                COMMIT;
            END LOOP;
        END $$";
    let mut connection = PgConnection::connect(&database.url()).await.unwrap();
    remote.run(&["pause", "--tool", "unused"]).await.exits(0);
    connection.execute(next).await.unwrap();
    connection.execute("INSERT INTO migrations (version, needs) VALUES (2, 1)").await.unwrap();
    remote.run(&["pause", "--tool", "unused"]).await.exits(0);
    assert_eq!(remote.run(&["run", "a.yaml", "during"]).await.line(), "re: during");
    assert_eq!(home.run(&["run", "a.yaml", "after"]).await.line(), "re: after");

    connection.execute("INSERT INTO migrations (version, needs) VALUES (3, 2)").await.unwrap();
    home.run(&["worker"]).await.exits(2).says("schema");
    assert_fails(&examine(&home, 1).await, "database", "the release that migrated it");
}
