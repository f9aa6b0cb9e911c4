//! What a case says that its tools return, and what was asked of them.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::script::Call;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stub {
    pub description: Option<String>,
    pub parameters: Option<Value>,
    result: Option<Value>,
    /// One for each call. The last is repeated.
    results: Vec<Value>,
    error: Option<String>,
}

impl Stub {
    pub fn check(&self) -> Result<(), &'static str> {
        if self.outcomes() > 1 { Err("give one of `result`, `results` and `error`") } else { Ok(()) }
    }

    /// This, with what it leaves unsaid taken from `base`.
    pub fn over(self, base: &Self) -> Self {
        let description = self.description.clone().or_else(|| base.description.clone());
        let parameters = self.parameters.clone().or_else(|| base.parameters.clone());
        Self { description, parameters, ..if self.outcomes() > 0 { self } else { base.clone() } }
    }

    fn outcomes(&self) -> usize {
        [self.result.is_some(), !self.results.is_empty(), self.error.is_some()]
            .into_iter()
            .filter(|it| *it)
            .count()
    }
}

#[derive(Default)]
pub struct Desk {
    pub stubs: BTreeMap<String, Stub>,
    served: Mutex<HashMap<String, usize>>,
    pub calls: Mutex<Vec<Call>>,
    /// Tools that were called and have no result to give.
    pub missing: Mutex<Vec<String>>,
}

impl Desk {
    pub fn new(stubs: BTreeMap<String, Stub>) -> Self {
        Self { stubs, ..Self::default() }
    }

    pub fn serve(&self, tool: &str) -> Result<String, String> {
        let Some(stub) = self.stubs.get(tool).filter(|stub| stub.outcomes() > 0) else {
            self.missing.lock().push(tool.to_owned());
            return Err("the test has no result for this tool".into());
        };
        let earlier = *self.served.lock().entry(tool.to_owned()).and_modify(|count| *count += 1).or_default();
        match stub.results.get(earlier).or(stub.results.last()).or(stub.result.as_ref()) {
            Some(Value::String(text)) => Ok(text.clone()),
            Some(json) => Ok(json.to_string()),
            None => Err(stub.error.clone().unwrap_or_default()),
        }
    }
}
