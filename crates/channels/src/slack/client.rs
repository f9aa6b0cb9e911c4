//! One call to Slack's Web API, and whether its failure will pass.

use std::time::Duration;

use http::{StatusCode, header};
use longrun_egress::{
    Egress,
    webhook::{Setback, retry_after},
};
use longrun_secrets::Source;
use serde_json::Value;
use url::Url;

const ANSWER_BYTES: usize = 1024 * 1024;
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

/// These concern the conversation or the message. Any other may pass, as a bad token does once it is replaced.
const LASTING: [&str; 12] = [
    "cannot_reply_to_message",
    "channel_not_found",
    "invalid_arguments",
    "invalid_blocks",
    "is_archived",
    "messages_tab_disabled",
    "msg_blocks_too_long",
    "msg_too_long",
    "no_text",
    "not_in_channel",
    "restricted_action",
    "slack_connect_",
];

pub(super) struct Client {
    pub token: Source,
    base: Url,
    egress: Egress,
}

impl Client {
    pub fn new(token: Source, base: Url, timeout: Duration) -> Self {
        Self { token, base, egress: Egress::new(None, timeout) }
    }

    pub async fn call(&self, method: &str, arguments: &Value) -> Result<Value, Setback> {
        // The cause may name the operator's files, and so is not for those who list deliveries.
        let token = self.token.read().map_err(|error| {
            tracing::warn!(%error, "the token of a channel cannot be read");
            "its token cannot be read; the log says why".to_owned()
        })?;
        let url = format!("{}/{method}", self.base.as_str().trim_end_matches('/'));
        let request = self.egress.client_for(&self.base)?.post(url).bearer_auth(token.trim());
        let request = request.header(header::CONTENT_TYPE, "application/json; charset=utf-8");
        let mut response =
            request.body(arguments.to_string()).send().await.map_err(|error| self.egress.explain(&error))?;
        let (status, pause) = (response.status(), retry_after(&response).unwrap_or_default());
        if status == StatusCode::TOO_MANY_REQUESTS {
            return Err(Setback::wait("Slack answered 429", pause.max(SHORTEST_WAIT)));
        }
        if !status.is_success() {
            return Err(Setback {
                retry_after: pause,
                ..format!("Slack answered {}", status.as_u16()).into()
            });
        }
        let mut body = Vec::new();
        while body.len() < ANSWER_BYTES
            && let Some(chunk) = response.chunk().await.map_err(|error| self.egress.explain(&error))?
        {
            body.extend_from_slice(&chunk);
        }
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if answer["ok"] == true {
            Ok(answer)
        } else {
            Err(judge(answer["error"].as_str().unwrap_or_default(), pause))
        }
    }
}

fn judge(code: &str, pause: Duration) -> Setback {
    if !(1..=64).contains(&code.len()) || !code.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return "the answer is not one of Slack's".to_owned().into();
    }
    let error = format!("Slack answered `{code}`");
    if matches!(code, "rate_limited" | "ratelimited") {
        return Setback::wait(error, pause.max(SHORTEST_WAIT));
    }
    // Some codes have narrower forms, which begin with them.
    let lasting = LASTING.iter().any(|known| code.starts_with(known));
    Setback { lasting, ..error.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_waited_out_tried_again_or_given_up() {
        for (code, is_wait, lasting) in [
            ("rate_limited", true, false),
            ("ratelimited", true, false),
            ("token_revoked", false, false),
            ("restricted_action_thread_locked", false, true),
            ("slack_connect_file_link_sharing_blocked", false, true),
        ] {
            let setback = judge(code, Duration::ZERO);
            assert_eq!((setback.is_wait, setback.lasting), (is_wait, lasting), "{code}");
        }
    }
}
