//! A node, checked. Whatever calls a model or a tool becomes a small agent, so one engine runs them all.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{NodeDefinition, NodeKind, OnError};
use crate::{
    JsonObject,
    agent::{Agent, AgentRef, Definition, Plugins, Profile, Role, ToolEntry, ToolName},
    formula::{Expression, Source, Template, Variables, Vocabulary},
    invalid::Invalid,
    limits,
    state::Fields,
};

const DEFAULT_CONCURRENCY: usize = 8;

#[derive(Debug)]
pub struct Node {
    pub kind: NodeKind,
    pub work: Work,
    /// The field that takes its result.
    pub output: Option<String>,
    pub writes: Assignments,
    pub on_error: OnError,
    pub pause_before: bool,
    pub pause_after: bool,
}

#[derive(Debug)]
pub enum Work {
    /// An agent, a model or a subgraph. `arguments` set fields of its state.
    Agent {
        agent: Member,
        input: Option<Template>,
        history: bool,
        arguments: Assignments,
    },
    /// A tool or an extension: the one tool of `agent`.
    Call {
        agent: Arc<Agent>,
        arguments: Assignments,
    },
    Ask {
        agent: Arc<Agent>,
        question: Template,
        options: Vec<String>,
    },
    Map {
        over: Expression,
        each: Box<Node>,
        concurrency: usize,
    },
}

#[derive(Debug)]
pub enum Member {
    Inline(Arc<Agent>),
    /// An applied agent, which admission pins.
    Named(String),
}

/// Names, each with an expression for its value.
#[derive(Debug)]
pub struct Assignments(Vec<(String, Expression)>);

impl Assignments {
    fn compile(
        key: &str,
        sources: &IndexMap<String, Source>,
        vocabulary: &Vocabulary<'_>,
    ) -> Result<Self, Invalid> {
        let compile = |(name, source): (&String, _)| match Expression::compile(source, vocabulary) {
            Ok(expression) => Ok((name.clone(), expression)),
            Err(problem) => Err(Invalid::new(format!("{key}.{name}"), problem)),
        };
        sources.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn evaluate(&self, variables: &Variables) -> Result<JsonObject, String> {
        let evaluate = |(name, expression): &(String, Expression)| match expression.evaluate(variables) {
            Ok(value) => Ok((name.clone(), value)),
            Err(problem) => Err(format!("the expression for `{name}` failed: {problem}")),
        };
        self.0.iter().map(evaluate).collect()
    }
}

impl Node {
    pub(super) fn compile(
        node: &NodeDefinition,
        owner: &Definition,
        vocabulary: &Vocabulary<'_>,
        depth: usize,
    ) -> Result<Self, Invalid> {
        if depth >= limits::GRAPH_DEPTH {
            return Err(Invalid::new(
                "kind",
                format!("maps and subgraphs nest at most {} deep", limits::GRAPH_DEPTH),
            ));
        }
        let keys = node.kind.keys(node.agent.is_some());
        if let Some(key) = node.keys().find(|key| !keys.contains(key) && !NodeKind::COMMON_KEYS.contains(key))
        {
            let problem = format!("does not apply to this node, which takes {}", keys.join(", "));
            return Err(Invalid::new(key, problem));
        }
        if let Some(field) = &node.output {
            check_field("output".into(), field, &owner.state)?;
        }
        node.writes
            .keys()
            .try_for_each(|field| check_field(format!("writes.{field}"), field, &owner.state))?;
        Ok(Self {
            kind: node.kind,
            work: Work::compile(node, owner, vocabulary, depth)?,
            output: node.output.clone(),
            writes: Assignments::compile("writes", &node.writes, &vocabulary.and(&["result", "error"]))?,
            on_error: node.on_error.unwrap_or(OnError::Fail),
            pause_before: node.pause_before,
            pause_after: node.pause_after,
        })
    }

