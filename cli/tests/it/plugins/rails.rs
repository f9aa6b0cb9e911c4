use std::sync::{Arc, Mutex};

use longrun::{
    async_trait,
    plugin::Failure,
    rail::{Decision, Layer, Moment, Point, Question, Rail, Rewrite, Subject},
    tool::{Invocation, Tool, ToolError, ToolOutput, ToolSpec},
};
use longrun_testkit::model::Gate;
use serde_json::json;

use super::*;

struct Rule<F> {
    name: &'static str,
    priority: i32,
    points: &'static [Point],
    decide: F,
}

fn at<F: Fn(&Moment<'_>) -> Decision>(points: &'static [Point], decide: F) -> Rule<F> {
    Rule { name: "rule", priority: 0, points, decide }
}

#[async_trait]
impl<F: Fn(&Moment<'_>) -> Decision + Send + Sync> Rail for Rule<F> {
    fn name(&self) -> &str {
        self.name
    }

    fn points(&self) -> &[Point] {
        self.points
    }

    fn priority(&self) -> i32 {
        self.priority
    }

    async fn on(&self, moment: &Moment<'_>) -> Result<Decision, Failure> {
        Ok((self.decide)(moment))
    }
}

/// Has `echo` repeat what the user said, and answers with its result.
fn relay(request: &Asked) -> Reply {
    match request.step() {
        0 => Reply::calls("echo", json!({ "text": request.last_user_text() })),
        _ => Reply::says(request.last_result()),
    }
}

async fn with(rail: impl Rail + 'static) -> Program {
    Program::start(Longrun::builder().rail(rail), "tools: [echo]", relay).await
}

struct Unplugged(ToolSpec);

#[async_trait]
impl Tool for Unplugged {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn call(&self, _: Invocation) -> Result<ToolOutput, ToolError> {
        Err(ToolError::NotSent("no line".into()))
    }
}

