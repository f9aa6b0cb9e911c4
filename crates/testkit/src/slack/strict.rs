//! The Web API's rules, each with its error. A code that starts with `test_` is for what Slack would let pass.

use axum::http::HeaderMap;
use serde_json::Value;

use super::TOKEN;

pub(super) fn check(method: &str, headers: &HeaderMap, arguments: &Value) -> Result<(), &'static str> {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    require(header("authorization").ok_or("not_authed")? == format!("Bearer {TOKEN}"), "invalid_auth")?;
    require(header("content-type") == Some("application/json; charset=utf-8"), "test_post_type")?;
    require(arguments.is_object(), "json_not_object")?;
    match method {
        "auth.test" => return Ok(()),
        "chat.postMessage" => {
            require(arguments["unfurl_links"] == false && arguments["unfurl_media"] == false, "test_unfurl")?;
        }
        "chat.postEphemeral" => require(arguments["user"].is_string(), "user_not_in_channel")?,
        "chat.update" => require(is_ts(&arguments["ts"]), "message_not_found")?,
        _ => return Err("unknown_method"),
    }
    let channel = arguments["channel"].as_str().unwrap_or_default();
    require(
        channel.starts_with(['C', 'D', 'G']) && channel.chars().all(char::is_alphanumeric),
        "channel_not_found",
    )?;
    require(arguments.get("thread_ts").is_none_or(is_ts), "invalid_arguments")?;
    require(fits(&arguments["text"], usize::MAX), "no_text")?;
    require(fits(&arguments["text"], 4000), "test_too_long")?;

    require(items(&arguments["blocks"]).count() <= 50, "invalid_blocks")?;
    require(texts(arguments).all(|text| fits(&text["text"], 3000)), "invalid_blocks")?;
    // The documentation has the code but no number. Slack's users report about this one.
    require(arguments["blocks"].to_string().chars().count() <= 13_000, "msg_blocks_too_long")?;
    let is_valid = |it: &Value| {
        it["text"]["type"] == "plain_text"
            && fits(&it["text"]["text"], 75)
            && fits(&it["action_id"], 255)
            && fits(&it["value"], 2000)
    };
    require(buttons(arguments).all(is_valid), "invalid_blocks")?;

    require(arguments["link_names"] != true && arguments["parse"] != "full", "test_mention")?;
    require(texts(arguments).all(|text| text["verbatim"] == true), "test_mention")?;
    let mut all = texts(arguments).chain([arguments]).filter_map(|it| it["text"].as_str());
    // An update ends by naming who pressed a button.
    let is_verdict = |text: &str| {
        let parts = text.strip_suffix(">.").and_then(|text| text.split_once("<@"));
        method == "chat.update"
            && parts.is_some_and(|(verdict, user)| is_escaped(verdict) && is_escaped(user))
    };
    require(all.all(|text| is_escaped(text) || is_verdict(text)), "test_unescaped")
}

/// The text objects of a message's sections and contexts.
pub(super) fn texts(message: &Value) -> impl Iterator<Item = &Value> {
    items(&message["blocks"]).flat_map(|block| match block["type"].as_str() {
        Some("section") => vec![&block["text"]],
        Some("context") => items(&block["elements"]).collect(),
        _ => Vec::new(),
    })
}

pub(super) fn buttons(message: &Value) -> impl Iterator<Item = &Value> {
    items(&message["blocks"]).flat_map(|block| items(&block["elements"])).filter(|it| it["type"] == "button")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn is_escaped(text: &str) -> bool {
    let is_entity = |after: &str| ["amp;", "lt;", "gt;"].iter().any(|name| after.starts_with(name));
    !text.contains(['<', '>']) && text.split('&').skip(1).all(is_entity)
}

fn is_ts(value: &Value) -> bool {
    value.as_str().is_some_and(|ts| ts.contains('.') && ts.parse::<f64>().is_ok())
}

fn fits(text: &Value, most: usize) -> bool {
    text.as_str().is_some_and(|text| (1..=most).contains(&text.chars().count()))
}

fn require(holds: bool, code: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(code) }
}
