//! `longrun init`.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
};

use clap::Args;
use longrun_core::id::AgentName;
use serde_json::{Value, json};

use super::{DONE, Failure, Outcome, Output, output::note, schema::Format};
use crate::FileError;

#[derive(Args)]
pub(super) struct Init {
    /// Where to put the files; it is made if need be
    #[arg(default_value = ".", value_name = "FOLDER")]
    folder: PathBuf,
    /// The agent's name
    #[arg(long, default_value = "assistant")]
    name: String,
}

impl Init {
    pub fn execute(&self, out: Output) -> Outcome {
        let name = &self.name;
        name.parse::<AgentName>()
            .map_err(|invalid| Failure::usage(format!("--name: {}", invalid.problem)))?;
        if name.eq_ignore_ascii_case("longrun") {
            return Err(Failure::usage("--name: longrun.yaml is the configuration; choose another name"));
        }
        // Without quotes, YAML would read `null` or `1e3` as something else.
        let is_word =
            name.starts_with(|c: char| c.is_ascii_alphabetic()) && !name.eq_ignore_ascii_case("null");
        let written = if is_word { name.clone() } else { Value::from(name.as_str()).to_string() };
        let files = [
            ("longrun.yaml".to_owned(), include_str!("longrun.yaml").to_owned()),
            (format!("{name}.yaml"), include_str!("agent.yaml").replace("$NAME", &written)),
            (format!("{name}.test.yaml"), include_str!("agent.test.yaml").replace("$NAME", name)),
            ("schemas/agent.json".to_owned(), Format::Agent.text()?),
            ("schemas/config.json".to_owned(), Format::Config.text()?),
            (".gitignore".to_owned(), ".longrun/\n".to_owned()),
        ];
        let (mut created, mut lines) = (Vec::new(), Vec::new());
        for (file, content) in &files {
            let path = self.folder.join(file);
            let path = path.strip_prefix(".").unwrap_or(&path);
            // Two configurations in one folder are refused.
            let has_twin =
                file == "longrun.yaml" && ["yml", "json"].iter().any(|it| path.with_extension(it).exists());
            if has_twin || path.symlink_metadata().is_ok() {
                lines.push(format!("kept    {}", path.display()));
                continue;
            }
            (path.parent().map_or(Ok(()), fs::create_dir_all))
                .and_then(|()| File::create_new(path)?.write_all(content.as_bytes()))
                .map_err(|error| FileError::new(path, None, format!("cannot be written: {error}")))?;
            lines.push(format!("created {}", path.display()));
            created.push(path.display().to_string());
        }
        out.show(&json!({ "created": created }), || lines.join("\n"))?;
        if fs::read_to_string(self.folder.join(".gitignore")).is_ok_and(|rules| !rules.contains(".longrun")) {
            note("\nAdd .longrun/ to .gitignore: conversations are stored there.");
        }
        let place = if self.folder.as_os_str() == "." {
            String::new()
        } else {
            format!(", in {}", self.folder.display())
        };
        note(format!(
            "\nNext{place}:\n  longrun agents test {name}.test.yaml    needs no model\n  \
             longrun chat {name}.yaml                needs a key, or a provider in longrun.yaml"
        ));
        DONE
    }
}
