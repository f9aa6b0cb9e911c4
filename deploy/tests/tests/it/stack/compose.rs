//! `deploy/compose.yaml` as Compose reads it, and the real binary with the commands and variables there.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use longrun_testkit::{
    model::{ModelServer, Reply},
    receiver::{Answer, Receiver},
    services::{Minio, TestDatabase, shared_amqp_url, shared_redis_url, unique_namespace},
};
use reqwest::Url;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    daemon::{Daemon, free_port},
    finish, image, items, output_handle, program, read, read_yaml, said, succeed, text, until,
};
use crate::support::{in_repository, longrun};

/// A copy, so that a developer's own `.env` is neither read nor touched.
struct Project(TempDir);

impl Project {
    fn bare() -> Self {
        let folder = tempfile::tempdir().unwrap();
        for name in ["compose.yaml", "make-env"] {
            fs::copy(in_repository("deploy").join(name), folder.path().join(name)).unwrap();
        }
        Self(folder)
    }

    /// Returns `.env`.
    async fn make_env(&self) -> String {
        succeed(program("sh").arg(self.0.path().join("make-env"))).await;
        fs::read_to_string(self.0.path().join(".env")).unwrap()
    }

    fn config(&self) -> tokio::process::Command {
        let mut compose = program("docker-compose");
        compose.args(["--profile", "cli", "config", "--format", "json"]).current_dir(self.0.path());
        compose
    }

    /// The services, as they are after `make-env`. Paths are relative to `deploy/`.
    async fn services() -> Value {
        Self::whole().await["services"].take()
    }

    async fn whole() -> Value {
        let project = Self::bare();
        project.make_env().await;
        let config = succeed(project.config().arg("--no-path-resolution")).await;
        serde_json::from_str(&config).unwrap()
    }
}

/// The file of the repository that a service has at this path.
#[track_caller]
fn mounted(service: &Value, target: &str) -> String {
    let mount = items(&service["volumes"]).iter().find(|mount| mount["target"] == target);
    format!("deploy/{}", text(&mount.unwrap_or_else(|| panic!("nothing is mounted at {target}"))["source"]))
}

/// The value of a service's `--flag=value`.
fn flag<'a>(service: &'a Value, name: &str) -> &'a str {
    items(&service["command"])
        .iter()
        .find_map(|word| text(word).strip_prefix(name)?.strip_prefix('='))
        .unwrap()
}

#[tokio::test]
async fn there_is_no_default_password_and_those_that_were_made_are_kept() {
    let project = Project::bare();
    let refused = finish(&mut project.config()).await;
    assert!(!refused.status.success() && said(&refused).contains("run ./make-env"), "{}", said(&refused));

    let made = project.make_env().await;
    let mode = fs::metadata(project.0.path().join(".env")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    assert_eq!(project.make_env().await, made);
    let (kept, last) = made.trim_end().rsplit_once('\n').unwrap();
    fs::write(project.0.path().join(".env"), kept).unwrap();
    let name = last.split_inclusive('=').next().unwrap();
    assert!(project.make_env().await.starts_with(&format!("{kept}\n{name}")), "a missing one is added");
    let other = Project::bare().make_env().await;
    assert!(made.lines().all(|line| !other.contains(line)), "{made}\n{other}");
}

#[tokio::test]
async fn ports_are_on_loopback_images_are_pinned_and_mounted_files_exist() {
    for (name, service) in Project::services().await.as_object().unwrap() {
        assert!(service["network_mode"].is_null(), "{name}");
        for port in items(&service["ports"]) {
            assert_eq!(port["host_ip"], "127.0.0.1", "{name}");
        }
        let tag = text(&service["image"]).split_once(':').map(|(_, tag)| tag);
        assert!(tag.is_some_and(|tag| tag != "latest"), "{name} has no version");
        for mount in items(&service["volumes"]).iter().filter(|mount| mount["type"] == "bind") {
            assert!(in_repository(&mounted(service, text(&mount["target"]))).is_file(), "{name}: {mount}");
            assert_eq!(mount["read_only"], true, "{name}: {mount}");
        }
    }
}

#[tokio::test]
async fn nodes_are_given_the_names_and_logins_of_the_services_and_time_to_drain() {
    let services = Project::services().await;
    let node = &services["worker"]["environment"];
    let service_at = |variable: &str| {
        let url = Url::parse(text(&node[variable])).unwrap();
        let login = json!([url.username(), url.password()]);
        (
            &services[url.host_str().unwrap()]["environment"],
            login,
            url.path().trim_start_matches('/').to_owned(),
        )
    };
    let (postgres, login, database) = service_at("LONGRUN_DATABASE_URL");
    assert_eq!(login, json!([postgres["POSTGRES_USER"], postgres["POSTGRES_PASSWORD"]]));
    assert_eq!(postgres["POSTGRES_DB"], database);
    let (redis, login, _) = service_at("LONGRUN_REDIS_URL");
    assert_eq!(login[1], redis["REDISCLI_AUTH"]);
    assert_eq!(items(&services["redis"]["command"]).last(), Some(&login[1]));
    let (rabbitmq, login, _) = service_at("LONGRUN_AMQP_URL");
    assert_eq!(login, json!([rabbitmq["RABBITMQ_DEFAULT_USER"], rabbitmq["RABBITMQ_DEFAULT_PASS"]]));
    let (s3, ..) = service_at("AWS_ENDPOINT");
    for key in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        assert_eq!(text(&node[key]), text(&s3[key]));
    }
    assert_eq!(flag(&services["s3"], "-s3.ip.bind"), "0.0.0.0");

    let seconds = |duration: &Value| text(duration).trim_end_matches('s').parse::<u32>().unwrap();
    let config = read_yaml(&mounted(&services["worker"], text(&node["LONGRUN_CONFIG"])));
    assert!(seconds(&services["worker"]["stop_grace_period"]) > seconds(&config["worker"]["grace"]) + 8);
}

