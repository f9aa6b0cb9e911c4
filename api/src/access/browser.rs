//! Keeps web pages from driving a server that asks for no login.

use std::net::IpAddr;

use http::{header, request::Parts, uri::Authority};
use url::Url;

pub(crate) fn check_origin(text: &str) -> Result<(), String> {
    match Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")) {
        Some(url) if url.origin().ascii_serialization() == text => Ok(()),
        Some(url) => Err(format!("is more than an origin; write {}", url.origin().ascii_serialization())),
        None => Err("is not an origin; write it as in https://app.example.com".into()),
    }
}

/// A page can point its own name at loopback, and is then of the same origin. Only its `Host` gives it away.
pub(super) fn check(head: &Parts, is_loopback: bool, listed: &[String]) -> Result<(), &'static str> {
    let written = || head.headers.get(header::HOST)?.as_bytes().try_into().ok();
    let host: Option<Authority> = head.uri.authority().cloned().or_else(written);
    if is_loopback && !host.as_ref().is_some_and(|host| is_local(host.host())) {
        return Err(
            "a server without keys answers only to localhost and loopback addresses; create a key to use another name",
        );
    }
    let Some(origin) = head.headers.get(header::ORIGIN) else { return Ok(()) };
    let origin = origin.to_str().unwrap_or_default();
    let is_own = origin.split_once("://").zip(host).is_some_and(|((_, origin), host)| host == origin);
    if is_own || listed.iter().any(|listed| listed == origin) {
        return Ok(());
    }
    Err("pages of this origin may not call; the operator lists those that may under `api.cors_origins`")
}

fn is_local(host: &str) -> bool {
    let address = host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
    host.trim_end_matches('.').eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}
