//! Only the database is precious: Redis and RabbitMQ cost latency, and never a run.

use std::time::Duration;

use longrun::v1::RunStatus;
use longrun_testkit::{
    model::{Gate, Reply},
    node::Role::{Api, Scheduler, Worker},
    proxy::Proxy,
    services::{Postgres, RabbitMq, Redis, shared_amqp_url, shared_redis_url},
};

use super::{LEASE, PLAIN, echo, holding, say};
use crate::cluster::{Cluster, Plan, Screen, Watch, until, within};

/// Takes a run through a worker's death and a cancel, neither of which may need the bus.
async fn assert_everything_works(cluster: &Cluster, gate: &Gate) {
    let (run, mut watch) = cluster.start(say("t", "hold")).await;
    gate.reached().await;
    cluster.restart(&cluster.node(Worker)).await;
    gate.reached_by(2).await;
    within(cluster.client().cancel(&run.id)).await.unwrap();
    assert_eq!(watch.end().await.status(), RunStatus::Cancelled);
    cluster.takes_new_work("t").await;
}

#[tokio::test]
async fn a_cluster_works_with_postgres_alone() {
    let gate = Gate::new();
    let plan = Plan::new(holding(&gate)).settings("{ redis_url: null, amqp_url: null }");
    assert_everything_works(&plan.lease(LEASE).start_with(PLAIN).await, &gate).await;
}

#[tokio::test]
async fn a_cluster_starts_and_works_while_redis_and_rabbitmq_say_nothing() {
    let (redis, redis_url) = Proxy::for_url(&shared_redis_url()).await.unwrap();
    let (rabbitmq, amqp_url) = Proxy::for_url(&shared_amqp_url()).await.unwrap();
    redis.stall();
    rabbitmq.stall();
    let gate = Gate::new();
    let plan = Plan::new(holding(&gate)).settings(&format!("redis_url: {redis_url}\namqp_url: {amqp_url}"));
    assert_everything_works(&plan.lease(LEASE).start_with(PLAIN).await, &gate).await;
}

#[tokio::test]
async fn the_creator_of_a_run_sees_it_whole_when_redis_answers_later_than_postgres() {
    let (redis, url) = Proxy::for_url(&shared_redis_url()).await.unwrap();
    let cluster = Plan::new(echo).settings(&format!("redis_url: {url}")).start_with(PLAIN).await;
    cluster.takes_new_work("t").await;

    redis.stall();
    let mut watch = Watch::new(cluster.client().run(say("t", "late")));
    let ended = async {
        until(async || cluster.messages("t").await, |messages| messages.len() == 4).await;
        redis.resume();
    };
    let (output, ()) = tokio::join!(watch.output(), ended);
    assert_eq!((output.as_str(), watch.screen.text()), ("re: late", "re: late".into()));
}

#[tokio::test]
async fn redis_wiped_or_killed_in_mid_answer_costs_no_word() {
    let mut redis = Redis::start().await.unwrap();
    let gates = [(); 3].map(|()| Gate::new());
    let [wiped, killed, back] = gates.clone();
    let plan = Plan::new(move |request| match request.last_user_text() {
        "Count." => Reply::says("One").gate(&wiped).text(" two").gate(&killed).text(" three"),
        "live" => Reply::says("Live").gate(&back),
        _ => echo(request),
    });
    // Without RabbitMQ, wake-ups go through Redis too.
    let cluster =
        plan.settings(&format!("redis_url: {}\namqp_url: null", redis.url())).start_with(PLAIN).await;
    let (run, mut watch) = cluster.start(say("t", "Count.")).await;
    watch.shows("One").await;

    redis.wipe().await.unwrap();
    let late = Watch::plain(&cluster.node(Api), &run, Screen::default()).await;
    gates[0].open();
    watch.shows("One two").await;
    redis.kill().await;
    gates[1].open();
    for mut watch in [watch, late] {
        watch.end().await;
        assert_eq!((watch.screen.text(), watch.screen.retracted.len()), ("One two three".into(), 0));
    }
    cluster.takes_new_work("t").await;

    // Text ahead of its commit can only have come through Redis.
    redis.restart().await.unwrap();
    let streams_again = async || {
        let (_, mut watch) = cluster.start(say("", "live")).await;
        tokio::time::timeout(Duration::from_secs(1), watch.shows("Live")).await
    };
    until(streams_again, Result::is_ok).await.unwrap();
    assert_eq!(cluster.asked("Count."), 1);
}

