//! Uploads and downloads, over gRPC and HTTP.

use futures::{StreamExt, TryStreamExt, stream};
use longrun_testkit::node::Role;
use reqwest::{Method, Response};
use tonic_types::StatusExt;

use super::*;

on_both!(an_upload_reaches_the_run_that_attaches_it_and_comes_back_whole_or_in_part);

pub fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

impl Api {
    async fn http(&self, method: Method, path: &str, headers: &[(&str, &str)], body: &str) -> Response {
        let request = http().request(method, format!("{}/v1/threads/{path}", self.url));
        let request = request.headers(self.headers.clone().into_headers()).body(body.to_owned());
        within(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).send())
            .await
            .unwrap()
    }

    async fn http_get(&self, path: &str, headers: &[(&str, &str)]) -> Response {
        self.http(Method::GET, path, headers, "").await
    }

    /// Puts files in the thread `t`.
    async fn attach(&self, files: &[(&str, &str)]) {
        let uploads =
            stream::iter(files).then(async |(name, content)| self.upload("t", name, *content).await);
        self.ask(with_files(uploads.collect().await, say("t", "Here."))).await;
    }
}

fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

async fn an_upload_reaches_the_run_that_attaches_it_and_comes_back_whole_or_in_part(shape: Shape) {
    let site = Site::planned(Provider::Local, shape, "{}", Plan::new(obey)).await;
    let pieces = vec![upload("t", "a b.csv", "0123"), upload("", "", "456"), upload("", "", "789")];
    let by_grpc = site.api.try_upload(pieces).await.unwrap();
    let by_http = site.other.http(Method::PUT, "t/uploads/n%C3%B6tes%3F.txt", &[], "").await;
    let by_http: Attachment = serde_json::from_str(&by_http.text().await.unwrap()).unwrap();
    assert_eq!((by_grpc.size, &*by_http.name, site.api.paths("t").await.len()), (10, "nötes?.txt", 0));

    site.api.invalid(with_files(vec![by_grpc.clone()], say("other", "Mine?")), "files[0].handle").await;
    site.api
        .invalid(with_files(vec![by_grpc.clone(), by_grpc.clone()], say("t", "Twice.")), "files[1].name")
        .await;
    site.api.ask(with_files(vec![by_grpc, by_http], say("t", "Here."))).await;
    assert_has(site.sent().last().unwrap(), r#"- \"/uploads/a b.csv\" (10 B)"#);
    assert_eq!(site.api.sh("t", "cat /uploads/*").await, "0123456789");
    assert_eq!(site.other.text("t", "/uploads/nötes?.txt").await, "");

    let part = |offset, length| DownloadFileRequest { offset, length, ..file_of("t", "/uploads/a b.csv") };
    for (offset, length, expected) in [(3, Some(2), "34"), (8, Some(u64::MAX), "89"), (10, None, "")] {
        assert_eq!(site.other.download(part(offset, length)).await.unwrap(), expected.as_bytes());
    }
    assert_eq!(site.other.download(part(11, None)).await.unwrap_err().code(), Code::InvalidArgument);
    let listed = site.other.http_get("t/files?folder=/uploads&page_size=1", &[]).await.text().await.unwrap();
    let listed: ListFilesResponse = serde_json::from_str(&listed).unwrap();
    assert!(listed.files[0].path == "/uploads/a b.csv" && !listed.next_page_token.is_empty());
}

#[tokio::test]
async fn http_serves_ranges_and_knows_what_a_client_has() {
    let site = Site::start(Provider::Local).await;
    site.api.attach(&[("a.txt", "0123456789")]).await;
    let path = "t/files/uploads/a.txt";
    let head = site.api.http(Method::HEAD, path, &[], "").await;
    let tag = header(&head, "etag");
    assert_eq!([header(&head, "content-length"), header(&head, "accept-ranges")], ["10", "bytes"]);
    for (headers, status, range, body) in [
        (&[("range", "bytes=2-4")][..], 206, "bytes 2-4/10", "234"),
        (&[("range", "bytes=7-")], 206, "bytes 7-9/10", "789"),
        (&[("range", "bytes=-2")], 206, "bytes 8-9/10", "89"),
        (&[("range", "bytes=8-99")], 206, "bytes 8-9/10", "89"),
        (&[("range", "bytes=-99")], 206, "bytes 0-9/10", "0123456789"),
        (&[("range", "bytes=10-")], 416, "bytes */10", ""),
        (&[("range", "bytes=0-1,4-5")], 200, "", "0123456789"),
        (&[("range", "lines=1-2")], 200, "", "0123456789"),
        (&[("range", "bytes=2-4"), ("if-range", tag)], 206, "bytes 2-4/10", "234"),
        (&[("range", "bytes=2-4"), ("if-range", "\"another\"")], 200, "", "0123456789"),
        (&[("if-none-match", tag)], 304, "", ""),
    ] {
        let response = site.api.http_get(path, headers).await;
        assert_eq!(
            (response.status().as_u16(), header(&response, "content-range")),
            (status, range),
            "{headers:?}"
        );
        assert_eq!(response.text().await.unwrap(), body, "{headers:?}");
    }
    for (path, status) in
        [("t/files/uploads/b", 404), ("none/files", 404), ("t/files/etc/a", 400), ("t/files?colour=red", 400)]
    {
        assert_eq!(site.api.http_get(path, &[]).await.status(), status, "{path}");
    }
}

#[tokio::test]
async fn active_content_is_a_download_and_a_name_stays_a_name() {
    let site = Site::start(Provider::Local).await;
    let names = ["a.html", "a.svg", "a.xhtml", "a.xml", "a.pdf", "a.js", "a"];
    site.api.attach(&names.map(|name| (name, "<script>1</script>"))).await;
    for name in names {
        let response = site.api.http_get(&format!("t/files/uploads/{name}"), &[]).await;
        assert_eq!(header(&response, "content-type"), "application/octet-stream");
        assert!(header(&response, "content-disposition").starts_with("attachment;"));
    }
    site.api.ask(call("t", json!([write("/outputs/a\"; b\r\nSet-Cookie: é.txt", "<p>")]))).await;
    let response = site.api.http_get("t/files/outputs/a%22;%20b%0D%0ASet-Cookie:%20%C3%A9.txt", &[]).await;
    let sent = ["content-type", "x-content-type-options", "set-cookie"].map(|name| header(&response, name));
    assert_eq!(sent, ["text/plain; charset=utf-8", "nosniff", ""]);
    assert!(header(&response, "content-security-policy").starts_with("sandbox;"));
    assert!(
        header(&response, "content-disposition")
            .starts_with(r#"inline; filename="a__ b__Set-Cookie_ _.txt"; filename*=UTF-8''a%22"#)
    );

    for name in ["", "..", "../a", "a/b", "a\\b", "a\nb", "a\u{202e}txt.exe", &"a".repeat(256)] {
        let refusal = site.api.try_upload(vec![upload("new", name, "x")]).await.unwrap_err();
        assert_eq!(refusal.get_details_bad_request().unwrap().field_violations[0].field, "name", "{name}");
    }
    assert_eq!(site.api.http(Method::PUT, "new/uploads/..%2Fa", &[], "x").await.status(), 400);
    site.api.lacks(files_of("new"), "thread").await;
    site.api.attach(&[("$(touch x) `id`; -rf *", "text")]).await;
    assert_eq!(site.api.sh("t", "cat /uploads/\\$*; ls").await, "text");
}

#[tokio::test]
async fn an_upload_that_is_too_large_or_short_is_refused_and_leaves_nothing() {
    let site = Site::planned(
        Provider::Local,
        Shape::Serve,
        "{}",
        Plan::new(obey).settings("api: { max_upload: 1KiB }"),
    )
    .await;
    let announced = |size| vec![UploadFileRequest { size: Some(size), ..upload("t", "a", "x") }];
    for (pieces, why) in [
        (announced(1025), "`api.max_upload`"),
        (vec![upload("t", "a", [0; 1000]), upload("", "", [0; 25])], "`api.max_upload`"),
        (announced(2), "is 2 bytes, but 1 came"),
    ] {
        assert_has(site.api.try_upload(pieces).await.unwrap_err().message(), why);
    }
    let refusal = site.api.http(Method::PUT, "t/uploads/a", &[], &"x".repeat(1025)).await;
    assert_has(&refusal.text().await.unwrap(), "`api.max_upload`");
    assert_eq!(site.objects().len(), 0);
    site.api.upload("t", "a", [0; 1024]).await;
}

#[tokio::test]
async fn uploads_under_way_share_a_bounded_room_and_give_it_back() {
    let plan = Plan::new(obey).settings("api: { max_upload: 1KiB, upload_space: 1KiB }");
    let site = Site::planned(Provider::Local, Shape::Serve, "{}", plan).await;
    let (pieces, body) = futures::channel::mpsc::unbounded::<std::io::Result<Vec<u8>>>();
    let put = http().put(format!("{}/v1/threads/t/uploads/slow", site.api.url));
    let slow = tokio::spawn(put.body(reqwest::Body::wrap_stream(body)).send());
    pieces.unbounded_send(Ok(vec![0; 600])).unwrap();
    let another = async || site.api.try_upload(vec![upload("t", "a", [0; 600])]).await;
    // Whichever of the two comes second is refused.
    let (refusal, is_slow_refused) =
        until(async || (another().await, slow.is_finished()), |it| it.0.is_err() || it.1).await;
    drop(pieces);
    let status = within(slow).await.unwrap().unwrap().status();
    match refusal {
        Err(refusal) if !is_slow_refused => {
            assert_eq!((refusal.code(), status.as_u16()), (Code::ResourceExhausted, 200))
        }
        _ => assert_eq!(status, 429),
    }
    another().await.unwrap();
}

#[tokio::test]
async fn over_http_too_files_are_only_for_those_who_may_see_their_thread() {
    let site = Site::start(Provider::Local).await;
    let key = |role: AccessRole, user: &str| CreateKeyRequest {
        role: role.into(),
        user: user.into(),
        ..Default::default()
    };
    let operator = site.api.with_token(&site.api.call(key(AccessRole::Operator, "")).await.secret);
    let login = async |api: &Api, role, user| site.api.with_token(&api.call(key(role, user)).await.secret);
    let ann = login(&operator, AccessRole::Runner, "ann").await;
    ann.attach(&[("a", "hers")]).await;
    for (api, reads, writes) in [
        (ann, 200, 200),
        (site.api.clone(), 401, 401),
        (login(&operator, AccessRole::Viewer, "").await, 200, 403),
        (login(&operator, AccessRole::Runner, "bob").await, 404, 400),
        (login(&operator.with("longrun-tenant", "rival"), AccessRole::Viewer, "").await, 404, 403),
    ] {
        let statuses = [
            api.http_get("t/files", &[]).await.status(),
            api.http_get("t/files/uploads/a", &[]).await.status(),
            api.http(Method::PUT, "t/uploads/b", &[], "x").await.status(),
        ];
        assert_eq!(statuses, [reads, reads, writes]);
    }
}

#[tokio::test]
async fn an_end_users_upload_is_read_by_no_other_and_is_erased_with_them() {
    let site = Site::start(Provider::Local).await;
    let api = &site.api;
    site.agent(json!({ "name": "b", "plugins": { "large_output": true } })).await;
    site.agent(json!({ "subagents": ["b"], "plugins": { "large_output": true } })).await;
    let by = |user: &str, request| CreateRunRequest { user: user.into(), ..request };
    let upload_as = async |user: &str, thread, content: &str| {
        let file = api
            .try_upload(vec![UploadFileRequest { user: user.into(), ..upload(thread, "a", content) }])
            .await;
        file.unwrap()
    };
    let read = |file: &Attachment| json!([["read_output", { "handle": file.handle }]]);
    let in_child = |file| json!([["task", { "agent": "b", "prompt": read(file).to_string() }]]);

    let hers = upload_as("ann", "hers", "her diary").await;
    api.ask(by("ann", with_files(vec![hers.clone()], say("hers", "Here.")))).await;
    api.call(CreateThreadRequest { thread_id: "shared".into(), ..Default::default() }).await;
    let his = upload_as("dave", "shared", "his notes").await;
    for (user, thread, calls, text, is_read) in [
        ("ann", "", read(&hers), "her diary", true),
        ("ann", "", in_child(&hers), "her diary", true),
        ("bob", "", read(&hers), "her diary", false),
        ("bob", "", in_child(&hers), "her diary", false),
        ("bob", "", read(&his), "his notes", false),
        ("bob", "shared", read(&his), "his notes", true),
        ("bob", "shared", in_child(&his), "his notes", true),
    ] {
        let said = api.ask(by(user, call(thread, calls))).await;
        assert_eq!(said.contains(text), is_read, "{user} on {thread:?}: {said}");
    }
    api.call(fork("hers", None, "fork")).await;
    api.call(DeleteThreadRequest { thread_id: "hers".into() }).await;
    assert_has(&api.ask(by("ann", call("fork", read(&hers)))).await, "her diary");

    api.call(EraseUserRequest { user: "dave".into() }).await;
    api.lacks(files_of("shared"), "thread").await;
    assert_eq!(site.objects().len(), 1);
}

#[tokio::test]
async fn a_large_file_passes_through_every_process_in_constant_memory() {
    const MIB: usize = 256;
    let site = Site::start(Provider::Remote).await;
    let peaks = || {
        [site.node(Role::Serve).pid(), site.pool.as_ref().unwrap().pid()].map(|pid| {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
            let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
            peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() >> 10
        })
    };
    site.api.attach(&[("small", "x")]).await;
    site.api.sh("t", "cp /uploads/small .").await;
    let before = peaks();

    let content = stream::repeat(vec![7_u8; 1 << 20]).take(MIB).map(Ok::<_, std::io::Error>);
    let put = http()
        .put(format!("{}/v1/threads/t/uploads/large", site.api.url))
        .body(reqwest::Body::wrap_stream(content));
    let file = serde_json::from_str(&within(put.send()).await.unwrap().text().await.unwrap()).unwrap();
    site.api.ask(with_files(vec![file], say("t", "Here."))).await;
    site.api.sh("t", "echo >> /uploads/large").await;
    let count = |sum, piece: usize| std::future::ready(Ok(sum + piece));
    let by_http = site.api.http_get("t/files/uploads/large", &[]).await.bytes_stream().map_ok(|it| it.len());
    let by_grpc = site.client().download_file(file_of("t", "/uploads/large")).map_ok(|it| it.len());
    assert_eq!(within(by_http.try_fold(0, count)).await.unwrap(), (MIB << 20) + 1);
    assert_eq!(
        within(by_grpc.try_fold(0, async |sum, piece| Ok(sum + piece))).await.unwrap(),
        (MIB << 20) + 1
    );
    // Its two versions are too much for an archive.
    assert_has(&site.client().export_thread("t").await.unwrap_err().to_string(), "over the limit");
    let after = peaks();
    assert!(
        before.iter().zip(after).all(|(before, after)| after - before < MIB / 3),
        "from {before:?} to {after:?} MiB"
    );
}

#[tokio::test]
async fn without_an_object_store_what_needs_one_says_so() {
    let stage = Stage::start(Shape::Cluster).await;
    stage.yaml("sandbox: workspace_write").await;
    assert_has(stage.api.try_upload(vec![upload("t", "a", "x")]).await.unwrap_err().message(), "`blob_url`");
    assert_has(&stage.api.stops(say("t", "hi"), StopReason::Misconfigured).await, "`blob_url`");
}
