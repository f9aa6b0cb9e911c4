//! The schemas that `longrun schema` prints, held to the parsers key by key.

use std::{collections::BTreeSet, fs};

use longrun::{AgentFile, Config};
use longrun_core::{agent::Definition, schema::Schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::home::Home;

async fn printed(format: &str) -> Value {
    Home::new().run(&["schema", format]).await.exits(0).json()
}

/// Walks a schema, and at each place asks the parser what it takes there.
struct Walk<'a> {
    root: &'a Value,
    schema: Schema,
    parse: fn(Value) -> Result<(), String>,
    /// The definitions that it is inside of, since graphs nest without end.
    inside: Vec<&'a str>,
    differences: BTreeSet<String>,
}

/// Puts a value at the place, in a document that is otherwise sound.
type Place<'p> = &'p dyn Fn(Value) -> Value;

fn differences<T: DeserializeOwned>(root: &Value) -> BTreeSet<String> {
    let parse = |value| serde_json::from_value::<T>(value).map(drop).map_err(|error| error.to_string());
    let schema = Schema::compile(root).unwrap();
    let mut walk = Walk { root, schema, parse, inside: Vec::new(), differences: BTreeSet::new() };
    walk.visit(root, &|value| value);
    walk.differences
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: &'a Value, place: Place<'_>) {
        if let Some(reference) = node["$ref"].as_str() {
            if !self.inside.contains(&reference) {
                self.inside.push(reference);
                self.visit(self.root.pointer(&reference[1..]).unwrap(), place);
                self.inside.pop();
            }
            return;
        }
        node["anyOf"].as_array().into_iter().flatten().for_each(|choice| self.visit(choice, place));
        self.compare(place(self.sample(node)));
        for other in
            [json!(true), json!(1), json!(-1), json!(0.5), json!({}), json!({ "?": true }), json!([true])]
        {
            // A derived parser of JSON also reads a struct from a list, which no file does.
            if !(other.is_array() && (node.get("properties").is_some() || node.get("anyOf").is_some())) {
                self.compare(place(other));
            }
        }
        if let Some(values) = node["enum"].as_array() {
            values
                .iter()
                .filter(|value| !value.is_null())
                .for_each(|value| self.compare(place(value.clone())));
            let listed = values.iter().filter_map(Value::as_str).collect();
            self.compare_names(place(json!("?")), &listed);
        } else if node["type"][0] == "string" && node.get("examples").is_none() {
            self.compare(place(json!("word")));
        }
        if node["items"].is_object() {
            self.visit(&node["items"], &|item| place(json!([item])));
        }
        if node["additionalProperties"].is_object() {
            self.visit(&node["additionalProperties"], &|entry| place(json!({ "k": entry })));
        }
        let Some(properties) = node["properties"].as_object() else { return };
        let least = self.least(node);
        let with = |key: &str, value| {
            let mut map = least.clone();
            map.insert(key.into(), value);
            place(map.into())
        };
        self.compare_names(with("?", json!(1)), &properties.keys().map(String::as_str).collect());
        for key in least.keys() {
            self.compare(place(least.clone().into_iter().filter(|(other, _)| other != key).collect()));
        }
        for (key, inner) in properties {
            self.visit(inner, &|value| with(key, value));
        }
    }

    fn compare(&mut self, document: Value) {
        let (parsed, checked) = ((self.parse)(document.clone()), self.schema.check(&document));
        if parsed.is_ok() != checked.is_ok() {
            self.differences
                .insert(format!("{document}: the parser says {parsed:?}, the schema {checked:?}"));
        }
    }

    /// Given the unknown name `?`, a parser lists those that it knows.
    fn compare_names(&mut self, document: Value, listed: &BTreeSet<&str>) {
        let refusal = (self.parse)(document.clone()).err().unwrap_or_default();
        let known: BTreeSet<_> = refusal.split('`').skip(3).step_by(2).collect();
        if refusal.is_empty() || known != *listed {
            self.differences.insert(format!("{document}: the parser knows {known:?}, the schema {listed:?}"));
        }
    }

    /// A map with the required keys.
    fn least(&self, node: &Value) -> Map<String, Value> {
        let required = node["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        required.map(|key| (key.to_owned(), self.sample(&node["properties"][key]))).collect()
    }

    fn sample(&self, node: &Value) -> Value {
        if let Some(reference) = node["$ref"].as_str() {
            return self.sample(self.root.pointer(&reference[1..]).unwrap());
        }
        match (
            node["examples"].get(0).or(node["enum"].get(0)),
            node["anyOf"].get(0),
            node["type"][0].as_str(),
        ) {
            (Some(value), ..) => value.clone(),
            (_, Some(choice), _) => self.sample(choice),
            (.., Some("object")) => self.least(node).into(),
            (.., Some("array")) => json!([]),
            (.., Some("string")) => json!("word"),
            (.., Some("boolean")) => json!(true),
            _ => json!(1),
        }
    }
}

