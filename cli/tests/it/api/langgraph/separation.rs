//! Each route keeps tenants, end users and roles apart, as gRPC does.

use super::*;

#[tokio::test]
async fn no_route_shows_or_changes_what_is_anothers() {
    let stage = Stage::start(Shape::Cluster).await;
    stage.yaml("end_users: true").await;
    let run = stage.api.run(CreateRunRequest { user: "ann".into(), ..say("t", "a secret") }).await;
    let cron = json!({ "assistant_id": "a", "schedule": "0 0 1 1 *", "input": { "messages": "a secret" } });
    let (_, made) = outcome(stage.api.post("/threads/t/runs/crons", &cron)).await;
    let made: Value = serde_json::from_str(&made).unwrap();
    let cron_path = format!("/runs/crons/{}", made["cron_id"].as_str().unwrap());
    let before = stage.api.events("t").await;

    let key = |role: AccessRole, user: &str| CreateKeyRequest {
        role: role.into(),
        user: user.into(),
        ..Default::default()
    };
    let operator = key(AccessRole::Operator, "");
    let operator = stage.api.with_token(&stage.api.call(operator).await.secret);
    let login =
        async |api: &Api, key| stage.api.with("x-api-key", &api.call::<CreateKeyRequest>(key).await.secret);
    let rival = login(&operator.with("longrun-tenant", "rival"), key(AccessRole::Admin, "")).await;
    let bob = login(&operator, key(AccessRole::Runner, "bob")).await;
    let viewer = login(&operator, key(AccessRole::Viewer, "")).await;

    let (of_run, none) = (format!("/threads/t/runs/{}", run.id), Value::Null);
    let again = json!({ "assistant_id": "a", "input": { "messages": "hi" } });
    let reads = [
        ("GET", "/threads/t".into(), &none),
        ("GET", "/threads/t/state".into(), &none),
        ("GET", format!("/threads/t/state/00000000-0000-0000-0000-{:012}", before.len()), &none),
        ("POST", "/threads/t/history".into(), &json!({})),
        ("GET", "/threads/t/runs".into(), &none),
        ("GET", of_run.clone(), &none),
        ("GET", format!("{of_run}/join"), &none),
        ("GET", format!("{of_run}/stream"), &none),
        ("GET", format!("/runs/{}/stream", run.id), &none),
        ("GET", cron_path.clone(), &none),
        ("POST", "/threads/t/commands".into(), &json!({ "id": 1, "method": "state.get", "params": {} })),
        ("POST", "/threads/search".into(), &json!({})),
        ("POST", "/threads/search".into(), &json!({ "ids": ["t"] })),
        ("POST", "/runs/crons/search".into(), &json!({})),
    ];
    let changes = [
        ("PATCH", "/threads/t".into(), &json!({ "metadata": { "k": "v" } })),
        ("POST", "/threads/t/state".into(), &json!({ "values": { "messages": "hi" } })),
        ("POST", "/threads/t/copy".into(), &none),
        ("POST", "/threads/t/runs".into(), &again),
        ("POST", "/threads/t/runs/wait".into(), &again),
        ("POST", "/threads/t/runs/stream".into(), &again),
        ("POST", format!("{of_run}/cancel?action=rollback"), &none),
        ("DELETE", of_run.clone(), &none),
        ("PATCH", cron_path.clone(), &json!({ "enabled": false })),
        ("DELETE", cron_path.clone(), &none),
        ("DELETE", "/threads/t".to_owned(), &none),
    ];
    let ask = async |api: &Api, (method, path, body): &(&str, String, &Value)| {
        let request = api.request_to(method.parse().unwrap(), path);
        outcome(if body.is_null() { request } else { request.body(body.to_string()) }).await
    };
    for route in &reads {
        assert_has(&ask(&viewer, route).await.1, "a secret");
        for stranger in [&rival, &bob] {
            let (status, said) = ask(stranger, route).await;
            assert!(!said.contains("a secret") && !status.is_server_error(), "{route:?}: {said}");
        }
    }
    for route in &changes {
        assert_eq!(ask(&viewer, route).await.0, 403, "{route:?}");
        for stranger in [&rival, &bob] {
            let (status, said) = ask(stranger, route).await;
            assert!([403, 404].contains(&status.as_u16()), "{route:?}: {status} {said}");
        }
    }
    for route in reads.iter().chain(&changes) {
        assert_eq!(ask(&stage.api, route).await.0, 401, "{route:?}");
    }
    let others = [
        ("GET", "/assistants/a"),
        ("POST", "/assistants"),
        ("POST", "/assistants/search"),
        ("PUT", "/store/items"),
        ("POST", "/store/items/search"),
        ("POST", "/threads/count"),
        ("POST", "/threads/prune"),
        ("POST", "/runs/batch"),
        ("POST", "/runs/cancel"),
        ("GET", "/threads/t/stream"),
        ("POST", "/threads/t/stream/events"),
    ];
    for (method, path) in others {
        assert_eq!(ask(&stage.api, &(method, path.into(), &json!({}))).await.0, 401, "{path}");
    }
    assert_eq!(operator.events("t").await, before);
}