#[tokio::test]
async fn the_sandbox_has_no_credential_but_its_token_and_no_way_to_the_stores() {
    let project = Project::whole().await;
    let keys = |map: &Value| Vec::from_iter(BTreeSet::from_iter(map.as_object().unwrap().keys().cloned()));
    let (services, sandbox) = (&project["services"], &project["services"]["sandbox"]);
    let variables = ["LONGRUN_CONFIG", "LONGRUN_LISTEN", "LONGRUN_LOG_FORMAT", "LONGRUN_SANDBOX_TOKEN"];
    assert_eq!(keys(&sandbox["environment"]), variables);
    let port = text(&sandbox["environment"]["LONGRUN_LISTEN"]).rsplit(':').next().unwrap();
    assert_eq!(services["worker"]["environment"]["LONGRUN_SANDBOX_URL"], format!("http://sandbox:{port}"));

    assert_eq!(keys(&sandbox["networks"]), ["sandbox"]);
    assert_eq!(project["networks"]["sandbox"]["internal"], true);
    let mut neighbours = keys(services);
    neighbours.retain(|name| services[name]["networks"].get("sandbox").is_some());
    assert_eq!(neighbours, ["cli", "prometheus", "sandbox", "worker"]);
    // The rest of each file system is read-only.
    assert!(items(&sandbox["volumes"]).iter().any(|it| it["target"] == "/tmp"));
    assert!(text(&services["api"]["tmpfs"][0]).starts_with("/tmp:size="));
}

