//! The head of a `SKILL.md`, which is meant to be YAML and often only looks like it.

use longrun_core::{
    JsonObject,
    id::SkillName,
    invalid::{Invalid, quote},
    limits,
    skill::Skill,
};
use serde_json::Value;

const ALLOWED_TOOLS: &str = "allowed-tools";

/// Gives a skill without files. `text` has Unix line ends, and `folder` stands in for a missing name.
pub fn read(text: &str, folder: &str) -> Result<Skill, String> {
    let (head, body) = split(text)?;
    let head = Head { text: head, parsed: yaml(head) };
    let name = head.text("name")?;
    let name = if name.is_empty() { folder } else { &name };
    if name.is_empty() {
        return Err("has no `name`; add one to its front matter".into());
    }
    let description = head.text("description")?;
    if description.is_empty() {
        return Err("has no `description`; say in its front matter when the skill is to be used".into());
    }
    limits::check_bytes("", description.len(), limits::SKILL_FIELD_BYTES)
        .map_err(|large| format!("its `description` {}", large.problem))?;
    Ok(Skill {
        name: slug(name).map_err(|invalid| invalid.problem)?,
        description,
        allowed_tools: head.allowed_tools()?,
        body: body.trim_matches('\n').trim_end().to_owned(),
        files: Vec::new(),
    })
}

fn split(text: &str) -> Result<(&str, &str), String> {
    let is_fence = |line: &str| line.starts_with("---") && line.trim_end().bytes().all(|byte| byte == b'-');
    let rest = text.trim_start().split_once('\n').filter(|(first, _)| is_fence(first));
    let (_, rest) = rest.ok_or(
        "has no front matter; begin it with a line `---`, then `name` and `description`, then `---` again",
    )?;
    let mut start = 0;
    for line in rest.split_inclusive('\n') {
        if is_fence(line) || line.trim_end() == "..." {
            return Ok((&rest[..start], &rest[start + line.len()..]));
        }
        start += line.len();
    }
    Err("its front matter does not end; close it with a line `---`".into())
}

/// `PDF Tools` and `pdf_tools` are `pdf-tools`.
fn slug(name: &str) -> Result<SkillName, Invalid> {
    let name = name.to_lowercase();
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").parse::<SkillName>().or_else(|_| name.parse())
}

fn yaml(text: &str) -> Option<JsonObject> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_depth: 32 },
    };
    serde_saphyr::from_str_with_options(text, options).ok()
}

/// However it is spelt: a restriction under `allowed_tools` must not be passed over as an unknown key.
fn is_key(written: &str, key: &str) -> bool {
    let letters = |text: &str| text.replace(['-', '_', '"', '\''], "").trim_end().to_lowercase();
    letters(written) == letters(key)
}

/// The key that a line begins with.
fn key_of(line: &str) -> Option<&str> {
    let (key, _) = line.split_once(':')?;
    let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '"' | '\'');
    (!key.starts_with('-') && key.trim_end().chars().all(is_plain)).then_some(key)
}

struct Head<'a> {
    text: &'a str,
    /// Unless some of it is not YAML.
    parsed: Option<JsonObject>,
}

