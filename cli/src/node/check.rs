//! Refuses what an agent names and this process lacks. It starts no server and calls no model.

use longrun_core::{
    agent::{Agent, Role, Sandbox, ToolEntry, ToolName},
    invalid::{Invalid, quote},
};
use longrun_engine::{catalog::Catalog, files::NO_STORE};
use longrun_sandbox::SandboxSettings;

use crate::files::choose_from;

pub(super) fn check(agent: &Agent, catalog: &Catalog, sandbox: &SandboxSettings) -> Result<(), Invalid> {
    for (path, part) in agent.parts() {
        let refuse = |key: &str, problem| Invalid::new(format!("{path}{key}"), problem);
        let definition = &part.definition;
        let fallbacks = part
            .abilities
            .fallback
            .iter()
            .flat_map(|it| &it.models)
            .map(|name| ("plugins.fallback.models", name));
        // What `default` means is up to the environment of whichever process executes the run.
        for (key, model) in
            [("model", &definition.model)].into_iter().chain(fallbacks).filter(|(_, name)| name.contains('/'))
        {
            catalog.resolve_model(model).map_err(|problem| refuse(key, problem))?;
        }
        for (index, entry) in definition.tools.iter().enumerate().filter(|(_, entry)| entry.client.is_none())
        {
            let key = match part.role {
                Role::Speaker => format!("tools[{index}]"),
                Role::Tool => "tool".into(),
                Role::Node => "use".into(),
            };
            check_tool(entry, part.role, catalog).map_err(|problem| refuse(&key, problem))?;
        }
        if part.uses_sandbox() {
            catalog.files.as_ref().ok_or_else(|| refuse("sandbox", NO_STORE.into()))?;
            sandbox
                .profile(definition.sandbox.profile())
                .map_err(|problem| refuse("sandbox.profile", problem))?;
        }
        for (index, rail) in definition.rails.iter().enumerate() {
            let extension = rail.split('.').next().unwrap_or_default();
            check_server(extension, catalog)
                .map_err(|problem| refuse(&format!("rails[{index}]"), problem))?;
        }
    }
    Ok(())
}

fn check_tool(entry: &ToolEntry, role: Role, catalog: &Catalog) -> Result<(), String> {
    let name = match entry.selects() {
        ToolName::One { server, .. } | ToolName::All { server } => return check_server(server, catalog),
        ToolName::Local(name) => name,
    };
    let (kind, known): (_, Vec<_>) = match role {
        Role::Node => ("node", catalog.nodes.keys().map(String::as_str).collect()),
        _ => {
            let others = Catalog::WAITING_TOOLS.into_iter().chain(Sandbox::TOOLS);
            ("tool", catalog.tools.keys().map(String::as_str).chain(others).collect())
        }
    };
    if known.contains(&name) || (role == Role::Speaker && longrun_harness::TOOLS.contains(&name)) {
        Ok(())
    } else if catalog.servers.contains_key(name) {
        Err(format!("{} is an MCP server or an extension; write `{name}.*` for all its tools", quote(name)))
    } else {
        Err(format!("there is no built-in {kind} {}; {}", quote(name), choose_from(name, known)))
    }
}

fn check_server(name: &str, catalog: &Catalog) -> Result<(), String> {
    if catalog.servers.contains_key(name) {
        return Ok(());
    }
    let known = choose_from(name, catalog.servers.keys().map(String::as_str));
    Err(format!(
        "there is no MCP server {} under `mcp` or `extensions` in longrun.yaml; {known}",
        quote(name)
    ))
}
