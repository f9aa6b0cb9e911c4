//! What the model is told of each tool.

use longrun_core::{agent, prompt::ToolSpec};
use serde_json::json;

use crate::{local::COMMAND_SECONDS, settings::Profile};

const PLACES: &str = "Work in /workspace, where relative paths start. The user's files are in /uploads, and what you \
    make for them goes in /outputs.";

pub(super) fn of(name: &str, asked: &agent::Sandbox, profile: &Profile) -> ToolSpec {
    let (text, path) = (json!({ "type": "string" }), json!({ "type": "string", "minLength": 1 }));
    let count = |description: String| json!({ "type": "integer", "minimum": 1, "description": description });
    let start = json!({ "type": "string", "description": "By default /workspace." });
    let (description, properties, required): (String, _, &[&str]) = match name {
        "bash" => (
            shell(asked, profile),
            json!({ "command": path, "timeout": count(format!("In seconds. By default {COMMAND_SECONDS}.")) }),
            &["command"],
        ),
        "read_file" => (
            format!("Reads a text file, or some of its lines. {PLACES}"),
            json!({ "path": path, "offset": count("The first line, from 1.".into()), "limit": count("How many lines.".into()) }),
            &["path"],
        ),
        "write_file" => (
            format!("Creates or replaces a text file, with its folders. {PLACES}"),
            json!({ "path": path, "content": text }),
            &["path", "content"],
        ),
        "edit_file" => (
            "Replaces text in a file. `old_text` must be there exactly once, unless `replace_all` is set."
                .into(),
            json!({ "path": path, "old_text": path, "new_text": text, "replace_all": { "type": "boolean" } }),
            &["path", "old_text", "new_text"],
        ),
        "ls" => ("Lists a folder, with the sizes of its files.".into(), json!({ "path": start }), &[]),
        "glob" => (
            "Finds the files below `path` that match a pattern, such as **/*.py.".into(),
            json!({ "pattern": path, "path": start }),
            &["pattern"],
        ),
        "grep" => (
            "Finds the lines that match a regular expression, in a file or below a folder.".into(),
            json!({
                "pattern": path,
                "path": start,
                "glob": { "type": "string", "description": "Only files that match this, such as *.rs." },
                "ignore_case": { "type": "boolean" },
            }),
            &["pattern"],
        ),
        "view_image" => {
            ("Shows you a PNG, JPEG, GIF or WebP file.".into(), json!({ "path": path }), &["path"])
        }
        _ => (
            "Offers finished files, usually in /outputs, to the user for download.".into(),
            json!({ "paths": { "type": "array", "items": path, "minItems": 1, "maxItems": 100 } }),
            &["paths"],
        ),
    };
    let parameters = json!({ "type": "object", "properties": properties, "required": required });
    ToolSpec::new(name, description, parameters)
}

fn shell(asked: &agent::Sandbox, profile: &Profile) -> String {
    let places = match profile.unconfined {
        true => {
            "It starts in the workspace. Reach the user's files as ../uploads, and put what you make for them in ../outputs."
        }
        false => PLACES,
    };
    let lasting = match asked.is_read_only() {
        true => "These are read-only. Only /tmp can be written, and is emptied after each command.",
        false => {
            "Only files there last: no variable, directory change, background process or /tmp reaches the next \
            command, and ignored folders such as node_modules and .venv may be gone by then."
        }
    };
    let network = if profile.is_sealed() { " There is no network." } else { "" };
    format!("Runs a command with bash, and returns its output. {places} {lasting}{network}")
}
