//! `helm template`, which needs no server.

use std::fs;

use serde_json::Value;

use super::{component, items, program, run, selects, text};
use crate::support::in_repository;

pub struct Objects(pub Vec<Value>);

impl Objects {
    pub fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }

    #[track_caller]
    pub fn one<'a>(&'a self, kind: &'a str, name: &str) -> &'a Value {
        let found = self.all(kind).find(|object| object["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    pub fn pods(&self) -> Vec<&Value> {
        let templates = ["Deployment", "StatefulSet", "Job"].into_iter().flat_map(|kind| self.all(kind));
        templates.map(|it| &it["spec"]["template"]).chain(self.all("Pod")).collect()
    }

    /// The components of the pods that a label selector matches.
    pub fn selected(&self, selector: &Value) -> Vec<&str> {
        let meets = |pod: &Value, rule: &Value| {
            assert_eq!(rule["operator"], "NotIn");
            !items(&rule["values"]).contains(&pod["metadata"]["labels"][text(&rule["key"])])
        };
        let matches = |pod: &&Value| {
            selects(&selector["matchLabels"], pod)
                && items(&selector["matchExpressions"]).iter().all(|rule| meets(pod, rule))
        };
        self.pods().into_iter().filter(matches).map(component).collect()
    }
}

/// The release `longrun`, in the namespace `agents`.
pub async fn render(values: &Value) -> Objects {
    Objects::of("longrun", values).await.unwrap_or_else(|said| panic!("{values} is refused:\n{said}"))
}

pub async fn refusal(values: &Value) -> String {
    Objects::of("longrun", values).await.err().unwrap_or_else(|| panic!("{values} is accepted"))
}

impl Objects {
    pub async fn of(release: &str, values: &Value) -> Result<Self, String> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("values.json"), values.to_string()).unwrap();
        let mut helm = program("helm");
        helm.env("HOME", folder.path()).current_dir(folder.path());
        helm.args(["template", release, "--namespace=agents", "--values=values.json"]);
        helm.arg(in_repository("helm/longrun"));
        Ok(Self(serde_saphyr::from_multiple(&run(helm).await?).unwrap()))
    }
}
