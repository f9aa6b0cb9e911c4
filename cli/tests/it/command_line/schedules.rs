use longrun_testkit::receiver::{Answer, Receiver};

use super::home::Home;
use crate::cluster::until;

impl Home {
    /// Runs a command whose arguments have no spaces.
    pub async fn words(&self, command: &str) -> super::process::Ended {
        self.run(&Vec::from_iter(command.split(' '))).await
    }

    /// Repeats it until it has printed some text so many times.
    pub async fn until_printed(&self, command: &str, text: &str, times: usize) -> String {
        until(async || self.words(command).await.line(), |shown| shown.matches(text).count() == times).await
    }
}

#[tokio::test]
async fn a_preview_prints_times_with_the_zones_offset() {
    let home = Home::new();
    let preview = async |cron, tz| {
        home.run(&[
            "schedules",
            "preview",
            "--cron",
            cron,
            "--tz",
            tz,
            "--from",
            "2027-03-27T00:00:00Z",
            "--count",
            "3",
        ])
        .await
    };
    assert_eq!(
        preview("30 2 * * *", "Europe/Paris").await.line(),
        "2027-03-27T02:30:00+01:00\n2027-03-28T03:00:00+02:00\n2027-03-29T02:30:00+02:00"
    );
    preview("0 0 31 apr *", "UTC").await.exits(2).says("--cron").says("never fires");
    preview("@daily", "Paris").await.exits(2).says("--tz").says("IANA");
    home.words("schedules preview").await.exits(2);
    home.words("schedules preview --every 1s --cron @daily").await.exits(2);
}

#[tokio::test]
async fn a_schedule_fires_once_something_serves_and_is_run_from_the_command_line() {
    let (home, _model) = Home::with_parrot().await;
    let create = "schedules create a.yaml hi --name s --every 1h --start 2020-01-01T00:00:00Z --thread t";
    assert_eq!(home.words(create).await.says("longrun serve").line(), "s");
    let once = home.words("schedules create a early --at 2020-01-01T00:00:00Z").await.line();
    home.words("schedules backfill s --from 2020-01-01T00:00:00Z --to 2020-01-01T01:00:00Z")
        .await
        .prints("2 pending");
    home.words("schedules pause s").await.exits(0);
    home.words("schedules list").await.prints("paused").prints("every 1h");

    let (_serve, remote) = home.serve("serve").await;
    remote.until_printed(&format!("schedules history {once}"), "succeeded", 1).await;
    remote.until_printed("schedules history s", "pending", 2).await;
    home.words("schedules resume s").await.exits(0);
    remote.until_printed("schedules history s --json", "SUCCEEDED", 2).await;

    remote
        .words("schedules update s again --cron @yearly --tz Asia/Tokyo")
        .await
        .prints("@yearly Asia/Tokyo");
    remote.words("schedules preview s -n 1").await.prints("-01-01T00:00:00+09:00");
    let run = remote.words("schedules trigger s").await.line();
    assert_eq!(remote.run(&["runs", "wait", &run]).await.line(), "re: again");
    assert_eq!(remote.words("schedules get s --json").await.json()["run"]["threadId"], "t");
    remote.words("schedules delete s").await.exits(0);
    remote.words("schedules get s").await.exits(1).says("s");
}

#[tokio::test]
async fn schedules_are_applied_from_files_and_a_mistake_is_shown_at_its_line() {
    let (home, _model) = Home::with_parrot().await;
    home.words("agents apply a.yaml").await.exits(0);
    let file =
        "name: digest\nagent: a\ninput: Sum up.\ncron: 0 9 * * Mon-Fri\ntz: Europe/Paris\noverlap: replace\n";
    home.write("digest.yaml", file);
    assert_eq!(home.words("schedules apply digest.yaml").await.line(), "digest applied");
    home.write("digest.yaml", format!("\u{feff}{}", file.replace('\n', "\r\n")));
    assert_eq!(home.words("schedules apply digest.yaml").await.line(), "digest unchanged");

    for (wrong, line, cause) in [
        (file.replace("Paris", "Lyon"), "digest.yaml:5", "not a time zone"),
        (file.replace("agent: a", "agent: b"), "digest.yaml:2", "no agent"),
        (file.replace("overlap", "overlaps"), "digest.yaml:6", "overlap"),
        (file.replace("0 9 * *", "0 9 30 2 * * *"), "digest.yaml:4", "five fields"),
    ] {
        home.write("digest.yaml", wrong);
        home.words("schedules apply digest.yaml").await.exits(2).says(line).says(cause);
    }
    for (more, state) in [("paused: true", "paused"), ("", "paused"), ("paused: false", "active")] {
        home.write("digest.yaml", format!("{file}{more}"));
        home.words("schedules apply digest.yaml").await.exits(0);
        home.words("schedules list").await.prints(state);
    }
    home.write(
        "digest.yaml",
        format!("{file}context: {{ team: red }}\nstep_limit: 7\npause_before: [tools]"),
    );
    home.words("schedules apply digest.yaml").await.exits(0);
    home.words("schedules get digest").await.prints("red").prints("step limit 7").prints("before tools");
    home.words("schedules get digest").await.prints("Europe/Paris").prints("replace").prints("Sum up.");
}

#[tokio::test]
async fn a_runs_webhook_is_listed_when_it_fails_and_redelivered() {
    let (home, _model) = Home::with_parrot().await;
    let receiver = Receiver::start(|_, index| Answer::Status(if index == 0 { 500 } else { 204 })).await;
    home.write("longrun.yaml", "deliveries: { allow_hosts: [127.0.0.1], retry_delays: [] }");
    home.run(&["run", "a.yaml", "hi", "--webhook", &receiver.url()]).await.exits(0);
    let secret = home.words("deliveries secret --rotate").await.line();

    let (_serve, remote) = home.serve("serve").await;
    let listed = remote.until_printed("deliveries list --status failed", "it answered 500", 1).await;
    assert!(listed.contains(receiver.post(0).await.id()), "{listed}");
    assert_eq!(remote.words("deliveries redeliver --failed").await.line(), "1 pending");
    assert!(receiver.post(1).await.is_signed_by(&secret));
    assert_eq!(remote.words("deliveries secret").await.line(), secret);
}
