use longrun_testkit::receiver::Receiver;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::*;

on_both!(nothing_of_an_erased_user_is_left_anywhere);

/// Her name, and part of all that she says.
const MARK: &str = "zuleika";

/// The tables and files that have the mark in them.
async fn marked(site: &Site) -> Vec<String> {
    let files = contents(site.folder.path());
    let has_mark = |file: &&Vec<u8>| file.windows(MARK.len()).any(|window| window == MARK.as_bytes());
    let mut places =
        Vec::from_iter(files.iter().filter(has_mark).map(|file| format!("a file of {} bytes", file.len())));
    if let Ok(mut database) = PgConnection::connect(&site.stage.database_url).await {
        let hex = String::from_iter(MARK.bytes().map(|byte| format!("{byte:02x}")));
        let tables = sqlx::query_scalar::<_, String>(
            "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'",
        );
        for table in tables.fetch_all(&mut database).await.unwrap() {
            let search = format!("SELECT 1 FROM {table} t WHERE t::text ~ '{MARK}|{hex}' LIMIT 1");
            places.extend(
                sqlx::query(AssertSqlSafe(search))
                    .fetch_optional(&mut database)
                    .await
                    .unwrap()
                    .map(|_| table),
            );
        }
    }
    places
}

async fn nothing_of_an_erased_user_is_left_anywhere(shape: Shape) {
    let receiver = Receiver::willing().await;
    let site = Site::start(shape, json!({ "deliveries": { "allow_hosts": ["127.0.0.1"] } })).await;
    let api = &site.stage.api;
    let hers = |request| CreateRunRequest {
        user: MARK.into(),
        metadata: labels(&[("name", MARK)]),
        context: object(json!({ "name": MARK })),
        webhook: format!("{}?{MARK}", receiver.url()),
        ..request
    };
    api.ask(laden("other", "bob", "word")).await;
    api.ask(hers(CreateRunRequest { idempotency_key: MARK.into(), ..laden("own", MARK, MARK) })).await;
    api.ask(hers(laden("same output as bob", MARK, "word"))).await;
    api.call(fork("own", None, "fork")).await;
    api.call(CreateThreadRequest { thread_id: "shared".into(), ..Default::default() }).await;
    api.ask(hers(say("shared", MARK))).await;
    api.call(fork("shared", None, "fork of shared")).await;
    api.ask(hers(call("later", json!([["schedule_follow_up", { "prompt": MARK, "after": "1h" }]])))).await;
    api.create(Schedule { run: Some(hers(say("", MARK))), ..schedule("s", every(HOUR), "") }).await;
    api.create(Schedule { run: Some(say("own", MARK)), ..schedule("unsigned", every(HOUR), "") }).await;
    api.until_asking(hers(call("waiting", json!([["ask_user", { "question": MARK }]])))).await;
    api.until_speaking(hers(say("running", HOLD))).await;
    api.start(hers(say("running", MARK))).await;
    let (namespace, value) = (vec![MARK.into()], object(json!({ "text": MARK })));
    let memory =
        PutMemoryRequest { user: MARK.into(), namespace, key: MARK.into(), value, ..Default::default() };
    api.call(PutMemoryRequest { value: object(json!({ "earlier": format!("{MARK}9") })), ..memory.clone() })
        .await;
    api.call(memory).await;
    let bodies = api.bodies("other").await;
    assert_ne!(marked(&site).await, [""; 0]);

    let erased = site.stage.other.call(EraseUserRequest { user: MARK.into() }).await;
    assert_eq!((erased.threads, erased.schedules, erased.memories), (10, 3, 1));
    assert_eq!(marked(&site).await, [""; 0]);
    site.stage.speech.hung_up().await;
    assert_eq!((site.threads().await.len(), site.objects().len()), (2, 2));
    assert_eq!((api.bodies("other").await, stored_output(api, "other").await), (bodies, large("word")));
    assert_eq!(api.call(EraseUserRequest { user: MARK.into() }).await, EraseUserResponse::default());
    api.invalid(EraseUserRequest::default(), "user").await;
}