impl Head<'_> {
    /// `written` is the key's lines.
    fn value(&self, key: &str, written: Option<Vec<&str>>) -> Value {
        let own = || yaml(&written.as_ref()?.join("\n"));
        match self.parsed.clone().or_else(own) {
            Some(map) => {
                map.into_iter().find(|(name, _)| is_key(name, key)).map(|it| it.1).unwrap_or_default()
            }
            None => written.map(|lines| as_written(&lines).into()).unwrap_or_default(),
        }
    }

    /// On one line.
    fn text(&self, key: &str) -> Result<String, String> {
        let text = match self.value(key, self.lines_of(key)?) {
            Value::Null => String::new(),
            Value::String(text) => text,
            _ => self.lines_of(key)?.map(|lines| as_written(&lines)).unwrap_or_default(),
        };
        Ok(text.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    /// The line that begins with a key, and those up to the next key.
    fn lines_of(&self, key: &str) -> Result<Option<Vec<&str>>, String> {
        let is_it = |line: &&str| key_of(line).is_some_and(|written| is_key(written, key));
        if self.text.lines().filter(is_it).count() > 1 {
            return Err(format!("has `{key}` twice; keep one"));
        }
        let mut lines = self.text.lines().skip_while(|line| !is_it(line));
        let first = lines.next();
        let rest = lines.take_while(|line| key_of(line).is_none()).filter(|line| !line.starts_with('#'));
        Ok(first.map(|first| [first].into_iter().chain(rest).collect()))
    }

    fn allowed_tools(&self) -> Result<Option<Vec<String>>, String> {
        let unclear =
            || format!("its `{ALLOWED_TOOLS}` cannot be read; write `{ALLOWED_TOOLS}: Read Bash(git:*)`");
        let lines = self.lines_of(ALLOWED_TOOLS)?.map(|lines| lines.into_iter().map(uncommented).collect());
        let written = match self.value(ALLOWED_TOOLS, lines) {
            Value::Null => return self.check_no_list().map(|()| None),
            Value::String(text) if text.trim().is_empty() => return self.check_no_list().map(|()| None),
            // To YAML, a comment in a block of text is text.
            Value::String(text) => Vec::from_iter(text.lines().map(uncommented)).join("\n"),
            Value::Array(items) => {
                let items = items.iter().map(Value::as_str).collect::<Option<Vec<_>>>();
                items.ok_or_else(unclear)?.join(", ")
            }
            _ => return Err(unclear()),
        };
        limits::check_bytes("", written.len(), limits::SKILL_FIELD_BYTES)
            .map_err(|large| format!("its `{ALLOWED_TOOLS}` {}", large.problem))?;
        rules(&written).map(Some)
    }

    /// A list under a mistyped key would restrict nothing, and nobody would know.
    fn check_no_list(&self) -> Result<(), String> {
        let is_astray = |line: &&str| {
            let letters = String::from_iter(uncommented(line).chars().filter(|c| c.is_alphabetic()));
            letters.to_lowercase().starts_with("allowedtools")
                && !key_of(line).is_some_and(|key| is_key(key, ALLOWED_TOOLS))
        };
        self.text.lines().find(is_astray).map_or(Ok(()), |line| {
            Err(format!(
                "its line {} is mistyped or indented, and would restrict nothing; begin it with `{ALLOWED_TOOLS}:`",
                quote(line)
            ))
        })
    }
}

/// Up to a `#` that starts a word outside parentheses.
fn uncommented(line: &str) -> &str {
    let (mut depth, mut starts_word) = (0, true);
    let end = line.find(|c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        std::mem::replace(&mut starts_word, is_separator(c)) && c == '#' && depth <= 0
    });
    &line[..end.unwrap_or(line.len())]
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || matches!(c, ',' | '[' | ']' | '"' | '\'')
}

/// What follows the key, as plain text.
fn as_written(lines: &[&str]) -> String {
    let text = lines.iter().map(|line| line.trim()).collect::<Vec<_>>().join(" ");
    let value = text.split_once(':').map_or("", |(_, value)| value).trim();
    let quoted = ['"', '\''].into_iter().find_map(|mark| value.strip_prefix(mark)?.strip_suffix(mark));
    quoted.unwrap_or(value).to_owned()
}

/// Takes a list apart at commas and spaces, but not within a pattern.
fn rules(list: &str) -> Result<Vec<String>, String> {
    let mut depth = 0;
    let parts = list.split(|c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && is_separator(c)
    });
    let check = |rule: &str| match rule.split_once('(') {
        Some((tool, pattern)) if !tool.is_empty() && pattern.ends_with(')') => Ok(rule.to_owned()),
        None if !rule.contains(')') => Ok(rule.to_owned()),
        _ => Err(format!("its `{ALLOWED_TOOLS}` has {}; write `Tool` or `Tool(pattern)`", quote(rule))),
    };
    let rules = parts.filter(|rule| !matches!(*rule, "" | "-")).map(check).collect::<Result<_, _>>()?;
    if depth == 0 { Ok(rules) } else { Err(format!("its `{ALLOWED_TOOLS}` has a `(` without a `)`")) }
}
