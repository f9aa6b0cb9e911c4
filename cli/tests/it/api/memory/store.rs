use sqlx::{Connection, Executor, PgConnection};

use super::*;

on_both!(items_are_kept_apart_listed_filtered_and_expired, a_search_finds_the_same_on_either_database);

fn get(user: &str, namespace: &str, key: &str) -> GetMemoryRequest {
    GetMemoryRequest { user: user.into(), namespace: path(namespace), key: key.into(), refresh_ttl: false }
}

async fn items_are_kept_apart_listed_filtered_and_expired(shape: Shape) {
    let stage = Stage::start(shape).await;
    let api = &stage.api;
    api.call(PutMemoryRequest { ttl: seconds(1), ..fact("cy", "brief", "mayfly") }).await;
    let lasting = api.call(PutMemoryRequest { ttl: seconds(HOUR), ..fact("cy", "long", "tortoise") }).await;

    let odd = json!({ "nul\0": "a\0b", "deep": { "list": [1, 2.5, null, true] }, "empty": {} });
    let first = api.call(put("ann", "a/b", "k", json!({}))).await.memory.unwrap();
    api.call(put("ann", "a/b", "k", odd.clone())).await;
    let second = stage.other.call(get("ann", "a/b", "k")).await.memory.unwrap();
    assert_eq!((from_object(second.value), second.create_time), (odd, first.create_time));
    for other in [get("bob", "a/b", "k"), get("", "a/b", "k"), get("ann", "a", "k")] {
        api.lacks(other, "memory").await;
    }
    api.with("longrun-tenant", "rival").lacks(get("ann", "a/b", "k"), "memory").await;
    let ann = api.with("longrun-user", "ann");
    assert_eq!(ann.call(get("", "a/b", "k")).await.memory.unwrap().user, "ann");
    ann.refuses(fact("bob", "k", "planted"), Code::PermissionDenied, "PERMISSION_DENIED").await;

    for (namespace, key, value) in [
        ("a", "1", json!({ "stars": 5, "by": { "name": "Eva" }, "tags": ["x"] })),
        ("a/b/c", "2", json!({ "stars": 3, "by": { "name": "Max" } })),
        ("a b", "3", json!({ "stars": 10 })),
        ("ab/c", "4", json!({ "stars": "many" })),
    ] {
        api.call(put("ann", namespace, key, value)).await;
    }
    for (prefix, keys) in [("", "1 k 2 3 4"), ("a", "1 k 2"), ("a/b", "k 2"), ("%", "")] {
        let list = ListMemoriesRequest { namespace_prefix: path(prefix), page_size: 2, ..Default::default() };
        assert_eq!(Vec::from_iter(ann.list(list).await.into_iter().map(|it| it.key)).join(" "), keys);
    }
    for (filter, query, offset, keys) in [
        (json!({}), "", 0, "4 3 2 1 k"),
        (json!({}), "", 3, "1 k"),
        (json!({ "stars": { "$gt": 3 } }), "", 0, "3 1"),
        (json!({ "stars": { "$gte": 3, "$lt": 10 } }), "", 1, "1"),
        (json!({ "stars": { "$ne": 5 } }), "", 0, "4 3 2 k"),
        (json!({ "by": { "name": "Eva" }, "tags": ["x"] }), "", 0, "1"),
        (json!({ "nul\0": "a\0b" }), "", 0, "k"),
        (json!({ "stars": { "$lte": 3 } }), "Eva or Max", 0, "2"),
    ] {
        let request =
            SearchMemoriesRequest { filter: object(filter), offset, page_size: 1, ..search("ann", query) };
        assert_eq!(found(api, request).await.join(" "), keys);
    }
    for (prefix, suffix, max_depth, offset, expected) in [
        ("", "", 0, 0, "a,a/b,a/b/c,a b,ab/c"),
        ("", "", 1, 1, "a b,ab"),
        ("a", "", 2, 0, "a,a/b"),
        ("*/b", "", 0, 0, "a/b,a/b/c"),
        ("", "c", 0, 0, "a/b/c,ab/c"),
        ("", "b/*", 1, 0, "a"),
    ] {
        let (namespace_prefix, namespace_suffix) = (path(prefix), path(suffix));
        let list = ListMemoryNamespacesRequest {
            namespace_prefix,
            namespace_suffix,
            max_depth,
            offset,
            page_size: 2,
            ..<_>::default()
        };
        assert_eq!(
            Vec::from_iter(ann.list(list).await.iter().map(|it| it.labels.join("/"))).join(","),
            expected
        );
    }

    let sized = |bytes: usize| fact("dee", "k", &"é ".repeat(bytes)[..bytes - r#"{"text":""}"#.len()]);
    api.call(fact("dee", "k", &"x".repeat(256 * 1024 - 11))).await;
    assert_has(&api.invalid(sized(256 * 1024 + 1), "value").await, "262144");
    api.call(put(&"u".repeat(256), &format!("{}/", "n".repeat(64)).repeat(16), &"k".repeat(512), json!({})))
        .await;
    api.invalid(put("", "", "k", json!({})), "namespace").await;
    api.invalid(put("", &"n/".repeat(17), "k", json!({})), "namespace").await;
    api.invalid(put("", "a/\u{1f}", "k", json!({})), "namespace[1]").await;
    api.invalid(put("", "a", "\0", json!({})), "key").await;
    api.invalid(PutMemoryRequest { value: None, ..fact("", "k", "") }, "value").await;
    api.invalid(search("", &"q".repeat(64 * 1024 + 1)), "query").await;
    let unknown = SearchMemoriesRequest { filter: object(json!({ "a": { "$in": [] } })), ..search("", "") };
    assert_has(&api.invalid(unknown, "filter").await, "$in");

    let delete = DeleteMemoryRequest { user: "ann".into(), namespace: path("a"), key: "1".into() };
    assert_eq!([api.call(delete.clone()).await.deleted, api.call(delete).await.deleted], [true, false]);
    assert_eq!(found(api, search("ann", "Eva")).await, [""; 0]);

    until(async || facts(api, "cy").await, |left| *left == ["tortoise"]).await;
    assert_eq!(found(api, search("cy", "mayfly")).await, [""; 0]);
    let expiry = async |refresh_ttl| {
        millis(
            api.call(GetMemoryRequest { refresh_ttl, ..get("cy", "memories", "long") })
                .await
                .memory
                .unwrap()
                .expire_time,
        )
    };
    let at_first = millis(lasting.memory.unwrap().expire_time);
    assert_eq!(expiry(false).await, at_first);
    assert!(expiry(true).await > at_first && expiry(false).await > at_first);

    let Ok(mut database) = PgConnection::connect(&stage.database_url).await else { return };
    let rows = async || {
        let mut database = PgConnection::connect(&stage.database_url).await.unwrap();
        sqlx::query("SELECT 1 FROM memories WHERE end_user = 'cy'")
            .fetch_all(&mut database)
            .await
            .unwrap()
            .len()
    };
    until(rows, |rows| *rows == 1).await;
    // Copies of one item bring a user, and the tenant, to their limits.
    let crowd = "
        INSERT INTO memories (created_at, updated_at, bulk, tenant, end_user, namespace, key, value, words)
        SELECT 1, 1, 0, tenant, CASE WHEN n < 9999 THEN 'cy' ELSE '' END, namespace, n::text, value, ''
        FROM memories, generate_series(1, 29999) AS n WHERE end_user = 'cy'";
    database.execute(crowd).await.unwrap();
    api.call(fact("cy", "last", "fits")).await;
    api.refuses(fact("cy", "more", "does not"), Code::ResourceExhausted, "MEMORY_FULL").await;
    api.lacks(get("cy", "memories", "more"), "memory").await;
    api.call(fact("cy", "last", "may still change")).await;
    assert_eq!(found(api, search("cy", "changes")).await, ["last"]);
    let rare = SearchMemoriesRequest { filter: object(json!({ "text": "none" })), ..search("", "") };
    assert_has(&api.invalid(rare, "filter").await, "20000");
    assert_eq!(api.call(EraseUserRequest { user: "cy".into() }).await.memories, 10_000);
}

async fn a_search_finds_the_same_on_either_database(shape: Shape) {
    let stage = Stage::start(shape).await;
    let api = &stage.api;
    let long = format!("start {} end", "z".repeat(5000));
    for (key, text) in [
        ("k1", "The user has a dog whose name is Rex."),
        ("k2", "The user is allergic to peanuts."),
        ("k3", "The user walks two dogs for a neighbour on Sundays."),
        ("k4", "Runs marathons"),
        ("de", "Wohnt in der Münchner Straße, über dem Café."),
        ("ru", "У пользователя живёт рыжая кошка."),
        ("zh", "用户有一只猫，住在北京。"),
        ("ja", "好きな食べ物はラーメンです"),
        ("ko", "서울에서 일합니다"),
        ("hi", "मुझे किताबें पसंद हैं"),
        ("ar", "يحب القَهْوَة"),
        ("odd", "NEAR the\0door, write to ann@example.com"),
        ("long", &long),
    ] {
        api.call(fact("ann", key, text)).await;
    }
    api.call(put(
        "ann",
        "prefs",
        "favourite_colour",
        json!({ "shades": [{ "best": "teal" }], "since": 1987 }),
    ))
    .await;
    api.call(PutMemoryRequest { unindexed: true, ..fact("ann", "hidden", "dog") }).await;
    api.call(fact("bob", "his", "A dog, peanuts and a 猫")).await;
    api.call(fact("ann", "k5", "Drinks coffee")).await;
    api.call(fact("ann", "k5", "Drinks tea")).await;

    for (query, keys) in [
        ("What is my dog's name?", "k1 k3"),
        ("Which user is running?", "k4 k2 k1 k3"),
        ("PEANUT", "k2"),
        ("munchner strasse", "de"),
        ("cafe\u{301}", "de"),
        ("Как зовут мою кошку?", "ru"),
        ("我的猫叫什么？", "zh"),
        ("ﾗｰﾒﾝが食べたい", "ja"),
        ("서울", "ko"),
        ("किताबें", "hi"),
        ("القهوة", "ar"),
        ("colour", "favourite_colour"),
        ("teal 1987", "favourite_colour"),
        ("coffee", ""),
        ("tea", "k5"),
        ("text", ""),
        (&long[6..5006], "long"),
        ("door\0", "odd"),
        ("ann@example.com", "odd"),
        ("NEAR(", "odd"),
        ("peanuts AND NOT marathons", "k4 k2"),
        ("!peanuts & \"'", "k2"),
        ("pea* words:pea:*", ""),
        ("'); -- \\ | ^", ""),
    ] {
        assert_eq!(found(api, search("ann", query)).await.join(" "), keys, "{query:.40}");
    }
    let scores = Vec::from_iter(api.list(search("ann", "dog name")).await.iter().map(|it| it.score.unwrap()));
    assert!(scores[0] > scores[1] && scores[1] > 0.0, "{scores:?}");
    let elsewhere = SearchMemoriesRequest { namespace_prefix: path("prefs"), ..search("ann", "dog teal") };
    assert_eq!(found(api, elsewhere).await, ["favourite_colour"]);
    assert_eq!(found(api, search("", "dog")).await, [""; 0]);

    // As many distinct long words as fit.
    let words = String::from_iter((0..5300).map(|n| format!("{n:048} ")));
    api.call(fact("dee", "many", &words)).await;
    assert_eq!(found(api, search("dee", &words[..60_000])).await, ["many"]);
}