#[tokio::test]
async fn rabbitmq_killed_or_wiped_costs_no_run() {
    let mut rabbitmq = RabbitMq::start().await.unwrap();
    let plan = Plan::new(echo).settings(&format!("amqp_url: {}", rabbitmq.url()));
    let cluster = plan.roles(&[Api, Scheduler]).start_with(PLAIN).await;
    let (announced, _) = cluster.start(say("a", "announced")).await;
    rabbitmq.kill().await;
    let (unannounced, _) = cluster.start(say("b", "unannounced")).await;
    cluster.add(Worker).await;
    assert_eq!(cluster.output(&announced).await, "re: announced");
    assert_eq!(cluster.output(&unannounced).await, "re: unannounced");

    let logins = |rabbitmq: &RabbitMq| rabbitmq.log().matches("authenticated and granted access").count();
    let before = logins(&rabbitmq);
    rabbitmq.wipe().await.unwrap();
    cluster.takes_new_work("a").await;
    until(async || logins(&rabbitmq), |now| *now >= before + 2).await;
    assert_eq!(cluster.model.requests().len(), 3);
}

#[tokio::test]
async fn a_run_that_outlasts_the_consumer_timeout_executes_once() {
    const COMPLAINT: &str = "delivery acknowledgement";
    let rabbitmq =
        RabbitMq::start_with("{consumer_timeout, 2000}, {channel_tick_interval, 200}").await.unwrap();
    let gate = Gate::new();
    let plan = Plan::new(holding(&gate)).settings(&format!("amqp_url: {}", rabbitmq.url()));
    let cluster = plan.roles(&[Api, Worker]).start_with(PLAIN).await;
    let (_, mut watch) = cluster.start(say("t", "hold")).await;
    gate.reached().await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    gate.open();
    assert_eq!(watch.output().await, "re: hold");
    assert!(!rabbitmq.log().contains(COMPLAINT), "a delivery was held during the run");

    // A frozen worker does hold one, so the broker gives up on it and delivers it again.
    cluster.node(Worker).freeze();
    let (run, _) = cluster.start(say("t", "again")).await;
    until(async || rabbitmq.log(), |log| log.contains(COMPLAINT)).await;
    cluster.node(Worker).thaw();
    assert_eq!(cluster.output(&run).await, "re: again");
    cluster.takes_new_work("t").await;
    assert_eq!(cluster.model.requests().len(), 3);
}

#[tokio::test]
async fn many_nodes_migrate_an_empty_database_at_once() {
    let roles = [Api, Worker, Scheduler].repeat(3);
    let cluster = Plan::new(echo).roles(&roles).start_with(PLAIN).await;
    cluster.takes_new_work("t").await;
    for role in [Api, Worker, Scheduler] {
        let logs: Vec<_> = cluster.nodes(role).iter().map(|node| node.log()).collect();
        assert_eq!(logs.len(), 3);
        assert!(logs.iter().all(|log| !log.contains("WARN") && !log.contains("ERROR")), "{logs:#?}");
    }
}

#[tokio::test]
async fn a_cluster_works_with_all_three_services_on_tls() {
    let (postgres, redis, rabbitmq) =
        tokio::try_join!(Postgres::start(), Redis::start(), RabbitMq::start()).unwrap();
    let authorities = tempfile::NamedTempFile::new().unwrap();
    let pems = [redis.ca_file(), rabbitmq.ca_file()].map(|file| std::fs::read_to_string(file).unwrap());
    std::fs::write(&authorities, pems.concat()).unwrap();
    let settings = serde_json::json!({
        "database_url": postgres.tls_url(),
        "redis_url": redis.tls_url(),
        "amqp_url": rabbitmq.tls_url(),
        "bus": { "ca_file": authorities.path() },
    });
    let gate = Gate::new();
    let cluster = Plan::new(holding(&gate)).settings(&settings.to_string()).start_with(PLAIN).await;

    // A run would finish without the bus, so look for signs of each service.
    let (_, mut watch) = cluster.start(say("t", "hold")).await;
    watch.shows("re: ").await;
    until(async || rabbitmq.log(), |log| log.matches("authenticated and granted access").count() >= 2).await;
    gate.open();
    assert_eq!(watch.output().await, "re: hold");
}
