//! The store, which is the memory of the caller's end user, or else of their tenant.

use axum::Json;
use http::StatusCode;
use longrun_core::{access::Role, invalid::Invalid};
use longrun_proto::v1::{self, memory_service_server::MemoryService};
use serde_json::{Value, json};

use super::{
    Answer, Fields, Guest,
    fields::to_struct,
    found,
    listing::{PAGE, scan},
    time,
};
use crate::{Api, convert::read};

fn describe(item: v1::Memory) -> Result<Value, Invalid> {
    Ok(json!({
        "namespace": item.namespace,
        "key": item.key,
        "value": read::object("value", item.value)?,
        "created_at": time(item.create_time),
        "updated_at": time(item.update_time),
        "score": item.score,
    }))
}

/// By default reading does, for those who may.
fn refreshes(guest: &Guest, fields: &mut Fields) -> Result<bool, Invalid> {
    Ok(fields.flag("refresh_ttl")?.unwrap_or(guest.caller.role > Role::Viewer))
}

fn labels(fields: &mut Fields, key: &str) -> Result<Vec<String>, Invalid> {
    fields.take(key).map(Option::unwrap_or_default)
}

pub(super) async fn put(guest: Guest, mut fields: Fields) -> Answer<StatusCode> {
    let (namespace, key) = (fields.required("namespace")?, fields.required("key")?);
    let (value, ttl) =
        (to_struct("value", &fields.required("value")?)?, fields.duration("ttl", 60.0)?.map(Into::into));
    let unindexed = match fields.value("index") {
        Value::Null => false,
        whole if whole == true || whole == json!(["$"]) => false,
        none if none == false || none == json!([]) => true,
        _ => {
            return Err(Invalid::new(
                "index",
                "is not supported as a list of fields: all of an item's words are indexed, or none",
            )
            .into());
        }
    };
    fields.finish()?;
    guest
        .call(
            Api::put_memory,
            v1::PutMemoryRequest { user: String::new(), namespace, key, value, ttl, unindexed },
        )
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// An item that is not there is null.
pub(super) async fn get(guest: Guest, mut fields: Fields) -> Answer {
    let namespace = fields.required::<String>("namespace")?.split('.').map(str::to_owned).collect();
    let (key, refresh_ttl) = (fields.required("key")?, refreshes(&guest, &mut fields)?);
    fields.finish()?;
    let item = found(
        guest
            .call(Api::get_memory, v1::GetMemoryRequest { user: String::new(), namespace, key, refresh_ttl })
            .await,
    )?;
    Ok(Json(item.and_then(|item| item.memory).map(describe).transpose()?.into()))
}

pub(super) async fn delete(guest: Guest, mut fields: Fields) -> Answer<StatusCode> {
    let (namespace, key) = (fields.required("namespace")?, fields.required("key")?);
    fields.finish()?;
    guest.call(Api::delete_memory, v1::DeleteMemoryRequest { user: String::new(), namespace, key }).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn search(guest: Guest, mut fields: Fields) -> Answer {
    let (guest, limit) = (&guest, limit(&mut fields, 10)?);
    let request = &v1::SearchMemoriesRequest {
        page_size: limit,
        namespace_prefix: labels(&mut fields, "namespace_prefix")?,
        query: fields.text("query")?,
        filter: to_struct("filter", &fields.object("filter")?)?,
        offset: fields.count("offset")?.unwrap_or(0),
        refresh_ttl: refreshes(guest, &mut fields)?,
        ..<_>::default()
    };
    fields.finish()?;
    // Large items make a page shorter than was asked.
    let page = |page_token| async move {
        let page = guest
            .call(Api::search_memories, v1::SearchMemoriesRequest { page_token, ..request.clone() })
            .await?;
        Ok((page.memories, page.next_page_token))
    };
    let items = scan(limit as usize, page).await?.into_iter().take(limit as usize).map(describe);
    Ok(Json(json!({ "items": items.collect::<Result<Vec<_>, _>>()? })))
}

pub(super) async fn namespaces(guest: Guest, mut fields: Fields) -> Answer {
    let request = v1::ListMemoryNamespacesRequest {
        page_size: limit(&mut fields, 100)?,
        namespace_prefix: labels(&mut fields, "prefix")?,
        namespace_suffix: labels(&mut fields, "suffix")?,
        max_depth: fields.count("max_depth")?.unwrap_or(0),
        offset: fields.count("offset")?.unwrap_or(0),
        ..<_>::default()
    };
    fields.finish()?;
    let listed = guest.call(Api::list_memory_namespaces, request).await?.namespaces;
    Ok(Json(json!({ "namespaces": Vec::from_iter(listed.into_iter().map(|it| it.labels)) })))
}

fn limit(fields: &mut Fields, usual: u32) -> Result<u32, Invalid> {
    let limit = fields.count("limit")?.unwrap_or(usual);
    if (1..=PAGE).contains(&limit) {
        Ok(limit)
    } else {
        Err(fields.refuse("limit", format!("must be 1 to {PAGE}")))
    }
}
