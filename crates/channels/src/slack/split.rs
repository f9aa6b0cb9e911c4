//! Cuts text into escaped pieces that each fit a limit, and keeps code as code across a cut.

use super::markup::{escape, width};

const FENCE: &str = "```";

/// Cut first and escaped after, so that no entity is cut in two.
pub(super) fn split(text: &str, limit: usize) -> impl Iterator<Item = String> {
    let room = limit - 2 * (FENCE.len() + 1);
    let (mut rest, mut in_code) = (text.trim(), false);
    std::iter::from_fn(move || {
        let mut piece = "";
        while piece.trim().is_empty() {
            if rest.is_empty() {
                return None;
            }
            (piece, rest) = cut(rest, room);
        }
        let opening = if in_code { "```\n" } else { "" };
        in_code ^= piece.matches(FENCE).count() % 2 == 1;
        // The fence that this piece gets is the block's own, if that comes next.
        if in_code && let Some(after) = rest.strip_prefix("```\n").or((rest == FENCE).then_some("")) {
            (rest, in_code) = (after, false);
            return Some(format!("{opening}{}\n{FENCE}", escape(piece)));
        }
        Some(format!("{opening}{}{}", escape(piece), if in_code { "\n```" } else { "" }))
    })
}

/// After a paragraph, a line or a word, if one ends in the second half of what fits.
fn cut(text: &str, room: usize) -> (&str, &str) {
    let mut used = 0;
    let overflow = text.char_indices().find(|(_, character)| {
        used += width(*character);
        used > room
    });
    let Some((end, _)) = overflow else { return (text, "") };
    let fits = &text[..end];
    for gap in ["\n\n", "\n", " "] {
        if let Some(at) = fits.rfind(gap).filter(|at| *at > end / 2) {
            return (&text[..at], &text[at + gap.len()..]);
        }
    }
    match fits.trim_end_matches('`').len() {
        0 => text.split_at(end),
        before_fence => text.split_at(before_fence),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{
        super::markup::{from_markdown, unescape},
        *,
    };

    #[test]
    fn a_code_block_is_closed_and_opened_again() {
        let pieces: Vec<_> = split("See:\n```\na < b\nc > d\ne & f\n```\nDone.", 32).collect();
        assert_eq!(pieces, ["See:\n```\na &lt; b\n```", "```\nc &gt; d\ne &amp; f\n```", "Done."]);
        let pieces: Vec<_> = split("```\n0123456789 01234567\n```", 32).collect();
        assert_eq!(pieces, ["```\n0123456789 01234567\n```"]);
    }

    proptest! {
        #[test]
        fn every_piece_fits_and_nothing_is_lost(
            words in prop::collection::vec(
                prop::sample::select(vec!["a", " ", "\n", "`", "```", "&", "&lt;", "<", ">", "é", "🦀", "**", "# ", "~~"]),
                0..200,
            ),
        ) {
            let text = from_markdown(&words.concat());
            let pieces: Vec<_> = split(&text, 32).collect();
            for piece in &pieces {
                prop_assert!(piece.encode_utf16().count() <= 32 && !piece.contains(['<', '>']), "{:?}", piece);
            }
            let content = |text: &str| text.replace([' ', '\n', '`'], "");
            let shown: String = pieces.iter().map(|piece| unescape(piece)).collect();
            prop_assert_eq!(content(&shown), content(&text));
        }
    }
}
