//! Stays with a run: executes it when embedded, shows it, and turns its end into an exit status.

use clap::Args;
use longrun_proto::v1::{
    CreateAndWatchRunRequest, CreateRunRequest, Run, RunStatus, RunUpdate, StopReason, event,
    run_update::Kind,
};

use super::{
    DONE, Exit, Failure, Outcome, Session, files, memory,
    output::{Live, Output, describe, note},
    signals::{Signal, Signals},
    silence,
};
use crate::{Client, Error, Updates};

/// How a command that creates a run stays with it.
#[derive(Args, Clone, Copy)]
pub(super) struct Start {
    /// Print the run's id and leave
    #[arg(long, short, conflicts_with_all = ["stay", "cancel_on_disconnect"])]
    pub detach: bool,
    /// Stay while the run waits for a person, instead of exiting with 3
    #[arg(long)]
    stay: bool,
    /// Cancel the run if this command leaves before it ends; implies --stay
    #[arg(long)]
    cancel_on_disconnect: bool,
}

/// Names a run that exists.
#[derive(Args)]
pub(super) struct Join {
    /// The run's id
    run: String,
    /// Stay while the run waits for a person, instead of exiting with 3
    #[arg(long)]
    stay: bool,
}

/// What is wanted on standard output when that is not a terminal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Show {
    Answer,
    Stream,
}

impl Start {
    pub async fn execute(self, session: &Session, client: &Client, request: CreateRunRequest) -> Outcome {
        if !request.webhook.is_empty() {
            session.note_if_unserved("The webhook is called").await;
        }
        if self.detach {
            let run = client.create_run(request).await?;
            if !run.status().is_terminal() {
                session.note_if_unattended(&run.id).await;
            }
            session.out.show(&run, || run.id.clone())?;
            return DONE;
        }
        let Self { stay, cancel_on_disconnect, .. } = self;
        let mut signals = Signals::install(|signal| match signal {
            Signal::Interrupt => Exit::Cancelled,
            signal => Exit::Left(signal),
        })?;
        let named_thread = !request.thread_id.is_empty();
        let mut updates =
            client.create_and_watch(CreateAndWatchRunRequest { run: Some(request), cancel_on_disconnect });
        // A signal waits for this: the run may be stored already, and only its id can cancel it.
        let Some(Kind::Accepted(run)) = updates.next().await.transpose()?.and_then(|update| update.kind)
        else {
            return Err(Error::missing("accepted").into());
        };
        let mut follower =
            Follower::start(session, client, &run, Show::Answer, stay || cancel_on_disconnect)?;
        silence::explain(client, &run, named_thread, &mut signals).await;
        let signal = match follower.until_signal(&mut updates, &mut signals).await? {
            Exit::Left(signal) => signal,
            Exit::Done => return follower.wind_up(session, client, &run, &mut signals).await,
            exit => return Ok(exit),
        };
        if signal != Signal::Interrupt && !cancel_on_disconnect {
            return Ok(follower.leave(&run, signal));
        }
        follower.interrupt();
        note("Cancelling the run. Ctrl-C again leaves at once.");
        conclude(&client.cancel(&run.id).await?, session.out, true)
    }
}

impl Join {
    pub async fn execute(self, session: &mut Session, show: Show, cursor: &str) -> Outcome {
        let client = session.open().await?;
        let run = client.get_run(&self.run).await?;
        let mut signals = Signals::install(Exit::Left)?;
        let mut follower = Follower::start(session, &client, &run, show, self.stay)?;
        if show == Show::Answer && run.status().is_terminal() {
            return conclude(&run, session.out, true);
        }
        silence::explain(&client, &run, true, &mut signals).await;
        Ok(match follower.until_signal(&mut client.watch_from(&run.id, cursor), &mut signals).await? {
            Exit::Left(signal) => follower.leave(&run, signal),
            Exit::Done => follower.wind_up(session, &client, &run, &mut signals).await?,
            exit => exit,
        })
    }
}

struct Follower {
    client: Client,
    run: String,
    out: Output,
    show: Show,
    stay: bool,
    embedded: bool,
    live: Option<Live>,
    /// The ids of the requests last reported, since a resumed stream says `waiting` again.
    reported: Vec<String>,
    holdup: String,
    saw_files: bool,
}

impl Follower {
    fn start(session: &Session, client: &Client, run: &Run, show: Show, stay: bool) -> Outcome<Self> {
        if let Some(node) = session.node.as_ref().filter(|_| !run.status().is_terminal()) {
            node.work_on(&run.thread_id)?;
        }
        let out = session.out;
        let live = !out.json && (out.terminal || show == Show::Stream);
        Ok(Self {
            client: client.clone(),
            run: run.id.clone(),
            out,
            show,
            stay,
            embedded: session.is_embedded(),
            live: live.then(|| Live::new(out)),
            reported: Vec::new(),
            holdup: String::new(),
            saw_files: false,
        })
    }

