//! What each part of a definition reads, through `vars` and `inputs`: unknown names, cycles, hazards and order.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Reuse, fit};
use crate::{
    definition::{Finding, Level, Place},
    model::{Kind, Shape, Step, names},
    template::{Group, Read, Uses},
};

/// Each level is evaluated inside the one before, on the stack.
const MAX_CHAIN: usize = 32;

/// The part of the definition that a template or expression belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Member(Group, String),
    /// `parent.deleteWhen`.
    Expiry,
    Other,
}

/// One template or expression, and what its place offers it.
#[derive(Debug)]
pub struct Site {
    pub owner: Owner,
    pub uses: Uses,
    /// Besides `parent`, `inputs`, `children` and `vars`.
    pub names: Vec<&'static str>,
    pub may_be_random: bool,
}

/// What is known of the objects behind a name.
pub struct Subject {
    pub kind: Option<Arc<Kind>>,
    /// How many levels of list lie above the objects.
    pub lists: usize,
}

/// What a site reads, directly or through `vars` and `inputs`.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// Names that only the place of use can give, with the first read of each.
    free: BTreeMap<String, Place>,
    random: Option<Place>,
    /// Each child that is read, and whether any read of it is guarded.
    pub children: BTreeMap<String, bool>,
    pub inputs: BTreeSet<String>,
    /// The inputs and children of which more is read than what names them.
    pub contents: BTreeSet<(Group, String)>,
    depth: usize,
}

impl Reach {
    pub fn reuse(&self) -> Reuse {
        match () {
            () if !self.free.is_empty() => Reuse::Never,
            () if !self.children.is_empty() => Reuse::UntilChildrenChange,
            () => Reuse::WholePlan,
        }
    }

    fn note_child(&mut self, id: &str, guarded: bool) {
        *self.children.entry(id.to_owned()).or_default() |= guarded;
    }

    fn absorb(&mut self, other: &Self, is_bound: impl Fn(&str) -> bool, guarded: bool) {
        for (name, place) in other.free.iter().filter(|(name, _)| !is_bound(name)) {
            self.free.entry(name.clone()).or_insert_with(|| place.clone());
        }
        other.children.iter().for_each(|(id, inner)| self.note_child(id, guarded || *inner));
        self.random = self.random.take().or_else(|| other.random.clone());
        self.inputs.extend(other.inputs.iter().cloned());
        self.contents.extend(other.contents.iter().cloned());
        self.depth = self.depth.max(other.depth);
    }
}

pub struct Analysis<'a> {
    sites: BTreeMap<&'a Owner, Vec<&'a Site>>,
    parent: Subject,
    members: BTreeMap<(Group, String), Subject>,
    reaches: BTreeMap<(Group, String), Reach>,
    visiting: Vec<(Group, String)>,
    pub findings: Vec<Finding>,
}

impl<'a> Analysis<'a> {
    pub fn run(sites: &'a [Site], parent: Subject, members: BTreeMap<(Group, String), Subject>) -> Self {
        let mut analysis = Self {
            sites: BTreeMap::new(),
            parent,
            members,
            reaches: BTreeMap::new(),
            visiting: vec![],
            findings: vec![],
        };
        sites.iter().for_each(|site| analysis.sites.entry(&site.owner).or_default().push(site));
        for site in sites {
            site.uses.reads.iter().for_each(|read| analysis.check_read(read, site));
            analysis.check_site(site);
        }
        analysis
    }

    fn ids(&self, group: Group) -> Vec<String> {
        // A var with any other name holds an argument of a group.
        let ids = self.members.keys().filter(|(of, id)| *of == group && names::is_identifier(id));
        ids.map(|(_, id)| id.clone()).collect()
    }

    /// What a var, an input or a child reads.
    pub fn reach_of(&mut self, group: Group, id: &str) -> Reach {
        let key = (group, id.to_owned());
        if let Some(known) = self.reaches.get(&key) {
            return known.clone();
        }
        self.visiting.push(key.clone());
        let (owner, mut reach) = (Owner::Member(group, id.to_owned()), Reach::default());
        for site in self.sites.get(&owner).cloned().unwrap_or_default() {
            reach.absorb(&self.reach(site), |name| site.names.contains(&name), false);
        }
        self.visiting.pop();
        reach.depth += 1;
        self.reaches.insert(key, reach.clone());
        reach
    }

    pub fn reach_of_expiry(&mut self) -> Reach {
        let site = self.sites.get(&Owner::Expiry).and_then(|sites| sites.first().copied());
        site.map(|site| self.reach(site)).unwrap_or_default()
    }

