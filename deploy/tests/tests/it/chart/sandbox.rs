//! The sandbox pool: what its pods are given, what they can reach, and that a worker's command runs there.

use std::collections::BTreeMap;

use longrun_testkit::{
    model::{ModelServer, Reply},
    services::Minio,
};
use serde_json::{Value, json};

use super::rig::{
    Namespace, Objects, Production, assert_says, certificate, component, everything, items, merged, render,
    text, until,
};

fn trial(sandbox: Value) -> Value {
    merged(json!({"trial": {"enabled": true}, "sandbox": {"enabled": true}}), &json!({"sandbox": sandbox}))
}

fn pod(objects: &Objects) -> &Value {
    &objects.one("Deployment", "longrun-sandbox")["spec"]["template"]
}

/// Of all the policies that select the pool, since they add up.
fn rules<'a>(objects: &'a Objects, direction: &str) -> Vec<&'a Value> {
    let policies = objects.all("NetworkPolicy").map(|policy| &policy["spec"]);
    let own = Vec::from_iter(policies.filter(|it| objects.selected(&it["podSelector"]).contains(&"sandbox")));
    assert!(own.iter().any(|it| it["policyTypes"] == json!(["Ingress", "Egress"])));
    own.into_iter().flat_map(|it| items(&it[direction])).collect()
}

#[tokio::test]
async fn its_pods_get_no_credential_but_their_token() {
    let secrets = json!({
        "config": {
            "providers": {"own": {"headers": {"x-key": "private"}}},
            "sandbox": {"profiles": {"large": {"memory": "4GiB"}}},
        },
        "pod": {
            "env": [{"name": "KEY", "value": "private"}],
            "envFrom": [{"secretRef": {"name": "private"}}],
            "volumes": [{"name": "private", "secret": {"secretName": "private"}}],
            "volumeMounts": [{"name": "private", "mountPath": "/private"}],
            "initContainers": [{"name": "private"}],
            "annotations": {"inject": "private"},
            "labels": {"identity": "private"},
        },
    });
    let objects = render(&merged(everything(), &secrets)).await;
    assert_says(&objects.one("Deployment", "longrun-worker-default").to_string(), "private");
    for object in objects.0.iter().filter(|it| it["metadata"]["name"] == "longrun-sandbox") {
        assert!(!object.to_string().contains("private"), "{object}");
    }

    let spec = &pod(&objects)["spec"];
    let [container] = items(&spec["containers"]) else { panic!("{spec}") };
    let names = Vec::from_iter(items(&container["env"]).iter().map(|it| text(&it["name"])));
    assert_eq!(names, ["LONGRUN_CONFIG", "LONGRUN_LOG_FORMAT", "LONGRUN_LISTEN", "LONGRUN_SANDBOX_TOKEN"]);
    let volumes = json!([
        {"name": "config", "configMap": {"name": "longrun-sandbox"}},
        {"name": "tmp", "emptyDir": {"sizeLimit": "32Gi"}},
        {"name": "tls", "secret": {"secretName": "sandbox-tls"}},
    ]);
    assert_eq!(spec["volumes"], volumes);
    let file = text(&objects.one("ConfigMap", "longrun-sandbox")["data"]["longrun.yaml"]);
    let config: BTreeMap<String, Value> = serde_saphyr::from_str(file).unwrap();
    assert_eq!(Vec::from_iter(config.keys()), ["sandbox", "tls", "worker"]);
    assert_eq!(config["sandbox"]["profiles"], secrets["config"]["sandbox"]["profiles"]);
    let account = objects.one("ServiceAccount", text(&spec["serviceAccountName"]));
    assert!(account["metadata"]["annotations"].is_null() && spec["automountServiceAccountToken"] == false);
    for key in ["imagePullSecrets", "nodeSelector", "tolerations"] {
        assert_eq!(spec[key], everything()["pod"][key]);
    }

    let holders = objects.pods().into_iter().filter(|pod| pod.to_string().contains("LONGRUN_SANDBOX_TOKEN"));
    let mut holders = Vec::from_iter(holders.map(component));
    holders.sort_unstable();
    assert_eq!(
        holders,
        ["sandbox", "test-pool-batch", "test-pool-default", "worker-batch", "worker-default"]
    );
}

#[tokio::test]
async fn only_workers_and_monitoring_reach_it_and_it_reaches_only_what_it_is_granted() {
    // The other pods have egress here.
    let objects = render(&everything()).await;
    assert_eq!(objects.one("Service", "longrun-sandbox")["spec"]["clusterIP"], "None");
    assert_eq!(rules(&objects, "egress"), [] as [&Value; 0]);
    let [rule] = rules(&objects, "ingress")[..] else { panic!("there is not one rule") };
    let (monitoring, own) = items(&rule["from"]).split_first().unwrap();
    assert_eq!(*monitoring, everything()["networkPolicy"]["metricsFrom"][0]);
    let callers = Vec::from_iter(own.iter().flat_map(|peer| objects.selected(&peer["podSelector"])));
    assert_eq!(callers, ["worker-batch", "test-pool-batch", "worker-default", "test-pool-default"]);

    let granted = json!({"ports": [{"port": 443}]});
    let objects =
        render(&merged(trial(json!({"egress": [granted]})), &json!({"workers": {"default": null}}))).await;
    let dns = json!({"ports": [{"protocol": "UDP", "port": 53}, {"protocol": "TCP", "port": 53}]});
    assert_eq!(rules(&objects, "egress"), [&dns, &granted]);
    assert_eq!(rules(&objects, "ingress"), [] as [&Value; 0]);
    for store in ["postgres", "redis", "rabbitmq", "s3"] {
        let rule = &objects.one("NetworkPolicy", &format!("longrun-{store}"))["spec"]["ingress"][0];
        assert!(!objects.selected(&rule["from"][0]["podSelector"]).contains(&"sandbox"), "{store}");
    }
}

