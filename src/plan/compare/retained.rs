//! Fields of a child that the server keeps after the template has dropped them, where that changes what the object is.
//!
//! Only the apply that drops such a field can tell, since the field has no owner afterwards. So that apply either sets
//! it back in so many words, or is not sent. What the server has allocated, such as an address or a node port, may stay.

use serde_json::Value;

use super::outcome::{Change, Unreachable};
use crate::{
    model::{FieldPath, Object, names},
    plan::{desire::Wanted, fields::Owners, stored::hash::Hash, write::Op},
    template::Run,
};

const POD_SPECS: [&[&str]; 3] =
    [&["spec"], &["spec", "template", "spec"], &["spec", "jobTemplate", "spec", "template", "spec"]];

/// For the update of a child that is this parent's already.
pub fn follow_through(change: &mut Change, wanted: &Wanted<'_>, live: &Object, run: &Run) {
    let Op::Apply(sent) = &mut change.write.op else { return };
    if wanted.kind.custom {
        return;
    }
    let update = Update { body: sent, live, edited: &change.edited, manager: &change.write.target.manager };
    let resets = if wanted.kind.id.is("", "Service") {
        change.unreachable = update.stays_headless(wanted, run);
        update.single_stack()
    } else {
        POD_SPECS.iter().flat_map(|keys| update.service_account(&FieldPath::keys(keys))).collect()
    };
    if !resets.is_empty() {
        let mut body = sent.to_value();
        resets.into_iter().for_each(|(path, value)| path.set(&mut body, value));
        *sent = body.into();
    }
}

struct Update<'a> {
    body: &'a Value,
    live: &'a Object,
    edited: &'a [FieldPath],
    manager: &'a str,
}

impl Update<'_> {
    /// Whether it was ours alone, and is no longer sent.
    fn drops(&self, path: &FieldPath) -> bool {
        path.get(self.body).is_none() && self.edited.contains(path)
    }

    fn stays_headless(&self, wanted: &Wanted<'_>, run: &Run) -> Option<Unreachable> {
        let [address, addresses] = ["clusterIP", "clusterIPs"].map(|key| FieldPath::keys(&["spec", key]));
        let (is_dropped, is_emptied) = (self.drops(&address), self.body["spec"]["clusterIP"] == "");
        let is_headless = self.live["spec"]["clusterIP"] == "None" && self.body["spec"]["type"] != "ExternalName";
        if !is_headless || !is_dropped && !is_emptied {
            return None;
        }
        // Owning the field does not show that it was ever rendered, but the hash of the last template does.
        let mut earlier = wanted.body.to_value();
        address.set(&mut earlier, "None".into());
        if self.drops(&addresses) {
            addresses.set(&mut earlier, self.live["spec"]["clusterIPs"].clone());
        }
        let is_stored = |hash: Hash| self.live.annotation(names::HASH).is_some_and(|stored| hash.matches(stored));
        let is_whole_edit = Hash::ignoring(&earlier, &wanted.kind, &wanted.ignore, run).is_ok_and(is_stored)
            && !Hash::ignoring(&wanted.body, &wanted.kind, &wanted.ignore, run).is_ok_and(is_stored);
        // A template that has always had an empty string owns the field too.
        (is_dropped || is_whole_edit).then_some(Unreachable {
            path: address,
            why: "the template no longer has `None`, but a headless Service cannot be given an address",
            is_whole_edit,
        })
    }

    /// A Service with neither an address nor a selector has both families by default.
    fn single_stack(&self) -> Vec<(FieldPath, Value)> {
        let (policy, spec) = (FieldPath::keys(&["spec", "ipFamilyPolicy"]), &self.body["spec"]);
        let has_selector = spec["selector"].as_object().is_some_and(|selector| !selector.is_empty());
        let is_default = spec["type"] != "ExternalName"
            && (has_selector || self.live["spec"]["clusterIP"] != "None")
            && ["ipFamilies", "clusterIPs"].iter().all(|key| spec[key].get(1).is_none());
        Vec::from_iter((is_default && self.drops(&policy)).then(|| (policy, "SingleStack".into())))
    }

    /// The server fills each of the name and its old alias from the other, and the name wins.
    fn service_account(&self, pod: &FieldPath) -> Vec<(FieldPath, Value)> {
        let [name, alias] = ["serviceAccountName", "serviceAccount"].map(|key| pod.join(key));
        let is_theirs = || Owners::of_apply(self.live, self.manager).follow(self.live, &name).0.is_shared();
        match (name.get(self.body), alias.get(self.body)) {
            // Clearing it would change nothing, but would count as a change of a Pod or a Job.
            (None, None) if name.get(self.live).is_none_or(|account| account == "default") => vec![],
            (None, None) if self.drops(&name) || self.drops(&alias) && !is_theirs() => {
                vec![(name, "".into()), (alias, "".into())]
            }
            (None, Some(account)) if self.edited.contains(&alias) && !is_theirs() => vec![(name, account.clone())],
            _ => vec![],
        }
    }
}
