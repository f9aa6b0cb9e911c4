//! An agent file laid over its template.

use serde_json::Value;

/// Maps merge key by key, and null removes a key. `tools`, `subagents`, `skills` and `rails` add up, with
/// an entry of the same name replaced. Any other value, and any schema, replaces the template's.
pub fn extend(template: &mut Value, own: Value) {
    let (Some(template), Value::Object(own)) = (template.as_object_mut(), &own) else {
        return *template = own;
    };
    for (key, value) in own.clone() {
        match (key.as_str(), template.get_mut(&key), value) {
            (_, _, Value::Null) => drop(template.shift_remove(&key)),
            (
                "tools" | "subagents" | "skills" | "rails",
                Some(Value::Array(inherited)),
                Value::Array(entries),
            ) => {
                inherited.retain(|entry| !entries.iter().any(|own| name(own) == name(entry)));
                inherited.extend(entries);
            }
            (_, Some(inherited), value) if !key.ends_with("_schema") => extend(inherited, value),
            (_, _, value) => drop(template.insert(key, value)),
        }
    }
}

/// Without any version.
fn name(entry: &Value) -> Option<&str> {
    entry.get("name").unwrap_or(entry).as_str()?.split('@').next()
}
