//! What an agent looks like as a graph, and its schemas.

use longrun_core::{
    agent::Definition,
    breakpoints::{MODEL, TOOLS},
    graph::GraphDefinition,
    state::{Fields, Reducer, is_built_in},
};
use serde_json::{Value, json};

const START: &str = "__start__";
const END: &str = "__end__";

pub fn drawing(agent: &Definition) -> Value {
    let edge = |source: &str, target: &str, conditional: bool| json!({ "source": source, "target": target, "conditional": conditional });
    let (names, edges) = match &agent.graph {
        None => (
            vec![MODEL, TOOLS],
            vec![
                edge(START, MODEL, false),
                edge(MODEL, TOOLS, true),
                edge(MODEL, END, true),
                edge(TOOLS, MODEL, false),
            ],
        ),
        Some(GraphDefinition { nodes, edges, .. }) => {
            let mut drawn = Vec::new();
            for it in edges {
                for (from, to) in it.from.0.iter().flat_map(|from| it.to.0.iter().map(move |to| (from, to))) {
                    drawn.push(edge(name(from), name(to), it.when.is_some() || it.otherwise));
                }
            }
            let last = nodes.keys().filter(|node| edges.iter().all(|it| !it.from.0.contains(node)));
            drawn.extend(last.map(|node| edge(node, END, false)));
            (nodes.keys().map(String::as_str).collect(), drawn)
        }
    };
    let nodes = [START].into_iter().chain(names).chain([END]);
    json!({ "nodes": Vec::from_iter(nodes.map(|id| json!({ "id": id, "type": "runnable", "data": { "name": id } }))), "edges": edges })
}

pub fn schemas(agent: &Definition) -> Value {
    let (state, context) =
        (state_schema(&agent.state), json!({ "type": "object", "default": agent.context }));
    json!({
        "graph_id": agent.name,
        "input_schema": agent.input_schema.as_ref().unwrap_or(&state),
        "output_schema": state,
        "state_schema": state,
        "config_schema": context,
        "context_schema": context,
    })
}

fn state_schema(fields: &Fields) -> Value {
    let kind = |reducer: Reducer| match reducer {
        Reducer::Append | Reducer::Union => json!({ "type": "array" }),
        Reducer::Merge => json!({ "type": "object" }),
        Reducer::Sum => json!({ "type": "number" }),
        _ => json!({}),
    };
    let declared =
        fields.all().filter(|(name, _)| !is_built_in(name)).map(|(name, reducer)| (name, kind(reducer)));
    let properties: Value = [("messages", json!({ "type": "array" }))].into_iter().chain(declared).collect();
    json!({ "type": "object", "properties": properties })
}

fn name(node: &str) -> &str {
    match node {
        "start" => START,
        "end" => END,
        node => node,
    }
}
