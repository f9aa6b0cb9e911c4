use futures::StreamExt;
use lapin::{
    Connection, Consumer, ExchangeKind,
    options::{BasicConsumeOptions, ExchangeDeclareOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use longrun_testkit::{
    proxy::Proxy,
    services::{shared_amqp_url, unique_namespace},
};

use super::*;

/// A queue of its own on the exchange, which goes with the connection.
async fn bind(exchange: &str, key: &str, arguments: FieldTable) -> (Connection, Consumer) {
    let connection = Connection::connect(&shared_amqp_url(), <_>::default()).await.unwrap();
    let (channel, queue) = (connection.create_channel().await.unwrap(), unique_namespace());
    let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
    channel.exchange_declare(exchange.into(), ExchangeKind::Topic, durable, <_>::default()).await.unwrap();
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    channel.queue_declare(queue.as_str().into(), exclusive, arguments).await.unwrap();
    channel
        .queue_bind(queue.as_str().into(), exchange.into(), key.into(), <_>::default(), <_>::default())
        .await
        .unwrap();
    let no_ack = BasicConsumeOptions { no_ack: true, ..Default::default() };
    let consumer =
        channel.basic_consume(queue.as_str().into(), "".into(), no_ack, <_>::default()).await.unwrap();
    (connection, consumer)
}

#[tokio::test]
async fn the_exchange_gets_what_a_webhook_gets_also_after_an_outage() {
    let (receiver, exchange) = (Receiver::willing().await, unique_namespace());
    let (_connection, mut consumer) = bind(&exchange, "*.a.run.*", <_>::default()).await;
    let (proxy, url) = Proxy::for_url(&shared_amqp_url()).await.unwrap();
    let deliver =
        json!({ "exchange": exchange, "webhooks": { "ops": operators(&receiver) }, "retry_delays": [] });
    let stage =
        Stage::configured(Shape::Cluster, &json!({ "amqp_url": url, "deliveries": deliver }).to_string())
            .await;
    stage.agent(json!({ "tools": ["ask_user"] })).await;

    let run = stage.api.until_asking(call("", json!([["ask_user", { "question": "Well?" }]]))).await;
    let message = within(consumer.next()).await.unwrap().unwrap();
    assert_eq!(
        (message.routing_key.as_str(), *message.properties.delivery_mode()),
        ("default.a.run.waiting", Some(2))
    );
    assert_eq!(message.data, receiver.post(0).await.raw);
    deliveries(&stage.api, DeliveryStatus::Delivered, 2).await;

    proxy.refuse();
    proxy.cut();
    stage.api.call(reply(&run.requests[0], "Yes.")).await;
    let tried = |all: &Vec<Delivery>| all.iter().any(|it| it.receiver == "exchange" && !it.error.is_empty());
    until(async || stage.api.list(ListDeliveriesRequest::default()).await, tried).await;
    let pending = deliveries(&stage.api, DeliveryStatus::Pending, 1).await.remove(0);
    proxy.accept();
    let message = within(consumer.next()).await.unwrap().unwrap();
    assert_eq!(message.properties.message_id().as_ref().unwrap().as_str(), pending.id);
    assert_eq!(message.data, receiver.post(1).await.raw);
}

#[tokio::test]
async fn a_message_that_the_broker_does_not_confirm_is_not_delivered() {
    let (exchange, mut full) = (unique_namespace(), FieldTable::default());
    full.insert("x-max-length".into(), AMQPValue::LongInt(0));
    full.insert("x-overflow".into(), AMQPValue::LongString("reject-publish".into()));
    let (connection, _consumer) = bind(&exchange, "#", full).await;
    let stage = delivering(Shape::Cluster, json!({ "exchange": exchange })).await;
    stage.api.ask(say("", "hi")).await;
    let listed = async || stage.api.list(ListDeliveriesRequest::default()).await.remove(0);
    assert_eq!(
        until(listed, |it| !it.error.is_empty() || it.end_time.is_some()).await.status(),
        DeliveryStatus::Pending
    );
    connection.close(200, "".into()).await.unwrap();
    deliveries(&stage.api, DeliveryStatus::Delivered, 1).await;
}
