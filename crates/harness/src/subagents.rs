//! `task`: starts another agent as a child run, on a thread of its own and on any worker.

use std::{fmt::Write, sync::Arc};

use longrun_core::{
    JsonObject,
    agent::{Agent, Pinned, plugins::Subagents},
    budget::COST_UNITS,
    limits,
    message::{Message, Usage, excerpt},
    run::{Input, Lineage, RunSpec},
};
use longrun_engine::{
    Program,
    kit::{Child, Delegate, Delegation, Kit},
};
use serde_json::{Value, json};

pub const TOOL: &str = "task";
const DESCRIPTION: &str = "Gives a task to another agent, and returns its answer. It sees nothing of this conversation, \
    so put all that it needs in the prompt. Calls in one reply run side by side. The agents are:";

pub fn mount(kit: &mut Kit, program: &Program) -> Result<(), String> {
    let Some(limits) = kit.agent.abilities.subagents.clone() else { return Ok(()) };
    let agents = kit.agent.definition.subagents.iter().map(|name| program.reference(name).cloned());
    let agents = agents.collect::<Result<Vec<_>, _>>()?;
    let mut description = DESCRIPTION.to_owned();
    for (pinned, agent) in &agents {
        let _ = write!(description, "\n- {}: {}", pinned.name, excerpt(&agent.definition.description, 1000));
        if let Some(schema) = &agent.definition.input_schema {
            let _ = write!(description, " Its prompt is JSON that meets this schema: {schema}");
        }
    }
    if limits.share_files {
        description += match kit.agent.definition.sandbox.is_read_only() {
            true => "\nIt works on a copy of your files, and you get none of its changes.",
            false => {
                "\nIt works on a copy of your files, and you get its changes if it succeeds. Files that it presents \
                 do not reach the user, so present them yourself."
            }
        };
    }
    let names: Vec<_> = agents.iter().map(|(pinned, _)| pinned.name.as_str()).collect();
    let properties = json!({ "agent": { "type": "string", "enum": names }, "prompt": { "type": "string", "minLength": 1 } });
    kit.add_delegate(
        crate::spec(TOOL, &description, properties, &["agent", "prompt"]),
        Dispatcher { agents, limits },
    );
    Ok(())
}

struct Dispatcher {
    agents: Vec<(Pinned, Arc<Agent>)>,
    limits: Subagents,
}

impl Delegate for Dispatcher {
    fn at_once(&self) -> usize {
        self.limits.max_parallel as usize
    }

    fn shares_files(&self) -> bool {
        self.limits.share_files
    }

    fn plan(&self, delegation: Delegation<'_>) -> Result<Child, String> {
        self.child(&delegation).map_err(|why| format!("The task was not started: {why}."))
    }
}

impl Dispatcher {
    fn child(&self, delegation: &Delegation<'_>) -> Result<Child, String> {
        let Delegation { arguments, run, spec, .. } = delegation;
        let text = |name| arguments.get(name).and_then(Value::as_str).unwrap_or_default();
        let (name, prompt) = (text("agent"), text("prompt"));
        let (pinned, agent) =
            self.agents.iter().find(|(it, _)| it.name.as_str() == name).ok_or("there is no such agent")?;
        let input = match agent.definition.input_schema {
            Some(_) => {
                Input::Json(limits::parse_exactly(prompt).map_err(|why| format!("its prompt is {why}"))?)
            }
            None => Input::Messages(vec![Arc::new(Message::user(prompt))]),
        };
        let child = RunSpec {
            context: spec.context.clone(),
            pins: spec.pins.clone(),
            skills: spec.skills.clone(),
            timeout: agent.definition.timeout,
            lineage: Some(self.lineage(delegation)?),
            ..RunSpec::new(input)
        };
        child
            .check()
            .and_then(|()| agent.check_run(&child, run.user.as_ref()))
            .map_err(|invalid| invalid.to_string())?;
        let entry = [("agent", pinned.to_string()), ("prompt", excerpt(prompt, 200))];
        let entry = JsonObject::from_iter(entry.map(|(key, value)| (key.to_owned(), value.into())));
        Ok(Child { agent: pinned.clone(), spec: child, entry })
    }

    fn lineage(
        &self,
        Delegation { run, spec, progress, shares, granted, .. }: &Delegation<'_>,
    ) -> Result<Lineage, String> {
        let Subagents { max_depth, max_children, .. } = self.limits;
        let (depth, max_depth) =
            spec.lineage.map_or((1, max_depth), |own| (own.depth + 1, own.max_depth.min(max_depth)));
        if depth > max_depth {
            return Err(format!("tasks may be nested only {max_depth} deep, so do this one yourself"));
        }
        if progress.children >= max_children {
            return Err(format!("a run may start only {max_children} tasks, so do this one yourself"));
        }
        // Shares are worked out at different times, so equal ones alone could add up to more than is left.
        let mut promised = progress.usage;
        for grant in *granted {
            let cost = (grant.cost.unwrap_or(0.0) * COST_UNITS).ceil() as u64;
            promised += Usage { input: grant.tokens.unwrap_or(0), cost, ..Usage::default() };
        }
        let share = run.budget.share(progress.usage, (*shares).try_into().unwrap_or(u32::MAX));
        let budget = share.within(run.budget.share(promised, 1));
        match budget.spent(Usage::default()) {
            Some(_) => Err("the budget is used up".into()),
            None => Ok(Lineage { parent: run.id, depth, max_depth, budget }),
        }
    }
}
