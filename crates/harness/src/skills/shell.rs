//! Holds a line of bash to patterns such as `git:*` and `python *`.
//!
//! It reads only words, quotes and the operators between commands. Any other syntax is refused, since it
//! could run a command or write a file that no pattern has seen.

use longrun_core::invalid::quote;

/// The error says what is wrong, in words for the model.
pub fn judge(patterns: &[&str], line: &str) -> Result<(), String> {
    if patterns.iter().any(|pattern| !pattern.contains('*') && *pattern == line.trim_matches([' ', '\n'])) {
        return Ok(());
    }
    for words in commands(line)? {
        let command = words.join(" ");
        if !patterns.iter().any(|pattern| covers(pattern, &command)) {
            return Err(format!("{} is none of these", quote(&command)));
        }
    }
    Ok(())
}

fn covers(pattern: &str, command: &str) -> bool {
    let assigns = |text: &str| text.split(' ').next().is_some_and(|word| word.contains('='));
    let has_part = |text: &str, is_it: fn(&str) -> bool| {
        text.replace(['"', '\'', '\\'], "").split([' ', '/']).any(is_it)
    };
    // A shell may expand `.?` to `..`.
    let climbs =
        has_part(command, |part| part == ".." || (part.starts_with('.') && part.contains(['?', '*', '['])));
    // `git=1 rm` begins with `git`, and `scripts/../x` with `scripts/`.
    if (assigns(command) && !assigns(pattern))
        || (pattern.contains('/') && climbs && !has_part(pattern, |part| part == ".."))
    {
        return false;
    }
    match pattern.strip_suffix(":*").or(pattern.strip_suffix(" *")).map(str::trim_end) {
        Some(start) if start.ends_with('/') && pattern.ends_with(":*") => {
            wildcard(&format!("{start}*"), command)
        }
        Some(start) => wildcard(start, command) || wildcard(&format!("{start} *"), command),
        None => wildcard(pattern, command),
    }
}

/// The words of each command in a line, with their quotes.
fn commands(line: &str) -> Result<Vec<Vec<String>>, String> {
    let refuse = |c: char| {
        Err(format!(
            "a command under a pattern may not use {c:?}; write its words out, in single quotes if need be"
        ))
    };
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let (mut characters, mut open_quote) = (line.chars(), None);
    while let Some(c) = characters.next() {
        match (open_quote, c) {
            (_, c) if c.is_control() && !matches!(c, '\n' | '\t') => return refuse(c),
            (Some(open), c) if c == open => {
                open_quote = None;
                word.push(c);
            }
            (Some('\''), c) => word.push(c),
            (_, '\\') => match characters.next() {
                Some('\n') => {}
                Some(escaped) if !escaped.is_control() => word.extend([c, escaped]),
                _ => return refuse(c),
            },
            (_, '$' | '`') => return refuse(c),
            (Some(_), c) => word.push(c),
            (None, '\'' | '"') => {
                open_quote = Some(c);
                word.push(c);
            }
            (None, '>') => {
                // Joining errors to the output writes no file.
                let rest = characters.as_str().strip_prefix("&1").filter(|rest| {
                    word == "2" && rest.chars().next().is_none_or(|next| " \t\n;&|".contains(next))
                });
                let Some(rest) = rest else { return refuse(c) };
                characters = rest.chars();
                word.clear();
            }
            (None, '<' | '(' | ')' | '{') => return refuse(c),
            // In a comment a quote opens nothing, so what follows would be misread.
            (None, '#') if word.is_empty() => return refuse(c),
            (None, ' ' | '\t' | '\n' | ';' | '&' | '|') => {
                words.extend((!word.is_empty()).then(|| std::mem::take(&mut word)));
                if !matches!(c, ' ' | '\t') && !words.is_empty() {
                    commands.push(std::mem::take(&mut words));
                }
            }
            (None, c) => word.push(c),
        }
    }
    if open_quote.is_some() {
        return Err("the command has a quote that is not closed".into());
    }
    words.extend((!word.is_empty()).then_some(word));
    commands.extend((!words.is_empty() || commands.is_empty()).then_some(words));
    Ok(commands)
}

/// Whether `text` is `pattern`, with any text for each `*`.
pub fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let between = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between
        .and_then(|rest| middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}
