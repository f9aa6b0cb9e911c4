//! A conversation as its rails left it.

use longrun_proto::v1::{MessageSource, Role, list_messages_response::Item};

/// Gives each reply the text of its revision, and drops one that is left with nothing. Oldest first.
pub fn revised(items: impl IntoIterator<Item = Item>) -> Vec<Item> {
    let mut all = Vec::<Item>::new();
    for item in items {
        if item.source() != MessageSource::Revision {
            all.push(item);
            continue;
        }
        let is_reply = |it: &Item| it.message.as_ref().is_some_and(|it| it.role() == Role::Assistant);
        let Some(at) = all.iter().rposition(is_reply) else { continue };
        let reply = all[at].message.get_or_insert_default();
        reply.content = item.message.unwrap_or_default().content;
        if reply.content.is_empty() && reply.tool_calls.is_empty() {
            all.remove(at);
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use longrun_proto::v1::{Message, Part};

    use super::*;

    #[test]
    fn a_revision_takes_the_place_of_its_reply_and_an_empty_one_removes_it() {
        let said = |source: MessageSource, text: Option<&str>| {
            let content = Vec::from_iter(text.map(Part::text));
            let message = Some(Message { role: Role::Assistant.into(), content, ..Message::default() });
            Item { source: source.into(), message, ..Item::default() }
        };
        let (reply, revision) = (MessageSource::Unspecified, MessageSource::Revision);
        let listed =
            [said(reply, Some("a")), said(revision, None), said(reply, Some("b")), said(revision, Some("c"))];
        assert_eq!(revised(listed), [said(reply, Some("c"))]);
    }
}
