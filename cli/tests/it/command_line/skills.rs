use std::{
    fs,
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
};

use super::home::Home;

fn main_file(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: Does {name}.\n---\n{body}\n")
}

fn write_zip(home: &Home, path: &str, name: &str) {
    let mut writer = zip::ZipWriter::new(fs::File::create(home.path().join(path)).unwrap());
    writer.start_file(format!("{name}/SKILL.md"), zip::write::SimpleFileOptions::default()).unwrap();
    writer.write_all(main_file(name, "Zipped.").as_bytes()).unwrap();
    writer.finish().unwrap();
}

#[tokio::test]
async fn folders_and_zip_files_are_applied_listed_read_and_deleted() {
    let (home, large) = (Home::new(), "0123456789".repeat(250_000));
    let link = |target: &str, path: &str| symlink(target, home.path().join(path)).unwrap();
    home.write("all/pdf/SKILL.md", main_file("pdf", "Fill."));
    home.write("all/pdf/bin/tool", &large);
    home.write("all/pdf/.git/HEAD", "ref");
    home.write("all/README.md", "Ours.");
    home.write("installed/SKILL.md", main_file("charts", "Draw."));
    fs::set_permissions(home.path().join("all/pdf/bin/tool"), fs::Permissions::from_mode(0o755)).unwrap();
    link("bin/tool", "all/pdf/tool");
    link("../installed", "all/charts");
    write_zip(&home, "notes.skill", "notes");

    let applied = home.run(&["skills", "apply", "all", "notes.skill"]).await.line();
    assert_eq!(applied, "charts@1 created\npdf@1 created\nnotes@1 created");
    assert_eq!(home.run(&["skills", "apply", "all/pdf/SKILL.md"]).await.line(), "pdf@1 unchanged");
    let described = home.run(&["skills", "get", "pdf"]).await.prints("2500000  tool (executable)").line();
    assert!(!described.contains(".git"), "{described}");
    assert!(home.run(&["skills", "get", "pdf@1", "bin/tool"]).await.exits(0).stdout == large);

    home.write("installed/SKILL.md", main_file("charts", "Draw well."));
    for (target, cause) in
        [("../README.md", "leaves the skill's folder"), (".", "circle"), ("gone", "nothing")]
    {
        link(target, "all/pdf/link");
        home.run(&["skills", "apply", "all"]).await.exits(2).says("all/pdf/link: is a link").says(cause);
        fs::remove_file(home.path().join("all/pdf/link")).unwrap();
    }
    home.run(&["skills", "apply", "nowhere"]).await.exits(2).says("nowhere: there is no such");
    assert_eq!(
        home.run(&["skills", "apply", "installed", "--json"]).await.json()["skills"][0]["created"],
        true
    );
    assert_eq!(home.run(&["skills", "versions", "charts", "-q"]).await.line(), "charts@2\ncharts@1");
    home.run(&["skills", "delete", "charts"]).await.exits(0);
    assert_eq!(home.run(&["skills", "list", "-q"]).await.line(), "notes\npdf");
    home.run(&["skills", "get", "charts"]).await.exits(1).says("no skill");
}

#[tokio::test]
async fn the_skills_beside_an_agent_file_are_applied_with_it() {
    let (home, _model) = Home::with_parrot().await;
    home.write("team/base.yaml", "skills: [pdf@7, notes]");
    home.write("team/a.yaml", "{ name: a, extends: base, model: openai/m, skills: [pdf], subagents: [b] }");
    home.write("team/b.yaml", "{ name: b, model: openai/m, skills: [charts] }");
    for name in ["pdf", "charts", "spare"] {
        home.write(&format!("team/skills/{name}/SKILL.md"), main_file(name, "First."));
    }
    write_zip(&home, "team/skills/notes.zip", "notes");
    home.run(&["run", "team/a.yaml", "/pdf now"]).await.exits(0).prints("First.");
    assert_eq!(home.run(&["skills", "list", "-q"]).await.line(), "charts\nnotes\npdf");

    home.write("team/skills/pdf/SKILL.md", main_file("pdf", "Second."));
    home.write("team/b.yaml", "{ name: b, model: openai/m, skills: ['*'] }");
    home.run(&["agents", "apply", "team/b.yaml"]).await.exits(0);
    assert_eq!(home.run(&["skills", "list", "-q"]).await.line(), "charts\nnotes\npdf\nspare");
    home.run(&["run", "a", "/pdf now"]).await.exits(0).prints("Second.");

    home.write("team/skills/pdf/SKILL.md", main_file("forms", "Renamed."));
    home.run(&["run", "team/a.yaml", "hi"]).await.exits(2).says("team/skills/pdf: holds no skill `pdf`");
}
