//! An agent's `tools`, resolved against a catalog into what the model sees and the engine calls.

mod offered;

use std::{collections::BTreeMap, sync::Arc};

use longrun_core::{
    agent::{Agent, Role, ToolEntry, ToolName, model_name},
    prompt::{Shared, ToolSpec},
    run::{Stop, StopReason},
};

pub(crate) use self::offered::{Executor, Offered};
use crate::{
    catalog::Catalog,
    kit::Kit,
    rail::Rail,
    run::misconfigured,
    tool::{Tool, ToolServer},
};

type Listings = BTreeMap<String, Arc<[Arc<dyn Tool>]>>;

pub(crate) struct Toolbox {
    listings: Listings,
    tools: Vec<Offered>,
    pub specs: Arc<[ToolSpec]>,
    /// The specs as they are stored, unless there are none.
    pub shared: Option<Shared>,
}

impl Toolbox {
    /// Compiles schemas again only when a server's list has changed.
    pub async fn of(kit: &Kit, catalog: &Catalog) -> Result<Arc<Self>, Stop> {
        let listings = list(&kit.agent, catalog).await?;
        let mut cached = kit.toolbox.lock();
        let unchanged = |toolbox: &&Arc<Self>| {
            toolbox.listings.values().zip(listings.values()).all(|(a, b)| Arc::ptr_eq(a, b))
        };
        if let Some(toolbox) = cached.as_ref().filter(unchanged) {
            return Ok(Arc::clone(toolbox));
        }
        let toolbox = Self::build(kit, catalog, listings).map_err(misconfigured)?;
        Ok(Arc::clone(cached.insert(Arc::new(toolbox))))
    }

    pub fn get(&self, name: &str) -> Option<&Offered> {
        self.tools.iter().find(|tool| tool.spec.name == name)
    }

    fn build(kit: &Kit, catalog: &Catalog, listings: Listings) -> Result<Self, String> {
        let listed = &kit.agent.tools;
        let unlisted =
            kit.tools.iter().filter(|(spec, _)| listed.iter().all(|entry| entry.name != spec.name));
        let unlisted =
            unlisted.map(|(spec, _)| ToolEntry { name: spec.name.clone(), ..ToolEntry::default() });
        let mut tools = Vec::new();
        for entry in listed.iter().cloned().chain(unlisted) {
            let selected = select(&entry, kit, catalog, &listings)?;
            // A misspelt binding would leave the real argument for the model to choose.
            if let Some(argument) =
                entry.bind.keys().find(|name| !selected.iter().any(|(spec, ..)| offered::takes(spec, name)))
            {
                return Err(format!("{} has no argument `{argument}` to bind", entry.name));
            }
            for (spec, policy, executor) in selected {
                match tools.iter().find(|tool: &&Offered| tool.spec.name == spec.name) {
                    // Selected both by name and by `*`, with the same merged policy.
                    Some(tool) if tool.policy.name == policy.name => {}
                    Some(_) => {
                        return Err(format!("two tools would both be shown to the model as `{}`", spec.name));
                    }
                    None => tools.push(Offered::new(spec, policy, executor)?),
                }
            }
        }
        let specs: Arc<[ToolSpec]> = tools.iter().map(|tool| tool.spec.clone()).collect();
        Ok(Self { listings, tools, shared: share(&specs)?, specs })
    }
}

/// Specs as they are stored, unless there are none.
pub(crate) fn share(specs: &[ToolSpec]) -> Result<Option<Shared>, String> {
    let json = serde_json::to_string(specs).map_err(|error| error.to_string())?;
    Ok((!specs.is_empty()).then(|| Shared::new(json)))
}

/// The rails that an agent takes from extensions, each once.
pub(crate) async fn rails(entries: &[String], catalog: &Catalog) -> Result<Vec<Arc<dyn Rail>>, Stop> {
    let mut rails = Vec::<Arc<dyn Rail>>::new();
    for entry in entries {
        let (extension, wanted) = entry.split_once('.').unwrap_or_default();
        let offered = server(extension, catalog)?.rails().await.map_err(unavailable)?;
        let selected: Vec<_> = offered.iter().filter(|rail| wanted == "*" || rail.name() == entry).collect();
        if selected.is_empty() {
            let known = names(offered.iter().map(|rail| rail.name()));
            return Err(misconfigured(format!("there is no rail `{entry}`; `{extension}` has {known}")));
        }
        for rail in selected {
            if rails.iter().all(|known| known.name() != rail.name()) {
                rails.push(Arc::clone(rail));
            }
        }
    }
    Ok(rails)
}

