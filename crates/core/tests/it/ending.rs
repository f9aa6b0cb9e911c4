use std::sync::Arc;

use longrun_core::{
    files::HandBack,
    id::{LetterNo, RunId},
    inbox::{Inbox, Letter},
    log::{self, Event, Fold, Source},
    message::{Message, Usage, check_pairing, content_text},
    request::Answer,
    run::{Outcome, Stop, StopReason},
    time::Timestamp,
};
use proptest::prelude::*;

use crate::{
    generate::{seeded, threads},
    reference,
};

fn inbox() -> Inbox {
    let letter =
        |source| Letter::Message { source, message: Arc::new(Message::user(format!("unread {source:?}"))) };
    let letters = [Source::Steering, Source::FollowUp, Source::Context].map(letter);
    Inbox { letters: (1..).map(LetterNo).zip(letters).collect(), seen: LetterNo(3) }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn ending_a_run_at_any_point_leaves_a_valid_history(thread in threads(), rollback: bool) {
        for (at, fold) in thread.live.iter().enumerate() {
            let Some(run) = &fold.run else { continue };
            // The generator names each run for the position before it.
            let base = usize::try_from(run.id.0.as_u128()).unwrap();
            let stop = Stop { rollback, ..StopReason::Cancelled.into() };
            let ending = log::end(run.id, fold, &inbox(), stop.clone(), &thread.log[base..at], Timestamp(0));
            prop_assert!((1..).zip(&ending.entries).all(|(n, entry)| entry.seq == fold.seq.plus(n)));
            prop_assert_eq!(&ending.entries.last().unwrap().event, &Event::RunEnded { run: run.id, stop });
            prop_assert_eq!((ending.outcome.steps, ending.outcome.usage.input), (run.steps, run.steps.into()));

            let log = [&thread.log[..at], &ending.entries].concat();
            prop_assert_eq!(Fold::of(&log[..log.len() - 1]).open_calls().count(), 0);
            let after = Fold::of(&log);
            let history = &after.root.messages;
            prop_assert!(after.run.is_none() && after.root.step.is_none() && after.nodes.is_empty());
            prop_assert_eq!(check_pairing(history.iter().map(AsRef::as_ref)), Ok(()));
            let kept = &thread.live[if rollback { base } else { at }];
            prop_assert!(history.starts_with(&kept.root.messages));
            let [state, kept_state] = [&after, kept].map(|fold| reference::without_delegations(&fold.root.state));
            prop_assert_eq!(state, kept_state);
            let delegations = after.root.state.get("delegations").map(ToString::to_string).unwrap_or_default();
            prop_assert!(!delegations.contains("running"), "{}", delegations);

            let count = |text| history.iter().filter(|message| ***message == Message::user(text)).count();
            let unread = ["unread Steering", "unread FollowUp", "unread Context"].map(count);
            prop_assert_eq!(unread, if rollback { [0, 0, 1] } else { [1, 1, 1] });
            for call in reference::to_tell(&log, log.len()) {
                prop_assert!(reference::tells_of(history, call), "{} is forgotten", call);
            }
        }
    }

    #[test]
    fn a_stopped_parent_is_told_that_it_has_not_taken_its_childs_files(thread in threads()) {
        for fold in &thread.live {
            let Some(run) = &fold.run else { continue };
            let children = fold.open_calls().filter_map(|(_, call)| call.request().filter(|it| it.child.is_some()));
            let letters = Vec::from_iter(children.map(|request| {
                let files = Some(HandBack { given: Arc::default(), left: Arc::default() });
                let (stop, usage) = (StopReason::Completed.into(), Usage::default());
                let outcome = Outcome { stop, output: "done".into(), usage, steps: 1, files };
                Letter::Answer { request: request.id, answer: Answer::Returned(outcome.into()) }
            }));
            let count = letters.len();
            let inbox = Inbox { letters: (1..).map(LetterNo).zip(letters).collect(), ..Inbox::default() };
            let ending = log::end(run.id, fold, &inbox, StopReason::Cancelled.into(), &[], Timestamp(0));
            let tells = |event: &Event| {
                let told = "files were not taken: the run was stopped";
                matches!(event, Event::ToolFinished(result) if content_text(&result.content).contains(told))
            };
            prop_assert_eq!(ending.entries.iter().filter(|entry| tells(&entry.event)).count(), count);
        }
    }

    #[test]
    fn a_run_that_never_started_logs_nothing_even_when_rolled_back(thread in threads(), rollback: bool) {
        let stop = Stop { rollback, ..StopReason::Cancelled.into() };
        for fold in thread.live.iter().filter(|fold| fold.run.is_none()) {
            let ending = log::end(RunId::generate(), fold, &Inbox::default(), stop.clone(), &[], Timestamp(0));
            prop_assert_eq!(ending.entries, []);
        }
    }
}
