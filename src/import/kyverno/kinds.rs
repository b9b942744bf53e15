//! Kyverno asks the cluster what `Deployment` or `deployments` stands for. Here the answer comes from the built-in kinds,
//! the CRDs among the files, and the policy itself.

use std::sync::LazyLock;

use regex::Regex;
use wildmatch::WildMatch;

use super::policy::Policy;
use crate::{
    definition::Written,
    import::report::Refusal,
    model::{KindName, builtin, guess_plural, items},
};

/// A `kind` key with its value, in YAML or in CEL.
static KIND: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\bkind["']?: *(?:dyn\()?["']?([A-Z][A-Za-z0-9]*)"#).expect("the pattern is valid"));

/// `Kind`, `version/Kind` or `group/version/Kind`. A part that is left out is `*`.
struct Pattern<'a> {
    group: &'a str,
    version: &'a str,
    kind: &'a str,
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a str) -> Result<Self, Refusal> {
        let is_kind = |word: &str| word.starts_with(|c: char| c.is_uppercase() || c == '*') && !word.contains('.');
        match text.split('/').collect::<Vec<_>>()[..] {
            [kind] if is_kind(kind) => Ok(Self { group: "*", version: "*", kind }),
            [version, kind] if is_kind(kind) && !version.starts_with(char::is_uppercase) => {
                Ok(Self { group: "*", version, kind })
            }
            [group, version, kind] if is_kind(kind) => Ok(Self { group, version, kind }),
            _ => Err(format!("`{text}` is no kind; a subresource is seen only in an admission request")),
        }
    }

    fn fits(&self, name: &KindName) -> bool {
        let fits = |pattern, text| WildMatch::new(pattern).matches(text);
        fits(self.group, &name.id.group) && fits(self.kind, &name.id.kind)
    }
}

/// An object is the same in every version, so any of them matches it. To exclude it takes the one that is watched.
pub fn covers(pattern: &str, kind: &KindName, excludes: bool) -> bool {
    let is_version =
        |pattern: &Pattern<'_>| WildMatch::new(pattern.version).matches(kind.version.as_deref().unwrap_or_default());
    Pattern::parse(pattern).is_ok_and(|pattern| pattern.fits(kind) && (!excludes || is_version(&pattern)))
}

/// Each with its plural.
fn known(policy: &Policy<'_>) -> Vec<(KindName, String)> {
    let builtin = builtin::names().map(|(api_version, kind)| (KindName::new(&api_version, kind), guess_plural(kind)));
    let custom = policy.crds.iter().flat_map(|crd| {
        let spec = &crd.value["spec"];
        let mut versions: Vec<_> = items(&spec["versions"]).iter().collect();
        versions.sort_by_key(|version| version["storage"] != true);
        versions.into_iter().filter_map(|version| {
            let api_version = format!("{}/{}", spec["group"].as_str()?, version["name"].as_str()?);
            Some((
                KindName::new(&api_version, spec["names"]["kind"].as_str()?),
                spec["names"]["plural"].as_str()?.to_owned(),
            ))
        })
    });
    builtin.chain(custom).collect()
}

/// The kinds that the policy writes out in full, as in an owner reference.
fn mentioned(written: Written<'_>, found: &mut Vec<KindName>) {
    let name =
        written.text_of("apiVersion").zip(written.text_of("kind")).map(|(version, kind)| KindName::new(version, kind));
    found.extend(name.filter(KindName::is_well_formed));
    written.entries().chain(written.items()).for_each(|inner| mentioned(inner, found));
}

fn the_one(mut candidates: Vec<KindName>, text: &str, version: &str) -> Result<KindName, Refusal> {
    candidates.retain(|name| version == "*" || name.version.as_deref() == Some(version));
    let Some(first) = candidates.first() else {
        return Err(format!("it is not known what `{text}` stands for; import it together with the kind's CRD"));
    };
    match candidates.iter().find(|other| other.id != first.id) {
        Some(other) => Err(format!("`{text}` may be {} or {}; write it as `group/version/Kind`", first.id, other.id)),
        None => Ok(first.clone()),
    }
}

pub fn of_pattern(policy: &Policy<'_>, text: &str) -> Result<KindName, Refusal> {
    let pattern = Pattern::parse(text)?;
    if pattern.kind.contains(['*', '?']) {
        return Err(format!("`{text}` has no equivalent, since a definition names each kind"));
    }
    let whole = KindName::new(&format!("{}/{}", pattern.group, pattern.version), pattern.kind);
    if whole.is_well_formed() {
        return Ok(whole);
    }
    let mut candidates: Vec<_> = known(policy).into_iter().map(|(name, _)| name).collect();
    policy.document.get("spec").into_iter().for_each(|spec| mentioned(spec, &mut candidates));
    candidates.retain(|name| pattern.fits(name));
    the_one(candidates, text, pattern.version)
}

pub fn of_resource(policy: &Policy<'_>, group: &str, version: &str, plural: &str) -> Result<KindName, Refusal> {
    if plural.contains(['*', '/']) {
        return Err(format!("`{plural}` has no equivalent, since a definition watches whole objects of one kind"));
    }
    let is_it =
        |(name, its_plural): &(KindName, String)| its_plural == plural && (group == "*" || name.id.group == group);
    let mut candidates: Vec<_> = known(policy).into_iter().filter(is_it).map(|(name, _)| name).collect();
    if candidates.is_empty() {
        let extent = policy.document.extent();
        let words = KIND.captures_iter(extent.text()).map(|found| found.extract::<1>().1[0]);
        let names = words
            .filter(|kind| guess_plural(kind) == plural)
            .map(|kind| KindName::new(&format!("{group}/{version}"), kind));
        candidates.extend(names.filter(KindName::is_well_formed));
    }
    the_one(candidates, plural, version)
}

/// The same for an `apiVersion`, such as `apps/v1`.
pub fn of_api_resource(policy: &Policy<'_>, api_version: &str, plural: &str) -> Result<KindName, Refusal> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    of_resource(policy, group, version, plural)
}
