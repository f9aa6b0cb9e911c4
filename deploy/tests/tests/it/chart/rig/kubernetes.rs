//! One kube-apiserver with its etcd for all tests, and a namespace for each.

use std::{
    fs,
    path::PathBuf,
    process::{Child, Command},
    time::Duration,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use longrun_testkit::services::unique_namespace;
use reqwest::{Certificate, Client, Method};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{
    items,
    process::{Port, Process, at_exit, program, run},
    text, until,
};

/// Never dropped. Its watchdogs end it with this process.
static CONTROL_PLANE: OnceCell<ControlPlane> = OnceCell::const_new();

struct ControlPlane {
    folder: PathBuf,
    url: String,
    token: String,
    _owned: ([Process; 2], [Port; 3], Child),
}

impl ControlPlane {
    async fn start() -> Self {
        let folder = tempfile::Builder::new().prefix("longrun-kubernetes-").tempdir().unwrap().keep();
        // The pause lets the servers end first.
        let sweeper = at_exit(r#"sleep 1; rm -rf "$0""#, &folder);
        let ports = [Port::free(), Port::free(), Port::free()];
        let [clients, peers, address] = ports.each_ref().map(|port| port.address);
        let (url, token, key) =
            (format!("https://{address}"), unique_namespace(), rcgen::KeyPair::generate().unwrap());
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": "apiserver.crt"}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        fs::write(folder.join("kubeconfig"), kubeconfig.to_string()).unwrap();
        fs::write(folder.join("tokens"), format!("{token},admin,1,system:masters\n")).unwrap();
        fs::write(folder.join("accounts.key"), key.serialize_pem()).unwrap();
        fs::write(folder.join("accounts.pub"), key.public_key_pem()).unwrap();

        let mut etcd = program("etcd");
        etcd.current_dir(&folder).args([
            format!("--listen-client-urls=http://{clients}"),
            format!("--advertise-client-urls=http://{clients}"),
            format!("--listen-peer-urls=http://{peers}"),
            format!("--initial-advertise-peer-urls=http://{peers}"),
            format!("--initial-cluster=default=http://{peers}"),
        ]);
        let mut server = program("kube-apiserver");
        server.current_dir(&folder).arg(format!("--etcd-servers=http://{clients}"));
        server.arg(format!("--secure-port={}", address.port())).args([
            "--allow-privileged",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--cert-dir=.",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--service-account-issuer=longrun-tests",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
        ]);
        let mut servers = [etcd, server].map(|command| Process::spawn(command, &folder));
        until("the API server", async || {
            servers.iter_mut().for_each(Process::assert_runs);
            let Some(client) = client(&folder) else { return false };
            let answer = client.get(format!("{url}/readyz")).bearer_auth(&token).send().await;
            answer.is_ok_and(|answer| answer.status().is_success())
        })
        .await;
        Self { folder, url, token, _owned: (servers, ports, sweeper) }
    }
}

/// `None` until the server has written its certificate.
fn client(folder: &std::path::Path) -> Option<Client> {
    let trusted = Certificate::from_pem_bundle(&fs::read(folder.join("apiserver.crt")).ok()?).ok()?;
    Client::builder().no_proxy().tls_certs_only(trusted).timeout(Duration::from_secs(60)).build().ok()
}

/// At first it enforces the restricted Pod Security level.
pub struct Namespace {
    pub name: String,
    plane: &'static ControlPlane,
    client: Client,
}

impl Namespace {
    pub async fn create() -> Self {
        let plane = CONTROL_PLANE.get_or_init(ControlPlane::start).await;
        let this = Self {
            name: unique_namespace().replace('_', "-"),
            plane,
            client: client(&plane.folder).unwrap(),
        };
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let namespace = json!({"metadata": {"name": this.name, "labels": labels}});
        this.call(Method::POST, "api/v1/namespaces", Some(&namespace)).await.unwrap();
        // A controller would make it.
        this.add("serviceaccounts", &json!({"metadata": {"name": "default"}})).await.unwrap();
        this
    }

    /// `helm` or `kubectl`, with none of the developer's settings.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = program(name);
        command.env("HOME", &self.plane.folder).env("KUBECONFIG", self.plane.folder.join("kubeconfig"));
        command.args(["--namespace", &self.name]);
        command
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        let mut kubectl = self.tool("kubectl");
        kubectl.args(arguments);
        run(kubectl).await.unwrap()
    }

    pub async fn add(&self, resource: &str, object: &Value) -> Result<Value, String> {
        self.call(Method::POST, &self.path(resource), Some(object)).await
    }

    pub async fn add_secret(&self, name: &str, entries: Value) {
        self.add("secrets", &json!({"metadata": {"name": name}, "stringData": entries})).await.unwrap();
    }

    /// It is the cluster's, so each test needs a name of its own.
    pub async fn add_runtime_class(&self, name: &str) {
        let class = json!({"metadata": {"name": name}, "handler": name});
        self.call(Method::POST, "apis/node.k8s.io/v1/runtimeclasses", Some(&class)).await.unwrap();
    }

    /// Sets its Pod Security level.
    pub async fn enforce(&self, level: &str) {
        let patch = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}});
        self.call(Method::PATCH, &format!("api/v1/namespaces/{}", self.name), Some(&patch)).await.unwrap();
    }

    pub async fn get(&self, resource: &str, name: &str) -> Value {
        self.call(Method::GET, &format!("{}/{name}", self.path(resource)), None).await.unwrap()
    }

    pub async fn list(&self, resource: &str) -> Vec<Value> {
        items(&self.call(Method::GET, &self.path(resource), None).await.unwrap()["items"]).to_vec()
    }

    pub async fn secret(&self, name: &str, key: &str) -> String {
        let secret = self.get("secrets", name).await;
        let encoded =
            secret["data"][key].as_str().unwrap_or_else(|| panic!("the Secret {name} has no {key}"));
        String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
    }

    pub async fn set_status(&self, resource: &str, object: &Value, status: Value) {
        let path = format!("{}/{}/status", self.path(resource), text(&object["metadata"]["name"]));
        self.call(Method::PATCH, &path, Some(&json!({"status": status}))).await.unwrap();
    }

    fn path(&self, resource: &str) -> String {
        let group = match resource {
            "deployments" | "statefulsets" => "apis/apps/v1",
            "jobs" => "apis/batch/v1",
            _ => "api/v1",
        };
        format!("{group}/namespaces/{}/{resource}", self.name)
    }

    async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, String> {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request =
            self.client.request(method, format!("{}/{path}?fieldValidation=Strict", self.plane.url));
        let request = request.bearer_auth(&self.plane.token).header("content-type", kind);
        let answer = request.body(body.map(Value::to_string).unwrap_or_default()).send().await.unwrap();
        let (status, answer) = (answer.status(), answer.json::<Value>().await.unwrap());
        if status.is_success() { Ok(answer) } else { Err(text(&answer["message"]).to_owned()) }
    }
}
