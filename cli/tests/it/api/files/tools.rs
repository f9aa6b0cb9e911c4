//! The file tools, and the presets.

use ::image::{ImageFormat, Rgb, RgbImage};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

with_both!(
    files_are_written_edited_read_and_found,
    read_only_refuses_every_way_to_write,
    skills_are_mounted_read_only
);

/// One pixel.
const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

fn replace(path: &str, old: &str, new: &str) -> Value {
    json!({ "path": path, "old_text": old, "new_text": new })
}

async fn files_are_written_edited_read_and_found(provider: Provider) {
    let site = Site::start(provider).await;
    let tool = async |name, arguments| site.api.tool("t", name, arguments).await;
    let calls = json!([write("src/a.py", "one\ntwo\ntwo\n"), write("/outputs/b é.md", "Two")]);
    assert_has(&site.api.ask(call("t", calls)).await, "Wrote 12 bytes to /workspace/src/a.py.");
    assert_eq!(site.api.paths("t").await, ["/outputs/b é.md", "/workspace/src", "/workspace/src/a.py"]);

    assert_has(&tool("edit_file", replace("src/a.py", "two", "2")).await, "is in it 2 times");
    assert_has(&tool("edit_file", replace("src/a.py", "six", "6")).await, "is not in it");
    assert_has(&tool("edit_file", replace("src/a.py", "one", "1")).await, "Made 1 change");
    let all = json!({ "path": "src/a.py", "old_text": "tw", "new_text": "Tw", "replace_all": true });
    assert_has(&tool("edit_file", all).await, "Made 2 changes");
    assert_eq!(site.api.text("t", "/workspace/src/a.py").await, "1\nTwo\nTwo\n");

    assert_eq!(tool("read_file", json!({ "path": "/workspace/src/../src/a.py" })).await, "1\nTwo\nTwo\n");
    let second = json!({ "path": "src/a.py", "offset": 2, "limit": 1 });
    assert_eq!(tool("read_file", second).await, "Two\n[More follows, from `offset` 3.]");
    assert_has(&tool("read_file", json!({ "path": "nothing" })).await, "does not exist");
    assert_has(&tool("read_file", json!({ "path": "src" })).await, "is a folder");
    assert_eq!(tool("ls", json!({})).await, "src/\n");
    assert_eq!(tool("ls", json!({ "path": "/outputs" })).await, "b é.md (3 B)\n");
    assert_eq!(tool("glob", json!({ "pattern": "**/*.py" })).await, "/workspace/src/a.py\n");
    assert_eq!(tool("glob", json!({ "pattern": "*.py" })).await, "[No file matches.]");
    let everywhere = json!({ "pattern": "^two$", "path": "/", "glob": "*.md", "ignore_case": true });
    assert_eq!(tool("grep", everywhere).await, "/outputs/b é.md:1:Two\n");
    assert_has(&tool("grep", json!({ "pattern": "(" })).await, "The pattern is invalid");

    assert_has(
        &tool("present_files", json!({ "paths": ["/outputs/b é.md", "gone"] })).await,
        "Nothing was presented",
    );
    assert_has(&tool("present_files", json!({ "paths": ["../outputs/b é.md"] })).await, "can now download");
    let artifacts = site.api.list(ListFilesRequest { artifacts: true, ..files_of("t") }).await;
    assert_eq!(
        Vec::from_iter(artifacts.iter().map(|it| (&*it.path, &*it.media_type))),
        [("/outputs/b é.md", "text/markdown")]
    );

    site.api.sh("t", format!("echo {PNG} | base64 -d > dot.png")).await;
    assert_has(&tool("read_file", json!({ "path": "dot.png" })).await, "use view_image");
    assert_has(&tool("view_image", json!({ "path": "src/a.py" })).await, "is no PNG");
    for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP] {
        let mut whole = std::io::Cursor::new(Vec::new());
        let picture = RgbImage::from_fn(48, 32, |x, y| Rgb([x * y, x * 5, y * 7].map(|it| it as u8)));
        picture.write_to(&mut whole, format).unwrap();
        let (whole, name) = (whole.into_inner(), format.extensions_str()[0]);
        let mut files = Vec::new();
        for (part, end) in [("whole", whole.len()), ("most", whole.len() - 100), ("head", 29)] {
            files.push(site.api.upload(name, part, &whole[..end]).await);
        }
        let calls =
            files.iter().map(|file| json!(["view_image", { "path": format!("/uploads/{}", file.name) }]));
        let view = call(name, calls.collect());
        site.api.ask(with_files(files, view)).await;
        let sent = site.sent().pop().unwrap();
        let counts = ["48 by 32 pixels", "cannot be decoded", ";base64,"].map(|it| sent.matches(it).count());
        assert_eq!(counts, [1, 2, 1], "{name}: {sent}");
    }
    site.agent(json!({ "model": MODELS[1], "sandbox": "read_only" })).await;
    assert_has(&tool("view_image", json!({ "path": "dot.png" })).await, "1 by 1 pixels");
    assert_has(site.sent().last().unwrap(), PNG);
    assert_eq!(
        site.api.download(file_of("t", "/workspace/dot.png")).await.unwrap(),
        BASE64_STANDARD.decode(PNG).unwrap()
    );
    site.assert_rebuilt(0).await;
}