    /// The agent that does its work, or that of each item of a map.
    pub(crate) fn member(&self) -> Result<&Arc<Agent>, &str> {
        match &self.work {
            Work::Agent { agent: Member::Named(name), .. } => Err(name),
            Work::Agent { agent: Member::Inline(agent), .. }
            | Work::Call { agent, .. }
            | Work::Ask { agent, .. } => Ok(agent),
            Work::Map { each, .. } => each.member(),
        }
    }
}

impl Work {
    fn compile(
        node: &NodeDefinition,
        owner: &Definition,
        vocabulary: &Vocabulary<'_>,
        depth: usize,
    ) -> Result<Self, Invalid> {
        let arguments = Assignments::compile("arguments", &node.arguments, vocabulary)?;
        let template =
            |key, text: &str| Template::compile(text, vocabulary).map_err(|why| Invalid::new(key, why));
        let inline = |definition, role| Agent::compile(definition, role, vocabulary, depth + 1).map(Arc::new);
        let caller = |key: &str, tool, role| {
            let mut definition = Definition { tools: vec![tool], ..bare(node, owner) };
            definition.plugins.memory.clone_from(&owner.plugins.memory);
            // Asking a person is the graph's own doing, and no call for guardrails to judge.
            definition.plugins.guardrails.take_if(|_| node.kind == NodeKind::Human);
            inline(definition, role).map_err(|invalid| {
                let field = invalid.field.replace("tools[0]", key);
                invalid.at(field.trim_start_matches('.'))
            })
        };
        Ok(match node.kind {
            NodeKind::Agent | NodeKind::Model | NodeKind::Subgraph => {
                let agent = match &node.agent {
                    Some(name) => name.parse::<AgentRef>().map(|_| Member::Named(name.clone()))?,
                    None => Member::Inline(inline(speaker(node, owner)?, Role::Speaker)?),
                };
                if node.agent.is_none() {
                    let check = |field| check_field(format!("arguments.{field}"), field, &node.state);
                    node.arguments.keys().try_for_each(|field| check(field))?;
                }
                let history = node.history.unwrap_or(node.input.is_none());
                if !history && node.input.is_none() && node.kind != NodeKind::Subgraph {
                    return Err(Invalid::new(
                        "input",
                        "is missing; without `history` the model has nothing to answer",
                    ));
                }
                let input = node.input.as_deref().map(|text| template("input", text)).transpose()?;
                Self::Agent { agent, input, history, arguments }
            }
            NodeKind::Tool => Self::Call {
                agent: caller("tool", one(required("tool", &node.tool)?.clone(), "tool")?, Role::Tool)?,
                arguments,
            },
            NodeKind::Extension => {
                let entry = ToolEntry {
                    name: required("use", &node.r#use)?.clone(),
                    timeout: node.timeout,
                    on_unknown_outcome: node.on_unknown_outcome,
                    ..ToolEntry::default()
                };
                let agent = caller("", one(entry, "use")?, Role::Node);
                Self::Call {
                    agent: agent.map_err(|bad| if bad.field.is_empty() { bad.at("use") } else { bad })?,
                    arguments,
                }
            }
            NodeKind::Human => {
                let entry = ToolEntry {
                    name: "ask_user".into(),
                    answer_within: node.answer_within,
                    ..ToolEntry::default()
                };
                let question = template("question", required("question", &node.question)?)?;
                Self::Ask { agent: caller("", entry, Role::Tool)?, question, options: node.options.clone() }
            }
            NodeKind::Map => {
                let concurrency = node.concurrency.unwrap_or(DEFAULT_CONCURRENCY);
                if !(1..=limits::MAP_CONCURRENCY).contains(&concurrency) {
                    return Err(Invalid::new(
                        "concurrency",
                        format!("must be 1 to {}", limits::MAP_CONCURRENCY),
                    ));
                }
                let over = Expression::compile(required("over", &node.over)?, vocabulary);
                let each = required("each", &node.each)?;
                let each = Node::compile(each, owner, &vocabulary.and(&["item", "index"]), depth + 1);
                Self::Map {
                    over: over.map_err(|problem| Invalid::new("over", problem))?,
                    each: Box::new(each.map_err(|invalid| invalid.within("each"))?),
                    concurrency,
                }
            }
        })
    }
}

/// What every node takes from its graph's agent: the model, the state's fields, and the guards.
fn bare(node: &NodeDefinition, owner: &Definition) -> Definition {
    let Plugins { guardrails, fallback, .. } = owner.plugins.clone();
    let own_model = node.model.is_some();
    Definition {
        model: node.model.clone().unwrap_or_else(|| owner.model.clone()),
        parameters: node.parameters.clone().unwrap_or_else(|| owner.parameters.clone()),
        extra_body: if own_model { JsonObject::new() } else { owner.extra_body.clone() },
        overridable: if own_model { Vec::new() } else { owner.overridable.clone() },
        max_steps: node.max_steps.unwrap_or(owner.max_steps),
        model_retries: owner.model_retries,
        output_schema: node.output_schema.clone(),
        state: owner.state.clone(),
        sandbox: owner.sandbox.clone(),
        rails: owner.rails.clone(),
        approvers: owner.approvers.clone(),
        plugins: Plugins { guardrails, fallback, ..Plugins::default() },
        ..Definition::new(owner.name.clone())
    }
}

fn speaker(node: &NodeDefinition, owner: &Definition) -> Result<Definition, Invalid> {
    let definition = Definition { instructions: node.instructions.clone(), ..bare(node, owner) };
    let (profile, plugins): (Profile, _) =
        (node.profile.unwrap_or(owner.profile), node.plugins.over(&owner.plugins));
    Ok(match node.kind {
        NodeKind::Agent => Definition {
            tools: node.tools.clone(),
            subagents: node.subagents.clone(),
            skills: node.skills.clone(),
            profile,
            plugins,
            ..definition
        },
        NodeKind::Subgraph => {
            let graph = Some((**required("graph", &node.graph)?).clone());
            Definition { graph, state: node.state.clone(), profile, plugins, ..definition }
        }
        _ => Definition { sandbox: <_>::default(), ..definition },
    })
}

fn required<'a, T>(key: &str, value: &'a Option<T>) -> Result<&'a T, Invalid> {
    value.as_ref().ok_or_else(|| Invalid::new(key, "is missing; this kind of node needs it"))
}

fn one(entry: ToolEntry, key: &str) -> Result<ToolEntry, Invalid> {
    match entry.selects() {
        ToolName::All { .. } => Err(Invalid::new(key, "must name exactly one; replace the `*`")),
        _ => Ok(entry),
    }
}

fn check_field(at: String, field: &str, fields: &Fields) -> Result<(), Invalid> {
    match fields.reducer(field) {
        Some(_) => Ok(()),
        None => Err(Invalid::new(at, format!("the state has no field `{field}`; declare it under `state`"))),
    }
}
