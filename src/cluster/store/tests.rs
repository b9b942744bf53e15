use serde_json::json;

use super::*;
use crate::model::{KindName, Tracker};

fn store() -> Store {
    let mut store =
        Store::new(Arc::new(Kind::guessed(&KindName::new("a.io/v1", "A"))), Scope::Labelled(Selector::default()));
    store.end_list();
    store
}

fn at(uid: &str, version: u64) -> Arrival {
    let object = json!({"metadata": {"name": "a", "uid": uid, "resourceVersion": version.to_string()}});
    Arrival::parse(object.to_string().into()).unwrap()
}

fn key() -> Key {
    Key::new(None, "a")
}

fn version(store: &Store) -> Option<String> {
    store.get(&key()).known().unwrap().map(|object| object.resource_version().to_owned())
}

#[test]
fn a_lagging_watch_does_not_undo_a_write() {
    let mut store = store();
    store.absorb(&key(), Some(&at("new", 9)), store.before_request(&key()), Digest::default());
    store.observe(&at("old", 5), false);
    store.observe(&at("old", 6), true);
    assert_eq!(version(&store).as_deref(), Some("9"));
}

#[test]
fn a_lagging_watch_does_not_undo_a_delete() {
    let mut store = store();
    store.observe(&at("one", 5), false);
    store.absorb(&key(), None, store.before_request(&key()), Digest::default());
    store.observe(&at("one", 6), false);
    assert_eq!(version(&store), None);
    store.observe(&at("one", 7), true);
    assert!(store.entries.is_empty());
}

#[test]
fn a_late_answer_neither_revives_nor_buries() {
    let mut store = store();
    let before_create = store.before_request(&key());
    store.observe(&at("one", 5), false);
    let before_delete = store.before_request(&key());
    store.observe(&at("one", 6), true);
    store.absorb(&key(), Some(&at("one", 5)), before_create, Digest::default());
    assert_eq!(version(&store), None);
    store.observe(&at("two", 7), false);
    store.absorb(&key(), None, before_delete, Digest::default());
    assert_eq!(version(&store).as_deref(), Some("7"));
    assert!(!store.is_contradicted);
}

#[test]
fn an_answer_from_before_what_the_watch_had_shown_contradicts_it() {
    for (answered, is_contradicted) in [(4, true), (5, false), (6, false)] {
        let mut store = store();
        store.observe(&at("one", 5), false);
        store.absorb(&key(), Some(&at("one", answered)), store.before_request(&key()), Digest::default());
        assert_eq!(store.is_contradicted, is_contradicted, "{answered}");
    }
}

#[test]
fn a_relist_wakes_the_readers_of_what_vanished() {
    let (mut store, reader) = (store(), Digest::of(&"reader"));
    store.observe(&at("one", 5), false);
    store.subscribe(&Query::Name(key()), reader, None);
    store.begin_list();
    store.end_list();
    assert_eq!(version(&store), None);
    assert!(matches!(store.wakes[..], [Wake::Changed { id, .. }] if id == reader));
}

#[test]
fn readers_share_a_decoded_object_while_any_holds_it() {
    let mut store = store();
    store.observe(&at("one", 5), false);
    let [first, second] = [(); 2].map(|()| store.get(&key()).known().unwrap().unwrap());
    assert!(std::ptr::eq(&*first, &*second));
    drop((first, second));
    assert!(store.entries[&key()].decoded.borrow().get().is_none());
}