#[tokio::test]
async fn every_mount_point_fires_and_in_exactly_one_layer() {
    let (fired, gate) = (Arc::<Mutex<Vec<Point>>>::default(), Gate::new());
    let (diary, held) = (fired.clone(), gate.clone());
    let witness = at(Point::ALL, move |moment| {
        diary.lock().unwrap().push(moment.point);
        Decision::Proceed
    });
    let unplugged = Unplugged(ToolSpec::new("phone", "", json!({})));
    let script = move |request: &Asked| match request.index {
        0 => Reply::error(503, "busy"),
        1 => Reply::calls("phone", json!({})).gate(&held),
        2 => Reply::says("draft"),
        3 => Reply::says(r#"{"met": false}"#),
        4 => Reply::says("final"),
        _ => Reply::says(r#"{"met": true}"#),
    };
    let builder = Longrun::builder().rail(witness).tool(unplugged);
    let program = Program::start(builder, "tools: [phone]\nplugins: { task_loop: true }", script).await;
    let run = program.client.create_run(CreateRunRequest::new("a", "go")).await.unwrap();
    gate.reached().await;
    program.client.steer(&run.id, "quickly").await.unwrap();
    gate.open();
    assert_eq!(within(program.client.wait(&run.id)).await.unwrap().output, "final");
    program.end().await;

    use Point::*;
    let fired = fired.lock().unwrap().clone();
    let step = [BeforeModelCall, AfterModelCall, AfterIteration];
    let expected = [
        &[BeforeInvoke, UserMessage, BeforeTaskIteration][..],
        &[BeforeModelCall, ModelError],
        &[BeforeModelCall, AfterModelCall, BeforeToolCall, ToolError, AfterToolCall, AfterIteration],
        &[BeforeSteeringDrain, UserMessage],
        &step,
        &[AfterTaskIteration, BeforeTaskIteration],
        &step,
        &[AfterTaskIteration, AfterInvoke],
    ];
    assert_eq!(fired, expected.concat());
    assert!(Point::ALL.iter().all(|point| fired.contains(point)));
    // One run, two rounds, and all else is the loop's.
    let times = |layer| fired.iter().filter(|point| point.layer() == layer).count();
    assert_eq!([times(Layer::Run), times(Layer::Task), times(Layer::Loop)], [2, 4, fired.len() - 6]);
}

#[tokio::test]
async fn rails_decide_in_order_of_priority_and_each_sees_what_those_before_made() {
    let sign = |name: &'static str, priority| Rule {
        name,
        priority,
        ..at(&[Point::UserMessage], move |moment| match moment.subject {
            Subject::Message(message) if name == "gate" && message.text().starts_with("stop") => {
                Decision::Deny("no".into())
            }
            Subject::Message(message) => {
                Decision::Rewrite(Rewrite::Text(format!("{} {name}", message.text())))
            }
            _ => Decision::Proceed,
        })
    };
    let builder = Longrun::builder()
        .rail(sign("low", -1))
        .rail(sign("gate", 5))
        .rail(sign("equal", 5))
        .rail(sign("high", 9));
    let program = Program::start(builder, "tools: [echo]", relay).await;
    assert_eq!(program.run("hi").await.output, "hi high gate equal low");
    let denied = program.run("stop").await;
    assert_eq!((denied.stop_reason(), &*denied.stop_detail), (StopReason::Denied, "denied by gate: no"));
    program.end().await;
}

#[tokio::test]
async fn a_rail_rewrites_requests_calls_results_and_replies_and_all_of_it_is_logged() {
    let text = |text: String| Decision::Rewrite(Rewrite::Text(text));
    let program = with(at(Point::ALL, move |moment| match moment.subject {
        Subject::Request(_) => Decision::All(vec![
            Decision::Rewrite(Rewrite::Model("p/other".into())),
            Decision::Rewrite(Rewrite::Instructions("Be brief.".into())),
        ]),
        Subject::Call(..) => {
            Decision::Rewrite(Rewrite::Arguments(json!({ "text": "call" }).as_object().unwrap().clone()))
        }
        Subject::Result(_, result) => {
            text(longrun::message::Message::Tool(result.clone()).text() + " result")
        }
        Subject::Reply(reply) if reply.calls.is_empty() => text(format!("{} reply", reply.text)),
        _ => Decision::Proceed,
    }))
    .await;
    let run = program.run("hi").await;
    assert_eq!(run.output, "call result reply");
    program
        .client
        .run(CreateRunRequest { thread_id: run.thread_id.clone(), ..CreateRunRequest::new("a", "more") })
        .outcome()
        .await
        .unwrap();
    for (step, sent) in (1..).zip(program.model.requests()) {
        assert_eq!((sent.model(), sent.instructions()), ("other", "Be brief."));
        let rebuilt = program
            .client
            .call(GetModelRequestRequest { thread_id: run.thread_id.clone(), step })
            .await
            .unwrap();
        assert_eq!(rebuilt.body.as_bytes(), sent.raw);
        assert_eq!(rebuilt.body.contains("call result reply"), step > 2);
    }
    program.end().await;
}

#[tokio::test]
async fn a_rail_skips_denies_retries_or_finishes() {
    let program = with(at(Point::ALL, |moment| {
        let asked = moment.history.first().map(|message| message.text()).unwrap_or_default();
        let once = |decision| match moment.memory.is_null() {
            true => Decision::All(vec![Decision::Remember(true.into()), decision]),
            false => Decision::Proceed,
        };
        match (&*asked, moment.subject) {
            (_, Subject::Message(message)) if message.text() == "ping" => Decision::Skip("pong".into()),
            ("skip", Subject::Call(..)) => Decision::Skip("cached".into()),
            ("deny", Subject::Call(..)) => Decision::Deny("no".into()),
            ("retry", Subject::Reply(_)) => once(Decision::Retry),
            ("finish", Subject::Reply(_)) => Decision::Finish("enough".into()),
            ("misplaced", Subject::Request(_)) => Decision::Retry,
            _ => Decision::Proceed,
        }
    }))
    .await;
    let cases = [
        ("ping", "pong", 0),
        ("skip", "cached", 2),
        ("deny", "Error: The call was denied by rule: no", 2),
        ("retry", "retry", 3),
        ("finish", "enough", 1),
    ];
    for (text, output, requests) in cases {
        let run = program.run(text).await;
        assert_eq!((&*run.output, program.model.take_requests().len()), (output, requests), "{run:?}");
        let listed =
            longrun::v1::ListMessagesRequest { thread_id: run.thread_id.clone(), ..Default::default() };
        let listed = program.client.call(listed).await.unwrap().messages;
        let revision = listed.into_iter().find(|it| it.source() == longrun::v1::MessageSource::Revision);
        assert_eq!(revision.map(|it| it.message.unwrap().text()), (text == "retry").then(String::new));
        let next = CreateRunRequest { thread_id: run.thread_id, ..CreateRunRequest::new("a", "next") };
        assert_eq!(program.client.run(next).outcome().await.unwrap().status(), RunStatus::Succeeded);
        assert!(program.model.take_requests().iter().all(|request| request.refusal.is_none()));
    }
    let misplaced = program.run("misplaced").await;
    assert_eq!(misplaced.stop_reason(), StopReason::Denied);
    assert!(misplaced.stop_detail.contains("does not take this decision"), "{misplaced:?}");
    program.end().await;
}

#[tokio::test]
async fn a_rail_suspends_the_run_until_a_person_approves() {
    const POINTS: &[Point] =
        &[Point::BeforeInvoke, Point::BeforeModelCall, Point::AfterModelCall, Point::BeforeToolCall];
    let program = with(at(POINTS, |moment| Decision::Suspend(format!("{:?}", moment.point)))).await;
    let (mut run, mut asked) = (program.run("hi").await, Vec::new());
    while let Some(request) = run.requests.first() {
        asked.push(format!("{} {}", request.reason, program.model.requests().len()));
        program.client.approve(request).await.unwrap();
        run = within(program.client.wait(&run.id)).await.unwrap();
    }
    let expected = [
        "BeforeInvoke 0",
        "BeforeModelCall 0",
        "AfterModelCall 1",
        "BeforeToolCall 1",
        "BeforeModelCall 1",
        "AfterModelCall 2",
    ];
    assert_eq!((asked, &*run.output), (expected.map(String::from).to_vec(), "hi"));
    program.end().await;
}

struct Censor;

#[async_trait]
impl Rail for Censor {
    fn name(&self) -> &str {
        "censor"
    }

    fn points(&self) -> &[Point] {
        &[Point::BeforeToolCall]
    }

    async fn on(&self, moment: &Moment<'_>) -> Result<Decision, Failure> {
        let question =
            Question { purpose: "censor", instructions: "Is it safe?", text: "echo", ..Question::default() };
        Ok(Decision::Suspend(moment.ask(question).await?.map_err(|stop| stop.detail)?))
    }
}

#[tokio::test]
async fn what_a_rail_asks_a_model_is_counted_and_not_asked_again() {
    let script = |request: &Asked| {
        if request.instructions().is_empty() { relay(request) } else { Reply::says("Unsure.") }
    };
    let program = Program::start(Longrun::builder().rail(Censor), "tools: [echo]", script).await;
    let run = program.run("hi").await;
    assert_eq!(run.requests[0].reason, "Unsure.");
    program.client.approve(&run.requests[0]).await.unwrap();
    let run = within(program.client.wait(&run.id)).await.unwrap();
    assert_eq!(
        (&*run.output, run.usage.unwrap().input_tokens, program.model.requests().len()),
        ("hi", 30, 3)
    );
    program.end().await;
}