    fn reach(&mut self, site: &Site) -> Reach {
        let mut reach = Reach { random: site.uses.random.first().cloned(), ..Reach::default() };
        for (number, read) in site.uses.reads.iter().enumerate() {
            let Some(group) = Group::named(&read.root) else {
                if read.root != "parent" {
                    reach.free.entry(read.root.clone()).or_insert_with(|| read.place.clone());
                }
                continue;
            };
            for id in read.key(0).map_or_else(|| self.ids(group), |id| vec![id.to_owned()]) {
                reach.inputs.extend((group == Group::Inputs).then(|| id.clone()));
                let is_name =
                    read.key(1) == Some("metadata") && matches!(read.key(2), Some("name" | "namespace" | "uid"));
                reach.contents.extend((group != Group::Vars && !is_name).then(|| (group, id.clone())));
                if group == Group::Children {
                    reach.note_child(&id, read.guarded || read.key(0).is_none());
                } else if let Some(inner) = self.follow(group, &id, read) {
                    reach.absorb(&inner, |name| site.uses.binds(name, number), read.guarded);
                }
            }
        }
        reach
    }

    fn follow(&mut self, group: Group, id: &str, read: &Read) -> Option<Reach> {
        if let Some(start) = self.visiting.iter().position(|(of, known)| *of == group && known == id) {
            let cycle = self.visiting[start..]
                .iter()
                .chain([&self.visiting[start]])
                .map(|(of, id)| format!("{}.{id}", of.name()));
            let message = format!("a cycle: {}", cycle.collect::<Vec<_>>().join(" -> "));
            self.findings.push(Finding::error(read.place.clone(), message));
            return None;
        }
        let reach = (self.visiting.len() <= MAX_CHAIN).then(|| self.reach_of(group, id));
        if reach.as_ref().is_none_or(|reach| reach.depth > MAX_CHAIN) {
            let message = format!("vars and inputs read each other more than {MAX_CHAIN} levels deep");
            self.findings.push(Finding::error(read.place.clone(), message));
            return None;
        }
        reach
    }

    fn check_site(&mut self, site: &Site) {
        if let Owner::Member(Group::Vars, id) = &site.owner
            && names::is_identifier(id)
        {
            // Its names are judged where it is used.
            return drop(self.reach_of(Group::Vars, id));
        }
        let reach = self.reach(site);
        for (name, place) in reach.free.iter().filter(|(name, _)| !site.names.contains(&name.as_str())) {
            self.findings.push(unknown_name(name, place, &site.names));
        }
        if let Some(place) = reach.random.filter(|_| !site.may_be_random) {
            let finding = Finding::error(
                place,
                "`random_string` or `bcrypt` would give a new value, and so a new write, on every pass",
            );
            self.findings
                .push(finding.hint("use it only in the body of a child with `ownership: CreateOnly` or `Once`"));
        }
    }

    fn check_read(&mut self, read: &Read, site: &Site) {
        let (subject, skip) = match (Group::named(&read.root), read.key(0), &site.owner) {
            (Some(group), Some(id), _) => match self.members.get(&(group, id.to_owned())) {
                Some(subject) => (subject, 1),
                None => {
                    let finding = Finding::error(read.steps[0].1.clone(), format!("`{}` has no `{id}`", group.name()));
                    return self.findings.push(
                        finding.hint(format!("define it under `spec.{}`", group.name())).suggest(id, self.ids(group)),
                    );
                }
            },
            (None, ..) if read.root == "parent" => (&self.parent, 0),
            (None, _, Owner::Member(Group::Children, id)) if read.root == "self" => {
                let kind = self.members.get(&(Group::Children, id.clone())).and_then(|child| child.kind.clone());
                (&Subject { kind, lists: 0 }, 0)
            }
            (None, ..) if read.root == "reconcile" => return self.findings.extend(check_reconcile(read)),
            _ => return,
        };
        if read.root == "vars" {
            return;
        }
        let (above, below) = read.steps[skip..].split_at(subject.lists.min(read.steps.len() - skip));
        if let Some((Some(Step::Key(key)), place)) = above.iter().find(|(step, _)| matches!(step, Some(Step::Key(_)))) {
            let finding = Finding::error(place.clone(), format!("this is a list, so `{key}` is never found"));
            return self
                .findings
                .push(finding.hint("pick an item as in `[0]`, loop over it, or use `map(attribute='…')`"));
        }
        let steps: Vec<_> = below.iter().map(|(step, _)| step.clone()).collect();
        let misfit = subject
            .kind
            .as_ref()
            .and_then(|kind| fit::steps(&kind.shape, &steps, &kind.id.kind, |at| below[at].1.clone()));
        self.findings.extend(misfit.or_else(|| hazard(read, below)));
    }

