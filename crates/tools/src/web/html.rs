//! A page as plain text. It builds no tree, so its time and memory are linear however the page nests.

use html5gum::{DefaultEmitter, Token, Tokenizer};
use longrun_core::limits;
use url::Url;

const HIDDEN: [&str; 6] = ["script", "style", "template", "noscript", "iframe", "noframes"];
const BLOCKS: &str = "address article aside blockquote br dd details div dl dt fieldset figcaption figure footer form \
    h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section summary table title tr ul";

#[derive(Default)]
struct Page {
    text: String,
    hidden: usize,
    preformatted: usize,
    link: Option<Url>,
}

pub(super) fn text(html: &str, base: &Url) -> String {
    let (mut emitter, mut page) = (DefaultEmitter::default(), Page::default());
    emitter.naively_switch_states(true);
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        // Each short link is written out whole.
        if page.text.len() > 2 * html.len() + limits::URL_BYTES {
            break;
        }
        match token {
            Token::StartTag(tag) => {
                let target = tag.attributes.get(&b"href"[..]).map(|it| String::from_utf8_lossy(it));
                let target = target.filter(|it| !it.starts_with('#')).and_then(|it| base.join(&it).ok());
                page.open(&String::from_utf8_lossy(&tag.name), target);
            }
            Token::EndTag(tag) => page.close(&String::from_utf8_lossy(&tag.name)),
            Token::String(words) if page.hidden == 0 => page.write(&String::from_utf8_lossy(&words)),
            _ => {}
        }
    }
    page.text.trim().to_owned()
}

impl Page {
    fn open(&mut self, name: &str, target: Option<Url>) {
        self.part(name);
        match name {
            _ if HIDDEN.contains(&name) => self.hidden += 1,
            _ if self.hidden > 0 => {}
            "a" => self.link = target.filter(|url| matches!(url.scheme(), "http" | "https")),
            "pre" => self.preformatted += 1,
            "li" => self.write("- "),
            "td" | "th" => self.write(" | "),
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => self.write("# "),
            _ => {}
        }
    }

    fn close(&mut self, name: &str) {
        match name {
            _ if HIDDEN.contains(&name) => self.hidden = self.hidden.saturating_sub(1),
            "a" => self.link.take().into_iter().for_each(|url| self.write(&format!(" ({url})"))),
            "pre" => self.preformatted = self.preformatted.saturating_sub(1),
            _ => {}
        }
        self.part(name);
    }

    fn part(&mut self, name: &str) {
        if BLOCKS.split(' ').any(|block| block == name) {
            self.text.truncate(self.text.trim_end_matches([' ', '\n']).len());
            self.text.push('\n');
        }
    }

    fn write(&mut self, words: &str) {
        for character in words.chars() {
            if self.preformatted > 0 || !character.is_ascii_whitespace() {
                self.text.push(character);
            } else if !self.text.ends_with([' ', '\n']) {
                self.text.push(' ');
            }
        }
    }
}
