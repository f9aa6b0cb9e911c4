//! Skills: storing them, loading them, and what they allow.

mod allowed_tools;
mod loading;
mod mounts;
mod uploads;

use longrun_testkit::model;

use super::support::*;

fn file(path: &str, content: impl Into<Vec<u8>>) -> apply_skills_request::File {
    apply_skills_request::File { path: path.into(), content: content.into(), executable: false }
}

/// A skill with these lines of front matter besides its name.
pub(super) fn skill(name: &str, head: &str, body: &str) -> ApplySkillsRequest {
    let files = vec![file("SKILL.md", format!("---\nname: {name}\n{head}\n---\n{body}\n"))];
    ApplySkillsRequest { files, ..Default::default() }
}

fn load(name: &str) -> Value {
    json!(["load_skill", { "name": name }])
}

/// The user's text ends in a list of steps, each a list of calls. The model makes them, and then says
/// their results as a JSON list. A step that is no list is a reply that fails, if `is_broken`.
fn follow(request: &model::Request, is_broken: bool) -> Reply {
    let mut texts = request.user_texts().into_iter().rev();
    let plan = texts.find_map(|text| serde_json::from_str::<Vec<Value>>(&text[text.find("[[")?..]).ok());
    match plan.unwrap_or_default().get(request.step()) {
        Some(Value::Array(calls)) => {
            calls.iter().fold(Reply::new(), |reply, it| reply.call(it[0].as_str().unwrap(), it[1].clone()))
        }
        Some(_) if is_broken => Reply::error(400, "no"),
        Some(step) => Reply::calls(step.as_str().unwrap(), json!({ "order": 1 })),
        None => Reply::says(json!(request.results()).to_string()),
    }
}

async fn following(shape: Shape) -> Stage {
    Stage::scripted(shape, |request| follow(request, false)).await
}

impl Api {
    async fn results(&self, run: &Run) -> Vec<String> {
        serde_json::from_str(&self.output(run).await).unwrap()
    }

    async fn take_steps(&self, request: CreateRunRequest) -> Vec<String> {
        self.results(&self.start(request).await).await
    }
}