    /// The children in an order in which each comes after those that it depends on, and after those that it reads
    /// wherever that is possible. Children that wait for each other are reported at `place(child, awaited)`.
    pub fn order(&mut self, children: &[(String, Vec<String>)], place: impl Fn(usize, &str) -> Place) -> Vec<usize> {
        let reads: Vec<_> = children.iter().map(|(id, _)| self.reach_of(Group::Children, id).children).collect();
        let mut positions: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        children.iter().enumerate().for_each(|(index, (id, _))| positions.entry(id).or_default().push(index));
        let named = |id: &String| positions.get(id.as_str()).into_iter().flatten().copied();
        let waits = |soft: bool| {
            let awaited = children.iter().zip(&reads).enumerate().map(|(index, ((_, depends_on), reads))| {
                let read = reads.iter().filter(|(_, guarded)| soft || !**guarded).flat_map(|(id, _)| named(id));
                read.filter(|other| *other != index).chain(depends_on.iter().flat_map(named)).collect()
            });
            Waits::new(awaited.collect())
        };
        let (mut soft, mut hard) = (waits(true), waits(false));
        let mut left: BTreeSet<usize> = (0..children.len()).collect();
        let mut order = vec![];
        while let Some(&first) = left.first() {
            let next = soft.free.first().or(hard.free.first()).copied().unwrap_or_else(|| {
                let mut path = vec![first];
                while let Some(next) = path.last().and_then(|last| hard.awaited[*last].first().copied()) {
                    if let Some(start) = path.iter().position(|seen| *seen == next) {
                        path.drain(..start);
                        break;
                    }
                    path.push(next);
                }
                let cycle: Vec<_> = path.iter().chain(&path[..1]).map(|index| children[*index].0.as_str()).collect();
                let finding = Finding::error(place(path[0], cycle[1]), format!("a cycle: {}", cycle.join(" -> ")));
                self.findings
                    .push(finding.hint("each waits for the next: drop a `dependsOn`, or guard a read with `default`"));
                path[0]
            });
            left.remove(&next);
            soft.finish(next);
            hard.finish(next);
            order.push(next);
        }
        order
    }
}

/// Which of the children that are not yet ordered wait for which, by position.
struct Waits {
    awaited: Vec<BTreeSet<usize>>,
    waiting: Vec<Vec<usize>>,
    free: BTreeSet<usize>,
}

impl Waits {
    fn new(awaited: Vec<BTreeSet<usize>>) -> Self {
        let mut waiting = vec![vec![]; awaited.len()];
        for (child, others) in awaited.iter().enumerate() {
            others.iter().for_each(|other| waiting[*other].push(child));
        }
        Self { free: (0..awaited.len()).filter(|child| awaited[*child].is_empty()).collect(), awaited, waiting }
    }

    fn finish(&mut self, child: usize) {
        self.free.remove(&child);
        self.awaited[child].clear();
        for other in &self.waiting[child] {
            if self.awaited[*other].remove(&child) && self.awaited[*other].is_empty() {
                self.free.insert(*other);
            }
        }
    }
}

fn unknown_name(name: &str, place: &Place, visible: &[&str]) -> Finding {
    let finding = Finding::error(place.clone(), format!("unknown name `{name}`"));
    match name {
        "item" | "loop" => finding.hint("it exists only under `forEach`"),
        "self" => finding.hint("it exists only in `readyWhen`; elsewhere read `children.<id>`"),
        "reconcile" => finding.hint("it exists only in status rules"),
        "params" => finding.hint("it exists only in a library"),
        "files" => finding.hint("name some under `spec.files`"),
        "spec" | "metadata" | "status" => finding.correct(name, &format!("parent.{name}")),
        _ => finding.suggest(name, ["parent", "inputs", "children", "vars"].iter().chain(visible)),
    }
}

fn check_reconcile(read: &Read) -> Option<Finding> {
    let problem = serde_json::json!({"type": "object", "properties": {"reason": {}, "message": {}}});
    let schema = serde_json::json!({"type": "object", "properties": {"ready": {"type": "boolean"}, "error": problem, "blocked": problem, "skipped": {"type": "array"}}});
    let steps: Vec<_> = read.steps.iter().map(|(step, _)| step.clone()).collect();
    let finding = fit::steps(&Shape::from_schema(&schema), &steps, "`reconcile`", |at| read.steps[at].1.clone());
    finding.map(|finding| finding.level(Level::Error))
}

fn hazard(read: &Read, steps: &[(Option<Step>, Place)]) -> Option<Finding> {
    let [(Some(Step::Key(first)), _), (Some(Step::Key(second)), place), ..] = steps else { return None };
    let finding =
        Finding::error(place.clone(), format!("`{second}` changes with every write, so reading it can loop for ever"));
    match (first.as_str(), second.as_str()) {
        ("metadata", "managedFields") => Some(finding.hint("templates never see it")),
        ("metadata", "resourceVersion") => {
            let level = if read.root == "inputs" { Level::Warning } else { Level::Suspect };
            Some(finding.level(level).hint("read `metadata.generation`, or the `sha256` of the fields that matter"))
        }
        _ => None,
    }
}
