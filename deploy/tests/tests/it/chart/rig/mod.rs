//! What the chart's tests stand on. The API server is real, but there is no container engine, so a [`Release`]
//! plays the controllers and a [`Machine`] the kubelet, which runs each container as a process.

mod container;
mod kubernetes;
mod machine;
mod process;
mod production;
mod release;
mod render;

use std::time::{Duration, Instant};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

pub use self::{
    container::expand,
    kubernetes::Namespace,
    machine::Machine,
    process::{program, run},
    production::Production,
    release::Release,
    render::{Objects, refusal, render},
};

/// Generous, for a machine that is busy building.
const PATIENCE: Duration = Duration::from_secs(120);

/// What a shell, YAML, Helm or Kubernetes would take for something else.
pub const AWKWARD: &str =
    "it's \"so\": #1 {{ .Release.Name }} <no value> $(LONGRUN_CONFIG) $$ `id` \\n é🙂\n---\n  no\n\n";

/// The items of a list, which may have been left out.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

pub fn component(object: &Value) -> &str {
    text(&object["metadata"]["labels"]["app.kubernetes.io/component"])
}

/// Whether an object has all these labels.
pub fn selects(labels: &Value, object: &Value) -> bool {
    labels.as_object().unwrap().iter().all(|(name, value)| object["metadata"]["labels"][name] == *value)
}

pub fn merged(mut under: Value, over: &Value) -> Value {
    let (Some(entries), true) = (over.as_object(), under.is_object()) else { return over.clone() };
    for (key, value) in entries {
        under[key] = merged(under[key].take(), value);
    }
    under
}

#[track_caller]
pub fn assert_says(said: &str, wanted: &str) {
    assert!(said.contains(wanted), "{wanted:?} is not in:\n{said}");
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < PATIENCE, "waited {PATIENCE:?} in vain for {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// As cert-manager fills a Secret, but for the address that a Service has here.
pub fn certificate() -> Value {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "An authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let signed = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
    json!({"tls.crt": signed.pem(), "tls.key": key.serialize_pem(), "ca.crt": authority.pem()})
}

pub fn everything() -> Value {
    serde_saphyr::from_str(include_str!("../everything.yaml")).unwrap()
}
