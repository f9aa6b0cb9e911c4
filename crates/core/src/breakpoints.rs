//! Pauses that one run asks for, around the nodes of its agent.

use serde::{Deserialize, Serialize};

use crate::{
    graph::Graph,
    invalid::{Invalid, quote},
    is_default, limits,
    request::{Request, RequestKind},
};

/// The two nodes of an agent that is no graph.
pub const MODEL: &str = "model";
pub const TOOLS: &str = "tools";
/// Who pauses, in a request.
pub const PAUSER: &str = "(breakpoint)";
const EVERY: &str = "*";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Breakpoints {
    #[serde(skip_serializing_if = "is_default")]
    pub before: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub after: Vec<String>,
}

impl Breakpoints {
    /// Whether the run pauses on its way from some nodes to the next.
    pub fn lie_between(&self, last: &[impl AsRef<str>], next: &[impl AsRef<str>]) -> bool {
        names_any(&self.after, last) || names_any(&self.before, next)
    }

    pub(crate) fn check(&self, graph: Option<&Graph>) -> Result<(), Invalid> {
        let nodes =
            || graph.map_or(vec![MODEL, TOOLS], |graph| graph.nodes.keys().map(String::as_str).collect());
        for (field, names) in [("pause_before", &self.before), ("pause_after", &self.after)] {
            if names.len() > limits::GRAPH_NODES {
                return Err(Invalid::new(field, format!("has more than {} nodes", limits::GRAPH_NODES)));
            }
            if let Some(name) = names.iter().find(|name| *name != EVERY && !nodes().contains(&name.as_str()))
            {
                let problem =
                    format!("{} is no node of this agent, which has {}", quote(name), nodes().join(", "));
                return Err(Invalid::new(field, problem));
            }
        }
        Ok(())
    }
}

impl Request {
    pub fn is_breakpoint(&self) -> bool {
        self.kind == RequestKind::Pause && self.tool == PAUSER
    }
}

fn names_any(names: &[String], nodes: &[impl AsRef<str>]) -> bool {
    nodes.iter().any(|node| names.iter().any(|name| name == EVERY || name == node.as_ref()))
}
