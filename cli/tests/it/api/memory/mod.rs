//! Memory across threads.

mod agents;
mod extraction;
mod store;

use super::support::*;

/// Labels with `/` between them.
fn path(namespace: &str) -> Vec<String> {
    namespace.split_terminator('/').map(String::from).collect()
}

fn put(user: &str, namespace: &str, key: &str, value: Value) -> PutMemoryRequest {
    let (user, key) = (user.into(), key.into());
    PutMemoryRequest { user, namespace: path(namespace), key, value: object(value), ..Default::default() }
}

/// As an agent's `remember` would store it.
fn fact(user: &str, key: &str, text: &str) -> PutMemoryRequest {
    put(user, "memories", key, json!({ "text": text }))
}

fn search(user: &str, query: &str) -> SearchMemoriesRequest {
    SearchMemoriesRequest { user: user.into(), query: query.into(), ..Default::default() }
}

fn by(user: &str, request: CreateRunRequest) -> CreateRunRequest {
    CreateRunRequest { user: user.into(), ..request }
}

async fn found(api: &Api, search: SearchMemoriesRequest) -> Vec<String> {
    api.list(search).await.into_iter().map(|item| item.key).collect()
}

/// The `text` of all a user's items, sorted.
async fn facts(api: &Api, user: &str) -> Vec<String> {
    let items = api.list(ListMemoriesRequest { user: user.into(), ..Default::default() }).await;
    let text = |item: Memory| from_object(item.value)["text"].as_str().unwrap().to_owned();
    let mut texts = Vec::from_iter(items.into_iter().map(text));
    texts.sort();
    texts
}
