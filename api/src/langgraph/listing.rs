//! Lists by offset, from services that page by token.

use axum::{
    Json,
    body::Body,
    response::{AppendHeaders, IntoResponse, Response},
};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use http::header::CONTENT_TYPE;
use longrun_core::invalid::{Invalid, quote};
use serde_json::Value;

use super::{Answer, Fields};

pub(super) const PAGE: u32 = 1000;
/// Items that are read to search, count or skip.
const SCANNED: usize = 10_000;
const MOST_SELECTED: usize = 32;

pub(super) struct Listing {
    pub offset: usize,
    pub limit: usize,
    select: Vec<String>,
}

impl Listing {
    pub fn read(fields: &mut Fields) -> Result<Self, Invalid> {
        let limit = fields.count("limit")?.unwrap_or(10);
        if !(1..=PAGE).contains(&limit) {
            return Err(fields.refuse("limit", format!("must be 1 to {PAGE}")));
        }
        Ok(Self {
            limit: limit as usize,
            offset: fields.count("offset")?.unwrap_or(0) as usize,
            select: fields.list("select")?,
        })
    }

    /// How many tell whether there is a next page.
    pub fn needs(&self) -> usize {
        self.offset + self.limit + 1
    }

    pub fn wants(&self, field: &str) -> bool {
        self.select.is_empty() || self.select.iter().any(|name| name == field)
    }

    pub fn select(&self, item: Value) -> Result<Value, Invalid> {
        select(item, &self.select)
    }

    /// Of all the items from the first on.
    pub fn page(&self, items: Vec<Value>) -> Answer<Response> {
        let next = (items.len() >= self.needs()).then(|| ("x-pagination-next", self.offset + self.limit));
        let items = items.into_iter().skip(self.offset).take(self.limit).map(|item| self.select(item));
        Ok((AppendHeaders(next), Json(items.collect::<Result<Vec<_>, _>>()?)).into_response())
    }
}

/// `values.messages` selects inside a field.
pub(super) fn select(item: Value, names: &[String]) -> Result<Value, Invalid> {
    if names.is_empty() {
        return Ok(item);
    }
    if names.len() > MOST_SELECTED {
        return Err(Invalid::new("select", format!("has more than {MOST_SELECTED} names")));
    }
    let mut selected = Value::Object(<_>::default());
    for name in names {
        let (outer, inner) =
            name.split_once('.').map_or((name.as_str(), None), |(outer, inner)| (outer, Some(inner)));
        match (item.get(outer), inner) {
            (Some(whole), None) => selected[outer] = whole.clone(),
            (Some(Value::Object(fields)), Some(inner)) => {
                selected[outer][inner] = fields.get(inner).cloned().into()
            }
            _ => return Err(Invalid::new("select", format!("{} is no field here", quote(name)))),
        }
    }
    Ok(selected)
}

/// Reads `sort_by` and `sort_order`, and returns what applies them. By default it is the first key, descending.
pub(super) fn sorter(
    fields: &mut Fields,
    keys: &[&'static str],
) -> Result<impl Fn(&mut Vec<Value>) + use<>, Invalid> {
    let (key, order) = (fields.choice("sort_by", keys)?, fields.choice("sort_order", &["desc", "asc"])?);
    Ok(move |items: &mut Vec<Value>| {
        // A time may have a fraction or none, and must sort the same either way.
        items.sort_by_cached_key(|item| item[key].as_str().map(|text| text.trim_end_matches('Z').to_owned()));
        if order == "desc" {
            items.reverse();
        }
    })
}

/// Reads pages until it has `enough` items or all.
pub(super) async fn scan<T, F>(enough: usize, mut page: impl FnMut(String) -> F) -> Answer<Vec<T>>
where
    F: Future<Output = Answer<(Vec<T>, String)>>,
{
    let (mut items, mut token) = (Vec::new(), String::new());
    loop {
        let (more, next) = page(token).await?;
        items.extend(more);
        if next.is_empty() || items.len() >= enough {
            return Ok(items);
        }
        if items.len() >= SCANNED {
            return Err(Invalid::new(
                "offset",
                format!("these routes read at most {SCANNED} items; page through gRPC"),
            )
            .into());
        }
        token = next;
    }
}

/// Sends items as they are made, since each may hold a whole conversation. Only the first can still refuse the request.
pub(super) async fn array(items: impl Stream<Item = Answer<Value>> + Send + 'static) -> Answer<Response> {
    let mut items = Box::pin(items);
    let first = items.try_next().await?.map(|item| item.to_string()).unwrap_or_default();
    let rest = items.map_ok(|item| format!(",{item}")).map_err(|refusal| refusal.0);
    let pieces =
        stream::iter([Ok(format!("[{first}"))]).chain(rest).chain(stream::iter([Ok("]".to_owned())]));
    Ok(([(CONTENT_TYPE, "application/json")], Body::from_stream(pieces)).into_response())
}
