//! Another name and context for an agent.

use super::support::*;

on_both!(a_variant_follows_its_agent_with_its_own_context);

async fn a_variant_follows_its_agent_with_its_own_context(shape: Shape) {
    let stage = Stage::start(shape).await;
    stage.yaml("instructions: say {{ context.plan }}\ncontext: { plan: basic }").await;
    stage.apply("name: gold\nvariant_of: a\ncontext: { plan: gold }").await;
    let as_gold = || CreateRunRequest::new("gold", "hi");
    assert_eq!(stage.api.ask(say("t", "hi")).await, "basic");
    let run = stage.api.run(as_gold()).await;
    assert_eq!((&*run.output, &*run.agent, &*run.metadata["longrun.variant"]), ("gold", "a", "gold"));
    let own = CreateRunRequest { context: object(json!({ "plan": "own" })), ..as_gold() };
    assert_eq!(stage.api.ask(own).await, "own");
    stage.yaml("instructions: say now {{ context.plan }}").await;
    assert_eq!(stage.api.ask(as_gold()).await, "now gold");

    let target = Some(PauseTarget { agent: "gold".into(), ..Default::default() });
    let refusal = stage.api.invalid(PauseRunsRequest { target, reason: String::new() }, "target.agent").await;
    assert_has(&refusal, "runs as `a`");
}
