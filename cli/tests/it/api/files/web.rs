//! `web_fetch`, against servers of the test's own.

use std::collections::HashMap;

use axum::{Router, extract::Query, response::Redirect, routing::get};
use longrun_testkit::receiver::Receiver;
use tokio_util::task::AbortOnDropHandle;

use super::*;

const PAGE: &str =
    "<title>Menu</title><script>hidden()</script><h1>Caf&eacute;</h1><ul><li><a href='/tea'>Tea</a></ul>";

async fn website() -> (String, AbortOnDropHandle<std::io::Result<()>>) {
    let typed = |kind: &'static str, body: Vec<u8>| get(async move || ([("content-type", kind)], body));
    let routes = Router::new()
        .route("/page", typed("text/html", PAGE.into()))
        .route("/latin", typed("text/plain; charset=ISO-8859-1", b"caf\xe9".into()))
        .route("/image", typed("image/png", vec![0]))
        .route("/long", typed("text/plain", ("a".repeat(20_000) + "rest").into()))
        .route("/huge", typed("text/plain", vec![b'a'; 6 << 20]))
        .route("/circle", get(async || Redirect::to("/circle")))
        .route("/away", get(async |Query(query): Query<HashMap<String, String>>| Redirect::to(&query["to"])));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (url, AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future())))
}

async fn fetcher(rules: &str) -> Stage {
    let stage = Stage::configured(Shape::Serve, &format!("web_fetch: {rules}")).await;
    stage.yaml("tools: [web_fetch]").await;
    stage
}

async fn fetch(stage: &Stage, url: &str, offset: usize) -> String {
    stage.api.tool("", "web_fetch", json!({ "url": url, "offset": offset })).await
}

#[tokio::test]
async fn a_page_comes_as_text_in_bounded_pieces() {
    let (stage, (site, _server)) = (fetcher("{ allow_hosts: [127.0.0.1] }").await, website().await);
    let page = fetch(&stage, &format!("{site}/away?to=/page"), 0).await;
    assert!(
        page.starts_with(&format!("[200 OK from {site}/page]\nMenu\n")) && !page.contains("hidden"),
        "{page}"
    );
    for (path, offset, expected) in [
        ("page", 0, "Café\n"),
        ("page", 0, &*format!("{site}/tea")),
        ("latin", 0, "café"),
        ("long", 0, "a\n[More follows, from `offset` 20000.]"),
        ("long", 20_000, "]\nrest"),
        ("huge", (5 << 20) - 1, "]\na\n[Only the first 5242880 bytes were read.]"),
        ("image", 0, "it is image/png, and no text"),
        ("missing", 0, "404 Not Found"),
        ("circle", 0, "redirects more than 5 times"),
    ] {
        assert_has(&fetch(&stage, &format!("{site}/{path}"), offset).await, expected);
    }
}

#[tokio::test]
async fn only_the_operators_hosts_are_reached_by_url_by_redirect_or_by_name() {
    let ((site, _server), other) = (website().await, Receiver::willing().await);
    let by_name = other.url().replace("127.0.0.1", "localhost");
    assert_has(&fetch(&fetcher("{}").await, &other.url(), 0).await, "is not allowed");

    let stage = fetcher("{ allow_hosts: [127.0.0.1] }").await;
    assert_has(&fetch(&stage, &by_name, 0).await, "the host localhost is not allowed");
    assert_has(
        &fetch(&stage, &format!("{site}/away?to={by_name}"), 0).await,
        "redirects to a URL that is refused",
    );
    assert_has(&fetch(&stage, &format!("file://{}", file!()), 0).await, "is not a URL");

    let stage = fetcher("{ allow_hosts: ['*'] }").await;
    for url in [&other.url(), &by_name] {
        assert_has(&fetch(&stage, url, 0).await, "`allow_networks`");
    }
    assert_eq!(other.posts().len(), 0);
    let stage = fetcher("{ allow_hosts: [localhost], allow_networks: [127.0.0.0/8, '::1'] }").await;
    assert_has(&fetch(&stage, &by_name, 0).await, "204 No Content");
}
