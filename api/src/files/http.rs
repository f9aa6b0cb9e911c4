//! Files over plain HTTP. What an agent or a user wrote must never run as a page of this origin.

use std::ops::Range;

use axum::{
    Json, Router,
    body::Body,
    extract::{
        Path, Query, Request, State,
        rejection::{PathRejection, QueryRejection},
    },
    response::{IntoResponse, Response},
    routing::{get, put},
};
use futures::TryStreamExt;
use http::{Extensions, HeaderMap, Method, StatusCode, header};
use http_range_header::RangeUnsatisfiableError;
use longrun_core::invalid::Invalid;
use longrun_proto::v1;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use tonic::Status;

use crate::{
    Api,
    error::{HttpError, OrStatus},
};

/// What a browser shows without running anything. All else is a download.
const PASSIVE: [&str; 10] = [
    "text/plain",
    "text/markdown",
    "text/csv",
    "application/json",
    "image/png",
    "image/jpeg",
    "image/gif",
    "image/webp",
    "audio/mpeg",
    "video/mp4",
];

type Answer = Result<Response, HttpError>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Listing {
    folder: String,
    position: Option<u32>,
    artifacts: bool,
    page_size: u32,
    page_token: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct At {
    position: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct For {
    #[serde(default)]
    user: String,
}

pub(crate) fn routes(api: Api) -> Router {
    Router::new()
        .route("/v1/threads/{thread}/uploads/{name}", put(upload))
        .route("/v1/threads/{thread}/files", get(list))
        .route("/v1/threads/{thread}/files/{*path}", get(download))
        .with_state(api)
}

async fn upload(
    State(api): State<Api>,
    path: Result<Path<(String, String)>, PathRejection>,
    query: Result<Query<For>, QueryRejection>,
    request: Request,
) -> Answer {
    let (((thread_id, name), For { user }), (head, body)) = (address(path, query)?, request.into_parts());
    let size = head.headers.get(header::CONTENT_LENGTH).and_then(|size| size.to_str().ok()?.parse().ok());
    let first = v1::UploadFileRequest { thread_id, name, user, size, data: Vec::new() };
    let rest = body.into_data_stream().map_err(|_| Status::cancelled("the upload broke off"));
    Ok(Json(api.upload(call(head.extensions, first), rest).await?.file).into_response())
}

async fn list(
    State(api): State<Api>,
    path: Result<Path<String>, PathRejection>,
    query: Result<Query<Listing>, QueryRejection>,
    extensions: Extensions,
) -> Answer {
    let (thread_id, Listing { folder, position, artifacts, page_size, page_token }) = address(path, query)?;
    let request = v1::ListFilesRequest { thread_id, folder, position, artifacts, page_size, page_token };
    let (tenant, request) = api.open(call(extensions, request)).await?;
    Ok(Json(api.list(&tenant, request).await.or_status()?).into_response())
}

async fn download(
    State(api): State<Api>,
    path: Result<Path<(String, String)>, PathRejection>,
    query: Result<Query<At>, QueryRejection>,
    request: Request,
) -> Answer {
    let (((thread_id, path), At { position }), (head, _)) = (address(path, query)?, request.into_parts());
    let request = v1::DownloadFileRequest { thread_id, path: format!("/{path}"), position, ..<_>::default() };
    let (tenant, request) = api.open(call(head.extensions, request)).await?;
    let found = api.find(&tenant, &request).await.or_status()?;
    let (size, tag) = (found.file.size, format!("\"{}\"", found.handle));
    let response = described(&found.file).header(header::ETAG, &tag);
    let is_known =
        |tags: &str| tags.split(',').any(|it| [&*tag, "*"].contains(&it.trim().trim_start_matches("W/")));
    let (response, range) = match wanted(&head.headers, &tag, size) {
        _ if text(&head.headers, header::IF_NONE_MATCH).is_some_and(is_known) => {
            (response.status(StatusCode::NOT_MODIFIED), None)
        }
        Wanted::All => (response, Some(0..size)),
        Wanted::Part(range) => {
            let part = format!("bytes {}-{}/{size}", range.start, range.end - 1);
            (response.status(StatusCode::PARTIAL_CONTENT).header(header::CONTENT_RANGE, part), Some(range))
        }
        Wanted::Beyond => {
            let response = response.header(header::CONTENT_RANGE, format!("bytes */{size}"));
            (response.status(StatusCode::RANGE_NOT_SATISFIABLE), None)
        }
    };
    let length = range.as_ref().map(|range| (header::CONTENT_LENGTH, range.end - range.start));
    let body = match range.filter(|_| head.method != Method::HEAD) {
        Some(range) => Body::from_stream(api.content(&tenant, &found, range).await?),
        None => Body::empty(),
    };
    let response = length.into_iter().fold(response, |response, (name, value)| response.header(name, value));
    Ok(response.body(body).map_err(|error| Status::internal(error.to_string()))?)
}

fn described(file: &v1::File) -> http::response::Builder {
    let (media_type, disposition) = match file.media_type.as_str() {
        text if PASSIVE.contains(&text) && text.starts_with("text/") => {
            (format!("{text}; charset=utf-8"), "inline")
        }
        passive if PASSIVE.contains(&passive) => (passive.to_owned(), "inline"),
        _ => ("application/octet-stream".to_owned(), "attachment"),
    };
    let name = file.path.rsplit('/').next().unwrap_or_default();
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && !" .-_()".contains(c), "_");
    let exact = utf8_percent_encode(name, NON_ALPHANUMERIC);
    Response::builder()
        .header(header::CONTENT_TYPE, media_type)
        .header(
            header::CONTENT_DISPOSITION,
            format!("{disposition}; filename=\"{plain}\"; filename*=UTF-8''{exact}"),
        )
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'; media-src 'self'")
        .header(header::CACHE_CONTROL, "private, no-cache")
        .header(header::ACCEPT_RANGES, "bytes")
}

enum Wanted {
    All,
    Part(Range<u64>),
    Beyond,
}

/// RFC 9110 lets a server send the whole for a range that it does not understand, or for several.
fn wanted(headers: &HeaderMap, tag: &str, size: u64) -> Wanted {
    let is_same = text(headers, header::IF_RANGE).is_none_or(|known| known == tag);
    let asked = text(headers, header::RANGE)
        .filter(|_| is_same && size > 0)
        .map(http_range_header::parse_range_header);
    let Some(Ok(asked)) = asked.filter(|asked| asked.as_ref().is_ok_and(|it| it.ranges.len() == 1)) else {
        return Wanted::All;
    };
    match asked.validate(size).as_deref() {
        Ok([range]) => Wanted::Part(*range.start()..range.end() + 1),
        // The last so many bytes, of a file that has fewer.
        Err(RangeUnsatisfiableError::FileSuffixOutOfBounds) => Wanted::Part(0..size),
        _ => Wanted::Beyond,
    }
}

fn text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn address<P, Q>(
    path: Result<Path<P>, PathRejection>,
    query: Result<Query<Q>, QueryRejection>,
) -> Result<(P, Q), Status> {
    let path = path.map_err(|refusal| Invalid::new("path", refusal.body_text())).or_status()?;
    Ok((path.0, query.map_err(|refusal| Invalid::new("query", refusal.body_text())).or_status()?.0))
}

/// So that the rule of the gRPC call applies.
fn call<T>(extensions: Extensions, message: T) -> tonic::Request<T> {
    tonic::Request::from_parts(<_>::default(), extensions, message)
}
