//! What the API server makes of the chart, where the restricted level is enforced. No container runs here.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use super::rig::{Namespace, Release, assert_says, component, everything, items, merged, text};

/// The kinds of other projects, without their schemas.
async fn define_custom_kinds(namespace: &Namespace) {
    let kinds = [
        ("gateway.networking.k8s.io", "v1", "GRPCRoute"),
        ("gateway.networking.k8s.io", "v1", "HTTPRoute"),
        ("keda.sh", "v1alpha1", "ScaledObject"),
        ("monitoring.coreos.com", "v1", "ServiceMonitor"),
    ];
    let definitions = kinds.map(|(group, version, kind)| {
        let plural = format!("{}s", kind.to_lowercase());
        let anything = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": anything}],
            },
        })
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), json!({"apiVersion": "v1", "kind": "List", "items": definitions}).to_string())
        .unwrap();
    namespace.kubectl(&["create", "--filename", file.path().to_str().unwrap()]).await;
    namespace.kubectl(&["wait", "--for=condition=Established", "--timeout=60s", "crd", "--all"]).await;
}

async fn names(namespace: &Namespace, kinds: &str) -> BTreeSet<String> {
    let listed = namespace.kubectl(&["get", kinds, "--output=json"]).await;
    let name = |it: &Value| format!("{} {}", text(&it["kind"]), text(&it["metadata"]["name"]));
    items(&serde_json::from_str::<Value>(&listed).unwrap()["items"]).iter().map(name).collect()
}

async fn image(namespace: &Namespace) -> Value {
    namespace.get("deployments", "longrun-api").await["spec"]["template"]["spec"]["containers"][0]["image"]
        .take()
}

#[tokio::test]
async fn production_with_every_optional_object_is_installed_upgraded_and_rolled_back() {
    const OPTIONAL: &str = "ingress,grpcroute,httproute,servicemonitor,hpa,scaledobject,networkpolicy";
    let mut release = Release::new(None).await;
    define_custom_kinds(&release.namespace).await;
    release.namespace.add_runtime_class("gvisor").await;
    let nodes = ["api", "sandbox", "scheduler", "worker-batch", "worker-default"];

    assert_eq!(
        release.install(&everything()).await.unwrap(),
        [&["migrate"], &nodes[..], &["apply"]].concat()
    );
    assert_eq!(release.test().await.unwrap(), ["test-api", "test-pool-batch", "test-pool-default"]);
    let installed = names(&release.namespace, OPTIONAL).await;
    let wanted = [
        "GRPCRoute longrun-api",
        "HTTPRoute longrun-api",
        "HorizontalPodAutoscaler longrun-api",
        "HorizontalPodAutoscaler longrun-worker-default",
        "Ingress longrun-api",
        "NetworkPolicy longrun",
        "NetworkPolicy longrun-api",
        "NetworkPolicy longrun-sandbox",
        "NetworkPolicy longrun-scheduler",
        "NetworkPolicy longrun-worker-batch",
        "NetworkPolicy longrun-worker-default",
        "ScaledObject longrun-worker-batch",
        "ServiceMonitor longrun",
    ];
    assert_eq!(Vec::from_iter(&installed), wanted);

    let plain = json!({"image": {"tag": "2"}, "postgres": everything()["postgres"], "networkPolicy": {"enabled": false}});
    assert_eq!(release.upgrade(&plain).await.unwrap(), ["migrate", "api", "scheduler", "worker-default"]);
    assert_eq!(image(&release.namespace).await, "longrun:2");
    assert_eq!(names(&release.namespace, OPTIONAL).await, BTreeSet::new());
    for deployment in release.namespace.list("deployments").await {
        assert_eq!(deployment["spec"]["replicas"], 2, "{}", component(&deployment));
    }

    assert_eq!(release.roll_back(1).await.unwrap(), ["api", "scheduler", "worker-default", "apply"]);
    assert_eq!(image(&release.namespace).await, "registry.example.com/longrun:1");
    assert_eq!(names(&release.namespace, OPTIONAL).await, installed);
}

#[tokio::test]
async fn a_trial_keeps_its_services_and_passwords_through_an_upgrade_and_a_rollback() {
    let mut release = Release::new(None).await;
    let (trial, nodes) = (json!({"trial": {"enabled": true}}), ["api", "scheduler", "worker-default"]);
    let services = ["postgres", "rabbitmq", "redis", "s3"];
    assert_eq!(release.install(&trial).await.unwrap(), [&services[..], &nodes].concat());
    assert_eq!(release.test().await.unwrap(), ["test-api", "test-pool-default"]);
    let passwords = release.namespace.get("secrets", "longrun-trial").await["data"].take();

    assert_eq!(release.upgrade(&merged(trial, &json!({"image": {"tag": "2"}}))).await.unwrap(), nodes);
    assert_eq!(release.namespace.get("secrets", "longrun-trial").await["data"], passwords);
    assert_eq!(release.roll_back(1).await.unwrap(), nodes);
    assert_eq!(release.namespace.get("secrets", "longrun-trial").await["data"], passwords);

    release.uninstall().await.unwrap();
    assert_eq!(
        names(&release.namespace, "statefulset,deployment,service,secret,configmap").await,
        BTreeSet::new()
    );
    // A controller would finish their deletion.
    let volumes = release.namespace.list("persistentvolumeclaims").await;
    assert!(volumes.iter().all(|claim| claim["metadata"]["deletionTimestamp"].is_string()), "{volumes:?}");
}

#[tokio::test]
async fn a_pod_that_runs_as_root_is_refused() {
    let mut release = Release::new(None).await;
    let values = json!({"postgres": {"urlSecret": {"name": "database"}}, "pod": {"securityContext": {"runAsUser": 0}}});
    release.install(&values).await.unwrap_err();
    assert_says(release.log("migrate"), r#"violates PodSecurity "restricted:latest": runAsUser=0"#);
    assert_eq!(release.namespace.list("pods").await, [] as [Value; 0]);
}
