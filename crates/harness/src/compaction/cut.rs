//! How large a history is, and where it may be cut.

use std::sync::Arc;

use longrun_core::message::{self, Message};

pub const BYTES_PER_TOKEN: u64 = message::BYTES_PER_TOKEN as u64;
const TOKENS_PER_MESSAGE: u64 = 4;

/// An estimate.
pub fn tokens(messages: &[Arc<Message>]) -> u64 {
    messages.iter().map(|message| TOKENS_PER_MESSAGE + message.weight() as u64 / BYTES_PER_TOKEN).sum()
}

/// How many messages to replace so that about `keep` tokens stay. A call goes with its results, what a user
/// has said since the last reply always stays, and the last step does if it is within `spare`.
pub fn cut(history: &[Arc<Message>], keep: u64, spare: u64) -> usize {
    let is_reply = |message: &Arc<Message>| matches!(**message, Message::Assistant(_) | Message::Tool(_));
    let unanswered = history.iter().rposition(is_reply).map_or(0, |last| last + 1);
    let (mut cut, mut kept) = (unanswered, tokens(&history[unanswered..]));
    for index in (0..unanswered).rev() {
        kept += tokens(&history[index..=index]);
        if matches!(*history[index], Message::Tool(_)) {
            continue;
        }
        let is_unread = cut == history.len() && index + 1 < cut;
        if kept > if is_unread { spare.max(keep) } else { keep } {
            break;
        }
        cut = index;
    }
    cut
}

#[cfg(test)]
mod tests {
    use longrun_core::message::{Assistant, ToolCall, check_pairing};

    use super::*;

    #[test]
    fn no_cut_parts_a_call_from_its_result_or_takes_what_is_unanswered() {
        let call = |id: &str| ToolCall { id: id.into(), ..ToolCall::default() };
        let asks = |ids: &[&str]| {
            Message::Assistant(Assistant { calls: ids.iter().map(|id| call(id)).collect(), ..<_>::default() })
        };
        let result = |id, bytes| Message::Tool(message::ToolResult::text(id, "x".repeat(bytes)));
        let history = [
            Message::user("go"),
            asks(&["a", "b"]),
            result("a", 400),
            result("b", 8),
            asks(&["c"]),
            result("c", 80),
            Message::user("and?"),
        ];
        let history = history.map(Arc::new);
        let cuts: std::collections::BTreeSet<_> = (0..200).map(|keep| cut(&history, keep, 0)).collect();
        assert_eq!(Vec::from_iter(cuts.clone()), [0, 1, 4, 6]);
        for at in cuts {
            assert_eq!(check_pairing(history[at..].iter().map(AsRef::as_ref)), Ok(()));
        }
        assert_eq!([cut(&history[..6], 0, 0), cut(&history[..6], 0, 30)], [6, 4]);
    }
}
