//! The web console's files. They hold nothing of any tenant, and so need no login.

use axum::{
    Router,
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use http::{StatusCode, Uri, header};

/// Each by its path below `/console/`.
type Files = &'static [(&'static str, &'static [u8])];

static BUILT: Files = include!(concat!(env!("OUT_DIR"), "/console.rs"));

/// `blob:` is for images that the page has fetched from the API with its key.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

const MISSING: &str = "\
This longrun was built without its web console. Everything else works.

The console is built with Node 20.19 or newer. In a checkout of Longrun, run

    npm --prefix console ci
    npm --prefix console run build

and then build longrun again, with the Cargo feature `console`, which is on by default.
";

const TEXT: &str = "text/plain; charset=utf-8";

pub(crate) fn routes() -> Router {
    let serve = get(|uri: Uri| async move { respond(BUILT, uri.path()) });
    let paths = ["/console", "/console/", "/console/{*path}"];
    let root = Router::new().route("/", get(async || Redirect::temporary("/console")));
    paths.into_iter().fold(root, |router, path| router.route(path, serve.clone()))
}

fn respond(files: Files, path: &str) -> Response {
    let path = path.strip_prefix("/console/").unwrap_or_default();
    let find = |wanted: &str| files.iter().find(|(name, _)| *name == wanted);
    // An asset's name has its hash. Any other path is a page, which the console's own router knows.
    let is_asset = path.starts_with("assets/");
    let (status, media_type, body) = match find(path).or_else(|| find("index.html").filter(|_| !is_asset)) {
        Some(&(name, body)) => (StatusCode::OK, media_type(name), body),
        None if is_asset => (StatusCode::NOT_FOUND, TEXT, "This release has no such file.\n".as_bytes()),
        None => (StatusCode::NOT_FOUND, TEXT, MISSING.as_bytes()),
    };
    let caching = if is_asset && status.is_success() { "max-age=31536000, immutable" } else { "no-cache" };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, caching),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    (status, headers, body).into_response()
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("txt") => TEXT,
        _ => "application/octet-stream",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILES: Files = &[("index.html", b"page"), ("assets/a-1.js", b"script")];

    async fn fetch(files: Files, path: &str) -> (u16, String) {
        let response = respond(files, path);
        assert_eq!(response.headers()[header::CONTENT_SECURITY_POLICY], POLICY);
        let status = response.status().as_u16();
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
        (status, String::from_utf8_lossy(&body).into_owned())
    }

    #[tokio::test]
    async fn a_deep_link_gets_the_page_and_a_missing_asset_does_not() {
        for path in ["/console", "/console/", "/console/runs/1", "/console/skills/a.js"] {
            assert_eq!(fetch(FILES, path).await, (200, "page".to_owned()), "{path}");
        }
        assert_eq!(fetch(FILES, "/console/assets/a-1.js").await, (200, "script".to_owned()));
        assert_eq!(fetch(FILES, "/console/assets/a-0.js").await.0, 404);
    }

    #[test]
    fn only_an_asset_that_was_found_is_kept_for_good() {
        let is_kept = |path: &str| respond(FILES, path).headers()[header::CACHE_CONTROL] != "no-cache";
        assert!(is_kept("/console/assets/a-1.js"));
        assert!(!is_kept("/console/assets/a-2.js") && !is_kept("/console/"));
    }

    #[tokio::test]
    async fn a_build_without_node_says_what_is_missing() {
        assert_eq!(fetch(&[], "/console/runs/1").await, (404, MISSING.to_owned()));
    }
}
