//! What the rendered objects promise, where no controller is here to act on them.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use super::rig::{Objects, assert_says, component, everything, items, render, selects, text};
use crate::support::in_repository;

#[tokio::test]
async fn by_default_each_role_has_several_replicas_that_are_spread_and_under_a_budget() {
    let objects = render(&json!({"postgres": {"urlSecret": {"name": "database"}}})).await;
    for role in ["api", "scheduler", "worker-default"] {
        let name = format!("longrun-{role}");
        let (deployment, budget) =
            (objects.one("Deployment", &name), objects.one("PodDisruptionBudget", &name));
        assert_eq!(
            (&deployment["spec"]["replicas"], &budget["spec"]["maxUnavailable"]),
            (&json!(2), &json!(1))
        );
        let pod = &deployment["spec"]["template"]["spec"];
        let machines =
            &pod["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"][0];
        let zones = &pod["topologySpreadConstraints"][0];
        for selector in [
            &budget["spec"]["selector"],
            &machines["podAffinityTerm"]["labelSelector"],
            &zones["labelSelector"],
        ] {
            assert_eq!(objects.selected(selector), [role]);
        }
    }
    assert_eq!(objects.all("Secret").count(), 0);
}

#[tokio::test]
async fn the_grace_period_outlasts_the_drain() {
    // What follows it: listeners close within 5 s, and telemetry is flushed within 3 s.
    const CLOSING: u64 = 8;
    let objects = render(&everything()).await;
    let drains =
        [("api", 0), ("scheduler", 0), ("worker-default", 25), ("worker-batch", 120), ("sandbox", 60)];
    for (role, drain) in drains {
        let name = format!("longrun-{role}");
        let config: Value =
            serde_saphyr::from_str(text(&objects.one("ConfigMap", &name)["data"]["longrun.yaml"])).unwrap();
        assert_eq!(config["worker"]["grace"], json!((drain > 0).then(|| format!("{drain}s"))));
        let pod = &objects.one("Deployment", &name)["spec"]["template"]["spec"];
        let asleep = pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"].as_u64().unwrap_or(0);
        assert!(pod["terminationGracePeriodSeconds"].as_u64().unwrap() > asleep + drain + CLOSING, "{role}");
    }
}

#[tokio::test]
async fn the_ingress_and_the_routes_lead_to_every_service_of_the_api_and_not_to_its_metrics() {
    let files = fs::read_dir(in_repository("proto/longrun/v1")).unwrap();
    let protos = String::from_iter(files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()));
    let declared = protos.lines().filter_map(|line| line.strip_prefix("service ")?.strip_suffix(" {"));
    // Longrun calls that one, and does not serve it.
    let served = declared.filter(|name| *name != "ExtensionService").map(|name| format!("longrun.v1.{name}"));
    let standard =
        ["health.v1.Health", "reflection.v1.ServerReflection", "reflection.v1alpha.ServerReflection"];
    let wanted = BTreeSet::from_iter(served.chain(standard.map(|name| format!("grpc.{name}"))));

    let objects = render(&everything()).await;
    let port = &objects.one("Service", "longrun-api")["spec"]["ports"][0];
    let paths = items(&objects.one("Ingress", "longrun-api")["spec"]["rules"][0]["http"]["paths"]);
    let http = ["v1", "console", "ok", "info", "assistants", "threads", "runs", "store"].map(String::from);
    let prefixes = BTreeSet::from_iter(wanted.iter().chain(&http).map(|name| format!("/{name}")));
    assert_eq!(BTreeSet::from_iter(paths.iter().map(|it| text(&it["path"]).to_owned())), prefixes);
    let notes = &objects.one("Ingress", "longrun-api")["metadata"]["annotations"];
    assert_eq!(notes["nginx.ingress.kubernetes.io/proxy-body-size"], "0");
    let backend = json!({"name": "longrun-api", "port": {"name": port["name"]}});
    assert!(paths.iter().all(|it| it["backend"]["service"] == backend));

    let backends = json!([{"name": "longrun-api", "port": port["port"]}]);
    for (kind, key, wanted) in
        [("GRPCRoute", "/method/service", wanted), ("HTTPRoute", "/path/value", prefixes)]
    {
        let rules = items(&objects.one(kind, "longrun-api")["spec"]["rules"]);
        let matches = rules.iter().flat_map(|rule| items(&rule["matches"]));
        assert_eq!(BTreeSet::from_iter(matches.map(|it| text(it.pointer(key).unwrap()).to_owned())), wanted);
        assert!(rules.iter().all(|it| it["backendRefs"] == backends));
    }
}

#[tokio::test]
async fn every_pod_has_a_bounded_tmp_and_a_cache_takes_half_of_it() {
    let values =
        json!({"postgres": {"urlSecret": {"name": "database"}}, "workerDefaults": {"tmpSize": "2Gi"}});
    let (local, pooled) = (render(&values).await, render(&everything()).await);
    for pod in local.pods().into_iter().chain(pooled.pods()) {
        let mounts = items(&pod["spec"]["containers"][0]["volumeMounts"]);
        assert!(mounts.contains(&json!({"name": "tmp", "mountPath": "/tmp"})), "{pod}");
        let volume = items(&pod["spec"]["volumes"]).iter().find(|it| it["name"] == "tmp").unwrap();
        assert!(volume["emptyDir"]["sizeLimit"].is_string(), "{pod}");
    }
    for (objects, name, gibibytes) in
        [(&local, "longrun-worker-default", 1), (&pooled, "longrun-sandbox", 16)]
    {
        let file = text(&objects.one("ConfigMap", name)["data"]["longrun.yaml"]);
        assert_says(file, &format!("cache_size: {}KiB", gibibytes << 20));
    }
}