/// Against a scan of all objects and all selectors.
#[test]
fn the_indexes_find_and_wake_exactly_what_a_scan_would() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let scope = Scope::Labelled(Selector::label("a", vec![]));
        let mut store = Store::new(Arc::new(Kind::guessed(&KindName::new("a.io/v1", "A"))), scope);
        let tracker = Tracker::default();
        tracker.read_key("data").unwrap().read_key("read");
        let mut selection = |number: usize| {
            let mut term = |key: &str| match random.usize(..5) {
                0 => json!({"key": key, "operator": "Exists"}),
                1 => json!({"key": key, "operator": "NotIn", "values": ["0"]}),
                2 => json!({"key": key, "operator": "In", "values": ["1", "2"]}),
                _ => json!({"key": key, "operator": "In", "values": [random.u8(..3).to_string()]}),
            };
            let selector = serde_json::from_value(json!({"matchExpressions": [term("a"), term("b")]})).unwrap();
            let (namespace, selector) = ([None, Some("x"), Some("y")][number % 3], Selector::new(&selector).unwrap());
            let fields = number.is_multiple_of(2).then(|| Arc::new(tracker.footprint()));
            store.subscribe(&Query::Select(namespace.map(Into::into), selector.clone()), Digest::of(&number), fields);
            (namespace, selector)
        };
        let selections: Vec<_> = (0..12).map(&mut selection).collect();
        let mut objects = BTreeMap::<Key, Object>::new();
        let scan = |objects: &BTreeMap<Key, Object>, number: usize| {
            let (namespace, selector) = &selections[number];
            let within = objects.values().filter(|one| namespace.is_none() || one.namespace() == *namespace);
            within.filter(|one| selector.matches(*one)).cloned().collect::<Vec<_>>()
        };
        for version in 1..60 {
            let mut digit = |below: u8| random.u8(..below).to_string();
            let labels = json!({"a": digit(3), "b": digit(3)});
            let (namespace, name) = (["x", "y"][version % 2], digit(2));
            let metadata =
                json!({"namespace": namespace, "name": name, "labels": labels, "resourceVersion": version.to_string()});
            let object = json!({"kind": "A", "metadata": metadata, "data": {"read": digit(2), "unread": version}});
            let (arrival, before) = (Arrival::parse(object.to_string().into()).unwrap(), objects.clone());
            let is_deleted = objects.insert(arrival.key.clone(), object.into()).is_some() && digit(5) == "0";
            objects.retain(|key, _| !is_deleted || *key != arrival.key);
            store.wakes.clear();
            store.observe(&arrival, is_deleted);
            for (number, (namespace, selector)) in selections.iter().enumerate() {
                assert_eq!(store.select(*namespace, selector), Ok(scan(&objects, number)), "seed {seed}");
                let seen = |objects| {
                    let visible = |one: &Object| {
                        if number.is_multiple_of(2) { one["data"]["read"].clone() } else { one.to_value() }
                    };
                    scan(objects, number).iter().map(|one| (one.reference(), visible(one))).collect::<Vec<_>>()
                };
                let is_woken = store
                    .wakes
                    .iter()
                    .any(|wake| matches!(wake, Wake::Changed { id, .. } if *id == Digest::of(&number)));
                assert_eq!(
                    is_woken,
                    seen(&before) != seen(&objects),
                    "seed {seed}, version {version}, reader {number}"
                );
            }
        }
    }
}

#[test]
fn an_unselected_object_concerns_only_the_definitions_whose_marks_it_has() {
    let (mut store, selector) = (store(), Selector::label("absent", vec![]));
    let [holder, author, other] = ["holder", "author", "other"].map(names::Slug::new);
    for slug in [&holder, &author, &other] {
        store.subscribe(&Query::Every((selector.clone(), slug.clone())), Digest::of(&slug.as_str()), None);
    }
    let writers = [(&author, "f:status"), (&other, "f:spec")];
    let writers = writers.map(|(slug, field)| json!({"manager": slug.manager(), "fieldsV1": {field: {}}}));
    let object = json!({"metadata": {"name": "a", "finalizers": [holder.finalizer()], "managedFields": writers}});
    store.observe(&Arrival::parse(object.to_string().into()).unwrap(), false);
    for (slug, is_concerned) in [(holder, true), (author, true), (other, false)] {
        let is_its = |wake: &Wake| matches!(wake, Wake::Object { reader, .. } if *reader == Digest::of(&slug.as_str()));
        assert_eq!([store.wakes.iter().any(is_its), store.keys(&selector, &slug) == [key()]], [is_concerned; 2]);
    }
}
