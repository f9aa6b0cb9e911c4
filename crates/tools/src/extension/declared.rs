//! An extension's description, checked.

use std::{collections::HashSet, time::Duration};

use longrun_core::{
    id::AgentName,
    invalid::{Invalid, quote},
    limits,
    prompt::ToolSpec,
};
use longrun_engine::rail::Point;
use longrun_proto::v1::{CallDeclaration, DescribeResponse, RailDeclaration};

use super::{json, moment::POINTS};

#[derive(PartialEq)]
pub struct Declared {
    pub tools: Vec<Callable>,
    pub nodes: Vec<Callable>,
    pub rails: Vec<Mounted>,
}

/// A tool or a node.
#[derive(Clone, PartialEq)]
pub struct Callable {
    pub spec: ToolSpec,
    pub idempotent: bool,
    pub timeout: Option<Duration>,
}

/// A rail.
#[derive(Clone, PartialEq)]
pub struct Mounted {
    pub name: String,
    pub points: Vec<Point>,
    pub priority: i32,
    pub reads_history: bool,
    pub reads_state: bool,
}

impl Declared {
    /// Refuses the whole for any fault: leaving out a rail would leave `extension.*` unguarded.
    pub fn read(DescribeResponse { tools, nodes, rails }: DescribeResponse) -> Result<Self, Invalid> {
        Ok(Self {
            tools: each("tools", tools, |tool| &tool.name, callable)?,
            nodes: each("nodes", nodes, |node| &node.name, callable)?,
            rails: each("rails", rails, |rail| &rail.name, mounted)?,
        })
    }
}

fn each<D, T>(
    list: &str,
    declarations: Vec<D>,
    name_of: fn(&D) -> &String,
    read: fn(D) -> Result<T, Invalid>,
) -> Result<Vec<T>, Invalid> {
    let mut names = HashSet::new();
    let mut one = |declaration: D| {
        let name = name_of(&declaration);
        name.parse::<AgentName>().map_err(|invalid| invalid.at("name"))?;
        if !names.insert(name.clone()) {
            return Err(Invalid::new("name", format!("{} is declared twice", quote(name))));
        }
        read(declaration)
    };
    let declarations = declarations.into_iter().enumerate();
    declarations.map(|(index, it)| one(it).map_err(|bad| bad.within(&format!("{list}[{index}]")))).collect()
}

fn callable(declaration: CallDeclaration) -> Result<Callable, Invalid> {
    let CallDeclaration { name, description, parameters_json, idempotent, timeout } = declaration;
    let mut parameters = json::object("parameters_json", &parameters_json)?;
    // Providers refuse a schema without it.
    parameters.entry("type").or_insert("object".into());
    let timeout = timeout.map(|it| {
        let part = |count: i64| u64::try_from(count).unwrap_or_default();
        Duration::from_secs(part(it.seconds)).saturating_add(Duration::from_nanos(part(it.nanos.into())))
    });
    timeout.map(|timeout| limits::check_duration("timeout", timeout)).transpose()?;
    Ok(Callable { spec: ToolSpec::new(name, description, parameters.into()), idempotent, timeout })
}

fn mounted(declaration: RailDeclaration) -> Result<Mounted, Invalid> {
    let RailDeclaration { name, points, priority, reads_history, reads_state } = declaration;
    if points.is_empty() {
        return Err(Invalid::new("points", "is empty; name at least one mount point"));
    }
    let point = |number: i32| {
        let known = POINTS.iter().find(|(_, wire)| i32::from(*wire) == number);
        let unknown = || Invalid::new("points", format!("{number} is not a point that this release knows"));
        known.map(|(point, _)| *point).ok_or_else(unknown)
    };
    let points = points.into_iter().map(point).collect::<Result<_, _>>()?;
    Ok(Mounted { name, points, priority, reads_history, reads_state })
}
