//! A condition on the fields of an item's value.

use std::cmp::Ordering;

use serde_json::Value;

use crate::{
    JsonObject,
    invalid::{Invalid, quote},
    limits,
};

/// All of its tests must hold. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Filter(Vec<Test>);

#[derive(Clone, Debug)]
struct Test {
    path: Vec<String>,
    /// Judges how the field compares with the operand, if the two compare at all.
    holds: fn(Option<Ordering>) -> bool,
    operand: Value,
}

impl Filter {
    /// Each field gives a value to equal, an object of operators, or a filter on the object in that field.
    pub fn new(fields: &JsonObject) -> Result<Self, Invalid> {
        super::check_object("filter", fields, limits::MEMORY_FILTER_BYTES)?;
        let mut filter = Self::default();
        filter.add(&[], fields).map(|()| filter)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A missing field counts as null.
    pub fn admits(&self, value: &JsonObject) -> bool {
        self.0.iter().all(|Test { path, holds, operand }| {
            let field = path.split_first().and_then(|(first, rest)| {
                rest.iter().try_fold(value.get(first)?, |inner, name| inner.get(name))
            });
            holds(compare(field.unwrap_or(&Value::Null), operand))
        })
    }

    fn add(&mut self, path: &[String], fields: &JsonObject) -> Result<(), Invalid> {
        for (name, operand) in fields {
            let inner = || [path, std::slice::from_ref(name)].concat();
            let (path, operator) = match operand {
                _ if name.starts_with('$') && !path.is_empty() => (path.to_vec(), name.as_str()),
                _ if name.starts_with('$') => {
                    let problem = format!(r#"{} needs a field, as in {{"age": {{"$gt": 3}}}}"#, quote(name));
                    return Err(Invalid::new("filter", problem));
                }
                Value::Object(fields) if !fields.is_empty() => {
                    self.add(&inner(), fields)?;
                    continue;
                }
                _ => (inner(), "$eq"),
            };
            let holds: fn(Option<Ordering>) -> bool = match operator {
                "$eq" => |order| order.is_some_and(Ordering::is_eq),
                "$ne" => |order| order.is_none_or(Ordering::is_ne),
                "$gt" => |order| order.is_some_and(Ordering::is_gt),
                "$gte" => |order| order.is_some_and(Ordering::is_ge),
                "$lt" => |order| order.is_some_and(Ordering::is_lt),
                "$lte" => |order| order.is_some_and(Ordering::is_le),
                _ => {
                    let known = "choose from $eq, $ne, $gt, $gte, $lt and $lte";
                    return Err(Invalid::new("filter", format!("{} is no operator; {known}", quote(name))));
                }
            };
            self.0.push(Test { path, holds, operand: operand.clone() });
        }
        Ok(())
    }
}

fn compare(field: &Value, operand: &Value) -> Option<Ordering> {
    match (field, operand) {
        (Value::Number(field), Value::Number(operand)) => field.as_f64()?.partial_cmp(&operand.as_f64()?),
        (Value::String(field), Value::String(operand)) => Some(field.cmp(operand)),
        _ => (field == operand).then_some(Ordering::Equal),
    }
}
