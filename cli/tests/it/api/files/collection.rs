//! Content stays for as long as something can refer to it.

use std::fs;

use super::*;

on_both!(content_goes_with_the_last_thread_and_an_unused_upload_with_time);

async fn content_goes_with_the_last_thread_and_an_unused_upload_with_time(shape: Shape) {
    let plan = Plan::new(obey).settings("retention: { unused_files: 1s }");
    let site = Site::planned(Provider::Local, shape, "{}", plan).await;
    let (api, delete) = (&site.api, |thread: &str| DeleteThreadRequest { thread_id: thread.into() });
    let until_only = async |wanted: &[&str]| {
        let stored = async || {
            let mut all = Vec::from_iter(site.objects().iter().filter_map(|it| fs::read_to_string(it).ok()));
            all.sort();
            all
        };
        until(stored, |all| all == wanted).await;
    };
    api.sh("a", "printf shared > x; printf earlier > y").await;
    api.sh("a", "rm y").await;
    api.sh("b", "printf shared > x; printf own > y").await;

    // This run is yet to take its upload when the other expires.
    let first = api.until_printing("a", site.hold(), "holding").await;
    let queued =
        api.start(with_files(vec![api.upload("a", "taken", "taken").await], say("a", "Here."))).await;
    let unused = api.upload("b", "unused", "unused").await;
    until_only(&["earlier", "own", "shared", "taken"]).await;
    assert_has(
        &api.invalid(with_files(vec![unused], say("b", "Late.")), "files[0].handle").await,
        "has expired",
    );
    site.release();
    api.output(&first).await;
    api.output(&queued).await;

    api.call(delete("b")).await;
    until_only(&["earlier", "shared", "taken"]).await;
    assert_eq!(api.text("a", "/uploads/taken").await, "taken");

    // The same content, made again while it is being collected.
    api.call(delete("a")).await;
    api.sh("c", "printf shared > x").await;
    until_only(&["shared"]).await;
    assert_eq!(api.text("c", "/workspace/x").await, "shared");
}
