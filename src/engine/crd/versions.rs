//! The versions of a CRD. One that a definition no longer names is first served as deprecated, then kept but not
//! served, and then dropped. The CRD itself shows how far that has come, so nothing else is recorded. No I/O.

use serde_json::Value;

use crate::model::{Crd, Kind, KindName, Object, items};

fn all(crd: &Value) -> &[Value] {
    items(&crd["spec"]["versions"])
}

fn stored(crd: &Value) -> &Value {
    all(crd).iter().find(|version| version["storage"] == true).unwrap_or(&Value::Null)
}

pub fn schema(crd: &Value) -> &Value {
    &stored(crd)["schema"]["openAPIV3Schema"]
}

/// The kind in the version that is stored, or else in any that is served.
pub fn kind(live: &Object) -> Option<Kind> {
    let crd: Crd = serde::Deserialize::deserialize(&**live).ok()?;
    let version = stored(live)["name"].as_str().map(str::to_owned);
    crd.kind(&KindName { id: crd.id(), version }).or_else(|| crd.kind(&crd.id().preferred()))
}

fn unwanted<'a>(desired: &'a Value, live: &'a Value) -> impl Iterator<Item = &'a Value> {
    all(live).iter().filter(|version| all(desired).iter().all(|wanted| wanted["name"] != version["name"]))
}

pub fn retiring(desired: &Value, live: &Value) -> Vec<String> {
    unwanted(desired, live).filter_map(|version| version["name"].as_str()).map(str::to_owned).collect()
}

/// The CRD that may be written now. The retiring versions stay as far along as they are.
pub fn for_now(desired: &Value, live: Option<&Object>) -> Value {
    with_retiring(desired, live.map_or(&Value::Null, |live| live), Some)
}

/// The CRD once nothing stored names a retiring version. While one is served, a client could name it again.
pub fn next(desired: &Value, live: &Object) -> Value {
    with_retiring(desired, live, |is_served| is_served.then_some(false))
}

/// `served` says whether a version that is served, or is not, will be. It gives `None` to drop it.
fn with_retiring(desired: &Value, live: &Value, served: impl Fn(bool) -> Option<bool>) -> Value {
    let kept = unwanted(desired, live).filter_map(|old| {
        let mut version = stored(desired).as_object()?.clone();
        version.remove("deprecationWarning");
        version.extend(old.get("deprecationWarning").map(|text| ("deprecationWarning".to_owned(), text.clone())));
        let mut version = Value::Object(version);
        (version["name"], version["served"]) = (old["name"].clone(), served(old["served"] == true)?.into());
        (version["storage"], version["deprecated"]) = (false.into(), true.into());
        Some(version)
    });
    let mut crd = desired.clone();
    crd["spec"]["versions"] = all(desired).iter().cloned().chain(kept).collect();
    crd
}

/// If no version is served, a list fails, so that the objects count as unknown.
pub fn kind_to_list(live: &Object) -> Kind {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (spec, version) = (&live["spec"], text(&stored(live)["name"]));
    let name = KindName::new(&format!("{}/{version}", text(&spec["group"])), &text(&spec["names"]["kind"]));
    kind(live).unwrap_or_else(|| Kind { plural: text(&spec["names"]["plural"]), ..Kind::guessed(&name) })
}
