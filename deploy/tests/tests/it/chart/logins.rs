//! The hooks, probes and test under the API's other rules of entry.

use longrun_testkit::model::{ModelServer, Reply};
use serde_json::json;

use super::rig::{Production, assert_says, certificate};

#[tokio::test(flavor = "multi_thread")]
async fn with_mutual_tls_every_role_gets_ready_and_the_test_passes() {
    let model = ModelServer::sequence([Reply::says("Done.")]).await;
    let mut site = Production::prepare(&model).await;
    site.release.namespace.add_secret("api-tls", certificate()).await;
    let values = json!({
        "api": {"tlsSecret": {"name": "api-tls"}, "service": {"port": 443}},
        "config": {"tls": {"client_ca_file": "/etc/longrun-tls/ca.crt"}},
    });
    site.install(&values).await.unwrap();
    site.release.test().await.unwrap();
    assert_says(site.release.log("test-api"), "viewer");

    let key = site.release.make_key().await;
    site.release.machine().client(&key, &["whoami"]).await.expect_err("it answers without TLS");
}

#[tokio::test(flavor = "multi_thread")]
async fn anonymous_access_outlasts_the_hooks_and_the_test_until_it_is_switched_off() {
    let model = ModelServer::sequence([Reply::says("Done.")]).await;
    let mut site = Production::prepare(&model).await;
    site.install(&json!({"config": {"allow_anonymous": true}})).await.unwrap();
    site.release.test().await.unwrap();
    assert_eq!(site.release.machine().client("", &["run", "teller", "Go."]).await.unwrap(), "Done.");

    site.upgrade(&json!({})).await.unwrap();
    assert_says(&site.release.machine().client("", &["whoami"]).await.unwrap_err(), "needs a key");
}