#[tokio::test]
async fn the_api_server_keeps_what_bubblewrap_needs_but_only_at_the_privileged_level() {
    let namespace = Namespace::create().await;
    namespace.add_runtime_class("kata").await;
    namespace.add("serviceaccounts", &json!({"metadata": {"name": "longrun-sandbox"}})).await.unwrap();
    let admit = async |values: Value| {
        let pod =
            merged(pod(&render(&trial(values)).await).clone(), &json!({"metadata": {"generateName": "a-"}}));
        namespace.enforce("baseline").await;
        // Admission learns of a namespace's labels a little later.
        until("a refusal", async || {
            namespace.add("pods", &pod).await.is_err_and(|it| it.contains("baseline"))
        })
        .await;
        namespace.enforce("privileged").await;
        let mut admitted = Err(String::new());
        until("another answer", async || {
            admitted = namespace.add("pods", &pod).await;
            !admitted.as_ref().is_err_and(|it| it.contains("baseline"))
        })
        .await;
        admitted.unwrap()["spec"].take()
    };

    let spec = admit(json!({})).await;
    let (shared, own) = (&spec["securityContext"], &spec["containers"][0]["securityContext"]);
    assert!(spec["hostUsers"] == false && own["procMount"] == "Unmasked", "{spec}");
    assert!(
        ["seccompProfile", "appArmorProfile"].iter().all(|it| shared[it]["type"] == "Unconfined"),
        "{spec}"
    );
    assert!(shared["runAsNonRoot"] == true && own["capabilities"] == json!({"drop": ["ALL"]}), "{spec}");

    let spec = admit(json!({"security": "privileged", "runtimeClassName": "kata"})).await;
    assert!(spec["runtimeClassName"] == "kata" && spec["hostUsers"].is_null(), "{spec}");
    assert_eq!(spec["containers"][0]["securityContext"]["privileged"], true);
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(target_os = "linux"), ignore = "bubblewrap is for Linux")]
async fn a_workers_command_runs_in_the_pool_over_tls_and_the_pool_leaves_in_time() {
    let command = Reply::calls("bash", json!({"command": "echo $GREETING from $HOSTNAME >note; cat note"}));
    let model = ModelServer::sequence([command, Reply::says("Done.")]).await;
    let (mut site, minio) = tokio::join!(Production::prepare(&model), Minio::start());
    let minio = minio.unwrap();
    let (s3, namespace) = (BTreeMap::from(minio.variables()), &site.release.namespace);
    namespace.enforce("privileged").await;
    namespace.add_secret("s3", json!(s3)).await;
    namespace.add_secret("sandbox", json!({"token": "0123456789abcdef"})).await;
    namespace.add_secret("sandbox-tls", certificate()).await;
    let values = json!({
        "s3": {
            "url": format!("s3://{}", Minio::BUCKET),
            "region": s3["AWS_REGION"],
            "endpoint": s3["AWS_ENDPOINT"],
            "credentialsSecret": {"name": "s3"},
        },
        "sandbox": {"enabled": true, "tokenSecret": {"name": "sandbox"}, "tlsSecret": {"name": "sandbox-tls"}},
        // A worker that ran the command by itself would have nowhere to keep its files.
        "workerDefaults": {"pod": {"env": [{"name": "TMPDIR", "value": "/dev/null"}]}},
        "config": {"sandbox": {"profiles": {"own": {"env": {"GREETING": "Hello"}}}}},
        "agents": {"teller": {"tools": ["bash"], "sandbox": {"profile": "own"}}},
    });
    site.install(&values).await.unwrap();
    site.release.test().await.unwrap();
    assert_says(site.release.log("test-pool-default"), "ok    sandbox own");

    let key = site.release.make_key().await;
    let machine = site.release.machine();
    assert_eq!(machine.client(&key, &["run", "teller", "Go."]).await.unwrap(), "Done.");
    assert_says(model.request(1).await.last_result(), "Hello from sandbox");
    for probe in ["startupProbe", "livenessProbe"] {
        assert!(machine.probe("sandbox", probe).await, "{probe}");
    }
    machine.begin_stopping("sandbox");
    machine.stopped("sandbox").await;
    assert_says(&site.release.test().await.unwrap_err(), "that `longrun sandbox` runs there");
}
