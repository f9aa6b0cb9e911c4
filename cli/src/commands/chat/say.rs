//! The chat's own lines in the conversation.

use longrun_proto::v1::{Message, Role};

use crate::commands::output::{self, BOLD, CYAN, DIM, RED, clean, transcript};

pub const PROMPT: &str = "> ";

/// Further lines are indented, so that none can pose as another speaker's.
pub fn lines(style: &str, lead: &str, text: &str) {
    output::styled(style, &format!("{lead}{}", text.trim_end().replace('\n', "\n  ")));
}

pub fn aside(text: &str) {
    output::styled(DIM, text);
}

pub fn problem(text: impl ToString) {
    output::styled(RED, &text.to_string());
}

pub fn gap() {
    output::styled("", "");
}

pub fn own(text: &str) {
    lines(BOLD, PROMPT, text);
}

/// A stored message, much as it looked when it was new.
pub fn stored(message: &Message) {
    let text = transcript::content(message);
    match message.role() {
        Role::User | Role::Unspecified => {
            gap();
            own(&text);
        }
        Role::Assistant if text.is_empty() => {}
        Role::Assistant => output::styled("", text.trim_end()),
        Role::Tool => lines(if message.is_error { RED } else { DIM }, "← ", &clean::brief(&text)),
        Role::System => aside(&format!("[{}]", clean::brief(&text))),
    }
    for call in &message.tool_calls {
        lines(CYAN, "→ ", &format!("{} {}", clean::line(&call.name), clean::brief(&call.arguments)));
    }
    if message.partial {
        aside("[stopped here]");
    }
}
