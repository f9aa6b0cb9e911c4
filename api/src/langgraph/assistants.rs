//! Assistants. Every agent is one, and one that is made here is a variant of its graph's agent.

use axum::{Json, response::Response};
use http::StatusCode;
use longrun_control::{Conflict, ControlError};
use longrun_core::{
    JsonObject,
    agent::Definition,
    id::RunId,
    invalid::{Invalid, quote},
};
use longrun_langgraph::{graph, metadata};
use longrun_proto::v1::{self, agent_service_server::AgentService};
use serde_json::{Value, json};
use tonic::Status;

use super::{
    Answer, Fields, Guest, Names, found,
    listing::{Listing, PAGE, scan, sorter},
    options::Config,
    time,
};
use crate::Api;

/// Keys of an agent's metadata, for what an assistant has and an agent has not.
const NAME: &str = "langgraph.name";
const LABELS: &str = "langgraph.config";

fn definition(agent: &v1::Agent) -> Result<Definition, Status> {
    serde_json::from_str(&agent.definition_json).map_err(|error| Status::internal(error.to_string()))
}

async fn agent(guest: &Guest, name: &str) -> Result<v1::Agent, Status> {
    Ok(guest
        .call(Api::get_agent, v1::GetAgentRequest { agent: name.into() })
        .await?
        .agent
        .unwrap_or_default())
}

/// The definition that an assistant's runs execute.
pub(super) async fn executed(guest: &Guest, name: &str) -> Result<Definition, Status> {
    let named = definition(&agent(guest, name).await?)?;
    match &named.variant_of {
        Some(base) => definition(&agent(guest, base).await?),
        None => Ok(named),
    }
}

fn describe(agent: &v1::Agent) -> Result<Value, Status> {
    let Definition { name, description, mut metadata, variant_of, context, .. } = definition(agent)?;
    let mut config = metadata.shift_remove(LABELS).filter(Value::is_object).unwrap_or_else(|| json!({}));
    if !context.is_empty() {
        config["configurable"] = json!(context);
    }
    if variant_of.is_none() {
        metadata.entry("created_by").or_insert("system".into());
    }
    Ok(json!({
        "assistant_id": name,
        "graph_id": variant_of.unwrap_or_else(|| name.to_string()),
        "name": metadata.shift_remove(NAME).unwrap_or_else(|| json!(name)),
        "description": Some(description).filter(|text| !text.is_empty()),
        "version": agent.version,
        "config": config,
        "context": context,
        "metadata": metadata,
        "created_at": time(agent.create_time),
        "updated_at": time(agent.create_time),
    }))
}

/// Lays what is given over a definition, and applies that.
async fn apply(guest: &Guest, mut definition: Definition, mut fields: Fields) -> Answer {
    if let Some(graph) = fields.take::<String>("graph_id")?.filter(|graph| graph != definition.name.as_str())
    {
        if definition.variant_of.is_none() {
            return Err(
                Invalid::new("graph_id", "cannot change for an agent of its own; apply its file").into()
            );
        }
        if self::definition(&agent(guest, &graph).await?)?.variant_of.is_some() {
            return Err(Invalid::new(
                "graph_id",
                format!("{} is an assistant; name its graph", quote(&graph)),
            )
            .into());
        }
        definition.variant_of = Some(graph);
    }
    let has_config = fields.has("config");
    let Config { context, step_limit, labels, .. } = Config::read(&mut fields)?;
    definition.context = context.unwrap_or(definition.context);
    if has_config {
        if step_limit.is_some() {
            return Err(Invalid::new(
                "config.recursion_limit",
                "is not supported here; give it to each run, or set the agent's `max_steps`",
            )
            .into());
        }
        definition.metadata.shift_remove(LABELS);
        definition.metadata.extend((!labels.is_empty()).then(|| (LABELS.to_owned(), labels.into())));
    }
    definition.metadata.extend(fields.object("metadata")?);
    definition.metadata.extend(fields.take::<String>("name")?.map(|name| (NAME.to_owned(), name.into())));
    definition.description = fields.take("description")?.unwrap_or(definition.description);
    fields.finish()?;
    let applied = guest
        .call(Api::apply_agent, v1::ApplyAgentRequest { definition_json: json!(definition).to_string() })
        .await?;
    Ok(Json(describe(&applied.agent.unwrap_or_default())?))
}

pub(super) async fn create(guest: Guest, mut fields: Fields) -> Answer {
    let id: String = fields.take("assistant_id")?.unwrap_or_else(|| RunId::generate().to_string());
    let name = id.parse().map_err(|invalid: Invalid| invalid.at("assistant_id"))?;
    let is_lenient = fields.choice("if_exists", &["raise", "do_nothing"])? == "do_nothing";
    match found(agent(&guest, &id).await)? {
        Some(present) if is_lenient => Ok(Json(describe(&present)?)),
        Some(_) => {
            Err(ControlError::conflict(Conflict::AgentExists, format!("the assistant `{id}` exists already"))
                .into())
        }
        None if !fields.has("graph_id") => Err(fields.refuse("graph_id", "is required").into()),
        None => apply(&guest, Definition { variant_of: Some(id), ..Definition::new(name) }, fields).await,
    }
}

