//! Messages in every form that LangChain takes.

use longrun_core::{
    invalid::{Invalid, quote},
    limits,
    message::{Assistant, Image, Message, Part, ToolCall, ToolResult, content_text},
};
use serde_json::{Value, json};

/// An id may be empty.
pub type Given = (String, Message);

/// One message, or a list of them.
pub fn messages(field: &str, value: &Value) -> Result<Vec<Given>, Invalid> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    if items.len() > limits::INPUT_MESSAGES {
        return Err(Invalid::new(field, format!("has more than {} messages", limits::INPUT_MESSAGES)));
    }
    let read =
        |(index, item)| message(item).map_err(|problem| Invalid::new(format!("{field}[{index}]"), problem));
    items.iter().enumerate().map(read).collect()
}

fn message(value: &Value) -> Result<Given, String> {
    let spelt_out;
    let (role, fields) = match value {
        Value::String(text) => return Ok((String::new(), Message::user(text))),
        Value::Array(pair) if let [role, content] = &pair[..] => {
            spelt_out = json!({ "content": content });
            (role, &spelt_out)
        }
        // As `toJSON` and `message_to_dict` wrap one.
        _ if value["type"] == "constructor" => {
            (value["id"].as_array().and_then(|path| path.last()).unwrap_or(value), &value["kwargs"])
        }
        _ if value["data"].is_object() => (&value["type"], &value["data"]),
        _ => (first(value, &["role", "type"]), value),
    };
    let role = role.as_str().ok_or("needs a `role` or a `type`")?;
    let (parts, reasoning) = content(first(fields, &["content", "contentBlocks", "content_blocks"]))?;
    let text = || match parts.iter().all(|part| matches!(part, Part::Text(_))) {
        true => Ok(content_text(&parts)),
        false => Err("has an image, which only a human's message or a tool's can"),
    };
    let message = match &*role.trim_end_matches("Chunk").trim_end_matches("Message").to_lowercase() {
        "human" | "user" => Message::User(parts),
        "system" | "developer" => Message::System(text()?),
        "ai" | "assistant" => {
            let calls =
                fields["tool_calls"].as_array().into_iter().flatten().map(call).collect::<Result<_, _>>()?;
            Message::Assistant(Assistant { text: text()?, reasoning, calls, ..Assistant::default() })
        }
        "tool" => Message::Tool(ToolResult {
            call_id: fields["tool_call_id"].as_str().ok_or("needs a `tool_call_id`")?.to_owned(),
            content: parts,
            is_error: fields["status"] == "error",
        }),
        "remove" => {
            return Err(
                "`remove` is not supported, as a log is never edited; go on from an earlier checkpoint"
                    .into(),
            );
        }
        _ => return Err(format!("{} is no role; write human, ai, system or tool", quote(role))),
    };
    Ok((fields["id"].as_str().unwrap_or_default().to_owned(), message))
}

/// LangChain's form, or OpenAI's.
fn call(value: &Value) -> Result<ToolCall, String> {
    let named = value.get("function").unwrap_or(value);
    let arguments = match first(named, &["args", "arguments"]) {
        Value::String(text) => text.clone(),
        Value::Null => "{}".to_owned(),
        json => json.to_string(),
    };
    let (id, name) = value["id"]
        .as_str()
        .zip(named["name"].as_str())
        .ok_or("has a tool call without an `id` or a `name`")?;
    Ok(ToolCall { id: id.into(), name: name.into(), arguments })
}

/// With any reasoning apart.
fn content(value: &Value) -> Result<(Vec<Part>, String), String> {
    let (mut parts, mut reasoning) = (Vec::new(), String::new());
    for block in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
        match (block, block["type"].as_str()) {
            (Value::Null, _) => {}
            (Value::String(text), _) => parts.push(Part::Text(text.clone())),
            (_, Some("text" | "input_text" | "output_text")) => {
                parts.push(Part::Text(
                    block["text"].as_str().ok_or("has a text block without `text`")?.into(),
                ));
            }
            (_, Some("image" | "image_url" | "input_image")) => {
                parts.push(Part::Image(Image::Url(image(block)?)))
            }
            (_, Some("reasoning" | "thinking")) => {
                reasoning += first(block, &["reasoning", "thinking"]).as_str().unwrap_or_default()
            }
            // They repeat `tool_calls`.
            (_, Some("tool_call" | "tool_use")) => {}
            (_, Some(kind)) => {
                return Err(format!(
                    "has a block of type {}, which is not supported; send text or an image",
                    quote(kind)
                ));
            }
            (_, None) => return Err("has content that is neither text nor blocks with a `type`".into()),
        }
    }
    parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
    Ok((parts, reasoning))
}

fn image(block: &Value) -> Result<String, &'static str> {
    let source = block.get("source").or(block.get("image_url")).unwrap_or(block);
    if let Some(url) = source.as_str().or(source["url"].as_str()) {
        return Ok(url.to_owned());
    }
    let kind = first(source, &["mime_type", "mimeType", "media_type"]).as_str();
    let inline = kind.zip(first(source, &["base64", "data"]).as_str());
    inline
        .map(|(kind, data)| format!("data:{kind};base64,{data}"))
        .ok_or("has an image with no `url`, and no data with a `mime_type`")
}

fn first<'a>(value: &'a Value, keys: &[&str]) -> &'a Value {
    keys.iter().map(|key| &value[key]).find(|found| !found.is_null()).unwrap_or(&Value::Null)
}
