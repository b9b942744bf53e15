//! `bcrypt` works for the children that are created, and for no others.

use serde_json::{Value, json};

use super::scene::{Scene, program, reference};
use crate::{
    model::bytes,
    plan::{Plan, Recall},
};

fn secrets(data: Value, vars: Value) -> Value {
    let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "${{ item }}"}, "stringData": data});
    json!({"vars": vars, "children": [{"id": "login", "ownership": "CreateOnly", "forEach": "parent.spec.users", "object": object}]})
}

/// Gives the parent these users, and how many objects were written for that.
fn converge(scene: &mut Scene, spec: &Value, users: &[&str]) -> (Plan, usize) {
    scene.edit(&reference("Parent/p"), &json!({"spec": {"users": users}}));
    let (plan, sent) = scene.converge(&program(spec.clone()), &reference("Parent/p"), &mut Recall::default());
    (plan, sent.len())
}

fn assert_logs_in(scene: &Scene, user: &str) {
    let secret = scene.server.object(&reference(&format!("Secret/{user}"))).unwrap();
    let text = |key: &str| String::from_utf8(bytes::decode(secret["data"][key].as_str().unwrap()).unwrap()).unwrap();
    assert!(bcrypt::verify(text("password"), &text("hash")).unwrap(), "{user}");
}

#[test]
fn a_new_secret_holds_a_password_and_its_own_hash() {
    let both = json!({"password": "${{ password }}", "hash": "${{ bcrypt(password, 4) }}"});
    let named = json!({"$merge": {"$for": "password in [random_string(20)]", "$do": both}});
    let from_vars = json!({"password": "${{ vars.login.password }}", "hash": "${{ vars.hash }}"});
    let vars = json!({"login": named, "hash": "${{ vars.login.hash }}"});
    for spec in [secrets(named, json!({})), secrets(from_vars, vars)] {
        let mut scene = Scene::new();
        assert_eq!(converge(&mut scene, &spec, &["ada"]).1, 1);
        // The vars now hold the blank of the Secret that exists, when the next item reads them.
        assert_eq!(converge(&mut scene, &spec, &["ada", "bob"]).1, 1);
        scene.edit(&reference("Secret/ada"), &Value::Null);
        assert_eq!(converge(&mut scene, &spec, &["bob", "ada"]).1, 1);
        ["ada", "bob"].into_iter().for_each(|user| assert_logs_in(&scene, user));
    }
}

#[test]
fn a_child_that_exists_costs_no_hash_and_many_new_ones_take_turns() {
    // Each item burns a sixth of a parent's steps, but only beside a real hash.
    let burn = "${{ '' if hash.endswith('....') else ('x' * 100000000) is none or '' }}";
    let both = json!({"password": "a", "hash": format!("${{% set hash = bcrypt('a', 4) %}}${{{{ hash }}}}{burn}")});
    let (spec, mut scene) = (secrets(both, json!({})), Scene::new());
    let users = ["a", "b", "c", "d", "e", "f", "g"];
    let (plan, writes) = converge(&mut scene, &spec, &users);
    assert_eq!((plan.problems, writes), (vec![], users.len()));
    users.into_iter().for_each(|user| assert_logs_in(&scene, user));

    let only_blank = "${{ 'blank' if bcrypt('a', 4).endswith('....') else fail('it was hashed') }}";
    let watchful = secrets(json!({"hash": only_blank}), json!({}));
    let (plan, writes) = converge(&mut scene, &watchful, &users);
    assert!(plan.is_ready() && writes == 0, "{:?}", plan.problems);
}

#[test]
fn no_blank_is_written_to_a_child_that_is_corrected() {
    let mut spec = secrets(json!({"hash": "${{ ['a'] | map('bcr' ~ 'ypt') | first }}"}), json!({}));
    spec["children"][0]["ownership"] = "Full".into();
    let (plan, writes) = converge(&mut Scene::new(), &spec, &["ada"]);
    assert!(writes == 0 && plan.problems[0].message.contains("`bcrypt` works only"), "{:?}", plan.problems);
}
