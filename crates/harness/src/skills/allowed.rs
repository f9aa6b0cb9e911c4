//! Whether the entries of `allowed-tools` cover a call. What is not understood covers nothing.

use globset::GlobBuilder;
use longrun_core::JsonObject;
use serde_json::Value;
use url::Url;

use super::shell::{self, wildcard};
use crate::subagents;

/// The names that skills written for Claude Code use, in lower case, with the tools that do that work here.
const ALIASES: [(&str, &[&str]); 7] = [
    ("read", &["read_file", "view_image"]),
    ("write", &["write_file", "present_files"]),
    ("edit", &["edit_file"]),
    ("multiedit", &["edit_file"]),
    ("webfetch", &["web_fetch"]),
    ("agent", &[subagents::TOOL]),
    ("askuserquestion", &["ask_user"]),
];

/// Reads after "allows".
pub fn describe(rules: &[String]) -> String {
    if rules.is_empty() { "no tools".into() } else { format!("only {}", rules.join(", ")) }
}

/// `tool` is its name in the agent's file. The error is what there is to add to the list of rules.
pub fn judge(rules: &[String], tool: &str, arguments: &JsonObject) -> Result<(), String> {
    let mut patterns = Vec::new();
    for rule in rules {
        let parts = rule.strip_suffix(')').and_then(|rule| rule.split_once('('));
        match parts.unwrap_or((rule, "*")) {
            (name, _) if !names(name, tool) => {}
            (_, "*") => return Ok(()),
            (_, pattern) => patterns.push(pattern.trim()),
        }
    }
    let text = |name| arguments.get(name).and_then(Value::as_str).unwrap_or_default();
    let covers = |pattern: &&str| match tool {
        "read_file" | "view_image" | "write_file" | "edit_file" | "ls" => covers_path(pattern, text("path")),
        "web_fetch" => covers_host(pattern, text("url")),
        subagents::TOOL => *pattern == text("agent"),
        _ => false,
    };
    match tool {
        "bash" if !patterns.is_empty() => {
            shell::judge(&patterns, text("command")).map_err(|why| format!(", and {why}"))
        }
        _ if patterns.iter().any(covers) => Ok(()),
        _ => Err(String::new()),
    }
}

fn names(name: &str, tool: &str) -> bool {
    let Some((server, own)) = tool.split_once('.') else {
        let mut aliases = ALIASES.iter().filter(|(alias, _)| alias.eq_ignore_ascii_case(name));
        return name == "*"
            || name.eq_ignore_ascii_case(tool)
            || aliases.any(|(_, tools)| tools.contains(&tool));
    };
    let (rest, is_mcp) = name.strip_prefix("mcp__").map_or((name, false), |rest| (rest, true));
    match rest.strip_prefix(server) {
        Some("") => is_mcp,
        Some(rest) => rest.strip_prefix("__").or(rest.strip_prefix('.')).is_some_and(|it| wildcard(it, own)),
        None => name == "*",
    }
}

/// A relative path or pattern starts in the workspace, and a pattern without a `/` holds at any depth there.
fn covers_path(pattern: &str, path: &str) -> bool {
    let absolute = |path: &str| {
        let start = if path.starts_with('/') { "" } else { "workspace" };
        let parts = [start].into_iter().chain(path.split('/')).filter(|part| !matches!(*part, "" | "."));
        parts.collect::<Vec<_>>().join("/")
    };
    let pattern = if pattern.contains('/') { absolute(pattern) } else { absolute(&format!("**/{pattern}")) };
    let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
    path.split('/').all(|part| part != "..")
        && glob.is_ok_and(|it| it.compile_matcher().is_match(absolute(path)))
}

fn covers_host(pattern: &str, url: &str) -> bool {
    let (domain, url) = (pattern.strip_prefix("domain:"), Url::parse(url).ok());
    let host = url.as_ref().and_then(Url::host_str);
    domain.zip(host).is_some_and(|(domain, host)| wildcard(&domain.trim().to_lowercase(), host))
}
