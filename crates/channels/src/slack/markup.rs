//! Between a model's text and Slack's `mrkdwn`.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

/// Every mention and every link with a hidden target needs a `<`, so none is left after this.
pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub(super) fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// What a character counts toward a limit once it is escaped. In UTF-16 units, which is never too few.
pub(super) fn width(character: char) -> usize {
    match character {
        '&' => 5,
        '<' | '>' => 4,
        _ => character.len_utf16(),
    }
}

/// The same JSON, with nothing that could end a code block, or hide or reorder what an approver reads.
pub(super) fn plain_json(json: &str) -> String {
    let mut plain = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '`'
            | '\u{7f}'..='\u{9f}'
            | '\u{ad}'
            | '\u{34f}'
            | '\u{61c}'
            | '\u{115f}'..='\u{1160}'
            | '\u{17b4}'..='\u{17b5}'
            | '\u{180b}'..='\u{180f}'
            | '\u{200b}'..='\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}'
            | '\u{3164}'
            | '\u{fe00}'..='\u{fe0f}'
            | '\u{feff}'
            | '\u{ffa0}'
            | '\u{fff0}'..='\u{fffb}'
            | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e0fff}' => {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    plain.push_str(&format!("\\u{unit:04x}"));
                }
            }
            _ => plain.push(character),
        }
    }
    plain
}

/// Rewrites the marks that Slack would show as they are: bold, struck text, headings, and a code block's language.
pub(super) fn from_markdown(text: &str) -> String {
    let (mut edits, mut heading_end) = (Vec::<(Range<usize>, &str)>::new(), 0);
    for (event, Range { start, end }) in
        Parser::new_ext(text, Options::ENABLE_STRIKETHROUGH).into_offset_iter()
    {
        let (Event::Start(tag), Some(before), Some(source)) =
            (event, text.get(..start), text.get(start..end))
        else {
            continue;
        };
        // Slack reads no mark inside a word, and there it is more likely arithmetic.
        let begins_word = !before.ends_with(char::is_alphanumeric);
        let ends = |mark| [(start..start + 2, mark), (end.saturating_sub(2)..end, mark)];
        match tag {
            Tag::Strong if begins_word && source.starts_with("**") => {
                edits.extend(ends(if start < heading_end { "" } else { "*" }));
            }
            Tag::Strikethrough if begins_word && source.starts_with("~~") => edits.extend(ends("~")),
            Tag::Heading { .. } if source.starts_with('#') => {
                let (title, last) =
                    (source.trim_start_matches('#').trim_start(), start + source.trim_end().len());
                if !title.is_empty() {
                    edits.extend([(start..end - title.len(), "*"), (last..last, "*")]);
                    heading_end = end;
                }
            }
            // Anything but a language's name is the first line of code, as Slack lets people write it.
            Tag::CodeBlock(CodeBlockKind::Fenced(language))
                if source.starts_with("```")
                    && language.chars().all(|c| c.is_ascii_alphanumeric() || "+#-_".contains(c)) =>
            {
                edits.extend(source.find('\n').map(|line| (start..start + line, "```")));
            }
            _ => {}
        }
    }
    edits.sort_by_key(|(range, _)| range.start);
    let (mut rewritten, mut done) = (String::with_capacity(text.len()), 0);
    for (range, mark) in edits {
        if let Some(kept) = text.get(done..range.start).filter(|_| text.is_char_boundary(range.end)) {
            rewritten.extend([kept, mark]);
            done = range.end;
        }
    }
    rewritten + text.get(done..).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_marks_are_rewritten_and_code_is_left_alone() {
        for (markdown, slack) in [
            ("## A **big** plan\nIt is **bold**, not ~~meek~~.", "*A big plan*\nIt is *bold*, not ~meek~."),
            ("```python\nx = a ** b ** c # **no**\n```", "```\nx = a ** b ** c # **no**\n```"),
            ("```SELECT id\nFROM runs\n```", "```SELECT id\nFROM runs\n```"),
            ("`**kept**`, 2**3**4 and __init__.py", "`**kept**`, 2**3**4 and __init__.py"),
        ] {
            assert_eq!(from_markdown(markdown), slack);
        }
    }

    #[test]
    fn plain_json_means_the_same() {
        let value = serde_json::json!({ "to": "```\u{202e}né\u{e0041}\u{61c}\u{fe01}\u{e0100}" });
        let plain = plain_json(&value.to_string());
        assert!(!plain.contains('`') && plain.chars().filter(|c| !c.is_ascii()).eq(['é']), "{plain}");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&plain).unwrap(), value);
    }
}