#[tokio::test]
async fn an_end_user_does_not_read_a_shared_thread_through_a_run_of_their_own() {
    let stage = Stage::start(Shape::Serve).await;
    stage.api.call(CreateThreadRequest { thread_id: "t".into(), ..Default::default() }).await;
    stage.yaml("end_users: true").await;
    stage.api.run(CreateRunRequest { user: "bob".into(), ..say("t", "a secret") }).await;
    let run = stage.api.run(CreateRunRequest { user: "ann".into(), ..say("t", "hi") }).await;
    let ann = stage.api.with("longrun-user", "ann");
    for way in ["join", "stream?stream_mode=values"] {
        let ask =
            |api: &Api| outcome(api.request_to("GET".parse().unwrap(), &format!("/runs/{}/{way}", run.id)));
        assert_has(&ask(&stage.api).await.1, "a secret");
        assert_eq!(ask(&ann).await.0, 404, "{way}");
    }
}

#[tokio::test]
async fn input_that_puts_an_interrupt_aside_is_audited() {
    let stage = Stage::start(Shape::Serve).await;
    stage.yaml("tools: [{ name: echo, approval: required }]").await;
    let waiting = stage.api.until_asking(call("t", json!([["echo", { "text": "x" }]]))).await;
    let input = json!({ "assistant_id": "a", "input": { "messages": "never mind" } });
    assert_has(&outcome(stage.api.post("/threads/t/runs/wait", &input)).await.1, "re: never mind");
    let audit = stage.api.list(ListAuditEntriesRequest { target: waiting.id, ..Default::default() }).await;
    assert_has(&audit[0].action, "CancelRun");
}

#[tokio::test]
async fn a_threads_stream_follows_no_new_run_once_its_key_is_revoked() {
    let stage = Stage::start(Shape::Serve).await;
    stage.yaml("tools: [echo]").await;
    let key = || CreateKeyRequest { role: AccessRole::Admin.into(), ..Default::default() };
    let admin = stage.api.with_token(&stage.api.call(key()).await.secret);
    let doomed = admin.call(key()).await;
    let filter = json!({ "channels": ["values"] });
    let stream = stage.api.with_token(&doomed.secret).post("/threads/t/stream/events", &filter);
    let mut stream = stream.send().await.unwrap().error_for_status().unwrap();
    admin.call(RevokeKeyRequest { key_id: doomed.key.unwrap().id }).await;
    admin.ask(say("t", "a secret")).await;
    while let Ok(Some(piece)) = within(stream.chunk()).await {
        assert!(!String::from_utf8_lossy(&piece).contains("a secret"));
    }
}
