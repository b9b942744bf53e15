//! Libraries and text files: `build`, the bounds of RULES, and edits while the engine runs.

use std::{fs, os::unix::fs::symlink};

use crate::{commands::Folder, support::*};

fn platform() -> Folder {
    let files = fs::read_dir(repository("examples/platform")).unwrap().map(|entry| entry.unwrap().path());
    files.fold(Folder::new(), |folder, file| {
        folder.with(file.file_name().unwrap().to_str().unwrap(), fs::read(&file).unwrap())
    })
}

#[tokio::test]
async fn what_build_prints_needs_nothing_else_and_gives_the_same() {
    for page in ["yes", " a\r\n\n\tb ${{ 1 }} \n\n", "\u{feff}\u{1b}\u{7f}\u{85}\u{2028}é\n---\n"] {
        let folder = platform().with("page.html", page);
        let built = folder.run("build .").await.exits(0).stdout;
        let alone = Folder::new().with("built.yaml", &built).with("sample.yaml", read("examples/platform/sample.yaml"));
        assert_eq!(alone.run("build .").await.exits(0).stdout, built);
        for command in ["rbac .", "render . -o json --now 2030-01-01T00:00:00Z"] {
            assert_eq!(alone.run(command).await.exits(0).stdout, folder.run(command).await.exits(0).stdout);
        }
        let rendered: Value = serde_json::from_str(&alone.run("render . -o json").await.stdout).unwrap();
        assert!(rendered["items"].as_array().unwrap().iter().any(|object| object["data"]["index.html"] == page));
    }
}

#[tokio::test]
async fn check_shows_a_mistake_in_a_library_with_its_calls_and_follows_a_tests_edits() {
    let library = read("examples/platform/library.yaml");
    let folder = platform().with("library.yaml", library.replace("runAsNonRoot", "runAsNonRot"));
    let report = folder.run("check .").await.exits(1).stdout;
    let places: Vec<_> = report.lines().filter_map(|line| line.trim().strip_prefix("--> ")).collect();
    assert_eq!(places, ["./library.yaml:17:9", "./library.yaml:62:47", "./api.yaml:19:13"], "{report}");
    assert!(report.ends_with("3 definitions and 1 library checked: 1 error, 0 warnings\n"), "{report}");
    let found = parse(&folder.run("check . --format json").await.stdout);
    assert_eq!(found[0]["calls"][1], json!({"file": "./api.yaml", "line": 19, "column": 13}));
    assert!(folder.run("check . --format github").await.stdout.contains("%0Aused at ./api.yaml:19:13"));
    platform().run("check library.yaml").await.exits(0);
    platform().run("build library.yaml").await.exits(1);

    let edit = "{templates: {hardened: {template: {runAsUser: 1000}}}}";
    for (patch, says) in [
        ("{templates: {hardened: null}}", "has no template `hardened`"),
        ("{templates: {labels: {params: {team: string | required=true}}}}", "needs the param `team`"),
        ("{groups: {workload: {children: {deployment: {id: pods}}}}}", "no `worker_deployment` (in platform-api)"),
        ("{groups: {workload: {children: {acount: null}}}}", "did you mean `account`?"),
    ] {
        let folder = platform().with("test.yaml", read("examples/platform/test.yaml").replace(edit, patch));
        let report = folder.run("check .").await.exits(1).stdout;
        assert!(report.contains(says) && report.contains("--> ./test.yaml"), "{report}");
    }
}

