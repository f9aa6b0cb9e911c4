use std::io::{Cursor, Write};

use zip::{ZipWriter, write::SimpleFileOptions};

use super::*;

on_both!(a_changed_skill_gets_a_version_and_each_keeps_its_files);

const MAIN: &str = "---\nname: pdf\ndescription: Fills forms.\n---\n# PDF\n\nRun the script.\n";
const SCRIPT: &str = "#!/bin/sh\necho filled\n";

/// A path that ends in `/` is a folder, one that ends in `*` is executable, and content after `-> ` is a link.
fn zip(entries: &[(&str, &[u8])]) -> ApplySkillsRequest {
    let (mut writer, options) = (ZipWriter::new(Cursor::new(Vec::new())), SimpleFileOptions::default());
    for (path, content) in entries {
        if let Some(target) = content.strip_prefix(b"-> ") {
            writer.add_symlink(*path, str::from_utf8(target).unwrap(), options).unwrap();
        } else if path.ends_with('/') {
            writer.add_directory(*path, options).unwrap();
        } else {
            let mode = if path.ends_with('*') { 0o755 } else { 0o644 };
            writer.start_file(path.trim_end_matches('*'), options.unix_permissions(mode)).unwrap();
            writer.write_all(content).unwrap();
        }
    }
    ApplySkillsRequest { zip: writer.finish().unwrap().into_inner(), ..Default::default() }
}

fn files(files: Vec<apply_skills_request::File>) -> ApplySkillsRequest {
    ApplySkillsRequest { files, ..Default::default() }
}

fn read(skill: &str, path: &str, offset: u32) -> ReadSkillFileRequest {
    ReadSkillFileRequest { skill: skill.into(), path: path.into(), offset }
}

impl Api {
    /// Each as `name@version`, with a `+` if it is new.
    async fn store_skills(&self, request: ApplySkillsRequest) -> String {
        let applied = self.call(request).await.skills.into_iter().map(|it| {
            let skill = it.skill.unwrap();
            format!("{}@{}{}", skill.name, skill.version, if it.created { "+" } else { "" })
        });
        applied.collect::<Vec<_>>().join(" ")
    }

    async fn skill(&self, skill: &str) -> Skill {
        self.call(GetSkillRequest { skill: skill.into() }).await.skill.unwrap()
    }
}

async fn a_changed_skill_gets_a_version_and_each_keeps_its_files(shape: Shape) {
    let stage = Stage::start(shape).await;
    let (api, other) = (&stage.api, &stage.other);
    let large: Vec<u8> = (0..3_000_000u32).map(|n| (n % 251) as u8).collect();
    let with = |note: &str| {
        files(vec![
            file("SKILL.md", MAIN),
            file("a.bin", &*large),
            file("b.bin", &*large),
            file("n.md", note),
        ])
    };
    let (first, twin) = tokio::join!(api.store_skills(with("one\0")), other.store_skills(with("one\0")));
    assert!([first + &twin].iter().all(|both| ["pdf@1+pdf@1", "pdf@1pdf@1+"].contains(&&**both)));
    assert_eq!(api.store_skills(with("")).await, "pdf@2+");
    assert_eq!(other.call(read("pdf@1", "n.md", 0)).await.content, b"one\0");
    assert_eq!(other.call(read("pdf", "n.md", 0)).await.content, b"");
    assert_eq!(other.call(read("pdf", "", 0)).await.content, MAIN.as_bytes());
    let start = other.call(read("pdf", "b.bin", 0)).await;
    let end = other.call(read("pdf", "b.bin", start.content.len() as u32)).await;
    assert!(
        start.size == 3_000_000 && !end.content.is_empty() && [start.content, end.content].concat() == large
    );
    other.invalid(read("pdf", "n.md", 1), "offset").await;
    other.lacks(read("pdf", "none.md", 0), "skill file").await;

    api.call(skill("charts", "description: Draws.", "")).await;
    let pages = other.pages(ListSkillsRequest { page_size: 1, ..Default::default() }).await;
    assert_eq!(
        Vec::from_iter(pages.iter().map(|page| (&*page[0].name, page[0].version))),
        [("charts", 1), ("pdf", 2)]
    );
    let versions = ListSkillVersionsRequest { name: "pdf".into(), page_size: 1, ..Default::default() };
    assert_eq!(Vec::from_iter(other.list(versions.clone()).await.iter().map(|it| it.version)), [2, 1]);

    api.call(DeleteSkillRequest { name: "pdf".into() }).await;
    other.lacks(GetSkillRequest { skill: "pdf@1".into() }, "skill").await;
    other.lacks(versions, "skill").await;
    assert_eq!(api.store_skills(with("")).await, "pdf@3+");
    let audit = api.list(ListAuditEntriesRequest::default()).await;
    assert!(audit.iter().any(|entry| format!("{entry:?}").contains("DeleteSkill") && entry.target == "pdf"));
}