#[tokio::test]
async fn the_collector_prometheus_and_grafana_find_their_files_and_each_other() {
    let services = Project::services().await;
    let node = &services["worker"]["environment"];
    let is_service = |address: &Value| {
        services.get(text(address).trim_start_matches("http://").split(':').next().unwrap()).is_some()
    };
    let port = |address: &Value| text(address).rsplit(':').next().unwrap().parse::<u16>().unwrap();

    let collector = read_yaml(&mounted(&services["collector"], flag(&services["collector"], "--config")));
    let endpoint = &node["OTEL_EXPORTER_OTLP_ENDPOINT"];
    assert!(is_service(endpoint));
    assert_eq!(port(endpoint), port(&collector["receivers"]["otlp"]["protocols"]["http"]["endpoint"]));
    for (kind, names) in collector["service"]["pipelines"]["traces"].as_object().unwrap() {
        assert!(items(names).iter().all(|name| collector[kind].get(text(name)).is_some()), "{names}");
    }
    assert!(collector["exporters"].as_object().unwrap().values().all(|it| is_service(&it["endpoint"])));

    let file = Path::new(flag(&services["prometheus"], "--config.file"));
    let prometheus = read_yaml(&mounted(&services["prometheus"], file.to_str().unwrap()));
    let rules = file.with_file_name(text(&prometheus["rule_files"][0]));
    assert_eq!(read(&mounted(&services["prometheus"], rules.to_str().unwrap())), read("deploy/alerts.yaml"));
    let discovery = &prometheus["scrape_configs"][0]["dns_sd_configs"][0];
    let listeners = services.as_object().unwrap().iter().filter_map(|(name, service)| {
        Some((name.as_str(), u64::from(port(service["environment"].get("LONGRUN_LISTEN")?))))
    });
    let scraped =
        items(&discovery["names"]).iter().map(|name| (text(name), discovery["port"].as_u64().unwrap()));
    assert_eq!(BTreeMap::from_iter(scraped), BTreeMap::from_iter(listeners));

    let grafana = &services["grafana"];
    let provisioned =
        |kind| read_yaml(&mounted(grafana, &format!("/etc/grafana/provisioning/{kind}/longrun.yaml")));
    let source = &provisioned("datasources")["datasources"][0];
    assert!(is_service(&source["url"]));
    assert_eq!(source["jsonData"]["timeInterval"], prometheus["global"]["scrape_interval"]);
    let dashboard =
        format!("{}/longrun.json", text(&provisioned("dashboards")["providers"][0]["options"]["path"]));
    assert_eq!(read(&mounted(grafana, &dashboard)), read("deploy/grafana/longrun.json"));
    assert_eq!(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"], dashboard);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_binary_finishes_a_run_with_the_commands_variables_and_config_of_each_service() {
    let (services, database, minio) =
        tokio::join!(Project::services(), TestDatabase::create(), Minio::start());
    let (minio, folder) = (minio.unwrap(), tempfile::tempdir().unwrap());
    let collector = Receiver::start(|_, _| Answer::Status(200)).await;
    let large = "large ".repeat(5000);
    let echo = Reply::calls("echo", json!({"text": large}));
    let command = Reply::calls("bash", json!({"command": "python3 -c 'print(6 * 7)' | tee answer"}));
    let model = ModelServer::sequence([echo, command, Reply::says("Done.")]).await;
    let ports = BTreeMap::from(["api", "worker", "scheduler", "sandbox"].map(|role| (role, free_port())));

    let config = read(&mounted(&services["api"], text(&services["api"]["environment"]["LONGRUN_CONFIG"])));
    let own = format!("{config}\nbus: {{ namespace: {} }}\n", unique_namespace());
    fs::write(folder.path().join("longrun.yaml"), own).unwrap();
    let agent = json!({"name": "scribe", "model": "openai/scripted", "tools": ["echo", "bash"], "plugins": {"large_output": true}});
    fs::write(folder.path().join("scribe.json"), agent.to_string()).unwrap();
    // Only what leads to another container or a mount is replaced, and only where Compose sets it.
    let mut replaced = BTreeMap::from([
        ("LONGRUN_CONFIG", "longrun.yaml".to_owned()),
        ("LONGRUN_DATA_DIR", "data".to_owned()),
        ("LONGRUN_DATABASE_URL", database.url()),
        ("LONGRUN_REDIS_URL", shared_redis_url()),
        ("LONGRUN_AMQP_URL", shared_amqp_url()),
        ("LONGRUN_SANDBOX_URL", format!("http://{}", ports["sandbox"].0)),
        ("OPENAI_BASE_URL", model.base_url()),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", collector.address())),
    ]);
    let login = ["AWS_ENDPOINT", "AWS_SECRET_ACCESS_KEY"];
    replaced.extend(minio.variables().into_iter().filter(|(name, _)| login.contains(name)));
    let container = |service: &str, listen: &str| {
        let mut command = Command::new(longrun().canonicalize().unwrap());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(folder.path());
        let own = services[service]["environment"].as_object().unwrap().iter();
        for (name, value) in
            image::variables().into_iter().chain(own.map(|(name, it)| (name.clone(), text(it).into())))
        {
            let value = replaced.get(name.as_str()).unwrap_or(&value);
            command.env(&name, if name == "LONGRUN_LISTEN" { listen } else { value });
        }
        command
    };
    let cli = async |arguments: &[&str]| {
        succeed(
            tokio::process::Command::from(container("cli", "127.0.0.1:0")).args(arguments).kill_on_drop(true),
        )
        .await
    };

    let token = cli(&["keys", "create", "--role", "operator"]).await;
    let mut nodes = Vec::from_iter(ports.iter().map(|(role, (address, _))| {
        let mut command = container(role, &address.to_string());
        Daemon::spawn(command.args(items(&services[role]["command"]).iter().map(text)))
    }));
    for node in &mut nodes {
        node.logs(r#""message":"ready""#).await;
    }
    cli(&Vec::from_iter(items(&services["cli"]["command"]).iter().map(text))).await;

    let mut client = program(longrun().canonicalize().unwrap());
    client.env("LONGRUN_SERVER", format!("http://{}", ports["api"].0)).env("LONGRUN_TOKEN", token);
    client
        .args(["run", "scribe.json", "Say it.", "--secret", "pin=LONGRUN_TOKEN"])
        .current_dir(folder.path());
    assert_eq!(succeed(&mut client).await, "Done.");
    let handle = output_handle(model.request(1).await.last_result());
    assert_eq!(cli(&["threads", "output", &handle]).await, large.trim_end());
    assert!(model.request(2).await.last_result().contains("42"));
    until("a trace", async || collector.posts().iter().any(|post| post.path == "/v1/traces")).await;
    assert!(!folder.path().join("data").exists(), "a container's file system is read-only");
}
