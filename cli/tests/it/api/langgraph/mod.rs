//! The routes that LangGraph's clients call.

pub(super) mod clients;
mod separation;
mod stagehand;
mod wire;

use reqwest::{Method, RequestBuilder, Response, StatusCode};

use super::support::*;

impl Api {
    fn request_to(&self, method: Method, path: &str) -> RequestBuilder {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        client.request(method, format!("{}{path}", self.url)).headers(self.headers.clone().into_headers())
    }

    fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        self.request_to(Method::POST, path).header("content-type", "application/json").body(body.to_string())
    }
}

async fn send(request: RequestBuilder) -> Response {
    within(request.send()).await.unwrap()
}

async fn outcome(request: RequestBuilder) -> (StatusCode, String) {
    let response = send(request).await;
    (response.status(), within(response.text()).await.unwrap())
}

/// The body of a run of the agent `a`.
fn saying(text: &str) -> Value {
    json!({ "assistant_id": "a", "input": { "messages": [{ "role": "user", "content": text }] }, "if_not_exists": "create" })
}