#[tokio::test]
async fn the_service_monitor_finds_every_node_and_autoscalers_own_their_replicas() {
    let objects = render(&everything()).await;
    let monitor = &objects.one("ServiceMonitor", "longrun")["spec"];
    let scraped = objects.all("Service").filter(|service| {
        let has_port =
            items(&monitor["endpoints"]).iter().any(|it| it["port"] == service["spec"]["ports"][0]["name"]);
        has_port && selects(&monitor["selector"]["matchLabels"], service)
    });
    let behind =
        scraped.flat_map(|service| objects.selected(&json!({"matchLabels": service["spec"]["selector"]})));
    assert_eq!(BTreeSet::from_iter(behind), BTreeSet::from_iter(objects.all("Deployment").map(component)));

    let scalers = objects.all("HorizontalPodAutoscaler").chain(objects.all("ScaledObject"));
    let scaled = BTreeSet::from_iter(scalers.map(|it| text(&it["spec"]["scaleTargetRef"]["name"])));
    let free = objects.all("Deployment").filter(|it| it["spec"]["replicas"].is_null());
    assert_eq!(BTreeSet::from_iter(free.map(|it| text(&it["metadata"]["name"]))), scaled);
    assert_eq!(objects.one("ScaledObject", "longrun-worker-batch")["spec"]["minReplicaCount"], 0);
}

#[tokio::test]
async fn policies_cover_every_pod_and_let_in_only_the_peers_that_are_named() {
    let (production, trial) =
        (render(&everything()).await, render(&json!({"trial": {"enabled": true}})).await);
    for objects in [&production, &trial] {
        let closed = &objects.one("NetworkPolicy", "longrun")["spec"];
        assert!(closed["ingress"].is_null() && closed["policyTypes"][0] == "Ingress");
        // The sandbox pool has a policy that stands alone.
        let others = objects.pods().into_iter().map(component).filter(|name| *name != "sandbox");
        assert_eq!(objects.selected(&closed["podSelector"]), Vec::from_iter(others));
    }
    let own = json!({"podSelector": trial.one("NetworkPolicy", "longrun")["spec"]["podSelector"]});
    let named = &everything()["networkPolicy"];
    let (edge, monitoring) = (&named["apiFrom"][0], &named["metricsFrom"][0]);
    let openings = [
        (&production, "api", 7470, json!([edge, monitoring, own])),
        (&production, "scheduler", 7470, json!([monitoring])),
        (&production, "worker-batch", 7470, json!([monitoring])),
        (&trial, "api", 7470, Value::Null),
        (&trial, "postgres", 5432, json!([own])),
        (&trial, "redis", 6379, json!([own])),
        (&trial, "rabbitmq", 5672, json!([own])),
        (&trial, "s3", 8333, json!([own])),
    ];
    for (objects, name, port, peers) in openings {
        let policy = &objects.one("NetworkPolicy", &format!("longrun-{name}"))["spec"];
        assert_eq!(objects.selected(&policy["podSelector"]), [name]);
        let [rule] = items(&policy["ingress"]) else { panic!("{policy}") };
        assert_eq!((&rule["ports"], &rule["from"]), (&json!([{"protocol": "TCP", "port": port}]), &peers));
    }
    // The migration comes before the release's policies, in a namespace that may be closed.
    for name in ["longrun", "longrun-migrate"] {
        assert_eq!(
            items(&production.one("NetworkPolicy", name)["spec"]["egress"]).last(),
            Some(&named["egress"][0])
        );
    }
}

#[tokio::test]
async fn a_pool_takes_what_it_does_not_set_from_the_defaults() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let variable = |name, value| json!({"name": name, "value": value});
    let objects = render(&json!({
        "trial": {"enabled": true},
        "image": {"digest": digest},
        "pod": {"env": [variable("A", "all"), variable("B", "all")]},
        "workerDefaults": {"replicas": 5, "pod": {"env": [variable("C", "workers")]}},
        "workers": {"tools": {"replicas": 0, "image": {"repository": "tools", "tag": "3"}, "pod": {"env": [variable("A", "own")]}}},
    }))
    .await;
    let pools = [
        ("default", 5, format!("longrun@{digest}"), [("A", "all"), ("B", "all"), ("C", "workers")]),
        ("tools", 0, "tools:3".into(), [("B", "all"), ("C", "workers"), ("A", "own")]),
    ];
    for (pool, replicas, image, variables) in pools {
        let deployment = &objects.one("Deployment", &format!("longrun-worker-{pool}"))["spec"];
        let container = &deployment["template"]["spec"]["containers"][0];
        assert_eq!((&deployment["replicas"], &container["image"]), (&json!(replicas), &json!(image)));
        assert!(
            items(&container["env"]).ends_with(&variables.map(|(name, value)| variable(name, value))),
            "{container}"
        );
    }
}

#[tokio::test]
async fn any_release_name_gives_names_that_are_valid_and_its_own() {
    let pool = "p".repeat(20);
    let values =
        json!({"trial": {"enabled": true}, "serviceMonitor": {"enabled": true}, "workers": {&pool: {}}});
    let mut seen = BTreeSet::new();
    for release in ["a".repeat(53), format!("{}b", "a".repeat(52)), "1.2".into(), "1-2".into()] {
        for object in Objects::of(&release, &values).await.unwrap().0 {
            let name = text(&object["metadata"]["name"]);
            assert!(
                name.len() <= 63 && name.starts_with(char::is_alphabetic) && !name.contains('.'),
                "{name}"
            );
            assert!(seen.insert(format!("{} {name}", object["kind"])), "{name} is taken");
        }
    }
}