#[tokio::test]
async fn a_path_leads_only_to_text_within_rules() {
    let folder = Folder::new().with("outside.txt", "out");
    let root = folder.path().join("rules");
    ["a", ".git", "..1"].iter().for_each(|directory| fs::create_dir_all(root.join(directory)).unwrap());
    let write = |name: &str, content: &[u8]| fs::write(root.join(name), content).unwrap();
    for name in ["up.txt", ".git/config", "..1/mounted.txt"] {
        write(name, b"in");
    }
    write("a/binary", b"\xff\x00");
    write("a/large", &vec![b'a'; (1 << 20) + 1]);
    // As rules, one would be broken and the other a second definition of the same name.
    write("a/broken.yaml", b"in: [{{ x }");
    write("a/twin.yaml", things("d", "").replace("$ID", "in").as_bytes());
    for (target, link) in
        [("..1", "..data"), ("..data/mounted.txt", "mounted.txt"), ("../outside.txt", "out"), (".git/config", "git")]
    {
        symlink(target, root.join(link)).unwrap();
    }
    let define = |path: &str| {
        let files = format!("files: {{a: {{path: '{path}'}}, b: {{path: broken.yaml}}, c: {{path: ./twin.yaml}}}}");
        write("a/d.yaml", things("d", &files).replace("$ID", "a").as_bytes());
    };
    for path in ["../up.txt", "../mounted.txt"] {
        define(path);
        assert_eq!(
            parse(&folder.run("build rules").await.exits(0).stdout)["spec"]["files"]["a"],
            json!({"text": "in"})
        );
        assert!(folder.run("build rules/a/d.yaml").await.exits(1).stderr.contains("it lies outside RULES"));
    }
    define("twin.yaml");
    folder.run("build rules/a/d.yaml").await.exits(0);
    for (path, says) in [
        ("../../outside.txt", "it lies outside RULES"),
        ("../out", "it lies outside RULES"),
        (root.join("up.txt").to_str().unwrap(), "must be relative"),
        ("../.git/config", "hidden"),
        ("../git", "hidden"),
        ("nothing", "cannot read it"),
        (".", "not a regular file"),
        ("binary", "it is binary"),
        ("large", "larger than the limit of 1 MiB"),
        ("d.yaml", "`files` of its own"),
    ] {
        define(path);
        let report = folder.run("check rules").await.exits(1).stdout;
        assert!(report.contains(says) && report.ends_with("1 definition checked: 1 error, 0 warnings\n"), "{report}");
    }
}

const LIBRARY: &str = "
apiVersion: evenkeel.dev/v1alpha1
kind: Library
metadata: {name: lib}
spec:
  templates: {unused: {template: 1}}
  groups:
    maps:
      params: {data: 'map[string]string', extra: boolean}
      children:
        - {id: a, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {$merge: params.data, version: one}}}
        - {id: extra, when: params.extra, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}}
";

#[tokio::test]
async fn an_edit_of_a_library_or_a_text_reloads_and_a_bad_one_deletes_nothing() {
    let world = World::with(
        "
    libraries: [lib]
    files: {page: {path: page.yaml}}
    children:
      - $use: lib.maps
        $with: {data: {page: '${{ files.page }}', value: '${{ parent.spec.value }}'}, extra: '${{ parent.spec.extra }}'}",
    )
    .await;
    let remove = |file: &str| fs::remove_file(world.directory.path().join(file)).unwrap();
    world.write("library.yaml", LIBRARY);
    world.write("page.yaml", "[first");
    let engine = world.start_with_thing("{value: v, extra: true}").await;
    let uids = world.uids(&["ConfigMap/a", "ConfigMap/extra"]).await;
    world.take_writes().await;

    world.write("library.yaml", &LIBRARY.replace("template: 1", "template: 2"));
    engine.logs("the files changed").await;
    world.write("page.yaml", "[second");
    world.field("ConfigMap/a", "/data/page", "[second").await;
    let edited = LIBRARY.replace("version: one", "version: two");
    world.write("library.yaml", &edited);
    world.field("ConfigMap/a", "/data/version", "two").await;
    assert_eq!(world.take_writes().await, ["PATCH configmaps/a"; 2]);
    let explained = world.command(&["explain", "thing/a", world.rules()]).await;
    assert!(explained.stdout.contains("extra"), "{}{}", explained.stdout, explained.stderr);
    world.command(&["diff", world.rules()]).await.exits(0);

    let breakages: [(&str, &dyn Fn()); 4] = [
        ("there is no library `lib`", &|| remove("library.yaml")),
        ("`params` has no `dat`", &|| world.write("library.yaml", &edited.replace("params.data", "params.dat"))),
        ("defined more than once", &|| world.write("library.yaml", &format!("{LIBRARY}---{LIBRARY}"))),
        ("cannot use `page.yaml`", &|| {
            remove("page.yaml");
            world.write("library.yaml", LIBRARY);
        }),
    ];
    for (number, (says, break_it)) in breakages.iter().enumerate() {
        break_it();
        engine.logs(says).await;
        engine.logs_times("reconciling Thing", 4).await;
        world.patch("Thing/a", &format!("{{spec: {{value: v{number}, extra: false}}}}")).await;
        let data = &world.field("ConfigMap/a", "/data/value", format!("v{number}")).await["data"];
        assert_eq!((&data["version"], &data["page"]), (&json!("two"), &json!("[second")), "{says}");
        assert!(world.is("Thing/a", "Ready=False/Waiting").await.contains("the newest one cannot run yet"));
    }
    world.assert_kept(&uids).await;
    world.write("page.yaml", "third");
    world.field("ConfigMap/a", "/data/page", "third").await;
    world.gone("ConfigMap/extra").await;
}
