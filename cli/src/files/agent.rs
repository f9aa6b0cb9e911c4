use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use longrun_core::{
    agent::{Agent, AgentRef, Definition, Selector, extend},
    invalid::Invalid,
    limits,
};
use serde_json::Value;

use super::{Document, FileError};

/// Templates that extend templates.
const TEMPLATES: usize = 8;

/// An agent's definition, read and checked, ready for [`Client::apply`](crate::Client::apply).
#[derive(Clone, Debug)]
pub struct AgentFile {
    pub(crate) agent: Arc<Agent>,
    json: String,
    /// The file, then each template that it extends.
    documents: Vec<Document>,
}

impl AgentFile {
    /// Reads a YAML or JSON file, and the templates that it extends.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, FileError> {
        Self::check(Document::read(path.as_ref())?)
    }

    /// Reads the text of such a file. A template's path starts at the current directory.
    pub fn parse(text: &str) -> Result<Self, FileError> {
        Self::check(Document::new("<agent>", text))
    }

    /// Reads a file, and those beside it that are named after the agents that it refers to, directly or not.
    /// The file itself comes last. A reference with a version or a label is to an applied agent.
    pub fn read_with_references(path: impl AsRef<Path>) -> Result<Vec<Self>, FileError> {
        let (mut files, mut visited) = (vec![Self::read(&path)?], 0);
        while let Some(file) = files.get(visited).filter(|_| files.len() <= limits::REFERENCES).cloned() {
            let references =
                file.agent.references().into_iter().filter_map(|name| name.parse::<AgentRef>().ok());
            for AgentRef { name, .. } in references.filter(|reference| reference.selector == Selector::Latest)
            {
                let unread = files.iter().all(|file| file.name() != name.as_str());
                let Some(sibling) = sibling(path.as_ref(), name.as_str()).filter(|_| unread) else {
                    continue;
                };
                let sibling = Self::read(sibling)?;
                if sibling.name() != name.as_str() {
                    let problem =
                        format!("must be `{name}`, as the file's is, for `{}` refers to it so", file.name());
                    return Err(sibling.blame(Invalid::new("name", problem)));
                }
                files.push(sibling);
            }
            visited += 1;
        }
        files.reverse();
        Ok(files)
    }

    /// The agent's name.
    pub fn name(&self) -> &str {
        self.agent.definition.name.as_str()
    }

    /// The definition as the API takes it.
    pub fn json(&self) -> &str {
        &self.json
    }

    pub(super) fn path(&self) -> &Path {
        self.documents.first().map_or(Path::new(""), |document| &document.path)
    }

    pub(crate) fn blame(&self, invalid: Invalid) -> FileError {
        blame(&self.documents, invalid)
    }

    fn check(document: Document) -> Result<Self, FileError> {
        let whole = |problem: String| FileError::new(&document.path, None, problem);
        let mut documents = vec![document.clone()];
        let definition = match document.parse::<Value>() {
            Ok(Some(own)) if own.get("extends").is_some() => merge(own, &mut documents)?,
            // Read by its type, a file has its mistakes explained best.
            _ => document.parse()?.ok_or_else(|| whole("is empty; give it `name` and `model`".into()))?,
        };
        let agent = Agent::new(definition).map_err(|invalid| blame(&documents, invalid))?;
        let json = serde_json::to_string(&agent.definition).map_err(|error| whole(error.to_string()))?;
        Ok(Self { agent: Arc::new(agent), json, documents })
    }
}

/// Lays a file over its templates, which are added to `documents`.
fn merge(own: Value, documents: &mut Vec<Document>) -> Result<Definition, FileError> {
    let mut layers = vec![own];
    while let Some((document, named)) =
        documents.last().zip(layers.last_mut().and_then(|it| it.as_object_mut()?.shift_remove("extends")))
    {
        let refuse = |problem: &str| document.blame(Invalid::new("extends", problem));
        let path = match named {
            Value::Null => break,
            Value::String(name) if name.contains(['.', '/']) => {
                Some(document.path.with_file_name("").join(name)).filter(|path| path.exists())
            }
            Value::String(name) => sibling(&document.path, &name),
            _ => return Err(refuse("must be the path of one template")),
        };
        let path =
            path.ok_or_else(|| refuse("there is no such file; its path starts at this file's folder"))?;
        if documents.len() > TEMPLATES {
            return Err(refuse(&format!(
                "leads through more than {TEMPLATES} templates; do they extend each other?"
            )));
        }
        let template = Document::read(&path)?;
        let layer = template.parse::<Value>()?.filter(Value::is_object);
        layers.push(layer.ok_or_else(|| FileError::new(&path, None, "must be a map of `key: value` lines"))?);
        documents.push(template);
    }
    // A template's name is its own, and taking it would overwrite that agent.
    layers
        .iter_mut()
        .skip(1)
        .filter_map(Value::as_object_mut)
        .for_each(|layer| drop(layer.shift_remove("name")));
    let mut merged = Value::Object(<_>::default());
    layers.into_iter().rev().for_each(|layer| extend(&mut merged, layer));
    serde_path_to_error::deserialize(merged).map_err(|error| {
        let field = error.path().to_string();
        blame(documents, Invalid::new(field.trim_matches('.'), error.into_inner().to_string()))
    })
}

/// Points into the document that has most of the key's path, and of several into the one that counts.
fn blame(documents: &[Document], invalid: Invalid) -> FileError {
    let nearest = documents.iter().rev().max_by_key(|document| document.holds(&invalid.field));
    nearest.map_or_else(
        || FileError::new(Path::new(""), None, invalid.to_string()),
        |document| document.blame(invalid.clone()),
    )
}

fn sibling(of: &Path, name: &str) -> Option<PathBuf> {
    ["yaml", "yml", "json"]
        .into_iter()
        .map(|extension| of.with_file_name(format!("{name}.{extension}")))
        .find(|path| path.is_file())
}