#[tokio::test]
async fn the_agent_schema_takes_what_the_parser_takes() {
    let mut schema = printed("agent").await;
    // It is gone by the time that the definition is parsed.
    schema["properties"].as_object_mut().unwrap().shift_remove("extends").unwrap();
    assert_eq!(differences::<Definition>(&schema), BTreeSet::new());

    schema["$defs"]["edge"]["properties"].as_object_mut().unwrap().shift_remove("when");
    assert!(differences::<Definition>(&schema).iter().any(|it| it.contains("the parser knows")));
}

#[tokio::test]
async fn the_config_schema_takes_what_the_parser_takes() {
    let schema = printed("config").await;
    assert_eq!(differences::<Config>(&schema), BTreeSet::new());

    for (place, drifted) in [
        ("/properties/database", json!({ "type": ["object", "null"] })),
        ("/properties/worker/properties/slots", json!({ "type": ["string", "null"] })),
        ("/$defs/provider/properties/kind", json!({ "enum": ["openai", "anthropic", null] })),
        ("/properties/tls/required", json!(["cert_file"])),
    ] {
        let mut schema = schema.clone();
        *schema.pointer_mut(place).unwrap() = drifted;
        assert!(!differences::<Config>(&schema).is_empty(), "{place}");
    }
}

#[tokio::test]
async fn every_example_and_every_file_in_the_docs_is_valid() {
    let agent = Schema::compile(&printed("agent").await).unwrap();
    let config = Schema::compile(&printed("config").await).unwrap();
    let (mut agents, mut configs) = (0, 0);
    let folders = ["examples", "docs"].map(|folder| format!("{}/../{folder}", env!("CARGO_MANIFEST_DIR")));
    for entry in folders.iter().flat_map(|folder| walkdir::WalkDir::new(folder).max_depth(2)) {
        let path = entry.unwrap().into_path();
        let texts: Vec<String> = match path.extension().and_then(|extension| extension.to_str()) {
            Some("yaml") => vec![fs::read_to_string(&path).unwrap()],
            Some("md") => {
                let page = fs::read_to_string(&path).unwrap();
                page.split("```").filter_map(|block| block.strip_prefix("yaml\n")).map(String::from).collect()
            }
            _ => continue,
        };
        for text in texts {
            let (schema, count) = match (AgentFile::parse(&text), Config::parse(&text)) {
                (Ok(_), _) => (&agent, &mut agents),
                (_, Ok(_)) => (&config, &mut configs),
                _ => continue,
            };
            let options = serde_saphyr::options! { strict_booleans: true };
            let value: Value = serde_saphyr::from_str_with_options(&text, options).unwrap();
            assert_eq!(schema.check(&value), Ok(()), "{}:\n{text}", path.display());
            *count += 1;
        }
    }
    assert!(agents >= 10 && configs >= 10, "{agents} agents, {configs} configurations");
}
