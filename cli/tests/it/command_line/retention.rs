use super::home::Home;

#[tokio::test]
async fn threads_expire_and_users_are_erased_from_the_command_line() {
    let (home, _model) = Home::with_parrot().await;
    for run in ["own --thread-ttl 1s", "hers --user ann --thread-ttl 1h", "kept --thread-ttl 1s", "plain"] {
        home.words(&format!("run a.yaml hi --thread {run}")).await.exits(0);
    }
    home.words("threads ttl kept 30d").await.exits(0);
    assert_eq!(home.words("users erase ann").await.line(), "Erased 1 thread and 0 schedules.");
    assert_eq!(home.words("retention get").await.line(), "none");

    let (_serve, remote) = home.serve("serve").await;
    assert_eq!(remote.until_printed("threads list -q", "own", 0).await, "plain\nkept");
    remote.words("retention set 1s").await.exits(0);
    assert_eq!(remote.until_printed("threads list -q", "plain", 0).await, "kept");
    remote.words("retention set none").await.exits(0);
    assert_eq!(home.words("retention get").await.line(), "none");
}

#[tokio::test]
async fn an_exported_thread_goes_on_elsewhere() {
    let ((home, _model), (away, model)) = tokio::join!(Home::with_parrot(), Home::with_parrot());
    home.words("run a.yaml first --thread t").await.exits(0);
    let export = home.words("threads export t").await.line();
    away.write("cut.json", &export[..export.len() / 2]);
    away.words("threads import cut.json").await.exits(2).says("cut off");
    away.write("recording.json", home.words("threads export t --recording").await.line());
    away.words("threads import recording.json").await.exits(2).says("without --recording");

    away.write("t.json", format!("\u{feff}{}", export.replace('\n', "\r\n")));
    assert_eq!(away.words("threads import t.json").await.line(), "t");
    assert_eq!(away.words("run a.yaml second --thread t").await.line(), "re: second");
    assert!(String::from_utf8_lossy(&model.request(0).await.raw).contains("re: first"));
}
