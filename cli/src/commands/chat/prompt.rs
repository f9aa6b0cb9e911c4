//! The loop of a chat: it draws, waits for a key or for news of the run, and acts on it.

use std::time::Duration;

use tokio::{
    io::AsyncReadExt,
    signal::unix::{SignalKind, signal},
    time::{MissedTickBehavior, interval},
};
use uuid::Uuid;

use super::{
    ask::{self, Reading},
    conversation::{Conversation, Unsent},
    editor::Editor,
    footer::Footer,
    history::History,
    keys::{Key, Keys},
    say,
    screen::Screen,
    split,
    turn::Phase,
};
use crate::commands::{Exit, Outcome, output::BOLD, signals::Signals};

const HELP: &str = "\
Enter           Send. While a run goes on, steer it
Alt-Enter, \\    Start a new line
Ctrl-C          Cancel the run, or else clear the line
Up, Down        Earlier messages
Ctrl-R          Earlier messages that contain what is typed
/later TEXT     Have the run read this when it would finish
/deny [REASON]  Refuse what is asked
/new            Start another thread
/quit, Ctrl-D   Leave. A run is not cancelled";

struct Prompt<'a, 'b> {
    conversation: &'a mut Conversation<'b>,
    screen: Screen,
    editor: Editor,
}

pub async fn run(conversation: &mut Conversation<'_>, signals: &mut Signals) -> Outcome {
    let mut resized = signal(SignalKind::window_change())?;
    let mut prompt = Prompt { conversation, screen: Screen::open()?, editor: Editor::new(History::load()) };
    let (mut stdin, mut keys, mut bytes) = (tokio::io::stdin(), Keys::default(), vec![0; 1 << 16]);
    let mut spinner = interval(Duration::from_millis(100));
    spinner.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        prompt.draw()?;
        let is_busy = prompt.conversation.turn.as_ref().is_some_and(|turn| turn.asked.is_none());
        tokio::select! {
            read = stdin.read(&mut bytes) => {
                let Ok(count @ 1..) = read else { return Ok(Exit::Done) };
                for key in keys.feed(&bytes[..count]) {
                    if let Some(exit) = prompt.press(key)? {
                        return Ok(exit);
                    }
                    prompt.conversation.advance();
                }
            }
            happening = prompt.conversation.next() => {
                let was_asking = prompt.is_asking();
                prompt.conversation.take(happening)?;
                // Half an answer to a request that is gone must not become a message.
                if was_asking && !prompt.is_asking() {
                    prompt.editor.take();
                }
                prompt.conversation.advance();
            }
            signal = signals.first() => return Ok(Exit::Left(signal)),
            () = prompt.screen.hold.arrival() => {}
            _ = resized.recv() => {}
            _ = spinner.tick(), if is_busy => {}
        }
    }
}

impl Prompt<'_, '_> {
    fn is_asking(&self) -> bool {
        self.conversation.turn.as_ref().is_some_and(|turn| turn.asked.is_some())
    }

    fn draw(&mut self) -> Outcome<()> {
        // What was typed as a message must not be taken for an answer.
        if self.editor.is_empty() && !self.conversation.is_calling() {
            self.conversation.turn.iter_mut().for_each(|turn| turn.ask_next());
        }
        let turn = self.conversation.turn.as_ref();
        let status = [String::new()].into_iter().chain(self.conversation.pending());
        let footer = Footer {
            status: status.chain(turn.map(|turn| turn.status())).collect(),
            prompt: turn.and_then(|turn| turn.asked.as_ref()).map_or(say::PROMPT, ask::prompt),
            halves: self.editor.halves(),
        };
        Ok(self.screen.draw(&footer, turn.is_some_and(|turn| turn.is_streaming))?)
    }

    fn press(&mut self, key: Key) -> Outcome<Option<Exit>> {
        match (key, self.conversation.turn.as_ref().map(|turn| turn.phase)) {
            (Key::Control('c'), Some(Phase::ToCancel | Phase::Cancelling)) => {
                return Ok(Some(Exit::Cancelled));
            }
            (Key::Control('c'), Some(_)) => {
                if self.is_asking() {
                    self.editor.take();
                }
                self.conversation.cancel();
            }
            (Key::Control('c'), None) if self.editor.is_empty() => {
                say::aside("No run to cancel. Ctrl-D leaves.")
            }
            (Key::Control('c'), None) => drop(self.editor.take()),
            (Key::Control('d'), _) if self.editor.is_empty() => return Ok(Some(Exit::Done)),
            (Key::Control('l'), _) => self.screen.clear()?,
            (Key::Control('z'), _) => self.screen.suspend()?,
            (key, _) => {
                let line = self.editor.press(key).filter(|line| !line.trim().is_empty());
                return Ok(line.and_then(|line| self.enter(&line)));
            }
        }
        Ok(None)
    }

    fn enter(&mut self, line: &str) -> Option<Exit> {
        let (word, rest) = split(line);
        // A path such as /etc/hosts is no command.
        let command = word.strip_prefix('/').filter(|name| name.chars().all(|c| c.is_ascii_alphabetic()));
        match command.filter(|_| line.starts_with('/')) {
            None if self.is_asking() => self.answer(line),
            None => {
                self.editor.history.add(line);
                self.conversation.send(Unsent { text: line.trim().into(), follow_up: false });
            }
            Some("later") if rest.is_empty() => say::problem("Write /later TEXT."),
            Some("later") => {
                self.editor.history.add(line);
                self.conversation.send(Unsent { text: rest.into(), follow_up: true });
            }
            Some("deny") if self.is_asking() => {
                say::lines(BOLD, "  ", line);
                self.conversation.answer(ask::denial(rest));
            }
            Some("deny") => say::problem("Nothing is asked."),
            Some("new") if self.conversation.turn.is_some() => {
                say::problem("A run is going. Ctrl-C cancels it.")
            }
            Some("new") => {
                (self.conversation.template.thread_id, self.conversation.begun) =
                    (Uuid::now_v7().to_string(), false);
                say::gap();
                say::aside(&format!("New thread {}", self.conversation.template.thread_id));
            }
            Some("help" | "") => {
                say::gap();
                say::aside(HELP);
            }
            Some("quit" | "exit") => return Some(Exit::Done),
            Some(_) => {
                self.editor.history.add(line);
                say::problem(format!("There is no {word}; see /help. To send it, start with a space."));
            }
        }
        None
    }

    fn answer(&mut self, line: &str) {
        let Some(request) = self.conversation.turn.as_ref().and_then(|turn| turn.asked.as_ref()) else {
            return;
        };
        match ask::read(request, line) {
            Reading::Answer(kind) => {
                say::lines(BOLD, ask::prompt(request), line);
                self.conversation.answer(kind);
            }
            Reading::Edit(text) => self.editor.set(&text),
            Reading::Unclear => say::problem(format!("That is no answer: {}.", ask::hint(request))),
        }
    }
}
