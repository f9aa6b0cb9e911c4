//! Bad values are refused with their cause, and awkward ones stay text.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::rig::{AWKWARD, assert_says, expand, items, merged, refusal, render, text};

fn production(values: &Value) -> Value {
    merged(json!({"postgres": {"urlSecret": {"name": "database"}}}), values)
}

/// Each case is YAML, and what must be said of it. Problems are reported together, so one call takes them all.
async fn assert_refused(cases: &[(&str, &str)]) {
    let parsed = cases.iter().map(|(yaml, _)| serde_saphyr::from_str::<Value>(yaml).unwrap());
    let said = refusal(&parsed.fold(production(&json!({})), |all, one| merged(all, &one))).await;
    cases.iter().for_each(|(_, wanted)| assert_says(&said, wanted));
}

#[tokio::test]
async fn without_values_it_says_what_to_set() {
    assert_says(
        &refusal(&json!({})).await,
        "set postgres.urlSecret.name to a Secret with its URL, or trial.enabled=true",
    );
}

#[tokio::test]
async fn the_schema_names_the_key_that_is_wrong() {
    assert_refused(&[
        ("replicaCount: 3", "additional properties 'replicaCount' not allowed"),
        ("postgres: { url: 'postgres://db' }", "'/postgres': additional properties 'url' not allowed"),
        ("redis: { urlSecret: { name: 'redis://cache' } }", "'/redis/urlSecret/name'"),
        ("trial: { enabled: 'false' }", "'/trial/enabled': got string, want boolean"),
        ("api: { replicas: two }", "'/api/replicas': got string, want integer"),
        ("api: { autoscaling: { by: queue } }", "'/api/autoscaling/by': value must be one of 'none', 'cpu'"),
        ("api: { service: { port: 70000 } }", "'/api/service/port': maximum"),
        ("scheduler: { maxUnavailable: half }", "'/scheduler/maxUnavailable'"),
        ("workers: { default: { slots: 0 } }", "'/workers/default/slots': minimum: got 0, want 1"),
        (
            "workers: { default: { graceSeconds: 25s } }",
            "'/workers/default/graceSeconds': got string, want integer",
        ),
        ("workers: { Big_Pool: {} }", "invalid propertyName 'Big_Pool'"),
        ("agents: { '../teller': {} }", "invalid propertyName '../teller'"),
        ("agents: { teller: { tenant: 'a b' } }", "'/agents/teller/tenant'"),
        ("image: { tag: 1.10 }", "'/image/tag': got number, want string"),
        ("s3: { url: bucket }", "'/s3/url': 'bucket' does not match pattern '^(s3://"),
        ("otel: { sampleRatio: 2 }", "'/otel/sampleRatio': maximum"),
        ("otel: { endpoint: 'collector:4317' }", "'/otel/endpoint'"),
        ("pod: { env: [{ name: A, value: 1 }] }", "'/pod/env/0/value': got number, want string"),
        ("sandbox: { security: none }", "'/sandbox/security': value must be one of 'userNamespace'"),
        ("sandbox: { tmpSize: 10GB }", "'/sandbox/tmpSize'"),
        ("networkPolicy: { apiFrom: [{}] }", "'/networkPolicy/apiFrom/0'"),
    ])
    .await;
}

#[tokio::test]
async fn what_is_the_charts_to_set_is_refused_with_the_value_to_use() {
    assert_refused(&[
        ("config: { database_url: x }", "config.database_url is the chart's to set; use postgres.urlSecret"),
        ("config: { token: x }", "config.token is for clients"),
        (
            "config: { worker: { grace: 60s } }",
            "config.worker.grace is the chart's to set; use workers.NAME.graceSeconds",
        ),
        ("config: { tls: { cert_file: a } }", "the certificate comes from api.tlsSecret"),
        ("workers: { a: { config: { listen: x } } }", "workers.a.config.listen is the chart's to set"),
        (
            "workers: { a: { config: { oidc: {} } } }",
            "workers.a.config.oidc concerns only the API; use config.oidc",
        ),
        (
            "pod: { env: [{ name: LONGRUN_LISTEN, value: x }] }",
            "may not have LONGRUN_LISTEN; use api.service.port",
        ),
        ("jobs: { pod: { env: [{ name: LONGRUN_SERVER, value: x }] } }", "LONGRUN_SERVER is for clients"),
        ("api: { pod: { volumes: [{ name: tmp }] } }", "the chart has a volume named tmp"),
    ])
    .await;
}

