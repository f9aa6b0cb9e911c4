//! Shows a run as it happens. It only appends, except that a terminal has retracted text erased.

use std::collections::HashMap;

use longrun_proto::v1::{
    ChildUpdate, Delta, Event, MessageSource, Role, RunUpdate, delta, event, run_update::Kind,
};
use terminal_size::{Height, Width, terminal_size};
use unicode_width::UnicodeWidthChar;

use super::{
    Output, clean, held,
    progress::{DIM, Progress, YELLOW},
    wants_colour, write,
};
use crate::commands::Outcome;

pub(in crate::commands) struct Live {
    /// Whether escape sequences of our own may be written.
    capable: bool,
    colour: bool,
    mid_line: bool,
    in_reasoning: bool,
    /// The part of the screen that the open attempt fills.
    extent: Option<Extent>,
    /// The attempt whose deltas were last shown.
    attempt: String,
    /// A label for each child, by its run's id.
    children: HashMap<String, String>,
    progress: Progress,
}

impl Live {
    pub fn new(out: Output) -> Self {
        let capable = out.is_capable();
        let colour = capable && wants_colour();
        Self {
            capable,
            colour,
            mid_line: false,
            in_reasoning: false,
            extent: None,
            attempt: String::new(),
            children: HashMap::new(),
            progress: Progress::default(),
        }
    }

    pub fn show(&mut self, update: &RunUpdate) -> Outcome<()> {
        match &update.kind {
            // Nodes and children speak at once, so each reply of theirs is shown when it is whole.
            Some(Kind::Delta(delta)) if !delta.scope.is_empty() => Ok(()),
            Some(Kind::Delta(delta)) => self.delta(delta),
            Some(Kind::Retraction(gone)) if gone.attempt == self.attempt => self.retract(),
            Some(Kind::Retraction(_)) => Ok(()),
            Some(Kind::Event(event)) => self.event("", event),
            Some(Kind::Child(child)) => self.child(child),
            _ => self.end_line(),
        }
    }

    fn child(&mut self, child: &ChildUpdate) -> Outcome<()> {
        let Some(kind) = child.update.as_ref().and_then(|update| update.kind.as_ref()) else { return Ok(()) };
        if let Kind::Event(Event { kind: Some(event::Kind::RunStarted(started)), .. }) = kind {
            let label = format!("{} {}", started.agent, self.children.len() + 1);
            self.children.insert(child.run_id.clone(), label);
        }
        let label = self.children.get(&child.run_id).cloned().unwrap_or_else(|| "child".into());
        match kind {
            Kind::Child(inner) => self.child(inner),
            Kind::Event(event) => self.event(&label, event),
            _ => Ok(()),
        }
    }

    pub fn open_calls(&self) -> Vec<&str> {
        self.progress.open_calls()
    }

    pub fn end_line(&mut self) -> Outcome<()> {
        if self.mid_line { self.put(None, "\n") } else { Ok(()) }
    }

    fn delta(&mut self, delta: &Delta) -> Outcome<()> {
        let (text, reasoning) = match &delta.kind {
            Some(delta::Kind::Text(text)) => (text, false),
            Some(delta::Kind::Reasoning(text)) => (text, true),
            None => return Ok(()),
        };
        self.attempt.clone_from(&delta.attempt);
        if self.capable && self.extent.is_none() {
            self.extent = Extent::here();
        }
        if std::mem::replace(&mut self.in_reasoning, reasoning) != reasoning {
            self.end_line()?;
            if reasoning && !self.colour {
                self.put(None, "(thinking) ")?;
            }
        }
        self.put(reasoning.then_some(DIM), &clean::text(text))
    }

    fn retract(&mut self) -> Outcome<()> {
        self.in_reasoning = false;
        let Some(erase) = self.extent.take().and_then(|extent| extent.eraser()) else {
            return self.line(YELLOW, "[retracted: disregard the unfinished reply above]");
        };
        write(&erase)?;
        self.mid_line = false;
        self.line(YELLOW, "[retracted an unfinished reply]")
    }

    /// `child` names the subagent whose event it is, if any.
    fn event(&mut self, child: &str, event: &Event) -> Outcome<()> {
        self.end_line()?;
        (self.extent, self.in_reasoning) = (None, false);
        let who = [child, &event.scope].join(" ").trim().to_owned();
        let is_own = who.is_empty();
        match &event.kind {
            _ if event.scope.contains('~') => Ok(()),
            // What a graph or a rail says in the place of a model is the answer, so it is shown whole.
            Some(event::Kind::MessageAdded(added)) if is_own && added.source() == MessageSource::Write => {
                added
                    .message
                    .as_ref()
                    .filter(|it| it.role() == Role::Assistant)
                    .map_or(Ok(()), |it| self.say(&it.text()))
            }
            Some(event::Kind::Concluded(concluded)) if is_own => self.say(&concluded.text),
            Some(event::Kind::ReplyRevised(event::ReplyRevised { text: Some(text) })) if is_own => {
                self.line(YELLOW, "[the reply above was revised to]")?;
                self.say(text)
            }
            Some(kind) => self
                .progress
                .lines(&who, kind)
                .into_iter()
                .try_for_each(|(style, text)| self.line(style, &text)),
            None => Ok(()),
        }
    }

    fn say(&mut self, text: &str) -> Outcome<()> {
        self.put(None, &clean::text(text))?;
        self.end_line()
    }

    fn line(&mut self, style: &str, text: &str) -> Outcome<()> {
        self.end_line()?;
        self.put(Some(style), &clean::line(text))?;
        self.put(None, "\n")
    }

    fn put(&mut self, style: Option<&str>, text: &str) -> Outcome<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.mid_line = !text.ends_with('\n');
        if let Some(extent) = &mut self.extent {
            extent.advance(text);
        }
        match style.filter(|_| self.colour) {
            Some(style) => write(&format!("\x1b[{style}m{text}\x1b[0m")),
            None => write(text),
        }
    }
}

/// How far the cursor has moved from the start of a line.
struct Extent {
    screen: (Width, Height),
    rows: usize,
    column: usize,
}

impl Extent {
    fn here() -> Option<Self> {
        Some(Self { screen: terminal_size()?, rows: 0, column: 0 })
    }

    fn advance(&mut self, text: &str) {
        let width = usize::from(self.screen.0.0);
        for character in text.chars() {
            let cells = character.width().unwrap_or(0);
            match character {
                '\n' => (self.rows, self.column) = (self.rows + 1, 0),
                '\t' => self.column = (self.column + 1).next_multiple_of(8).min(width - 1).max(self.column),
                _ if self.column + cells > width => (self.rows, self.column) = (self.rows + 1, cells),
                _ => self.column += cells,
            }
        }
    }

    /// What clears it, unless some has scrolled away or the window was resized.
    fn eraser(&self) -> Option<String> {
        let up = if self.rows > 0 { format!("\x1b[{}A", self.rows) } else { String::new() };
        // A prompt beneath it may have taken half of the screen.
        let height = usize::from(self.screen.1.0) / if held::is_on() { 2 } else { 1 };
        let visible = self.rows < height && terminal_size() == Some(self.screen);
        visible.then(|| format!("\r{up}\x1b[J"))
    }
}