#[tokio::test]
async fn text_as_people_save_it_is_read_alike_and_keeps_its_line_ends() {
    let site = Site::start(Provider::Local).await;
    let wide = Vec::from_iter("\u{feff}a,b\r\n1,é".encode_utf16().flat_map(u16::to_le_bytes));
    let files = vec![
        site.api.upload("t", "wide.csv", wide).await,
        site.api.upload("t", "dos.csv", "\u{feff}a,b\r\n1,é\r\n").await,
    ];
    site.api.ask(with_files(files, say("t", "Here."))).await;
    for path in ["/uploads/wide.csv", "/uploads/dos.csv"] {
        assert_eq!(site.api.tool("t", "read_file", json!({ "path": path })).await, "a,b\n1,é\n");
    }
    site.api.tool("t", "edit_file", replace("/uploads/dos.csv", "b\n1", "c\n2")).await;
    assert_eq!(site.api.text("t", "/uploads/dos.csv").await, "\u{feff}a,c\r\n2,é\r\n");
}

#[tokio::test]
async fn calls_of_one_step_take_turns_in_their_order() {
    let site = Site::start(Provider::Local).await;
    let append = |word: &str| bash(format!("before=$(cat log); sleep 0.05; echo $before {word} > log"));
    let read = json!(["read_file", { "path": "log" }]);
    let answer = site
        .api
        .ask(call("t", json!([write("log", "0"), append("1"), append("2"), append("3"), read])))
        .await;
    assert!(answer.ends_with("\n0 1 2 3\n"), "{answer}");
}

#[tokio::test]
async fn parallel_nodes_take_turns_too() {
    let site = Site::start(Provider::Local).await;
    let command = "'before=$(cat count); sleep 0.05; echo $((before + 1)) > count'";
    let node = json!({ "kind": "tool", "tool": "bash", "arguments": { "command": command } });
    let graph = json!({ "nodes": { "x": node, "y": node, "z": node }, "edges": [{ "from": "start", "to": ["x", "y", "z"] }] });
    site.api.sh("t", "echo 0 > count").await;
    site.agent(json!({ "graph": graph })).await;
    site.api.ask(say("t", "Count.")).await;
    assert_eq!(site.api.text("t", "/workspace/count").await, "3\n");
}

async fn read_only_refuses_every_way_to_write(provider: Provider) {
    let site = Site::start(provider).await;
    site.api.sh("t", "echo kept > a").await;
    site.yaml("sandbox: read_only").await;
    let said = site
        .api
        .sh("t", "cat a; echo x > a; touch /outputs/b /uploads/c; echo scratch > /tmp/d; cat /tmp/d")
        .await;
    assert!(said.starts_with("kept\n") && said.ends_with("scratch\n"), "{said}");
    assert_eq!(said.matches("Read-only file system").count(), 3, "{said}");
    let mut offered = Vec::from_iter(site.last_request().tools().into_iter().map(str::to_owned));
    offered.sort();
    assert_eq!(offered, ["bash", "glob", "grep", "ls", "present_files", "read_file", "view_image"]);
    assert_eq!(
        (site.api.paths("t").await.len(), site.api.text("t", "/workspace/a").await),
        (1, "kept\n".into())
    );
    site.api
        .invalid(Stage::definition(json!({ "sandbox": "read_only", "tools": ["write_file"] })), "tools[0]")
        .await;
}

#[tokio::test]
async fn ask_first_asks_about_what_may_write_and_about_nothing_else() {
    let site = Site::start(Provider::Local).await;
    site.yaml("sandbox: ask_first").await;
    assert_eq!(site.api.tool("t", "ls", json!({})).await, "[The folder is empty.]");
    let run = site.api.until_asking(call("t", json!([write("a", "1")]))).await;
    assert_eq!(site.api.paths("t").await, [""; 0]);
    site.api.call(approve(&site.api.requests(&run, 1).await[0])).await;
    site.api.output(&run).await;
    let run = site.api.until_asking(call("t", json!([bash("rm a")]))).await;
    site.api.call(deny(&site.api.requests(&run, 1).await[0], "Keep it.")).await;
    assert_has(&site.api.output(&run).await, "Keep it.");
    assert_eq!(site.api.paths("t").await, ["/workspace/a"]);
}

async fn skills_are_mounted_read_only(provider: Provider) {
    let site = Site::start(provider).await;
    site.yaml("sandbox: workspace_write\nskills: [pdf]").await;
    for version in ["one", "two"] {
        let mut pdf = crate::api::skills::skill("pdf", "description: Fills forms.", "Run it.");
        let content = format!("#!/bin/sh\necho {version}\n").into();
        pdf.files.push(apply_skills_request::File { path: "bin/fill".into(), content, executable: true });
        site.api.call(pdf).await;
        assert_eq!(site.api.sh("t", "/skills/pdf/bin/fill | tee last").await, format!("{version}\n"));
    }
    assert_has(&site.api.sh("t", "echo > /skills/pdf/SKILL.md").await, "Read-only file system");
    assert_has(&site.api.ask(call("t", json!([write("/skills/pdf/SKILL.md", "")]))).await, "is read-only");
    assert_has(&site.api.tool("t", "read_file", json!({ "path": "/skills/pdf/SKILL.md" })).await, "Run it.");
    assert_eq!(site.api.paths("t").await, ["/workspace/last"]);
}
