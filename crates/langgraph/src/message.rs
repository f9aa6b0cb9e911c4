//! Messages as LangChain writes them.

use std::sync::Arc;

use longrun_core::message::{Assistant, Finish, Image, Message, Part, ToolCall, Usage, content_text};
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Said {
    /// Empty for a write that has yet to be merged.
    pub id: String,
    pub message: Arc<Message>,
    /// The tool that a result is from.
    pub tool: Option<String>,
    /// Of a model's reply.
    pub ending: Option<(Finish, Usage)>,
}

impl Said {
    pub fn new(id: String, message: Arc<Message>) -> Self {
        Self { id, message, tool: None, ending: None }
    }

    /// A reply that is still being written.
    pub fn draft(id: &str, text: &str, reasoning: &str) -> Self {
        let said = Assistant { text: text.into(), reasoning: reasoning.into(), ..Assistant::default() };
        Self::new(id.into(), Arc::new(Message::Assistant(said)))
    }

    pub fn assistant(&self) -> Option<&Assistant> {
        if let Message::Assistant(said) = &*self.message { Some(said) } else { None }
    }

    pub fn to_json(&self) -> Value {
        let (kind, content) = match &*self.message {
            Message::System(text) => ("system", text.as_str().into()),
            Message::User(parts) => ("human", content(parts)),
            Message::Assistant(said) => ("ai", said.text.as_str().into()),
            Message::Tool(result) => ("tool", content(&result.content)),
        };
        let mut json = json!({
            "type": kind,
            "id": Some(&self.id).filter(|id| !id.is_empty()),
            "content": null,
            "name": self.tool,
            "additional_kwargs": {},
            "response_metadata": {},
        });
        json["content"] = content;
        match &*self.message {
            Message::Assistant(said) => self.add_reply(said, &mut json),
            Message::Tool(result) => {
                json["tool_call_id"] = result.call_id.as_str().into();
                json["status"] = if result.is_error { "error" } else { "success" }.into();
            }
            Message::System(_) | Message::User(_) => {}
        }
        json
    }

    fn add_reply(&self, said: &Assistant, json: &mut Value) {
        let (valid, invalid): (Vec<_>, Vec<_>) =
            said.calls.iter().map(call).partition(|it| it["type"] == "tool_call");
        (json["tool_calls"], json["invalid_tool_calls"]) = (valid.into(), invalid.into());
        if !said.reasoning.is_empty() {
            json["additional_kwargs"]["reasoning_content"] = said.reasoning.as_str().into();
        }
        let Some((finish, tokens)) = self.ending else { return };
        json["usage_metadata"] = usage(tokens);
        json["response_metadata"]["finish_reason"] = match finish {
            _ if said.partial => Value::Null,
            Finish::Stop if said.calls.is_empty() => "stop".into(),
            Finish::Stop => "tool_calls".into(),
            Finish::Length => "length".into(),
            Finish::Refusal => "content_filter".into(),
        };
    }
}

pub fn call(ToolCall { id, name, arguments }: &ToolCall) -> Value {
    let Some(mut args) = self::arguments(arguments) else {
        let error = "the arguments are no JSON object";
        return json!({ "type": "invalid_tool_call", "id": id, "name": name, "args": arguments, "error": error });
    };
    // The names by which clients know a subagent's call.
    if let ("task", Some(agent), Some(prompt)) =
        (name.as_str(), args.get("agent").cloned(), args.get("prompt").cloned())
    {
        (args["subagent_type"], args["description"]) = (agent, prompt);
    }
    json!({ "type": "tool_call", "id": id, "name": name, "args": args })
}

pub fn arguments(text: &str) -> Option<Value> {
    serde_json::from_str(if text.trim().is_empty() { "{}" } else { text }).ok().filter(Value::is_object)
}

pub fn usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "total_tokens": usage.tokens(),
        "input_token_details": { "cache_read": usage.cache_read, "cache_creation": usage.cache_write },
        "output_token_details": { "reasoning": usage.reasoning },
    })
}

fn content(parts: &[Part]) -> Value {
    let image = |url: &str| json!({ "type": "image_url", "image_url": { "url": url } });
    let block = |part: &Part| match part {
        Part::Text(text) => json!({ "type": "text", "text": text }),
        Part::Image(Image::Url(url)) => image(url),
        Part::Image(Image::Inline { media_type, base64 }) => {
            image(&format!("data:{media_type};base64,{base64}"))
        }
    };
    match parts {
        [] | [Part::Text(_)] => content_text(parts).into(),
        _ => parts.iter().map(block).collect(),
    }
}