    async fn until_signal(&mut self, updates: &mut Updates, signals: &mut Signals) -> Outcome {
        let outcome = tokio::select! {
            outcome = self.follow(updates) => outcome,
            signal = signals.first() => Ok(Exit::Left(signal)),
        };
        match outcome {
            Err(failure) if failure.is_closed_pipe() => Ok(Exit::Left(Signal::Pipe)),
            Err(failure) => {
                self.interrupt();
                Err(failure)
            }
            outcome => outcome,
        }
    }

    async fn follow(&mut self, updates: &mut Updates) -> Outcome {
        while let Some(update) = self.next(updates).await? {
            if let Some(live) = &mut self.live {
                live.show(&update)?;
            } else if self.show == Show::Stream {
                self.out.json(&update)?;
            }
            let print = self.live.is_none() && self.show == Show::Answer;
            match update.kind {
                Some(Kind::Event(event)) => match event.kind {
                    Some(event::Kind::FilesChanged(_)) => self.saw_files = true,
                    // Retries can take minutes.
                    Some(event::Kind::ModelFailed(failed)) if print => {
                        note(format!("A model call failed: {}", failed.error))
                    }
                    _ => {}
                },
                Some(Kind::Ended(run)) => return conclude(&run, self.out, print),
                Some(Kind::Waiting(run)) if run.needs_answer() && !self.stay => {
                    return conclude(&run, self.out, print);
                }
                Some(Kind::Waiting(run)) if run.needs_answer() => {
                    let ids: Vec<_> = run
                        .requests
                        .iter()
                        .filter(|it| it.takes_answer())
                        .map(|it| format!("{} {}", it.run_id, it.id))
                        .collect();
                    if std::mem::replace(&mut self.reported, ids) != self.reported {
                        note(describe::wanted(&run));
                    }
                }
                _ => {}
            }
        }
        Err(Error::missing("ended").into())
    }

    async fn next(&mut self, updates: &mut Updates) -> Result<Option<RunUpdate>, Error> {
        let tell = |text| {
            self.live.iter_mut().for_each(|live| drop(live.end_line()));
            note(text);
        };
        tokio::select! {
            biased;
            update = updates.next() => update.transpose(),
            never = silence::keep_explaining(&self.client, &self.run, &mut self.holdup, tell) => match never {},
        }
    }

    /// Ends the line in progress, before something else is said.
    fn interrupt(&mut self) {
        if let Some(live) = &mut self.live {
            let _ = live.end_line();
        }
    }

    fn leave(&mut self, run: &Run, signal: Signal) -> Exit {
        if signal != Signal::Pipe {
            self.interrupt();
            note(format!(
                "Leaving; the run is not cancelled. Return to it with: longrun runs wait {}",
                run.id
            ));
            if self.embedded {
                note("A call in flight may finish first. Ctrl-C leaves at once.");
            }
        }
        Exit::Left(signal)
    }

    /// The answer is out, and nothing that happens now changes the exit status.
    async fn wind_up(&self, session: &Session, client: &Client, run: &Run, signals: &mut Signals) -> Outcome {
        let rest = async {
            if self.saw_files {
                files::note_artifacts(client, run).await?;
            }
            memory::see_extraction_through(session, client, run).await
        };
        tokio::select! {
            seen = rest => drop(seen.map_err(Failure::report)),
            _ = signals.first() => memory::note_extraction_left(session, client, run).await,
        }
        DONE
    }
}

/// Reports a run that has ended or needs an answer.
fn conclude(run: &Run, out: Output, print: bool) -> Outcome {
    let exit = match run.status() {
        RunStatus::Succeeded => Exit::Done,
        RunStatus::Waiting => Exit::Waiting,
        RunStatus::Cancelled => Exit::Cancelled,
        _ => Exit::Failed,
    };
    let printed = match (print, out.json, exit) {
        (true, true, _) => out.json(run),
        (true, false, Exit::Done) => out.answer(&run.output),
        _ => Ok(()),
    };
    if exit == Exit::Waiting {
        note(describe::wanted(run));
    } else if run.stop_reason() != StopReason::Completed {
        note(format!("Run {} {}", run.id, describe::standing(run)));
    }
    printed.or_else(|failure| if failure.is_closed_pipe() { Ok(()) } else { Err(failure) })?;
    Ok(exit)
}