pub(super) async fn get(guest: Guest, names: Names, fields: Fields) -> Answer {
    fields.finish()?;
    Ok(Json(describe(&agent(&guest, &names.name).await?)?))
}

pub(super) async fn update(guest: Guest, names: Names, fields: Fields) -> Answer {
    apply(&guest, definition(&agent(&guest, &names.name).await?)?, fields).await
}

/// A version never changes, so the old one is applied as the next.
pub(super) async fn set_latest(guest: Guest, names: Names, mut fields: Fields) -> Answer {
    let version: u32 = fields.required("version")?;
    apply(&guest, definition(&agent(&guest, &format!("{}@{version}", names.name)).await?)?, fields).await
}

pub(super) async fn delete(guest: Guest, names: Names, mut fields: Fields) -> Answer<StatusCode> {
    fields.unsupported("delete_threads", "search for its threads, and prune them")?;
    fields.finish()?;
    guest.call(Api::delete_agent, v1::DeleteAgentRequest { name: names.name }).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn search(guest: Guest, mut fields: Fields) -> Answer<Response> {
    let listing = Listing::read(&mut fields)?;
    let sort = sorter(&mut fields, &["created_at", "updated_at", "assistant_id", "graph_id", "name"])?;
    let mut assistants = matching(&guest, fields).await?;
    sort(&mut assistants);
    listing.page(assistants)
}

pub(super) async fn count(guest: Guest, fields: Fields) -> Answer {
    Ok(Json(matching(&guest, fields).await?.len().into()))
}

async fn matching(guest: &Guest, mut fields: Fields) -> Answer<Vec<Value>> {
    let (wanted, graph, name) =
        (fields.object("metadata")?, fields.text("graph_id")?, fields.text("name")?.to_lowercase());
    fields.finish()?;
    let page = |page_token| async move {
        let page =
            guest.call(Api::list_agents, v1::ListAgentsRequest { page_size: PAGE, page_token }).await?;
        Ok((page.agents.iter().map(describe).collect::<Result<Vec<_>, _>>()?, page.next_page_token))
    };
    let mut all = scan(usize::MAX, page).await?;
    all.retain(|it| {
        metadata::contains(&it["metadata"], &wanted)
            && (graph.is_empty() || it["graph_id"] == graph)
            && it["name"].as_str().unwrap_or_default().to_lowercase().contains(&name)
    });
    Ok(all)
}

pub(super) async fn versions(guest: Guest, names: Names, mut fields: Fields) -> Answer<Response> {
    let (listing, wanted) = (Listing::read(&mut fields)?, fields.object("metadata")?);
    fields.finish()?;
    let (guest, name, wanted): (_, _, &JsonObject) = (&guest, &names.name, &wanted);
    let page = |page_token| async move {
        let request = v1::ListAgentVersionsRequest { page_size: PAGE, page_token, name: name.clone() };
        let page = guest.call(Api::list_agent_versions, request).await?;
        let mut versions = page.agents.iter().map(describe).collect::<Result<Vec<_>, _>>()?;
        versions.retain(|it| metadata::contains(&it["metadata"], wanted));
        Ok((versions, page.next_page_token))
    };
    listing.page(scan(listing.needs(), page).await?)
}

pub(super) async fn graph(guest: Guest, names: Names, mut fields: Fields) -> Answer {
    let agent = executed(&guest, &names.name).await?;
    match inner_graphs(&agent).next() {
        Some(_) => fields.unsupported("xray", "a subgraph is drawn as one node")?,
        None => drop(fields.value("xray")),
    }
    fields.finish()?;
    Ok(Json(graph::drawing(&agent)))
}

pub(super) async fn schemas(guest: Guest, names: Names, fields: Fields) -> Answer {
    fields.finish()?;
    Ok(Json(graph::schemas(&executed(&guest, &names.name).await?)))
}

pub(super) async fn subgraphs(guest: Guest, names: Names, mut fields: Fields) -> Answer {
    let (agent, recurses) = (executed(&guest, &names.name).await?, fields.flag("recurse")?.unwrap_or(false));
    fields.finish()?;
    let asked = names.namespace.as_str();
    let (mut unread, mut all) = (Vec::from_iter(inner_graphs(&agent)), JsonObject::new());
    while let Some((name, inner)) = unread.pop() {
        unread.extend(inner_graphs(&inner).map(|(deeper, it)| (format!("{name}|{deeper}"), it)));
        let is_wanted = match asked {
            "" => recurses || !name.contains('|'),
            _ => name == asked || (recurses && name.starts_with(&format!("{asked}|"))),
        };
        all.extend(is_wanted.then(|| (name, graph::schemas(&inner))));
    }
    Ok(Json(all.into()))
}

/// Those that are written in place, by their nodes' names.
fn inner_graphs(agent: &Definition) -> impl Iterator<Item = (String, Definition)> {
    agent.graph.iter().flat_map(|graph| &graph.nodes).filter_map(|(name, node)| {
        let graph = Some(*node.graph.clone()?);
        Some((
            name.clone(),
            Definition { graph, state: node.state.clone(), ..Definition::new(agent.name.clone()) },
        ))
    })
}
