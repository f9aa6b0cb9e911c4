//! Cuts text into the terms that a full-text index holds.
//!
//! The databases' own parsers disagree with each other, depend on the server's locale, and take a sentence of Chinese
//! for one word. So both are given these terms, which hold only letters, marks and digits, and never an operator.
//! Stored items keep the terms that they were given: a change here needs them indexed again.

use indexmap::IndexSet;
use rust_stemmers::{Algorithm, Stemmer};
use serde_json::Value;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::TEXT;
use crate::{JsonObject, limits};

/// A longer word is known by its beginning.
const WORD_BYTES: usize = 48;

/// Left out of a query that has any other word.
const COMMON: &str = "a about am an and any are as at be been but by can could d did do does for from had has have he \
    her him his how i if in is it its ll m me my of on or our please re s she should so t that the their them there \
    they this to ve was we were what when where which who why with would you your 的 了 是 我 你 吗";

/// Those of an item's key, and of the names, texts and numbers in its value, each once.
pub fn of_item(key: &str, value: &JsonObject) -> Vec<String> {
    let mut text = key.to_owned();
    gather_fields(value, &mut text);
    terms(split(&text), limits::MEMORY_WORDS)
}

pub fn of_query(query: &str) -> Vec<String> {
    let (common, telling): (Vec<_>, Vec<_>) =
        split(query).into_iter().partition(|word| COMMON.split(' ').any(|common| common == word));
    terms(if telling.is_empty() { common } else { telling }, limits::MEMORY_QUERY_WORDS)
}

fn gather_fields(fields: &JsonObject, text: &mut String) {
    for (name, value) in fields {
        // Every item that an agent wrote would match this one.
        if name != TEXT {
            text.extend([" ", name]);
        }
        gather(value, text);
    }
}

fn gather(value: &Value, text: &mut String) {
    match value {
        Value::String(more) => text.extend([" ", more]),
        Value::Number(number) => text.extend([" ", &number.to_string()]),
        Value::Array(items) => items.iter().for_each(|item| gather(item, text)),
        Value::Object(fields) => gather_fields(fields, text),
        Value::Null | Value::Bool(_) => {}
    }
}

/// Words in lower case. Where a script marks no words, each pair of characters is one, and so is each ideograph.
fn split(text: &str) -> Vec<String> {
    let letters: Vec<char> = text.nfkc().flat_map(char::to_lowercase).filter(|c| !is_ornament(*c)).collect();
    let mut words = Vec::new();
    for run in letters.split(|c| !c.is_alphanumeric() && !is_combining_mark(*c)) {
        for piece in run.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b)) {
            if piece.len() > 1 && piece.iter().all(|c| is_unspaced(*c)) {
                words.extend(piece.windows(2).map(String::from_iter));
                words.extend(piece.iter().filter(|c| is_ideograph(**c)).map(char::to_string));
            } else {
                words.push(String::from_iter(piece));
            }
        }
    }
    words
}

fn terms(words: Vec<String>, most: usize) -> Vec<String> {
    let (english, russian) = (Stemmer::create(Algorithm::English), Stemmer::create(Algorithm::Russian));
    let mut terms = IndexSet::new();
    for word in &words {
        let word = &word[..word.floor_char_boundary(WORD_BYTES)];
        // Russian endings are told by letters that folding would change.
        let is_russian = word.chars().all(|c| matches!(c, 'а'..='я' | 'ё'));
        let term = if is_russian { fold(&russian.stem(&word.replace('ё', "е"))) } else { fold(word) };
        terms.insert(if term.is_ascii() { english.stem(&term).into_owned() } else { term });
        if terms.len() == most {
            break;
        }
    }
    terms.into_iter().collect()
}

/// Takes accents off, and spells alike what people type either way.
fn fold(word: &str) -> String {
    let mut folded = String::with_capacity(word.len());
    for letter in word.nfd().filter(|c| !is_ornament(*c)).nfc() {
        match letter {
            'ß' => folded.push_str("ss"),
            'æ' => folded.push_str("ae"),
            'œ' => folded.push_str("oe"),
            'ø' => folded.push('o'),
            'ł' => folded.push('l'),
            'đ' => folded.push('d'),
            'ı' => folded.push('i'),
            'ς' => folded.push('σ'),
            letter => folded.push(letter),
        }
    }
    folded
}

/// Accents, the optional vowels of Hebrew and Arabic, soft hyphens, and selectors of a glyph.
fn is_ornament(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}' | '\u{64b}'..='\u{65f}' | '\u{ad}' | '\u{fe00}'..='\u{fe0f}')
        || (matches!(c, '\u{591}'..='\u{5c7}') && is_combining_mark(c))
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// Also Thai and Lao, Burmese, Khmer, kana, and Korean, which joins particles to its words.
fn is_unspaced(c: char) -> bool {
    is_ideograph(c)
        || matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}')
        || matches!(c, '\u{3040}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}')
}