#[tokio::test]
async fn uploads_as_people_make_them_read_like_clean_ones() {
    let stage = Stage::start(Shape::Serve).await;
    let (api, main, script) = (&stage.api, MAIN.as_bytes(), SCRIPT.as_bytes());
    assert_eq!(api.store_skills(zip(&[("SKILL.md", main), ("scripts/fill*", script)])).await, "pdf@1+");

    let windows = format!("\u{feff}{}", MAIN.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows_script = SCRIPT.replace('\n', "\r\n");
    let same: [&[(&str, &[u8])]; 5] = [
        &[("pdf/", b""), ("pdf/SKILL.md", main), ("pdf/scripts/", b""), ("pdf/scripts/fill*", script)],
        &[
            ("pdf copy/SKILL.md", main),
            ("pdf copy/.DS_Store", b"\0"),
            ("pdf copy/.git/HEAD", b"ref"),
            ("pdf copy/.env", b"KEY=1"),
            ("pdf copy/.env.local", b"KEY=1"),
            ("pdf copy/Icon\r", b""),
            ("pdf copy/venv/bin/python", b"-> /usr/bin/python3"),
            ("pdf copy/scripts/fill*", script),
            ("pdf copy/scripts/._fill", b"\0"),
            ("__MACOSX/pdf copy/._SKILL.md", b"\0"),
        ],
        &[
            ("pdf\\scripts\\", b""),
            ("pdf\\skill.md", windows.as_bytes()),
            ("pdf\\scripts\\fill", windows_script.as_bytes()),
        ],
        &[("./Skill.MD", &utf16), ("./scripts/fill", script)],
        &[
            ("repo-main/README.md", b"x"),
            ("repo-main/skills/pdf/SKILL.md", main),
            ("repo-main/skills/pdf/scripts/fill", script),
        ],
    ];
    for entries in same {
        assert_eq!(api.store_skills(zip(entries)).await, "pdf@1", "{}", entries[0].0);
    }

    let mut crowded = ZipWriter::new_append(Cursor::new(zip(same[0]).zip)).unwrap();
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    (0..20_000).for_each(|n| crowded.start_file(format!("pdf/node_modules/{n}"), stored).unwrap());
    let crowded = ApplySkillsRequest { zip: crowded.finish().unwrap().into_inner(), ..Default::default() };
    assert_eq!(api.store_skills(crowded).await, "pdf@1");

    let nameless = b"---\ndescription: Has no name.\n---";
    let several: [(&str, &[u8]); 7] = [
        ("My Tools/.env.example", b"KEY="),
        ("My Tools/SKILL.md", nameless),
        ("My Tools/bin/tool*", b"\x7fELF"),
        ("My Tools/bin/SKILL.md", b"a template"),
        ("My Tools/tool", b"-> bin/tool"),
        ("My Tools/lib", b"-> ./bin"),
        ("pdf/SKILL.md", main),
    ];
    assert_eq!(api.store_skills(zip(&several)).await, "my-tools@1+ pdf@2+");
    let listed = api.skill("my-tools").await.files;
    let listed = Vec::from_iter(
        listed.iter().map(|it| format!("{}{}", it.path, if it.executable { "*" } else { "" })),
    );
    assert_eq!(
        listed,
        [".env.example", "SKILL.md", "bin/SKILL.md", "bin/tool*", "lib/SKILL.md", "lib/tool*", "tool*"]
    );
    let named = ApplySkillsRequest { zip_name: "Notes.skill".into(), ..zip(&[("SKILL.md", nameless)]) };
    assert_eq!(api.store_skills(named).await, "notes@1+");

    let (both, git) = (Some(vec!["Read", "Bash(git add:*)"]), "Bash(git add:*)");
    for (head, description, allowed) in [
        ("description: Use when: forms are given", "Use when: forms are given", None),
        ("description: Use when: forms\n  are given\nlicense: MIT", "Use when: forms are given", None),
        ("description: >-\n  Two\n  lines\nargument-hint: [a] [b]", "Two lines", None),
        ("description: \"Say \"hi\" to all\"", "Say \"hi\" to all", None),
        ("description: [TODO: say]\nmetadata: { version: 1.0 }\nallowed-tools:", "[TODO: say]", None),
        (&format!("description: D\nallowed-tools: Read {git}"), "D", both.clone()),
        (&format!("description: D\nallowed-tools: Read,{git} # two"), "D", both.clone()),
        (&format!("description: D\nallowed_tools: [Read, \"{git}\"]"), "D", both.clone()),
        (&format!("description: D: E\nallowed-tools:\n- Read\n- {git}\nmodel: any"), "D: E", both.clone()),
        (&format!("description: D\nallowed-tools:\n\t- Read\n\t- {git}"), "D", both.clone()),
        (
            "description: D\nallowed-tools:\n- Read # not Bash\n  # nor Edit\n- Bash(git add: * #1)",
            "D",
            Some(vec!["Read", "Bash(git add: * #1)"]),
        ),
        (&format!("description: D\nallowed-tools: |\n  Read # not Bash\n  {git}"), "D", both.clone()),
        ("description: Use when: #1 fails\n# allowed-tools: Read", "Use when: #1 fails", None),
        ("description: D\nallowed-tools: []", "D", Some(vec![])),
    ] {
        api.call(skill("Head_Test", head, "---\nA rule above.")).await;
        let skill = api.skill("head-test").await;
        let rules =
            skill.restricts_tools.then(|| Vec::from_iter(skill.allowed_tools.iter().map(String::as_str)));
        assert_eq!((&*skill.description, rules), (description, allowed), "{head}");
    }
}

#[tokio::test]
async fn a_bad_upload_is_refused_with_its_cause_and_stores_nothing() {
    let stage = Stage::start(Shape::Serve).await;
    let (api, main) = (&stage.api, MAIN.as_bytes());
    let beside = |path: &str, content: &[u8]| zip(&[("pdf/SKILL.md", main), (path, content)]);
    let patched = |mut request: ApplySkillsRequest, from: &[u8], to: &[u8]| {
        while let Some(at) = request.zip.windows(from.len()).position(|window| window == from) {
            request.zip[at..at + to.len()].copy_from_slice(to);
        }
        request
    };
    let bomb = beside("pdf/zeros", &vec![0; 17 << 20]);
    let mut cut = beside("pdf/a", b"a");
    cut.zip.truncate(100);
    let mut bzip2 = zip(&[("SKILL.md", main)]);
    let listing = bzip2.zip.windows(4).rposition(|window| window == b"PK\x01\x02").unwrap();
    (bzip2.zip[8], bzip2.zip[listing + 10]) = (12, 12);
    for (request, cause) in [
        (beside("pdf/../../x", b"x"), "leaves its folder"),
        (beside("..\\x", b"x"), "leaves its folder"),
        (beside("/tmp/x", b"x"), "leaves its folder"),
        (beside("C:\\x", b"x"), "leaves its folder"),
        (beside("pdf/link", b"-> ../other"), "pdf/link: is a link that leaves"),
        (beside("pdf/link", b"-> /other"), "pdf/link: is a link that leaves"),
        (beside("pdf/link", b"-> link"), "in a circle"),
        (beside("pdf/link", b"-> ."), "in a circle"),
        (beside("pdf/link", b"-> gone"), "link to nothing"),
        (beside("pdf\\SKILL.md", main), "twice"),
        (beside("pdf/skill.md", main), "twice"),
        (patched(beside("pdf/SKILL.xx", main), b"SKILL.xx", b"SKILL.md"), "twice"),
        (beside("pdf/SKILL.md/x", b"x"), "both a file and a folder"),
        (beside("copy/SKILL.md", main), "is the skill `pdf`, and so is copy"),
        (beside("z/SKILL.md", b"# No head"), "z/SKILL.md: has no front matter"),
        (bomb.clone(), "over its limit of 16777216 bytes"),
        (patched(bomb, &(17u32 << 20).to_le_bytes(), &9u32.to_le_bytes()), "pdf/zeros"),
        (zip(&[("README.md", b"x")]), "holds no SKILL.md"),
        (cut, "is not a zip file"),
        (bzip2, "zip it again with deflate"),
    ] {
        assert_has(&api.invalid(request, "zip").await, cause);
    }
    let many = (0..1000).map(|n| file(&format!("f{n}"), "")).chain([file("SKILL.md", MAIN)]);
    for (request, cause) in [
        (files(many.collect()), "limit of 1000 files"),
        (files(vec![file("SKILL.md", MAIN), file("a\nb", "")]), "not a file's name"),
        (files(vec![file("SKILL.md", *b"---\nname: caf\xe9\n")]), "line 2 is not UTF-8"),
        (files(vec![file("SKILL.md", "---\nname: a\ndescription: b\n")]), "does not end"),
        (skill("a", "license: MIT", ""), "no `description`"),
        (skill(&"a".repeat(65), "description: D", ""), "not a skill's name"),
        (skill("a", "description: D", &"x".repeat(256 << 10)), "the limit is 262144"),
        (skill("a", "description: D\nallowed-tools: Bash(git", ""), "write `Tool` or `Tool(pattern)`"),
        (skill("a", "description: D\n allowed-tools: Read", ""), "indented"),
        (skill("a", "description: D\nallowed tools: Read", ""), "mistyped"),
        (skill("a", "description: D\nallowed-tools\u{ff1a}Read", ""), "mistyped"),
        (skill("a", "description: D\n\u{a0}allowed-tools: Read", ""), "mistyped"),
        (skill("a", "description: D\nallowed-tools: Read\nallowed-tools: Bash", ""), "twice"),
        (ApplySkillsRequest::default(), "either"),
    ] {
        assert_has(&api.invalid(request, "files").await, cause);
    }
    assert_eq!(api.list(ListSkillsRequest::default()).await, []);
}