#[tokio::test]
async fn values_that_cannot_work_together_are_refused() {
    assert_refused(&[
        ("s3: { region: eu-west-1 }", "s3.url is missing"),
        ("agents: { a: {}, b: { name: a } }", "agents.a and agents.b are both a of the tenant default"),
        (
            "api: { autoscaling: { by: cpu, minReplicas: 11 } }",
            "api.autoscaling.minReplicas (11) is above maxReplicas (10)",
        ),
        (
            "api: { resources: { requests: { cpu: null } } }",
            "api scales by CPU, and so needs resources.requests.cpu",
        ),
        ("workers: { a: { autoscaling: { by: cpu, minReplicas: 0 } } }", "may be 0 only with `by: queue`"),
        (
            "workers: { b: { autoscaling: { by: queue } } }",
            "workers.b scales by its queue, and so needs keda.prometheusUrl",
        ),
        ("workers: { b: {} }", "set serviceMonitor.enabled, or keda.metricLabels"),
        (
            "workers: { c: { queue: b, autoscaling: { by: queue } } }",
            "workers.b and workers.c would each scale",
        ),
        ("ingress: { enabled: true }", "ingress.host is missing"),
        ("grpcRoute: { enabled: true }", "grpcRoute.parentRefs is empty"),
        ("httpRoute: { enabled: true }", "a Gateway takes only one of httpRoute and grpcRoute"),
        (
            "config: { api: { upload_space: 8.6 GB } }",
            "api.tmpSize (8Gi) must be above config.api.upload_space",
        ),
        (
            "workers: { a: { config: { sandbox: { cache_size: 1TiB } } } }",
            "workers.a.tmpSize (16Gi) must be above",
        ),
        (
            "serviceAccount: { name: own, annotations: { a: b } }",
            "serviceAccount.annotations is for the account",
        ),
        ("otel: { resourceAttributes: { team: 'a,b' } }", "otel.resourceAttributes.team has a comma"),
    ])
    .await;
    assert_refused(&[
        ("trial: { enabled: true }", "postgres is set, but a trial brings its own"),
        ("startPaused: true", "startPaused needs a database from before the release"),
        (
            "{ serviceMonitor: { enabled: true }, networkPolicy: { apiFrom: [{ podSelector: {} }] } }",
            "name Prometheus in networkPolicy.metricsFrom",
        ),
    ])
    .await;
}

#[tokio::test]
async fn a_sandbox_pool_that_cannot_work_or_would_be_unsafe_is_refused() {
    assert_refused(&[
        ("sandbox: { enabled: true }", "sandbox.tokenSecret.name is missing"),
        ("s3: { url: '' }", "the sandbox pool needs s3.url"),
        ("sandbox: { security: privileged }", "would open the machine to the pool"),
        (
            "config: { sandbox: { token: x } }",
            "config.sandbox.token is the chart's to set; use sandbox.tokenSecret",
        ),
        ("config: { sandbox: { cache_size: 32GiB } }", "sandbox.tmpSize (32Gi) must be above"),
        (
            "workers: { a: { config: { sandbox: {} } } }",
            "workers.a.config.sandbox would not reach the sandbox pool",
        ),
        ("pod: { env: [{ name: LONGRUN_SANDBOX_URL, value: x }] }", "may not have LONGRUN_SANDBOX_URL"),
        ("serviceMonitor: { enabled: true }", "only workers may reach the sandbox pool"),
    ])
    .await;
    assert_refused(&[
        ("sandbox: { enabled: true, security: restricted }", "keeps bubblewrap from working"),
        ("{ sandbox: { egress: [{}] }, networkPolicy: { enabled: false } }", "sandbox.egress limits nothing"),
    ])
    .await;
}

#[tokio::test]
async fn awkward_text_stays_text() {
    let (notes, endpoint) = (json!({"note": AWKWARD}), "http://collector/$(LONGRUN_DATABASE_URL)");
    let objects = render(&production(&json!({
        "config": {"providers": {"own": {"headers": notes}}, "tenants": {"no": {}, "007": {}, "*": {}}},
        "agents": {"map": {"instructions": AWKWARD}, "file": AWKWARD},
        "log": {"filter": AWKWARD},
        "s3": {"url": "s3://runs/$(LONGRUN_DATABASE_URL)", "region": AWKWARD},
        "otel": {"endpoint": endpoint},
        "pod": {"annotations": notes, "env": [{"name": "NOTE", "value": AWKWARD}]},
        "serviceAccount": {"annotations": notes},
        "api": {"service": {"annotations": notes}},
        "ingress": {"enabled": true, "host": "longrun.example.com", "annotations": notes},
        "grpcRoute": {"enabled": true, "parentRefs": [{"name": "edge"}], "annotations": notes},
    })))
    .await;

    let files = &objects.one("ConfigMap", "longrun-apply")["data"];
    let read = |name| serde_saphyr::from_str::<Value>(text(&files[name])).unwrap();
    assert_eq!(files["agents.file.yaml"], AWKWARD);
    assert_eq!(read("agents.map.yaml"), json!({"instructions": AWKWARD, "name": "map"}));
    assert_eq!(read("longrun.yaml")["providers"]["own"]["headers"], notes);
    assert_eq!(read("longrun.yaml")["tenants"], json!({"no": {}, "007": {}, "*": {}}));

    let pod = &objects.one("Deployment", "longrun-api")["spec"]["template"];
    let annotated = [
        pod,
        &objects.one("Job", "longrun-migrate")["spec"]["template"],
        objects.one("Pod", "longrun-test-api"),
        objects.one("ServiceAccount", "longrun"),
        objects.one("Service", "longrun-api"),
        objects.one("Ingress", "longrun-api"),
        objects.one("GRPCRoute", "longrun-api"),
    ];
    for object in annotated {
        assert_eq!(object["metadata"]["annotations"]["note"], AWKWARD, "{}", object["kind"]);
    }

    let variables = items(&pod["spec"]["containers"][0]["env"]);
    let written = |name| text(&variables.iter().find(|it| it["name"] == name).unwrap()["value"]);
    let defined = BTreeMap::from_iter(variables.iter().map(|it| (text(&it["name"]).into(), "LEAKED".into())));
    let wanted = [
        ("LONGRUN_LOG", AWKWARD),
        ("AWS_REGION", AWKWARD),
        ("LONGRUN_BLOB_URL", "s3://runs/$(LONGRUN_DATABASE_URL)"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint),
    ];
    for (name, value) in wanted {
        assert_eq!(expand(written(name), &defined), value);
    }
    // `pod.env` is Kubernetes' own field, with its own syntax.
    assert_eq!(written("NOTE"), AWKWARD);
}
