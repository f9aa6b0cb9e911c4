//! What a person in a case says to a request.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny, MapAccess, Visitor},
};

const FORMS: &str = "`approve`, `deny`, `{ deny: REASON }` or `{ answer: TEXT }`";

pub enum Answer {
    Approve,
    Deny(String),
    Text(String),
}

// By hand, because `deny` is both a word and a key.
impl<'de> Deserialize<'de> for Answer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(WordOrMap)
    }
}

struct WordOrMap;

impl<'de> Visitor<'de> for WordOrMap {
    type Value = Answer;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FORMS)
    }

    fn visit_str<E: Error>(self, word: &str) -> Result<Answer, E> {
        match word {
            "approve" => Ok(Answer::Approve),
            "deny" => Ok(Answer::Deny(String::new())),
            _ => Err(unclear()),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Answer, A::Error> {
        let answer = match map.next_key::<String>()?.as_deref() {
            Some("deny") => Answer::Deny(map.next_value()?),
            Some("answer") => Answer::Text(map.next_value()?),
            _ => return Err(unclear()),
        };
        map.next_key::<IgnoredAny>()?.map_or(Ok(answer), |_| Err(unclear()))
    }
}

fn unclear<E: Error>() -> E {
    E::custom(format!("must be {FORMS}"))
}
