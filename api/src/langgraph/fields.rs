//! What a request says. Each field is taken once, and any that is left over is refused by name.

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use http::request::Parts;
use longrun_core::{JsonObject, invalid::Invalid, limits, prompt::Digest};
use longrun_proto::{json, well_known};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::Refusal;

/// Those in a route's path.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Names {
    pub thread: String,
    pub run: String,
    pub name: String,
    pub checkpoint: String,
    pub namespace: String,
}

/// Those of the body and of the query. Null counts as absent.
#[derive(Default)]
pub(super) struct Fields {
    values: JsonObject,
    /// Where they lie in the request, for errors.
    prefix: String,
}

pub(super) struct Body(pub Value);

impl<S: Send + Sync> FromRequestParts<S> for Names {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let names = Option::<Path<Self>>::from_request_parts(head, state).await;
        Ok(names
            .map_err(|refusal| Invalid::new("path", refusal.body_text()))?
            .map(|it| it.0)
            .unwrap_or_default())
    }
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refusal> {
        let refuse = |problem: String| Invalid::new("body", problem);
        let bytes = axum::body::to_bytes(request.into_body(), limits::REQUEST_BYTES).await;
        let bytes =
            bytes.map_err(|_| refuse(format!("broke off, or is over {} bytes", limits::REQUEST_BYTES)))?;
        let text =
            str::from_utf8(&bytes).map_err(|_| refuse("is not UTF-8".into()))?.trim_start_matches('\u{feff}');
        Ok(Self(if text.trim().is_empty() {
            Value::Null
        } else {
            limits::parse_exactly(text).map_err(refuse)?
        }))
    }
}

impl<S: Send + Sync> FromRequest<S> for Fields {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let query = request.uri().query().unwrap_or_default().to_owned();
        let mut fields = Self::of("", Body::from_request(request, state).await?.0)?;
        for (key, text) in url::form_urlencoded::parse(query.as_bytes()).filter(|(_, text)| !text.is_empty())
        {
            match fields.values.entry(key).or_insert(Value::Null) {
                absent @ Value::Null => *absent = text.into(),
                Value::Array(list) => list.push(text.into()),
                one => *one = vec![one.take(), text.into()].into(),
            }
        }
        Ok(fields)
    }
}

impl Fields {
    pub fn of(name: &str, value: Value) -> Result<Self, Invalid> {
        let prefix = if name.is_empty() { String::new() } else { format!("{name}.") };
        match value {
            Value::Null => Ok(Self { values: JsonObject::new(), prefix }),
            // The JavaScript client leaves some keys in camel case.
            Value::Object(values) => {
                let values = values.into_iter().filter(|(_, value)| !value.is_null());
                Ok(Self { values: values.map(|(key, value)| (snake_case(key), value)).collect(), prefix })
            }
            _ => Err(Invalid::new(if name.is_empty() { "body" } else { name }, "must be a JSON object")),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    /// Of those that are left, and of what else makes two requests the same.
    pub fn digest(&self, more: Value) -> Digest {
        let mut all = serde_json::json!([self.values, more]);
        all.sort_all_objects();
        Digest::of(all.to_string().as_bytes())
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.values.insert(key.into(), value.into());
    }

    pub fn value(&mut self, key: &str) -> Value {
        self.values.swap_remove(key).unwrap_or_default()
    }

    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, Invalid> {
        serde_json::from_value(self.value(key)).map_err(|error| self.refuse(key, error.to_string()))
    }

    pub fn text(&mut self, key: &str) -> Result<String, Invalid> {
        self.take(key).map(Option::unwrap_or_default)
    }

    pub fn required<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, Invalid> {
        self.take(key)?.ok_or_else(|| self.refuse(key, "is required"))
    }

    pub fn object(&mut self, key: &str) -> Result<JsonObject, Invalid> {
        self.take(key).map(Option::unwrap_or_default)
    }

    pub fn inner(&mut self, key: &str) -> Result<Self, Invalid> {
        Self::of(&format!("{}{key}", self.prefix), self.value(key))
    }

    /// The first choice is the default.
    pub fn choice(&mut self, key: &str, choices: &[&'static str]) -> Result<&'static str, Invalid> {
        let given: Option<String> = self.take(key)?;
        let chosen = choices.iter().find(|choice| given.as_ref().is_none_or(|given| given == *choice));
        chosen.copied().ok_or_else(|| self.refuse(key, format!("must be one of {}", choices.join(", "))))
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>, Invalid> {
        match self.unquoted(key) {
            Value::Null => Ok(None),
            value if value == true || value == 1 => Ok(Some(true)),
            value if value == false || value == 0 => Ok(Some(false)),
            _ => Err(self.refuse(key, "must be true or false")),
        }
    }

    pub fn count(&mut self, key: &str) -> Result<Option<u32>, Invalid> {
        serde_json::from_value(self.unquoted(key))
            .map_err(|_| self.refuse(key, "must be a whole number, and not negative"))
    }

    /// A number of some unit.
    pub fn duration(&mut self, key: &str, seconds: f64) -> Result<Option<Duration>, Invalid> {
        let duration =
            self.take::<f64>(key)?.map(|number| Duration::try_from_secs_f64(number * seconds)).transpose();
        duration.map_err(|_| self.refuse(key, "is negative, or too large"))
    }

    /// A list, or in a query its JSON or its items with commas between.
    pub fn list(&mut self, key: &str) -> Result<Vec<String>, Invalid> {
        match self.value(key) {
            Value::Null => Ok(Vec::new()),
            Value::String(text) => {
                Ok(serde_json::from_str(&text)
                    .unwrap_or_else(|_| text.split(',').map(str::to_owned).collect()))
            }
            list => serde_json::from_value(list).map_err(|_| self.refuse(key, "must be a list of strings")),
        }
    }

    /// Refuses an option that Longrun cannot honour, unless it asks for nothing.
    pub fn unsupported(&mut self, key: &str, why: &str) -> Result<(), Invalid> {
        match self.unquoted(key) {
            Value::Null | Value::Bool(false) => Ok(()),
            Value::Array(items) if items.is_empty() => Ok(()),
            Value::Object(fields) if fields.values().all(Value::is_null) => Ok(()),
            _ => Err(self.refuse(key, format!("is not supported: {why}"))),
        }
    }

    pub fn finish(self) -> Result<(), Invalid> {
        self.values.keys().next().map_or(Ok(()), |key| Err(self.refuse(key, "is not supported")))
    }

    pub fn refuse(&self, key: &str, problem: impl Into<String>) -> Invalid {
        Invalid::new(format!("{}{key}", self.prefix), problem)
    }

    /// A query has only text.
    fn unquoted(&mut self, key: &str) -> Value {
        match self.value(key) {
            Value::String(text) => serde_json::from_str(&text.to_lowercase()).unwrap_or(text.into()),
            value => value,
        }
    }
}

pub(super) fn to_struct(field: &str, object: &JsonObject) -> Result<Option<well_known::Struct>, Invalid> {
    json::to_struct(object).map(Some).map_err(|error| Invalid::new(field, error.to_string()))
}

fn snake_case(key: String) -> String {
    if !key.contains(|letter: char| letter.is_ascii_uppercase()) {
        return key;
    }
    key.chars()
        .flat_map(|letter| {
            letter.is_ascii_uppercase().then_some('_').into_iter().chain([letter.to_ascii_lowercase()])
        })
        .collect()
}
