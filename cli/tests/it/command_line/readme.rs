//! Examples, run with the very commands of their READMEs.

use super::{
    home::{BINARY, Home},
    process::Process,
};

/// Runs each `sh` block in a copy of the example's folder. A `text` block is what the one before prints.
/// Returns the copy and each block's exit status.
async fn follow(example: &str) -> (Home, Vec<i32>) {
    let (home, folder) = (Home::new(), format!("{}/../examples/{example}", env!("CARGO_MANIFEST_DIR")));
    let copy = format!("cp -R '{folder}'/* .");
    Process::start(home.command("sh", &["-c", &copy])).end().await.exits(0);
    let readme = std::fs::read_to_string(home.path().join("README.md")).unwrap();
    let (mut statuses, mut printed) = (Vec::new(), String::new());
    for block in readme.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => {
                let ended =
                    Process::start(home.command("sh", &["-ec", &script.replace("cargo run --", BINARY)]))
                        .end()
                        .await;
                statuses.push(ended.status.unwrap());
                printed = ended.stdout;
                eprint!("{}", ended.stderr);
            }
            ("text", expected) => assert!(printed.ends_with(expected), "{printed}"),
            _ => {}
        }
    }
    (home, statuses)
}

#[tokio::test]
async fn research() {
    let (home, statuses) = follow("research").await;
    assert_eq!(statuses, [0, 0]);
    let readers = home.run(&["runs", "list", "--agent", "reader", "--json"]).await.json();
    let mut read = String::new();
    for reader in readers["runs"].as_array().unwrap() {
        read += &home.run(&["threads", "messages", reader["threadId"].as_str().unwrap()]).await.line();
    }
    for heading in ["# Incident report", "# Release 4.2", "# The tax service"] {
        assert!(read.contains(heading), "{read}");
    }
}

#[tokio::test]
async fn analysis() {
    assert_eq!(follow("analysis").await.1, [0, 0]);
}

#[tokio::test]
async fn approval() {
    let (home, statuses) = follow("approval").await;
    assert_eq!(statuses, [0, 3, 0]);
    let asked = home.run(&["run", "refund", "The lamp of order 18 arrived broken. It cost 240."]).await;
    asked.exits(3).says("Refund 240 for order 18?");
    let run = home.latest_run().await;
    home.run(&["runs", "deny", &run]).await.exits(0);
    home.run(&["runs", "wait", &run]).await.exits(0).prints("we cannot refund order 18");
}
