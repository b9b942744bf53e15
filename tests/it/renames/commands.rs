//! What the commands say of `previousNames`.

use super::{ALL, Scene, new, old};
use crate::{commands::Folder, support::*};

#[tokio::test]
async fn check_reports_each_mistake_in_previous_names() {
    let named = |name: &str, names: &str| things(name, &format!("\npreviousNames: {names}")).replace("$ID", "shop");
    for (files, message) in [
        (vec![named("new", "[new]")], "`new` is the definition's own name"),
        (vec![named("new", "[Old_One]")], "`Old_One` is not the name of a definition"),
        (vec![named("new", "[old, old]")], "`old` is listed twice"),
        (vec![named("new", "[old]"), named("old", "[]")], "`old` is still defined among the files"),
        (vec![named("new", "[old]"), named("rival", "[old]")], "`rival` also has the previous name `old`"),
    ] {
        let output = Folder::new().with("rules.yaml", files.join("---\n")).run("check .").await.exits(1);
        assert!(output.stdout.contains(message) && output.stdout.contains("rules.yaml:7:"), "{}", output.stdout);
    }
    Folder::new().with("rules.yaml", named("new", "[old, older]")).run("check .").await.exits(0);
}

#[tokio::test]
async fn diff_and_explain_show_a_takeover_and_the_printed_role_suffices_for_it() {
    let (scene, engine) = Scene::new(&[]).await;
    let world = &scene.world;
    drop(engine);
    world.write("crd.yaml", &crd("tests.io", "Thing", ANYTHING));
    world.write("rules.yaml", &new(&ALL.replace("value: ours, added", "value: edited, added")));
    for probe in [&[][..], &["--read-only"]] {
        let diff = world.command(&[&["diff", world.rules()], probe].concat()).await.exits(1).stdout;
        assert!(diff.starts_with("0 to create") && diff.contains("0 to delete"), "{diff}");
        assert!(
            diff.contains(&world.localise("evenkeel.dev/definition: $ID-new")) && diff.contains("value: edited"),
            "{diff}"
        );
    }
    world.write("rules.yaml", &new(ALL));
    let explained = world.command(&["explain", "thing/a", world.rules()]).await.exits(0).stdout;
    assert!(explained.contains(&world.localise("over from the definition $ID-old")), "{explained}");
    world.write("old.yaml", &old(ALL));
    let explained = world.command(&["explain", "thing/a", world.rules()]).await.exits(0).stdout;
    assert!(explained.contains("-old to be removed"), "{explained}");
    std::fs::remove_file(world.directory.path().join("old.yaml")).unwrap();
    assert_eq!(scene.traces().await, super::MARKED);

    let refused = world.command(&["release", "other", "--for", world.rules(), "--watch-namespace", &world.id]).await;
    assert!(refused.exits(1).stderr.contains("no definition among the RULES can take over from `other`"));
    scene.release_for_the_rules().await;
    let role = run(&["rbac", world.rules(), "--namespace", &world.id]).await.exits(0).stdout;
    world.apply(&role).await;
    let name = parse(&role)["metadata"]["name"].as_str().unwrap().to_owned();
    world.kubectl(&format!("create rolebinding engine --role={name} --serviceaccount=$ID:engine")).await.exits(0);
    world.act_as("engine").await;
    let _engine = world.start_with(&["--watch-namespace", &world.id]).await;
    scene.assert_taken_over().await;
}