fn server<'a>(name: &str, catalog: &'a Catalog) -> Result<&'a Arc<dyn ToolServer>, Stop> {
    catalog.servers.get(name).ok_or_else(|| {
        let known = names(catalog.servers.keys());
        misconfigured(format!(
            "there is no MCP server `{name}`, nor such an extension; longrun.yaml has {known}"
        ))
    })
}

fn unavailable(detail: String) -> Stop {
    Stop::new(StopReason::ToolUnavailable, detail)
}

async fn list(agent: &Agent, catalog: &Catalog) -> Result<Listings, Stop> {
    let mut listings = Listings::new();
    for entry in &agent.definition.tools {
        let (ToolName::One { server: name, .. } | ToolName::All { server: name }) = entry.selects() else {
            continue;
        };
        if listings.contains_key(name) {
            continue;
        }
        let server = server(name, catalog)?;
        let tools = if agent.role == Role::Node { server.nodes().await } else { server.tools().await };
        listings.insert(name.to_owned(), tools.map_err(unavailable)?);
    }
    Ok(listings)
}

/// The tools that one entry selects, each under the name that the model sees, with its policy.
fn select(
    entry: &ToolEntry,
    kit: &Kit,
    catalog: &Catalog,
    listings: &Listings,
) -> Result<Vec<(ToolSpec, ToolEntry, Executor)>, String> {
    let (entries, is_node) = (&kit.agent.definition.tools, kit.agent.role == Role::Node);
    let (server, wanted) = match entry.selects() {
        ToolName::Local(name) if is_node => {
            let missing = || {
                format!(
                    "there is no node `{name}`; write `extension.{name}`, or choose from {}",
                    names(catalog.nodes.keys())
                )
            };
            let node = catalog.nodes.get(name).ok_or_else(missing)?;
            return Ok(vec![(node.spec().clone(), entry.clone(), Executor::Tool(Arc::clone(node)))]);
        }
        ToolName::Local(name) => {
            let (spec, executor) = offered::local(name, entry, kit, catalog).ok_or_else(|| {
                let known = names(catalog.tools.keys().map(String::as_str).chain(Catalog::WAITING_TOOLS));
                format!("there is no tool `{name}`; write `server.{name}`, or choose from {known}")
            })?;
            return Ok(vec![(spec, entry.clone(), executor)]);
        }
        ToolName::One { server, tool } => (server, Some(tool)),
        ToolName::All { server } => (server, None),
    };
    let listing = listings.get(server).map_or(&[][..], AsRef::as_ref);
    let find =
        |name: ToolName| entries.iter().find(|entry| entry.selects() == name).cloned().unwrap_or_default();
    let offer = |tool: &Arc<dyn Tool>| {
        let own = tool.spec();
        let policy = find(ToolName::One { server, tool: &own.name }).over(&find(ToolName::All { server }));
        let policy = ToolEntry { name: format!("{server}.{}", own.name), ..policy };
        (
            ToolSpec::new(model_name(server, &own.name), &own.description, own.parameters.clone()),
            policy,
            Executor::Tool(Arc::clone(tool)),
        )
    };
    let selected: Vec<_> =
        listing.iter().filter(|tool| wanted.is_none_or(|name| tool.spec().name == name)).map(offer).collect();
    match wanted {
        Some(name) if selected.is_empty() => {
            let known = names(listing.iter().map(|tool| &tool.spec().name));
            Err(format!(
                "the server `{server}` has no {} `{name}`; it has {known}",
                if is_node { "node" } else { "tool" }
            ))
        }
        _ => Ok(selected),
    }
}

pub(crate) fn names(names: impl Iterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<_> = names.take(50).map(|name| format!("`{}`", name.as_ref())).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
